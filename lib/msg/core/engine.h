/* SPDX-License-Identifier: BSD-3-Clause */
/* The engine: what its workers share. They write none of it but the in-flight counter. */
#ifndef RDMSG_MSG_ENGINE_H
#define RDMSG_MSG_ENGINE_H

#include <errno.h>

#include "msg/core/options.h"
#include "path/path.h"
#include "path/region.h"
#include "tls/tls.h"
#include "util/list.h"
#include <rdmsg.h>

struct pool_entry {
	struct pool_entry *next;
	struct rte_mempool *pool;
	struct region *regions;
	struct rdmsg_share share; /* of a shared pool, and otherwise zeros */
	unsigned int users;
	unsigned int workers; /* of the users; the application cannot undo these */
};

/* Of the latest plan for a receive pool. It is read and written whole. */
struct planned_pool {
	uint32_t mbufs;
	uint32_t large_mbufs; /* of those, each worker's room for large messages */
} __rte_aligned(8);

/* One of the engine's devices. It may be closed and reopened: regions.devs has the open one. */
struct device {
	const struct rdmsg_spec *spec;
	struct rdmsg_dev facts; /* its name and caps, as it was first opened */
	enum rdmsg_rank rank;
	bool is_optional;
	uint16_t *counter_indexes; /* of its own, among the engine's */

	/* control/devices.c, and any thread reads them. */
	bool is_down; /* all of its ports are */
	uint32_t port_downs;
	uint32_t revivals; /* times that it or a port came back */
	uint32_t closes;

	uint32_t groups; /* under devices_lock */
};

struct rdmsg {
	struct rdmsg_dev_env env;
	struct control *control;
	struct options options;
	unsigned int device_count;
	struct device devices[RDMSG_MAX_DEVICES]; /* the best first */
	/* Held while a device, group, area or pool comes or goes. Pollers only trylock it. */
	pthread_mutex_t devices_lock;
	struct rdmsg_dev_counter *counters; /* of all the devices, each name once */
	unsigned int counter_count;
	/* NULL unless a device takes names. */
	__typeof__(((struct rdmsg_dev_ops *)0)->address_parse) parse_name;
	struct rdmsg_spec_list specs; /* as typed */
	struct rdmsg_spec_list device_specs; /* one for each device that those stand for */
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
	return engine->env.now_ns(engine->env.arg);
}

static inline uint64_t
engine_random(const struct rdmsg *engine)
{
	return engine->env.random(engine->env.arg);
}

/* Of a key that is counted from 1. For 0 it is empty. */
static inline const char *
engine_psk_id(const struct rdmsg *engine, unsigned int psk)
{
	return psk != 0 ? tls_context_keys(engine->env.tls)->keys[psk - 1].id : "";
}

/* The two ends disagree on `psk_file` or `encrypt`. */
static inline bool
reason_is_psk_mismatch(enum rdmsg_reason reason)
{
	return reason == RDMSG_REASON_WRONG_PSK || reason == RDMSG_REASON_NO_PSK ||
	       reason == RDMSG_REASON_ENCRYPT_DIFFERS;
}

#define FOR_EACH_DEVICE(d, engine) for (unsigned int(d) = 0; (d) < (engine)->device_count; (d)++)

static inline bool
engine_has_choice(const struct rdmsg *engine)
{
	return engine->device_count > 1;
}

static inline bool
device_is_dead(const struct rdmsg *engine, unsigned int device)
{
	return __atomic_load_n(&engine->regions.dead, __ATOMIC_RELAXED) & RTE_BIT32(device);
}

/* Without the wrapper that a psk_file adds, so only for sizing. */
static inline const struct path_ops *
spec_transport(const struct rdmsg_spec *spec)
{
	const struct path_ops *own = rdmsg_spec_driver(spec)->transport;

	return own != NULL ? own : queue_transport;
}

int pool_check(const struct rte_mempool *pool);
/* A worker's own registration of a pool. */
int pool_hold(struct rdmsg *engine, struct rte_mempool *pool);
/* The one region that covers a registered pool, or NULL. */
const struct region *pool_only_region(struct rdmsg *engine, const struct rte_mempool *pool);
void pool_drop(struct rdmsg *engine, struct rte_mempool *pool);
void pool_unregister_all(struct rdmsg *engine);

#endif
