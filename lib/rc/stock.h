/* SPDX-License-Identifier: BSD-3-Clause */
/* Receive buffers: posted, spare, and in reserve. */
#ifndef RDMSG_RC_STOCK_H
#define RDMSG_RC_STOCK_H

#include "rc/rc.h"

void stock_init(struct rc_group *g);
void stock_free(struct rc_group *g);
/* Gives the path its receive queue: the SRQ, or its QP's own. */
void stock_attach(struct rc_group *g, struct rc_path *p);
/* Posts up to the queue's promise, and returns by how many buffers it fell short. */
uint32_t stock_refill(struct rc_group *g, struct recv_queue *queue);
/* Returns how many of the credits are backed by posted buffers, and promises those. */
uint32_t stock_promise(struct rc_group *g, struct rc_path *p, uint32_t credits);
/* Refills the SRQ, and returns to the pool the spares beyond the reserve. */
void stock_settle(struct rc_group *g);
/* For when the pool could not give n at once. Returns how many it has, beyond `keep`. */
unsigned int stock_take_reserve(struct rc_group *g, struct rte_mbuf **mbufs, unsigned int n,
				unsigned int keep);
/* Takes from the pool n of those that the reserve lacks, or none. */
bool stock_restore_reserve(struct rc_group *g, uint32_t n);
/* A completion of this path took an SRQ buffer, and did not say which. False if too many have. */
bool stock_lose(struct rc_group *g, struct rc_path *p);
/*
 * Frees the buffers that a destroyed QP took and never completed. False if so many slots stay lost
 * that the rest cannot back every window.
 */
bool stock_reclaim(struct rc_group *g, struct rc_path *p);

static inline void
stock_keep(struct rc_group *g, struct rte_mbuf *mbuf)
{
	g->stock.spares[g->stock.spare_count++] = mbuf;
}

static inline void
stock_withdraw_promise(const struct rc_path *p, uint32_t credits)
{
	p->recv.queue->promised -= credits;
}

/* A QP's own queue is refilled as it is used, and the SRQ after each poll. */
static inline void
stock_refill_own(struct rc_group *g, const struct rc_path *p)
{
	if (p->recv.queue->owner != NULL)
		stock_refill(g, p->recv.queue);
}

/* Where the indexes of emptied slots go, before stock_count_completed(). */
static inline uint32_t *
stock_freed_slots(const struct rc_group *g)
{
	return &g->stock.free_slots[g->stock.free_count];
}

static inline void
stock_count_completed(struct rc_group *g, struct recv_queue *queue, uint32_t count)
{
	queue->posted -= RTE_MIN(queue->posted, count);
	g->stock.free_count += count;
	UNCOUNT(g->ctx, rx_posted, count);
}

#endif
