/* SPDX-License-Identifier: BSD-3-Clause */
/* A connection's ring of accepted messages: admits them up to its cap, and frees them when sent. */
#include <rte_errno.h>

#include "msg/data/data.h"
#include "util/mbufs.h"

/* Of one pump, in calls of the path. A long call counts for several. */
#define TURN 32
#define TURN_MESSAGES 32

void
tx_init(struct rdmsg_worker *w, struct conn *c)
{
	c->tx.ring = &w->tx_rings[(size_t)(c - w->conns) * (w->tx_ring_mask + 1)];
	c->tx.head = c->tx.tail = c->path->sent;
}

void
tx_open(const struct rdmsg_worker *w, struct conn *c)
{
	c->tx.open = true;
	c->tx.may_skip_ring = !c->resume.agreed && !w->ctx.limits.copy_always;
}

static void
raise_writable(struct rdmsg_worker *w, struct conn *c)
{
	if (c->tx.owes_writable) {
		c->tx.owes_writable = false;
		event_raise(w, c, RDMSG_EVENT_WRITABLE);
	}
}

void
tx_shut(struct rdmsg_worker *w, struct conn *c, bool wake)
{
	c->tx.open = c->tx.may_skip_ring = false;
	if (wake)
		raise_writable(w, c);
}

static __rte_noinline void
free_messages(struct rte_mbuf **msgs, uint32_t n)
{
	rdmsg_mbufs_free(msgs, n);
}

static void
release(struct rdmsg_worker *w, struct conn *c, uint32_t upto)
{
	struct conn_tx *tx = &c->tx;
	uint32_t count = upto - tx->tail;
	uint32_t start = tx->tail & w->tx_ring_mask;
	uint32_t before_wrap = RTE_MIN(count, w->tx_ring_mask + 1 - start);
	uint32_t mbufs = count;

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
	ctx_count_tx_mbufs(&w->ctx, -(int64_t)mbufs);
	if (unlikely(tx->owes_writable) && tx->mbufs <= tx->writable_at)
		raise_writable(w, c);
}

void
tx_release_sent(struct rdmsg_worker *w, struct conn *c)
{
	uint32_t upto = path_released(c->path);

	if (unlikely(c->path->terms.resumable) && count_after(upto, c->path->peer_taken))
		upto = c->path->peer_taken;
	if (count_after(upto, c->tx.tail))
		release(w, c, upto);
}

void
tx_release_all(struct rdmsg_worker *w, struct conn *c)
{
	if (c->tx.head != c->tx.tail)
		release(w, c, c->tx.head);
}

bool
tx_visit(struct rdmsg_worker *w, struct conn *c)
{
	/* The application has not tried again since the last WRITABLE. */
	c->tx.lacks_copies &= c->tx.owes_writable;
	if (c->path->stall != RDMSG_STALL_NONE)
		path_wake_tx(c->path);
	if (c->tx.mbufs <= c->tx.writable_at)
		raise_writable(w, c);
	return c->tx.head == c->tx.tail && !c->tx.owes_writable && c->ops.count == 0;
}

/* Returns what that cost of the turn. */
static inline int
send_messages(const struct rdmsg_worker *w, struct conn *c, uint32_t upto)
{
	struct path *path = c->path;
	uint32_t start = path->sent & w->tx_ring_mask;
	uint32_t n = RTE_MIN(upto - path->sent, w->tx_ring_mask + 1 - start);
	uint32_t went = path->ops->tx(path, &c->tx.ring[start], n);

	if (likely(went == n))
		return 1;
	return went < TURN_MESSAGES || path->stall != RDMSG_STALL_NONE ? TURN : TURN / 4;
}

static __rte_noinline int
send_op(struct conn *c)
{
	int bytes = op_post(c);

	return bytes < 0 ? TURN : 1 + bytes / (int)(PATH_TRANSFER_BYTES / TURN);
}

void
tx_pump(struct rdmsg_worker *w, struct conn *c)
{
	struct path *path = c->path;

	for (int turn = TURN; likely(path->state == PATH_UP);) {
		const struct op *op = c->ops.unposted;
		uint32_t upto = unlikely(op != NULL) ? op->position : c->tx.head;

		if (path->sent == upto && op == NULL)
			break;
		if (unlikely(turn <= 0)) {
			if (path->stall == RDMSG_STALL_NONE)
				path_wake_tx(path);
			break;
		}
		turn -= path->sent != upto ? send_messages(w, c, upto) : send_op(c);
	}
	tx_release_sent(w, c);
	if (unlikely(c->finish.wanted))
		path_notify(path);
}

/* Returns 0 if a message that takes so many mbufs may join those that the connection holds. */
static inline int
check_message(const struct rdmsg_worker *w, struct conn *c, const struct rte_mbuf *msg,
	      uint32_t held, uint32_t mbufs)
{
	uint32_t cap = w->ctx.limits.tx_cap;

	if (unlikely(msg->pkt_len > c->path->terms.max_message))
		return EMSGSIZE;
	if (unlikely(held + mbufs > cap) && held > 0) {
		c->tx.writable_at = RTE_MIN(cap / 2, cap - RTE_MIN(cap, mbufs));
		return EAGAIN;
	}
	if (unlikely(msg->nb_segs != 1 || msg->next != NULL || msg->pkt_len != msg->data_len) &&
	    !rdmsg_chain_is_sound(msg))
		return EINVAL;
	return 0;
}

/* Every message that the connection takes is counted here, whichever way it then goes. */
static inline void
count_accepted(struct rdmsg_worker *w, struct conn *c, uint32_t messages, uint64_t bytes)
{
	c->tx.head += messages;
	c->tx.accepted += messages;
	c->tx.bytes += bytes;
	COUNT(&w->ctx, tx_messages, messages);
	COUNT(&w->ctx, tx_bytes, bytes);
	timer_wake(w, c);
}

static inline void
count_held(struct rdmsg_worker *w, struct conn *c, uint32_t mbufs)
{
	c->tx.mbufs += mbufs;
	ctx_count_tx_mbufs(&w->ctx, mbufs);
}

static inline bool
is_simple(const struct rte_mbuf *msg, uint32_t max_message)
{
	return likely(msg->pkt_len == msg->data_len && msg->data_len <= max_message &&
		      msg->nb_segs == 1 && msg->next == NULL);
}

/* The leading messages that are one segment each, and fit before the cap and the ring's end. */
static inline unsigned int
admit_simple(const struct rdmsg_worker *w, const struct conn *c, struct rte_mbuf *const *msgs,
	     uint32_t n, uint32_t max_message, uint64_t *bytes)
{
	struct rte_mbuf **ring = &c->tx.ring[c->tx.head & w->tx_ring_mask];
	uint32_t cap = w->ctx.limits.tx_cap;
	uint64_t sum = 0;
	size_t i;

	n = RTE_MIN(n, cap - RTE_MIN(cap, c->tx.mbufs));
	n = RTE_MIN(n, (~c->tx.head & w->tx_ring_mask) + 1);
#pragma GCC unroll 4
	for (i = 0; i < n; i++) {
		struct rte_mbuf *msg = msgs[i];

		if (!is_simple(msg, max_message))
			break;
		sum += msg->data_len;
		ring[i] = msg;
	}
	*bytes = sum;
	return i;
}

static inline uint16_t
admit(struct rdmsg_worker *w, struct conn *c, struct rte_mbuf *const *msgs, uint16_t n, int *error)
{
	struct rte_mbuf **ring = c->tx.ring;
	uint32_t head = c->tx.head, mask = w->tx_ring_mask, held = c->tx.mbufs;
	uint32_t max_message = c->path->terms.max_message;
	uint64_t bytes;
	/* No segment can exceed the usual limit, so that loop has a test less. */
	unsigned int i = max_message >= UINT16_MAX
				 ? admit_simple(w, c, msgs, n, UINT16_MAX, &bytes)
				 : admit_simple(w, c, msgs, n, max_message, &bytes);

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
	count_accepted(w, c, i, bytes);
	count_held(w, c, held - c->tx.mbufs);
	return i;
}

/*
 * A connection may take only half of what is left of the budget, so that others find some too. If
 * stalled ones hold it all, the receive pool lends what it has beyond a longest message.
 */
static bool
may_copy(const struct worker_ctx *ctx, const struct conn *c, uint32_t mbufs)
{
	uint64_t own_share = c->tx.mbufs > 0 ? c->tx.mbufs + mbufs : 0;

	return ctx->counters.tx_mbufs + mbufs + own_share <= ctx->limits.copy_budget ||
	       (c->tx.mbufs == 0 && ctx->tx_pool == ctx->rx.pool &&
		rx_pool_can_spare(&ctx->rx, mbufs + ctx->limits.max_fragments));
}

/*
 * Sending a copy may take one more mbuf, and the budget knows nothing of those that others hold. A
 * receive pool has a reserve for that, and a message from the same pool leaves its own.
 */
static struct rte_mbuf *
copy_message(const struct worker_ctx *ctx, const struct rte_mbuf *msg)
{
	struct rte_mbuf *spare, *copy;

	if (ctx->tx_pool == ctx->rx.pool || ctx->tx_pool == msg->pool)
		return rdmsg_mbuf_copy(msg, ctx->tx_pool);
	spare = rte_mbuf_raw_alloc(ctx->tx_pool);
	if (spare == NULL)
		return NULL;
	copy = rdmsg_mbuf_copy(msg, ctx->tx_pool);
	rte_mbuf_raw_free(spare);
	return copy;
}

static uint16_t
admit_copies(struct rdmsg_worker *w, struct conn *c, struct rte_mbuf *const *msgs, uint16_t n,
	     int *error)
{
	struct worker_ctx *ctx = &w->ctx;
	uint16_t i;

	for (i = 0; i < n; i++) {
		uint32_t mbufs = pieces_of(msgs[i]->pkt_len, ctx->limits.buffer_size);
		struct rte_mbuf *copy;

		*error = check_message(w, c, msgs[i], c->tx.mbufs, mbufs);
		if (*error != 0)
			break;
		copy = may_copy(ctx, c, mbufs) ? copy_message(ctx, msgs[i]) : NULL;
		if (!c->tx.lacks_copies)
			c->tx.lacks_copies_ns = ctx->tick_ns;
		c->tx.lacks_copies = copy == NULL;
		if (copy == NULL) {
			/* The next visit raises WRITABLE, unless a release has by then. */
			c->tx.writable_at = UINT32_MAX;
			path_visit_in(c->path, 1);
			COUNT(ctx, stalls_pool, 1);
			*error = EAGAIN;
			break;
		}
		c->tx.ring[c->tx.head & w->tx_ring_mask] = copy;
		count_accepted(w, c, 1, copy->pkt_len);
		count_held(w, c, copy->nb_segs);
		COUNT(ctx, tx_copies, 1);
		rte_pktmbuf_free(msgs[i]);
	}
	return i;
}

static __rte_noinline uint16_t
queue_messages(struct rdmsg_worker *w, rdmsg_conn_t conn, struct rte_mbuf *const *msgs, uint16_t n)
{
	uint16_t taken = 0;
	int error = 0;
	struct conn *c;

	if (!worker_is_bound_here(w) && worker_check_owner(w) != 0)
		return 0;
	c = conn_by_handle(w, conn);
	if (unlikely(c == NULL || !c->tx.open)) {
		rte_errno = c == NULL ? ESTALE : conn_is_connecting(c) ? ENOTCONN : EPIPE;
		return 0;
	}
	/* Sending may free messages at once and so make room: go round until it does not. */
	for (;;) {
		uint32_t held;
		uint16_t admitted;

		if (unlikely(w->ctx.limits.copy_always))
			admitted = admit_copies(w, c, msgs + taken, n - taken, &error);
		else
			admitted = admit(w, c, msgs + taken, n - taken, &error);
		taken += admitted;
		held = c->tx.mbufs;
		if (admitted > 0)
			tx_pump(w, c);
		if (likely(taken == n))
			return n;
		if (error != EAGAIN || c->tx.mbufs == held)
			break;
	}
	c->tx.owes_writable |= error == EAGAIN;
	rte_errno = error;
	return taken;
}

/* A lone message with nothing before it skips the ring, if the path can copy it at once. */
uint16_t
rdmsg_tx_burst(struct rdmsg_worker *w, rdmsg_conn_t conn, struct rte_mbuf *const *msgs, uint16_t n)
{
	struct rte_mbuf *msg;
	struct conn *c;

	if (n != 1 || !worker_is_bound_here(w))
		return queue_messages(w, conn, msgs, n);
	c = conn_by_handle(w, conn);
	msg = msgs[0];
	if (unlikely(c == NULL || !c->tx.may_skip_ring || c->tx.head != c->tx.tail ||
		     c->ops.unfinished != NULL) ||
	    !is_simple(msg, c->path->terms.max_message) || !c->path->ops->tx_one(c->path, msg))
		return queue_messages(w, conn, msgs, 1);
	c->tx.tail++;
	count_accepted(w, c, 1, msg->pkt_len);
	if (unlikely(!rdmsg_mbuf_free_to_cache(msg)))
		free_messages(&(struct rte_mbuf *){msg}, 1);
	return 1;
}

static int
submit(struct rdmsg_worker *w, rdmsg_conn_t conn, const struct rdmsg_op *op,
       enum rdmsg_opcode opcode)
{
	struct conn *c;
	int rc = conn_find(w, conn, &c);

	if (rc == 0)
		rc = op_submit(w, c, op, opcode);
	if (rc == 0)
		tx_pump(w, c);
	return rc;
}

int
rdmsg_read(struct rdmsg_worker *w, rdmsg_conn_t conn, const struct rdmsg_op *op)
{
	return submit(w, conn, op, RDMSG_OP_READ);
}

int
rdmsg_write(struct rdmsg_worker *w, rdmsg_conn_t conn, const struct rdmsg_op *op)
{
	return submit(w, conn, op, RDMSG_OP_WRITE);
}
