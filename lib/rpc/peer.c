/* SPDX-License-Identifier: BSD-3-Clause */
/* The table of peers, the dialling of those that are named, and the calls about them. */
#include <rte_jhash.h>

#include "msg/close/close.h"
#include "msg/core/sized.h"
#include "rpc/link.h"
#include "util/backoff.h"

#define FIRST_BACKOFF_NS (2 * RDMSG_MILLISECOND)
#define MAX_BACKOFF_NS RDMSG_SECOND
#define REDIALS_PER_POLL 8

_Static_assert(sizeof(struct rpc_terms) + RDMSG_RPC_PRIVATE_DATA_MAX == RDMSG_PRIVATE_DATA_MAX,
	       "the terms and the application share the private data");

ENDS_WITH(rdmsg_peer_info, requests);

static struct list *
bucket_of(struct rdmsg_rpc *rpc, const char *address)
{
	uint32_t hash = 0;

	for (const char *at = address; *at != '\0'; at++)
		hash = rte_jhash_1word((uint8_t)*at, hash);
	return &rpc->names[hash % NAME_BUCKETS];
}

int
peer_create(struct rdmsg_rpc *rpc, const char *address, struct peer **created)
{
	size_t size = strlen(address) + 1;
	struct peer *peer = calloc(1, sizeof(*peer) + size);
	int index;

	if (peer == NULL)
		return rdmsg_fail(ENOMEM, "There is no memory for a peer: free some.");
	index = table_add(&rpc->peers, peer);
	if (index < 0) {
		free(peer);
		return rdmsg_fail(ENOSPC, "The worker has all the peers that it may: disconnect "
					  "some, or raise max_conns.");
	}
	rpc->generation += 1 + (rpc->generation == UINT32_MAX);
	peer->handle = (uint64_t)rpc->generation << 32 | (uint32_t)index;
	list_init(&peer->backlog);
	memcpy(peer->address, address, size);
	*created = peer;
	return 0;
}

void
peer_set_conn(struct rdmsg_rpc *rpc, struct peer *peer, rdmsg_conn_t conn)
{
	if (peer->conn != 0 && peer_of_conn(rpc, peer->conn) == peer)
		rpc->by_conn[peer->conn & TAG_INDEX_MASK] = NULL;
	peer->conn = conn;
	if (conn != 0)
		rpc->by_conn[conn & TAG_INDEX_MASK] = peer;
}

void
peer_release(struct rdmsg_rpc *rpc, struct peer *peer)
{
	peer_set_conn(rpc, peer, 0);
	list_remove(&peer->name_node);
	wheel_cancel(&peer->timer);
	rpc->peers.items[(uint32_t)peer->handle] = NULL;
	free(peer);
}

/* Dials, or accepts the peer's connection. */
int
peer_offer_terms(struct rdmsg_rpc *rpc, struct peer *peer)
{
	const struct rpc_terms terms = {rte_cpu_to_le_32(RPC_MAGIC), RPC_VERSION, 0,
					rte_cpu_to_le_16(rpc->conf.window),
					rte_cpu_to_le_64(engine_now_ns(rpc->w->engine))};
	struct rdmsg_conn_params params = peer->params;
	uint8_t data[RDMSG_PRIVATE_DATA_MAX];
	rdmsg_conn_t conn;
	int rc;

	memcpy(data, &terms, sizeof(terms));
	memcpy(data + sizeof(terms), peer->data, params.data_length);
	params.size = sizeof(params);
	params.data = data;
	params.data_length += sizeof(terms);
	params.flags |= rpc->conf.conn_flags;
	if (params.quiet_ms == 0 &&
	    (params.timeout_ms == 0 || rpc->conf.quiet_ms < params.timeout_ms))
		params.quiet_ms = rpc->conf.quiet_ms;
	if (params.timeout_ms == 0)
		params.timeout_ms = rpc->conf.timeout_ms;
	if (!peer->is_named)
		return rdmsg_accept(rpc->w, peer->conn, &params);
	rc = rdmsg_connect(rpc->w, peer->address, &params, &conn);
	peer_set_conn(rpc, peer, conn);
	if (rc == 0 && peer->told_reason != 0)
		close_mark_redial(conn_by_handle(rpc->w, conn));
	return rc;
}

static int
connect_new(struct rdmsg_rpc *rpc, const char *address, const struct rdmsg_conn_params *theirs,
	    struct peer **created)
{
	struct rdmsg_conn_params params;
	struct peer *peer = NULL;
	int rc = SIZED_IMPORT(rdmsg_conn_params, &params, theirs);

	if (rc == 0 && (address == NULL || address[0] == '\0'))
		rc = rdmsg_fail(EINVAL, "The peer has no address: give one as text.");
	if (rc == 0 && (params.data_length > RDMSG_RPC_PRIVATE_DATA_MAX ||
			(params.data_length > 0 && params.data == NULL)))
		rc = rdmsg_fail(EMSGSIZE,
				"A peer's private data is NULL or too long: give up to %d bytes.",
				RDMSG_RPC_PRIVATE_DATA_MAX);
	if (rc == 0)
		rc = peer_create(rpc, address, &peer);
	if (rc != 0)
		return rc;
	peer->is_named = true;
	peer->params = params;
	peer->user = params.user;
	if (params.data_length > 0)
		memcpy(peer->data, params.data, params.data_length);
	peer->since_ns = engine_now_ns(rpc->w->engine);
	rc = peer_offer_terms(rpc, peer);
	if (rc != 0) {
		peer_release(rpc, peer);
		return rc;
	}
	list_append(bucket_of(rpc, address), &peer->name_node);
	*created = peer;
	return 0;
}

int
peer_find(const struct rdmsg_rpc *rpc, rdmsg_peer_t handle, struct peer **found)
{
	struct peer *peer = peer_of_handle(rpc, handle);

	if (peer == NULL)
		return rdmsg_fail(ESTALE, "There is no such peer: it was disconnected, or it had "
					  "dialled this end and is down.");
	*found = peer;
	return 0;
}

int
peer_find_or_dial(struct rdmsg_rpc *rpc, const char *address, struct peer **found)
{
	const struct list *bucket = bucket_of(rpc, address != NULL ? address : "");

	for (struct list *at = bucket->next; address != NULL && at != bucket; at = at->next) {
		struct peer *peer = LIST_MEMBER(at, struct peer, name_node);

		if (strcmp(peer->address, address) == 0) {
			*found = peer;
			return 0;
		}
	}
	return connect_new(rpc, address, NULL, found);
}

void
peer_fail_backlog(struct rdmsg_rpc *rpc, struct peer *peer, int error, bool only_untimed)
{
	for (struct list *at = peer->backlog.next, *next; at != &peer->backlog; at = next) {
		struct rdmsg_call *call = CALL_AT(at, node);

		next = at->next;
		if (!only_untimed || call_of(call)->deadline_ns == NO_DEADLINE)
			call_fail(rpc, call, error, error == ECANCELED ? 0 : peer->reason);
	}
}

void
peer_close_link(struct peer *peer, int error)
{
	struct link *link = peer->link;

	if (link == NULL)
		return;
	call_fail_staged(link, error, error == ECANCELED ? 0 : peer->reason);
	call_fail_sent(link, error, error == ECANCELED ? 0 : peer->reason);
	list_remove(&link->busy_node);
	list_remove(&link->bulky_node);
	list_remove(&link->starved_node);
	list_remove(&link->stuck_node);
	peer->link = NULL;
	peer->quiet = false;
	link->peer = NULL;
	request_cancel_all(link);
}

static bool
is_refusal(enum rdmsg_reason reason)
{
	return reason == RDMSG_REASON_REJECTED || reason == RDMSG_REASON_VERSION ||
	       reason_is_psk_mismatch(reason);
}

/* A refusal is the peer's own answer. Anything else may be transient, so calls wait. */
void
peer_redial_later(struct rdmsg_rpc *rpc, struct peer *peer)
{
	uint64_t now_ns = rpc_ctx(rpc)->now_ns;

	if (rpc->w->failure != 0 || is_refusal(peer->reason))
		peer_fail_backlog(rpc, peer, EHOSTUNREACH, false);
	else if (now_ns >= peer->since_ns + rpc->w->engine->options.patience_ns)
		peer_fail_backlog(rpc, peer, EHOSTUNREACH, true);
	peer->backoff_ns = backoff_next(peer->backoff_ns, FIRST_BACKOFF_NS, MAX_BACKOFF_NS);
	/* So that the clients of a server that restarts do not all come at once. */
	peer->redial_ns =
		now_ns + peer->backoff_ns - engine_random(rpc->w->engine) % (peer->backoff_ns / 2);
	if (rpc->w->failure == 0)
		wheel_arm_for(&rpc->redials, &peer->timer, peer->redial_ns);
}

void
peer_redial_due(struct rdmsg_rpc *rpc)
{
	struct wheel *wheel = &rpc->redials;

	for (unsigned int i = 0; i < REDIALS_PER_POLL && !list_is_empty(&wheel->due); i++) {
		struct peer *peer = LIST_FRONT(&wheel->due, struct peer, timer.link);

		wheel_cancel(&peer->timer);
		if (rpc_ctx(rpc)->now_ns < peer->redial_ns && rpc->w->failure == 0) {
			wheel_arm_for(wheel, &peer->timer, peer->redial_ns);
		} else if (peer_offer_terms(rpc, peer) != 0) {
			if (peer->reason != RDMSG_REASON_SETUP_FAILED)
				WORKER_LOG(rpc_ctx(rpc), NOTICE, "%s cannot be dialled again: %s",
					   peer->address, rdmsg_error_text());
			peer->reason =
				rpc->w->failure != 0 ? rpc->w->failure : RDMSG_REASON_SETUP_FAILED;
			peer_redial_later(rpc, peer);
		}
	}
}

void
peer_destroy(struct rdmsg_rpc *rpc, struct peer *peer)
{
	peer_fail_backlog(rpc, peer, ECANCELED, false);
	peer_close_link(peer, ECANCELED);
	if (peer->conn != 0)
		rdmsg_abort(rpc->w, peer->conn);
	peer_release(rpc, peer);
}

static int
hand_out(int rc, const struct peer *peer, rdmsg_peer_t *handle)
{
	if (handle != NULL)
		*handle = rc == 0 && peer != NULL ? peer->handle : 0;
	return rc;
}

int
rdmsg_rpc_peer(struct rdmsg_rpc *rpc, const char *address, rdmsg_peer_t *handle)
{
	struct peer *peer = NULL;
	int rc = rpc_check_owner(rpc);

	if (rc == 0)
		rc = peer_find_or_dial(rpc, address, &peer);
	return hand_out(rc, peer, handle);
}

int
rdmsg_rpc_connect(struct rdmsg_rpc *rpc, const char *address,
		  const struct rdmsg_conn_params *params, rdmsg_peer_t *handle)
{
	struct peer *peer = NULL;
	int rc = rpc_check_owner(rpc);

	if (rc == 0)
		rc = connect_new(rpc, address, params, &peer);
	return hand_out(rc, peer, handle);
}

static int
find_own(const struct rdmsg_rpc *rpc, rdmsg_peer_t handle, struct peer **peer)
{
	int rc = rpc_check_owner(rpc);

	return rc != 0 ? rc : peer_find(rpc, handle, peer);
}

static void
disconnect(struct rdmsg_rpc *rpc, struct peer *peer)
{
	peer_fail_backlog(rpc, peer, ECANCELED, false);
	peer->forgotten = true;
	list_remove(&peer->name_node);
	if (peer->link != NULL) {
		call_fail_sent(peer->link, ECANCELED, 0);
		request_cancel_all(peer->link);
		peer->link->closing = true;
		link_wake(peer->link);
	} else if (peer->conn != 0) {
		rdmsg_abort(rpc->w, peer->conn);
	} else {
		peer_release(rpc, peer);
	}
}

int
rdmsg_rpc_disconnect(struct rdmsg_rpc *rpc, rdmsg_peer_t handle)
{
	struct peer *peer;
	int rc = find_own(rpc, handle, &peer);

	if (rc == 0)
		disconnect(rpc, peer);
	return rc;
}

int
rdmsg_rpc_drain(struct rdmsg_rpc *rpc)
{
	int left = 0, rc = rpc_check_owner(rpc);
	bool is_serving = false;

	if (rc != 0)
		return rc;
	rpc->draining = true;
	for (uint32_t i = 0; i < rpc->links.size; i++) {
		const struct link *link = rpc->links.items[i];

		is_serving |= link != NULL && link->request_count > link->answered;
	}
	/* A request may yet lead to a call to any peer. */
	for (uint32_t i = 0; i < rpc->peers.size; i++) {
		struct peer *peer = rpc->peers.items[i];

		if (peer != NULL && !is_serving && !peer->forgotten && peer->calls == 0)
			disconnect(rpc, peer);
		left += rpc->peers.items[i] != NULL;
	}
	return left +
	       (is_serving || !list_is_empty(&rpc->completed) || !list_is_empty(&rpc->eventful));
}

int
rdmsg_peer_query(struct rdmsg_rpc *rpc, rdmsg_peer_t handle, struct rdmsg_peer_info *theirs)
{
	struct rdmsg_peer_info info = {.state = RDMSG_PEER_DOWN};
	struct peer *peer;
	int rc = find_own(rpc, handle, &peer);

	if (rc != 0)
		return rc;
	if (peer->link != NULL) {
		info.state = peer->quiet ? RDMSG_PEER_QUIET : RDMSG_PEER_UP;
		info.requests = peer->link->request_count;
	}
	info.reason = peer->reason;
	info.conn = peer->conn;
	info.user = peer->user;
	info.calls = peer->calls;
	SIZED_EXPORT(rdmsg_peer_info, theirs, &info);
	return 0;
}

int
rdmsg_peer_set_user(struct rdmsg_rpc *rpc, rdmsg_peer_t handle, uint64_t user)
{
	struct peer *peer;
	int rc = find_own(rpc, handle, &peer);

	if (rc == 0)
		peer->user = user;
	return rc;
}
