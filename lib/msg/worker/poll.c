/* SPDX-License-Identifier: BSD-3-Clause */
/* One turn of a worker. Each part does a bounded amount, and an idle one costs one test. */
#include "dpdk_compat.h"
#include "msg/close/close.h"
#include "msg/data/data.h"
#include "msg/setup/setup.h"
#include "msg/watch/history.h"
#include "msg/worker/worker.h"

#define CM_EVENTS_PER_POLL 8
#define CONNS_PER_CATCH_UP 2
#define CHANGES_PER_POLL 256
#define ADMISSIONS_PER_POLL 32
#define TX_TURNS_PER_POLL 16
#define RX_BYTES_PER_POLL (256 * 1024)

/* Returns for how many ticks the worker has neither polled nor slept. */
static uint64_t
tick(struct rdmsg_worker *w)
{
	const struct options *options = &w->engine->options;
	uint64_t longest_gap_ns = RTE_MIN(options->timeout_ns, options->connect_timeout_ns) / 4;
	struct worker_ctx *ctx = &w->ctx;
	uint64_t gap_ns = ctx->now_ns - ctx->tick_ns,
		 away_ns = gap_ns - RTE_MIN(gap_ns, w->sleep_ns);

	wheel_advance(&ctx->wheel, ctx->now_ns);
	/* Time that this worker spent not polling counts little towards deadlines. Sleep does. */
	ctx->polled_ns += RTE_MIN(gap_ns, longest_gap_ns + w->sleep_ns);
	w->sleep_ns = 0;
	w->ticks++;
	__atomic_store_n(&ctx->tick_ns, ctx->now_ns, __ATOMIC_RELAXED); /* telemetry reads it */
	w->next_tick_ns = (ctx->now_ns | (TICK_NS - 1)) + 1;
	ctx_publish(ctx);
	listeners_free(&w->closed_listeners);
	return away_ns / TICK_NS;
}

/* The connection catches up with whatever has changed in its path. */
static void
follow_path(struct rdmsg_worker *w, struct conn *c)
{
	struct path *path = c->path;

	list_remove(&path->changed_link);
	tx_release_sent(w, c);
	if (unlikely(c->ops.unfinished != NULL))
		op_update(w, c);
	if (likely(c->state == CONN_ESTABLISHED && path->state == PATH_UP &&
		   path->peer_flags == 0 && !c->finish.wanted))
		return;
	history_note_errors(w, c);
	if (c->state == CONN_ACCEPTED && path->was_up)
		setup_complete(w, c);
	if (path->state == PATH_FAILING)
		close_update(w, c);
	finish_update(w, c);
	if (unlikely(c->probe.is_probe))
		probe_update(w, c);
	close_update(w, c);
}

static __rte_noinline void
follow_paths(struct rdmsg_worker *w)
{
	for (unsigned int i = 0; i < CHANGES_PER_POLL && !list_is_empty(&w->ctx.changed); i++) {
		struct path *path = LIST_FRONT(&w->ctx.changed, struct path, changed_link);

		/* It may be a parked one. */
		list_remove(&path->changed_link);
		follow_path(w, conn_of_path(path));
	}
}

static void
on_cm_event(struct rdmsg_worker *w, const struct cm_event *event)
{
	const struct worker_device *own = &w->devices[event->device];
	struct conn *c;

	if (event->type == RDMSG_DEV_REQUEST) {
		setup_on_request(w, event);
		mailbox_publish_room(w);
	} else if (event->type <= RDMSG_DEV_DISCONNECTED) {
		c = mailbox_find(w, event);
		if (c != NULL && c->state < CONN_CLOSING)
			follow_path(w, c);
		if (c != NULL)
			setup_on_event(w, c, event);
	} else if (event->type < RDMSG_DEV_PORT_DOWN) {
		COUNT(&w->ctx, async_events, 1);
		if (own->group != NULL && own->closes == event->closes)
			own->group->ops->event(own->group, event->type, event->tag, event->error);
		groups_check(w);
	} else if (event->type == RDMSG_DEV_ADDRESS_CHANGE) {
		groups_leave_link(w, event->device, event->local);
	} else {
		COUNT(&w->ctx, async_events, event->port_events);
		COUNT(&w->ctx, handshake_errors, event->refused);
		COUNT(&w->ctx, peers_unproven, event->unproven);
		/* With one device, connections outlast a port's event or time out. */
		if (engine_has_choice(w->engine))
			groups_tend(w, false);
	}
}

static __rte_noinline void
serve_mailbox(struct rdmsg_worker *w)
{
	struct cm_event event;

	for (unsigned int i = 0; i < CM_EVENTS_PER_POLL && mailbox_receive(w, &event); i++)
		on_cm_event(w, &event);
}

/* Nothing says when the pool has room, so every poll looks for the oldest, and a tick for all. */
static __rte_noinline void
admit_large_messages(struct worker_ctx *ctx)
{
	if (ctx->ticked)
		rx_pool_tick(&ctx->rx);
	for (unsigned int i = 0; i < ADMISSIONS_PER_POLL; i++) {
		struct rx_wait *wait = rx_pool_next(&ctx->rx, ctx->ticked, ctx->tick_ns);
		struct path *path;

		if (wait == NULL)
			return;
		path = container_of(wait, struct path, rx_wait);
		path->ops->update_rx(path);
	}
}

/* No connection gets a second turn in one poll. */
static void
take_tx_turns(struct rdmsg_worker *w)
{
	const struct list *writable = &w->ctx.writable, *last = writable->prev;

	for (unsigned int i = 0; i < TX_TURNS_PER_POLL && !list_is_empty(writable); i++) {
		struct path *path = LIST_FRONT(writable, struct path, writable_link);

		list_remove(&path->writable_link);
		tx_pump(w, conn_of_path(path));
		if (&path->writable_link == last)
			return;
	}
}

static __rte_noinline void
take_slow_step(struct rdmsg_worker *w)
{
	struct path *path = LIST_FRONT(&w->ctx.slow, struct path, slow_link);
	struct conn *c = conn_of_path(path);

	/* The step was asked for in a state that a fault may have ended since. */
	if (list_is_linked(&path->changed_link))
		follow_path(w, c);
	if (!list_is_linked(&path->slow_link) || !mailbox_ready(w))
		return;
	list_remove(&path->slow_link);
	if (conn_has_ended(c))
		close_step(w, c);
	else
		setup_step(w, c);
	groups_check(w);
}

static inline bool
poll_group(struct rdmsg_worker *w, struct path_group *group)
{
	bool busy = group->ops->poll(group);

	if (unlikely(group->failure != 0))
		groups_check(w);
	return busy;
}

static inline bool
poll_groups(struct rdmsg_worker *w)
{
	bool busy = false;

	for (struct path_group *group = w->group; group != NULL; group = group->next)
		if (likely(w->ctx.now_ns >= group->due_ns))
			busy |= poll_group(w, group);
	return busy;
}

/* A group with no paths has only its device to look after. */
static __rte_noinline void
tend_devices(struct rdmsg_worker *w, unsigned int flags)
{
	FOR_EACH_DEVICE(d, w->engine)
		if (w->devices[d].group != NULL && w->devices[d].paths == 0)
			poll_group(w, w->devices[d].group);
	groups_tend(w, !(flags & RDMSG_POLL_NO_SLOW));
}

/* However seldom a worker polls, each of its connections gets its heartbeats out and in. */
static void
catch_up(struct rdmsg_worker *w, uint64_t ticks_away)
{
	uint64_t turns = RTE_MIN(ticks_away / 2, w->ctx.counters.conns / CONNS_PER_CATCH_UP);

	for (; turns > 0 && w->failure == 0; turns--) {
		poll_groups(w);
		follow_paths(w);
		visit_due(w);
	}
}

static __rte_noinline bool
bind_owner(struct rdmsg_worker *w)
{
	/* Acquires from rdmsg_worker_detach(). */
	while (!__atomic_compare_exchange_n(&w->owner, &(void *){NULL}, __builtin_thread_pointer(),
					    false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
		if (worker_check_owner(w) != 0)
			return false;
	return true;
}

unsigned int
rdmsg_poll(struct rdmsg_worker *w, struct rdmsg_event *events, unsigned int max_events,
	   unsigned int flags)
{
	struct worker_ctx *ctx = &w->ctx;

	if (!worker_is_bound_here(w) && !bind_owner(w))
		return 0;
	ctx->now_ns = engine_now_ns(w->engine);
	ctx->ticked = ctx->now_ns >= w->next_tick_ns;
	ctx->rx_quota = RX_BYTES_PER_POLL;
	if (unlikely(ctx->ticked)) {
		catch_up(w, tick(w));
		if (engine_has_choice(w->engine))
			tend_devices(w, flags);
	}
	if (unlikely(w->cmd_unsent || compat_ring_has_entries(w->cm_events)))
		serve_mailbox(w);
	if (poll_groups(w))
		COUNT(ctx, busy_polls, 1);
	else
		COUNT(ctx, idle_polls, 1);
	if (!list_is_empty(&ctx->changed))
		follow_paths(w);
	if (unlikely(!list_is_empty(&ctx->rx.waiting)))
		admit_large_messages(ctx);
	if (unlikely(!list_is_empty(&ctx->wheel.due)))
		visit_due(w);
	if (!list_is_empty(&ctx->writable))
		take_tx_turns(w);
	if (unlikely(!list_is_empty(&ctx->slow)) && !(flags & RDMSG_POLL_NO_SLOW))
		take_slow_step(w);
	if (unlikely(!list_is_empty(&ctx->changed)))
		follow_paths(w);
	if (likely(list_is_empty(&w->eventful) && !w->failure_due))
		return 0;
	return report_events(w, events, max_events);
}

uint16_t
rdmsg_port_input(struct rdmsg_worker *w, struct rte_mbuf **frames, uint16_t n)
{
	if (!worker_is_bound_here(w) && worker_check_owner(w) != 0)
		return n;
	FOR_EACH_DEVICE(d, w->engine) {
		struct path_group *group = w->devices[d].group;

		if (group != NULL && group->ops->port_input != NULL)
			n = group->ops->port_input(group, frames, n);
	}
	return n;
}
