/* SPDX-License-Identifier: BSD-3-Clause */
/* Calls without bulk data: replies, errors, deadlines, cancels and peers. */
#include <unistd.h>

#include "engine/ends.h"
#include "msg/core/engine.h"
#include "util/chain.h"

#define MILLISECOND UINT64_C(1000000)
#define HOUR (3600000 * MILLISECOND)

static void
start(struct end *end, struct rdmsg_call *call)
{
	call->peer = end->peer;
	call->method = METHOD;
	assert_int_equal(rdmsg_rpc_call(end->rpc, call), 0);
}

CASE(calls_go_both_ways_and_are_replied_to_in_any_order)
{
	struct rdmsg_call first = {.user = 1}, second = {.user = 2}, back = {0};
	struct rdmsg_rpc_event requests[2];

	ends_connect(NULL, NULL);
	first.request = end_text(&client, "first");
	second.request = end_text(&client, "second");
	start(&client, &first);
	start(&client, &second);
	assert_fails(rdmsg_rpc_call(client.rpc, &first), EBUSY, "outstanding");
	requests[0] = end_take(&server, RDMSG_RPC_REQUEST);
	requests[1] = end_take(&server, RDMSG_RPC_REQUEST);
	assert_int_equal(requests[0].method, METHOD);
	assert_int_equal(requests[0].peer, server.peer);
	assert_text(requests[0].msg, "first");

	start(&server, &back);
	assert_int_equal(rdmsg_rpc_reply(client.rpc, end_take_request(&client), 0, NULL), 0);
	end_expect(&server, &back, 0, true);

	assert_int_equal(rdmsg_rpc_reply(server.rpc, requests[1].request, 22, requests[1].msg), 0);
	assert_ptr_equal(end_take(&client, RDMSG_RPC_COMPLETED).call, &second);
	assert_int_equal(second.status, 22);
	assert_text(second.reply, "second");
	assert_int_equal(
		rdmsg_rpc_reply(server.rpc, requests[0].request, 0, end_text(&server, "late")), 0);
	assert_ptr_equal(end_take(&client, RDMSG_RPC_COMPLETED).call, &first);
	assert_text(first.reply, "late");
	ends_close();
}

CASE(calls_leave_a_shared_request_unchanged)
{
	struct rdmsg_call calls[2] = {0};
	struct rte_mbuf *shared;
	uint64_t before;

	ends_connect(NULL, NULL);
	shared = end_text(&client, "to all");
	memset(shared->buf_addr, 0x5a, shared->data_off);
	rte_mbuf_refcnt_update(shared, RTE_DIM(calls));
	for (size_t i = 0; i < RTE_DIM(calls); i++) {
		struct rdmsg_rpc_event event;

		calls[i].request = shared;
		start(&client, &calls[i]);
		event = end_take(&server, RDMSG_RPC_REQUEST);
		assert_text(event.msg, "to all");
		assert_int_equal(rdmsg_rpc_reply(server.rpc, event.request, 0, NULL), 0);
		end_expect(&client, &calls[i], 0, true);
	}
	memcpy(&before, rte_pktmbuf_mtod(shared, const char *) - sizeof(before), sizeof(before));
	assert_int_equal(before, UINT64_C(0x5a5a5a5a5a5a5a5a));
	assert_text(shared, "to all");
	ends_close();
}

CASE(calls_name_each_mistake)
{
	struct rdmsg_call call = {.method = METHOD + 1};
	struct rte_mbuf *msg;
	rdmsg_request_t request;

	ends_connect("max_message=4k", NULL);
	assert_fails(rdmsg_rpc_call(client.rpc, &call), ESTALE, "no such peer");
	call.address = "";
	assert_fails(rdmsg_rpc_call(client.rpc, &call), EINVAL, "address");
	call.address = server.address;
	assert_int_equal(rdmsg_rpc_call(client.rpc, &call), 0);
	end_expect(&client, &call, ENOSYS, false);
	assert_contains(rdmsg_call_text(&call), "does not serve");

	call.request = rdmsg_chain_alloc(client.pool, 4096, RTE_MBUF_DEFAULT_DATAROOM);
	call.request->pkt_len++;
	assert_fails(rdmsg_rpc_call(client.rpc, &call), EINVAL, "chain");
	call.request->pkt_len = call.request->data_len;
	call.request->nb_segs = 1;
	assert_fails(rdmsg_rpc_call(client.rpc, &call), EINVAL, "chain");
	call.request->pkt_len = 4096;
	call.request->nb_segs = 2;
	start(&client, &call);
	end_expect(&client, &call, EMSGSIZE, false);

	start(&client, &call);
	request = end_take_request(&server);
	msg = rdmsg_chain_alloc(server.pool, 4096, RTE_MBUF_DEFAULT_DATAROOM);
	assert_fails(rdmsg_rpc_reply(server.rpc, request, 0, msg), EMSGSIZE, "4088 bytes");
	assert_fails(rdmsg_rpc_reply(server.rpc, 0, 0, msg), ENOENT, "no such request");
	assert_fails(rdmsg_rpc_reply(server.rpc, UINT64_MAX, 0, msg), ENOENT, "no such request");
	assert_int_equal(rdmsg_rpc_reply(server.rpc, request, 1, NULL), 0);
	end_expect(&client, &call, 0, true);

	/* The next call has the same slot, and must not get the second reply. */
	start(&client, &call);
	await_ends(end_has(&server, RDMSG_RPC_REQUEST));
	assert_fails(rdmsg_rpc_reply(server.rpc, request, 2, msg), EALREADY, "had its reply");
	assert_int_equal(msg->pkt_len, 4096);
	rte_pktmbuf_free(msg);
	assert_int_equal(rdmsg_rpc_reply(server.rpc, end_take_request(&server), 3, NULL), 0);
	end_expect(&client, &call, 0, true);
	assert_int_equal(call.status, 3);
	assert_fails(rdmsg_rpc_cancel(client.rpc, &call), EALREADY, "over");
	assert_counter(client.node, "conns_established", 1);
	ends_close();
}

CASE(calls_refuse_a_bad_configuration)
{
	struct rdmsg_worker *worker = add_node()->worker;

#define CREATE(...) \
	rdmsg_rpc_create(worker, \
			 &(struct rdmsg_rpc_conf){sizeof(struct rdmsg_rpc_conf), __VA_ARGS__})
	assert_not_made(CREATE(.flags = 2), EINVAL, "flags");
	assert_not_made(CREATE(.window = RDMSG_RPC_WINDOW_MAX + 1), EINVAL, "window");
	assert_not_made(CREATE(.timeout_ms = 1), EINVAL, "timeout_ms");
	assert_not_made(CREATE(.timeout_ms = 100, .quiet_ms = 100), EINVAL, "quiet_ms");
	assert_not_made(CREATE(.conn_flags = 2), EINVAL, "flags");
	for (int i = 0; i < 2; i++) {
		struct rdmsg_rpc *rpc = CREATE();

		assert_non_null(rpc);
		assert_not_made(CREATE(), EBUSY, "already");
		assert_int_equal(rdmsg_rpc_destroy(rpc), 0);
	}
}

/* The server is polled only afterwards, and finds all of them expired, however they come. */
CASE(calls_that_expire_while_their_server_stalls_are_not_run)
{
	static struct rdmsg_call calls[100];
	uint64_t start_ns;

	ends_connect("window=8", NULL);
	server.frozen = true;
	start_ns = test_now_ns();
	for (size_t i = 0; i < RTE_DIM(calls); i++) {
		calls[i] = (struct rdmsg_call){.timeout_ns = 100 * MILLISECOND};
		start(&client, &calls[i]);
	}
	for (size_t i = 0; i < RTE_DIM(calls); i++)
		assert_int_equal(end_take(&client, RDMSG_RPC_COMPLETED).call->error, ETIMEDOUT);
	assert_true(test_now_ns() - start_ns >= 99 * MILLISECOND);
	await_ends(test_now_ns() - start_ns > full_or_light(400, 1000) * MILLISECOND);
	server.frozen = false;
	ends_exchange();
	assert_counter(server.node, "requests", 1);
	assert_true(test_node_counter(server.node, "requests_refused") > 8);
	ends_close();
}

/* As if the server's clock ran fast, so that it is the reply that ends the call. */
CASE(calls_whose_server_gave_up_at_the_deadline_are_not_replied_to)
{
	struct rdmsg_call call = {.timeout_ns = HOUR};
	rdmsg_request_t request;

	ends_connect(NULL, NULL);
	start(&client, &call);
	request = end_take_request(&server);
	end_expire_request(&server, request);
	assert_fails(rdmsg_request_check(server.rpc, request, NULL), ETIMEDOUT, "deadline");
	assert_int_equal(rdmsg_rpc_reply(server.rpc, request, 0, NULL), 0);
	end_expect(&client, &call, ETIMEDOUT, true);
	ends_close();
}

static __thread struct rdmsg_call *call_in_the_gap;
static struct rdmsg_dev_env real;
static uint64_t gap_end_ns;

/* As if the thread were preempted just after it has read the clock, and a call came meanwhile. */
static uint64_t
preempted_now_ns(void *arg __rte_unused)
{
	struct rdmsg_call *call = call_in_the_gap;
	uint64_t now_ns = real.now_ns(real.arg);

	call_in_the_gap = NULL;
	if (call != NULL) {
		usleep(10000);
		gap_end_ns = real.now_ns(real.arg);
		start(&client, call);
	}
	return now_ns;
}

CASE(calls_lose_none_of_their_time_to_a_preempted_server)
{
	static const struct rdmsg_env env = {sizeof(env), .now_ns = preempted_now_ns};
	struct rdmsg_call call = {.timeout_ns = HOUR};
	rdmsg_request_t request;
	uint64_t left_ns;

	real = add_node()->engine->env;
	ends_env = &env;
	ends_connect(NULL, NULL);
	ends_exchange();
	client.frozen = true;
	call_in_the_gap = &call;
	ends_poll();
	client.frozen = false;
	request = end_take_request(&server);
	assert_int_equal(rdmsg_request_check(server.rpc, request, &left_ns), 0);
	assert_in_range(left_ns, HOUR - (real.now_ns(real.arg) - gap_end_ns), HOUR);
	assert_int_equal(rdmsg_rpc_reply(server.rpc, request, 0, NULL), 0);
	end_expect(&client, &call, 0, true);
	ends_close();
}

CASE(calls_end_in_the_first_poll_after_their_deadline)
{
	struct rdmsg_call call = {.timeout_ns = 1};
	struct rdmsg_rpc_event events[2];

	ends_open(NULL, NULL);
	assert_int_equal(rdmsg_rpc_peer(client.rpc, server.address, &client.peer), 0);
	for (unsigned int i = 0; i < 20; i++) {
		start(&client, &call);
		usleep(1);
		assert_int_equal(rdmsg_rpc_poll(client.rpc, events, 2, RDMSG_POLL_NO_SLOW), 1);
		assert_int_equal(call.outcome, RDMSG_CALL_TIMED_OUT);
	}
	ends_close();
}

CASE(calls_from_a_new_peer_carry_the_user_context_that_it_got_on_up)
{
	struct rdmsg_call call = {0};
	struct rdmsg_rpc_event event;

	ends_open(NULL, NULL);
	assert_int_equal(rdmsg_rpc_peer(client.rpc, server.address, &client.peer), 0);
	start(&client, &call);
	await_ends(end_has(&client, RDMSG_RPC_UP) || end_has(&server, RDMSG_RPC_UP));
	/* The call is there before the server looks again. */
	server.frozen = true;
	ends_linger();
	server.frozen = false;
	event = end_take(&server, RDMSG_RPC_UP);
	assert_int_equal(rdmsg_peer_set_user(server.rpc, event.peer, 4), 0);
	event = end_take(&server, RDMSG_RPC_REQUEST);
	assert_int_equal(event.user, 4);
	assert_int_equal(rdmsg_rpc_reply(server.rpc, event.request, 0, event.msg), 0);
	end_expect(&client, &call, 0, true);
	ends_close();
}

CASE(calls_wait_within_their_bound_and_are_unsent_until_there_is_room)
{
	struct rdmsg_call calls[4] = {0};
	rdmsg_request_t request;

	ends_connect(NULL, &(struct rdmsg_rpc_conf){.max_calls = 3, .window = 1});
	for (size_t i = 0; i < 3; i++)
		start(&client, &calls[i]);
	calls[3].peer = client.peer;
	assert_fails(rdmsg_rpc_call(client.rpc, &calls[3]), EAGAIN, "max_calls");
	request = end_take_request(&server);
	assert_int_equal(rdmsg_request_set_user(server.rpc, request, 5), 0);
	assert_int_equal(rdmsg_rpc_cancel(client.rpc, &calls[1]), 0);
	assert_int_equal(rdmsg_rpc_cancel(client.rpc, &calls[0]), 0);
	assert_fails(rdmsg_rpc_cancel(client.rpc, &calls[0]), EALREADY, "over");
	end_expect(&client, &calls[1], ECANCELED, false);
	end_expect(&client, &calls[0], ECANCELED, true);
	assert_int_equal(end_take(&server, RDMSG_RPC_CANCELLED).request, request);
	assert_int_equal(rdmsg_request_user(server.rpc, request), 5);
	assert_fails(rdmsg_request_check(server.rpc, request, NULL), ECANCELED, "Nobody waits");

	/* The server's one place is taken until it has replied. */
	ends_linger();
	assert_false(end_has(&server, RDMSG_RPC_REQUEST));
	assert_int_equal(rdmsg_rpc_reply(server.rpc, request, 0, end_text(&server, "dropped")), 0);
	assert_int_equal(rdmsg_request_user(server.rpc, request), 0);
	assert_int_equal(rdmsg_rpc_reply(server.rpc, end_take_request(&server), 0, NULL), 0);
	end_expect(&client, &calls[2], 0, true);
	ends_close();
}

CASE(calls_and_replies_wait_for_a_full_connection)
{
	static struct rdmsg_call calls[200];
	struct rdmsg_reply replies[RTE_DIM(calls)];

	ends_connect("window=4,tx_cap=4", NULL);
	server.frozen = true;
	for (size_t i = 0; i < RTE_DIM(calls); i++) {
		calls[i] = (struct rdmsg_call){.request = end_text(&client, "many")};
		start(&client, &calls[i]);
	}
	server.frozen = false;
	for (size_t i = 0; i < RTE_DIM(calls); i++)
		replies[i] = (struct rdmsg_reply){end_take_request(&server), NULL, i};
	assert_int_equal(rdmsg_rpc_reply_burst(server.rpc, replies, RTE_DIM(calls)),
			 RTE_DIM(calls));
	for (size_t i = 0; i < RTE_DIM(calls); i++) {
		end_expect(&client, &calls[i], 0, true);
		assert_int_equal(calls[i].status, i);
	}
	ends_close();
}

CASE(calls_to_a_named_peer_outlast_its_connection_unless_they_were_sent)
{
	struct rdmsg_peer_info info = {.size = sizeof(info)};
	struct rdmsg_call sent = {0}, waiting = {0};
	rdmsg_request_t request;

	ends_connect(NULL, &(struct rdmsg_rpc_conf){.window = 1});
	start(&client, &sent);
	start(&client, &waiting);
	request = end_take_request(&server);
	assert_int_equal(rdmsg_peer_query(server.rpc, server.peer, &info), 0);
	assert_int_equal(info.state, RDMSG_PEER_UP);
	assert_int_equal(info.requests, 1);
	assert_int_equal(rdmsg_abort(server.node->worker, info.conn), 0);
	end_expect(&client, &sent, ECONNABORTED, true);
	assert_int_equal(sent.reason, RDMSG_REASON_DISCONNECTED);
	assert_int_equal(end_take(&client, RDMSG_RPC_DOWN).peer, client.peer);
	assert_int_equal(end_take(&server, RDMSG_RPC_CANCELLED).request, request);
	assert_fails(rdmsg_peer_query(server.rpc, server.peer, &info), ESTALE, "no such peer");

	assert_int_equal(end_take(&client, RDMSG_RPC_UP).peer, client.peer);
	await_ends(end_has(&server, RDMSG_RPC_REQUEST));
	assert_int_equal(rdmsg_rpc_reply(server.rpc, request, 1, end_text(&server, "stale")), 0);
	assert_int_equal(rdmsg_rpc_reply(server.rpc, end_take_request(&server), 2, NULL), 0);
	end_expect(&client, &waiting, 0, true);
	assert_int_equal(waiting.status, 2);
	ends_close();
}

CASE(calls_get_the_replies_that_were_given_before_a_disconnect)
{
	struct rdmsg_call replied = {0}, held = {0};
	rdmsg_request_t request;

	ends_connect(NULL, NULL);
	start(&client, &replied);
	start(&client, &held);
	assert_int_equal(rdmsg_rpc_reply(server.rpc, end_take_request(&server), 0, NULL), 0);
	request = end_take_request(&server);
	assert_int_equal(rdmsg_rpc_disconnect(server.rpc, server.peer), 0);
	assert_fails(rdmsg_rpc_disconnect(server.rpc, server.peer), ESTALE, "no such peer");
	assert_int_equal(end_take(&server, RDMSG_RPC_CANCELLED).request, request);
	assert_int_equal(rdmsg_rpc_reply(server.rpc, request, 0, NULL), 0);
	end_expect(&client, &replied, 0, true);
	end_expect(&client, &held, ECONNABORTED, true);
	assert_int_equal(held.reason, RDMSG_REASON_FINISHED);
	assert_int_equal(end_take(&server, RDMSG_RPC_DOWN).peer, server.peer);
	ends_close();
}

CASE(calls_carry_private_data_and_share_a_worker_with_plain_messages)
{
	struct rdmsg_conn_params params = {sizeof(params), .data_length = 3, .data = "hi",
					   .user = 9};
	struct rdmsg_rpc_event event;
	struct rte_mbuf *msg;
	rdmsg_conn_t plain;

	ends_open(NULL, &(struct rdmsg_rpc_conf){.flags = RDMSG_RPC_PLAIN});
	assert_int_equal(rdmsg_rpc_connect(client.rpc, server.address, &params, &client.peer), 0);
	event = end_take(&server, RDMSG_RPC_UP);
	assert_string_not_equal(event.address, "");
	assert_int_equal(event.engine->peer.length, 3);
	assert_string_equal((const char *)event.engine->peer.data, "hi");
	assert_int_equal(end_take(&client, RDMSG_RPC_UP).user, 9);

	assert_int_equal(rdmsg_connect(client.node->worker, server.address, NULL, &plain), 0);
	event = end_take(&server, RDMSG_RPC_ENGINE);
	assert_int_equal(event.engine->type, RDMSG_EVENT_REQUEST);
	assert_int_equal(rdmsg_accept(server.node->worker, event.engine->conn, NULL), 0);
	await_ends(end_has(&client, RDMSG_RPC_ENGINE));
	msg = end_text(&client, "plain");
	assert_int_equal(rdmsg_tx_burst(client.node->worker, plain, &msg, 1), 1);
	assert_text(end_take(&server, RDMSG_RPC_MESSAGE).msg, "plain");
	ends_exchange();
	assert_int_equal(rdmsg_abort(client.node->worker, plain), 0);
	ends_close();
}

CASE(calls_and_plain_messages_refuse_each_other)
{
	struct rdmsg_call call = {.method = METHOD};
	struct test_link *plain;

	ends_open(NULL, NULL);
	plain = dial(add_node(), server.address);
	await_ends(plain->closed.type != 0);
	assert_int_equal(plain->closed.closed.reason, RDMSG_REASON_REJECTED);
	assert_int_equal(plain->closed.closed.code, EPROTONOSUPPORT);

	call.address = listen_on(plain->node);
	assert_int_equal(rdmsg_rpc_call(client.rpc, &call), 0);
	end_expect(&client, &call, EHOSTUNREACH, false);
	assert_int_equal(call.reason, RDMSG_REASON_VERSION);
	assert_false(end_has(&client, RDMSG_RPC_UP));
	assert_string_equal(end_take(&client, RDMSG_RPC_UNREACHABLE).address, call.address);
	await_ends(test_node_counter(client.node, "conns_failed") > 2);
	assert_false(end_has(&client, RDMSG_RPC_UNREACHABLE));
	call.timeout_ns = 1;
	assert_int_equal(rdmsg_rpc_call(client.rpc, &call), 0);
	await_ends(end_has(&client, RDMSG_RPC_COMPLETED));
	assert_int_equal(end_take(&client, RDMSG_RPC_COMPLETED).call->reason, RDMSG_REASON_VERSION);
	ends_close();
}

CASE(calls_that_are_running_get_their_replies_in_a_drain)
{
	struct rdmsg_call running = {0}, late = {0};
	rdmsg_request_t request;

	ends_connect(NULL, NULL);
	start(&client, &running);
	request = end_take_request(&server);
	assert_true(rdmsg_rpc_drain(server.rpc) > 0);
	late.request = end_text(&client, "late");
	start(&client, &late);
	end_expect(&client, &late, ECONNABORTED, false);
	assert_true(rdmsg_rpc_drain(server.rpc) > 0);
	assert_int_equal(rdmsg_rpc_reply(server.rpc, request, 0, NULL), 0);
	await_ends(rdmsg_rpc_drain(server.rpc) == 0);
	end_expect(&client, &running, 0, true);
	assert_true(end_has(&server, RDMSG_RPC_DOWN));
	ends_close();
}

CASE(calls_are_not_handed_out_while_their_peer_takes_no_replies)
{
	static struct rdmsg_call calls[200];
	unsigned int served = 0;

	ends_connect("window=256,tx_cap=4", NULL);
	ends_exchange();
	for (size_t i = 0; i < RTE_DIM(calls); i++) {
		calls[i] = (struct rdmsg_call){.request = end_text(&client, "many")};
		start(&client, &calls[i]);
	}
	/* Its replies are not taken, but all that it sends goes out. */
	assert_int_equal(rdmsg_pause(client.node->worker, end_peer(&client).conn), 0);
	while (served < RTE_DIM(calls)) {
		struct rte_mbuf *msg;

		if (!end_has(&server, RDMSG_RPC_REQUEST))
			await_ends(end_has(&server, RDMSG_RPC_REQUEST) ||
				   test_node_counter(server.node, "rx_messages") > RTE_DIM(calls));
		if (!end_has(&server, RDMSG_RPC_REQUEST))
			assert_int_equal(rdmsg_unpause(client.node->worker, end_peer(&client).conn),
					 0);
		msg = rdmsg_chain_alloc(server.pool, 32000, RTE_MBUF_DEFAULT_DATAROOM);
		assert_non_null(msg);
		assert_int_equal(
			rdmsg_rpc_reply(server.rpc, end_take_request(&server), served++, msg), 0);
		while (end_has(&client, RDMSG_RPC_COMPLETED))
			rte_pktmbuf_free(end_take(&client, RDMSG_RPC_COMPLETED).call->reply);
	}
	assert_int_equal(rdmsg_unpause(client.node->worker, end_peer(&client).conn), 0);
	while (end_peer(&client).calls > 0 || end_has(&client, RDMSG_RPC_COMPLETED))
		rte_pktmbuf_free(end_take(&client, RDMSG_RPC_COMPLETED).call->reply);
	for (size_t i = 0; i < RTE_DIM(calls); i++)
		assert_int_equal(calls[i].status, i);
	ends_close();
}

static bool
hands_out_no_more(void)
{
	uint64_t requests;

	while (end_has(&server, RDMSG_RPC_REQUEST))
		assert_int_equal(rdmsg_rpc_reply(server.rpc, end_take_request(&server), 0, NULL),
				 0);
	requests = test_node_counter(server.node, "requests");
	return end_peer(&server).requests > 0 &&
	       requests < test_node_counter(server.node, "rx_messages");
}

/* Or two ends that call each other could each wait for the other to receive. */
CASE(calls_that_were_held_back_are_handed_out_once_their_mbufs_are_needed)
{
	static struct rdmsg_call calls[100];
	uint64_t requests;
	size_t started = 0;

	ends_connect("window=4,tx_cap=1", NULL);
	assert_int_equal(rdmsg_pause(client.node->worker, end_peer(&client).conn), 0);
	memset(calls, 0, sizeof(calls));
	while (!hands_out_no_more()) {
		assert_true(started < RTE_DIM(calls) - 10);
		start(&client, &calls[started++]);
		await_ends(test_node_counter(server.node, "rx_messages") == started);
	}
	requests = test_node_counter(server.node, "requests");
	hoard_pool(server.node, server.node->rx_pool, 0);
	for (size_t i = 0; i < 10; i++)
		start(&client, &calls[started++]);
	await_ends(test_node_counter(server.node, "requests") > requests);
	test_node_release_hoard(server.node);
	assert_int_equal(rdmsg_unpause(client.node->worker, end_peer(&client).conn), 0);
	await_ends(!hands_out_no_more() && end_peer(&client).calls == 0);
	for (size_t i = 0; i < started; i++)
		rte_pktmbuf_free(end_take(&client, RDMSG_RPC_COMPLETED).call->reply);
	ends_close();
}

/* The replies would take all of the server's pool. */
static void
stall_with_replies_waiting(uint64_t timeout_ns, uint32_t quiet_ms, int error)
{
	static struct rdmsg_call calls[250];
	rdmsg_request_t requests[RTE_DIM(calls)];
	unsigned int failed = 0;

	ends_connect("window=4,tx_cap=4", &(struct rdmsg_rpc_conf){.quiet_ms = quiet_ms});
	for (size_t i = 0; i < RTE_DIM(calls); i++) {
		calls[i] = (struct rdmsg_call){.timeout_ns = timeout_ns};
		start(&client, &calls[i]);
		requests[i] = end_take_request(&server);
	}
	client.frozen = true;
	for (size_t i = 0; i < RTE_DIM(calls); i++) {
		struct rte_mbuf *msg =
			rdmsg_chain_alloc(server.pool, 8000, RTE_MBUF_DEFAULT_DATAROOM);

		if (error == ETIMEDOUT)
			end_expire_request(&server, requests[i]);
		assert_int_equal(rdmsg_rpc_reply(server.rpc, requests[i], 0, msg), 0);
	}
	await_ends(rte_mempool_avail_count(server.pool) >= server.pool->size / 4);
	client.frozen = false;
	for (size_t i = 0; i < RTE_DIM(calls); i++) {
		const struct rdmsg_call *call = end_take(&client, RDMSG_RPC_COMPLETED).call;

		assert_true(call->may_have_run && (call->error == 0 || (int)call->error == error));
		failed += call->error != 0;
		rte_pktmbuf_free(call->reply);
	}
	assert_in_range(failed, 50, RTE_DIM(calls) - 1);
	assert_counter(server.node, "replies_shed", error == ENOBUFS ? failed : 0);
	ends_close();
}

CASE_CALL(calls_of_a_quiet_peer_leave_the_others_mbufs, stall_with_replies_waiting(0, 50, ENOBUFS))
CASE_CALL(calls_keep_no_reply_past_their_deadline,
	  stall_with_replies_waiting(HOUR, 500000, ETIMEDOUT))

CASE(calls_have_their_results_after_a_destroy)
{
	struct rdmsg_call sent = {0}, waiting = {0};

	ends_connect(NULL, &(struct rdmsg_rpc_conf){.window = 1});
	waiting.request = end_text(&client, "unsent");
	start(&client, &sent);
	start(&client, &waiting);
	end_take_request(&server); /* which the server's destroy finds unanswered */
	assert_int_equal(rdmsg_rpc_destroy(client.rpc), 0);
	client.rpc = NULL;
	assert_int_equal(sent.outcome, RDMSG_CALL_CANCELLED);
	assert_true(sent.may_have_run);
	assert_int_equal(waiting.outcome, RDMSG_CALL_CANCELLED);
	assert_false(waiting.may_have_run);
	ends_close();
}
