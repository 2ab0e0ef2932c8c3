/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The one way by which every QP goes:
 *
 *   STOPPING: the farewell -> to ERR -> SILENT: it flushes -> DRAINED: the epoch list -> destroyed
 *
 * A group's epoch grows by each completion polled from a CQ, and by that CQ's whole capacity each
 * time that it is found empty. Once it has grown by the capacity, every completion that was in the
 * CQ before has been consumed, however busy other paths keep it.
 */
#include "rc/drain.h"
#include "rc/control.h"
#include "rc/credit.h"
#include "rc/fault.h"
#include "rc/grant.h"
#include "rc/partial.h"
#include "rc/qp.h"
#include "rc/send_queue.h"

#define RETIRE_BATCH 64
#define FAREWELL_NS (250 * RDMSG_MILLISECOND)

void
drain_reset(struct rc_path *p)
{
	p->drain = (struct rc_drain){0};
}

void
drain_note_last_wqe(struct rc_path *p)
{
	p->drain.last_wqe_seen = true;
}

static void
set_deadline(const struct rc_group *g, struct rc_path *p, uint64_t after_ns)
{
	p->drain.deadline_ns = g->ctx->polled_ns + after_ns;
	path_visit_in(&p->base, ticks_in(after_ns, WHEEL_SLOTS - 1));
}

static void
retire(struct rc_group *g, struct rc_path *p)
{
	p->drain.epoch = g->epoch;
	p->drain.retired_ns = g->ctx->tick_ns;
	list_append(&g->retired, &p->drain.link);
	COUNT(g->ctx, qps_retiring, 1);
	path_set_state(&p->base, PATH_DRAINED);
}

void
drain_check(struct rc_group *g, struct rc_path *p)
{
	const struct rdmsg_dev_caps *caps = &g->base.dev->caps;

	if (p->sq.tail != p->sq.head)
		return;
	if (p->base.state == PATH_STOPPING)
		path_queue_step(&p->base);
	if (p->base.state != PATH_SILENT)
		return;
	if (g->ctx->limits.srq && caps->last_wqe_event && p->qp.state >= RDMSG_QP_RTR &&
	    !p->drain.last_wqe_seen)
		return;
	if (caps->flushes_receives && p->recv.own.posted > 0)
		return;
	retire(g, p);
}

void
rc_stop(struct path *path, bool farewell)
{
	struct rc_path *p = rc_path_of(path);
	struct rc_group *g = group_of(p);

	path->cut_short = p->tx.cursor.segment != NULL;
	path_set_stopping(path);
	if (farewell && !p->sq.failed) {
		set_deadline(g, p, FAREWELL_NS);
		control_send_farewell(g, p);
		drain_check(g, p);
	} else {
		path_queue_step(path);
	}
	partial_drop(p);
	grant_cancel(g, p);
	credit_close(g, p);
}

static void
start_drain(struct rc_group *g, struct rc_path *p)
{
	if (qp_modify(g, p, RDMSG_QP_ERR) < 0 || g->base.failure != 0) {
		retire(g, p);
		return;
	}
	path_set_state(&p->base, PATH_SILENT);
	set_deadline(g, p, g->ctx->limits.drain_timeout_ns);
	/* Nothing was posted on a QP that did not get this far, and it would refuse the beacon. */
	if (p->qp.state == RDMSG_QP_RTS)
		control_send_beacon(g, p);
	drain_check(g, p);
}

/* Destroy first, then reclaim: until then the device may touch whatever has not completed. */
void
rc_close_now(struct path *path)
{
	struct rc_path *p = rc_path_of(path);
	struct rc_group *g = group_of(p);
	int rc = qp_destroy(g, p);

	sq_disown(g, p);
	path_set_state(path, PATH_IDLE);
	if (rc < 0 && (p->sq.tail != p->sq.head || p->recv.own.posted > 0)) {
		COUNT(g->ctx, quarantined, p->sq.buffers + p->recv.own.posted);
		path->quarantined = true;
		path->fault_code = -rc;
		return;
	}
	sq_retire(g, p, p->sq.head, false);
	sq_return_ring(g, p);
	if (!stock_reclaim(g, p))
		fault_group(g, RDMSG_REASON_BAD_COMPLETION);
	credit_close(g, p);
}

void
rc_close(struct path *path)
{
	if (path->state == PATH_STOPPING)
		start_drain(rc_group_of(path->group), rc_path_of(path));
	else
		rc_close_now(path);
}

void
drain_visit(struct rc_group *g, struct rc_path *p)
{
	uint64_t left_ns = p->drain.deadline_ns - RTE_MIN(p->drain.deadline_ns, g->ctx->polled_ns);

	if (left_ns > 0 && g->base.failure == 0) {
		path_visit_in(&p->base, ticks_in(left_ns, WHEEL_SLOTS - 1));
	} else if (p->base.state == PATH_STOPPING) {
		path_queue_step(&p->base);
	} else {
		COUNT(g->ctx, drain_timeouts, g->base.failure == 0);
		retire(g, p);
	}
}

static bool
epoch_has_passed(const struct rc_group *g, const struct rc_path *p)
{
	/* A dead group never polls its CQs again. */
	return g->base.failure != 0 ||
	       (g->epoch.send - p->drain.epoch.send >= g->lane->send_cq_capacity &&
		g->epoch.recv - p->drain.epoch.recv >= g->lane->recv_cq_capacity);
}

static void
gauge_oldest_retired(struct rc_group *g)
{
	uint64_t age_ns = 0;

	if (!list_is_empty(&g->retired))
		age_ns = g->ctx->tick_ns -
			 LIST_FRONT(&g->retired, struct rc_path, drain.link)->drain.retired_ns;
	__atomic_store_n(&g->ctx->counters.qps_retiring_ns, age_ns, __ATOMIC_RELAXED);
}

/* The list is in the order of retirement, so only its front is ever looked at. */
void
drain_pass_epochs(struct rc_group *g)
{
	for (unsigned int i = 0; i < RETIRE_BATCH && !list_is_empty(&g->retired); i++) {
		struct rc_path *p = LIST_FRONT(&g->retired, struct rc_path, drain.link);

		if (!epoch_has_passed(g, p))
			break;
		UNCOUNT(g->ctx, qps_retiring, 1);
		list_remove(&p->drain.link);
		path_queue_step(&p->base);
	}
	gauge_oldest_retired(g);
}
