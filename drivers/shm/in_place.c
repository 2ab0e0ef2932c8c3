/* SPDX-License-Identifier: BSD-3-Clause */
/* The receiver's use of a peer's arena: mbufs are attached to its slots, and give them back. */
#include "arena.h"
#include "group.h"
#include "util/mbufs.h"

void
shm_in_place_reset(struct shm_path *p)
{
	struct worker_ctx *ctx = path_ctx(&p->base);

	if (!p->base.rx_in_place)
		return;
	if (rdmsg_pool_is_pinned(ctx->rx.pool)) {
		WORKER_LOG(ctx, NOTICE,
			   "Messages cannot be received in place, since the mbufs of rx_pool are "
			   "pinned: use an ordinary pool.");
		return;
	}
	/* The pool has room for so many. */
	p->in_place.most_slots = limits_large_mbufs(&ctx->limits);
	__atomic_store_n(&p->in.ring->in_place, p->in_place.most_slots, __ATOMIC_RELAXED);
}

static inline bool
is_possible(const struct shm_arena *arena, struct shm_extent extent)
{
	return extent.slot < arena->slots && extent.length > 0 &&
	       extent.offset + extent.length <= SHM_SLOT_SIZE &&
	       !(shm_slots_in_use(arena, extent.slot / SHM_WORD_SLOTS) & shm_slot_bit(extent.slot));
}

bool
shm_in_place_attach(struct shm_path *p, struct rte_mbuf *msg, const uint8_t *extents)
{
	struct shm_arena *arena = __atomic_load_n(&p->link->peer_arena, __ATOMIC_ACQUIRE);
	uint32_t count = 0, length = 0;
	bool sound = arena != NULL;

	p->in_place.arena = arena;
	for (struct rte_mbuf *segment = msg; segment != NULL; segment = segment->next, count++) {
		struct shm_extent extent;

		buffer_set_length(segment, path_ctx(&p->base)->rx.rearm, 0);
		memcpy(&extent, extents + count * sizeof(extent), sizeof(extent));
		/* The compiler must not go back to the shared copy. */
		__atomic_signal_fence(__ATOMIC_SEQ_CST);
		sound = sound && is_possible(arena, extent);
		if (unlikely(!sound))
			continue;
		shm_slot_attach(arena, segment, extent);
		segment->data_len = extent.length;
		length += extent.length;
	}
	msg->nb_segs = count;
	msg->pkt_len = length;
	/* The application may count on a short message being in one piece. */
	sound = sound && length <= p->base.terms.max_message &&
		(count == 1 || length > p->base.terms.fragment_size);
	if (likely(sound))
		shm_count(p, SHM_COUNT_RX_IN_PLACE);
	return sound;
}

/* Releases the application's reading of them. */
void
shm_in_place_return(struct shm_path *p)
{
	const struct shm_arena *arena = p->in_place.arena;
	struct shm_ring *ring = p->in.ring;

	for (uint32_t word = 0; word < arena->words_used; word++) {
		uint32_t back = __atomic_load_n(&arena->back[word], __ATOMIC_ACQUIRE);

		if (back != __atomic_load_n(&ring->returned[word], __ATOMIC_RELAXED))
			__atomic_store_n(&ring->returned[word], back, __ATOMIC_RELEASE);
	}
	__atomic_store_n(&ring->slots_taken, (uint32_t)arena->mbufs_made, __ATOMIC_RELAXED);
}
