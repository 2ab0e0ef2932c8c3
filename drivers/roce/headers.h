/* SPDX-License-Identifier: BSD-3-Clause */
/* The IP and UDP headers around a RoCEv2 packet, at any alignment. */
#ifndef RDMSG_ROCE_HEADERS_H
#define RDMSG_ROCE_HEADERS_H

#include <string.h>

#include "packet.h"

#define IP_VERSION_AND_SIZE 0x45 /* version 4, no options */
#define IP_DONT_FRAGMENT 0x4000
#define IP_FRAGMENT_MASK 0x3fff
#define IP_ECN_MASK 0x03
#define IP_ECN_CAPABLE 0x02
#define IP_ECN_CONGESTED 0x03
#define IP_HOP_LIMIT 64

/* DPDK's own structures must be aligned, in some of its releases. */
struct ip_header {
	uint8_t version_and_size;
	uint8_t type_of_service;
	rte_be16_t length;
	rte_be16_t id;
	rte_be16_t fragment;
	uint8_t time_to_live;
	uint8_t protocol;
	uint16_t checksum;
	rte_be32_t source;
	rte_be32_t destination;
} __attribute__((packed, may_alias));

struct roce_headers {
	struct ip_header ip;
	rte_be16_t source_port;
	rte_be16_t destination_port;
	rte_be16_t udp_length;
	uint16_t udp_checksum;
	struct roce_bth bth;
} __attribute__((packed, may_alias));

/* Brings a one's complement sum down to 16 bits. */
static inline uint16_t
sum_fold(uint64_t sum)
{
	sum = (sum & UINT32_MAX) + (sum >> 32);
	sum = (sum & UINT16_MAX) + (sum >> 16);
	sum = (sum & UINT16_MAX) + (sum >> 16);
	return (uint16_t)(sum + (sum >> 16));
}

/* All ones if the header's checksum is right. */
static inline uint16_t
ip_header_sum(const struct ip_header *ip)
{
	uint32_t words[sizeof(*ip) / sizeof(uint32_t)];

	memcpy(words, ip, sizeof(words));
	return sum_fold((uint64_t)words[0] + words[1] + words[2] + words[3] + words[4]);
}

/* Not in 0.0.0.0/8, and neither multicast nor the broadcast to all. */
static inline bool
ip_is_unicast(rte_be32_t ip)
{
	uint32_t host = rte_be_to_cpu_32(ip);

	return host >> 24 != 0 && host >> 28 != 0xe && host != UINT32_MAX;
}

static inline void
parse_extension(const void *extension, uint16_t traits, struct roce_packet *packet)
{
	if (traits & ROCE_HAS_RETH) {
		const struct roce_reth *reth = extension;

		packet->remote_addr = rte_be_to_cpu_64(reth->remote_addr);
		packet->rkey = rte_be_to_cpu_32(reth->rkey);
		packet->dma_length = rte_be_to_cpu_32(reth->length);
	} else if (traits & ROCE_HAS_AETH) {
		const struct roce_aeth *aeth = extension;

		packet->syndrome = rte_be_to_cpu_32(aeth->syndrome_msn) >> 24;
		packet->msn = rte_be_to_cpu_32(aeth->syndrome_msn) & ROCE_PSN_MASK;
	} else if (traits & ROCE_HAS_DETH) {
		const struct roce_deth *deth = extension;

		packet->qkey = rte_be_to_cpu_32(deth->qkey);
		packet->source_qp = rte_be_to_cpu_32(deth->source_qp) & ROCE_QP_MASK;
	}
}

/* Reads the PSN and what follows it, of a packet whose length has been checked. */
static inline void
parse_after_head(const uint8_t *ip, struct roce_opcode_info info, struct roce_packet *packet)
{
	const struct roce_headers *headers = (const struct roce_headers *)ip;
	uint32_t psn = rte_be_to_cpu_32(headers->bth.psn);

	packet->payload = ip + sizeof(*headers) + info.extension_size;
	packet->psn = psn & ROCE_PSN_MASK;
	packet->ack_request = (psn & ROCE_BTH_ACK_REQUEST) != 0;
	if (info.extension_size > 0)
		parse_extension(headers + 1, info.traits, packet);
}

#endif
