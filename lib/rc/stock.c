/* SPDX-License-Identifier: BSD-3-Clause */
/* Keeps receive queues stocked with mbufs, and records which slot holds which. */
#include "rc/stock.h"
#include "rc/plan.h"

#define REFILL_BATCH 64

_Static_assert(RTE_PKTMBUF_HEADROOM >= sizeof(struct wire_header),
	       "the header lands in the headroom");

void
stock_init(struct rc_group *g)
{
	const struct limits *limits = &g->ctx->limits;
	struct recv_stock *stock = &g->stock;

	stock->slot_count = plan_receives(limits);
	stock->slot_mask = rte_align32pow2(stock->slot_count) - 1;
	stock->reserve_lacks = plan_reserve(limits);
	for (uint32_t i = stock->slot_count; i-- > 0;) {
		stock->slots[i] =
			(struct recv_slot){WR_KIND_RECV << WR_KIND_SHIFT | i, NULL, &stock->srq};
		stock->free_slots[stock->free_count++] = i;
	}
	/* The first poll posts them, so that they come from the owner's cache. */
	if (limits->srq)
		stock->srq.promised = plan_control_buffers(limits);
}

void
stock_attach(struct rc_group *g, struct rc_path *p)
{
	p->recv = (struct rc_recv){g->ctx->limits.srq ? &g->stock.srq : &p->recv.own, {p}};
}

/* Spares come first, since they are warm and the pool may be empty. */
static uint32_t
take_mbufs(struct rc_group *g, struct rte_mbuf **mbufs, uint32_t n)
{
	struct recv_stock *stock = &g->stock;
	uint32_t spares = RTE_MIN(n, stock->spare_count - stock->reserved);

	if (spares > 0) {
		stock->spare_count -= spares;
		memcpy(mbufs, &stock->spares[stock->spare_count],
		       spares * sizeof(struct rte_mbuf *));
		return spares;
	}
	while (n > 0 && rte_mempool_get_bulk(g->ctx->rx.pool, (void **)mbufs, n) != 0)
		n /= 2;
	COUNT(g->ctx, stalls_pool, n == 0);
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
post_mbufs(struct rc_group *g, struct recv_queue *queue, struct rte_mbuf **mbufs, uint32_t n)
{
	struct worker_ctx *ctx = g->ctx;
	struct recv_stock *stock = &g->stock;
	const uint32_t *indexes = &stock->free_slots[stock->free_count -= n];
	struct recv_slot *slots = stock->slots;
	struct rdmsg_recv_wr wrs[REFILL_BATCH];
	const struct rdmsg_sge like = {0, HEADER_SIZE + ctx->limits.buffer_size, g->rx_lkey};
	unsigned int posted = 0;
	uint64_t extent;
	int rc;

	memcpy(&extent, SGE_EXTENT(&like), sizeof(extent));
#pragma GCC unroll 4
	for (size_t i = 0; i < n; i++) {
		struct recv_slot *slot = &slots[indexes[i]];
		struct wire_header *header = buffer_header(mbufs[i]);
		uint64_t wr_id = wr_next_generation(slot->wr_id);

		slot->wr_id = wr_id;
		slot->mbuf = mbufs[i];
		header->type = 0;
		wrs[i].wr_id = wr_id;
		wrs[i].sge.addr = (uintptr_t)header;
		memcpy(SGE_EXTENT(&wrs[i].sge), &extent, sizeof(extent));
	}
	for (size_t i = 0; queue->owner != NULL && i < n; i++)
		slots[indexes[i]].queue = queue;
	/* The pool is registered, so this finds each. */
	for (size_t i = 0; unlikely(!g->rx_has_one_key) && i < n; i++) {
		struct rdmsg_sge sge = {wrs[i].sge.addr, like.length, like.lkey};

		region_index_find(&g->regions, &g->regions.own_hit, &sge);
		wrs[i].sge.lkey = sge.lkey;
	}
	rc = g->queues->post_recv(g->lane, queue->owner != NULL ? queue->owner->qp.qp : NULL, wrs,
				  n, &posted);
	posted = rc == 0 ? n : RTE_MIN(posted, n);
	queue->posted += posted;
	COUNT(ctx, rx_posted, posted);
	if (likely(rc == 0))
		return true;

	for (uint32_t i = posted; i < n; i++)
		free_slot(stock, wrs[i].wr_id & WR_SLOT_MASK);
	COUNT(ctx, post_errors, 1);
	WORKER_LOG(ctx, ERR,
		   "The device refused receive buffers (%s): check its firmware and driver.",
		   strerror(-rc));
	return false;
}

uint32_t
stock_refill(struct rc_group *g, struct recv_queue *queue)
{
	struct rte_mbuf *mbufs[REFILL_BATCH];

	while (queue->posted < queue->promised && g->base.failure == 0) {
		uint32_t n = RTE_MIN(queue->promised - queue->posted, g->stock.free_count);

		if (n > 0)
			n = take_mbufs(g, mbufs, RTE_MIN(n, (uint32_t)REFILL_BATCH));
		if (n == 0 || !post_mbufs(g, queue, mbufs, n))
			break;
	}
	return queue->promised - RTE_MIN(queue->promised, queue->posted);
}

bool
stock_restore_reserve(struct rc_group *g, uint32_t n)
{
	struct recv_stock *stock = &g->stock;

	if (rte_mempool_get_bulk(g->ctx->rx.pool, (void **)&stock->spares[stock->spare_count], n) !=
	    0) {
		COUNT(g->ctx, stalls_pool, 1);
		return false;
	}
	stock->spare_count += n;
	stock->reserved += n;
	stock->reserve_lacks -= n;
	return true;
}

uint32_t
stock_promise(struct rc_group *g, struct rc_path *p, uint32_t credits)
{
	struct recv_queue *queue = p->recv.queue;
	uint32_t missing;

	if (unlikely(g->stock.reserve_lacks > 0) &&
	    !stock_restore_reserve(g, g->stock.reserve_lacks))
		return 0;
	if (unlikely(queue->promised == 0))
		queue->promised = CONTROL_BUFFERS_PER_QP;
	queue->promised += credits;
	missing = stock_refill(g, queue);
	missing = RTE_MIN(missing, credits);
	queue->promised -= missing;
	return credits - missing;
}

void
stock_settle(struct rc_group *g)
{
	struct recv_stock *stock = &g->stock;

	if (stock->srq.posted < stock->srq.promised)
		stock_refill(g, &stock->srq);
	if (stock->spare_count > stock->reserved) {
		rte_mempool_put_bulk(g->ctx->rx.pool, (void **)&stock->spares[stock->reserved],
				     stock->spare_count - stock->reserved);
		stock->spare_count = stock->reserved;
	}
}

unsigned int
stock_take_reserve(struct rc_group *g, struct rte_mbuf **mbufs, unsigned int n, unsigned int keep)
{
	struct recv_stock *stock = &g->stock;

	if (rte_mempool_get(g->ctx->rx.pool, (void **)mbufs) == 0)
		return 1;
	n = RTE_MIN(n, stock->reserved - RTE_MIN(stock->reserved, keep));
	stock->reserve_lacks += n;
	stock->reserved -= n;
	stock->spare_count -= n;
	memcpy(mbufs, &stock->spares[stock->spare_count], n * sizeof(struct rte_mbuf *));
	COUNT(g->ctx, stalls_pool, 1);
	return n;
}

/* Once the QP is gone, stock_reclaim() finds the buffer by its frame. An empty one stays lost. */
bool
stock_lose(struct rc_group *g, struct rc_path *p)
{
	g->stock.srq.posted -= g->stock.srq.posted > 0;
	p->recv.lost++;
	return ++g->stock.lost < g->stock.slot_count / 2;
}

/* A posted buffer's type is 0, so one that has a frame for this QP is no longer the device's. */
static bool
took_frame_of(const struct rte_mbuf *mbuf, const struct rc_path *p)
{
	return buffer_header(mbuf)->type != 0 &&
	       buffer_header(mbuf)->tag == rte_cpu_to_le_16(p->base.tag);
}

bool
stock_reclaim(struct rc_group *g, struct rc_path *p)
{
	const struct limits *limits = &g->ctx->limits;
	struct recv_stock *stock = &g->stock;
	struct recv_queue *own = &p->recv.own;

	for (uint32_t i = 0; i < stock->slot_count && (own->posted > 0 || p->recv.lost > 0); i++) {
		struct recv_slot *slot = &stock->slots[i];

		if (slot->mbuf == NULL)
			continue;
		if (slot->queue == own) {
			own->posted--;
		} else if (p->recv.lost > 0 && took_frame_of(slot->mbuf, p)) {
			p->recv.lost--;
			stock->lost--;
		} else {
			continue;
		}
		UNCOUNT(g->ctx, rx_posted, 1);
		free_slot(stock, i);
	}
	/* First the room to overdraw is used up, and then half of that for control frames. */
	for (; p->recv.lost > 0; p->recv.lost--)
		stock->srq.promised -= ++stock->lost_for_good > limits->rx_budget;
	return stock->lost_for_good <= limits->rx_budget + plan_control_buffers(limits) / 2;
}

void
stock_free(struct rc_group *g)
{
	struct recv_stock *stock = &g->stock;

	for (uint32_t i = 0; i < stock->slot_count; i++)
		if (stock->slots[i].mbuf != NULL)
			free_slot(stock, i);
	if (stock->spare_count > 0)
		rte_mempool_put_bulk(g->ctx->rx.pool, (void **)stock->spares, stock->spare_count);
}
