/* SPDX-License-Identifier: BSD-3-Clause */
/* Messages as mbuf chains: making them, and the pattern that --verify writes and checks. */
#ifndef RDMSG_PERF_PAYLOAD_H
#define RDMSG_PERF_PAYLOAD_H

#include <stdbool.h>

#include <rte_mbuf.h>

/* Returns a message of that many unwritten bytes, or NULL if the pool is too empty. */
struct rte_mbuf *payload_alloc(struct rte_mempool *pool, uint32_t size);

/* The same, holding a copy of the bytes. */
struct rte_mbuf *payload_from_bytes(struct rte_mempool *pool, const void *bytes, uint32_t size);

/* Copies out a whole message. Returns false if it is longer than `size`. */
bool payload_to_bytes(const struct rte_mbuf *message, void *bytes, uint32_t size);

/* The pattern depends on the key and on each byte's place, not on the shape of the chain. */
void payload_fill(struct rte_mbuf *message, uint64_t key);
bool payload_matches(const struct rte_mbuf *message, uint64_t key);

/* The same pattern in plain memory, which is checked against the part from `offset` on. */
void payload_fill_bytes(void *bytes, uint32_t size, uint64_t key);
bool payload_bytes_match(const void *bytes, uint32_t size, uint64_t key, uint32_t offset);

#endif
