/* SPDX-License-Identifier: BSD-3-Clause */
/* Another thread registers and deregisters memory, while the main one runs the workers. */
#include <stdatomic.h>
#include <unistd.h>

#include "engine/bulk.h"
#include "path/region.h"

static atomic_bool stop;
static atomic_uint rounds;

/* The workers go on until the thread has counted a round. */
static void
await_thread(pthread_t thread)
{
	await(atomic_load(&rounds) > 0);
	test_thread_join(thread);
	atomic_store(&rounds, 0);
}

/* Takes the memory back as soon as it may, and at once uses it for something else. */
static void *
reclaim(void *arg)
{
	struct area *area = arg;
	int rc;

	while ((rc = rdmsg_mem_deregister(area->mem)) == -EBUSY)
		usleep(10);
	assert_int_equal(rc, 0);
	area->mem = NULL;
	memset(area->bytes, 0, area->length);
	memset(area->expected, 0, area->length);
	atomic_fetch_add(&rounds, 1);
	return NULL;
}

BULK_CASE(threads_deregister_under_a_peers_ops)
{
	struct test_node *client = add_node();
	const char *address = listen_on(add_node());

	for (unsigned int round = 0; round < full_or_light(12, 2); round++) {
		struct bulk bulk = bulk_over(connect_to(client, address), 256 * KIB);
		struct rdmsg_iov piece = area_piece(bulk.local, 0, 256 * KIB);
		enum direction direction = round % 2 == 0 ? READ : WRITE;
		uint64_t started = 0;
		pthread_t thread = 0;

		expect_broken_qps(bulk.b->node);
		while (try_op(bulk.a, direction, &bulk.key, 0, &piece, 1) == 0) {
			if (++started == 2)
				thread = test_thread_start(reclaim, bulk.remote);
			await(bulk.a->ops_done + 1 >= started);
		}
		/* Soft-RoCE may fail its QP in the middle of an operation, and send no refusal. */
		await(bulk.a->closed.type != 0);
		if (strcmp(rdmsg_driver(client->engine), "verbs") == 0 &&
		    ops_with_status(bulk.a, EACCES) == 0)
			assert_true(ops_with_status(bulk.a, ECONNABORTED) > 0);
		else
			await_denied(bulk.a);
		await_thread(thread);
		assert_null(memmem(bulk.local->bytes, piece.length, bulk.remote->expected, 16));
		if (direction == READ)
			area_accept(bulk.local);
	}
}

BULK_CASE(threads_deregister_under_local_use)
{
	struct pair pair = connect_new_nodes(policed());

	for (unsigned int round = 0; round < full_or_light(12, 3); round++) {
		struct bulk bulk = bulk_over(pair, 256 * KIB);
		unsigned int freed = 0;

		if (round % 3 == 0)
			area_send(bulk.local, pair.a, 256 * KIB, &freed);
		else
			bulk_move(&bulk, round % 3 == 1 ? READ : WRITE, 0, 256 * KIB);
		await_thread(test_thread_start(reclaim, bulk.local));
		await_ops(pair.a);
		await(all_taken(pair.a, pair.b));
		assert_int_equal(freed, round % 3 == 0);
	}
}

static void *
wrap_area(void *arg)
{
	const struct area *area = arg;

	return rdmsg_mem_wrap(area->mem, area->node->source.pool, area->bytes, area->length, NULL,
			      NULL);
}

/* More threads than there are stripes of pins, so that each stripe has its turn. */
BULK_CASE(threads_pin_memory_that_another_lets_go)
{
	struct area *area = area_on(add_node(), KIB);

	for (unsigned int i = 0; i <= PIN_STRIPES; i++) {
		void *msg = test_thread_join(test_thread_start(wrap_area, area));

		assert_non_null(msg);
		assert_int_equal(rdmsg_mem_deregister(area->mem), -EBUSY);
		rte_pktmbuf_free(msg);
	}
	area_deregister(area);
}

static void *
churn(void *arg)
{
	const struct area *area = arg;

	while (!atomic_load(&stop)) {
		struct rdmsg_mem *mem = register_memory(area->node, area->bytes, area->length);
		struct rdmsg_key key = export_memory(mem, area->bytes, 1, READ_WRITE);

		assert_int_equal(rdmsg_mem_revoke(mem, &key), 0);
		export_memory(mem, area->bytes, 1, READ_WRITE);
		assert_int_equal(rdmsg_mem_deregister(mem), 0);
		atomic_fetch_add_explicit(&rounds, 1, memory_order_relaxed);
		usleep(10);
	}
	return NULL;
}

BULK_CASE(threads_register_beside_traffic)
{
	struct pair pair = connect_new_nodes(policed());
	struct bulk out = bulk_over(pair, 16 * KIB);
	struct bulk in = bulk_over((struct pair){pair.b, pair.a}, 16 * KIB);
	pthread_t thread = test_thread_start(churn, area_on(pair.a->node, KIB));
	unsigned int freed = 0;

	while (freed < 10 ||
	       atomic_load_explicit(&rounds, memory_order_relaxed) < full_or_light(200, 20)) {
		struct rte_mbuf *msg;

		area_load_message(out.local, pair.a, 16 * KIB);
		msg = area_wrap(out.local, 16 * KIB, &freed);
		bulk_move(&out, WRITE, 0, 16 * KIB);
		bulk_move(&in, WRITE, 0, 16 * KIB);
		assert_int_equal(test_link_send(pair.a, &msg, 1), 1);
		await(all_taken(pair.a, pair.b) && freed == pair.a->sent);
		await_ops(pair.a);
		await_ops(pair.b);
	}
	atomic_store(&stop, true);
	await_thread(thread);
	assert_no_copies(pair.a->node);
}
