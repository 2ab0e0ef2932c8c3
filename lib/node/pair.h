/* SPDX-License-Identifier: BSD-3-Clause */
/* What a link's two nodes share, and the calls between their files. */
#ifndef RDMSG_NODE_PAIR_H
#define RDMSG_NODE_PAIR_H

#include <rte_graph_worker.h>

#include "node/rdmsg_node.h"
#include "pkt/pad.h"
#include "util/list.h"

#define RX_NODE "rdmsg_rx"
#define TX_NODE "rdmsg_tx"

struct source;

struct pair {
	struct rdmsg_pkt *link;
	unsigned int held_first;
	unsigned int held_count; /* other threads read it */
	bool sources_paused;
	bool paused; /* by the application */
	bool paused_as_source; /* by another pair, whose transmit node it feeds */
	bool pads; /* what it receives may reach a NIC */
	bool finishing;
	bool finished;
	struct pad_limits limits; /* of a NIC that gets it with no node in between */
	unsigned int source_count;
	struct source **sources;

	struct list node;
	char graph[RTE_GRAPH_NAMESIZE]; /* that its nodes last entered, or "" */
	rte_node_t rx_id;
	rte_node_t tx_id;
	char name[RTE_NODE_NAMESIZE];
	struct rte_mbuf *held[RDMSG_NODE_HELD_MAX];
};

static inline struct pair *
node_pair(const struct rte_node *node)
{
	struct pair *pair;

	memcpy(&pair, node->ctx, sizeof(struct pair *));
	return pair;
}

/* pair.c: both nodes' init and fini. */
int pair_node_init(const struct rte_graph *graph, struct rte_node *node);
void pair_node_fini(const struct rte_graph *graph, struct rte_node *node);

/* tx.c */
void tx_flush(struct pair *pair);
void tx_drop_held(struct pair *pair);

/* source.c */
int sources_find(struct pair *pair, const struct rte_graph *graph);
void sources_pause(struct pair *pair, bool paused);
void sources_release(struct pair *pair);

#endif
