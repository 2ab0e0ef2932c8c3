/* SPDX-License-Identifier: BSD-3-Clause */
/* A program that asks for no copies runs on every driver, and gets none on shm. */
#include <sys/mman.h>

#include <rte_errno.h>

#include "engine/bulk.h"
#include "kit/pool.h"

static struct pair
connect_in_place(const char *keys)
{
	struct test_node *client = add_node(.spec = keys, .tx_in_place = true, .rx_in_place = true);
	struct pair pair = connect_to(client, listen_on(add_node(.spec = keys, .tx_in_place = true,
								 .rx_in_place = true)));

	/* Other threads make and map the arena, in their own time. */
	for (uint64_t since_ns = scenario_now_ns();
	     is_on_shm(pair.b->node) && test_node_counter(pair.b->node, "shm_rx_in_place") == 0;) {
		queue_plain(pair.a, 1, 5000);
		await(all_taken(pair.a, pair.b));
		step_or_fail(since_ns, "a message in place", __FILE__, __LINE__);
	}
	return pair;
}

static void
carry_both_ways(const char *keys)
{
	struct pair pair = connect_in_place(keys);

	pair.a->traffic = pair.b->traffic =
		(struct test_traffic){.count = full_or_light(200, 10), .max_length = 100000};
	finish_both(pair);
}

CASE_CALL(in_place_plain, carry_both_ways(NULL))
CASE_CALL(in_place_wrapped, carry_both_ways(policed()))
CASE_CALL(in_place_copied, carry_both_ways("copy=always"))

static void *
free_backwards(void *arg)
{
	struct test_node *copy = arg;

	while (copy->hoard_count > 0) {
		struct rte_mbuf *msg = copy->hoard[--copy->hoard_count];

		test_message_check(msg, msg->tx_offload);
		rte_pktmbuf_free(msg);
	}
	free(copy->hoard);
	return NULL;
}

/* The last round's are freed while their connection closes. */
CASE(threads_free_what_was_received_in_place)
{
	struct pair pair = connect_in_place(NULL);
	struct test_node *node = pair.b->node;

	node->hoarding = true;
	for (unsigned int left = full_or_light(40, 3); left-- > 0;) {
		struct test_node copy = *node;
		pthread_t thread = test_thread_start(free_backwards, &copy);

		node->hoard = NULL;
		node->hoard_count = 0;
		queue_plain(pair.a, 8, 5000);
		if (left == 0)
			finish_both(pair);
		else
			await(all_taken(pair.a, pair.b));
		test_thread_join(thread);
	}
}

static void
assert_not_allocated(const struct test_link *link, rdmsg_conn_t conn, struct rte_mempool *pool,
		     uint32_t length, int error)
{
	assert_null(rdmsg_tx_alloc(link->node->worker, conn, pool, length));
	assert_int_equal(rte_errno, error);
}

CASE(in_place_allocation_refuses_what_it_cannot_do)
{
	struct pair pair = connect_in_place(NULL);
	struct rte_mempool *one = test_pool_create(1, 0, RTE_MBUF_DEFAULT_BUF_SIZE),
			   *roomless = test_pool_create(1, 0, 0);
	const struct rdmsg_conn_params params = {sizeof(params), .flags = 2};
	rdmsg_conn_t conn = pair.a->conn;

	assert_not_allocated(pair.a, conn + 1, one, 1, ESTALE);
	assert_not_allocated(pair.a, conn, NULL, 1, EINVAL);
	assert_not_allocated(pair.a, conn, one, query(pair.a).max_message + 1, EMSGSIZE);
	assert_not_allocated(pair.a, conn, roomless, 1, EMSGSIZE);
	assert_not_allocated(pair.a, conn, one, 40000, ENOBUFS);
	assert_true(rte_mempool_full(one));
	assert_int_equal(rdmsg_connect(pair.a->node->worker, pair.a->address, &params, &conn),
			 -EINVAL);
	rte_mempool_free(one);
	rte_mempool_free(roomless);
}

BULK_CASE(memory_allocated_is_read_written_and_revoked)
{
	struct pair pair = connect_new_nodes(policed());
	struct area *local = area_on(pair.a->node, 300 * KIB);
	const struct rdmsg_iov halves[] = {area_piece(local, 100 * KIB, 200 * KIB),
					   area_piece(local, 0, 100 * KIB)};
	struct rdmsg_mem *mem;
	struct rdmsg_key key;
	uint8_t *bytes;

	assert_int_equal(rdmsg_mem_alloc(pair.b->node->engine, 300 * KIB + 1, READ_WRITE,
					 (void **)&bytes, &mem),
			 0);
	key = export_memory(mem, bytes, 300 * KIB + 1, READ_WRITE);
	assert_int_equal(try_op(pair.a, WRITE, &key, 1, halves, 2), 0);
	exchange(pair);
	assert_int_equal(bytes[0], 0);
	assert_memory_equal(bytes + 1, local->bytes + 100 * KIB, 200 * KIB);
	assert_memory_equal(bytes + 1 + 200 * KIB, local->bytes, 100 * KIB);
	await_ops(pair.a);
	memset(local->bytes, 0, local->length);
	assert_int_equal(try_op(pair.a, READ, &key, 1, halves, 2), 0);
	await_ops(pair.a);
	area_check(local);
	if (is_on_shm(pair.a->node))
		await(test_node_counter(pair.a->node, "shm_direct_bytes") == 600 * KIB);

	assert_int_equal(rdmsg_mem_revoke(mem, &key), 0);
	expect_broken_qps(pair.b->node);
	assert_int_equal(try_op(pair.a, WRITE, &key, 0, halves, 2), 0);
	await_denied(pair.a);
	assert_memory_equal(bytes + 1, local->bytes + 100 * KIB, 200 * KIB);
	assert_int_equal(rdmsg_mem_deregister(mem), 0);
	assert_int_equal(msync(bytes, 1, MS_ASYNC), -1);
}

CASE(memory_allocation_refuses_bad_arguments)
{
	struct rdmsg *engine = add_node(.spec = "max_regions=16")->engine;
	struct rdmsg_mem *mem;
	void *bytes;
	int rc;

	assert_int_equal(rdmsg_mem_alloc(engine, 0, READ_WRITE, &bytes, &mem), -EINVAL);
	assert_int_equal(rdmsg_mem_alloc(engine, 1, 0, &bytes, &mem), -EINVAL);
	assert_int_equal(rdmsg_mem_alloc(engine, 1, RDMSG_EXPORT_WRITE, &bytes, &mem), -EINVAL);
	assert_int_equal(rdmsg_mem_alloc(engine, 1, READ_WRITE | 4, &bytes, &mem), -EINVAL);
	assert_int_equal(rdmsg_mem_alloc(engine, SIZE_MAX, READ_WRITE, &bytes, &mem), -ENOMEM);
	/* The engine's close frees these, as the audit checks. */
	while ((rc = rdmsg_mem_alloc(engine, 1, READ_WRITE, &bytes, &mem)) == 0)
		continue;
	assert_int_equal(rc, -ENOSPC);
}
