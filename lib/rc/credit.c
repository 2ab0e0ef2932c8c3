/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Sizes each path's window, and gives credits only for buffers that are posted.
 *
 * A window starts at the floor, which is the path's own. It grows while the path is busy, up to an
 * equal share of the group's budget, and falls back when it has been idle.
 */
#include "rc/credit.h"
#include "rc/control.h"

#define GROWTH 4
#define IDLE_NS (100 * RDMSG_MILLISECOND)

void
credit_init_group(struct rc_group *g)
{
	list_init(&g->credits.due);
	g->credits.budget_free = (int32_t)g->ctx->limits.rx_budget;
}

static void
set_window(struct rc_path *p, uint32_t window)
{
	p->credit.window = window;
	/* A peer that keeps messages for replay waits to hear of each that is taken. */
	p->credit.update_at = p->base.terms.resumable ? INT32_MIN : (int32_t)window;
}

uint8_t
credit_reset(struct rc_group *g, struct rc_path *p)
{
	p->credit.spent = p->credit.limit = p->credit.spent_at_visit = WIRE_COUNT_START;
	set_window(p, g->ctx->limits.min_window);
	return p->credit.window - RTE_MIN(p->credit.window, p->credit.held);
}

void
credit_start(struct rc_path *p)
{
	set_window(p, p->credit.window);
}

/* The budget gets back only what is neither in the window, nor queued, nor in the peer's hands. */
static void
update_charge(struct rc_group *g, struct rc_path *p)
{
	uint32_t in_use = p->credit.held + (p->credit.limit - p->credit.spent);
	uint32_t charge = RTE_MAX(p->credit.window, in_use) - g->ctx->limits.min_window;

	g->credits.budget_free -= (int32_t)(charge - p->credit.charge);
	p->credit.charge = charge;
}

static void
set_busy(struct rc_group *g, struct rc_path *p, bool busy)
{
	g->credits.busy_paths += busy - p->credit.busy;
	p->credit.busy = busy;
}

/*
 * Paused and frozen paths keep what they drew from the budget. A busy one gets its share all the
 * same, while the SRQ has slots and the pool would still have room for a longest message.
 */
static __rte_noinline bool
may_overdraw(const struct rc_group *g, const struct rc_path *p, uint32_t window)
{
	const struct worker_ctx *ctx = g->ctx;
	const struct limits *limits = &ctx->limits;
	uint32_t in_use = p->credit.held + (p->credit.limit - p->credit.spent);
	uint32_t more = window - RTE_MIN(window, in_use);
	uint32_t floors = (limits->max_conns - g->qps) * limits->min_window;
	uint32_t slots = g->stock.slot_count - g->stock.lost;

	return limits->srq && g->stock.srq.promised + more + floors <= slots &&
	       rx_pool_can_spare(&ctx->rx, more + limits->max_fragments);
}

static uint32_t
next_window(struct rc_group *g, struct rc_path *p)
{
	const struct limits *limits = &g->ctx->limits;
	int32_t covered = RTE_MAX((int32_t)p->credit.charge + g->credits.budget_free, 0);
	uint32_t window = p->credit.window, share = limits->rx_budget;

	if (p->credit.spent - p->credit.spent_at_visit >= window && !p->base.paused) {
		set_busy(g, p, true);
		window *= GROWTH;
	}
	if (!p->credit.busy)
		share = 0;
	else if (g->credits.busy_paths > 1)
		share /= g->credits.busy_paths;
	window = RTE_MIN(window, limits->min_window + share);
	window = RTE_MIN(window, limits->window);
	if (unlikely(window > limits->min_window + covered) && !may_overdraw(g, p, window))
		window = limits->min_window + covered;
	/* Buffers in a QP's own queue cannot be taken back. */
	return limits->srq ? window : RTE_MAX(window, p->credit.window);
}

bool
credit_open(struct rc_group *g, struct rc_path *p)
{
	p->credit.limit += stock_promise(g, p, p->credit.spent + p->base.credits - p->credit.limit);
	note_limit_told(p);
	path_set_starved(&p->base, credit_unspent(p) != p->base.credits);
	return !p->base.starved;
}

void
credit_update(struct rc_group *g, struct rc_path *p)
{
	uint32_t window = p->credit.window;
	bool starved = false;

	if (unlikely(!is_up(p))) {
		update_charge(g, p);
		return;
	}
	set_window(p, next_window(g, p));
	if (credit_owed(p) > 0 && !p->base.paused) {
		p->credit.limit += stock_promise(g, p, credit_owed(p));
		starved = credit_owed(p) > 0;
	}
	if (unlikely(starved || p->base.starved))
		path_set_starved(&p->base, starved);
	update_charge(g, p);
	/* Otherwise the credits can wait for data to ride on. */
	if (p->credit.window < window ||
	    (p->credit.limit != p->told.limit && credit_peer_is_low(p)) ||
	    (p->base.terms.resumable && p->base.taken != p->told.taken))
		control_send(g, p);
}

void
credit_take_back(struct rc_group *g, struct rc_path *p, uint32_t credits)
{
	p->credit.spent += credits;
	p->credit.spent_at_visit += credits;
	stock_withdraw_promise(p, credits);
	credit_update_later(g, p);
}

bool
credit_visit(struct rc_group *g, struct rc_path *p)
{
	const struct worker_ctx *ctx = g->ctx;
	bool idle;

	if (p->credit.spent != p->credit.spent_at_visit)
		p->credit.active_ns = ctx->polled_ns;
	idle = ctx->polled_ns - p->credit.active_ns >= IDLE_NS;
	if (idle)
		set_busy(g, p, false);
	p->credit.spent_at_visit = p->credit.spent;
	stock_refill_own(g, p);
	if ((p->credit.window != ctx->limits.min_window && (ctx->limits.srq || !idle)) ||
	    credit_owed(p) != 0)
		credit_update(g, p);
	return idle && credit_owed(p) == 0;
}

void
credit_close(struct rc_group *g, struct rc_path *p)
{
	stock_withdraw_promise(p, p->credit.limit - p->credit.spent);
	p->credit.limit = p->credit.spent;
	note_limit_told(p);
	path_set_starved(&p->base, false);
	/* A QP's own buffers stay charged until it is destroyed. */
	if (p->recv.own.posted == 0)
		set_window(p, g->ctx->limits.min_window);
	set_busy(g, p, false);
	update_charge(g, p);
	list_remove(&p->credit.link);
}
