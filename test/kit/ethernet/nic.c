/* SPDX-License-Identifier: BSD-3-Clause */
/* Moves bytes on and off the rings of ring ports. */
#include <stdio.h>

#include <rte_ethdev.h>

#include "kit/ethernet/nic.h"
#include "kit/ethernet/ring_port.h"
#include "kit/pool.h"
#include "kit/test.h"

#define PORTS 16
#define PORT_QUEUES (ETHER_MAX_HOSTS / PORTS * ETHER_MAX_QUEUES)
#define RX_MBUFS 8192

_Static_assert(PORT_QUEUES <= RING_PORT_MAX_QUEUES, "every host needs its queues");

static struct ring_port ports[PORTS];
static struct rte_mempool *rx_pool;

static struct ring_port *
port_of(unsigned int host)
{
	return &ports[host % PORTS];
}

static unsigned int
first_queue(unsigned int host)
{
	return host / PORTS * ETHER_MAX_QUEUES;
}

static void
port_make(struct ring_port *port)
{
	char name[RTE_RING_NAMESIZE];

	if (rx_pool == NULL)
		rx_pool = test_strict_pool_create(RX_MBUFS, RTE_PKTMBUF_HEADROOM + NIC_MAX_FRAME);
	*port = (struct ring_port){.queues = PORT_QUEUES, .mtu = NIC_MTU};
	snprintf(name, sizeof(name), "nic%td", port - ports);
	ring_port_create(port, name, rx_pool);
	assert_int_equal(rte_eth_dev_start(port->id), 0);
}

struct nic_place
nic_start(unsigned int host)
{
	struct ring_port *port = port_of(host);

	if (port->queues == 0)
		port_make(port);
	for (unsigned int i = 0; i < ETHER_MAX_QUEUES; i++)
		ring_port_empty_queue(port, first_queue(host) + i);
	return (struct nic_place){port->id, first_queue(host)};
}

uint32_t
nic_take_sent(unsigned int host, unsigned int queue, uint8_t bytes[NIC_MAX_FRAME])
{
	struct rte_mbuf *mbuf;
	const void *data;
	uint32_t length;

	if (rte_ring_dequeue(port_of(host)->tx[first_queue(host) + queue], (void **)&mbuf) != 0)
		return 0;
	length = mbuf->pkt_len;
	assert_in_range(length, RTE_ETHER_HDR_LEN, NIC_MAX_FRAME);
	data = rte_pktmbuf_read(mbuf, 0, length, bytes);
	if (data != bytes)
		memcpy(bytes, data, length);
	rte_pktmbuf_free(mbuf);
	return length;
}

bool
nic_receive(unsigned int host, unsigned int queue, const void *bytes, uint32_t length)
{
	struct rte_ring *ring = port_of(host)->rx[first_queue(host) + queue];
	struct rte_mbuf *mbuf = rte_ring_full(ring) ? NULL : rte_pktmbuf_alloc(rx_pool);

	if (mbuf == NULL)
		return false;
	memcpy(rte_pktmbuf_append(mbuf, length), bytes, length);
	mbuf->port = port_of(host)->id;
	return rte_ring_enqueue(ring, mbuf) == 0;
}

static void
audit_pool(struct rte_mempool *pool, void *left_by_a_device)
{
	if (strncmp(pool->name, "roce", strlen("roce")) == 0)
		*(struct rte_mempool **)left_by_a_device = pool;
	if (!rte_mempool_full(pool))
		fail_msg("The pool %s lacks %u mbufs", pool->name, rte_mempool_in_use_count(pool));
}

void
nics_audit(void)
{
	struct rte_mempool *left;

	if (rx_pool == NULL)
		return;
	for (unsigned int i = 0; i < PORTS; i++)
		ring_port_empty(&ports[i]);
	/* A device that closes with frames on a ring leaves its pool behind. */
	do {
		left = NULL;
		rte_mempool_walk(audit_pool, &left);
		rte_mempool_free(left);
	} while (left != NULL);
}

void
nics_close(void)
{
	rte_mempool_free(rx_pool);
	rx_pool = NULL;
}
