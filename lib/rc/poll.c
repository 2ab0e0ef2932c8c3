/* SPDX-License-Identifier: BSD-3-Clause */
/* Polls the CQs, and checks each send completion against the path's own record. */
#include <errno.h>

#include "rc/control.h"
#include "rc/credit.h"
#include "rc/drain.h"
#include "rc/fault.h"
#include "rc/grant.h"
#include "rc/lookup.h"
#include "rc/poll.h"
#include "rc/rx_frame.h"
#include "rc/send_queue.h"
#include "rc/tx.h"

#define CREDIT_UPDATES_PER_POLL 32
#define SEND_BATCHES_PER_TICK 8
#define FIRST_NAP_NS (50 * RDMSG_MICROSECOND)
#define LONGEST_NAP_NS (4 * RDMSG_MILLISECOND)

static void
complete_send(struct rc_group *g, const struct rdmsg_wc *wc)
{
	uint32_t index = (wc->wr_id >> WR_PATH_SHIFT) & WR_PATH_MASK;
	struct rc_path *p;
	bool of_transfer;
	uint32_t ahead;

	if (unlikely(wc->wr_id >> WR_KIND_SHIFT != WR_KIND_SEND ||
		     index >= g->ctx->limits.max_conns)) {
		fault_stray_completion(g, wc);
		return;
	}
	p = &g->paths[index];
	if (unlikely((wc->wr_id & ~(uint64_t)WR_POSITION_MASK) != p->sq.wr_base)) {
		COUNT(g->ctx, stale_completions, 1);
		return;
	}
	ahead = (wc->wr_id - p->sq.tail) & WR_POSITION_MASK;
	if (unlikely(ahead >= p->sq.head - p->sq.tail || wc->qp_num != p->qp.number)) {
		fault_stray_completion(g, wc);
		return;
	}

	of_transfer = p->sq.op_bytes != 0;
	if (unlikely(of_transfer))
		transfer_completed(g, p, p->sq.tail + ahead + 1, wc->status);
	sq_retire(g, p, p->sq.tail + ahead + 1, wc->status == RDMSG_WC_SUCCESS);
	if (unlikely(wc->status != RDMSG_WC_SUCCESS))
		fault_completion(p, wc, of_transfer);
	if (unlikely(!is_up(p))) {
		drain_check(g, p);
		return;
	}
	/* While rings are scarce, none is kept for later. */
	if (unlikely(g->sends.free_ring_count == 0))
		sq_return_ring(g, p);
	if (p->base.stall == RDMSG_STALL_SEND_QUEUE)
		path_wake_tx(&p->base);
	if (!p->sq.control_busy)
		control_completed(g, p);
}

/* Returns how many completions are in g->wcs, and advances the CQ's part of the epoch. */
static inline unsigned int
account_poll(struct rc_group *g, int n, uint64_t *epoch, uint32_t capacity)
{
	if (unlikely((unsigned int)n > POLL_BATCH)) {
		WORKER_LOG(g->ctx, ERR,
			   "A completion queue of %s is dead (%s): see the kernel's log.",
			   g->base.dev->name, strerror(n < 0 ? -n : EOVERFLOW));
		fault_group(g, RDMSG_REASON_DEVICE_FAILED);
		return 0;
	}
	*epoch += n < POLL_BATCH ? capacity : POLL_BATCH;
	return n;
}

/* A device that leaves a field unwritten must not make the last poll's value look valid. */
static inline void
blank_completions(struct rc_group *g, unsigned int n)
{
	for (unsigned int i = 0; i < n; i++)
		g->wcs[i] = (struct rdmsg_wc){0};
}

static bool
poll_sends(struct rc_group *g)
{
	unsigned int n = account_poll(g, g->queues->poll_send(g->lane, g->wcs, POLL_BATCH),
				      &g->epoch.send, g->lane->send_cq_capacity);

	for (unsigned int i = 0; i < n; i++)
		complete_send(g, &g->wcs[i]);
	g->sends_polled_ns = g->ctx->now_ns;
	COUNT(g->ctx, tx_completions, n);
	blank_completions(g, n);
	return n > 0;
}

static __rte_always_inline bool
poll_receives(struct rc_group *g)
{
	unsigned int n = account_poll(g, g->queues->poll_recv(g->lane, g->wcs, POLL_BATCH),
				      &g->epoch.recv, g->lane->recv_cq_capacity);

	if (n > 0) {
		rx_complete(g, g->wcs, n);
		blank_completions(g, n);
	}
	return n > 0;
}

static void
update_credits(struct rc_group *g)
{
	for (unsigned int i = 0; i < CREDIT_UPDATES_PER_POLL && !list_is_empty(&g->credits.due);
	     i++) {
		struct rc_path *p = credit_next_due(g);

		credit_update(g, p);
		if (unlikely(grant_is_asked(p)))
			grant_update(g, p);
	}
}

static __rte_always_inline bool
poll_queues(struct rc_group *g, bool sends)
{
	bool busy = false;

	if (!list_is_empty(&g->credits.due))
		update_credits(g);
	if (sends && likely(g->base.failure == 0))
		busy = poll_sends(g);
	if (likely(g->base.failure == 0))
		busy |= poll_receives(g);
	return busy;
}

/* A worker that polls seldom must not take its own backlog for a peer's silence. */
static void
measure_lag(struct rc_group *g, bool caught_up)
{
	struct backlog *backlog = &g->backlog;
	uint64_t tick_ns = g->ctx->tick_ns;

	if (g->epoch.recv - backlog->mark_epoch >= g->lane->recv_cq_capacity)
		*backlog = (struct backlog){caught_up ? tick_ns : backlog->mark_ns, tick_ns,
					    g->epoch.recv};
	g->base.lag_ns = tick_ns - backlog->seen_ns;
}

/* An unsignalled send can fail too, which is why this looks at the send CQ regardless. */
static __rte_noinline bool
poll_thoroughly(struct rc_group *g)
{
	struct epoch before = g->epoch;
	bool busy;

	stock_settle(g);
	busy = poll_queues(g, true);
	measure_lag(g, g->epoch.recv - before.recv >= g->lane->recv_cq_capacity);
	/* A path's next heartbeat waits for the completion of its last. */
	for (uint64_t i = 1; i < SEND_BATCHES_PER_TICK && g->ctx->ticked && g->base.failure == 0 &&
			     g->epoch.send - before.send == i * POLL_BATCH;
	     i++)
		poll_sends(g);
	if (!list_is_empty(&g->retired))
		drain_pass_epochs(g);
	return busy;
}

bool
rc_poll(struct path_group *group)
{
	struct rc_group *g = rc_group_of(group);

	g->lane->now_ns = g->ctx->now_ns;
	if (unlikely(g->ctx->ticked || !list_is_empty(&g->retired)))
		return poll_thoroughly(g);
	return poll_queues(g, g->sends.awaited > 0);
}

/* A QP may be live, closing, retired or long gone, and its event may have come before. */
void
rc_event(struct path_group *group, enum rdmsg_dev_event_type type, uint64_t tag, int error)
{
	struct rc_group *g = rc_group_of(group);
	uint32_t index = tag & TAG_INDEX_MASK;
	struct rc_path *p;

	if (type != RDMSG_DEV_QP_FATAL && type != RDMSG_DEV_LAST_WQE) {
		fault_group(g, RDMSG_REASON_DEVICE_FAILED);
		return;
	}
	COUNT(g->ctx, last_wqe_events, type == RDMSG_DEV_LAST_WQE);
	if (index >= g->ctx->limits.max_conns)
		return;
	p = &g->paths[index];
	if (p->qp.qp == NULL || p->qp.tag != tag)
		return;
	if (type == RDMSG_DEV_LAST_WQE)
		drain_note_last_wqe(p);
	fault_event(p, error);
	drain_check(g, p);
}

static bool
visit_up(struct rc_group *g, struct rc_path *p, uint64_t period_ns)
{
	uint64_t quiet_ns = g->ctx->tick_ns - p->told.at_ns;
	bool idle = credit_visit(g, p) && p->sq.head == p->sq.tail && !p->sq.on_loan &&
		    p->partial.left == 0 && p->grant.size == 0 && !grant_is_asked(p) &&
		    p->base.taken == p->told.taken;
	bool unsignalled_tail = p->sq.head != p->sq.tail && !p->sq.awaited;

	transfer_visit(g, p, idle);
	lookup_answer(g, p);
	if (quiet_ns >= period_ns / 2)
		sq_return_ring(g, p);
	if (quiet_ns + period_ns >= p->base.terms.keepalive_ns ||
	    (quiet_ns >= period_ns / 2 && (unsignalled_tail || p->base.taken != p->told.taken)))
		control_send(g, p);
	return idle;
}

bool
rc_visit(struct path *path, uint64_t period_ns)
{
	struct rc_path *p = rc_path_of(path);

	if (is_up(p))
		return visit_up(group_of(p), p, period_ns);
	if (path->state == PATH_OPEN && path->starved)
		path_queue_step(path);
	else if (path->state == PATH_FAILING)
		fault_visit(p);
	else if (path->state == PATH_STOPPING || path->state == PATH_SILENT)
		drain_visit(group_of(p), p);
	return false;
}

static uint64_t
next_nap_ns(struct rc_group *g)
{
	uint64_t completions = g->ctx->counters.tx_completions + g->ctx->counters.rx_completions;

	g->nap_ns = completions != g->nap_completions || g->nap_ns == 0
			    ? FIRST_NAP_NS
			    : RTE_MIN(g->nap_ns + g->nap_ns / 2, LONGEST_NAP_NS);
	g->nap_completions = completions;
	return g->nap_ns;
}

uint64_t
rc_arm(struct path_group *group)
{
	struct rc_group *g = rc_group_of(group);
	uint64_t now_ns = g->ctx->now_ns, wake_ns = UINT64_MAX;

	if (!list_is_empty(&g->credits.due) || !list_is_empty(&g->retired))
		return now_ns;
	if (group->failure != 0)
		return UINT64_MAX;
	g->lane->now_ns = now_ns;
	if (g->queues->lane_arm == NULL || g->queues->lane_arm(g->lane, &wake_ns) < 0)
		wake_ns = now_ns + next_nap_ns(g);
	/* A software device makes send completions while it receives. */
	if (poll_receives(g) || group->failure != 0 || poll_sends(g) || group->failure != 0)
		return now_ns;
	/* Nothing says when a pool has room again. */
	if (g->stock.srq.posted < g->stock.srq.promised)
		wake_ns = RTE_MIN(wake_ns, now_ns + TICK_NS);
	return wake_ns;
}
