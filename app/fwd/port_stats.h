/* SPDX-License-Identifier: BSD-3-Clause */
/* A port's own counts, kept across its resets. Any thread may call these. */
#ifndef RDMSG_FWD_PORT_STATS_H
#define RDMSG_FWD_PORT_STATS_H

#include <stdbool.h>
#include <stdint.h>

struct port_stats {
	uint64_t received, missed, no_mbuf, sent, errors;
};

struct port_stats port_stats_read(uint16_t port);

/* While a port is frozen, its driver is not asked. */
void port_stats_freeze(uint16_t port, bool frozen);

#endif
