/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A connection that outlives its path closes that as usual, but keeps its messages and operations,
 * and ends in WAITING. The dialling end then sets up a new path, whose handshake says how many
 * whole messages each end has.
 */
#include "msg/resume/resume.h"
#include "msg/data/data.h"
#include "msg/watch/history.h"
#include "util/backoff.h"

#define FIRST_BACKOFF_NS (2 * RDMSG_MILLISECOND)
#define MAX_BACKOFF_NS RDMSG_SECOND
/* Attempts that queued behind more slow steps than this would all expire together. */
#define MAX_SLOW_BACKLOG 32
#define MIN_FRUITLESS_PATHS 3
#define DOUBTED_REFUSALS 2

void
resume_set_addresses(struct conn *c, void *addresses, unsigned int count)
{
	c->resume.addresses = addresses;
	c->resume.address_count = c->resume.dialled_count = count;
}

/* With no memory for them, it has only those that it was given. */
static void
add_address(struct conn_resume *resume, const char *address)
{
	void *longer;

	for (unsigned int i = 0; i < resume->address_count; i++)
		if (strcmp(resume->addresses[i], address) == 0)
			return;
	if (resume->address_count == RDMSG_DIAL_ADDRESSES_MAX)
		return;
	longer = reallocarray(resume->addresses, resume->address_count + 1, RDMSG_ADDRESS_SIZE);
	if (longer == NULL)
		return;
	resume->addresses = longer;
	memcpy(resume->addresses[resume->address_count++], address, RDMSG_ADDRESS_SIZE);
}

void
resume_learn_addresses(struct conn *c, const uint8_t *bytes, size_t length)
{
	const char *met = c->resume.addresses[c->resume.address_index];
	struct sockaddr_storage ip;

	if (!rdmsg_address_is_ip(met) || rdmsg_ip_parse(met, false, &ip) != 0)
		return;
	for (size_t size; (size = wire_address_decode(bytes, length, &ip)) > 0; length -= size) {
		char address[RDMSG_ADDRESS_SIZE] = "";

		bytes += size;
		rdmsg_ip_format((struct sockaddr *)&ip, address);
		if (!rdmsg_ip_is_of_no_host(&ip))
			add_address(&c->resume, address);
	}
}

void
resume_use_address(struct conn *c, unsigned int index)
{
	c->resume.address_index = index;
}

void
resume_free(struct conn *c)
{
	free(c->resume.addresses);
	c->resume.addresses = NULL;
}

void
resume_note_met(struct conn *c)
{
	c->resume.met_at = c->resume.address_index;
}

/* True for transport errors, which may be retried. */
static bool
is_transient(const struct rdmsg_worker *w, enum rdmsg_reason reason)
{
	switch (reason) {
	case RDMSG_REASON_DEVICE_FAILED:
		return engine_has_choice(w->engine);
	case RDMSG_REASON_PORT_DOWN:
	case RDMSG_REASON_MOVING:
	case RDMSG_REASON_DISCONNECTED:
	case RDMSG_REASON_TIMEOUT:
	case RDMSG_REASON_NO_LISTENER:
	case RDMSG_REASON_UNREACHABLE:
	case RDMSG_REASON_EXPIRED:
	case RDMSG_REASON_PEER_FULL:
	case RDMSG_REASON_RETRY_EXCEEDED:
	case RDMSG_REASON_QP_ERROR:
	case RDMSG_REASON_BAD_COMPLETION:
	case RDMSG_REASON_SETUP_FAILED:
	case RDMSG_REASON_TAMPERED:
		return true;
	default:
		return false;
	}
}

bool
resume_peer_has_left(const struct rdmsg_worker *w, const struct conn *c, enum rdmsg_reason reason)
{
	return (c->path->peer_flags & PATH_FAREWELL) && w->failure == 0 && is_transient(w, reason);
}

static bool
is_wrong_peer_reason(enum rdmsg_reason reason)
{
	return reason == RDMSG_REASON_VERSION || reason == RDMSG_REASON_PROTOCOL ||
	       reason_is_psk_mismatch(reason);
}

/*
 * A dial was answered by something that is not the peer, which another address may yet reach. With
 * a key, so may the same one, at first: such an answer is not proven, and a changed hello gets it
 * too.
 */
static bool
met_wrong_peer(const struct conn *c, enum rdmsg_reason reason)
{
	return is_wrong_peer_reason(reason) && c->state == CONN_CONNECTING &&
	       (!c->resume.agreed || c->resume.address_index != c->resume.met_at ||
		(c->setup.psk != 0 && c->resume.refusals < DOUBTED_REFUSALS));
}

bool
resume_allows(const struct rdmsg_worker *w, const struct conn *c, enum rdmsg_reason reason)
{
	if (w->failure != 0 || c->probe.is_probe ||
	    !(is_transient(w, reason) || met_wrong_peer(c, reason)))
		return false;
	if (c->resume.agreed)
		return !c->resume.gave_up && !(c->path->peer_flags & PATH_FAREWELL);
	if (c->setup.was_established || !c->setup.dialled)
		return false;
	return engine_has_choice(w->engine) ? !choice_of(w, c)->is_exhausted
					    : c->resume.address_index + 1 < c->resume.address_count;
}

static uint64_t
patience_ns(const struct rdmsg_worker *w, const struct conn *c)
{
	const struct options *options = &w->engine->options;

	/* The peer may never have heard of it. */
	if (!c->setup.was_established)
		return RTE_MIN(options->patience_ns, options->connect_timeout_ns);
	return options->patience_ns;
}

void
resume_interrupt(struct rdmsg_worker *w, struct conn *c)
{
	struct conn_resume *resume = &c->resume;

	if (!resume->agreed || resume->interrupted)
		return;
	resume->interrupted = true;
	resume->progress_check_pending = true;
	resume->cause = c->close.reason;
	resume->since_ns = w->ctx.tick_ns;
	resume->give_up_ns = w->ctx.polled_ns + patience_ns(w, c);
	resume->sent_part = c->path->cut_short || c->ops.unfinished != NULL;
	resume->keep_address = resume->cause != RDMSG_REASON_TIMEOUT &&
			       resume->cause != RDMSG_REASON_RETRY_EXCEEDED;
	if (resume->fruitless_paths < MIN_FRUITLESS_PATHS)
		resume->backoff_ns = FIRST_BACKOFF_NS;
	if (!c->setup.was_established)
		return;
	COUNT(&w->ctx, interruptions, 1);
	silence_withdraw(c);
	/* If the application has not yet seen the last one end, the two become one. */
	if (event_withdraw(c, RDMSG_EVENT_RESUMED))
		event_withdraw(c, RDMSG_EVENT_PATH);
	else
		event_raise(w, c, RDMSG_EVENT_INTERRUPTED);
}

void
resume_abandon(struct conn *c)
{
	c->resume.interrupted = false;
}

void
resume_wait(struct rdmsg_worker *w, struct conn *c)
{
	struct conn_resume *resume = &c->resume;
	/* The peer answered, and is only closing its own old path. */
	bool was_busy = resume->agreed && c->close.reason == RDMSG_REASON_PEER_FULL;
	uint64_t backoff_ns = resume->backoff_ns;

	conn_set_state(c, CONN_WAITING);
	resume->refusals += resume->agreed && is_wrong_peer_reason(c->close.reason) &&
			    resume->address_index == resume->met_at;
	if (!c->setup.dialled) {
		timer_set_deadline(w, c, w->engine->options.patience_ns);
		return;
	}
	/* A round of candidates has no waits within it. */
	if (engine_has_choice(w->engine) && !was_busy && !choice_of(w, c)->is_exhausted) {
		timer_set_deadline(w, c, 0);
		resume_redial(w, c);
		return;
	}
	if (!was_busy && !resume->keep_address && !engine_has_choice(w->engine))
		resume->address_index = (resume->address_index + 1) % resume->address_count;
	resume->keep_address = false;
	/* It stays 0 for a first dial, which goes straight to its next address. */
	resume->backoff_ns = backoff_next(backoff_ns, 0, MAX_BACKOFF_NS);
	/* Jitter, so that connections which failed together do not all come back together. */
	timer_set_deadline(w, c, backoff_ns / 2 + engine_random(w->engine) % (backoff_ns / 2 + 1));
}

static bool
slow_list_is_long(const struct rdmsg_worker *w)
{
	unsigned int length = 0;

	for (const struct list *at = w->ctx.slow.next; at != &w->ctx.slow; at = at->next)
		if (++length == MAX_SLOW_BACKLOG)
			return true;
	return false;
}

static void
begin_attempt(struct rdmsg_worker *w, struct conn *c, enum conn_state first_step)
{
	uint64_t limit_ns = w->engine->options.connect_timeout_ns;

	timer_set_deadline(
		w, c, c->resume.agreed ? RTE_MIN(limit_ns, c->path->terms.timeout_ns) : limit_ns);
	conn_queue_step(c, first_step);
}

int
resume_check_patience(const struct rdmsg_worker *w, struct conn *c)
{
	if (!c->resume.interrupted || w->ctx.polled_ns < c->resume.give_up_ns)
		return 0;
	c->resume.gave_up = true;
	return c->setup.was_established ? RDMSG_REASON_GAVE_UP : (int)c->resume.cause;
}

void
resume_redial(struct rdmsg_worker *w, struct conn *c)
{
	if (c->setup.dialled && !slow_list_is_long(w))
		begin_attempt(w, c, CONN_DIALLING);
}

void
resume_enable(struct rdmsg_worker *w, struct conn *c, const struct wire_ticket *ticket)
{
	c->resume.agreed = true;
	c->resume.arrived = c->path->sent;
	if (ticket != NULL) {
		c->resume.ticket = *ticket;
	} else {
		c->resume.ticket.token[0] = engine_random(w->engine);
		c->resume.ticket.token[1] = engine_random(w->engine);
		c->resume.ticket.index = c - w->conns;
	}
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
	/* As on a path that still had them: its application has messages to take first. */
	if (c->parked != NULL)
		terms->credits = 0;
	terms->ticket = c->resume.ticket;
	terms->ticket.arrived = c->path->arrived;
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
resume_find(struct rdmsg_worker *w, const struct handshake *hello, const struct cm_event *request,
	    struct conn **found)
{
	uint32_t newer_by;
	struct conn *c;

	if (hello->ticket.index >= w->ctx.limits.max_conns)
		return RDMSG_REASON_FORGOTTEN;
	c = &w->conns[hello->ticket.index];
	if (c->state == CONN_FREE || c->setup.dialled || !c->resume.agreed ||
	    !ticket_fits(c, hello) || request->route.psk != c->setup.psk ||
	    conn_has_ended_for_good(c))
		return RDMSG_REASON_FORGOTTEN;
	/* A request that was delayed must not break the path that a later one made. */
	newer_by = (hello->ticket.attempt - c->resume.ticket.attempt) & WIRE_TICKET_COUNT_MASK;
	if (newer_by == 0 || newer_by > WIRE_TICKET_COUNT_MASK / 2)
		return RDMSG_REASON_PEER_FULL;
	c->resume.ticket.attempt = hello->ticket.attempt;
	if (c->state == CONN_WAITING && slow_list_is_long(w))
		return RDMSG_REASON_PEER_FULL;
	*found = c;
	/* What arrived on the old path is known only once it is gone. The peer will retry. */
	if (c->state != CONN_WAITING)
		return RDMSG_REASON_PEER_FULL;
	conn_switch(w, c, request->device);
	begin_attempt(w, c, CONN_OPENING);
	return 0;
}

/*
 * A network that takes handshakes and loses data must not be resumed over for ever. A peer that
 * offers no credits has messages that its application does not take, which is no such loss.
 */
static bool
is_fruitless(const struct rdmsg_worker *w, struct conn *c, const struct handshake *peer)
{
	struct conn_resume *resume = &c->resume;
	uint32_t arrived = peer->ticket.arrived;
	bool sent = (resume->sent_part || c->path->sent != arrived) && peer->credits > 0;

	if (!resume->progress_check_pending)
		return false;
	resume->progress_check_pending = false;
	if (!sent || arrived != resume->arrived || c->path->transferred != resume->transferred)
		resume->fruitless_paths = 0;
	else if (resume->fruitless_paths++ == 0)
		resume->fruitless_since_ns = w->ctx.polled_ns;
	resume->arrived = arrived;
	resume->transferred = c->path->transferred;
	return resume->fruitless_paths >= MIN_FRUITLESS_PATHS &&
	       w->ctx.polled_ns - resume->fruitless_since_ns >= w->engine->options.patience_ns;
}

int
resume_rewind(struct rdmsg_worker *w, struct conn *c, const struct handshake *peer)
{
	struct path *path = c->path;
	uint32_t arrived = peer->ticket.arrived;
	/* Since an attempt that failed, the peer may have taken more from its old path. */
	uint32_t sent = path->sent + c->resume.rewound;

	if (!ticket_fits(c, peer) || arrived - path->peer_taken > sent - path->peer_taken)
		return RDMSG_REASON_PROTOCOL;
	if (is_fruitless(w, c, peer))
		return RDMSG_REASON_GAVE_UP;
	c->resume.rewound = sent - arrived;
	path_rewind(path, arrived);
	op_rewind(w, c, arrived);
	return 0;
}

void
resume_complete(struct rdmsg_worker *w, struct conn *c)
{
	c->resume.interrupted = false;
	COUNT(&w->ctx, replayed, c->resume.rewound);
	c->resume.rewound = c->resume.refusals = 0;
	if (c->setup.was_established) {
		COUNT(&w->ctx, resumes, 1);
		history_note(w, c, STEP_RESUMED, 0);
		event_raise(w, c, RDMSG_EVENT_RESUMED);
	}
	/* The peer has yet to hear what was taken and finished meanwhile. */
	c->path->ops->update_rx(c->path);
	c->path->ops->tell(c->path);
	path_wake_tx(c->path);
}
