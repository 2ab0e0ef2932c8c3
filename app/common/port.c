/* SPDX-License-Identifier: BSD-3-Clause */
/* Chooses a port's queues, MTU and pool, and configures it. */
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "common/eal.h"
#include "common/port.h"
#include "common/port_find.h"
#include "common/process.h"
#include "util/error.h"
#include "util/ports.h"

/* AF_XDP's fill ring takes this many, whatever the number of descriptors. */
#define MBUFS_IN_PORT 4096
#define CACHE_SIZE 256
#define FRAME_HEADERS (RTE_ETHER_HDR_LEN + 2 * RTE_VLAN_HLEN)
#define FRAME_OVERHEAD (FRAME_HEADERS + RTE_ETHER_CRC_LEN)
/* Some NICs round a buffer's size down to this. */
#define BUFFER_UNIT 1024
/* To an i40e, "IP" means only the packets that are none of the others. */
#define RSS_HASHES (RTE_ETH_RSS_IP | RTE_ETH_RSS_UDP | RTE_ETH_RSS_TCP | RTE_ETH_RSS_SCTP)

int
app_port_fail(const struct app_port *port, const char *step, int rc)
{
	return rdmsg_fail(EIO, "Port %s cannot be %s (%s): mend what its driver names above.",
			  port->label, step, strerror(abs(rc)));
}

/* Until it has its members, a bond claims more queues and hashes than they may have. */
static int
query(uint16_t id, struct rte_eth_dev_info *info)
{
	int rc = rte_eth_dev_info_get(id, info);
	struct rte_eth_dev_info part;
	uint16_t member;

	for (unsigned int i = 0; rc == 0 && app_port_member(id, i, &member); i++) {
		rc = rte_eth_dev_info_get(member, &part);
		info->max_rx_queues = RTE_MIN(info->max_rx_queues, part.max_rx_queues);
		info->max_tx_queues = RTE_MIN(info->max_tx_queues, part.max_tx_queues);
		info->flow_type_rss_offloads &= part.flow_type_rss_offloads;
	}
	return rc;
}

/* A PMD may keep an mbuf in each descriptor until it needs that again. */
static uint32_t
count_ring_mbufs(const struct app_port *port, const struct rte_eth_dev_info *info)
{
	uint32_t ring = RTE_MAX(APP_PORT_DESCRIPTORS, info->tx_desc_lim.nb_min), members = 0;
	uint16_t member;

	while (app_port_member(port->id, members, &member))
		members++;
	return ring * RTE_MAX(members, 1U);
}

/* These hand frames to memory or to the kernel. Any other may be a NIC, or lead to one. */
static bool
takes_runts(const struct rte_eth_dev_info *info)
{
	static const char *const drivers[] = {"net_af_packet", "net_memif", "net_null",
					      "net_pcap",      "net_ring",  "net_tap"};

	for (unsigned int i = 0; i < RTE_DIM(drivers); i++)
		if (strcmp(info->driver_name, drivers[i]) == 0)
			return true;
	return false;
}

static bool
has_no_wire(const struct rte_eth_dev_info *info)
{
	return strcmp(info->driver_name, "net_pcap") == 0 ||
	       strcmp(info->driver_name, "net_null") == 0;
}

/* Over uio's one shared line, virtio refuses Rx interrupts, and an e1000's can storm. */
static bool
is_on_uio(const struct rte_eth_dev_info *info)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "/sys/bus/pci/devices/%s/uio", rte_dev_name(info->device));
	return access(path, F_OK) == 0;
}

/* No port says so, and the other virtual ones take the request and later complain. */
static bool
may_have_interrupts(const struct rte_eth_dev_info *info)
{
	return (strcmp(rte_bus_name(rte_dev_bus(info->device)), "pci") == 0 && !is_on_uio(info)) ||
	       strcmp(info->driver_name, "net_tap") == 0;
}

static int
choose_queues(struct app_port *port, const struct rte_eth_dev_info *info,
	      const struct app_port_plan *plan)
{
	uint16_t most = RTE_MIN(info->max_rx_queues, info->max_tx_queues);

	if (plan->queues > most)
		return rdmsg_fail(ENOSPC,
				  "Port %s has %u of the %u queue pairs that are needed: use fewer "
				  "workers, or give it more (qpairs= for AF_PACKET, queue_count= "
				  "for AF_XDP).",
				  port->label, most, plan->queues);
	port->queues = plan->queues;
	if (info->flow_type_rss_offloads != 0)
		port->queues = RTE_MAX(port->queues, RTE_MIN(plan->rss_queues, most));
	/* The kernel spreads frames over all of these ports' queues, configured or not. */
	if (strncmp(info->driver_name, "net_af_", strlen("net_af_")) == 0)
		port->queues = most;
	/* Each is a file that the user means to be read. */
	if (port->is_pcap)
		port->queues = most;
	if (strcmp(info->driver_name, "net_vmxnet3") != 0 || rte_is_power_of_2(port->queues))
		return 0;
	port->queues = rte_align32pow2(port->queues);
	if (!plan->reads_no_others)
		return 0;
	return rdmsg_fail(EINVAL, "Port %s takes only a power of two of queue pairs: ask for %u.",
			  port->label, port->queues);
}

static uint16_t
choose_mtu(uint16_t id, const struct rte_eth_dev_info *info, uint16_t wanted)
{
	uint32_t most = info->max_mtu;
	uint16_t mtu = RTE_ETHER_MTU;

	if (most == UINT16_MAX)
		most = info->max_rx_pktlen - RTE_ETHER_HDR_LEN - RTE_ETHER_CRC_LEN;
	rte_eth_dev_get_mtu(id, &mtu);
	return RTE_MIN((uint32_t)RTE_MAX(mtu, wanted), most);
}

static int
create_pool(struct app_port *port, const struct app_port_plan *plan, uint16_t mtu)
{
	/* A bond that is held back is still read, and as many frames wait as its rings hold. */
	unsigned int in_port =
		RTE_MAX((uint32_t)MBUFS_IN_PORT, port->ring_mbufs * (port->speaks_lacp ? 2 : 1));
	unsigned int count = port->queues * (in_port + 2 * CACHE_SIZE + plan->held);
	unsigned int room =
		RTE_ALIGN_CEIL(mtu + FRAME_OVERHEAD, BUFFER_UNIT) + RTE_PKTMBUF_HEADROOM;
	char name[RTE_MEMPOOL_NAMESIZE];

	snprintf(name, sizeof(name), "app_port_%u", port->id);
	port->pool = rte_pktmbuf_pool_create(name, count, CACHE_SIZE, 0, room,
					     rte_eth_dev_socket_id(port->id));
	if (port->pool != NULL)
		return 0;
	return rdmsg_fail(ENOMEM,
			  "There is no memory for the %u mbufs (%zu MiB) of port %s: %s, or use "
			  "fewer workers.",
			  count, ((size_t)count * (sizeof(struct rte_mbuf) + room) >> 20) + 1,
			  port->label, app_eal_memory_remedy());
}

/* It asks for no Tx offload: any one costs Intel's NICs their vector path. */
static int
configure(const struct app_port *port, const struct rte_eth_dev_info *info, bool interrupts)
{
	struct rte_eth_conf conf = {
		.intr_conf.rxq = interrupts,
		.rxmode.mtu = port->mtu,
		.rxmode.offloads = info->rx_offload_capa & RTE_ETH_RX_OFFLOAD_IPV4_CKSUM,
	};
	uint64_t hashes = info->flow_type_rss_offloads & RSS_HASHES;

	if (port->queues > 1 && hashes != 0) {
		conf.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
		conf.rx_adv_conf.rss_conf.rss_hf = hashes;
	}
	return rdmsg_port_configure(port->id, info, &conf, port->queues, APP_PORT_DESCRIPTORS,
				    port->pool);
}

int
app_port_reconfigure(const struct app_port *port, bool interrupts)
{
	struct rte_eth_dev_info info;
	int rc = query(port->id, &info);

	return rc == 0 ? configure(port, &info, interrupts) : rc;
}

static int
configure_as_planned(struct app_port *port, const struct rte_eth_dev_info *info,
		     const struct app_port_plan *plan)
{
	int rc;

	port->asks_for_interrupts = plan->rx_interrupts && may_have_interrupts(info) &&
				    configure(port, info, true) == 0;
	rc = port->asks_for_interrupts ? 0 : configure(port, info, false);
	return rc != 0 ? app_port_fail(port, "configured", rc) : 0;
}

static int
make_promiscuous(struct app_port *port)
{
	int rc;

	if (rte_eth_promiscuous_get(port->id) == 1)
		return 0;
	rc = rte_eth_promiscuous_enable(port->id);
	port->made_promiscuous = rc == 0;
	/* A port that lacks the switch has no filter either. */
	return rc == 0 || rc == -ENOTSUP ? 0 : app_port_fail(port, "made promiscuous", rc);
}

int
app_port_open(uint16_t id, const struct app_port_plan *plan, struct app_port *port)
{
	struct rte_eth_dev_info info;
	uint16_t carried;
	int rc;

	*port = (struct app_port){.id = id};
	app_port_label(port->id, port->label, sizeof(port->label));
	rc = query(port->id, &info);
	if (rc != 0)
		return app_port_fail(port, "queried", rc);
	port->is_open = true;
	port->is_memif = strcmp(info.driver_name, "net_memif") == 0;
	port->is_memif_client = port->is_memif && !app_port_has_argument(id, "role", "server");
	port->is_pcap = strcmp(info.driver_name, "net_pcap") == 0;
	port->speaks_lacp = strcmp(info.driver_name, "net_bonding") == 0 &&
			    app_port_has_argument(id, "mode", "4");
	port->takes_runts = takes_runts(&info);
	port->ring_mbufs = count_ring_mbufs(port, &info);
	port->mtu = choose_mtu(port->id, &info, plan->mtu);
	/* A port with no NIC behind it carries longer frames than it reports. */
	carried = port->takes_runts ? RTE_MAX(port->mtu, plan->mtu) : port->mtu;
	if (carried < plan->mtu)
		app_say("port %s takes an MTU of only %u, so no longer frame passes it",
			port->label, carried);
	port->sends_chains = has_no_wire(&info);
	port->longest_frame =
		port->sends_chains ? RTE_ETHER_MAX_JUMBO_FRAME_LEN : carried + FRAME_HEADERS;
	rc = choose_queues(port, &info, plan);
	if (rc == 0)
		rc = create_pool(port, plan, carried);
	if (rc == 0)
		rc = configure_as_planned(port, &info, plan);
	if (rc < 0)
		return rc;
	/* A mode 4 bond drops broadcasts, and so ARP, unless it takes all multicast. */
	if (plan->promiscuous || (port->speaks_lacp && rte_eth_allmulticast_enable(id) != 0))
		return make_promiscuous(port);
	return 0;
}
