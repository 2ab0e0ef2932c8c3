/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Grants for large messages, first come first served. A grant takes all of the message's mbufs from
 * the pool at once, so a message that has started can always finish. While the front of the queue
 * waits, a reserve serves short messages.
 */
#include "msg/rx.h"
#include "msg/tx.h"

/* Fragments that are shorter than this end's mbufs get one each, unless there are too many. */
static uint32_t
mbufs_asked(const struct rdmsg_worker *w, const struct conn *c)
{
	uint32_t fragments = fragments_of(c, c->rx.ask_length);

	return fragments <= w->limits.max_fragments
		       ? fragments
		       : (c->rx.ask_length - 1) / w->limits.rx_buffer_size + 1;
}

/* One that is paused, or has a whole longest message untaken, must not hold up the queue. */
void
grant_update_queue(struct rdmsg_worker *w, struct conn *c)
{
	uint32_t mbufs;

	if (c->rx.asks == c->rx.grants || c->state != CONN_ESTABLISHED || c->rx.paused) {
		list_remove(&c->grant_link);
		list_remove(&c->short_grant_link);
		return;
	}
	mbufs = mbufs_asked(w, c);
	if (c->rx.granted + mbufs <= w->limits.max_fragments)
		list_append(&w->grant_queue, &c->grant_link);
	if (c->rx.granted == 0 && mbufs <= limits_grant_reserve(&w->limits))
		list_append(&w->short_grant_queue, &c->short_grant_link);
}

/* Returns the mbufs granted, or 0 if the account or the pool lacks them. */
static uint32_t
give(struct rdmsg_worker *w, struct conn *c, uint32_t *account)
{
	uint32_t mbufs = mbufs_asked(w, c);

	if (mbufs > *account)
		return 0;
	if (!recv_stock_set_aside(w, mbufs)) {
		COUNT(w, stalls_pool, w->ticked);
		return 0;
	}
	*account -= mbufs;
	c->rx.granted += mbufs;
	c->rx.grant_size = mbufs;
	c->rx.grant_left = mbufs;
	c->rx.packs = mbufs < fragments_of(c, c->rx.ask_length);
	c->rx.grants++;
	c->rx.progress_ns = w->polled_ns;
	grant_update_queue(w, c);
	COUNT(w, rx_grants, 1);
	return mbufs;
}

void
grant_serve(struct rdmsg_worker *w)
{
	struct conn *c = LIST_FRONT(&w->grant_queue, struct conn, grant_link);

	if (give(w, c, &w->grant_budget_free) == 0) {
		if (list_is_empty(&w->short_grant_queue))
			return;
		c = LIST_FRONT(&w->short_grant_queue, struct conn, short_grant_link);
		c->rx.borrowed = give(w, c, &w->grant_reserve_free);
		if (c->rx.borrowed == 0)
			return;
	}
	sq_send_control(w, c);
}

void
grant_release(struct rdmsg_worker *w, struct conn *c, uint32_t mbufs)
{
	uint32_t repaid = RTE_MIN(mbufs, c->rx.borrowed);

	c->rx.borrowed -= repaid;
	w->grant_reserve_free += repaid;
	w->grant_budget_free += mbufs - repaid;
	c->rx.granted -= mbufs;
	grant_update_queue(w, c);
}

void
grant_cancel(struct rdmsg_worker *w, struct conn *c)
{
	struct conn_rx *rx = &c->rx;

	if (rx->partial != NULL && !rx->partial_granted)
		rx->held -= rx->partial->nb_segs;
	rte_pktmbuf_free(rx->partial);
	rx->partial = NULL;
	rx->left = 0;
	rx->grants = rx->asks;
	w->stock.spares_reserved -= rx->grant_left;
	rx->grant_left = 0;
	grant_release(w, c, rx->grant_size);
	rx->grant_size = 0;
	recv_stock_settle(w);
}
