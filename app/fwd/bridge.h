/* SPDX-License-Identifier: BSD-3-Clause */
/* The ports, the engine, and a lane between them for each port and worker. */
#ifndef RDMSG_FWD_BRIDGE_H
#define RDMSG_FWD_BRIDGE_H

#include <rdmsg_pkt.h>

#include "fwd/egress.h"
#include "fwd/ingress.h"
#include "fwd/reset.h"
#include "fwd/settings.h"

/* Each may pin `tx_cap` mbufs of a port's pool, so there are few. */
#define LANE_CONNS 32U
#define CONNS_PER_PEER 4

struct lane {
	struct rdmsg_pkt *link;
	struct rte_mempool *rx_pool;
	struct rte_mempool *tx_pool;
	char pair[16]; /* the name of its nodes */
	bool attached;
	const struct port_reset *reset;
	atomic_uint reset_phase; /* the last that it has acknowledged */
	struct ingress ingress;
	struct egress egress;
	/* The port's own counts, in its first lane, as the monitor last read them. */
	uint64_t port_missed;
	uint64_t port_no_mbuf;
	uint64_t port_errors;
} __rte_cache_aligned;

/* The kinds of loss that the user has been told of, for one port. */
struct said {
	bool unfit, full, cut, unreadable;
};

struct bridge {
	const struct app_args *args;
	const struct settings *settings;
	struct rdmsg *engine;
	unsigned int port_count;
	struct app_port ports[RTE_MAX_ETHPORTS];
	struct port_reset resets[RTE_MAX_ETHPORTS];
	struct said said[RTE_MAX_ETHPORTS];
	bool said_complete;
	struct lane lanes[RDMSG_PKT_LANES_MAX];
	struct rte_graph *graphs[RTE_MAX_LCORE]; /* one for each worker */
	atomic_bool stopping;
};

static inline unsigned int
bridge_default_max_conns(const struct app_args *args)
{
	return RTE_MAX(LANE_CONNS, CONNS_PER_PEER * args->address_count);
}

static inline unsigned int
bridge_lane_count(const struct bridge *bridge)
{
	return bridge->port_count * bridge->settings->workers;
}

/*
 * Lanes are joined modulo the smaller count. With the port counting fastest, ends with equally many
 * ports join only ports of the same index, whatever their numbers of workers.
 */
static inline unsigned int
bridge_lane_index(const struct bridge *bridge, unsigned int worker, unsigned int port)
{
	return worker * bridge->port_count + port;
}

/* For one that has only its args and settings. Even after a failure, bridge_close() must follow. */
int bridge_open(struct bridge *bridge);

/* The last step of a start, since it empties the output captures. */
int bridge_open_outputs(struct bridge *bridge);

int bridge_start_thread(pthread_t *thread, void *(*run)(void *), void *arg);

/* Keeps an earlier failure, rc. */
int bridge_close(struct bridge *bridge, int rc);

#endif
