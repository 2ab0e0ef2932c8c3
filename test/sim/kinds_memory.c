/* SPDX-License-Identifier: BSD-3-Clause */
/* Memory keys at their edges, and set-up that fails halfway. */

#include <rte_malloc.h>

#include "kit/pool.h"
#include "sim/stage.h"

#define CHUNKS 5
#define CHUNK_BYTES 20000
#define CHUNK_STRIDE 32768
#define EDGE_BYTES 200 /* too long to go inline */
#define SEGMENTS 4
#define SEGMENT_BYTES 700

static void
free_nothing(void *address __rte_unused, void *arg __rte_unused)
{
}

/* Sends the next message from this very place, and returns whether the engine copied it. */
static bool
send_from(struct pair pair, uint8_t *place)
{
	struct rte_mbuf *msg = test_link_make(pair.a, 0, EDGE_BYTES, TEST_SHAPE_PLAIN);
	struct rte_mbuf_ext_shared_info info = {.free_cb = free_nothing};
	uint64_t copies = counted("tx_copies");
	uint8_t saved[EDGE_BYTES];

	memcpy(saved, place, EDGE_BYTES);
	memcpy(place, rte_pktmbuf_mtod(msg, void *), EDGE_BYTES);
	rte_mbuf_ext_refcnt_set(&info, 1);
	rte_pktmbuf_attach_extbuf(msg, place, RTE_BAD_IOVA, EDGE_BYTES, &info);
	msg->data_len = EDGE_BYTES;
	assert_int_equal(test_link_send(pair.a, &msg, 1), 1);
	await(all_taken(pair.a, pair.b) && query(pair.a).tx_mbufs == 0);
	memcpy(place, saved, EDGE_BYTES);
	return counted("tx_copies") > copies;
}

static uint8_t *
chunk_start(unsigned int index)
{
	static uint8_t memory[CHUNKS][CHUNK_STRIDE] __rte_cache_aligned;

	/* Out of order, as hugepages come. */
	return &memory[index * 2 % CHUNKS][RTE_CACHE_LINE_SIZE];
}

static struct rte_mempool *
scattered_pool_create(void)
{
	struct rte_mempool *pool = rte_mempool_create_empty(
		"scattered", 1024, sizeof(struct rte_mbuf) + RTE_MBUF_DEFAULT_BUF_SIZE, 0,
		sizeof(struct rte_pktmbuf_pool_private), SOCKET_ID_ANY,
		RTE_MEMPOOL_F_NO_IOVA_CONTIG);

	assert_non_null(pool);
	rte_pktmbuf_pool_init(pool, NULL);
	for (unsigned int i = 0; i < CHUNKS; i++)
		assert_true(rte_mempool_populate_iova(pool, (char *)chunk_start(i), RTE_BAD_IOVA,
						      CHUNK_BYTES, NULL, NULL) > 0);
	return pool;
}

/* Both the device and the fault driver check every key against its range. */
STAGE_CASE(key_first_and_last_byte_of_every_chunk, "fault_needs_lkey=on")
{
	struct rte_mempool *pool = scattered_pool_create();
	struct pair pair = connect_peer(NULL);
	uint64_t keys = sim_net_stats()->keys;

	assert_int_equal(rdmsg_pool_register(subject->engine, pool), 0);
	assert_int_equal(sim_net_stats()->keys, keys + CHUNKS);
	for (unsigned int i = 0; i < CHUNKS; i++) {
		uint8_t *first = chunk_start(i), *last = first + CHUNK_BYTES - EDGE_BYTES;

		assert_false(send_from(pair, first));
		assert_true(send_from(pair, first - 1));
		assert_false(send_from(pair, last));
		assert_true(send_from(pair, last + 1));
	}

	/* A key that has gone must not linger in the worker's cache. */
	assert_false(send_from(pair, chunk_start(0)));
	assert_int_equal(rdmsg_pool_unregister(subject->engine, pool), 0);
	assert_true(send_from(pair, chunk_start(0)));
	rte_mempool_free(pool);
	finish_both(pair);
}

/* Each digit of `shapes` is that of one segment. Sets whether all of them are registered. */
static struct rte_mbuf *
make_chain(struct test_link *link, unsigned int shapes, bool *registered)
{
	struct rte_mbuf *model =
		test_link_make(link, 0, SEGMENTS * SEGMENT_BYTES, TEST_SHAPE_EXTERNAL);
	struct rte_mbuf *head = NULL;

	*registered = true;
	for (unsigned int i = 0; i < SEGMENTS; i++, shapes /= TEST_SHAPE_RANDOM) {
		enum test_shape shape = shapes % TEST_SHAPE_RANDOM;
		struct rte_mbuf *segment = test_link_make(link, 0, SEGMENT_BYTES, shape);

		memcpy(rte_pktmbuf_mtod(segment, void *),
		       rte_pktmbuf_mtod_offset(model, void *, i *SEGMENT_BYTES), SEGMENT_BYTES);
		if (head == NULL)
			head = segment;
		else
			assert_int_equal(rte_pktmbuf_chain(head, segment), 0);
		*registered &= shape == TEST_SHAPE_PLAIN || shape == TEST_SHAPE_CLONED;
	}
	rte_pktmbuf_free(model);
	return head;
}

STAGE_CASE(key_chain_of_direct_cloned_external_and_unregistered_segments, "fault_needs_lkey=on")
{
	struct pair pair = connect_peer(NULL);

	for (unsigned int shapes = 0; shapes < 1u << (2 * SEGMENTS); shapes++) {
		uint64_t copies = counted("tx_copies");
		bool registered;
		struct rte_mbuf *msg = make_chain(pair.a, shapes, &registered);

		assert_int_equal(test_link_send(pair.a, &msg, 1), 1);
		await(all_taken(pair.a, pair.b));
		assert_int_equal(counted("tx_copies") == copies, registered);
	}
	finish_both(pair);
}

static unsigned int
eal_allocations(void)
{
	struct rte_malloc_socket_stats stats;

	assert_int_equal(rte_malloc_get_socket_stats(0, &stats), 0);
	return stats.alloc_count;
}

/* Takes an engine as far as listening, and undoes it. Returns whether every call succeeded. */
static bool
start_and_stop(const char *keys, const char **sentence)
{
	struct rte_mempool *extra = scattered_pool_create();
	struct rdmsg_worker_conf conf = {
		.size = sizeof(conf),
		.rx_pool = test_pool_create(512, 0, RTE_MBUF_DEFAULT_BUF_SIZE),
	};
	const struct sim_stats before = *sim_net_stats();
	unsigned int allocations = eal_allocations();
	struct rdmsg *engine = rdmsg_open_env(world_spec(keys), world_env());
	uint64_t keys_before_call = before.keys;
	struct rdmsg_worker *worker;
	bool started;

	assert_non_null(engine);
	worker = rdmsg_worker_create(engine, &conf);
	started = worker != NULL;
	if (started) {
		keys_before_call = sim_net_stats()->keys;
		started = rdmsg_pool_register(engine, extra) == 0;
	}
	if (started) {
		keys_before_call = sim_net_stats()->keys;
		started = rdmsg_listen(worker, ":0", NULL) == 0;
	}
	assert_int_equal(sim_net_stats()->keys, keys_before_call);
	if (!started)
		assert_sentence(":");
	*sentence = test_format("%s", rdmsg_last_error());
	rdmsg_worker_destroy(worker);
	assert_int_equal(rdmsg_close(engine), 0);

	assert_int_equal(sim_net_stats()->keys, before.keys);
	assert_int_equal(sim_net_stats()->ids, before.ids);
	assert_int_equal(eal_allocations(), allocations);
	assert_true(rte_mempool_full(conf.rx_pool));
	rte_mempool_free(conf.rx_pool);
	rte_mempool_free(extra);
	return started;
}

STAGE_CASE(process_nth_call_of_start_up_fails, NULL)
{
	const char *sentence;
	unsigned int n = 1;

	while (!start_and_stop(test_format("fault_setup=@%u", n), &sentence))
		n++;
	/* The receive pool, the send slots, the lane, each chunk and the listener. */
	assert_true(n > 3 + CHUNKS + 1);
}

/* The guest shows the kernel's own limit, and the verbs driver's sentence. */
STAGE_CASE(process_low_memlock_unwinds_and_is_named, NULL)
{
	const char *sentence;

	assert_false(start_and_stop("fault_memlock=64k", &sentence));
	assert_contains(sentence, "memlock");
	assert_contains(sentence, "bytes");
}

static void
fail_each_call_of_a_connection(bool subject_dials)
{
	unsigned int n;
	struct test_node *peer = add_peer(NULL);
	const char *address = subject_dials ? listen_on(peer) : subject_address;

	for (n = 1;; n++) {
		const struct sim_stats before = *sim_net_stats();
		struct test_link *link;

		set_faults(test_format("fault_setup=@%u", n));
		link = dial(subject_dials ? subject : peer, address);
		run_for_ms(SLACK_MS);
		if (struck(FAULT_SETUP) < n) {
			exchange((struct pair){link, await_request(link)});
			break;
		}
		assert_int_equal(link->closed.type, RDMSG_EVENT_CLOSED);
		assert_int_equal(counted("conns") + test_node_counter(peer, "conns"), 1);
		assert_int_equal(sim_net_stats()->qps, before.qps);
		assert_int_equal(sim_net_stats()->ids, before.ids);
	}
	/* The QP, its three steps, and at least one call of the connection manager. */
	assert_true(n > 5);
}

STAGE_CALL(process_nth_call_of_a_dial_fails, NULL, fail_each_call_of_a_connection(true))
STAGE_CALL(process_nth_call_of_an_accept_fails, NULL, fail_each_call_of_a_connection(false))
