/* SPDX-License-Identifier: BSD-3-Clause */
/* The part of a worker that its transports use too: its clocks, pools, counters and work lists. */
#ifndef RDMSG_PATH_CONTEXT_H
#define RDMSG_PATH_CONTEXT_H

#include "path/counters.h"
#include "path/log.h"
#include "path/region_index.h"
#include "path/rx_pool.h"
#include "util/wheel.h"

/* A handle, or a tag in a device's event, is a generation, the worker's id and an index. */
#define TAG_WORKER_SHIFT 22
#define TAG_INDEX_MASK ((1u << TAG_WORKER_SHIFT) - 1)
#define TAG_GENERATION_SHIFT 32
#define MAX_WORKER_ID 1023

struct worker_ctx {
	uint64_t now_ns; /* as of this poll */
	uint64_t tick_ns; /* as of the last tick */
	uint64_t
		polled_ns; /* a clock for deadlines, which long gaps between polls hardly advance */
	bool ticked; /* in this poll */
	uint16_t id;
	/* Bytes that rx() may yet copy, so that a loop on rdmsg_rx_burst() ends and polls again. */
	int32_t rx_quota;

	/* Paths that have work for their connection, which is how a transport calls up. */
	struct list readable;
	struct list writable;
	struct list changed;
	struct list slow;

	struct limits limits;
	struct rx_pool rx;
	struct rte_mempool *tx_pool;
	struct counters counters;

	int64_t *in_flight; /* the engine's one counter of Tx mbufs */
	uint64_t published; /* this worker's share of it */
	struct region_table *region_table;
	const struct region *rx_region; /* if it is the receive pool's only one */
	bool is_mixed; /* several groups have paths, so each delays the others */
	uint64_t starved_ns; /* the latest tick in which a path lacked mbufs to receive */
	uint32_t generation;
	struct log_limit log_limit;
	struct wheel wheel;
};

#define COUNT(ctx, counter, n) rdmsg_count(&(ctx)->counters.counter, n)
#define UNCOUNT(ctx, counter, n) rdmsg_count(&(ctx)->counters.counter, -(uint64_t)(n))

/* For what a peer or a device can cause. */
#define WORKER_LOG(ctx, level, format, ...) \
	do { \
		if (log_limit_allows(&(ctx)->log_limit, (ctx)->tick_ns)) \
			MSG_LOG(level, "Worker %u: " format, (ctx)->id, ##__VA_ARGS__); \
	} while (0)

static inline uint16_t
tag_worker(uint64_t tag)
{
	return (tag >> TAG_WORKER_SHIFT) & MAX_WORKER_ID;
}

static inline uint64_t
ctx_new_tag(struct worker_ctx *ctx, uint32_t index)
{
	return (uint64_t)ctx->generation++ << TAG_GENERATION_SHIFT |
	       (uint64_t)ctx->id << TAG_WORKER_SHIFT | index;
}

/* Brings the engine's in-flight counter up to date. */
void ctx_publish(struct worker_ctx *ctx);

#define PUBLISH_THRESHOLD 1024

/* The shared counter is written only once this worker's count has strayed far, or on a tick. */
static inline void
ctx_count_tx_mbufs(struct worker_ctx *ctx, int64_t change)
{
	COUNT(ctx, tx_mbufs, change);
	if (unlikely(ctx->counters.tx_mbufs - ctx->published + PUBLISH_THRESHOLD >
		     2 * (uint64_t)PUBLISH_THRESHOLD))
		ctx_publish(ctx);
}

/* For laying arrays out in one block: with no base, it only adds up their sizes. */
static inline void *
carve(char *base, size_t *used, size_t count, size_t size)
{
	void *piece = base != NULL ? base + *used : NULL;

	*used += RTE_CACHE_LINE_ROUNDUP(count * size);
	return piece;
}

/* A zeroed block on the socket of the pool, or NULL with a sentence. Free it with rte_free(). */
void *worker_memory(const struct rte_mempool *pool, size_t size);

#endif
