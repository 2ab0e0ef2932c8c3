/* SPDX-License-Identifier: BSD-3-Clause */
/* Speaks ARP and answers ping, on a wire's thread. */
#include <rte_ip.h>

#include "link.h"

#define ICMP_ECHO_REPLY 0

struct ping {
	struct ip_header ip;
	uint8_t type;
	uint8_t code;
	uint16_t checksum;
	rte_be16_t id;
	rte_be16_t sequence;
} __attribute__((packed, may_alias));

void
roce_send_arp(struct roce_wire *wire, uint16_t operation, const struct roce_route *to)
{
	struct arp_packet *arp =
		roce_wire_append(wire, &to->next_hop, RTE_ETHER_TYPE_ARP, sizeof(*arp));

	if (arp == NULL)
		return;
	*arp = (struct arp_packet){
		.hardware = RTE_BE16(ARP_HARDWARE_ETHERNET),
		.protocol = RTE_BE16(RTE_ETHER_TYPE_IPV4),
		.hardware_size = RTE_ETHER_ADDR_LEN,
		.protocol_size = sizeof(rte_be32_t),
		.operation = rte_cpu_to_be_16(operation),
		.sender_ip = wire->dev->ip,
		.target_ip = to->ip,
	};
	memcpy(arp->sender_mac, &wire->dev->mac, RTE_ETHER_ADDR_LEN);
	if (operation == ARP_REPLY) {
		memcpy(arp->target_mac, &to->next_hop, RTE_ETHER_ADDR_LEN);
		wire_count(wire, ROCE_COUNT_ARP_REPLIES, 1);
	}
}

static bool
parse_arp(const struct arp_packet *arp, struct roce_route *sender)
{
	sender->ip = arp->sender_ip;
	memcpy(&sender->next_hop, arp->sender_mac, RTE_ETHER_ADDR_LEN);
	return arp->hardware == RTE_BE16(ARP_HARDWARE_ETHERNET) &&
	       arp->protocol == RTE_BE16(RTE_ETHER_TYPE_IPV4) &&
	       arp->hardware_size == RTE_ETHER_ADDR_LEN &&
	       arp->protocol_size == sizeof(rte_be32_t) &&
	       (arp->operation == RTE_BE16(ARP_REQUEST) || arp->operation == RTE_BE16(ARP_REPLY)) &&
	       rte_is_valid_assigned_ether_addr(&sender->next_hop);
}

void
roce_answer_arp(struct roce_wire *wire, const struct arp_packet *arp)
{
	const struct roce_dev *dev = wire->dev;
	struct roce_route sender = {0};

	if (!parse_arp(arp, &sender)) {
		wire_count(wire, ROCE_COUNT_DROP_ARP, 1);
		return;
	}
	if (link_is_on_subnet(dev, sender.ip))
		roce_link_pass(wire, wire->link->arp_rx_ring, &sender, sizeof(sender));
	if (arp->operation == RTE_BE16(ARP_REQUEST) && arp->target_ip == dev->ip &&
	    sender.ip != dev->ip)
		roce_send_arp(wire, ARP_REPLY, &sender);
}

void
roce_answer_ping(struct roce_wire *wire, const struct roce_route *from,
		 const struct ip_header *request)
{
	uint32_t size = rte_be_to_cpu_16(request->length);
	struct ping *reply;

	if (size < sizeof(*reply) || size + LINK_MAX_ETHERNET > wire->link->frame_room) {
		wire_count(wire, ROCE_COUNT_DROP_LENGTH, 1);
		return;
	}
	if (rte_raw_cksum(request + 1, size - sizeof(*request)) != UINT16_MAX) {
		wire_count(wire, ROCE_COUNT_DROP_CHECKSUM, 1);
		return;
	}
	reply = roce_wire_append(wire, &from->next_hop, RTE_ETHER_TYPE_IPV4, size);
	if (reply == NULL)
		return;
	memcpy(reply, request, size);
	reply->ip.type_of_service &= ~IP_ECN_MASK;
	reply->ip.time_to_live = IP_HOP_LIMIT;
	reply->ip.source = wire->dev->ip;
	reply->ip.destination = from->ip;
	reply->ip.checksum = 0;
	reply->ip.checksum = ~ip_header_sum(&reply->ip);
	reply->type = ICMP_ECHO_REPLY;
	reply->checksum = 0;
	reply->checksum = ~rte_raw_cksum(&reply->ip + 1, size - sizeof(*request));
	wire_count(wire, ROCE_COUNT_PING_REPLIES, 1);
}
