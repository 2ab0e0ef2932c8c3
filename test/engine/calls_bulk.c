/* SPDX-License-Identifier: BSD-3-Clause */
/* Calls with bulk data: pulls, pushes, and buffers that are safe after a cancel. */
#include "engine/ends.h"

#define LENGTH ((size_t)1024 * 1024)
#define POISON 0xee

static uint8_t source[LENGTH], sink[LENGTH], store[LENGTH];

static void
fill(uint8_t *bytes, uint64_t seed)
{
	for (size_t at = 0; at < LENGTH; at += sizeof(seed))
		memcpy(bytes + at, &(uint64_t){test_random(&seed) & 0x7f7f7f7f7f7f7f7f},
		       sizeof(seed));
}

static bool
is_all(const uint8_t *bytes, size_t length, uint8_t value)
{
	return length == 0 || (bytes[0] == value && memcmp(bytes, bytes + 1, length - 1) == 0);
}

static struct rdmsg_rpc_event
start(struct rdmsg_call *call)
{
	call->peer = client.peer;
	call->method = METHOD;
	call->request = end_text(&client, "bulk");
	assert_int_equal(rdmsg_rpc_call(client.rpc, call), 0);
	return end_take(&server, RDMSG_RPC_REQUEST);
}

/* The server pulls all but the first byte, and pushes that back one byte further on. */
static void
echo_bulk(struct rdmsg_mem *mem, size_t length)
{
	const struct rdmsg_iov from[] = {
		{mem, source, length / 3}, {0}, {mem, source + length / 3, length - length / 3}};
	const struct rdmsg_iov to[] = {{NULL, sink, 1}, {NULL, sink + 1, length}};
	struct rdmsg_call call = {.source = from, .sink = to, .source_count = 3, .sink_count = 2};
	struct rdmsg_rpc_event event;

	memset(sink, POISON, length + 2);
	event = start(&call);
	assert_text(event.msg, "bulk");
	assert_int_equal(event.source_length, length);
	assert_int_equal(event.sink_length, length + 1);
	assert_int_equal(rdmsg_rpc_pull(server.rpc, event.request, 1, store, length - 1, 11), 0);
	assert_fails(rdmsg_rpc_push(server.rpc, event.request, 0, store, 1, 0), EBUSY, "MOVED");
	assert_int_equal(end_take(&server, RDMSG_RPC_MOVED).user, 11);
	assert_int_equal(rdmsg_rpc_push(server.rpc, event.request, 2, store, length - 1, 12), 0);
	assert_int_equal(rdmsg_rpc_reply(server.rpc, event.request, 0, NULL), 0);
	end_expect(&client, &call, 0, true);
	end_expect_moved(&server, 0);
	assert_int_equal(call.pushed, length - 1);
	assert_true(is_all(sink, 2, POISON));
	assert_int_equal(memcmp(sink + 2, source + 1, length - 1), 0);
	assert_int_equal(sink[length + 1], POISON);
}

static void
echo_each_size(const char *keys, const struct rdmsg_rpc_conf *conf, size_t longest)
{
	struct rdmsg_mem *mem;

	ends_connect(keys, conf);
	mem = register_memory(client.node, source, sizeof(source));
	fill(source, 1);
	for (size_t length = 1; length < longest; length = 3 * length + 1)
		echo_bulk(mem, length);
	assert_int_equal(rdmsg_mem_deregister(mem), 0);
	ends_close();
}

CASE_CALL(calls_move_bulk_data_of_each_size, echo_each_size(NULL, NULL, LENGTH))
CASE_CALL(calls_move_bulk_data_in_the_shortest_messages,
	  echo_each_size("max_message=64", NULL, 4096))
CASE_CALL(calls_move_bulk_data_in_place,
	  echo_each_size(NULL, &(struct rdmsg_rpc_conf){.conn_flags = RDMSG_CONN_RX_IN_PLACE},
			 LENGTH))

/* The server keeps only so many, and asks for the others. */
CASE(calls_with_a_small_source_are_pulled_without_the_caller)
{
	static struct rdmsg_call calls[130];
	const struct rdmsg_iov from = {NULL, source, 4096};
	rdmsg_request_t requests[RTE_DIM(calls)];

	ends_connect(NULL, NULL);
	fill(source, 2);
	for (size_t i = 0; i < RTE_DIM(calls); i++) {
		struct rdmsg_rpc_event event;

		calls[i] = (struct rdmsg_call){.source = &from, .source_count = 1};
		event = start(&calls[i]);
		assert_text(event.msg, "bulk");
		requests[i] = event.request;
	}
	assert_counter(client.node, "tx_messages", RTE_DIM(calls));
	assert_counter(server.node, "bulk_rides_lost", 2);
	for (size_t i = 0; i < RTE_DIM(calls); i++) {
		client.frozen = i == 0;
		memset(store, 0, from.length);
		assert_int_equal(rdmsg_rpc_pull(server.rpc, requests[i], 0, store, from.length, 0),
				 0);
		end_expect_moved(&server, 0);
		assert_int_equal(memcmp(store, source, from.length), 0);
		client.frozen = false;
		assert_int_equal(rdmsg_rpc_reply(server.rpc, requests[i], 0, NULL), 0);
		end_expect(&client, &calls[i], 0, true);
	}
	assert_counter(client.node, "bulk_tx_bytes", 2 * from.length);
	ends_close();
}

CASE(calls_refuse_a_range_out_of_bounds_and_change_no_byte)
{
	struct rdmsg_iov from = {NULL, source, 10000}, to = {NULL, sink, 100};
	struct rdmsg_call call = {.source = &from, .sink = &to, .source_count = 1, .sink_count = 1};
	struct rdmsg_rpc_event event;
	struct rdmsg_mem *mem;

	ends_connect(NULL, NULL);
	fill(source, 3);
	memset(sink, POISON, LENGTH);
	memset(store, 0, LENGTH);
	call.peer = client.peer;
	assert_int_equal(rdmsg_mem_register(server.node->engine, source, 10000, 0, &from.mem), 0);
	assert_fails(rdmsg_rpc_call(client.rpc, &call), EFAULT, "another engine");
	assert_int_equal(rdmsg_mem_deregister(from.mem), 0);
	assert_int_equal(
		rdmsg_mem_register(client.node->engine, source, 10000, RDMSG_MEM_READ_ONLY, &mem),
		0);
	from = (struct rdmsg_iov){mem, source + 1, 10000};
	assert_fails(rdmsg_rpc_call(client.rpc, &call), EFAULT, "not within");
	to = from = (struct rdmsg_iov){mem, source, 10000};
	assert_fails(rdmsg_rpc_call(client.rpc, &call), EROFS, "read-only");
	to = (struct rdmsg_iov){NULL, sink, 100};

	event = start(&call);
	rte_pktmbuf_free(event.msg);
	assert_fails(rdmsg_mem_deregister(mem), EBUSY, "in use");
	assert_fails(rdmsg_rpc_pull(server.rpc, event.request, 1, store, 10000, 0), ERANGE,
		     "source");
	assert_fails(rdmsg_rpc_push(server.rpc, event.request, 0, store, 101, 0), ERANGE, "sink");
	assert_fails(rdmsg_rpc_push(server.rpc, event.request, UINT64_MAX, store, 2, 0), ERANGE,
		     "sink");
	assert_int_equal(rdmsg_rpc_reply(server.rpc, event.request, 0, NULL), 0);
	assert_fails(rdmsg_rpc_push(server.rpc, event.request, 0, store, 1, 0), EALREADY, "reply");
	end_expect(&client, &call, 0, true);
	assert_true(is_all(sink, LENGTH, POISON) && is_all(store, LENGTH, 0));
	assert_int_equal(rdmsg_mem_deregister(mem), 0);
	ends_close();
}

/* The server is frozen in the middle, with frames on their way. */
static void
cancel_midway(bool pulls)
{
	const struct rdmsg_iov from = {NULL, source, LENGTH}, to = {NULL, sink, LENGTH};
	struct rdmsg_call call = {.source = &from, .sink = &to, .source_count = 1, .sink_count = 1};
	struct rdmsg_rpc_event event;
	uint64_t given;

	ends_connect(NULL, NULL);
	fill(source, 4);
	fill(store, 5);
	event = start(&call);
	rte_pktmbuf_free(event.msg);
	assert_int_equal(pulls ? rdmsg_rpc_pull(server.rpc, event.request, 0, store, LENGTH, 0)
			       : rdmsg_rpc_push(server.rpc, event.request, 0, store, LENGTH, 0),
			 0);
	client.frozen = !pulls;
	await_ends(test_node_counter(pulls ? client.node : server.node, "bulk_tx_bytes") > 0);
	client.frozen = false;
	server.frozen = true;
	assert_int_equal(rdmsg_rpc_cancel(client.rpc, &call), 0);
	given = test_node_counter(client.node, "bulk_tx_bytes");
	memset(source, POISON, LENGTH);
	memset(sink, POISON, LENGTH);
	end_expect(&client, &call, ECANCELED, true);

	server.frozen = false;
	end_expect_moved(&server, ECANCELED);
	assert_int_equal(end_take(&server, RDMSG_RPC_CANCELLED).request, event.request);
	assert_fails(rdmsg_rpc_push(server.rpc, event.request, 0, store, 1, 0), ECANCELED,
		     "Nobody");
	assert_int_equal(rdmsg_rpc_reply(server.rpc, event.request, 0, NULL), 0);
	ends_exchange();
	assert_true(pulls || test_node_counter(client.node, "bulk_late_bytes") > 0);
	assert_true(is_all(sink, LENGTH, POISON));
	assert_counter(client.node, "bulk_tx_bytes", given);
	assert_null(memchr(store, POISON, LENGTH));
	assert_counter(client.node, "conns_established", 1);
	ends_close();
}

CASE_CALL(calls_cancelled_in_a_pull_give_nothing_more_away, cancel_midway(true))
CASE_CALL(calls_cancelled_in_a_push_take_nothing_more_in, cancel_midway(false))

CASE(calls_with_long_pushes_do_not_all_end_last)
{
	static struct rdmsg_call calls[8];
	const struct rdmsg_iov to = {NULL, sink, LENGTH};
	rdmsg_request_t requests[RTE_DIM(calls)];

	ends_connect(NULL, NULL);
	for (size_t i = 0; i < RTE_DIM(calls); i++) {
		struct rdmsg_rpc_event event;

		calls[i] = (struct rdmsg_call){.sink = &to, .sink_count = 1};
		event = start(&calls[i]);
		rte_pktmbuf_free(event.msg);
		requests[i] = event.request;
	}
	for (size_t i = 0; i < RTE_DIM(calls); i++) {
		assert_int_equal(rdmsg_rpc_push(server.rpc, requests[i], 0, store, LENGTH, 0), 0);
		assert_int_equal(rdmsg_rpc_reply(server.rpc, requests[i], 0, NULL), 0);
	}
	await_ends(end_has(&server, RDMSG_RPC_MOVED));
	assert_in_range(test_node_counter(server.node, "bulk_tx_bytes"), 3 * LENGTH / 2,
			3 * LENGTH);
	for (size_t i = 0; i < RTE_DIM(calls); i++) {
		rte_pktmbuf_free(end_take(&client, RDMSG_RPC_COMPLETED).call->reply);
		end_expect_moved(&server, 0);
	}
	ends_close();
}

CASE(calls_in_flight_outnumber_max_regions)
{
	static struct rdmsg_call calls[200];
	static struct rdmsg_iov sinks[RTE_DIM(calls)];
	const size_t length = LENGTH / RTE_DIM(calls);
	struct rdmsg_mem *mem;

	ends_connect("max_regions=64", NULL);
	mem = register_memory(client.node, sink, LENGTH);
	fill(store, 6);
	for (size_t i = 0; i < RTE_DIM(calls); i++) {
		sinks[i] = (struct rdmsg_iov){mem, sink + i * length, length};
		calls[i] = (struct rdmsg_call){client.peer, .sink = &sinks[i], .sink_count = 1,
					       .method = METHOD};
		assert_int_equal(rdmsg_rpc_call(client.rpc, &calls[i]), 0);
	}
	await_ends(server.count == RTE_DIM(calls));
	for (size_t i = 0; i < RTE_DIM(calls); i++) {
		rdmsg_request_t request = end_take_request(&server);

		assert_int_equal(
			rdmsg_rpc_push(server.rpc, request, 0, store + i * length, length, 0), 0);
		assert_int_equal(rdmsg_rpc_reply(server.rpc, request, 0, NULL), 0);
	}
	for (size_t i = 0; i < RTE_DIM(calls); i++) {
		end_expect(&client, &calls[i], 0, true);
		end_expect_moved(&server, 0);
	}
	assert_int_equal(memcmp(sink, store, RTE_DIM(calls) * length), 0);
	assert_int_equal(rdmsg_mem_deregister(mem), 0);
	ends_close();
}
