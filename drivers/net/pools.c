/* SPDX-License-Identifier: BSD-3-Clause */
/* A port's own pools, and the registration of the application's, which it may send from. */
#include "port.h"

#define COPY_CACHE 16
#define CREDIT_MBUFS (2 * RX_MBUFS_MIN)

/* The smallest buffer on either end is the size of a fragment, and these must not be the one. */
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

static int
create_pool(const struct port *port, const char *kind, unsigned int mbufs, unsigned int cache,
	    struct rte_mempool **pool)
{
	const struct rte_eth_dev_data *data = port->dev->data;
	char name[RTE_MEMPOOL_NAMESIZE];

	snprintf(name, sizeof(name), "net_rdmsg_%s_%u", kind, data->port_id);
	*pool = rte_pktmbuf_pool_create(name, mbufs, cache, 0, own_data_room(data),
					data->numa_node);
	if (*pool == NULL)
		return net_fail(rte_errno, port->name,
				"The pool '%s' of %u mbufs cannot be made (%s): reserve more "
				"hugepages (or raise -m with --no-huge), or use fewer Tx queues.",
				name, mbufs, rte_strerror(rte_errno));
	return 0;
}

int
pools_create(struct port *port)
{
	const struct rte_eth_dev_data *data = port->dev->data;
	uint16_t senders = RTE_MAX(data->nb_tx_queues, 1);
	struct rdmsg_pool_plan plan = {
		.size = sizeof(plan),
		.tx_workers = senders,
		.tx_conns = senders, /* for metadata, or copy=always */
		.data_room = own_data_room(data),
		.cache_size = COPY_CACHE,
	};
	int copies = rdmsg_mbufs_needed(port->engine, &plan);
	int rc;

	if (copies < 0)
		return net_fail_as_library(port->name);
	rc = create_pool(port, "copy", copies, COPY_CACHE, &port->copy_pool);
	if (rc == 0 && data->nb_tx_queues > 0)
		rc = create_pool(port, "credit", senders * CREDIT_MBUFS, 0, &port->credit_pool);
	return rc;
}

void
pools_free(struct port *port)
{
	rte_mempool_free(port->copy_pool);
	rte_mempool_free(port->credit_pool);
	port->copy_pool = NULL;
	port->credit_pool = NULL;
}

static bool
holds_mbufs(const struct rte_mempool *pool)
{
	const struct rte_mempool_objhdr *first = STAILQ_FIRST(&pool->elt_list);

	return first != NULL && pool->elt_size >= sizeof(struct rte_mbuf) &&
	       pool->private_data_size >= sizeof(struct rte_pktmbuf_pool_private) &&
	       ((const struct rte_mbuf *)(first + 1))->pool == pool;
}

static void
register_pool(struct rte_mempool *pool, void *arg)
{
	const struct port *port = arg;

	if (holds_mbufs(pool) && rdmsg_pool_register(port->engine, pool) < 0)
		NET_LOG(WARNING, port->name, "Packets of pool '%s' will be copied. %s", pool->name,
			rdmsg_last_error());
}

/* A key that outlived its pool would send the old pages of whatever is mapped there next. */
static void
forget_freed_pool(enum rte_mempool_event event, struct rte_mempool *pool, void *arg)
{
	const struct port *port = arg;

	if (event == RTE_MEMPOOL_EVENT_DESTROY)
		rdmsg_pool_unregister(port->engine, pool);
}

/* Nothing tells an ethdev which pools it will send from, so it takes all that there are. */
int
pools_register(struct port *port)
{
	if (rte_mempool_event_callback_register(forget_freed_pool, port) < 0)
		return net_fail(ENOMEM, port->name,
				"There is no memory to watch pools: free some.");
	rte_mempool_walk(register_pool, port);
	return 0;
}

void
pools_stop_watching(struct port *port)
{
	rte_mempool_event_callback_unregister(forget_freed_pool, port);
}
