/* SPDX-License-Identifier: BSD-3-Clause */
/* Application memory where the network's timing matters, or the device's books must be seen. */
#include "kit/pool.h"
#include "sim/resume.h"

#define AREA 256 /* two writes of it are outstanding together, whatever the timeout */
#define HUGE_BUFFER (16 << 20)
#define CLONES 300 /* of a buffer with so many segments that all references need over 16 bits */
#define CLONE_MBUFS 90000

static uint8_t near[AREA], far[AREA];

static struct rdmsg_key
exported(struct rdmsg_mem *mem)
{
	return export_memory(mem, far, AREA, RDMSG_EXPORT_WRITE);
}

static void
start_write(struct test_link *link, const struct rdmsg_key *key, size_t length)
{
	struct rdmsg_iov piece = {register_memory(link->node, near, AREA), near, length};
	struct rdmsg_op op = {.iov_count = 1, .iov = &piece, .key = key};

	assert_int_equal(test_link_write(link, op), 0);
}

CASE(ops_denial_blames_the_right_one_and_is_not_resumed)
{
	struct pair pair = connect_new_nodes(RESUMABLE);
	struct rdmsg_mem *mem = register_memory(pair.b->node, far, AREA);
	struct rdmsg_key good = exported(mem), revoked = exported(mem);
	const uint32_t statuses[] = {0, 0, EACCES, ECONNABORTED};

	world_allow("unexpected_flushes");
	assert_int_equal(rdmsg_mem_revoke(mem, &revoked), 0);
	memset(near, 1, AREA);
	memset(far, 0, AREA);
	start_write(pair.a, &good, 0);
	start_write(pair.a, &good, 0);
	start_write(pair.a, &revoked, AREA);
	start_write(pair.a, &good, AREA);
	await_closed(pair.a, RDMSG_REASON_ACCESS_DENIED);
	for (size_t i = 0; i < RTE_DIM(statuses); i++)
		assert_int_equal(pair.a->ops[i].status, statuses[i]);
	await_closed(pair.b, RDMSG_REASON_ACCESS_DENIED);
	assert_null(memchr(far, 1, AREA));
}

CASE(ops_overtaken_write_is_not_replayed)
{
	struct pair pair = connect_new_nodes(RESUMABLE);
	struct rdmsg_key key = exported(register_memory(pair.b->node, far, AREA));

	memset(near, 1, AREA);
	sim_net_block(pair.b->node->host, pair.a->node->host);
	start_write(pair.a, &key, AREA);
	queue_plain(pair.a, 1, 10);
	await(pair.b->received == 1);
	assert_memory_equal(far, near, AREA);
	memset(far, 0, AREA);
	await(pair.a->interruptions == 1);
	assert_int_equal(pair.a->ops_done, 0);
	world_calm();
	finish_both(pair);
	assert_null(memchr(far, 1, AREA));
}

CASE(ops_end_when_patience_does)
{
	struct pair pair = connect_new_nodes(RESUMABLE);
	struct rdmsg_key key = exported(register_memory(pair.b->node, far, AREA));

	sim_net_cut(pair.a->node->host, pair.b->node->host);
	start_write(pair.a, &key, AREA);
	await_interrupted(pair);
	start_write(pair.a, &key, AREA);
	await_closed(pair.a, RDMSG_REASON_GAVE_UP);
	assert_int_equal(pair.a->ops[0].status, ECONNABORTED);
	assert_int_equal(pair.a->ops[1].status, ECANCELED);
}

CASE(ops_closing_the_engine_deregisters_what_is_left)
{
	struct test_node *node = add_node();

	exported(register_memory(node, far, AREA));
	test_node_destroy_worker(node);
	test_node_close_engine(node);
	assert_int_equal(sim_net_stats()->leftovers + sim_net_stats()->keys, 0);
}

static void
count_call(void *calls)
{
	++*(unsigned int *)calls;
}

CASE(ops_wrapped_buffer_outlasts_many_clones)
{
	struct rte_mempool *pool = test_pool_create(CLONE_MBUFS, 0, RTE_PKTMBUF_HEADROOM);
	void *buffer = test_resize(NULL, HUGE_BUFFER);
	struct rdmsg_mem *mem = register_memory(add_node(), buffer, HUGE_BUFFER);
	struct rte_mbuf *chains[1 + CLONES];
	unsigned int calls = 0;

	chains[0] = rdmsg_mem_wrap(mem, pool, buffer, HUGE_BUFFER, count_call, &calls);
	assert_non_null(chains[0]);
	for (size_t i = 1; i < RTE_DIM(chains); i++) {
		chains[i] = rte_pktmbuf_clone(chains[0], pool);
		assert_non_null(chains[i]);
	}
	for (size_t i = 0; i < RTE_DIM(chains); i++) {
		assert_int_equal(calls, 0);
		rte_pktmbuf_free(chains[i]);
	}
	assert_int_equal(calls, 1);
	assert_int_equal(rdmsg_mem_deregister(mem), 0);
	assert_true(rte_mempool_full(pool));
	rte_mempool_free(pool);
	free(buffer);
}
