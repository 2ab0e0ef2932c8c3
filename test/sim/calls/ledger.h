/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Calls beside a node's plain links, with one ledger for the whole world. It knows both ends of
 * every call, and holds each event to the promises of rdmsg_rpc.h.
 *
 *   ledger.c   endpoints, their peers and their polls, and the audit
 *   caller.c   starts a call, judges its completion, and poisons its buffers
 *   server.c   serves a request as the call's plan says
 *   draw.c     random calls, cancels and disconnects, and the proof that peers have come back
 *
 * A world with calls starts with ledger_begin(), and ends with ledger_audit().
 */
#ifndef TEST_SIM_CALLS_LEDGER_H
#define TEST_SIM_CALLS_LEDGER_H

#include <rdmsg_rpc.h>

#include "sim/world.h"

#define LEDGER_CALLS 2048 /* a call's method is its place in the ledger */
#define CALL_PIECES 5
#define BLANK 0x5b /* in a buffer that nothing has been copied to */
#define POISON 0xa7
#define ANY_REASON (~(1u << RDMSG_REASON_PROTOCOL))

enum reply_time {
	REPLY_WHEN_MOVED, /* having pulled the source and pushed the sink */
	REPLY_WHILE_MOVING, /* as soon as the last of that has started */
	REPLY_WHEN_CANCELLED, /* having moved what it could */
	REPLY_ECHO, /* at once, with the request's own mbufs */
};

struct call_plan {
	uint32_t request_length, reply_length, source_length, sink_length;
	enum test_shape shape; /* of the request and the reply */
	bool shared; /* the caller keeps a reference to the request */
	bool registered, by_address, unknown_method;
	unsigned int cuts; /* of each buffer into pieces, and into pulls or pushes */
	uint64_t timeout_ns;
	unsigned int cancel_polls; /* it is cancelled after so many of its caller's, unless 0 */
	enum reply_time reply_time;
	uint64_t think_ns; /* before each thing that the server does */
};

/* A source or a sink. Its pieces lie from its end to its start, with gaps. */
struct call_buffer {
	uint8_t *bytes;
	size_t size;
	struct rdmsg_iov pieces[CALL_PIECES];
};

struct test_call {
	struct rdmsg_call call;
	struct call_plan plan;
	unsigned int number;

	/* caller.c */
	struct test_peer *peer;
	struct call_buffer source, sink;
	struct rte_mbuf *shared;
	uint64_t started_ns, deadline_ns, completed_ns;
	bool cancelled, poisoned;
	uint64_t hash; /* of `call` at its completion */
	TAILQ_ENTRY(test_call) in_caller;

	/* server.c */
	struct test_peer *client; /* NULL unless it has run */
	rdmsg_request_t request;
	struct rte_mbuf *echo;
	uint8_t *moving; /* the memory of the pull or the push that is under way */
	uint32_t moving_length, pulled, pushed; /* the last two count from when one starts */
	uint32_t reply_length;
	uint64_t next_ns;
	bool pulling, unwanted, told_cancelled, replied;
	TAILQ_ENTRY(test_call) in_server;
};

struct test_peer {
	struct endpoint *endpoint;
	rdmsg_peer_t handle;
	rdmsg_conn_t conn; /* from UP to DOWN */
	char address[RDMSG_DIAL_ADDRESSES_MAX * RDMSG_ADDRESS_SIZE]; /* empty if it dialled */
	unsigned int host; /* its own, or 0 if that is not known */
	unsigned int calls; /* outstanding */
	unsigned int ups, quiets, backs, downs;
	bool quiet, gone;
	struct test_call *proof;
	TAILQ_ENTRY(test_peer) in_endpoint;
};

/* The calls of one node. */
struct endpoint {
	struct test_app app;
	struct test_node *node;
	struct rdmsg_rpc *rpc; /* NULL once the worker is gone */
	uint32_t max_calls;
	uint8_t *arena; /* registered memory for buffers */
	size_t arena_used;
	struct rdmsg_mem *mem;
	TAILQ_HEAD(, test_peer) peers;
	TAILQ_HEAD(, test_call) outstanding, serving;
	TAILQ_ENTRY(endpoint) in_ledger;
};

extern struct ledger {
	TAILQ_HEAD(, endpoint) endpoints;
	struct test_call *calls[LEDGER_CALLS];
	unsigned int call_count;
	struct test_source source; /* of requests and replies */
	uint32_t least_message; /* of any connection so far */
	uint32_t allowed_reasons[SIM_MAX_HOSTS]; /* those of host 0 are all the others' together */
	uint64_t dice;
	uint64_t trace; /* a hash of every event and its time */
	bool disconnects; /* are among the random actions */
} ledger;

#define ARENA_SIZE ((size_t)256 * 1024)

#define FOR_EACH_ENDPOINT(endpoint) \
	for (struct endpoint * (endpoint) = TAILQ_FIRST(&ledger.endpoints); (endpoint) != NULL; \
	     (endpoint) = TAILQ_NEXT(endpoint, in_ledger))

#define FOR_EACH_PEER(peer, endpoint) \
	for (struct test_peer * (peer) = TAILQ_FIRST(&(endpoint)->peers); (peer) != NULL; \
	     (peer) = TAILQ_NEXT(peer, in_endpoint))

#define fail_call(call, text) fail_msg("Call %u: %s", (call)->number, text)

enum call_bytes {
	OF_REQUEST,
	OF_REPLY,
	OF_SOURCE,
	OF_SINK,
};

static inline uint64_t
call_key(const struct test_call *call, enum call_bytes which)
{
	return test_mix(call->number, which);
}

/* ledger.c */
void ledger_begin(uint64_t seed);
void ledger_audit(void); /* in place of world_audit() */
/* From now on the host's connections, and so their calls, may end for this set of reasons. */
void ledger_allow(unsigned int host, uint32_t reasons);
bool ledger_is_idle(void); /* no call is outstanding, and no request is held */
struct endpoint *endpoint_open(struct test_node *node, struct rdmsg_rpc_conf conf);
/* Checks a message that an event has brought, and frees or hoards it. */
void endpoint_consume(struct endpoint *endpoint, struct rte_mbuf *msg, uint64_t key);
/* Returns NULL if the worker cannot dial. */
struct test_peer *peer_name(struct endpoint *endpoint, const char *address, unsigned int host);
void peer_disconnect(struct test_peer *peer);
uint32_t peer_allowed_reasons(const struct test_peer *peer);

/* caller.c */
struct test_call *call_make(struct test_peer *peer, struct call_plan plan);
/* Of one endpoint's, in a burst. Those that are refused are over. Returns how many were taken. */
unsigned int calls_submit(struct test_call *const *calls, unsigned int count);
#define call_start(peer, ...) call_start_planned(peer, (struct call_plan){__VA_ARGS__})
struct test_call *call_start_planned(struct test_peer *peer, struct call_plan plan);
void call_cancel(struct test_call *call);
void call_await(const struct test_call *call, int error);
void call_poison(struct test_call *call);
void call_check_untouched(const struct test_call *call);
void call_on_completed(struct test_call *call);
void call_free(struct test_call *call);
/* After a poll, which is `drained` if it had no event. Returns whether it did anything. */
bool caller_step(struct endpoint *endpoint, bool drained);

/* server.c */
void server_on_request(struct test_peer *client, const struct rdmsg_rpc_event *event);
void server_on_moved(const struct rdmsg_rpc_event *event);
void server_on_cancelled(const struct endpoint *endpoint, const struct rdmsg_rpc_event *event);
bool server_step(struct endpoint *endpoint);

/* draw.c */
void calls_draw_endpoint(struct test_node *node);
/* Does something at random. If that is to name a peer, it is this one. */
void calls_act(struct test_node *node, const char *address, unsigned int host);
/* For after the faults. Call it at every step, until each named peer has answered a call. */
bool calls_prove_peers(void);
bool calls_disconnect_all(void); /* likewise, until no peer is up */

#endif
