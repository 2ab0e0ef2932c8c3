/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The test `call`, as far as its two ends are alike. The measured connections are peers of
 * rdmsg_rpc.h, and the others stay plain.
 *
 * A bulk call's request is its payload's key. The server pulls the source, checks it, pushes a
 * payload of its own to the sink, and replies.
 */
#ifndef RDMSG_PERF_CALLS_H
#define RDMSG_PERF_CALLS_H

#include "perf/end.h"

enum method {
	METHOD_BULK,
	METHOD_BACKGROUND, /* a bulk call that is not measured */
	METHOD_MESSAGE, /* the payloads are the request and the reply */
	METHOD_PROBE, /* empty: its reply comes behind whatever was on the wire */
	METHOD_COUNT,
};

#define BULK_METHODS (METHOD_BACKGROUND + 1)

/* Added to a call's key, so that no two payloads are alike. */
#define KEY_BACKGROUND RTE_BIT64(37)
#define KEY_SINK RTE_BIT64(38)
#define KEY_POISON RTE_BIT64(39)

/* Both follow end_open(), and take over end->ops.work. */
int caller_open(struct end *end, struct app_worker *worker);
int callee_open(struct end *end, struct app_worker *worker);

/* Whether a measured call's buffer has yet to be checked or filled. */
bool callee_is_busy(const struct end *end);

/* Makes end->rpc, end->area if it needs bytes, and `state_size` zeros at end->calls. */
int calls_open(struct end *end, size_t state_size, uint64_t area_bytes, struct app_worker *worker);

/* Returns NULL for a peer that was refused. */
struct link *calls_find_link(struct end *end, rdmsg_peer_t peer);

/* Passes on an event that is about no call, as the engine's event or message that it stands for. */
void calls_dispatch(struct end *end, const struct rdmsg_rpc_event *event);

/* Fails the run with the library's sentence. */
void calls_fail(struct end *end);

/* The UP of a peer that has dialled has no user context yet. */
static __rte_always_inline struct link *
calls_event_link(struct end *end, const struct rdmsg_rpc_event *event)
{
	return likely(event->user != 0) ? &end->links[event->user - 1]
					: calls_find_link(end, event->peer);
}

/* A request or a reply, filled. Returns NULL while the pool is empty. */
static __rte_always_inline struct rte_mbuf *
calls_make_message(struct end *end, uint64_t key)
{
	struct rte_mbuf *message;

	if (unlikely(end->stock_next == end->stock_end)) {
		end_restock(end);
		if (end->stock_end == 0)
			return NULL;
	}
	message = end->stock[end->stock_next++];
	payload_fill(end->payload, message, key);
	return message;
}

/* Calls that end early leave gaps in the sequence, so then a payload must name its own key. */
static __rte_always_inline void
calls_check_message(struct end *end, const struct rte_mbuf *message, uint64_t key)
{
	if (unlikely(end->has_gaps))
		key = payload_summed_key(message);
	end->errors +=
		message->pkt_len != end->rx_size || !payload_matches(end->payload, message, key);
}

#endif
