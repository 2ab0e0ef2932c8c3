/* SPDX-License-Identifier: BSD-3-Clause */
/* A port's arguments and control calls, its link, and its life from plugging to removal. */
#include <rte_dev.h>

#include "fixture.h"

static void
refused(void **state)
{
	const char *const *row = *state;

	assert_int_not_equal(plug_raw("net_rdmsg_bad", row[0]), 0);
	assert_contains(logged(), row[1]);
	assert_int_equal(rte_eth_dev_count_avail(), 0);
}

#define REFUSED(name, args, words) \
	CASE_WITH(refuses_##name, refused, __extension__({ \
			  static const char *const row[] = {args, words}; \
			  row; \
		  }))

REFUSED(no_address, "via=shm", "give listen=ADDRESS at one end")
REFUSED(two_addresses, "listen=a,connect=b", "either listen or connect")
REFUSED(an_empty_address, "connect", "write connect=ADDRESS")
REFUSED(an_unknown_driver, "via=pigeon,listen=a", "There is no driver 'pigeon'")
REFUSED(an_unknown_key, "lissen=a", "own keys are listen,connect,via,mac,slow")
REFUSED(a_bad_engine_value, "listen=a,window=wide", "window")
REFUSED(a_bad_link_value, "listen=a,slow=panic", "hold, drop")
REFUSED(a_multicast_mac, "listen=a,mac=01:00:5e:00:00:01", "give a unicast address")

/* The ports are not started, so nothing is bound or dialled. */
CASE(takes_keys_as_people_type_them)
{
	assert_int_equal(plug_raw("net_rdmsg_a", "via=verbs,listen=[::1]:7000,Max-Conns=4"), 0);
	assert_int_equal(plug_raw("net_rdmsg_b", " Connect = 127.0.0.1:7000, VIA=verbs,metadata,"),
			 0);
}

static void
chooses_by_address(void **state)
{
	char args[64];
	uint16_t port;
	bool is_ip = strchr(*state, '.') != NULL;

	snprintf(args, sizeof(args), "listen=%s", (const char *)*state);
	assert_int_equal(plug_raw("net_rdmsg_a", args), 0);
	assert_int_equal(rte_eth_dev_get_port_by_name("net_rdmsg_a", &port), 0);
	start(port, 1, 1);
	assert_contains(logged(), is_ip ? "(auto)" : "(shm)");
}

CASE_WITH(an_ip_address_means_auto, chooses_by_address, "127.0.0.1:0")
CASE_WITH(a_name_with_a_number_means_shm, chooses_by_address, "ethdev-test:0")

CASE(has_a_mac_and_an_mtu)
{
	struct rte_ether_addr mac, other = {{2, 0, 0, 0, 0, 9}};
	uint16_t mtu;

	listener = plug("listen", "mac=02:00:00:00:00:07");
	start(listener, 1, 1);
	assert_int_equal(rte_eth_macaddr_get(listener, &mac), 0);
	assert_memory_equal(mac.addr_bytes, "\2\0\0\0\0\7", sizeof(mac));
	assert_int_equal(rte_eth_dev_default_mac_addr_set(listener, &other), 0);
	assert_int_equal(rte_eth_macaddr_get(listener, &mac), 0);
	assert_memory_equal(&mac, &other, sizeof(mac));
	assert_int_equal(rte_eth_dev_set_mtu(listener, 9000), 0);
	assert_int_equal(rte_eth_dev_set_mtu(listener, 20000), -EINVAL);
	assert_int_equal(rte_eth_dev_get_mtu(listener, &mtu), 0);
	assert_int_equal(mtu, 9000);
	assert_int_equal(rte_eth_promiscuous_disable(listener), 0);
	assert_int_equal(rte_eth_promiscuous_enable(listener), 0);
}

/* Bonds, schedulers and switches work out shares and costs from it. */
CASE(the_link_has_a_speed_and_can_be_waited_for)
{
	struct rte_eth_dev_info info;
	struct rte_eth_link link;

	start_both("", "");
	assert_int_equal(rte_eth_link_get(dialler, &link), 0);
	assert_int_equal(link.link_status, RTE_ETH_LINK_UP);
	assert_int_equal(link.link_speed, RTE_ETH_SPEED_NUM_100G);
	assert_int_equal(rte_eth_dev_info_get(dialler, &info), 0);
	assert_int_equal(info.speed_capa, RTE_ETH_LINK_SPEED_100G);
}

CASE(refuses_a_configuration_that_it_would_not_honour)
{
	const struct rte_eth_conf confs[] = {
		{.link_speeds = RTE_ETH_LINK_SPEED_FIXED | RTE_ETH_LINK_SPEED_1G},
		{.lpbk_mode = 1},
		{.rxmode.mq_mode = RTE_ETH_MQ_RX_VMDQ_ONLY},
		{.txmode.mq_mode = RTE_ETH_MQ_TX_DCB},
	};

	listener = plug("listen", "");
	for (size_t i = 0; i < RTE_DIM(confs); i++)
		assert_int_equal(rte_eth_dev_configure(listener, 1, 1, &confs[i]), -ENOTSUP);
	assert_contains(logged(), "100 Gb/s");
	port_conf.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
	start(listener, 2, 2);
}

CASE(via_roce_says_that_it_lacks_a_port)
{
	assert_int_equal(plug_raw("net_rdmsg_r", "via=roce,ip=198.18.0.1/24,listen=:7400"), 0);
	configure(0, 1, 1);
	assert_int_equal(rte_eth_dev_start(0), -ENETDOWN);
	assert_contains(logged(), "add one before this");
}

CASE(a_failed_start_says_why_and_can_be_repeated)
{
	uint16_t rival;

	listener = plug("listen", "");
	rival = plug("listen", "");
	assert_int_equal(rte_eth_dev_configure(rival, 1, 1, &port_conf), 0);
	assert_int_equal(rte_eth_dev_start(rival), -EINVAL);
	assert_contains(logged(), "Rx queue 0 is not set up");
	start(listener, 1, 1);
	configure(rival, 2, 2);
	assert_int_equal(rte_eth_dev_start(rival), -EADDRINUSE);
	assert_int_equal(rte_eth_dev_stop(listener), 0);
	assert_int_equal(rte_eth_dev_start(rival), 0);
}

static int
count_change(uint16_t port __rte_unused, enum rte_eth_event_type type __rte_unused, void *changes,
	     void *result __rte_unused)
{
	__atomic_fetch_add((unsigned int *)changes, 1, __ATOMIC_RELAXED);
	return 0;
}

CASE(the_link_follows_the_peer_with_nobody_polling)
{
	static unsigned int changes;

	port_conf.intr_conf.lsc = 1;
	dialler = plug("connect", "");
	rte_eth_dev_callback_register(dialler, RTE_ETH_EVENT_INTR_LSC, count_change, &changes);
	start(dialler, 2, 2);
	WAIT_UNTIL(xstat(dialler, "dials") > 8);
	assert_false(is_up(dialler));
	for (unsigned int round = 0; round < 2; round++) {
		listener = plug("listen", "");
		start(listener, 2, 2);
		WAIT_UNTIL(__atomic_load_n(&changes, __ATOMIC_RELAXED) == 2 * round + 1);
		assert_true(is_up(dialler));
		assert_int_equal(xstat(dialler, "conns"), 4);
		unplug(listener);
		WAIT_UNTIL(__atomic_load_n(&changes, __ATOMIC_RELAXED) == 2 * round + 2);
		assert_false(is_up(dialler));
	}
	WAIT_UNTIL(rte_eth_dev_callback_unregister(dialler, RTE_ETH_EVENT_INTR_LSC, count_change,
						   &changes) == 0);
}

static bool
has_asked_while_polled(const unsigned int *requests)
{
	struct rte_mbuf *frame;

	rte_eth_rx_burst(dialler, 0, &frame, 0);
	rte_eth_tx_burst(dialler, 0, &frame, 0);
	return __atomic_load_n(requests, __ATOMIC_RELAXED) > 0;
}

CASE(a_dead_device_asks_for_a_reset_which_mends_it)
{
	static unsigned int requests;

	listener = plug("listen", "");
	dialler = plug("connect", "fault_removal=@20");
	rte_eth_dev_callback_register(dialler, RTE_ETH_EVENT_INTR_RESET, count_change, &requests);
	start(listener, 1, 1);
	start(dialler, 1, 1);
	WAIT_UNTIL(is_up(dialler));
	/* One at a time: frames that leave the backlog together count as one send. */
	for (uint64_t key = 0; key < 20 && is_up(dialler); key++) {
		offer_frame(dialler, make_frame(key, 1000));
		WAIT_UNTIL(has_asked_while_polled(&requests) || xstat(dialler, "tx_offered") > key);
	}
	WAIT_UNTIL(has_asked_while_polled(&requests));
	assert_int_equal(rte_eth_dev_reset(dialler), 0);
	assert_int_equal(requests, 1);
	start(dialler, 1, 1);
	WAIT_UNTIL(is_up(dialler));
	WAIT_UNTIL(rte_eth_dev_callback_unregister(dialler, RTE_ETH_EVENT_INTR_RESET, count_change,
						   &requests) == 0);
}

CASE(a_stopped_port_holds_nothing_and_takes_other_queues)
{
	join("", 1, 1);
	for (uint16_t queues = 3; queues > 0; queues--) {
		assert_int_equal(rte_eth_dev_stop(listener), 0);
		assert_int_equal(rte_eth_dev_stop(dialler), 0);
		assert_false(is_up(dialler));
		assert_int_equal(rte_mempool_in_use_count(source.pool), 0);
		start(dialler, queues, queues);
		start(listener, queues, queues);
		send_frame(dialler, queues - 1, make_frame(queues, 100));
		expect_frame(listener, queues - 1, queues, 100);
	}
	assert_int_equal(stats_of(listener).ipackets, 3);
	/* The service thread may have sent the last frame, and have yet to count it. */
	WAIT_UNTIL(stats_of(dialler).obytes >= 300);
	assert_int_equal(stats_of(dialler).obytes, 300);
}

CASE(a_closed_port_can_be_removed)
{
	struct rte_eth_dev_info info;

	join("", 2, 2);
	send_frame(dialler, 1, make_frame(1, 9000));
	assert_int_equal(rte_eth_dev_info_get(listener, &info), 0);
	assert_int_equal(rte_eth_dev_stop(listener), 0);
	assert_int_equal(rte_eth_dev_close(listener), 0);
	assert_int_equal(rte_dev_remove(info.device), 0);
	WAIT_UNTIL(!is_up(dialler));
}
