/* SPDX-License-Identifier: BSD-3-Clause */
/* Pausing in the middle of a burst, which gives the rest of that connection's messages back. */
#include "engine/fixture.h"

#define MAX_TAKEN 32

/* The server is deaf, so these gather there. */
static void
send_unheard(struct pair pair, unsigned int count, uint32_t length)
{
	queue_messages(pair.a, count, length, length);
	await(pair.a->traffic.count == 0);
	linger();
}

static unsigned int
take(struct test_node *node, struct rte_mbuf **msgs, unsigned int count)
{
	unsigned int taken = 0;

	await((taken += rdmsg_rx_burst(node->worker, msgs + taken, count - taken)) == count);
	return taken;
}

static void
consume(struct test_node *node, struct rte_mbuf **msgs, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++)
		test_link_record_message(node, msgs[i]);
	rte_pktmbuf_free_bulk(msgs, count);
}

/* The node checks each message's bytes and order, and at the end the counts of both ends. */
static void
pause_at_each_place(uint32_t length)
{
	struct test_node *client = add_node(.spec = "min_window=32");
	struct test_node *server = add_node(.spec = "min_window=32");
	const char *address = listen_on(server);
	struct pair pairs[] = {connect_to(client, address), connect_to(client, address)};
	const unsigned int each = 3;

	for (unsigned int place = 0; place < 2 * each; place++) {
		struct rte_mbuf *msgs[MAX_TAKEN];
		struct test_link *paused, *other;
		unsigned int count, kept;
		uint64_t received;

		server->deaf = true;
		send_unheard(pairs[0], each, length);
		send_unheard(pairs[1], each, length);
		count = take(server, msgs, 2 * each);
		consume(server, msgs, place);
		paused = pairs[rdmsg_mbuf_conn(msgs[place]) == pairs[1].b->conn].b;
		other = pairs[paused == pairs[0].b].b;
		kept = rdmsg_pause_at(server->worker, msgs + place, count - place);
		paused->paused = true;
		consume(server, msgs + place, kept);
		assert_int_equal(other->received, (place + 1) * each);
		assert_int_equal(query(paused).received, (place + 1) * each);
		assert_true(paused->received < (place + 1) * each);

		received = paused->received;
		server->deaf = false;
		linger();
		assert_int_equal(paused->received, received);
		assert_string_equal(rdmsg_stall_name(query(paused).stall), "pause");
		test_link_pause(paused, false);
		await(paused->received == other->received);
	}
	finish_both(pairs[0]);
	finish_both(pairs[1]);
}

CASE(pause_at_gives_back_messages_that_shared_a_send)
{
	pause_at_each_place(8);
}

CASE(pause_at_gives_back_chains)
{
	pause_at_each_place(5000);
}

/* Returns a connection that has been given back its last three messages. */
static struct pair
give_back_the_last(uint32_t length)
{
	struct pair pair = connect_new_nodes("min_window=32");
	struct rte_mbuf *msgs[MAX_TAKEN];

	pair.b->node->deaf = true;
	send_unheard(pair, 3, length);
	test_link_finish(pair.a);
	linger();
	assert_int_equal(rdmsg_pause_at(pair.b->node->worker, msgs, take(pair.b->node, msgs, 3)),
			 0);
	pair.b->paused = true;
	pair.b->node->deaf = false;
	linger();
	return pair;
}

CASE(pause_at_holds_finished_behind_what_was_given_back)
{
	struct pair pair = give_back_the_last(1000);

	assert_int_equal(pair.b->finished.type, 0);
	assert_int_equal(pair.b->received, 0);
	await(test_node_counter(pair.b->node, "rx_held") == 3);
	test_link_pause(pair.b, false);
	await(test_node_counter(pair.b->node, "rx_held") == 0);
	finish_both(pair);
	assert_int_equal(pair.b->received, 3);
}

/* The audit finds any mbuf that is not freed. */
CASE(pause_at_and_then_abort_frees_what_was_given_back)
{
	struct pair pair = give_back_the_last(5000);

	/* They stay counted as received. */
	pair.b->received = 3;
	pair.b->received_bytes = pair.a->sent_bytes;
	test_link_abort(pair.b);
	await_closed(pair.b, RDMSG_REASON_ABORTED);
	await_closed(pair.a, RDMSG_REASON_DISCONNECTED);
	assert_int_equal(test_node_counter(pair.b->node, "rx_discarded"), 3);
}
