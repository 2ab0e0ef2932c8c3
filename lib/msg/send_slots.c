/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Where a connection's send slots are: in a short ring of its own, or in a full one on loan from
 * the worker. A loan can begin at any time, because the short ring, whose headers the device may
 * still read, is then left alone. It ends only when nothing is outstanding.
 */
#include "msg/tx.h"

static void
use_ring(struct send_queue *sq, struct send_slot *slots, uint32_t size)
{
	sq->slots = slots;
	sq->slot_mask = rte_align32pow2(size) - 1;
	sq->size = size;
	if (sq->depth != 0)
		sq->depth = size - RESERVED_SENDS;
}

void
slots_use_own(const struct rdmsg_worker *w, struct conn *c)
{
	use_ring(&c->sq, w->frames[c - w->conns].slots,
		 RTE_MIN(w->limits.send_queue, (uint32_t)OWN_SLOTS));
	c->sq.on_loan = false;
}

void
slots_borrow(struct rdmsg_worker *w, struct conn *c)
{
	struct send_queue *sq = &c->sq;
	struct send_slot *own = sq->slots;
	uint32_t own_mask = sq->slot_mask;

	if (w->free_ring_count == 0 || sq->depth == 0)
		return;
	use_ring(sq, w->free_rings[--w->free_ring_count], w->limits.send_queue);
	sq->on_loan = true;
	for (uint32_t at = sq->tail; at != sq->head; at++) {
		struct send_slot *old = &own[at & own_mask];

		sq->slots[at & sq->slot_mask] = *old;
		old->buffer = NULL;
		old->op_bytes = 0;
	}
}

void
slots_give_back(struct rdmsg_worker *w, struct conn *c)
{
	if (!c->sq.on_loan || c->sq.head != c->sq.tail)
		return;
	w->free_rings[w->free_ring_count++] = c->sq.slots;
	slots_use_own(w, c);
}
