/* SPDX-License-Identifier: BSD-3-Clause */
/* Resumable connections that come back: by which way, how soon, and in how much memory. */

#include "sim/resume.h"

#define HERD 300
#define HERD_POLL_NS (2 * RDMSG_MILLISECOND) /* as if each slow verb took this long */
#define MAX_ATTEMPTS 16

CASE(resume_after_a_silent_peer)
{
	struct pair pair = connect_new_nodes(RESUMABLE);

	load(pair);
	world_freeze(pair.b->node, true);
	await(pair.a->interruptions == 1);
	assert_int_equal(pair.a->interrupted.interrupted.reason, RDMSG_REASON_TIMEOUT);
	assert_int_equal(query(pair.a).state, RDMSG_CONN_INTERRUPTED);
	assert_int_equal(query(pair.a).stall, RDMSG_STALL_INTERRUPTED);
	run_for_ms(TIMEOUT_MS);
	world_freeze(pair.b->node, false);
	await_resumes(pair, 1);
	load(pair);
	unload_and_finish(pair);
}

CASE(resume_on_the_second_port)
{
	struct test_node *client = add_node(.spec = RESUMABLE),
			 *server = add_node(.spec = RESUMABLE);
	char second[RDMSG_ADDRESS_SIZE];
	struct pair pair;

	sim_address((struct sim_place){server->host, 1}, SERVICE, second);
	pair = connect_to(client, either(world_listen(server, SERVICE, 0), second));
	load(pair);
	sim_port_set(server->host, 0, false);
	await_resumes(pair, 1);
	assert_string_equal(query(pair.a).peer_address, second);
	assert_counter(client, "qps_created", 2);
	load(pair);
	unload_and_finish(pair);
}

/* Its second address is that of another engine. */
static struct pair
connect_with_a_standby(struct test_node *standby)
{
	struct test_node *client = add_node(.spec = RESUMABLE);
	const char *first = listen_on(add_node(.spec = RESUMABLE));

	return connect_to(client, either(first, listen_on(standby)));
}

CASE(resume_does_not_take_a_standby_for_a_restart)
{
	struct test_node *standby = add_node(.spec = RESUMABLE);
	struct pair pair = connect_with_a_standby(standby);

	load(pair);
	interrupt(pair);
	await(test_node_counter(standby, "handshake_errors") > 0);
	world_calm();
	await_resumes(pair, 1);
	assert_int_equal(standby->link_count, 0);
	unload_and_finish(pair);
}

CASE(resume_does_not_wait_for_a_dead_standby)
{
	struct test_node *standby = add_node(.spec = RESUMABLE);
	struct pair pair = connect_with_a_standby(standby);
	uint64_t start_ns = scenario_now_ns();

	sim_net_cut(pair.a->node->host, standby->host);
	fail_qp(pair.a);
	await_resumes(pair, 1);
	assert_in_range(ms_since(start_ns), 0, SLACK_MS);
	finish_both(pair);
}

CASE(resume_reaches_the_owning_worker)
{
	struct test_node *client = add_node(.spec = RESUMABLE);
	struct test_node *workers[3] = {add_node(.spec = RESUMABLE)};
	struct pair pairs[2 * RTE_DIM(workers)];
	const char *address;

	for (size_t i = 0; i < RTE_DIM(workers); i++) {
		if (i > 0)
			workers[i] = add_node(.sibling = workers[0]);
		address = world_listen(workers[i], SERVICE, 0);
	}
	for (size_t i = 0; i < RTE_DIM(pairs); i++)
		pairs[i] = connect_to(client, address);
	for (size_t i = 0; i < RTE_DIM(pairs); i++)
		fail_qp(pairs[i].a);
	for (size_t i = 0; i < RTE_DIM(pairs); i++) {
		await_resumes(pairs[i], 1);
		exchange(pairs[i]);
		finish_both(pairs[i]);
	}
	for (size_t i = 0; i < RTE_DIM(workers); i++) {
		assert_int_equal(workers[i]->link_count, 2);
		assert_counter(workers[i], "resumes", 2);
	}
}

CASE(resume_keeps_no_more_than_tx_cap)
{
	struct pair pair = connect_new_nodes(RESUMABLE ",tx_cap=16");

	pair.b->node->deaf = true;
	queue_plain(pair.a, 3, 1000);
	run_for_ms(10);
	assert_int_equal(query(pair.a).tx_mbufs, 3);
	interrupt(pair);
	queue_plain(pair.a, 100, 1000);
	await(pair.a->blocked);
	assert_int_equal(pair.a->sent, 16);
	assert_int_equal(rte_mempool_in_use_count(pair.a->node->source.pool), 16);
	world_calm();
	await_resumes(pair, 1);
	run_for_ms(10);
	assert_int_equal(pair.a->sent, 16);
	pair.b->node->deaf = false;
	finish_both(pair);
	assert_int_equal(pair.b->received, 103);
}

/* Each handshake gives credits, and those must not add up. */
CASE(resume_keeps_a_paused_connection_within_its_window)
{
	struct pair pair = connect_new_nodes(RESUMABLE);
	const struct rc_path *p = rc_of(pair.b);
	uint32_t held;

	test_link_pause(pair.b, true);
	queue_plain(pair.a, 200, 1000);
	run_for_ms(10);
	held = p->credit.held;
	assert_in_range(held, 1, query(pair.b).rx_window);
	for (unsigned int round = 1; round <= 40; round++) {
		fail_qp(round % 2 ? pair.a : pair.b);
		await_resumes(pair, round);
		run_for_ms(2);
		assert_int_equal(p->credit.held, held);
	}
	test_link_pause(pair.b, false);
	finish_both(pair);
	assert_int_equal(pair.b->received, 200);
}

struct attempts {
	unsigned int count;
	uint64_t at_ns[MAX_ATTEMPTS];
};

static uint64_t
note_attempt(struct sim_packet *packet, void *arg)
{
	struct attempts *attempts = arg;

	if (packet->type == SIM_CM_REQUEST && attempts->count < MAX_ATTEMPTS)
		attempts->at_ns[attempts->count++] = scenario_now_ns();
	return 0;
}

CASE(resume_backs_off_with_jitter)
{
	struct pair pair = connect_new_nodes("resume=on");
	uint64_t least_ms = UINT64_MAX, most_ms = 0;
	struct attempts attempts = {0};

	sim_net_set_filter(note_attempt, &attempts);
	world_crash(pair.b->node, WORLD_KILLED);
	await(attempts.count == MAX_ATTEMPTS);
	sim_net_set_filter(NULL, NULL);
	for (unsigned int i = 1; i < MAX_ATTEMPTS; i++) {
		uint64_t wait_ms = (attempts.at_ns[i] - attempts.at_ns[i - 1]) / RDMSG_MILLISECOND;
		uint64_t limit_ms = RTE_MIN(2u << i, 1000u);

		assert_in_range(wait_ms, limit_ms / 2 - 1, limit_ms + 4);
		if (limit_ms == 1000) {
			least_ms = RTE_MIN(least_ms, wait_ms);
			most_ms = RTE_MAX(most_ms, wait_ms);
		}
	}
	assert_true(most_ms - least_ms > 100);
}

CASE(resume_a_herd_on_a_slow_device)
{
	const char *keys = "resume=on,max_conns=" RTE_STR(HERD) ",timeout=1s,patience=20s";
	struct test_node *client = add_node(.spec = keys, .data_room = 256);
	const char *address = listen_on(add_node(.spec = keys, .data_room = 256));
	static struct pair pairs[HERD];

	for (unsigned int i = 0; i < HERD; i++)
		pairs[i] = connect_to(client, address);
	for (unsigned int i = 0; i < HERD; i++)
		fail_qp(pairs[i].a);
	for (unsigned int i = 0; i < HERD; i++) {
		while (pairs[i].a->resumes == 0 || pairs[i].b->resumes == 0) {
			assert_open(pairs[i].a);
			world_step();
			world_skip(HERD_POLL_NS);
		}
	}
	assert_int_equal(client->open_count, HERD);
	assert_in_range(test_node_counter(client, "qps_created"), 2 * HERD, 4 * HERD);
}

static uint64_t
lose_fragments(struct sim_packet *packet, void *arg __rte_unused)
{
	return packet->type == SIM_SEND && packet->length > 1024 ? SIM_NEVER : 0;
}

CASE(resume_a_message_that_was_cut_off)
{
	struct pair pair = connect_new_nodes(RESUMABLE ",sim_retry_time=15s");

	queue_plain(pair.a, 1, 60000);
	await(test_node_counter(pair.b->node, "rx_completions") >
	      test_node_counter(pair.b->node, "rx_control"));
	sim_net_set_filter(lose_fragments, NULL);
	await(pair.b->interruptions == 1 || pair.b->closed.type != 0);
	assert_int_equal(pair.b->interrupted.interrupted.reason, RDMSG_REASON_TIMEOUT);
	assert_int_equal(pair.b->received, 0);
	world_calm();
	finish_both(pair);
	assert_int_equal(pair.b->received, 1);
}

CASE(resume_gives_up_on_a_link_that_passes_only_handshakes)
{
	struct pair pair = connect_new_nodes(RESUMABLE);
	uint64_t start_ns = scenario_now_ns();

	sim_net_set_filter(lose_fragments, NULL);
	queue_plain(pair.a, 1, 1500);
	await_closed(pair.a, RDMSG_REASON_GAVE_UP);
	assert_in_range(ms_since(start_ns), PATIENCE_MS, PATIENCE_MS + 3 * TIMEOUT_MS);
	assert_true(pair.a->resumes > 1);
	assert_int_equal(pair.a->closed.closed.delivered, 0);
	await(pair.b->closed.type != 0);
}
