/* SPDX-License-Identifier: BSD-3-Clause */
/* A thread that does not own a worker is refused, in every build, and disturbs nothing. */
#include <stdatomic.h>

#include <rte_lcore.h>

#include "engine/bulk.h"

struct other_thread {
	struct test_link *link;
	struct rte_mbuf *msg;
	struct rdmsg_op op;
	bool registered;
	atomic_bool stop;
	atomic_uint rounds;
};

#define EXPECT_EPERM(call) assert_int_equal(call, -EPERM)
#define EXPECT_NONE_AND_EPERM(call) assert_true((rte_errno = 0, (call) == 0 && rte_errno == EPERM))

static void
make_every_call(struct other_thread *other)
{
	struct rdmsg_worker *worker = other->link->node->worker;
	rdmsg_conn_t conn = other->link->conn, dialled;
	struct rdmsg_conn_info info = {.size = sizeof(info)};
	struct rdmsg_listener *listener;
	struct rdmsg_event event;
	struct rte_mbuf *msg;

	EXPECT_EPERM(rdmsg_unpause(worker, conn));
	EXPECT_EPERM(rdmsg_conn_query(worker, conn, &info));
	EXPECT_NONE_AND_EPERM(rdmsg_poll(worker, &event, 1, 0));
	EXPECT_NONE_AND_EPERM(rdmsg_rx_burst(worker, &msg, 1));
	EXPECT_NONE_AND_EPERM(rdmsg_tx_burst(worker, conn, &other->msg, 1));
	EXPECT_EPERM(rdmsg_pause(worker, conn));
	EXPECT_EPERM(rdmsg_conn_set_user(worker, conn, 0));
	EXPECT_EPERM(rdmsg_read(worker, conn, &other->op));
	EXPECT_EPERM(rdmsg_write(worker, conn, &other->op));
	EXPECT_EPERM(rdmsg_accept(worker, conn, NULL));
	EXPECT_EPERM(rdmsg_reject(worker, conn, 0));
	EXPECT_EPERM(rdmsg_finish(worker, conn));
	EXPECT_EPERM(rdmsg_abort(worker, conn));
	EXPECT_EPERM(rdmsg_listen(worker, given_address, &listener));
	EXPECT_EPERM(rdmsg_connect(worker, other->link->address, NULL, &dialled));
	EXPECT_EPERM(rdmsg_worker_arm(worker));
	EXPECT_EPERM(rdmsg_worker_wait(worker, 0));
}

static void *
keep_calling(void *arg)
{
	struct other_thread *other = arg;

	if (other->registered)
		rte_thread_register();
	while (!atomic_load(&other->stop)) {
		make_every_call(other);
		atomic_fetch_add(&other->rounds, 1);
		sched_yield();
	}
	rte_thread_unregister();
	return NULL;
}

static void
refuse_another_thread(void **state)
{
	static uint8_t byte;
	struct pair pair = connect_new_nodes(NULL);
	struct rdmsg_iov piece = {register_memory(pair.a->node, &byte, 1), &byte, 1};
	struct rdmsg_key key =
		export_memory(register_memory(pair.b->node, &byte, 1), &byte, 1, READ_WRITE);
	struct other_thread other = {
		.link = pair.a,
		.msg = test_link_make(pair.a, 0, 100, TEST_SHAPE_PLAIN),
		.op = {.size = sizeof(other.op), .iov_count = 1, .iov = &piece, .key = &key},
		.registered = *state != NULL,
	};
	pthread_t thread = test_thread_start(keep_calling, &other);

	/* The first round has the worker to itself, and the rest run beside its owner's traffic. */
	while (atomic_load(&other.rounds) == 0)
		sched_yield();
	while (atomic_load(&other.rounds) < 20)
		exchange(pair);
	atomic_store(&other.stop, true);
	test_thread_join(thread);
	rte_pktmbuf_free(other.msg);
	finish_both(pair);
}

CASE_WITH(threads_that_do_not_own_the_worker_are_refused, refuse_another_thread, "registered")
CASE_WITH(threads_that_eal_does_not_know_are_refused, refuse_another_thread, NULL)
