/* SPDX-License-Identifier: BSD-3-Clause */
/* Each way to stall, as telemetry shows it: the cause, for how long, and its end. */

#include "engine/watch/client.h"
#include "fault/fault.h"
#include "sim/world.h"

#define STALL_MS 400
#define VISIT_MS 60

/* For a stall that is about to begin. */
static void
expect_stall(const struct test_link *link, const char *cause)
{
	assert_string_equal(text_of(ask_conn(link), "stall"), "none");
	run_for_ms(STALL_MS);
	assert_string_equal(text_of(ask_conn(link), "stall"), cause);
	assert_in_range(number_of(ask_conn(link), "stall_ns") / RDMSG_MILLISECOND,
			STALL_MS - VISIT_MS, STALL_MS + 2);
	assert_int_equal(number_of(ask_worker(link->node), "conns_stalled"), 1);
	assert_contains(events_of(link), test_format("established stalled(%s)", cause));
}

static void
expect_flow(const struct test_link *link)
{
	run_for_ms(STALL_MS);
	assert_string_equal(text_of(ask_conn(link), "stall"), "none");
	assert_int_equal(number_of(ask_conn(link), "stall_ns"), 0);
	assert_int_equal(number_of(ask_worker(link->node), "conns_stalled"), 0);
	assert_contains(events_of(link), ") flowing");
}

CASE(stall_for_credit)
{
	struct pair pair = connect_new_nodes(NULL);

	pair.b->node->deaf = true;
	queue_messages(pair.a, 100, 1000, 1000);
	expect_stall(pair.a, "credit");
	assert_int_equal(number_of(ask_conn(pair.a), "tx_credits"), 0);
	assert_true(number_of(ask_conn(pair.a), "tx_mbufs") > 0);
	assert_int_equal(
		number_of(ask("/rdmsg/engine,%u", engine_id(pair.a->node)), "tx_in_flight"),
		query(pair.a).tx_mbufs);
	pair.b->node->deaf = false;
	expect_flow(pair.a);
}

CASE(stall_for_the_send_queue)
{
	struct pair pair = connect_new_nodes("fault=none,coalesce=0,send_queue=8,min_window=32");
	struct rdmsg_dev *dev = world_fault_device(pair.a->node);

	assert_int_equal(fault_set(dev, "fault_send_hold=always"), 0);
	queue_messages(pair.a, 100, 1000, 1000);
	expect_stall(pair.a, "send_queue");
	fault_calm(dev);
	expect_flow(pair.a);
}

CASE(stall_for_the_receive_pool)
{
	struct test_node *client = add_node(), *server = add_node(.rx_mbufs = 600);
	struct pair pair = connect_to(client, listen_on(server));

	server->hoarding = true;
	queue_messages(pair.a, 1500, 0, 200);
	expect_stall(pair.b, "pool");
	test_node_release_hoard(server);
	expect_flow(pair.b);
}

/* The application keeps its messages, so the connection holds none that could say so. */
static void
run_out_of_copies(void **state)
{
	struct test_node *client = add_node(.spec = "copy=always", .copy_mbufs = 256);
	struct pair pair = connect_to(client, listen_on(add_node()));
	bool gives_up = *state != NULL;

	hoard_pool(client, client->copy_pool, 0);
	queue_messages(pair.a, 20, 1000, 1000);
	expect_stall(pair.a, "pool");
	if (gives_up)
		pair.a->traffic.count = 0;
	test_node_release_hoard(client);
	expect_flow(pair.a);
}

CASE_WITH(stall_for_the_copy_pool, run_out_of_copies, NULL)
CASE_WITH(stall_for_the_copy_pool_ends_with_the_attempts, run_out_of_copies, "gives up")

CASE(stall_for_a_grant)
{
	struct pair pair = connect_new_nodes(NULL);

	test_link_pause(pair.b, true);
	queue_messages(pair.a, 1, 64 << 10, 64 << 10);
	expect_stall(pair.a, "grant");
	test_link_pause(pair.b, false);
	expect_flow(pair.a);
}

CASE(stall_for_a_pause)
{
	struct pair pair = connect_new_nodes(NULL);

	test_link_pause(pair.b, true);
	expect_stall(pair.b, "pause");
	test_link_pause(pair.b, false);
	expect_flow(pair.b);
}

CASE(stall_ends_with_its_connection)
{
	struct pair pair = connect_new_nodes(NULL);

	test_link_pause(pair.b, true);
	expect_stall(pair.b, "pause");
	test_link_abort(pair.b);
	await_closed(pair.b, RDMSG_REASON_ABORTED);
	assert_int_equal(number_of(ask_worker(pair.b->node), "conns_stalled"), 0);
}

CASE(stall_of_ordinary_flow_control_is_no_event)
{
	struct pair pair = connect_new_nodes("window=1,sim_latency=1ms");

	queue_messages(pair.a, 300, 1000, 1000);
	run_for_ms(STALL_MS);
	assert_string_equal(text_of(ask_conn(pair.a), "stall"), "credit");
	assert_in_range(number_of(ask_conn(pair.a), "stall_ns"), 0, VISIT_MS * RDMSG_MILLISECOND);
	assert_string_equal(events_of(pair.a),
			    "dialled resolved qp_created handshake_sent established");
}
