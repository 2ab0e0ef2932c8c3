/* SPDX-License-Identifier: BSD-3-Clause */
/* Computes lengths and sums without the driver's help, so that it is not its own referee. */
#include <string.h>

#include <isa-l/crc.h>
#include <rte_ip.h>
#include <rte_udp.h>

#include "mend.h"
#include "roce/packet.h"

struct headers {
	struct rte_ipv4_hdr ip;
	struct rte_udp_hdr udp;
	struct roce_bth bth;
} __attribute__((packed));

static rte_le32_t
icrc_of(const uint8_t *ip, size_t size)
{
	const uint64_t no_route_header = UINT64_MAX;
	struct headers masked;
	uint32_t crc;

	memcpy(&masked, ip, sizeof(masked));
	masked.ip.type_of_service = UINT8_MAX;
	masked.ip.time_to_live = UINT8_MAX;
	masked.ip.hdr_checksum = UINT16_MAX;
	masked.udp.dgram_cksum = UINT16_MAX;
	masked.bth.qp |= RTE_BE32(~ROCE_QP_MASK);
	crc = crc32_gzip_refl(0, (const uint8_t *)&no_route_header, sizeof(no_route_header));
	crc = crc32_gzip_refl(crc, (const uint8_t *)&masked, sizeof(masked));
	return rte_cpu_to_le_32(crc32_gzip_refl(crc, ip + sizeof(masked), size - sizeof(masked)));
}

void
mend_packet(uint8_t *ip, size_t size, unsigned int what)
{
	struct headers headers;
	rte_le32_t icrc;

	if (size < sizeof(headers))
		return;
	memcpy(&headers, ip, sizeof(headers));
	if (what & MEND_LENGTHS) {
		headers.ip.total_length = rte_cpu_to_be_16(size);
		headers.udp.dgram_len = rte_cpu_to_be_16(size - sizeof(headers.ip));
	}
	if (what & MEND_CHECKSUM) {
		headers.ip.hdr_checksum = 0;
		headers.ip.hdr_checksum = ~rte_raw_cksum(&headers, sizeof(headers.ip));
	}
	memcpy(ip, &headers, sizeof(headers));
	if (!(what & MEND_ICRC) || size < sizeof(headers) + sizeof(icrc))
		return;
	icrc = icrc_of(ip, size - sizeof(icrc));
	memcpy(ip + size - sizeof(icrc), &icrc, sizeof(icrc));
}
