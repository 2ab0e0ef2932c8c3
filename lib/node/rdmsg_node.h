/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * rte_graph nodes for a packet link, in the library rdmsg_node.
 *
 * A link gets a pair of nodes, which go together into the one graph that its lcore walks.
 * "rdmsg_rx-NAME" is a source: it polls the link, and passes on what arrived. "rdmsg_tx-NAME"
 * sends what it is given.
 *
 *     rdmsg_pkt_create, rte_node_eth_config
 *       rdmsg_node_attach, rdmsg_node_feed
 *         rte_graph_create
 *           loop: rte_graph_walk
 *         rte_graph_destroy
 *       rdmsg_node_detach
 *     rdmsg_pkt_destroy
 *
 * With `slow=hold`, the transmit node keeps what the link does not take. Until that has gone, it
 * pauses every source node of the graph that has a path to it, except its own receive node: the
 * walk skips them.
 *
 * A receive node with a path to DPDK's "ethdev_tx" pads short packets, as rdmsg_pkt_pad() does.
 * If that is its next node, and the port is a NIC, it also drops and counts what is too long for
 * the NIC, or has too many segments and does not fit its first.
 *
 * These calls are for one thread at a time, as rte_graph's own are. Errors are as in rdmsg.h.
 */
#ifndef RDMSG_NODE_H
#define RDMSG_NODE_H

#include <rdmsg_pkt.h>

#ifdef __cplusplus
extern "C" {
#endif

#define RDMSG_NODE_RX_PREFIX "rdmsg_rx-"
#define RDMSG_NODE_TX_PREFIX "rdmsg_tx-"

/** The most packets that a transmit node keeps. It drops and counts any more. */
#define RDMSG_NODE_HELD_MAX 4096

/**
 * Makes a link's pair of nodes.
 *
 * @param next The node that gets the packets received, such as "ethdev_tx-0" or "pkt_drop".
 */
RDMSG_API int rdmsg_node_attach(const char *name, struct rdmsg_pkt *link, const char *next);

/** Points every edge of a node, such as "ethdev_rx-0-0", at the transmit node of a pair. */
RDMSG_API int rdmsg_node_feed(const char *name, const char *source);

/**
 * Pauses the sources that feed a pair for good, and finishes its link once nothing is kept. For the
 * lcore that walks the graph. What is still kept when the graph is destroyed is dropped and
 * counted.
 */
RDMSG_API int rdmsg_node_finish(const char *name);

/**
 * While a pair is paused, its receive node polls the link and passes nothing on, which holds the
 * peers back. For the lcore that walks the graph, such as in a node whose port is full.
 */
RDMSG_API int rdmsg_node_pause(const char *name, bool paused);

/** How many packets the pair's transmit node keeps now. Any thread, while no pair comes or goes. */
RDMSG_API unsigned int rdmsg_node_held(const char *name);

/** Parts a pair from its link, so that the name is free again. -EBUSY while it is in a graph. */
RDMSG_API int rdmsg_node_detach(const char *name);

#ifdef __cplusplus
}
#endif

#endif
