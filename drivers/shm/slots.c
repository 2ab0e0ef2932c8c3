/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A slot is free when it has no mbuf here and the peer has given it back. A peer that lies about
 * that spoils only what it reads. It may have half of the slots, and past that it copies, so what
 * it holds never stalls the sender.
 */
#include "slots.h"
#include "util/chain.h"

/* What may wait for the peer to take it, as a part of the arena. More would leave the cache. */
#define SLOTS_PER_UNTAKEN 8
/* A line is written twice as fast once it has left the reader's own cache, so slots take turns. */
#define LAP_BYTES (2u << 20)

/* The control thread makes it, and the peer's maps it. Until then messages are copied. */
static __rte_noinline struct shm_arena *
await_arena(struct shm_path *p)
{
	if (!p->slots.asked && shm_link_slots(p->link) > 0)
		shm_link_send_errand(p->link, SHM_ERRAND_ARENA);
	p->slots.asked = true;
	if (__atomic_load_n(&p->out.ring->mapped, __ATOMIC_RELAXED) & RTE_BIT32(SHM_ARENA_SHARE))
		p->slots.arena = __atomic_load_n(&p->link->arena, __ATOMIC_ACQUIRE);
	if (p->slots.arena == NULL)
		shm_count(p, SHM_COUNT_ARENA_FULL);
	return p->slots.arena;
}

static inline struct shm_arena *
arena_of(struct shm_path *p)
{
	return likely(p->slots.arena != NULL) ? p->slots.arena : await_arena(p);
}

/* Acquires the peer's reading of those that it has given back. */
static inline uint32_t
slots_at_peer(const struct shm_path *p, uint32_t word)
{
	return p->slots.arena->stock->given[word] ^
	       __atomic_load_n(&p->out.ring->returned[word], __ATOMIC_ACQUIRE);
}

/* Goes on from where it last stopped, until the lap is over. */
static __rte_noinline bool
find_spares(const struct shm_path *p, uint32_t wanted)
{
	const struct shm_arena *arena = p->slots.arena;
	const struct shm_group *g = shm_group_of(p->base.group);
	uint32_t words = arena->slots / SHM_WORD_SLOTS, count = 0;
	struct shm_stock *stock = arena->stock;

	if (g->slot_bytes - stock->lap_start >= LAP_BYTES) {
		stock->lap_start = g->slot_bytes;
		stock->next_word = 0;
	}
	for (uint32_t i = 0; i < words && count < wanted; i++) {
		uint32_t word = stock->next_word++ % words;

		for (uint32_t bits = ~(shm_slots_in_use(arena, word) | slots_at_peer(p, word));
		     bits != 0; bits &= bits - 1)
			stock->spare[count++] = word * SHM_WORD_SLOTS + rte_bsf32(bits);
	}
	stock->spare_next = 0;
	stock->spare_count = count;
	if (count < wanted)
		shm_count(p, SHM_COUNT_ARENA_FULL);
	return count >= wanted;
}

static inline bool
has_spares(const struct shm_path *p, uint32_t length)
{
	const struct shm_stock *stock = p->slots.arena->stock;
	uint32_t wanted = pieces_of(length, SHM_SLOT_DATA);

	shm_group_of(p->base.group)->slot_bytes += length;
	return likely(stock->spare_count - stock->spare_next >= wanted) || find_spares(p, wanted);
}

static inline uint32_t
take_spare(struct shm_stock *stock)
{
	return stock->spare[stock->spare_next++];
}

/* The processor's own prefetching cannot guess where the next message will be written. */
static inline void
prefetch_next_spare(const struct shm_arena *arena)
{
	const struct shm_stock *stock = arena->stock;

	if (stock->spare_next == stock->spare_count)
		return;
	for (uint32_t at = 0; at < SHM_MIN_IN_PLACE; at += SHM_LINE)
		shm_prefetch_to_write(shm_slot_bytes(arena, stock->spare[stock->spare_next]) +
				      SHM_SLOT_HEADROOM + at);
}

struct rte_mbuf *
shm_alloc(struct path *path, struct rte_mempool *pool, uint32_t length)
{
	struct shm_path *p = shm_path_of(path);
	struct shm_arena *arena;
	struct rte_mbuf *msg;

	if (length < SHM_MIN_IN_PLACE || path->state != PATH_UP || (arena = arena_of(p)) == NULL ||
	    !has_spares(p, length))
		return NULL;
	msg = rdmsg_chain_alloc(pool, pieces_of(length, SHM_SLOT_DATA));
	if (msg == NULL)
		return NULL;
	for (struct rte_mbuf *segment = msg; segment != NULL; segment = segment->next) {
		shm_slot_attach(arena, segment,
				(struct shm_extent){take_spare(arena->stock), 0, SHM_SLOT_SIZE});
		segment->data_off = SHM_SLOT_HEADROOM;
	}
	rdmsg_chain_set_length(msg, length, SHM_SLOT_DATA);
	prefetch_next_spare(arena);
	return msg;
}

/* Whoever has another reference may change the bytes once the engine has dropped its own. */
static inline bool
can_give(const struct shm_arena *arena, const struct rte_mbuf *segment)
{
	return RTE_MBUF_HAS_EXTBUF(segment) && segment->shinfo->fcb_opaque == arena &&
	       rte_mbuf_refcnt_read(segment) == 1 &&
	       rte_mbuf_ext_refcnt_read(segment->shinfo) == 1 && segment->data_len > 0;
}

static inline bool
lies_in_slots(const struct shm_arena *arena, const struct rte_mbuf *segment)
{
	while (segment != NULL && can_give(arena, segment))
		segment = segment->next;
	return segment == NULL;
}

static inline bool
peer_may_have(const struct shm_path *p, uint32_t more)
{
	const struct shm_arena *arena = p->slots.arena;
	struct shm_stock *stock = arena->stock;

	if (likely(stock->peer_has + more <= arena->slots / 2))
		return true;
	stock->peer_has = 0;
	for (uint32_t word = 0; word < arena->slots / SHM_WORD_SLOTS; word++)
		stock->peer_has += __builtin_popcount(slots_at_peer(p, word));
	return stock->peer_has + more <= arena->slots / 2;
}

/* The peer's count is on the line that it writes most, so it is read only when it matters. */
static inline bool
peer_is_behind(struct shm_path *p)
{
	struct shm_stock *stock = p->slots.arena->stock;
	uint32_t most = p->slots.arena->slots / SLOTS_PER_UNTAKEN;

	if (likely(stock->given_count - stock->taken_count < most))
		return false;
	stock->taken_count = __atomic_load_n(&p->out.ring->slots_taken, __ATOMIC_RELAXED);
	return stock->given_count - stock->taken_count >= most;
}

enum shm_giving
shm_slots_begin(struct shm_path *p, const struct rte_mbuf *msg)
{
	struct shm_arena *arena = arena_of(p);
	uint32_t count, left = msg->pkt_len;
	struct shm_stock *stock;
	bool in_slots;

	if (arena == NULL)
		return SHM_GIVE_NOT;
	stock = arena->stock;
	in_slots = lies_in_slots(arena, msg);
	count = in_slots ? msg->nb_segs : pieces_of(left, SHM_SLOT_DATA);
	if (count > 1 && left <= p->base.terms.fragment_size)
		return SHM_GIVE_NOT;
	if (peer_is_behind(p))
		return SHM_GIVE_LATER;
	if (count > shm_peer_in_place(p) ||
	    count * sizeof(struct shm_extent) > p->out.max_payload || !peer_may_have(p, count)) {
		shm_count(p, SHM_COUNT_ARENA_FULL);
		return SHM_GIVE_NOT;
	}
	if (!in_slots && !has_spares(p, left))
		return SHM_GIVE_NOT;
	if (!in_slots)
		shm_count(p, SHM_COUNT_ARENA_COPIES);
	stock->cursor = (struct cursor){msg};
	for (struct shm_extent *extent = stock->extents; extent < stock->extents + count;
	     extent++) {
		if (in_slots) {
			*extent = (struct shm_extent){msg->shinfo - arena->references,
						      msg->data_off, msg->data_len};
			msg = msg->next;
		} else {
			*extent = (struct shm_extent){take_spare(stock), SHM_SLOT_HEADROOM,
						      RTE_MIN(left, SHM_SLOT_DATA)};
			left -= extent->length;
		}
		stock->given[extent->slot / SHM_WORD_SLOTS] ^= shm_slot_bit(extent->slot);
	}
	stock->given_count += count;
	stock->peer_has += count;
	stock->extent_count = count;
	stock->filled = in_slots ? count : 0;
	return SHM_GIVE_NOW;
}

uint32_t
shm_slots_write(struct shm_path *p, uint8_t *to, uint32_t *moved)
{
	const struct shm_arena *arena = p->slots.arena;
	struct shm_stock *stock = arena->stock;
	uint32_t size = stock->extent_count * sizeof(struct shm_extent);

	while (stock->filled < stock->extent_count) {
		const struct shm_extent *extent = &stock->extents[stock->filled];

		if (*moved >= shm_turn_bytes(p))
			return 0;
		shm_stream_copy(p, &stock->cursor,
				shm_slot_bytes(arena, extent->slot) + extent->offset,
				extent->length);
		*moved += extent->length;
		stock->filled++;
	}
	shm_copy(to, (const uint8_t *)stock->extents, size);
	stock->extent_count = 0;
	shm_count(p, SHM_COUNT_TX_IN_PLACE);
	return size;
}
