/* SPDX-License-Identifier: BSD-3-Clause */
/* What the examples that have a receive loop share: port 0, with one queue each way. */
#ifndef EXAMPLE_PORT_H
#define EXAMPLE_PORT_H

#include <rte_ethdev.h>

#include "example.h"

#define PORT 0
#define QUEUE 0
#define DESCRIPTORS 512

/* Returns the pool that the port receives into. */
static inline struct rte_mempool *
start_port(unsigned int frames)
{
	/* Without RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE, which would free a frame that has a clone. */
	const struct rte_eth_conf conf = {0};
	struct rte_mempool *pool = rte_pktmbuf_pool_create(
		"frames", frames, CACHE_SIZE, 0, RTE_MBUF_DEFAULT_BUF_SIZE, SOCKET_ID_ANY);

	if (pool == NULL || rte_eth_dev_configure(PORT, 1, 1, &conf) != 0 ||
	    rte_eth_rx_queue_setup(PORT, QUEUE, DESCRIPTORS, SOCKET_ID_ANY, NULL, pool) != 0 ||
	    rte_eth_tx_queue_setup(PORT, QUEUE, DESCRIPTORS, SOCKET_ID_ANY, NULL) != 0 ||
	    rte_eth_dev_start(PORT) != 0)
		rte_exit(EXIT_FAILURE,
			 "Port 0 did not start: give one with --vdev, or raise -m.\n");
	return pool;
}

#endif
