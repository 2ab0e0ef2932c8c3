/* SPDX-License-Identifier: BSD-3-Clause */
/* Writes the events that a poll returns. */
#include "msg/close/close.h"
#include "msg/data/data.h"
#include "msg/setup/setup.h"
#include "msg/worker/worker.h"

_Static_assert(sizeof(struct rdmsg_event) == 96, "an event's size is fixed for ever");

static void
describe_peer(const struct conn *c, struct rdmsg_event *event)
{
	event->peer.listener = c->setup.listener;
	event->peer.length = c->setup.peer_data_length;
	memcpy(event->peer.data, c->setup.peer_data, c->setup.peer_data_length);
}

static void
report(struct rdmsg_worker *w, struct conn *c, struct rdmsg_event *event)
{
	event->type = event_first(c);
	event->conn = c->handle;
	event->user = c->user;
	if (event->type != RDMSG_EVENT_DONE || !op_take_event(w, c, event))
		event_withdraw(c, event->type);
	if (event->type == RDMSG_EVENT_INTERRUPTED)
		event->interrupted.reason = c->resume.cause;
	if (event->type == RDMSG_EVENT_PATH)
		choice_report(w, c, event);
	if (event->type == RDMSG_EVENT_REQUEST || event->type == RDMSG_EVENT_CONNECTED)
		describe_peer(c, event);
	if (event->type == RDMSG_EVENT_CONNECTED)
		rx_announce(c);
	else if (event->type == RDMSG_EVENT_CLOSED)
		close_report(w, c, event);
}

unsigned int
report_events(struct rdmsg_worker *w, struct rdmsg_event *events, unsigned int max)
{
	unsigned int n = 0;

	for (; n < max && (w->failure_due || !list_is_empty(&w->eventful)); n++) {
		memset(&events[n], 0, sizeof(events[n]));
		if (w->failure_due) {
			events[n].type = RDMSG_EVENT_WORKER_FAILED;
			events[n].closed.reason = w->failure;
			w->failure_due = false;
		} else {
			report(w, LIST_FRONT(&w->eventful, struct conn, events.link), &events[n]);
		}
	}
	return n;
}
