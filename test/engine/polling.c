/* SPDX-License-Identifier: BSD-3-Clause */
/* What rdmsg_poll() does over time: heartbeats, timeouts, postponed verbs and kept events. */
#include <unistd.h>

#include "engine/fixture.h"

#define TIMEOUT_MS full_or_light(250, 2000)
#define SHORT_TIMEOUT test_format("timeout=%ums", TIMEOUT_MS)

CASE(timeout_finds_a_frozen_peer)
{
	struct test_node *server = add_node(.spec = SHORT_TIMEOUT);
	struct test_node *frozen = add_node(), *healthy = add_node();
	const char *address = listen_on(server);
	struct pair idle = connect_to(frozen, address), busy = connect_to(frozen, address);
	struct pair other = connect_to(healthy, address);

	frozen->frozen = true;
	queue_messages(busy.b, UINT32_MAX, 1500, 1500);
	await_closed(idle.b, RDMSG_REASON_TIMEOUT);
	await_closed(busy.b, RDMSG_REASON_TIMEOUT);
	assert_int_equal(busy.b->closed.closed.delivered, 0);
	assert_true(rte_mempool_full(server->source.pool));
	assert_counter(server, "timeouts", 2);
	await(test_node_counter(server, device_has_queues() ? "qps" : "conns") == 1);
	exchange(other);

	frozen->frozen = false;
	await(frozen->open_count == 0);
}

CASE(timeout_ignores_own_gap_in_polling)
{
	struct pair pair = connect_new_nodes(SHORT_TIMEOUT);

	usleep(2000 * TIMEOUT_MS);
	/* One end wakes first, and finds that nothing at all has come. */
	pair.b->node->frozen = true;
	run_for_ms(10);
	pair.b->node->frozen = false;
	exchange(pair);
	finish_both(pair);
}

/* The patient end must speak as often as the other's timeout needs, whatever its keepalive. */
CASE(timeout_spares_idle_and_paused_connections)
{
	struct pair idle = connect_nodes("keepalive=1h", SHORT_TIMEOUT);
	struct pair paused = redial(idle), large = redial(idle), half = redial(idle);
	struct test_node *server = idle.b->node;

	test_link_pause(paused.b, true);
	queue_messages(paused.a, 400, 100, 100);
	test_link_pause(large.b, true);
	queue_messages(large.a, 2, 200000, 200000);
	test_link_finish(half.a);
	run_for_ms(3 * TIMEOUT_MS);
	assert_counter(server, "timeouts", 0);
	if (device_has_queues())
		assert_true(test_node_counter(server, "rx_control") >= 4);
	test_link_pause(paused.b, false);
	test_link_pause(large.b, false);
	exchange(idle);
	finish_both(paused);
	finish_both(large);
	finish_both(half);
}

CASE(poll_no_slow_postpones_queue_pairs)
{
	struct pair old = connect_new_nodes(NULL), ending = redial(old), young;
	struct test_node *client = old.a->node;

	client->poll_flags = RDMSG_POLL_NO_SLOW;
	young.a = dial(client, old.a->address);
	test_link_abort(ending.a);
	exchange(old);
	linger();
	if (device_has_queues()) {
		assert_counter(client, "qps_created", 2);
		assert_counter(client, "qps", 2);
	}
	assert_int_equal(ending.a->closed.type, 0);
	assert_int_equal(young.a->connected.type, 0);

	client->poll_flags = 0;
	young.b = await_request(young.a);
	exchange(young);
	await_closed(ending.a, RDMSG_REASON_ABORTED);
}

CASE(poll_creates_one_queue_pair_at_most)
{
	struct test_node *client = add_node();
	const char *address = listen_on(add_node());
	uint64_t created = 0;

	for (int i = 0; i < 8; i++)
		dial(client, address);
	while (created < 8) {
		await(test_node_counter(client, "qps_created") != created);
		assert_counter(client, "qps_created", ++created);
	}
}
NEEDS_QUEUES(poll_creates_one_queue_pair_at_most)

CASE(poll_keeps_events_that_do_not_fit)
{
	struct test_node *client = add_node(.spec = "tx_cap=2"), *server = add_node();
	const char *address = listen_on(server);

	client->greeting = server->greeting =
		(struct test_traffic){.count = 20, .max_length = 3000, .then_finish = true};
	client->max_events = 0;
	server->max_events = 1;
	for (int i = 0; i < 8; i++)
		dial(client, address);
	await(test_node_counter(server, "tx_messages") == 8 * 20);
	linger();
	assert_counter(client, "rx_messages", 0);
	client->max_events = 1;
	await(client->open_count == 0 && server->open_count == 0);
	assert_counter(client, "conns_finished", 8);
}
