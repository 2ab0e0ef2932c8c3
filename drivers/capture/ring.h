/* SPDX-License-Identifier: BSD-3-Clause */
/* Records on their way from one thread to the writer. Neither side ever waits for the other. */
#ifndef RDMSG_CAPTURE_RING_H
#define RDMSG_CAPTURE_RING_H

#include "record.h"

struct capture_ring {
	uint8_t *bytes;
	uint64_t size;
	uint64_t tag; /* of its loss records */
	void *owner; /* a block from malloc, which is freed with the ring */

	/* The producer's. The positions count bytes, and never wrap. */
	uint64_t head __rte_cache_aligned;
	uint64_t lost; /* records of which no loss record tells yet; either side may claim them */
	bool retired;

	/* The writer's. */
	uint64_t tail __rte_cache_aligned;
	uint64_t seen_head;
	struct record front; /* good while tail is short of seen_head */
	struct capture_ring *next;
};

/* Returns NULL if there is no memory. */
struct capture_ring *capture_ring_create(uint64_t size, uint64_t tag);
void capture_ring_free(struct capture_ring *ring);

/* The producer adds a record with the first record->kept bytes of the pieces, or else loses it. */
void capture_ring_put(struct capture_ring *ring, const struct record *record,
		      const struct rdmsg_sge *pieces);
void capture_ring_lose(struct capture_ring *ring);

/* The writer looks for what has come, and then takes that. Returns whether there is any. */
bool capture_ring_look(struct capture_ring *ring);
/* Copies the body of the front record, and moves on. */
void capture_ring_take(struct capture_ring *ring, void *body);
uint64_t capture_ring_claim_lost(struct capture_ring *ring);

static inline bool
capture_ring_has_front(const struct capture_ring *ring)
{
	return ring->tail != ring->seen_head;
}

static inline struct record
capture_ring_loss(const struct capture_ring *ring, uint64_t time_ns)
{
	return (struct record){
		.time_ns = time_ns,
		.tag = ring->tag,
		.length = sizeof(rte_le64_t),
		.kept = sizeof(rte_le64_t),
		.kind = RECORD_LOSS,
	};
}

#endif
