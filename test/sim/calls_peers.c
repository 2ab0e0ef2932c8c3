/* SPDX-License-Identifier: BSD-3-Clause */
/* Calls to peers that stall or are absent, with the product's own timeouts. */
#include "kit/psk.h"
#include "msg/conn/conn.h"
#include "sim/calls/cases.h"

#define SERVICE 7400
#define FROZEN_PEERS 6
#define SLACK_NS (5 * RDMSG_MILLISECOND) /* for a dial and a few ticks */

static void
stall_for_6_s(const char *driver)
{
	struct test_peer *peer = connect_new_endpoints(small(driver));
	struct test_call *held = call_start(peer, .sink_length = 9000, .think_ns = RDMSG_SECOND);
	struct test_call *expired, *patient;

	run_for_ms(100);
	server_of(peer)->frozen = true;
	expired = call_start(peer, .timeout_ns = 5 * RDMSG_SECOND);
	patient = call_start(peer, .timeout_ns = 8 * RDMSG_SECOND);
	run_for_ms(6000);
	assert_true(peer->quiet);
	assert_int_equal(expired->call.error, ETIMEDOUT);
	server_of(peer)->frozen = false;
	call_await(held, 0);
	call_await(patient, 0);
	assert_null(expired->client);
	assert_int_equal(peer->quiets, 1);
	assert_int_equal(peer->backs, 1);
}

CALLS_CASE(calls_outlast_a_stall_of_6_s, stall_for_6_s)

/* The poll finds the timer of the second due, though not its deadline. */
static void
poll_late(const char *driver)
{
	struct test_peer *peer = connect_new_endpoints(small(driver));
	struct test_call *first;

	server_of(peer)->frozen = true;
	first = call_start(peer, .timeout_ns = RDMSG_MICROSECOND);
	call_start(peer, .timeout_ns = 5 * RDMSG_MILLISECOND);
	world_skip(5 * RDMSG_MILLISECOND - 1);
	world_step();
	assert_int_equal(first->call.error, ETIMEDOUT);
}

CALLS_CASE_ON(sim, calls_time_out_in_the_first_poll_after_their_deadline, poll_late,
	      "sim_latency=5us")

/* A connection that lacks an mbuf to copy into raises WRITABLE at each tick of a slow loop. */
static void
call_among_engine_events(const char *driver)
{
	struct test_peer *peer = connect_new_endpoints(small(driver));
	struct test_node *node = peer->endpoint->node;
	struct pair plain = connect_to(node, listen_on(add_node(.spec = small(driver))));
	struct conn *c = conn_by_handle(node->worker, plain.a->conn);
	struct test_call *answered = call_start(peer, .request_length = 64);
	struct test_call *expired = call_start(peer, .reply_time = REPLY_WHEN_CANCELLED,
					       .timeout_ns = RDMSG_MILLISECOND);

	node->max_events = 1;
	for (unsigned int i = 0; i < 10000 && expired->completed_ns == 0; i++) {
		event_raise(node->worker, c, RDMSG_EVENT_WRITABLE);
		world_step();
	}
	assert_int_not_equal(answered->completed_ns, 0);
	assert_int_equal(answered->call.error, 0);
	assert_int_equal(expired->call.error, ETIMEDOUT);
}

CALLS_CASE_ON(sim, calls_end_though_the_engine_has_an_event_for_every_poll,
	      call_among_engine_events, "sim_latency=5us")

static void
await_dial(const struct test_node *node)
{
	uint64_t refusals = test_node_counter(node, "handshake_errors");

	await(test_node_counter(node, "handshake_errors") != refusals);
}

static void
call_an_absent_server(const char *driver)
{
	const char *spec = test_format("%s,patience=5s", small(driver));
	struct endpoint *client =
		endpoint_open(add_node(.spec = spec), (struct rdmsg_rpc_conf){.max_calls = 2});
	struct test_node *server = add_endpoint(.spec = spec)->node;
	char address[RDMSG_ADDRESS_SIZE];
	struct test_call *untimed, *timed, *extra;
	struct test_peer *peer;

	if (strncmp(driver, "shm", strlen("shm")) == 0)
		world_shm_name(server->host, SERVICE, address);
	else
		sim_address((struct sim_place){server->host}, SERVICE, address);
	ledger_allow(server->host, 1u << RDMSG_REASON_NO_LISTENER);
	rte_log_set_level_pattern("rdmsg.history", RTE_LOG_INFO);
	peer = peer_name(client, address, server->host);
	untimed = call_start(peer, .request_length = 64);
	timed = call_start(peer, .by_address = true, .timeout_ns = 20 * RDMSG_SECOND);
	extra = call_make(peer, (struct call_plan){0});
	assert_int_equal(calls_submit(&extra, 1), 0);

	await_dial(client->node);
	for (unsigned int i = 1; i <= 12; i++) {
		uint64_t since_ns = scenario_now_ns();
		uint64_t backoff_ns = RTE_MIN(RDMSG_MILLISECOND << i, RDMSG_SECOND);

		await_dial(client->node);
		assert_in_range(scenario_now_ns() - since_ns, backoff_ns / 2,
				backoff_ns + SLACK_NS);
	}
	call_await(untimed, EHOSTUNREACH);
	assert_in_range(untimed->completed_ns - untimed->started_ns, 5 * RDMSG_SECOND,
			6 * RDMSG_SECOND + SLACK_NS);
	rte_log_set_level_pattern("rdmsg.history", RTE_LOG_NOTICE);
	assert_int_equal(world_log_count("failed (no_listener)"), 1);
	world_listen(server, SERVICE, 0);
	call_await(timed, 0);
	assert_true(timed->completed_ns - untimed->completed_ns < RDMSG_SECOND + SLACK_NS);
}

CALLS_CASE(calls_wait_within_bounds_for_an_absent_server, call_an_absent_server)

static void
call_with_a_wrong_key(const char *driver)
{
	const char *spec = test_format("%s,psk_file=", small(driver));
	struct endpoint *client =
		add_endpoint(.spec = test_format("%s%s", spec, test_psk_file("a")));
	struct test_node *server =
		add_endpoint(.spec = test_format("%s%s", spec, test_psk_file("b")))->node;
	struct test_call *call;

	ledger_allow(server->host, 1u << RDMSG_REASON_WRONG_PSK);
	call = call_start(peer_name(client, listen_on(server), server->host),
			  .timeout_ns = RDMSG_SECOND);
	call_await(call, EHOSTUNREACH);
	assert_int_equal(call->call.reason, RDMSG_REASON_WRONG_PSK);
}

CALLS_CASE_ON(tcp, calls_do_not_wait_for_a_peer_with_another_key, call_with_a_wrong_key, "ring=64k")

/* Each is being pushed more than its connection holds. */
static void
freeze_callers(struct endpoint *server, const char *spec)
{
	for (unsigned int i = 0; i < FROZEN_PEERS; i++) {
		struct endpoint *client = add_endpoint(.spec = spec);
		struct test_call *call =
			call_start(connect_endpoints(client, server), .sink_length = 256 * KIB);

		await(call->client != NULL);
		client->node->frozen = true;
		run_for_ms(5);
	}
}

static void
call_within_ms(struct test_peer *peer, uint32_t bulk_length, unsigned int milliseconds)
{
	call_await(call_start(peer, .request_length = 64, .reply_length = 64,
			      .source_length = bulk_length, .sink_length = bulk_length,
			      .timeout_ns = milliseconds * RDMSG_MILLISECOND),
		   0);
}

static void
serve_beside_frozen_peers(const char *driver)
{
	const char *spec = small(driver);
	struct endpoint *server = add_endpoint(.spec = spec, .copy_mbufs = 64);
	struct test_peer *healthy = connect_endpoints(add_endpoint(.spec = spec), server);

	freeze_callers(server, spec);
	assert_true(test_node_counter(server->node, "stalls_pool") > 0);
	call_within_ms(healthy, 64 * KIB, 100);
	hoard_pool(server->node, server->node->copy_pool, 0);
	call_within_ms(healthy, 0, 2);
	test_node_release_hoard(server->node);
	world_calm();
	await(ledger_is_idle());
}

CALLS_CASE(calls_pass_frozen_peers_that_hold_a_small_pool, serve_beside_frozen_peers)

/* Headers, or bulk data, could take every mbuf that is needed to send or to receive them. */
static void
call_with_a_tight_pool(const char *spec, struct test_node_conf conf, struct call_plan plan)
{
	struct endpoint *ends[2];

	conf.spec = spec;
	for (unsigned int i = 0; i < 2; i++)
		ends[i] = endpoint_open(add_configured_node(conf), (struct rdmsg_rpc_conf){0});
	connect_endpoints(ends[0], ends[1]);
	plan.timeout_ns = 10 * RDMSG_SECOND;
	for (unsigned int i = 0; i < 40; i++)
		call_start_planned(TAILQ_FIRST(&ends[i % 2]->peers), plan);
	for (unsigned int i = 0; i < ledger.call_count; i++)
		call_await(ledger.calls[i], 0);
}

static void
copy_in_a_tight_pool(const char *driver)
{
	call_with_a_tight_pool(test_format("%s,copy=always", small(driver)),
			       (struct test_node_conf){.copy_mbufs = 8},
			       (struct call_plan){.source_length = 3000, .sink_length = 9000});
}

static void
share_a_tight_pool(const char *driver)
{
	call_with_a_tight_pool(test_format("%s,resume=on,max_message=8k", small(driver)),
			       (struct test_node_conf){.rx_mbufs = 16},
			       (struct call_plan){.source_length = 3000});
}

CALLS_CASE(calls_leave_the_engine_mbufs_to_copy_into, copy_in_a_tight_pool)
CALLS_CASE_ON(tcp, calls_leave_the_engine_mbufs_to_receive_into, share_a_tight_pool, "ring=64k")

/* With one SGE, the copy of the first request is copied again, while the second has a header. */
static void
copy_twice_in_two_mbufs(const char *driver)
{
	const char *spec = test_format("%s,copy=always", small(driver));
	struct endpoint *client = add_endpoint(.spec = spec, .copy_mbufs = 2);
	struct test_peer *peer = connect_endpoints(client, add_endpoint(.spec = spec));
	struct test_call *calls[2];

	calls[0] = call_make(peer, (struct call_plan){.request_length = 200});
	calls[1] = call_make(peer, (struct call_plan){0});
	assert_int_equal(calls_submit(calls, 2), 2);
	call_await(calls[1], 0);
}

CALLS_CASE_ON(sim, calls_leave_the_engine_mbufs_to_copy_twice, copy_twice_in_two_mbufs, "sim_sge=1")

/* Nearly all of the pool is planned for credits, and a frame of an eighth of it needs a grant. */
static void
share_a_pool_of_credits(const char *driver)
{
	const char *spec = test_format(
		"%s,max_conns=6,max_message=3000,window=40,min_window=9,rx_budget=64,tx_cap=2",
		driver);
	struct endpoint *self = add_endpoint(.spec = spec, .data_room = RTE_PKTMBUF_HEADROOM + 64);

	for (unsigned int i = 0; i < 3; i++)
		connect_endpoints(self, self);
	run_for_ms(5);
	FOR_EACH_PEER(peer, self)
		for (unsigned int i = 0; i < 10; i++)
			call_start(peer, .request_length = 300, .reply_length = 300,
				   .sink_length = 4000);
	for (unsigned int i = 0; i < ledger.call_count; i++)
		call_await(ledger.calls[i], 0);
}

CALLS_CASE_ON(sim, calls_leave_the_engine_mbufs_to_post, share_a_pool_of_credits,
	      "srq=off,send_budget=1,send_queue=8")
