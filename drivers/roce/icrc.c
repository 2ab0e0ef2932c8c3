/* SPDX-License-Identifier: BSD-3-Clause */
/* The invariant CRC where ISA-L is slow: for a change of the IP id, and of short packets. */
#include <rte_cpuflags.h>

#include "icrc.h"

uint32_t roce_icrc_id_terms[sizeof(rte_be16_t)][UINT8_MAX + 1];

RTE_INIT(fill_id_terms)
{
	struct roce_headers headers = {0};
	const uint32_t plain = icrc_of_head((const uint8_t *)&headers);

	for (unsigned int byte = 0; byte < sizeof(rte_be16_t); byte++) {
		for (unsigned int value = 0; value <= UINT8_MAX; value++) {
			headers.ip.id = value << 8 * byte;
			roce_icrc_id_terms[byte][value] =
				icrc_of_head((const uint8_t *)&headers) ^ plain;
		}
	}
}

#ifdef RTE_ARCH_X86_64
/*
 * The CRC is the packet times x^32, modulo P. Each 8 bytes are multiplied by the power of x that
 * their distance from the end calls for, so that no product waits for another, and Barrett's method
 * reduces the sum. As in the packet, the lowest bit of a number has its highest power.
 */
#define POLYNOMIAL UINT64_C(0x1db710641)
#define RECIPROCAL UINT64_C(0xb4e5b025f7011641) /* x^96 / P, less its last term */
#define BLOCK 32
#define MAX_BLOCKS 16

typedef uint32_t block __attribute__((vector_size(BLOCK), aligned(1), may_alias));
typedef uint32_t half_block __attribute__((vector_size(BLOCK / 2)));

/* In each 16 bytes, the carry-less product of the first (0x00) or the second (0x11) halves. */
#define MULTIPLY(a, b, halves) \
	__extension__({ \
		__typeof__(a) product; \
		__asm__("vpclmulqdq %3, %2, %1, %0" \
			: "=x"(product) \
			: "x"(a), "x"(b), "i"(halves)); \
		product; \
	})

size_t roce_icrc_short_limit;
/* For the longest packet. A shorter one takes the end. */
static uint64_t powers[MAX_BLOCKS * BLOCK / sizeof(uint64_t)] __rte_cache_aligned;

RTE_INIT(fill_powers)
{
	uint64_t power = POLYNOMIAL >> 1; /* x^32 modulo P */

	for (size_t i = RTE_DIM(powers); i-- > 0;) {
		powers[i] = power << 1;
		for (unsigned int bit = 0; bit < 64; bit++)
			power = (power & 1 ? power ^ POLYNOMIAL : power) >> 1;
	}
	if (rte_cpu_get_flag_enabled(RTE_CPUFLAG_OSXSAVE) > 0 &&
	    rte_cpu_get_flag_enabled(RTE_CPUFLAG_AVX2) > 0 &&
	    rte_cpu_get_flag_enabled(RTE_CPUFLAG_VPCLMULQDQ) > 0)
		roce_icrc_short_limit = sizeof(powers);
}

/* With the default tuning, gcc splits each load in two. */
__attribute__((target("avx2,tune=skylake"))) uint32_t
roce_icrc_short(uint32_t head_crc, const uint8_t *bytes, size_t length)
{
	/* The blocks end with the packet, so the first starts in the head, which these cut off. */
	static const int32_t from_start[] = {0,	 0,  0,	 0,  0,	 0,  0,	 0,
					     -1, -1, -1, -1, -1, -1, -1, -1};
	static const int32_t at_start[RTE_DIM(from_start)] = {[BLOCK / sizeof(int32_t)] = -1};
	static const half_block reciprocal = {(uint32_t)RECIPROCAL, RECIPROCAL >> 32};
	static const half_block polynomial = {(uint32_t)POLYNOMIAL, POLYNOMIAL >> 32};
	const size_t excess = -length % BLOCK;
	const uint8_t *end = bytes + length, *powers_end = (const uint8_t *)powers + sizeof(powers);
	ptrdiff_t at = -(ptrdiff_t)(length + excess);
	block data = *(const block *)(end + at), sum = {0};
	half_block total, quotient;

	data &= *(const block *)((const uint8_t *)from_start + BLOCK - excess);
	data ^= *(const block *)((const uint8_t *)at_start + BLOCK - excess) & ~head_crc;
	for (;;) {
		const block power = *(const block *)(powers_end + at);

		sum ^= MULTIPLY(data, power, 0x00) ^ MULTIPLY(data, power, 0x11);
		at += BLOCK;
		if (at == 0)
			break;
		data = *(const block *)(end + at);
	}
	__asm__("vextracti128 $1, %1, %0; vpxor %x1, %0, %0" : "=&x"(total) : "x"(sum));
	quotient = MULTIPLY(total, reciprocal, 0x00);
	return ~(total ^ MULTIPLY(quotient, polynomial, 0x00))[2];
}
#endif
