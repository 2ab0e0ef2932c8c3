/* SPDX-License-Identifier: BSD-3-Clause */
/* A link's connections: agrees on their terms, follows their events, and counts their packets. */
#include <inttypes.h>

#include "pkt/link.h"

static struct channel *
channel_create(struct rdmsg_pkt *link)
{
	struct channel *channel = calloc(1, sizeof(*channel));

	if (channel != NULL)
		list_append(&link->channels, &channel->node);
	return channel;
}

void
channel_free(struct channel *channel)
{
	list_remove(&channel->node);
	free(channel);
}

static struct rdmsg_conn_params
offer(const struct terms *terms, uint8_t data[TERMS_SIZE], struct channel *channel)
{
	terms_write(terms, data);
	return (struct rdmsg_conn_params){
		.size = sizeof(struct rdmsg_conn_params),
		.data = data,
		.data_length = TERMS_SIZE,
		.user = (uintptr_t)channel,
	};
}

static struct terms
dial_terms(const struct rdmsg_pkt *link, const struct dial *dial)
{
	struct terms terms = link->terms;

	terms.direction = dial->route->direction;
	terms.route = dial->route - link->routes;
	return terms;
}

int
channel_dial(struct rdmsg_pkt *link, struct dial *dial)
{
	const struct terms terms = dial_terms(link, dial);
	struct channel *channel = channel_create(link);
	struct rdmsg_conn_params params;
	uint8_t data[TERMS_SIZE];
	int rc;

	if (channel == NULL)
		return rdmsg_fail(ENOMEM, "There is no memory for a connection: free some.");
	params = offer(&terms, data, channel);
	params.peer_worker = lane_worker_id(dial->peer_lane, dial->route->to_send_only);
	rc = rdmsg_connect(link->worker, dial->route->address, &params, &channel->conn);
	if (rc < 0) {
		channel_free(channel);
		return rc;
	}
	snprintf(channel->address, sizeof(channel->address), "%s", dial->route->address);
	channel->dial = dial;
	dial->busy = true;
	PKT_COUNT(link, dials, 1);
	return 0;
}

static void
note_refusal(struct rdmsg_pkt *link, const char *address, enum refusal refusal)
{
	PKT_COUNT(link, refusals, 1);
	link_note_failure(link, address, refusal_text(refusal));
}

static void
on_request(struct rdmsg_pkt *link, const struct rdmsg_event *event)
{
	struct terms ours = link->terms, theirs;
	enum refusal refusal = terms_agree(&ours, event->peer.data, event->peer.length, &theirs);
	struct rdmsg_conn_params params;
	struct channel *channel = NULL;
	uint8_t data[TERMS_SIZE];

	if (refusal == REFUSAL_NONE && !link->finishing)
		channel = channel_create(link);
	if (channel == NULL) {
		if (refusal == REFUSAL_NONE)
			refusal = REFUSAL_UNAVAILABLE;
		else if (refusal != REFUSAL_LANE && refusal != REFUSAL_ONE_WAY)
			note_refusal(link, rdmsg_pkt_address(link), refusal);
		rdmsg_reject(link->worker, event->conn, refusal_code(refusal, ours.lanes));
		return;
	}
	channel->conn = event->conn;
	channel->peer = theirs;
	snprintf(channel->address, sizeof(channel->address), "%s", rdmsg_pkt_address(link));
	ours.direction = direction_opposite(theirs.direction);
	ours.route = theirs.route;
	params = offer(&ours, data, channel);
	if (rdmsg_accept(link->worker, event->conn, &params) < 0)
		channel_free(channel);
}

static void
count_delivered(struct rdmsg_pkt *link, struct channel *channel, uint64_t delivered)
{
	PKT_COUNT(link, tx_delivered, delivered - channel->delivered);
	channel->delivered = delivered;
}

/* One that is ending counts only in a link that is finishing, which waits for it to close. */
static void
publish_conns(struct rdmsg_pkt *link)
{
	struct channel *channel;
	uint64_t conns = 0;

	LIST_EACH(channel, &link->channels)
		conns += channel->state == CHANNEL_UP ||
			 (channel->state == CHANNEL_ENDING && link->finishing);
	__atomic_store_n(&link->counters.conns, conns, __ATOMIC_RELEASE);
}

static void
channel_stop(struct rdmsg_pkt *link, struct channel *channel)
{
	if (channel->state == CHANNEL_UP)
		channel->state = CHANNEL_ENDING;
	link->flows_stale = true;
	publish_conns(link);
}

void
channel_finish(struct rdmsg_pkt *link, struct channel *channel)
{
	if (channel->state == CHANNEL_OPENING)
		rdmsg_abort(link->worker, channel->conn);
	else
		rdmsg_finish(link->worker, channel->conn);
	channel_stop(link, channel);
}

/* CLOSED waits behind packets that the application has yet to take, so it may come much later. */
void
channel_refresh(struct rdmsg_pkt *link, struct channel *channel)
{
	struct rdmsg_conn_info info = {.size = sizeof(info)};

	if (channel->state == CHANNEL_OPENING ||
	    rdmsg_conn_query(link->worker, channel->conn, &info) < 0)
		return;
	count_delivered(link, channel, info.delivered);
	channel->incarnation = info.peer_incarnation;
	channel->closing = info.state == RDMSG_CONN_CLOSING;
	if (channel->closing && channel->state == CHANNEL_UP)
		channel_stop(link, channel);
}

/* The sender counts what is still queued here as in doubt. */
static void
discard(struct rdmsg_pkt *link, struct channel *channel)
{
	uint64_t before = 0, after = 0;

	rdmsg_counter_read(link->worker, "rx_discarded", &before);
	rdmsg_abort(link->worker, channel->conn);
	rdmsg_counter_read(link->worker, "rx_discarded", &after);
	PKT_COUNT(link, rx_dropped, after - before);
	channel_stop(link, channel);
}

/*
 * The redial, and the flows of a dead connection, wait for its CLOSED. An application that does not
 * receive, or not until it has sent, would keep them waiting for ever.
 */
void
channel_tick(struct rdmsg_pkt *link, struct channel *channel, bool application_receives)
{
	channel_refresh(link, channel);
	if (!channel->closing)
		return;
	if (channel->discard_due_ns == 0 || application_receives)
		channel->discard_due_ns = link->now_ns + link->options.redial_ns;
	else if (link->now_ns >= channel->discard_due_ns)
		discard(link, channel);
}

/* A redial means that the peer has dropped the old connection, even if we have not noticed. */
static bool
replaces(const struct channel *channel, const struct channel *old)
{
	return old != channel && old->state == CHANNEL_UP && channel->dial == NULL &&
	       old->dial == NULL && old->incarnation == channel->incarnation &&
	       old->peer.lane == channel->peer.lane && old->peer.route == channel->peer.route &&
	       old->peer.direction == channel->peer.direction;
}

/* A failed channel may still hold packets that are older than any of a new channel's. */
static bool
has_closing_channel(struct rdmsg_pkt *link)
{
	struct channel *channel;

	LIST_EACH(channel, &link->channels) {
		channel_refresh(link, channel);
		if (channel->closing && !channel->paused)
			return true;
	}
	return false;
}

static void
keep_arrivals_in_order(struct rdmsg_pkt *link, struct channel *channel)
{
	struct channel *old;

	LIST_EACH(old, &link->channels) {
		channel_refresh(link, old);
		if (replaces(channel, old))
			discard(link, old);
	}
	channel->paused = true; /* so that it does not wait for itself */
	channel->paused =
		has_closing_channel(link) && rdmsg_pause(link->worker, channel->conn) == 0;
}

/* The oldest first, since each of those may have failed in its turn. */
static void
unpause_arrivals(struct rdmsg_pkt *link)
{
	struct channel *channel;

	LIST_EACH(channel, &link->channels) {
		if (channel->paused && !has_closing_channel(link)) {
			channel->paused = false;
			rdmsg_unpause(link->worker, channel->conn);
		}
	}
}

static enum refusal
check_answer(const struct rdmsg_pkt *link, struct channel *channel, const struct rdmsg_event *event)
{
	const struct terms ours = dial_terms(link, channel->dial);
	enum refusal refusal =
		terms_agree(&ours, event->peer.data, event->peer.length, &channel->peer);

	if (refusal == REFUSAL_NONE &&
	    channel->peer.direction != direction_opposite(ours.direction))
		return REFUSAL_DIRECTION;
	return refusal;
}

static void
log_key_once(struct rdmsg_pkt *link, const struct channel *channel)
{
	struct rdmsg_conn_info info = {.size = sizeof(info)};
	uint32_t bit;

	rdmsg_conn_query(link->worker, channel->conn, &info);
	bit = RTE_BIT32(2 * info.psk + info.encrypted);
	if (info.psk != 0 && !(link->keys_logged & bit))
		PKT_LOG(link, NOTICE, "lane %u: %s: authenticated with key %s, %sencrypted",
			link->terms.lane, channel->address, info.psk_id,
			info.encrypted ? "" : "not ");
	link->keys_logged |= bit;
}

static void
on_connected(struct rdmsg_pkt *link, struct channel *channel, const struct rdmsg_event *event)
{
	if (link->finishing)
		return;
	if (channel->dial != NULL) {
		enum refusal refusal = check_answer(link, channel, event);

		if (refusal != REFUSAL_NONE) {
			note_refusal(link, channel->address, refusal);
			rdmsg_abort(link->worker, channel->conn);
			return;
		}
		dial_connected(link, channel->dial, channel->peer.lanes);
	}
	channel->state = CHANNEL_UP;
	channel->sends = channel->peer.direction != RDMSG_PKT_SEND;
	channel_refresh(link, channel);
	keep_arrivals_in_order(link, channel);
	link->flows_stale = true;
	link->failure[0] = '\0';
	PKT_COUNT(link, connects, 1);
	publish_conns(link);
	PKT_LOG(link, INFO, "lane %u: %s: connected to lane %u", link->terms.lane, channel->address,
		channel->peer.lane);
	log_key_once(link, channel);
}

static void
note_close(struct rdmsg_pkt *link, const struct channel *channel, const struct rdmsg_event *event)
{
	uint16_t lanes;

	switch (event->closed.reason) {
	case RDMSG_REASON_FINISHED:
	case RDMSG_REASON_ABORTED:
		break;
	case RDMSG_REASON_REJECTED:
		note_refusal(link, channel->address, refusal_read(event->closed.code, &lanes));
		break;
	case RDMSG_REASON_NO_WORKER:
		link_note_failure(link, channel->address,
				  "The peer has no link for this lane and direction: check that it "
				  "has started all its queues, and that one end sends and one "
				  "receives.");
		break;
	default:
		link_note_failure(link, channel->address, rdmsg_reason_text(event->closed.reason));
	}
}

static void
on_closed(struct rdmsg_pkt *link, struct channel *channel, const struct rdmsg_event *event)
{
	bool was_up = channel->state != CHANNEL_OPENING;

	count_delivered(link, channel, event->closed.delivered);
	PKT_COUNT(link, tx_in_doubt, channel->accepted - channel->delivered);
	if (channel->accepted != channel->delivered)
		PKT_LOG(link, WARNING,
			"lane %u: %s: %" PRIu64 " packets may be lost, since the connection closed "
			"before the peer said that it had them.",
			link->terms.lane, channel->address, channel->accepted - channel->delivered);
	PKT_COUNT(link, disconnects, was_up);
	if (channel->dial == NULL || dial_closed(link, channel->dial, event, was_up))
		note_close(link, channel, event);
	flows_forget(link, channel);
	channel_free(channel);
	unpause_arrivals(link);
	publish_conns(link);
}

void
channel_handle(struct rdmsg_pkt *link, const struct rdmsg_event *event)
{
	struct channel *channel = (struct channel *)(uintptr_t)event->user;

	if (event->type == RDMSG_EVENT_REQUEST) {
		on_request(link, event);
	} else if (event->type == RDMSG_EVENT_WORKER_FAILED) {
		link_note_failure(link, "worker", rdmsg_reason_text(event->closed.reason));
		link->finishing = true;
		link->failed = true;
	} else if (channel == NULL) {
		return; /* a request that was refused */
	} else if (event->type == RDMSG_EVENT_CONNECTED) {
		on_connected(link, channel, event);
	} else if (event->type == RDMSG_EVENT_FINISHED) {
		channel_finish(link, channel);
	} else if (event->type == RDMSG_EVENT_CLOSED) {
		on_closed(link, channel, event);
	}
}
