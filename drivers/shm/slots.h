/* SPDX-License-Identifier: BSD-3-Clause */
/* The sender's use of its arena: slots for the application to write, and for the peer to keep. */
#ifndef RDMSG_SHM_SLOTS_H
#define RDMSG_SHM_SLOTS_H

#include "arena.h"
#include "heat.h"

/* Copying a shorter message twice is cheaper than tracking its slot. */
#define SHM_MIN_IN_PLACE 4096
/* Longer runs would save few mbufs, and be harder to find. */
#define SHM_RUN_DATA (8 * SHM_SLOT_DATA)

enum shm_in_place_verdict {
	SHM_SEND_COPY, /* the peer is to copy the message */
	SHM_SEND_LATER, /* it has yet to take what it was given */
	SHM_SEND_IN_PLACE,
};

static inline uint32_t
shm_peer_in_place(const struct shm_path *p)
{
	return __atomic_load_n(&p->out.ring->in_place, __ATOMIC_RELAXED);
}

/* The extents of a message that has begun, or 0. */
static inline uint32_t
shm_slots_begun(const struct shm_path *p)
{
	return p->slots.arena != NULL ? p->slots.arena->alloc->extent_count : 0;
}

/* The path lets go of its link. */
void shm_slots_end(struct shm_path *p);

/* Finds a message its extents: those in which it lies already, or else free slots. */
enum shm_in_place_verdict shm_slots_begin(struct shm_path *p, const struct rte_mbuf *msg);

/*
 * Copies up to a turn's worth of the message that has begun, and counts that in *moved. Once all
 * is in place, it writes the extents and returns their size. Until then it returns 0.
 */
uint32_t shm_slots_write(struct shm_path *p, uint8_t *to, uint32_t *moved);

#endif
