/* SPDX-License-Identifier: BSD-3-Clause */
/* The receive node: polls its link, and passes on what has arrived. */
#include "node/pair.h"

uint16_t
rx_poll_only(struct rte_graph *graph __rte_unused, struct rte_node *node, void **objs __rte_unused,
	     uint16_t n __rte_unused)
{
	struct pair *pair = node_pair(node);

	rdmsg_pkt_poll(pair->link, 0);
	/* A transmit node runs only when it is given packets, and it has rested their sources. */
	if (unlikely(pair->resting))
		tx_flush(pair);
	return 0;
}

uint16_t
rx_process(struct rte_graph *graph, struct rte_node *node, void **objs, uint16_t n)
{
	struct rte_mbuf **pkts = (struct rte_mbuf **)node->objs;
	struct pair *pair = node_pair(node);

	rx_poll_only(graph, node, objs, n);
	if (unlikely(pair->paused))
		return 0;
	n = rdmsg_pkt_rx_burst(pair->link, pkts, RTE_GRAPH_BURST_SIZE);
	if (n > 0 && pair->pads)
		n = rdmsg_pkt_pad(pair->link, pkts, n);
	if (n > 0) {
		node->idx = n;
		rte_node_next_stream_move(graph, node, 0);
	}
	return n;
}

static struct rte_node_register rx_node = {
	.name = RX_NODE,
	.flags = RTE_NODE_SOURCE_F,
	.process = rx_process,
	.init = pair_node_init,
	.fini = pair_node_fini,
};

RTE_NODE_REGISTER(rx_node)
