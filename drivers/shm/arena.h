/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An arena: memory for one direction of one connection, which its sender writes and only its
 * receiver can map. At both ends mbufs are attached to its slots. Any thread may free those, at any
 * time, so the mapping lasts until the link has ended and the last of them has gone.
 */
#ifndef RDMSG_SHM_ARENA_H
#define RDMSG_SHM_ARENA_H

#include "link.h"

/* slots.c. The sender's record of which slots are in use. */
struct shm_slot_alloc {
	uint64_t given[SHM_SLOT_WORDS]; /* the peer has a run while this differs from its returns */
	uint64_t joined[SHM_SLOT_WORDS]; /* in one run with the slot before */
	uint32_t given_bytes, taken_bytes; /* running counts; the peer's is as last seen */
	uint32_t peer_has; /* slots, at most */
	uint32_t next_word;
	uint64_t lap_start; /* the group's slot_bytes when the search last began at word 0 */
	uint64_t spare; /* free slots of the word before next_word */
	/* The message that is being given, and how many of its extents hold their bytes. */
	uint32_t extent_count, filled;
	bool copies;
	struct cursor cursor;
	struct shm_extent extents[SHM_MAX_RECORD / sizeof(struct shm_extent)];
};

/* A device's arenas, which may outlive it. */
struct shm_arena_count {
	uint32_t users; /* those, and the device */
};

struct shm_arena {
	uint8_t *bytes;
	uint32_t slots;
	struct shm_arena_count *count;

	/* The worker's. A run is in use while its bits in `out` and `back` differ. */
	uint64_t mbufs_made;
	uint32_t words_used;
	uint64_t out[SHM_SLOT_WORDS];
	struct shm_slot_alloc *alloc; /* NULL at the receiver */

	/* Any thread's. */
	uint64_t back[SHM_SLOT_WORDS];
	int64_t balance; /* falls with each free; the link's end adds mbufs_made */

	struct rte_mbuf_ext_shared_info references[];
};

/* Returns NULL if there is no memory. Any thread may put it, once for the device. */
struct shm_arena_count *shm_arena_count_create(void);
void shm_arena_count_put(struct shm_arena_count *count);

/* The control thread's. An arena that cannot be had is logged, and messages are then copied. */
void shm_arena_offer(struct shm_link *link);
/* Returns false if the peer has offered one before. */
bool shm_arena_consider(struct shm_link *link, int fd);
void shm_arena_retry(struct shm_link *link);
void shm_arena_end(struct shm_link *link);

/* The worker's: whether the link lacks an arena for which there is now room. */
bool shm_arena_can_retry(const struct shm_link *link);

static inline size_t
shm_arena_size(uint32_t slots)
{
	return (size_t)slots * SHM_SLOT_SIZE;
}

static inline uint8_t *
shm_slot_bytes(const struct shm_arena *arena, uint32_t slot)
{
	return arena->bytes + shm_arena_size(slot);
}

static inline void
shm_slot_flip(uint64_t *bitmap, uint32_t slot)
{
	bitmap[slot / SHM_WORD_SLOTS] ^= RTE_BIT64(slot % SHM_WORD_SLOTS);
}

/* Acquires what their last users did with those that have no mbuf. */
static inline uint64_t
shm_slots_in_use(const struct shm_arena *arena, uint32_t word)
{
	return arena->out[word] ^ __atomic_load_n(&arena->back[word], __ATOMIC_ACQUIRE);
}

void shm_slot_freed(void *buffer, void *opaque);

/* The slot must have no mbuf. The buffer is this extent, and holds no data yet. */
static inline void
shm_slot_attach(struct shm_arena *arena, struct rte_mbuf *mbuf, struct shm_extent extent)
{
	arena->references[extent.slot] =
		(struct rte_mbuf_ext_shared_info){shm_slot_freed, arena, 1};
	rte_pktmbuf_attach_extbuf(mbuf, shm_slot_bytes(arena, extent.slot) + extent.offset,
				  RTE_BAD_IOVA, extent.length, &arena->references[extent.slot]);
	shm_slot_flip(arena->out, extent.slot);
	arena->words_used = RTE_MAX(arena->words_used, extent.slot / SHM_WORD_SLOTS + 1);
	arena->mbufs_made++;
}

#endif
