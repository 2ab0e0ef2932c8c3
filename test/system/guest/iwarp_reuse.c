/* SPDX-License-Identifier: BSD-3-Clause */
/* Memory that is reused while siw, or TCP below it, may still have it in hand. */
#include <pthread.h>
#include <unistd.h>

#include "engine/bulk.h"

/* The script delays each packet by this much for the cases named reuse_slow_. */
#define DELAY_MS 100
/* Over a page, which siw sends without a copy, and within TCP's first window. */
#define LENGTH (8 * KIB)
#define RACED_LENGTH (60 * KIB)
#define RACES 200

static const uint8_t zeros[16];

static void
reuse(struct area *area)
{
	memset(area->bytes, 0, area->length);
	area_accept(area);
}

static void
expect_nothing_of_the_reuse(struct area *area)
{
	assert_null(memmem(area->bytes, area->length, zeros, sizeof(zeros)));
	area_accept(area);
}

/* The revoke comes before the request, behind its answer, and behind whatever follows that. */
BULK_CASE(reuse_slow_read_gets_nothing_that_is_written_after_a_revoke)
{
	struct pair first = connect_new_nodes(NULL);

	expect_broken_qps(first.b->node);
	for (unsigned int leg = 0; leg < 4; leg++) {
		struct bulk bulk = bulk_over(redial(first), LENGTH);

		bulk_start(&bulk, READ, 0, LENGTH);
		run_for_ms(leg * DELAY_MS + DELAY_MS / 2);
		assert_int_equal(rdmsg_mem_revoke(bulk.remote->mem, &bulk.key), 0);
		memset(bulk.remote->bytes, 0, LENGTH);
		await(bulk.a->ops_done == 1);
		if (bulk.a->ops_failed == 0)
			assert_memory_equal(bulk.local->bytes, bulk.remote->expected, LENGTH);
		expect_nothing_of_the_reuse(bulk.local);
		area_accept(bulk.remote);
	}
}

BULK_CASE(reuse_slow_read_outlives_a_revoke_on_the_message_behind_it)
{
	struct bulk bulk = bulk_over(connect_new_nodes(NULL), LENGTH);

	bulk_move(&bulk, READ, 0, LENGTH);
	queue_messages(bulk.a, 1, 8, 8);
	await(bulk.b->received == 1);
	area_deregister(bulk.remote);
	reuse(bulk.remote);
	await_ops(bulk.a);
}

/* TCP goes on sending after its QP has gone. */
BULK_CASE(reuse_slow_read_gets_nothing_that_is_written_after_its_target_has_gone)
{
	struct bulk bulk = bulk_over(connect_new_nodes(NULL), LENGTH);

	bulk_start(&bulk, READ, 0, LENGTH);
	run_for_ms(DELAY_MS + DELAY_MS / 4);
	test_node_destroy_worker(bulk.b->node);
	area_deregister(bulk.remote);
	reuse(bulk.remote);
	await(bulk.a->closed.type != 0);
	expect_nothing_of_the_reuse(bulk.local);
}

BULK_CASE(reuse_slow_write_carries_nothing_that_is_written_after_its_end)
{
	struct bulk bulk = bulk_over(connect_new_nodes(NULL), LENGTH);

	bulk_start(&bulk, WRITE, 0, LENGTH);
	run_for_ms(DELAY_MS / 10);
	test_node_destroy_worker(bulk.a->node);
	reuse(bulk.local);
	await(bulk.b->closed.type != 0);
	expect_nothing_of_the_reuse(bulk.remote);
}

static void *
revoke_and_reuse(void *arg)
{
	struct bulk *bulk = arg;

	usleep(5000);
	if (rdmsg_mem_revoke(bulk->remote->mem, &bulk->key) != 0)
		return arg;
	/* From the end, where a copy that is under way comes last. */
	for (size_t left = RACED_LENGTH; left > 0; left -= KIB)
		memset(bulk->remote->bytes + left - KIB, 0, KIB);
	return NULL;
}

BULK_CASE(reuse_after_a_revoke_on_another_thread_meets_no_write)
{
	struct pair first = connect_new_nodes(NULL);
	struct bulk bulk = bulk_over(first, RACED_LENGTH);
	struct rdmsg_iov piece = area_piece(bulk.local, 0, RACED_LENGTH);

	expect_broken_qps(bulk.b->node);
	memset(bulk.remote->expected, 0, RACED_LENGTH);
	for (unsigned int race = 0; race < RACES; race++) {
		struct test_link *link = redial(first).a;
		struct rdmsg_key key = bulk.key =
			area_export(bulk.remote, 0, RACED_LENGTH, READ_WRITE);
		pthread_t thread;
		void *failed;

		assert_int_equal(pthread_create(&thread, NULL, revoke_and_reuse, &bulk), 0);
		await((try_op(link, WRITE, &key, 0, &piece, 1), link->closed.type != 0));
		pthread_join(thread, &failed);
		assert_null(failed);
		area_check(bulk.remote);
	}
}
