/* SPDX-License-Identifier: BSD-3-Clause */
/* Finds a worker's connections for its owner, and says what state they are in. */
#include <inttypes.h>

#include "msg/core/sized.h"
#include "msg/core/worker.h"

int
worker_check_owner(const struct rdmsg_worker *w)
{
	bool *logged = (bool *)(uintptr_t)&w->wrong_thread_logged;
	int rc;

	if (worker_is_bound_here(w) || __atomic_load_n(&w->owner, __ATOMIC_ACQUIRE) == NULL)
		return 0;
	rc = rdmsg_fail(EPERM,
			"Worker %u belongs to another thread: use it only there, or have that "
			"thread call rdmsg_worker_detach().",
			w->ctx.id);
	/* Few look at why a poll or a burst returned 0. */
	if (!__atomic_exchange_n(logged, true, __ATOMIC_RELAXED))
		MSG_LOG(ERR, "%s", rdmsg_error_text());
	return rc;
}

int
worker_check_alive(const struct rdmsg_worker *w)
{
	int rc = worker_check_owner(w);

	if (rc == 0 && w->failure != 0)
		return rdmsg_fail(ENODEV,
				  "The worker has failed (%s): destroy it, and create another.",
				  rdmsg_reason_name(w->failure));
	return rc;
}

int
conn_find(const struct rdmsg_worker *w, rdmsg_conn_t handle, struct conn **found)
{
	int rc = worker_check_owner(w);

	if (rc != 0)
		return rc;
	*found = conn_by_handle(w, handle);
	if (*found == NULL)
		return rdmsg_fail(ESTALE,
				  "The connection handle %#" PRIx64
				  " is stale, or another worker's: "
				  "forget a handle at its CLOSED event.",
				  handle);
	return 0;
}

uint64_t
rdmsg_conn_user(const struct rdmsg_worker *w, rdmsg_conn_t conn)
{
	const struct conn *c = worker_check_owner(w) == 0 ? conn_by_handle(w, conn) : NULL;

	return c != NULL ? c->user : 0;
}

uint16_t
rdmsg_worker_id(const struct rdmsg_worker *w)
{
	return w->ctx.id;
}

enum rdmsg_conn_state
conn_public_state(const struct conn *c)
{
	if (conn_is_connecting(c))
		return RDMSG_CONN_CONNECTING;
	if (c->resume.interrupted)
		return RDMSG_CONN_INTERRUPTED;
	/* One that is failing and can be resumed is about to be interrupted. */
	return c->state == CONN_ESTABLISHED || (c->state == CONN_FAILING && c->close.will_reconnect)
		       ? RDMSG_CONN_ESTABLISHED
		       : RDMSG_CONN_CLOSING;
}

/* A full pool comes first, since it is likely to be the cause of the rest. */
struct stall
conn_stall(const struct rdmsg_worker *w, const struct conn *c)
{
	const struct path *path = c->path;
	uint64_t now_ns = w->ctx.tick_ns;

	if (conn_public_state(c) == RDMSG_CONN_INTERRUPTED)
		return (struct stall){RDMSG_STALL_INTERRUPTED, now_ns - c->resume.since_ns};
	if (list_is_linked(&path->rx_wait.link))
		return (struct stall){RDMSG_STALL_POOL, now_ns - path->rx_wait.since_ns};
	if (path->starved && !path->paused)
		return (struct stall){RDMSG_STALL_POOL, now_ns - path->starved_ns};
	if (path->stall != RDMSG_STALL_NONE && path->state == PATH_UP)
		return (struct stall){path->stall, now_ns - path->stall_ns};
	if (c->tx.lacks_copies && c->tx.open)
		return (struct stall){RDMSG_STALL_POOL, now_ns - c->tx.lacks_copies_ns};
	if (path->paused)
		return (struct stall){RDMSG_STALL_PAUSE, now_ns - c->rx.paused_ns};
	return (struct stall){RDMSG_STALL_NONE, 0};
}

/* Returns -1 if it has had none. */
static int
device_of(const struct rdmsg_worker *w, uint32_t index)
{
	if (!engine_has_choice(w->engine))
		return 0;
	return __atomic_load_n(&w->choices[index].device_plus_one, __ATOMIC_RELAXED) - 1;
}

void
conn_describe_device(const struct rdmsg_worker *w, uint32_t index, char name[RDMSG_DEVICE_NAME_MAX])
{
	int device = device_of(w, index);

	snprintf(name, RDMSG_DEVICE_NAME_MAX, "%s",
		 device >= 0 ? w->engine->devices[device].facts.name : "");
}

static const char *
why_not(const struct device *device, enum rdmsg_reason reason)
{
	switch ((unsigned int)reason) {
	case 0:
		return "the peer did not choose it";
	case RDMSG_REASON_DEVICE_FAILED:
		return "device failed";
	case RDMSG_REASON_PORT_DOWN:
		return "port down";
	case RDMSG_REASON_UNREACHABLE:
		return device->rank == RDMSG_RANK_MEMORY ? "the peer is not local" : "no route";
	case RDMSG_REASON_ACCESS_DENIED:
		return "another user, see admit=";
	case RDMSG_REASON_PEER_FULL:
		return "too busy to be probed";
	case RDMSG_REASON_NO_LISTENER:
		return "the peer does not listen on it";
	case RDMSG_REASON_PEER_RESTARTED:
		return "another engine answers";
	case RDMSG_REASON_EXPIRED:
	case RDMSG_REASON_TIMEOUT:
	case RDMSG_REASON_RETRY_EXCEEDED:
		return "no answer";
	case RDMSG_REASON_DISCONNECTED:
	case RDMSG_REASON_QP_ERROR:
		return "it broke";
	default:
		return rdmsg_reason_name(reason);
	}
}

void
conn_describe_why(const struct rdmsg_worker *w, uint32_t index, char *why, size_t size)
{
	const struct device *devices = w->engine->devices;
	int own = device_of(w, index);
	bool has_rdma = false;

	why[0] = '\0';
	if (own < 0)
		return;
	for (unsigned int d = 0; devices[d].rank < devices[own].rank; d++) {
		char item[2 * RDMSG_DEVICE_NAME_MAX];

		snprintf(item, sizeof(item), "%s: %s", devices[d].facts.name,
			 why_not(&devices[d],
				 __atomic_load_n(&w->choices[index].why[d], __ATOMIC_RELAXED)));
		rdmsg_list_append(why, size, item);
		has_rdma |= devices[d].rank == RDMSG_RANK_RDMA;
	}
	if (w->engine->specs.is_auto && !has_rdma && devices[own].rank > RDMSG_RANK_RDMA)
		rdmsg_list_append(why, size, "no RDMA device");
}

int
rdmsg_conn_query(const struct rdmsg_worker *w, rdmsg_conn_t conn, struct rdmsg_conn_info *theirs)
{
	struct rdmsg_conn_info info;
	struct path_info path;
	struct stall stall;
	struct conn *c;
	int rc = conn_find(w, conn, &c);

	if (rc != 0)
		return rc;
	c->path->ops->query(c->path, &path);
	stall = conn_stall(w, c);
	info = (struct rdmsg_conn_info){
		.state = conn_public_state(c),
		.stall = stall.cause,
		.stall_ns = stall.ns,
		.resumable = c->resume.agreed,
		.peer_incarnation = c->setup.peer_incarnation,
		.max_message = c->path->terms.max_message,
		.fragment_size = c->path->terms.fragment_size,
		.tx_mbufs = c->tx.mbufs,
		.tx_credits = path.tx_credits,
		.rx_window = path.rx_window,
		.peer_worker = c->setup.peer_worker,
		.accepted = c->tx.accepted,
		.delivered = conn_delivered(c),
		.received = c->rx.received,
		.timeout_ms = c->path->terms.timeout_ns / RDMSG_MILLISECOND,
		.quiet_ms = c->path->terms.quiet_ns / RDMSG_MILLISECOND,
		.quiet = c->silence.is_quiet,
		.psk = c->setup.psk,
		.encrypted = c->setup.is_encrypted,
	};
	snprintf(info.psk_id, sizeof(info.psk_id), "%s", engine_psk_id(w->engine, c->setup.psk));
	memcpy(info.local_address, c->setup.local, sizeof(info.local_address));
	memcpy(info.peer_address, c->setup.peer, sizeof(info.peer_address));
	conn_describe_device(w, c - w->conns, info.device);
	conn_describe_why(w, c - w->conns, info.why, sizeof(info.why));
	SIZED_EXPORT(rdmsg_conn_info, theirs, &info);
	return 0;
}
