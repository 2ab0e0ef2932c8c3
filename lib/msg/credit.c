/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Sizes each connection's window, and gives credits only for buffers that are posted.
 *
 * A window starts at the floor, which is the connection's own. It grows while the connection is
 * busy, up to an equal share of the worker's budget, and falls back when it has been idle.
 */
#include "msg/rx.h"
#include "msg/tx.h"

#define GROWTH 4
#define IDLE_NS (100 * RDMSG_MILLISECOND)

void
credit_set_window(struct conn *c, uint32_t window)
{
	c->rx.window = window;
	/* A peer that keeps messages for replay waits to hear of each that is taken. */
	c->rx.update_at = c->resume.agreed ? INT32_MIN : (int32_t)window;
}

uint8_t
credit_initial(const struct conn *c)
{
	return c->rx.window - RTE_MIN(c->rx.window, c->rx.held);
}

/* The budget gets back only what is neither in the window, nor queued, nor in the peer's hands. */
static void
update_charge(struct rdmsg_worker *w, struct conn *c)
{
	uint32_t in_use = c->rx.held + (c->rx.limit - c->rx.spent);
	uint32_t charge = RTE_MAX(c->rx.window, in_use) - w->limits.min_window;

	w->rx_budget_free -= charge - c->rx.charge;
	c->rx.charge = charge;
}

static void
set_busy(struct rdmsg_worker *w, struct conn *c, bool busy)
{
	w->busy_conns += busy - c->rx.busy;
	c->rx.busy = busy;
}

static uint32_t
next_window(struct rdmsg_worker *w, struct conn *c)
{
	const struct limits *limits = &w->limits;
	uint32_t window = c->rx.window, most;

	if (c->rx.spent - c->rx.spent_at_visit >= window && !c->rx.paused) {
		set_busy(w, c, true);
		window *= GROWTH;
	}
	most = c->rx.charge + w->rx_budget_free;
	if (!c->rx.busy)
		most = 0;
	else if (w->busy_conns > 1)
		most = RTE_MIN(most, limits->rx_budget / w->busy_conns);
	window = RTE_MIN(window, limits->min_window + most);
	window = RTE_MIN(window, limits->window);
	/* Buffers in a QP's own queue cannot be taken back. */
	return limits->srq ? window : RTE_MAX(window, c->rx.window);
}

/* Returns how many of the credits are backed by posted buffers. */
static uint32_t
promise(struct rdmsg_worker *w, struct conn *c, uint32_t credits)
{
	struct recv_queue *queue = c->rx.queue;
	uint32_t missing;

	if (unlikely(w->stock.unpack_lacks > 0)) {
		if (!recv_stock_set_aside(w, w->stock.unpack_lacks)) {
			COUNT(w, stalls_pool, 1);
			return 0;
		}
		w->stock.unpack_lacks = 0;
	}
	queue->promised += credits;
	missing = recv_queue_refill(w, queue);
	missing = RTE_MIN(missing, credits);
	queue->promised -= missing;
	return credits - missing;
}

/* Nothing says when a pool fills again, so the next tick looks. */
static void
set_starved(struct rdmsg_worker *w, struct conn *c, bool starved)
{
	if (unlikely(starved)) {
		if (!c->rx.starved)
			c->rx.stall_since_ns = w->tick_ns;
		timer_arm(w, c, 1);
	}
	c->rx.starved = starved;
}

/* Backs the credits that the handshake gives. If it cannot yet, a visit has it tried again. */
bool
credit_open(struct rdmsg_worker *w, struct conn *c)
{
	if (c->rx.queue->owner != NULL && c->rx.limit == c->rx.spent)
		c->rx.queue->promised = CONTROL_BUFFERS_PER_QP;
	c->rx.limit += promise(w, c, c->rx.spent + c->setup.credits - c->rx.limit);
	c->rx.told_limit = c->rx.limit;
	set_starved(w, c, c->rx.limit - c->rx.spent != c->setup.credits);
	return !c->rx.starved;
}

void
credit_update(struct rdmsg_worker *w, struct conn *c)
{
	uint32_t window = c->rx.window;
	bool starved = false;

	if (unlikely(c->state != CONN_ESTABLISHED)) {
		update_charge(w, c);
		return;
	}
	timer_rouse(w, c);
	credit_set_window(c, next_window(w, c));
	if (credit_owed(c) > 0 && !c->rx.paused) {
		c->rx.limit += promise(w, c, credit_owed(c));
		starved = credit_owed(c) > 0;
	}
	set_starved(w, c, starved);
	update_charge(w, c);
	/* Otherwise the credits can wait for data to ride on. */
	if (c->rx.window < window || (c->rx.limit != c->rx.told_limit && credit_peer_is_low(c)) ||
	    (c->resume.agreed && c->rx.taken != c->rx.told_taken))
		sq_send_control(w, c);
	/* Acknowledgements that rode on data are acted on here, and not as each frame arrives. */
	if (c->resume.agreed)
		tx_release_sent(w, c);
}

void
credit_visit(struct rdmsg_worker *w, struct conn *c)
{
	if (c->rx.spent != c->rx.spent_at_visit)
		c->rx.active_ns = w->polled_ns;
	else if (w->polled_ns - c->rx.active_ns >= IDLE_NS)
		set_busy(w, c, false);
	c->rx.spent_at_visit = c->rx.spent;
	if (c->rx.queue->owner != NULL)
		recv_queue_refill(w, c->rx.queue);
	/* A window that cannot shrink does not keep its connection from dozing. */
	if ((c->rx.window != w->limits.min_window && !c->dozing) || credit_owed(c) != 0)
		credit_update(w, c);
}

/* Takes back the peer's credits. What is queued stays charged until it is taken. */
void
credit_close(struct rdmsg_worker *w, struct conn *c)
{
	c->rx.queue->promised -= c->rx.limit - c->rx.spent;
	c->rx.limit = c->rx.spent;
	c->rx.told_limit = c->rx.spent;
	c->rx.starved = false;
	/* A QP's own buffers stay charged until it is destroyed. */
	if (c->rx.own_queue.posted == 0)
		credit_set_window(c, w->limits.min_window);
	set_busy(w, c, false);
	update_charge(w, c);
	list_remove(&c->credit_link);
}
