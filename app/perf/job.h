/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The benchmark's job: the sender writes every byte, and the receiver adds them all up and checks
 * the sum. rdmsg-perf and the programs in peers/ share this code. Its vectors are spelt out, so
 * that the compiler's choice of instruction set favours neither.
 *
 * A payload is 64-bit words that count up from a value given by its key. It may lie in pieces of
 * any length: `offset` is a piece's place in the whole, and the pieces' sums add up.
 */
#ifndef RDMSG_PERF_JOB_H
#define RDMSG_PERF_JOB_H

#include <stddef.h>
#include <stdint.h>

#define JOB_WORD 8
#define JOB_BLOCK 64
#define JOB_LEAST_MIXED 16

typedef uint64_t job_word __attribute__((aligned(1), may_alias));
typedef uint64_t job_pair __attribute__((vector_size(16), aligned(1), may_alias));

static inline uint64_t
job_word_at(uint64_t key, size_t offset)
{
	return key * UINT64_C(0x9e3779b97f4a7c15) + offset / JOB_WORD;
}

static inline unsigned int
job_shift(size_t offset)
{
	return 8 * (offset % JOB_WORD);
}

static inline void
job_fill(void *piece, size_t length, uint64_t key, size_t offset)
{
	uint8_t *at = piece;
	uint64_t word;

	for (; length > 0 && offset % JOB_WORD != 0; length--, offset++)
		*at++ = job_word_at(key, offset) >> job_shift(offset);
	word = job_word_at(key, offset);
	for (job_pair pair = {word, word + 1}; length >= JOB_BLOCK; length -= JOB_BLOCK) {
		job_pair *block = (job_pair *)at;

		block[0] = pair;
		block[1] = pair + 2;
		block[2] = pair + 4;
		block[3] = pair + 6;
		pair += JOB_BLOCK / JOB_WORD;
		word += JOB_BLOCK / JOB_WORD;
		at += JOB_BLOCK;
	}
	for (; length >= JOB_WORD; length -= JOB_WORD, at += JOB_WORD)
		*(job_word *)at = word++;
	for (; length > 0; length--, word >>= 8)
		*at++ = word;
}

static inline uint64_t
job_sum(const void *piece, size_t length, size_t offset)
{
	const uint8_t *at = piece;
	job_pair low = {0}, high = {0};
	uint64_t sum = 0;

	for (; length > 0 && offset % JOB_WORD != 0; length--)
		sum += (uint64_t)*at++ << job_shift(offset++);
	for (; length >= JOB_BLOCK; length -= JOB_BLOCK, at += JOB_BLOCK) {
		const job_pair *block = (const job_pair *)at;

		low += block[0] + block[1];
		high += block[2] + block[3];
	}
	for (; length >= JOB_WORD; length -= JOB_WORD, at += JOB_WORD)
		sum += *(const job_word *)at;
	for (size_t i = 0; i < length; i++)
		sum += (uint64_t)at[i] << job_shift(i);
	low += high;
	return sum + low[0] + low[1];
}

/* Mixed sizes are below `most`, and each doubling from JOB_LEAST_MIXED on is as likely as any. */
static inline uint32_t
job_mixed_size(uint32_t most, uint64_t key)
{
	uint32_t doublings = __builtin_clz(JOB_LEAST_MIXED) - __builtin_clz(most), least;
	uint64_t random = job_word_at(key, 0);

	random = (random ^ random >> 32) * UINT64_C(0xd6e8feb86659fd93);
	least = most >> (1 + ((random >> 48) * doublings >> 16));
	return least + ((random >> 16 & UINT32_MAX) * least >> 32);
}

/* What a whole payload adds up to. */
static inline uint64_t
job_expected_sum(size_t size, uint64_t key)
{
	uint64_t words = size / JOB_WORD, tail_mask = (UINT64_C(1) << job_shift(size)) - 1;

	return words * job_word_at(key, 0) + words * (words - 1) / 2 +
	       (job_word_at(key, size) & tail_mask);
}

#endif
