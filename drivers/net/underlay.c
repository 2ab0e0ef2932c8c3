/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The Ethernet port that via=roce runs on. A program that has never heard of rdmsg would read it
 * too, so the port owns it, which hides it from loops over all ports, and starts it.
 */
#include <stdlib.h>

#include "port.h"
#include "util/mbufs.h"
#include "util/ports.h"

#define DESCRIPTORS 1024
/* For each queue pair. AF_XDP's fill ring takes 4096, and the rest wait for their workers. */
#define MBUFS 6144
#define CACHE_SIZE 128
#define PACKET_OVERHEAD 64 /* IPv4, UDP, the longest RoCE headers and the ICRC */
#define JUMBO_DATA_ROOM (RTE_PKTMBUF_HEADROOM + 5120)

static bool
find_underlay(const struct devargs *args, uint16_t *id)
{
	char name[DEVARGS_MAX] = "0";

	devargs_engine_key(args, "port", name);
	return rdmsg_port_find(name, id);
}

/* Whoever says queue= or rx= shares the port, and so starts it. */
void
underlay_take(struct port *port)
{
	struct underlay *underlay = &port->underlay;
	struct rte_eth_dev_owner owner = {0};
	char value[DEVARGS_MAX];

	if (!devargs_is_via(&port->args, "roce") ||
	    devargs_engine_key(&port->args, "queue", value) ||
	    devargs_engine_key(&port->args, "rx", value) ||
	    !find_underlay(&port->args, &underlay->id) ||
	    underlay->id == port->dev->data->port_id ||
	    rte_eth_devices[underlay->id].data->dev_started || rte_eth_dev_owner_new(&owner.id) < 0)
		return;
	rte_strscpy(owner.name, port->name, sizeof(owner.name));
	if (rte_eth_dev_owner_set(underlay->id, &owner) == 0)
		underlay->owner = owner.id;
}

/* One is enough, and every busy worker then reads it. The kernel fills all of its ports' queues. */
static uint16_t
choose_pairs(const struct devargs *args, const struct rte_eth_dev_info *info)
{
	char value[DEVARGS_MAX] = "";

	if (strncmp(info->driver_name, "net_af_", strlen("net_af_")) == 0)
		return info->max_rx_queues;
	devargs_engine_key(args, "queues", value);
	return RTE_MAX(strtoul(value, NULL, 10), 1u);
}

/* The engine checks mtu= later. The least that it takes is 256, so less is in KiB, or "auto". */
static uint16_t
choose_mtu(const struct devargs *args)
{
	char value[DEVARGS_MAX] = "";
	unsigned long bytes;

	devargs_engine_key(args, "mtu", value);
	bytes = strtoul(value, NULL, 10);
	bytes = RTE_MIN(bytes < 256 ? bytes * 1024 : bytes, 4096UL);
	return RTE_MAX(bytes + PACKET_OVERHEAD, (unsigned long)RTE_ETHER_MTU);
}

static int
configure(const struct underlay *underlay, const struct rte_eth_dev_info *info, uint16_t pairs,
	  uint16_t mtu)
{
	uint32_t most_mtu = info->max_rx_pktlen - RTE_ETHER_HDR_LEN - RTE_ETHER_CRC_LEN;
	struct rte_eth_conf conf = {.rxmode.mtu = RTE_MIN(mtu, info->max_mtu)};

	conf.rxmode.mtu = RTE_MIN(conf.rxmode.mtu, most_mtu);
	return rdmsg_port_configure(underlay->id, info, &conf, pairs, DESCRIPTORS, underlay->pool);
}

/* It stays started until the port closes, since some ports never find their peer again. */
static int
start_owned(struct port *port)
{
	struct underlay *underlay = &port->underlay;
	char name[RTE_MEMPOOL_NAMESIZE];
	struct rte_eth_dev_info info;
	int rc = rte_eth_dev_info_get(underlay->id, &info);
	uint16_t pairs, mtu = choose_mtu(&port->args);
	bool jumbo = mtu > RTE_ETHER_MTU;

	if (rc < 0)
		return net_fail(-rc, port->name,
				"Port %u, which it runs on, is gone: add both anew.", underlay->id);
	pairs = choose_pairs(&port->args, &info);
	/* The name encodes the pool's parameters, so an earlier port's can be reused. */
	snprintf(name, sizeof(name), "net_rdmsg_on_%u_%u_%u", underlay->id, pairs, jumbo);
	underlay->pool = rte_mempool_lookup(name);
	if (underlay->pool == NULL)
		rc = pools_create_one(port, name, pairs * MBUFS, CACHE_SIZE,
				      jumbo ? JUMBO_DATA_ROOM : RTE_MBUF_DEFAULT_BUF_SIZE,
				      &underlay->pool);
	if (rc < 0)
		return rc;
	rc = configure(underlay, &info, pairs, mtu);
	if (rc == 0)
		rc = rte_eth_dev_start(underlay->id);
	if (rc != 0)
		return net_fail(
			abs(rc), port->name,
			"Port %u (%s), which it runs on, does not start (%s): mend what its "
			"driver names above.",
			underlay->id, info.driver_name, rte_strerror(abs(rc)));
	underlay->started = true;
	/* A mode 4 bond drops broadcasts, and so ARP, unless it takes all multicast. */
	if (strcmp(info.driver_name, "net_bonding") == 0 &&
	    rte_eth_allmulticast_enable(underlay->id) != 0)
		underlay->made_promiscuous = rte_eth_promiscuous_enable(underlay->id) == 0;
	return 0;
}

/* The service thread reads it too. Not every port says which pools it fills. */
static int
check_pools(const struct port *port, uint16_t id)
{
	struct rte_eth_rxq_info queue;

	for (uint16_t i = 0; i < rte_eth_devices[id].data->nb_rx_queues; i++) {
		const char *ops;

		if (rte_eth_rx_queue_info_get(id, i, &queue) != 0 || queue.mp == NULL)
			continue;
		ops = rte_mempool_get_ops(queue.mp->ops_index)->name;
		if (!rdmsg_ops_are_thread_safe(ops))
			return net_fail(
				ENOTSUP, port->name,
				"Port %u, which it runs on, has the mempool driver %s, which "
				"other threads cannot use: give it a pool of ring_mp_mc.",
				id, ops);
	}
	return 0;
}

int
underlay_start(struct port *port)
{
	uint16_t id;

	if (!devargs_is_via(&port->args, "roce") || !find_underlay(&port->args, &id))
		return 0;
	if (rte_eth_devices[id].data->dev_started)
		return check_pools(port, id);
	if (port->underlay.owner != RTE_ETH_DEV_NO_OWNER)
		return start_owned(port);
	return net_fail(ENETDOWN, port->name,
			"via=roce has no port to run on: add one before this, as in --vdev "
			"net_af_packet0,iface=eth1, and name it with port=. With queue= or rx=, "
			"start it yourself.");
}

void
underlay_release(struct port *port)
{
	struct underlay *underlay = &port->underlay;

	if (underlay->owner == RTE_ETH_DEV_NO_OWNER)
		return;
	if (rte_eth_dev_is_valid_port(underlay->id) &&
	    rte_eth_dev_owner_unset(underlay->id, underlay->owner) == 0 && underlay->started) {
		if (underlay->made_promiscuous)
			rte_eth_promiscuous_disable(underlay->id);
		rte_eth_dev_stop(underlay->id);
	}
	/* Some ports give their mbufs back only when they are closed. */
	if (underlay->pool != NULL && rte_mempool_full(underlay->pool))
		rte_mempool_free(underlay->pool);
}
