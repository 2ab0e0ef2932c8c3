/* SPDX-License-Identifier: BSD-3-Clause */
/* The Tx burst: takes the first so many frames, to the link or else to the backlog. */
#include <string.h>

#include "queue.h"
#include "util/mbufs.h"

#define CHUNK 256u

static inline bool
pool_is_thread_safe(const struct queue *queue, const struct rte_mempool *pool)
{
	return queue->thread_safe_ops & RTE_BIT32(pool->ops_index);
}

/* Freeing an external buffer runs the application's callback, unless the pool has pinned it. */
static __rte_noinline bool
chain_is_thread_safe(const struct queue *queue, struct rte_mbuf *segment)
{
	for (; segment != NULL; segment = segment->next)
		if (!pool_is_thread_safe(queue, segment->pool) ||
		    (RTE_MBUF_HAS_EXTBUF(segment) && !rdmsg_pool_is_pinned(segment->pool)) ||
		    (RTE_MBUF_CLONED(segment) &&
		     !pool_is_thread_safe(queue, rte_mbuf_from_indirect(segment)->pool)))
			return false;
	return true;
}

/* Whether a thread other than the application's may free it. */
static inline bool
is_thread_safe(const struct queue *queue, struct rte_mbuf *frame)
{
	return likely(frame->nb_segs == 1 && RTE_MBUF_DIRECT(frame))
		       ? pool_is_thread_safe(queue, frame->pool)
		       : chain_is_thread_safe(queue, frame);
}

/* Replaces the frame with a copy, or returns NULL and leaves it. */
static struct rte_mbuf *
bounce(const struct queue *queue, struct rte_mbuf *frame)
{
	struct rte_mbuf *copy = frame->pkt_len <= BOUNCE_FRAME_MAX
					? rdmsg_mbuf_copy(frame, queue->bounce_pool)
					: rte_pktmbuf_alloc(queue->bounce_pool);

	if (copy == NULL)
		return NULL;
	/* One that was too long to copy has only its length, for the link to drop and count. */
	copy->pkt_len = frame->pkt_len;
	rte_pktmbuf_free(frame);
	return copy;
}

/* The head releases the frames to queue_pass_backlog(), whose tail releases their places. */
static uint16_t
add_to_backlog(struct queue *queue, struct rte_mbuf *const *pkts, uint16_t n)
{
	uint32_t head = queue->backlog_head;
	uint32_t used = head - __atomic_load_n(&queue->backlog_tail, __ATOMIC_ACQUIRE);
	uint16_t added;

	n = RTE_MIN(n, queue->backlog_mask + 1 - used);
	for (added = 0; added < n; added++) {
		struct rte_mbuf *frame = pkts[added];

		if (!is_thread_safe(queue, frame) && (frame = bounce(queue, frame)) == NULL)
			break;
		queue->backlog[head++ & queue->backlog_mask] = frame;
	}
	__atomic_store_n(&queue->backlog_head, head, __ATOMIC_RELEASE);
	return added;
}

/* With no peer, a queue that holds takes nothing. */
static uint16_t
take_for_later(struct queue *queue, struct rte_mbuf *const *pkts, uint16_t n)
{
	return rdmsg_pkt_conns(queue->link) > 0 || queue->drops ? add_to_backlog(queue, pkts, n)
								: 0;
}

bool
queue_pass_backlog(struct queue *queue, bool drop_the_rest)
{
	uint32_t head = __atomic_load_n(&queue->backlog_head, __ATOMIC_ACQUIRE);

	while (unlikely(queue->backlog_tail != head)) {
		uint32_t first = queue->backlog_tail & queue->backlog_mask;
		uint16_t n = RTE_MIN(head - queue->backlog_tail, queue->backlog_mask + 1 - first);
		uint16_t taken = rdmsg_pkt_tx_burst(queue->link, &queue->backlog[first], n);

		if (drop_the_rest) {
			rdmsg_pkt_drop(queue->link, &queue->backlog[first + taken], n - taken);
			taken = n;
		}
		__atomic_store_n(&queue->backlog_tail, queue->backlog_tail + taken,
				 __ATOMIC_RELEASE);
		if (taken < n)
			return false;
	}
	return true;
}

/*
 * The backlog is empty, and has room for n. A link with several connections may take any of the
 * frames, and rearranges its array to say which. A NIC takes the first, and leaves the array alone.
 */
static inline uint16_t
send_chunk(struct queue *queue, struct rte_mbuf *const *pkts, uint16_t n)
{
	struct rte_mbuf *offered[CHUNK];
	uint16_t count, taken;

	for (count = 0; count < n && likely(is_thread_safe(queue, pkts[count])); count++)
		offered[count] = pkts[count];
	if (unlikely(count < n))
		return take_for_later(queue, pkts, n);
	taken = rdmsg_pkt_tx_burst(queue->link, offered, n);
	if (likely(taken == n) ||
	    memcmp(offered + taken, pkts + taken, (n - taken) * sizeof(struct rte_mbuf *)) == 0)
		return taken;
	return taken + add_to_backlog(queue, offered + taken, n - taken);
}

uint16_t
queue_tx_burst(void *arg, struct rte_mbuf **pkts, uint16_t n)
{
	struct queue *queue = arg;
	const uint32_t chunk = RTE_MIN(queue->backlog_mask + 1, CHUNK);
	uint16_t sent = 0;
	bool stopped = false;

	if (!queue_claim_for_burst(queue))
		return take_for_later(queue, pkts, n);
	rdmsg_pkt_poll(queue->link, 0);
	while (queue_pass_backlog(queue, false) && sent < n && !stopped) {
		uint16_t count = RTE_MIN((uint32_t)(n - sent), chunk);
		uint16_t taken = send_chunk(queue, pkts + sent, count);

		sent += taken;
		stopped = taken < count && (taken == 0 || !queue->drops);
	}
	/* The bounce pool is empty, since the peer is slow. */
	if (unlikely(sent < n) && queue->drops) {
		rdmsg_pkt_drop(queue->link, pkts + sent, n - sent);
		sent = n;
	}
	queue_unclaim(queue);
	return sent;
}
