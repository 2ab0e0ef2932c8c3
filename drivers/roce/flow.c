/* SPDX-License-Identifier: BSD-3-Clause */
/* Asks the port to steer packets to the queue of their QP. Where it will not, wires hand over. */
#include <rte_ethdev.h>
#include <rte_flow.h>

#include "link.h"

/* The top byte of a BTH's QP number, which has the wire's index. */
#define INDEX_OFFSET (offsetof(struct roce_bth, qp) + 1)
#define INDEX_SHIFT (ROCE_QP_INDEX_BITS - 16)

static struct rte_flow *
steer(const struct roce_dev *dev, const struct rte_flow_item *pattern, uint16_t queue)
{
	const struct rte_flow_attr attributes = {.ingress = 1};
	const struct rte_flow_action_queue target = {.index = queue};
	const struct rte_flow_action actions[] = {
		{RTE_FLOW_ACTION_TYPE_QUEUE, &target},
		{RTE_FLOW_ACTION_TYPE_END},
	};
	struct rte_flow_error error = {0};
	struct rte_flow *flow;

	flow = rte_flow_create(dev->link->port, &attributes, pattern, actions, &error);
	if (flow == NULL)
		ROCE_LOG(INFO, "Port %u does not steer to queue %u (%s).", dev->link->port, queue,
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
steer_qps(const struct roce_dev *dev, unsigned int index)
{
	const uint8_t byte = index << INDEX_SHIFT, byte_mask = (uint8_t)(UINT8_MAX << INDEX_SHIFT);
	const struct rte_flow_item_ipv4 ip = {.hdr.dst_addr = dev->ip};
	const struct rte_flow_item_ipv4 ip_mask = {.hdr.dst_addr = UINT32_MAX};
	const struct rte_flow_item_udp udp = {.hdr.dst_port = RTE_BE16(ROCE_UDP_PORT)};
	const struct rte_flow_item_udp udp_mask = {.hdr.dst_port = UINT16_MAX};
	const struct rte_flow_item_raw qp = {
		.relative = 1, .offset = INDEX_OFFSET, .length = 1, .pattern = &byte};
	struct rte_flow_item_raw qp_mask = rte_flow_item_raw_mask;
	const struct rte_flow_item pattern[] = {
		{RTE_FLOW_ITEM_TYPE_ETH},
		any_vlan(dev),
		{RTE_FLOW_ITEM_TYPE_IPV4, .spec = &ip, .mask = &ip_mask},
		{RTE_FLOW_ITEM_TYPE_UDP, .spec = &udp, .mask = &udp_mask},
		{RTE_FLOW_ITEM_TYPE_RAW, .spec = &qp, .mask = &qp_mask},
		{RTE_FLOW_ITEM_TYPE_END},
	};

	qp_mask.pattern = &byte_mask;
	return steer(dev, pattern, dev->link->first_queue + index);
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

	return steer(dev, pattern, dev->link->first_queue);
}

void
roce_flows_create(struct roce_dev *dev)
{
	struct roce_link *link = dev->link;
	struct rte_eth_dev_info info;

	if (dev->options->rx == ROCE_RX_APP || link->shares_queues ||
	    rte_eth_dev_info_get(link->port, &info) != 0 || info.nb_rx_queues == 1)
		return;
	for (unsigned int i = 0; i < link->slot_count; i++) {
		link->slots[i].flow = steer_qps(dev, i);
		if (link->slots[i].flow == NULL)
			break;
	}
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
	for (unsigned int i = 0; i < link->slot_count; i++)
		destroy(link->port, link->slots[i].flow);
	destroy(link->port, link->arp_flow);
}
