/* SPDX-License-Identifier: BSD-3-Clause */
/* Another thread registers and deregisters memory, while the main one runs the workers. */
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "engine/bulk.h"
#include "path/region.h"

/* It outlives a case that fails, as its thread does. Only the main thread may assert. */
static struct meddler {
	struct area *area;
	pthread_t thread;
	atomic_bool stop, done;
	atomic_uint rounds;
	int rc;
} meddler;

static void
meddler_start(void *(*run)(void *), struct area *area)
{
	meddler = (struct meddler){.area = area};
	assert_int_equal(pthread_create(&meddler.thread, NULL, run, NULL), 0);
}

static void
meddler_join(void)
{
	atomic_store(&meddler.stop, true);
	await(atomic_load(&meddler.done));
	assert_int_equal(pthread_join(meddler.thread, NULL), 0);
	assert_int_equal(meddler.rc, 0);
}

/* Takes the memory back as soon as it may, and at once uses it for something else. */
static void *
reclaim(void *arg __rte_unused)
{
	struct area *area = meddler.area;

	while ((meddler.rc = rdmsg_mem_deregister(area->mem)) == -EBUSY)
		usleep(10);
	area->mem = NULL;
	memset(area->bytes, 0, area->length);
	memset(area->expected, 0, area->length);
	atomic_store(&meddler.done, true);
	return NULL;
}

BULK_CASE(threads_deregister_under_a_peers_ops)
{
	struct test_node *client = add_node(.spec = NULL);
	const char *address = listen_on(add_node(.spec = NULL));

	for (unsigned int round = 0; round < full_or_light(12, 2); round++) {
		struct bulk bulk = bulk_over(connect_to(client, address), 256 * KIB);
		struct rdmsg_iov piece = area_piece(bulk.local, 0, 256 * KIB);
		enum direction direction = round % 2 == 0 ? READ : WRITE;
		uint64_t started = 0;

		expect_broken_qps(bulk.b->node);
		while (try_op(bulk.a, direction, &bulk.key, 0, &piece, 1) == 0) {
			if (++started == 2)
				meddler_start(reclaim, bulk.remote);
			await(bulk.a->ops_done + 1 >= started);
		}
		/* Soft-RoCE may fail its QP in the middle of an operation, and send no refusal. */
		await(bulk.a->closed.type != 0);
		if (strcmp(rdmsg_driver(client->engine), "verbs") == 0 &&
		    ops_with_status(bulk.a, EACCES) == 0)
			assert_true(ops_with_status(bulk.a, ECONNABORTED) > 0);
		else
			await_denied(bulk.a);
		meddler_join();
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

		if (round % 3 == 0) {
			struct rte_mbuf *msg;

			area_load_message(bulk.local, pair.a, 256 * KIB);
			msg = area_wrap(bulk.local, 256 * KIB, &freed);
			assert_int_equal(test_link_send(pair.a, &msg, 1), 1);
		} else {
			bulk_move(&bulk, round % 3 == 1 ? READ : WRITE, 0, 256 * KIB);
		}
		meddler_start(reclaim, bulk.local);
		meddler_join();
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
	struct area *area = area_on(add_node(.spec = NULL), KIB);

	for (unsigned int i = 0; i <= PIN_STRIPES; i++) {
		pthread_t thread;
		void *msg;

		assert_int_equal(pthread_create(&thread, NULL, wrap_area, area), 0);
		assert_int_equal(pthread_join(thread, &msg), 0);
		assert_non_null(msg);
		assert_int_equal(rdmsg_mem_deregister(area->mem), -EBUSY);
		rte_pktmbuf_free(msg);
	}
	assert_int_equal(rdmsg_mem_deregister(area->mem), 0);
	area->mem = NULL;
}

static int
churn_once(const struct area *area)
{
	struct rdmsg_mem *mem;
	struct rdmsg_key key;
	int rc = rdmsg_mem_register(area->node->engine, area->bytes, area->length, 0, &mem);

	if (rc == 0)
		rc = rdmsg_mem_export(mem, area->bytes, 1, READ_WRITE, &key);
	if (rc == 0)
		rc = rdmsg_mem_revoke(mem, &key);
	if (rc == 0)
		rc = rdmsg_mem_export(mem, area->bytes, 1, READ_WRITE, &key);
	return rc == 0 ? rdmsg_mem_deregister(mem) : rc;
}

static void *
churn(void *arg __rte_unused)
{
	while (!atomic_load(&meddler.stop)) {
		if (meddler.rc == 0)
			meddler.rc = churn_once(meddler.area);
		atomic_fetch_add_explicit(&meddler.rounds, 1, memory_order_relaxed);
		usleep(10);
	}
	atomic_store(&meddler.done, true);
	return NULL;
}

BULK_CASE(threads_register_beside_traffic)
{
	struct pair pair = connect_new_nodes(policed());
	struct bulk out = bulk_over(pair, 16 * KIB);
	struct bulk in = bulk_over((struct pair){pair.b, pair.a}, 16 * KIB);
	unsigned int freed = 0;

	meddler_start(churn, area_on(pair.a->node, KIB));
	while (freed < 10 || atomic_load_explicit(&meddler.rounds, memory_order_relaxed) <
				     full_or_light(200, 20)) {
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
	meddler_join();
	assert_int_equal(test_node_counter(pair.a->node, "tx_copies"), 0);
}
