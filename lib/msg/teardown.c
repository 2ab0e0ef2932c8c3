/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The one path by which every connection ends:
 *
 *   TO_ERR -> DRAINING -> RETIRED -> TO_DESTROY -> CLOSED, or WAITING for another QP
 *
 * A worker's epoch grows by each completion polled from a CQ, and by that CQ's whole capacity each
 * time that it is found empty. Once it has grown by the capacity, every completion that was in the
 * CQ before has been consumed, however busy other connections keep it.
 */
#include "msg/op.h"
#include "msg/resume.h"
#include "msg/rx.h"
#include "msg/tx.h"

#define RETIRE_BATCH 64
/* How long frames that a disconnect overtook are waited for, if they could make the close clean. */
#define FINISH_LINGER_NS (250 * RDMSG_MILLISECOND)
/* How long the completion or the disconnect that would explain a failed QP is waited for. */
#define ERROR_LINGER_NS (50 * RDMSG_MILLISECOND)
/* A resumable connection loses nothing by not waiting. */
#define RESUME_LINGER_NS (2 * RDMSG_MILLISECOND)
#define FAREWELL_NS (250 * RDMSG_MILLISECOND)

static bool
epoch_has_passed(const struct rdmsg_worker *w, const struct conn *c)
{
	/* A dead worker never polls its CQs again. */
	return w->failure != 0 || (w->epoch.send - c->epoch.send >= w->lane->send_cq_capacity &&
				   w->epoch.recv - c->epoch.recv >= w->lane->recv_cq_capacity);
}

static void
stop_sending(struct rdmsg_worker *w, struct conn *c, bool for_good)
{
	c->sq.depth = 0;
	c->tx.stall = RDMSG_STALL_NONE;
	list_remove(&c->tx_link);
	grant_update_queue(w, c);
	if (for_good) {
		c->tx.open = false;
		tx_raise_writable(w, c);
	}
}

/* It was to go on, and is between QPs. */
static void
end_for_good(struct rdmsg_worker *w, struct conn *c, enum rdmsg_reason reason, uint32_t code)
{
	c->goes_on = false;
	c->resume.interrupted = false;
	c->reason = reason;
	c->code = code;
	stop_sending(w, c, true);
	if (c->state == CONN_WAITING)
		conn_queue_step(w, c, CONN_TO_ERR);
	history_note(w, c, STEP_ENDING, reason);
}

void
conn_end(struct rdmsg_worker *w, struct conn *c, enum rdmsg_reason reason, uint32_t code)
{
	bool goes_on = resume_allows(w, c, reason);
	/* A peer that can resume would take a bare disconnect for a broken link. */
	bool farewell = c->resume.agreed && !goes_on && c->state >= CONN_ACCEPTED &&
			c->state <= CONN_ESTABLISHED && reason != RDMSG_REASON_FINISHED &&
			!c->sq.failed && w->failure == 0;
	enum step setback = c->state < CONN_ESTABLISHED ? STEP_ATTEMPT_FAILED : STEP_INTERRUPTED;

	if (conn_has_ended(c)) {
		if (c->goes_on && !goes_on)
			end_for_good(w, c, reason, code);
		return;
	}
	/* The fault for which it lingers stays the cause, unless it could have been resumed. */
	if (c->state != CONN_LINGERING || (c->resume.agreed && !c->resume.over && !goes_on)) {
		c->reason = reason;
		c->code = code;
	}
	COUNT(w, handshake_errors, c->state < CONN_ESTABLISHED && reason != RDMSG_REASON_ABORTED);
	c->goes_on = goes_on;
	if (goes_on)
		resume_interrupt(w, c);
	else
		c->resume.interrupted = false;
	if (farewell) {
		c->state = CONN_FAREWELL;
		timer_set_deadline(w, c, FAREWELL_NS);
		sq_post_farewell(w, c);
	} else {
		conn_queue_step(w, c, CONN_TO_ERR);
	}
	stop_sending(w, c, !goes_on);
	grant_cancel(w, c);
	credit_close(w, c);
	history_note(w, c, goes_on ? setback : STEP_ENDING, c->reason);
}

void
conn_end_protocol(struct rdmsg_worker *w, struct conn *c, const char *what)
{
	COUNT(w, protocol_errors, 1);
	WORKER_LOG(w, WARNING, "%s sent %s: check that it runs rdmsg, and a sound release of it.",
		   c->setup.peer, what);
	conn_end(w, c, RDMSG_REASON_PROTOCOL, 0);
}

void
conn_linger(struct rdmsg_worker *w, struct conn *c, enum rdmsg_reason reason, uint32_t code)
{
	bool qp_failed = reason == RDMSG_REASON_RETRY_EXCEEDED || reason == RDMSG_REASON_QP_ERROR;
	uint64_t wait_ns = qp_failed ? ERROR_LINGER_NS : 0;

	c->peer_disconnected |= reason == RDMSG_REASON_DISCONNECTED;
	if (c->state < CONN_ESTABLISHED)
		conn_end(w, c, reason, code);
	if (c->state != CONN_ESTABLISHED)
		return;
	c->state = CONN_LINGERING;
	c->reason = reason;
	c->code = code;
	c->epoch = w->epoch;
	if (c->resume.agreed)
		wait_ns = RESUME_LINGER_NS;
	else if (c->tx.finish_sent)
		wait_ns = FINISH_LINGER_NS;
	c->deadline_ns = w->polled_ns + wait_ns;
	stop_sending(w, c, !resume_allows(w, c, reason));
	timer_arm(w, c, 1);
	history_note(w, c, STEP_FAULTED, reason);
	conn_end_if_finished(w, c);
}

/*
 * This end's last word must be out before the QP goes, unless nobody is left to hear it. A
 * resumable connection also stays until the peer has confirmed that word, as it could still be sent
 * again.
 */
void
conn_end_if_finished(struct rdmsg_worker *w, struct conn *c)
{
	bool said = c->rx.finish_ack_sent && !c->sq.control_busy;

	if (!c->tx.finish_acked || !c->rx.peer_finished)
		return;
	if (c->resume.agreed) {
		if (!c->resume.peer_has_seen)
			return;
		said &= c->resume.seen_sent;
	}
	if (said || c->state == CONN_LINGERING)
		conn_end(w, c, RDMSG_REASON_FINISHED, 0);
}

static void
retire(struct rdmsg_worker *w, struct conn *c)
{
	c->state = CONN_RETIRED;
	c->epoch = w->epoch;
	list_remove(&c->timer_link);
	list_append(&w->retired, &c->step_link);
	c->retired_ns = w->tick_ns;
	COUNT(w, qps_retiring, 1);
	history_note(w, c, STEP_DRAINED, 0);
}

static void
release_sends(struct rdmsg_worker *w, struct conn *c)
{
	sq_retire(w, c, c->sq.head);
	slots_give_back(w, c);
	if (!c->goes_on) {
		c->tx.next = c->tx.head;
		tx_release(w, c, c->tx.head);
		op_cancel_all(w, c);
	}
}

void
teardown_check_drained(struct rdmsg_worker *w, struct conn *c)
{
	const struct rdmsg_dev_caps *caps = &w->engine->dev->caps;

	if (c->state == CONN_FAREWELL && c->sq.tail == c->sq.head)
		conn_queue_step(w, c, CONN_TO_ERR);
	if (c->state != CONN_DRAINING || c->sq.tail != c->sq.head)
		return;
	release_sends(w, c);
	if (w->limits.srq && caps->last_wqe_event && c->qp_state >= RDMSG_QP_RTR &&
	    !c->last_wqe_seen)
		return;
	if (caps->flushes_receives && c->rx.own_queue.posted > 0)
		return;
	retire(w, c);
}

static void
finish_closing(struct rdmsg_worker *w, struct conn *c)
{
	if (c->goes_on) {
		resume_wait(w, c);
		return;
	}
	if (!c->quarantined)
		release_sends(w, c);
	c->state = CONN_CLOSED;
	view_sample(w, c);
	list_remove(&c->timer_link);
	event_settle(w, c);
}

static void
start_drain(struct rdmsg_worker *w, struct conn *c)
{
	bool flushing = c->qp != NULL && w->queues->qp_modify(c->qp, RDMSG_QP_ERR, NULL) == 0;

	setup_release_link(w, c);
	if (c->qp == NULL) {
		finish_closing(w, c);
		return;
	}
	c->state = CONN_DRAINING;
	if (!flushing || w->failure != 0) {
		retire(w, c);
		return;
	}
	timer_set_deadline(w, c, w->engine->options.drain_timeout_ns);
	/* Nothing was ever posted on a QP that did not get this far, and it would refuse the
	 * beacon. */
	if (c->qp_state == RDMSG_QP_RTS)
		sq_post_beacon(w, c);
	teardown_check_drained(w, c);
}

static void
forget_qp(struct rdmsg_worker *w, struct conn *c)
{
	struct conn **place = qp_bucket(w, c->qp_num);

	while (*place != c)
		place = &(*place)->next_by_qp;
	*place = c->next_by_qp;
	c->qp = NULL;
	c->sq.wr_base = 0;
	UNCOUNT(w, qps, 1);
}

/* Destroy first, then reclaim: until then the device may touch whatever has not completed. */
static void
destroy_qp(struct rdmsg_worker *w, struct conn *c)
{
	int rc = w->queues->qp_destroy(c->qp);

	forget_qp(w, c);
	if (rc < 0 && (c->sq.tail != c->sq.head || c->rx.own_queue.posted > 0)) {
		uint32_t mbufs = c->tx.mbufs + c->sq.buffers + c->rx.own_queue.posted;

		WORKER_LOG(
			w, ERR,
			"The QP to %s could not be destroyed (%s), so %u mbufs are kept until the "
			"engine is closed: see the kernel's log.",
			c->setup.peer, strerror(-rc), mbufs);
		COUNT(w, quarantined, mbufs);
		c->quarantined = true;
		w->awaited -= c->sq.awaited;
		c->sq.awaited = false;
		if (c->goes_on)
			end_for_good(w, c, RDMSG_REASON_DEVICE_FAILED, -rc);
		op_cancel_all(w, c);
		return;
	}
	release_sends(w, c);
	recv_queue_reclaim(w, c);
	credit_close(w, c);
}

void
teardown_step(struct rdmsg_worker *w, struct conn *c)
{
	if (c->state == CONN_TO_ERR) {
		start_drain(w, c);
	} else {
		destroy_qp(w, c);
		finish_closing(w, c);
	}
}

void
teardown_at_once(struct rdmsg_worker *w, struct conn *c)
{
	conn_end(w, c, RDMSG_REASON_ABORTED, 0);
	rx_discard_queue(w, c);
	free(c->setup.addresses);
	c->setup.addresses = NULL;
	if (c->qp != NULL)
		destroy_qp(w, c);
	else if (!c->quarantined)
		release_sends(w, c);
}

static bool
last_frames_are_in(const struct rdmsg_worker *w, const struct conn *c)
{
	if (w->epoch.recv - c->epoch.recv < w->lane->recv_cq_capacity)
		return false;
	return w->queues->qp_has_input == NULL || !w->queues->qp_has_input(c->qp) ||
	       w->polled_ns - c->deadline_ns >= w->engine->options.drain_timeout_ns;
}

void
teardown_visit(struct rdmsg_worker *w, struct conn *c)
{
	bool overdue = w->polled_ns >= c->deadline_ns;

	if (c->state == CONN_DRAINING && (overdue || w->failure != 0)) {
		COUNT(w, drain_timeouts, w->failure == 0);
		retire(w, c);
	} else if (c->state == CONN_FAREWELL && (overdue || w->failure != 0)) {
		conn_queue_step(w, c, CONN_TO_ERR);
	} else if (c->state == CONN_LINGERING && overdue && last_frames_are_in(w, c)) {
		completion_conclude(w, c);
		conn_end(w, c, c->reason, c->code);
	} else if (c->state == CONN_LINGERING) {
		timer_arm(w, c, 1);
	}
}

static void
gauge_oldest_retired(struct rdmsg_worker *w)
{
	uint64_t age_ns = 0;

	if (!list_is_empty(&w->retired))
		age_ns = w->tick_ns - LIST_FRONT(&w->retired, struct conn, step_link)->retired_ns;
	__atomic_store_n(&w->counters.qps_retiring_ns, age_ns, __ATOMIC_RELAXED);
}

/* The list is in the order of retirement, so only its front is ever looked at. */
void
teardown_pass_epochs(struct rdmsg_worker *w)
{
	for (unsigned int i = 0; i < RETIRE_BATCH && !list_is_empty(&w->retired); i++) {
		struct conn *c = LIST_FRONT(&w->retired, struct conn, step_link);

		if (!epoch_has_passed(w, c))
			break;
		UNCOUNT(w, qps_retiring, 1);
		conn_queue_step(w, c, CONN_TO_DESTROY);
	}
	gauge_oldest_retired(w);
}
