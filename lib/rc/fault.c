/* SPDX-License-Identifier: BSD-3-Clause */
/* Failed completions, events and disconnects: what is blamed, and what is logged. */
#include <errno.h>
#include <inttypes.h>

#include "rc/fault.h"
#include "rc/qp.h"

/* How long frames that a disconnect overtook are waited for, if they could make the close clean. */
#define FINISH_LINGER_NS (250 * RDMSG_MILLISECOND)
/* How long the completion or the disconnect that would explain a failed QP is waited for. */
#define ERROR_LINGER_NS (50 * RDMSG_MILLISECOND)
/* A resumable connection loses nothing by not waiting. */
#define RESUME_LINGER_NS (2 * RDMSG_MILLISECOND)

static const char see_logs[] = "the connection closes; see the peer's log and the kernel's.";

void
fault_reset(struct rc_path *p)
{
	p->fault = (struct rc_fault){0};
}

static void
blame(struct rc_path *p, enum rdmsg_reason reason, uint32_t code)
{
	p->base.fault = reason;
	p->base.fault_code = code;
	path_notify(&p->base);
}

static bool
lingers_for(const struct rc_path *p, enum rdmsg_reason reason)
{
	return p->base.state == PATH_FAILING && p->base.fault == reason;
}

/* A peer that closed first causes this too, and its disconnect says so, before or after. */
static void
blame_retries(struct rc_path *p)
{
	bool has_left = p->fault.peer_disconnected;

	blame(p, has_left ? RDMSG_REASON_DISCONNECTED : RDMSG_REASON_RETRY_EXCEEDED, 0);
}

void
fault_now(struct rc_path *p, enum rdmsg_reason reason, uint32_t code)
{
	if (has_ended(p))
		return;
	if (p->base.state != PATH_FAILING || reason == RDMSG_REASON_PROTOCOL)
		blame(p, reason, code);
	path_set_state(&p->base, PATH_FAILED);
}

void
fault_protocol(struct rc_path *p, const char *what)
{
	path_log_protocol_error(&p->base, what);
	fault_now(p, RDMSG_REASON_PROTOCOL, 0);
}

void
fault_denied(struct rc_path *p)
{
	p->base.denied = true;
	fault_now(p, RDMSG_REASON_ACCESS_DENIED, 0);
}

void
fault_linger(struct rc_path *p, enum rdmsg_reason reason, uint32_t code)
{
	const struct rc_group *g = group_of(p);
	bool qp_failed = reason == RDMSG_REASON_RETRY_EXCEEDED || reason == RDMSG_REASON_QP_ERROR;
	uint64_t wait_ns = qp_failed ? ERROR_LINGER_NS : 0;

	p->fault.peer_disconnected |= reason == RDMSG_REASON_DISCONNECTED;
	/* After a farewell the reason is DISCONNECTED, even if the QP had failed first. */
	if (p->base.state == PATH_FAILING && (p->base.peer_flags & PATH_FAREWELL))
		blame(p, RDMSG_REASON_DISCONNECTED, 0);
	if (lingers_for(p, RDMSG_REASON_RETRY_EXCEEDED))
		blame_retries(p);
	if (p->base.state < PATH_UP)
		fault_now(p, reason, code);
	if (!is_up(p))
		return;
	if (p->base.terms.resumable)
		wait_ns = RESUME_LINGER_NS;
	else if ((p->told.flags & PATH_FINISH) ||
		 (p->base.terms.is_finishing && !(p->base.peer_flags & PATH_FAREWELL)))
		wait_ns = FINISH_LINGER_NS;
	p->fault.recv_epoch = g->epoch.recv;
	p->fault.deadline_ns = g->ctx->polled_ns + wait_ns;
	blame(p, reason, code);
	path_set_state(&p->base, PATH_FAILING);
	path_visit_in(&p->base, 1);
}

static void
log_with_qp(const struct rc_path *p, const char *what, const char *advice)
{
	const struct rc_group *g = group_of(p);
	struct worker_ctx *ctx = g->ctx;
	enum rdmsg_qp_state state = RDMSG_QP_ERR;
	uint32_t peer_qp_num = 0;
	bool known;

	/* The application gets an INTERRUPTED event, and nothing is lost. */
	if (p->base.terms.resumable && !(p->base.peer_flags & PATH_FAREWELL)) {
		MSG_LOG(INFO, "Worker %u: %s with %s (QP %u): resuming.", ctx->id, what,
			p->base.terms.peer, p->qp.number);
		return;
	}
	/* Asking the device is slow, so it falls under the same limit as the line. */
	if (!log_limit_allows(&ctx->log_limit, ctx->tick_ns))
		return;
	known = g->queues->qp_query(p->qp.qp, &state, &peer_qp_num) == 0;
	MSG_LOG(ERR, "Worker %u: %s with %s (QP %u, peer QP %u, state %s): %s", ctx->id, what,
		p->base.terms.peer, p->qp.number, peer_qp_num,
		known ? rdmsg_qp_state_name(state) : "unknown", advice);
}

static bool
last_frames_are_in(const struct rc_group *g, const struct rc_path *p)
{
	if (g->epoch.recv - p->fault.recv_epoch < g->lane->recv_cq_capacity)
		return false;
	return g->queues->qp_has_input == NULL || !g->queues->qp_has_input(p->qp.qp) ||
	       g->ctx->polled_ns - p->fault.deadline_ns >= g->ctx->limits.drain_timeout_ns;
}

void
fault_visit(struct rc_path *p)
{
	const struct rc_group *g = group_of(p);

	if (g->ctx->polled_ns < p->fault.deadline_ns || !last_frames_are_in(g, p)) {
		path_visit_in(&p->base, 1);
		return;
	}
	if (p->base.fault == RDMSG_REASON_RETRY_EXCEEDED) {
		log_with_qp(p, "Retry exceeded",
			    "the peer or a link is down, or the ends differ in MTU, GID or traffic "
			    "class, or the network drops packets, so check each.");
	} else if (p->base.fault == RDMSG_REASON_QP_ERROR) {
		COUNT(g->ctx, unexpected_flushes, p->fault.flushed);
		log_with_qp(p, p->fault.flushed ? "Unexpected flush" : "The QP failed", see_logs);
	}
	path_set_state(&p->base, PATH_FAILED);
}

void
fault_event(struct rc_path *p, int error)
{
	/* Its completions say why, and may be on their way. */
	fault_linger(p, error == EACCES ? RDMSG_REASON_ACCESS_DENIED : RDMSG_REASON_QP_ERROR, 0);
	if (error == EACCES &&
	    (p->base.state == PATH_FAILING || p->base.fault == RDMSG_REASON_QP_ERROR))
		blame(p, RDMSG_REASON_ACCESS_DENIED, 0);
}

void
fault_completion(struct rc_path *p, const struct rdmsg_wc *wc, bool of_transfer)
{
	struct worker_ctx *ctx = group_of(p)->ctx;
	char what[96];

	if (wc->status == RDMSG_WC_FLUSH) {
		/* It can overtake the error that caused it, which is in the other CQ. */
		COUNT(ctx, flushes, 1);
		p->fault.flushed = true;
		fault_linger(p, hides_causes(p) ? RDMSG_REASON_DISCONNECTED : RDMSG_REASON_QP_ERROR,
			     0);
		return;
	}
	COUNT(ctx, completion_errors, 1);
	COUNT(ctx, retry_errors, wc->status == RDMSG_WC_RETRY_EXCEEDED);
	p->base.errors++;
	p->base.last_error = RTE_MIN(wc->status, (uint16_t)RDMSG_WC_OTHER);
	path_notify(&p->base);
	/* Whatever else has happened, what was queued behind this must not be replayed. */
	if (wc->status == RDMSG_WC_REMOTE_ACCESS && of_transfer) {
		fault_now(p, RDMSG_REASON_ACCESS_DENIED, 0);
		blame(p, RDMSG_REASON_ACCESS_DENIED, 0);
		return;
	}
	/* The peer's disconnect can overtake the local error that caused it. */
	if (lingers_for(p, RDMSG_REASON_DISCONNECTED) &&
	    (wc->status == RDMSG_WC_LOCAL_LENGTH || wc->status == RDMSG_WC_LOCAL_PROTECTION))
		blame(p, RDMSG_REASON_QP_ERROR, 0);
	if (wc->status == RDMSG_WC_RETRY_EXCEEDED &&
	    (p->base.state <= PATH_UP || p->base.fault == RDMSG_REASON_QP_ERROR)) {
		fault_linger(p, RDMSG_REASON_RETRY_EXCEEDED, 0);
		blame_retries(p);
		return;
	}
	if (p->base.state > PATH_UP && !lingers_for(p, RDMSG_REASON_QP_ERROR))
		return;
	snprintf(what, sizeof(what), "Completion failed (%s, vendor error %#x)",
		 rdmsg_wc_status_name(wc->status), wc->vendor_err);
	log_with_qp(p, what, see_logs);
	fault_now(p, RDMSG_REASON_QP_ERROR, 0);
}

/* The paths fail at once, since a frame may have been lost and the next must not be delivered. */
void
fault_group(struct rc_group *g, enum rdmsg_reason reason)
{
	if (g->base.failure != 0)
		return;
	g->base.failure = reason;
	for (struct rc_path *p = g->paths; p < g->paths + g->ctx->limits.max_conns; p++)
		if (p->qp.qp != NULL)
			fault_now(p, reason, 0);
}

void
fault_stray_completion(struct rc_group *g, const struct rdmsg_wc *wc)
{
	struct rc_path *p = path_by_qp(g, wc->qp_num);

	COUNT(g->ctx, bad_completions, 1);
	WORKER_LOG(g->ctx, ERR,
		   "A completion names no posted work (wr_id %#" PRIx64 ", opcode %s, status %s, "
		   "vendor error %#x, QP %u, peer %s): check the device's firmware and driver.",
		   wc->wr_id, rdmsg_opcode_name(wc->opcode), rdmsg_wc_status_name(wc->status),
		   wc->vendor_err, wc->qp_num, p != NULL ? p->base.terms.peer : "unknown");
	if (p != NULL)
		fault_now(p, RDMSG_REASON_BAD_COMPLETION, 0);
	else
		fault_group(g, RDMSG_REASON_BAD_COMPLETION);
}
