/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A net_rdmsg port. It has an engine, a link for each queue and a service thread only while it is
 * started, so a stopped port holds no mbuf, and starting it again recovers from a failed device.
 */
#ifndef RDMSG_NET_PORT_H
#define RDMSG_NET_PORT_H

#include <ethdev_driver.h>
#include <rte_errno.h>
#include <rte_string_fns.h>

#include "devargs.h"
#include "dpdk_compat.h"
#include "log.h"
#include "queue.h"

#define QUEUES_MAX 128 /* in each direction */
#define COUNTERS_MAX 192
#define RX_MBUFS_MIN 128 /* the least with which a worker can receive */
#define CREDIT_MBUFS 256 /* what a Tx queue's worker gets for that */
#define LINK_SPEED RTE_ETH_SPEED_NUM_100G
#define LINK_SPEED_FLAG RTE_ETH_LINK_SPEED_100G

/* Summed over a port's queues. It is nothing but 64-bit counts. */
struct totals {
	struct COMPAT_QUEUE_STATS queues;
	uint64_t rx_no_mbuf;
	uint64_t rx_missed;
	uint64_t counters[COUNTERS_MAX]; /* the links', then the port's, then the engine's */
};

struct port_stats {
	/* What earlier starts counted, less what was there at the last reset. */
	struct totals offset;
	unsigned int live_queues; /* how many of the running queues are to be added to that */
	unsigned int count;
	unsigned int link_count;
	bool is_gauge[COUNTERS_MAX];
	struct rte_eth_xstat_name names[COUNTERS_MAX];
};

struct underlay {
	uint64_t owner; /* RTE_ETH_DEV_NO_OWNER unless the port has taken it */
	struct rte_mempool *pool;
	uint16_t id;
	bool started; /* by the port, and not by the application */
	bool made_promiscuous;
};

struct port {
	struct rte_eth_dev *dev;
	const char *name;
	struct devargs args;
	struct rx_filter filter;
	struct underlay underlay;
	struct rdmsg *engine;
	struct rte_mempool *copy_pool; /* for batches and copies */
	struct rte_mempool *credit_pool; /* what Tx queues receive their credits into */
	struct queue *running[2 * QUEUES_MAX]; /* those with a link: Rx first */
	unsigned int running_count;
	struct compat_thread service_thread;
	bool service_thread_stopping;
	uint64_t link_due_cycles; /* until when a start may still be connecting */
	struct port_stats stats; /* of the thread that controls the port */
	struct port_stats shown; /* the copy that readers get */
};

static inline struct port *
port_of(const struct rte_eth_dev *dev)
{
	return dev->data->dev_private;
}

/* port.c */
int port_start(struct rte_eth_dev *dev);
int port_stop(struct rte_eth_dev *dev);

/* pools.c. Creation needs the engine, and freeing needs it closed. */
int pools_create(struct port *port);
void pools_free(struct port *port);
/* The most mbufs that an Rx queue's link holds. */
uint32_t pools_rx_mbufs(const struct port *port, const struct queue *queue);
/* Makes a pool that any thread may use. */
int pools_create_one(const struct port *port, const char *name, unsigned int mbufs,
		     unsigned int cache, uint16_t data_room, struct rte_mempool **pool);

/* registration.c. Between these two, only they may make engine calls. */
int registration_begin(struct port *port);
void registration_end(const struct port *port);

/* underlay.c. These do nothing unless the port is via=roce. */
void underlay_take(struct port *port);
int underlay_start(struct port *port);
void underlay_release(struct port *port);

/* service_thread.c */
int service_thread_start(struct port *port);
void service_thread_stop(struct port *port);
/* Returns whether that was a change. */
bool port_set_link(struct rte_eth_dev *dev, bool up);
int port_await_link(struct rte_eth_dev *dev, int wait);

/* stats.c */
void stats_name_counters(struct port *port);
/* Lets readers see the running queues. */
void stats_go_live(struct port *port);
/* Takes readers off the links, and shows them the figures as they stand until the stop is over. */
void stats_hold(struct port *port);
/* Keeps the counts of links that are about to be destroyed. */
void stats_retire(struct port *port);
int stats_get(struct rte_eth_dev *dev, struct rte_eth_stats *out,
	      struct COMPAT_QUEUE_STATS *queues);
int stats_reset(struct rte_eth_dev *dev);
int xstats_get(struct rte_eth_dev *dev, struct rte_eth_xstat *xstats, unsigned int n);
int xstats_get_names(struct rte_eth_dev *dev, struct rte_eth_xstat_name *names, unsigned int n);

#endif
