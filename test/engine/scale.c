/* SPDX-License-Identifier: BSD-3-Clause */
/* What many connections cost, and how they share what only busy ones need. */
#include <malloc.h>

#include <rte_malloc.h>

#include "engine/fixture.h"
#include "kit/internals.h"

#define IDLE_CONN_BYTES 8192

static size_t
heaps_in_use(void)
{
	struct mallinfo2 libc = mallinfo2();
	struct rte_malloc_socket_stats eal;
	size_t bytes = libc.uordblks + libc.hblkhd;

	for (unsigned int i = 0; i < rte_socket_count(); i++)
		if (rte_malloc_get_socket_stats(rte_socket_id_by_idx(i), &eal) == 0)
			bytes += eal.heap_allocsz_bytes;
	return bytes;
}

/* An engine, its worker and its pool at the default options, less the credit floors' mbufs. */
static size_t
bytes_for(const char *device, unsigned int conns)
{
	struct rte_pktmbuf_pool_private layout = {.mbuf_data_room_size = RTE_MBUF_DEFAULT_BUF_SIZE};
	const struct rdmsg_pool_plan plan = {.size = sizeof(plan), .workers = 1};
	struct rdmsg_worker_conf conf = {.size = sizeof(conf)};
	size_t before = heaps_in_use(), bytes, mbuf_bytes;
	struct rte_mempool *pool;
	struct rdmsg_worker *w;
	struct rdmsg *engine;

	engine = rdmsg_open(test_format("%s,max_conns=%u", device, conns));
	assert_non_null(engine);
	/* A worker takes no mbuf before its first poll, so they are counted and never made. */
	pool = rte_mempool_create_empty("scale", rdmsg_mbufs_needed(engine, &plan),
					sizeof(struct rte_mbuf) + layout.mbuf_data_room_size, 0,
					sizeof(layout), SOCKET_ID_ANY, 0);
	assert_non_null(pool);
	rte_pktmbuf_pool_init(pool, &layout);
	conf.rx_pool = pool;
	w = rdmsg_worker_create(engine, &conf);
	assert_non_null(w);
	assert_int_equal(worker_min_window(w),
			 engine_device(engine)->queues != NULL ? engine_min_window(engine) : 0);

	/* The pool's ring has up to two places for each. */
	mbuf_bytes = pool->header_size + pool->elt_size + pool->trailer_size + 2 * sizeof(void *);
	bytes = heaps_in_use() - before + (pool->size - conns * worker_min_window(w)) * mbuf_bytes;
	rdmsg_worker_destroy(w);
	rdmsg_close(engine);
	rte_mempool_free(pool);
	return bytes;
}

CASE(scale_idle_connection_costs_at_most_8_kib)
{
	const char *device = device_has_queues() ? "sim,sim_threads=on" : "shm";
	size_t few = bytes_for(device, 1000), each = (bytes_for(device, 10000) - few) / 9000;

	print_message("Each connection takes %zu bytes\n", each);
	assert_in_range(each, conn_struct_size(), IDLE_CONN_BYTES);
}

/* The budget is enough for one full ring. */
#define ONE_RING "send_budget=27,min_window=64,coalesce=0"

CASE(scale_send_slots_go_to_whoever_is_busy)
{
	struct pair first = connect_new_nodes(ONE_RING), second = redial(first);
	struct test_node *client = first.a->node;

	send_at_once(first.a, TEST_MAX_BURST, 300, TEST_SHAPE_PLAIN);
	send_at_once(second.a, TEST_MAX_BURST, 300, TEST_SHAPE_PLAIN);
	assert_int_equal(conn_send_slots(first.a), SEND_SLOTS_FULL);
	assert_int_equal(conn_send_slots(second.a), SEND_SLOTS_OWN);
	await(all_taken(first.a, first.b) && all_taken(second.a, second.b));
	await(worker_free_send_rings(client->worker) == 1);
	send_at_once(second.a, TEST_MAX_BURST, 300, TEST_SHAPE_PLAIN);
	assert_int_equal(conn_send_slots(second.a), SEND_SLOTS_FULL);
	test_link_abort(second.a);
	await_closed(second.a, RDMSG_REASON_ABORTED);
	assert_int_equal(worker_free_send_rings(client->worker), 1);
	finish_both(first);
}
NEEDS_QUEUES(scale_send_slots_go_to_whoever_is_busy)
