/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Each host is a null port whose callbacks do the switching, on whichever thread sends. Frames are
 * copied into ordinary mbufs, so a large one arrives in segments, and always on the first queue.
 */
#include <stdio.h>

#include <rte_dev.h>
#include <rte_ethdev.h>

#include "kit/ethernet/switch.h"
#include "kit/test.h"

#define MAX_HOSTS 16
#define QUEUES 4
#define BACKLOG 1024
#define FRAMES 2047

static struct host {
	uint16_t port;
	struct rte_ether_addr mac;
	struct rte_ring *backlog; /* set last */
} hosts[MAX_HOSTS];

static struct rte_mempool *pool;
static unsigned long loss_period;

static bool
is_lost(void)
{
	static uint64_t frames;

	return loss_period != 0 &&
	       test_mix(0, __atomic_add_fetch(&frames, 1, __ATOMIC_RELAXED)) % loss_period == 0;
}

static void
forward(const struct host *from, const struct rte_mbuf *frame)
{
	const struct rte_ether_addr *to = rte_pktmbuf_mtod(frame, const struct rte_ether_addr *);

	for (const struct host *host = hosts; host < hosts + MAX_HOSTS; host++) {
		struct rte_ring *backlog = __atomic_load_n(&host->backlog, __ATOMIC_ACQUIRE);
		struct rte_mbuf *copy;

		if (backlog == NULL || host == from ||
		    !(rte_is_broadcast_ether_addr(to) || rte_is_same_ether_addr(to, &host->mac)))
			continue;
		copy = rte_pktmbuf_copy(frame, pool, 0, UINT32_MAX);
		if (copy != NULL && rte_ring_enqueue(backlog, copy) != 0)
			rte_pktmbuf_free(copy);
	}
}

static uint16_t
on_tx(uint16_t port __rte_unused, uint16_t queue __rte_unused, struct rte_mbuf **frames, uint16_t n,
      void *host)
{
	for (unsigned int i = 0; i < n; i++)
		if (!is_lost())
			forward(host, frames[i]);
	return n;
}

static uint16_t
on_rx(uint16_t port __rte_unused, uint16_t queue __rte_unused, struct rte_mbuf **frames,
      uint16_t n __rte_unused, uint16_t room, void *backlog)
{
	return rte_ring_dequeue_burst(backlog, (void **)frames, room, NULL);
}

static void
plug_in(struct host *host)
{
	const struct rte_eth_conf conf = {0};
	struct rte_ring *backlog;
	char name[32];

	snprintf(name, sizeof(name), "net_null_host%td", host - hosts);
	backlog = rte_ring_create(name, BACKLOG, SOCKET_ID_ANY, 0);
	assert_non_null(backlog);
	assert_int_equal(rte_eal_hotplug_add("vdev", name, "no-rx=1"), 0);
	assert_int_equal(rte_eth_dev_get_port_by_name(name, &host->port), 0);
	assert_int_equal(rte_eth_macaddr_get(host->port, &host->mac), 0);
	assert_int_equal(rte_eth_dev_configure(host->port, QUEUES, QUEUES, &conf), 0);
	for (uint16_t queue = 0; queue < QUEUES; queue++) {
		assert_int_equal(rte_eth_rx_queue_setup(host->port, queue, 0, 0, NULL, pool), 0);
		assert_int_equal(rte_eth_tx_queue_setup(host->port, queue, 0, 0, NULL), 0);
		assert_non_null(rte_eth_add_tx_callback(host->port, queue, on_tx, host));
	}
	assert_non_null(rte_eth_add_rx_callback(host->port, 0, on_rx, backlog));
	assert_int_equal(rte_eth_dev_start(host->port), 0);
	__atomic_store_n(&host->backlog, backlog, __ATOMIC_RELEASE);
}

const char *
test_network_keys(const char *spec, unsigned int host)
{
	const char *loss = getenv("RDMSG_TEST_LOSS");
	static char keys[64];

	if (strncmp(spec, "roce", strlen("roce")) != 0 || strstr(spec, ",ip=") != NULL)
		return "";
	assert_in_range(host, 0, MAX_HOSTS - 1);
	if (pool == NULL) {
		loss_period = loss == NULL ? 0 : strtoul(loss, NULL, 10);
		pool = rte_pktmbuf_pool_create("switch", FRAMES, 0, 0, RTE_MBUF_DEFAULT_BUF_SIZE,
					       SOCKET_ID_ANY);
		assert_non_null(pool);
	}
	if (hosts[host].backlog == NULL)
		plug_in(&hosts[host]);
	snprintf(keys, sizeof(keys), ",port=%u,ip=198.18.0.%u/24,frames=256", hosts[host].port,
		 host + 1);
	return keys;
}
