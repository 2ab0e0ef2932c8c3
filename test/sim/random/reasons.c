/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Why a connection may close or be interrupted. A fault allows some reasons to the connections of
 * its host, but only until a connection that it had harmed would have noticed.
 */
#include "kit/internals.h"
#include "msg/core/worker.h"
#include "msg/watch/history.h"
#include "sim/random/run.h"

/* The longest that a packet, a completion or a flapping port is delayed. */
#define LONGEST_DELAY_NS (30 * RDMSG_MILLISECOND)

#define REASONS_OF_SET_UP (REASONS_ABSENCE | REASON(EXPIRED) | REASON(SETUP_FAILED))
/* The device's refusal can be lost or overtaken. */
#define REASONS_OF_A_REVOKED_KEY \
	(REASON(ACCESS_DENIED) | REASON(DISCONNECTED) | \
	 (transport >= ON_SHM ? 0 : REASON(RETRY_EXCEEDED)))

unsigned int
close_reason(const struct test_link *link)
{
	return link != NULL && link->closed.type != 0 ? link->closed.closed.reason : 0;
}

static bool
is_resumable(const struct session *session)
{
	return session->hosts[0]->patience_ns != 0 && session->hosts[1]->patience_ns != 0;
}

/*
 * The wait before an attempt is at most twice the time that has passed. Besides, an attempt may be
 * under way when the trouble ends, and both QPs must drain.
 */
static bool
may_give_up(const struct session *session, unsigned int side)
{
	uint64_t patience_ns = session->hosts[side]->patience_ns, calm_ns = session->calm_ns[side];

	/* There the attempt under way can outlast every patience. */
	if (run.slow || run.roomy)
		return session->allowed_reasons != 0;
	return calm_ns < patience_ns + run.longest_timeout_ns + LONGEST_DELAY_NS &&
	       3 * calm_ns <= 2 * patience_ns + 4 * run.longest_timeout_ns;
}

/* Those that need no word of the other end. No transport error is among them. */
static uint32_t
own_resumable_reasons(const struct session *session, unsigned int side)
{
	const struct test_link *link = session->ends[side];
	uint32_t reasons = session->allowed_reasons & REASON(ACCESS_DENIED);

	if (link->aborted)
		reasons |= REASON(ABORTED);
	if (link->node->failure.type != 0 || session->hosts[side]->damaged)
		reasons |= REASON(DEVICE_FAILED) | 1u << link->node->failure.closed.reason;
	/* A host that has restarted since is damaged no more. */
	if (link->node->engine == NULL)
		reasons |= session->allowed_reasons & REASON(DEVICE_FAILED);
	if (may_give_up(session, side))
		reasons |= REASON(GAVE_UP);
	return reasons;
}

static uint32_t
resumable_reasons(const struct session *session, unsigned int side)
{
	const struct test_link *peer = session->ends[!side];
	uint32_t reasons = own_resumable_reasons(session, side);
	unsigned int other = close_reason(peer);

	/* A dialler is connected only once some end has had its request. */
	if (peer == NULL)
		abort();
	if (other == 0 || peer->connected.type == 0 ||
	    (own_resumable_reasons(session, !side) >> other & 1) ||
	    (other == RDMSG_REASON_FINISHED &&
	     (peer->aborted || peer->node->failure.type != 0 || may_give_up(session, !side))))
		reasons |= REASON(DISCONNECTED) | REASON(FORGOTTEN) | REASON(GAVE_UP);
	if (side == 0 && peer->node->engine == NULL)
		reasons |= REASON(PEER_RESTARTED);
	return reasons;
}

static uint32_t
set_up_reasons(const struct session *session, unsigned int side)
{
	const struct test_link *peer = session->ends[!side];
	uint32_t reasons = session->allowed_reasons;

	if (side == 0 && session->may_find_peer_full)
		reasons |= REASON(PEER_FULL);
	if (side == 0 && peer != NULL && peer->aborted)
		reasons |= REASON(REJECTED);
	if (is_resumable(session) &&
	    (session->allowed_reasons != 0 || (peer != NULL && peer->aborted)))
		reasons |= REASON(FORGOTTEN) | REASON(PEER_RESTARTED) | REASON(DISCONNECTED);
	/* A path that is not up yet does not wait to learn why its QP has failed. */
	if (reasons & REASON(ACCESS_DENIED))
		reasons |= REASON(QP_ERROR);
	/* A listener whose QP fails just after the accept can only hang up, with no reason. */
	if (side == 0 && close_reason(peer) == RDMSG_REASON_QP_ERROR)
		reasons |= REASON(NO_LISTENER);
	return reasons;
}

/* One that aborts and then stalls has a dead QP, and has yet to hang up. */
static uint32_t
reasons_of_a_stalled_abort(const struct test_link *peer, uint32_t reasons)
{
	return peer != NULL && peer->aborted && (reasons & REASON(TIMEOUT)) ? REASON(RETRY_EXCEEDED)
									    : 0;
}

static uint32_t
close_reasons(const struct session *session, unsigned int side)
{
	const struct test_link *link = session->ends[side], *peer = session->ends[!side];
	unsigned int other = close_reason(peer);
	uint32_t reasons;

	if (link->connected.type == 0)
		reasons = set_up_reasons(session, side);
	else if (is_resumable(session))
		return resumable_reasons(session, side);
	else
		reasons = session->allowed_reasons & ~REASONS_OF_SET_UP;
	/* A dialler is connected before its last word of set-up has gone, which can still fail. */
	if (side == 0)
		reasons |= session->allowed_reasons & REASON(SETUP_FAILED);
	/* One that aborts is silent from then on, and a slow one hangs up late. */
	if (peer != NULL && peer->aborted && (run.slow || peer->connected.type == 0))
		reasons |= REASON(TIMEOUT);
	/* So is one whose last word of set-up failed, while it waits for a finish. */
	if (other == RDMSG_REASON_SETUP_FAILED)
		reasons |= REASON(TIMEOUT);
	/* Or it gets that finish, and ends cleanly with no way left to say so. */
	if (side == 1 && other == RDMSG_REASON_FINISHED &&
	    (session->allowed_reasons & REASON(SETUP_FAILED)))
		reasons |= REASON(DISCONNECTED);
	/* The peer may have left first, after a clean end that the abort then spoiled here. */
	if (link->aborted)
		reasons |= REASON(ABORTED) | REASON(DISCONNECTED);
	reasons |= reasons_of_a_stalled_abort(peer, reasons);
	/* The other end's reason is judged by itself. A fault can also lose the last word. */
	if ((other != RDMSG_REASON_FINISHED && other != RDMSG_REASON_DISCONNECTED) ||
	    (reasons & REASON(TIMEOUT)))
		reasons |= REASON(DISCONNECTED);
	return reasons;
}

static void
fail_unexplained(const struct session *session, unsigned int side, const char *what,
		 unsigned int reason)
{
	for (unsigned int end = 0; end < 2; end++) {
		const struct test_link *link = session->ends[end];

		if (session_end_is_open(session, end))
			history_log_failure(link->node->worker,
					    conn_by_handle(link->node->worker, link->conn));
	}
	fail_msg("Nothing explains why end %u of session %td %s as %s", side,
		 session - run.sessions, what, rdmsg_reason_name(reason));
}

void
reasons_judge(const struct session *session)
{
	for (unsigned int side = 0; side < 2 && session->ends[side] != NULL; side++) {
		const struct test_link *link = session->ends[side];
		unsigned int reason = close_reason(link);

		total_add("runs", "ends_finished_after_a_resume",
			  reason == RDMSG_REASON_FINISHED && link->resumes > 0);
		/*
		 * A request can be on the wire after its DONE, and the target then does refuse it.
		 * That outranks an earlier disconnect, which it cannot tell from one that it
		 * caused.
		 */
		if (reason == RDMSG_REASON_ACCESS_DENIED && session->may_refuse_late[side])
			continue;
		if (reason > RDMSG_REASON_FINISHED && !(close_reasons(session, side) >> reason & 1))
			fail_unexplained(session, side, "closed", reason);
	}
}

static void
judge_interruption(struct session *session, unsigned int side)
{
	const struct test_link *link = session->ends[side], *peer = session->ends[!side];
	uint32_t reasons = session->allowed_reasons;
	unsigned int reason = link->interrupted.interrupted.reason;

	assert_true(is_resumable(session));
	if (reasons != 0 || peer->aborted)
		reasons |= REASON(DISCONNECTED);
	/* A request that ends just after its accept may leave without a word. */
	if (reasons != 0 && peer->connected.type == 0)
		reasons |= REASON(TIMEOUT);
	reasons |= reasons_of_a_stalled_abort(peer, reasons);
	/* It hardly waits for the completion that would explain a flush. */
	if (reasons & (REASON(RETRY_EXCEEDED) | REASON(ACCESS_DENIED)))
		reasons |= REASON(QP_ERROR);
	if (reason == RDMSG_REASON_QP_ERROR)
		world_allow_on(link->node->host, "unexpected_flushes");
	if (!(reasons >> reason & 1))
		fail_unexplained(session, side, "was interrupted", reason);
	session->interruptions_judged[side] = link->interruptions;
}

static void
note_trouble(struct session *session, uint32_t reasons)
{
	uint64_t until_ns = scenario_now_ns();

	/* A lost packet holds up its QP until it is sent again. */
	if (reasons & REASON(RETRY_EXCEEDED))
		until_ns += RTE_MAX(session->hosts[0]->resend_ns, session->hosts[1]->resend_ns);
	session->troubled_ns = RTE_MAX(session->troubled_ns, until_ns);
}

static uint64_t
time_since_trouble(const struct session *session)
{
	return scenario_now_ns() - RTE_MIN(session->troubled_ns, scenario_now_ns());
}

/* By now a heartbeat or a timeout has found any harm that was done. */
static bool
has_outlasted_its_faults(const struct session *session, const enum rdmsg_conn_state states[2])
{
	uint64_t timeout_ns = RTE_MAX(session->hosts[0]->timeout_ns, session->hosts[1]->timeout_ns);

	return states[0] == RDMSG_CONN_ESTABLISHED && states[1] == RDMSG_CONN_ESTABLISHED &&
	       !session->may_never_hang_up &&
	       time_since_trouble(session) > timeout_ns + LONGEST_DELAY_NS;
}

/* Without stalled_conns, messages that are not taken may fill the pool that set-up needs. */
static bool
waits_for_a_full_pool(const struct session *session, unsigned int side)
{
	const struct test_link *link = session->ends[side];

	return !run.roomy && session_end_is_open(session, side) && link->node->deaf &&
	       link->connected.type == 0 && carrier_of(link)->starved;
}

static bool
ids_vanish(const struct host *host)
{
	return host->fault == FAULT_CM_VANISH && host->device_reasons != 0;
}

void
reasons_step(struct session *session, const enum rdmsg_conn_state states[2])
{
	uint32_t reasons = session->hosts[0]->allowed_reasons | session->hosts[1]->allowed_reasons;

	if (waits_for_a_full_pool(session, 0) || waits_for_a_full_pool(session, 1))
		reasons |= REASON(EXPIRED);
	/* Slowness allows nothing, but delays what other faults cause. */
	if (reasons != 0 || host_is_slow(session->hosts[0]) || host_is_slow(session->hosts[1]))
		note_trouble(session, reasons);
	if (session->revoked_ops > 0) {
		reasons |= REASONS_OF_A_REVOKED_KEY;
		note_trouble(session, 0);
	}
	session->may_never_hang_up |=
		ids_vanish(session->hosts[0]) || ids_vanish(session->hosts[1]);
	session->allowed_reasons |= reasons;
	session->was_faulted |= session->allowed_reasons != 0;
	for (unsigned int side = 0; side < 2 && session->ends[side] != NULL; side++) {
		if (session->interruptions_judged[side] != session->ends[side]->interruptions)
			judge_interruption(session, side);
		/* The closed event can come much later, behind messages. */
		if (states[side] != 0 && states[side] != RDMSG_CONN_CLOSING)
			session->calm_ns[side] = time_since_trouble(session);
	}
	if (session->allowed_reasons != 0 && has_outlasted_its_faults(session, states)) {
		SAY("session %td has outlasted its faults", session - run.sessions);
		session->allowed_reasons = 0;
		total_add("dials", "whose_allowed_reasons_expired", 1);
	}
}
