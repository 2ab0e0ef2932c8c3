/* SPDX-License-Identifier: BSD-3-Clause */
/* Buffers that could leak or be freed twice, and queues that could overflow. */

#include "sim/stage.h"

#define CHAIN 8
#define BATCH 16
#define SEND_QUEUE 16
#define FLUSHING_QPS 15
#define FIXED_CQ 160

static void
fail_each_index_of_a_chain(enum test_shape shape)
{
	const char *address = listen_on(add_peer("min_window=" RTE_STR(CHAIN)));

	world_allow("post_errors");
	for (unsigned int index = 0; index < CHAIN; index++) {
		struct pair pair = connect_to(subject, address);

		afflict(pair.a, test_format("post_send=@%u", index + 1));
		send_at_once(pair.a, CHAIN, 1000, shape);
		assert_int_equal(struck(FAULT_POST_SEND), index + 1);
		/* Those before the refused one are the device's, until they complete. */
		assert_int_equal(rc_of(pair.a)->sq.data_sends, index);
		await_closed(pair.a, RDMSG_REASON_QP_ERROR);
		assert_int_equal(pair.a->closed.closed.code, ENOMEM);
		await(pair.b->closed.type != 0);
		assert_in_range(pair.b->received, 0, index);
		stage_await_lull();
		assert_int_equal(counted("tx_mbufs"), 0);
		assert_true(rte_mempool_full(subject->source.pool));
	}
	assert_int_equal(counted("post_errors"), CHAIN);
	assert_contains(world_log_line("refused a send"), "firmware");
}

STAGE_CALL(buffer_post_fails_at_each_index_of_a_chain, "coalesce=0",
	   fail_each_index_of_a_chain(TEST_SHAPE_PLAIN))
STAGE_CALL(buffer_post_fails_at_each_index_of_a_copied_chain, "coalesce=0",
	   fail_each_index_of_a_chain(TEST_SHAPE_STRAY))

/* A whole batch waits in the CQ, and the device refuses each of its replacements in turn. */
static void
fail_each_index_of_a_refill(void)
{
	struct pair pair = connect_peer(NULL);

	world_allow("post_errors");
	for (unsigned int index = 0; index < BATCH; index++) {
		await(query(pair.b).tx_credits == BATCH);
		subject->frozen = true;
		queue_plain(pair.b, BATCH, 1000);
		run_for_ms(1);
		set_faults(test_format("fault_post_recv=@%u", index + 1));
		subject->frozen = false;
		await(all_taken(pair.b, pair.a) && struck(FAULT_POST_RECV) == index + 1);
	}
	assert_int_equal(counted("post_errors"), BATCH);
	exchange(pair);
	finish_both(pair);
}

#define FIXED_WINDOW "window=" RTE_STR(BATCH) ",min_window=" RTE_STR(BATCH)

STAGE_CALL(buffer_refill_fails_midway_through_a_batch, FIXED_WINDOW, fail_each_index_of_a_refill())
STAGE_CALL(buffer_refill_fails_midway_without_srq, FIXED_WINDOW ",srq=off",
	   fail_each_index_of_a_refill())

STAGE_CASE(buffer_reply_overtakes_its_send_completion, NULL)
{
	struct pair pair = connect_peer(NULL);
	struct rte_mbuf *request = test_link_make(pair.a, 0, 1000, TEST_SHAPE_PLAIN);

	afflict(pair.a, "send_hold=always");
	rte_mbuf_refcnt_update(request, 1);
	assert_int_equal(test_link_send(pair.a, &request, 1), 1);
	await(pair.b->received == 1);
	queue_plain(pair.b, 1, 1000);
	await(pair.a->received == 1);
	run_for_ms(20);
	assert_true(struck(FAULT_SEND_HOLD) > 0);
	assert_int_equal(query(pair.a).delivered, 1);
	assert_int_equal(rte_mbuf_refcnt_read(request), 2);

	fault_calm(subject->engine->regions.devs[0]);
	await(query(pair.a).tx_mbufs == 0);
	finish_both(pair);
	assert_int_equal(rte_mbuf_refcnt_read(request), 1);
	rte_pktmbuf_free(request);
}

#define SHORT_QUEUE "coalesce=0,send_queue=" RTE_STR(SEND_QUEUE)

STAGE_CASE(overflow_credits_return_while_send_completions_are_withheld, SHORT_QUEUE)
{
	struct pair pair = connect_peer(NULL);

	afflict(pair.a, "send_hold=always");
	queue_plain(pair.a, 500, 1000);
	run_for_ms(100);
	assert_true(struck(FAULT_SEND_HOLD) > 0);
	assert_int_equal(query(pair.a).stall, RDMSG_STALL_SEND_QUEUE);
	assert_true(query(pair.a).tx_credits > 0);
	assert_in_range(pair.b->received, SEND_QUEUE / 2, SEND_QUEUE);
	assert_in_range(conn_sends_outstanding(pair.a), SEND_QUEUE / 2, SEND_QUEUE - 1);

	fault_calm(subject->engine->regions.devs[0]);
	await(all_taken(pair.a, pair.b));
	finish_both(pair);
}

/* Inline sends ask for no completion, so the last few have nothing to take them back. */
STAGE_CASE(overflow_ten_queue_depths_then_silence, SHORT_QUEUE)
{
	/* A patient peer, so that no heartbeat comes first. */
	struct pair pair = connect_peer("timeout=1min");

	do {
		assert_in_range(pair.a->sent, 0, 20 * SEND_QUEUE);
		queue_plain(pair.a, 1, 8);
		await(all_taken(pair.a, pair.b));
	} while (pair.a->sent < 10 * SEND_QUEUE || conn_sends_outstanding(pair.a) == 0 ||
		 rc_of(pair.a)->sq.awaited);
	run_for_ms(2 * TIMEOUT_MS / 16);
	assert_int_equal(conn_sends_outstanding(pair.a), 0);
	assert_int_equal(query(pair.a).tx_mbufs, 0);
	exchange(pair);
	finish_both(pair);
}

/* The worker is away while every QP but the bystander's fails, so all their flushes pile up. */
STAGE_CASE(overflow_every_qp_flushes_into_a_cq_of_fixed_size,
	   "max_conns=16,min_window=2,send_budget=1024,fault_max_cqe=" RTE_STR(FIXED_CQ))
{
	struct test_link *links[FLUSHING_QPS];
	struct test_node *peer = add_peer("max_conns=16,min_window=32");
	const char *address = listen_on(peer);
	uint32_t posted = 0;

	assert_in_range(rc_group_of(subject->worker->group)->lane->send_cq_capacity, 1, FIXED_CQ);
	for (unsigned int i = 0; i < FLUSHING_QPS; i++)
		links[i] = connect_to(subject, address).a;
	sim_net_cut(subject->host, peer->host);
	/* One after another, since the early ones then keep the largest shares. */
	for (unsigned int i = 0; i < FLUSHING_QPS; i++) {
		queue_plain(links[i], 24, 1000);
		run_for_ms(1);
	}
	for (unsigned int i = 0; i < FLUSHING_QPS; i++) {
		assert_int_equal(query(links[i]).stall, RDMSG_STALL_SEND_QUEUE);
		posted += conn_sends_outstanding(links[i]);
	}
	assert_in_range(posted, FIXED_CQ / 2, FIXED_CQ);

	subject->frozen = true;
	run_for_ms(RETRY_MS + 20);
	subject->frozen = false;
	for (unsigned int i = 0; i < FLUSHING_QPS; i++)
		await_closed(links[i], RDMSG_REASON_RETRY_EXCEEDED);
	assert_true(counted("flushes") + counted("retry_errors") >= posted);
}
