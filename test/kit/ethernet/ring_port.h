/* SPDX-License-Identifier: BSD-3-Clause */
/* An Ethernet port whose other side is the test: it fills the Rx rings and empties the Tx rings. */
#ifndef TEST_KIT_ETHERNET_RING_PORT_H
#define TEST_KIT_ETHERNET_RING_PORT_H

#include <rte_ring.h>

#define RING_PORT_QUEUES 4 /* unless it is given a number */
#define RING_PORT_MAX_QUEUES 16
#define RING_PORT_DEPTH 512

struct ring_port {
	uint16_t queues, mtu; /* may be set before it is created */
	uint16_t id;
	struct rte_ring *rx[RING_PORT_MAX_QUEUES], *tx[RING_PORT_MAX_QUEUES];
};

/* Configured and not yet started. It lasts as long as the process. */
void ring_port_create(struct ring_port *port, const char *name, struct rte_mempool *pool);

/* Free the frames in all of its rings, or in those of one queue. */
void ring_port_empty(struct ring_port *port);
void ring_port_empty_queue(struct ring_port *port, unsigned int queue);

#endif
