/* SPDX-License-Identifier: BSD-3-Clause */
/* Events wait as bits in their connection, so there is no queue to overflow. */
#include "msg/op.h"
#include "msg/rx.h"
#include "msg/tx.h"

_Static_assert(sizeof(struct rdmsg_event) == 96, "an event's size is fixed for ever");

void
event_raise(struct rdmsg_worker *w, struct conn *c, enum rdmsg_event_type type)
{
	c->events |= 1 << type;
	list_append(&w->eventful, &c->event_link);
}

bool
event_withdraw(struct conn *c, enum rdmsg_event_type type)
{
	bool waiting = c->events & (1 << type);

	c->events &= ~(1 << type);
	if (c->events == 0)
		list_remove(&c->event_link);
	return waiting;
}

void
event_settle(struct rdmsg_worker *w, struct conn *c)
{
	if (c->rx.first != NULL)
		return;
	if (c->rx.peer_finished && !c->rx.finish_taken) {
		c->rx.finish_taken = true;
		event_raise(w, c, RDMSG_EVENT_FINISHED);
		sq_send_control(w, c);
	}
	if (c->state != CONN_CLOSED)
		return;
	if (c->hidden) {
		history_note(w, c, STEP_CLOSED, c->reason);
		conn_free(w, c);
	} else {
		event_raise(w, c, RDMSG_EVENT_CLOSED);
	}
}

static void
describe_peer(const struct conn *c, struct rdmsg_event *event)
{
	event->peer.listener = c->setup.listener;
	event->peer.length = c->setup.peer_data_length;
	memcpy(event->peer.data, c->setup.peer_data, c->setup.peer_data_length);
}

static void
describe_close(struct rdmsg_worker *w, struct conn *c, struct rdmsg_event *event)
{
	/* Whatever struck after that, nothing was lost either way. */
	bool clean = c->tx.finish_acked && c->rx.finish_taken && c->reason != RDMSG_REASON_ABORTED;

	event->closed.reason = clean ? RDMSG_REASON_FINISHED : c->reason;
	event->closed.code = clean ? 0 : c->code;
	event->closed.accepted = c->tx.accepted;
	event->closed.delivered = conn_delivered(c);
	event->closed.received = c->rx.received;
	COUNT(w, conns_finished, clean);
	history_note(w, c, STEP_CLOSED, event->closed.reason);
	if (!clean && c->reason != RDMSG_REASON_ABORTED) {
		COUNT(w, conns_failed, 1);
		history_log_failure(w, c);
	}
}

static void
take_event(struct rdmsg_worker *w, struct conn *c, struct rdmsg_event *event)
{
	event->type = rte_bsf32(c->events);
	event->conn = c->handle;
	event->user = c->user;
	if (event->type != RDMSG_EVENT_DONE || !op_take_event(w, c, event))
		event_withdraw(c, event->type);
	if (event->type == RDMSG_EVENT_INTERRUPTED)
		event->interrupted.reason = c->resume.cause;
	if (event->type == RDMSG_EVENT_REQUEST || event->type == RDMSG_EVENT_CONNECTED)
		describe_peer(c, event);
	if (event->type == RDMSG_EVENT_CONNECTED) {
		c->rx.announced = true;
		rx_update_ready(w, c);
	} else if (event->type == RDMSG_EVENT_CLOSED) {
		describe_close(w, c, event);
		conn_free(w, c);
	}
}

unsigned int
event_collect(struct rdmsg_worker *w, struct rdmsg_event *events, unsigned int max)
{
	unsigned int n = 0;

	for (; n < max && (w->failure_due || !list_is_empty(&w->eventful)); n++) {
		memset(&events[n], 0, sizeof(events[n]));
		if (w->failure_due) {
			events[n].type = RDMSG_EVENT_WORKER_FAILED;
			events[n].closed.reason = w->failure;
			w->failure_due = false;
		} else {
			take_event(w, LIST_FRONT(&w->eventful, struct conn, event_link),
				   &events[n]);
		}
	}
	return n;
}
