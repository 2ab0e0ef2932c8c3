/* SPDX-License-Identifier: BSD-3-Clause */
/* A node's life: its engine, pools and worker, its loop, and the audit at its end. */
#include <inttypes.h>
#include <stdlib.h>

#include "kit/node.h"
#include "kit/pool.h"
#include "kit/test.h"

#define RX_CACHE 32
#define SOURCE_MBUFS 1024

static struct rte_mempool *
pool_create(const struct test_node_conf *conf, unsigned int count, unsigned int cache,
	    uint16_t data_room)
{
	return conf->strict_pools ? test_strict_pool_create(count, data_room)
				  : test_pool_create(count, cache, data_room);
}

static struct rte_mempool *
rx_pool_create(struct test_node *node, const struct test_node_conf *conf)
{
	struct rdmsg_pool_plan plan = {
		.size = sizeof(plan),
		.workers = 1,
		.tx_conns = conf->copy_mbufs == 0 && conf->stalled_conns == 0 ? 2 : 0,
		.stalled_conns = conf->stalled_conns,
		.held = conf->spare_mbufs,
		.max_message = conf->stalled_conns == 0,
		.data_room = conf->data_room != 0 ? conf->data_room : RTE_MBUF_DEFAULT_BUF_SIZE,
		.cache_size = conf->strict_pools ? 0 : RX_CACHE,
		.lcores = 2,
	};
	int needed;

	if (conf->rx_mbufs != 0)
		return pool_create(conf, conf->rx_mbufs, 0, plan.data_room);
	needed = rdmsg_mbufs_needed(node->engine, &plan);
	if (needed <= 0)
		fail_msg("%s", rdmsg_last_error());
	if (conf->pinned_rx_pool)
		return test_pinned_pool_create(needed, RX_CACHE, plan.data_room,
					       &node->pinned_memory);
	return pool_create(conf, needed, RX_CACHE, plan.data_room);
}

struct test_node *
test_node_open(const struct test_node_conf *conf)
{
	unsigned int source_mbufs = conf->source_mbufs != 0 ? conf->source_mbufs : SOURCE_MBUFS;
	uint16_t source_room =
		conf->source_room != 0 ? conf->source_room : RTE_MBUF_DEFAULT_BUF_SIZE;
	struct rdmsg_worker_conf worker_conf = {.size = sizeof(worker_conf), .id = conf->worker_id};
	struct test_node *node = test_zeroed(sizeof(*node));
	uint64_t seed = conf->seed;

	node->host = conf->host;
	node->tx_in_place = conf->tx_in_place;
	node->rx_in_place = conf->rx_in_place;
	TAILQ_INIT(&node->links);
	TAILQ_INIT(&node->open_links);
	node->max_events = TEST_MAX_BURST;
	node->owns_engine = conf->sibling == NULL;
	if (conf->sibling != NULL)
		node->engine = conf->sibling->engine;
	else if (conf->env != NULL)
		node->engine = rdmsg_open_env(conf->spec, conf->env);
	else
		node->engine = rdmsg_open(conf->spec);
	if (node->engine == NULL)
		fail_msg("%s", rdmsg_last_error());

	node->source.random = test_random(&seed);
	node->source.pool = conf->shared_source ? test_shared_pool_create(source_mbufs, source_room)
						: pool_create(conf, source_mbufs, 0, source_room);
	node->source.stray_pool = pool_create(conf, source_mbufs, 0, source_room);
	node->rx_pool = rx_pool_create(node, conf);
	if (conf->copy_mbufs != 0)
		node->copy_pool = pool_create(conf, conf->copy_mbufs, 0, source_room);
	worker_conf.rx_pool = node->rx_pool;
	worker_conf.tx_pool = node->copy_pool;
	node->worker = rdmsg_worker_create(node->engine, &worker_conf);
	if (node->worker == NULL || rdmsg_pool_register(node->engine, node->source.pool) != 0)
		fail_msg("%s", rdmsg_last_error());
	return node;
}

void
test_node_hoard(struct test_node *node, struct rte_mbuf *msg)
{
	if (node->hoard_count == 0 || rte_is_power_of_2(node->hoard_count))
		node->hoard = test_resize(node->hoard,
					  (2 * node->hoard_count + 1) * sizeof(struct rte_mbuf *));
	node->hoard[node->hoard_count++] = msg;
}

static bool
is_in_place(const struct test_node *node, const struct rte_mbuf *msg)
{
	return node->rx_in_place && node->pinned_memory == NULL && RTE_MBUF_HAS_EXTBUF(msg);
}

void
test_node_release_hoard(struct test_node *node)
{
	for (unsigned int i = 0; i < node->hoard_count; i++)
		if (is_in_place(node, node->hoard[i]))
			test_message_check(node->hoard[i], node->hoard[i]->tx_offload);
	rte_pktmbuf_free_bulk(node->hoard, node->hoard_count);
	free(node->hoard);
	node->hoard = NULL;
	node->hoard_count = 0;
	node->hoarding = false;
}

/* Each segment must be as rte_pktmbuf_reset() leaves one, but for its lengths and its chain. */
static void
assert_fresh(const struct test_node *node, const struct rte_mbuf *msg)
{
	bool in_place = is_in_place(node, msg);

	for (const struct rte_mbuf *seg = msg; seg != NULL; seg = seg->next) {
		assert_int_equal(seg->ol_flags,
				 in_place || node->pinned_memory != NULL ? RTE_MBUF_F_EXTERNAL : 0);
		assert_int_equal(seg->data_off, in_place ? 0 : RTE_PKTMBUF_HEADROOM);
		assert_true(!in_place || rte_pktmbuf_tailroom(seg) == 0);
		assert_int_equal(seg->port, RTE_MBUF_PORT_INVALID);
		assert_int_equal(seg->packet_type | seg->vlan_tci | seg->vlan_tci_outer |
					 seg->tx_offload,
				 0);
	}
}

/* What an application may leave in the mbufs that it frees. */
static void
soil(struct rte_mbuf *msg)
{
	for (struct rte_mbuf *seg = msg; seg != NULL; seg = seg->next) {
		seg->ol_flags |= RTE_MBUF_F_RX_VLAN | RTE_MBUF_F_TX_IPV4;
		seg->data_off = seg->port = seg->vlan_tci = seg->vlan_tci_outer = 1;
		seg->packet_type = UINT32_MAX;
		seg->tx_offload = UINT64_MAX;
	}
}

void
test_node_take_message(struct test_node *node, struct rte_mbuf *msg)
{
	uint64_t key = test_link_record_message(node, msg);

	assert_fresh(node, msg);
	if (node->hoarding) {
		msg->tx_offload = key;
		test_node_hoard(node, msg);
	} else {
		soil(msg);
		rte_pktmbuf_free(msg);
	}
}

static bool
take_messages(struct test_node *node)
{
	struct rte_mbuf *msgs[TEST_MAX_BURST];
	uint16_t wanted = 1 + test_random(&node->source.random) % TEST_MAX_BURST;
	uint16_t count = rdmsg_rx_burst(node->worker, msgs, wanted);

	assert_in_range(count, 0, wanted);
	for (uint16_t i = 0; i < count; i++)
		test_node_take_message(node, msgs[i]);
	return count > 0;
}

static bool
poll_worker(struct test_node *node)
{
	struct rdmsg_event events[TEST_MAX_BURST];
	unsigned int count = rdmsg_poll(node->worker, events, node->max_events, node->poll_flags);

	assert_in_range(count, 0, node->max_events);
	for (unsigned int i = 0; i < count; i++)
		test_link_record_event(node, &events[i]);
	return (!node->deaf && take_messages(node)) || count > 0;
}

bool
test_node_step(struct test_node *node)
{
	struct test_link *link;
	bool busy;

	if (node->frozen || node->worker == NULL)
		return false;
	busy = node->app != NULL ? node->app->poll(node->app) : poll_worker(node);
	TAILQ_FOREACH(link, &node->open_links, in_open)
		busy |= test_link_act(link);
	return busy;
}

uint64_t
test_node_counter(const struct test_node *node, const char *name)
{
	uint64_t value = 0;

	if (rdmsg_counter_read(node->worker, name, &value) != 0)
		fail_msg("%s", rdmsg_last_error());
	return value;
}

void
test_node_destroy_worker(struct test_node *node)
{
	if (node->app != NULL)
		node->app->close(node->app);
	node->app = NULL;
	rdmsg_worker_destroy(node->worker);
	node->worker = NULL;
	TAILQ_INIT(&node->open_links);
	node->open_count = 0;
}

void
test_node_close_engine(struct test_node *node)
{
	if (node->owns_engine && rdmsg_close(node->engine) != 0)
		fail_msg("%s", rdmsg_last_error());
	node->engine = NULL;
}

void
test_node_wind_down(struct test_node *node)
{
	struct test_link *link;

	node->frozen = false;
	node->poll_flags = 0;
	node->max_events = TEST_MAX_BURST;
	test_node_release_hoard(node);
	if (node->app != NULL)
		node->app->wind_down(node->app);
	TAILQ_FOREACH(link, &node->open_links, in_open)
		if (!link->aborted)
			test_link_abort(link);
}

bool
test_node_is_quiet(const struct test_node *node)
{
	static const char *const gauges[] = {"conns", "qps", "qps_retiring"};

	for (size_t i = 0; node->worker != NULL && i < RTE_DIM(gauges); i++)
		if (test_node_counter(node, gauges[i]) != 0)
			return false;
	if (node->worker != NULL &&
	    test_node_counter(node, "tx_mbufs") > test_node_counter(node, "quarantined"))
		return false;
	return node->open_count == 0 && (node->device_may_fail || node->engine == NULL ||
					 rdmsg_tx_in_flight(node->engine) == 0);
}

static void
audit_counters(const struct test_node *node)
{
	static const char *const zeros[] = {"stale_completions", "bad_completions", "quarantined"};
	uint64_t sent = 0, sent_bytes = 0, received = 0, received_bytes = 0;
	const struct test_link *link;

	for (size_t i = 0; !node->device_may_fail && i < RTE_DIM(zeros); i++)
		if (test_node_counter(node, zeros[i]) != 0)
			fail_msg("%s is %" PRIu64, zeros[i], test_node_counter(node, zeros[i]));
	TAILQ_FOREACH(link, &node->links, in_all) {
		assert_int_equal(link->closed.type, RDMSG_EVENT_CLOSED);
		sent += link->sent;
		sent_bytes += link->sent_bytes;
		received += link->received;
		received_bytes += link->received_bytes;
	}
	/* Its messages are counted with those of the links. */
	if (node->app != NULL)
		return;
	assert_counter(node, "tx_messages", sent);
	assert_counter(node, "tx_bytes", sent_bytes);
	assert_counter(node, "rx_messages", received);
	assert_counter(node, "rx_bytes", received_bytes);
}

static void
audit_links(const struct test_node *node, const struct test_node *other)
{
	const struct test_link *link, *peer;

	TAILQ_FOREACH(link, &node->links, in_all) {
		peer = test_link_find_peer(link, other);
		if (peer != NULL)
			test_link_audit(link, peer);
	}
}

static void
pool_close(struct rte_mempool *pool, const char *role)
{
	if (pool != NULL && rte_mempool_avail_count(pool) != pool->size)
		fail_msg("The %s pool has %u of its %u mbufs", role, rte_mempool_avail_count(pool),
			 pool->size);
	rte_mempool_free(pool);
}

static void
node_free(struct test_node *node)
{
	struct test_link *link, *next;

	assert_int_equal(node->source.externals, 0);
	pool_close(node->rx_pool, "rx");
	free(node->pinned_memory);
	pool_close(node->copy_pool, "copy");
	pool_close(node->source.pool, "source");
	pool_close(node->source.stray_pool, "stray");
	for (link = TAILQ_FIRST(&node->links); link != NULL; link = next) {
		next = TAILQ_NEXT(link, in_all);
		free(link->ops);
		free(link);
	}
	free(node);
}

void
test_nodes_close(struct test_node *const *nodes, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++) {
		assert_true(test_node_is_quiet(nodes[i]));
		for (unsigned int other = 0; other < count; other++)
			audit_links(nodes[i], nodes[other]);
		if (nodes[i]->worker != NULL) {
			audit_counters(nodes[i]);
			test_node_destroy_worker(nodes[i]);
		}
	}
	for (unsigned int i = 0; i < count; i++)
		test_node_close_engine(nodes[i]);
	for (unsigned int i = 0; i < count; i++)
		node_free(nodes[i]);
}
