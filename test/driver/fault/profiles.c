/* SPDX-License-Identifier: BSD-3-Clause */
/* Real engines with their control threads under every profile, where any trap is fatal. */
#include "engine/fixture.h"
#include "fault/fault.h"
#include "kit/internals.h"

#define ROUNDS 4
#define QUICK "timeout=1s,connect_timeout=1s,drain_timeout=200ms,fault_outage=5ms,"

/* The fixture's audit is for sound devices. This one leaves it only the descriptors. */
static void
audit_failing_devices(void)
{
	for (unsigned int i = 0; i < scenario_node_count; i++) {
		scenario_nodes[i]->device_may_fail = true;
		fault_calm(engine_device(scenario_nodes[i]->engine));
	}
	await(scenario_wind_down());
	test_nodes_close(scenario_nodes, scenario_node_count);
	scenario_node_count = 0;
}

static void
everything_arrives(void **state)
{
	struct test_node *client = add_node(.spec = *state);
	const char *address = listen_on(add_node(.spec = *state));

	for (unsigned int round = 0; round < ROUNDS; round++) {
		struct pair pair = connect_to(client, address);

		queue_messages(pair.a, 200, 0, 20000);
		queue_messages(pair.b, 200, 0, 300);
		finish_both(pair);
		assert_int_equal(pair.a->received + pair.b->received, 400);
	}
	audit_failing_devices();
}

CASE_WITH(qedr, everything_arrives, "fault=qedr")
CASE_WITH(rxe, everything_arrives, "fault=rxe")
CASE_WITH(mlx5, everything_arrives, "fault=mlx5")
CASE_WITH(efa, everything_arrives, "fault=efa")
CASE_WITH(iwarp, everything_arrives, "fault=iwarp,drain_timeout=20ms")
CASE_WITH(minimal, everything_arrives, "fault=minimal")
CASE_WITH(slow, everything_arrives, "fault=slow")

static uint64_t
strikes(const struct test_node *node)
{
	return test_node_counter(node, "fault_strikes");
}

/* Endless traffic on every connection, so only a fault can end one. */
static void
connections_end_and_nothing_leaks(void **state)
{
	struct test_node *client = add_node(.spec = *state), *server = add_node(.spec = *state);
	const char *address = listen_on(server);

	client->greeting = (struct test_traffic){.count = UINT64_MAX, .max_length = 5000};
	server->greeting = client->greeting;
	for (unsigned int round = 0; round < ROUNDS; round++) {
		const struct test_link *link = dial(client, address);

		await(link->closed.type != 0);
	}
	assert_int_not_equal(strikes(client) + strikes(server), 0);
	audit_failing_devices();
}

CASE_WITH(lustre, connections_end_and_nothing_leaks, QUICK "fault=lustre")
CASE_WITH(flaky, connections_end_and_nothing_leaks, QUICK "fault=flaky,fault_cut=20ms")
CASE_WITH(chaos, connections_end_and_nothing_leaks, QUICK "fault=chaos,fault_cut=1/5000")
