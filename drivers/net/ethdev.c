/* SPDX-License-Identifier: BSD-3-Clause */
/* net_rdmsg as the vdev bus and the ethdev library see it: probing, configuring and removal. */
#include <ethdev_vdev.h>

#include "port.h"

#define DESCRIPTORS_MAX 32768
#define RX_DESCRIPTORS_DEFAULT 1024
#define TX_DESCRIPTORS_DEFAULT 512
#define FRAME_OVERHEAD (RTE_ETHER_HDR_LEN + RTE_ETHER_CRC_LEN)

RTE_LOG_REGISTER(net_log_type, rdmsg.net, NOTICE)

static int
describe(struct rte_eth_dev *dev __rte_unused, struct rte_eth_dev_info *info)
{
	info->max_mac_addrs = 1;
	info->speed_capa = LINK_SPEED_FLAG;
	info->min_rx_bufsize = RTE_ETHER_MIN_LEN;
	info->max_rx_pktlen = NET_FRAME_MAX;
	info->max_mtu = NET_FRAME_MAX - FRAME_OVERHEAD;
	info->max_rx_queues = QUEUES_MAX;
	info->max_tx_queues = QUEUES_MAX;
	info->rx_offload_capa = RTE_ETH_RX_OFFLOAD_SCATTER;
	info->tx_offload_capa = RTE_ETH_TX_OFFLOAD_MULTI_SEGS;
	info->rx_desc_lim.nb_min = RX_MBUFS_MIN;
	info->rx_desc_lim.nb_max = DESCRIPTORS_MAX;
	info->tx_desc_lim.nb_min = 1;
	info->tx_desc_lim.nb_max = DESCRIPTORS_MAX;
	info->default_rxportconf.ring_size = RX_DESCRIPTORS_DEFAULT;
	info->default_txportconf.ring_size = TX_DESCRIPTORS_DEFAULT;
	return 0;
}

#define SET_FILTER(dev, field, value) \
	__atomic_store_n(&port_of(dev)->filter.field, value, __ATOMIC_RELAXED)

static int
set_mtu(struct rte_eth_dev *dev, uint16_t mtu)
{
	SET_FILTER(dev, mtu, mtu);
	return 0;
}

static int
set_mac(struct rte_eth_dev *dev, struct rte_ether_addr *mac)
{
	uint64_t word = 0;

	memcpy(&word, mac, sizeof(*mac));
	SET_FILTER(dev, mac, word);
	return 0;
}

#define FILTER_SWITCH(function, field, value) \
	static int function(struct rte_eth_dev *dev) \
	{ \
		SET_FILTER(dev, field, value); \
		return 0; \
	}

FILTER_SWITCH(enable_promiscuous, promiscuous, true)
FILTER_SWITCH(disable_promiscuous, promiscuous, false)
FILTER_SWITCH(enable_all_multicast, all_multicast, true)
FILTER_SWITCH(disable_all_multicast, all_multicast, false)

/* The ethdev library has checked the rest. RSS with no hash types asks for nothing. */
static int
configure(struct rte_eth_dev *dev)
{
	const struct rte_eth_conf *conf = &dev->data->dev_conf;

	if (conf->link_speeds != RTE_ETH_LINK_SPEED_AUTONEG &&
	    !(conf->link_speeds & LINK_SPEED_FLAG))
		return net_fail(ENOTSUP, dev->data->name,
				"The link's only speed is 100 Gb/s: leave link_speeds at 0.");
	if (conf->lpbk_mode != 0 || (conf->rxmode.mq_mode & ~RTE_ETH_MQ_RX_RSS_FLAG) != 0 ||
	    conf->txmode.mq_mode != RTE_ETH_MQ_TX_NONE)
		return net_fail(ENOTSUP, dev->data->name,
				"The port has no loopback, VMDq or DCB: configure it without.");
	dev->data->scattered_rx = (conf->rxmode.offloads & RTE_ETH_RX_OFFLOAD_SCATTER) != 0;
	return set_mtu(dev, dev->data->mtu);
}

/* The ethdev library has stopped the port, and the next start opens the device anew. */
static int
reset(struct rte_eth_dev *dev __rte_unused)
{
	return 0;
}

static int
set_up_queue(struct rte_eth_dev *dev, void **place, uint16_t descriptors, unsigned int socket,
	     struct rte_mempool *pool, bool deferred)
{
	struct queue *queue;

	if (deferred)
		return net_fail(ENOTSUP, dev->data->name,
				"Queues start with the port: do not defer their start.");
	*place = queue = queue_create(descriptors, (int)socket, pool);
	if (queue == NULL)
		return net_fail(
			ENOMEM, dev->data->name,
			"EAL has no memory for a queue on socket %d: reserve more hugepages "
			"(or raise -m with --no-huge).",
			(int)socket);
	queue->port_id = dev->data->port_id;
	queue->port_name = dev->data->name;
	queue->filter = &port_of(dev)->filter;
	return 0;
}

static int
set_up_rx_queue(struct rte_eth_dev *dev, uint16_t id, uint16_t descriptors, unsigned int socket,
		const struct rte_eth_rxconf *conf, struct rte_mempool *pool)
{
	return set_up_queue(dev, &dev->data->rx_queues[id], descriptors, socket, pool,
			    conf->rx_deferred_start);
}

static int
set_up_tx_queue(struct rte_eth_dev *dev, uint16_t id, uint16_t descriptors, unsigned int socket,
		const struct rte_eth_txconf *conf)
{
	return set_up_queue(dev, &dev->data->tx_queues[id], descriptors, socket, NULL,
			    conf->tx_deferred_start);
}

static void
release_rx_queue(struct rte_eth_dev *dev, uint16_t id)
{
	rte_free(dev->data->rx_queues[id]);
}

static void
release_tx_queue(struct rte_eth_dev *dev, uint16_t id)
{
	rte_free(dev->data->tx_queues[id]);
}

static void
describe_rx_queue(struct rte_eth_dev *dev, uint16_t id, struct rte_eth_rxq_info *info)
{
	const struct queue *queue = dev->data->rx_queues[id];

	info->mp = queue->pool;
	info->nb_desc = queue->descriptors;
	info->scattered_rx = dev->data->scattered_rx;
	info->conf.offloads = dev->data->dev_conf.rxmode.offloads;
}

static void
describe_tx_queue(struct rte_eth_dev *dev, uint16_t id, struct rte_eth_txq_info *info)
{
	const struct queue *queue = dev->data->tx_queues[id];

	info->nb_desc = queue->descriptors;
	info->conf.offloads = dev->data->dev_conf.txmode.offloads;
}

static int
close_port(struct rte_eth_dev *dev)
{
	for (uint16_t id = 0; id < dev->data->nb_rx_queues; id++)
		release_rx_queue(dev, id);
	for (uint16_t id = 0; id < dev->data->nb_tx_queues; id++)
		release_tx_queue(dev, id);
	underlay_release(port_of(dev));
	/* It is a part of the port, which the ethdev library frees. */
	dev->data->mac_addrs = NULL;
	return 0;
}

COMPAT_STATS_GET(get_basic_stats, stats_get)

static const struct eth_dev_ops ops = {
	.dev_infos_get = describe,
	.dev_configure = configure,
	.dev_start = port_start,
	.dev_stop = port_stop,
	.dev_close = close_port,
	.dev_reset = reset,
	.link_update = port_await_link,
	.promiscuous_enable = enable_promiscuous,
	.promiscuous_disable = disable_promiscuous,
	.allmulticast_enable = enable_all_multicast,
	.allmulticast_disable = disable_all_multicast,
	.mac_addr_set = set_mac,
	.mtu_set = set_mtu,
	.rx_queue_setup = set_up_rx_queue,
	.tx_queue_setup = set_up_tx_queue,
	.rx_queue_release = release_rx_queue,
	.tx_queue_release = release_tx_queue,
	.rxq_info_get = describe_rx_queue,
	.txq_info_get = describe_tx_queue,
	.stats_get = get_basic_stats,
	.stats_reset = stats_reset,
	.xstats_get = xstats_get,
	.xstats_get_names = xstats_get_names,
	.xstats_reset = stats_reset,
};

static int
probe(struct rte_vdev_device *vdev)
{
	const char *name = rte_vdev_device_name(vdev);
	struct rte_eth_dev *dev;
	struct devargs args;
	struct port *port;

	if (rte_eal_process_type() != RTE_PROC_PRIMARY)
		return net_fail(ENOTSUP, name,
				"A secondary process cannot use this port: use it in the primary.");
	if (devargs_parse(&args, name, rte_vdev_device_args(vdev)) < 0)
		return -EINVAL;
	dev = rte_eth_vdev_allocate(vdev, sizeof(*port));
	if (dev == NULL)
		return net_fail(ENOMEM, name,
				"There is no room for another port: close one, or give EAL more "
				"memory.");
	port = port_of(dev);
	port->dev = dev;
	port->name = dev->data->name;
	port->args = args;
	port->filter = (struct rx_filter){.promiscuous = true, .all_multicast = true};
	set_mac(dev, &args.mac);
	underlay_take(port);
	stats_name_counters(port);
	port_set_link(dev, false);
	dev->data->mac_addrs = &port->args.mac;
	dev->data->promiscuous = 1;
	dev->data->all_multicast = 1;
	dev->data->dev_flags |= RTE_ETH_DEV_INTR_LSC | RTE_ETH_DEV_AUTOFILL_QUEUE_XSTATS;
	dev->dev_ops = &ops;
	dev->rx_pkt_burst = queue_rx_burst;
	dev->tx_pkt_burst = queue_tx_burst;
	rte_eth_dev_probing_finish(dev);
	return 0;
}

static int
unplug(struct rte_vdev_device *vdev)
{
	const struct rte_eth_dev *dev = rte_eth_dev_allocated(rte_vdev_device_name(vdev));

	if (dev == NULL)
		return 0;
	if (dev->data->dev_started)
		rte_eth_dev_stop(dev->data->port_id);
	return rte_eth_dev_close(dev->data->port_id);
}

static struct rte_vdev_driver driver = {
	.probe = probe,
	.remove = unplug,
};

RTE_PMD_REGISTER_VDEV(net_rdmsg, driver);
