/* SPDX-License-Identifier: BSD-3-Clause */
/* Has an established connection probe the ways that are better than its own, and move to one. */
#include "msg/setup/candidate.h"

/* If the listener closes within these, the move costs a connection that had a path. */
#define FRESH_TICKS 20 /* that the worker has taken, so a slow poller gets to see it too */
#define FRESH_NS RDMSG_SECOND
#define LOOK_AGAIN_TICKS 8
#define BALANCE_NS (20 * RDMSG_MILLISECOND)

/* Only the user's own addresses are taken as equals: a NIC behind another may be a slower one. */
static bool
is_better(const struct rdmsg_worker *w, const struct conn *c, struct candidate at)
{
	unsigned int own = c->path->group->device;

	if (rank_of(w, at.device) != rank_of(w, own))
		return rank_of(w, at.device) < rank_of(w, own);
	return at.address < c->resume.dialled_count && w->ctx.polled_ns >= w->next_balance_ns &&
	       w->devices[at.device].conns + 1 < w->devices[own].conns;
}

/* Returns 0 if it is known to work now, and MOVING if nothing is known against it. */
static enum rdmsg_reason
look_at(struct rdmsg_worker *w, const struct conn *c, struct candidate at)
{
	const struct health *health = health_of(w, c, at);
	uint64_t now_ns = w->ctx.polled_ns;
	enum rdmsg_reason failure = health->failure;

	if (now_ns < health->hold_ns)
		return failure != 0 ? failure : RDMSG_REASON_DISCONNECTED;
	if (health->has_verdict && failure == 0 && w->ticks - health->verdict_tick < FRESH_TICKS &&
	    w->ctx.now_ns - health->verdict_ns < FRESH_NS)
		return 0;
	if (!health->is_probing && now_ns >= health->retry_ns)
		probe_start(w, PROBE_BACKGROUND, c, c->resume.addresses[at.address], at.device);
	/* So that the verdict is still fresh. A way that was silent is likely to be so again. */
	if (is_probe_young(w, health) || (health->is_probing && failure == 0))
		path_visit_in(c->path, LOOK_AGAIN_TICKS);
	return failure != 0 ? failure : RDMSG_REASON_MOVING;
}

/* Devices come in the order of their ranks. */
static bool
beats(const struct rdmsg_worker *w, const struct conn *c, struct candidate at,
      struct candidate best)
{
	return rank_of(w, at.device) == rank_of(w, best.device) &&
	       load_of(w, c, at.device) < load_of(w, c, best.device);
}

void
failback_look(struct rdmsg_worker *w, struct conn *c)
{
	struct candidate best = {0};
	bool has_best = false;

	FOR_EACH_DEVICE(d, w->engine) {
		enum rdmsg_reason why = worker_device_fault(w, d);
		unsigned int addresses = why == 0 ? c->resume.address_count : 0;

		for (struct candidate at = {0, d}; at.address < addresses; at.address++) {
			enum rdmsg_reason failure = is_better(w, c, at) && suits(w, c, at)
							    ? look_at(w, c, at)
							    : RDMSG_REASON_MOVING;

			if (failure != RDMSG_REASON_MOVING && says_more(failure, why))
				why = failure;
			if (failure == 0 && (!has_best || beats(w, c, at, best)))
				best = at;
			has_best |= failure == 0;
		}
		if (why != 0 || !c->setup.dialled)
			choice_set_why(w, c, d, why);
	}
	/* Each move stops its connection for a set-up, which must not wait behind others. */
	if (has_best && list_is_empty(&w->ctx.slow) && !(c->finish.acked && c->finish.taken)) {
		w->next_balance_ns = w->ctx.polled_ns + BALANCE_NS;
		choice_move(w, c, best);
	}
}
