/* SPDX-License-Identifier: BSD-3-Clause */
/* Finds the DPDK port that an option names. */
#ifndef RDMSG_UTIL_PORTS_H
#define RDMSG_UTIL_PORTS_H

#include <stdlib.h>

#include <rte_ethdev.h>

/* `name` is an id or a device's name. */
static inline bool
rdmsg_port_find(const char *name, uint16_t *port)
{
	char *end;
	unsigned long number = strtoul(name, &end, 10);

	if (end == name || *end != '\0')
		return rte_eth_dev_get_port_by_name(name, port) == 0;
	*port = number;
	return number < RTE_MAX_ETHPORTS && rte_eth_dev_is_valid_port(*port);
}

#endif
