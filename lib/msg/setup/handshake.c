/* SPDX-License-Identifier: BSD-3-Clause */
/* Takes a dial or a request through the handshake, one slow step at a time. */
#include "msg/close/close.h"
#include "msg/data/data.h"
#include "msg/resume/resume.h"
#include "msg/setup/setup.h"
#include "msg/watch/history.h"

/* A peer must hear several heartbeats within its timeout, and within its quiet time. */
#define HEARTBEATS_PER_TIMEOUT 3
#define HEARTBEATS_PER_QUIET 2

static uint8_t
log2_ms(uint64_t ns)
{
	return rte_fls_u64(ns / RDMSG_MILLISECOND / 2);
}

/* The shortest quiet time that a peer keeps to if it is told only the timeout. */
static uint64_t
implied_quiet_ns(const struct conn *c)
{
	uint64_t told_ns = RDMSG_MILLISECOND << log2_ms(c->path->terms.timeout_ns);

	return told_ns / HEARTBEATS_PER_TIMEOUT * HEARTBEATS_PER_QUIET;
}

static struct conn *
create(struct rdmsg_worker *w, unsigned int device)
{
	struct conn *c = setup_create(w, device, false);

	if (engine_has_choice(w->engine))
		choice_init(w, c);
	return c;
}

static void
keep_params(const struct rdmsg_worker *w, struct conn *c, const struct rdmsg_conn_params *params)
{
	silence_set_limits(w, c, params->timeout_ms, params->quiet_ms);
	if (params->user != 0)
		conn_set_user(c, params->user);
	c->path->rx_in_place = params->flags & RDMSG_CONN_RX_IN_PLACE;
	c->setup.data_length = params->data_length;
	if (params->data_length > 0)
		memcpy(c->setup.data, params->data, params->data_length);
}

struct conn *
setup_dial(struct rdmsg_worker *w, void *addresses, unsigned int count,
	   const struct rdmsg_conn_params *params)
{
	struct conn *c = create(w, worker_any_device(w));

	c->setup.dialled = true;
	c->setup.asked_worker = c->setup.peer_worker = params->peer_worker;
	memcpy(c->setup.peer, addresses, sizeof(c->setup.peer));
	resume_set_addresses(c, addresses, count);
	keep_params(w, c, params);
	conn_queue_step(c, CONN_DIALLING);
	history_note(w, c, STEP_DIALLED, 0);
	return c;
}

void
setup_accept(struct rdmsg_worker *w, struct conn *c, const struct rdmsg_conn_params *params)
{
	c->setup.answered = true;
	keep_params(w, c, params);
	conn_queue_step(c, CONN_OPENING);
	history_note(w, c, STEP_ACCEPTED, 0);
}

void
setup_reject(struct rdmsg_worker *w, struct conn *c, uint32_t code)
{
	c->setup.answered = true;
	close_rejecting(w, c, code);
}

void
setup_forget_listener(struct rdmsg_worker *w, const struct rdmsg_listener *listener)
{
	FOR_EACH_CONN(c, w) {
		if (c->state == CONN_FREE || c->setup.listener != listener)
			continue;
		c->setup.listener = NULL;
		if (event_is_waiting(c, RDMSG_EVENT_REQUEST))
			close_unseen(w, c);
	}
}

/* Keys are named by one NIC's rkeys, as it gave them when the engine was opened. */
static bool
translates_keys(const struct rdmsg_worker *w, const struct conn *c)
{
	unsigned int index = c->path->group->device;
	const struct device *device = &w->engine->devices[index];

	/* It may have been a dead key that broke the last path, and only asking tells. */
	if (c->resume.interrupted && device->facts.caps.ends_with_connection)
		return true;
	return device->facts.keys == NULL &&
	       ((int)index != w->engine->regions.namer || w->devices[index].closes > 0);
}

/* iWARP has no third step, so the dialler's first frame stands for it. */
static bool
dialler_must_speak(const struct conn *c)
{
	return c->path->group->dev->caps.ends_with_connection;
}

static void
send_terms(struct rdmsg_worker *w, struct conn *c)
{
	bool dialled = c->setup.dialled;
	struct cm_cmd cmd = {dialled ? CM_CMD_CONNECT : CM_CMD_ACCEPT, c->cm.slot,
			     .endpoint = c->path->endpoint};
	/* Only a connection that is being resumed must find the worker that answered before. */
	uint16_t wanted = c->resume.agreed ? c->setup.peer_worker : c->setup.asked_worker;
	struct handshake terms = {
		.kind = dialled ? WIRE_HELLO : WIRE_WELCOME,
		.worker = dialled ? wanted : w->ctx.id,
		.buffer_size = w->ctx.limits.buffer_size,
		.tag = c->path->tag,
		.max_message = w->ctx.limits.max_message,
		.credits = c->path->credits,
		.timeout_log2_ms = log2_ms(c->path->terms.timeout_ns),
		.incarnation = w->engine->incarnation,
		.data_length = c->setup.data_length,
	};

	memcpy(terms.data, c->setup.data, terms.data_length);
	cmd.endpoint.psk = c->resume.agreed ? c->setup.psk : 0;
	if (!c->resume.interrupted && (dialled || c->setup.peer_packs))
		terms.features |= WIRE_FEATURE_PACKING;
	if (!c->resume.interrupted && (dialled || c->setup.peer_heeds_quiet)) {
		terms.features |= WIRE_FEATURE_QUIET;
		if (c->path->terms.quiet_ns < implied_quiet_ns(c))
			terms.quiet_log2_ms = log2_ms(c->path->terms.quiet_ns);
	}
	if (dialled && w->engine->env.tls != NULL && !w->engine->env.encrypts)
		terms.features |= WIRE_FEATURE_CLEAR;
	if (translates_keys(w, c))
		terms.features |= WIRE_FEATURE_TRANSLATES;
	if (!c->probe.is_probe) {
		resume_write_terms(w, c, &terms);
	} else if (dialled) {
		/* To a release without probes, it is an attempt to resume what cannot be. */
		terms.features |= WIRE_FEATURE_PROBE | WIRE_FEATURE_RESUMING;
		terms.ticket = (struct wire_ticket){.index = WIRE_TICKET_COUNT_MASK,
						    .incarnation = c->probe.incarnation};
	}
	cmd.data_length = wire_handshake_encode(&terms, cmd.data);
	mailbox_send(w, &cmd);
	conn_set_state(c, dialled ? CONN_CONNECTING : CONN_ACCEPTED);
	history_note(w, c, STEP_HANDSHAKE_SENT, 0);
}

/* Without packing, an end's limit is a number of mbufs, which smaller fragments fill less. */
static uint32_t
limit_in_fragments_of(uint32_t max_message, uint32_t buffer_size, uint32_t fragment_size)
{
	uint64_t mbufs = pieces_of(max_message, buffer_size);

	return RTE_MIN((uint64_t)max_message, mbufs * fragment_size);
}

static uint32_t
agree_on_limit(struct rdmsg_worker *w, const struct handshake *peer, uint32_t fragment_size)
{
	const struct limits *limits = &w->ctx.limits;
	uint32_t wanted = RTE_MIN(limits->max_message, peer->max_message), limit;

	if (peer->features & WIRE_FEATURE_PACKING)
		return wanted;
	limit = RTE_MIN(
		limit_in_fragments_of(limits->max_message, limits->buffer_size, fragment_size),
		limit_in_fragments_of(peer->max_message, peer->buffer_size, fragment_size));
	if (limit < wanted)
		WORKER_LOG(&w->ctx, NOTICE,
			   "A peer of an older release has mbufs of another size, so messages are "
			   "limited to %u bytes: upgrade it, or give both ends the same data room.",
			   limit);
	return limit;
}

/* The terms that last as long as the connection. */
static void
agree(struct rdmsg_worker *w, struct conn *c, const struct handshake *peer)
{
	struct path_terms *terms = &c->path->terms;
	uint64_t peer_timeout_ns = RDMSG_MILLISECOND << peer->timeout_log2_ms;
	uint64_t peer_quiet_ns =
		peer->quiet_log2_ms != 0 ? RDMSG_MILLISECOND << peer->quiet_log2_ms : RDMSG_NEVER;

	terms->fragment_size = RTE_MIN(w->ctx.limits.buffer_size, (uint32_t)peer->buffer_size);
	terms->max_message = agree_on_limit(w, peer, terms->fragment_size);
	terms->keepalive_ns =
		RTE_MIN(w->engine->options.keepalive_ns, peer_timeout_ns / HEARTBEATS_PER_TIMEOUT);
	terms->keepalive_ns = RTE_MIN(terms->keepalive_ns, peer_quiet_ns / HEARTBEATS_PER_QUIET);
	terms->peer_limit_ns = RTE_MIN(peer_timeout_ns, 2 * peer_quiet_ns);
	c->setup.peer_incarnation = peer->incarnation;
	c->setup.peer_data_length = peer->data_length;
	memcpy(c->setup.peer_data, peer->data, peer->data_length);
	c->setup.peer_resumes = peer->features & WIRE_FEATURE_RESUME;
	c->setup.peer_packs = peer->features & WIRE_FEATURE_PACKING;
	c->setup.peer_heeds_quiet = peer->features & WIRE_FEATURE_QUIET;
}

/* The listening end has no ticket to go by. */
static void
agree_on_resuming(struct rdmsg_worker *w, struct conn *c, const struct wire_ticket *ticket)
{
	if (!w->engine->options.resume || c->resume.agreed || c->probe.is_probe)
		return;
	if (!c->setup.peer_resumes) {
		if (!w->told_of_no_resume)
			MSG_LOG(NOTICE,
				"Worker %u: A peer lacks resume=on, so its connections cannot be "
				"resumed: give it to both ends.",
				w->ctx.id);
		w->told_of_no_resume = true;
		return;
	}
	resume_enable(w, c, ticket);
	c->path->terms.resumable = true;
}

/* The terms of one path. */
static void
meet(struct conn *c, const struct handshake *peer, const struct cm_event *event)
{
	c->path->terms.peer_credits = peer->credits;
	c->path->terms.peer_tag = peer->tag;
	c->path->terms.peer_translates = peer->features & WIRE_FEATURE_TRANSLATES;
	c->setup.route = event->route;
	c->setup.psk = event->route.psk;
	c->setup.is_encrypted = event->route.tls != NULL;
	c->setup.route.peer_timeout_ns = RDMSG_MILLISECOND << peer->timeout_log2_ms;
	memcpy(c->setup.local, event->local, sizeof(c->setup.local));
	memcpy(c->setup.peer, event->peer, sizeof(c->setup.peer));
}

/* What is sent again comes before a FINISH. */
static int
rewind_to_peer(struct rdmsg_worker *w, struct conn *c, const struct handshake *peer)
{
	int reason = resume_rewind(w, c, peer);

	finish_update_flags(c);
	return reason;
}

static struct rdmsg_listener *
find_listener(const struct rdmsg_worker *w, uint32_t number)
{
	for (struct list *at = w->listeners.next; at != &w->listeners; at = at->next)
		if (LIST_MEMBER(at, struct rdmsg_listener, link)->number == number)
			return LIST_MEMBER(at, struct rdmsg_listener, link);
	return NULL;
}

/* Returns 0 with the new connection, or the reason to refuse with. */
static int
admit_request(struct rdmsg_worker *w, const struct handshake *hello, const struct cm_event *event,
	      struct conn **admitted)
{
	struct rdmsg_listener *listener = find_listener(w, event->listener);
	struct conn *c;

	if (listener == NULL)
		return RDMSG_REASON_NO_LISTENER;
	if (w->failure != 0)
		return RDMSG_REASON_SETUP_FAILED;
	if (w->free_count == 0)
		return RDMSG_REASON_PEER_FULL;
	c = create(w, event->device);
	conn_set_state(c, CONN_REQUESTED);
	c->setup.listener = listener;
	agree(w, c, hello);
	event_raise(w, c, RDMSG_EVENT_REQUEST);
	*admitted = c;
	return 0;
}

static int
admit_probe(struct rdmsg_worker *w, const struct handshake *hello, unsigned int device,
	    struct conn **admitted)
{
	struct conn *c = w->failure == 0 ? probe_answer(w, device) : NULL;

	if (c == NULL)
		return RDMSG_REASON_PEER_FULL;
	c->setup.answered = true;
	agree(w, c, hello);
	conn_queue_step(c, CONN_OPENING);
	*admitted = c;
	return 0;
}

/* The route in an event is good only until its device is closed. */
static bool
can_take_path(const struct rdmsg_worker *w, const struct cm_event *event)
{
	return !engine_has_choice(w->engine) || (worker_device_fault(w, event->device) == 0 &&
						 event->closes == w->devices[event->device].closes);
}

void
setup_on_request(struct rdmsg_worker *w, const struct cm_event *event)
{
	struct handshake hello;
	struct conn *c = NULL;
	int refusal = wire_handshake_decode(event->data, event->data_length, &hello);

	if (refusal == 0 && !can_take_path(w, event))
		refusal = RDMSG_REASON_SETUP_FAILED;
	else if (refusal == 0 && (hello.features & WIRE_FEATURE_PROBE))
		refusal = admit_probe(w, &hello, event->device, &c);
	else if (refusal == 0 && (hello.features & WIRE_FEATURE_RESUMING))
		refusal = resume_find(w, &hello, event, &c);
	else if (refusal == 0)
		refusal = admit_request(w, &hello, event, &c);
	if (refusal != 0 || c == NULL) {
		COUNT(&w->ctx, handshake_errors, !(hello.features & WIRE_FEATURE_PROBE));
		mailbox_refuse(w, event->slot, refusal, 0);
		if (c != NULL)
			conn_close(w, c, RDMSG_REASON_DISCONNECTED, 0);
		return;
	}
	mailbox_bind(w, c, event->slot, event->serial);
	meet(c, &hello, event);
	history_note(w, c, STEP_REQUESTED, 0);
	refusal = c->resume.interrupted ? rewind_to_peer(w, c, &hello) : 0;
	if (refusal != 0)
		conn_close(w, c, refusal, 0);
}

static void
establish(struct rdmsg_worker *w, struct conn *c)
{
	c->setup.was_established = true;
	if (c->finish.wanted)
		path_notify(c->path);
	else
		tx_open(w, c);
	COUNT(&w->ctx, conns_established, !c->probe.is_probe);
	history_note(w, c, STEP_ESTABLISHED, 0);
	event_raise(w, c, RDMSG_EVENT_CONNECTED);
}

void
setup_complete(struct rdmsg_worker *w, struct conn *c)
{
	if (c->path->state == PATH_JOINED)
		c->path->ops->start(c->path);
	conn_set_state(c, CONN_ESTABLISHED);
	silence_start(w, c, c->setup.peer_heeds_quiet ? 0 : implied_quiet_ns(c));
	path_visit_in(c->path, 1);
	/* The peer has destroyed its end of any QP that this end could not. */
	close_end_quarantine(w, c, UINT32_MAX);
	if (c->resume.interrupted)
		resume_complete(w, c);
	if (!c->setup.was_established)
		establish(w, c);
	if (engine_has_choice(w->engine) && !c->probe.is_probe)
		choice_note_up(w, c);
}

static void
on_response(struct rdmsg_worker *w, struct conn *c, const struct cm_event *event)
{
	struct handshake welcome;
	int reason = wire_handshake_decode(event->data, event->data_length, &welcome);
	bool resuming = welcome.features & WIRE_FEATURE_RESUMING;

	if (reason == 0 && (welcome.kind != WIRE_WELCOME || resuming != c->resume.interrupted))
		reason = RDMSG_REASON_PROTOCOL;
	if (reason == 0 && resuming)
		reason = rewind_to_peer(w, c, &welcome);
	if (reason != 0) {
		conn_close(w, c, reason, 0);
		return;
	}
	if (!resuming) {
		agree(w, c, &welcome);
		c->setup.peer_worker = welcome.worker;
		agree_on_resuming(w, c, &welcome.ticket);
		if (c->resume.agreed && engine_has_choice(w->engine))
			resume_learn_addresses(c, event->data + WIRE_HANDSHAKE_MAX,
					       event->data_length - WIRE_HANDSHAKE_MAX);
	}
	meet(c, &welcome, event);
	resume_note_met(c);
	conn_queue_step(c, CONN_JOINING);
}

static void
on_refusal(struct rdmsg_worker *w, struct conn *c, const struct cm_event *event)
{
	static const uint8_t nothing[sizeof(event->data)];
	struct handshake refusal;
	int reason = wire_handshake_decode(event->data, event->data_length, &refusal);

	if (memcmp(event->data, nothing, event->data_length) == 0)
		reason = RDMSG_REASON_NO_LISTENER;
	else if (reason == 0 && refusal.kind != WIRE_REFUSAL)
		reason = RDMSG_REASON_PROTOCOL;
	if (reason != 0) {
		conn_close(w, c, reason, 0);
		return;
	}
	switch (refusal.reason) {
	case RDMSG_REASON_NO_LISTENER:
	case RDMSG_REASON_EXPIRED:
	case RDMSG_REASON_PEER_FULL:
	case RDMSG_REASON_NO_WORKER:
	case RDMSG_REASON_VERSION:
	case RDMSG_REASON_PROTOCOL:
	case RDMSG_REASON_SETUP_FAILED:
	case RDMSG_REASON_FORGOTTEN:
	case RDMSG_REASON_NO_PSK:
	case RDMSG_REASON_ENCRYPT_DIFFERS:
		conn_close(w, c, refusal.reason, 0);
		break;
	case RDMSG_REASON_PEER_RESTARTED:
		/* Another address may simply be another engine's. */
		conn_close(w, c,
			   c->resume.address_index == c->resume.met_at ? RDMSG_REASON_PEER_RESTARTED
								       : RDMSG_REASON_NO_LISTENER,
			   0);
		break;
	default:
		conn_close(w, c, RDMSG_REASON_REJECTED, refusal.code);
		break;
	}
}

/* The way to the peer is not at fault if an end has run out of something, is too old, or left. */
static enum rdmsg_reason
reason_for_unreachable(int error)
{
	if (wire_unproven_reason(error) != 0)
		return wire_unproven_reason(error);
	if (error == EPROTONOSUPPORT)
		return RDMSG_REASON_VERSION;
	if (error == ECONNABORTED)
		return RDMSG_REASON_DISCONNECTED;
	return error == EMFILE || error == ENFILE || error == ENOMEM || error == ENOBUFS
		       ? RDMSG_REASON_SETUP_FAILED
		       : RDMSG_REASON_UNREACHABLE;
}

/* An event that does not fit the state is late or repeated, and is dropped. */
void
setup_on_event(struct rdmsg_worker *w, struct conn *c, const struct cm_event *event)
{
	switch (event->type) {
	case RDMSG_DEV_RESOLVED:
		if (c->state != CONN_RESOLVING)
			break;
		c->setup.route = event->route;
		memcpy(c->setup.local, event->local, sizeof(c->setup.local));
		conn_queue_step(c, CONN_OPENING);
		history_note(w, c, STEP_RESOLVED, 0);
		break;
	case RDMSG_DEV_RESPONSE:
		if (c->state == CONN_CONNECTING)
			on_response(w, c, event);
		break;
	case RDMSG_DEV_ESTABLISHED:
		if (c->state == CONN_ACCEPTED && !dialler_must_speak(c))
			setup_complete(w, c);
		break;
	case RDMSG_DEV_REJECTED:
		if (c->setup.dialled && c->state <= CONN_CONNECTING)
			on_refusal(w, c, event);
		else
			close_peer_gone(w, c, RDMSG_REASON_DISCONNECTED, 0);
		break;
	case RDMSG_DEV_UNREACHABLE:
		close_peer_gone(w, c, reason_for_unreachable(event->error), event->error);
		break;
	default:
		close_peer_gone(w, c, RDMSG_REASON_DISCONNECTED, 0);
		break;
	}
}

static void
resolve(struct rdmsg_worker *w, struct conn *c)
{
	struct cm_cmd cmd = {CM_CMD_RESOLVE, c - w->conns, w->ctx.generation++};

	if (engine_has_choice(w->engine) && !c->probe.is_probe && !choice_pick(w, c))
		return;
	cmd.device = c->path->group->device;
	/* Most addresses are not local. */
	cmd.is_quiet = c->probe.is_probe ||
		       (engine_has_choice(w->engine) && rdmsg_address_is_ip(c->setup.peer) &&
			w->engine->devices[cmd.device].rank == RDMSG_RANK_MEMORY);
	if (c->probe.is_probe) {
		c->setup.dialled = true;
		c->setup.asked_worker = c->probe.worker;
	}
	mailbox_bind(w, c, cmd.slot, cmd.serial);
	memcpy(c->setup.peer, c->resume.addresses[c->resume.address_index], sizeof(c->setup.peer));
	memcpy(cmd.address, c->setup.peer, sizeof(cmd.address));
	mailbox_send(w, &cmd);
	conn_set_state(c, CONN_RESOLVING);
}

static int
open_path(struct rdmsg_worker *w, struct conn *c)
{
	int rc = c->path->ops->open(c->path);

	if (rc != 0)
		return rc;
	history_note(w, c, STEP_QP_CREATED, 0);
	if (c->setup.dialled)
		send_terms(w, c);
	else
		conn_queue_step(c, CONN_JOINING);
	return 0;
}

static int
join_path(struct rdmsg_worker *w, struct conn *c)
{
	int rc;

	c->setup.route.timeout_ns = c->path->terms.timeout_ns;
	rc = c->path->ops->join(c->path);
	if (rc != 0)
		return rc;
	if (c->setup.dialled) {
		mailbox_send(w, &(struct cm_cmd){CM_CMD_ESTABLISH, c->cm.slot});
		setup_complete(w, c);
		if (dialler_must_speak(c))
			c->path->ops->tell(c->path);
	} else {
		/* Only now can the peer come to hold the token. */
		agree_on_resuming(w, c, NULL);
		send_terms(w, c);
	}
	conn_drop_parked(w, c);
	return 0;
}

void
setup_step(struct rdmsg_worker *w, struct conn *c)
{
	int rc = 0;

	if (c->state == CONN_DIALLING)
		resolve(w, c);
	else
		rc = c->state == CONN_OPENING ? open_path(w, c) : join_path(w, c);
	if (rc < 0 && rc != -EINPROGRESS) {
		WORKER_LOG(&w->ctx, ERR, "No connection with %s: %s", c->setup.peer,
			   rdmsg_error_text());
		conn_close(w, c, RDMSG_REASON_SETUP_FAILED, -rc);
	}
}
