/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Grants for large messages, first come first served. A grant takes all of the message's mbufs from
 * the pool at once, so a message that has started can always finish.
 */
#include "msg/rx.h"
#include "msg/tx.h"

/* One that is paused, or has a whole longest message untaken, must not hold up the queue. */
void
grant_update_queue(struct rdmsg_worker *w, struct conn *c)
{
	if (c->rx.asks != c->rx.grants && c->state == CONN_ESTABLISHED && !c->rx.paused &&
	    c->rx.granted + fragments_of(c, c->rx.ask_length) <= w->limits.max_fragments)
		list_append(&w->grant_queue, &c->grant_link);
	else
		list_remove(&c->grant_link);
}

void
grant_serve(struct rdmsg_worker *w)
{
	struct conn *c = LIST_FRONT(&w->grant_queue, struct conn, grant_link);
	struct recv_stock *stock = &w->stock;
	uint32_t mbufs = fragments_of(c, c->rx.ask_length);

	if (mbufs > w->grant_budget_free)
		return;
	recv_stock_settle(w);
	if (rte_mempool_get_bulk(stock->pool, (void **)&stock->spares[stock->spare_count], mbufs) !=
	    0) {
		COUNT(w, stalls_pool, w->ticked);
		return;
	}
	stock->spare_count += mbufs;
	stock->spares_reserved += mbufs;
	w->grant_budget_free -= mbufs;
	c->rx.granted += mbufs;
	c->rx.grant_size = mbufs;
	c->rx.grant_left = mbufs;
	c->rx.grants++;
	c->rx.progress_ns = w->polled_ns;
	list_remove(&c->grant_link);
	COUNT(w, rx_grants, 1);
	sq_send_control(w, c);
}

void
grant_release(struct rdmsg_worker *w, struct conn *c, uint32_t mbufs)
{
	w->grant_budget_free += mbufs;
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
