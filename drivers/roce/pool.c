/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The pools of frames to send.
 *
 * Many PMDs free sent frames only once their Tx ring is nearly full, and need not say how large it
 * is. So when a port has taken every frame, a wire asks the control thread for one more pool.
 */
#include <rte_errno.h>
#include <rte_ethdev.h>

#include "link.h"
#include "util/mbufs.h"

#define POOL_CACHE 128
#define RETRY_NS RDMSG_SECOND

/* Each doubles the total. The name has all that shapes it, so one that was left behind will do. */
static bool
add_pool(struct roce_link *link)
{
	unsigned int index = link->pool_count;
	unsigned int frames = link->first_frames << (index > 0 ? index - 1 : 0);
	unsigned int cache = frames / link->slot_count >= 4 * POOL_CACHE ? POOL_CACHE : 0;
	char name[RTE_MEMPOOL_NAMESIZE];
	struct rte_mempool *pool;

	snprintf(name, sizeof(name), "roce%x_%x_%x_%x_%x", link->port, link->first_queue,
		 link->first_frames, link->frame_room, index);
	pool = rte_mempool_lookup(name);
	if (pool == NULL)
		pool = rte_pktmbuf_pool_create_by_ops(
			name, frames, cache, 0, RTE_PKTMBUF_HEADROOM + link->frame_room,
			rte_eth_dev_socket_id(link->port), rdmsg_thread_safe_ops());
	if (pool == NULL)
		return false;
	link->pools[index] = pool;
	/* Pairs with link_pool_count(). */
	__atomic_store_n(&link->pool_count, index + 1, __ATOMIC_RELEASE);
	return true;
}

int
roce_pools_open(struct roce_dev *dev)
{
	struct roce_link *link = dev->link;

	/* A full-sized ping is answered whatever the path MTU. */
	link->frame_room = RTE_MAX(dev->mtu + LINK_FRAME_OVERHEAD,
				   (uint32_t)(RTE_ETHER_MTU + LINK_MAX_ETHERNET));
	if (add_pool(link))
		return 0;
	return rdmsg_fail(ENOMEM,
			  "Cannot create %u frames of %u bytes for port %u (%s): give EAL more "
			  "memory, or lower frames= or queues=.",
			  link->first_frames, link->frame_room, link->port,
			  rte_strerror(rte_errno));
}

void
roce_pools_close(struct roce_link *link)
{
	/* The port, or whoever it leads to, may free frames long after this. */
	for (unsigned int i = 0; i < link->pool_count; i++)
		if (rte_mempool_full(link->pools[i]))
			rte_mempool_free(link->pools[i]);
}

void
roce_pools_grow(struct roce_dev *dev)
{
	struct roce_link *link = dev->link;

	if (__atomic_load_n(&link->pools_wanted, __ATOMIC_RELAXED) > link->pool_count &&
	    link_now_ns(dev) >= link->next_growth_ns && !add_pool(link))
		link->next_growth_ns = link_now_ns(dev) + RETRY_NS;
}

static void
ask_for_pool(struct roce_link *link, unsigned int count)
{
	if (!link->may_grow || count == LINK_MAX_POOLS ||
	    __atomic_load_n(&link->pools_wanted, __ATOMIC_RELAXED) > count)
		return;
	__atomic_store_n(&link->pools_wanted, count + 1, __ATOMIC_RELAXED);
	roce_link_prompt(link);
}

static bool
take_from_any(struct roce_wire *wire, unsigned int pools, unsigned int frames)
{
	for (unsigned int i = 0; i < pools; i++) {
		if (rte_pktmbuf_alloc_bulk(wire->link->pools[i], wire->spare, frames) == 0) {
			wire->pool = wire->link->pools[i];
			wire->spare_count = frames;
			return true;
		}
	}
	return false;
}

bool
roce_pools_refill(struct roce_wire *wire)
{
	unsigned int pools = link_pool_count(wire->link);

	if (take_from_any(wire, pools, WIRE_SPARE_FRAMES))
		return true;
	if (wire_may_use_port(wire))
		rte_eth_tx_done_cleanup(wire->link->port, wire->queue, 0);
	wire_end_turn(wire);
	if (take_from_any(wire, pools, 1))
		return true;
	/* A port that is still being offered frames has a reason to free some. */
	if (wire->to_port.count == 0)
		ask_for_pool(wire->link, pools);
	return false;
}

void
roce_pools_report_empty(struct roce_link *link)
{
	if (!__atomic_exchange_n(&link->empty_reported, true, __ATOMIC_RELAXED))
		ROCE_LOG(WARNING, "Port %u keeps all %u frames, so nothing more can be sent: %s.",
			 link->port, link->first_frames << (link_pool_count(link) - 1),
			 link->may_grow ? "give EAL more memory, or the port a smaller Tx ring"
					: "set frames= above the size of its Tx ring");
}
