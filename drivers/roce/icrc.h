/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The invariant CRC, which covers a packet less the fields that switches may change.
 *
 * A packet's head is its headers up to the PSN. It holds all of those fields, and is mostly the
 * same as the last one with that opcode, so wires remember its CRC. That matters because a
 * processor stalls when the CRC's wide loads meet bytes that it has only just stored, such as a
 * masked copy, for longer than the CRC of a short packet takes.
 */
#ifndef RDMSG_ROCE_ICRC_H
#define RDMSG_ROCE_ICRC_H

#include <isa-l/crc.h>

#include "headers.h"

#define ICRC_HEAD_SIZE offsetof(struct roce_headers, bth.psn)

static inline uint32_t
icrc_of_head(const uint8_t *ip)
{
	/* The CRC of eight bytes of ones, which stand for InfiniBand's local route header. */
	const uint32_t lead = 0x2144df1c;
	struct roce_headers masked = *(const struct roce_headers *)ip;

	masked.ip.type_of_service = UINT8_MAX;
	masked.ip.time_to_live = UINT8_MAX;
	masked.ip.checksum = UINT16_MAX;
	masked.udp_checksum = UINT16_MAX;
	masked.bth.qp |= RTE_BE32(~ROCE_QP_MASK);
	return crc32_gzip_refl(lead, (const uint8_t *)&masked, ICRC_HEAD_SIZE);
}

/* The size leaves out the ICRC, which is little-endian. */
static inline uint32_t
icrc_after_head(uint32_t head_crc, const uint8_t *ip, size_t size)
{
	return crc32_gzip_refl(head_crc, ip + ICRC_HEAD_SIZE, size - ICRC_HEAD_SIZE);
}

#endif
