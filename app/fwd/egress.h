/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The nodes around ethdev_tx, which trusts what it is given, and drops in silence.
 *
 *     fwd_check-PORT -> ethdev_tx-PORT -> fwd_unsent-PORT
 */
#ifndef RDMSG_FWD_EGRESS_H
#define RDMSG_FWD_EGRESS_H

#include <stdatomic.h>

#include <rte_graph.h>

#include "common/port.h"

/* One Tx queue. Only its graph writes here. */
struct egress {
	const struct app_port *port;
	uint16_t queue;
	bool holds; /* it waits a while for a full queue */
	uint64_t passed; /* frames given to ethdev_tx */
	uint64_t taken_when_stuck; /* how many the port had taken when a wait was last in vain */
	_Atomic uint64_t waits;
	_Atomic uint64_t dropped_full;
	_Atomic uint64_t dropped_unfit;
};

/* Makes a port's nodes, after rte_node_eth_config(), and names the first. */
int egress_create(uint16_t port, char entry[RTE_NODE_NAMESIZE]);

/* Gives a graph's copies of them their queue. */
void egress_bind(struct egress *egress, const char *graph);

#endif
