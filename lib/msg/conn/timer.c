/* SPDX-License-Identifier: BSD-3-Clause */
/* When a connection is next visited, for its deadlines and heartbeats. */
#include "msg/conn/conn.h"

#define MAX_PERIOD_TICKS 48
#define MAX_IDLE_TICKS 236 /* four of these are just within the default keepalive */
#define IDLE_AFTER_NS (100 * RDMSG_MILLISECOND)

_Static_assert(MAX_IDLE_TICKS < WHEEL_SLOTS, "a period must not lap the wheel");

static void
visit_within(struct rdmsg_worker *w, struct conn *c, uint64_t span_ns, unsigned int most_ticks)
{
	wheel_arm(&w->ctx.wheel, &c->timer.visit, ticks_in(span_ns, most_ticks));
}

void
timer_set_deadline(struct rdmsg_worker *w, struct conn *c, uint64_t after_ns)
{
	c->timer.deadline_ns = w->ctx.polled_ns + after_ns;
	c->timer.idle = false;
	visit_within(w, c, after_ns, MAX_PERIOD_TICKS);
}

bool
timer_check_deadline(struct rdmsg_worker *w, struct conn *c)
{
	uint64_t left_ns = c->timer.deadline_ns - RTE_MIN(c->timer.deadline_ns, w->ctx.polled_ns);

	visit_within(w, c, left_ns, MAX_PERIOD_TICKS);
	return left_ns == 0;
}

bool
timer_is_idle(const struct rdmsg_worker *w, struct conn *c)
{
	uint32_t progress = c->tx.accepted + c->rx.received + c->path->transferred;

	if (progress != c->timer.progress)
		c->timer.active_ns = w->ctx.polled_ns;
	c->timer.progress = progress;
	return w->ctx.polled_ns - c->timer.active_ns >= IDLE_AFTER_NS;
}

uint64_t
timer_period_ns(const struct conn *c, bool idle)
{
	const struct path_terms *terms = &c->path->terms;
	uint64_t span_ns = RTE_MIN(terms->keepalive_ns / 2, terms->timeout_ns / 16);

	span_ns = RTE_MIN(span_ns, terms->quiet_ns / 8);
	return ticks_in(span_ns, idle ? MAX_IDLE_TICKS : MAX_PERIOD_TICKS) * TICK_NS;
}

void
timer_set_idle(struct rdmsg_worker *w, struct conn *c, bool idle)
{
	c->timer.idle = idle;
	visit_within(w, c, timer_period_ns(c, idle), MAX_IDLE_TICKS);
}

void
timer_stop(struct conn *c)
{
	c->timer.idle = false;
	wheel_cancel(&c->timer.visit);
}
