/* SPDX-License-Identifier: BSD-3-Clause */
/* While the receive pool has room, no connection waits for another. Once it has none, that shows.
 */
#include <stdio.h>

#include "msg/core/worker.h"
#include "sim/relay.h"
#include "sim/setting.h"

#define MAX_PAIRS 48
#define PROMPT_MS 100 /* ample for any message here, and far below every timeout */
#define ROUNDS 4

static struct pair pairs[MAX_PAIRS];

/* Connects a client to a server that has room for this many messages, and returns the server. */
static struct test_node *
connect_pairs(const struct setting *setting, unsigned int count, unsigned int room)
{
	struct test_node *client = add_node_with_room(setting, count, 0);
	struct test_node *server = add_node_with_room(setting, count, room);
	const char *address = listen_on(server);

	for (unsigned int i = 0; i < count; i++)
		pairs[i] = connect_to(client, address);
	return server;
}

static void
finish_pairs(unsigned int count)
{
	for (unsigned int i = 0; i < count; i++) {
		test_link_pause(pairs[i].b, false);
		finish_both(pairs[i]);
	}
}

static void
step_flows(void *flows)
{
	for (struct flow *flow = flows; flow->count > 0; flow++)
		flow_step(flow, NULL);
}

/* Each of `count` clients sends short headers and bodies of `length`, on connections of its own. */
static void
relay(void **state)
{
	const struct setting *setting = *state;
	unsigned int count = setting->count;
	struct test_node *client = add_node_with_room(setting, count, 0);
	struct test_node *proxy = add_node_with_room(setting, 2 * count, 2 * count);
	struct test_node *server = add_node_with_room(setting, count, count);
	const char *front = listen_on(proxy), *back = listen_on(server);
	static struct flow flows[MAX_PAIRS + 1];

	memset(flows, 0, sizeof(flows));
	for (struct flow *flow = flows; flow < flows + count; flow++) {
		*flow = (struct flow){
			.leg_count = 2,
			.count = 2 * ROUNDS,
			.shape = TEST_SHAPE_EXTERNAL,
			.think_ns = 20 * RDMSG_MILLISECOND,
		};
		flow->legs[0] = connect_to(client, front);
		flow->legs[1] = connect_to(proxy, back);
		for (unsigned int i = 0; i < flow->count; i++)
			flow->lengths[i] = i % 2 == 0 ? 64 : setting->length;
	}
	world_watch(step_flows, flows);
	for (struct flow *flow = flows; flow < flows + count; flow++)
		await_messages_within(flow->legs[0].a, flow->count, 4000);
	world_watch(NULL, NULL);
	assert_int_equal(world_log_count("has no room"), 0);
}

CASE_ON_EACH_TRANSPORT(room_lets_a_proxy_relay_64k, relay, 8, 64 * KIB,
		       "max_message=64k,window=8,tx_cap=1")
CASE_ON_EACH_TRANSPORT(room_lets_a_proxy_relay_for_many, relay, MAX_PAIRS, 40000,
		       "max_message=40k,window=8,tx_cap=1")
CASE_ON_EACH_TRANSPORT(room_lets_a_proxy_relay_1m, relay, 8, MIB,
		       "max_message=1m,window=64,tx_cap=1")

/* The server lets a message in on each of `count` connections, and then pauses them. */
static void
pass_paused(const struct setting *setting, struct test_node *server)
{
	unsigned int count = setting->count;

	server->deaf = true;
	for (unsigned int i = 0; i < count; i++)
		queue_external(pairs[i].a, 1, setting->length);
	run_for_ms(PROMPT_MS);
	for (unsigned int i = 0; i < count; i++)
		test_link_pause(pairs[i].b, true);
	server->deaf = false;
	queue_external(pairs[count].a, 3, setting->length);
	await_messages_within(pairs[count].b, 3, PROMPT_MS);
	finish_pairs(count + 1);
}

static void
pass_paused_messages(void **state)
{
	const struct setting *setting = *state;

	pass_paused(setting, connect_pairs(setting, setting->count + 1, setting->count + 1));
}

CASE_ON_EACH_TRANSPORT(room_passes_2_paused_messages, pass_paused_messages, 2, 2 * MIB,
		       "max_message=2m")
CASE_ON_EACH_TRANSPORT(room_passes_40_paused_messages, pass_paused_messages, 40, 100000,
		       "max_message=256k")

/* Each of `count` processes stops once it has begun a longest message. */
static void
pass_stopped_senders(void **state)
{
	const struct setting *setting = *state;
	unsigned int count = setting->count;
	const char *address = listen_on(add_node_with_room(setting, count + 1, count + 1));

	for (unsigned int i = 0; i <= count; i++)
		pairs[i] = connect_to(add_node_with_room(setting, 1, 0), address);
	for (unsigned int i = 0; i < count; i++) {
		queue_external(pairs[i].a, 1, setting->length);
		await(test_node_counter(pairs[i].a->node, "tx_sends") > 0 ||
		      query(pairs[i].a).stall_ns > PROMPT_MS * RDMSG_MILLISECOND);
		world_freeze(pairs[i].a->node, true);
	}
	queue_external(pairs[count].a, 1, setting->length / 4);
	await_messages_within(pairs[count].b, 1, PROMPT_MS);
	for (unsigned int i = 0; i < count; i++)
		assert_int_equal(pairs[i].b->received, 0);
	world_calm();
	finish_pairs(count + 1);
}

CASE_ON_EACH_TRANSPORT(room_passes_2_stopped_senders, pass_stopped_senders, 2, 4 * MIB,
		       "max_message=4m")
CASE_ON_EACH_TRANSPORT(room_passes_5_stopped_senders, pass_stopped_senders, 5, MIB,
		       "max_message=1m,window=64")

/* Short messages pass a longest one that waits. Their progress must not hide `count` stopped ones.
 */
static void
pass_stopped_senders_beside_a_busy_one(void **state)
{
	const struct setting *setting = *state;
	unsigned int count = setting->count;
	struct test_node *server = add_node(.spec = setting_spec(setting, 16), .spare_mbufs = 8192);
	const char *address = listen_on(server);
	struct pair *busy = &pairs[count], *waiter = &pairs[count + 1];

	for (unsigned int i = 0; i < count + 2; i++)
		pairs[i] = connect_to(add_node_with_room(setting, 1, 0), address);
	for (unsigned int i = 0; i < count; i++) {
		queue_external(pairs[i].a, 1, setting->length);
		await(server->worker->ctx.rx.claimed > i * setting->length / PAYLOAD);
		world_freeze(pairs[i].a->node, true);
	}
	queue_external(busy->a, UINT32_MAX, 100 * KIB);
	queue_external(waiter->a, 1, 4 * MIB);
	await_messages_within(waiter->b, 1, PROMPT_MS);
	assert_in_range(busy->b->received, 2, UINT32_MAX);
	busy->a->traffic.count = 0;
	world_calm();
	finish_pairs(count + 2);
}

CASE_ON_EACH_TRANSPORT(room_passes_a_stopped_sender_beside_a_busy_one,
		       pass_stopped_senders_beside_a_busy_one, 1, 4 * MIB,
		       "max_message=4m,window=150")
CASE_ON_EACH_TRANSPORT(room_passes_3_stopped_senders_beside_a_busy_one,
		       pass_stopped_senders_beside_a_busy_one, 3, 400 * KIB,
		       "max_message=4m,window=150")

/* The pool is planned for it, so it need not even be found stalled first. */
static void
pass_a_slow_sender_at_once(void **state)
{
	const struct setting *setting = *state;
	const char *address =
		listen_on(add_node(.spec = setting_spec(setting, 2), .stalled_conns = 1));

	for (unsigned int i = 0; i < 2; i++)
		pairs[i] = connect_to(add_node_with_room(setting, 1, 0), address);
	queue_external(pairs[0].a, 1, setting->length);
	await(pairs[0].b->node->worker->ctx.rx.claimed > 0);
	world_freeze(pairs[0].a->node, true);
	queue_external(pairs[1].a, 1, setting->length);
	await_messages_within(pairs[1].b, 1, PROMPT_MS);
	assert_int_equal(test_node_counter(pairs[1].b->node, "stalls_pool"), 0);
	world_calm();
	finish_pairs(2);
}

CASE_ON_EACH_TRANSPORT(room_that_was_planned_is_given_at_once, pass_a_slow_sender_at_once, 0,
		       4 * MIB, "max_message=4m")

/* The peer aborts within a long message, for which the pool has no room. */
static void
close_within_a_message(void **state)
{
	const struct setting *setting = *state;
	struct test_node *server = connect_pairs(setting, 1, 0);

	drain_pool(server, 100);
	queue_external(pairs[0].a, 1, setting->length);
	run_for_ms(PROMPT_MS);
	test_link_abort(pairs[0].a);
	await_closed(pairs[0].b, RDMSG_REASON_DISCONNECTED);
	test_node_release_hoard(server);
}

CASE_ON_EACH_TRANSPORT(room_is_not_needed_to_close, close_within_a_message, 0, MIB,
		       "max_message=1m")

/* The pool is planned for `count` connections that sit on a longest message, and no more. */
static void
plan_for_stalled_conns(void **state)
{
	const struct setting *setting = *state;
	unsigned int count = setting->count, fragments = (setting->length - 1) / PAYLOAD + 1;
	struct test_node *client = add_node_with_room(setting, count + 1, 0);
	struct test_node *server =
		add_node(.spec = setting_spec(setting, count + 1), .stalled_conns = count);
	const char *address = listen_on(server);

	assert_in_range(server->rx_pool->size, count * fragments,
			client->rx_pool->size + 2 * count * fragments);
	for (unsigned int i = 0; i <= count; i++)
		pairs[i] = connect_to(client, address);
	pass_paused(setting, server);
}

CASE_ON_EACH_TRANSPORT(room_planned_for_1_stalled_conn, plan_for_stalled_conns, 1, 4 * MIB,
		       "max_message=4m")
CASE_ON_EACH_TRANSPORT(room_planned_for_30_stalled_conns, plan_for_stalled_conns, 30, 256 * KIB,
		       "max_message=256k,window=8")

static void
watch_room(void *arg)
{
	const struct test_node *server = pairs[0].b->node;

	assert_in_range(rte_mempool_avail_count(server->rx_pool), *(unsigned int *)arg, UINT32_MAX);
}

/* `count` peers send longest messages at once, to a program that has planned for mbufs of its own.
 */
static void
keep_the_applications_room(void **state)
{
	const struct setting *setting = *state;
	unsigned int own = 4 * (setting->length / PAYLOAD + 1);

	connect_pairs(setting, setting->count, 4);
	for (unsigned int i = 0; i < setting->count; i++)
		queue_external(pairs[i].a, 2, setting->length);
	world_watch(watch_room, &own);
	for (unsigned int i = 0; i < setting->count; i++)
		await_messages_within(pairs[i].b, 2, 4000);
	world_watch(NULL, NULL);
	finish_pairs(setting->count);
}

CASE_ON_EACH_TRANSPORT(room_of_the_application_is_left_by_an_incast, keep_the_applications_room, 6,
		       4 * MIB, "max_message=4m")

/* The pool has room for `count` messages, and one connection is offered them all. */
static void
bound_one_connection(void **state)
{
	const struct setting *setting = *state;
	struct test_node *server = connect_pairs(setting, 1, setting->count);
	unsigned int before = rte_mempool_in_use_count(server->rx_pool);

	server->deaf = true;
	queue_external(pairs[0].a, setting->count, setting->length);
	run_for_ms(PROMPT_MS);
	assert_in_range(rte_mempool_in_use_count(server->rx_pool), 0,
			before + 32 + setting->length / PAYLOAD);
	server->deaf = false;
	finish_pairs(1);
}

CASE_ON_EACH_TRANSPORT(room_for_one_is_a_window_and_a_message, bound_one_connection, 8, 256 * KIB,
		       "max_message=256k,window=32")
CASE_ON_EACH_TRANSPORT(room_for_one_does_not_grow_with_the_limit, bound_one_connection, 16,
		       256 * KIB, "max_message=2m,window=32")

/* The server takes a message, and then works on it without a poll. */
static void
receive_ahead(void **state)
{
	const struct setting *setting = *state;
	struct test_node *server = connect_pairs(setting, 1, 0);
	struct rte_mbuf *msg;

	server->deaf = true;
	queue_external(pairs[0].a, 2, setting->length);
	run_for_ms(PROMPT_MS);
	server->frozen = true;
	assert_int_equal(rdmsg_rx_burst(server->worker, &msg, 1), 1);
	assert_int_equal(test_node_counter(server, "rx_grants"), setting->count);
	test_link_record_message(server, msg);
	rte_pktmbuf_free(msg);
	server->frozen = server->deaf = false;
	finish_pairs(1);
}

CASE_ON(sim, room_for_two_lets_the_next_travel_at_once, receive_ahead, 2, MIB, "max_message=2m")
CASE_ON(sim, room_for_one_keeps_the_next_until_a_poll, receive_ahead, 1, 4 * MIB, "max_message=4m")

/* `count` busy connections are paused with their windows full, which together exceed rx_budget. */
static void
grow_beside_paused_windows(void **state)
{
	const struct setting *setting = *state;
	unsigned int count = setting->count, window = setting->length / PAYLOAD;

	connect_pairs(setting, count + 1, count + 1);
	for (unsigned int i = 0; i <= count; i++) {
		queue_external(pairs[i].a, UINT32_MAX, 1000);
		await(pairs[i].b->received > 10 * window);
		assert_in_range(query(pairs[i].b).rx_window, window / 4, window);
		test_link_pause(pairs[i].b, true);
		run_for_ms(PROMPT_MS);
		pairs[i].a->traffic.count = 0;
	}
	finish_pairs(count + 1);
}

CASE_ON(sim, room_grows_a_window_beside_4_paused, grow_beside_paused_windows, 4, 64 * PAYLOAD,
	"max_message=2k,window=64,rx_budget=128")
CASE_ON(sim, room_grows_a_window_beside_10_paused, grow_beside_paused_windows, 10, 512 * PAYLOAD,
	"max_message=2k")

static void
report_a_full_pool(void **state)
{
	const struct setting *setting = *state;
	struct test_node *server = connect_pairs(setting, 1, 0);

	drain_pool(server, setting->length / PAYLOAD / 2);
	queue_external(pairs[0].a, 1, setting->length);
	run_for_ms(800);
	assert_int_equal(pairs[0].b->received, 0);
	assert_string_equal(rdmsg_stall_name(query(pairs[0].b).stall), "pool");
	assert_int_equal(world_log_count("has no room"), 0);
	run_for_ms(700);
	assert_int_equal(world_log_level("has no room"), RTE_LOG_WARNING);
	run_for_ms(10000);
	assert_int_equal(world_log_count("has no room"), 1);
	test_node_release_hoard(server);
	await_messages_within(pairs[0].b, 1, PROMPT_MS);
	finish_pairs(1);
}

CASE_ON_EACH_TRANSPORT(room_that_is_lacking_is_reported, report_a_full_pool, 0, 2 * MIB,
		       "max_message=2m")
CASE_ON_EACH_TRANSPORT(room_that_is_lacking_for_100k_is_reported, report_a_full_pool, 0, 100000,
		       "max_message=1m,window=8")

/* The pool has room for little more than one longest message, and `count` streams want it too. */
static void
serve_the_oldest(void **state)
{
	const struct setting *setting = *state;
	unsigned int count = setting->count;
	struct test_node *server = connect_pairs(setting, count + 1, 0);

	drain_pool(server, setting->length / PAYLOAD + 8 * (count + 1));
	for (unsigned int i = 0; i < count; i++)
		queue_external(pairs[i].a, UINT32_MAX, setting->length / (3 + i));
	await(pairs[count - 1].b->received > 2);
	queue_external(pairs[count].a, 1, setting->length);
	await(pairs[count].b->received == 1 || pairs[0].b->received == 100);
	assert_int_equal(pairs[count].b->received, 1);
	for (unsigned int i = 0; i < count; i++)
		pairs[i].a->traffic.count = 0;
	finish_pairs(count + 1);
}

CASE_ON_EACH_TRANSPORT(room_goes_to_the_oldest_of_4, serve_the_oldest, 3, MIB,
		       "max_message=1m,window=4,tx_cap=8")
CASE_ON_EACH_TRANSPORT(room_goes_to_the_oldest_of_9, serve_the_oldest, 8, 512 * KIB,
		       "max_message=512k,window=4,tx_cap=8")

/* A pool of `count` mbufs cannot hold a message of `length`, which is the limit asked for. */
static void
warn_of_a_lower_limit(void **state)
{
	const struct setting *setting = *state;
	struct test_node *planned = add_node_with_room(setting, 64, 0), *small;
	struct rdmsg_pool_plan plan = {.size = sizeof(plan), .workers = 1};
	char needed[16];

	assert_int_equal(world_log_count(""), 0);
	small = add_node(.spec = setting_spec(setting, 64), .rx_mbufs = setting->count);
	assert_in_range(query(connect_to(small, listen_on(planned)).a).max_message, 1,
			setting->length - 1);
	snprintf(needed, sizeof(needed), "%d", rdmsg_mbufs_needed(small->engine, &plan));
	assert_int_equal(world_log_level(needed), RTE_LOG_WARNING);
}

CASE_ON_EACH_TRANSPORT(room_for_less_than_16m_is_warned_of, warn_of_a_lower_limit, 8191, 16 * MIB)
CASE_ON_EACH_TRANSPORT(room_for_less_than_4m_is_warned_of, warn_of_a_lower_limit, 2047, 4 * MIB,
		       "max_message=4m")

/* At default options, a plan for `count` sending connections has `length` bytes of data at most. */
static void
plan_modestly(void **state)
{
	const struct setting *setting = *state;
	struct rdmsg_pool_plan plan = {
		.size = sizeof(plan), .workers = 1, .tx_conns = setting->count};
	const struct test_node *node =
		add_node(.spec = setting_spec(setting, 1024), .rx_mbufs = 8191);

	assert_in_range(rdmsg_mbufs_needed(node->engine, &plan), 1, setting->length / PAYLOAD);
}

CASE_ON_EACH_TRANSPORT(room_planned_by_default_is_modest, plan_modestly, 0, 40 * MIB)
CASE_ON_EACH_TRANSPORT(room_planned_for_16_senders_is_modest, plan_modestly, 16, 128 * MIB)
CASE_ON_EACH_TRANSPORT(room_planned_for_1024_senders_is_modest, plan_modestly, 1024, 1024 * MIB)
