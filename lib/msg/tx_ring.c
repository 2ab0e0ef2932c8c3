/* SPDX-License-Identifier: BSD-3-Clause */
/* A connection's ring of accepted messages: admits them up to its cap, and frees them when sent. */
#include <rte_errno.h>

#include "msg/tx.h"
#include "util/mbufs.h"

void
tx_publish(struct rdmsg_worker *w)
{
	int64_t change = (int64_t)(w->counters.tx_mbufs - w->published);

	if (change == 0)
		return;
	__atomic_fetch_add(&w->engine->tx_in_flight, change, __ATOMIC_RELAXED);
	w->published = w->counters.tx_mbufs;
	COUNT(w, in_flight_updates, 1);
}

void
tx_set_stall(struct rdmsg_worker *w, struct conn *c, enum rdmsg_stall stall)
{
	if (stall == RDMSG_STALL_POOL)
		timer_arm(w, c, 1); /* nothing says when a pool fills again */
	if (c->tx.stall == stall)
		return;
	c->tx.stall = stall;
	c->tx.stall_since_ns = w->tick_ns;
	COUNT(w, stalls_credit, stall == RDMSG_STALL_CREDIT);
	COUNT(w, stalls_send_queue, stall == RDMSG_STALL_SEND_QUEUE);
	COUNT(w, stalls_pool, stall == RDMSG_STALL_POOL);
	COUNT(w, stalls_grant, stall == RDMSG_STALL_GRANT);
}

void
tx_raise_writable(struct rdmsg_worker *w, struct conn *c)
{
	if (c->tx.owes_writable) {
		c->tx.owes_writable = false;
		event_raise(w, c, RDMSG_EVENT_WRITABLE);
	}
}

static __rte_noinline void
free_messages(struct rte_mbuf **msgs, uint32_t n)
{
	rdmsg_mbufs_free(msgs, n);
}

void
tx_release(struct rdmsg_worker *w, struct conn *c, uint32_t upto)
{
	struct conn_tx *tx = &c->tx;
	uint32_t count = upto - tx->tail;
	uint32_t start = tx->tail & w->tx_ring_mask;
	uint32_t before_wrap = RTE_MIN(count, w->tx_ring_mask + 1 - start);
	uint32_t mbufs = count;

	if ((int32_t)count <= 0)
		return;
	if (upto == tx->head) {
		mbufs = tx->mbufs;
	} else if (tx->mbufs != tx->head - tx->tail) {
		mbufs = 0;
		for (uint32_t at = tx->tail; at != upto; at++)
			mbufs += tx->ring[at & w->tx_ring_mask]->nb_segs;
	}
	if (count == 1)
		rte_pktmbuf_free(tx->ring[start]);
	else
		free_messages(&tx->ring[start], before_wrap);
	if (count > before_wrap)
		free_messages(tx->ring, count - before_wrap);
	tx->tail = upto;
	tx->mbufs -= mbufs;
	tx_count_mbufs(w, -(int64_t)mbufs);
	if (unlikely(tx->owes_writable) && tx->mbufs <= tx->writable_at)
		tx_raise_writable(w, c);
}

void
tx_release_sent(struct rdmsg_worker *w, struct conn *c)
{
	uint32_t upto = c->sq.holds & HOLD_FOR_DEVICE ? c->sq.released_to : c->tx.next;

	if ((c->sq.holds & HOLD_FOR_REPLAY) && count_after(upto, c->tx.taken))
		upto = c->tx.taken;
	tx_release(w, c, upto);
}

/* The framing code trusts a chain, so a wrong one must stop here. */
static bool
chain_is_sound(const struct rte_mbuf *msg)
{
	const struct rte_mbuf *segment = msg;
	uint64_t length = 0;
	uint32_t count = 0;

	for (; segment != NULL && count < msg->nb_segs; segment = segment->next, count++)
		length += segment->data_len;
	return segment == NULL && count == msg->nb_segs && length == msg->pkt_len;
}

/* Returns 0 if a message that takes so many mbufs may join those that the connection holds. */
static inline int
check_message(const struct rdmsg_worker *w, struct conn *c, const struct rte_mbuf *msg,
	      uint32_t held, uint32_t mbufs)
{
	uint32_t cap = w->limits.tx_cap;

	if (unlikely(msg->pkt_len > c->tx.max_message))
		return EMSGSIZE;
	if (unlikely(held + mbufs > cap) && held > 0) {
		c->tx.writable_at = RTE_MIN(cap / 2, cap - RTE_MIN(cap, mbufs));
		return EAGAIN;
	}
	if (unlikely(msg->nb_segs != 1 || msg->pkt_len != msg->data_len) && !chain_is_sound(msg))
		return EINVAL;
	return 0;
}

static inline void
count_admitted(struct rdmsg_worker *w, struct conn *c, uint32_t messages, uint32_t mbufs,
	       uint64_t bytes)
{
	c->tx.head += messages;
	c->tx.mbufs += mbufs;
	tx_count_accepted(w, c, messages, bytes);
	tx_count_mbufs(w, mbufs);
}

/* The leading messages that are one segment each, and fit before the cap and the ring's end. */
static inline unsigned int
admit_simple(const struct rdmsg_worker *w, const struct conn *c, struct rte_mbuf *const *msgs,
	     uint32_t n, uint64_t *bytes)
{
	struct rte_mbuf **ring = &c->tx.ring[c->tx.head & w->tx_ring_mask];
	uint32_t max_message = c->tx.max_message;
	uint64_t sum = 0;
	size_t i;

	n = RTE_MIN(n, w->limits.tx_cap - RTE_MIN(w->limits.tx_cap, c->tx.mbufs));
	n = RTE_MIN(n, (~c->tx.head & w->tx_ring_mask) + 1);
#pragma GCC unroll 4
	for (i = 0; i < n; i++) {
		struct rte_mbuf *msg = msgs[i];
		uint32_t length = msg->data_len;

		if (unlikely(msg->pkt_len != length || length > max_message || msg->nb_segs != 1))
			break;
		ring[i] = msg;
		sum += length;
	}
	*bytes = sum;
	return i;
}

static inline uint16_t
admit(struct rdmsg_worker *w, struct conn *c, struct rte_mbuf *const *msgs, uint16_t n, int *error)
{
	struct rte_mbuf **ring = c->tx.ring;
	uint32_t head = c->tx.head, mask = w->tx_ring_mask, held = c->tx.mbufs;
	uint64_t bytes;
	unsigned int i = admit_simple(w, c, msgs, n, &bytes);

	for (held += i; i < n; i++) {
		struct rte_mbuf *msg = msgs[i];
		int rc = check_message(w, c, msg, held, msg->nb_segs);

		if (unlikely(rc != 0)) {
			*error = rc;
			break;
		}
		ring[(head + i) & mask] = msg;
		held += msg->nb_segs;
		bytes += msg->pkt_len;
	}
	count_admitted(w, c, i, held - c->tx.mbufs, bytes);
	return i;
}

/* Whole or not at all. A connection may take only half of what is left, so others find some too. */
static struct rte_mbuf *
copy_message(struct rdmsg_worker *w, const struct conn *c, const struct rte_mbuf *msg,
	     uint32_t mbufs)
{
	uint64_t own_share = c->tx.mbufs > 0 ? c->tx.mbufs + mbufs : 0;

	if (w->counters.tx_mbufs + mbufs + own_share > w->limits.copy_budget)
		return NULL;
	return rdmsg_mbuf_copy(msg, w->tx_pool);
}

static uint16_t
admit_copies(struct rdmsg_worker *w, struct conn *c, struct rte_mbuf *const *msgs, uint16_t n,
	     int *error)
{
	uint16_t i;

	for (i = 0; i < n; i++) {
		uint32_t mbufs = (RTE_MAX(msgs[i]->pkt_len, 1u) - 1) / w->limits.buffer_size + 1;
		struct rte_mbuf *copy;

		*error = check_message(w, c, msgs[i], c->tx.mbufs, mbufs);
		if (*error != 0)
			break;
		copy = copy_message(w, c, msgs[i], mbufs);
		if (!c->tx.lacks_copies)
			c->tx.lacks_copies_since_ns = w->tick_ns;
		c->tx.lacks_copies = copy == NULL;
		if (copy == NULL) {
			/* The next visit raises WRITABLE, unless a release has by then. */
			c->tx.writable_at = UINT32_MAX;
			timer_arm(w, c, 1);
			COUNT(w, stalls_pool, 1);
			*error = EAGAIN;
			break;
		}
		c->tx.ring[c->tx.head & w->tx_ring_mask] = copy;
		count_admitted(w, c, 1, copy->nb_segs, copy->pkt_len);
		COUNT(w, tx_copies, 1);
		rte_pktmbuf_free(msgs[i]);
	}
	return i;
}

static int
why_closed(const struct conn *c)
{
	if (c == NULL)
		return ESTALE;
	return conn_is_connecting(c) ? ENOTCONN : EPIPE;
}

uint16_t
tx_queue(struct rdmsg_worker *w, struct conn *c, struct rte_mbuf *const *msgs, uint16_t n)
{
	uint16_t taken = 0;
	int error = 0;

	/* Sending may free messages at once and so make room: go round until it does not. */
	for (;;) {
		uint32_t held;
		uint16_t admitted;

		if (unlikely(c == NULL || !c->tx.open)) {
			error = why_closed(c);
			break;
		}
		if (unlikely(w->limits.copy_always))
			admitted = admit_copies(w, c, msgs + taken, n - taken, &error);
		else
			admitted = admit(w, c, msgs + taken, n - taken, &error);
		taken += admitted;
		held = c->tx.mbufs;
		if (admitted > 0)
			tx_pump(w, c, RTE_MAX((unsigned int)admitted, (unsigned int)TX_TURN));
		if (likely(taken == n))
			return n;
		if (error != EAGAIN || (c->tx.mbufs == held && c->tx.open))
			break;
	}
	if (error == EAGAIN)
		c->tx.owes_writable = true;
	rte_errno = error;
	return taken;
}
