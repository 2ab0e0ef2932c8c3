/* SPDX-License-Identifier: BSD-3-Clause */
/* F6 and F7: completions that name nothing, and errors that must be told from expected flushes. */

#include "kit/raw.h"
#include "rc/send_queue.h"
#include "sim/stage.h"

/* A good completion comes just before, and is where an unwritten field would be read from. */
static const char *
provoke_unwritten(struct pair victim, enum fault_kind kind, const char *opcode)
{
	const char *line;

	world_allow("bad_completions");
	queue_plain(victim.a, 1, 100);
	await(all_taken(victim.a, victim.b));
	fault_fire(subject->engine->regions.devs[0], kind, rc_of(victim.b)->qp.number);
	queue_messages(victim.a, UINT32_MAX, 0, 20000);
	queue_messages(victim.b, UINT32_MAX, 0, 20000);
	await(struck(kind) == 1);
	assert_counter(subject, "bad_completions", 1);
	await_closed(victim.b, RDMSG_REASON_BAD_COMPLETION);

	line = world_log_line("names no posted work");
	assert_contains(line, opcode);
	assert_contains(line, "status success");
	assert_contains(line, "vendor error 0");
	assert_contains(line, "check the device's firmware and driver");
	return line;
}

static void
one_connection_closes(enum fault_kind kind, const char *opcode)
{
	struct pair victim = accept_peer();
	struct rdmsg_conn_info info = query(victim.b);

	/* Of a QP's own receives, the one that went unnamed is awaited in vain. */
	if (!subject->worker->ctx.limits.srq)
		world_allow("drain_timeouts");
	assert_contains(provoke_unwritten(victim, kind, opcode), info.peer_address);
	stage_await_lull();
	assert_counter(subject, "tx_mbufs", 0);
	exchange(redial(victim));
	/* No receive buffer is still thought to be posted that the device has used. */
	assert_int_equal(rc_group_of(subject->worker->group)->stock.lost, 0);
}

static void
every_connection_closes(enum fault_kind kind, const char *opcode)
{
	struct pair victim, other;

	stage_open_apart(NULL);
	victim = accept_peer();
	other = accept_peer();
	world_allow("worker_failed");
	assert_contains(provoke_unwritten(victim, kind, opcode), "peer unknown");
	await_closed(other.b, RDMSG_REASON_BAD_COMPLETION);
	await(subject->failure.type == RDMSG_EVENT_WORKER_FAILED);
	assert_counter(subject, "tx_mbufs", 0);
	exchange(connect_to(victim.a->node, listen_on(other.a->node)));
	stage_close();
}

STAGE_CALL(f6_unwritten_wr_id_of_a_send, NULL,
	   one_connection_closes(FAULT_SEND_NO_WR_ID, "opcode SEND"))
STAGE_CALL(f6_unwritten_wr_id_of_a_receive, NULL,
	   one_connection_closes(FAULT_RECV_NO_WR_ID, "opcode RECV"))
STAGE_CALL(f6_unwritten_wr_id_without_an_srq, "fault_max_srq_wr=0,drain_timeout=100ms",
	   one_connection_closes(FAULT_RECV_NO_WR_ID, "opcode RECV"))
CASE_CALL(f6_a_send_that_names_no_qp_either,
	  every_connection_closes(FAULT_SEND_NAMELESS, "opcode SEND"))
CASE_CALL(f6_a_receive_that_names_no_qp_either,
	  every_connection_closes(FAULT_RECV_NAMELESS, "opcode RECV"))

/* A buffer that took no frame cannot be found again, and neither can its slot. */
CASE(f6_unwritten_wr_id_of_more_empty_receives_than_there_are_spare_slots)
{
	const unsigned int spare = 1 + CONTROL_BUFFERS_PER_QP;
	struct test_node *node = add_node(.spec = "max_conns=2,rx_budget=1,resume=on,fault=none");
	const char *address = listen_on(node);
	struct pair other = connect_to(add_node(.spec = "resume=on,patience=1s"), address);
	struct raw_peer *peer = raw_open(NULL);

	world_allow("bad_completions worker_failed");
	for (unsigned int lost = 1; lost <= spare + 1; lost++) {
		struct raw_conn *raw = raw_dial(peer, address, NULL, 0);

		await(test_node_counter(node, "conns_established") == 1 + lost);
		fault_fire(engine_device(node->engine), FAULT_RECV_NO_WR_ID,
			   rc_of(TAILQ_LAST(&node->links, test_links))->qp.number);
		raw_send(raw, "", 0);
		await_closed(TAILQ_LAST(&node->links, test_links), RDMSG_REASON_BAD_COMPLETION);
		run_for_ms(10);
		assert_int_equal(node->failure.type, lost > spare ? RDMSG_EVENT_WORKER_FAILED : 0);
	}
	await_closed(other.b, RDMSG_REASON_BAD_COMPLETION);
	assert_int_equal(test_node_counter(node, "interruptions"), 0);
}

STAGE_CASE(f6_a_chain_whose_last_wr_id_is_wrong_is_not_posted, NULL)
{
	struct pair victim = accept_peer();
	struct rc_path *p = rc_of(victim.b);
	struct rdmsg_send_wr chain[] = {
		{.wr_id = sq_wr_id(p, p->sq.head)},
		{.wr_id = 0, .flags = RDMSG_SEND_SIGNALLED},
	};

	world_allow("post_errors");
	/* This would strike at any request that reached the device. */
	fault_fire(subject->engine->regions.devs[0], FAULT_POST_SEND, 0);
	p->sq.head += RTE_DIM(chain);
	sq_post(group_of(p), p, chain, RTE_DIM(chain));
	assert_int_equal(p->base.state, PATH_FAILED);
	assert_int_equal(struck(FAULT_POST_SEND), 0);
	fault_calm(subject->engine->regions.devs[0]);
	await_closed(victim.b, RDMSG_REASON_QP_ERROR);
}

static void
flushes_are_silent(void)
{
	struct pair victim = accept_peer();

	/* With no acknowledgements, the sends are still there to be flushed. */
	sim_net_block(victim.a->node->host, subject->host);
	queue_plain(victim.b, 100, 1000);
	run_for_ms(10);
	test_link_abort(victim.b);
	await_closed(victim.b, RDMSG_REASON_ABORTED);
	await_closed(victim.a, RDMSG_REASON_DISCONNECTED);

	assert_in_range(counted("flushes"), 2, UINT32_MAX);
	assert_counter(subject, "completion_errors", 0);
	assert_int_equal(world_log_count(""), 0);
}

STAGE_CALL(f7_expected_flushes_are_counted_silently, "fault_junk=always", flushes_are_silent())
STAGE_CALL(f7_so_are_those_of_receives, "fault_junk=always,srq=off", flushes_are_silent())

STAGE_CASE(f7_an_unexpected_flush_is_logged_with_both_qps_and_the_state, NULL)
{
	struct pair victim = accept_peer();
	/* The subject's second QP, and the first of its peer. */
	const char *expected = test_format("(QP %u, peer QP %u, state ERR)",
					   rc_of(victim.b)->qp.number, rc_of(victim.a)->qp.number);

	world_allow("unexpected_flushes");
	afflict(victim.b, "cut=@1");
	queue_plain(victim.b, 1, 1000);
	await_closed(victim.b, RDMSG_REASON_QP_ERROR);
	assert_contains(world_log_line("Unexpected flush"), expected);
	assert_counter(subject, "unexpected_flushes", 1);
}

CASE(f7_unexpected_flushes_cannot_flood_the_log)
{
	enum {
		CONNS = 4 * LOG_LINES_PER_SECOND
	};
	struct pair pairs[CONNS];

	world_allow("unexpected_flushes");
	connect_many(pairs, CONNS, "max_conns=64,fault=none");
	assert_int_equal(fault_set(pairs[0].b->node->engine->regions.devs[0], "fault_cut=always"),
			 0);
	for (unsigned int i = 0; i < CONNS; i++)
		queue_plain(pairs[i].b, 1, 1000);
	for (unsigned int i = 0; i < CONNS; i++)
		await_closed(pairs[i].b, RDMSG_REASON_QP_ERROR);
	assert_counter(pairs[0].b->node, "unexpected_flushes", CONNS);
	assert_int_equal(world_log_count("Unexpected flush"), LOG_LINES_PER_SECOND);
}

static void
fail_with(struct pair pair, enum fault_kind kind, enum rdmsg_wc_status status)
{
	uint64_t before = struck(kind);
	bool retries = status == RDMSG_WC_RETRY_EXCEEDED;

	run_for_ms(1000); /* for the log's limit */
	world_log_clear();
	set_faults(test_format("fault_status=%s", error_statuses[status]));
	fault_fire(subject->engine->regions.devs[0], kind, rc_of(pair.b)->qp.number);
	queue_plain(kind == FAULT_SEND_ERROR ? pair.b : pair.a, 1, 1000);
	await(struck(kind) > before);
	assert_int_not_equal(conn_of(pair.b)->state, CONN_ESTABLISHED);
	await_closed(pair.b, retries ? RDMSG_REASON_RETRY_EXCEEDED : RDMSG_REASON_QP_ERROR);
	assert_contains(world_log_line(retries ? "Retry exceeded" : rdmsg_wc_status_name(status)),
			"state ERR");
	await(pair.a->closed.type != 0);
}

STAGE_CASE(f7_any_other_error_fails_the_connection, "fault_junk=always")
{
	struct pair victim = accept_peer();

	for (unsigned int status = RDMSG_WC_LOCAL_LENGTH; status <= RDMSG_WC_OTHER; status++) {
		fail_with(redial(victim), FAULT_SEND_ERROR, status);
		fail_with(redial(victim), FAULT_RECV_ERROR, status);
	}
}

static uint64_t
rx_mbufs_accounted_for(void)
{
	stage_await_lull();
	return rte_mempool_avail_count(subject->rx_pool) + counted("rx_posted");
}

STAGE_CASE(f7_data_for_a_dead_connection_goes_back_to_the_pool, "min_window=16")
{
	struct pair victim = accept_peer();
	uint64_t mbufs = rx_mbufs_accounted_for(), received = victim.b->received;

	subject->frozen = true;
	queue_plain(victim.a, 10, 1000);
	run_for_ms(10);
	test_link_abort(victim.b);
	subject->frozen = false;
	await_closed(victim.b, RDMSG_REASON_ABORTED);
	run_for_ms(10);

	assert_in_range(counted("rx_discarded"), 10, UINT32_MAX);
	assert_int_equal(victim.b->received, received);
	assert_int_equal(rx_mbufs_accounted_for(), mbufs);
}
