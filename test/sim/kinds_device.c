/* SPDX-License-Identifier: BSD-3-Clause */
/* Devices that change or fail, paths that do not fit, and providers that lack something. */
#include "sim/stage.h"

#define NARROW_MTU 1024

STAGE_CASE(device_port_flap_is_ridden_out, NULL)
{
	struct pair pair = connect_peer(NULL);

	for (unsigned int flap = 0; flap < 3; flap++) {
		uint64_t lost = sim_net_stats()->lost;

		load(pair);
		sim_port_set(subject->host, 0, false);
		run_for_ms(RETRY_MS / 2);
		sim_port_set(subject->host, 0, true);
		assert_true(sim_net_stats()->lost > lost);
	}
	unload_and_finish(pair);
	assert_int_equal(counted("async_events") - counted("last_wqe_events"), 6);
	assert_contains(world_log_line("port is down"), "cable");
}

STAGE_CASE(device_port_stays_down_and_then_returns, NULL)
{
	const char *address = listen_on(add_peer(NULL));
	struct pair pair = connect_to(subject, address);

	load(pair);
	sim_port_set(subject->host, 0, false);
	await_closed(pair.a, RDMSG_REASON_RETRY_EXCEEDED);
	await(pair.b->closed.type != 0);
	sim_port_set(subject->host, 0, true);
	exchange(connect_to(subject, address));
}

/* The engine keeps no GID index, so this is all that it sees. The guest reorders a real table. */
STAGE_CASE(device_gid_table_reorders, NULL)
{
	struct pair pair = connect_peer(NULL);

	load(pair);
	fault_fire(subject->engine->regions.devs[0], FAULT_ADDRESS_CHANGE, 0);
	await(counted("async_events") == 1);
	assert_int_equal(world_log_count("addresses changed"), 1);
	load(pair);
	unload_and_finish(pair);
	exchange(connect_to(pair.b->node, subject_address));
}

/* Connections in flow, in set-up and in teardown all close, and the worker takes no more. */
static void
expect_worker_failure(enum fault_kind kind, enum rdmsg_reason reason)
{
	struct pair flowing = connect_peer(NULL), closing = connect_peer(NULL);
	struct test_node *undecided = add_peer(NULL);
	struct test_link *dialling;

	world_allow("worker_failed");
	undecided->undecided = true;
	dialling = dial(subject, listen_on(undecided));
	await_request(dialling);
	load(flowing);
	afflict(closing.a, "beacon_lost=always");
	test_link_abort(closing.a);
	await(struck(FAULT_BEACON_LOST) == 1);

	afflict(flowing.a, "beacon_lost=never");
	fault_fire(subject->engine->regions.devs[0], kind, 0);
	await(subject->failure.type != 0);
	assert_int_equal(struck(kind), 1);
	assert_int_equal(subject->failure.closed.reason, reason);
	await_closed(flowing.a, reason);
	await_closed(dialling, reason);
	await_closed(closing.a, RDMSG_REASON_ABORTED);
	await(flowing.b->closed.type != 0);
	assert_int_equal(counted("qps"), 0);
	assert_int_equal(world_log_count("has failed"), 1);
	assert_fails(rdmsg_connect(subject->worker, subject_address, NULL, NULL), ENODEV,
		     "destroy it");
}

CASE(device_removed_under_load_with_no_flushes_and_failing_destroys)
{
	stage_open_apart(NULL);
	world_allow("quarantined post_errors leftovers");
	expect_worker_failure(FAULT_REMOVAL, RDMSG_REASON_DEVICE_FAILED);

	/* The device never let go of these, so they are not for reuse until it is closed. */
	assert_true(counted("quarantined") > 0);
	test_node_destroy_worker(subject);
	assert_true(rdmsg_tx_in_flight(subject->engine) > 0);
	assert_false(rte_mempool_full(subject->rx_pool));
	assert_contains(world_log_line("could not be destroyed"), "kernel's log");
	world_crash(subject, WORLD_POWER_CUT);
	assert_true(rte_mempool_full(subject->rx_pool) && rte_mempool_full(subject->source.pool));
	stage_close();
}

/* Another worker of the same engine has a connection throughout. */
static void
fail_one_worker(enum fault_kind kind, enum rdmsg_reason reason)
{
	struct pair spared;

	stage_open_apart(NULL);
	spared = connect_to(add_node(.sibling = subject), listen_on(add_peer(NULL)));
	expect_worker_failure(kind, reason);
	assert_int_equal(counted("tx_mbufs"), 0);
	exchange(spared);
	finish_both(spared);
	stage_close();
}

CASE_CALL(device_dead_cq_fails_one_worker,
	  fail_one_worker(FAULT_DEAD_CQ, RDMSG_REASON_DEVICE_FAILED))
CASE_CALL(device_fatal_cq_event_fails_one_worker,
	  fail_one_worker(FAULT_LANE_FATAL, RDMSG_REASON_DEVICE_FAILED))

CASE(device_nameless_completion_fails_one_worker)
{
	world_allow("bad_completions");
	fail_one_worker(FAULT_RECV_NAMELESS, RDMSG_REASON_BAD_COMPLETION);
}

static void
expect_retry_exceeded_with_causes(struct pair pair)
{
	static const char *const causes[] = {"peer", "link is down", "MTU", "GID", "traffic class"};
	struct rdmsg_conn_info info = query(pair.a);

	await_closed(pair.a, RDMSG_REASON_RETRY_EXCEEDED);
	assert_int_equal(counted("retry_errors"), 1);
	assert_contains(world_log_line("Retry exceeded"), info.peer_address);
	for (size_t i = 0; i < RTE_DIM(causes); i++) {
		assert_contains(world_log_line("Retry exceeded"), causes[i]);
		assert_contains(rdmsg_reason_text(RDMSG_REASON_RETRY_EXCEEDED), causes[i]);
	}
}

/* The bystander is on the other port. */
static uint64_t
drop_long_packets(struct sim_packet *packet, void *arg __rte_unused)
{
	return packet->from.port == 0 && packet->length > NARROW_MTU ? SIM_NEVER : 0;
}

/* Set-up, heartbeats and short messages pass, so the connection looks sound until a long one. */
STAGE_CASE(path_mtu_1024_against_4096, NULL)
{
	struct pair pair;

	sim_net_set_filter(drop_long_packets, NULL);
	pair = connect_peer(NULL);
	queue_plain(pair.a, 10, NARROW_MTU / 2);
	run_for_ms(2 * TIMEOUT_MS);
	queue_plain(pair.a, 1, 4096);
	expect_retry_exceeded_with_causes(pair);
	assert_int_equal(pair.a->closed.closed.delivered, 10);
}

/* As with a source GID that the peer has no route back to. */
STAGE_CASE(path_retry_exceeded_names_its_likely_causes, NULL)
{
	struct pair pair = connect_peer("sim_retry_time=1min");

	sim_net_block(pair.b->node->host, subject->host);
	queue_plain(pair.a, 1, 100);
	expect_retry_exceeded_with_causes(pair);
}

/* Every size around the boundaries, both ways, then a clean close and an abort in full flow. */
static void
exercise_provider(void)
{
	static const uint32_t lengths[] = {0,	0,    1,    47,	  48,	 49,	255, 256,
					   257, 2047, 2048, 2049, 10000, 65536, 0};
	const char *address = listen_on(add_peer(NULL));
	struct pair pair = connect_to(subject, address);

	for (enum test_shape shape = TEST_SHAPE_PLAIN; shape <= TEST_SHAPE_RANDOM; shape++) {
		for (uint16_t burst = 1; burst <= 8; burst *= 8) {
			pair.a->traffic = (struct test_traffic){.count = RTE_DIM(lengths),
								.lengths = lengths,
								.shape = shape,
								.burst = burst};
			pair.b->traffic = pair.a->traffic;
			await(all_taken(pair.a, pair.b) && all_taken(pair.b, pair.a));
		}
	}
	finish_both(pair);
	pair = connect_to(subject, address);
	load(pair);
	test_link_abort(pair.a);
	await_closed(pair.a, RDMSG_REASON_ABORTED);
	await_closed(pair.b, RDMSG_REASON_DISCONNECTED);
}

/* The fault driver traps a request that is beyond these limits. */
STAGE_CASE(provider_no_inline, "fault_max_inline=0")
{
	assert_int_equal(subject->engine->regions.devs[0]->caps.max_inline, 0);
	exercise_provider();
}

STAGE_CASE(provider_one_sge, "fault_max_sge=1")
{
	assert_int_equal(subject->engine->regions.devs[0]->caps.max_sge, 1);
	exercise_provider();
}

STAGE_CASE(provider_no_srq, "fault_max_srq_wr=0")
{
	assert_false(subject->worker->ctx.limits.srq);
	exercise_provider();
}

STAGE_CASE(provider_lacks_everything_at_once,
	   "fault_max_inline=0,fault_max_sge=1,fault_max_srq_wr=0,fault_empty_lost=always,"
	   "fault_last_wqe_event=off,fault_flushes_receives=off")
{
	assert_false(subject->engine->regions.devs[0]->caps.flushes_receives);
	exercise_provider();
}

/* The engine gives it no chance: even an empty message and the beacon have a header. */
STAGE_CASE(provider_drops_empty_sends, "fault_empty_lost=always,coalesce=0")
{
	exercise_provider();
	assert_int_equal(struck(FAULT_EMPTY_LOST), 0);
}

static uint64_t
count_plain_sends(struct sim_packet *packet, void *sends)
{
	assert_true(packet->type != SIM_WRITE && packet->type != SIM_READ);
	if (packet->type == SIM_SEND) {
		assert_true(packet->length >= sizeof(struct wire_header));
		++*(uint64_t *)sends;
	}
	return 0;
}

/* This device has none, so credits and acknowledgements must travel in the bytes of SENDs. */
STAGE_CASE(provider_no_immediate_data, NULL)
{
	static uint64_t sends;

	sim_net_set_filter(count_plain_sends, &sends);
	exercise_provider();
	stage_await_lull();
	assert_true(sends >= counted("tx_sends") + counted("tx_control"));
}
