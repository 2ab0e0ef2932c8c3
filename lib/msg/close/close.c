/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The one way by which every connection ends, and the one place where its reason is set:
 *
 *   (FAILING) -> CLOSING -> CLOSED, or WAITING for another path
 */
#include "msg/close/close.h"
#include "msg/control/control.h"
#include "msg/data/data.h"
#include "msg/resume/resume.h"
#include "msg/watch/history.h"
#include "msg/watch/view.h"

/* An abort ends the wait to learn why a QP has failed, but the drain can still tell. */
static bool
lacks_cause(const struct conn *c)
{
	return c->close.reason == RDMSG_REASON_QP_ERROR && !c->close.will_reconnect;
}

/*
 * The first cause stands. Only if the connection was to survive it does a final one take its place.
 * While the path is failing, it may still correct its own account. Returns whether the reason won.
 */
static bool
rank_reason(const struct rdmsg_worker *w, struct conn *c, enum rdmsg_reason reason, uint32_t code,
	    bool from_path)
{
	bool will_reconnect = resume_allows(w, c, reason);
	bool is_first = c->state < CONN_FAILING;

	if (!is_first && !(from_path && (c->state == CONN_FAILING || lacks_cause(c))) &&
	    !(c->close.will_reconnect && !will_reconnect))
		return false;
	/* What fails or falls silent after a farewell is not why the connection ends. */
	if (reason != RDMSG_REASON_DISCONNECTED && resume_peer_has_left(w, c, reason)) {
		reason = RDMSG_REASON_DISCONNECTED;
		code = 0;
	}
	c->close.reason = reason;
	c->close.code = code;
	c->close.will_reconnect = will_reconnect && (is_first || c->close.will_reconnect);
	return true;
}

static void
give_up_for_good(struct rdmsg_worker *w, struct conn *c)
{
	resume_abandon(c);
	tx_shut(w, c, true);
}

/* A peer that can resume would take a bare disconnect for a broken link. */
static bool
owes_farewell(const struct rdmsg_worker *w, const struct conn *c)
{
	return c->resume.agreed && !c->close.will_reconnect && w->failure == 0 &&
	       (c->state == CONN_ACCEPTED || c->state == CONN_ESTABLISHED) &&
	       c->close.reason != RDMSG_REASON_FINISHED && !(c->path->peer_flags & PATH_FAREWELL);
}

/* Most addresses are not local, so a dial that goes on from shm has met no fault. */
static bool
only_passes_over(const struct rdmsg_worker *w, const struct conn *c)
{
	return engine_has_choice(w->engine) && c->close.will_reconnect && !c->resume.agreed &&
	       w->engine->devices[c->path->group->device].rank == RDMSG_RANK_MEMORY;
}

static void
stop_path(struct rdmsg_worker *w, struct conn *c)
{
	enum step setback = c->state < CONN_ESTABLISHED ? STEP_ATTEMPT_FAILED : STEP_INTERRUPTED;
	bool is_routine = c->probe.is_probe || only_passes_over(w, c);
	struct path *path = c->path;

	COUNT(&w->ctx, handshake_errors,
	      c->state < CONN_ESTABLISHED && c->close.reason != RDMSG_REASON_ABORTED &&
		      !is_routine);
	if (path->state == PATH_IDLE)
		path_queue_step(path);
	else
		path->ops->stop(path, owes_farewell(w, c));
	conn_set_state(c, CONN_CLOSING);
	c->close.drained = path->state == PATH_IDLE;
	/* From here on the path keeps the deadlines. */
	timer_set_deadline(w, c, RDMSG_NEVER);
	if (c->close.will_reconnect)
		resume_interrupt(w, c);
	else
		give_up_for_good(w, c);
	if (!is_routine)
		history_note(w, c, c->close.will_reconnect ? setback : STEP_ENDING,
			     c->close.reason);
}

void
conn_close(struct rdmsg_worker *w, struct conn *c, enum rdmsg_reason reason, uint32_t code)
{
	bool won = rank_reason(w, c, reason, code, false);

	/* The path may have corrected its account earlier in this poll. */
	if (!won && c->state == CONN_FAILING)
		rank_reason(w, c, c->path->fault, c->path->fault_code, true);
	if (!conn_has_ended(c)) {
		stop_path(w, c);
	} else if (won) {
		give_up_for_good(w, c);
		if (c->state == CONN_WAITING)
			conn_queue_step(c, CONN_CLOSING);
		history_note(w, c, STEP_ENDING, reason);
	}
}

static void
follow_fault(struct rdmsg_worker *w, struct conn *c)
{
	const struct path *path = c->path;

	rank_reason(w, c, path->fault, path->fault_code, true);
	if (path->state == PATH_FAILED) {
		stop_path(w, c);
		return;
	}
	if (!c->close.will_reconnect)
		tx_shut(w, c, true);
	if (c->state == CONN_FAILING)
		return;
	conn_set_state(c, CONN_FAILING);
	timer_set_deadline(w, c, RDMSG_NEVER);
	history_note(w, c, STEP_FAULTED, c->close.reason);
}

void
close_peer_gone(struct rdmsg_worker *w, struct conn *c, enum rdmsg_reason reason, uint32_t code)
{
	if (c->state < CONN_ESTABLISHED)
		conn_close(w, c, reason, code);
	else if (!conn_has_ended(c))
		c->path->ops->fail(c->path, reason, code);
}

static void
note_drained(struct rdmsg_worker *w, struct conn *c)
{
	if (!c->close.drained)
		history_note(w, c, STEP_DRAINED, 0);
	c->close.drained = true;
}

static void
release(struct rdmsg_worker *w, struct conn *c)
{
	rx_discard(w, c);
	resume_free(c);
	timer_stop(c);
	conn_free(w, c);
}

void
close_update(struct rdmsg_worker *w, struct conn *c)
{
	const struct path *path = c->path;

	if (path->state == PATH_FAILING || path->state == PATH_FAILED) {
		follow_fault(w, c);
	} else if (c->state == CONN_CLOSING) {
		if (lacks_cause(c) && path->fault != 0 && path->fault != c->close.reason)
			rank_reason(w, c, path->fault, 0, true);
		if (path->fault == RDMSG_REASON_ACCESS_DENIED)
			conn_close(w, c, RDMSG_REASON_ACCESS_DENIED, 0);
		if (!c->close.will_reconnect && !path->borrowing && c->close.quarantined == 0)
			tx_release_all(w, c);
		if (path->state == PATH_DRAINED)
			note_drained(w, c);
	} else if (c->state == CONN_CLOSED && !conn_has_messages(c)) {
		if (!c->close.hidden && !c->probe.is_probe) {
			event_raise(w, c, RDMSG_EVENT_CLOSED);
			return;
		}
		history_note(w, c, STEP_CLOSED, c->close.reason);
		release(w, c);
	}
}

/* If it is a request that was never accepted, the peer is told why. */
static enum rdmsg_reason
refusal_for(const struct conn *c)
{
	if (c->resume.agreed && !c->close.will_reconnect)
		return RDMSG_REASON_FORGOTTEN;
	if (c->close.reason == RDMSG_REASON_ABORTED)
		return c->close.hidden ? RDMSG_REASON_NO_LISTENER : RDMSG_REASON_REJECTED;
	return c->close.reason == RDMSG_REASON_EXPIRED ? RDMSG_REASON_EXPIRED
						       : RDMSG_REASON_SETUP_FAILED;
}

static void
quarantine(struct rdmsg_worker *w, struct conn *c)
{
	struct path_group *group = c->path->group;
	bool has_choice = engine_has_choice(w->engine);

	if (c->close.quarantined & RTE_BIT32(group->device))
		return;
	c->close.quarantined |= RTE_BIT32(group->device);
	w->devices[group->device].is_unclean = true;
	/* The path's place in its group is lost, and a connection must be able to go anywhere. */
	if (has_choice)
		group->ops->event(group, RDMSG_DEV_LANE_FATAL, 0, 0);
	if (!c->close.will_reconnect || !has_choice)
		WORKER_LOG(&w->ctx, ERR,
			   "The QP to %s could not be destroyed (%s), so its mbufs are kept until "
			   "the %s is closed: see the kernel's log.",
			   c->setup.peer, strerror((int)c->path->fault_code),
			   has_choice ? "device" : "engine");
	conn_close(w, c, RDMSG_REASON_DEVICE_FAILED, c->path->fault_code);
}

/* The path is IDLE, and will stay so. */
static void
let_go(struct rdmsg_worker *w, struct conn *c)
{
	if (c->close.quarantined == 0)
		tx_release_all(w, c);
	COUNT(&w->ctx, quarantined, c->tx.mbufs);
	op_cancel_all(w, c);
}

static void
log_failure(struct rdmsg_worker *w, struct conn *c)
{
	if (c->close.logged || c->close.reason == RDMSG_REASON_ABORTED)
		return;
	c->close.logged = true;
	COUNT(&w->ctx, conns_failed, 1);
	if (!c->close.is_redial || c->setup.was_established)
		history_log_failure(w, c);
}

void
close_step(struct rdmsg_worker *w, struct conn *c)
{
	struct path *path = c->path;

	if (path->state != PATH_IDLE)
		path->ops->close(path);
	if (path->state != PATH_STOPPING)
		mailbox_release(w, c, refusal_for(c), c->close.reject_code);
	if (path->state != PATH_IDLE)
		return;
	note_drained(w, c);
	if (path->quarantined)
		quarantine(w, c);
	conn_unpark(w, c);
	close_update(w, c);
	if (c->close.will_reconnect) {
		resume_wait(w, c);
		return;
	}
	let_go(w, c);
	/* Its path may have come up as it closed, and nobody would take what that brought. */
	if (!c->setup.was_established || c->probe.is_probe)
		rx_discard(w, c);
	conn_set_state(c, CONN_CLOSED);
	view_sample(w, c);
	/* CLOSED may wait for long behind messages, and they cannot make this end clean. */
	if (conn_has_messages(c) && !c->finish.acked)
		log_failure(w, c);
	path_notify(c->path);
}

void
close_report(struct rdmsg_worker *w, struct conn *c, struct rdmsg_event *event)
{
	/* Whatever struck after that, nothing was lost either way. */
	bool clean = c->finish.acked && c->finish.taken && c->close.reason != RDMSG_REASON_ABORTED;

	event->closed.reason = clean ? RDMSG_REASON_FINISHED : c->close.reason;
	event->closed.code = clean ? 0 : c->close.code;
	event->closed.accepted = c->tx.accepted;
	event->closed.delivered = conn_delivered(c);
	event->closed.received = c->rx.received;
	COUNT(&w->ctx, conns_finished, clean);
	history_note(w, c, STEP_CLOSED, event->closed.reason);
	if (!clean)
		log_failure(w, c);
	release(w, c);
}

void
close_now(struct rdmsg_worker *w, struct conn *c)
{
	conn_close(w, c, RDMSG_REASON_ABORTED, 0);
	if (c->path->state != PATH_IDLE) {
		c->path->ops->close_now(c->path);
		if (c->path->quarantined)
			quarantine(w, c);
	}
	/* One that has closed has let go already. */
	if (c->state != CONN_CLOSED)
		let_go(w, c);
	rx_discard(w, c);
	resume_free(c);
}

void
close_end_quarantine(struct rdmsg_worker *w, struct conn *c, uint32_t devices)
{
	if ((c->close.quarantined & devices) == 0)
		return;
	c->close.quarantined &= ~devices;
	if (c->close.quarantined == 0 && (c->state == CONN_CLOSED || c->state == CONN_FREE))
		tx_release_all(w, c);
	if (c->close.quarantined == 0 && c->state == CONN_FREE)
		conn_recycle(w, c);
}

void
close_rejecting(struct rdmsg_worker *w, struct conn *c, uint32_t code)
{
	c->close.reject_code = code;
	conn_close(w, c, RDMSG_REASON_ABORTED, 0);
}

void
close_mark_redial(struct conn *c)
{
	c->close.is_redial = true;
}

void
close_unseen(struct rdmsg_worker *w, struct conn *c)
{
	c->close.hidden = true;
	event_withdraw_all(c);
	conn_close(w, c, RDMSG_REASON_ABORTED, 0);
	path_notify(c->path);
}

void
close_discarding(struct rdmsg_worker *w, struct conn *c, enum rdmsg_reason reason)
{
	conn_close(w, c, reason, 0);
	rx_discard(w, c);
	path_notify(c->path);
}

int
rdmsg_abort(struct rdmsg_worker *w, rdmsg_conn_t conn)
{
	struct conn *c;
	int rc = conn_find(w, conn, &c);

	if (rc == 0)
		close_discarding(w, c, RDMSG_REASON_ABORTED);
	return rc;
}
