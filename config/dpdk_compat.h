/* SPDX-License-Identifier: BSD-3-Clause */
/* Every difference between the supported DPDK releases, in one place. */
#ifndef RDMSG_DPDK_COMPAT_H
#define RDMSG_DPDK_COMPAT_H

#include <pthread.h>
#include <stdbool.h>

#include <rte_lcore.h>
#include <rte_ring_core.h>
#include <rte_thread.h>
#include <rte_version.h>

/* For its consumer. Unlike rte_ring_empty(), it reads the producer's word atomically. */
static inline bool
compat_ring_has_entries(const struct rte_ring *ring)
{
	return __atomic_load_n(&ring->prod.tail, __ATOMIC_RELAXED) !=
	       __atomic_load_n(&ring->cons.tail, __ATOMIC_RELAXED);
}

/* ethdev has no call for this. Until a port starts, both directions share one dummy table. */
#define COMPAT_PORT_IS_STARTED(port) \
	(rte_eth_fp_ops[port].rxq.data != rte_eth_fp_ops[port].txq.data)

/* rte_graph has no call for these. Its walk starts this many entries before cir_start. */
#define COMPAT_GRAPH_SOURCE_COUNT(graph) (0u - (graph)->head)
#define COMPAT_GRAPH_SET_SOURCE_COUNT(graph, count) ((graph)->head = 0u - (count))
#define COMPAT_GRAPH_SOURCE_OFFSET(graph, index) ((graph)->cir_start[-1 - (int)(index)])
#define COMPAT_GRAPH_SOURCE(graph, index) \
	((struct rte_node *)RTE_PTR_ADD(graph, COMPAT_GRAPH_SOURCE_OFFSET(graph, index)))

/* A name alone, so that this header need not include telemetry's. */
#if RTE_VERSION >= RTE_VERSION_NUM(23, 3, 0, 0)
#define COMPAT_TEL_ADD_DICT_UINT rte_tel_data_add_dict_uint
#else
#define COMPAT_TEL_ADD_DICT_UINT rte_tel_data_add_dict_u64
#endif

/* Defines a driver's stats_get with one that takes the queues' counts apart, or NULL for them. */
#if RTE_VERSION >= RTE_VERSION_NUM(25, 11, 0, 0)
#define COMPAT_QUEUE_STATS eth_queue_stats
#define COMPAT_STATS_GET(name, get) \
	static int name(struct rte_eth_dev *dev, struct rte_eth_stats *stats, \
			struct eth_queue_stats *queues) \
	{ \
		return get(dev, stats, queues); \
	}
#else
#define COMPAT_QUEUE_STATS rte_eth_stats
#define COMPAT_STATS_GET(name, get) \
	static int name(struct rte_eth_dev *dev, struct rte_eth_stats *stats) \
	{ \
		return get(dev, stats, stats); \
	}
#endif

/* A control thread runs on the CPUs that no lcore uses. Creation returns 0 or -errno. */
struct compat_thread {
	void (*run)(void *arg);
	void *arg;
	pthread_t id;
};

#if RTE_VERSION >= RTE_VERSION_NUM(23, 11, 0, 0)

static inline uint32_t
compat_thread_main(void *arg)
{
	struct compat_thread *thread = arg;

	thread->run(thread->arg);
	return 0;
}

static inline int
compat_control_thread_create(struct compat_thread *thread, const char *name)
{
	rte_thread_t id;
	int rc = rte_thread_create_control(&id, name, compat_thread_main, thread);

	if (rc == 0)
		thread->id = (pthread_t)id.opaque_id;
	return rc > 0 ? -rc : rc;
}

#else

static inline void *
compat_thread_main(void *arg)
{
	struct compat_thread *thread = arg;

	thread->run(thread->arg);
	return NULL;
}

static inline int
compat_control_thread_create(struct compat_thread *thread, const char *name)
{
	return rte_ctrl_thread_create(&thread->id, name, NULL, compat_thread_main, thread);
}

#endif

#endif
