/* SPDX-License-Identifier: BSD-3-Clause */
/* Cases of calls, each with a ledger of its own. */
#ifndef TEST_SIM_CALLS_CASES_H
#define TEST_SIM_CALLS_CASES_H

#include "sim/calls/ledger.h"

#define KIB 1024
#define MIB (1024 * KIB)

/* The function gets the start of a device string. */
#define CALLS_CASE_ON(driver, name, function, keys) \
	CASE(name##_on_##driver) \
	{ \
		ledger_begin(1); \
		function(#driver "," keys); \
		ledger_audit(); \
		world_begin(1); \
	}

#define CALLS_CASE(name, function) \
	CALLS_CASE_ON(sim, name, function, "sim_latency=5us") \
	CALLS_CASE_ON(roce, name, function, "frames=256") \
	CALLS_CASE_ON(shm, name, function, "ring=64k") \
	CALLS_CASE_ON(tcp, name, function, "ring=64k")

/* Takes what add_node() does. */
#define add_endpoint(...) endpoint_open(add_node(__VA_ARGS__), (struct rdmsg_rpc_conf){0})

/* Returns the server as the client's peer, once it is up at both ends. */
static inline struct test_peer *
connect_endpoints(struct endpoint *client, struct endpoint *server)
{
	const struct test_peer *latest = TAILQ_FIRST(&server->peers);
	struct test_peer *peer = peer_name(client, listen_on(server->node), server->node->host);

	await(peer->conn != 0 && TAILQ_FIRST(&server->peers) != latest);
	return peer;
}

static inline struct test_peer *
connect_new_endpoints(const char *spec)
{
	struct endpoint *client = add_endpoint(.spec = spec);

	return connect_endpoints(client, add_endpoint(.spec = spec));
}

/* Of a peer from connect_new_endpoints(). */
static inline struct test_node *
server_of(const struct test_peer *peer)
{
	return TAILQ_NEXT(peer->endpoint, in_ledger)->node;
}

static inline const char *
small(const char *driver)
{
	return test_format("%s," WORLD_SMALL, driver);
}

#endif
