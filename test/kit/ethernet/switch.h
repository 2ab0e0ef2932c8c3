/* SPDX-License-Identifier: BSD-3-Clause */
/* DPDK ports joined by a switch within the process, for drivers that need a port. */
#ifndef TEST_KIT_ETHERNET_SWITCH_H
#define TEST_KIT_ETHERNET_SWITCH_H

/*
 * For a roce device string with no ip=, the keys to add, each after a comma, that make it this host
 * of the network. For any other, nothing. The text is good until the next call.
 *
 * With RDMSG_TEST_LOSS=N in the environment, the switch loses one frame in N.
 */
const char *test_network_keys(const char *spec, unsigned int host);

#endif
