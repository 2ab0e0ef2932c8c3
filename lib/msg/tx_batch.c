/* SPDX-License-Identifier: BSD-3-Clause */
/* Copies small messages that wait together into the payload of one frame. */
#include "msg/tx.h"
#include "util/copy.h"

static __rte_noinline void
copy_chain(uint8_t *to, const struct rte_mbuf *msg)
{
	for (; msg != NULL; msg = msg->next) {
		memcpy(to, rte_pktmbuf_mtod(msg, void *), msg->data_len);
		to += msg->data_len;
	}
}

/* Returns how many of the waiting messages fit one batch, and its size. */
static inline uint32_t
measure_batch(const struct rdmsg_worker *w, const struct conn *c, uint32_t most, uint32_t *size)
{
	struct rte_mbuf *const *ring = c->tx.ring;
	const uint32_t mask = w->tx_ring_mask, longest = w->limits.coalesce;
	uint32_t at = c->tx.next, room = c->tx.fragment_size;

#pragma GCC unroll 4
	for (const uint32_t end = at + most; at != end; at++) {
		uint32_t length = ring[at & mask]->pkt_len;

		if (unlikely(length > longest || length + sizeof(rte_le16_t) > room))
			break;
		room -= length + sizeof(rte_le16_t);
	}
	*size = c->tx.fragment_size - room;
	return at - c->tx.next;
}

/* A function of its own, so that its loop has all the registers. */
static __rte_noinline void
fill_batch(rte_le16_t *lengths, struct rte_mbuf *const *ring, uint32_t mask, uint32_t next,
	   uint32_t count)
{
	const rte_le16_t *end = lengths + count;
	uint8_t *at = (uint8_t *)(lengths + count);

	for (; lengths != end; lengths++) {
		const struct rte_mbuf *msg = ring[next++ & mask];
		size_t length = msg->pkt_len;

		if (likely(msg->data_len == length))
			rdmsg_copy_short(at, rte_pktmbuf_mtod(msg, const uint8_t *), length);
		else
			copy_chain(at, msg);
		*lengths = rte_cpu_to_le_16(length);
		at += length;
	}
}

/* Messages of one length need no table. Returns how many it has packed: all that fit, or none. */
static inline uint32_t
fill_even_batch(const struct rdmsg_worker *w, const struct conn *c, uint8_t *at, uint32_t most,
		uint32_t length)
{
	struct rte_mbuf *const *ring = c->tx.ring;
	const uint32_t mask = w->tx_ring_mask;
	uint32_t next = c->tx.next;
	uint32_t count = most * length <= c->tx.fragment_size ? most : c->tx.fragment_size / length;

	if (count < 2 || ring[(next + count - 1) & mask]->pkt_len != length)
		return 0;
	for (const uint32_t end = next + count; next != end; next++, at += length) {
		const struct rte_mbuf *msg = ring[next & mask];

		if (unlikely(msg->pkt_len != length || msg->data_len != length))
			return 0;
		rdmsg_copy_short(at, rte_pktmbuf_mtod(msg, const uint8_t *), length);
	}
	return count;
}

struct tx_batch
tx_batch_pack(const struct rdmsg_worker *w, const struct conn *c, uint8_t *payload, uint32_t most)
{
	uint32_t length = c->tx.ring[c->tx.next & w->tx_ring_mask]->pkt_len;
	struct tx_batch batch = {0};

	most = RTE_MIN(most, (uint32_t)UINT8_MAX);
	if (length > 0 && (batch.count = fill_even_batch(w, c, payload, most, length)) > 0)
		return (struct tx_batch){batch.count, batch.count * length, length};
	batch.count = measure_batch(w, c, most, &batch.size);
	if (batch.count < 2)
		return (struct tx_batch){0};
	fill_batch((rte_le16_t *)payload, c->tx.ring, w->tx_ring_mask, c->tx.next, batch.count);
	return batch;
}
