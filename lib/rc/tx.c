/* SPDX-License-Identifier: BSD-3-Clause */
/* Turns messages into a chain of work requests: whole, in fragments, or in batches. */
#include "rc/tx.h"
#include "path/batch.h"
#include "rc/control.h"
#include "rc/send_queue.h"
#include "rc/stock.h"

#define CHAIN_WRS 64
#define CHAIN_SGES (2 * CHAIN_WRS + RDMSG_DEV_MAX_SGE)
/* Of large messages, before another path's turn. */
#define TURN_FRAGMENTS 32
#define TURN_BYTES (128 * 1024)

/* The work requests of one doorbell. */
struct chain {
	struct rte_mbuf *const *msgs; /* the next to be sent */
	uint32_t waiting;
	unsigned int count;
	unsigned int most;
	unsigned int sge_count;
	int32_t turn_left;
	bool holds_mbufs;
	bool asks;
	bool is_burst; /* it has SGEs, and no requests */
	struct wire_header header;
	struct rdmsg_send_wr wrs[CHAIN_WRS];
	struct rdmsg_sge sges[CHAIN_SGES];
};

void
tx_reset(struct rc_path *p)
{
	p->tx = (struct rc_tx){WIRE_COUNT_START, WIRE_COUNT_START, WIRE_COUNT_START};
}

bool
tx_return_credits(struct rc_path *p)
{
	uint32_t excess = tx_credits(p) - RTE_MIN(tx_credits(p), p->peer.window);

	p->tx.returned += excess;
	p->tx.spent += excess;
	return excess > 0;
}

static inline void
count_sent(struct rc_path *p, struct chain *chain, uint32_t messages)
{
	p->base.sent += messages;
	chain->msgs += messages;
	chain->waiting -= messages;
}

static inline void
write_header(struct wire_header *header, const struct chain *chain, uint8_t type, uint32_t length)
{
	*header = chain->header;
	header->type = type;
	header->length = rte_cpu_to_le_32(length);
}

/* The SGEs are in place, and any message that this frame completes has been counted. */
static inline void
push_wr(struct rc_path *p, struct chain *chain, unsigned int sges, bool send_inline)
{
	struct rdmsg_send_wr *wr = &chain->wrs[chain->count++];

	wr->wr_id = sq_push(p);
	wr->sg_list = &chain->sges[chain->sge_count];
	wr->num_sge = sges;
	wr->opcode = RDMSG_OP_SEND;
	wr->flags = send_inline ? RDMSG_SEND_INLINE : 0;
	chain->sge_count += sges;
}

static inline void
pin_messages(struct rc_path *p, struct chain *chain)
{
	sq_pin_messages(p);
	chain->holds_mbufs = true;
}

/* A frame whose header is in its slot, and whose payload is in the message's own memory. */
static inline void
push_gathered(const struct rc_group *g, struct rc_path *p, struct chain *chain, uint8_t type,
	      uint32_t length, unsigned int sges, bool send_inline)
{
	struct wire_header *header = &sq_next_slot(p)->header;

	write_header(header, chain, type, length);
	chain->sges[chain->sge_count] =
		(struct rdmsg_sge){(uintptr_t)header, HEADER_SIZE, g->sends.lkey};
	push_wr(p, chain, sges, send_inline);
	if (!send_inline)
		pin_messages(p, chain);
}

/* A frame that was copied, header and all, into a Tx buffer. */
static void
push_buffer(struct rc_group *g, struct rc_path *p, struct chain *chain, struct rte_mbuf *buffer,
	    uint32_t size)
{
	struct rdmsg_sge *sge = &chain->sges[chain->sge_count];

	*sge = (struct rdmsg_sge){(uintptr_t)buffer_header(buffer), HEADER_SIZE + size};
	/* The pool is registered, so this finds it. */
	region_index_find(&g->regions, &g->regions.own_hit, sge);
	sq_hold_buffer(g, p, buffer);
	chain->holds_mbufs = true;
	push_wr(p, chain, 1, sge->length <= g->max_inline);
}

/* Its num_sge, opcode and flags, which one store can set. */
#define WR_SHAPE(wr) RTE_PTR_ADD(wr, offsetof(struct rdmsg_send_wr, num_sge))

/* Which messages a run takes: one segment each, with a length from `shortest` on, `spread` wide. */
struct run {
	uint32_t most;
	uint32_t shortest;
	uint32_t spread;
};

/* Everything that the loop needs is in a local, since a store to a slot could alias any field. */
static __rte_always_inline uint32_t
add_run(struct rc_group *g, struct rc_path *p, struct chain *chain, struct run run,
	bool send_inline)
{
	struct region_index *regions = &g->regions;
	struct rte_mbuf *const *msgs = chain->msgs;
	struct rte_mbuf *const *end = msgs + run.most;
	struct send_slot *slot = sq_next_slot(p);
	struct rdmsg_send_wr *wr = &chain->wrs[chain->count];
	struct rdmsg_sge *sges = &chain->sges[chain->sge_count];
	const struct rdmsg_send_wr like = {.num_sge = 2,
					   .opcode = RDMSG_OP_SEND,
					   .flags = send_inline ? RDMSG_SEND_INLINE : 0};
	const struct rdmsg_sge header_sge = {0, HEADER_SIZE, g->sends.lkey};
	uint64_t wr_id = sq_wr_id(p, p->sq.head), header_extent;
	uint32_t sent = p->base.sent, count;
	wire_header_words header;

	memcpy(&header_extent, SGE_EXTENT(&header_sge), sizeof(header_extent));
	memcpy(&header, &chain->header, sizeof(header));
	for (; msgs != end; msgs++) {
		const struct rte_mbuf *msg = *msgs;
		uint32_t length = msg->data_len;

		if (unlikely(msg->pkt_len != length) ||
		    unlikely(length - run.shortest > run.spread))
			break;
		sges[1].addr = rte_pktmbuf_mtod(msg, uintptr_t);
		sges[1].length = length;
		if (!send_inline && !region_index_find(regions, &regions->tx_hit, &sges[1]))
			break;
		sges[0].addr = (uintptr_t)&slot->header;
		memcpy(SGE_EXTENT(&sges[0]), &header_extent, sizeof(header_extent));
		header[WIRE_LENGTH_WORD] = rte_cpu_to_le_32(length);
		memcpy(&slot->header, &header, sizeof(header));
		slot++->release_to = ++sent;
		wr->wr_id = wr_id++;
		wr->sg_list = sges;
		memcpy(WR_SHAPE(wr), WR_SHAPE(&like), sizeof(uint32_t));
		wr++;
		sges += 2;
	}
	count = sent - p->base.sent;
	p->tx.spent += count;
	count_sent(p, chain, count);
	sq_push_filled(p, count);
	chain->count += count;
	chain->sge_count += 2 * count;
	if (!send_inline && count > 0)
		pin_messages(p, chain);
	return count;
}

/* Functions of their own, so that each loop has all the registers. */
static __rte_noinline uint32_t
add_inline_run(struct rc_group *g, struct rc_path *p, struct chain *chain, struct run run)
{
	return add_run(g, p, chain, run, true);
}

static __rte_noinline uint32_t
add_pinned_run(struct rc_group *g, struct rc_path *p, struct chain *chain, struct run run)
{
	return add_run(g, p, chain, run, false);
}

/*
 * The common case: messages of one segment that each fit one frame. It takes those that go the same
 * way as the first, up to where the slots wrap. Returns false if the first is not such a message.
 */
static inline bool
add_whole(struct rc_group *g, struct rc_path *p, struct chain *chain, uint32_t length)
{
	uint32_t longest_inline = RTE_MAX(g->max_inline, HEADER_SIZE) - HEADER_SIZE;
	uint32_t longest = p->base.terms.fragment_size, coalesce = g->ctx->limits.coalesce;
	struct run run = {1, length, 0};

	if (unlikely(length == 0 || g->max_sge < 2))
		return false;
	/* For a lone message, setting a loop up would cost more than the message. */
	if (length <= coalesce || chain->waiting == 1)
		return add_run(g, p, chain, run, length <= longest_inline) > 0;
	run.most = RTE_MIN(chain->waiting, tx_credits(p));
	run.most = RTE_MIN(run.most, chain->most - chain->count);
	run.most = RTE_MIN(run.most, (CHAIN_SGES - chain->sge_count) / 2);
	run.most = RTE_MIN(run.most, (~p->sq.head & p->sq.slot_mask) + 1);
	run.shortest = coalesce + 1;
	if (length <= longest_inline)
		longest = RTE_MIN(longest, longest_inline);
	else
		run.shortest = RTE_MAX(run.shortest, longest_inline + 1);
	run.spread = longest - run.shortest;
	return length <= longest_inline ? add_inline_run(g, p, chain, run) > 0
					: add_pinned_run(g, p, chain, run) > 0;
}

_Static_assert(WIRE_LENGTH_WORD == RDMSG_PREFIX_LENGTH_WORD, "a burst's prefix is a header");

/* For one that does not go inline. Returns false unless it is a whole frame that needs no copy. */
static inline bool
list_gathered(struct rc_group *g, const struct rc_path *p, struct chain *chain,
	      struct send_slot *slot, struct rdmsg_sge *sges)
{
	struct region_index *regions = &g->regions;
	uint32_t length = sges[1].length;

	if (length <= g->ctx->limits.coalesce || length > p->base.terms.fragment_size ||
	    !region_index_find(regions, &regions->tx_hit, &sges[1]))
		return false;
	write_header(&slot->header, chain, WIRE_MESSAGE, length);
	sges[0] = (struct rdmsg_sge){(uintptr_t)&slot->header, HEADER_SIZE, g->sends.lkey};
	chain->holds_mbufs = true;
	return true;
}

/* Fills in SGEs and slots, which must not wrap, for the chain's messages from `first` on. */
static __rte_noinline bool
list_burst(struct rc_group *g, struct rc_path *p, struct chain *chain, size_t first, size_t n)
{
	struct rte_mbuf *const *msgs = chain->msgs + first;
	struct send_slot *slots = &p->sq.slots[(p->sq.head + first) & p->sq.slot_mask];
	struct rdmsg_sge *sges = &chain->sges[2 * first];
	const size_t shortest = (size_t)g->ctx->limits.coalesce + 1;
	const size_t too_long = (size_t)RTE_MIN(p->base.terms.fragment_size, g->longest_small) + 1;
	const size_t inline_lengths = too_long - RTE_MIN(too_long, shortest);
	uint32_t sent = p->base.sent + first;

#pragma GCC unroll 4
	for (size_t i = 0; i < n; i++) {
		const struct rte_mbuf *msg = msgs[i];
		size_t length = msg->data_len;

		if (unlikely(msg->pkt_len != (uint32_t)length))
			return false;
		sges[2 * i + 1].addr = rte_pktmbuf_mtod(msg, uintptr_t);
		sges[2 * i + 1].length = length;
		slots[i].release_to = ++sent;
		if (unlikely(length - shortest >= inline_lengths) &&
		    !list_gathered(g, p, chain, &slots[i], &sges[2 * i]))
			return false;
	}
	return true;
}

/*
 * If all that can go now are whole frames, a device that takes bursts needs no requests. They fill
 * the chain or use up the credits, so nothing can be added behind them.
 */
static inline void
try_burst(struct rc_group *g, struct rc_path *p, struct chain *chain)
{
	uint32_t count = RTE_MIN(chain->waiting, tx_credits(p));
	uint32_t before_wrap = (~p->sq.head & p->sq.slot_mask) + 1;

	count = RTE_MIN(count, chain->most);
	before_wrap = RTE_MIN(before_wrap, count);
	if (chain->msgs[0]->pkt_len <= g->ctx->limits.coalesce || count == 0 ||
	    p->tx.cursor.segment != NULL || p->sq.reading || g->max_sge < 2 ||
	    (p->sq.head & WR_POSITION_MASK) + count > WR_POSITION_MASK)
		return;
	chain->is_burst =
		list_burst(g, p, chain, 0, before_wrap) &&
		(before_wrap == count || list_burst(g, p, chain, before_wrap, count - before_wrap));
	if (!chain->is_burst) {
		chain->holds_mbufs = false;
		return;
	}
	chain->count = count;
	p->tx.spent += count;
	count_sent(p, chain, count);
	sq_push_filled(p, count);
	if (chain->holds_mbufs)
		sq_pin_messages(p);
}

/* Packs as many small messages as are waiting into one frame. Returns false for fewer than two. */
static bool
add_batch(struct rc_group *g, struct rc_path *p, struct chain *chain)
{
	struct rte_mbuf *buffer = rte_mbuf_raw_alloc(g->ctx->tx_pool);
	struct batch batch;

	if (buffer == NULL)
		return false;
	batch = batch_pack(buffer_payload(buffer), p->base.terms.fragment_size, chain->msgs,
			   RTE_MIN(chain->waiting, tx_credits(p)), g->ctx->limits.coalesce);
	if (batch.count == 0) {
		rte_mbuf_raw_free(buffer);
		return false;
	}
	write_header(buffer_header(buffer), chain, WIRE_BATCH, batch.even_length);
	buffer_header(buffer)->count = batch.count;
	p->tx.spent += batch.count;
	count_sent(p, chain, batch.count);
	COUNT(g->ctx, tx_coalesced, batch.count);
	push_buffer(g, p, chain, buffer, batch.size);
	return true;
}

/* Lists a fragment's bytes after the header's SGE. Returns all the SGEs, or 0 if it needs a copy.
 */
static unsigned int
gather(struct rc_group *g, struct chain *chain, struct cursor *cursor, uint32_t size,
       bool send_inline)
{
	struct region_index *regions = &g->regions;
	struct rdmsg_sge *sges = &chain->sges[chain->sge_count];
	unsigned int count = 1;

	for (; size > 0; size -= sges[count++].length) {
		if (count == g->max_sge)
			return 0;
		sges[count] = cursor_take(cursor, size);
		if (!send_inline && !region_index_find(regions, &regions->tx_hit, &sges[count]))
			return 0;
	}
	return count;
}

/* The messages that wait to be copied may be what has emptied the pool, so the reserve helps out.
 */
static struct rte_mbuf *
take_copy_buffer(struct rc_group *g)
{
	struct rte_mbuf *buffer = rte_mbuf_raw_alloc(g->ctx->tx_pool);

	if (unlikely(buffer == NULL) && g->ctx->tx_pool == g->ctx->rx.pool)
		stock_take_reserve(g, &buffer, 1, 0);
	return buffer;
}

/* Adds the next fragment of the open message. */
static enum rdmsg_stall
add_fragment(struct rc_group *g, struct rc_path *p, struct chain *chain)
{
	struct rc_tx *tx = &p->tx;
	struct cursor cursor = tx->cursor;
	uint32_t size = RTE_MIN(tx->left, p->base.terms.fragment_size);
	uint8_t type = tx->frame_type;
	uint32_t length = type == WIRE_FRAGMENT ? 0 : tx->left;
	bool send_inline = HEADER_SIZE + size <= g->max_inline;
	struct rte_mbuf *buffer = NULL;
	unsigned int sges;

	if (tx->granted && tx_credits(p) == 0)
		return RDMSG_STALL_CREDIT;
	sges = gather(g, chain, &cursor, size, send_inline);
	if (sges == 0) {
		buffer = take_copy_buffer(g);
		if (buffer == NULL)
			return RDMSG_STALL_POOL;
		cursor = tx->cursor;
		cursor_read(&cursor, buffer_payload(buffer), size);
		write_header(buffer_header(buffer), chain, type, length);
		COUNT(g->ctx, tx_copies, 1);
	}

	tx->spent += tx->granted;
	tx->left -= size;
	tx->cursor = tx->left > 0 ? cursor : (struct cursor){0};
	tx->frame_type = WIRE_FRAGMENT;
	count_sent(p, chain, tx->left == 0);
	chain->turn_left -= (int32_t)RTE_MAX(size, (uint32_t)(TURN_BYTES / TURN_FRAGMENTS));
	if (buffer != NULL)
		push_buffer(g, p, chain, buffer, size);
	else
		push_gathered(g, p, chain, type, length, sges, send_inline);
	return RDMSG_STALL_NONE;
}

/*
 * A message starts only when all of it can arrive: its credits are in hand, or it has a grant. The
 * receiver always restores a quarter of the window, so only a message beyond that need ask.
 */
static enum rdmsg_stall
open_message(struct rc_path *p, struct chain *chain, const struct rte_mbuf *msg)
{
	struct rc_tx *tx = &p->tx;
	uint32_t fragments = fragments_of(p, msg->pkt_len);

	if (tx->asking) {
		if (p->peer.grants != tx->asks)
			return RDMSG_STALL_GRANT;
	} else if (fragments <= tx_credits(p)) {
		tx->spent += fragments;
	} else if (fragments == 1 || fragments <= p->peer.window / 4) {
		return RDMSG_STALL_CREDIT;
	} else {
		tx->asking = chain->asks = true;
		tx->asks++;
		tx->ask_length = msg->pkt_len;
		return RDMSG_STALL_GRANT;
	}
	tx->granted = tx->asking;
	tx->asking = false;
	tx->frame_type = tx->granted ? WIRE_GRANTED : WIRE_MESSAGE;
	tx->cursor = (struct cursor){msg};
	tx->left = msg->pkt_len;
	return RDMSG_STALL_NONE;
}

static inline enum rdmsg_stall
add_frame(struct rc_group *g, struct rc_path *p, struct chain *chain)
{
	const struct rte_mbuf *msg = *chain->msgs;
	uint32_t coalesce = g->ctx->limits.coalesce;
	enum rdmsg_stall stall;

	if (unlikely(p->tx.cursor.segment != NULL))
		return add_fragment(g, p, chain);
	if (likely(msg->pkt_len <= p->base.terms.fragment_size)) {
		if (unlikely(tx_credits(p) == 0))
			return RDMSG_STALL_CREDIT;
		if (coalesce != 0 && chain->waiting > 1 && msg->pkt_len <= coalesce &&
		    add_batch(g, p, chain))
			return RDMSG_STALL_NONE;
		if (likely(add_whole(g, p, chain, msg->pkt_len)))
			return RDMSG_STALL_NONE;
	}
	stall = open_message(p, chain, msg);
	return stall != RDMSG_STALL_NONE ? stall : add_fragment(g, p, chain);
}

static inline void
count_posted(struct rc_group *g, struct rc_path *p, uint32_t frames)
{
	sq_charge(g, p, frames);
	COUNT(g->ctx, tx_sends, frames);
}

/* A completion is asked for only where something waits on it: an mbuf, or room to send. */
static inline void
post_chain(struct rc_group *g, struct rc_path *p, struct chain *chain, uint32_t room)
{
	bool signalled;

	count_posted(g, p, chain->count);
	note_header_told(g, p);
	signalled = chain->holds_mbufs || chain->count == room || sq_wants_signal(g, p, 0);
	if (chain->is_burst) {
		struct rdmsg_send_burst burst = {.wr_id = sq_wr_id(p, p->sq.head - chain->count),
						 .sges = chain->sges,
						 .count = chain->count,
						 .signalled = signalled};

		memcpy(&burst.prefix, &chain->header, sizeof(burst.prefix));
		sq_post_burst(g, p, &burst);
		return;
	}
	if (unlikely(p->sq.reading))
		chain->wrs[0].flags |= RDMSG_SEND_FENCE;
	if (signalled)
		chain->wrs[chain->count - 1].flags |= RDMSG_SEND_SIGNALLED;
	sq_post(g, p, chain->wrs, chain->count);
}

uint32_t
rc_tx(struct path *path, struct rte_mbuf *const *msgs, uint32_t n)
{
	struct rc_path *p = rc_path_of(path);
	struct rc_group *g = group_of(p);
	uint32_t room = sq_make_room(g, p, n);
	enum rdmsg_stall stall = room > 0 ? RDMSG_STALL_NONE : RDMSG_STALL_SEND_QUEUE;
	struct chain chain;

	region_index_refresh(&g->regions);
	chain.msgs = msgs;
	chain.waiting = n;
	chain.count = chain.sge_count = 0;
	chain.most = RTE_MIN(room, (uint32_t)CHAIN_WRS);
	chain.turn_left = TURN_BYTES;
	chain.holds_mbufs = chain.asks = chain.is_burst = false;
	chain.header = frame_header(p, WIRE_MESSAGE);
	if (g->queues->post_burst != NULL)
		try_burst(g, p, &chain);
	while (stall == RDMSG_STALL_NONE && chain.waiting > 0 && chain.count < chain.most &&
	       chain.sge_count <= CHAIN_SGES - RDMSG_DEV_MAX_SGE && chain.turn_left > 0)
		stall = add_frame(g, p, &chain);
	if (likely(chain.count > 0))
		post_chain(g, p, &chain, room);
	if (unlikely(chain.count == room) && chain.waiting > 0)
		stall = RDMSG_STALL_SEND_QUEUE;
	path_set_stall(path, stall, chain.count > 0);
	/* With no completion to come, a control frame brings one. */
	if (unlikely(chain.asks || (stall == RDMSG_STALL_SEND_QUEUE && !p->sq.awaited)))
		control_send(g, p);
	return n - chain.waiting;
}

/*
 * The books are kept after the post, while the message is on its way. The header is made in a
 * register: read back whole from separate stores, it would stall the processor.
 */
bool
rc_tx_one(struct path *path, const struct rte_mbuf *msg)
{
	struct rc_path *p = rc_path_of(path);
	struct rc_group *g = group_of(p);
	uint32_t length = msg->pkt_len;
	int rc;

	if (unlikely(length - 1 >= g->longest_small) ||
	    unlikely(length > path->terms.fragment_size) || unlikely(!is_up(p)) ||
	    unlikely(tx_credits(p) == 0) || unlikely(p->sq.data_sends + 1 >= sq_depth(p)) ||
	    unlikely(sq_wants_signal(g, p, 1)))
		return false;
	rc = g->post_small(
		p->qp.qp, sq_wr_id(p, p->sq.head),
		(wire_header_words){
			rte_cpu_to_le_32(WIRE_MESSAGE | (uint32_t)path->terms.peer_tag << 16),
			rte_cpu_to_le_32(length),
			rte_cpu_to_le_32(p->credit.limit),
			rte_cpu_to_le_32(path->taken),
		},
		rte_pktmbuf_mtod(msg, void *), length);
	p->tx.spent++;
	path->sent++;
	sq_push(p);
	count_posted(g, p, 1);
	note_header_told(g, p);
	if (unlikely(rc < 0))
		sq_post_failed(g, p, 1, -rc);
	else
		COUNT(g->ctx, tx_doorbells, 1);
	return true;
}
