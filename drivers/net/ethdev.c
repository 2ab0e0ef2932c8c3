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

/* The port filters nothing and cuts nothing, so what the ethdev library records is all it takes. */
static int
agree(struct rte_eth_dev *dev __rte_unused)
{
	return 0;
}

static int
agree_to_mtu(struct rte_eth_dev *dev __rte_unused, uint16_t mtu __rte_unused)
{
	return 0;
}

static int
agree_to_mac(struct rte_eth_dev *dev __rte_unused, struct rte_ether_addr *mac __rte_unused)
{
	return 0;
}

/* The keeper has set it. */
static int
update_link(struct rte_eth_dev *dev __rte_unused, int wait __rte_unused)
{
	return 0;
}

static int
set_up_queue(struct rte_eth_dev *dev, void **place, uint16_t descriptors, unsigned int socket,
	     struct rte_mempool *pool, bool deferred)
{
	if (deferred)
		return net_fail(ENOTSUP, dev->data->name,
				"Queues start with the port: do not defer their start.");
	*place = queue_create(dev->data->port_id, descriptors, (int)socket, pool);
	if (*place == NULL)
		return net_fail(
			ENOMEM, dev->data->name,
			"EAL has no memory for a queue on socket %d: reserve more hugepages "
			"(or raise -m with --no-huge).",
			(int)socket);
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
	info->scattered_rx = 1;
}

static void
describe_tx_queue(struct rte_eth_dev *dev, uint16_t id, struct rte_eth_txq_info *info)
{
	const struct queue *queue = dev->data->tx_queues[id];

	info->nb_desc = queue->descriptors;
}

static int
close_port(struct rte_eth_dev *dev)
{
	for (uint16_t id = 0; id < dev->data->nb_rx_queues; id++)
		release_rx_queue(dev, id);
	for (uint16_t id = 0; id < dev->data->nb_tx_queues; id++)
		release_tx_queue(dev, id);
	/* It is a part of the port, which the ethdev library frees. */
	dev->data->mac_addrs = NULL;
	return 0;
}

static const struct eth_dev_ops ops = {
	.dev_infos_get = describe,
	.dev_configure = agree,
	.dev_start = port_start,
	.dev_stop = port_stop,
	.dev_close = close_port,
	.link_update = update_link,
	.promiscuous_enable = agree,
	.promiscuous_disable = agree,
	.allmulticast_enable = agree,
	.allmulticast_disable = agree,
	.mac_addr_set = agree_to_mac,
	.mtu_set = agree_to_mtu,
	.rx_queue_setup = set_up_rx_queue,
	.tx_queue_setup = set_up_tx_queue,
	.rx_queue_release = release_rx_queue,
	.tx_queue_release = release_tx_queue,
	.rxq_info_get = describe_rx_queue,
	.txq_info_get = describe_tx_queue,
	.stats_get = stats_get,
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
	stats_name_counters(port);
	keeper_set_link(dev, false);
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
