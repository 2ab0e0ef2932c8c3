/* SPDX-License-Identifier: BSD-3-Clause */
/* What the drivers and the apps both need of DPDK ports. */
#ifndef RDMSG_UTIL_PORTS_H
#define RDMSG_UTIL_PORTS_H

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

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

/* igb's VF lacks the call, and resets itself as it starts. */
static inline int
rdmsg_port_reset(uint16_t port)
{
	int rc = rte_eth_dev_reset(port);

	return rc == -ENOTSUP ? rte_eth_dev_stop(port) : rc;
}

#endif
