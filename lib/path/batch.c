/* SPDX-License-Identifier: BSD-3-Clause */
/* Copies small messages into a batch, and out of it. */
#include "path/batch.h"
#include "path/path.h"
#include "util/copy.h"

/* Returns how many of the messages fit behind a table, and their size with it. */
static inline uint32_t
measure(struct rte_mbuf *const *msgs, uint32_t n, uint32_t longest, uint32_t room, uint32_t *size)
{
	uint32_t left = room;
	size_t i;

#pragma GCC unroll 4
	for (i = 0; i < n; i++) {
		uint32_t length = msgs[i]->pkt_len;

		if (unlikely(length > longest || length + sizeof(rte_le16_t) > left))
			break;
		left -= length + sizeof(rte_le16_t);
	}
	*size = room - left;
	return i;
}

/* A function of its own, so that its loop has all the registers. */
static __rte_noinline void
fill_with_table(rte_le16_t *lengths, struct rte_mbuf *const *msgs, size_t count)
{
	uint8_t *at = (uint8_t *)(lengths + count);

	for (size_t i = 0; i < count; i++) {
		const struct rte_mbuf *msg = msgs[i];
		size_t length = msg->pkt_len;

		if (likely(msg->data_len == length))
			rdmsg_copy_short(at, rte_pktmbuf_mtod(msg, const uint8_t *), length);
		else
			cursor_read(&(struct cursor){msg}, at, length);
		lengths[i] = rte_cpu_to_le_16(length);
		at += length;
	}
}

/* Returns how many it has packed: all that fit, or none if they differ in length. */
static inline uint32_t
fill_evenly(uint8_t *at, uint32_t room, struct rte_mbuf *const *msgs, uint32_t n, uint32_t length)
{
	uint32_t count = n * length <= room ? n : room / length;

	if (count < 2 || msgs[count - 1]->pkt_len != length)
		return 0;
	for (struct rte_mbuf *const *end = msgs + count; msgs != end; msgs++, at += length) {
		const struct rte_mbuf *msg = *msgs;

		if (unlikely(msg->pkt_len != length || msg->data_len != length))
			return 0;
		rdmsg_copy_short(at, rte_pktmbuf_mtod(msg, const uint8_t *), length);
	}
	return count;
}

struct batch
batch_pack(uint8_t *to, uint32_t room, struct rte_mbuf *const *msgs, uint32_t n, uint32_t longest)
{
	uint32_t length = msgs[0]->pkt_len;
	struct batch batch = {0};

	n = RTE_MIN(n, (uint32_t)BATCH_MAX_COUNT);
	if (length > 0 && (batch.count = fill_evenly(to, room, msgs, n, length)) > 0)
		return (struct batch){batch.count, batch.count * length, length};
	batch.count = measure(msgs, n, longest, room, &batch.size);
	if (batch.count < 2)
		return (struct batch){0};
	fill_with_table((rte_le16_t *)to, msgs, batch.count);
	return batch;
}

const uint8_t *
batch_unpack(struct rte_mbuf *const *msgs, size_t n, const uint8_t *lengths, size_t even_length,
	     const uint8_t *from, mbuf_rearm rearm, uint64_t handle)
{
	const size_t field = rdmsg_conn_dynfield_offset;

	for (size_t i = 0; i < n; i++) {
		struct rte_mbuf *msg = msgs[i];
		size_t length = even_length != 0 ? even_length : wire_batch_length(lengths, i);

		rdmsg_copy_short(buffer_payload(msg), from, length);
		buffer_set_length(msg, rearm, length);
		*RTE_MBUF_DYNFIELD(msg, field, rdmsg_conn_t *) = handle;
		from += length;
	}
	return from;
}
