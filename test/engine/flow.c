/* SPDX-License-Identifier: BSD-3-Clause */
/* Back-pressure: a slow receiver holds back its own peer, loses nothing, and stops nobody else. */
#include "engine/fixture.h"

/* Sends until a peer that takes nothing has stopped the sender for good. */
static void
fill(struct test_link *link, uint32_t length)
{
	uint64_t sent;

	queue_plain(link, UINT32_MAX, length);
	do {
		sent = link->sent;
		await(link->blocked && query(link).tx_credits == 0);
		linger();
	} while (link->sent != sent);
	link->traffic.count = 100;
}

CASE(flow_writable_follows_eagain)
{
	struct pair pair = connect_new_nodes("tx_cap=16,window=8");
	unsigned int writables;

	pair.b->node->deaf = true;
	fill(pair.a, 1000);
	assert_in_range(pair.a->sent, 16, 16 + 8);
	assert_in_range(query(pair.a).tx_mbufs, 1, 16);
	assert_int_equal(query(pair.a).stall, RDMSG_STALL_CREDIT);
	assert_true(query(pair.a).stall_ns > 0);
	assert_int_equal(query(pair.a).delivered, 0);
	assert_true(test_node_counter(pair.a->node, "stalls_credit") > 0);
	await(rdmsg_tx_in_flight(pair.a->node->engine) == query(pair.a).tx_mbufs);

	writables = pair.a->writables;
	pair.b->node->deaf = false;
	await(pair.a->writables > writables);
	await(all_taken(pair.a, pair.b));
	await(query(pair.a).stall == RDMSG_STALL_NONE);
	finish_both(pair);
}

CASE(flow_both_directions_full_at_the_smallest_window)
{
	struct pair pair = connect_new_nodes("window=1,tx_cap=4");

	pair.a->node->deaf = pair.b->node->deaf = true;
	fill(pair.a, 64);
	fill(pair.b, 64);
	pair.a->node->deaf = pair.b->node->deaf = false;
	finish_both(pair);
}

static void
pause_one_of_two(void **state)
{
	struct pair slow = connect_new_nodes(*state), other = redial(slow);
	uint64_t sent;

	exchange(slow);
	test_link_pause(slow.b, true);
	fill(slow.a, 100);
	sent = slow.a->sent;
	assert_int_equal(query(slow.b).stall, RDMSG_STALL_PAUSE);

	queue_messages(other.a, full_or_light(200, 20), 0, 50000);
	queue_messages(slow.b, 100, 0, 1000);
	finish_both(other);
	await(all_taken(slow.b, slow.a));
	assert_int_equal(slow.a->sent, sent);
	assert_int_equal(slow.b->received, 10);

	test_link_pause(slow.b, false);
	finish_both(slow);
}

CASE_WITH(flow_pause_holds_back_one_peer, pause_one_of_two, NULL)
CASE_WITH(flow_pause_with_the_whole_budget, pause_one_of_two, "rx_budget=16")

CASE(flow_pause_before_a_large_message_stops_no_other)
{
	struct pair slow = connect_new_nodes("rx_budget=0"), other = redial(slow);

	test_link_pause(slow.b, true);
	queue_messages(slow.a, 2, 256 << 10, 256 << 10);
	linger();
	queue_messages(other.a, 2, 256 << 10, 256 << 10);
	finish_both(other);
	test_link_pause(slow.b, false);
	finish_both(slow);
}

CASE(flow_pause_at_any_moment_keeps_the_order)
{
	struct pair pair = connect_new_nodes(NULL);
	uint64_t random = 1;

	queue_messages(pair.a, full_or_light(3000, 200), 0, 5000);
	while (!all_taken(pair.a, pair.b)) {
		uint64_t steps = test_random(&random) % 5;

		test_link_pause(pair.b, test_random(&random) % 2 == 0);
		await(steps-- == 0);
	}
	test_link_pause(pair.b, false);
	finish_both(pair);
}

/* The last few mbufs may stay in the pool, since a grant takes all that it needs or none. */
static void
await_dry_pool(struct pair pair)
{
	uint64_t stalls = test_node_counter(pair.b->node, "stalls_pool");

	await(test_node_counter(pair.b->node, "stalls_pool") > stalls && pair.a->blocked);
}

static void
hoard_the_rx_pool(void **state)
{
	struct test_node *client = add_node();
	struct test_node *server = add_node(.spec = *state, .rx_mbufs = 600);
	struct pair pair = connect_to(client, listen_on(server));

	server->hoarding = true;
	queue_messages(pair.a, 1500, 0, 200);
	await_dry_pool(pair);
	linger();
	assert_true(pair.b->received < 1500);
	test_node_release_hoard(server);
	await(all_taken(pair.a, pair.b));

	server->hoarding = true;
	queue_messages(pair.a, 150, 20000, 40000);
	await_dry_pool(pair);
	linger();
	test_node_release_hoard(server);
	finish_both(pair);
	assert_int_equal(pair.b->received, 1650);
}

CASE_WITH(flow_hoarding_loses_nothing, hoard_the_rx_pool, NULL)
CASE_WITH(flow_hoarding_without_srq, hoard_the_rx_pool, "srq=off")
NEEDS_QUEUES(flow_hoarding_without_srq)

CASE(flow_empty_copy_pool_takes_all_or_nothing)
{
	struct test_node *client = add_node(.spec = "copy=always", .copy_mbufs = 256);
	struct pair pair = connect_to(client, listen_on(add_node()));

	hoard_pool(client, client->copy_pool, 2);
	queue_messages(pair.a, 20, 20000, 30000);
	await(test_node_counter(client, "stalls_pool") > 0);
	linger();
	test_node_release_hoard(client);
	finish_both(pair);
	assert_int_equal(pair.b->received, 20);
}

/* Only with an SRQ: receives posted to a QP of its own cannot be taken back. */
CASE(flow_idle_connections_give_their_windows_back)
{
	struct pair pair = connect_new_nodes("srq=on,min_window=2,keepalive=20ms");

	assert_int_equal(query(pair.b).rx_window, 2);
	queue_messages(pair.a, UINT32_MAX, 0, 64);
	await(query(pair.b).rx_window > 2);
	pair.a->traffic.count = 0;
	await(query(pair.b).rx_window == 2);
	await(query(pair.a).tx_credits <= 2);
	exchange(pair);
	finish_both(pair);
}
NEEDS_QUEUES(flow_idle_connections_give_their_windows_back)
