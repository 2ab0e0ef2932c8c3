/* SPDX-License-Identifier: BSD-3-Clause */
/* via=roce on net_strict, which starts only in a set-up that suits every real NIC. */
#include <ethdev_driver.h>
#include <rte_dev.h>
#include <rte_timer.h>

#include "fixture.h"

CASE(via_roce_sets_up_a_nic_and_resets_it)
{
	uint16_t nic, upper;

	assert_int_equal(plug_raw("net_strict0", "bond"), 0);
	assert_int_equal(rte_eth_dev_get_port_by_name("net_strict0", &nic), 0);
	assert_int_equal(plug_raw("net_rdmsg_r", "via=roce,port=net_strict0,ip=198.18.0.1/24,"
						 "queues=2,mtu=4096,listen=:7400"),
			 0);
	assert_int_equal(rte_eth_dev_get_port_by_name("net_rdmsg_r", &upper), 0);
	start(upper, 1, 1);
	assert_true(is_up(nic));

	assert_int_equal(rte_eth_dev_set_link_down(nic), 0);
	assert_false(is_up(nic));
	WAIT_UNTIL((rte_timer_manage(), is_up(nic)));
	unplug(upper);
	assert_int_equal(rte_eth_dev_close(nic), 0);
	assert_int_equal(rte_eal_hotplug_remove("vdev", "net_strict0"), 0);
}

CASE(via_roce_raises_the_mtu_only_as_far_as_it_needs)
{
	static const char *const keys[] = {"1024", "2048", "4KiB"};
	static const uint16_t wanted[] = {1500, 2112, 4160};

	for (unsigned int i = 0; i < RTE_DIM(keys); i++) {
		uint16_t nic, upper, mtu;
		char args[128];

		snprintf(args, sizeof(args),
			 "via=roce,port=net_strict0,ip=198.18.0.1/24,mtu=%s,listen=:7400", keys[i]);
		assert_int_equal(plug_raw("net_strict0", "bond"), 0);
		assert_int_equal(rte_eth_dev_get_port_by_name("net_strict0", &nic), 0);
		assert_int_equal(plug_raw("net_rdmsg_r", args), 0);
		assert_int_equal(rte_eth_dev_get_port_by_name("net_rdmsg_r", &upper), 0);
		start(upper, 1, 1);
		assert_int_equal(rte_eth_dev_get_mtu(nic, &mtu), 0);
		assert_int_equal(mtu, wanted[i]);
		unplug(upper);
		assert_int_equal(rte_eth_dev_close(nic), 0);
		assert_int_equal(rte_eal_hotplug_remove("vdev", "net_strict0"), 0);
	}
}

static void
rename_port(uint16_t port, const char *name)
{
	snprintf(rte_eth_devices[port].data->name, RTE_ETH_NAME_MAX_LEN, "%s", name);
}

CASE(via_roce_takes_a_pci_address_with_no_domain)
{
	uint16_t nic, upper;

	assert_int_equal(plug_raw("net_strict0", "bond"), 0);
	assert_int_equal(rte_eth_dev_get_port_by_name("net_strict0", &nic), 0);
	rename_port(nic, "0000:3b:00.0");
	assert_int_equal(plug_raw("net_rdmsg_r", "via=roce,port=3b:00.0,ip=198.18.0.1/24,"
						 "queues=2,mtu=4096,listen=:7400"),
			 0);
	assert_int_equal(rte_eth_dev_get_port_by_name("net_rdmsg_r", &upper), 0);
	start(upper, 1, 1);
	assert_true(is_up(nic));

	unplug(upper);
	rename_port(nic, "net_strict0");
	assert_int_equal(rte_eth_dev_close(nic), 0);
	assert_int_equal(rte_eal_hotplug_remove("vdev", "net_strict0"), 0);
}
