/* SPDX-License-Identifier: BSD-3-Clause */
/* The receive node: polls its link, and passes on what has arrived. */
#include "node/pair.h"

static uint16_t
rx_process(struct rte_graph *graph, struct rte_node *node, void **objs __rte_unused, uint16_t n)
{
	struct rte_mbuf **pkts = (struct rte_mbuf **)node->objs;
	struct pair *pair = node_pair(node);

	rdmsg_pkt_poll(pair->link, 0);
	/* A transmit node runs only when it is given packets, and it has paused their sources. */
	if (unlikely(pair->sources_paused))
		tx_flush(pair);
	if (unlikely(pair->paused || pair->paused_as_source))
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
