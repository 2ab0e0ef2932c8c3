/* SPDX-License-Identifier: BSD-3-Clause */
/* What the apps ask of a NIC. The linker lets a null port pretend to be one, and takes notes. */
#include <rte_bus.h>
#include <rte_bus_vdev.h>
#include <rte_ethdev.h>

#include "common/port.h"
#include "kit/cases.h"

#define MOST_MTU 5000

static struct nic {
	const char *driver, *bus;
	struct rte_eth_conf conf;
	uint16_t mtu, queues, dropping_queues, longest_frame;
} nic;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names. */
__typeof__(rte_eth_dev_info_get) __wrap_rte_eth_dev_info_get, __real_rte_eth_dev_info_get;
__typeof__(rte_bus_name) __wrap_rte_bus_name;
__typeof__(rte_eth_dev_configure) __wrap_rte_eth_dev_configure, __real_rte_eth_dev_configure;
__typeof__(rte_eth_dev_set_mtu) __wrap_rte_eth_dev_set_mtu;
__typeof__(rte_eth_rx_queue_setup) __wrap_rte_eth_rx_queue_setup;

int
__wrap_rte_eth_dev_info_get(uint16_t port, struct rte_eth_dev_info *info)
{
	int rc = __real_rte_eth_dev_info_get(port, info);

	info->driver_name = nic.driver;
	info->max_mtu = MOST_MTU;
	info->tx_offload_capa = UINT64_MAX;
	info->flow_type_rss_offloads = RTE_ETH_RSS_NONFRAG_IPV4_TCP | RTE_ETH_RSS_NONFRAG_IPV4_UDP |
				       RTE_ETH_RSS_L2_PAYLOAD;
	return rc;
}

const char *
__wrap_rte_bus_name(const struct rte_bus *bus __rte_unused)
{
	return nic.bus;
}

int
__wrap_rte_eth_dev_configure(uint16_t port, uint16_t rx, uint16_t tx,
			     const struct rte_eth_conf *conf)
{
	nic.conf = *conf;
	nic.queues = rx;
	return __real_rte_eth_dev_configure(port, rx, tx, &(struct rte_eth_conf){0});
}

int
__wrap_rte_eth_dev_set_mtu(uint16_t port __rte_unused, uint16_t mtu)
{
	nic.mtu = mtu;
	return 0;
}

int
__wrap_rte_eth_rx_queue_setup(uint16_t port __rte_unused, uint16_t queue __rte_unused,
			      uint16_t descriptors __rte_unused, unsigned int socket __rte_unused,
			      const struct rte_eth_rxconf *conf,
			      struct rte_mempool *pool __rte_unused)
{
	nic.dropping_queues += conf != NULL && conf->rx_drop_en;
	return 0;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static int
set_up(const char *driver, const char *bus, struct app_port_plan plan)
{
	struct app_port port;
	int rc;

	nic = (struct nic){driver, bus};
	assert_int_equal(rte_vdev_init("net_null0", NULL), 0);
	rc = app_port_open(0, &plan, &port);
	nic.longest_frame = port.longest_frame;
	app_port_close(&port);
	assert_int_equal(rte_vdev_uninit("net_null0"), 0);
	return rc;
}

CASE(no_tx_offload_is_asked_for)
{
	assert_int_equal(set_up("net_i40e", "pci", (struct app_port_plan){1}), 0);
	assert_int_equal(nic.conf.txmode.offloads, 0);
}

CASE(tcp_is_spread_as_udp_is)
{
	assert_int_equal(set_up("net_i40e", "pci", (struct app_port_plan){2}), 0);
	assert_int_equal(nic.conf.rx_adv_conf.rss_conf.rss_hf,
			 RTE_ETH_RSS_NONFRAG_IPV4_TCP | RTE_ETH_RSS_NONFRAG_IPV4_UDP);
}

CASE(a_full_queue_drops_only_if_it_would_hold_up_others)
{
	assert_int_equal(set_up("net_ixgbe", "pci", (struct app_port_plan){3}), 0);
	assert_int_equal(nic.dropping_queues, 3);
	assert_int_equal(set_up("net_ixgbe", "pci", (struct app_port_plan){1}), 0);
	assert_int_equal(nic.dropping_queues, 0);
}

CASE(a_nic_is_told_its_mtu_and_the_kernel_is_not)
{
	assert_int_equal(set_up("net_ena", "pci", (struct app_port_plan){1, .mtu = 4160}), 0);
	assert_int_equal(nic.mtu, 4160);
	assert_int_equal(set_up("net_tap", "vdev", (struct app_port_plan){1, .mtu = 4160}), 0);
	assert_int_equal(nic.mtu, 0);
}

CASE(a_nic_gets_no_frame_above_its_largest_mtu)
{
	const struct app_port_plan jumbo = {1, .mtu = 9000};

	assert_int_equal(set_up("net_ena", "pci", jumbo), 0);
	assert_int_equal(nic.mtu, MOST_MTU);
	assert_int_equal(nic.longest_frame, MOST_MTU + RTE_ETHER_HDR_LEN + 2 * RTE_VLAN_HLEN);
	assert_int_equal(set_up("net_memif", "vdev", jumbo), 0);
	assert_true(nic.longest_frame > 9000);
}

CASE(vmxnet3_gets_a_power_of_two_of_queues)
{
	const struct app_port_plan exactly = {3, .reads_no_others = true};

	assert_int_equal(set_up("net_vmxnet3", "pci", (struct app_port_plan){1, 3}), 0);
	assert_int_equal(nic.queues, 4);
	assert_int_equal(set_up("net_vmxnet3", "pci", exactly), -EINVAL);
	assert_int_equal(nic.queues, 0);
	assert_int_equal(set_up("net_i40e", "pci", exactly), 0);
}

int
main(void)
{
	test_eal_init(256);
	return cases_run("app_port", NULL, NULL, NULL);
}
