/* SPDX-License-Identifier: BSD-3-Clause */
/* Messages from a shared pool: copied once on shm, and like any others on every other driver. */

#include "engine/fixture.h"

#define MBUFS 1024

static void
share_source(struct test_node *node, const char *name, uint16_t data_room)
{
	assert_int_equal(rdmsg_pool_unregister(node->engine, node->source.pool), 0);
	rte_mempool_free(node->source.pool);
	node->source.pool = rdmsg_pool_create_shared(name, MBUFS, 0, 0, data_room, SOCKET_ID_ANY);
	assert_non_null(node->source.pool);
	assert_int_equal(rdmsg_pool_register(node->engine, node->source.pool), 0);
}

static void
send_both_ways(struct pair pair, enum test_shape shape, uint32_t max_length)
{
	pair.a->traffic = pair.b->traffic = (struct test_traffic){
		.count = full_or_light(100, 10),
		.max_length = max_length,
		.shape = shape,
	};
	await(all_taken(pair.a, pair.b) && all_taken(pair.b, pair.a));
}

/* The offer is answered by another thread, in its own time. */
static void
send_until_lent(struct pair pair)
{
	for (uint64_t since_ns = scenario_now_ns();
	     is_on_shm(pair.a->node) && test_node_counter(pair.a->node, "shm_lent") == 0;) {
		send_both_ways(pair, TEST_SHAPE_PLAIN, 4000);
		step_or_fail(since_ns, "a lent message", __FILE__, __LINE__);
	}
}

static void
shared_pool_carries(const char *keys)
{
	struct pair pair = connect_new_nodes(keys);

	share_source(pair.a->node, "shared_a", RTE_MBUF_DEFAULT_BUF_SIZE);
	share_source(pair.b->node, "shared_b", 3333);
	send_until_lent(pair);
	for (enum test_shape shape = TEST_SHAPE_PLAIN; shape <= TEST_SHAPE_CLONED; shape++) {
		send_both_ways(pair, shape, 3000);
		send_both_ways(pair, shape, 50000);
	}
	finish_both(pair);
	if (is_on_shm(pair.a->node))
		assert_counter(pair.a->node, "shm_lent",
			       test_node_counter(pair.b->node, "shm_borrowed"));
}

CASE_CALL(shared_pool_plain, shared_pool_carries(NULL))
CASE_CALL(shared_pool_srq_off, shared_pool_carries("srq=off,send_queue=4"))
NEEDS_QUEUES(shared_pool_srq_off)

CASE_CALL(shared_pool_wrapped, shared_pool_carries(policed()))

CASE(shared_pool_aborted_with_loans_out)
{
	struct pair pair = connect_new_nodes(NULL);
	uint64_t sent;

	share_source(pair.a->node, "shared_a", RTE_MBUF_DEFAULT_BUF_SIZE);
	send_until_lent(pair);
	pair.b->node->frozen = true;
	sent = pair.a->sent;
	queue_plain(pair.a, 3, 2000);
	await(pair.a->sent == sent + 3);
	test_link_abort(pair.a);
	await_closed(pair.a, RDMSG_REASON_ABORTED);
	await(rte_mempool_full(pair.a->node->source.pool));

	/* The peer checks whatever it is given, so it would notice these bytes. */
	for (int i = 0; i < MBUFS; i++)
		rte_pktmbuf_free(
			test_message_make(&pair.a->node->source, 0, 2000, TEST_SHAPE_PLAIN));
	pair.b->node->frozen = false;
	await(pair.b->closed.type != 0);
}

CASE(shared_pool_refuses_bad_arguments)
{
	struct rte_mempool *pool = rdmsg_pool_create_shared("taken", 3, 0, 8, UINT16_MAX, 0);

	assert_non_null(pool);
	assert_int_equal(rte_pktmbuf_data_room_size(pool), UINT16_MAX);
	assert_int_equal(rte_pktmbuf_priv_size(pool), 8);
	assert_not_made(rdmsg_pool_create_shared("taken", 3, 0, 0, 2048, SOCKET_ID_ANY), EEXIST,
			"'taken'");
	rte_mempool_free(pool);
	assert_null(rdmsg_pool_create_shared(NULL, 3, 0, 0, 2048, SOCKET_ID_ANY));
	assert_int_equal(rte_errno, EINVAL);
	assert_null(rdmsg_pool_create_shared("none", 0, 0, 0, 2048, SOCKET_ID_ANY));
	assert_int_equal(rte_errno, EINVAL);
	assert_null(rdmsg_pool_create_shared("vast", UINT_MAX, 0, 0, UINT16_MAX, SOCKET_ID_ANY));
	assert_int_equal(rte_errno, ENOMEM);
}

CASE(shared_pool_as_tx_pool_keeps_its_buffers_external)
{
	struct test_node *client = add_node(.spec = "copy=always");
	struct rdmsg_worker_conf conf = {.size = sizeof(conf), .rx_pool = client->rx_pool};
	struct rte_mbuf *all[MBUFS];

	conf.tx_pool = client->copy_pool = rdmsg_pool_create_shared(
		"shared_tx", MBUFS, 0, 0, RTE_MBUF_DEFAULT_BUF_SIZE, SOCKET_ID_ANY);
	rdmsg_worker_destroy(client->worker);
	client->worker = rdmsg_worker_create(client->engine, &conf);
	assert_non_null(client->worker);
	exchange(connect_to(client, listen_on(add_node())));
	await(rte_pktmbuf_alloc_bulk(conf.tx_pool, all, MBUFS) == 0);
	for (int i = 0; i < MBUFS; i++)
		assert_true(RTE_MBUF_HAS_EXTBUF(all[i]));
	rte_pktmbuf_free_bulk(all, MBUFS);
}

/* A clone counts on the buffer, and not on the mbuf that was sent. */
CASE(shared_pool_keeps_a_buffer_that_a_clone_still_has)
{
	struct pair pair = connect_new_nodes(NULL);
	struct test_node *node = pair.a->node;
	struct rte_mbuf *msg, *clone;

	share_source(node, "shared_a", RTE_MBUF_DEFAULT_BUF_SIZE);
	msg = test_link_make(pair.a, 0, 100, TEST_SHAPE_PLAIN);
	clone = rte_pktmbuf_clone(msg, node->rx_pool);
	assert_int_equal(test_link_send(pair.a, &msg, 1), 1);
	finish_both(pair);
	assert_int_equal(rte_mempool_in_use_count(node->source.pool), 1);
	rte_pktmbuf_free(clone);
}
