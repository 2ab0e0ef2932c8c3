/* SPDX-License-Identifier: BSD-3-Clause */
/* Teardown that a device does not help along, and completions that outlive their meaning. */
#include <stdio.h>

#include "sim/kinds.h"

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
	struct pair pair;

	stage_open(NULL);
	world_allow("drain_timeouts");
	pair = connect_and_strand_sends();
	afflict(pair.a, fault);
	assert_in_range(tear_down(pair), DRAIN_TIMEOUT_MS - 2, DRAIN_TIMEOUT_MS + SLACK_MS);
	assert_true(struck(kind) > 0);
	assert_int_equal(counted("drain_timeouts"), 1);
	stage_close();
}

CASE(teardown_last_wqe_event_lost)
{
	expect_teardown_by_deadline("last_wqe_lost=always", FAULT_LAST_WQE_LOST);
}

CASE(teardown_beacon_never_completes)
{
	expect_teardown_by_deadline("beacon_lost=always", FAULT_BEACON_LOST);
}

CASE(teardown_nothing_flushes)
{
	expect_teardown_by_deadline("no_flush=always", FAULT_NO_FLUSH);
}

CASE(teardown_device_has_no_last_wqe_event)
{
	stage_open("fault_last_wqe_event=off");
	assert_in_range(tear_down(connect_and_strand_sends()), 0, 2);
	assert_int_equal(counted("last_wqe_events"), 0);
	stage_close();
}

CASE(teardown_beacon_refused)
{
	stage_open("fault_beacon_refused=always");
	world_allow("post_errors");
	assert_in_range(tear_down(connect_and_strand_sends()), 0, 2);
	assert_int_equal(struck(FAULT_BEACON_REFUSED), 1);
	assert_int_equal(world_log_count("refused a send"), 0);
	stage_close();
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
junk_in_error_completions(void **state)
{
	static const char *const statuses[] = {
		"local_length",	  "local_protection", "remote_access", "remote_invalid",
		"retry_exceeded", "rnr_exceeded",     "bad_response",  "other"};
	const char *address;

	stage_open(*state);
	address = listen_on(add_peer(NULL));
	for (unsigned int i = 0; i < 2 * RTE_DIM(statuses); i++) {
		struct pair pair = connect_to(subject, address);
		uint64_t junk = struck(FAULT_JUNK);
		bool retry = strcmp(statuses[i / 2], "retry_exceeded") == 0;
		char fault[64];

		load(pair);
		snprintf(fault, sizeof(fault), "%s_error=@1,fault_status=%s",
			 i % 2 == 0 ? "send" : "recv", statuses[i / 2]);
		afflict(pair.a, fault);
		await_closed(pair.a, retry ? RDMSG_REASON_RETRY_EXCEEDED : RDMSG_REASON_QP_ERROR);
		await(pair.b->closed.type != 0);
		assert_true(struck(FAULT_JUNK) > junk);
		assert_int_equal(counted("completion_errors"), i + 1);
	}
	stage_close();
}

CASE_WITH(stale_junk_in_error_completions, junk_in_error_completions, "fault_junk=always")
CASE_WITH(stale_junk_in_error_completions_without_srq, junk_in_error_completions,
	  "fault_junk=always,srq=off")

static void
old_completions_of_a_reused_number(void **state)
{
	const char *address;
	struct pair pair;
	uint32_t qp_num;

	stage_open(*state);
	world_allow("stale_completions");
	address = listen_on(add_peer(NULL));
	pair = connect_to(subject, address);
	qp_num = rc_of(pair.a)->qp.number;
	for (unsigned int round = 0; round < 4; round++) {
		uint64_t stale = counted("stale_completions");

		load(pair);
		test_link_abort(round % 2 == 0 ? pair.a : pair.b);
		await(pair.a->closed.type != 0 && pair.b->closed.type != 0);
		fault_fire(subject->engine->dev, FAULT_REPLAY, 0);
		pair = connect_to(subject, address);
		assert_int_equal(rc_of(pair.a)->qp.number, qp_num);
		exchange(pair);
		assert_int_equal(struck(FAULT_REPLAY), round + 1);
		assert_true(counted("stale_completions") > stale);
	}
	finish_both(pair);
	stage_close();
}

CASE_WITH(stale_completion_of_a_reused_qp_number, old_completions_of_a_reused_number,
	  "fault_reuse_qp_nums=on")
CASE_WITH(stale_completion_of_a_reused_qp_number_without_srq, old_completions_of_a_reused_number,
	  "fault_reuse_qp_nums=on,srq=off")
