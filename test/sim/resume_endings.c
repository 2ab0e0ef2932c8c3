/* SPDX-License-Identifier: BSD-3-Clause */
/* Resumable connections that do not come back, and what each end is told. */
#include "sim/resume.h"

CASE(resume_gives_up_with_truthful_counts)
{
	struct pair pair = connect_new_nodes(RESUMABLE);
	uint64_t start_ns;

	queue_plain(pair.a, 5, 1000);
	await(query(pair.a).delivered == 5);
	pair.b->node->deaf = true;
	queue_plain(pair.a, 2, 1000);
	run_for_ms(10);
	sim_net_cut(pair.a->node->host, pair.b->node->host);
	pair.b->node->deaf = false;
	queue_plain(pair.a, 4, 1000);
	await(pair.a->interruptions == 1);
	start_ns = scenario_now_ns();
	await_closed(pair.a, RDMSG_REASON_GAVE_UP);
	assert_in_range(ms_since(start_ns), PATIENCE_MS - 1, PATIENCE_MS + SLACK_MS);
	await_closed(pair.b, RDMSG_REASON_GAVE_UP);
	assert_int_equal(pair.a->closed.closed.accepted, 11);
	assert_int_equal(pair.a->closed.closed.delivered, 5);
	assert_int_equal(pair.b->closed.closed.received, 7);
}

CASE(resume_finds_the_peer_restarted)
{
	struct test_node *client = add_node(.spec = RESUMABLE),
			 *server = add_node(.spec = RESUMABLE);
	struct pair pair = connect_to(client, world_listen(server, SERVICE, 0));

	load(pair);
	world_crash(server, WORLD_POWER_CUT);
	server = add_node(.spec = RESUMABLE, .host = server->host);
	world_listen(server, SERVICE, 0);
	await_closed(pair.a, RDMSG_REASON_PEER_RESTARTED);
	assert_int_equal(server->link_count, 0);
}

/* A second connection of the same client claims to be the first, with one bit of its token wrong.
 */
CASE(resume_with_a_wrong_token_disturbs_nothing)
{
	struct pair pair = connect_new_nodes(RESUMABLE);

	load(pair);
	for (unsigned int half = 0; half < 2; half++) {
		struct test_link *impostor = redial(pair).a;
		struct wire_ticket *ticket = &conn_of(impostor)->resume.ticket;

		pair.a->traffic.count = pair.b->traffic.count = 100;
		*ticket = conn_of(pair.a)->resume.ticket;
		ticket->token[half] ^= 1;
		fail_qp(impostor);
		await_closed(impostor, RDMSG_REASON_FORGOTTEN);
	}
	unload_and_finish(pair);
	assert_int_equal(pair.a->interruptions + pair.b->interruptions, 0);
}

static void
abort_while_up(struct test_link *link, const struct test_link *peer)
{
	uint64_t start_ns = scenario_now_ns();

	test_link_abort(link);
	await_closed(link, RDMSG_REASON_ABORTED);
	await_closed(peer, RDMSG_REASON_DISCONNECTED);
	assert_in_range(ms_since(start_ns), 0, SLACK_MS);
	assert_int_equal(peer->interruptions, 0);
}

CASE(resume_abort_while_up_is_told_at_once)
{
	struct pair pair = connect_new_nodes(RESUMABLE);

	load(pair);
	abort_while_up(pair.a, pair.b);
	pair = connect_new_nodes(RESUMABLE);
	load(pair);
	abort_while_up(pair.b, pair.a);
}

static void
abort_while_interrupted(bool by_dialler, enum rdmsg_reason peers_reason)
{
	struct pair pair = connect_new_nodes(RESUMABLE);
	struct test_link *link = by_dialler ? pair.a : pair.b;
	uint64_t start_ns;

	load(pair);
	interrupt(pair);
	start_ns = scenario_now_ns();
	test_link_abort(link);
	await_closed(link, RDMSG_REASON_ABORTED);
	assert_in_range(ms_since(start_ns), 0, SLACK_MS);
	world_calm();
	await_closed(find_peer(link), peers_reason);
}

CASE_CALL(resume_abort_by_an_interrupted_dialler,
	  abort_while_interrupted(true, RDMSG_REASON_GAVE_UP))

CASE_CALL(resume_abort_by_an_interrupted_listener,
	  abort_while_interrupted(false, RDMSG_REASON_FORGOTTEN))

/* The QP's failure alone would have been survived, so it is not the reason. */
CASE(resume_abort_just_after_a_fault_is_the_reason)
{
	struct pair pair = connect_new_nodes(RESUMABLE);

	fail_qp(pair.a);
	await(conn_of(pair.a)->state == CONN_FAILING);
	test_link_abort(pair.a);
	await_closed(pair.a, RDMSG_REASON_ABORTED);

	pair = connect_new_nodes(RESUMABLE);
	fail_qp(pair.a);
	await(conn_of(pair.a)->state == CONN_FAILING);
	test_link_abort(pair.b);
	await_closed(pair.a, RDMSG_REASON_DISCONNECTED);
}

/* The send and the farewell cross, so that the send completes after it. */
STAGE_CASE(resume_a_local_error_after_a_farewell_is_a_disconnect, "resume=on,sim_latency=100us")
{
	struct pair pair = connect_peer("resume=on,sim_latency=100us");

	run_for_ms(2);
	afflict(pair.a, "send_error=@1,fault_status=local_length");
	queue_plain(pair.a, 1, 1000);
	test_link_abort(pair.b);
	await_closed(pair.a, RDMSG_REASON_DISCONNECTED);
	assert_int_equal(struck(FAULT_SEND_ERROR), 1);
}

CASE(resume_on_one_end_is_no_resume)
{
	struct test_node *nodes[] = {add_node(.spec = RESUMABLE), add_node()};

	for (unsigned int i = 0; i < RTE_DIM(nodes); i++) {
		struct pair pair = connect_to(nodes[i], listen_on(nodes[!i]));

		assert_int_equal(query(pair.a).resumable + query(pair.b).resumable, 0);
		exchange(pair);
		fail_qp(pair.a);
		await_closed(pair.a, RDMSG_REASON_QP_ERROR);
		await_closed(pair.b, RDMSG_REASON_DISCONNECTED);
		assert_int_equal(pair.a->interruptions + pair.b->interruptions, 0);
	}
}
