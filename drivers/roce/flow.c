/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Asks a port that has other queues too to steer the device's frames to its first one. Common NICs
 * cannot match part of a QP's number, so from there wires hand over.
 */
#include <rte_ethdev.h>
#include <rte_flow.h>

#include "link.h"

static struct rte_flow *
steer(const struct roce_dev *dev, const char *what, const struct rte_flow_item *pattern)
{
	const struct roce_link *link = dev->link;
	const struct rte_flow_attr attributes = {.ingress = 1};
	const struct rte_flow_action_queue target = {.index = link->first_queue};
	const struct rte_flow_action actions[] = {
		{RTE_FLOW_ACTION_TYPE_QUEUE, &target},
		{RTE_FLOW_ACTION_TYPE_END},
	};
	struct rte_flow_error error = {0};
	struct rte_flow *flow = rte_flow_create(link->port, &attributes, pattern, actions, &error);
	struct rte_eth_conf conf = {0};

	/* With no RSS, something other than the port decides where frames go. */
	if (flow == NULL && rte_eth_dev_conf_get(link->port, &conf) == 0 &&
	    (conf.rxmode.mq_mode & RTE_ETH_MQ_RX_RSS_FLAG))
		ROCE_LOG(WARNING,
			 "Port %u does not steer %s to queue %u (%s), so some may be missed: give "
			 "the engine all of its queues, or use rx=app.",
			 link->port, what, link->first_queue,
			 error.message != NULL ? error.message : "no reason given");
	return flow;
}

static struct rte_flow_item
any_vlan(const struct roce_dev *dev)
{
	return (struct rte_flow_item){dev->options->vlan != 0 ? RTE_FLOW_ITEM_TYPE_VLAN
							      : RTE_FLOW_ITEM_TYPE_VOID};
}

static struct rte_flow *
steer_roce(const struct roce_dev *dev)
{
	const struct rte_flow_item_ipv4 ip = {.hdr.dst_addr = dev->ip};
	const struct rte_flow_item_ipv4 ip_mask = {.hdr.dst_addr = UINT32_MAX};
	const struct rte_flow_item_udp udp = {.hdr.dst_port = RTE_BE16(ROCE_UDP_PORT)};
	const struct rte_flow_item_udp udp_mask = {.hdr.dst_port = UINT16_MAX};
	const struct rte_flow_item pattern[] = {
		{RTE_FLOW_ITEM_TYPE_ETH},
		any_vlan(dev),
		{RTE_FLOW_ITEM_TYPE_IPV4, .spec = &ip, .mask = &ip_mask},
		{RTE_FLOW_ITEM_TYPE_UDP, .spec = &udp, .mask = &udp_mask},
		{RTE_FLOW_ITEM_TYPE_END},
	};

	return steer(dev, "RoCE packets", pattern);
}

static struct rte_flow *
steer_arp(const struct roce_dev *dev)
{
	const struct rte_flow_item_arp_eth_ipv4 arp = {.tpa = dev->ip};
	const struct rte_flow_item_arp_eth_ipv4 arp_mask = {.tpa = UINT32_MAX};
	const struct rte_flow_item pattern[] = {
		{RTE_FLOW_ITEM_TYPE_ETH},
		any_vlan(dev),
		{RTE_FLOW_ITEM_TYPE_ARP_ETH_IPV4, .spec = &arp, .mask = &arp_mask},
		{RTE_FLOW_ITEM_TYPE_END},
	};

	return steer(dev, "ARP packets", pattern);
}

void
roce_flows_create(struct roce_dev *dev)
{
	struct roce_link *link = dev->link;
	struct rte_eth_dev_info info;

	if (dev->options->rx == ROCE_RX_APP || rte_eth_dev_info_get(link->port, &info) != 0 ||
	    info.nb_rx_queues == link->claimed_queues)
		return;
	link->roce_flow = steer_roce(dev);
	/* What RSS cannot hash goes to queue 0. */
	if (link->first_queue != 0)
		link->arp_flow = steer_arp(dev);
}

static void
destroy(uint16_t port, struct rte_flow *flow)
{
	struct rte_flow_error error;

	if (flow != NULL && rte_flow_destroy(port, flow, &error) != 0)
		ROCE_LOG(WARNING, "Port %u kept a flow rule: remove it with rte_flow_flush().",
			 port);
}

void
roce_flows_destroy(struct roce_link *link)
{
	destroy(link->port, link->roce_flow);
	destroy(link->port, link->arp_flow);
	link->roce_flow = link->arp_flow = NULL;
}
