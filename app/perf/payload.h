/* SPDX-License-Identifier: BSD-3-Clause */
/* Messages as mbuf chains: making them, and writing and checking their bytes. */
#ifndef RDMSG_PERF_PAYLOAD_H
#define RDMSG_PERF_PAYLOAD_H

#include <stdbool.h>

#include <rte_mbuf.h>

#include "perf/job.h"
#include "perf/settings.h"

/* Returns a message of that many unwritten bytes, or NULL if the pool is too empty. */
struct rte_mbuf *payload_alloc(struct rte_mempool *pool, uint32_t size);

/* The same, holding a copy of the bytes. */
struct rte_mbuf *payload_from_bytes(struct rte_mempool *pool, const void *bytes, uint32_t size);

/* Copies out a whole message. Returns false if it is longer than `size`. */
bool payload_to_bytes(const struct rte_mbuf *message, void *bytes, uint32_t size);

/* The key that a message of PAYLOAD_SUMMED starts with. */
uint64_t payload_summed_key(const struct rte_mbuf *message);

/* The pattern of PAYLOAD_VERIFIED, from `offset` on. */
void pattern_fill(void *bytes, uint32_t length, uint64_t key, uint32_t offset);
bool pattern_matches(const void *bytes, uint32_t length, uint64_t key, uint32_t offset);

static __rte_always_inline void
payload_fill_bytes(enum payload payload, void *bytes, uint32_t length, uint64_t key,
		   uint32_t offset)
{
	if (payload == PAYLOAD_SUMMED)
		job_fill(bytes, length, key, offset);
	else if (payload == PAYLOAD_VERIFIED)
		pattern_fill(bytes, length, key, offset);
}

/* For a whole payload in plain memory. */
bool payload_bytes_match(enum payload payload, const void *bytes, uint32_t size, uint64_t key);

/* The bytes depend on the key and on their place, not on the shape of the chain. */
static __rte_always_inline void
payload_fill(enum payload payload, struct rte_mbuf *segment, uint64_t key)
{
	if (payload == PAYLOAD_UNTOUCHED)
		return;
	for (uint32_t offset = 0; segment != NULL; segment = segment->next) {
		payload_fill_bytes(payload, rte_pktmbuf_mtod(segment, void *), segment->data_len,
				   key, offset);
		offset += segment->data_len;
	}
}

static __rte_always_inline bool
payload_matches(enum payload payload, const struct rte_mbuf *message, uint64_t key)
{
	uint32_t size = message->pkt_len, offset = 0;
	uint64_t sum = 0;

	if (payload == PAYLOAD_UNTOUCHED)
		return true;
	for (const struct rte_mbuf *segment = message; segment != NULL; segment = segment->next) {
		const void *bytes = rte_pktmbuf_mtod(segment, const void *);

		if (payload == PAYLOAD_SUMMED)
			sum += job_sum(bytes, segment->data_len, offset);
		else if (!pattern_matches(bytes, segment->data_len, key, offset))
			return false;
		offset += segment->data_len;
	}
	return offset == size && (payload != PAYLOAD_SUMMED || sum == job_expected_sum(size, key));
}

#endif
