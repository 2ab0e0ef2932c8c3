/* SPDX-License-Identifier: BSD-3-Clause */
/* Completions that failed, or that name no posted work: who is blamed, and what is logged. */
#include <inttypes.h>

#include "msg/resume.h"

static void
log_with_qp(struct rdmsg_worker *w, const struct conn *c, const char *what, const char *advice)
{
	enum rdmsg_qp_state state = RDMSG_QP_ERR;
	uint32_t peer_qp_num = 0;
	bool known;

	/* The application gets an INTERRUPTED event, and nothing is lost. */
	if (c->resume.agreed && resume_allows(w, c, RDMSG_REASON_QP_ERROR)) {
		MSG_LOG(INFO, "Worker %u: %s with %s (QP %u): resuming.", w->id, what,
			c->setup.peer, c->qp_num);
		return;
	}
	/* Asking the device is slow, so it falls under the same limit as the line. */
	if (!log_limit_allows(&w->log_limit, w->tick_ns))
		return;
	known = w->queues->qp_query(c->qp, &state, &peer_qp_num) == 0;
	MSG_LOG(ERR, "Worker %u: %s with %s (QP %u, peer QP %u, state %s): %s", w->id, what,
		c->setup.peer, c->qp_num, peer_qp_num,
		known ? rdmsg_qp_state_name(state) : "unknown", advice);
}

/* The connection has waited for whatever would explain why its QP failed. */
void
completion_conclude(struct rdmsg_worker *w, struct conn *c)
{
	static const char advice[] = "the connection closes; see the peer's log and the kernel's.";

	if (c->reason == RDMSG_REASON_RETRY_EXCEEDED && c->peer_disconnected) {
		c->reason = RDMSG_REASON_DISCONNECTED;
	} else if (c->reason == RDMSG_REASON_RETRY_EXCEEDED) {
		log_with_qp(w, c, "Retry exceeded", rdmsg_reason_text(c->reason));
	} else if (c->reason == RDMSG_REASON_QP_ERROR) {
		COUNT(w, unexpected_flushes, c->flushed);
		log_with_qp(w, c, c->flushed ? "Unexpected flush" : "The QP failed", advice);
	}
}

void
completion_failed(struct rdmsg_worker *w, struct conn *c, const struct rdmsg_wc *wc)
{
	bool unexplained = c->state == CONN_LINGERING && c->reason == RDMSG_REASON_QP_ERROR;
	char what[96];

	if (wc->status == RDMSG_WC_FLUSH) {
		/* It can overtake the error that caused it, which is in the other CQ. */
		COUNT(w, flushes, 1);
		c->flushed = true;
		conn_linger(w, c, RDMSG_REASON_QP_ERROR, 0);
		return;
	}
	COUNT(w, completion_errors, 1);
	COUNT(w, retry_errors, wc->status == RDMSG_WC_RETRY_EXCEEDED);
	history_note(w, c, STEP_COMPLETION_FAILED, RTE_MIN(wc->status, (uint16_t)RDMSG_WC_OTHER));
	/* Whatever else has happened, what was queued behind this must not be replayed. */
	if (wc->status == RDMSG_WC_REMOTE_ACCESS && c->ops.unfinished != NULL) {
		if (c->state == CONN_LINGERING)
			c->reason = RDMSG_REASON_ACCESS_DENIED;
		conn_end(w, c, RDMSG_REASON_ACCESS_DENIED, 0);
		return;
	}
	/* The peer's disconnect can overtake the local error that caused it. */
	if (c->state == CONN_LINGERING && c->reason == RDMSG_REASON_DISCONNECTED &&
	    (wc->status == RDMSG_WC_LOCAL_LENGTH || wc->status == RDMSG_WC_LOCAL_PROTECTION)) {
		c->reason = RDMSG_REASON_QP_ERROR;
		unexplained = true;
	}
	if (c->state > CONN_ESTABLISHED && !unexplained)
		return;
	if (wc->status == RDMSG_WC_RETRY_EXCEEDED) {
		/* A peer that closed first causes this too, and its disconnect will say so. */
		conn_linger(w, c, RDMSG_REASON_RETRY_EXCEEDED, 0);
		if (unexplained)
			c->reason = RDMSG_REASON_RETRY_EXCEEDED;
		return;
	}
	snprintf(what, sizeof(what), "Completion failed (%s, vendor error %#x)",
		 rdmsg_wc_status_name(wc->status), wc->vendor_err);
	log_with_qp(w, c, what, "the connection closes; see the peer's log and the kernel's.");
	conn_end(w, c, RDMSG_REASON_QP_ERROR, 0);
}

void
completion_is_bad(struct rdmsg_worker *w, const struct rdmsg_wc *wc)
{
	struct conn *c = conn_by_qp(w, wc->qp_num);

	COUNT(w, bad_completions, 1);
	WORKER_LOG(w, ERR,
		   "A completion names no posted work (wr_id %#" PRIx64 ", opcode %s, status %s, "
		   "vendor error %#x, QP %u, peer %s): check the device's firmware and driver.",
		   wc->wr_id, rdmsg_opcode_name(wc->opcode), rdmsg_wc_status_name(wc->status),
		   wc->vendor_err, wc->qp_num, c != NULL ? c->setup.peer : "unknown");
	if (c != NULL)
		conn_end(w, c, RDMSG_REASON_BAD_COMPLETION, 0);
	else
		worker_fail(w, RDMSG_REASON_BAD_COMPLETION);
}
