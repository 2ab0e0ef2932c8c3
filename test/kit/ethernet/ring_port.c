/* SPDX-License-Identifier: BSD-3-Clause */
/* Makes a port out of rings. */
#include <rte_eth_ring.h>
#include <rte_ethdev.h>

#include "kit/ethernet/ring_port.h"
#include "kit/test.h"

static struct rte_ring *
create_ring(const char *port, const char *direction, unsigned int queue)
{
	char name[RTE_RING_NAMESIZE];
	struct rte_ring *ring;

	snprintf(name, sizeof(name), "%s_%s%u", port, direction, queue);
	ring = rte_ring_create(name, RING_PORT_DEPTH, 0, RING_F_EXACT_SZ);
	assert_non_null(ring);
	return ring;
}

void
ring_port_create(struct ring_port *port, const char *name, struct rte_mempool *pool)
{
	const struct rte_eth_conf conf = {.rxmode.mtu = port->mtu};
	int id;

	if (port->queues == 0)
		port->queues = RING_PORT_QUEUES;
	for (unsigned int i = 0; i < port->queues; i++) {
		port->rx[i] = create_ring(name, "rx", i);
		port->tx[i] = create_ring(name, "tx", i);
	}
	id = rte_eth_from_rings(name, port->rx, port->queues, port->tx, port->queues, 0);
	assert_true(id >= 0);
	port->id = id;
	assert_int_equal(rte_eth_dev_configure(id, port->queues, port->queues, &conf), 0);
	for (unsigned int i = 0; i < port->queues; i++) {
		assert_int_equal(rte_eth_rx_queue_setup(id, i, RING_PORT_DEPTH, 0, NULL, pool), 0);
		assert_int_equal(rte_eth_tx_queue_setup(id, i, RING_PORT_DEPTH, 0, NULL), 0);
	}
}

void
ring_port_empty_queue(struct ring_port *port, unsigned int queue)
{
	void *frame;

	while (rte_ring_dequeue(port->rx[queue], &frame) == 0 ||
	       rte_ring_dequeue(port->tx[queue], &frame) == 0)
		rte_pktmbuf_free(frame);
}

void
ring_port_empty(struct ring_port *port)
{
	for (unsigned int i = 0; i < port->queues; i++)
		ring_port_empty_queue(port, i);
}
