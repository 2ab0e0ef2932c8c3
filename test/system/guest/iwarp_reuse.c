/* SPDX-License-Identifier: BSD-3-Clause */
/* Memory that is reused while siw, or TCP below it, may still have it in hand. */
#include <pthread.h>
#include <sys/syscall.h>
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

/* A read from siw that fails leaves its memory as it was, which the end of the case checks. */
static void
accept_if_done(const struct bulk *bulk)
{
	await(bulk->a->ops_done == bulk->a->ops_started);
	if (bulk->a->ops_failed == 0)
		memcpy(bulk->local->expected, bulk->remote->expected, LENGTH);
}

static void
revoke_under_read(struct pair pair, unsigned int leg)
{
	struct bulk bulk = bulk_over(pair, LENGTH);

	expect_broken_qps(bulk.b->node);
	bulk_start(&bulk, READ, 0, LENGTH);
	run_for_ms(leg * DELAY_MS + DELAY_MS / 2);
	assert_int_equal(rdmsg_mem_revoke(bulk.remote->mem, &bulk.key), 0);
	memset(bulk.remote->bytes, 0, LENGTH);
	accept_if_done(&bulk);
	area_check(bulk.local);
	area_accept(bulk.remote);
}

/* The revoke comes before the request, behind its answer, and behind whatever follows that. */
BULK_CASE(reuse_slow_read_gets_nothing_that_is_written_after_a_revoke)
{
	struct pair first = connect_new_nodes(NULL);

	for (unsigned int leg = 0; leg < 4; leg++)
		revoke_under_read(redial(first), leg);
}

BULK_CASE(reuse_slow_read_gets_nothing_on_the_strength_of_another_key)
{
	struct pair pair = connect_new_nodes(NULL);
	struct bulk other = bulk_over(pair, LENGTH);

	bulk_start(&other, READ, 0, 8);
	revoke_under_read(pair, 1);
	area_accept(other.local);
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

/* The first read's key is good. Both land in one place, in pieces that overlap. */
BULK_CASE(reuse_slow_read_that_fails_gets_back_its_bytes)
{
	struct bulk bulk = bulk_over(connect_new_nodes(NULL), LENGTH);
	struct rdmsg_key key = area_export(bulk.remote, 0, LENGTH, READ_WRITE);
	struct rdmsg_iov iov[] = {area_piece(bulk.local, 7, 1000), area_piece(bulk.local, 0, 300),
				  area_piece(bulk.local, 900, 2000)};

	assert_int_equal(rdmsg_mem_revoke(bulk.remote->mem, &key), 0);
	expect_broken_qps(bulk.b->node);
	assert_int_equal(try_op(bulk.a, READ, &bulk.key, 0, iov, RTE_DIM(iov)), 0);
	assert_int_equal(try_op(bulk.a, READ, &key, 1, iov, RTE_DIM(iov)), 0);
	await(bulk.a->closed.type != 0 && bulk.b->closed.type != 0);
	assert_int_equal(bulk.a->ops[0].status, ECONNABORTED);
}

/* One at a time, they would keep the next heartbeat waiting for longer than the timeout. */
BULK_CASE(reuse_slow_reads_with_changing_keys_keep_the_connection)
{
	struct pair pair = connect_new_nodes("timeout=5s,keepalive=1s");
	struct bulk bulks[] = {bulk_over(pair, LENGTH), bulk_over(pair, LENGTH)};

	for (size_t i = 0; i < 24; i++)
		bulk_move(&bulks[i % 2], READ, 8 * i, 8);
	await_ops(pair.a);
	finish_both(pair);
}

/* TCP goes on sending after its QP has gone. */
BULK_CASE(reuse_slow_read_gets_nothing_that_is_written_after_its_target_has_gone)
{
	struct bulk bulk = bulk_over(connect_new_nodes(NULL), LENGTH);

	bulk_start(&bulk, READ, 0, LENGTH);
	run_for_ms(DELAY_MS + DELAY_MS / 4);
	test_node_destroy_worker(bulk.b->node);
	area_deregister(bulk.remote);
	memset(bulk.remote->bytes, 0, LENGTH);
	accept_if_done(&bulk);
	area_accept(bulk.remote);
}

BULK_CASE(reuse_slow_write_carries_nothing_that_is_written_after_its_end)
{
	struct bulk bulk = bulk_over(connect_new_nodes(NULL), LENGTH);

	bulk_start(&bulk, WRITE, 0, LENGTH);
	run_for_ms(DELAY_MS / 10);
	test_node_destroy_worker(bulk.a->node);
	reuse(bulk.local);
	await(bulk.b->closed.type != 0);
	assert_null(memmem(bulk.remote->bytes, LENGTH, zeros, sizeof(zeros)));
	area_accept(bulk.remote);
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

static unsigned int waits;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*): the linker's names */
long __real_syscall(long number, long a, long b, long c, long d, long e, long f);
__typeof__(__real_syscall) __wrap_syscall;

long
__wrap_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	if (number == SYS_membarrier)
		waits++;
	return __real_syscall(number, a, b, c, d, e, f);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*) */

BULK_CASE(reuse_waits_once_and_only_for_keys_that_allow_writes)
{
	struct area *area = area_on(add_node(), LENGTH);
	struct rdmsg_key readable = area_export(area, 0, LENGTH, RDMSG_EXPORT_READ), writable;

	for (unsigned int i = 0; i < 10; i++)
		writable = area_export(area, i, 1, RDMSG_EXPORT_WRITE);
	waits = 0;
	assert_int_equal(rdmsg_mem_revoke(area->mem, &readable), 0);
	assert_int_equal(waits, 0);
	assert_int_equal(rdmsg_mem_revoke(area->mem, &writable), 0);
	assert_int_equal(waits, 1);
	area_deregister(area);
	assert_int_equal(waits, 2);
}
