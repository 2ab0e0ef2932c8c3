/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A worker's receive pool, and who gets its room for large messages.
 *
 * A large message gets all of its mbufs before it starts, so that it can always finish. Those that
 * are moving take turns within the pool's plan, and leave the application its
 * share. Those that are paused or hardly move no longer count against the plan: they delay
 * another only if the pool is full.
 */
#ifndef RDMSG_PATH_RX_POOL_H
#define RDMSG_PATH_RX_POOL_H

#include <string.h>

#include <rte_mbuf.h>

#include "path/limits.h"
#include "util/list.h"

/* An mbuf's fields from data_off to ol_flags. */
typedef uint64_t mbuf_rearm __attribute__((vector_size(16)));

struct rx_pool {
	mbuf_rearm rearm; /* of a fresh mbuf */
	struct rte_mempool *pool;
	uint32_t headroom; /* what large messages leave for the rest */
	uint32_t allowance; /* the most that they may hold together */
	uint32_t claimed; /* what they hold */
	uint32_t longest; /* message */
	uint32_t planned; /* for those that are moving */
	uint32_t moving; /* what those hold */
	uint32_t filled; /* mbufs, in so many ticks with a waiter */
	uint32_t ticks;
	uint32_t judged; /* the movers at the first of them */
	bool stalled; /* no message has ended since some were found so */
	struct list waiting; /* oldest first */
	struct list movers;
};

/* A path's place among those that wait for room, and what it has got. */
struct rx_wait {
	struct list link;
	uint64_t since_ns;
	uint32_t mbufs;
	uint32_t moving;
	uint32_t filled; /* as the pool's */
	struct list mover_link;
};

/* `cap` is the most of the pool that the worker may use, or 0 for all of it. */
void rx_pool_init(struct rx_pool *rx, struct rte_mempool *pool, const struct limits *limits,
		  uint64_t cap);

/* Whether so many can go beyond the plan, and leave the headroom. */
bool rx_pool_can_spare(const struct rx_pool *rx, uint32_t mbufs);

/* Takes raw mbufs, all or none, and links them through `next`. For a message that is all here. */
struct rte_mbuf *rx_pool_take(const struct rx_pool *rx, uint32_t count);

/*
 * The same for a message that has yet to arrive. If it returns NULL, the caller waits until
 * rx_pool_next() names it, and then asks again.
 */
struct rte_mbuf *rx_pool_claim(struct rx_pool *rx, struct rx_wait *wait, uint32_t mbufs,
			       uint64_t now_ns);

/* The first waiter that there is room for, or NULL. Looks past the oldest only if `all`. */
struct rx_wait *rx_pool_next(struct rx_pool *rx, bool all, uint64_t now_ns);

static inline void
rx_pool_stop_waiting(struct rx_wait *wait)
{
	list_remove(&wait->link);
}

/* Once in each tick, while there are waiters. */
void rx_pool_tick(struct rx_pool *rx);

/* An mbuf of a claim has got its bytes. */
static inline void
rx_pool_note_filled(struct rx_pool *rx, struct rx_wait *wait)
{
	wait->filled++;
	rx->filled++;
}

/* Up to so many of the path's mbufs count as moving no more. */
static inline void
rx_pool_halt(struct rx_pool *rx, struct rx_wait *wait, uint32_t mbufs)
{
	mbufs = RTE_MIN(mbufs, wait->moving);
	wait->moving -= mbufs;
	rx->moving -= mbufs;
	if (wait->moving == 0)
		list_remove(&wait->mover_link);
}

/* The message was handed out or dropped. */
static inline void
rx_pool_unclaim(struct rx_pool *rx, struct rx_wait *wait, uint32_t mbufs)
{
	rx->claimed -= mbufs;
	rx->stalled &= mbufs == 0;
	rx_pool_halt(rx, wait, mbufs);
}

/* Returns a list of raw mbufs to the pool. */
void rx_pool_put_list(struct rte_mbuf *list);

static inline uint8_t *
buffer_payload(const struct rte_mbuf *mbuf)
{
	return (uint8_t *)mbuf->buf_addr + RTE_PKTMBUF_HEADROOM;
}

/* Gives a raw mbuf a length, as rte_pktmbuf_reset() would in more stores. It leaves `next` alone.
 */
static inline void
buffer_set_length(struct rte_mbuf *mbuf, mbuf_rearm rearm, uint32_t length)
{
	uint32_t data_len_and_vlan = RTE_BYTE_ORDER == RTE_LITTLE_ENDIAN ? length : length << 16;

	memcpy(RTE_PTR_ADD(mbuf, offsetof(struct rte_mbuf, data_off)), &rearm, sizeof(rearm));
	mbuf->packet_type = 0;
	mbuf->pkt_len = length;
	memcpy(RTE_PTR_ADD(mbuf, offsetof(struct rte_mbuf, data_len)), &data_len_and_vlan,
	       sizeof(data_len_and_vlan));
	mbuf->vlan_tci_outer = 0;
	mbuf->tx_offload = 0;
}

#endif
