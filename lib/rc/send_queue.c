/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Posts sends, and takes their slots back.
 *
 * The slots are in a short ring of the path's own, or in a full one on loan from the group. A loan
 * can begin at any time, because the short ring, whose headers the device may still read, is then
 * left alone. It ends only when nothing is outstanding.
 */
#include <errno.h>

#include "rc/fault.h"
#include "rc/plan.h"
#include "rc/send_queue.h"
#include "rc/stock.h"

void
sq_init_group(struct rc_group *g, uint32_t lkey)
{
	const struct limits *limits = &g->ctx->limits;

	g->sends.lkey = lkey;
	for (size_t i = plan_send_rings(limits); i-- > 0;)
		g->sends.free_rings[g->sends.free_ring_count++] =
			&g->send_rings[i * rte_align32pow2(limits->send_queue)];
}

static void
use_ring(struct send_queue *sq, struct send_slot *slots, uint32_t size, bool on_loan)
{
	sq->slots = slots;
	sq->slot_mask = rte_align32pow2(size) - 1;
	sq->size = size;
	sq->on_loan = on_loan;
}

static void
use_own_ring(const struct rc_group *g, struct rc_path *p)
{
	use_ring(&p->sq, g->frames[p - g->paths].slots,
		 RTE_MIN(g->ctx->limits.send_queue, (uint32_t)OWN_SLOTS), false);
}

void
sq_reset(struct rc_group *g, struct rc_path *p)
{
	uint64_t generation = (p->qp.tag >> TAG_GENERATION_SHIFT) & WR_GENERATION_MASK;

	p->sq = (struct send_queue){
		.wr_base = WR_KIND_SEND << WR_KIND_SHIFT |
			   (uint64_t)(p - g->paths) << WR_PATH_SHIFT |
			   generation << WR_POSITION_BITS,
		.head = WIRE_COUNT_START,
		.tail = WIRE_COUNT_START,
		.signalled_to = WIRE_COUNT_START,
		.pinned_to = WIRE_COUNT_START,
	};
	use_own_ring(g, p);
}

void
sq_borrow_ring(struct rc_group *g, struct rc_path *p)
{
	struct send_queue *sq = &p->sq;
	struct send_slot *own = sq->slots;
	uint32_t own_mask = sq->slot_mask;

	if (g->sends.free_ring_count == 0)
		return;
	use_ring(sq, g->sends.free_rings[--g->sends.free_ring_count], g->ctx->limits.send_queue,
		 true);
	for (uint32_t at = sq->tail; at != sq->head; at++) {
		struct send_slot *old = &own[at & own_mask];

		sq->slots[at & sq->slot_mask] = *old;
		old->buffer = NULL;
		old->op_bytes = 0;
	}
}

void
sq_return_ring(struct rc_group *g, struct rc_path *p)
{
	if (!p->sq.on_loan || p->sq.head != p->sq.tail)
		return;
	g->sends.free_rings[g->sends.free_ring_count++] = p->sq.slots;
	use_own_ring(g, p);
}

static void
clear_slots(struct rc_group *g, struct rc_path *p, uint32_t from, uint32_t upto)
{
	for (; from != upto && (p->sq.buffers | p->sq.op_bytes) != 0; from++) {
		struct send_slot *slot = &p->sq.slots[from & p->sq.slot_mask];

		p->sq.op_bytes -= slot->op_bytes;
		g->sends.transferring -= slot->op_bytes > 0 && p->sq.op_bytes == 0;
		slot->op_bytes = 0;
		if (slot->buffer == NULL)
			continue;
		rte_mbuf_raw_free(slot->buffer);
		/* If anything else got the reserve's last mbuf, nothing more could be sent. */
		if (unlikely(g->stock.reserved == 0))
			stock_restore_reserve(g, 1);
		slot->buffer = NULL;
		p->sq.buffers--;
		ctx_count_tx_mbufs(g->ctx, -1);
	}
}

/* The budget covers all sends but the control frame, and a stopping path's farewell or beacon. */
static void
uncharge(struct rc_group *g, struct rc_path *p)
{
	uint32_t outstanding = p->sq.head - p->sq.tail - p->sq.control_busy;

	if (outstanding < p->sq.data_sends)
		share_return(&g->sends.budget, &p->sq.data_sends, p->sq.data_sends - outstanding);
}

static void
set_awaited(struct rc_group *g, struct rc_path *p, bool awaited)
{
	g->sends.awaited += awaited - p->sq.awaited;
	p->sq.awaited = awaited;
}

void
sq_post_failed(struct rc_group *g, struct rc_path *p, unsigned int unposted, int error)
{
	struct send_queue *sq = &p->sq;

	clear_slots(g, p, sq->head - unposted, sq->head);
	sq->head -= unposted;
	sq->failed = true;
	if (sq->control_busy && !count_after(sq->head, sq->control_at))
		sq->control_busy = false;
	uncharge(g, p);
	COUNT(g->ctx, post_errors, 1);
	if (!has_ended(p))
		WORKER_LOG(g->ctx, ERR,
			   "The device refused a send to %s (%s): check its firmware and driver.",
			   p->base.terms.peer, strerror(error));
	fault_now(p, RDMSG_REASON_QP_ERROR, error);
}

/* The last request's completion stands for the whole chain, so it must name its slot. */
static inline bool
names_last_slot(const struct rc_path *p, uint64_t wr_id)
{
	return likely(p->sq.wr_base != 0 && wr_id == sq_wr_id(p, p->sq.head - 1));
}

static inline void
note_posted(struct rc_group *g, struct rc_path *p, bool signalled)
{
	if (signalled) {
		p->sq.signalled_to = p->sq.head;
		set_awaited(g, p, true);
	}
	COUNT(g->ctx, tx_doorbells, 1);
}

void
sq_post(struct rc_group *g, struct rc_path *p, const struct rdmsg_send_wr *wrs, unsigned int n)
{
	const struct rdmsg_send_wr *last = &wrs[n - 1];
	unsigned int posted = 0;
	int rc = -EINVAL;

	if (names_last_slot(p, last->wr_id))
		rc = g->queues->post_send(p->qp.qp, wrs, n, &posted);
	if (unlikely(rc < 0))
		sq_post_failed(g, p, n - RTE_MIN(posted, n), -rc);
	else
		note_posted(g, p, last->flags & RDMSG_SEND_SIGNALLED);
}

void
sq_post_burst(struct rc_group *g, struct rc_path *p, const struct rdmsg_send_burst *burst)
{
	int rc = -EINVAL;

	if (names_last_slot(p, burst->wr_id + burst->count - 1))
		rc = g->queues->post_burst(p->qp.qp, burst);
	if (unlikely(rc < 0))
		sq_post_failed(g, p, burst->count, -rc);
	else
		note_posted(g, p, burst->signalled);
}

void
sq_post_reserved(struct rc_group *g, struct rc_path *p, const void *frame, uint32_t length,
		 bool is_control)
{
	struct rdmsg_sge sge = {(uintptr_t)frame, length, g->sends.lkey};
	struct rdmsg_send_wr wr = {
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = RDMSG_OP_SEND,
		.flags = RDMSG_SEND_SIGNALLED | (length <= g->max_inline ? RDMSG_SEND_INLINE : 0),
	};

	if (is_control) {
		p->sq.control_busy = true;
		p->sq.control_at = p->sq.head;
	}
	wr.wr_id = sq_push(p);
	sq_post(g, p, &wr, 1);
}

void
sq_retire(struct rc_group *g, struct rc_path *p, uint32_t upto, bool succeeded)
{
	struct send_queue *sq = &p->sq;

	clear_slots(g, p, sq->tail, upto);
	sq->tail = upto;
	sq->failed |= !succeeded;
	if (sq->control_busy && count_after(upto, sq->control_at))
		sq->control_busy = false;
	if (!count_after(sq->signalled_to, upto) || upto == sq->head)
		set_awaited(g, p, false);
	if (!count_after(sq->read_to, upto))
		sq->reading = false;
	p->base.released = sq->slots[(upto - 1) & sq->slot_mask].release_to;
	if (p->base.borrowing) {
		p->base.borrowing = count_after(sq->pinned_to, upto) && upto != sq->head;
		path_notify(&p->base);
	}
	uncharge(g, p);
}

void
sq_disown(struct rc_group *g, struct rc_path *p)
{
	p->sq.wr_base = 0;
	set_awaited(g, p, false);
}
