/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * net_strict, a port that receives what it sends, with the worst habit of each real NIC. It does
 * not start in a set-up that would lose frames on one, and aborts where one would crash or hang.
 *
 * A frame of the type 88b6, or taking its link down, stands for a reset of its host's NIC. With
 * the argument "igbvf" it has no dev_reset, with "no_mtu_set" no mtu_set, and with "bond" it takes
 * empty bursts.
 */
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include <bus_driver.h>
#include <ethdev_vdev.h>
#include <rte_timer.h>

#include "dpdk_compat.h"

#define QUEUES 4
#define SHORTEST 19 /* mlx5 */
#define LONGEST 9728 /* i40e */
#define RESET_TYPE 0x88b6
/* Long enough for whoever still uses the port to be caught. */
#define RESET_US 50000

#define REQUIRE(condition) ((condition) ? (void)0 : rte_panic("net_strict: %s\n", #condition))

static struct queue {
	struct rte_ring *wire;
	struct rte_eth_rxq_info rx;
	struct rte_eth_txq_info tx;
} pairs[QUEUES];

static struct {
	struct rte_timer watchdog;
	struct rte_ether_addr mac;
	uint16_t mtu;
	bool takes_empty_bursts, promiscuous, refused_a_reset;
	atomic_bool started, dead, resetting;
	atomic_ulong received, sent;
} nic;

static uint16_t
receive(void *arg, struct rte_mbuf **frames, uint16_t n)
{
	const struct queue *queue = arg;

	REQUIRE(nic.started);
	n = nic.dead ? 0 : rte_ring_dequeue_burst(queue->wire, (void **)frames, n, NULL);
	nic.received += n;
	return n;
}

static bool
loop_back(const struct queue *queue, const struct rte_mbuf *frame)
{
	const struct rte_ether_hdr *header = rte_pktmbuf_mtod(frame, const struct rte_ether_hdr *);
	struct rte_mbuf *copy;

	REQUIRE(frame->nb_segs == 1 && frame->pkt_len >= SHORTEST && frame->pkt_len <= LONGEST);
	if (header->ether_type == RTE_BE16(RESET_TYPE))
		nic.dead = true;
	if (header->ether_type == RTE_BE16(RESET_TYPE) || !nic.promiscuous)
		return true;
	if (rte_ring_full(queue->wire))
		return false;
	copy = rte_pktmbuf_copy(frame, queue->rx.mp, 0, UINT32_MAX);
	return copy != NULL && rte_ring_enqueue(queue->wire, copy) == 0;
}

static uint16_t
transmit(void *queue, struct rte_mbuf **frames, uint16_t n)
{
	uint16_t sent = 0;

	/* Since DPDK 23.03, memif reads the first frame of any burst. */
	REQUIRE(nic.started && (n > 0 || nic.takes_empty_bursts));
	while (sent < n && !nic.dead && loop_back(queue, frames[sent]))
		rte_pktmbuf_free(frames[sent++]);
	nic.sent += sent;
	return sent;
}

static int
describe(struct rte_eth_dev *dev __rte_unused, struct rte_eth_dev_info *info)
{
	info->max_mac_addrs = 1;
	info->max_rx_queues = info->max_tx_queues = QUEUES;
	info->max_rx_pktlen = LONGEST;
	info->max_mtu = LONGEST - RTE_ETHER_HDR_LEN - RTE_ETHER_CRC_LEN;
	info->tx_offload_capa = RTE_ETH_TX_OFFLOAD_IPV4_CKSUM;
	return 0;
}

/* An offload costs i40e its vector path, and ixgbe has one interrupt mask for all its queues. */
static int
configure(struct rte_eth_dev *dev)
{
	const struct rte_eth_conf *conf = &dev->data->dev_conf;

	return conf->txmode.offloads == 0 && !conf->intr_conf.rxq ? 0 : -EINVAL;
}

static int
set_mtu(struct rte_eth_dev *dev __rte_unused, uint16_t mtu)
{
	nic.mtu = mtu;
	return 0;
}

static int
set_up_rx_queue(struct rte_eth_dev *dev, uint16_t id, uint16_t descriptors,
		unsigned int socket __rte_unused, const struct rte_eth_rxconf *conf,
		struct rte_mempool *pool)
{
	pairs[id].rx = (struct rte_eth_rxq_info){.mp = pool, .conf = *conf, .nb_desc = descriptors};
	dev->data->rx_queues[id] = &pairs[id];
	return 0;
}

static int
set_up_tx_queue(struct rte_eth_dev *dev, uint16_t id, uint16_t descriptors,
		unsigned int socket __rte_unused, const struct rte_eth_txconf *conf)
{
	pairs[id].tx = (struct rte_eth_txq_info){.conf = *conf, .nb_desc = descriptors};
	dev->data->tx_queues[id] = &pairs[id];
	return 0;
}

static void
describe_rx_queue(struct rte_eth_dev *dev __rte_unused, uint16_t id, struct rte_eth_rxq_info *info)
{
	*info = pairs[id].rx;
}

static void
describe_tx_queue(struct rte_eth_dev *dev __rte_unused, uint16_t id, struct rte_eth_txq_info *info)
{
	*info = pairs[id].tx;
}

/* As ENA's, it runs only if the program runs DPDK's timers. */
static void
run_watchdog(struct rte_timer *timer __rte_unused, void *dev)
{
	if (nic.dead)
		rte_eth_dev_callback_process(dev, RTE_ETH_EVENT_INTR_RESET, NULL);
}

static void
forget_everything(void)
{
	nic.resetting = true;
	usleep(RESET_US);
	nic.mtu = RTE_ETHER_MTU;
	nic.promiscuous = false;
	nic.dead = false;
	nic.received = 0;
	nic.sent = 0;
	for (unsigned int i = 0; i < QUEUES; i++)
		pairs[i].rx.mp = NULL;
	nic.resetting = false;
}

/* ENA learns its MTU from set_mtu alone, and a full queue of ixgbe may hold up the others. */
static int
start(struct rte_eth_dev *dev)
{
	uint16_t count = dev->data->nb_rx_queues;

	for (uint16_t i = 0; i < count; i++)
		if (pairs[i].rx.mp == NULL || (count > 1 && !pairs[i].rx.conf.rx_drop_en))
			return -EINVAL;
	if (nic.dead || (dev->dev_ops->mtu_set != NULL && nic.mtu != dev->data->mtu))
		return -EINVAL;
	memset(dev->data->rx_queue_state, RTE_ETH_QUEUE_STATE_STARTED, count);
	memset(dev->data->tx_queue_state, RTE_ETH_QUEUE_STATE_STARTED, dev->data->nb_tx_queues);
	nic.started = true;
	return rte_timer_reset(&nic.watchdog, rte_get_timer_hz() / 100, PERIODICAL, rte_lcore_id(),
			       run_watchdog, dev);
}

static int
stop(struct rte_eth_dev *dev)
{
	void *frame;

	nic.started = false;
	rte_timer_stop_sync(&nic.watchdog);
	for (unsigned int i = 0; i < QUEUES; i++)
		while (rte_ring_dequeue(pairs[i].wire, &frame) == 0)
			rte_pktmbuf_free(frame);
	if (nic.dead && dev->dev_ops->dev_reset == NULL)
		forget_everything();
	return 0;
}

/* At the first try, the host's NIC is still down. */
static int
reset(struct rte_eth_dev *dev __rte_unused)
{
	if (!nic.refused_a_reset) {
		nic.refused_a_reset = true;
		return -EAGAIN;
	}
	forget_everything();
	return 0;
}

static int
die(struct rte_eth_dev *dev __rte_unused)
{
	nic.dead = true;
	return 0;
}

static int
update_link(struct rte_eth_dev *dev, int wait __rte_unused)
{
	return rte_eth_linkstatus_set(
		dev, &(struct rte_eth_link){.link_status = nic.started && !nic.dead});
}

static int
make_promiscuous(struct rte_eth_dev *dev __rte_unused)
{
	nic.promiscuous = true;
	return 0;
}

static int
count(struct rte_eth_dev *dev __rte_unused, struct rte_eth_stats *stats,
      struct COMPAT_QUEUE_STATS *queue_stats __rte_unused)
{
	REQUIRE(!nic.resetting);
	stats->ipackets = nic.received;
	stats->opackets = nic.sent;
	return 0;
}

COMPAT_STATS_GET(get_stats, count)

static int
close_port(struct rte_eth_dev *dev)
{
	for (unsigned int i = 0; i < QUEUES; i++)
		rte_ring_free(pairs[i].wire);
	rte_timer_subsystem_finalize();
	dev->data->mac_addrs = NULL;
	return 0;
}

static struct eth_dev_ops ops = {
	.dev_infos_get = describe,
	.dev_configure = configure,
	.rx_queue_setup = set_up_rx_queue,
	.tx_queue_setup = set_up_tx_queue,
	.rxq_info_get = describe_rx_queue,
	.txq_info_get = describe_tx_queue,
	.dev_start = start,
	.dev_stop = stop,
	.dev_set_link_down = die,
	.link_update = update_link,
	.promiscuous_enable = make_promiscuous,
	.stats_get = get_stats,
	.dev_close = close_port,
};

static int
probe(struct rte_vdev_device *vdev)
{
	static struct rte_bus pci = {.name = "pci"};
	static const struct rte_driver named = {.name = "net_strict"};
	static struct rte_device device;
	struct rte_eth_dev *dev = rte_eth_vdev_allocate(vdev, 1);
	char name[RTE_RING_NAMESIZE];

	REQUIRE(dev != NULL);
	for (unsigned int i = 0; i < QUEUES; i++) {
		snprintf(name, sizeof(name), "strict_%u", i);
		pairs[i].wire = rte_ring_create(name, 256, SOCKET_ID_ANY, 0);
		REQUIRE(pairs[i].wire != NULL);
	}
	rte_timer_subsystem_init();
	nic.mtu = RTE_ETHER_MTU;
	nic.mac.addr_bytes[0] = RTE_ETHER_LOCAL_ADMIN_ADDR;
	nic.takes_empty_bursts = strcmp(rte_vdev_device_args(vdev), "bond") == 0;
	ops.dev_reset = strcmp(rte_vdev_device_args(vdev), "igbvf") == 0 ? NULL : reset;
	ops.mtu_set = strcmp(rte_vdev_device_args(vdev), "no_mtu_set") == 0 ? NULL : set_mtu;
	device = (struct rte_device){.name = vdev->device.name, .driver = &named, .bus = &pci};
	dev->device = &device;
	dev->data->mac_addrs = &nic.mac;
	dev->dev_ops = &ops;
	dev->rx_pkt_burst = receive;
	dev->tx_pkt_burst = transmit;
	rte_eth_dev_probing_finish(dev);
	return 0;
}

static int
unplug(struct rte_vdev_device *vdev)
{
	const struct rte_eth_dev *dev = rte_eth_dev_allocated(rte_vdev_device_name(vdev));

	return dev != NULL ? rte_eth_dev_close(dev->data->port_id) : 0;
}

static struct rte_vdev_driver driver = {.probe = probe, .remove = unplug};

RTE_PMD_REGISTER_VDEV(net_strict, driver);
