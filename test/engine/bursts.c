/* SPDX-License-Identifier: BSD-3-Clause */
/* What rdmsg_tx_burst() takes, what it refuses, and what it does with the mbufs. */
#include "engine/fixture.h"

#define MAX_SEGMENTS 64

/* A chain as it was before it was sent: each segment's fields and its whole buffer. */
struct snapshot {
	unsigned int count;
	struct {
		const struct rte_mbuf *at;
		struct rte_mbuf fields;
		uint8_t buffer[RTE_MBUF_DEFAULT_BUF_SIZE];
	} segments[MAX_SEGMENTS];
};

static size_t
watched_bytes(const struct rte_mbuf *seg)
{
	return RTE_MIN(seg->buf_len, RTE_MBUF_DEFAULT_BUF_SIZE);
}

static void
snapshot_take(struct snapshot *snapshot, const struct rte_mbuf *seg)
{
	for (snapshot->count = 0; seg != NULL; seg = seg->next, snapshot->count++) {
		assert_in_range(snapshot->count, 0, MAX_SEGMENTS - 1);
		snapshot->segments[snapshot->count].at = seg;
		memcpy(&snapshot->segments[snapshot->count].fields, seg, sizeof(*seg));
		memcpy(snapshot->segments[snapshot->count].buffer, seg->buf_addr,
		       watched_bytes(seg));
	}
}

/* Fails if anything but a reference count has changed. Returns whether those are back too. */
static bool
snapshot_is_restored(const struct snapshot *snapshot)
{
	bool restored = true;

	for (unsigned int i = 0; i < snapshot->count; i++) {
		struct rte_mbuf now;

		memcpy(&now, snapshot->segments[i].at, sizeof(now));
		restored &= now.refcnt == snapshot->segments[i].fields.refcnt;
		now.refcnt = snapshot->segments[i].fields.refcnt;
		assert_memory_equal(&now, &snapshot->segments[i].fields, sizeof(now));
		assert_memory_equal(now.buf_addr, snapshot->segments[i].buffer,
				    watched_bytes(&now));
	}
	return restored;
}

static void
send_to_all(const struct pair *pairs, size_t count, uint32_t length, enum test_shape shape)
{
	static struct snapshot snapshot;
	struct rte_mbuf *msg = test_link_make(pairs[0].a, 0, length, shape);

	assert_non_null(msg);
	snapshot_take(&snapshot, msg);
	for (size_t i = 0; i < count; i++) {
		for (struct rte_mbuf *seg = msg; seg != NULL; seg = seg->next)
			rte_mbuf_refcnt_update(seg, 1);
		await(test_link_send(pairs[i].a, &msg, 1) == 1);
	}
	for (size_t i = 0; i < count; i++)
		await(snapshot_is_restored(&snapshot) && all_taken(pairs[i].a, pairs[i].b));
	rte_pktmbuf_free(msg);
}

static void
one_mbuf_to_many(void **state)
{
	static const uint32_t lengths[] = {0, 1, 64, 300, 1500, 2048, 5000, 30000};
	struct pair pairs[4];

	connect_many(pairs, RTE_DIM(pairs), *state);
	for (size_t i = 0; i < RTE_DIM(pairs); i++) {
		pairs[i].a->tx_key = 0;
		pairs[i].b->rx_key = 0;
	}
	for (size_t i = 0; i < RTE_DIM(lengths); i++)
		for (int shape = 0; shape <= TEST_SHAPE_RANDOM; shape += (int)full_or_light(1, 4))
			send_to_all(pairs, RTE_DIM(pairs), lengths[i], shape);
}

CASE_WITH(burst_never_writes_to_a_shared_mbuf, one_mbuf_to_many, NULL)
CASE_WITH(burst_never_writes_when_it_copies, one_mbuf_to_many, "copy=always")

static uint64_t
sends_for_one_burst(struct pair pair, uint32_t length)
{
	uint64_t before = test_node_counter(pair.a->node, "tx_sends");

	await(query(pair.a).tx_credits >= 16);
	send_at_once(pair.a, 16, length, TEST_SHAPE_PLAIN);
	await(all_taken(pair.a, pair.b));
	return test_node_counter(pair.a->node, "tx_sends") - before;
}

CASE(burst_coalesces_small_messages)
{
	struct pair pair = connect_new_nodes("min_window=64,coalesce=100");

	assert_int_equal(sends_for_one_burst(pair, 101), 16);
	assert_counter(pair.a->node, "tx_coalesced", 0);
	assert_in_range(sends_for_one_burst(pair, 100), 1, 8);
	assert_in_range(test_node_counter(pair.a->node, "tx_coalesced"), 8, 16);
}
NEEDS_QUEUES(burst_coalesces_small_messages)

CASE(burst_does_not_coalesce_when_off)
{
	struct pair pair = connect_new_nodes("min_window=64,coalesce=0");

	assert_int_equal(sends_for_one_burst(pair, 8), 16);
	assert_int_equal(sends_for_one_burst(pair, 0), 16);
	assert_counter(pair.a->node, "tx_coalesced", 0);
}
NEEDS_QUEUES(burst_does_not_coalesce_when_off)

CASE(burst_leaves_without_a_poll)
{
	struct pair pair = connect_new_nodes(NULL);

	await(query(pair.a).tx_credits > 0);
	pair.a->node->frozen = true;
	send_at_once(pair.a, 1, 8, TEST_SHAPE_PLAIN);
	await(pair.b->received == 1);
}

/* Lengths on both sides of every device's inline size, until each limit on a sender has been met.
 */
static void
lone_messages(void **state)
{
	struct pair pair = connect_new_nodes(*state);
	struct test_node *sender = pair.a->node;
	uint32_t count = 0;

	for (int round = 0; round < 3; round++) {
		await(query(pair.a).tx_credits > 0 && query(pair.a).tx_mbufs == 0);
		for (uint32_t credits = query(pair.a).tx_credits + 2; credits > 0; credits--)
			send_at_once(pair.a, 1, round == 0 ? 8 : ++count % 300, TEST_SHAPE_PLAIN);
		await(all_taken(pair.a, pair.b));
	}
	assert_counter(sender, "tx_messages", pair.a->sent);
	assert_counter(sender, "tx_bytes", pair.a->sent_bytes);
	finish_both(pair);
}

CASE_WITH(burst_of_one_until_credits_end, lone_messages, "min_window=150,window=150")
CASE_WITH(burst_of_one_on_a_short_queue, lone_messages, "min_window=150,window=150,send_queue=8")
NEEDS_QUEUES(burst_of_one_on_a_short_queue)
CASE_WITH(burst_of_one_on_a_small_budget, lone_messages, "min_window=150,window=150,send_budget=6")
NEEDS_QUEUES(burst_of_one_on_a_small_budget)

CASE(burst_copies_no_registered_data)
{
	struct pair pair = connect_new_nodes(NULL);

	send_at_once(pair.a, 8, 1500, TEST_SHAPE_PLAIN);
	send_at_once(pair.a, 8, 1500, TEST_SHAPE_CLONED);
	await(all_taken(pair.a, pair.b));
	assert_no_copies(pair.a->node);
}

CASE(burst_with_copy_always_pins_nothing)
{
	struct pair pair = connect_new_nodes("copy=always");

	test_link_pause(pair.b, true);
	send_at_once(pair.a, 32, 1500, TEST_SHAPE_PLAIN);
	assert_true(rte_mempool_full(pair.a->node->source.pool));
	assert_true(test_node_counter(pair.a->node, "tx_copies") > 0);
	test_link_pause(pair.b, false);
	finish_both(pair);
}

CASE(burst_tail_is_reclaimed_when_quiet)
{
	struct pair pair = connect_new_nodes("keepalive=1h");

	send_at_once(pair.a, 3, 1500, TEST_SHAPE_PLAIN);
	await(rte_mempool_full(pair.a->node->source.pool));
	await(rdmsg_tx_in_flight(pair.a->node->engine) == 0);
}

static void
assert_refused(struct test_link *link, struct rte_mbuf *msg, int error)
{
	assert_int_equal(test_link_send(link, &msg, 1), 0);
	assert_int_equal(rte_errno, error);
}

CASE(burst_stops_at_an_oversize_message)
{
	struct pair pair = connect_new_nodes("max_message=5000");
	struct rte_mbuf *msgs[] = {
		test_link_make(pair.a, 0, 5000, TEST_SHAPE_PLAIN),
		test_link_make(pair.a, 1, 5001, TEST_SHAPE_PLAIN),
		test_link_make(pair.a, 1, 1, TEST_SHAPE_PLAIN),
	};

	assert_int_equal(test_link_send(pair.a, msgs, 3), 1);
	assert_int_equal(rte_errno, EMSGSIZE);
	assert_int_equal(test_link_send(pair.a, &msgs[2], 1), 1);
	rte_pktmbuf_free(msgs[1]);
	finish_both(pair);
}

CASE(burst_keeps_a_limit_below_coalescing)
{
	struct pair pair = connect_new_nodes("max_message=1");
	struct rte_mbuf *msg = test_link_make(pair.a, 0, 2, TEST_SHAPE_PLAIN);

	assert_refused(pair.a, msg, EMSGSIZE);
	rte_pktmbuf_free(msg);
	queue_messages(pair.a, 100, 0, 1);
	finish_both(pair);
}

CASE(burst_refuses_a_malformed_chain)
{
	static const uint32_t lengths[] = {10, 1500, 5000};
	struct pair pair = connect_new_nodes(NULL);

	for (size_t i = 0; i < RTE_DIM(lengths); i++) {
		struct rte_mbuf *msg = test_link_make(pair.a, 0, lengths[i], TEST_SHAPE_PLAIN);

		for (int error = -1; error <= 1; error += 2) {
			msg->pkt_len += error;
			assert_refused(pair.a, msg, EINVAL);
			msg->pkt_len -= error;
			msg->nb_segs += error;
			assert_refused(pair.a, msg, EINVAL);
			msg->nb_segs -= error;
		}
		assert_int_equal(test_link_send(pair.a, &msg, 1), 1);
	}
	finish_both(pair);
}

/* As when a segment is linked by hand, and neither count is raised. */
CASE(burst_refuses_a_segment_that_is_not_counted)
{
	struct pair pair = connect_new_nodes(NULL);
	struct rte_mbuf *msgs[] = {test_link_make(pair.a, 0, 10, TEST_SHAPE_PLAIN),
				   test_link_make(pair.a, 1, 10, TEST_SHAPE_PLAIN)};
	struct rte_mbuf *tail = test_message_make(&pair.a->node->source, 0, 10, TEST_SHAPE_PLAIN);

	msgs[1]->next = tail;
	assert_refused(pair.a, msgs[1], EINVAL);
	assert_int_equal(test_link_send(pair.a, msgs, 2), 1);
	assert_int_equal(rte_errno, EINVAL);
	msgs[1]->next = NULL;
	rte_pktmbuf_free(tail);
	assert_int_equal(test_link_send(pair.a, &msgs[1], 1), 1);
	finish_both(pair);
}

CASE(burst_says_why_in_each_state)
{
	struct test_node *client = add_node(), *server = add_node();
	struct rte_mbuf *msg = test_message_make(&client->source, 0, 10, TEST_SHAPE_PLAIN);
	struct test_link *a = dial(client, listen_on(server)), *b;

	server->undecided = true;
	assert_refused(a, msg, ENOTCONN);
	b = await_request(a);
	assert_refused(b, msg, ENOTCONN);
	server->undecided = false;
	await(a->connected.type != 0 && b->connected.type != 0);
	assert_int_equal(test_link_send(a, &msg, 0), 0);
	test_link_finish(a);
	assert_refused(a, msg, EPIPE);
	test_link_abort(b);
	assert_refused(b, msg, EPIPE);
	await_closed(b, RDMSG_REASON_ABORTED);
	assert_refused(b, msg, ESTALE);
	rte_pktmbuf_free(msg);
}
