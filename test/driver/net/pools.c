/* SPDX-License-Identifier: BSD-3-Clause */
/* What a port takes from the application's pools, and on which threads. */
#include "fixture.h"
#include "kit/pool.h"

#define POOL_MBUFS 1023
#define FRAMES 300

static struct rte_mempool *
join_on_pool_of(const char *ops, const char *keys)
{
	rx_pool = audited(rte_pktmbuf_pool_create_by_ops("joined", POOL_MBUFS, 0, 0,
							 RTE_MBUF_DEFAULT_BUF_SIZE, 0, ops));
	join(keys, 1, 1);
	return rx_pool;
}

static void
free_external(void *buffer __rte_unused, void *arg __rte_unused)
{
	note_thread();
}

static struct rte_mbuf *
make_external(uint64_t key, uint16_t length)
{
	static struct rte_mbuf_ext_shared_info infos[FRAMES];
	static uint8_t buffers[FRAMES][1000];
	struct rte_mbuf *frame = rte_pktmbuf_alloc(source.pool);

	infos[key] = (struct rte_mbuf_ext_shared_info){.free_cb = free_external, .refcnt = 1};
	rte_pktmbuf_attach_extbuf(frame, buffers[key], RTE_BAD_IOVA, length, &infos[key]);
	test_message_fill((uint8_t *)rte_pktmbuf_append(frame, length), key, length);
	return frame;
}

/* Freeing each of these but the last kind ends in the application's pool, or in its callback. */
static struct rte_mbuf *
make_mixed(struct rte_mempool *pool, uint64_t key)
{
	struct rte_mbuf *frame, *clone;

	switch (key % 5) {
	case 0:
		return make_frame_in(pool, key, 1000);
	case 1:
		frame = make_frame_in(pool, key, 1000);
		clone = rte_pktmbuf_clone(frame, source.pool);
		rte_pktmbuf_free(frame);
		return clone;
	case 2:
		frame = make_frame(key, 1000);
		assert_int_equal(rte_pktmbuf_chain(frame, rte_pktmbuf_alloc(pool)), 0);
		return frame;
	case 3:
		return make_external(key, 1000);
	default:
		return make_frame(key, 1000);
	}
}

CASE(threads_of_the_port_leave_a_pool_alone_that_is_for_one_thread)
{
	struct rte_mempool *pool = join_on_pool_of(WATCHED_POOL, "");

	/* More than the peer has credits for, so that most go after their burst has returned. */
	for (uint64_t key = 0; key < FRAMES; key++) {
		if (key >= 200)
			expect_frame(listener, 0, key - 200, 1000);
		send_frame(dialler, 0, make_mixed(pool, key));
	}
	for (uint64_t key = FRAMES - 200; key < FRAMES; key++)
		expect_frame(listener, 0, key, 1000);
	send_frame(dialler, 0, make_frame_in(pool, 1, 600000));
	send_frame(dialler, 0, make_frame_in(pool, 2, 9000));
	expect_frame(listener, 0, 2, 9000);
	assert_ledger(dialler, FRAMES + 2, FRAMES + 1, 1, 0);
	assert_int_equal(xstat(dialler, "tx_dropped_too_long"), 1);
}

CASE(slow_drop_takes_every_frame_that_needs_a_copy)
{
	struct rte_mempool *pool = join_on_pool_of(WATCHED_POOL, "slow=drop");

	for (uint64_t key = 0; key < 2000; key++)
		send_frame(dialler, 0, make_frame_in(pool, key, 1000));
	WAIT_UNTIL(xstat(dialler, "tx_offered") == 2000);
	assert_true(xstat(dialler, "tx_dropped_slow") > 0);
}

static void
waits_for_an_empty_pool(void **state)
{
	struct rte_mempool *pool = join_on_pool_of(*state, "");
	struct rte_mbuf *held[POOL_MBUFS + 1];
	unsigned int count = 0, taken_before;

	while ((held[count] = rte_pktmbuf_alloc(pool)) != NULL)
		count++;
	taken_before = count;
	for (uint64_t key = 0; key < 200; key++)
		send_frame(dialler, 0, make_frame(key, 1000));
	WAIT_UNTIL((count += rte_eth_rx_burst(listener, 0, &held[count], 1),
		    stats_of(listener).rx_nombuf > 0));
	rte_pktmbuf_free_bulk(held, count);
	for (uint64_t key = count - taken_before; key < 200; key++)
		expect_frame(listener, 0, key, 1000);
}

CASE_WITH(an_empty_pool_is_counted_and_loses_nothing, waits_for_an_empty_pool, SLEEPING_POOL)
CASE_WITH(an_empty_pool_for_one_thread_is_counted_and_loses_nothing, waits_for_an_empty_pool,
	  WATCHED_POOL)

CASE(via_roce_refuses_a_port_that_fills_a_pool_for_one_thread)
{
	char args[64];
	uint16_t upper;

	join_on_pool_of(WATCHED_POOL, "");
	snprintf(args, sizeof(args), "via=roce,port=%u,ip=198.18.0.1/24,listen=:7400", listener);
	assert_int_equal(plug_raw("net_rdmsg_r", args), 0);
	assert_int_equal(rte_eth_dev_get_port_by_name("net_rdmsg_r", &upper), 0);
	configure(upper, 1, 1);
	assert_int_equal(rte_eth_dev_start(upper), -ENOTSUP);
	assert_contains(logged(), "mempool driver test_watched");
	unplug(upper);
}

CASE(a_tx_queue_holds_no_more_than_its_descriptors)
{
	const uint16_t descriptors = 64;
	struct rte_mempool *pool =
		audited(test_pool_create(POOL_MBUFS, 0, RTE_MBUF_DEFAULT_BUF_SIZE));

	join("", 1, 1);
	assert_int_equal(rte_eth_dev_stop(dialler), 0);
	assert_int_equal(rte_eth_tx_queue_setup(dialler, 0, descriptors, 0, NULL), 0);
	assert_int_equal(rte_eth_dev_start(dialler), 0);
	WAIT_UNTIL(is_up(dialler));
	for (uint64_t key = 0; key < POOL_MBUFS; key++)
		offer_frame(dialler, make_frame_in(pool, key, 1000));
	assert_in_range(rte_mempool_in_use_count(pool), descriptors / 2, descriptors);
}
