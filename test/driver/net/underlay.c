/* SPDX-License-Identifier: BSD-3-Clause */
/* via=roce on net_strict, which starts only in a set-up that suits every real NIC. */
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
