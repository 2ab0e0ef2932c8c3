/* SPDX-License-Identifier: BSD-3-Clause */
/* Messages of every size around each boundary arrive whole and in order, in any configuration. */
#include "engine/fixture.h"

#define MAX_LENGTHS 2048
#define DEFAULT_LIMIT (16 << 20)
#define PAST_ANY_INLINE 1100

struct lengths {
	uint32_t values[MAX_LENGTHS];
	unsigned int count;
	uint32_t limit;
};

static void
add_around(struct lengths *lengths, int64_t boundary, int64_t reach)
{
	for (int64_t length = boundary - reach; length <= boundary + reach; length++) {
		assert_in_range(lengths->count, 0, MAX_LENGTHS - 1);
		if (length >= 0 && length <= lengths->limit)
			lengths->values[lengths->count++] = length;
	}
}

static void
list_lengths(struct lengths *lengths, const struct test_link *link)
{
	struct rdmsg_conn_info info = query(link);
	int64_t fragment = info.fragment_size;
	/* A header of any plausible size lies within this of a boundary. */
	unsigned int reach = full_or_light(40, 1);

	*lengths = (struct lengths){.limit = info.max_message};
	for (int length = 0; length < PAST_ANY_INLINE; length += (int)full_or_light(1, 32))
		add_around(lengths, length, full_or_light(0, 1));
	add_around(lengths, RTE_MBUF_DEFAULT_DATAROOM, reach);
	for (int multiple = 1; multiple <= 3; multiple++)
		add_around(lengths, multiple * fragment, reach);
	/* The smallest window, the largest, and the steps between. */
	for (int window = 4; window <= 64; window *= (int)full_or_light(2, 16))
		add_around(lengths, window * fragment, 1);
	add_around(lengths, info.max_message, 1);
}

static void
send_every_length(struct pair pair)
{
	static struct lengths from_a, from_b;

	assert_int_equal(query(pair.a).max_message, query(pair.b).max_message);
	list_lengths(&from_a, pair.a);
	list_lengths(&from_b, pair.b);
	for (int round = 0; round < 2; round++) {
		pair.a->traffic = (struct test_traffic){
			.count = from_a.count,
			.lengths = from_a.values,
			.shape = round == 0 ? TEST_SHAPE_PLAIN : TEST_SHAPE_RANDOM,
		};
		pair.b->traffic = (struct test_traffic){
			.count = from_b.count,
			.lengths = from_b.values,
			.shape = round == 0 ? TEST_SHAPE_RANDOM : TEST_SHAPE_PLAIN,
		};
		await(all_taken(pair.a, pair.b) && all_taken(pair.b, pair.a));
	}
	assert_int_equal(pair.b->received, 2 * from_a.count);
	assert_int_equal(pair.a->received, 2 * from_b.count);

	/* Then in no order, so that every kind of message follows every other. */
	queue_messages(pair.a, full_or_light(300, 30), 0, 3 * query(pair.a).fragment_size);
	queue_messages(pair.b, full_or_light(1000, 100), 0, 400);
	finish_both(pair);
}

static void
sizes_with_keys(void **state)
{
	send_every_length(connect_new_nodes(*state));
}

CASE_WITH(sizes_plain, sizes_with_keys, NULL)
CASE_WITH(sizes_coalesce_off, sizes_with_keys, "coalesce=0")
CASE_WITH(sizes_coalesce_most, sizes_with_keys, "coalesce=32k")
CASE_WITH(sizes_copy_always, sizes_with_keys, "copy=always")
CASE_WITH(sizes_window_1, sizes_with_keys, "window=1")
CASE_WITH(sizes_tx_cap_1, sizes_with_keys, "tx_cap=1")
CASE_WITH(sizes_srq_off, sizes_with_keys, "srq=off")
NEEDS_QUEUES(sizes_srq_off)
CASE_WITH(sizes_rx_budget_0, sizes_with_keys, "rx_budget=0")
CASE_WITH(sizes_short_send_queue, sizes_with_keys, "send_queue=4")
NEEDS_QUEUES(sizes_short_send_queue)
CASE_WITH(sizes_least_of_everything, sizes_with_keys,
	  "window=1,tx_cap=1,rx_budget=0,send_queue=4,send_budget=0,max_conns=1,srq=off")

static void
unlike_buffers(const char *keys, uint32_t limit, uint16_t dialler_bytes, uint16_t listener_bytes)
{
	struct test_node *dialler =
		add_node(.spec = keys, .data_room = RTE_PKTMBUF_HEADROOM + dialler_bytes);
	struct test_node *listener =
		add_node(.spec = keys, .data_room = RTE_PKTMBUF_HEADROOM + listener_bytes);
	struct pair pair = connect_to(dialler, listen_on(listener));

	assert_int_equal(query(pair.b).fragment_size, RTE_MIN(dialler_bytes, listener_bytes));
	assert_int_equal(query(pair.b).max_message, limit);
	send_every_length(pair);
}

CASE_CALL(sizes_unlike_buffers_larger_at_the_listener,
	  unlike_buffers("max_message=100001", 100001, 700, 9000))
CASE_CALL(sizes_unlike_buffers_larger_at_the_dialler,
	  unlike_buffers("max_message=17k,srq=off,copy=always", 17408, 19872, 2048))
CASE_CALL(sizes_unlike_buffers_by_one_byte,
	  unlike_buffers("max_message=64k,window=2", 65536, 2048, 2047))

CASE(sizes_unlike_buffers_in_the_pool_for_copies)
{
	struct test_node *client = add_node(.spec = "max_message=4M", .copy_mbufs = 160,
					    .data_room = RTE_PKTMBUF_HEADROOM + 32000);
	struct test_node *server = add_node(.spec = "max_message=4M", .source_mbufs = 2200);
	struct pair pair = connect_to(client, listen_on(server));

	assert_int_equal(query(pair.a).max_message, 4 << 20);
	queue_plain(pair.b, 2, 4 << 20);
	finish_both(pair);
	assert_int_equal(pair.a->received_bytes, 2 * (4 << 20));
}

/* Windows give way first, since a lower limit loses packets. */
CASE(sizes_pool_too_small_for_the_windows)
{
	const char *keys = "max_message=64k,max_conns=16";
	struct test_node *client = add_node(.spec = keys, .rx_mbufs = 255);
	struct pair pair = connect_to(client, listen_on(add_node(.spec = keys)));

	assert_int_equal(query(pair.a).max_message, 65536);
	send_every_length(pair);
}

/* The engine's copies come from those pools too. */
static void
sizes_with_pinned_pools(void **state)
{
	struct test_node *client = add_node(.spec = *state, .pinned_rx_pool = true);
	struct test_node *server = add_node(.spec = *state, .pinned_rx_pool = true);

	send_every_length(connect_to(client, listen_on(server)));
}

CASE_WITH(sizes_pinned_pools, sizes_with_pinned_pools, NULL)
CASE_WITH(sizes_pinned_pools_coalesce_off, sizes_with_pinned_pools, "coalesce=0,srq=off")

CASE(sizes_unlike_options)
{
	struct pair pair = connect_nodes("max_message=100001,window=2,coalesce=0",
					 "min_window=16,srq=off,copy=always");

	assert_int_equal(query(pair.b).max_message, 100001);
	send_every_length(pair);
}

CASE(sizes_few_copy_buffers)
{
	struct test_node *client = add_node(.copy_mbufs = 160);

	send_every_length(connect_to(client, listen_on(add_node(.copy_mbufs = 160))));
}

CASE(sizes_pool_too_small_for_the_limit)
{
	struct test_node *client = add_node(.spec = "max_message=16M", .rx_mbufs = 511);
	struct test_node *server = add_node(.spec = "max_message=16M", .rx_mbufs = 700);
	struct pair pair = connect_to(client, listen_on(server));

	assert_in_range(query(pair.a).max_message, 16384, 511 * RTE_MBUF_DEFAULT_DATAROOM);
	send_every_length(pair);
}

CASE(sizes_default_limit)
{
	const char *keys = "max_message=16M,window=512,rx_budget=4096,send_budget=1024";
	struct test_node *client = add_node(.spec = keys, .source_mbufs = 8400);
	struct pair pair = connect_to(client, listen_on(add_node(.spec = keys)));

	assert_int_equal(query(pair.a).max_message, DEFAULT_LIMIT);
	queue_plain(pair.a, 1, DEFAULT_LIMIT);
	pair.b->traffic = pair.a->traffic;
	pair.b->traffic.count = full_or_light(1, 0);
	pair.b->traffic.shape = TEST_SHAPE_EXTERNAL;
	finish_both(pair);
	assert_int_equal(pair.b->received_bytes, DEFAULT_LIMIT);
}

/* The pool holds only a few of them, so half-received ones must not fill it. */
CASE(sizes_large_on_many_connections)
{
	struct test_node *client = add_node(.spec = "rx_budget=0", .source_mbufs = 2048);
	struct test_node *server = add_node(.spec = "rx_budget=0");
	const char *address = listen_on(server);
	struct pair pairs[8];

	for (size_t i = 0; i < RTE_DIM(pairs); i++)
		pairs[i] = connect_to(client, address);
	for (size_t i = 0; i < RTE_DIM(pairs); i++)
		queue_messages(pairs[i].a, full_or_light(8, 2), 150000, 256 << 10);
	for (size_t i = 0; i < RTE_DIM(pairs); i++)
		finish_both(pairs[i]);
	if (device_has_queues())
		assert_counter(server, "rx_grants", RTE_DIM(pairs) * full_or_light(8, 2));
}
