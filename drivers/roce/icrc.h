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

/* The most bytes after the head that roce_icrc_short() takes: 0 if the processor cannot run it. */
extern size_t roce_icrc_short_limit;
/* Goes on over the words that follow a head. For a few, ISA-L takes twice as long. */
uint32_t roce_icrc_short(uint32_t head_crc, const uint8_t *bytes, size_t length);

/* The size is a multiple of 4, and leaves out the ICRC, which is little-endian. */
static inline uint32_t
icrc_after_head(uint32_t head_crc, const uint8_t *ip, size_t size)
{
#ifdef RTE_ARCH_X86_64
	if (size - ICRC_HEAD_SIZE <= roce_icrc_short_limit)
		return roce_icrc_short(head_crc, ip + ICRC_HEAD_SIZE, size - ICRC_HEAD_SIZE);
#endif
	return crc32_gzip_refl(head_crc, ip + ICRC_HEAD_SIZE, size - ICRC_HEAD_SIZE);
}

static inline bool
icrc_is_right(uint32_t head_crc, const uint8_t *ip, size_t size)
{
	rte_le32_t icrc;

	memcpy(&icrc, ip + size, sizeof(icrc));
	return rte_le_to_cpu_32(icrc) == icrc_after_head(head_crc, ip, size);
}

/* A CRC is linear, so each byte of the IP id flips the same bits of it in any head. */
extern uint32_t roce_icrc_id_terms[sizeof(rte_be16_t)][UINT8_MAX + 1];

/* The CRC of a head that differs from a known one in these bits of the IP id. */
static inline uint32_t
icrc_change_id(uint32_t head_crc, rte_be16_t flipped)
{
	return head_crc ^ roce_icrc_id_terms[0][flipped & UINT8_MAX] ^
	       roce_icrc_id_terms[1][flipped >> 8];
}

#endif
