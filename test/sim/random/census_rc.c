/* SPDX-License-Identifier: BSD-3-Clause */
/* What must hold of queue pairs, credits and receive buffers after every step. */
#include "kit/internals.h"
#include "rc/plan.h"
#include "rc/rx_queue.h"
#include "secure/group.h"
#include "sim/random/census.h"

struct sums {
	uint32_t qps, retired, busy, awaited, data_sends, senders, sends, loans, transferring;
	uint32_t charge, credits, own_posted;
};

static void
count_sending(struct census *census, struct sums *sums, const struct rc_path *p)
{
	const struct worker_ctx *ctx = path_ctx(&p->base);
	uint32_t sends = p->sq.head - p->sq.tail, buffers = 0, op_bytes = 0;

	HOLDS(sends, <=, p->sq.size);
	HOLDS(p->sq.size, <=, ctx->limits.send_queue);
	HOLDS(p->sq.data_sends, <=, sends);
	for (uint32_t at = p->sq.tail; at != p->sq.head; at++) {
		buffers += p->sq.slots[at & p->sq.slot_mask].buffer != NULL;
		op_bytes += p->sq.slots[at & p->sq.slot_mask].op_bytes;
	}
	HOLDS(p->sq.buffers, ==, buffers);
	HOLDS(p->sq.op_bytes, ==, op_bytes);
	count_in(census, ctx->tx_pool, buffers);

	census->tx_mbufs += buffers;
	sums->sends += sends;
	sums->loans += p->sq.on_loan;
	sums->data_sends += p->sq.data_sends;
	sums->senders += p->sq.data_sends > 0;
	sums->transferring += op_bytes > 0;
	sums->awaited += p->sq.awaited;
}

static void
count_receiving(struct census *census, struct sums *sums, const struct rc_path *p)
{
	const struct rc_credit *credit = &p->credit;
	uint32_t partial = count_chain(census, p->partial.first);
	uint32_t held = p->partial.granted ? 0 : partial, granted = p->grant.size, queued = 0;

	HOLDS(count_chain(census, p->grant.mbufs) + (p->partial.granted ? partial : 0), ==,
	      p->grant.size);
	for (struct rte_mbuf *frame = p->queue.first; frame != NULL; frame = *queued_next(frame)) {
		uint32_t segments = count_chain(census, frame), messages = 1;

		if (frame->packet_type == QUEUED_BATCH) {
			messages = buffer_header(frame)->count;
			messages -= frame == p->queue.first ? p->queue.batch_index : 0;
			held += messages;
		} else if (frame->packet_type == QUEUED_GRANTED) {
			granted += segments;
		} else {
			held += segments;
		}
		queued += messages;
	}
	HOLDS(credit->held, ==, held);
	HOLDS(p->grant.held, ==, granted);
	HOLDS(p->base.arrived - p->base.taken, ==, queued);
	HOLDS(p->base.unread, ==, queued > 0);
	HOLDS(p->told.limit - credit->spent, <=, credit->limit - credit->spent);

	census->claimed += granted;
	sums->credits += p->recv.queue->owner == NULL ? credit->limit - credit->spent : 0;
	sums->own_posted += p->recv.own.posted;
	sums->charge += credit->charge;
	sums->busy += credit->busy;
}

static void
check_books(const struct census *census, const struct sums *sums, const struct rc_group *g)
{
	const struct limits *limits = &g->ctx->limits;
	const struct counters *counters = &g->ctx->counters;
	const struct recv_stock *stock = &g->stock;
	uint32_t forfeited =
		stock->lost_for_good - RTE_MIN(stock->lost_for_good, limits->rx_budget);

	HOLDS(counters->qps, ==, sums->qps);
	HOLDS(counters->qps_retiring, ==, sums->retired);
	HOLDS(g->sends.awaited, ==, sums->awaited);
	HOLDS(g->sends.transferring, ==, sums->transferring);
	HOLDS(g->sends.budget.used, ==, sums->data_sends);
	HOLDS(g->sends.budget.holders, ==, sums->senders);
	HOLDS(sums->sends, <=, g->lane->send_cq_capacity);
	HOLDS(g->sends.free_ring_count + sums->loans, ==, plan_send_rings(limits));

	HOLDS(g->credits.busy_paths, ==, sums->busy);
	HOLDS((int64_t)g->credits.budget_free + sums->charge, ==, limits->rx_budget);
	HOLDS(stock->reserved + stock->reserve_lacks, ==, plan_reserve(limits));
	HOLDS(stock->reserved, <=, stock->spare_count);
	HOLDS(stock->spare_count, <=, plan_reserve(limits) + 2 * POLL_BATCH);
	HOLDS(stock->srq.promised, ==,
	      limits->srq ? plan_control_buffers(limits) - forfeited + sums->credits : 0);
	HOLDS(counters->rx_posted, ==, stock->slot_count - stock->free_count);
	HOLDS(counters->rx_posted, ==, stock->srq.posted + stock->lost + sums->own_posted);
}

static void
count_encrypted(struct census *census, const struct secure_path *p)
{
	const struct path *inner = p->inner;

	count_stream(census, &p->stream);
	/* The worker would take the inner path for a connection's own. */
	HOLDS(list_is_linked(&inner->readable_link) || list_is_linked(&inner->writable_link) ||
		      list_is_linked(&inner->changed_link) || list_is_linked(&inner->slow_link),
	      ==, false);
	HOLDS(inner->state == PATH_IDLE, ==, p->stream.base.state == PATH_IDLE);
	HOLDS(inner->unread, <=, list_is_linked(&p->stream.ready_link));
	if (inner->state == PATH_IDLE)
		HOLDS(p->stream.tls != NULL || inner->unread, ==, false);
}

void
count_rc(struct census *census, const struct rdmsg_worker *w)
{
	const struct rc_group *g = worker_rc_group(w);
	struct sums sums = {0};

	FOR_EACH_CONN(c, w)
	{
		const struct rc_path *p = &g->paths[c - w->conns];

		if (c->path == NULL || (c->state == CONN_FREE && !p->base.quarantined))
			continue;
		if (c->path != &p->base)
			count_encrypted(census, secure_path_of(c->path));
		sums.qps += p->qp.qp != NULL;
		sums.retired += list_is_linked(&p->drain.link);
		if (p->base.state == PATH_DRAINED)
			HOLDS(list_is_linked(&p->drain.link), !=,
			      list_is_linked(&c->path->slow_link));
		count_sending(census, &sums, p);
		count_receiving(census, &sums, p);
		if (c->state != CONN_WAITING)
			continue;
		HOLDS(p->qp.qp == NULL && p->partial.first == NULL && p->grant.size == 0, ==, true);
		HOLDS(p->sq.head, ==, p->sq.tail);
	}
	check_books(census, &sums, g);
	count_in(census, w->ctx.rx.pool, w->ctx.counters.rx_posted + g->stock.spare_count);
}
