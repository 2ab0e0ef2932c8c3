/* SPDX-License-Identifier: BSD-3-Clause */
/* Workers on registered threads of their own, while the main thread makes the engine's calls. */
#include <stdatomic.h>
#include <unistd.h>

#include <rte_lcore.h>

#include "engine/fixture.h"
#include "kit/pool.h"

#define RUNNERS 4
#define MAX_COUNTERS 256
#define CONCURRENT_DIALS 4

struct runner {
	struct test_node *node;
	const char *address;
	unsigned int dials;
	pthread_t thread;
	atomic_bool done, stop;
};

static void *
run(void *arg)
{
	struct runner *runner = arg;
	struct test_node *node = runner->node;
	unsigned int dialled = 0;

	assert_int_equal(rte_thread_register(), 0);
	while (!atomic_load(&runner->stop)) {
		if (dialled < runner->dials &&
		    test_node_counter(node, "conns") < CONCURRENT_DIALS) {
			dial(node, runner->address);
			dialled++;
		}
		if (!test_node_step(node))
			usleep(20);
		if (dialled == runner->dials && node->open_count == 0)
			atomic_store(&runner->done, true);
	}
	rdmsg_worker_detach(node->worker);
	rte_thread_unregister();
	return NULL;
}

/* What other threads may do to a running engine. */
static void
use_running_engine(const struct runner *runner, struct rte_mempool *pool)
{
	const struct test_node *node = runner->node;
	uint64_t values[MAX_COUNTERS];

	assert_true(rdmsg_counters_read(node->worker, values, MAX_COUNTERS) > 0);
	assert_true(rdmsg_tx_in_flight(node->engine) >= 0);
	assert_int_equal(rdmsg_pool_register(node->engine, pool), 0);
	usleep(200);
	assert_int_equal(rdmsg_pool_unregister(node->engine, pool), 0);
}

static void
create_and_destroy_worker(struct rdmsg *engine, struct rte_mempool *pool)
{
	struct rdmsg_worker_conf conf = {.size = sizeof(conf), .rx_pool = pool};
	struct rdmsg_worker *worker = rdmsg_worker_create(engine, &conf);

	assert_non_null(worker);
	rdmsg_worker_destroy(worker);
}

static void
run_threads(struct runner runners[RUNNERS])
{
	struct rte_mempool *pool = test_pool_create(1023, 0, RTE_MBUF_DEFAULT_BUF_SIZE);
	uint64_t deadline_ns = test_now_ns() + UINT64_C(240000000000);

	for (int i = 0; i < RUNNERS; i++) {
		rdmsg_worker_detach(runners[i].node->worker);
		runners[i].thread = test_thread_start(run, &runners[i]);
	}
	for (unsigned int i = 0, turn = 0; i < RUNNERS; turn++) {
		assert_true(test_now_ns() < deadline_ns);
		use_running_engine(&runners[turn % RUNNERS], pool);
		if (turn % 31 == 0)
			create_and_destroy_worker(runners[turn % RUNNERS].node->engine, pool);
		i += atomic_load(&runners[i].done);
	}
	for (int i = 0; i < RUNNERS; i++) {
		atomic_store(&runners[i].stop, true);
		test_thread_join(runners[i].thread);
	}
	rte_mempool_free(pool);
}

/* Two workers of one engine dial two of another, which share a listener. */
static void
dial_from_threads(unsigned int dials, unsigned int messages)
{
	struct runner runners[RUNNERS] = {0};
	const char *address;

	for (int i = 0; i < RUNNERS; i++) {
		runners[i].node = add_node(.spec = "max_conns=64,tx_cap=64",
					   .sibling = i % 2 == 1 ? runners[i - 1].node : NULL);
		runners[i].node->greeting = (struct test_traffic){
			.count = messages,
			.max_length = i % 2 == 0 ? 300 : 20000,
			.shape = TEST_SHAPE_RANDOM,
			.then_finish = true,
		};
	}
	address = listen_on(runners[0].node);
	assert_int_equal(rdmsg_listen(runners[1].node->worker, address, NULL), 0);
	for (int i = 2; i < RUNNERS; i++) {
		runners[i].address = address;
		runners[i].dials = dials;
	}
	run_threads(runners);
	for (int i = 2; i < RUNNERS; i++) {
		assert_counter(runners[i].node, "conns_finished", dials);
		assert_counter(runners[i].node, "rx_messages", dials * messages);
	}
}

CASE_CALL(threads_exchange_traffic, dial_from_threads(CONCURRENT_DIALS, full_or_light(2000, 100)))
CASE_CALL(threads_churn, dial_from_threads(full_or_light(100, 10), 10))
