/* SPDX-License-Identifier: BSD-3-Clause */
/* Polling follows the active connections: cooling, the doorbell, the sweep, and many idle ones. */
#include <stdio.h>
#include <sys/resource.h>

#include "fixture.h"
#include "msg/worker/worker.h"

#define MANY 10000

static uint32_t
hot_count(const struct test_node *node)
{
	return shm_group_of(node->worker->group)->hot_count;
}

static void
cool_down(struct test_node *node)
{
	for (unsigned int i = 0; i < MANY && hot_count(node) > 0; i++) {
		test_clock_ns += 10 * RDMSG_MILLISECOND;
		test_node_step(node);
	}
	assert_int_equal(hot_count(node), 0);
}

/* The clock stands still, so the sweep cannot help. */
static void
carry_in_one_poll(struct pair pair, uint32_t length)
{
	send_one(pair.a, length);
	test_node_step(pair.b->node);
	assert_int_equal(pair.b->received, pair.a->sent);
}

CASE(only_a_cold_connection_needs_the_doorbell)
{
	struct pair pair = connect_new_nodes(NULL);

	cool_down(pair.b->node);
	for (unsigned int i = 0; i < 10; i++)
		carry_in_one_poll(pair, 8);
	assert_int_equal(counted(pair.a, "shm_bells"), 1);
	assert_int_equal(counted(pair.b, "shm_wakes"), 1);
	assert_int_equal(counted(pair.a, "shm_queued"), 0);
}

CASE(a_cold_sender_is_rung_when_there_is_room)
{
	struct pair pair = connect_new_nodes("window=1");

	send_one(pair.a, 8);
	send_one(pair.a, 8);
	cool_down(pair.a->node);
	test_node_step(pair.b->node);
	test_node_step(pair.b->node); /* tells what was taken */
	test_node_step(pair.a->node);
	test_node_step(pair.b->node);
	assert_int_equal(pair.b->received, 2);
	assert_int_equal(counted(pair.a, "shm_wakes"), 1);
}

CASE(a_sender_stops_waiting_whoever_saw_the_news)
{
	struct pair pair = connect_new_nodes("resume=on");

	carry_in_one_poll(pair, 8);
	assert_int_equal(query(pair.a).delivered, 0);
	test_node_step(pair.b->node);
	assert_int_equal(query(pair.a).delivered, 1);
	test_clock_ns += RDMSG_SECOND;
	run_a_while();
	assert_false(shm_of(pair.a)->polling.waits);
}

CASE(the_sweep_makes_up_for_a_wiped_doorbell)
{
	struct pair pair = connect_new_nodes(NULL);

	cool_down(pair.b->node);
	send_one(pair.a, 8);
	memset(shm_of(pair.a)->peer_bell, 0, sizeof(struct shm_bell));
	await(pair.b->received == 1);
	assert_int_equal(counted(pair.b, "shm_swept"), 1);
}

CASE(a_scribbled_doorbell_wakes_nobody)
{
	struct pair pair = connect_new_nodes(NULL);

	cool_down(pair.b->node);
	memset(shm_of(pair.a)->peer_bell, 0xff, sizeof(struct shm_bell));
	test_node_step(pair.b->node);
	assert_int_equal(hot_count(pair.b->node), 0);
	exchange(pair);
}

static void
keep_others_hot(const struct test_link *link)
{
	const struct test_link *other;

	TAILQ_FOREACH(other, &link->node->open_links, in_open)
		if (other != link)
			shm_warm(shm_of(other));
}

CASE(a_connection_that_is_woken_soon_stays_hot_for_longer)
{
	struct pair pair = connect_new_nodes(NULL);

	for (unsigned int i = 0; i < 5; i++)
		redial(pair);
	cool_down(pair.b->node);
	test_clock_ns += RDMSG_SECOND;
	for (unsigned int round = 0; round < 2; round++) {
		carry_in_one_poll(pair, 8);
		for (unsigned int i = 0; i < 10; i++) {
			test_clock_ns += 100 * RDMSG_MICROSECOND;
			test_node_step(pair.b->node);
			keep_others_hot(pair.b);
		}
		assert_int_equal(shm_of(pair.b)->polling.heat == SHM_HEAT_HOT, round == 1);
	}
}

static void
assert_only_first_page_used(const struct test_link *link)
{
	assert_zeros((const uint8_t *)shm_of(link)->out.ring + SHM_PAGE, (size_t)4 * SHM_PAGE);
}

CASE(light_traffic_stays_in_the_first_page)
{
	struct pair pair = connect_new_nodes(NULL);

	for (unsigned int i = 0; i < 200; i++) {
		cool_down(pair.b->node);
		carry_in_one_poll(pair, i % 17);
	}
	assert_only_first_page_used(pair.a);
}

CASE(a_crowd_of_hot_connections_is_served_from_the_first_pages)
{
	struct test_node *node = add_node();
	const char *address = listen_on(node);
	struct pair pair;

	for (unsigned int i = 0; i < 50; i++)
		pair = connect_to(node, address);
	keep_others_hot(pair.a);
	for (unsigned int i = 0; i < 100; i++) {
		send_one(pair.a, 200);
		for (unsigned int polls = 0; pair.b->received == i; polls++) {
			assert_in_range(polls, 0, node->open_count);
			test_node_step(node);
		}
	}
	assert_only_first_page_used(pair.a);
}

/* The sender's ends are cold, since nothing comes back. */
CASE(a_connection_beside_busy_ones_is_sent_to_in_the_first_pages)
{
	struct pair pair = connect_new_nodes("ring=64k"), busy = redial(pair);

	for (unsigned int i = 0; i < 40; i++) {
		carry(pair, 200);
		carry(busy, 64 * KIB);
	}
	assert_only_first_page_used(pair.a);
}

/* With no links, since the kit's books are too slow for so many. */
static void
connect_to_self(struct test_node *node, const char *address, rdmsg_conn_t conns[2])
{
	struct rdmsg_event event;

	assert_int_equal(rdmsg_connect(node->worker, address, NULL, &conns[0]), 0);
	for (unsigned int connected = 0, polls = 0; connected < 2; polls++) {
		assert_in_range(polls, 0, 1000);
		rdmsg_control_step(node->engine);
		if (rdmsg_poll(node->worker, &event, 1, 0) == 0)
			continue;
		if (event.type == RDMSG_EVENT_REQUEST) {
			conns[1] = event.conn;
			assert_int_equal(rdmsg_accept(node->worker, event.conn, NULL), 0);
		} else {
			assert_int_equal(event.type, RDMSG_EVENT_CONNECTED);
			connected++;
		}
	}
}

CASE(one_worker_talks_to_itself_on_ten_thousand_connections)
{
	static rdmsg_conn_t conns[MANY];
	struct test_node *node = add_node(.spec = "max_conns=10000,tx_cap=1,keepalive=3600s");
	const char *address = listen_on(node);
	unsigned int descriptors = test_open_descriptors();
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	if (limit.rlim_max < MANY + 100) {
		printf("The hard limit on descriptors is too low for %d connections.\n", MANY);
		skip();
	}
	for (unsigned int i = 0; i < MANY; i += 2)
		connect_to_self(node, address, &conns[i]);
	assert_int_equal(test_open_descriptors(), descriptors + MANY);
	assert_int_equal(count_mappings("rdmsg-bells"), 2); /* as its own, and as a peer's */

	node->deaf = true;
	for (unsigned int i = 0; i < MANY; i++) {
		struct rte_mbuf *msg = test_message_make(&node->source, i, 8, TEST_SHAPE_PLAIN);

		/* Not each time, since the time that it takes has all of them visited. */
		if (i % 16 == 0)
			cool_down(node);
		assert_int_equal(rdmsg_tx_burst(node->worker, conns[i], &msg, 1), 1);
		test_node_step(node);
		assert_int_equal(rdmsg_rx_burst(node->worker, &msg, 1), 1);
		assert_int_equal(rdmsg_mbuf_conn(msg), conns[i ^ 1]);
		assert_int_equal(hot_count(node), i % 16 + 1);
		rte_pktmbuf_free(msg);
	}
	test_node_destroy_worker(node);
}
