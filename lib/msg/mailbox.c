/* SPDX-License-Identifier: BSD-3-Clause */
/* The worker's end of the rings to the control thread. */
#include "msg/control/control.h"
#include "msg/worker.h"

#define NOTICES_PER_POLL 8

bool
mailbox_ready(struct rdmsg_worker *w)
{
	if (w->order_unsent && rte_ring_sp_enqueue_elem(w->mailbox.cmds, &w->unsent_order,
							sizeof(struct cm_cmd)) == 0) {
		w->order_unsent = false;
		control_wake(w->engine->control);
	}
	return !w->order_unsent;
}

void
mailbox_send(struct rdmsg_worker *w, const struct cm_cmd *order)
{
	RDMSG_ASSERT(!w->order_unsent);
	w->unsent_order = *order;
	w->order_unsent = true;
	mailbox_ready(w);
}

void
mailbox_publish_room(struct rdmsg_worker *w)
{
	uint32_t vacancies = w->failure == 0 ? w->free_count : 0;

	__atomic_store_n(w->mailbox.room, w->requests + vacancies, __ATOMIC_RELAXED);
}

/* The QP may be live, closing, retired or long gone, and the event may have come before. */
static void
on_qp_event(struct rdmsg_worker *w, const struct cm_event *notice)
{
	uint32_t index = notice->tag & HANDLE_INDEX_MASK;
	bool last_wqe = notice->type == RDMSG_DEV_LAST_WQE;
	struct conn *c;

	COUNT(w, last_wqe_events, last_wqe);
	if (index >= w->limits.max_conns)
		return;
	c = &w->conns[index];
	if (c->qp == NULL || c->qp_tag != notice->tag)
		return;
	c->last_wqe_seen |= last_wqe;
	if (c->state > CONN_ESTABLISHED) {
		teardown_check_drained(w, c);
		return;
	}
	/* Its completions say why, and may be on their way. */
	conn_linger(w, c, RDMSG_REASON_QP_ERROR, 0);
}

static void
on_notice(struct rdmsg_worker *w, const struct cm_event *notice)
{
	struct conn *c = w->by_link[notice->link];

	COUNT(w, async_events,
	      notice->type >= RDMSG_DEV_QP_FATAL && notice->type != CM_EVENT_TALLY);
	switch (notice->type) {
	case RDMSG_DEV_REQUEST:
		w->requests++;
		setup_on_request(w, notice);
		mailbox_publish_room(w);
		break;
	case RDMSG_DEV_RESOLVED:
	case RDMSG_DEV_RESPONSE:
	case RDMSG_DEV_ESTABLISHED:
	case RDMSG_DEV_REJECTED:
	case RDMSG_DEV_UNREACHABLE:
	case RDMSG_DEV_DISCONNECTED:
		if (c != NULL && c->setup.link_serial == notice->serial)
			setup_on_notice(w, c, notice);
		break;
	case RDMSG_DEV_QP_FATAL:
	case RDMSG_DEV_LAST_WQE:
		on_qp_event(w, notice);
		break;
	case RDMSG_DEV_LANE_FATAL:
	case RDMSG_DEV_DEVICE_FATAL:
		worker_fail(w, RDMSG_REASON_DEVICE_FAILED);
		break;
	case RDMSG_DEV_PORT_DOWN:
	case RDMSG_DEV_PORT_UP:
	case RDMSG_DEV_ADDRESS_CHANGE:
		/* Connections ride these out, or fail by their own deadlines. */
		COUNT(w, async_events, notice->port_events);
		COUNT(w, handshake_errors, notice->refused);
		break;
	}
}

void
mailbox_serve(struct rdmsg_worker *w)
{
	struct cm_event notice;

	/* A notice may need an order in reply. */
	for (unsigned int i = 0; i < NOTICES_PER_POLL && mailbox_ready(w); i++) {
		if (rte_ring_sc_dequeue_elem(w->mailbox.events, &notice, sizeof(notice)) != 0)
			return;
		on_notice(w, &notice);
	}
}
