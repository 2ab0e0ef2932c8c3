/* SPDX-License-Identifier: BSD-3-Clause */
/* Buffers that could leak or be freed twice, and queues that could overflow. */
#include <stdio.h>

#include "sim/kinds.h"

#define CHAIN 8
#define BATCH 16
#define SEND_QUEUE 16
#define FLUSHING_QPS 15
#define FIXED_CQ 160

static void
fail_each_index_of_a_chain(enum test_shape shape)
{
	const char *address;

	stage_open("coalesce=0");
	world_allow("post_errors");
	address = listen_on(add_peer("min_window=" RTE_STR(CHAIN)));
	for (unsigned int index = 0; index < CHAIN; index++) {
		struct pair pair = connect_to(subject, address);
		struct rte_mbuf *msgs[CHAIN];
		char fault[32];

		for (unsigned int i = 0; i < CHAIN; i++)
			msgs[i] = test_link_make(pair.a, i, 1000, shape);
		snprintf(fault, sizeof(fault), "post_send=@%u", index + 1);
		afflict(pair.a, fault);
		assert_int_equal(test_link_send(pair.a, msgs, CHAIN), CHAIN);
		assert_int_equal(struck(FAULT_POST_SEND), index + 1);
		/* Those before the refused one are the device's, until they complete. */
		assert_int_equal(rc_of(pair.a)->sq.data_sends, index);
		await_closed(pair.a, RDMSG_REASON_QP_ERROR);
		await(pair.b->closed.type != 0);
		assert_in_range(pair.b->received, 0, index);
		stage_await_lull();
		assert_int_equal(counted("tx_mbufs"), 0);
		assert_true(rte_mempool_full(subject->source.pool));
	}
	assert_int_equal(counted("post_errors"), CHAIN);
	assert_contains(world_log_line("refused a send"), "firmware");
	stage_close();
}

CASE(buffer_post_fails_at_each_index_of_a_chain)
{
	fail_each_index_of_a_chain(TEST_SHAPE_PLAIN);
}

CASE(buffer_post_fails_at_each_index_of_a_copied_chain)
{
	fail_each_index_of_a_chain(TEST_SHAPE_STRAY);
}

/* A whole batch waits in the CQ, and the device refuses each of its replacements in turn. */
static void
fail_each_index_of_a_refill(void **state)
{
	struct pair pair;

	stage_open(*state);
	world_allow("post_errors");
	pair = connect_peer(NULL);
	for (unsigned int index = 0; index < BATCH; index++) {
		char options[32];

		await(query(pair.b).tx_credits == BATCH);
		stage_freeze(true);
		queue_plain(pair.b, BATCH, 1000);
		run_for_ms(1);
		snprintf(options, sizeof(options), "fault_post_recv=@%u", index + 1);
		assert_int_equal(fault_set(subject->engine->dev, options), 0);
		stage_freeze(false);
		await(all_taken(pair.b, pair.a) && struck(FAULT_POST_RECV) == index + 1);
	}
	assert_int_equal(counted("post_errors"), BATCH);
	exchange(pair);
	finish_both(pair);
	stage_close();
}

#define FIXED_WINDOW "window=" RTE_STR(BATCH) ",min_window=" RTE_STR(BATCH)

CASE_WITH(buffer_refill_fails_midway_through_a_batch, fail_each_index_of_a_refill, FIXED_WINDOW)
CASE_WITH(buffer_refill_fails_midway_without_srq, fail_each_index_of_a_refill,
	  FIXED_WINDOW ",srq=off")

CASE(buffer_reply_overtakes_its_send_completion)
{
	struct rte_mbuf *request;
	struct pair pair;

	stage_open(NULL);
	pair = connect_peer(NULL);
	afflict(pair.a, "send_hold=always");
	request = test_link_make(pair.a, 0, 1000, TEST_SHAPE_PLAIN);
	rte_mbuf_refcnt_update(request, 1);
	assert_int_equal(test_link_send(pair.a, &request, 1), 1);
	await(pair.b->received == 1);
	queue_plain(pair.b, 1, 1000);
	await(pair.a->received == 1);
	run_for_ms(20);
	assert_true(struck(FAULT_SEND_HOLD) > 0);
	assert_int_equal(query(pair.a).delivered, 1);
	assert_int_equal(rte_mbuf_refcnt_read(request), 2);

	fault_calm(subject->engine->dev);
	await(query(pair.a).tx_mbufs == 0);
	finish_both(pair);
	assert_int_equal(rte_mbuf_refcnt_read(request), 1);
	rte_pktmbuf_free(request);
	stage_close();
}

static uint32_t
outstanding(const struct test_link *link)
{
	return rc_of(link)->sq.head - rc_of(link)->sq.tail;
}

#define SHORT_QUEUE "coalesce=0,send_queue=" RTE_STR(SEND_QUEUE)

CASE(overflow_credits_return_while_send_completions_are_withheld)
{
	struct pair pair;

	stage_open(SHORT_QUEUE);
	pair = connect_peer(NULL);
	afflict(pair.a, "send_hold=always");
	queue_plain(pair.a, 500, 1000);
	run_for_ms(100);
	assert_true(struck(FAULT_SEND_HOLD) > 0);
	assert_int_equal(query(pair.a).stall, RDMSG_STALL_SEND_QUEUE);
	assert_true(query(pair.a).tx_credits > 0);
	assert_in_range(pair.b->received, SEND_QUEUE / 2, SEND_QUEUE);
	assert_in_range(outstanding(pair.a), SEND_QUEUE / 2, SEND_QUEUE - 1);

	fault_calm(subject->engine->dev);
	await(all_taken(pair.a, pair.b));
	finish_both(pair);
	stage_close();
}

/* Inline sends ask for no completion, so the last few have nothing to take them back. */
CASE(overflow_ten_queue_depths_then_silence)
{
	struct pair pair;

	stage_open(SHORT_QUEUE);
	/* A patient peer, so that no heartbeat comes first. */
	pair = connect_peer("timeout=1min");
	do {
		assert_in_range(pair.a->sent, 0, 20 * SEND_QUEUE);
		queue_plain(pair.a, 1, 8);
		await(all_taken(pair.a, pair.b));
	} while (pair.a->sent < 10 * SEND_QUEUE || outstanding(pair.a) == 0 ||
		 rc_of(pair.a)->sq.awaited);
	run_for_ms(2 * TIMEOUT_MS / 16);
	assert_int_equal(outstanding(pair.a), 0);
	assert_int_equal(query(pair.a).tx_mbufs, 0);
	exchange(pair);
	finish_both(pair);
	stage_close();
}

/* The worker is away while every QP but the bystander's fails, so all their flushes pile up. */
CASE(overflow_every_qp_flushes_into_a_cq_of_fixed_size)
{
	struct test_link *links[FLUSHING_QPS];
	struct test_node *peer;
	const char *address;
	uint32_t posted = 0;

	stage_open("max_conns=16,min_window=2,send_budget=1024,fault_max_cqe=" RTE_STR(FIXED_CQ));
	assert_in_range(rc_group_of(subject->worker->group)->lane->send_cq_capacity, 1, FIXED_CQ);
	peer = add_peer("max_conns=16,min_window=32");
	address = listen_on(peer);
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
		posted += outstanding(links[i]);
	}
	assert_in_range(posted, FIXED_CQ / 2, FIXED_CQ);

	stage_freeze(true);
	run_for_ms(RETRY_MS + 20);
	stage_freeze(false);
	for (unsigned int i = 0; i < FLUSHING_QPS; i++)
		await_closed(links[i], RDMSG_REASON_RETRY_EXCEEDED);
	assert_true(counted("flushes") + counted("retry_errors") >= posted);
	stage_close();
}
