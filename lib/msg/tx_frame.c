/* SPDX-License-Identifier: BSD-3-Clause */
/* Turns a connection's messages into chains of work requests: whole, in fragments, or in batches.
 */
#include "msg/op.h"
#include "msg/rx.h"
#include "msg/tx.h"

#define CHAIN_WRS 64
#define CHAIN_SGES (2 * CHAIN_WRS + RDMSG_DEV_MAX_SGE)
#define TURN_BYTES (128 * 1024) /* of large messages, so that big buffers make no long turn */
#define HEADER_SIZE ((uint32_t)sizeof(struct wire_header))

/* The work requests of one doorbell. */
struct chain {
	unsigned int count;
	unsigned int most;
	unsigned int sge_count;
	uint32_t stop; /* the message before which a read or a write comes, or else tx.head */
	uint32_t fragment_bytes;
	bool holds_mbufs;
	struct wire_header header;
	struct rdmsg_send_wr wrs[CHAIN_WRS];
	struct rdmsg_sge sges[CHAIN_SGES];
};

static inline struct send_slot *
next_slot(const struct conn *c)
{
	return &c->sq.slots[c->sq.head & c->sq.slot_mask];
}

static inline void
write_header(struct wire_header *header, const struct chain *chain, uint8_t type, uint32_t length)
{
	*header = chain->header;
	header->type = type;
	header->length = rte_cpu_to_le_32(length);
}

/* The SGEs are in place, and tx.next is past any message that this frame completes. */
static inline void
push_wr(struct conn *c, struct chain *chain, unsigned int sges, bool send_inline)
{
	struct rdmsg_send_wr *wr = &chain->wrs[chain->count++];

	next_slot(c)->release_to = c->tx.next;
	wr->wr_id = sq_wr_id(c, c->sq.head++);
	wr->sg_list = &chain->sges[chain->sge_count];
	wr->num_sge = sges;
	wr->opcode = RDMSG_OP_SEND;
	wr->flags = send_inline ? RDMSG_SEND_INLINE : 0;
	chain->sge_count += sges;
}

/* The slots so far point into messages. */
static inline void
pin_messages(struct conn *c, struct chain *chain)
{
	c->sq.pinned_to = c->sq.head;
	c->sq.holds |= HOLD_FOR_DEVICE;
	chain->holds_mbufs = true;
}

/* A frame whose header is in its slot, and whose payload is in the message's own memory. */
static inline void
push_gathered(const struct rdmsg_worker *w, struct conn *c, struct chain *chain, uint8_t type,
	      uint32_t length, unsigned int sges, bool send_inline)
{
	struct wire_header *header = &next_slot(c)->header;

	write_header(header, chain, type, length);
	chain->sges[chain->sge_count] =
		(struct rdmsg_sge){(uintptr_t)header, HEADER_SIZE, w->slot_lkey};
	push_wr(c, chain, sges, send_inline);
	if (!send_inline)
		pin_messages(c, chain);
}

/* A frame that was copied, header and all, into one of the engine's own buffers. */
static void
push_buffer(struct rdmsg_worker *w, struct conn *c, struct chain *chain, struct rte_mbuf *buffer,
	    uint32_t size)
{
	struct rdmsg_sge *sge = &chain->sges[chain->sge_count];

	*sge = (struct rdmsg_sge){(uintptr_t)buffer_header(buffer), HEADER_SIZE + size};
	/* The pool is registered, so this finds it. */
	region_index_find(&w->regions, &w->regions.own_hit, sge);
	next_slot(c)->buffer = buffer;
	c->sq.buffers++;
	chain->holds_mbufs = true;
	tx_count_mbufs(w, 1);
	push_wr(c, chain, 1, sge->length <= w->max_inline);
}

/* Neighbouring fields that one store can set: length and lkey; num_sge, opcode and flags. */
#define SGE_EXTENT(sge) RTE_PTR_ADD(sge, offsetof(struct rdmsg_sge, length))
#define WR_SHAPE(wr) RTE_PTR_ADD(wr, offsetof(struct rdmsg_send_wr, num_sge))

/* Which messages a run takes: one segment each, with a length from `shortest` on, `spread` wide. */
struct run {
	uint32_t most;
	uint32_t shortest;
	uint32_t spread;
};

/* Everything that the loop needs is in a local, since a store to a slot could alias any field. */
static __rte_always_inline uint32_t
add_run(struct rdmsg_worker *w, struct conn *c, struct chain *chain, struct run run,
	bool send_inline)
{
	struct rte_mbuf *const *msgs = &c->tx.ring[c->tx.next & w->tx_ring_mask];
	struct rte_mbuf *const *end = msgs + run.most;
	struct send_slot *slot = next_slot(c);
	struct rdmsg_send_wr *wr = &chain->wrs[chain->count];
	struct rdmsg_sge *sges = &chain->sges[chain->sge_count];
	const struct rdmsg_send_wr like = {.num_sge = 2,
					   .opcode = RDMSG_OP_SEND,
					   .flags = send_inline ? RDMSG_SEND_INLINE : 0};
	const struct rdmsg_sge header_sge = {0, HEADER_SIZE, w->slot_lkey};
	uint64_t wr_id = sq_wr_id(c, c->sq.head), header_extent;
	uint32_t next = c->tx.next, count;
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
		if (!send_inline && !region_index_find(&w->regions, &w->regions.tx_hit, &sges[1]))
			break;
		sges[0].addr = (uintptr_t)&slot->header;
		memcpy(SGE_EXTENT(&sges[0]), &header_extent, sizeof(header_extent));
		header[WIRE_LENGTH_WORD] = rte_cpu_to_le_32(length);
		memcpy(&slot->header, &header, sizeof(header));
		slot++->release_to = ++next;
		wr->wr_id = wr_id++;
		wr->sg_list = sges;
		memcpy(WR_SHAPE(wr), WR_SHAPE(&like), sizeof(uint32_t));
		wr++;
		sges += 2;
	}
	count = next - c->tx.next;
	c->tx.spent += count;
	c->tx.next += count;
	c->sq.head += count;
	chain->count += count;
	chain->sge_count += 2 * count;
	if (!send_inline && count > 0)
		pin_messages(c, chain);
	return count;
}

/* Functions of their own, so that each loop has all the registers. */
static __rte_noinline uint32_t
add_inline_run(struct rdmsg_worker *w, struct conn *c, struct chain *chain, struct run run)
{
	return add_run(w, c, chain, run, true);
}

static __rte_noinline uint32_t
add_pinned_run(struct rdmsg_worker *w, struct conn *c, struct chain *chain, struct run run)
{
	return add_run(w, c, chain, run, false);
}

/*
 * The common case: messages of one segment that each fit one frame. It takes those that go the same
 * way as the first, up to where a ring wraps. Returns false if the first is not such a message.
 */
static inline bool
add_whole(struct rdmsg_worker *w, struct conn *c, struct chain *chain, uint32_t length)
{
	uint32_t longest_inline = RTE_MAX(w->max_inline, HEADER_SIZE) - HEADER_SIZE;
	uint32_t longest = c->tx.fragment_size;
	struct run run = {1, length, 0};

	if (unlikely(length == 0 || w->max_sge < 2))
		return false;
	/* For a lone message, setting a loop up would cost more than the message. */
	if (length <= w->limits.coalesce || chain->stop - c->tx.next == 1)
		return add_run(w, c, chain, run, length <= longest_inline) > 0;
	run.most = RTE_MIN(chain->stop - c->tx.next, tx_credits(c));
	run.most = RTE_MIN(run.most, chain->most - chain->count);
	run.most = RTE_MIN(run.most, (CHAIN_SGES - chain->sge_count) / 2);
	run.most = RTE_MIN(run.most, (~c->tx.next & w->tx_ring_mask) + 1);
	run.most = RTE_MIN(run.most, (~c->sq.head & c->sq.slot_mask) + 1);
	run.shortest = w->limits.coalesce + 1;
	if (length <= longest_inline)
		longest = RTE_MIN(longest, longest_inline);
	else
		run.shortest = RTE_MAX(run.shortest, longest_inline + 1);
	run.spread = longest - run.shortest;
	return length <= longest_inline ? add_inline_run(w, c, chain, run) > 0
					: add_pinned_run(w, c, chain, run) > 0;
}

/* Packs as many small messages as are waiting into one frame. Returns false for fewer than two. */
static bool
add_batch(struct rdmsg_worker *w, struct conn *c, struct chain *chain)
{
	struct rte_mbuf *buffer = rte_mbuf_raw_alloc(w->tx_pool);
	struct tx_batch batch;

	if (buffer == NULL)
		return false;
	batch = tx_batch_pack(w, c, buffer_payload(buffer),
			      RTE_MIN(chain->stop - c->tx.next, tx_credits(c)));
	if (batch.count == 0) {
		rte_mbuf_raw_free(buffer);
		return false;
	}
	write_header(buffer_header(buffer), chain, WIRE_BATCH, batch.even_length);
	buffer_header(buffer)->count = batch.count;
	c->tx.spent += batch.count;
	c->tx.next += batch.count;
	COUNT(w, tx_coalesced, batch.count);
	push_buffer(w, c, chain, buffer, batch.size);
	return true;
}

struct cursor {
	const struct rte_mbuf *segment;
	uint32_t offset;
};

/* Steps over the next run of bytes, of at most `most`. The chain must have some left. */
static inline struct rdmsg_sge
cursor_take(struct cursor *cursor, uint32_t most)
{
	struct rdmsg_sge run = {0};

	while (cursor->offset == cursor->segment->data_len)
		*cursor = (struct cursor){cursor->segment->next, 0};
	run.addr = rte_pktmbuf_mtod_offset(cursor->segment, uintptr_t, cursor->offset);
	run.length = RTE_MIN(most, cursor->segment->data_len - cursor->offset);
	cursor->offset += run.length;
	return run;
}

/* Lists a fragment's bytes after the header's SGE. Returns all the SGEs, or 0 if it needs a copy.
 */
static unsigned int
gather(struct rdmsg_worker *w, struct chain *chain, struct cursor *cursor, uint32_t size,
       bool send_inline)
{
	struct rdmsg_sge *sges = &chain->sges[chain->sge_count];
	unsigned int count = 1;

	for (; size > 0; size -= sges[count++].length) {
		if (count == w->max_sge)
			return 0;
		sges[count] = cursor_take(cursor, size);
		if (!send_inline &&
		    !region_index_find(&w->regions, &w->regions.tx_hit, &sges[count]))
			return 0;
	}
	return count;
}

static void
copy_fragment(uint8_t *to, struct cursor *cursor, uint32_t size)
{
	for (const uint8_t *end = to + size; to < end;) {
		struct rdmsg_sge run = cursor_take(cursor, end - to);

		memcpy(to, (const void *)(uintptr_t)run.addr, run.length);
		to += run.length;
	}
}

/* Adds the next fragment of the open message. */
static enum rdmsg_stall
add_fragment(struct rdmsg_worker *w, struct conn *c, struct chain *chain)
{
	struct conn_tx *tx = &c->tx;
	struct cursor cursor = {tx->segment, tx->segment_offset};
	uint32_t size = RTE_MIN(tx->left, tx->fragment_size);
	uint8_t type = tx->frame_type;
	uint32_t length = type == WIRE_FRAGMENT ? 0 : tx->left;
	bool send_inline = HEADER_SIZE + size <= w->max_inline;
	struct rte_mbuf *buffer = NULL;
	unsigned int sges;

	if (tx->granted && tx_credits(c) == 0)
		return RDMSG_STALL_CREDIT;
	sges = gather(w, chain, &cursor, size, send_inline);
	if (sges == 0) {
		buffer = rte_mbuf_raw_alloc(w->tx_pool);
		if (buffer == NULL)
			return RDMSG_STALL_POOL;
		cursor = (struct cursor){tx->segment, tx->segment_offset};
		copy_fragment(buffer_payload(buffer), &cursor, size);
		write_header(buffer_header(buffer), chain, type, length);
		COUNT(w, tx_copies, 1);
	}

	tx->spent += tx->granted;
	tx->left -= size;
	tx->next += tx->left == 0;
	tx->segment = tx->left > 0 ? cursor.segment : NULL;
	tx->segment_offset = cursor.offset;
	tx->frame_type = WIRE_FRAGMENT;
	chain->fragment_bytes += size;
	if (buffer != NULL)
		push_buffer(w, c, chain, buffer, size);
	else
		push_gathered(w, c, chain, type, length, sges, send_inline);
	return RDMSG_STALL_NONE;
}

/*
 * A message starts only when all of it can arrive: its credits are in hand, or it has a grant. The
 * receiver always restores a quarter of the window, so only a message beyond that need ask.
 */
static enum rdmsg_stall
open_message(struct conn *c, const struct rte_mbuf *msg)
{
	struct conn_tx *tx = &c->tx;
	uint32_t fragments = RTE_MAX(fragments_of(c, msg->pkt_len), 1u);

	if (tx->asking) {
		if (tx->grants != tx->asks)
			return RDMSG_STALL_GRANT;
	} else if (fragments <= tx_credits(c)) {
		tx->spent += fragments;
	} else if (fragments == 1 || fragments <= tx->peer_window / 4) {
		return RDMSG_STALL_CREDIT;
	} else {
		tx->asking = true;
		tx->asks++;
		tx->ask_length = msg->pkt_len;
		c->sq.control_due = true;
		return RDMSG_STALL_GRANT;
	}
	tx->granted = tx->asking;
	tx->asking = false;
	tx->frame_type = tx->granted ? WIRE_GRANTED : WIRE_MESSAGE;
	tx->segment = msg;
	tx->segment_offset = 0;
	tx->left = msg->pkt_len;
	return RDMSG_STALL_NONE;
}

static inline enum rdmsg_stall
add_frame(struct rdmsg_worker *w, struct conn *c, struct chain *chain)
{
	const struct rte_mbuf *msg = c->tx.ring[c->tx.next & w->tx_ring_mask];
	enum rdmsg_stall stall;

	if (unlikely(c->tx.segment != NULL))
		return add_fragment(w, c, chain);
	if (likely(msg->pkt_len <= c->tx.fragment_size)) {
		if (unlikely(tx_credits(c) == 0))
			return RDMSG_STALL_CREDIT;
		if (w->limits.coalesce != 0 && chain->stop - c->tx.next > 1 &&
		    msg->pkt_len <= w->limits.coalesce && add_batch(w, c, chain))
			return RDMSG_STALL_NONE;
		if (likely(add_whole(w, c, chain, msg->pkt_len)))
			return RDMSG_STALL_NONE;
	}
	stall = open_message(c, msg);
	return stall != RDMSG_STALL_NONE ? stall : add_fragment(w, c, chain);
}

static inline enum rdmsg_stall
fill_chain(struct rdmsg_worker *w, struct conn *c, struct chain *chain, unsigned int most)
{
	enum rdmsg_stall stall;

	chain->count = 0;
	chain->most = most;
	chain->sge_count = 0;
	chain->holds_mbufs = false;
	chain->header = tx_header(c);
	chain->header.type = WIRE_MESSAGE;
	do
		stall = add_frame(w, c, chain);
	while (stall == RDMSG_STALL_NONE && c->tx.next != chain->stop && chain->count < most &&
	       chain->sge_count <= CHAIN_SGES - RDMSG_DEV_MAX_SGE &&
	       chain->fragment_bytes < TURN_BYTES);
	return stall;
}

/* A completion is asked for only where something waits on it: an mbuf, or room to send. */
static inline bool
post_chain(struct rdmsg_worker *w, struct conn *c, struct chain *chain, uint32_t room)
{
	sq_charge(w, c, chain->count);
	if (unlikely(c->sq.reading))
		chain->wrs[0].flags |= RDMSG_SEND_FENCE;
	if (chain->holds_mbufs || chain->count == room ||
	    c->sq.head - c->sq.signalled_to >= c->sq.size / 2 ||
	    w->data_sends > w->limits.send_budget / 2)
		chain->wrs[chain->count - 1].flags |= RDMSG_SEND_SIGNALLED;
	COUNT(w, tx_sends, chain->count);
	tx_note_spoken(w, c);
	return sq_post(w, c, chain->wrs, chain->count);
}

static void
after_pump(struct rdmsg_worker *w, struct conn *c, enum rdmsg_stall stall)
{
	if (stall != RDMSG_STALL_NONE || c->tx.stall != RDMSG_STALL_NONE)
		tx_set_stall(w, c, stall);
	if (stall == RDMSG_STALL_NONE && tx_has_work(c))
		list_append(&w->tx_ready, &c->tx_link);
	/* With no completion to come, a control frame brings one. */
	if (c->sq.control_due || (stall == RDMSG_STALL_SEND_QUEUE && !c->sq.awaited) ||
	    (tx_can_finish(c) && !c->tx.finish_sent))
		sq_send_control(w, c);
}

void
tx_pump(struct rdmsg_worker *w, struct conn *c, unsigned int turn)
{
	enum rdmsg_stall stall = RDMSG_STALL_NONE;
	struct chain chain;

	region_index_refresh(&w->regions);
	chain.fragment_bytes = 0;
	while (tx_has_work(c) && stall == RDMSG_STALL_NONE && turn > 0 &&
	       chain.fragment_bytes < TURN_BYTES) {
		uint32_t room;
		unsigned int most = RTE_MIN(turn, (unsigned int)CHAIN_WRS);

		slots_provide(w, c);
		room = sq_room(w, c);
		chain.stop =
			unlikely(c->ops.unposted != NULL) ? c->ops.unposted->position : c->tx.head;
		if (unlikely(room == 0 || (c->tx.next == chain.stop && !op_has_room(c)))) {
			stall = RDMSG_STALL_SEND_QUEUE;
			break;
		}
		if (unlikely(c->tx.next == chain.stop)) {
			uint32_t outstanding = c->sq.op_bytes;

			if (!op_post(w, c, room))
				return;
			chain.fragment_bytes += c->sq.op_bytes - outstanding;
			turn--;
			continue;
		}
		stall = fill_chain(w, c, &chain, RTE_MIN(most, room));
		if (likely(chain.count > 0) && unlikely(!post_chain(w, c, &chain, room)))
			return;
		turn -= chain.count;
	}
	/* What went inline or was copied is not needed any more. */
	if (c->sq.holds == 0)
		tx_release(w, c, c->tx.next);
	after_pump(w, c, stall);
}
