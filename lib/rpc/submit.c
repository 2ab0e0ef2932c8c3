/* SPDX-License-Identifier: BSD-3-Clause */
/* The caller's calls: what starts a call, cancels it, and says how it ended. */
#include <rte_errno.h>

#include "msg/memory/memory.h"
#include "rpc/small.h"

static int
check_piece(const struct rdmsg *engine, const struct rdmsg_iov *piece, bool written)
{
	int rc;

	if (piece->mem == NULL) {
		if ((piece->addr == NULL && piece->length > 0) || piece->length >> 47 != 0)
			return rdmsg_fail(EFAULT,
					  "%zu bytes at %p are no buffer: give a real range.",
					  piece->length, piece->addr);
		return 0;
	}
	rc = mem_check_piece(engine, piece, written);
	/* From a call, EINVAL means a bad request or address. */
	return rc == -EINVAL ? rdmsg_fail(EFAULT, "%s", rdmsg_error_text()) : rc;
}

static int
measure(const struct rdmsg *engine, const struct rdmsg_iov *pieces, unsigned int count,
	bool written, uint64_t *length)
{
	int rc = 0;

	if (pieces == NULL && count > 0)
		return rdmsg_fail(EFAULT, "A call's source or sink is NULL but has a count: give "
					  "both or neither.");
	for (unsigned int i = 0; i < count && rc == 0; i++) {
		rc = check_piece(engine, &pieces[i], written);
		*length += pieces[i].length;
	}
	return rc;
}

int
submit_take_buffers(const struct rdmsg *engine, struct rdmsg_call *call)
{
	struct call *own = call_of(call);
	int rc;

	own->source_length = own->sink_length = 0;
	if (call->source_count + call->sink_count == 0)
		return 0;
	rc = measure(engine, call->source, call->source_count, false, &own->source_length);
	if (rc == 0)
		rc = measure(engine, call->sink, call->sink_count, true, &own->sink_length);
	if (rc != 0)
		return rc;
	own->pin_stripe = region_own_stripe();
	call_pin(call, true);
	return 0;
}

static inline int
find_peer(struct rdmsg_rpc *rpc, const struct rdmsg_call *call, struct peer **peer)
{
	if (call->peer == 0 && call->address != NULL)
		return peer_find_or_dial(rpc, call->address, peer);
	return peer_find(rpc, call->peer, peer);
}

static inline int
start(struct rdmsg_rpc *rpc, struct peer *peer, struct rdmsg_call *call, uint64_t now_ns)
{
	int rc = 0;

	if (unlikely(rpc->w->failure != 0))
		return worker_check_alive(rpc->w);
	if (unlikely(peer->calls >= rpc->conf.max_calls))
		return rdmsg_fail(EAGAIN,
				  "The peer has all the calls outstanding that it may: wait "
				  "for a completion, or raise max_calls.");
	if (unlikely(!payload_is_sound(call->request)))
		return rdmsg_fail(EINVAL, "A request's pkt_len or nb_segs does not match its "
					  "chain: set both.");
	if (call_of(call)->queue == NULL)
		rc = submit_take_buffers(rpc->w->engine, call);
	if (likely(rc == 0))
		call_begin(rpc, peer, call, now_ns);
	return rc;
}

int
submit_queued(struct rdmsg_rpc *rpc, struct rdmsg_call *call)
{
	struct peer *peer;
	int rc = find_peer(rpc, call, &peer);

	/* The sentence is of this thread, and not the caller's. */
	if (rc == -EINVAL) {
		WORKER_LOG(rpc_ctx(rpc), NOTICE, "A queue's call has failed: %s",
			   rdmsg_error_text());
		return -EDESTADDRREQ;
	}
	if (rc == 0)
		rc = start(rpc, peer, call, rpc_ctx(rpc)->now_ns);
	if (rc == 0 && peer->link != NULL)
		link_wake(peer->link);
	return rc;
}

int
submit_fail_busy(void)
{
	return rdmsg_fail(EBUSY, "The call is outstanding already: wait for its completion.");
}

static __rte_noinline int
submit(struct rdmsg_rpc *rpc, struct peer *peer, struct rdmsg_call *call, uint64_t *now_ns)
{
	struct call *own = call_of(call);
	int rc;

	if (own->self == call)
		return submit_fail_busy();
	own->queue = NULL;
	own->deadline_ns = NO_DEADLINE;
	if (call->timeout_ns != 0) {
		/* The last poll may be long ago. */
		*now_ns = *now_ns != 0 ? *now_ns : engine_now_ns(rpc->w->engine);
		own->deadline_ns = call_deadline(call, *now_ns);
	}
	rc = start(rpc, peer, call, *now_ns);
	if (rc == 0)
		own->self = call;
	return rc;
}

static __rte_noinline uint16_t
submit_burst(struct rdmsg_rpc *rpc, struct rdmsg_call *const *calls, uint16_t n)
{
	struct link *staging = NULL;
	int rc = rpc_check_owner(rpc);
	unsigned int i = 0;
	uint64_t now_ns = 0;

	while (i < n && likely(rc == 0)) {
		unsigned int taken = 0;
		struct peer *peer;

		rc = find_peer(rpc, calls[i], &peer);
		if (unlikely(rc != 0))
			break;
		link_switch(&staging, peer->link);
		if (likely(staging != NULL))
			taken = small_send_calls(peer, calls + i, n - i, &now_ns);
		if (taken == 0) {
			rc = submit(rpc, peer, calls[i], &now_ns);
			taken = rc == 0;
		}
		i += taken;
	}
	link_flush(staging);
	if (unlikely(rc != 0))
		rte_errno = -rc;
	return i;
}

/* A lone call skips the loop. */
uint16_t
rdmsg_rpc_call_burst(struct rdmsg_rpc *rpc, struct rdmsg_call *const *calls, uint16_t n)
{
	struct peer *peer =
		n == 1 && worker_is_bound_here(rpc->w) ? peer_of_handle(rpc, calls[0]->peer) : NULL;

	if (peer == NULL ||
	    unlikely(peer->link == NULL || small_send_calls(peer, calls, 1, &(uint64_t){0}) == 0))
		return submit_burst(rpc, calls, n);
	link_flush(peer->link);
	return 1;
}

int
rdmsg_rpc_call(struct rdmsg_rpc *rpc, struct rdmsg_call *call)
{
	return rdmsg_rpc_call_burst(rpc, &call, 1) == 1 ? 0 : -rte_errno;
}

int
rdmsg_rpc_cancel(struct rdmsg_rpc *rpc, struct rdmsg_call *call)
{
	const struct call *own = call_of(call);
	int rc = rpc_check_owner(rpc);

	if (rc != 0)
		return rc;
	if (own->self == call && own->queue != NULL)
		return rdmsg_fail(EINVAL, "The call came through a queue: cancel it there.");
	if (own->self != call || own->peer == NULL)
		return rdmsg_fail(EALREADY, "The call is over already: see its completion.");
	call_fail(rpc, call, ECANCELED, 0);
	return 0;
}

const char *
rdmsg_call_text(const struct rdmsg_call *call)
{
	switch (call->error) {
	case 0:
		return call->outcome != 0 ? "The server replied." : "The call has not completed.";
	case ECANCELED:
		return "The call was cancelled.";
	case ETIMEDOUT:
		return call->reason != 0 ? rdmsg_reason_text(call->reason)
					 : "No reply came before the call's deadline.";
	case ENOBUFS:
		return "This end was stalled, and the server had no mbufs to keep the reply in.";
	case EDESTADDRREQ:
		return "The call's address is no numeric IP:PORT, nor a name on shm: see the log.";
	case ENOSYS:
		return "The server does not serve this method: see rdmsg_rpc_serve().";
	case EMSGSIZE:
		return "The request is longer than max_message: give its data as the source.";
	case ECONNABORTED:
	case EHOSTUNREACH:
		return call->reason == RDMSG_REASON_FINISHED ? "The server has disconnected."
							     : rdmsg_reason_text(call->reason);
	case EAGAIN:
		return "The peer had max_calls outstanding.";
	case ESTALE:
		return "The call's peer is gone, or it names none.";
	case ENODEV:
		return "The worker has failed.";
	case ENOSPC:
		return "The worker has all the connections that it may: raise max_conns.";
	case ENOMEM:
		return "There was no memory for another peer.";
	default:
		return "The request's pkt_len or nb_segs does not match its chain.";
	}
}
