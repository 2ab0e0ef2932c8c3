/* SPDX-License-Identifier: BSD-3-Clause */
/* The worker's tick, and the wheel that has it visit every connection for deadlines and heartbeats.
 */
#include <rte_prefetch.h>

#include "msg/resume.h"
#include "msg/rx.h"
#include "msg/tx.h"

#define TICK_NS (UINT64_C(1) << TICK_SHIFT)
#define MAX_PERIOD_TICKS 48
#define MAX_DOZE_TICKS 236 /* four of these are just within the default keepalive */
#define DOZE_AFTER_NS (100 * RDMSG_MILLISECOND)
#define VISITS_PER_POLL 64

_Static_assert(MAX_DOZE_TICKS < TIMER_SLOTS, "a period must not lap the wheel");

void
timer_arm(struct rdmsg_worker *w, struct conn *c, unsigned int ticks)
{
	uint64_t tick = (w->tick_ns >> TICK_SHIFT) + ticks;

	/* A visit is only ever brought forward, so asking again and again cannot starve it. */
	if (list_is_linked(&c->timer_link) && c->visit_tick <= tick)
		return;
	c->visit_tick = tick;
	list_remove(&c->timer_link);
	list_append(&w->timers[tick % TIMER_SLOTS], &c->timer_link);
}

static unsigned int
ticks_up_to(uint64_t span_ns, uint64_t most)
{
	uint64_t ticks = RTE_MIN(span_ns >> TICK_SHIFT, most);

	return ticks > 0 ? ticks : 1;
}

static unsigned int
ticks_within(uint64_t span_ns)
{
	return ticks_up_to(span_ns, MAX_PERIOD_TICKS);
}

/* Between the visits to an established connection. */
static unsigned int
period_of(const struct rdmsg_worker *w, const struct conn *c)
{
	return ticks_up_to(RTE_MIN(c->keepalive_ns / 2, w->engine->options.timeout_ns / 16),
			   c->dozing ? MAX_DOZE_TICKS : MAX_PERIOD_TICKS);
}

void
timer_end_doze(struct rdmsg_worker *w, struct conn *c)
{
	c->dozing = false;
	if (c->state == CONN_ESTABLISHED)
		timer_arm(w, c, period_of(w, c));
}

void
timer_set_deadline(struct rdmsg_worker *w, struct conn *c, uint64_t after_ns)
{
	c->deadline_ns = w->polled_ns + after_ns;
	timer_arm(w, c, ticks_within(after_ns));
}

uint64_t
timer_next_ns(const struct rdmsg_worker *w)
{
	uint64_t tick = (w->tick_ns >> TICK_SHIFT) + 1, last = tick + TIMER_SLOTS - 1;

	while (tick < last && list_is_empty(&w->timers[tick % TIMER_SLOTS]))
		tick++;
	return tick << TICK_SHIFT;
}

void
timer_tick(struct rdmsg_worker *w, uint64_t now_ns)
{
	const struct options *options = &w->engine->options;
	uint64_t longest_gap_ns = RTE_MIN(options->timeout_ns, options->connect_timeout_ns) / 4;
	uint64_t tick = w->tick_ns >> TICK_SHIFT;
	uint64_t ticks = RTE_MIN((now_ns >> TICK_SHIFT) - tick, (uint64_t)TIMER_SLOTS);

	while (ticks-- > 0)
		list_splice(&w->timers_due, &w->timers[++tick % TIMER_SLOTS]);
	/* Time that this worker spent not polling is not a peer's silence. Sleep is. */
	w->polled_ns += RTE_MIN(now_ns - w->tick_ns, longest_gap_ns + w->sleep_ns);
	w->sleep_ns = 0;
	__atomic_store_n(&w->tick_ns, now_ns, __ATOMIC_RELAXED); /* telemetry reads it */
	w->next_tick_ns = (now_ns | (TICK_NS - 1)) + 1;
	tx_publish(w);
	recv_stock_settle(w);
}

/* A peer that has begun a message, or holds a grant, owes the rest while it has credits for it. */
static bool
message_has_stalled(const struct rdmsg_worker *w, struct conn *c)
{
	if ((c->rx.left == 0 && c->rx.grant_size == 0) || c->rx.told_limit == c->rx.spent)
		c->rx.progress_ns = w->polled_ns;
	return w->polled_ns - c->rx.progress_ns >= w->engine->options.timeout_ns;
}

/* A busy sender runs into one limit again and again, which is not one long stall. */
static void
refresh_tx_stall(const struct rdmsg_worker *w, struct conn *c, uint64_t period_ns)
{
	uint32_t progress = c->tx.next + c->ops.successes - c->tx.left;

	if (progress != c->tx.progress_at_visit && w->tick_ns - c->tx.stall_since_ns > period_ns)
		c->tx.stall_since_ns = w->tick_ns - period_ns;
	c->tx.progress_at_visit = progress;
	/* The application has not tried again since the last WRITABLE. */
	c->tx.lacks_copies &= c->tx.owes_writable;
}

/* Whether its visits have nothing to do but heartbeats. */
static bool
is_idle(const struct rdmsg_worker *w, const struct conn *c)
{
	const struct conn_tx *tx = &c->tx;
	const struct conn_rx *rx = &c->rx;

	if (tx->head != tx->tail || tx->next + c->ops.successes != tx->progress_at_visit ||
	    tx->owes_writable || c->ops.count != 0 || c->sq.head != c->sq.tail || c->sq.on_loan)
		return false;
	if (rx->spent != rx->spent_at_visit || w->polled_ns - rx->active_ns < DOZE_AFTER_NS ||
	    rx->first != NULL || rx->left != 0 || rx->grant_size != 0 || rx->asks != rx->grants)
		return false;
	/* A timeout is then found as punctually as any other connection's. */
	return w->polled_ns - rx->heard_ns < w->engine->options.timeout_ns / 2 && !rx->busy &&
	       !rx->paused && rx->taken == rx->told_taken && credit_owed(c) == 0;
}

static void
visit_established(struct rdmsg_worker *w, struct conn *c)
{
	uint64_t timeout_ns = w->engine->options.timeout_ns;
	unsigned int period = period_of(w, c);
	uint64_t period_ns = period * TICK_NS;
	uint64_t quiet_ns = w->tick_ns - c->tx.spoke_ns;
	bool unsignalled_tail = c->sq.head != c->sq.tail && !c->sq.awaited;

	timer_arm(w, c, period);
	/* The next visit would be too late to report within the timeout. */
	if (w->polled_ns - c->rx.heard_ns + period_ns >= timeout_ns) {
		COUNT(w, timeouts, 1);
		conn_end(w, c, RDMSG_REASON_TIMEOUT, 0);
		return;
	}
	if (message_has_stalled(w, c)) {
		conn_end(w, c, RDMSG_REASON_STALLED, 0);
		return;
	}
	refresh_tx_stall(w, c, period_ns);
	if (c->tx.stall != RDMSG_STALL_NONE)
		list_append(&w->tx_ready, &c->tx_link);
	if (c->resume.agreed)
		tx_release_sent(w, c);
	if (c->tx.mbufs <= c->tx.writable_at)
		tx_raise_writable(w, c);
	credit_visit(w, c);
	/* The first message that is taken then calls for an update, which rouses it. */
	if (c->dozing)
		c->rx.update_at = INT32_MIN;
	if (quiet_ns >= period_ns / 2)
		slots_give_back(w, c);
	if (quiet_ns + period_ns >= c->keepalive_ns ||
	    (quiet_ns >= period_ns / 2 && (unsignalled_tail || c->rx.taken != c->rx.told_taken)))
		sq_send_control(w, c);
}

static void
visit(struct rdmsg_worker *w, struct conn *c)
{
	list_remove(&c->timer_link);
	if (c->state == CONN_ESTABLISHED) {
		c->dozing = is_idle(w, c);
		visit_established(w, c);
		return;
	}
	timer_arm(w, c, ticks_within(c->deadline_ns - RTE_MIN(c->deadline_ns, w->polled_ns)));
	if (!resume_visit(w, c))
		return;
	if (c->state > CONN_ESTABLISHED)
		teardown_visit(w, c);
	else if (w->polled_ns >= c->deadline_ns)
		conn_end(w, c, RDMSG_REASON_EXPIRED, 0);
	else if (c->state == CONN_TO_RTS && c->rx.starved)
		list_append(&w->slow, &c->step_link);
}

/* An idle connection has left the cache since its last visit. */
static void
prefetch_visit(const struct rdmsg_worker *w, const struct conn *c)
{
	const struct conn_view *view = &w->views[c - w->conns];

	for (size_t at = 0; at < offsetof(struct conn, setup); at += RTE_CACHE_LINE_SIZE)
		rte_prefetch0(RTE_PTR_ADD(c, at));
	rte_prefetch0(&c->setup.dialled);
	rte_prefetch0(&view->snapshot.status);
	rte_prefetch0(&view->snapshot.tx_mbufs);
	rte_prefetch0(&view->snapshot.ops);
}

void
timer_visit_due(struct rdmsg_worker *w)
{
	for (unsigned int i = 0; i < VISITS_PER_POLL && !list_is_empty(&w->timers_due); i++) {
		struct conn *c = LIST_FRONT(&w->timers_due, struct conn, timer_link);

		if (c->timer_link.next != &w->timers_due)
			prefetch_visit(w, LIST_MEMBER(c->timer_link.next, struct conn, timer_link));
		visit(w, c);
		history_visit(w, c);
	}
}
