/* SPDX-License-Identifier: BSD-3-Clause */
/* Makes net_ring ports, and moves bytes on and off their rings. */
#include <stdio.h>

#include <rte_eth_ring.h>
#include <rte_ethdev.h>

#include "kit/ethernet/nic.h"
#include "kit/pool.h"
#include "kit/test.h"

#define PORTS 16
#define PORT_QUEUES (ETHER_MAX_HOSTS / PORTS * ETHER_MAX_QUEUES)
#define RING_SIZE 512
#define RX_MBUFS 8192

static struct port {
	bool made;
	uint16_t id;
	struct rte_ring *rx[PORT_QUEUES], *tx[PORT_QUEUES];
} ports[PORTS];

static struct rte_mempool *rx_pool;

static struct port *
port_of(unsigned int host)
{
	return &ports[host % PORTS];
}

static unsigned int
first_queue(unsigned int host)
{
	return host / PORTS * ETHER_MAX_QUEUES;
}

static struct rte_ring *
ring_create(void)
{
	static unsigned int serial;
	char name[RTE_RING_NAMESIZE];
	struct rte_ring *ring;

	snprintf(name, sizeof(name), "nic_ring%u", serial++);
	ring = rte_ring_create(name, RING_SIZE, SOCKET_ID_ANY, RING_F_SP_ENQ | RING_F_SC_DEQ);
	assert_non_null(ring);
	return ring;
}

static void
port_make(struct port *port)
{
	const struct rte_eth_conf conf = {.rxmode.mtu = NIC_MTU};
	char name[RTE_RING_NAMESIZE];
	int id;

	if (rx_pool == NULL)
		rx_pool = test_strict_pool_create(RX_MBUFS, RTE_PKTMBUF_HEADROOM + NIC_MAX_FRAME);
	for (unsigned int i = 0; i < PORT_QUEUES; i++) {
		port->rx[i] = ring_create();
		port->tx[i] = ring_create();
	}
	snprintf(name, sizeof(name), "nic%td", port - ports);
	id = rte_eth_from_rings(name, port->rx, PORT_QUEUES, port->tx, PORT_QUEUES, 0);
	assert_in_range(id, 0, RTE_MAX_ETHPORTS);
	assert_int_equal(rte_eth_dev_configure(id, PORT_QUEUES, PORT_QUEUES, &conf), 0);
	for (unsigned int i = 0; i < PORT_QUEUES; i++) {
		assert_int_equal(rte_eth_rx_queue_setup(id, i, RING_SIZE, 0, NULL, rx_pool), 0);
		assert_int_equal(rte_eth_tx_queue_setup(id, i, RING_SIZE, 0, NULL), 0);
	}
	assert_int_equal(rte_eth_dev_start(id), 0);
	port->id = id;
	port->made = true;
}

static void
empty_queues(const struct port *port, unsigned int first, unsigned int count)
{
	void *mbuf;

	for (unsigned int i = first; port->made && i < first + count; i++)
		while (rte_ring_dequeue(port->rx[i], &mbuf) == 0 ||
		       rte_ring_dequeue(port->tx[i], &mbuf) == 0)
			rte_pktmbuf_free(mbuf);
}

struct nic_place
nic_start(unsigned int host)
{
	struct port *port = port_of(host);

	if (!port->made)
		port_make(port);
	empty_queues(port, first_queue(host), ETHER_MAX_QUEUES);
	return (struct nic_place){port->id, first_queue(host)};
}

uint32_t
nic_take_sent(unsigned int host, unsigned int queue, uint8_t bytes[NIC_MAX_FRAME])
{
	struct rte_mbuf *mbuf;
	const void *data;
	uint32_t length;

	if (rte_ring_sc_dequeue(port_of(host)->tx[first_queue(host) + queue], (void **)&mbuf) != 0)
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
	return rte_ring_sp_enqueue(ring, mbuf) == 0;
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
		empty_queues(&ports[i], 0, PORT_QUEUES);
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
