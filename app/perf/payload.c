/* SPDX-License-Identifier: BSD-3-Clause */
/* Messages as mbuf chains: making them, and writing and checking their bytes. */
#include <string.h>

#include <rte_byteorder.h>

#include "perf/payload.h"
#include "util/chain.h"

#define ODD_MULTIPLIER UINT64_C(0x9e3779b97f4a7c15)
#define INVERSE_OF_JOB_MULTIPLIER UINT64_C(0xf1de83e19937733d)
#define PIECE_WORDS 128

struct rte_mbuf *
payload_alloc(struct rte_mempool *pool, uint32_t size)
{
	return rdmsg_chain_alloc(pool, size,
				 rte_pktmbuf_data_room_size(pool) - RTE_PKTMBUF_HEADROOM);
}

struct rte_mbuf *
payload_from_bytes(struct rte_mempool *pool, const void *bytes, uint32_t size)
{
	struct rte_mbuf *message = payload_alloc(pool, size);
	const char *from = bytes;

	for (struct rte_mbuf *segment = message; segment != NULL; segment = segment->next) {
		memcpy(rte_pktmbuf_mtod(segment, void *), from, segment->data_len);
		from += segment->data_len;
	}
	return message;
}

bool
payload_to_bytes(const struct rte_mbuf *message, void *bytes, uint32_t size)
{
	char *to = bytes;

	if (message->pkt_len > size)
		return false;
	for (; message != NULL; message = message->next) {
		memcpy(to, rte_pktmbuf_mtod(message, const void *), message->data_len);
		to += message->data_len;
	}
	return true;
}

uint64_t
payload_summed_key(const struct rte_mbuf *message)
{
	uint32_t length = RTE_MIN(message->pkt_len, (uint32_t)JOB_WORD);
	uint64_t copy, word = 0;

	if (length > 0)
		memcpy(&word, rte_pktmbuf_read(message, 0, length, &copy), length);
	return word * INVERSE_OF_JOB_MULTIPLIER;
}

/* Makes the pattern from `offset` on, for up to *length bytes, and says how many it made. */
static const void *
pattern_piece(uint64_t key, uint32_t offset, uint32_t *length, rte_le64_t words[PIECE_WORDS])
{
	uint32_t skipped = offset % sizeof(uint64_t);
	uint64_t state = key * ODD_MULTIPLIER;

	*length = RTE_MIN(*length, (uint32_t)(PIECE_WORDS * sizeof(uint64_t)) - skipped);
	state = (state ^ state >> 29) + offset / sizeof(uint64_t);
	for (uint32_t i = 0; i * sizeof(uint64_t) < skipped + *length; i++) {
		uint64_t word = (state + i) * ODD_MULTIPLIER;

		words[i] = rte_cpu_to_le_64(word ^ word >> 32);
	}
	return (const char *)words + skipped;
}

static bool
apply_to_bytes(char *bytes, uint32_t size, uint64_t key, uint32_t offset, bool write)
{
	rte_le64_t words[PIECE_WORDS];

	for (uint32_t at = 0, length; at < size; at += length) {
		const void *piece;

		length = size - at;
		piece = pattern_piece(key, offset + at, &length, words);
		if (write)
			memcpy(bytes + at, piece, length);
		else if (memcmp(bytes + at, piece, length) != 0)
			return false;
	}
	return true;
}

void
pattern_fill(void *bytes, uint32_t length, uint64_t key, uint32_t offset)
{
	apply_to_bytes(bytes, length, key, offset, true);
}

bool
pattern_matches(const void *bytes, uint32_t length, uint64_t key, uint32_t offset)
{
	return apply_to_bytes((char *)bytes, length, key, offset, false);
}

bool
payload_bytes_match(enum payload payload, const void *bytes, uint32_t size, uint64_t key)
{
	if (payload == PAYLOAD_SUMMED)
		return job_sum(bytes, size, 0) == job_expected_sum(size, key);
	return payload == PAYLOAD_UNTOUCHED || pattern_matches(bytes, size, key, 0);
}
