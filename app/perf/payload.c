/* SPDX-License-Identifier: BSD-3-Clause */
/* Messages as mbuf chains: making them, and the pattern that --verify writes and checks. */
#include <string.h>

#include <rte_byteorder.h>

#include "perf/payload.h"

#define ODD_MULTIPLIER UINT64_C(0x9e3779b97f4a7c15)
#define PIECE_WORDS 128

struct rte_mbuf *
payload_alloc(struct rte_mempool *pool, uint32_t size)
{
	struct rte_mbuf *head = rte_pktmbuf_alloc(pool), *tail = head;
	uint32_t left = size;

	while (tail != NULL) {
		tail->data_len = RTE_MIN(left, rte_pktmbuf_tailroom(tail));
		left -= tail->data_len;
		if (left == 0) {
			head->pkt_len = size;
			return head;
		}
		tail->next = rte_pktmbuf_alloc(pool);
		tail = tail->next;
		head->nb_segs += tail != NULL;
	}
	rte_pktmbuf_free(head);
	return NULL;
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

static bool
apply_pattern(const struct rte_mbuf *segment, uint64_t key, bool write)
{
	for (uint32_t offset = 0; segment != NULL; segment = segment->next) {
		if (!apply_to_bytes(rte_pktmbuf_mtod(segment, char *), segment->data_len, key,
				    offset, write))
			return false;
		offset += segment->data_len;
	}
	return true;
}

void
payload_fill_bytes(void *bytes, uint32_t size, uint64_t key)
{
	apply_to_bytes(bytes, size, key, 0, true);
}

bool
payload_bytes_match(const void *bytes, uint32_t size, uint64_t key, uint32_t offset)
{
	return apply_to_bytes((char *)bytes, size, key, offset, false);
}

void
payload_fill(struct rte_mbuf *message, uint64_t key)
{
	apply_pattern(message, key, true);
}

bool
payload_matches(const struct rte_mbuf *message, uint64_t key)
{
	uint64_t length = message->data_len;

	for (const struct rte_mbuf *segment = message->next; segment != NULL;
	     segment = segment->next)
		length += segment->data_len;
	return length == message->pkt_len && apply_pattern(message, key, false);
}
