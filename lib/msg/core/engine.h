/* SPDX-License-Identifier: BSD-3-Clause */
/* The engine: what its workers share. They write none of it but the in-flight counter. */
#ifndef RDMSG_MSG_ENGINE_H
#define RDMSG_MSG_ENGINE_H

#include <errno.h>

#include "msg/core/options.h"
#include "path/log.h"
#include "path/region.h"
#include "util/list.h"
#include <rdmsg.h>

struct pool_entry {
	struct pool_entry *next;
	struct rte_mempool *pool;
	struct region *regions;
	struct rdmsg_share share; /* if the device was given one, and otherwise zeros */
	unsigned int users;
	unsigned int workers; /* of the users; the application cannot undo these */
};

/* Of the latest plan for a receive pool. It is read and written whole. */
struct planned_pool {
	uint32_t mbufs;
	uint32_t large_mbufs; /* of those, each worker's room for large messages */
} __rte_aligned(8);

struct rdmsg {
	struct rdmsg_dev *dev;
	struct control *control;
	struct options options;
	struct rdmsg_spec spec;
	uint64_t incarnation;
	uint64_t id; /* by which telemetry knows it */
	struct registry_entry *entry;
	struct region_table regions;
	struct pool_entry *pools;
	struct planned_pool planned;
	uint64_t stuck_pins; /* of operations that a failed device never let go of */
	struct list workers;
	struct list quarantine; /* destroyed workers whose buffers the device may still touch */

	int64_t tx_in_flight __rte_cache_aligned;
} __rte_cache_aligned;

static inline uint64_t
engine_now_ns(const struct rdmsg *engine)
{
	return engine->dev->env.now_ns(engine->dev->env.arg);
}

static inline uint64_t
engine_random(const struct rdmsg *engine)
{
	return engine->dev->env.random(engine->dev->env.arg);
}

int pool_check(const struct rte_mempool *pool);
/* A worker's own registration of a pool. */
int pool_hold(struct rdmsg *engine, struct rte_mempool *pool);
/* Whether one key covers the whole of a registered pool. */
bool pool_has_one_key(struct rdmsg *engine, const struct rte_mempool *pool, uint32_t *lkey);
void pool_drop(struct rdmsg *engine, struct rte_mempool *pool);
void pool_unregister_all(struct rdmsg *engine);

#endif
