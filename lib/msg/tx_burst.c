/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The application's call to send. A lone small message with nothing before it is posted inline and
 * freed, without passing through the connection's ring. Everything else is queued.
 */
#include "dev/mbufs.h"
#include "msg/tx.h"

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

/* The books are kept after the post, while the message is on its way. */
static __rte_noinline uint16_t
bypass_ring(struct rdmsg_worker *w, struct conn *c, struct rte_mbuf *msg)
{
	const uint32_t length = msg->pkt_len;
	const wire_header_words header = tx_message_header(c, length);
	const struct rdmsg_sge sges[] = {
		{(uintptr_t)&header, sizeof(header)},
		{rte_pktmbuf_mtod(msg, uintptr_t), length},
	};
	const struct rdmsg_send_wr wr = {
		.wr_id = sq_wr_id(c, c->sq.head),
		.sg_list = sges,
		.num_sge = RTE_DIM(sges),
		.opcode = RDMSG_OP_SEND,
		.flags = RDMSG_SEND_INLINE,
	};
	unsigned int posted;
	int rc = w->ops->post_send(c->qp, &wr, 1, &posted);
	uint32_t next = c->tx.head + 1;

	c->tx.head = c->tx.next = c->tx.tail = next;
	c->sq.slots[c->sq.head++ & c->sq.slot_mask].release_to = next;
	c->tx.spent++;
	tx_count_accepted(w, c, 1, length);
	sq_charge(w, c, 1);
	tx_note_spoken(w, c);
	timer_rouse(w, c);
	COUNT(w, tx_sends, 1);
	rdmsg_mbuf_free(msg);
	if (unlikely(rc < 0))
		sq_post_failed(w, c, 1, -rc);
	else
		COUNT(w, tx_doorbells, 1);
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
