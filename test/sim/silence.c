/* SPDX-License-Identifier: BSD-3-Clause */
/* A stalled peer is not a dead one: each connection's timeout, QUIET and BACK, and known deaths. */
#include "sim/setting.h"

#define QUIET_MS 3000 /* the default */
#define KEEPALIVE_MS 1000
#define HOUR_MS (3600 * 1000)

#define CASE_ON_ALL(name, function, ...) \
	CASE_ON_EACH_TRANSPORT(name, function, __VA_ARGS__) \
	CASE_ON(roce, name, function, __VA_ARGS__)

static struct test_node *
add_on(const struct setting *setting, const char *keys, uint32_t timeout_ms, uint32_t quiet_ms)
{
	struct test_node *node = add_node(.spec = test_format("%s,max_message=64k,%s",
							      setting_spec(setting, 2), keys));

	node->timeout_ms = timeout_ms;
	node->quiet_ms = quiet_ms;
	return node;
}

/* `a` is the first node's end, whichever dials. */
static struct pair
join(struct test_node *first, struct test_node *second, bool first_dials)
{
	struct pair pair = first_dials ? connect_to(first, listen_on(second))
				       : connect_to(second, listen_on(first));

	exchange(pair);
	return first_dials ? pair : (struct pair){pair.b, pair.a};
}

static void
assert_events(const struct test_link *link, unsigned int quiets, unsigned int backs)
{
	assert_int_equal(link->quiets, quiets);
	assert_int_equal(link->backs, backs);
	assert_int_equal(query(link).quiet, quiets - backs);
}

/* The connection's timeout is `count` ms, and the engine's is the default. */
static void
time_out(void **state)
{
	const struct setting *setting = *state;

	for (int dials = 0; dials < 2; dials++) {
		struct test_node *node = add_on(setting, "", setting->count, 0);
		struct pair pair = join(node, add_on(setting, "", 0, 0), dials);
		uint64_t start_ns;

		assert_int_equal(query(pair.a).timeout_ms, setting->count);
		assert_int_equal(query(pair.b).timeout_ms, 5000);
		run_for_ms(500);
		exchange(pair);
		start_ns = scenario_now_ns();
		world_freeze(pair.b->node, true);
		await_closed(pair.a, RDMSG_REASON_TIMEOUT);
		assert_in_range(ms_since(start_ns), setting->count * 3 / 4, setting->count + 5);
		assert_int_equal(pair.a->quiets, 1);
		assert_int_equal(pair.a->backs, 0);
	}
}

CASE_ON_ALL(silence_ends_at_a_shorter_timeout, time_out, 100)
CASE_ON_EACH_TRANSPORT(silence_ends_at_a_longer_timeout, time_out, 12000)
/* Longer than the engine's own would let the driver repeat packets. */
CASE_ON(roce, silence_ends_at_a_longer_timeout, time_out, 40000)

CASE(silence_limits_out_of_range_are_refused)
{
	static const struct {
		uint32_t timeout_ms, quiet_ms;
		const char *said;
	} rows[] = {
		{9, 0, "timeout_ms of 9"},	 {24 * HOUR_MS + 1, 0, "24 hours"},
		{0, 4, "quiet_ms of 4"},	 {0, 5000, "timeout of 5000 ms"},
		{100, 100, "timeout of 100 ms"},
	};
	struct test_node *client = add_node(), *server = add_node();
	const char *address = listen_on(server);
	struct test_link *request;

	server->undecided = true;
	request = await_request(dial(client, address));
	for (size_t i = 0; i < RTE_DIM(rows); i++) {
		const struct rdmsg_conn_params params = {.size = sizeof(params),
							 .timeout_ms = rows[i].timeout_ms,
							 .quiet_ms = rows[i].quiet_ms};

		assert_fails(rdmsg_connect(client->worker, address, &params, NULL), EINVAL,
			     rows[i].said);
		assert_fails(rdmsg_accept(server->worker, request->conn, &params), EINVAL,
			     rows[i].said);
	}
}

static void
start_read_and_write(struct test_link *link, const struct test_link *peer, uint8_t areas[2][MIB])
{
	const struct rdmsg_key key =
		export_memory(register_memory(peer->node, areas[0], MIB), areas[0], MIB,
			      RDMSG_EXPORT_READ | RDMSG_EXPORT_WRITE);
	const struct rdmsg_iov iov = {register_memory(link->node, areas[1], MIB), areas[1], MIB};
	const struct rdmsg_op op = {.iov_count = 1, .iov = &iov, .key = &key};

	assert_int_equal(test_link_read(link, op), 0);
	assert_int_equal(test_link_write(link, op), 0);
}

/* A worker with a short timeout of its own stops for `count` ms, with messages, reads and writes
 * each way. */
static void
stall(void **state)
{
	const struct setting *setting = *state;
	static uint8_t areas[2][2][MIB];
	struct test_node *patient = add_on(setting, "", 30000, 0);
	struct pair pair = join(patient, add_on(setting, "timeout=100ms", 0, 0), true);
	uint64_t start_ns;

	queue_messages(pair.a, 300, 1, 30000);
	queue_messages(pair.b, 300, 1, 30000);
	await(pair.a->received > 50);
	start_read_and_write(pair.a, pair.b, areas[0]);
	start_read_and_write(pair.b, pair.a, areas[1]);
	world_step();
	start_ns = scenario_now_ns();
	pair.b->node->frozen = true;
	await(pair.a->quiets > 0);
	assert_in_range(ms_since(start_ns), QUIET_MS - 100, QUIET_MS + 300);
	run_for_ms(setting->count - ms_since(start_ns));
	assert_events(pair.a, 1, 0);
	pair.b->node->frozen = false;
	run_for_ms(100);
	assert_events(pair.a, 1, 1);
	finish_both(pair);
	assert_int_equal(pair.b->quiets, 0);
	assert_counter(patient, "quiet_peers", 1);
}

CASE_ON_ALL(silence_of_a_25s_stall_loses_nothing, stall, 25000)

/* The peer's own options would have it speak once in many minutes. */
static void
stay_idle(void **state)
{
	const struct setting *setting = *state;

	for (int dials = 0; dials < 2; dials++) {
		struct test_node *node = add_on(setting, "", HOUR_MS, setting->count);
		struct pair pair =
			join(node, add_on(setting, "keepalive=1h,timeout=1h", 0, 0), dials);

		run_for_ms(2 * QUIET_MS);
		assert_int_equal(query(pair.a).quiet_ms, setting->count);
		assert_events(pair.a, 0, 0);
		assert_events(pair.b, 0, 0);
		finish_both(pair);
	}
}

CASE_ON_ALL(silence_of_an_idle_peer_is_not_quiet, stay_idle, 16)

CASE(silence_of_an_older_peer_is_judged_by_what_it_was_told)
{
	struct test_node *node = add_node();
	struct raw_peer *older = raw_open(NULL);
	struct test_link *link =
		test_link_dial(node, raw_listen(older),
			       (struct rdmsg_conn_params){.timeout_ms = 30000, .quiet_ms = 100});

	await(link->connected.type != 0);
	/* It was told 16384 ms, and may stay silent for a third of that. */
	assert_int_equal(query(link).quiet_ms, 2 * 16384 / 3);
	run_for_ms(16384 / 3 + 1000);
	assert_events(link, 0, 0);
}

/* The engine's timeout is far shorter than the gaps between its polls. */
static void
outlast_the_engines_timeout(void **state)
{
	struct test_node *node = add_on(*state, "timeout=10ms", 5000, 0);
	struct pair pair = join(node, add_on(*state, "", 0, 0), true);
	uint64_t start_ns;

	poll_seldom(node, 100);
	run_for_ms(7000);
	assert_events(pair.a, 0, 0);
	assert_events(pair.b, 0, 0);
	start_ns = scenario_now_ns();
	world_freeze(pair.b->node, true);
	await(pair.a->closed.type != 0 || query(pair.a).state == RDMSG_CONN_CLOSING);
	assert_in_range(ms_since(start_ns), 5000 - KEEPALIVE_MS - 300, 5000 + 300);
}

CASE_ON_ALL(silence_is_timed_alike_by_a_slow_poller, outlast_the_engines_timeout)

/* Both stop, so nothing waits to be read when one goes on. */
static void
be_absent(void **state)
{
	struct test_node *node = add_on(*state, "timeout=1h", 200, 0);
	struct pair pair = join(node, add_on(*state, "timeout=1h", 0, 0), true);

	world_skip(6 * RDMSG_SECOND);
	pair.b->node->frozen = true;
	run_for_ms(20);
	pair.b->node->frozen = false;
	finish_both(pair);
	assert_int_equal(pair.a->quiets + pair.b->quiets, 0);
}

CASE_ON_ALL(silence_does_not_count_a_workers_own_absence, be_absent)

static void
poll_for_no_events(void *node)
{
	rdmsg_poll(((struct test_node *)node)->worker, NULL, 0, 0);
}

/* The worker runs for so long, and the application takes no events. */
static void
run_unheeded(struct test_node *node, struct test_node *peer, unsigned int stopped_ms,
	     unsigned int running_ms)
{
	node->frozen = true;
	world_watch(poll_for_no_events, node);
	peer->frozen = true;
	run_for_ms(stopped_ms);
	peer->frozen = false;
	run_for_ms(running_ms);
	world_watch(NULL, NULL);
	node->frozen = false;
}

CASE(silence_that_ended_unseen_raises_nothing)
{
	struct pair pair = connect_new_nodes("timeout=1h,quiet=100ms");

	run_unheeded(pair.a->node, pair.b->node, 200, 100);
	run_for_ms(10);
	assert_counter(pair.a->node, "quiet_peers", 1);
	assert_events(pair.a, 0, 0);
	finish_both(pair);
}

CASE(silence_lasts_through_an_interruption)
{
	struct pair pair = connect_new_nodes("resume=on,timeout=300ms");

	world_freeze(pair.b->node, true);
	await(pair.a->interruptions == 1);
	assert_events(pair.a, 1, 0);
	world_freeze(pair.b->node, false);
	await(pair.a->resumes == 1);
	run_for_ms(10);
	assert_events(pair.a, 1, 1);

	/* A QUIET that is overtaken by an interruption is not reported after it. */
	run_unheeded(pair.a->node, pair.b->node, 400, 0);
	await(pair.a->resumes == 2);
	run_for_ms(10);
	assert_events(pair.a, 1, 1);
	finish_both(pair);
}

/* The survivor is idle, paused, or has filled the peer's window. */
static void
be_killed(void **state)
{
	enum {
		IDLE,
		PAUSED,
		FULL
	};

	for (int how = IDLE; how <= FULL; how++) {
		struct test_node *node = add_on(*state, "", HOUR_MS, 0);
		struct pair pair = join(node, add_on(*state, "", 0, 0), true);
		uint64_t start_ns;

		test_link_pause(pair.a, how == PAUSED);
		test_link_pause(pair.b, how == FULL);
		queue_messages(pair.a, how == FULL ? 5000 : 0, 1000, 1000);
		run_for_ms(500);
		assert_int_equal(pair.a->blocked, how == FULL);
		start_ns = scenario_now_ns();
		world_crash(pair.b->node, WORLD_KILLED);
		await_closed(pair.a, RDMSG_REASON_DISCONNECTED);
		assert_in_range(ms_since(start_ns), 0, 20);
	}
}

CASE_ON_EACH_TRANSPORT(silence_is_not_waited_for_after_a_kill, be_killed)
