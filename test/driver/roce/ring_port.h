/* SPDX-License-Identifier: BSD-3-Clause */
/* An Ethernet port whose other side is the test: it fills the Rx rings and empties the Tx rings. */
#ifndef TEST_DRIVER_ROCE_RING_PORT_H
#define TEST_DRIVER_ROCE_RING_PORT_H

#include <rte_ring.h>

#define RING_PORT_QUEUES 4
#define RING_PORT_DEPTH 512

struct ring_port {
	uint16_t id;
	struct rte_ring *rx[RING_PORT_QUEUES], *tx[RING_PORT_QUEUES];
};

/* Configured and not yet started. It lasts as long as the process. */
void ring_port_create(struct ring_port *port, const char *name, struct rte_mempool *pool);
/* Frees the frames in all of its rings. */
void ring_port_empty(struct ring_port *port);

#endif
