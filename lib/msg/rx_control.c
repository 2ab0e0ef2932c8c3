/* SPDX-License-Identifier: BSD-3-Clause */
/* Checks a control frame, and takes over the state that it tells of the peer. */
#include "msg/rx.h"
#include "msg/tx.h"

/* The peer as a sender: the credits that it gave back, its ask and its finish. */
static const char *
take_sender_state(struct rdmsg_worker *w, struct conn *c, const struct wire_control *frame)
{
	struct conn_rx *rx = &c->rx;
	uint32_t returned = rte_le_to_cpu_32(frame->returned) - rx->returned;
	uint32_t asks = rte_le_to_cpu_32(frame->asks);
	uint32_t length = rte_le_to_cpu_32(frame->ask_length);

	if (rte_le_to_cpu_32(frame->sent) != rx->arrived)
		return "a count of messages that did not arrive";
	if (!has_credits(c, returned))
		return "back more credits than it had";
	if (returned > 0) {
		rx->returned += returned;
		rx->spent += returned;
		rx->spent_at_visit += returned;
		rx->queue->promised -= returned;
		list_append(&w->credits_due, &c->credit_link);
	}
	if (asks != rx->asks) {
		if (asks != rx->asks + 1 || !may_start_message(c) || length > c->tx.max_message ||
		    length <= c->tx.fragment_size)
			return "an impossible ask for a grant";
		rx->asks = asks;
		rx->ask_length = length;
		grant_update_queue(w, c);
	}
	if ((frame->header.count & WIRE_FINISH) && !rx->peer_finished) {
		if (!may_start_message(c))
			return "a finish in the middle of a message";
		rx->peer_finished = true;
		COUNT(w, rx_finishes, 1);
		history_note(w, c, STEP_PEER_FINISHED, 0);
	}
	return NULL;
}

/* The peer as a receiver: its window, its grants and its acknowledgement of a finish. */
static const char *
take_receiver_state(struct conn *c, const struct wire_control *frame)
{
	struct conn_tx *tx = &c->tx;
	uint32_t window = rte_le_to_cpu_32(frame->window);
	uint32_t grants = rte_le_to_cpu_32(frame->grants);

	if (window == 0 || window > MAX_PEER_CREDITS)
		return "an impossible window";
	if (grants != tx->grants && grants != tx->asks)
		return "a grant that was not asked for";
	if (frame->header.count & WIRE_FINISH_ACK) {
		/* On a resumed connection it may answer a FINISH of the QP before. */
		if (!(c->resume.agreed ? tx_can_finish(c) : tx->finish_sent) ||
		    tx->taken != tx->head)
			return "an acknowledgement of a finish that it cannot have seen";
		c->sq.control_due |= c->resume.agreed && !c->resume.seen_sent;
		tx->finish_acked = true;
	}
	c->resume.peer_has_seen |= (frame->header.count & WIRE_FINISH_SEEN) != 0;
	tx->grants = grants;
	tx->peer_window = window;
	if (tx_credits(c) > window) {
		tx->returned += tx_credits(c) - window;
		tx->spent = tx->limit - window;
		c->sq.control_due = true;
	}
	return NULL;
}

const char *
rx_take_control(struct rdmsg_worker *w, struct conn *c, struct rte_mbuf *mbuf, uint32_t size)
{
	struct wire_control frame;
	const char *wrong;

	/* A longer one is a later release's, and the rest of it is ignored. */
	if (sizeof(frame.header) + size < sizeof(frame))
		return "a short control frame";
	memcpy(&frame, buffer_header(mbuf), sizeof(frame));
	wrong = take_sender_state(w, c, &frame);
	if (wrong == NULL)
		wrong = take_receiver_state(c, &frame);
	if (wrong != NULL)
		return wrong;

	COUNT(w, rx_control, 1);
	keep_spare(w, mbuf);
	if (c->rx.queue->owner != NULL)
		recv_queue_refill(w, c->rx.queue);
	if (c->tx.stall != RDMSG_STALL_NONE && c->state == CONN_ESTABLISHED)
		list_append(&w->tx_ready, &c->tx_link);
	if (c->resume.agreed)
		tx_release_sent(w, c);
	event_settle(w, c);
	if (c->sq.control_due)
		sq_send_control(w, c);
	conn_end_if_finished(w, c);
	return NULL;
}
