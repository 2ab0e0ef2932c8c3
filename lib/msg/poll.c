/* SPDX-License-Identifier: BSD-3-Clause */
/* One turn of a worker. Each part does a bounded amount, and an idle one costs one test. */
#include "dpdk_compat.h"
#include "msg/rx.h"
#include "msg/tx.h"

#define CREDIT_UPDATES_PER_POLL 32
#define TX_TURNS_PER_POLL 16

/* Returns how many completions are in w->wcs, and advances the CQ's part of the epoch. */
static inline unsigned int
account_poll(struct rdmsg_worker *w, int n, uint64_t *epoch, uint32_t capacity)
{
	if (unlikely((unsigned int)n > POLL_BATCH)) {
		WORKER_LOG(w, ERR, "A completion queue of %s is dead (%s): see the kernel's log.",
			   w->engine->dev->name, strerror(n < 0 ? -n : EOVERFLOW));
		worker_fail(w, RDMSG_REASON_DEVICE_FAILED);
		return 0;
	}
	*epoch += n < POLL_BATCH ? capacity : POLL_BATCH;
	return n;
}

/* A device that leaves a field unwritten must not make the last poll's value look valid. */
static inline void
blank_completions(struct rdmsg_worker *w, unsigned int n)
{
	for (unsigned int i = 0; i < n; i++)
		w->wcs[i] = (struct rdmsg_wc){0};
}

static unsigned int
poll_sends(struct rdmsg_worker *w)
{
	unsigned int n = account_poll(w, w->queues->poll_send(w->lane, w->wcs, POLL_BATCH),
				      &w->epoch.send, w->lane->send_cq_capacity);

	for (unsigned int i = 0; i < n; i++)
		sq_complete(w, &w->wcs[i]);
	COUNT(w, tx_completions, n);
	blank_completions(w, n);
	return n;
}

static __rte_always_inline unsigned int
poll_receives(struct rdmsg_worker *w)
{
	unsigned int n = account_poll(w, w->queues->poll_recv(w->lane, w->wcs, POLL_BATCH),
				      &w->epoch.recv, w->lane->recv_cq_capacity);

	if (n > 0) {
		rx_complete(w, w->wcs, n);
		blank_completions(w, n);
	}
	return n;
}

bool
poll_completions(struct rdmsg_worker *w)
{
	/* A software device makes send completions while it receives. */
	return poll_receives(w) > 0 || w->failure != 0 || poll_sends(w) > 0;
}

static void
update_credits(struct rdmsg_worker *w)
{
	for (unsigned int i = 0; i < CREDIT_UPDATES_PER_POLL && !list_is_empty(&w->credits_due);
	     i++) {
		struct conn *c = LIST_FRONT(&w->credits_due, struct conn, credit_link);

		list_remove(&c->credit_link);
		credit_update(w, c);
	}
}

/* No connection gets a second turn in one poll. */
static void
take_tx_turns(struct rdmsg_worker *w)
{
	const struct list *last = w->tx_ready.prev;

	for (unsigned int i = 0; i < TX_TURNS_PER_POLL && !list_is_empty(&w->tx_ready); i++) {
		struct conn *c = LIST_FRONT(&w->tx_ready, struct conn, tx_link);

		list_remove(&c->tx_link);
		tx_pump(w, c, TX_TURN);
		if (&c->tx_link == last)
			return;
	}
}

static void
take_slow_step(struct rdmsg_worker *w)
{
	struct conn *c = LIST_FRONT(&w->slow, struct conn, step_link);

	if (!mailbox_ready(w))
		return;
	list_remove(&c->step_link);
	if (conn_has_ended(c))
		teardown_step(w, c);
	else
		setup_step(w, c);
}

unsigned int
rdmsg_poll(struct rdmsg_worker *w, struct rdmsg_event *events, unsigned int max_events,
	   unsigned int flags)
{
	uint64_t now_ns = engine_now_ns(w->engine);
	unsigned int sends = 0;

	if (unlikely(!w->owned)) {
		w->owner = pthread_self();
		w->owned = true;
	}
	ASSERT_OWNER(w);
	w->lane->now_ns = now_ns;
	w->ticked = now_ns >= w->next_tick_ns;
	if (unlikely(w->ticked))
		timer_tick(w, now_ns);
	if (unlikely(w->order_unsent || compat_ring_has_entries(w->mailbox.events)))
		mailbox_serve(w);
	if (!list_is_empty(&w->credits_due))
		update_credits(w);

	/* An unsignalled send can fail too, which is why a tick looks regardless. */
	if ((w->awaited > 0 || w->ticked || !list_is_empty(&w->retired)) && likely(w->failure == 0))
		sends = poll_sends(w);
	if ((likely(w->failure == 0) && poll_receives(w) > 0) || sends > 0)
		COUNT(w, busy_polls, 1);
	else
		COUNT(w, idle_polls, 1);

	if (unlikely(!list_is_empty(&w->grant_queue)))
		grant_serve(w);
	if (unlikely(!list_is_empty(&w->timers_due)))
		timer_visit_due(w);
	if (!list_is_empty(&w->tx_ready))
		take_tx_turns(w);
	if (unlikely(!list_is_empty(&w->retired)))
		teardown_pass_epochs(w);
	if (unlikely(!list_is_empty(&w->slow)) && !(flags & RDMSG_POLL_NO_SLOW))
		take_slow_step(w);
	if (likely(list_is_empty(&w->eventful) && !w->failure_due))
		return 0;
	return event_collect(w, events, max_events);
}

uint16_t
rdmsg_port_input(struct rdmsg_worker *w, struct rte_mbuf **frames, uint16_t n)
{
	ASSERT_OWNER(w);
	return w->queues->port_input == NULL ? n : w->queues->port_input(w->lane, frames, n);
}
