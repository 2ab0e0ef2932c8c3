/* SPDX-License-Identifier: BSD-3-Clause */
/* A connection's own record of what it posted, and the completions that it checks against it. */
#include "msg/op.h"
#include "msg/tx.h"

/*
 * A connection can always have one send. Beyond that it may hold half of the worker's budget that
 * is left, so that stalled connections leave some for the rest.
 */
uint32_t
sq_room(const struct rdmsg_worker *w, const struct conn *c)
{
	int32_t own = (int32_t)c->sq.data_sends;
	int32_t shared = ((int32_t)(w->limits.send_budget - w->data_sends) - own) / 2;
	int32_t room = RTE_MAX(shared, (int32_t)(own == 0));

	return c->sq.depth > (uint32_t)own ? RTE_MIN((uint32_t)room, c->sq.depth - own) : 0;
}

static void
clear_slots(struct rdmsg_worker *w, struct conn *c, uint32_t from, uint32_t upto)
{
	for (; from != upto && (c->sq.buffers | c->sq.op_bytes) != 0; from++) {
		struct send_slot *slot = &c->sq.slots[from & c->sq.slot_mask];

		c->sq.op_bytes -= slot->op_bytes;
		slot->op_bytes = 0;
		if (slot->buffer == NULL)
			continue;
		rte_mbuf_raw_free(slot->buffer);
		slot->buffer = NULL;
		c->sq.buffers--;
		tx_count_mbufs(w, -1);
	}
}

/* Only an ending connection has sends outside the budget other than its control frame. */
static void
uncharge(struct rdmsg_worker *w, struct conn *c)
{
	uint32_t outstanding = c->sq.head - c->sq.tail - c->sq.control_busy;

	if (outstanding < c->sq.data_sends) {
		w->data_sends -= c->sq.data_sends - outstanding;
		c->sq.data_sends = outstanding;
	}
}

static void
set_awaited(struct rdmsg_worker *w, struct conn *c, bool awaited)
{
	w->awaited += awaited - c->sq.awaited;
	c->sq.awaited = awaited;
}

void
sq_post_failed(struct rdmsg_worker *w, struct conn *c, unsigned int unposted, int error)
{
	struct send_queue *sq = &c->sq;

	clear_slots(w, c, sq->head - unposted, sq->head);
	sq->head -= unposted;
	sq->failed = true;
	if (sq->control_busy && !count_after(sq->head, sq->control_at))
		sq->control_busy = false;
	uncharge(w, c);
	COUNT(w, post_errors, 1);
	if (!conn_has_ended(c))
		WORKER_LOG(w, ERR,
			   "The device refused a send to %s (%s): check its firmware and driver.",
			   c->setup.peer, strerror(error));
	conn_end(w, c, RDMSG_REASON_QP_ERROR, error);
}

bool
sq_post(struct rdmsg_worker *w, struct conn *c, const struct rdmsg_send_wr *wrs, unsigned int n)
{
	const struct rdmsg_send_wr *last = &wrs[n - 1];
	unsigned int posted = 0;
	int rc = -EINVAL;

	/* The last request's completion stands for the whole chain, so it must name its slot. */
	if (likely(c->sq.wr_base != 0 && last->wr_id == sq_wr_id(c, c->sq.head - 1)))
		rc = w->queues->post_send(c->qp, wrs, n, &posted);
	if (unlikely(rc < 0)) {
		sq_post_failed(w, c, n - RTE_MIN(posted, n), -rc);
		return false;
	}
	if (last->flags & RDMSG_SEND_SIGNALLED) {
		c->sq.signalled_to = c->sq.head;
		set_awaited(w, c, true);
	}
	COUNT(w, tx_doorbells, 1);
	return true;
}

static struct wire_control *
control_frame(const struct rdmsg_worker *w, const struct conn *c)
{
	return &w->frames[c - w->conns].control;
}

/* In one of the reserved slots. */
static void
post_reserved(struct rdmsg_worker *w, struct conn *c, const void *frame, uint32_t length)
{
	struct rdmsg_sge sge = {(uintptr_t)frame, length, w->slot_lkey};
	struct rdmsg_send_wr wr = {
		.wr_id = sq_wr_id(c, c->sq.head),
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = RDMSG_OP_SEND,
		.flags = RDMSG_SEND_SIGNALLED |
			 (sge.length <= w->max_inline ? RDMSG_SEND_INLINE : 0),
	};

	c->sq.slots[c->sq.head++ & c->sq.slot_mask].release_to = c->tx.next;
	sq_post(w, c, &wr, 1);
}

void
sq_send_control(struct rdmsg_worker *w, struct conn *c)
{
	struct wire_control *frame = control_frame(w, c);

	c->sq.control_due = true;
	if (c->sq.control_busy || c->state != CONN_ESTABLISHED)
		return;
	c->tx.finish_sent = tx_can_finish(c);
	c->resume.seen_sent = c->tx.finish_acked;
	c->rx.finish_ack_sent = c->rx.finish_taken;
	*frame = (struct wire_control){
		.header = tx_header(c),
		.window = rte_cpu_to_le_32(c->rx.window),
		.returned = rte_cpu_to_le_32(c->tx.returned),
		.asks = rte_cpu_to_le_32(c->tx.asks),
		.ask_length = rte_cpu_to_le_32(c->tx.ask_length),
		.grants = rte_cpu_to_le_32(c->rx.grants),
		.sent = rte_cpu_to_le_32(c->tx.next),
	};
	frame->header.type = WIRE_CONTROL;
	frame->header.count = (c->tx.finish_sent ? WIRE_FINISH : 0) |
			      (c->rx.finish_ack_sent ? WIRE_FINISH_ACK : 0) |
			      (c->resume.seen_sent ? WIRE_FINISH_SEEN : 0);
	c->sq.control_due = false;
	c->sq.control_busy = true;
	c->sq.control_at = c->sq.head;
	COUNT(w, tx_control, 1);
	tx_note_spoken(w, c);
	post_reserved(w, c, frame, sizeof(*frame));
}

/* It takes the beacon's slot, and is the beacon if it has not completed by then. */
void
sq_post_farewell(struct rdmsg_worker *w, struct conn *c)
{
	struct wire_header *header = &c->sq.slots[c->sq.head & c->sq.slot_mask].header;

	*header = tx_header(c);
	header->type = WIRE_FAREWELL;
	c->said_farewell = true;
	post_reserved(w, c, header, sizeof(*header));
}

/* The QP is in ERR, so it goes nowhere. It has a payload because some devices drop empty sends. */
void
sq_post_beacon(struct rdmsg_worker *w, struct conn *c)
{
	if (!c->said_farewell || c->sq.tail == c->sq.head)
		post_reserved(w, c, control_frame(w, c), sizeof(struct wire_control));
}

void
sq_retire(struct rdmsg_worker *w, struct conn *c, uint32_t upto)
{
	struct send_queue *sq = &c->sq;

	clear_slots(w, c, sq->tail, upto);
	sq->tail = upto;
	if (sq->control_busy && count_after(upto, sq->control_at))
		sq->control_busy = false;
	if (!count_after(sq->signalled_to, upto) || upto == sq->head)
		set_awaited(w, c, false);
	if (!count_after(sq->pinned_to, upto) || upto == sq->head)
		sq->holds &= ~HOLD_FOR_DEVICE;
	sq->released_to = sq->slots[(upto - 1) & c->sq.slot_mask].release_to;
	uncharge(w, c);
	tx_release_sent(w, c);
}

void
sq_complete(struct rdmsg_worker *w, const struct rdmsg_wc *wc)
{
	uint32_t index = (wc->wr_id >> WR_CONN_SHIFT) & WR_CONN_MASK;
	uint32_t ahead;
	struct conn *c;

	if (unlikely(wc->wr_id >> WR_KIND_SHIFT != WR_KIND_SEND || index >= w->limits.max_conns)) {
		completion_is_bad(w, wc);
		return;
	}
	c = &w->conns[index];
	if (unlikely((wc->wr_id & ~(uint64_t)WR_POSITION_MASK) != c->sq.wr_base)) {
		COUNT(w, stale_completions, 1);
		return;
	}
	ahead = (wc->wr_id - c->sq.tail) & WR_POSITION_MASK;
	if (unlikely(ahead >= c->sq.head - c->sq.tail || wc->qp_num != c->qp_num)) {
		completion_is_bad(w, wc);
		return;
	}

	if (unlikely(c->ops.unfinished != NULL))
		op_on_completion(w, c, c->sq.tail + ahead + 1, wc->status);
	sq_retire(w, c, c->sq.tail + ahead + 1);
	if (unlikely(wc->status != RDMSG_WC_SUCCESS)) {
		c->sq.failed = true;
		completion_failed(w, c, wc);
	}
	if (unlikely(c->state != CONN_ESTABLISHED)) {
		teardown_check_drained(w, c);
		return;
	}
	/* While rings are scarce, none is kept for later. */
	if (unlikely(w->free_ring_count == 0))
		slots_give_back(w, c);
	if (c->tx.stall == RDMSG_STALL_SEND_QUEUE)
		list_append(&w->tx_ready, &c->tx_link);
	if (unlikely(c->sq.control_due))
		sq_send_control(w, c);
	if (unlikely(c->tx.finish_acked))
		conn_end_if_finished(w, c);
}
