/* SPDX-License-Identifier: BSD-3-Clause */
/* Which frames a port hands out, and in what shape: its MTU, SCATTER and its address filter. */
#include "fixture.h"
#include "kit/pool.h"

#define HEADERS_AND_TAGS (RTE_ETHER_HDR_LEN + 2 * RTE_VLAN_HLEN)
#define MARKER 0xabcdef

static void
start_with(uint16_t port, uint16_t buffer, uint16_t mtu, uint64_t offloads, uint16_t descriptors)
{
	port_conf = (struct rte_eth_conf){.rxmode = {.mtu = mtu, .offloads = offloads}};
	rx_pool = audited(test_pool_create(1023, 0, RTE_PKTMBUF_HEADROOM + buffer));
	rx_descriptors = descriptors;
	start(port, 1, 1);
}

struct setup {
	const char *keys;
	uint16_t sender_buffer;
	uint16_t buffer; /* the rest is the receiver's */
	uint16_t mtu;
	uint64_t offloads;
	uint16_t descriptors;
};

static void
join_by(const struct setup *setup)
{
	listener = plug("listen", setup->keys);
	dialler = plug("connect", setup->keys);
	start_with(listener, setup->buffer, setup->mtu, setup->offloads, setup->descriptors);
	start_with(dialler, setup->sender_buffer, RTE_ETHER_MTU, 0, 0);
	WAIT_UNTIL(is_up(listener) && is_up(dialler));
}

/* Sends a marker behind the frame. Returns the frame as it arrived, or NULL if only that did. */
static struct rte_mbuf *
pass(struct rte_mbuf *frame)
{
	static const struct rte_ether_addr everyone = {{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}};
	const uint32_t marker_length = 61;
	struct rte_mbuf *marker = make_frame(MARKER, marker_length);

	*rte_pktmbuf_mtod(marker, struct rte_ether_addr *) = everyone;
	send_frame(dialler, 0, frame);
	send_frame(dialler, 0, marker);
	frame = receive_frame(listener, 0);
	marker = frame->pkt_len == marker_length ? frame : receive_frame(listener, 0);
	rte_pktmbuf_free(marker);
	return marker != frame ? frame : NULL;
}

static void
passes_what_a_nic_would(void **state)
{
	const struct setup *setup = *state;
	const uint32_t limit = setup->mtu + HEADERS_AND_TAGS;
	const uint32_t lengths[] = {
		0,
		13,
		19,
		1518,
		2048,
		2049,
		2100,
		4000,
		4200,
		9000,
		16380,
		setup->buffer,
		setup->buffer + 1u,
		limit,
		limit + 1,
	};
	uint64_t packets = 0, bytes = 0, errors = 0;
	struct rte_eth_rxq_info info;

	join_by(setup);
	for (size_t i = 0; i < RTE_DIM(lengths); i++) {
		uint32_t length = RTE_MIN(lengths[i], 17000u);
		bool fits = length <= setup->buffer;
		struct rte_mbuf *frame = pass(make_frame(i, length));

		packets++;
		bytes += 61;
		if (length < RTE_ETHER_HDR_LEN || length > limit ||
		    (!fits && setup->offloads == 0)) {
			assert_null(frame);
			errors++;
			continue;
		}
		assert_non_null(frame);
		assert_int_equal(frame->pkt_len, length);
		assert_int_equal(frame->nb_segs == 1, fits);
		test_message_check(frame, i);
		rte_pktmbuf_free(frame);
		packets++;
		bytes += length;
	}
	assert_int_equal(stats_of(listener).ipackets, packets);
	assert_int_equal(stats_of(listener).ibytes, bytes);
	assert_int_equal(stats_of(listener).ierrors, errors);
	assert_int_equal(xstat(listener, "rx_q0_errors"), errors);
	assert_int_equal(xstat(listener, "rx_dropped_runt"), 2);
	assert_int_equal(xstat(listener, "rx_dropped_too_long"), errors - 2);
	assert_int_equal(stats_of(dialler).oerrors, 0);
	assert_contains(logged(), "is dropped");
	assert_int_equal(rte_eth_rx_queue_info_get(listener, 0, &info), 0);
	assert_int_equal(info.scattered_rx, setup->offloads != 0);
	assert_int_equal(info.conf.offloads, setup->offloads);
}

#define SCATTER RTE_ETH_RX_OFFLOAD_SCATTER
#define PASSES(name, ...) \
	CASE_WITH(frames_##name, passes_what_a_nic_would, __extension__({ \
			  static const struct setup setup = {__VA_ARGS__}; \
			  &setup; \
		  }))

PASSES(at_the_usual_mtu, "", 10112, 2048, 1500, 0)
PASSES(from_small_mbufs_into_large, "", 2048, 10112, 9000, 0)
PASSES(from_small_mbufs_into_large_with_scatter, "", 2048, 10112, 9000, SCATTER)
PASSES(into_mbufs_larger_than_any, "", 2048, 19872, 16366, 0)
PASSES(from_large_mbufs_into_chains, "", 19872, 2048, 16366, SCATTER)
PASSES(with_an_mtu_that_needs_scatter_and_lacks_it, "", 2048, 2048, 9000, 0)
PASSES(with_scatter_and_an_mtu_that_does_not_need_it, "", 10112, 2048, 2000, SCATTER)
PASSES(behind_metadata, "metadata=on", 2048, 2048, 9000, 0)
PASSES(on_the_fewest_descriptors, "", 2048, 2048, 16366, SCATTER, 128)
PASSES(into_tiny_mbufs, "", 2048, 256, 16366, SCATTER, 128)

static bool
arrives(struct rte_mbuf *frame)
{
	frame = pass(frame);
	rte_pktmbuf_free(frame);
	return frame != NULL;
}

CASE(frames_follow_an_mtu_that_changes_while_the_port_runs)
{
	join_by(&(struct setup){"", 2048, 10112, 1500});
	assert_false(arrives(make_frame(0, 4000)));
	assert_int_equal(rte_eth_dev_set_mtu(listener, 9000), 0);
	assert_true(arrives(make_frame(0, 4000)));
	assert_int_equal(rte_eth_dev_set_mtu(listener, 576), 0);
	assert_false(arrives(make_frame(0, 1000)));
	assert_int_equal(rte_eth_dev_stop(listener), 0);
	assert_int_equal(stats_of(listener).ierrors, 2);
	assert_int_equal(rte_eth_stats_reset(listener), 0);
	assert_int_equal(stats_of(listener).ierrors + xstat(listener, "rx_q0_errors"), 0);
}

CASE(a_dropped_frame_is_not_left_in_the_array_of_a_burst)
{
	struct rte_mbuf *frame = NULL;

	join("", 1, 1);
	assert_int_equal(rte_eth_dev_set_mtu(listener, RTE_ETHER_MTU), 0);
	send_frame(dialler, 0, make_frame(0, 4000));
	WAIT_UNTIL(rte_eth_rx_burst(listener, 0, &frame, 1) > 0 || stats_of(listener).ierrors > 0);
	assert_null(frame);
}

static bool
arrives_for(const char *address)
{
	struct rte_mbuf *frame = make_frame(0, 64);

	assert_int_equal(
		rte_ether_unformat_addr(address, rte_pktmbuf_mtod(frame, struct rte_ether_addr *)),
		0);
	return arrives(frame);
}

CASE(frames_for_others_are_filtered_unless_the_port_is_promiscuous)
{
	join("mac=02:00:00:00:00:07", 1, 1);
	assert_true(arrives_for("02:00:00:00:00:08"));
	assert_int_equal(rte_eth_promiscuous_disable(listener), 0);
	assert_false(arrives_for("02:00:00:00:00:08"));
	assert_true(arrives_for("02:00:00:00:00:07"));
	assert_true(arrives_for("01:80:c2:00:00:02"));
	assert_int_equal(rte_eth_allmulticast_disable(listener), 0);
	assert_false(arrives_for("01:80:c2:00:00:02"));
	assert_int_equal(rte_eth_dev_default_mac_addr_set(
				 listener, &(struct rte_ether_addr){{2, 0, 0, 0, 0, 8}}),
			 0);
	assert_true(arrives_for("02:00:00:00:00:08"));
	assert_false(arrives_for("02:00:00:00:00:07"));
	assert_int_equal(rte_eth_promiscuous_enable(listener), 0);
	assert_true(arrives_for("01:80:c2:00:00:02"));
	assert_int_equal(xstat(listener, "rx_filtered"), 3);
	assert_int_equal(stats_of(listener).ierrors, 0);
	assert_contains(logged(), "is for 02:00:00:00:00:08");
}

CASE(a_frame_too_short_for_a_nic_is_padded)
{
	join("", 1, 1);
	for (uint32_t length = RTE_ETHER_HDR_LEN; length <= 18; length += 4) {
		struct rte_mbuf *frame = make_frame(0, length);
		uint8_t padded[RTE_ETHER_MIN_LEN - RTE_ETHER_CRC_LEN] = {0};

		memcpy(padded, rte_pktmbuf_mtod(frame, void *), length);
		frame = pass(frame);
		assert_int_equal(frame->pkt_len, sizeof(padded));
		assert_memory_equal(rte_pktmbuf_mtod(frame, void *), padded, sizeof(padded));
		rte_pktmbuf_free(frame);
	}
}
