/* SPDX-License-Identifier: BSD-3-Clause */
/* An Ethernet port: found, configured, started, awaited and closed. */
#include <errno.h>
#include <limits.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include <rte_alarm.h>
#include <rte_bus.h>
#include <rte_cycles.h>
#include <rte_devargs.h>
#include <rte_ethdev.h>

#include "common/eal.h"
#include "common/port.h"
#include "common/process.h"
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

#define NAP_US 10000
#define DEFERRED_NAP_US 200
#define MEMIF_HANDSHAKE_NS RDMSG_SECOND
#define MEMIF_LINGER_NS (250 * RDMSG_MILLISECOND)
#define SILENT_WAIT_NS RDMSG_SECOND

static void
format_label(uint16_t id, char *label, size_t size)
{
	char name[RTE_ETH_NAME_MAX_LEN] = "";

	rte_eth_dev_get_name_by_port(id, name);
	snprintf(label, size, "%u (%s)", id, name);
}

static bool
lacks_raw_sockets(const struct app_args *args)
{
	for (int i = 0; i < args->eal_count; i++) {
		int fd;

		if (strstr(args->eal_options[i], "net_af_") == NULL)
			continue;
		fd = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);
		if (fd < 0)
			return errno == EPERM;
		close(fd);
	}
	return false;
}

static int
fail_no_port(const struct app_args *args, const char *name)
{
	char known[256] = "", label[96];
	uint16_t id;

	if (lacks_raw_sockets(args))
		return rdmsg_fail(EPERM,
				  "This user may not open an AF_PACKET or AF_XDP port: run as "
				  "root, or for AF_PACKET with CAP_NET_RAW.");
	RTE_ETH_FOREACH_DEV(id)
	{
		format_label(id, label, sizeof(label));
		rdmsg_list_append(known, sizeof(known), label);
	}
	if (known[0] != '\0')
		return rdmsg_fail(ENODEV, "There is no port '%s': use one of %s.", name, known);
	return rdmsg_fail(ENODEV,
			  "There is no Ethernet port: mend what EAL names above, bind a NIC with "
			  "dpdk-devbind.py, or add one, as in --vdev net_af_packet0,iface=NAME.");
}

static bool
find_port(const char *name, uint16_t *id)
{
	static const struct rdmsg_option number = {"port", RDMSG_OPTION_NUMBER, 0, "0",
						   0,	   UINT16_MAX};
	uint64_t value;

	if (rdmsg_port_find_by_name(name, id))
		return true;
	if (rdmsg_option_parse(&number, name, &value) < 0)
		return false;
	*id = value;
	return rte_eth_dev_is_valid_port(*id);
}

int
app_port_find(const struct app_args *args, const char *name, uint16_t *id)
{
	return find_port(name, id) ? 0 : fail_no_port(args, name);
}

static int
fail_step(const struct app_port *port, const char *step, int rc)
{
	return rdmsg_fail(EIO, "Port %s cannot be %s (%s): mend what its driver names above.",
			  port->label, step, strerror(abs(rc)));
}

bool
app_port_argument(uint16_t id, const char *key, unsigned int index, char *value, size_t size)
{
	const struct rte_devargs *devargs;
	struct rte_eth_dev_info info;
	size_t key_length = strlen(key);

	if (rte_eth_dev_info_get(id, &info) != 0)
		return false;
	devargs = rte_dev_devargs(info.device);
	for (const char *at = devargs != NULL ? devargs->args : NULL; at != NULL;
	     at = strchr(at, ',')) {
		at += *at == ',';
		if (strncmp(at, key, key_length) == 0 && at[key_length] == '=' && index-- == 0) {
			at += key_length + 1;
			snprintf(value, size, "%.*s", (int)strcspn(at, ","), at);
			return true;
		}
	}
	return false;
}

static bool
has_argument(uint16_t id, const char *key, const char *wanted)
{
	char value[16];

	return app_port_argument(id, key, 0, value, sizeof(value)) && strcmp(value, wanted) == 0;
}

/* A bond takes its members only when it is configured, so this goes by its arguments. */
static bool
find_member(uint16_t bond, unsigned int index, uint16_t *member)
{
	char name[RTE_ETH_NAME_MAX_LEN];

	return (app_port_argument(bond, "slave", index, name, sizeof(name)) ||
		app_port_argument(bond, "member", index, name, sizeof(name))) &&
	       find_port(name, member);
}

bool
app_port_is_in_a_bond(uint16_t id)
{
	uint16_t bond, member;

	RTE_ETH_FOREACH_DEV(bond)
	{
		for (unsigned int i = 0; find_member(bond, i, &member); i++)
			if (member == id)
				return true;
	}
	return false;
}

/* Until it has its members, a bond claims more queues and hashes than they may have. */
static int
query(uint16_t id, struct rte_eth_dev_info *info)
{
	int rc = rte_eth_dev_info_get(id, info);
	struct rte_eth_dev_info part;
	uint16_t member;

	for (unsigned int i = 0; rc == 0 && find_member(id, i, &member); i++) {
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

	while (find_member(port->id, members, &member))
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

static bool
is_virtual(const struct rte_eth_dev_info *info)
{
	return strcmp(rte_bus_name(rte_dev_bus(info->device)), "vdev") == 0;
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

/* Some NICs learn it from this call alone. On a virtual port it would change the kernel's MTU. */
static int
raise_mtu(const struct app_port *port, const struct rte_eth_dev_info *info)
{
	int rc = 0;

	if (port->mtu > RTE_ETHER_MTU && !is_virtual(info))
		rc = rte_eth_dev_set_mtu(port->id, port->mtu);
	return rc == -ENOTSUP ? 0 : rc;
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
	struct rte_eth_rxconf rx = info->default_rxconf;
	uint16_t rx_descriptors = APP_PORT_DESCRIPTORS, tx_descriptors = APP_PORT_DESCRIPTORS;
	int socket = rte_eth_dev_socket_id(port->id), rc;

	if (port->queues > 1 && hashes != 0) {
		conf.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
		conf.rx_adv_conf.rss_conf.rss_hf = hashes;
	}
	/* Otherwise one full queue of an ixgbe holds up all the others. */
	rx.rx_drop_en |= port->queues > 1;
	rc = rte_eth_dev_configure(port->id, port->queues, port->queues, &conf);
	if (rc == 0)
		rc = raise_mtu(port, info);
	if (rc == 0)
		rc = rte_eth_dev_adjust_nb_rx_tx_desc(port->id, &rx_descriptors, &tx_descriptors);
	for (uint16_t i = 0; rc == 0 && i < port->queues; i++) {
		rc = rte_eth_rx_queue_setup(port->id, i, rx_descriptors, socket, &rx, port->pool);
		if (rc == 0)
			rc = rte_eth_tx_queue_setup(port->id, i, tx_descriptors, socket, NULL);
	}
	return rc;
}

static int
configure_as_planned(struct app_port *port, const struct rte_eth_dev_info *info,
		     const struct app_port_plan *plan)
{
	int rc;

	port->asks_for_interrupts = plan->rx_interrupts && may_have_interrupts(info) &&
				    configure(port, info, true) == 0;
	rc = port->asks_for_interrupts ? 0 : configure(port, info, false);
	return rc != 0 ? fail_step(port, "configured", rc) : 0;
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
	return rc == 0 || rc == -ENOTSUP ? 0 : fail_step(port, "made promiscuous", rc);
}

int
app_port_open(uint16_t id, const struct app_port_plan *plan, struct app_port *port)
{
	struct rte_eth_dev_info info;
	int rc;

	*port = (struct app_port){.id = id};
	format_label(port->id, port->label, sizeof(port->label));
	rc = query(port->id, &info);
	if (rc != 0)
		return fail_step(port, "queried", rc);
	port->is_open = true;
	port->is_memif = strcmp(info.driver_name, "net_memif") == 0;
	port->is_memif_client = port->is_memif && !has_argument(id, "role", "server");
	port->is_pcap = strcmp(info.driver_name, "net_pcap") == 0;
	port->speaks_lacp =
		strcmp(info.driver_name, "net_bonding") == 0 && has_argument(id, "mode", "4");
	port->takes_runts = takes_runts(&info);
	port->ring_mbufs = count_ring_mbufs(port, &info);
	port->mtu = choose_mtu(port->id, &info, plan->mtu);
	/* Some virtual ports carry longer frames than they report. */
	port->sends_chains = has_no_wire(&info);
	port->longest_frame = port->sends_chains ? RTE_ETHER_MAX_JUMBO_FRAME_LEN
						 : RTE_MAX(port->mtu, plan->mtu) + FRAME_HEADERS;
	rc = choose_queues(port, &info, plan);
	if (rc == 0)
		rc = create_pool(port, plan, RTE_MAX(port->mtu, plan->mtu));
	if (rc == 0)
		rc = configure_as_planned(port, &info, plan);
	if (rc < 0)
		return rc;
	/* A mode 4 bond drops broadcasts, and so ARP, unless it takes all multicast. */
	if (plan->promiscuous || (port->speaks_lacp && rte_eth_allmulticast_enable(id) != 0))
		return make_promiscuous(port);
	return 0;
}

static uint64_t
ns_since(uint64_t cycles)
{
	return (uint64_t)((double)(rte_rdtsc() - cycles) * RDMSG_SECOND / (double)rte_get_tsc_hz());
}

static int
await(const struct app_port *port, bool (*is_ready)(const struct app_port *), uint64_t patience_ns)
{
	const char *remedy = port->is_memif ? "start its peer, with the other role= and the same "
					      "socket= and number of queues"
					    : "check its cable and the other end";
	uint64_t start = rte_rdtsc();
	bool said = false;

	while (!is_ready(port)) {
		if (app_interrupted())
			return rdmsg_fail(EINTR, "Interrupted before port %s had a link.",
					  port->label);
		if (ns_since(start) >= patience_ns)
			return rdmsg_fail(ENETDOWN, "Port %s has no link: %s.", port->label,
					  remedy);
		if (!said && ns_since(start) >= SILENT_WAIT_NS) {
			app_say("waiting for a link on port %s", port->label);
			said = true;
		}
		usleep(NAP_US);
	}
	return 0;
}

struct deferred_call {
	int (*operation)(uint16_t id);
	uint16_t id;
	int rc;
	atomic_bool done;
};

static void
run_deferred_call(void *arg)
{
	struct deferred_call *call = arg;
	uint32_t level = rte_log_get_global_level();

	rte_log_set_global_level(RTE_LOG_CRIT);
	call->rc = call->operation(call->id);
	rte_log_set_global_level(level);
	call->done = true;
}

/*
 * memif follows its peer on EAL's interrupt thread, so two ends that stop at once free things twice
 * unless they stop on that thread too. Its errors about a peer that is absent are expected.
 */
static int
control(int (*operation)(uint16_t id), const struct app_port *port)
{
	struct deferred_call call = {.operation = operation, .id = port->id};

	if (!port->is_memif || rte_eal_alarm_set(1, run_deferred_call, &call) < 0)
		return operation(port->id);
	while (!call.done)
		usleep(DEFERRED_NAP_US);
	return call.rc;
}

/* A server that is there but has not started its port hangs up, and memif never calls again. */
static bool
reaches_memif_server(const struct app_port *port)
{
	uint64_t start = rte_rdtsc();

	if (control(rte_eth_dev_start, port) != 0)
		return false;
	while (!app_port_has_link(port)) {
		if (ns_since(start) >= MEMIF_HANDSHAKE_NS) {
			control(rte_eth_dev_stop, port);
			return false;
		}
		usleep(NAP_US);
	}
	return true;
}

int
app_port_start(const struct app_port *port, uint64_t patience_ns)
{
	struct rte_eth_dev_info info;
	int rc;

	if (port->is_memif_client)
		return await(port, reaches_memif_server, patience_ns);
	rc = rte_eth_dev_start(port->id);
	/* Only now may a NIC find that its kernel module has no interrupts to give. */
	if (rc != 0 && port->asks_for_interrupts && rte_eth_dev_info_get(port->id, &info) == 0 &&
	    configure(port, &info, false) == 0)
		rc = rte_eth_dev_start(port->id);
	return rc != 0 ? fail_step(port, "started", rc) : 0;
}

int
app_port_restart(const struct app_port *port)
{
	struct rte_eth_dev_info info;
	int rc = query(port->id, &info);

	if (rc == 0)
		rc = configure(port, &info, port->asks_for_interrupts);
	/* This also makes it promiscuous again. */
	return rc == 0 ? rte_eth_dev_start(port->id) : rc;
}

bool
app_port_has_link(const struct app_port *port)
{
	struct rte_eth_link link = {0};
	int rc = rte_eth_link_get_nowait(port->id, &link);

	return rc == -ENOTSUP || (rc == 0 && link.link_status == RTE_ETH_LINK_UP);
}

int
app_port_await_link(const struct app_port *port, uint64_t patience_ns)
{
	return await(port, app_port_has_link, patience_ns);
}

/* When one end of a memif stops, the other loses its rings, even in the middle of a burst. */
static void
let_peer_finish(const struct app_port *port)
{
	uint64_t start = rte_rdtsc();

	while (app_port_has_link(port) && ns_since(start) < MEMIF_LINGER_NS)
		usleep(NAP_US);
}

void
app_port_close(struct app_port *port)
{
	if (!port->is_open)
		return;
	port->is_open = false;
	if (port->made_promiscuous)
		rte_eth_promiscuous_disable(port->id);
	if (port->is_memif)
		let_peer_finish(port);
	control(rte_eth_dev_stop, port);
	control(rte_eth_dev_close, port);
	/* Its socket stays with the interrupt thread, which would crash as EAL unmaps the heap. */
	if (port->is_memif && !port->is_memif_client)
		app_eal_keep_memory();
	rte_mempool_free(port->pool);
	port->pool = NULL;
}
