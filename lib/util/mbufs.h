/* SPDX-License-Identifier: BSD-3-Clause */
/* Tells kinds of mbufs apart, and frees the usual ones in few instructions. */
#ifndef RDMSG_UTIL_MBUFS_H
#define RDMSG_UTIL_MBUFS_H

#include <string.h>

#include <rte_mbuf.h>
#include <rte_mbuf_pool_ops.h>

/* Whether its mbufs keep external buffers for life, as a shared pool's do. */
static inline bool
rdmsg_pool_is_pinned(struct rte_mempool *pool)
{
	return rte_pktmbuf_priv_flags(pool) & RTE_PKTMBUF_POOL_F_PINNED_EXT_BUF;
}

/* Whether any threads, EAL's or not, may use a pool of this mempool driver at once. */
static inline bool
rdmsg_ops_are_thread_safe(const char *name)
{
	static const char *const safe[] = {"ring_mp_mc", "ring_mt_rts", "ring_mt_hts", "stack",
					   "lf_stack"};

	for (size_t i = 0; i < RTE_DIM(safe); i++)
		if (strcmp(name, safe[i]) == 0)
			return true;
	return false;
}

/* The driver for a pool of our own, which threads share that the application knows nothing of. */
static inline const char *
rdmsg_thread_safe_ops(void)
{
	const char *preferred = rte_mbuf_best_mempool_ops();

	return rdmsg_ops_are_thread_safe(preferred) ? preferred : "ring_mp_mc";
}

static inline struct rte_mbuf *
rdmsg_mbuf_copy(const struct rte_mbuf *mbuf, struct rte_mempool *pool)
{
	struct rte_mbuf *copy;

	if (mbuf->pkt_len == 0)
		return rte_pktmbuf_alloc(pool);
	copy = rte_pktmbuf_copy(mbuf, pool, 0, UINT32_MAX);
	/* DPDK's copy clears the flag, which a pinned mbuf must keep for life. */
	if (copy != NULL && rdmsg_pool_is_pinned(pool))
		copy->ol_flags |= RTE_MBUF_F_EXTERNAL;
	return copy;
}

/* Transports trust a chain, so a wrong one must be refused. */
static inline bool
rdmsg_chain_is_sound(const struct rte_mbuf *msg)
{
	const struct rte_mbuf *segment = msg;
	uint64_t length = 0;
	uint32_t count = 0;

	for (; segment != NULL && count < msg->nb_segs; segment = segment->next, count++)
		length += segment->data_len;
	return segment == NULL && count == msg->nb_segs && length == msg->pkt_len;
}

/* One that can go straight back to this pool. */
static inline bool
rdmsg_mbuf_is_plain(const struct rte_mbuf *mbuf, const struct rte_mempool *pool)
{
	return mbuf->pool == pool && rte_mbuf_refcnt_read(mbuf) == 1 && RTE_MBUF_DIRECT(mbuf) &&
	       mbuf->next == NULL;
}

/* The same if the pool is pinned. There a clone counts on the buffer. */
static inline bool
rdmsg_mbuf_is_plain_pinned(const struct rte_mbuf *mbuf, struct rte_mempool *pool)
{
	return mbuf->pool == pool && rte_mbuf_refcnt_read(mbuf) == 1 && RTE_MBUF_HAS_EXTBUF(mbuf) &&
	       mbuf->next == NULL && rdmsg_pool_is_pinned(pool) &&
	       rte_mbuf_ext_refcnt_read(mbuf->shinfo) == 1;
}

/* Returns false, having done nothing, unless it is plain and the cache has room. */
static __rte_always_inline bool
rdmsg_mbuf_free_to_cache(struct rte_mbuf *mbuf)
{
	struct rte_mempool *pool = mbuf->pool;
	struct rte_mempool_cache *cache = rte_mempool_default_cache(pool, rte_lcore_id());

	if (unlikely(cache == NULL || cache->len >= cache->flushthresh) ||
	    (unlikely(!rdmsg_mbuf_is_plain(mbuf, pool)) && !rdmsg_mbuf_is_plain_pinned(mbuf, pool)))
		return false;
	rte_mempool_generic_put(pool, (void **)&mbuf, 1, cache);
	return true;
}

/* How many of the leading mbufs are plain. It may say 0 if a later one is not. */
static inline size_t
rdmsg_mbufs_count_plain(struct rte_mbuf *const *mbufs, size_t n, const struct rte_mempool *pool)
{
	uint64_t flags = 0;
	uintptr_t next = 0;
	size_t i;

#pragma GCC unroll 4
	for (i = 0; i < n; i++) {
		const struct rte_mbuf *mbuf = mbufs[i];

		if (unlikely(mbuf->pool != pool || rte_mbuf_refcnt_read(mbuf) != 1))
			break;
		flags |= mbuf->ol_flags;
		next |= (uintptr_t)mbuf->next;
	}
	return (flags & (RTE_MBUF_F_INDIRECT | RTE_MBUF_F_EXTERNAL)) == 0 && next == 0 ? i : 0;
}

/* For plain mbufs this takes under half the instructions of rte_pktmbuf_free_bulk(). */
static inline void
rdmsg_mbufs_free(struct rte_mbuf **mbufs, uint32_t n)
{
	while (n > 0) {
		struct rte_mempool *pool = mbufs[0]->pool;
		size_t plain =
			RTE_MBUF_DIRECT(mbufs[0]) ? rdmsg_mbufs_count_plain(mbufs, n, pool) : 0;

		while (unlikely(plain < n) && rdmsg_mbuf_is_plain_pinned(mbufs[plain], pool))
			plain++;
		if (unlikely(plain == 0)) {
			rte_pktmbuf_free_bulk(mbufs, n);
			return;
		}
		rte_mempool_put_bulk(pool, (void **)mbufs, plain);
		mbufs += plain;
		n -= plain;
	}
}

#endif
