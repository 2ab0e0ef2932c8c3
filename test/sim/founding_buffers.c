/* SPDX-License-Identifier: BSD-3-Clause */
/* F2 and F3: Tx buffers come back from dead peers, and a nearly empty pool splits no message. */
#include "sim/stage.h"

#define PEERS 300
#define TX_CAP 16
#define TRANSFER_LENGTH 8000
#define KEEPALIVE_NS RDMSG_SECOND
#define STRIDE_NS (5 * RDMSG_MILLISECOND)

/* The hub takes three seconds, which is three heartbeats, to learn of a power cut. */
#define HUB \
	"max_conns=300,max_message=8k,tx_cap=16,rx_budget=600,send_budget=128,keepalive=1s," \
	"sim_retry_time=3s,fault=none"
#define PEER "max_conns=1,max_message=8k,tx_cap=4,window=16,rx_budget=12,send_budget=2,keepalive=1s"

struct fleet {
	struct pair pairs[PEERS]; /* `b` is the hub's end */
	unsigned int count;
	uint32_t tx_cap;
	uint64_t longest_silence_ns;
};

static bool
is_doomed(unsigned int peer)
{
	return peer % 3 == 0;
}

static uint64_t
silence_ns(const struct test_link *link)
{
	assert_open(link);
	return link->node->worker->ctx.polled_ns - conn_of(link)->path->heard_ns;
}

static void
watch_fleet(void *arg)
{
	struct fleet *fleet = arg;

	for (unsigned int i = 0; i < fleet->count; i++) {
		struct pair pair = fleet->pairs[i];
		uint64_t longer_ns;

		if (pair.b->closed.type == 0 && conn_of(pair.b)->tx.mbufs > fleet->tx_cap)
			fail_msg("Peer %u holds more mbufs than tx_cap", i);
		if (is_doomed(i))
			continue;
		longer_ns = RTE_MAX(silence_ns(pair.a), silence_ns(pair.b));
		if (longer_ns > KEEPALIVE_NS + 2 * STRIDE_NS)
			fail_msg("Peer %u or the hub missed a heartbeat", i);
		fleet->longest_silence_ns = RTE_MAX(fleet->longest_silence_ns, longer_ns);
	}
}

static void
connect_fleet(struct fleet *fleet, struct test_node *hub)
{
	const char *address = listen_on(hub);

	for (unsigned int i = 0; i < fleet->count; i++)
		fleet->pairs[i].a = dial(add_node(.spec = PEER, .source_mbufs = 4), address);
	for (unsigned int i = 0; i < fleet->count; i++) {
		fleet->pairs[i].b = await_request(fleet->pairs[i].a);
		await(fleet->pairs[i].b->connected.type != 0);
	}
	world_set_stride(STRIDE_NS);
	world_watch(watch_fleet, fleet);
}

static void
transfer(struct test_link *link, uint64_t messages, enum test_shape shape)
{
	queue_plain(link, messages, TRANSFER_LENGTH);
	link->traffic.shape = shape;
	link->traffic.burst = 2;
}

static void
a_third_of_the_peers_die(enum test_shape shape)
{
	struct test_node *hub = add_node(.spec = HUB, .source_mbufs = PEERS * TX_CAP + 64);
	struct fleet fleet = {.count = PEERS, .tx_cap = TX_CAP};
	struct pair *pairs = fleet.pairs;
	uint64_t start_ns;

	connect_fleet(&fleet, hub);
	for (unsigned int i = 0; i < PEERS; i++)
		transfer(pairs[i].b, is_doomed(i) ? UINT32_MAX : 12, shape);
	for (unsigned int i = 0; i < PEERS; i += 3) {
		await(pairs[i].a->received > 0 && query(pairs[i].b).tx_mbufs > 0);
		world_crash(pairs[i].a->node, i % 4 == 0 ? WORLD_KILLED : WORLD_POWER_CUT);
	}

	/* The dead take all that they can, and still the living get more, well within a heartbeat.
	 */
	run_for_ms(200);
	start_ns = scenario_now_ns();
	for (unsigned int i = 0; i < PEERS; i++)
		if (!is_doomed(i))
			transfer(pairs[i].b, 4, shape);
	for (unsigned int i = 0; i < PEERS; i++)
		await(is_doomed(i) || all_taken(pairs[i].b, pairs[i].a));
	assert_in_range(scenario_now_ns() - start_ns, 0, KEEPALIVE_NS / 2);
	assert_in_range(test_node_counter(hub, "tx_mbufs"), PEERS / 4 * TX_CAP / 2, UINT32_MAX);

	for (unsigned int i = 0; i < PEERS; i += 3)
		await(pairs[i].b->closed.type != 0);
	run_for_ms(2500);
	assert_counter(hub, "qps", PEERS - PEERS / 3);
	assert_counter(hub, "tx_mbufs", 0);
	assert_int_equal(rdmsg_tx_in_flight(hub->engine), 0);
	assert_true(rte_mempool_full(hub->source.pool));
	assert_true(rte_mempool_full(hub->source.stray_pool));
	/* Heartbeats were all that there was to hear. */
	assert_true(fleet.longest_silence_ns >= KEEPALIVE_NS / 2);
	world_watch(NULL, NULL);
}

CASE_CALL(f2_a_third_of_300_peers_die_holding_the_applications_mbufs,
	  a_third_of_the_peers_die(TEST_SHAPE_PLAIN))
CASE_CALL(f2_a_third_of_300_peers_die_holding_tx_buffers,
	  a_third_of_the_peers_die(TEST_SHAPE_STRAY))

#define SMALL_FLEET 9
#define DEAD_PEER 3
#define GREEDY_HUB \
	"max_conns=9,max_message=8k,tx_cap=1024,keepalive=1s,timeout=4s,sim_retry_time=3s,fault=" \
	"none"

static void
the_rx_pool_runs_dry(void **state)
{
	struct test_node *hub = add_node(.spec = *state, .rx_mbufs = 1000);
	struct fleet fleet = {.count = SMALL_FLEET, .tx_cap = 1024};
	struct rte_mempool *own_pool = hub->source.pool;
	struct pair *pairs = fleet.pairs;

	connect_fleet(&fleet, hub);
	hub->source.pool = hub->rx_pool;
	world_crash(pairs[DEAD_PEER].a->node, WORLD_POWER_CUT);
	for (unsigned int i = 0; i < SMALL_FLEET; i += 3) {
		pairs[i].a->node->deaf = true;
		queue_plain(pairs[i].b, UINT32_MAX, 1000);
	}
	await(rte_mempool_empty(hub->rx_pool));

	/* The healthy use up every buffer that was posted for their data, and none comes back. */
	hub->hoarding = true;
	for (unsigned int i = 0; i < SMALL_FLEET; i++)
		if (!is_doomed(i))
			queue_plain(pairs[i].a, 1000, 1000);
	run_for_ms(2500);
	assert_true(rte_mempool_empty(hub->rx_pool));
	assert_open(pairs[DEAD_PEER].b);

	/* What the dead peer gives back is soon gone too. Then two whole timeouts pass. */
	await(pairs[DEAD_PEER].b->closed.type != 0);
	run_for_ms(8000);
	assert_true(rte_mempool_empty(hub->rx_pool));
	assert_true(fleet.longest_silence_ns >= KEEPALIVE_NS / 2);
	for (unsigned int i = 0; i < SMALL_FLEET; i++)
		if (!is_doomed(i))
			assert_int_equal(query(pairs[i].a).stall, RDMSG_STALL_CREDIT);

	hub->source.pool = own_pool;
	test_node_release_hoard(hub);
	for (unsigned int i = 0; i < SMALL_FLEET; i += 3)
		if (i != DEAD_PEER)
			test_link_abort(pairs[i].b);
	for (unsigned int i = 0; i < SMALL_FLEET; i++)
		await(is_doomed(i) || all_taken(pairs[i].a, pairs[i].b));
	world_watch(NULL, NULL);
}

CASE_WITH(f2_heartbeats_go_on_when_sends_have_drained_the_rx_pool, the_rx_pool_runs_dry, GREEDY_HUB)
CASE_WITH(f2_they_do_so_without_an_srq, the_rx_pool_runs_dry, GREEDY_HUB ",srq=off")

CASE(f2_heartbeats_go_on_when_the_dead_hold_the_whole_send_budget)
{
	struct test_node *hub = add_node(.spec = GREEDY_HUB ",send_budget=2");
	struct fleet fleet = {.count = SMALL_FLEET, .tx_cap = 1024};

	connect_fleet(&fleet, hub);
	for (unsigned int i = 0; i < SMALL_FLEET; i += 3) {
		world_crash(fleet.pairs[i].a->node, WORLD_POWER_CUT);
		queue_plain(fleet.pairs[i].b, 1, 1000);
	}
	run_for_ms(2500);
	assert_in_range(rc_group_of(hub->worker->group)->sends.budget.used,
			hub->worker->ctx.limits.send_budget, UINT32_MAX);
	assert_true(fleet.longest_silence_ns >= KEEPALIVE_NS / 2);
	world_watch(NULL, NULL);
}

#define COPY_MBUFS 128
#define MOST_LEFT 6
#define ROOM RTE_MBUF_DEFAULT_DATAROOM

static const uint32_t lengths[] = {
	0, 1, 100, ROOM - 1, ROOM, ROOM + 1, 2 * ROOM, 2 * ROOM + 1, 5 * ROOM, 6 * ROOM + 1, 65536,
};

static void
leave_copy_mbufs(struct test_node *node, unsigned int left)
{
	await(rte_mempool_full(node->copy_pool));
	hoard_pool(node, node->copy_pool, left);
}

static struct pair
connect_with_tx_pool(const char *keys)
{
	struct test_node *sender = add_node(.spec = keys, .copy_mbufs = COPY_MBUFS);

	return connect_to(sender, listen_on(add_node()));
}

CASE(f3_fragments_are_copied_only_into_buffers_that_were_obtained)
{
	struct pair pair = connect_with_tx_pool("fault=none");

	for (unsigned int i = 0; i < RTE_DIM(lengths) * (MOST_LEFT + 1); i++) {
		uint32_t length = lengths[i / (MOST_LEFT + 1)], left = i % (MOST_LEFT + 1);
		struct rte_mbuf *msg = test_link_make(pair.a, 0, length, TEST_SHAPE_STRAY);
		uint64_t bytes = pair.b->received_bytes;

		leave_copy_mbufs(pair.a->node, left);
		assert_int_equal(test_link_send(pair.a, &msg, 1), 1);
		if (left == 0 && length >= ROOM - 1) {
			run_for_ms(20);
			assert_int_equal(query(pair.a).stall, RDMSG_STALL_POOL);
			assert_int_equal(pair.b->received_bytes, bytes);
		}
		if (left == 0)
			test_node_release_hoard(pair.a->node);
		await(all_taken(pair.a, pair.b));
		assert_int_equal(pair.b->received_bytes, bytes + length);
		test_node_release_hoard(pair.a->node);
	}
}

/* With one SGE, a copy is copied again to be sent. The application holds the rest of the pool. */
CASE(f3_copies_leave_an_mbuf_to_send_them_with)
{
	struct pair pair = connect_with_tx_pool("copy=always,sim_sge=1,fault=none");
	struct rte_mbuf *msgs[3];
	uint16_t sent;

	for (unsigned int i = 0; i < RTE_DIM(msgs); i++)
		msgs[i] = test_link_make(pair.a, i, 1000, TEST_SHAPE_PLAIN);
	leave_copy_mbufs(pair.a->node, RTE_DIM(msgs));
	sent = test_link_send(pair.a, msgs, RTE_DIM(msgs));
	await(all_taken(pair.a, pair.b));
	await(!pair.a->blocked);
	assert_int_equal(sent + test_link_send(pair.a, msgs + sent, RTE_DIM(msgs) - sent),
			 RTE_DIM(msgs));
	await(pair.b->received == RTE_DIM(msgs));
	test_node_release_hoard(pair.a->node);
}

/* Each message must be copied, and the application takes every mbuf that comes free. */
static void
send_from_an_empty_pool(struct pair pair)
{
	struct test_node *node = pair.a->node;

	for (unsigned int i = 0; i < 8; i++) {
		struct rte_mbuf *msg = test_link_make(pair.a, 0, 1000, TEST_SHAPE_STRAY);

		assert_int_equal(test_link_send(pair.a, &msg, 1), 1);
		for (uint64_t start_ns = scenario_now_ns(); ms_since(start_ns) < 2; world_step())
			hoard_pool(node, node->rx_pool, 0);
		assert_int_equal(pair.b->received, i + 1);
	}
	test_node_release_hoard(node);
}

CASE(f3_the_mbuf_of_a_copy_goes_back_to_the_reserve)
{
	struct pair pair = connect_nodes("window=4,min_window=4,fault=none", "");

	hoard_pool(pair.a->node, pair.a->node->rx_pool, 0);
	send_from_an_empty_pool(pair);
}

CASE(f3_batches_leave_the_reserve_an_mbuf_for_copies)
{
	struct test_node *node = add_node(.spec = "window=4,min_window=4,fault=none");
	const char *address = listen_on(add_node());
	struct pair pairs[] = {connect_to(node, address), connect_to(node, address)};

	hoard_pool(node, node->rx_pool, 0);
	node->hoarding = true;
	for (unsigned int i = 0; i < RTE_DIM(pairs); i++)
		queue_plain(pairs[i].b, 4, 8);
	run_for_ms(2);
	assert_in_range(pairs[0].a->received + pairs[1].a->received, 4, 7);
	send_from_an_empty_pool(pairs[0]);
}

CASE(f3_a_message_is_copied_whole_or_stays_the_callers)
{
	struct pair pair = connect_with_tx_pool("copy=always,fault=none");
	struct test_node *sender = pair.a->node;

	for (unsigned int i = 0; i < RTE_DIM(lengths) * (MOST_LEFT + 1); i++) {
		uint32_t length = lengths[i / (MOST_LEFT + 1)], left = i % (MOST_LEFT + 1);
		struct rte_mbuf *msg = test_link_make(pair.a, 0, length, TEST_SHAPE_PLAIN);
		bool fits = left > 1 && length <= (left - 1) * ROOM; /* one is kept back */

		leave_copy_mbufs(sender, left);
		assert_int_equal(test_link_send(pair.a, &msg, 1), fits);
		if (!fits) {
			assert_int_equal(rte_errno, EAGAIN);
			assert_int_equal(rte_mempool_avail_count(sender->copy_pool), left);
			assert_counter(sender, "tx_mbufs", 0);
			test_node_release_hoard(pair.a->node);
			await(!pair.a->blocked);
			assert_int_equal(test_link_send(pair.a, &msg, 1), 1);
		}
		await(all_taken(pair.a, pair.b));
		test_node_release_hoard(pair.a->node);
	}
}

CASE(f3_small_messages_go_singly_when_there_is_no_buffer_to_share)
{
	struct pair pair = connect_with_tx_pool("fault=none");

	leave_copy_mbufs(pair.a->node, 0);
	queue_plain(pair.a, 100, 200);
	await(all_taken(pair.a, pair.b));
	assert_counter(pair.a->node, "tx_coalesced", 0);
	test_node_release_hoard(pair.a->node);
	queue_plain(pair.a, 100, 200);
	await(all_taken(pair.a, pair.b));
	assert_int_not_equal(test_node_counter(pair.a->node, "tx_coalesced"), 0);
}
