/* SPDX-License-Identifier: BSD-3-Clause */
/* Takes a share of a port that the application has started: queues, an MTU and a pool of frames. */
#include <rte_ethdev.h>

#include "dpdk_compat.h"
#include "link.h"
#include "util/ports.h"

/* What the port's MTU must hold beside the payload. */
#define PACKET_OVERHEAD (sizeof(struct roce_headers) + sizeof(struct roce_reth) + ROCE_ICRC_SIZE)
#define FRAMES_BEYOND_DESCRIPTORS 1024
#define FRAMES_PER_SHARER (WIRE_SPARE_FRAMES + 2 * ROCE_BURST)

/* Between the devices of this process. */
static bool queue_is_taken[RTE_MAX_ETHPORTS][RTE_MAX_QUEUES_PER_PORT];

static int
check_port(struct roce_link *link, const char *name, struct rte_eth_dev_info *info)
{
	if (!rdmsg_port_find(name, &link->port) || rte_eth_dev_info_get(link->port, info) != 0)
		return rdmsg_fail(ENODEV,
				  "There is no DPDK port '%s' (EAL found %u): bind a NIC, or add a "
				  "port such as --vdev net_af_packet0,iface=eth1, and name it with "
				  "port=.",
				  name, rte_eth_dev_count_avail());
	if (!COMPAT_PORT_IS_STARTED(link->port))
		return rdmsg_fail(ENETDOWN,
				  "Port %u is not started: configure it, set up its queues and "
				  "call rte_eth_dev_start() first.",
				  link->port);
	return 0;
}

static int
claim_queues(struct roce_link *link, const struct roce_options *options,
	     const struct rte_eth_dev_info *info)
{
	unsigned int pairs = options->rx == ROCE_RX_APP
				     ? info->nb_tx_queues
				     : RTE_MIN(info->nb_rx_queues, info->nb_tx_queues);
	unsigned int first = options->queue, count = options->queues;

	if (options->queues == RDMSG_OPTION_AUTO)
		count = pairs > first ? RTE_MIN(pairs - first, (unsigned int)ROCE_MAX_WIRES) : 1;
	if (first + count > pairs)
		return rdmsg_fail(EINVAL,
				  "Port %u has %u Rx and %u Tx queues, too few for queue=%u and "
				  "queues=%u: configure more, or ask for fewer.",
				  link->port, info->nb_rx_queues, info->nb_tx_queues, first, count);
	link->first_queue = first;
	for (unsigned int queue = first; queue < first + count; queue++) {
		if (__atomic_exchange_n(&queue_is_taken[link->port][queue], true, __ATOMIC_ACQUIRE))
			return rdmsg_fail(
				EBUSY,
				"Queue %u of port %u belongs to another engine: give each "
				"its own with queue= and queues=.",
				queue, link->port);
		link->claimed_queues++;
	}
	link->shares_queues = options->workers != RDMSG_OPTION_AUTO && options->workers > count;
	link->slot_count = link->shares_queues ? options->workers : count;
	return 0;
}

/* What these can carry has nothing to do with their MTU, and some cannot be given a larger one. */
static bool
ignores_mtu(const struct rte_eth_dev_info *info)
{
	return strcmp(info->driver_name, "net_memif") == 0 ||
	       strcmp(info->driver_name, "net_af_packet") == 0 ||
	       strcmp(info->driver_name, "net_ring") == 0 ||
	       strcmp(info->driver_name, "net_null") == 0;
}

static int
choose_mtu(struct roce_dev *dev, const struct rte_eth_dev_info *info)
{
	uint16_t port_mtu = RTE_ETHER_MTU;

	rte_eth_dev_get_mtu(dev->link->port, &port_mtu);
	if (dev->options->mtu != 0) {
		dev->mtu = (ROCE_MIN_MTU / 2) << dev->options->mtu;
		if (ignores_mtu(info))
			return 0;
	} else {
		dev->mtu = ROCE_MAX_MTU;
		while (dev->mtu > ROCE_MIN_MTU && dev->mtu + PACKET_OVERHEAD > port_mtu)
			dev->mtu /= 2;
	}
	if (dev->mtu + PACKET_OVERHEAD > port_mtu)
		return rdmsg_fail(
			EINVAL,
			"Port %u has an MTU of %u, too small for mtu=%u: raise the port's "
			"to %zu.",
			dev->link->port, port_mtu, dev->mtu, dev->mtu + PACKET_OVERHEAD);
	return 0;
}

/* A port made of rings has no address, so it gets a locally administered one. */
static void
choose_mac(struct roce_dev *dev)
{
	if (rte_eth_macaddr_get(dev->link->port, &dev->mac) == 0 &&
	    rte_is_valid_assigned_ether_addr(&dev->mac))
		return;
	dev->mac = (struct rte_ether_addr){{RTE_ETHER_LOCAL_ADMIN_ADDR}};
	memcpy(&dev->mac.addr_bytes[RTE_ETHER_ADDR_LEN - sizeof(dev->ip)], &dev->ip,
	       sizeof(dev->ip));
}

/* Notes how many frames the Tx queues need between them to begin with. */
static void
study_tx_queues(struct roce_link *link, const struct roce_options *options,
		const struct rte_eth_dev_info *info)
{
	struct rte_eth_conf conf = {0};

	if (rte_eth_dev_conf_get(link->port, &conf) != 0)
		memset(&conf, 0, sizeof(conf));
	link->may_grow = options->frames == RDMSG_OPTION_AUTO;
	for (unsigned int i = 0; i < link->slot_count; i++) {
		struct rte_eth_txq_info queue;
		uint64_t offloads;

		if (rte_eth_tx_queue_info_get(
			    link->port, link->first_queue + i % link->claimed_queues, &queue) != 0)
			memset(&queue, 0, sizeof(queue));
		offloads = conf.txmode.offloads | queue.conf.offloads;
		/* Such a queue must get frames of one pool, so that is made for the worst. */
		if (offloads & RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE) {
			link->may_grow = false;
			if (queue.nb_desc == 0)
				queue.nb_desc = info->tx_desc_lim.nb_max;
		}
		if (i >= link->claimed_queues) {
			link->first_frames += FRAMES_PER_SHARER;
			continue;
		}
		link->first_frames +=
			options->frames == RDMSG_OPTION_AUTO
				? (unsigned int)queue.nb_desc + FRAMES_BEYOND_DESCRIPTORS
				: (unsigned int)options->frames;
	}
}

/* The VLAN stays in the filter when the device closes, since others may use it too. */
int
roce_port_admit_vlan(const struct roce_dev *dev)
{
	uint16_t port = dev->link->port, vlan = dev->options->vlan;
	int offloads = rte_eth_dev_get_vlan_offload(port), rc = 0;
	struct rte_eth_dev_info info;

	if (vlan == 0 || offloads < 0 || rte_eth_dev_info_get(port, &info) != 0 ||
	    !(info.rx_offload_capa & RTE_ETH_RX_OFFLOAD_VLAN_FILTER))
		return 0;
	if (!(offloads & RTE_ETH_VLAN_FILTER_OFFLOAD)) {
		/* virtio filters even so, and ethdev adds a VLAN only if the offload is on. */
		if (strcmp(info.driver_name, "net_virtio") != 0)
			return 0;
		rc = rte_eth_dev_set_vlan_offload(port, offloads | RTE_ETH_VLAN_FILTER_OFFLOAD);
	}
	if (rc == 0)
		rc = rte_eth_dev_vlan_filter(port, vlan, 1);
	if (rc == 0)
		return 0;
	return rdmsg_fail(EIO,
			  "Port %u does not let VLAN %u through its filter (%s): have its host "
			  "allow that VLAN, or turn the filter off.",
			  port, vlan, strerror(abs(rc)));
}

int
roce_port_open(struct roce_dev *dev)
{
	struct roce_link *link = dev->link;
	struct rte_eth_dev_info info;
	int rc;

	rc = check_port(link, dev->options->port, &info);
	if (rc == 0)
		rc = claim_queues(link, dev->options, &info);
	if (rc == 0)
		rc = choose_mtu(dev, &info);
	if (rc == 0)
		rc = roce_port_admit_vlan(dev);
	if (rc < 0)
		return rc;
	snprintf(dev->base.name, sizeof(dev->base.name), "roce%u", link->port);
	link->is_bond = strcmp(info.driver_name, "net_bonding") == 0;
	choose_mac(dev);
	study_tx_queues(link, dev->options, &info);
	return roce_pools_open(dev);
}

void
roce_port_close(struct roce_link *link)
{
	roce_pools_close(link);
	for (unsigned int i = 0; i < link->claimed_queues; i++)
		__atomic_store_n(&queue_is_taken[link->port][link->first_queue + i], false,
				 __ATOMIC_RELEASE);
}

bool
roce_port_has_other_engine(const struct roce_link *link)
{
	unsigned int taken = 0;

	for (unsigned int queue = 0; queue < RTE_MAX_QUEUES_PER_PORT; queue++)
		taken += __atomic_load_n(&queue_is_taken[link->port][queue], __ATOMIC_RELAXED);
	return taken > link->claimed_queues;
}

bool
roce_port_is_up(const struct roce_link *link)
{
	struct rte_eth_link state;

	return rte_eth_link_get_nowait(link->port, &state) != 0 ||
	       state.link_status == RTE_ETH_LINK_UP;
}
