/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A run is free when it is not in use here and the peer has given it back. A peer that lies about
 * that spoils only what it reads. It may have half of the slots, and past that it copies, so what
 * it holds never stalls the sender.
 */
#include "slots.h"

/* What may wait for the peer to take it, as a part of the arena. More would leave the cache. */
#define SLOTS_PER_UNTAKEN 8
/* A line is written twice as fast once it has left the reader's own cache, so slots take turns. */
#define LAP_BYTES (2u << 20)
/* From a far reader, the last level too. Our own copies need not wait: they can pass the caches. */
#define FAR_LAP_BYTES (32u << 20)

/* The control thread makes it, and the peer's maps it. Until then messages are copied. */
static __rte_noinline struct shm_arena *
await_arena(struct shm_path *p)
{
	if (!p->slots.asked && shm_link_slots(p->link) > 0)
		shm_link_send_cmd(p->link, SHM_CMD_ARENA);
	p->slots.asked = true;
	if (__atomic_load_n(&p->out.ring->mapped, __ATOMIC_RELAXED) & RTE_BIT32(SHM_ARENA_SHARE))
		p->slots.arena = __atomic_load_n(&p->link->arena, __ATOMIC_ACQUIRE);
	if (p->slots.arena == NULL)
		shm_count(p, SHM_COUNT_ARENA_FULL);
	else
		shm_group_of(p->base.group)->arenas++;
	return p->slots.arena;
}

void
shm_slots_end(struct shm_path *p)
{
	shm_group_of(p->base.group)->arenas -= p->slots.arena != NULL;
	p->slots.arena = NULL;
}

static inline struct shm_arena *
arena_of(struct shm_path *p)
{
	return likely(p->slots.arena != NULL) ? p->slots.arena : await_arena(p);
}

/* Acquires the peer's reading of those that it has given back. */
static inline uint64_t
runs_at_peer(const struct shm_path *p, uint32_t word)
{
	const uint64_t *returns = shm_returns_at(p->link->rings, p->link->ring_size, p->link->side);

	return p->slots.arena->alloc->given[word] ^
	       __atomic_load_n(&returns[word], __ATOMIC_ACQUIRE);
}

/* A carry passes from each first slot through those that are joined to it. */
static inline uint64_t
slots_of_runs(uint64_t firsts, uint64_t joined)
{
	return firsts | (joined & ~(joined + ((firsts & ~joined) << 1)));
}

/* The slots at which so many spare ones begin. */
static inline uint64_t
places_for(uint64_t spare, uint32_t slots)
{
	while (--slots > 0)
		spare &= spare >> 1;
	return spare;
}

/* An arena keeps the pages that it has touched, so a worker's arenas share one long lap. */
static inline bool
is_lap_over(const struct shm_group *g, const struct shm_slot_alloc *alloc, uint32_t lap)
{
	uint64_t reach = (uint64_t)alloc->next_word * SHM_WORD_SLOTS * SHM_SLOT_DATA;

	return g->slot_bytes - alloc->lap_start >= (reach * g->arenas < lap ? lap : LAP_BYTES);
}

/* Goes on from where it last stopped, until the lap is over. */
static __rte_noinline bool
find_spares(const struct shm_path *p, uint32_t slots, uint32_t lap)
{
	const struct shm_arena *arena = p->slots.arena;
	const struct shm_group *g = shm_group_of(p->base.group);
	uint32_t words = arena->slots / SHM_WORD_SLOTS;
	struct shm_slot_alloc *alloc = arena->alloc;

	if (is_lap_over(g, alloc, lap)) {
		alloc->lap_start = g->slot_bytes;
		alloc->next_word = 0;
	}
	for (uint32_t i = 0; i < words; i++) {
		uint32_t word = alloc->next_word < words ? alloc->next_word : 0;

		alloc->next_word = word + 1;
		alloc->spare = ~slots_of_runs(shm_slots_in_use(arena, word) | runs_at_peer(p, word),
					      alloc->joined[word]);
		alloc->joined[word] &= ~alloc->spare;
		if (places_for(alloc->spare, slots) != 0)
			return true;
	}
	return false;
}

static inline uint32_t
slots_for(uint32_t length)
{
	return pieces_of(SHM_SLOT_HEADROOM + length, SHM_SLOT_SIZE);
}

/* Returns the first slot of a run for so many bytes, or -1. It must be in use before the next call.
 */
static inline int
take_run(const struct shm_path *p, uint32_t length, uint32_t lap)
{
	struct shm_slot_alloc *alloc = p->slots.arena->alloc;
	uint32_t slots = slots_for(length), first;
	uint64_t run = RTE_BIT64(slots) - 1;

	if (places_for(alloc->spare, slots) == 0 && !find_spares(p, slots, lap))
		return -1;
	first = rte_bsf64(places_for(alloc->spare, slots));
	alloc->spare &= ~(run << first);
	alloc->joined[alloc->next_word - 1] |= (run - 1) << first;
	shm_group_of(p->base.group)->slot_bytes += length;
	return (int)((alloc->next_word - 1) * SHM_WORD_SLOTS + first);
}

/* Returns NULL, with nothing taken, if the pool or the arena lacks the room. */
static inline struct rte_mbuf *
alloc_in_runs(const struct shm_path *p, struct rte_mempool *pool, uint32_t length, uint32_t run)
{
	uint32_t lap = shm_peer_is_far(p) ? FAR_LAP_BYTES : LAP_BYTES;
	struct rte_mbuf *msg = NULL, **end = &msg;

	while (length > 0) {
		uint32_t part = RTE_MIN(length, run);
		int slot = take_run(p, part, lap);
		struct rte_mbuf *segment = slot >= 0 ? rte_pktmbuf_alloc(pool) : NULL;

		if (unlikely(segment == NULL)) {
			rte_pktmbuf_free(msg);
			return NULL;
		}
		shm_slot_attach(p->slots.arena, segment,
				(struct shm_extent){slot, 0, slots_for(part) * SHM_SLOT_SIZE});
		segment->data_off = SHM_SLOT_HEADROOM;
		segment->data_len = part;
		*end = segment;
		end = &segment->next;
		msg->nb_segs += msg != segment;
		msg->pkt_len += part;
		length -= part;
	}
	return msg;
}

/* Short messages that are held here and there leave only short runs. */
struct rte_mbuf *
shm_alloc(struct path *path, struct rte_mempool *pool, uint32_t length)
{
	struct shm_path *p = shm_path_of(path);
	struct rte_mbuf *msg = NULL;

	if (length < SHM_MIN_IN_PLACE || path->state != PATH_UP || arena_of(p) == NULL)
		return NULL;
	for (uint32_t run = SHM_RUN_DATA; msg == NULL && run >= SHM_SLOT_DATA; run /= 2)
		msg = alloc_in_runs(p, pool, length, run);
	if (unlikely(msg == NULL))
		shm_count(p, SHM_COUNT_ARENA_FULL);
	return msg;
}

/* Whoever has another reference may change the bytes once the engine has dropped its own. */
static inline bool
can_give(const struct shm_arena *arena, const struct rte_mbuf *segment)
{
	return RTE_MBUF_HAS_EXTBUF(segment) && segment->shinfo->fcb_opaque == arena &&
	       rte_mbuf_refcnt_read(segment) == 1 &&
	       rte_mbuf_ext_refcnt_read(segment->shinfo) == 1 && segment->data_off < SHM_SLOT_SIZE;
}

/* How many slots the message lies in, and in how many runs, or 0 unless all of it can be given. */
static inline uint32_t
slots_under(const struct shm_arena *arena, const struct rte_mbuf *segment, uint32_t *runs)
{
	uint32_t slots = 0;

	for (*runs = 0; segment != NULL; segment = segment->next) {
		if (segment->data_len == 0)
			continue;
		if (!can_give(arena, segment))
			return 0;
		slots += segment->buf_len / SHM_SLOT_SIZE;
		++*runs;
	}
	return slots;
}

static inline bool
peer_may_have(const struct shm_path *p, uint32_t more)
{
	const struct shm_arena *arena = p->slots.arena;
	struct shm_slot_alloc *alloc = arena->alloc;

	if (likely(alloc->peer_has + more <= arena->slots / 2))
		return true;
	alloc->peer_has = 0;
	for (uint32_t word = 0; word < arena->slots / SHM_WORD_SLOTS; word++)
		alloc->peer_has += __builtin_popcountll(
			slots_of_runs(runs_at_peer(p, word), alloc->joined[word]));
	return alloc->peer_has + more <= arena->slots / 2;
}

/* The peer's count is on the line that it writes most, so it is read only when it matters. */
static inline bool
peer_is_behind(struct shm_path *p)
{
	struct shm_slot_alloc *alloc = p->slots.arena->alloc;
	uint32_t most = p->slots.arena->slots / SLOTS_PER_UNTAKEN * SHM_SLOT_DATA;

	if (likely(alloc->given_bytes - alloc->taken_bytes < most))
		return false;
	alloc->taken_bytes = __atomic_load_n(&p->out.ring->taken_in_place, __ATOMIC_RELAXED);
	return alloc->given_bytes - alloc->taken_bytes >= most;
}

/* Puts the first so many extents in use, with no mbuf, or ends that. */
static void
flip_in_use(struct shm_arena *arena, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		shm_slot_flip(arena->out, arena->alloc->extents[i].slot);
}

static bool
take_runs(const struct shm_path *p, uint32_t length, uint32_t run)
{
	struct shm_arena *arena = p->slots.arena;

	for (uint32_t i = 0; length > 0; i++) {
		uint32_t part = RTE_MIN(length, run);
		int slot = take_run(p, part, LAP_BYTES);

		if (slot < 0) {
			flip_in_use(arena, i);
			return false;
		}
		shm_slot_flip(arena->out, slot);
		arena->alloc->extents[i] = (struct shm_extent){slot, SHM_SLOT_HEADROOM, part};
		length -= part;
	}
	return true;
}

/* Returns how many it has taken, or 0. */
static uint32_t
take_extents(const struct shm_path *p, uint32_t length, uint32_t most)
{
	for (uint32_t run = SHM_RUN_DATA; run >= SHM_SLOT_DATA && pieces_of(length, run) <= most;
	     run /= 2)
		if (take_runs(p, length, run))
			return pieces_of(length, run);
	return 0;
}

static inline void
list_extents(const struct shm_arena *arena, const struct rte_mbuf *segment)
{
	for (struct shm_extent *to = arena->alloc->extents; segment != NULL;
	     segment = segment->next)
		if (segment->data_len > 0)
			*to++ = (struct shm_extent){segment->shinfo - arena->references,
						    segment->data_off, segment->data_len};
}

enum shm_in_place_verdict
shm_slots_begin(struct shm_path *p, const struct rte_mbuf *msg)
{
	struct shm_arena *arena = arena_of(p);
	uint32_t length = msg->pkt_len, count, slots;
	uint32_t most = RTE_MIN(shm_peer_in_place(p),
				(uint32_t)(p->out.max_payload / sizeof(struct shm_extent)));
	struct shm_slot_alloc *alloc;

	if (arena == NULL)
		return SHM_SEND_COPY;
	alloc = arena->alloc;
	slots = slots_under(arena, msg, &count);
	alloc->copies = slots == 0;
	if (alloc->copies) {
		count = pieces_of(length, SHM_RUN_DATA);
		slots = pieces_of(length, SHM_SLOT_DATA);
	}
	if (length <= p->base.terms.fragment_size)
		most = 1;
	if (count > 1 && most == 1)
		return SHM_SEND_COPY;
	if (peer_is_behind(p))
		return SHM_SEND_LATER;
	if (count > most || !peer_may_have(p, slots))
		count = 0;
	else if (alloc->copies)
		count = take_extents(p, length, most);
	else
		list_extents(arena, msg);
	if (count == 0) {
		shm_count(p, SHM_COUNT_ARENA_FULL);
		return SHM_SEND_COPY;
	}
	if (alloc->copies)
		shm_count(p, SHM_COUNT_ARENA_COPIES);
	alloc->cursor = (struct cursor){msg};
	alloc->given_bytes += length;
	alloc->peer_has += slots;
	alloc->extent_count = count;
	alloc->filled = alloc->copies ? 0 : count;
	return SHM_SEND_IN_PLACE;
}

uint32_t
shm_slots_write(struct shm_path *p, uint8_t *to, uint32_t *moved)
{
	struct shm_arena *arena = p->slots.arena;
	struct shm_slot_alloc *alloc = arena->alloc;
	uint32_t size = alloc->extent_count * sizeof(struct shm_extent);

	while (alloc->filled < alloc->extent_count) {
		const struct shm_extent *extent = &alloc->extents[alloc->filled];

		if (*moved >= shm_turn_bytes(p))
			return 0;
		shm_stream_copy(p, &alloc->cursor,
				shm_slot_bytes(arena, extent->slot) + extent->offset,
				extent->length);
		*moved += extent->length;
		alloc->filled++;
	}
	if (alloc->copies)
		flip_in_use(arena, alloc->extent_count);
	for (uint32_t i = 0; i < alloc->extent_count; i++)
		shm_slot_flip(alloc->given, alloc->extents[i].slot);
	shm_copy(to, (const uint8_t *)alloc->extents, size);
	alloc->extent_count = 0;
	shm_count(p, SHM_COUNT_TX_IN_PLACE);
	return size;
}
