/* SPDX-License-Identifier: BSD-3-Clause */
/* A call is cancelled with its bulk data on the way. The ledger's poison does the checking. */
#include "sim/calls/cases.h"

#define LENGTH (512 * KIB)

static void
cancel_and_go_on(struct test_call *call)
{
	call_cancel(call);
	call_await(call, ECANCELED);
	await(ledger_is_idle());
	call_await(call_start(call->peer, .source_length = 9000, .sink_length = 9000), 0);
}

static void
cancel_within_a_push(const char *driver)
{
	struct test_peer *peer = connect_new_endpoints(small(driver));
	struct test_call *call =
		call_start(peer, .sink_length = LENGTH, .think_ns = 5 * RDMSG_MILLISECOND);

	await(call->call.pushed > 0);
	cancel_and_go_on(call);
	assert_true(test_node_counter(peer->endpoint->node, "bulk_late_bytes") > 0);
}

static void
cancel_within_a_pull(const char *driver)
{
	struct test_peer *peer = connect_new_endpoints(small(driver));
	struct test_call *call = call_start(peer, .source_length = LENGTH);

	await(test_node_counter(peer->endpoint->node, "bulk_tx_bytes") > 0);
	cancel_and_go_on(call);
	assert_true(test_node_counter(server_of(peer), "bulk_rx_bytes") < LENGTH);
}

CALLS_CASE(calls_cancelled_within_a_push_keep_their_sink, cancel_within_a_push)
CALLS_CASE(calls_cancelled_within_a_pull_keep_their_source, cancel_within_a_pull)
