/* SPDX-License-Identifier: BSD-3-Clause */
/* What must hold of connections after every step, whatever their transport. */
#include <inttypes.h>

#include "sim/random/census.h"
#include "sim/random/run.h"

void
census_violated(const struct census *census, const char *rule, uint64_t a, uint64_t b)
{
	fail_msg("Host %u worker %u breaks %s, with %" PRIu64 " and %" PRIu64, census->node->host,
		 census->node->worker->ctx.id, rule, a, b);
}

void
count_in(struct census *census, const struct rte_mempool *pool, uint32_t mbufs)
{
	for (unsigned int i = 0; i < POOLS; i++)
		census->mbufs[i] += census->pools[i] == pool ? mbufs : 0;
}

uint32_t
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
	uint32_t messages = c->tx.head - c->tx.tail, segments = 0;

	HOLDS(messages, <=, w->ctx.limits.tx_cap);
	if (c->state != CONN_FREE && !conn_has_ended_for_good(c))
		HOLDS(c->path->sent - c->tx.tail, <=, messages);
	for (uint32_t at = c->tx.tail; at != c->tx.head; at++)
		segments += count_chain(census, c->tx.ring[at & w->tx_ring_mask]);
	HOLDS(c->tx.mbufs, ==, segments);
	if (messages > 1)
		HOLDS(segments, <=, w->ctx.limits.tx_cap);
	census->tx_mbufs += segments;
}

static void
count_receiving(struct census *census, const struct conn *c)
{
	const struct path *path = c->path;
	uint32_t returned = 0;

	for (struct rte_mbuf *msg = c->rx.returned; msg != NULL; msg = *queued_next(msg))
		returned += count_chain(census, msg);
	HOLDS(c->rx.returned_mbufs, ==, returned);
	if (!c->rx.announced || path->paused)
		HOLDS(list_is_linked(&path->readable_link), ==, false);
	else if (!path->rx_blocked && conn_has_messages(c))
		HOLDS(list_is_linked(&path->readable_link), ==, true);
}

static void
check_ops(const struct census *census, const struct conn *c)
{
	uint32_t ops = 0, unfinished = 0, unposted = 0;

	for (const struct op *op = c->ops.first; op != NULL; op = op->next, ops++) {
		unfinished += unfinished > 0 || op == c->ops.unfinished;
		unposted += unposted > 0 || op == c->ops.unposted;
		/* No message passes an operation. */
		if (unposted > 0)
			HOLDS(op->position - c->path->sent, <=, c->tx.head - c->path->sent);
	}
	HOLDS(c->ops.count, ==, ops);
	HOLDS(unposted, <=, unfinished);
	HOLDS(unposted > 0, ==, c->ops.unposted != NULL);
	HOLDS(unfinished > 0, ==, c->ops.unfinished != NULL);
	HOLDS(c->events.waiting >> RDMSG_EVENT_DONE & 1, ==, ops > unfinished);
}

static void
check_resuming(const struct census *census, const struct conn *c)
{
	bool may_replay = c->resume.agreed && !conn_has_ended_for_good(c);

	if (may_replay)
		HOLDS(c->path->peer_taken - c->tx.tail, <=, c->tx.head - c->tx.tail);
	if (c->resume.interrupted)
		HOLDS(may_replay && c->state != CONN_ESTABLISHED, ==, true);
	if (c->state == CONN_WAITING)
		HOLDS(c->close.will_reconnect && c->path->state == PATH_IDLE && !c->cm.bound, ==,
		      true);
}

static void
count_conns(struct census *census, const struct rdmsg_worker *w)
{
	uint32_t conns = 0, kept_slots = 0, ops = 0, op_holders = 0;

	FOR_EACH_CONN(c, w)
	{
		if (c->state == CONN_FREE) {
			if (c->path != NULL && c->path->quarantined) {
				count_sending(census, w, c);
				kept_slots++;
			}
			continue;
		}
		/* Something must be due to move it on. */
		if (c->state != CONN_CLOSED)
			HOLDS(list_is_linked(&c->timer.visit.link) ||
				      list_is_linked(&c->path->slow_link),
			      ==, true);
		count_sending(census, w, c);
		count_receiving(census, c);
		check_ops(census, c);
		check_resuming(census, c);
		conns++;
		ops += c->ops.count;
		op_holders += c->ops.count > 0;
	}
	HOLDS(w->ctx.counters.conns, ==, conns);
	HOLDS(w->free_count + conns + kept_slots, ==, w->ctx.limits.max_conns);
	HOLDS(w->op_budget.used, ==, ops);
	HOLDS(w->op_budget.holders, ==, op_holders);
}

void
invariants_check(const struct test_node *node)
{
	const struct rdmsg_worker *w = node->worker;
	struct census all = {
		node, {node->rx_pool, node->copy_pool, node->source.pool, node->source.stray_pool}};
	struct census *census = &all;

	count_conns(census, w);
	if (node->engine->regions.devs[0]->queues != NULL)
		count_rc(census, w);
	else
		(transport == ON_SHM ? count_shm : count_tcp)(census, w);
	if (node->app != NULL)
		count_rpc(census, node->app);
	HOLDS(w->ctx.counters.tx_mbufs, ==, census->tx_mbufs);
	HOLDS(w->ctx.rx.claimed, ==, census->claimed);
	HOLDS(w->ctx.rx.moving, <=,
	      RTE_MIN(w->ctx.rx.claimed, w->ctx.rx.planned + w->ctx.rx.headroom));
	for (unsigned int i = 0; i < node->hoard_count; i++)
		count_in(census, node->rx_pool, node->hoard[i]->nb_segs);
	for (unsigned int i = 0; i < POOLS; i++)
		if (census->pools[i] != NULL)
			HOLDS(rte_mempool_in_use_count(census->pools[i]), ==, census->mbufs[i]);
}
