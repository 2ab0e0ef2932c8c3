/* SPDX-License-Identifier: BSD-3-Clause */
/* F1, F4 and F5: a QP is destroyed neither too early nor never, whatever the device reports. */
#include "sim/stage.h"

/* Eight connections whose credits together fill a CQ to many polls' depth. */
#define FLOOD_CONNS 8
#define FLOOD "min_window=128,window=128,send_budget=1024,tx_cap=16,coalesce=0,sim_flush_delay=1us,"
#define FLOOD_LENGTH 8

static bool
is_drained(const struct rc_path *p)
{
	return p->base.state == PATH_DRAINED || p->base.state == PATH_IDLE;
}

static void
destroy_waits_for_the_cq(void **state)
{
	struct pair pairs[FLOOD_CONNS], victim;
	struct test_node *server;
	uint64_t discarded;

	connect_many(pairs, FLOOD_CONNS, *state);
	victim = pairs[0];
	server = victim.b->node;
	server->frozen = true;
	for (unsigned int i = 1; i < FLOOD_CONNS; i++)
		queue_plain(pairs[i].a, query(pairs[i].a).tx_credits, FLOOD_LENGTH);
	run_for_ms(5);
	queue_plain(victim.a, 10, FLOOD_LENGTH);
	run_for_ms(5);

	test_link_abort(victim.b);
	server->frozen = false;
	await(victim.b->closed.type != 0 || is_drained(rc_of(victim.b)));
	discarded = test_node_counter(server, "rx_discarded");
	await_closed(victim.b, RDMSG_REASON_ABORTED);
	for (unsigned int i = 1; i < FLOOD_CONNS; i++)
		await(all_taken(pairs[i].a, pairs[i].b));

	assert_int_equal(fault_trapped(server->engine->regions.devs[0], FAULT_TRAP_DESTROYED_QP),
			 0);
	/* The danger was real: the QP had drained while all of these were still in the CQ. */
	assert_int_equal(discarded, 0);
	assert_in_range(test_node_counter(server, "rx_discarded"), 10, UINT32_MAX);
}

CASE_WITH(f1_no_qp_is_destroyed_while_a_cqe_names_it, destroy_waits_for_the_cq,
	  FLOOD "fault_needs_lkey=on")
CASE_WITH(f1_nor_without_a_last_wqe_event, destroy_waits_for_the_cq,
	  FLOOD "fault_last_wqe_event=off")
CASE_WITH(f1_nor_without_an_srq, destroy_waits_for_the_cq,
	  FLOOD "fault_max_srq_wr=0,fault_flushes_receives=off")

/* Every message is taken as it comes, so that the CQ is the one place where they wait. */
static void
take_everything(void *arg)
{
	struct test_node *node = arg;
	struct rte_mbuf *msg;

	while (rdmsg_rx_burst(node->worker, &msg, 1) == 1) {
		test_link_record_message(node, msg);
		rte_pktmbuf_free(msg);
	}
}

CASE(f1_teardown_ends_though_the_cq_is_never_empty)
{
	struct pair pairs[FLOOD_CONNS];
	uint64_t polls, completions;
	struct test_node *server;

	connect_many(pairs, FLOOD_CONNS, FLOOD "sim_latency=1us,fault=none");
	server = pairs[0].b->node;
	for (unsigned int i = 0; i < FLOOD_CONNS; i++)
		queue_plain(pairs[i].a, UINT32_MAX, FLOOD_LENGTH);
	world_watch(take_everything, server);
	await(pairs[0].b->received > 500);

	polls = test_node_counter(server, "polls");
	completions = test_node_counter(server, "rx_completions");
	test_link_abort(pairs[0].b);
	for (unsigned int step = 0; step < 2000 && pairs[0].b->closed.type == 0; step++)
		world_step();
	assert_int_equal(pairs[0].b->closed.type, RDMSG_EVENT_CLOSED);
	assert_counter(server, "qps", FLOOD_CONNS - 1);
	/* Every poll came back full. */
	assert_int_equal(test_node_counter(server, "rx_completions") - completions,
			 (test_node_counter(server, "polls") - polls) * POLL_BATCH);
}

CASE(f4_many_qps_retire_in_one_pass_while_more_are_added)
{
	enum {
		FIRST_WAVE = 150,
		CONNS = 201
	};
	uint64_t before = 0, most_at_once = 0;
	unsigned int next = 0, joined_a_busy_list = 0;
	struct pair pairs[CONNS];
	struct test_node *server;

	connect_many(pairs, CONNS, "max_conns=201,sim_flush_delay=0,fault_last_wqe_event=off");
	server = pairs[0].b->node;
	assert_int_equal(fault_set(server->engine->regions.devs[0], "fault_send_hold=always"), 0);
	while (next < FIRST_WAVE)
		test_link_abort(pairs[next++].b);
	await(conn_of(pairs[FIRST_WAVE - 1].b)->path->state == PATH_SILENT);
	assert_counter(server, "qps_retiring", 0);

	assert_int_equal(fault_set(server->engine->regions.devs[0], "fault_send_hold=never"), 0);
	while (next < CONNS - 1) {
		uint64_t retiring;

		test_link_abort(pairs[next++].b);
		world_step();
		retiring = test_node_counter(server, "qps_retiring");
		joined_a_busy_list += before > 0 && retiring > before;
		if (retiring < before)
			most_at_once = RTE_MAX(most_at_once, before - retiring);
		before = retiring;
	}
	assert_in_range(most_at_once, POLL_BATCH, CONNS);
	assert_int_not_equal(joined_a_busy_list, 0);

	for (unsigned int i = 0; i < CONNS - 1; i++)
		await_closed(pairs[i].b, RDMSG_REASON_ABORTED);
	assert_counter(server, "qps", 1);
	exchange(pairs[CONNS - 1]);
}

static void
raise_last_wqe_twice(uint64_t tag)
{
	uint64_t before = counted("last_wqe_events");

	fault_raise(subject->engine->regions.devs[0], RDMSG_DEV_LAST_WQE, tag);
	fault_raise(subject->engine->regions.devs[0], RDMSG_DEV_LAST_WQE, tag);
	await(counted("last_wqe_events") >= before + 2);
}

STAGE_CASE(f5_last_wqe_of_a_live_qp_fails_its_connection, NULL)
{
	struct pair victim = accept_peer();

	queue_messages(victim.b, UINT32_MAX, 0, 20000);
	await(victim.a->received > 20);
	raise_last_wqe_twice(rc_of(victim.b)->qp.tag);
	assert_int_not_equal(conn_of(victim.b)->state, CONN_ESTABLISHED);
	await_closed(victim.b, RDMSG_REASON_QP_ERROR);
	await_closed(victim.a, RDMSG_REASON_DISCONNECTED);
}

STAGE_CASE(f5_last_wqe_of_a_closing_qp_does_not_stand_for_its_sends, NULL)
{
	struct pair victim = accept_peer();
	const struct rc_path *p = rc_of(victim.b);

	afflict(victim.b, "send_hold=always");
	test_link_abort(victim.b);
	await(p->base.state == PATH_SILENT);
	raise_last_wqe_twice(p->qp.tag);
	run_for_ms(100);
	assert_int_equal(p->base.state, PATH_SILENT);
	set_faults("fault_send_hold=never");
	await_closed(victim.b, RDMSG_REASON_ABORTED);
}

STAGE_CASE(f5_last_wqe_of_a_retired_qp_is_only_counted, NULL)
{
	struct pair victim = accept_peer();
	const struct rc_path *p = rc_of(victim.b);

	test_link_abort(victim.b);
	await(p->base.state == PATH_SILENT);
	subject->poll_flags = RDMSG_POLL_NO_SLOW;
	await(is_drained(p));
	raise_last_wqe_twice(p->qp.tag);
	assert_counter(subject, "qps", 2);
	subject->poll_flags = 0;
	await_closed(victim.b, RDMSG_REASON_ABORTED);
	assert_int_equal(world_log_count(""), 0);
}

STAGE_CASE(f5_last_wqe_of_an_unknown_qp_is_only_counted, "max_conns=2")
{
	struct pair victim = accept_peer();
	const struct rc_path *p = rc_of(victim.b);
	uint64_t old_tag = p->qp.tag;
	struct pair heir;

	finish_both(victim);
	raise_last_wqe_twice(old_tag);
	heir = redial(victim);
	assert_ptr_equal(rc_of(heir.b), p);
	raise_last_wqe_twice(old_tag);
	raise_last_wqe_twice(old_tag | TAG_INDEX_MASK);
	fault_raise(subject->engine->regions.devs[0], RDMSG_DEV_LAST_WQE, UINT64_MAX);
	run_for_ms(200);
	exchange(heir);
	assert_int_equal(world_log_count(""), 0);
}

STAGE_CASE(f5_last_wqe_may_come_late_and_twice,
	   "fault_last_wqe_late=always,fault_last_wqe_twice=always,fault_delay=300ms,"
	   "drain_timeout=2s")
{
	struct pair victim = accept_peer();

	test_link_abort(victim.b);
	await_closed(victim.b, RDMSG_REASON_ABORTED);
	assert_counter(subject, "last_wqe_events", 1);
	await(counted("last_wqe_events") == 2);
}

STAGE_CASE(f5_last_wqe_may_never_come, "fault_last_wqe_lost=always")
{
	struct pair victim = accept_peer();

	world_allow("drain_timeouts");
	test_link_abort(victim.b);
	await_closed(victim.b, RDMSG_REASON_ABORTED);
	assert_counter(subject, "last_wqe_events", 0);
	assert_counter(subject, "drain_timeouts", 1);
}
