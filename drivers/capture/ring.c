/* SPDX-License-Identifier: BSD-3-Clause */
/* A ring of bytes, in which each record is followed by its body. */
#include <string.h>
#include <sys/mman.h>

#include "ring.h"

struct capture_ring *
capture_ring_create(uint64_t size, uint64_t tag)
{
	struct capture_ring *ring = aligned_alloc(RTE_CACHE_LINE_SIZE, sizeof(*ring));
	void *bytes;

	if (ring == NULL)
		return NULL;
	/* Populated, so that an lcore does not wait for a page. */
	bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE,
		     -1, 0);
	if (bytes == MAP_FAILED) {
		free(ring);
		return NULL;
	}
	*ring = (struct capture_ring){.bytes = bytes, .size = size, .tag = tag};
	return ring;
}

void
capture_ring_free(struct capture_ring *ring)
{
	munmap(ring->bytes, ring->size);
	free(ring->owner);
	free(ring);
}

static uint64_t
copy_in(struct capture_ring *ring, uint64_t position, const void *from, size_t length)
{
	size_t offset = position % ring->size, first = RTE_MIN(length, ring->size - offset);

	memcpy(ring->bytes + offset, from, first);
	memcpy(ring->bytes, (const uint8_t *)from + first, length - first);
	return position + length;
}

static void
copy_out(const struct capture_ring *ring, uint64_t position, void *to, size_t length)
{
	size_t offset = position % ring->size, first = RTE_MIN(length, ring->size - offset);

	memcpy(to, ring->bytes + offset, first);
	memcpy((uint8_t *)to + first, ring->bytes, length - first);
}

void
capture_ring_lose(struct capture_ring *ring)
{
	__atomic_add_fetch(&ring->lost, 1, __ATOMIC_SEQ_CST);
}

uint64_t
capture_ring_claim_lost(struct capture_ring *ring)
{
	if (__atomic_load_n(&ring->lost, __ATOMIC_SEQ_CST) == 0)
		return 0;
	return __atomic_exchange_n(&ring->lost, 0, __ATOMIC_SEQ_CST);
}

void
capture_ring_put(struct capture_ring *ring, const struct record *record,
		 const struct rdmsg_sge *pieces)
{
	/* Pairs with capture_ring_take(): the writer has done with the bytes before the tail. */
	uint64_t room = ring->size - (ring->head - __atomic_load_n(&ring->tail, __ATOMIC_ACQUIRE));
	struct record loss = capture_ring_loss(ring, record->time_ns);
	uint64_t head = ring->head;
	rte_le64_t lost;

	if (room < sizeof(loss) + loss.kept + sizeof(*record) + record->kept) {
		capture_ring_lose(ring);
		return;
	}
	lost = rte_cpu_to_le_64(capture_ring_claim_lost(ring));
	if (lost != 0)
		head = copy_in(ring, copy_in(ring, head, &loss, sizeof(loss)), &lost, sizeof(lost));
	head = copy_in(ring, head, record, sizeof(*record));
	for (uint32_t left = record->kept; left > 0; pieces++) {
		uint32_t length = RTE_MIN(left, pieces->length);

		head = copy_in(ring, head, (const void *)(uintptr_t)pieces->addr, length);
		left -= length;
	}
	/* Pairs with capture_ring_look(), and is ordered before capture_writer_wake(). */
	__atomic_store_n(&ring->head, head, __ATOMIC_SEQ_CST);
}

static bool
read_front(struct capture_ring *ring)
{
	if (!capture_ring_has_front(ring))
		return false;
	copy_out(ring, ring->tail, &ring->front, sizeof(ring->front));
	return true;
}

bool
capture_ring_look(struct capture_ring *ring)
{
	ring->seen_head = __atomic_load_n(&ring->head, __ATOMIC_SEQ_CST);
	return read_front(ring);
}

void
capture_ring_take(struct capture_ring *ring, void *body)
{
	uint64_t position = ring->tail + sizeof(ring->front);

	copy_out(ring, position, body, ring->front.kept);
	__atomic_store_n(&ring->tail, position + ring->front.kept, __ATOMIC_RELEASE);
	read_front(ring);
}
