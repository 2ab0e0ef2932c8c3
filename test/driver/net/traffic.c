/* SPDX-License-Identifier: BSD-3-Clause */
/* Frames between two ports, and what the statistics say of them. */
#include "fixture.h"
#include "kit/pool.h"

#define NEEDS_KEYS "via=sim,sim_threads=on,fault_police=abort"

static void
carries_every_size_and_shape(void **state)
{
	static const uint32_t lengths[] = {19, 64, 256, 257, 1514, 2048, 2049, 9000, 16384};

	join(*state, 1, 1);
	for (uint64_t key = 0; key < 4 * RTE_DIM(lengths); key++) {
		uint32_t length = lengths[key % RTE_DIM(lengths)];

		send_frame(dialler, 0, test_message_make(&source, key, length, TEST_SHAPE_RANDOM));
		send_frame(listener, 0, make_frame(~key, length));
		expect_frame(listener, 0, key, length);
		expect_frame(dialler, 0, ~key, length);
	}
	assert_ledger(dialler, 4 * RTE_DIM(lengths), 4 * RTE_DIM(lengths), 0, 0);
}

CASE_WITH(frames_of_every_size_and_shape_arrive_both_ways, carries_every_size_and_shape, "")
CASE_WITH(frames_of_every_size_and_shape_arrive_via_tcp, carries_every_size_and_shape, "via=tcp")

CASE(frames_ride_out_a_move_to_another_device)
{
	start_both("via=shm+tcp,resume=on", "via=shm,fault_removal=@20+tcp,resume=on");
	WAIT_UNTIL(is_up(listener) && is_up(dialler));
	for (uint64_t key = 0; key < 100; key++) {
		send_frame(dialler, 0, make_frame(key, 1000));
		expect_frame(listener, 0, key, 1000);
	}
	assert_ledger(dialler, 100, 100, 0, 0);
	assert_contains(logged(), "has moved to tcp");
	assert_int_equal(xstat(dialler, "disconnects"), 0);
}

CASE(the_tail_of_a_last_burst_is_sent)
{
	struct rte_mbuf *frames[200];

	join("", 1, 1);
	for (uint64_t key = 0; key < RTE_DIM(frames); key++)
		frames[key] = make_frame(key, 1000);
	assert_int_equal(rte_eth_tx_burst(dialler, 0, frames, RTE_DIM(frames)), RTE_DIM(frames));
	for (uint64_t key = 0; key < RTE_DIM(frames); key++)
		expect_frame(listener, 0, key, 1000);
}

CASE(eight_queues_each_way_fit_one_ordinary_pool_and_count_apart)
{
	join("", 8, 8);
	for (uint16_t queue = 0; queue < 8; queue++)
		for (uint64_t key = 0; key <= queue; key++) {
			send_frame(dialler, queue, make_frame(key, 9000));
			expect_frame(listener, queue, key, 9000);
		}
	assert_ledger(dialler, 36, 36, 0, 0);
	for (uint16_t queue = 0; queue < 8; queue++) {
		assert_int_equal(queue_xstat(dialler, "tx", queue, "packets"), queue + 1);
		assert_int_equal(queue_xstat(listener, "rx", queue, "bytes"), 9000 * (queue + 1));
	}
	assert_int_equal(xstat(listener, "rx_q7_packets"), 8);
	assert_int_equal(xstat(listener, "engine_rx_messages"), 36);
}

static struct rte_mbuf *
make_flow(uint32_t flow)
{
	struct rte_mbuf *frame = make_frame(0, 64);

	frame->ol_flags |= RTE_MBUF_F_RX_RSS_HASH;
	frame->hash.rss = test_mix(0, flow);
	return frame;
}

static uint64_t
discard_all(uint16_t port, uint16_t queues)
{
	struct rte_mbuf *frames[BURST];

	for (uint16_t queue = 0; queue < queues; queue++)
		rte_pktmbuf_free_bulk(frames, rte_eth_rx_burst(port, queue, frames, BURST));
	return stats_of(port).ipackets;
}

CASE(unequal_ends_merge_queues_one_way_and_spread_flows_the_other)
{
	join("", 1, 3);
	WAIT_UNTIL(xstat(listener, "conns") == 6);
	for (uint16_t queue = 0; queue < 3; queue++) {
		send_frame(dialler, queue, make_frame(queue, 64));
		expect_frame(listener, 0, queue, 64);
	}
	for (uint32_t flow = 0; flow < 100; flow++)
		send_frame(listener, 0, make_flow(flow));
	WAIT_UNTIL(discard_all(dialler, 3) == 100);
	for (uint16_t queue = 0; queue < 3; queue++)
		assert_true(queue_xstat(dialler, "rx", queue, "packets") > 0);
}

/* A program may keep the frames elsewhere too, and go by the count alone. */
CASE(a_burst_takes_the_first_frames_though_one_of_the_peers_queues_is_full)
{
	struct rte_mbuf *frames[BURST], *offered[BURST];
	uint64_t sent = 0;

	join("", 1, 2);
	WAIT_UNTIL(xstat(listener, "conns") == 4);
	for (unsigned int round = 0; round < 200; round++) {
		uint16_t taken;

		for (uint32_t i = 0; i < BURST; i++)
			offered[i] = frames[i] = make_flow(i);
		taken = rte_eth_tx_burst(listener, 0, frames, BURST);
		assert_memory_equal(frames, offered, sizeof(frames));
		rte_pktmbuf_free_bulk(offered + taken, BURST - taken);
		sent += taken;
		discard_all(dialler, 1);
	}
	assert_in_range(sent, 1, 200 * BURST - 1);
	WAIT_UNTIL(discard_all(dialler, 2) == sent);
}

CASE(one_queue_is_joined_to_many)
{
	listener = plug("listen", "");
	dialler = plug("connect", "ring=64k");
	start(listener, 1, 1);
	start(dialler, 1, 20);
	WAIT_UNTIL(is_up(dialler));
	for (uint16_t queue = 0; queue < 20; queue++) {
		send_frame(dialler, queue, make_frame(queue, 9000));
		expect_frame(listener, 0, queue, 9000);
	}
}

CASE(without_a_peer_hold_takes_nothing_and_drop_counts)
{
	struct rte_mbuf *frame = make_frame(0, 64);
	uint16_t dropping;

	dialler = plug("connect", "");
	dropping = plug("connect", "slow=drop");
	start(dialler, 1, 1);
	start(dropping, 1, 1);
	assert_int_equal(rte_eth_tx_burst(dialler, 0, &frame, 1), 0);
	assert_int_equal(rte_eth_tx_burst(dropping, 0, &frame, 1), 1);
	assert_ledger(dropping, 1, 0, 1, 0);
	assert_int_equal(stats_of(dropping).oerrors, 1);
	assert_int_equal(stats_of(dropping).opackets, 0);
}

CASE(a_frame_that_is_too_long_is_an_error_and_blocks_nothing)
{
	join("", 1, 1);
	send_frame(dialler, 0, make_frame(0, 20000));
	send_frame(dialler, 0, make_frame(1, 64));
	expect_frame(listener, 0, 1, 64);
	assert_ledger(dialler, 2, 1, 1, 0);
	assert_int_equal(xstat(dialler, "tx_dropped_too_long"), 1);
}

CASE(a_reset_keeps_the_gauges_and_the_ledger)
{
	join("", 1, 1);
	for (uint64_t key = 0; key < 5; key++)
		send_frame(dialler, 0, make_frame(key, 64));
	for (uint64_t key = 0; key < 3; key++)
		expect_frame(listener, 0, key, 64);
	WAIT_UNTIL(xstat(dialler, "tx_delivered") == 3);
	assert_int_equal(rte_eth_xstats_reset(dialler), 0);
	assert_int_equal(rte_eth_stats_reset(listener), 0);
	assert_int_equal(xstat(dialler, "tx_q0_bytes"), 0);
	assert_int_equal(xstat(dialler, "engine_tx_messages"), 0);
	assert_int_equal(xstat(dialler, "conns"), 2);
	assert_int_equal(xstat(dialler, "engine_conns"), 2);
	assert_int_equal(xstat(dialler, "tx_in_flight"), 2);
	for (uint64_t key = 3; key < 5; key++)
		expect_frame(listener, 0, key, 64);
	assert_ledger(dialler, 2, 2, 0, 0);
	assert_int_equal(stats_of(listener).ipackets, 2);
}

CASE(a_stop_accounts_for_what_nobody_received)
{
	join("", 1, 1);
	for (uint64_t key = 0; key < 5; key++) {
		send_frame(dialler, 0, make_frame(key, 64));
		send_frame(listener, 0, make_frame(key, 64));
	}
	WAIT_UNTIL(xstat(dialler, "engine_tx_mbufs") == 0 && xstat(dialler, "tx_packets") == 5);
	assert_int_equal(rte_eth_dev_stop(listener), 0);
	assert_ledger(listener, 5, 0, 0, 5);
	assert_int_equal(xstat(listener, "conns"), 0);
	assert_int_equal(stats_of(listener).imissed, 5);
	assert_int_equal(stats_of(listener).ipackets + xstat(listener, "rx_q0_packets"), 0);
	assert_int_equal(stats_of(listener).ibytes + xstat(listener, "rx_q0_bytes"), 0);
}

CASE(frames_that_a_peer_never_took_are_logged)
{
	start_both("", "fault_cut=100ms");
	WAIT_UNTIL((send_frame(dialler, 0, make_frame(0, 64)), xstat(dialler, "tx_in_doubt") > 0));
	assert_int_equal(rte_eth_dev_stop(dialler), 0);
	assert_contains(logged(), "may be lost");
}

CASE(metadata_arrives_with_the_frame)
{
	struct rte_mbuf *frame = make_flow(7);

	join("metadata=on", 1, 1);
	frame->port = 21;
	send_frame(dialler, 0, frame);
	frame = receive_frame(listener, 0);
	assert_int_equal(frame->port, 21);
	assert_int_equal(frame->hash.rss, (uint32_t)test_mix(0, 7));
	test_message_check(frame, 0);

	frame->port = RTE_MBUF_PORT_INVALID;
	send_frame(dialler, 0, frame);
	frame = receive_frame(listener, 0);
	assert_int_equal(frame->port, listener);
	rte_pktmbuf_free(frame);
}

static uint64_t
copies_after_sending_from(struct rte_mempool *pool)
{
	send_frame(dialler, 0, make_frame_in(pool, 1, 9000));
	expect_frame(listener, 0, 1, 9000);
	WAIT_UNTIL(rte_mempool_in_use_count(pool) == 0);
	return xstat(dialler, "engine_tx_copies");
}

CASE(every_pool_that_is_there_at_the_start_is_sent_from_without_a_copy)
{
	struct rte_mempool *pool = test_pool_create(64, 0, RTE_MBUF_DEFAULT_BUF_SIZE);

	start_both(NEEDS_KEYS ",sim_host=1", NEEDS_KEYS);
	WAIT_UNTIL(is_up(listener) && is_up(dialler));
	assert_int_equal(copies_after_sending_from(source.stray_pool), 0);
	assert_int_equal(copies_after_sending_from(pool), 0);
	/* Its successor gets the same memory, but must not get its key. */
	rte_mempool_free(pool);
	pool = test_pool_create(64, 0, RTE_MBUF_DEFAULT_BUF_SIZE);
	assert_int_equal(copies_after_sending_from(pool), 5);
	rte_mempool_free(pool);
}
