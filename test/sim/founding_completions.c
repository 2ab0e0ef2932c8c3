/* SPDX-License-Identifier: BSD-3-Clause */
/* F6 and F7: completions that name nothing, and errors that must be told from expected flushes. */
#include <stdio.h>

#include "rc/send_queue.h"
#include "sim/founding.h"

struct unwritten {
	const char *keys;
	enum fault_kind kind;
	const char *opcode;
};

#define UNWRITTEN(name, function, ...) \
	static const struct unwritten name##_case = {__VA_ARGS__}; \
	CASE_WITH(name, function, &name##_case)

/* A good completion comes just before, and is where an unwritten field would be read from. */
static const char *
provoke_unwritten(const struct scene *scene, const struct unwritten *unwritten)
{
	const char *line;

	world_allow("bad_completions");
	queue_plain(scene->victim.a, 1, 100);
	await(all_taken(scene->victim.a, scene->victim.b));
	fault_fire(scene->dev, unwritten->kind, rc_of(scene->victim.b)->qp.number);
	queue_messages(scene->victim.a, UINT32_MAX, 0, 20000);
	queue_messages(scene->victim.b, UINT32_MAX, 0, 20000);
	await(fault_struck(scene->dev, unwritten->kind) == 1);
	assert_counter(scene->node, "bad_completions", 1);
	await_closed(scene->victim.b, RDMSG_REASON_BAD_COMPLETION);

	line = world_log_line("names no posted work");
	assert_contains(line, unwritten->opcode);
	assert_contains(line, "status success");
	assert_contains(line, "vendor error 0");
	assert_contains(line, "check the device's firmware and driver");
	return line;
}

static void
one_connection_closes(void **state)
{
	const struct unwritten *unwritten = *state;
	struct scene scene = scene_open(unwritten->keys);
	struct rdmsg_conn_info info = query(scene.victim.b);

	/* Of a QP's own receives, the one that went unnamed is awaited in vain. */
	if (!scene.node->worker->ctx.limits.srq)
		world_allow("drain_timeouts");
	assert_contains(provoke_unwritten(&scene, unwritten), info.peer_address);
	assert_counter(scene.node, "tx_mbufs", 0);
	exchange(scene.bystander);
	exchange(connect_to(scene.victim.a->node, scene.address));
	/* No receive buffer is still thought to be posted that the device has used. */
	assert_int_equal(rc_group_of(scene.node->worker->group)->stock.lost, 0);
}

static void
every_connection_closes(void **state)
{
	const struct unwritten *unwritten = *state;
	struct scene scene = scene_open(unwritten->keys);

	world_allow("worker_failed");
	assert_contains(provoke_unwritten(&scene, unwritten), "peer unknown");
	await_closed(scene.bystander.b, RDMSG_REASON_BAD_COMPLETION);
	await(scene.node->failure.type == RDMSG_EVENT_WORKER_FAILED);
	assert_counter(scene.node, "tx_mbufs", 0);
	exchange(connect_to(scene.victim.a->node, listen_on(scene.bystander.a->node)));
}

UNWRITTEN(f6_unwritten_wr_id_of_a_send, one_connection_closes, "fault=none", FAULT_SEND_NO_WR_ID,
	  "opcode SEND")
UNWRITTEN(f6_unwritten_wr_id_of_a_receive, one_connection_closes, "fault=none", FAULT_RECV_NO_WR_ID,
	  "opcode RECV")
UNWRITTEN(f6_unwritten_wr_id_without_an_srq, one_connection_closes,
	  "fault_max_srq_wr=0,drain_timeout=100ms", FAULT_RECV_NO_WR_ID, "opcode RECV")
UNWRITTEN(f6_a_send_that_names_no_qp_either, every_connection_closes, "fault=none",
	  FAULT_SEND_NAMELESS, "opcode SEND")
UNWRITTEN(f6_a_receive_that_names_no_qp_either, every_connection_closes, "fault=none",
	  FAULT_RECV_NAMELESS, "opcode RECV")

CASE(f6_a_chain_whose_last_wr_id_is_wrong_is_not_posted)
{
	struct scene scene = scene_open("fault=none");
	struct rc_path *p = rc_of(scene.victim.b);
	struct rdmsg_send_wr chain[] = {
		{.wr_id = sq_wr_id(p, p->sq.head)},
		{.wr_id = 0, .flags = RDMSG_SEND_SIGNALLED},
	};

	world_allow("post_errors");
	/* This would strike at any request that reached the device. */
	fault_fire(scene.dev, FAULT_POST_SEND, 0);
	p->sq.head += RTE_DIM(chain);
	sq_post(group_of(p), p, chain, RTE_DIM(chain));
	assert_int_equal(p->base.state, PATH_FAILED);
	assert_int_equal(fault_struck(scene.dev, FAULT_POST_SEND), 0);
	fault_calm(scene.dev);
	await_closed(scene.victim.b, RDMSG_REASON_QP_ERROR);
	exchange(scene.bystander);
}

static void
flushes_are_silent(void **state)
{
	struct scene scene = scene_open(*state);

	/* With no acknowledgements, the sends are still there to be flushed. */
	sim_net_block(scene.victim.a->node->host, scene.node->host);
	queue_plain(scene.victim.b, 100, 1000);
	run_for_ms(10);
	test_link_abort(scene.victim.b);
	await_closed(scene.victim.b, RDMSG_REASON_ABORTED);
	await_closed(scene.victim.a, RDMSG_REASON_DISCONNECTED);

	assert_in_range(test_node_counter(scene.node, "flushes"), 2, UINT32_MAX);
	assert_counter(scene.node, "completion_errors", 0);
	assert_int_equal(world_log_count(""), 0);
	exchange(scene.bystander);
}

CASE_WITH(f7_expected_flushes_are_counted_silently, flushes_are_silent, "fault_junk=always")
CASE_WITH(f7_so_are_those_of_receives, flushes_are_silent, "fault_junk=always,srq=off")

CASE(f7_an_unexpected_flush_is_logged_with_both_qps_and_the_state)
{
	struct scene scene = scene_open("fault=none");
	char expected[80];

	world_allow("unexpected_flushes");
	/* The node's second QP, and the first of its peer. */
	snprintf(expected, sizeof(expected), "(QP %u, peer QP %u, state ERR)",
		 rc_of(scene.bystander.b)->qp.number, rc_of(scene.bystander.a)->qp.number);
	set_faults(scene.node, "fault_cut=@1");
	queue_plain(scene.bystander.b, 1, 1000);
	await_closed(scene.bystander.b, RDMSG_REASON_QP_ERROR);
	assert_contains(world_log_line("Unexpected flush"), expected);
	assert_counter(scene.node, "unexpected_flushes", 1);
	exchange(scene.victim);
}

CASE(f7_unexpected_flushes_cannot_flood_the_log)
{
	enum {
		CONNS = 4 * LOG_LINES_PER_SECOND
	};
	struct pair pairs[CONNS];

	world_allow("unexpected_flushes");
	connect_many(pairs, CONNS, "max_conns=64,fault=none");
	set_faults(pairs[0].b->node, "fault_cut=always");
	for (unsigned int i = 0; i < CONNS; i++)
		queue_plain(pairs[i].b, 1, 1000);
	for (unsigned int i = 0; i < CONNS; i++)
		await_closed(pairs[i].b, RDMSG_REASON_QP_ERROR);
	assert_counter(pairs[0].b->node, "unexpected_flushes", CONNS);
	assert_int_equal(world_log_count("Unexpected flush"), LOG_LINES_PER_SECOND);
}

static void
fail_with(const struct scene *scene, enum fault_kind kind, const char *option,
	  enum rdmsg_wc_status status)
{
	struct pair pair = connect_to(scene->victim.a->node, scene->address);
	uint64_t struck = fault_struck(scene->dev, kind);
	bool retries = status == RDMSG_WC_RETRY_EXCEEDED;

	run_for_ms(1000); /* for the log's limit */
	world_log_clear();
	set_faults(scene->node, option);
	fault_fire(scene->dev, kind, rc_of(pair.b)->qp.number);
	queue_plain(kind == FAULT_SEND_ERROR ? pair.b : pair.a, 1, 1000);
	await(fault_struck(scene->dev, kind) > struck);
	assert_int_not_equal(conn_of(pair.b)->state, CONN_ESTABLISHED);
	await_closed(pair.b, retries ? RDMSG_REASON_RETRY_EXCEEDED : RDMSG_REASON_QP_ERROR);
	assert_contains(world_log_line(retries ? "Retry exceeded" : rdmsg_wc_status_name(status)),
			"state ERR");
	await(pair.a->closed.type != 0);
}

CASE(f7_any_other_error_fails_the_connection)
{
	static const char *const options[] = {
		[RDMSG_WC_LOCAL_LENGTH] = "fault_status=local_length",
		[RDMSG_WC_LOCAL_PROTECTION] = "fault_status=local_protection",
		[RDMSG_WC_REMOTE_ACCESS] = "fault_status=remote_access",
		[RDMSG_WC_REMOTE_INVALID] = "fault_status=remote_invalid",
		[RDMSG_WC_RETRY_EXCEEDED] = "fault_status=retry_exceeded",
		[RDMSG_WC_RNR_EXCEEDED] = "fault_status=rnr_exceeded",
		[RDMSG_WC_BAD_RESPONSE] = "fault_status=bad_response",
		[RDMSG_WC_OTHER] = "fault_status=other",
	};
	struct scene scene = scene_open("fault_junk=always");

	for (unsigned int status = RDMSG_WC_LOCAL_LENGTH; status < RTE_DIM(options); status++) {
		fail_with(&scene, FAULT_SEND_ERROR, options[status], status);
		fail_with(&scene, FAULT_RECV_ERROR, options[status], status);
	}
	exchange(scene.bystander);
}

static uint64_t
rx_mbufs_accounted_for(const struct test_node *node)
{
	return rte_mempool_avail_count(node->rx_pool) + test_node_counter(node, "rx_posted");
}

CASE(f7_data_for_a_dead_connection_goes_back_to_the_pool)
{
	struct scene scene = scene_open("min_window=16,fault=none");
	uint64_t mbufs = rx_mbufs_accounted_for(scene.node), received = scene.victim.b->received;

	scene.node->frozen = true;
	queue_plain(scene.victim.a, 10, 1000);
	run_for_ms(10);
	test_link_abort(scene.victim.b);
	scene.node->frozen = false;
	await_closed(scene.victim.b, RDMSG_REASON_ABORTED);
	run_for_ms(10);

	assert_in_range(test_node_counter(scene.node, "rx_discarded"), 10, UINT32_MAX);
	assert_int_equal(scene.victim.b->received, received);
	assert_int_equal(rx_mbufs_accounted_for(scene.node), mbufs);
	exchange(scene.bystander);
}
