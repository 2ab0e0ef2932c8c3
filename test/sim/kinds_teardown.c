/* SPDX-License-Identifier: BSD-3-Clause */
/* Teardown that a device does not help along, and completions that outlive their meaning. */

#include "sim/stage.h"

#define DOOMED_PEERS 6

/* The device has sends of this connection, and their mbufs, and cannot complete them. */
static struct pair
connect_and_strand_sends(void)
{
	struct pair pair = connect_peer(NULL);

	exchange(pair);
	sim_net_cut(subject->host, pair.b->node->host);
	queue_plain(pair.a, ENDLESS, 1000);
	await(pair.a->blocked);
	assert_true(rc_of(pair.a)->sq.data_sends > 0);
	return pair;
}

/* Returns the milliseconds that it took. */
static uint64_t
tear_down(struct pair pair)
{
	uint64_t start_ns = scenario_now_ns(), took_ms;

	test_link_abort(pair.a);
	await_closed(pair.a, RDMSG_REASON_ABORTED);
	took_ms = ms_since(start_ns);
	stage_await_lull();
	assert_int_equal(counted("qps"), 1);
	assert_int_equal(counted("tx_mbufs"), 0);
	return took_ms;
}

static void
expect_teardown_by_deadline(const char *fault, enum fault_kind kind)
{
	struct pair pair = connect_and_strand_sends();

	world_allow("drain_timeouts");
	afflict(pair.a, fault);
	assert_in_range(tear_down(pair), DRAIN_TIMEOUT_MS - 2, DRAIN_TIMEOUT_MS + SLACK_MS);
	assert_true(struck(kind) > 0);
	assert_int_equal(counted("drain_timeouts"), 1);
}

STAGE_CALL(teardown_last_wqe_event_lost, NULL,
	   expect_teardown_by_deadline("last_wqe_lost=always", FAULT_LAST_WQE_LOST))
STAGE_CALL(teardown_beacon_never_completes, NULL,
	   expect_teardown_by_deadline("beacon_lost=always", FAULT_BEACON_LOST))
STAGE_CALL(teardown_nothing_flushes, NULL,
	   expect_teardown_by_deadline("no_flush=always", FAULT_NO_FLUSH))

STAGE_CASE(teardown_device_has_no_last_wqe_event, "fault_last_wqe_event=off")
{
	assert_in_range(tear_down(connect_and_strand_sends()), 0, 2);
	assert_int_equal(counted("last_wqe_events"), 0);
}

STAGE_CASE(teardown_beacon_refused, "fault_beacon_refused=always")
{
	world_allow("post_errors");
	assert_in_range(tear_down(connect_and_strand_sends()), 0, 2);
	assert_int_equal(struck(FAULT_BEACON_REFUSED), 1);
	assert_int_equal(world_log_count("refused a send"), 0);
}

/* Some die in full flow and some idle. No completion or event of any other QP follows. */
CASE(teardown_all_peers_die_and_nothing_else_happens)
{
	struct pair pairs[DOOMED_PEERS];
	uint64_t start_ns;

	stage_open_apart(NULL);
	for (unsigned int i = 0; i < DOOMED_PEERS; i++)
		pairs[i] = connect_peer(NULL);
	for (unsigned int i = 0; i < DOOMED_PEERS; i += 2)
		load(pairs[i]);
	assert_int_equal(counted("qps"), DOOMED_PEERS);
	for (unsigned int i = 0; i < DOOMED_PEERS; i++)
		world_crash(pairs[i].b->node, WORLD_POWER_CUT);
	start_ns = scenario_now_ns();
	await(counted("qps") == 0 && subject->open_count == 0);
	assert_in_range(ms_since(start_ns), RETRY_MS - 2, TIMEOUT_MS + SLACK_MS);
	assert_int_equal(counted("conns_failed"), DOOMED_PEERS);
	assert_int_equal(rdmsg_tx_in_flight(subject->engine), 0);
	stage_close();
}

/* Each status, in each CQ, and then the flushes that follow it. */
static void
junk_in_error_completions(void)
{
	const char *address = listen_on(add_peer(NULL));

	for (unsigned int i = 0; i < 2 * (RDMSG_WC_OTHER + 1 - RDMSG_WC_LOCAL_LENGTH); i++) {
		enum rdmsg_wc_status status = RDMSG_WC_LOCAL_LENGTH + i / 2;
		struct pair pair = connect_to(subject, address);
		uint64_t junk = struck(FAULT_JUNK);
		bool retry = status == RDMSG_WC_RETRY_EXCEEDED;

		load(pair);
		afflict(pair.a, test_format("%s_error=@1,fault_status=%s",
					    i % 2 == 0 ? "send" : "recv", error_statuses[status]));
		await_closed(pair.a, retry ? RDMSG_REASON_RETRY_EXCEEDED : RDMSG_REASON_QP_ERROR);
		await(pair.b->closed.type != 0);
		assert_true(struck(FAULT_JUNK) > junk);
		assert_int_equal(counted("completion_errors"), i + 1);
	}
}

STAGE_CALL(stale_junk_in_error_completions, "fault_junk=always", junk_in_error_completions())
STAGE_CALL(stale_junk_in_error_completions_without_srq, "fault_junk=always,srq=off",
	   junk_in_error_completions())

static void
old_completions_of_a_reused_number(void)
{
	struct pair pair = connect_peer(NULL);
	uint32_t qp_num = rc_of(pair.a)->qp.number;

	world_allow("stale_completions");
	for (unsigned int round = 0; round < 4; round++) {
		uint64_t stale = counted("stale_completions");

		load(pair);
		test_link_abort(round % 2 == 0 ? pair.a : pair.b);
		await(pair.a->closed.type != 0 && pair.b->closed.type != 0);
		fault_fire(subject->engine->regions.devs[0], FAULT_REPLAY, 0);
		pair = redial(pair);
		assert_int_equal(rc_of(pair.a)->qp.number, qp_num);
		exchange(pair);
		assert_int_equal(struck(FAULT_REPLAY), round + 1);
		assert_true(counted("stale_completions") > stale);
	}
	finish_both(pair);
}

STAGE_CALL(stale_completion_of_a_reused_qp_number, "fault_reuse_qp_nums=on",
	   old_completions_of_a_reused_number())
STAGE_CALL(stale_completion_of_a_reused_qp_number_without_srq, "fault_reuse_qp_nums=on,srq=off",
	   old_completions_of_a_reused_number())

/* Both have finished when the QP fails, so the end is clean only if the last message is taken. */
static void
fail_before_the_last_is_taken(bool aborts)
{
	struct pair pair = connect_peer(NULL);

	test_link_pause(pair.a, true);
	queue_plain(pair.b, 1, 100);
	await(pair.b->sent == 1);
	test_link_finish(pair.a);
	test_link_finish(pair.b);
	run_for_ms(2);
	afflict(pair.a, "recv_error=@1,fault_status=local_protection");
	await(conn_of(pair.a)->state == CONN_CLOSED);
	if (aborts)
		test_link_abort(pair.a);
	else
		test_link_pause(pair.a, false);
	await_closed(pair.a, aborts ? RDMSG_REASON_QP_ERROR : RDMSG_REASON_FINISHED);
	await(pair.b->closed.type != 0);
}

STAGE_CALL(teardown_is_clean_once_the_last_is_taken, NULL, fail_before_the_last_is_taken(false))
STAGE_CALL(teardown_is_not_clean_if_the_last_is_dropped, NULL, fail_before_the_last_is_taken(true))
