/* SPDX-License-Identifier: BSD-3-Clause */
/* The bulk window: short enough for a small call to pass, and long enough to fill a link. */
#include "rpc/rpc.h"
#include "sim/calls/cases.h"

#define KEYS "max_conns=2,max_message=1m"
#define BULK_CALLS 32
#define MOST_WAIT_NS RDMSG_MILLISECOND /* on roce, where the bulk data takes 54 each way */
#define BEYOND_WINDOW \
	(96 * KIB) /* the frame that fills it, and what one poll takes behind a call */

/* Half of them each way. */
static void
start_bulk(struct test_peer *peer, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++)
		call_start(peer, .source_length = i % 2 * 4 * MIB,
			   .sink_length = (i + 1) % 2 * 4 * MIB);
}

static uint64_t
bulk_received(const struct test_node *node)
{
	return test_node_counter(node, "bulk_rx_bytes");
}

/* Waits for a small frame from that end, and holds what came first against its window. */
#define await_within_window(condition, from, to) \
	do { \
		uint64_t limit_ = window_of(from) + BEYOND_WINDOW + bulk_received(to); \
		await(condition); \
		assert_in_range(bulk_received(to), 0, limit_); \
	} while (0)

static uint64_t
window_of(const struct test_node *node)
{
	const struct endpoint *endpoint = container_of(node->app, struct endpoint, app);
	const struct link *link = endpoint->rpc->links.items[0];

	return link->bulk.window;
}

static void
pass_bulk(const char *driver)
{
	struct test_peer *peer = connect_new_endpoints(test_format("%s," KEYS, driver));
	const struct test_node *client = peer->endpoint->node, *server = server_of(peer);

	/* The clock would leap while only acknowledgements move on tcp. */
	world_set_stride(8 * RDMSG_MICROSECOND);
	start_bulk(peer, BULK_CALLS);
	while (bulk_received(client) < 12 * (uint64_t)MIB) {
		struct test_call *call = call_start(peer, .request_length = 64, .reply_length = 64);

		await_within_window(call->replied, client, server);
		await_within_window(call->completed_ns != 0, server, client);
		call_await(call, 0);
		assert_in_range(call->completed_ns - call->started_ns, 0, MOST_WAIT_NS);
	}
}

CALLS_CASE(calls_that_are_small_pass_32_of_4_mib, pass_bulk)

/* At 1 Gb/s with a round trip of 4 ms, the link holds four times the first window. */
static void
fill_a_long_link(const char *driver)
{
	const struct test_node *client;
	struct test_peer *peer;
	uint64_t before, megabits;

	for (unsigned int host = 1; host <= 2; host++) {
		ether_link(host)->megabits = 1000;
		ether_link(host)->latency_ns = RDMSG_MILLISECOND;
	}
	peer = connect_new_endpoints(test_format("%s," KEYS, driver));
	client = peer->endpoint->node;
	call_start(peer, .sink_length = 32 * MIB);
	run_for_ms(150);
	before = bulk_received(client);
	run_for_ms(50);
	megabits = (bulk_received(client) - before) * CHAR_BIT / 50000;
	assert_in_range(megabits, 850, 1000);
}

/* Nothing else may set a limit: the driver's own window would take seconds to open. */
CALLS_CASE_ON(roce, calls_fill_a_link_with_a_long_delay, fill_a_long_link,
	      "frames=2048,max_unacked=1024,congestion=off,send_queue=512,tx_cap=512")
