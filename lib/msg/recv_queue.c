/* SPDX-License-Identifier: BSD-3-Clause */
/* Keeps receive queues stocked with mbufs, and records which slot holds which. */
#include "msg/rx.h"
#include "util/mbufs.h"

#define REFILL_BATCH 64

_Static_assert(RTE_PKTMBUF_HEADROOM >= sizeof(struct wire_header),
	       "the header lands in the headroom");

#define AFTER(first, second) (offsetof(struct rte_mbuf, second) - offsetof(struct rte_mbuf, first))
_Static_assert(AFTER(data_off, ol_flags) == 8 && AFTER(data_len, vlan_tci) == 2,
	       "buffer_set_length() sets neighbours with one store");

mbuf_rearm
recv_stock_rearm(struct rte_mempool *pool)
{
	bool pinned = rdmsg_pool_is_pinned(pool);
	struct rte_mbuf fresh = {
		.data_off = RTE_PKTMBUF_HEADROOM,
		.refcnt = 1,
		.nb_segs = 1,
		.port = RTE_MBUF_PORT_INVALID,
		.ol_flags = pinned ? RTE_MBUF_F_EXTERNAL : 0,
	};
	mbuf_rearm rearm;

	memcpy(&rearm, RTE_PTR_ADD(&fresh, offsetof(struct rte_mbuf, data_off)), sizeof(rearm));
	return rearm;
}

/* Spares come first, since they are warm and the pool may be empty. */
static uint32_t
take_mbufs(struct rdmsg_worker *w, struct rte_mbuf **mbufs, uint32_t n)
{
	struct recv_stock *stock = &w->stock;
	uint32_t spares = RTE_MIN(n, stock->spare_count - stock->spares_reserved);

	if (spares > 0) {
		stock->spare_count -= spares;
		memcpy(mbufs, &stock->spares[stock->spare_count],
		       spares * sizeof(struct rte_mbuf *));
		return spares;
	}
	while (n > 0 && rte_mempool_get_bulk(stock->pool, (void **)mbufs, n) != 0)
		n /= 2;
	COUNT(w, stalls_pool, n == 0);
	return n;
}

static void
free_slot(struct recv_stock *stock, uint32_t index)
{
	rte_mbuf_raw_free(stock->slots[index].mbuf);
	stock->slots[index].mbuf = NULL;
	stock->free_slots[stock->free_count++] = index;
}

_Static_assert((WR_KIND_RECV & 1) == 0, "the kind's lowest bit takes the generation's carry");

static inline uint64_t
wr_next_generation(uint64_t wr_id)
{
	return (wr_id + (1 << WR_SLOT_BITS)) & ~(UINT64_C(1) << WR_KIND_SHIFT);
}

static bool
post_mbufs(struct rdmsg_worker *w, struct recv_queue *queue, struct rte_mbuf **mbufs, uint32_t n)
{
	struct recv_stock *stock = &w->stock;
	uint32_t length = sizeof(struct wire_header) + w->limits.buffer_size;
	const uint32_t *indexes = &stock->free_slots[stock->free_count -= n];
	struct recv_slot *slots = stock->slots;
	struct rdmsg_recv_wr wrs[REFILL_BATCH];
	const struct rdmsg_sge like = {0, length, stock->lkey};
	unsigned int posted = 0;
	int rc;

#pragma GCC unroll 4
	for (size_t i = 0; i < n; i++) {
		struct recv_slot *slot = &slots[indexes[i]];
		struct wire_header *header = buffer_header(mbufs[i]);
		uint64_t wr_id = wr_next_generation(slot->wr_id);

		*slot = (struct recv_slot){wr_id, mbufs[i], queue};
		header->type = 0;
		wrs[i] = (struct rdmsg_recv_wr){wr_id, like};
		wrs[i].sge.addr = (uintptr_t)header;
	}
	/* The pool is registered, so this finds each. */
	for (size_t i = 0; unlikely(!stock->has_one_key) && i < n; i++)
		region_index_find(&w->regions, &w->regions.own_hit, &wrs[i].sge);
	rc = w->queues->post_recv(w->lane, queue->owner != NULL ? queue->owner->qp : NULL, wrs, n,
				  &posted);
	posted = rc == 0 ? n : RTE_MIN(posted, n);
	queue->posted += posted;
	COUNT(w, rx_posted, posted);
	if (likely(rc == 0))
		return true;

	for (uint32_t i = posted; i < n; i++)
		free_slot(stock, wrs[i].wr_id & WR_SLOT_MASK);
	COUNT(w, post_errors, 1);
	WORKER_LOG(w, ERR,
		   "The device refused receive buffers (%s): check its firmware and driver.",
		   strerror(-rc));
	return false;
}

uint32_t
recv_queue_refill(struct rdmsg_worker *w, struct recv_queue *queue)
{
	struct rte_mbuf *mbufs[REFILL_BATCH];

	while (queue->posted < queue->promised && w->failure == 0) {
		uint32_t n = RTE_MIN(queue->promised - queue->posted, w->stock.free_count);

		if (n > 0)
			n = take_mbufs(w, mbufs, RTE_MIN(n, (uint32_t)REFILL_BATCH));
		if (n == 0 || !post_mbufs(w, queue, mbufs, n))
			break;
	}
	return queue->promised - RTE_MIN(queue->promised, queue->posted);
}

void
recv_stock_settle(struct rdmsg_worker *w)
{
	struct recv_stock *stock = &w->stock;

	if (stock->srq.posted < stock->srq.promised)
		recv_queue_refill(w, &stock->srq);
	if (stock->spare_count > stock->spares_reserved) {
		rte_mempool_put_bulk(stock->pool, (void **)&stock->spares[stock->spares_reserved],
				     stock->spare_count - stock->spares_reserved);
		stock->spare_count = stock->spares_reserved;
	}
}

bool
recv_stock_set_aside(struct rdmsg_worker *w, uint32_t mbufs)
{
	struct recv_stock *stock = &w->stock;

	if (rte_mempool_get_bulk(stock->pool, (void **)&stock->spares[stock->spare_count], mbufs) !=
	    0)
		return false;
	stock->spare_count += mbufs;
	stock->spares_reserved += mbufs;
	return true;
}

unsigned int
recv_stock_take_for_unpacking(struct rdmsg_worker *w, struct rte_mbuf **mbufs, unsigned int n)
{
	struct recv_stock *stock = &w->stock;

	if (rte_mempool_get(stock->pool, (void **)mbufs) == 0)
		return 1;
	n = RTE_MIN(n, limits_unpack_reserve(&w->limits) - stock->unpack_lacks);
	stock->unpack_lacks += n;
	stock->spares_reserved -= n;
	stock->spare_count -= n;
	memcpy(mbufs, &stock->spares[stock->spare_count], n * sizeof(struct rte_mbuf *));
	COUNT(w, stalls_pool, 1);
	return n;
}

/* A posted buffer's type is 0, so one that has a frame for this QP is no longer the device's. */
static bool
took_frame_of(const struct rte_mbuf *mbuf, const struct conn *c)
{
	return buffer_header(mbuf)->type != 0 &&
	       buffer_header(mbuf)->tag == rte_cpu_to_le_16(c->rx.tag);
}

void
recv_queue_reclaim(struct rdmsg_worker *w, struct conn *c)
{
	struct recv_stock *stock = &w->stock;
	struct recv_queue *own = &c->rx.own_queue;

	for (uint32_t i = 0; i < stock->slot_count && (own->posted > 0 || c->lost_buffers > 0);
	     i++) {
		struct recv_slot *slot = &stock->slots[i];

		if (slot->mbuf == NULL)
			continue;
		if (slot->queue == own) {
			own->posted--;
		} else if (c->lost_buffers > 0 && took_frame_of(slot->mbuf, c)) {
			c->lost_buffers--;
			stock->lost--;
		} else {
			continue;
		}
		UNCOUNT(w, rx_posted, 1);
		free_slot(stock, i);
	}
}

void
recv_stock_free(struct rdmsg_worker *w)
{
	struct recv_stock *stock = &w->stock;

	for (uint32_t i = 0; i < stock->slot_count; i++)
		if (stock->slots[i].mbuf != NULL)
			free_slot(stock, i);
	if (stock->spare_count > 0)
		rte_mempool_put_bulk(stock->pool, (void **)stock->spares, stock->spare_count);
}
