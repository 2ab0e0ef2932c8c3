/* SPDX-License-Identifier: BSD-3-Clause */
/* The receive node: polls its link, and passes on what has arrived. */
#include <rte_bus.h>
#include <rte_ethdev.h>

#include "node/pair.h"

/* Virtual ports take more than they report. A bond reports what its members do. */
static struct pad_limits
limits_of(const struct rte_node *next)
{
	struct rte_eth_dev_info info;
	struct rte_eth_conf conf;
	uint16_t port;

	if (strcmp(next->parent, "ethdev_tx") != 0)
		return PAD_NO_LIMITS;
	port = strtoul(next->name + strlen("ethdev_tx-"), NULL, 10);
	if (rte_eth_dev_info_get(port, &info) != 0 || rte_eth_dev_conf_get(port, &conf) != 0 ||
	    (strcmp(rte_bus_name(rte_dev_bus(info.device)), "vdev") == 0 &&
	     strcmp(info.driver_name, "net_bonding") != 0))
		return PAD_NO_LIMITS;
	if (!(conf.txmode.offloads & RTE_ETH_TX_OFFLOAD_MULTI_SEGS))
		return (struct pad_limits){info.max_rx_pktlen, 1};
	/* A driver that overwrites the library's default may leave 0. */
	return (struct pad_limits){info.max_rx_pktlen, info.tx_desc_lim.nb_mtu_seg_max > 0
							       ? info.tx_desc_lim.nb_mtu_seg_max
							       : UINT16_MAX};
}

static int
rx_init(const struct rte_graph *graph, struct rte_node *node)
{
	int rc = pair_node_init(graph, node);

	if (rc == 0)
		node_pair(node)->limits = limits_of(node->nodes[0]);
	return rc;
}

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
		n = rdmsg_pkt_fit(pair->link, pkts, n, pair->limits);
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
	.init = rx_init,
	.fini = pair_node_fini,
};

RTE_NODE_REGISTER(rx_node)
