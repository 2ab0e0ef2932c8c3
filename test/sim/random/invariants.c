/* SPDX-License-Identifier: BSD-3-Clause */
/* Counts what a worker really holds, and compares that with its own books and with the pools. */
#include <inttypes.h>

#include "msg/op.h"
#include "msg/rx.h"
#include "sim/random/run.h"

#define POOLS 4

#define HOLDS(a, relation, b) \
	do { \
		uint64_t a_ = (a), b_ = (b); \
		if (unlikely(!(a_ relation b_))) \
			violated(census, #a " " #relation " " #b, a_, b_); \
	} while (0)

struct census {
	const struct test_node *node;
	struct rte_mempool *pools[POOLS];
	uint32_t mbufs[POOLS];
	uint32_t conns, kept_slots, qps, retired, busy, awaited;
	uint32_t tx_mbufs, data_sends, sends, loans, ops;
	uint32_t charge, credits, own_posted, granted, borrowed, grant_left;
};

static void
violated(const struct census *census, const char *rule, uint64_t a, uint64_t b)
{
	fail_msg("Host %u worker %u breaks %s, with %" PRIu64 " and %" PRIu64, census->node->host,
		 census->node->worker->id, rule, a, b);
}

static void
count_in(struct census *census, const struct rte_mempool *pool, uint32_t mbufs)
{
	for (unsigned int i = 0; i < POOLS; i++)
		census->mbufs[i] += census->pools[i] == pool ? mbufs : 0;
}

/* Returns its segments. */
static uint32_t
count_chain(struct census *census, struct rte_mbuf *segment)
{
	uint32_t segments = 0;

	for (; segment != NULL; segment = segment->next, segments++) {
		count_in(census, segment->pool, 1);
		if (RTE_MBUF_CLONED(segment))
			count_in(census, rte_mbuf_from_indirect(segment)->pool, 1);
	}
	return segments;
}

static void
count_sending(struct census *census, const struct rdmsg_worker *w, const struct conn *c)
{
	uint32_t messages = c->tx.head - c->tx.tail, sends = c->sq.head - c->sq.tail;
	uint32_t segments = 0, buffers = 0;

	HOLDS(messages, <=, w->limits.tx_cap);
	HOLDS(c->tx.next - c->tx.tail, <=, messages);
	for (uint32_t at = c->tx.tail; at != c->tx.head; at++)
		segments += count_chain(census, c->tx.ring[at & w->tx_ring_mask]);
	HOLDS(c->tx.mbufs, ==, segments);
	if (messages > 1)
		HOLDS(segments, <=, w->limits.tx_cap);

	HOLDS(sends, <=, c->sq.size);
	HOLDS(c->sq.size, <=, w->limits.send_queue);
	HOLDS(c->sq.data_sends, <=, sends);
	for (uint32_t at = c->sq.tail; at != c->sq.head; at++)
		buffers += c->sq.slots[at & c->sq.slot_mask].buffer != NULL;
	HOLDS(c->sq.buffers, ==, buffers);
	count_in(census, w->tx_pool, buffers);

	census->tx_mbufs += segments + buffers;
	census->sends += sends;
	census->loans += c->sq.on_loan;
	census->data_sends += c->sq.data_sends;
	census->awaited += c->sq.awaited;
}

static void
count_receiving(struct census *census, const struct conn *c)
{
	const struct conn_rx *rx = &c->rx;
	uint32_t partial = count_chain(census, rx->partial);
	uint32_t held = rx->partial_granted ? 0 : partial, granted = rx->grant_size, queued = 0;

	for (struct rte_mbuf *frame = rx->first; frame != NULL; frame = *queued_next(frame)) {
		uint32_t segments = count_chain(census, frame), messages = 1;

		if (frame->packet_type == QUEUED_BATCH) {
			messages = buffer_header(frame)->count;
			messages -= frame == rx->first ? rx->batch_index : 0;
			held += messages;
		} else if (frame->packet_type == QUEUED_GRANTED) {
			granted += segments;
		} else {
			held += segments;
		}
		queued += messages;
	}
	HOLDS(rx->held, ==, held);
	HOLDS(rx->granted, ==, granted);
	HOLDS(rx->arrived - rx->taken, ==, queued);
	HOLDS(rx->told_limit - rx->spent, <=, rx->limit - rx->spent);
	HOLDS(list_is_linked(&c->rx_link), ==, queued > 0 && rx->announced && !rx->paused);

	census->credits += rx->queue->owner == NULL ? rx->limit - rx->spent : 0;
	census->own_posted += rx->own_queue.posted;
	census->charge += rx->charge;
	census->busy += rx->busy;
	census->granted += granted;
	census->borrowed += rx->borrowed;
	census->grant_left += rx->grant_left;
}

static void
count_ops(struct census *census, const struct conn *c)
{
	uint32_t ops = 0, unfinished = 0, unposted = 0, bytes = 0;

	for (const struct op *op = c->ops.first; op != NULL; op = op->next, ops++) {
		unfinished += unfinished > 0 || op == c->ops.unfinished;
		unposted += unposted > 0 || op == c->ops.unposted;
		/* No message passes an operation. */
		if (unposted > 0)
			HOLDS(op->position - c->tx.next, <=, c->tx.head - c->tx.next);
	}
	HOLDS(c->ops.count, ==, ops);
	HOLDS(unposted, <=, unfinished);
	HOLDS(unposted > 0, ==, c->ops.unposted != NULL);
	HOLDS(unfinished > 0, ==, c->ops.unfinished != NULL);
	HOLDS(c->events >> RDMSG_EVENT_DONE & 1, ==, ops > unfinished);
	for (uint32_t at = c->sq.tail; at != c->sq.head; at++)
		bytes += c->sq.slots[at & c->sq.slot_mask].op_bytes;
	HOLDS(c->sq.op_bytes, ==, bytes);
	census->ops += ops;
}

static void
check_resuming(const struct census *census, const struct conn *c)
{
	bool may_replay = c->resume.agreed && (!conn_has_ended(c) || c->goes_on);

	if (may_replay)
		HOLDS(c->tx.taken - c->tx.tail, <=, c->tx.head - c->tx.tail);
	if (c->resume.interrupted)
		HOLDS(may_replay && c->state != CONN_ESTABLISHED, ==, true);
	if (c->state == CONN_FAREWELL)
		HOLDS(c->resume.agreed && !c->goes_on, ==, true);
	if (c->state != CONN_WAITING)
		return;
	HOLDS(c->goes_on && c->qp == NULL && !c->setup.linked, ==, true);
	HOLDS(c->rx.partial == NULL && c->rx.grant_size == 0, ==, true);
	HOLDS(c->sq.head, ==, c->sq.tail);
}

static void
count_conn(struct census *census, const struct rdmsg_worker *w, const struct conn *c)
{
	/* Something must be due to move it on. */
	if (c->state != CONN_FREE && c->state != CONN_CLOSED)
		HOLDS(list_is_linked(&c->timer_link) || list_is_linked(&c->step_link), ==, true);
	census->conns += c->state != CONN_FREE;
	census->kept_slots += c->state == CONN_FREE;
	census->qps += c->qp != NULL;
	census->retired += c->state == CONN_RETIRED;
	count_sending(census, w, c);
	count_receiving(census, c);
	count_ops(census, c);
	if (c->state != CONN_FREE)
		check_resuming(census, c);
}

static void
check_books(const struct census *census, const struct rdmsg_worker *w)
{
	const struct limits *limits = &w->limits;
	const struct recv_stock *stock = &w->stock;

	HOLDS(w->counters.conns, ==, census->conns);
	HOLDS(w->free_count + census->conns + census->kept_slots, ==, limits->max_conns);
	HOLDS(w->counters.qps, ==, census->qps);
	HOLDS(w->counters.qps_retiring, ==, census->retired);
	HOLDS(w->counters.tx_mbufs, ==, census->tx_mbufs);
	HOLDS(w->ops_held, ==, census->ops);
	HOLDS(w->awaited, ==, census->awaited);
	HOLDS(w->data_sends, ==, census->data_sends);
	HOLDS(census->sends, <=, limits_sends(limits));
	HOLDS(w->free_ring_count + census->loans, ==, limits_send_rings(limits));

	HOLDS(w->busy_conns, ==, census->busy);
	HOLDS((uint64_t)w->rx_budget_free + census->charge, ==, limits->rx_budget);
	HOLDS((uint64_t)w->grant_reserve_free + census->borrowed, ==, limits_grant_reserve(limits));
	HOLDS((uint64_t)w->grant_budget_free + census->granted - census->borrowed, ==,
	      limits_grant_budget(limits));
	HOLDS(stock->spares_reserved + stock->unpack_lacks, ==,
	      census->grant_left + limits_unpack_reserve(limits));
	HOLDS(stock->spares_reserved, <=, stock->spare_count);
	HOLDS(stock->spare_count, <=, limits_spares(limits) + POLL_BATCH);
	HOLDS(stock->srq.promised, ==, limits->srq ? limits->control_buffers + census->credits : 0);
	HOLDS(w->counters.rx_posted, ==, stock->slot_count - stock->free_count);
	HOLDS(w->counters.rx_posted, ==, stock->srq.posted + stock->lost + census->own_posted);
}

void
invariants_check(const struct test_node *node)
{
	const struct rdmsg_worker *w = node->worker;
	struct census all = {
		node, {node->rx_pool, node->copy_pool, node->source.pool, node->source.stray_pool}};
	struct census *census = &all;

	for (const struct conn *c = w->conns; c < w->conns + w->limits.max_conns; c++)
		if (c->state != CONN_FREE || c->quarantined)
			count_conn(census, w, c);
	check_books(census, w);
	transfers_check_pins(node);
	count_in(census, node->rx_pool, w->counters.rx_posted + w->stock.spare_count);
	for (unsigned int i = 0; i < node->hoard_count; i++)
		count_in(census, node->rx_pool, node->hoard[i]->nb_segs);
	for (unsigned int i = 0; i < POOLS; i++)
		if (census->pools[i] != NULL)
			HOLDS(rte_mempool_in_use_count(census->pools[i]), ==, census->mbufs[i]);
}
