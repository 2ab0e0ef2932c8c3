/* SPDX-License-Identifier: BSD-3-Clause */
/* One connection's or worker's trouble holds up no other, and a close hides no loss. */
#include <unistd.h>

#include "engine/fixture.h"

CASE(fair_paused_large_messages_stop_no_small_grant)
{
	struct test_node *server;
	struct pair pairs[3];

	connect_many(pairs, 3, "max_message=64k");
	server = pairs[0].b->node;
	server->deaf = true;
	for (int i = 0; i < 2; i++)
		queue_messages(pairs[i].a, 1, 64 << 10, 64 << 10);
	await(test_node_counter(server, "rx_grants") == 2);
	for (int i = 0; i < 2; i++)
		test_link_pause(pairs[i].b, true);
	server->deaf = false;
	queue_messages(pairs[2].a, 3, 10000, 10000);
	finish_both(pairs[2]);
	for (int i = 0; i < 2; i++) {
		test_link_pause(pairs[i].b, false);
		finish_both(pairs[i]);
	}
}
NEEDS_QUEUES(fair_paused_large_messages_stop_no_small_grant)

CASE(fair_full_worker_is_passed_over)
{
	struct test_node *full = add_node(.spec = "max_conns=2"),
			 *empty = add_node(.sibling = full);
	const char *address = listen_on(full), *elsewhere = listen_on(add_node());
	struct test_node *client = add_node();

	assert_int_equal(rdmsg_listen(empty->worker, address, NULL), 0);
	connect_to(full, elsewhere);
	connect_to(full, elsewhere);
	assert_ptr_equal(connect_to(client, address).b->node, empty);
	assert_ptr_equal(connect_to(client, address).b->node, empty);
	await_closed(dial(client, address), RDMSG_REASON_PEER_FULL);
}

CASE(fair_batch_is_delivered_from_an_empty_pool)
{
	struct pair pair = connect_new_nodes("min_window=16,window=16");
	struct test_node *server = pair.b->node;

	server->deaf = server->hoarding = true;
	pair.a->traffic =
		(struct test_traffic){.count = 8, .min_length = 8, .max_length = 8, .burst = 8};
	await(test_node_counter(pair.a->node, "tx_coalesced") == 8);
	linger();
	hoard_pool(server, server->rx_pool, 0);
	server->deaf = false;
	await(pair.b->received == 8);
	test_node_release_hoard(server);
	finish_both(pair);
}
NEEDS_QUEUES(fair_batch_is_delivered_from_an_empty_pool)

CASE(fair_discarded_messages_are_no_clean_close)
{
	struct pair pair = connect_new_nodes(NULL);

	test_link_finish(pair.a);
	await(pair.b->finished.type != 0);
	test_link_pause(pair.a, true);
	queue_messages(pair.b, 3, 10, 10);
	await(pair.b->sent == 3);
	test_link_finish(pair.b);
	linger();
	test_link_abort(pair.b);
	await(query(pair.a).state == RDMSG_CONN_CLOSING &&
	      test_node_counter(pair.a->node, "qps") == 0);
	test_link_abort(pair.a);
	await_closed(pair.a, RDMSG_REASON_DISCONNECTED);
}

CASE(fair_slow_poller_gets_what_the_disconnect_overtook)
{
	/* A frozen roce worker acknowledges nothing, so all must fit in the first window. */
	const char *keys = device_is_roce() ? "min_window=16,window=16,congestion=off"
					    : "min_window=16,window=16";
	/* Likewise a closed socket may lose what the peer's kernel had no room for. */
	bool is_stream = strncmp(given_spec, "tcp", strlen("tcp")) == 0 || device_encrypts_queues();
	uint32_t length = is_stream ? 2000 : 16000;
	struct test_node *client = add_node(.spec = keys, .data_room = 16384);
	struct test_node *server = add_node(.spec = keys, .data_room = 16384);
	struct pair pair = connect_to(client, listen_on(server));

	server->frozen = true;
	queue_messages(pair.a, 14, length, length);
	if (device_is_roce()) /* random chains could use up send_budget, too */
		pair.a->traffic.shape = TEST_SHAPE_PLAIN;
	await(pair.a->sent == 14 && (device_is_roce() || query(pair.a).tx_mbufs == 0));
	linger();
	test_node_destroy_worker(client);
	usleep(50000);
	server->frozen = false;
	for (uint64_t since = test_now_ns(); pair.b->closed.type == 0; usleep(2000))
		step_or_fail(since, "the close", __FILE__, __LINE__);
	assert_int_equal(pair.b->received, 14);
}
