/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The invariant CRC, which covers a packet less the fields that switches may change.
 *
 * A processor stalls when the CRC's wide loads meet bytes that it has only just stored, and that
 * costs more than the CRC of a short packet. So the masked copy of the headers is rarely made: up
 * to the PSN they tend to be those of the last packet with that opcode, whose CRC is remembered.
 */
#ifndef RDMSG_ROCE_ICRC_H
#define RDMSG_ROCE_ICRC_H

#include <isa-l/crc.h>
#include <rte_branch_prediction.h>

#include "headers.h"

#define ICRC_HEAD_WORDS (sizeof(struct roce_headers) / sizeof(uint64_t))
#define ICRC_HEAD_SIZE offsetof(struct roce_headers, bth.psn)
#define ICRC_MEMO_OPCODES 32

/* Starts as zeros, which no masked headers are. */
struct icrc_head {
	uint64_t masked[ICRC_HEAD_WORDS];
	uint32_t crc;
};

struct icrc_memo {
	struct icrc_head heads[ICRC_MEMO_OPCODES];
};

static const union {
	struct roce_headers headers;
	uint64_t words[ICRC_HEAD_WORDS];
} icrc_mask = {{
	.ip.type_of_service = UINT8_MAX,
	.ip.time_to_live = UINT8_MAX,
	.ip.checksum = UINT16_MAX,
	.udp_checksum = UINT16_MAX,
	.bth.qp = RTE_BE32(~ROCE_QP_MASK),
	.bth.psn = UINT32_MAX, /* covered, but with the rest of the packet */
}};

static inline uint64_t
icrc_masked_word(const uint8_t *ip, unsigned int index)
{
	uint64_t word;

	memcpy(&word, ip + index * sizeof(word), sizeof(word));
	return word | icrc_mask.words[index];
}

void roce_icrc_learn(struct icrc_head *head, const uint8_t *ip);

/* As roce_icrc(). */
static inline uint32_t
icrc_with_memo(struct icrc_memo *memo, const uint8_t *ip, size_t size)
{
	struct icrc_head *head =
		&memo->heads[((const struct roce_headers *)ip)->bth.opcode % ICRC_MEMO_OPCODES];
	uint64_t difference = 0;

	for (unsigned int i = 0; i < ICRC_HEAD_WORDS; i++)
		difference |= icrc_masked_word(ip, i) ^ head->masked[i];
	if (unlikely(difference != 0))
		roce_icrc_learn(head, ip);
	return crc32_gzip_refl(head->crc, ip + ICRC_HEAD_SIZE, size - ICRC_HEAD_SIZE);
}

#endif
