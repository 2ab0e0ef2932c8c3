/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A connection that outlives its QP takes the usual path through teardown, but keeps its messages
 * and operations, and ends in WAITING. The dialling end then sets up a new QP, whose handshake says
 * how many whole messages each end has. Everything about credits and grants starts afresh.
 */
#include "msg/resume.h"
#include "msg/op.h"
#include "msg/rx.h"
#include "msg/tx.h"

#define FIRST_BACKOFF_NS (2 * RDMSG_MILLISECOND)
#define MAX_BACKOFF_NS RDMSG_SECOND
/* Attempts that queued behind more slow steps than this would all expire together. */
#define MAX_SLOW_BACKLOG 32
#define MIN_FRUITLESS_QPS 3

/* A fault of the way to the peer, where the rest are verdicts of one end or the other. */
static bool
may_pass(enum rdmsg_reason reason)
{
	switch (reason) {
	case RDMSG_REASON_DISCONNECTED:
	case RDMSG_REASON_TIMEOUT:
	case RDMSG_REASON_NO_LISTENER:
	case RDMSG_REASON_UNREACHABLE:
	case RDMSG_REASON_EXPIRED:
	case RDMSG_REASON_PEER_FULL:
	case RDMSG_REASON_STALLED:
	case RDMSG_REASON_RETRY_EXCEEDED:
	case RDMSG_REASON_QP_ERROR:
	case RDMSG_REASON_BAD_COMPLETION:
	case RDMSG_REASON_SETUP_FAILED:
		return true;
	default:
		return false;
	}
}

/* A dial was answered by something that is not the peer, which another address may yet reach. */
static bool
met_a_stranger(const struct conn *c, enum rdmsg_reason reason)
{
	return (reason == RDMSG_REASON_VERSION || reason == RDMSG_REASON_PROTOCOL) &&
	       c->state == CONN_CONNECTING &&
	       (!c->resume.agreed || c->setup.address_index != c->setup.met_at);
}

bool
resume_allows(const struct rdmsg_worker *w, const struct conn *c, enum rdmsg_reason reason)
{
	if (w->failure != 0 || !(may_pass(reason) || met_a_stranger(c, reason)))
		return false;
	if (c->resume.agreed)
		return !c->resume.over;
	return !c->was_established && c->setup.address_index + 1 < c->setup.address_count;
}

static uint64_t
patience_ns(const struct rdmsg_worker *w, const struct conn *c)
{
	const struct options *options = &w->engine->options;

	/* The peer may never have heard of it. */
	if (!c->was_established)
		return RTE_MIN(options->patience_ns, options->connect_timeout_ns);
	return options->patience_ns;
}

void
resume_interrupt(struct rdmsg_worker *w, struct conn *c)
{
	if (!c->resume.agreed || c->resume.interrupted)
		return;
	c->resume.interrupted = true;
	c->resume.unjudged = true;
	c->resume.cause = c->reason;
	c->resume.since_ns = w->tick_ns;
	c->resume.give_up_ns = w->polled_ns + patience_ns(w, c);
	c->resume.sent_part = c->tx.segment != NULL || c->ops.unfinished != NULL;
	c->resume.keep_address =
		c->reason != RDMSG_REASON_TIMEOUT && c->reason != RDMSG_REASON_RETRY_EXCEEDED;
	if (c->resume.fruitless_qps < MIN_FRUITLESS_QPS)
		c->resume.backoff_ns = FIRST_BACKOFF_NS;
	if (!c->was_established)
		return;
	COUNT(w, interruptions, 1);
	/* If the application has not yet seen the last one end, the two become one. */
	if (!event_withdraw(c, RDMSG_EVENT_RESUMED))
		event_raise(w, c, RDMSG_EVENT_INTERRUPTED);
}

void
resume_wait(struct rdmsg_worker *w, struct conn *c)
{
	/* The peer answered, and is only tearing its own end down. */
	bool was_busy = c->resume.agreed && c->reason == RDMSG_REASON_PEER_FULL;
	uint64_t backoff_ns = c->resume.backoff_ns;

	conn_reset_for_qp(w, c);
	c->state = CONN_WAITING;
	if (!c->setup.dialled) {
		timer_set_deadline(w, c, w->engine->options.patience_ns);
		return;
	}
	if (!was_busy && !c->resume.keep_address)
		c->setup.address_index = (c->setup.address_index + 1) % c->setup.address_count;
	c->resume.keep_address = false;
	c->resume.backoff_ns = RTE_MIN(2 * backoff_ns, MAX_BACKOFF_NS);
	/* Jitter, so that connections which failed together do not all come back together. */
	timer_set_deadline(w, c, backoff_ns / 2 + engine_random(w->engine) % (backoff_ns / 2 + 1));
}

static bool
slow_list_is_long(const struct rdmsg_worker *w)
{
	unsigned int length = 0;

	for (const struct list *at = w->slow.next; at != &w->slow; at = at->next)
		if (++length == MAX_SLOW_BACKLOG)
			return true;
	return false;
}

static void
begin_attempt(struct rdmsg_worker *w, struct conn *c, enum conn_state first_step)
{
	const struct options *options = &w->engine->options;
	uint64_t limit_ns = options->connect_timeout_ns;

	c->goes_on = false;
	timer_set_deadline(w, c,
			   c->resume.agreed ? RTE_MIN(limit_ns, options->timeout_ns) : limit_ns);
	conn_queue_step(w, c, first_step);
}

bool
resume_visit(struct rdmsg_worker *w, struct conn *c)
{
	if (c->resume.interrupted && w->polled_ns >= c->resume.give_up_ns) {
		/* From here on, no reason lets it go on. */
		c->resume.interrupted = false;
		c->resume.over = true;
		conn_end(w, c, c->was_established ? RDMSG_REASON_GAVE_UP : c->resume.cause, 0);
		return false;
	}
	if (c->state != CONN_WAITING || !c->setup.dialled || w->polled_ns < c->deadline_ns ||
	    slow_list_is_long(w))
		return true;
	begin_attempt(w, c, CONN_TO_RESOLVE);
	return false;
}

void
resume_enable(struct rdmsg_worker *w, struct conn *c, const struct wire_ticket *ticket)
{
	c->resume.agreed = true;
	c->resume.arrived = c->tx.next;
	if (ticket != NULL) {
		c->resume.ticket = *ticket;
	} else {
		c->resume.ticket.token[0] = engine_random(w->engine);
		c->resume.ticket.token[1] = engine_random(w->engine);
		c->resume.ticket.index = c - w->conns;
	}
	c->sq.holds |= HOLD_FOR_REPLAY;
	credit_set_window(c, c->rx.window);
}

void
resume_write_terms(const struct rdmsg_worker *w, struct conn *c, struct handshake *terms)
{
	if (c->setup.dialled ? w->engine->options.resume : c->resume.agreed)
		terms->features |= WIRE_FEATURE_RESUME;
	if (c->resume.interrupted) {
		terms->features |= WIRE_FEATURE_RESUMING;
		terms->data_length = 0;
		c->resume.ticket.attempt += c->setup.dialled;
	}
	terms->ticket = c->resume.ticket;
	terms->ticket.arrived = c->rx.arrived;
	terms->ticket.incarnation = c->setup.peer_incarnation;
}

static bool
ticket_fits(const struct conn *c, const struct handshake *peer)
{
	const struct wire_ticket *ours = &c->resume.ticket, *theirs = &peer->ticket;

	/* Without a branch on either half, so that timing tells nothing of the token. */
	return ((ours->token[0] ^ theirs->token[0]) | (ours->token[1] ^ theirs->token[1]) |
		(c->setup.peer_incarnation ^ peer->incarnation)) == 0;
}

int
resume_find(struct rdmsg_worker *w, const struct handshake *hello, struct conn **found)
{
	uint32_t newer_by;
	struct conn *c;

	if (hello->ticket.index >= w->limits.max_conns)
		return RDMSG_REASON_FORGOTTEN;
	c = &w->conns[hello->ticket.index];
	if (c->state == CONN_FREE || c->setup.dialled || !c->resume.agreed ||
	    !ticket_fits(c, hello) || (conn_has_ended(c) && !c->goes_on))
		return RDMSG_REASON_FORGOTTEN;
	/* A request that was delayed must not break the QP that a later one made. */
	newer_by = (hello->ticket.attempt - c->resume.ticket.attempt) & WIRE_TICKET_COUNT_MASK;
	if (newer_by == 0 || newer_by > WIRE_TICKET_COUNT_MASK / 2)
		return RDMSG_REASON_PEER_FULL;
	c->resume.ticket.attempt = hello->ticket.attempt;
	/* The old QP must be gone before it is known what arrived on it. The peer will ask again.
	 */
	if (c->state != CONN_WAITING) {
		conn_end(w, c, RDMSG_REASON_DISCONNECTED, 0);
		return RDMSG_REASON_PEER_FULL;
	}
	if (slow_list_is_long(w))
		return RDMSG_REASON_PEER_FULL;
	begin_attempt(w, c, CONN_TO_CREATE);
	*found = c;
	return 0;
}

/* A link that takes handshakes and loses data must not be resumed for ever. */
static bool
is_fruitless(const struct rdmsg_worker *w, struct conn *c, uint32_t arrived)
{
	struct conn_resume *resume = &c->resume;
	bool sent = resume->sent_part || c->tx.next != arrived;

	if (!resume->unjudged)
		return false;
	resume->unjudged = false;
	if (!sent || arrived != resume->arrived || c->ops.successes != resume->op_successes)
		resume->fruitless_qps = 0;
	else if (resume->fruitless_qps++ == 0)
		resume->fruitless_since_ns = w->polled_ns;
	resume->arrived = arrived;
	resume->op_successes = c->ops.successes;
	return resume->fruitless_qps >= MIN_FRUITLESS_QPS &&
	       w->polled_ns - resume->fruitless_since_ns >= w->engine->options.patience_ns;
}

int
resume_rewind(struct rdmsg_worker *w, struct conn *c, const struct handshake *peer)
{
	uint32_t arrived = peer->ticket.arrived;

	if (!ticket_fits(c, peer) || arrived - c->tx.taken > c->tx.next - c->tx.taken)
		return RDMSG_REASON_PROTOCOL;
	if (is_fruitless(w, c, arrived))
		return RDMSG_REASON_GAVE_UP;
	COUNT(w, replayed, c->tx.next - arrived);
	c->tx.next = arrived;
	c->sq.released_to = arrived;
	op_rewind(w, c, arrived);
	return 0;
}

void
resume_complete(struct rdmsg_worker *w, struct conn *c)
{
	c->resume.interrupted = false;
	if (c->was_established) {
		COUNT(w, resumes, 1);
		history_note(w, c, STEP_RESUMED, 0);
		event_raise(w, c, RDMSG_EVENT_RESUMED);
	}
	/* The pump also tells the peer what was taken and finished meanwhile. */
	c->sq.control_due = true;
	list_append(&w->credits_due, &c->credit_link);
	list_append(&w->tx_ready, &c->tx_link);
}
