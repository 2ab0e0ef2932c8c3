/* SPDX-License-Identifier: BSD-3-Clause */
/* The visits that the timer wheel pays to every connection, for deadlines and heartbeats. */
#include <rte_prefetch.h>

#include "msg/close/close.h"
#include "msg/data/data.h"
#include "msg/resume/resume.h"
#include "msg/setup/setup.h"
#include "msg/watch/history.h"
#include "msg/watch/view.h"
#include "msg/worker/worker.h"

#define VISITS_PER_POLL 64

/* Only silence closes it: a peer that answers may take as long as it likes. */
static void
visit_established(struct rdmsg_worker *w, struct conn *c)
{
	const struct conn_silence *silence = &c->silence;
	struct path *path = c->path;
	uint64_t timeout_ns = path->terms.timeout_ns;
	bool idle = timer_is_idle(w, c);

	/* A timeout, or the peer's return, is then found as punctually as on a busy connection. */
	idle &= silence->for_timeout_ns < timeout_ns / 2 && !silence->is_quiet;
	idle &= tx_visit(w, c) && !conn_has_messages(c) && !path->paused;
	idle &= path->ops->visit(path, timer_period_ns(c, idle));
	timer_set_idle(w, c, idle);
	if (path->state == PATH_UP) {
		silence_measure(w, c);
		if (silence_report(w, c))
			history_note(w, c, silence->is_quiet ? STEP_QUIET : STEP_BACK, 0);
	}
	/* The next visit would be too late to report within the timeout. */
	if (path->state == PATH_UP && silence->for_timeout_ns + timer_period_ns(c, idle) >=
					      timeout_ns + path->group->lag_ns) {
		COUNT(&w->ctx, timeouts, 1);
		path->timed_out = true;
		conn_close(w, c, RDMSG_REASON_TIMEOUT, 0);
	} else if (c->probe.is_probe) {
		probe_visit(w, c);
	} else if (engine_has_choice(w->engine) && c->resume.agreed && path->state == PATH_UP) {
		failback_look(w, c);
	}
}

static void
visit_other(struct rdmsg_worker *w, struct conn *c)
{
	int reason = resume_check_patience(w, c);
	bool overdue = timer_check_deadline(w, c);

	c->path->ops->visit(c->path, TICK_NS);
	if (reason == 0 && overdue && c->state < CONN_ESTABLISHED)
		reason = RDMSG_REASON_EXPIRED;
	if (reason != 0)
		conn_close(w, c, reason, 0);
	else if (overdue && c->state == CONN_WAITING)
		resume_redial(w, c);
	else if (c->state == CONN_DIALLING)
		path_queue_step(c->path);
}

static struct conn *
conn_of_timer(struct list *link)
{
	return LIST_MEMBER(link, struct conn, timer.visit.link);
}

/* An idle connection has left the cache since its last visit. */
static void
prefetch_visit(const struct rdmsg_worker *w, const struct conn *c)
{
	const struct conn_view *view = &w->views[c - w->conns];

	for (size_t at = 0; at <= offsetof(struct conn, setup); at += RTE_CACHE_LINE_SIZE)
		rte_prefetch0(RTE_PTR_ADD(c, at));
	for (size_t at = 0; at < 2 * sizeof(struct path); at += RTE_CACHE_LINE_SIZE)
		rte_prefetch0(RTE_PTR_ADD(c->path, at));
	rte_prefetch0(&view->snapshot.status);
	rte_prefetch0(&view->snapshot.tx_mbufs);
	rte_prefetch0(&view->snapshot.ops);
}

void
visit_due(struct rdmsg_worker *w)
{
	const struct list *due = &w->ctx.wheel.due;

	for (unsigned int i = 0; i < VISITS_PER_POLL && !list_is_empty(due); i++) {
		struct conn *c = conn_of_timer(due->next);

		if (due->next->next != due)
			prefetch_visit(w, conn_of_timer(due->next->next));
		timer_stop(c);
		if (c->state == CONN_ESTABLISHED)
			visit_established(w, c);
		else
			visit_other(w, c);
		history_visit(w, c);
	}
}
