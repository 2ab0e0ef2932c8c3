/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The application's call to send. A lone small message with nothing before it is posted inline and
 * freed, without passing through the connection's ring. Everything else is queued.
 */
#include "msg/tx.h"
#include "util/mbufs.h"

_Static_assert(offsetof(struct conn_tx, mbufs) - offsetof(struct conn_tx, head) == 12,
	       "bypass_ring() sets head, next, tail and mbufs with one store");

/* A send that would have to be signalled, or be remembered for any reason, takes the long way. */
static inline bool
can_bypass_ring(const struct rdmsg_worker *w, const struct conn *c, const struct rte_mbuf *msg)
{
	uint32_t length = msg->pkt_len;

	return likely(length - 1 < w->longest_bypass) && likely(length == msg->data_len) &&
	       likely(msg->nb_segs == 1) && likely(length <= c->tx.fragment_size) &&
	       likely(length <= c->tx.max_message) && likely(c->tx.open) &&
	       likely(c->tx.head == c->tx.tail) && likely(c->ops.unfinished == NULL) &&
	       likely(c->sq.holds == 0) && likely(tx_credits(c) > 0) &&
	       likely(c->sq.data_sends + 1 < c->sq.depth) &&
	       likely(c->sq.head - c->sq.signalled_to + 1 < c->sq.size / 2) &&
	       likely(w->data_sends + 2 <= w->limits.send_budget / 2);
}

/* Whatever is rare, out of line. */
static __rte_noinline uint16_t
end_bypass(struct rdmsg_worker *w, struct conn *c, struct rte_mbuf *msg, int rc)
{
	rte_pktmbuf_free(msg);
	timer_rouse(w, c);
	if (rc < 0)
		sq_post_failed(w, c, 1, -rc);
	return 1;
}

/*
 * The books are kept after the post, while the message is on its way. Each store here waits behind
 * the device's, whose cache line the peer holds, so the number of stores sets the rate of a stream.
 */
static __rte_noinline uint16_t
bypass_ring(struct rdmsg_worker *w, struct conn *c, struct rte_mbuf *msg)
{
	int rc = w->post_small(c->qp, sq_wr_id(c, c->sq.head), tx_message_header(c, msg->pkt_len),
			       rte_pktmbuf_mtod(msg, void *), msg->pkt_len);
	uint32_t next = c->tx.head + 1;
	const uint32_t empty_ring __attribute__((vector_size(16))) = {next, next, next, 0};

	memcpy(RTE_PTR_ADD(&c->tx, offsetof(struct conn_tx, head)), &empty_ring,
	       sizeof(empty_ring));
	c->sq.slots[c->sq.head++ & c->sq.slot_mask].release_to = next;
	c->tx.spent++;
	tx_count_accepted(w, c, 1, msg->pkt_len);
	sq_charge(w, c, 1);
	if (c->rx.told_limit != c->rx.limit || c->rx.told_taken != c->rx.taken ||
	    c->tx.spoke_ns != w->tick_ns)
		tx_note_spoken(w, c);
	COUNT(w, tx_sends, 1);
	COUNT(w, tx_doorbells, rc == 0);
	if (unlikely(rc < 0 || c->dozing) || !rdmsg_mbuf_free_to_cache(msg))
		return end_bypass(w, c, msg, rc);
	return 1;
}

uint16_t
rdmsg_tx_burst(struct rdmsg_worker *w, rdmsg_conn_t conn, struct rte_mbuf *const *msgs, uint16_t n)
{
	struct conn *c = conn_by_handle(w, conn);

	ASSERT_OWNER(w);
	if (n != 1 || unlikely(c == NULL) || !can_bypass_ring(w, c, msgs[0]))
		return tx_queue(w, c, msgs, n);
	return bypass_ring(w, c, msgs[0]);
}
