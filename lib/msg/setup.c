/* SPDX-License-Identifier: BSD-3-Clause */
/* Takes a dial or a request through the handshake, one slow verb at a time. */
#include "msg/resume.h"
#include "msg/rx.h"
#include "msg/tx.h"

/* A peer must hear several heartbeats within its timeout. */
#define HEARTBEATS_PER_TIMEOUT 3

static void
write_terms(const struct rdmsg_worker *w, struct conn *c, struct cm_cmd *order)
{
	struct handshake terms = {
		.kind = c->setup.dialled ? WIRE_HELLO : WIRE_WELCOME,
		.worker = c->setup.dialled ? c->setup.peer_worker : w->id,
		.buffer_size = w->limits.buffer_size,
		.tag = c->rx.tag,
		.max_message = w->limits.max_message,
		.credits = c->setup.credits,
		.timeout_log2_ms =
			rte_fls_u64(w->engine->options.timeout_ns / RDMSG_MILLISECOND) - 1,
		.incarnation = w->engine->incarnation,
		.data_length = c->setup.data_length,
	};

	memcpy(terms.data, c->setup.data, terms.data_length);
	if (!c->resume.interrupted && (c->setup.dialled || c->setup.peer_packs))
		terms.features |= WIRE_FEATURE_PACKING;
	resume_write_terms(w, c, &terms);
	order->data_length = wire_handshake_encode(&terms, order->data);
	order->endpoint = c->qp->endpoint;
}

/* Without packing, an end's limit is a number of mbufs, which smaller fragments fill less. */
static uint32_t
limit_in_fragments_of(uint32_t max_message, uint32_t buffer_size, uint32_t fragment_size)
{
	uint64_t mbufs = ((uint64_t)max_message + buffer_size - 1) / buffer_size;

	return RTE_MIN((uint64_t)max_message, mbufs * fragment_size);
}

static uint32_t
agree_on_limit(struct rdmsg_worker *w, const struct handshake *peer, uint32_t fragment_size)
{
	const struct limits *limits = &w->limits;
	uint32_t wanted = RTE_MIN(limits->max_message, peer->max_message), limit;

	if (peer->features & WIRE_FEATURE_PACKING)
		return wanted;
	limit = RTE_MIN(
		limit_in_fragments_of(limits->max_message, limits->buffer_size, fragment_size),
		limit_in_fragments_of(peer->max_message, peer->buffer_size, fragment_size));
	if (limit < wanted)
		WORKER_LOG(w, NOTICE,
			   "A peer of an older release has mbufs of another size, so messages are "
			   "limited to %u bytes: upgrade it, or give both ends the same data room.",
			   limit);
	return limit;
}

/* The terms that last as long as the connection. */
static void
agree(struct rdmsg_worker *w, struct conn *c, const struct handshake *peer)
{
	uint32_t fragment_size = RTE_MIN(w->limits.buffer_size, (uint32_t)peer->buffer_size);
	uint64_t peer_timeout_ns = RDMSG_MILLISECOND << peer->timeout_log2_ms;

	c->tx.fragment_size = fragment_size;
	c->tx.max_message = agree_on_limit(w, peer, fragment_size);
	c->keepalive_ns =
		RTE_MIN(w->engine->options.keepalive_ns, peer_timeout_ns / HEARTBEATS_PER_TIMEOUT);
	c->setup.peer_incarnation = peer->incarnation;
	c->setup.peer_data_length = peer->data_length;
	memcpy(c->setup.peer_data, peer->data, peer->data_length);
	c->setup.peer_resumes = peer->features & WIRE_FEATURE_RESUME;
	c->setup.peer_packs = peer->features & WIRE_FEATURE_PACKING;
}

/* The terms of one QP. */
static void
meet(struct conn *c, const struct handshake *peer, const struct cm_event *notice)
{
	c->tx.limit = c->tx.spent + peer->credits;
	c->tx.peer_window = peer->credits;
	c->tx.peer_tag = peer->tag;
	c->setup.path = notice->path;
	c->setup.path.peer_timeout_ns = RDMSG_MILLISECOND << peer->timeout_log2_ms;
	memcpy(c->setup.local, notice->local, sizeof(c->setup.local));
	memcpy(c->setup.peer, notice->peer, sizeof(c->setup.peer));
}

static void
bind_link(struct rdmsg_worker *w, struct conn *c, uint32_t link, uint32_t serial)
{
	c->setup.link = link;
	c->setup.link_serial = serial;
	c->setup.linked = true;
	w->by_link[link] = c;
}

static void
release_link(struct rdmsg_worker *w, uint32_t link, enum rdmsg_reason reason, uint32_t code)
{
	struct handshake refusal = {.kind = WIRE_REFUSAL, .reason = reason, .code = code};
	struct cm_cmd order = {.type = CM_CMD_RELEASE, .link = link};

	order.data_length = wire_handshake_encode(&refusal, order.data);
	mailbox_send(w, &order);
}

/* If it is a request that was never accepted, the peer is told why. */
void
setup_release_link(struct rdmsg_worker *w, struct conn *c)
{
	enum rdmsg_reason reason = RDMSG_REASON_SETUP_FAILED;

	if (!c->setup.linked)
		return;
	if (c->resume.agreed && !c->goes_on)
		reason = RDMSG_REASON_FORGOTTEN;
	else if (c->reason == RDMSG_REASON_ABORTED)
		reason = c->hidden ? RDMSG_REASON_NO_LISTENER : RDMSG_REASON_REJECTED;
	else if (c->reason == RDMSG_REASON_EXPIRED)
		reason = RDMSG_REASON_EXPIRED;
	c->setup.linked = false;
	w->by_link[c->setup.link] = NULL;
	release_link(w, c->setup.link, reason, c->setup.reject_code);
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
admit_request(struct rdmsg_worker *w, const struct handshake *hello, uint32_t listener_number,
	      struct conn **admitted)
{
	struct rdmsg_listener *listener = find_listener(w, listener_number);
	struct conn *c;

	if (listener == NULL)
		return RDMSG_REASON_NO_LISTENER;
	if (w->failure != 0)
		return RDMSG_REASON_SETUP_FAILED;
	if (list_is_empty(&w->free_conns))
		return RDMSG_REASON_PEER_FULL;
	c = conn_alloc(w);
	c->state = CONN_REQUESTED;
	c->setup.listener = listener;
	agree(w, c, hello);
	event_raise(w, c, RDMSG_EVENT_REQUEST);
	*admitted = c;
	return 0;
}

void
setup_on_request(struct rdmsg_worker *w, const struct cm_event *notice)
{
	struct handshake hello;
	struct conn *c = NULL;
	int refusal = wire_handshake_decode(notice->data, notice->data_length, &hello);

	if (refusal == 0 && (hello.features & WIRE_FEATURE_RESUMING))
		refusal = resume_find(w, &hello, &c);
	else if (refusal == 0)
		refusal = admit_request(w, &hello, notice->listener, &c);
	if (c == NULL) {
		COUNT(w, handshake_errors, 1);
		release_link(w, notice->link, refusal, 0);
		return;
	}
	bind_link(w, c, notice->link, notice->serial);
	meet(c, &hello, notice);
	history_note(w, c, STEP_REQUESTED, 0);
	refusal = c->resume.interrupted ? resume_rewind(w, c, &hello) : 0;
	if (refusal != 0)
		conn_end(w, c, refusal, 0);
}

void
setup_complete(struct rdmsg_worker *w, struct conn *c)
{
	c->state = CONN_ESTABLISHED;
	c->sq.depth = c->sq.size - RESERVED_SENDS;
	c->tx.spoke_ns = w->tick_ns;
	c->rx.heard_ns = w->polled_ns;
	timer_arm(w, c, 1);
	if (c->resume.interrupted)
		resume_complete(w, c);
	if (c->was_established)
		return;
	c->was_established = true;
	c->tx.open = true;
	COUNT(w, conns_established, 1);
	history_note(w, c, STEP_ESTABLISHED, 0);
	event_raise(w, c, RDMSG_EVENT_CONNECTED);
}

static void
on_response(struct rdmsg_worker *w, struct conn *c, const struct cm_event *notice)
{
	struct handshake welcome;
	int reason = wire_handshake_decode(notice->data, notice->data_length, &welcome);
	bool resuming = welcome.features & WIRE_FEATURE_RESUMING;

	if (reason == 0 && (welcome.kind != WIRE_WELCOME || resuming != c->resume.interrupted))
		reason = RDMSG_REASON_PROTOCOL;
	if (reason == 0 && resuming)
		reason = resume_rewind(w, c, &welcome);
	if (reason != 0) {
		conn_end(w, c, reason, 0);
		return;
	}
	if (!resuming) {
		agree(w, c, &welcome);
		c->setup.peer_worker = welcome.worker;
		if (c->setup.peer_resumes && w->engine->options.resume)
			resume_enable(w, c, &welcome.ticket);
	}
	meet(c, &welcome, notice);
	c->setup.met_at = c->setup.address_index;
	conn_queue_step(w, c, CONN_TO_RTR);
}

static void
on_refusal(struct rdmsg_worker *w, struct conn *c, const struct cm_event *notice)
{
	static const uint8_t nothing[WIRE_HANDSHAKE_MAX];
	struct handshake refusal;
	int reason = wire_handshake_decode(notice->data, notice->data_length, &refusal);

	if (memcmp(notice->data, nothing, notice->data_length) == 0)
		reason = RDMSG_REASON_NO_LISTENER;
	else if (reason == 0 && refusal.kind != WIRE_REFUSAL)
		reason = RDMSG_REASON_PROTOCOL;
	if (reason != 0) {
		conn_end(w, c, reason, 0);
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
		conn_end(w, c, refusal.reason, 0);
		break;
	case RDMSG_REASON_PEER_RESTARTED:
		/* Another address may simply be another engine's. */
		conn_end(w, c,
			 c->setup.address_index == c->setup.met_at ? RDMSG_REASON_PEER_RESTARTED
								   : RDMSG_REASON_NO_LISTENER,
			 0);
		break;
	default:
		conn_end(w, c, RDMSG_REASON_REJECTED, refusal.code);
		break;
	}
}

/* An event that does not fit the state is late or repeated, and is dropped. */
void
setup_on_notice(struct rdmsg_worker *w, struct conn *c, const struct cm_event *notice)
{
	switch (notice->type) {
	case RDMSG_DEV_RESOLVED:
		if (c->state != CONN_RESOLVING)
			break;
		c->setup.path = notice->path;
		memcpy(c->setup.local, notice->local, sizeof(c->setup.local));
		conn_queue_step(w, c, CONN_TO_CREATE);
		history_note(w, c, STEP_RESOLVED, 0);
		break;
	case RDMSG_DEV_RESPONSE:
		if (c->state == CONN_CONNECTING)
			on_response(w, c, notice);
		break;
	case RDMSG_DEV_ESTABLISHED:
		if (c->state == CONN_ACCEPTED)
			setup_complete(w, c);
		break;
	case RDMSG_DEV_REJECTED:
		if (c->setup.dialled && c->state <= CONN_CONNECTING)
			on_refusal(w, c, notice);
		else
			conn_linger(w, c, RDMSG_REASON_DISCONNECTED, 0);
		break;
	case RDMSG_DEV_UNREACHABLE:
		conn_linger(w, c, RDMSG_REASON_UNREACHABLE, notice->error);
		break;
	default:
		conn_linger(w, c, RDMSG_REASON_DISCONNECTED, 0);
		break;
	}
}

static int
create_qp(struct rdmsg_worker *w, struct conn *c)
{
	struct rdmsg_qp_conf conf = {
		.tag = conn_new_tag(w, c),
		.send_depth = w->limits.send_queue,
		.recv_depth = w->limits.srq ? 0 : w->limits.window + CONTROL_BUFFERS_PER_QP,
	};
	uint64_t generation = conf.tag >> HANDLE_GENERATION_SHIFT;
	struct rdmsg_qp *qp;
	int rc = w->queues->qp_create(w->lane, &conf, &qp);

	if (rc < 0)
		return rc;
	c->qp = qp;
	c->qp_tag = conf.tag;
	c->qp_num = qp->endpoint.qp_num;
	c->next_by_qp = *qp_bucket(w, c->qp_num);
	*qp_bucket(w, c->qp_num) = c;
	c->rx.tag = (uint16_t)generation;
	c->setup.credits = credit_initial(c);
	c->sq.wr_base = WR_KIND_SEND << WR_KIND_SHIFT | (uint64_t)(c - w->conns) << WR_CONN_SHIFT |
			(generation & WR_GENERATION_MASK) << WR_POSITION_BITS;
	COUNT(w, qps, 1);
	COUNT(w, qps_created, 1);
	history_note(w, c, STEP_QP_CREATED, 0);
	return 0;
}

static int
modify_qp(struct rdmsg_worker *w, struct conn *c, enum rdmsg_qp_state state)
{
	int rc = w->queues->qp_modify(c->qp, state, &c->setup.path);

	if (rc == 0)
		c->qp_state = state;
	return rc;
}

static void
order_resolve(struct rdmsg_worker *w, struct conn *c)
{
	struct cm_cmd order = {
		.type = CM_CMD_RESOLVE, .link = c - w->conns, .serial = w->generation++};

	bind_link(w, c, order.link, order.serial);
	memcpy(c->setup.peer, c->setup.addresses[c->setup.address_index], sizeof(c->setup.peer));
	memcpy(order.address, c->setup.peer, sizeof(order.address));
	mailbox_send(w, &order);
	c->state = CONN_RESOLVING;
}

static void
order_handshake(struct rdmsg_worker *w, struct conn *c, enum cm_cmd_type type, enum conn_state next)
{
	struct cm_cmd order = {.type = type, .link = c->setup.link};

	write_terms(w, c, &order);
	mailbox_send(w, &order);
	c->state = next;
	history_note(w, c, STEP_HANDSHAKE_SENT, 0);
}

static int
step_to_rts(struct rdmsg_worker *w, struct conn *c)
{
	int rc;

	if (!credit_open(w, c))
		return 0;
	rc = modify_qp(w, c, RDMSG_QP_RTS);
	if (rc < 0)
		return rc;
	if (c->setup.dialled) {
		mailbox_send(w, &(struct cm_cmd){.type = CM_CMD_ESTABLISH, .link = c->setup.link});
		setup_complete(w, c);
	} else {
		/* Only now can the peer come to hold the token. */
		if (c->setup.peer_resumes && w->engine->options.resume && !c->resume.agreed)
			resume_enable(w, c, NULL);
		order_handshake(w, c, CM_CMD_ACCEPT, CONN_ACCEPTED);
	}
	return 0;
}

void
setup_step(struct rdmsg_worker *w, struct conn *c)
{
	int rc = 0;

	switch (c->state) {
	case CONN_TO_RESOLVE:
		order_resolve(w, c);
		break;
	case CONN_TO_CREATE:
		rc = create_qp(w, c);
		conn_queue_step(w, c, CONN_TO_INIT);
		break;
	case CONN_TO_INIT:
		rc = modify_qp(w, c, RDMSG_QP_INIT);
		if (rc == 0 && c->setup.dialled)
			order_handshake(w, c, CM_CMD_CONNECT, CONN_CONNECTING);
		else
			conn_queue_step(w, c, CONN_TO_RTR);
		break;
	case CONN_TO_RTR:
		rc = modify_qp(w, c, RDMSG_QP_RTR);
		conn_queue_step(w, c, CONN_TO_RTS);
		break;
	default:
		rc = step_to_rts(w, c);
		break;
	}
	if (rc < 0) {
		WORKER_LOG(w, ERR, "No connection with %s: %s", c->setup.peer, rdmsg_error_text());
		conn_end(w, c, RDMSG_REASON_SETUP_FAILED, -rc);
	}
}
