/* SPDX-License-Identifier: BSD-3-Clause */
/* Slow is not dead: no timer closes a connection whose peer answers, and a long wait is logged. */
#include "kit/sockets.h"
#include "msg/core/worker.h"
#include "rc/rc.h"
#include "sim/setting.h"

#define TIMEOUT_MS 5000 /* the default */
#define MAX_CONNS 64

/* One end polls only every `count` milliseconds. */
static void
send_between_seldom_polls(const struct setting *setting, bool sender_is_slow)
{
	struct test_node *sender = add_node_with_room(setting, 1, 0);
	struct pair pair = connect_to(sender, listen_on(add_node_with_room(setting, 1, 0)));

	poll_seldom(sender_is_slow ? pair.a->node : pair.b->node, setting->count);
	queue_external(pair.a, 1, setting->length);
	run_for_ms(3 * TIMEOUT_MS);
	assert_open(pair.a);
	assert_open(pair.b);
	assert_int_equal(world_log_count("has waited"), 0);
	world_watch(NULL, NULL);
	world_calm();
	finish_both(pair);
	assert_int_equal(pair.b->received, 1);
}

static void
slow_sender(void **state)
{
	send_between_seldom_polls(*state, true);
}

static void
slow_receiver(void **state)
{
	send_between_seldom_polls(*state, false);
}

CASE_ON_EACH_TRANSPORT(slow_sender_polls_every_250ms, slow_sender, 250, 16 * MIB)
CASE_ON_EACH_TRANSPORT(slow_sender_polls_every_2s, slow_sender, 2000, 4 * MIB, "max_message=4m")
CASE_ON_EACH_TRANSPORT(slow_receiver_polls_every_250ms, slow_receiver, 250, 16 * MIB)
CASE_ON_EACH_TRANSPORT(slow_receiver_polls_every_1s, slow_receiver, 1000, 4 * MIB, "max_message=4m")

/* Each of `length` idle connections needs its heartbeats from an end that polls seldom. */
static void
keep_many_alive(void **state)
{
	const struct setting *setting = *state;
	struct test_node *slow = add_node_with_room(setting, setting->length, 0);
	const char *address = listen_on(add_node_with_room(setting, setting->length, 0));
	static struct pair pairs[256];

	for (unsigned int i = 0; i < setting->length; i++)
		pairs[i] = connect_to(slow, address);
	poll_seldom(slow, setting->count);
	run_for_ms(3 * TIMEOUT_MS);
	world_watch(NULL, NULL);
	world_calm();
	for (unsigned int i = 0; i < setting->length; i++)
		finish_both(pairs[i]);
}

CASE_ON_EACH_TRANSPORT(slow_poller_keeps_256_alive, keep_many_alive, 1300, 256, "max_message=4k")
CASE_ON(roce, slow_poller_keeps_100_alive, keep_many_alive, 800, 100, "max_message=4k")

/* The quiet connection's heartbeats are in the same queue as the busy ones' many messages. */
static void
lag_behind_busy_conns(void **state)
{
	const struct setting *setting = *state;
	struct test_node *sender = add_node_with_room(setting, 5, 0);
	const char *address = listen_on(add_node_with_room(setting, 5, 0));
	struct pair pairs[5];

	for (unsigned int i = 0; i < RTE_DIM(pairs); i++)
		pairs[i] = connect_to(sender, address);
	poll_seldom(pairs[0].b->node, setting->count);
	for (unsigned int i = 1; i < RTE_DIM(pairs); i++)
		queue_messages(pairs[i].a, 500, setting->length, setting->length);
	run_for_ms(3 * TIMEOUT_MS);
	world_watch(NULL, NULL);
	world_calm();
	for (unsigned int i = 0; i < RTE_DIM(pairs); i++)
		finish_both(pairs[i]);
}

CASE_ON_EACH_TRANSPORT(slow_receiver_does_not_blame_its_backlog_on_a_peer, lag_behind_busy_conns,
		       250, 300, "min_window=250,max_message=4k")

/* The sender never polls, so it has no heartbeat. */
static void
send_without_polling(void **state)
{
	const struct setting *setting = *state;
	struct pair pair = connect_new_nodes(setting_spec(setting, 1));

	/* An empty socket takes a short message whole, and only a poll would send the rest. */
	test_sockets_cut(0);
	run_for_ms(1);
	pair.a->node->frozen = true;
	for (unsigned int i = 0; i < setting->count; i++) {
		queue_messages(pair.a, 1, setting->length, setting->length);
		test_link_act(pair.a);
		run_for_ms(TIMEOUT_MS / 4);
	}
	assert_int_equal(pair.b->received, setting->count);
	assert_open(pair.b);
	world_calm();
	finish_both(pair);
}

CASE_ON_EACH_TRANSPORT(slow_sender_is_heard_in_its_messages, send_without_polling, 7, 8,
		       "min_window=16,max_message=4k")

/* What it sent before it stopped is taken slowly, which says nothing of the sender. */
static void
take_from_a_stopped_sender(void **state)
{
	const struct setting *setting = *state;
	struct pair pair = connect_new_nodes(setting_spec(setting, 1));
	struct test_node *server = pair.b->node;
	struct rte_mbuf *msg;

	server->deaf = true;
	queue_messages(pair.a, setting->count, setting->length, setting->length);
	run_for_ms(10);
	world_freeze(pair.a->node, true);
	for (unsigned int i = 0; i < 10; i++) {
		assert_int_equal(rdmsg_rx_burst(server->worker, &msg, 1), 1);
		test_link_record_message(server, msg);
		rte_pktmbuf_free(msg);
		run_for_ms(TIMEOUT_MS / 10);
	}
	assert_int_equal(query(pair.b).state, RDMSG_CONN_CLOSING);
	run_for_ms(100);
	assert_int_equal(world_log_count("failed (timeout)"), 1);
	server->deaf = false;
	await_closed(pair.b, RDMSG_REASON_TIMEOUT);
	assert_int_equal(pair.b->received, setting->count);
	assert_int_equal(world_log_count("failed (timeout)"), 1);
	world_calm();
	await_closed(pair.a, RDMSG_REASON_DISCONNECTED);
}

CASE_ON_EACH_TRANSPORT(slow_receiver_finds_a_stopped_sender_in_time, take_from_a_stopped_sender, 16,
		       1000, "min_window=16,max_message=4k")

/* The message is in segments of `count` bytes, in a pool that is not registered. */
static void
copy_with_a_dry_pool(void **state)
{
	const struct setting *setting = *state;
	struct test_node *holder = add_node(.spec = setting_spec(setting, 1),
					    .source_room = RTE_PKTMBUF_HEADROOM + setting->count,
					    .source_mbufs = setting->length / setting->count + 1);
	struct pair pair = connect_to(holder, listen_on(add_node_with_room(setting, 1, 0)));

	drain_pool(holder, 0);
	queue_messages(pair.a, 1, setting->length, setting->length);
	pair.a->traffic.shape = TEST_SHAPE_STRAY;
	await_messages_within(pair.b, 1, 2 * TIMEOUT_MS);
	test_node_release_hoard(holder);
	finish_both(pair);
}

CASE_ON_EACH_TRANSPORT(slow_holder_of_its_pool_sends_1m, copy_with_a_dry_pool, 100, MIB,
		       "max_message=1m")
CASE_ON_EACH_TRANSPORT(slow_holder_of_its_pool_sends_5000, copy_with_a_dry_pool, 64, 5000,
		       "max_message=1m")
CASE_ON_EACH_TRANSPORT(slow_holder_of_its_pool_sends_1000, copy_with_a_dry_pool, 1000, 1000,
		       "max_message=1m")

static void
hold_the_pool_for_long(void **state)
{
	const struct setting *setting = *state;
	struct pair pair = connect_new_nodes(setting_spec(setting, 1));

	pair.b->node->hoarding = true;
	drain_pool(pair.b->node, 2 * setting->length / PAYLOAD + 1);
	queue_external(pair.a, setting->count, setting->length);
	run_for_ms(3 * TIMEOUT_MS);
	assert_in_range(pair.b->received, 1, setting->count - 1);
	test_node_release_hoard(pair.b->node);
	finish_both(pair);
	assert_int_equal(pair.b->received, setting->count);
}

CASE_ON_EACH_TRANSPORT(slow_holder_of_its_pool_loses_no_short_message, hold_the_pool_for_long, 2000,
		       1000, "max_message=1m")
CASE_ON_EACH_TRANSPORT(slow_holder_of_its_pool_loses_no_long_message, hold_the_pool_for_long, 20,
		       300000, "max_message=1m")

/* In a ring of `count` nodes, each has paused its input because its output is full. */
static void
stall_in_a_cycle(void **state)
{
	const struct setting *setting = *state;
	unsigned int count = setting->count;
	struct pair ring[MAX_CONNS];

	for (unsigned int i = 0; i < count; i++)
		add_node_with_room(setting, 2, 0);
	for (unsigned int i = 0; i < count; i++) {
		ring[i] = connect_to(scenario_nodes[i], listen_on(scenario_nodes[(i + 1) % count]));
		test_link_pause(ring[i].b, true);
	}
	for (unsigned int i = 0; i < count; i++)
		queue_external(ring[i].a, UINT32_MAX, setting->length);
	run_for_ms(4500);
	assert_int_equal(world_log_count("has waited"), 0);
	run_for_ms(1500);
	assert_int_equal(world_log_level("has waited"), RTE_LOG_NOTICE);
	run_for_ms(3 * TIMEOUT_MS);
	assert_int_equal(world_log_count("has waited"), count);
	assert_int_equal(world_log_count("circle"), count);
	for (unsigned int i = 0; i < count; i++) {
		ring[i].a->traffic.count = 0;
		test_link_pause(ring[i].b, false);
		finish_both(ring[i]);
	}
}

CASE_ON_EACH_TRANSPORT(slow_cycle_of_3_is_logged, stall_in_a_cycle, 3, 1000, "max_message=64k")
CASE_ON_EACH_TRANSPORT(slow_cycle_of_2_is_logged, stall_in_a_cycle, 2, MIB, "max_message=1m")

static void
stall_on_a_silent_peer(void **state)
{
	const struct setting *setting = *state;
	struct pair pair = connect_new_nodes(setting_spec(setting, 1));

	world_freeze(pair.b->node, true);
	queue_external(pair.a, UINT32_MAX, setting->length);
	run_for_ms(6000);
	assert_int_equal(world_log_count("has been silent"), 1);
	assert_int_equal(world_log_count("circle"), 0);
	pair.a->traffic.count = 0;
	world_calm();
	finish_both(pair);
}

CASE_ON_EACH_TRANSPORT(slow_peer_that_is_silent_is_logged_as_that, stall_on_a_silent_peer, 0, 1000,
		       "max_message=64k,timeout=30s")

/* Both links are slow, so what is sent queues in the NIC. With one fast, it does in the switch. */
struct slow_link {
	uint64_t near_megabits, far_megabits;
	bool writing;
	unsigned int conns;
	size_t length; /* of each one's read or write */
	bool sudden; /* it is fast at first, and the switch has a short queue */
	bool blind; /* the device does not tell of the peer's reads and writes, as a NIC does not */
};

static bool
ops_are_done(const struct pair *pairs, unsigned int count)
{
	bool done = true;

	for (unsigned int i = 0; i < count; i++) {
		assert_open(pairs[i].a);
		assert_open(pairs[i].b);
		done &= pairs[i].a->ops_done == pairs[i].a->ops_started;
	}
	return done;
}

static void
start_ops(const struct slow_link *link, const struct pair *pairs, struct rdmsg_iov piece,
	  const struct rdmsg_key *key)
{
	struct rdmsg_op op = {.iov_count = 1, .iov = &piece, .key = key};

	for (unsigned int i = 0; i < link->conns; i++) {
		assert_int_equal((link->writing ? test_link_write : test_link_read)(pairs[i].a, op),
				 0);
		piece.addr = RTE_PTR_ADD(piece.addr, link->length);
		op.offset += link->length;
	}
}

static void
set_speed(const struct test_node *node, uint64_t megabits, bool short_queue)
{
	ether_link(node->host)->megabits = megabits;
	if (short_queue)
		ether_link(node->host)->queue_bytes = 64 * KIB;
}

static void
blind(const struct test_node *node)
{
	struct rc_group *group = rc_group_of(node->worker->group);
	static struct rdmsg_queue_ops queues;

	queues = *group->queues;
	queues.qp_served = NULL;
	group->queues = &queues;
}

/* One more connection is idle, and has only its heartbeats to get through. */
static void
move_over_a_slow_link(void **state)
{
	static uint8_t near[16 * MIB], far[16 * MIB];
	const struct slow_link *link = *state;
	const char *spec = "roce,max_message=2k,max_conns=" RTE_STR(MAX_CONNS);
	struct test_node *client = add_node(.spec = spec), *server = add_node(.spec = spec);
	const char *address = listen_on(server);
	size_t total = link->conns * link->length;
	struct rdmsg_mem *near_mem;
	struct pair pairs[MAX_CONNS];
	struct rdmsg_key key;

	for (unsigned int i = 0; i <= link->conns; i++)
		pairs[i] = connect_to(client, address);
	near_mem = register_memory(client, near, total);
	key = export_memory(register_memory(server, far, total), far, total,
			    RDMSG_EXPORT_READ | RDMSG_EXPORT_WRITE);
	for (unsigned int round = link->sudden ? 3 : 1; round > 0; round--) {
		await(ops_are_done(pairs, link->conns + 1));
		test_message_fill(near, 1, total);
		test_message_fill(far, 2, total);
		start_ops(link, pairs, (struct rdmsg_iov){near_mem, near, link->length}, &key);
	}
	if (link->blind) {
		blind(server);
		/* The first began alone, with more than its share. */
		start_ops(link, pairs, (struct rdmsg_iov){near_mem, near, link->length}, &key);
		await(pairs[0].a->ops_done + 1 == pairs[0].a->ops_started);
	}
	set_speed(client, link->near_megabits, link->sudden);
	set_speed(server, link->far_megabits, link->sudden);
	await(ops_are_done(pairs, link->conns + 1));
	for (unsigned int i = 0; i <= link->conns; i++)
		finish_both(pairs[i]);
	assert_true(memcmp(near, far, total) == 0);
}

#define SLOW_LINK(name, ...) \
	static const struct slow_link name##_link = {__VA_ARGS__}; \
	CASE_WITH(name, move_over_a_slow_link, &name##_link)

SLOW_LINK(slow_link_carries_16_writes, 10, 10, true, 16, MIB)
SLOW_LINK(slow_link_carries_16_reads, 10, 10, false, 16, MIB)
SLOW_LINK(slow_link_carries_60_writes, 10, 10, true, 60, 256 * KIB)
SLOW_LINK(slow_link_beyond_the_switch_carries_writes, 10000, 10, true, 16, MIB)
SLOW_LINK(slow_link_of_1_megabit_carries_writes, 1, 1, true, 2, MIB)
SLOW_LINK(slow_link_of_1_megabit_carries_reads, 1, 1, false, 2, MIB)
SLOW_LINK(slow_link_suddenly_of_1_megabit_carries_writes, 10000, 1, true, 2, MIB, .sudden = true)
SLOW_LINK(slow_link_suddenly_of_1_megabit_carries_reads, 1, 10000, false, 2, MIB, .sudden = true)
SLOW_LINK(slow_link_suddenly_slow_carries_a_nics_writes, 10, 10, true, 16, MIB, true, true)
