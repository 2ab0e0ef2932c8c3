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
	p->in_place.most_runs = limits_large_mbufs(&ctx->limits);
	__atomic_store_n(&p->in.ring->in_place, p->in_place.most_runs, __ATOMIC_RELAXED);
}

static inline bool
is_possible(const struct shm_arena *arena, struct shm_extent extent)
{
	return extent.slot < arena->slots && extent.offset < SHM_SLOT_SIZE && extent.length > 0 &&
	       extent.offset + extent.length <= shm_arena_size(arena->slots - extent.slot) &&
	       !(shm_slots_in_use(arena, extent.slot / SHM_WORD_SLOTS) &
		 RTE_BIT64(extent.slot % SHM_WORD_SLOTS));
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
		shm_distance_note(p, segment->buf_addr, extent.length);
	}
	msg->nb_segs = count;
	msg->pkt_len = length;
	/* The application may count on a short message being in one piece. */
	sound = sound && length <= p->base.terms.max_message &&
		(count == 1 || length > p->base.terms.fragment_size);
	if (unlikely(!sound))
		return false;
	shm_count(p, SHM_COUNT_RX_IN_PLACE);
	p->in_place.taken += length;
	return true;
}

/* Releases the application's reading of them. */
void
shm_in_place_return(struct shm_path *p)
{
	const struct shm_arena *arena = p->in_place.arena;
	uint64_t *returns =
		shm_returns_at(p->link->rings, p->link->ring_size, shm_link_peer_side(p->link));
	int64_t balance = __atomic_load_n(&arena->balance, __ATOMIC_ACQUIRE);

	__atomic_store_n(&p->in.ring->taken_in_place, p->in_place.taken, __ATOMIC_RELAXED);
	if (balance == p->in_place.balance)
		return;
	p->in_place.balance = balance;
	for (uint32_t word = 0; word < arena->words_used; word++) {
		uint64_t back = __atomic_load_n(&arena->back[word], __ATOMIC_ACQUIRE);

		if (back != __atomic_load_n(&returns[word], __ATOMIC_RELAXED))
			__atomic_store_n(&returns[word], back, __ATOMIC_RELEASE);
	}
}
