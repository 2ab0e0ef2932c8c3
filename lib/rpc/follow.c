/* SPDX-License-Identifier: BSD-3-Clause */
/* Follows the engine's events: accepts callers, and turns a connection's life into its peer's. */
#include <rte_string_fns.h>

#include "msg/close/close.h"
#include "rpc/link.h"

static bool
read_terms(const struct rdmsg_event *engine, struct rpc_terms *terms)
{
	memcpy(terms, engine->peer.data, sizeof(*terms));
	return engine->peer.length >= sizeof(*terms) && rte_le_to_cpu_32(terms->magic) == RPC_MAGIC;
}

/* Returns whether the request is for calls, or has been rejected. */
static bool
on_request(struct rdmsg_rpc *rpc, const struct rdmsg_event *engine)
{
	const struct conn *c = conn_by_handle(rpc->w, engine->conn);
	struct peer *peer = NULL;
	struct rpc_terms terms;
	bool for_calls = read_terms(engine, &terms);
	int rc = -EPROTONOSUPPORT;

	if (!for_calls && (rpc->conf.flags & RDMSG_RPC_PLAIN))
		return false;
	/* Even one to reject gets a peer, which keeps its CLOSED from the application. */
	if (for_calls)
		rc = peer_create(rpc, c != NULL ? c->setup.peer : "", &peer);
	if (rc == 0) {
		peer_set_conn(rpc, peer, engine->conn);
		rc = terms.version == RPC_VERSION ? peer_offer_terms(rpc, peer) : -EPROTONOSUPPORT;
	}
	if (rc == 0 || rc == -EPIPE || rc == -ESTALE)
		return true;
	WORKER_LOG(rpc_ctx(rpc), NOTICE, "A dial was rejected: %s",
		   rc == -EPROTONOSUPPORT
			   ? "It is not for calls of this version: dial with rdmsg_rpc_peer()."
			   : rdmsg_error_text());
	rdmsg_reject(rpc->w, engine->conn, -rc);
	return true;
}

static bool
refuse_conn(struct rdmsg_rpc *rpc, struct conn *c, enum rdmsg_reason reason, const char *why)
{
	WORKER_LOG(rpc_ctx(rpc), WARNING, "No calls with %s: %s", c->setup.peer, why);
	close_discarding(rpc->w, c, reason);
	return false;
}

static bool
on_connected(struct rdmsg_rpc *rpc, struct peer *peer, struct rdmsg_event *engine)
{
	struct conn *c = conn_by_handle(rpc->w, peer->conn);
	struct rpc_terms terms;
	struct link *link;
	uint32_t slots;

	/* Its CLOSED may be among the same events. */
	if (c == NULL || peer->forgotten)
		return false;
	slots = read_terms(engine, &terms) ? rte_le_to_cpu_16(terms.window) : 0;
	if (slots == 0 || terms.version != RPC_VERSION)
		return refuse_conn(rpc, c, RDMSG_REASON_VERSION,
				   "It takes only plain messages, or is of another version.");
	if (c->path->terms.max_message < RPC_MIN_MESSAGE)
		return refuse_conn(rpc, c, RDMSG_REASON_VERSION,
				   "Raise max_message to 64 or more at both ends.");
	link = link_create(rpc, peer, RTE_MIN(slots, (uint32_t)RDMSG_RPC_WINDOW_MAX),
			   c->path->terms.max_message);
	if (link == NULL)
		return refuse_conn(rpc, c, RDMSG_REASON_SETUP_FAILED,
				   "Memory is short, or too many requests of closed connections "
				   "have had no reply.");
	bulk_init(&link->bulk);
	link->clock_seen_ns = engine_now_ns(rpc->w->engine);
	peer->since_ns = rpc_ctx(rpc)->now_ns;
	link->clock_offset_ns = link->clock_seen_ns - rte_le_to_cpu_64(terms.clock_ns);
	peer->link = link;
	peer->told_reason = 0;
	rpc->has_new_peer = true;
	link_wake(link);
	engine->peer.length -= sizeof(terms);
	memmove(engine->peer.data, engine->peer.data + sizeof(terms), engine->peer.length);
	return true;
}

/* Returns the type of the event to report, or 0. */
static unsigned int
on_closed(struct rdmsg_rpc *rpc, struct peer *peer, unsigned int reason)
{
	uint64_t now_ns = rpc_ctx(rpc)->now_ns;
	bool was_up = peer->link != NULL;

	peer->reason = reason;
	peer_close_link(peer, ECONNABORTED);
	peer_set_conn(rpc, peer, 0);
	if (!peer->is_named || peer->forgotten) {
		peer_fail_backlog(rpc, peer, ECONNABORTED, false);
		peer_release(rpc, peer);
		return was_up ? RDMSG_RPC_DOWN : 0;
	}
	/* A peer that accepts and closes at once is not dialled ever faster. */
	if (was_up && now_ns - peer->since_ns >= peer->backoff_ns)
		peer->backoff_ns = 0;
	if (was_up)
		peer->since_ns = now_ns;
	peer_redial_later(rpc, peer);
	if (was_up)
		return RDMSG_RPC_DOWN;
	if (reason == peer->told_reason)
		return 0;
	peer->told_reason = reason;
	return RDMSG_RPC_UNREACHABLE;
}

static bool
set_quiet(struct peer *peer, bool quiet)
{
	bool changed = peer->link != NULL && peer->quiet != quiet;

	if (changed)
		peer->quiet = quiet;
	return changed;
}

/* Returns the type of the event to report, or 0. */
static unsigned int
follow(struct rdmsg_rpc *rpc, struct peer *peer, struct rdmsg_event *engine)
{
	switch (engine->type) {
	case RDMSG_EVENT_CONNECTED:
		return on_connected(rpc, peer, engine) ? RDMSG_RPC_UP : 0;
	case RDMSG_EVENT_INTERRUPTED:
		if (peer->link != NULL)
			peer->link->interruption.since_ns = rpc_ctx(rpc)->now_ns;
		/* fall through */
	case RDMSG_EVENT_QUIET:
		return set_quiet(peer, true) ? RDMSG_RPC_QUIET : 0;
	case RDMSG_EVENT_RESUMED:
		if (peer->link != NULL) {
			age_end_absence(&peer->link->interruption, rpc_ctx(rpc)->now_ns);
			link_wake(peer->link);
		}
		/* fall through */
	case RDMSG_EVENT_BACK:
		return set_quiet(peer, false) ? RDMSG_RPC_BACK : 0;
	case RDMSG_EVENT_PATH:
		if (peer->link != NULL && conn_by_handle(rpc->w, peer->conn) != NULL)
			link_fit_burst(peer->link);
		return 0;
	case RDMSG_EVENT_WRITABLE:
		if (peer->link != NULL) {
			peer->link->blocked = false;
			link_wake(peer->link);
		}
		return 0;
	case RDMSG_EVENT_FINISHED:
		rdmsg_finish(rpc->w, peer->conn);
		return 0;
	case RDMSG_EVENT_CLOSED:
		return on_closed(rpc, peer, engine->closed.reason);
	default:
		return 0;
	}
}

bool
follow_event(struct rdmsg_rpc *rpc, struct rdmsg_event *engine, struct rdmsg_rpc_event *event)
{
	struct peer *peer = engine->conn != 0 ? peer_of_conn(rpc, engine->conn) : NULL;
	char *address = rpc->event_addresses[engine - rpc->engine_events];

	*event = (struct rdmsg_rpc_event){RDMSG_RPC_ENGINE, .user = engine->user, .engine = engine};
	if (peer != NULL) {
		event->peer = peer->handle;
		event->user = peer->user;
		rte_strscpy(address, peer->address, sizeof(rpc->event_addresses[0]));
		event->address = address;
		event->type = follow(rpc, peer, engine);
		return event->type != 0;
	}
	if (engine->type == RDMSG_EVENT_REQUEST && on_request(rpc, engine))
		return false;
	return engine->conn == 0 || (rpc->conf.flags & RDMSG_RPC_PLAIN);
}
