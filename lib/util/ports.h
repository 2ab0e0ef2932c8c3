/* SPDX-License-Identifier: BSD-3-Clause */
/* What the drivers and the apps both need of DPDK ports. */
#ifndef RDMSG_UTIL_PORTS_H
#define RDMSG_UTIL_PORTS_H

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rte_bus.h>
#include <rte_ethdev.h>

/* As in EAL's -a, a PCI address may leave its domain out. */
static inline bool
rdmsg_port_find_by_name(const char *name, uint16_t *port)
{
	char full[RTE_ETH_NAME_MAX_LEN];

	return rte_eth_dev_get_port_by_name(name, port) == 0 ||
	       (snprintf(full, sizeof(full), "0000:%s", name) < (int)sizeof(full) &&
		rte_eth_dev_get_port_by_name(full, port) == 0);
}

/* `name` is an id or a device's name. */
static inline bool
rdmsg_port_find(const char *name, uint16_t *port)
{
	char *end;
	unsigned long number = strtoul(name, &end, 10);

	if (end == name || *end != '\0')
		return rdmsg_port_find_by_name(name, port);
	*port = number;
	return number < RTE_MAX_ETHPORTS && rte_eth_dev_is_valid_port(*port);
}

/* Some NICs learn it from this call alone. On a virtual port it would change the kernel's MTU. */
static inline int
rdmsg_port_raise_mtu(uint16_t port, const struct rte_eth_dev_info *info, uint16_t mtu)
{
	int rc = 0;

	if (mtu > RTE_ETHER_MTU && strcmp(rte_bus_name(rte_dev_bus(info->device)), "vdev") != 0)
		rc = rte_eth_dev_set_mtu(port, mtu);
	return rc == -ENOTSUP ? 0 : rc;
}

/* Configures a port, and sets up so many queue pairs with about so many descriptors each. */
static inline int
rdmsg_port_configure(uint16_t port, const struct rte_eth_dev_info *info,
		     const struct rte_eth_conf *conf, uint16_t pairs, uint16_t descriptors,
		     struct rte_mempool *pool)
{
	uint16_t rx_descriptors = descriptors, tx_descriptors = descriptors;
	struct rte_eth_rxconf rx = info->default_rxconf;
	int socket = rte_eth_dev_socket_id(port);
	int rc = rte_eth_dev_configure(port, pairs, pairs, conf);

	if (rc == 0)
		rc = rdmsg_port_raise_mtu(port, info, conf->rxmode.mtu);
	if (rc == 0)
		rc = rte_eth_dev_adjust_nb_rx_tx_desc(port, &rx_descriptors, &tx_descriptors);
	/* Otherwise one full queue of an ixgbe holds up all the others. */
	rx.rx_drop_en |= pairs > 1;
	for (uint16_t i = 0; rc == 0 && i < pairs; i++) {
		rc = rte_eth_rx_queue_setup(port, i, rx_descriptors, socket, &rx, pool);
		if (rc == 0)
			rc = rte_eth_tx_queue_setup(port, i, tx_descriptors, socket, NULL);
	}
	return rc;
}

/* igb's VF lacks the call, and resets itself as it starts. */
static inline int
rdmsg_port_reset(uint16_t port)
{
	int rc = rte_eth_dev_reset(port);

	return rc == -ENOTSUP ? rte_eth_dev_stop(port) : rc;
}

#endif
