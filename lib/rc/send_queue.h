/* SPDX-License-Identifier: BSD-3-Clause */
/* A path's own record of what it has posted. Every kind of send keeps its books here. */
#ifndef RDMSG_RC_SEND_QUEUE_H
#define RDMSG_RC_SEND_QUEUE_H

#include "rc/rc.h"

void sq_init_group(struct rc_group *g, uint32_t lkey);
/* For a new QP. */
void sq_reset(struct rc_group *g, struct rc_path *p);
/* Posts the n slots before sq.head. On failure it takes back the rest and fails the path. */
void sq_post(struct rc_group *g, struct rc_path *p, const struct rdmsg_send_wr *wrs,
	     unsigned int n);
void sq_post_burst(struct rc_group *g, struct rc_path *p, const struct rdmsg_send_burst *burst);
void sq_post_failed(struct rc_group *g, struct rc_path *p, unsigned int unposted, int error);
/* A signalled frame in one of the reserved slots. */
void sq_post_reserved(struct rc_group *g, struct rc_path *p, const void *frame, uint32_t length,
		      bool is_control);
/* Takes back every slot before `upto`, which the device must be done with. */
void sq_retire(struct rc_group *g, struct rc_path *p, uint32_t upto, bool succeeded);
/* The QP is gone, and no completion is awaited any more. */
void sq_disown(struct rc_group *g, struct rc_path *p);
/* Moves from its own slots to a full ring, if the group has one left. */
void sq_borrow_ring(struct rc_group *g, struct rc_path *p);
/* Does nothing unless it has a loan, and no send outstanding. */
void sq_return_ring(struct rc_group *g, struct rc_path *p);

static inline uint32_t
sq_depth(const struct rc_path *p)
{
	return p->sq.size - RESERVED_SENDS;
}

/* How many data sends it may post now, with so many messages or requests waiting. */
static inline uint32_t
sq_make_room(struct rc_group *g, struct rc_path *p, uint32_t waiting)
{
	/* Filling half of its own slots would call for a completion. */
	if (!p->sq.on_loan && unlikely(p->sq.data_sends + waiting >= p->sq.size / 2))
		sq_borrow_ring(g, p);
	return share_room(&g->sends.budget, g->ctx->limits.send_budget, p->sq.data_sends,
			  sq_depth(p) - p->sq.data_sends);
}

static inline uint64_t
sq_wr_id(const struct rc_path *p, uint32_t position)
{
	return p->sq.wr_base | (position & WR_POSITION_MASK);
}

static inline struct send_slot *
sq_next_slot(const struct rc_path *p)
{
	return &p->sq.slots[p->sq.head & p->sq.slot_mask];
}

/* Takes the next slot, and returns its wr_id. `sent` is past any message that it completes. */
static inline uint64_t
sq_push(struct rc_path *p)
{
	sq_next_slot(p)->release_to = p->base.sent;
	return sq_wr_id(p, p->sq.head++);
}

/* For slots that the caller has filled in itself. */
static inline void
sq_push_filled(struct rc_path *p, uint32_t count)
{
	p->sq.head += count;
}

static inline uint64_t
sq_push_transfer(struct rc_group *g, struct rc_path *p, uint32_t bytes, bool reading)
{
	g->sends.transferring += p->sq.op_bytes == 0;
	sq_next_slot(p)->op_bytes = bytes;
	p->sq.op_bytes += bytes;
	if (reading) {
		p->sq.reading = true;
		p->sq.read_to = p->sq.head + 1;
	}
	return sq_push(p);
}

/* The next slot owns this Tx buffer. */
static inline void
sq_hold_buffer(struct rc_group *g, struct rc_path *p, struct rte_mbuf *buffer)
{
	sq_next_slot(p)->buffer = buffer;
	p->sq.buffers++;
	ctx_count_tx_mbufs(g->ctx, 1);
}

/* The slots so far point into messages. */
static inline void
sq_pin_messages(struct rc_path *p)
{
	p->sq.pinned_to = p->sq.head;
	p->base.borrowing = true;
}

static inline void
sq_charge(struct rc_group *g, struct rc_path *p, uint32_t sends)
{
	share_take(&g->sends.budget, &p->sq.data_sends, sends);
}

/* Whether a completion should be asked for once so many more are posted, to free their slots. */
static inline bool
sq_wants_signal(const struct rc_group *g, const struct rc_path *p, uint32_t more)
{
	return p->sq.head - p->sq.signalled_to + more >= p->sq.size / 2 ||
	       g->sends.budget.used + 2 * more > g->ctx->limits.send_budget / 2;
}

#endif
