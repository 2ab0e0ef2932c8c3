/* SPDX-License-Identifier: BSD-3-Clause */
/* Registers the application's pools, which a port may send from, for as long as they exist. */
#include "port.h"

/* Any thread may free a pool, and engine calls are for one at a time. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct rdmsg *engines[RTE_MAX_ETHPORTS];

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

	pthread_mutex_lock(&lock);
	if (holds_mbufs(pool) && rdmsg_pool_register(port->engine, pool) < 0)
		NET_LOG(WARNING, port->name, "Packets of pool '%s' will be copied. %s", pool->name,
			rdmsg_last_error());
	pthread_mutex_unlock(&lock);
}

/* A key that outlived its pool would send the old pages of whatever is mapped there next. */
static void
forget_freed_pool(enum rte_mempool_event event, struct rte_mempool *pool, void *arg __rte_unused)
{
	if (event != RTE_MEMPOOL_EVENT_DESTROY)
		return;
	pthread_mutex_lock(&lock);
	for (size_t i = 0; i < RTE_DIM(engines); i++)
		if (engines[i] != NULL)
			rdmsg_pool_unregister(engines[i], pool);
	pthread_mutex_unlock(&lock);
}

static void
set_engine(const struct port *port, struct rdmsg *engine)
{
	pthread_mutex_lock(&lock);
	engines[port->dev->data->port_id] = engine;
	pthread_mutex_unlock(&lock);
}

/* An ethdev is not told which pools it will send from, so it registers all of them. */
int
registration_begin(struct port *port)
{
	/* Never undone: DPDK does not wait for a callback that is running when it is unregistered.
	 */
	if (rte_mempool_event_callback_register(forget_freed_pool, NULL) < 0 && rte_errno != EEXIST)
		return net_fail(ENOMEM, port->name,
				"There is no memory to watch pools: free some.");
	set_engine(port, port->engine);
	rte_mempool_walk(register_pool, port);
	return 0;
}

void
registration_end(const struct port *port)
{
	set_engine(port, NULL);
}
