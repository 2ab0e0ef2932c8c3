/* SPDX-License-Identifier: BSD-3-Clause */
/* Ends of calls: workers that keep their events for the case to take, in order. */
#ifndef TEST_ENGINE_ENDS_H
#define TEST_ENGINE_ENDS_H

#include <rdmsg_rpc.h>

#include "engine/fixture.h"

#define METHOD 7
#define END_EVENTS 1024

struct end {
	struct test_node *node;
	struct rdmsg_rpc *rpc;
	struct rte_mempool *pool; /* for the case's own messages */
	const char *address; /* that it listens on */
	rdmsg_peer_t peer; /* the other end */
	bool frozen;
	unsigned int count;
	struct rdmsg_rpc_event events[END_EVENTS];
};

extern struct end client, server;
extern const struct rdmsg_env *ends_env; /* for the next two that are opened */

/* Both serve METHOD. Takes keys for the device string, and a configuration, or NULL for either. */
void ends_open(const char *keys, const struct rdmsg_rpc_conf *conf);
/* The same, and waits until the client's dial is up at both. */
void ends_connect(const char *keys, const struct rdmsg_rpc_conf *conf);
/* No event may be left, other than of peers. */
void ends_close(void);

/* Polls those that are not frozen, and returns true, so that it can lead a condition. */
bool ends_poll(void);
#define await_ends(condition) await(ends_poll() && (condition))
void ends_linger(void);

bool end_has(const struct end *end, enum rdmsg_rpc_event_type type);
/* Waits for the oldest event of this type. */
struct rdmsg_rpc_event end_take(struct end *end, enum rdmsg_rpc_event_type type);
/* The next request, whose message is freed. */
rdmsg_request_t end_take_request(struct end *end);
/* The next completion must be this call's, with this error. Its reply is freed. */
void end_expect(struct end *end, struct rdmsg_call *call, int error, bool may_have_run);
void end_expect_moved(struct end *end, int error);
struct rdmsg_peer_info end_peer(const struct end *end);
void end_expire_request(struct end *end, rdmsg_request_t request);
/* A whole call from the client, which must succeed. */
void ends_exchange(void);

struct rte_mbuf *end_text(const struct end *end, const char *text);
/* Frees it. */
void assert_text(struct rte_mbuf *msg, const char *text);

#endif
