/* SPDX-License-Identifier: BSD-3-Clause */
/* Checks and parses the bytes of a packet. It knows nothing of ports, devices or connections. */
#include <netinet/in.h>

#include <rte_branch_prediction.h>

#include "icrc.h"

#define SEND (ROCE_IS_REQUEST | ROCE_IS_SEND | ROCE_HAS_PAYLOAD)
#define WRITE (ROCE_IS_REQUEST | ROCE_IS_WRITE | ROCE_HAS_PAYLOAD)
#define READ_RESPONSE (ROCE_IS_RESPONSE | ROCE_IS_READ | ROCE_HAS_PAYLOAD)
#define ONLY (ROCE_IS_FIRST | ROCE_IS_LAST)

#define RETH sizeof(struct roce_reth)
#define AETH sizeof(struct roce_aeth)
#define IMMEDIATE 4 /* or the key to invalidate */
#define ATOMIC_REQUEST 28
#define ATOMIC_RESULT 8

#define PKEY_FULL_MEMBER 0x8000

const struct roce_opcode_info roce_opcodes[UINT8_MAX + 1] = {
	[ROCE_SEND_FIRST] = {SEND | ROCE_IS_FIRST, 0},
	[ROCE_SEND_MIDDLE] = {SEND, 0},
	[ROCE_SEND_LAST] = {SEND | ROCE_IS_LAST, 0},
	[ROCE_SEND_LAST_IMMEDIATE] = {SEND | ROCE_IS_LAST | ROCE_IS_UNSUPPORTED, IMMEDIATE},
	[ROCE_SEND_ONLY] = {SEND | ONLY, 0},
	[ROCE_SEND_ONLY_IMMEDIATE] = {SEND | ONLY | ROCE_IS_UNSUPPORTED, IMMEDIATE},
	[ROCE_WRITE_FIRST] = {WRITE | ROCE_IS_FIRST | ROCE_HAS_RETH, RETH},
	[ROCE_WRITE_MIDDLE] = {WRITE, 0},
	[ROCE_WRITE_LAST] = {WRITE | ROCE_IS_LAST, 0},
	[ROCE_WRITE_LAST_IMMEDIATE] = {WRITE | ROCE_IS_LAST | ROCE_IS_UNSUPPORTED, IMMEDIATE},
	[ROCE_WRITE_ONLY] = {WRITE | ONLY | ROCE_HAS_RETH, RETH},
	[ROCE_WRITE_ONLY_IMMEDIATE] = {WRITE | ONLY | ROCE_HAS_RETH | ROCE_IS_UNSUPPORTED,
				       RETH + IMMEDIATE},
	[ROCE_READ_REQUEST] = {ROCE_IS_REQUEST | ROCE_IS_READ | ONLY | ROCE_HAS_RETH, RETH},
	[ROCE_READ_RESPONSE_FIRST] = {READ_RESPONSE | ROCE_IS_FIRST | ROCE_HAS_AETH, AETH},
	[ROCE_READ_RESPONSE_MIDDLE] = {READ_RESPONSE, 0},
	[ROCE_READ_RESPONSE_LAST] = {READ_RESPONSE | ROCE_IS_LAST | ROCE_HAS_AETH, AETH},
	[ROCE_READ_RESPONSE_ONLY] = {READ_RESPONSE | ONLY | ROCE_HAS_AETH, AETH},
	[ROCE_ACKNOWLEDGE] = {ROCE_IS_RESPONSE | ONLY | ROCE_HAS_AETH, AETH},
	[ROCE_ATOMIC_ACKNOWLEDGE] = {ROCE_IS_RESPONSE | ONLY | ROCE_HAS_AETH | ROCE_IS_UNSUPPORTED,
				     AETH + ATOMIC_RESULT},
	[ROCE_COMPARE_SWAP] = {ROCE_IS_REQUEST | ONLY | ROCE_IS_UNSUPPORTED, ATOMIC_REQUEST},
	[ROCE_FETCH_ADD] = {ROCE_IS_REQUEST | ONLY | ROCE_IS_UNSUPPORTED, ATOMIC_REQUEST},
	[ROCE_SEND_LAST_INVALIDATE] = {SEND | ROCE_IS_LAST | ROCE_IS_UNSUPPORTED, IMMEDIATE},
	[ROCE_SEND_ONLY_INVALIDATE] = {SEND | ONLY | ROCE_IS_UNSUPPORTED, IMMEDIATE},
	[ROCE_DATAGRAM] = {ONLY | ROCE_HAS_DETH | ROCE_HAS_PAYLOAD, sizeof(struct roce_deth)},
	[ROCE_CNP] = {ONLY, ROCE_CNP_RESERVED_SIZE},
};

static inline bool
refuse(enum roce_counter *reason, enum roce_counter why)
{
	*reason = why;
	return false;
}

bool
roce_ip_check(const uint8_t *ip, size_t size, bool checksum_is_good, enum roce_counter *reason)
{
	const struct ip_header *header = (const struct ip_header *)ip;

	if (unlikely(size < sizeof(*header)))
		return refuse(reason, ROCE_COUNT_DROP_TRUNCATED);
	if (unlikely(header->version_and_size != IP_VERSION_AND_SIZE))
		return refuse(reason, ROCE_COUNT_DROP_IP_HEADER);
	if (unlikely(!checksum_is_good && ip_header_sum(header) != UINT16_MAX))
		return refuse(reason, ROCE_COUNT_DROP_CHECKSUM);
	if (unlikely(rte_be_to_cpu_16(header->length) > size))
		return refuse(reason, ROCE_COUNT_DROP_TRUNCATED);
	if (unlikely(header->fragment & RTE_BE16(IP_FRAGMENT_MASK)))
		return refuse(reason, ROCE_COUNT_DROP_FRAGMENT);
	if (unlikely(!ip_is_unicast(header->source)))
		return refuse(reason, ROCE_COUNT_DROP_IP_HEADER);
	return true;
}

/* UDP's checksum is not looked at: senders leave it out, and the ICRC covers as much. */
bool
roce_udp_parse(const uint8_t *ip, struct roce_packet *packet, enum roce_counter *reason)
{
	const struct roce_headers *headers = (const struct roce_headers *)ip;
	uint32_t size = rte_be_to_cpu_16(headers->ip.length);
	struct roce_opcode_info info;
	uint32_t overhead;

	if (unlikely(size < sizeof(*headers) + ROCE_ICRC_SIZE))
		return refuse(reason, ROCE_COUNT_DROP_TRUNCATED);
	if (unlikely(headers->ip.protocol != IPPROTO_UDP ||
		     headers->destination_port != RTE_BE16(ROCE_UDP_PORT)))
		return refuse(reason, ROCE_COUNT_DROP_FOREIGN);
	if (unlikely(rte_be_to_cpu_16(headers->udp_length) != size - sizeof(headers->ip) ||
		     size % 4 != 0))
		return refuse(reason, ROCE_COUNT_DROP_LENGTH);
	size -= ROCE_ICRC_SIZE;
	packet->head_crc = icrc_of_head(ip);
	if (unlikely(!icrc_is_right(packet->head_crc, ip, size)))
		return refuse(reason, ROCE_COUNT_DROP_ICRC);

	if (unlikely(headers->bth.flags & ROCE_BTH_VERSION_MASK))
		return refuse(reason, ROCE_COUNT_DROP_VERSION);
	if (unlikely((rte_be_to_cpu_16(headers->bth.pkey) | PKEY_FULL_MEMBER) != ROCE_DEFAULT_PKEY))
		return refuse(reason, ROCE_COUNT_DROP_PKEY);
	info = roce_opcodes[headers->bth.opcode];
	if (unlikely(info.traits == 0))
		return refuse(reason, ROCE_COUNT_DROP_OPCODE);
	overhead = sizeof(*headers) + info.extension_size +
		   ((headers->bth.flags >> ROCE_BTH_PAD_SHIFT) & 3);
	if (unlikely(size < overhead))
		return refuse(reason, ROCE_COUNT_DROP_TRUNCATED);
	if (unlikely(size - overhead > (info.traits & ROCE_HAS_PAYLOAD ? ROCE_MAX_MTU : 0)))
		return refuse(reason, ROCE_COUNT_DROP_LENGTH);

	packet->length = size - overhead;
	packet->dest_qp = rte_be_to_cpu_32(headers->bth.qp) & ROCE_QP_MASK;
	packet->source_ip = headers->ip.source;
	packet->traits = info.traits;
	packet->opcode = headers->bth.opcode;
	packet->congested = (headers->ip.type_of_service & IP_ECN_MASK) == IP_ECN_CONGESTED;
	packet->twins = 0;
	parse_after_head(ip, info, packet);
	return true;
}
