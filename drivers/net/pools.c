/* SPDX-License-Identifier: BSD-3-Clause */
/* A port's own pools, and what its queues may take of the application's. */
#include "port.h"
#include "util/mbufs.h"

/* Rx queues take a quarter of a pool at most, since other ports and the application share it. */
#define POOL_SHARE 4
#define COPY_CACHE 16
#define TX_BOUNCE_MBUFS (2 * BOUNCE_FRAME_MAX / RTE_MBUF_DEFAULT_DATAROOM)
/* What a worker needs with the least of everything, beside its room for long frames. */
#define RX_MBUFS_BASE 100

uint32_t
pools_rx_mbufs(const struct port *port, const struct queue *queue)
{
	uint32_t share = queue->pool->size / POOL_SHARE / port->dev->data->nb_rx_queues;
	/* Small mbufs must not lower the limit on frames. */
	uint32_t least = RX_MBUFS_BASE + 3 * (NET_FRAME_MAX / queue->buffer_size + 1);

	share = RTE_MIN(share, (uint32_t)queue->descriptors);
	least = RTE_MAX(least, (uint32_t)RX_MBUFS_MIN);
	return RTE_MAX(share, least);
}

/* The smallest buffer at either end sets the fragment size, so ours must not be the smallest. */
static uint16_t
own_data_room(const struct rte_eth_dev_data *data)
{
	uint16_t room = RTE_MBUF_DEFAULT_BUF_SIZE;

	for (uint16_t i = 0; i < data->nb_rx_queues; i++) {
		const struct queue *queue = data->rx_queues[i];

		room = RTE_MAX(room, rte_pktmbuf_data_room_size(queue->pool));
	}
	return room;
}

int
pools_create_one(const struct port *port, const char *name, unsigned int mbufs, unsigned int cache,
		 uint16_t data_room, struct rte_mempool **pool)
{
	*pool = rte_pktmbuf_pool_create_by_ops(name, mbufs, cache, 0, data_room,
					       port->dev->data->numa_node, rdmsg_thread_safe_ops());
	if (*pool == NULL)
		return net_fail(rte_errno, port->name,
				"The pool '%s' of %u mbufs cannot be made (%s): reserve more "
				"hugepages (or raise -m with --no-huge), or use fewer queues.",
				name, mbufs, rte_strerror(rte_errno));
	return 0;
}

static int
create_pool(const struct port *port, const char *kind, uint16_t queue, unsigned int mbufs,
	    unsigned int cache, uint16_t data_room, struct rte_mempool **pool)
{
	char name[RTE_MEMPOOL_NAMESIZE];

	snprintf(name, sizeof(name), "net_rdmsg_%s_%u_%u", kind, port->dev->data->port_id, queue);
	return pools_create_one(port, name, mbufs, cache, data_room, pool);
}

static int
create_bounce_pools(const struct port *port)
{
	const struct rte_eth_dev_data *data = port->dev->data;
	int rc = 0;

	for (uint16_t i = 0; rc == 0 && i < data->nb_rx_queues; i++) {
		struct queue *queue = data->rx_queues[i];

		if (!rdmsg_ops_are_thread_safe(rte_mempool_get_ops(queue->pool->ops_index)->name))
			rc = create_pool(port, "rx", i, pools_rx_mbufs(port, queue), 0,
					 rte_pktmbuf_data_room_size(queue->pool),
					 &queue->bounce_pool);
	}
	for (uint16_t i = 0; rc == 0 && i < data->nb_tx_queues; i++) {
		struct queue *queue = data->tx_queues[i];

		queue->thread_safe_ops = 0;
		for (uint32_t ops = 0; ops < rte_mempool_ops_table.num_ops; ops++)
			if (rdmsg_ops_are_thread_safe(rte_mempool_get_ops((int)ops)->name))
				queue->thread_safe_ops |= RTE_BIT32(ops);
		rc = create_pool(port, "tx", i, TX_BOUNCE_MBUFS, 0, RTE_MBUF_DEFAULT_BUF_SIZE,
				 &queue->bounce_pool);
	}
	return rc;
}

int
pools_create(struct port *port)
{
	const struct rte_eth_dev_data *data = port->dev->data;
	uint16_t senders = RTE_MAX(data->nb_tx_queues, 1), room = own_data_room(data);
	struct rdmsg_pool_plan plan = {
		.size = sizeof(plan),
		.tx_workers = senders,
		.tx_conns = senders, /* for metadata, or copy=always */
		.data_room = room,
		.cache_size = COPY_CACHE,
	};
	int copies = rdmsg_mbufs_needed(port->engine, &plan);
	int rc;

	if (copies < 0)
		return net_fail_as_library(port->name);
	rc = create_pool(port, "copy", 0, copies, COPY_CACHE, room, &port->copy_pool);
	if (rc == 0 && data->nb_tx_queues > 0)
		rc = create_pool(port, "credit", 0, senders * CREDIT_MBUFS, 0, room,
				 &port->credit_pool);
	return rc < 0 ? rc : create_bounce_pools(port);
}

static void
free_pool(struct rte_mempool **pool)
{
	rte_mempool_free(*pool);
	*pool = NULL;
}

void
pools_free(struct port *port)
{
	const struct rte_eth_dev_data *data = port->dev->data;

	free_pool(&port->copy_pool);
	free_pool(&port->credit_pool);
	for (uint16_t i = 0; i < data->nb_rx_queues; i++)
		free_pool(&((struct queue *)data->rx_queues[i])->bounce_pool);
	for (uint16_t i = 0; i < data->nb_tx_queues; i++)
		free_pool(&((struct queue *)data->tx_queues[i])->bounce_pool);
}
