/* SPDX-License-Identifier: BSD-3-Clause */
/* Races of the connection manager, and peers that die without a word. */
#include "sim/stage.h"

#define LATE_NS (50 * RDMSG_MILLISECOND)
#define OVERTAKEN 100 /* more than one poll takes */

/* Returns whether the subject had heard of the connection. */
static bool
vanish_at(enum conn_state step, bool peer_dials, enum world_crash how)
{
	struct test_node *peer;
	uint64_t start_ns;
	bool heard;

	stage_open(NULL);
	peer = add_peer(NULL);
	if (peer_dials)
		dial(peer, subject_address);
	else
		dial(subject, listen_on(peer));
	await(peer->worker->conns[0].state >= step);
	world_crash(peer, how);
	start_ns = scenario_now_ns();
	/* Whatever the peer had sent still arrives. */
	run_for_ms(1);
	await(counted("conns") == 1);
	assert_in_range(ms_since(start_ns), 0,
			how == WORLD_KILLED ? SLACK_MS : CONNECT_TIMEOUT_MS + SLACK_MS);
	assert_int_equal(counted("qps"), 1);
	heard = subject->link_count > 1;
	assert_int_equal(counted("conns_failed"), heard);
	stage_close();
	return heard;
}

static void
vanish_after_each_step(bool peer_dials, enum world_crash how)
{
	unsigned int heard = 0;

	for (enum conn_state step = CONN_DIALLING; step <= CONN_ESTABLISHED; step++) {
		heard += vanish_at(step, peer_dials, how);
		world_audit();
		world_begin(step);
	}
	assert_true(heard >= CONN_ESTABLISHED - CONN_CONNECTING);
}

CASE_CALL(cm_dialler_is_killed_after_each_step, vanish_after_each_step(true, WORLD_KILLED))
CASE_CALL(cm_dialler_vanishes_after_each_step, vanish_after_each_step(true, WORLD_POWER_CUT))
CASE_CALL(cm_listener_is_killed_after_each_step, vanish_after_each_step(false, WORLD_KILLED))
CASE_CALL(cm_listener_vanishes_after_each_step, vanish_after_each_step(false, WORLD_POWER_CUT))

static const struct ending {
	enum rdmsg_dev_event_type type;
	enum rdmsg_reason of_a_dial, of_a_connection;
} endings[] = {
	{RDMSG_DEV_REJECTED, RDMSG_REASON_NO_LISTENER, RDMSG_REASON_DISCONNECTED},
	{RDMSG_DEV_UNREACHABLE, RDMSG_REASON_UNREACHABLE, RDMSG_REASON_UNREACHABLE},
	{RDMSG_DEV_DISCONNECTED, RDMSG_REASON_DISCONNECTED, RDMSG_REASON_DISCONNECTED},
	{RDMSG_DEV_QP_FATAL, RDMSG_REASON_QP_ERROR, RDMSG_REASON_QP_ERROR},
};

/* Every sequence of four, which has every order and every repetition. A link allows one close. */
static void
raise_every_sequence(bool established)
{
	const unsigned int kinds = RTE_DIM(endings), sequences = kinds * kinds * kinds * kinds;
	struct test_node *peer = add_peer(NULL);
	const char *address = listen_on(peer);

	peer->undecided = !established;
	for (unsigned int sequence = 0; sequence < sequences; sequence++) {
		const struct ending *first = &endings[sequence % kinds];
		struct test_link *link = dial(subject, address), *far = await_request(link);

		await(!established || (link->connected.type != 0 && far->connected.type != 0));
		for (unsigned int place = 1; place < sequences; place *= kinds) {
			enum rdmsg_dev_event_type type = endings[sequence / place % kinds].type;

			fault_raise(subject->engine->regions.devs[0], type,
				    type == RDMSG_DEV_QP_FATAL ? rc_of(link)->qp.tag : 0);
		}
		await_closed(link, established ? first->of_a_connection : first->of_a_dial);
		await(far->closed.type != 0);
	}
	assert_int_equal(counted("conns_failed"), sequences);
}

STAGE_CALL(cm_endings_in_every_order_on_a_dial, NULL, raise_every_sequence(false))
STAGE_CALL(cm_endings_in_every_order_on_a_connection, NULL, raise_every_sequence(true))

static uint64_t
delay_establish(struct sim_packet *packet, void *delayed)
{
	if (packet->type != SIM_CM_ESTABLISH)
		return 0;
	*(bool *)delayed = true;
	return LATE_NS;
}

STAGE_CASE(cm_data_comes_before_established, NULL)
{
	static bool delayed;
	struct pair pair;
	uint64_t start_ns = scenario_now_ns();

	sim_net_set_filter(delay_establish, &delayed);
	pair.a = dial(add_peer(NULL), subject_address);
	queue_messages(pair.a, 20, 0, 5000);
	pair.b = await_request(pair.a);
	await(pair.b->received == 20);
	assert_true(delayed && scenario_now_ns() - start_ns < LATE_NS);
	await(scenario_now_ns() - start_ns > 2 * LATE_NS);
	exchange(pair);
	finish_both(pair);
}

static void
close_link(struct test_link *link, bool aborts)
{
	link->traffic.count = 0;
	(aborts ? test_link_abort : test_link_finish)(link);
}

/* Each end aborts or finishes, in full flow, before it can have heard from the other. */
STAGE_CASE(cm_both_ends_close_at_once, NULL)
{
	const char *address = listen_on(add_peer(NULL));

	for (unsigned int i = 0; i < 4 * 8; i++) {
		struct pair pair = connect_to(subject, address);
		bool a_aborts = i & 1, b_aborts = i & 2;
		enum rdmsg_reason otherwise =
			a_aborts || b_aborts ? RDMSG_REASON_DISCONNECTED : RDMSG_REASON_FINISHED;

		load(pair);
		close_link(pair.a, a_aborts);
		for (unsigned int skew = i / 4; skew > 0; skew--)
			world_step();
		assert_int_equal(query(pair.b).state, RDMSG_CONN_ESTABLISHED);
		close_link(pair.b, b_aborts);
		await_closed(pair.a, a_aborts ? RDMSG_REASON_ABORTED : otherwise);
		await_closed(pair.b, b_aborts ? RDMSG_REASON_ABORTED : otherwise);
	}
	assert_int_equal(world_log_count(""), 0);
}

STAGE_CASE(cm_disconnect_overtakes_data, "window=128,min_window=" RTE_STR(OVERTAKEN))
{
	struct pair pair = connect_peer(NULL);

	subject->frozen = true;
	queue_plain(pair.b, OVERTAKEN, 1000);
	await(pair.b->sent == OVERTAKEN && query(pair.b).tx_mbufs == 0);
	test_link_abort(pair.b);
	run_for_ms(1);
	subject->frozen = false;
	world_step();
	assert_int_equal(query(pair.a).state, RDMSG_CONN_CLOSING);
	assert_in_range(conn_of(pair.a)->path->arrived - WIRE_COUNT_START, 0, OVERTAKEN - 1);
	await_closed(pair.a, RDMSG_REASON_DISCONNECTED);
	assert_int_equal(pair.a->received, OVERTAKEN);
}

STAGE_CASE(cm_disconnect_overtakes_the_last_acknowledgement, NULL)
{
	struct pair pair = connect_peer(NULL);

	exchange(pair);
	test_link_finish(pair.b);
	await(pair.a->finished.type != 0);
	afflict(pair.a, "recv_hold=always");
	test_link_finish(pair.a);
	await_closed(pair.b, RDMSG_REASON_FINISHED);
	run_for_ms(20);
	assert_true(struck(FAULT_RECV_HOLD) > 0);
	assert_int_equal(query(pair.a).state, RDMSG_CONN_CLOSING);
	fault_calm(subject->engine->regions.devs[0]);
	await_closed(pair.a, RDMSG_REASON_FINISHED);
}

static void
expect_timeout(struct pair pair)
{
	uint64_t start_ns = scenario_now_ns();

	await_closed(pair.a, RDMSG_REASON_TIMEOUT);
	assert_in_range(ms_since(start_ns), TIMEOUT_MS / 2, TIMEOUT_MS);
	assert_int_equal(counted("timeouts"), 1);
	assert_int_equal(counted("completion_errors"), 0);
}

/* The device would try for far longer than the timeout. */
STAGE_CASE(silent_black_holed_idle_peer, "sim_retry_time=1min")
{
	struct pair pair = connect_peer(NULL);

	run_for_ms(2 * TIMEOUT_MS);
	sim_net_cut(subject->host, pair.b->node->host);
	expect_timeout(pair);
	assert_true(sim_net_stats()->lost > 0);
}

STAGE_CASE(silent_frozen_process_whose_nic_acknowledges, NULL)
{
	struct pair pair = connect_peer(NULL);

	run_for_ms(2 * TIMEOUT_MS);
	world_freeze(pair.b->node, true);
	queue_plain(pair.a, 2, 1000);
	await(pair.a->sent == 2 && query(pair.a).tx_mbufs == 0);
	expect_timeout(pair);
	assert_int_equal(pair.a->closed.closed.delivered, 0);
}
