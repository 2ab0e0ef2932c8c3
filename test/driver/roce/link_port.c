/* SPDX-License-Identifier: BSD-3-Clause */
/* Taking a port and sharing it. The linker lets a ring port pretend to filter and to steer. */
#include <rte_flow.h>
#include <rte_malloc.h>

#include "driver/roce/link_rig.h"
#include "kit/node.h"

struct rule {
	bool in_use, is_arp, has_vlan;
	rte_be32_t ip;
	uint16_t udp_port, queue;
};

static struct rule rules[2];
static unsigned int rule_limit;
static uint64_t tx_offloads;

static struct {
	const char *driver; /* NULL for a port with no filter */
	int offloads, error;
	uint16_t vlan;
} filter;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names. */
__typeof__(rte_flow_create) __wrap_rte_flow_create, __real_rte_flow_create;
__typeof__(rte_flow_destroy) __wrap_rte_flow_destroy;
__typeof__(rte_eth_dev_conf_get) __wrap_rte_eth_dev_conf_get, __real_rte_eth_dev_conf_get;
__typeof__(rte_eth_dev_info_get) __wrap_rte_eth_dev_info_get, __real_rte_eth_dev_info_get;
__typeof__(rte_eth_dev_get_vlan_offload) __wrap_rte_eth_dev_get_vlan_offload;
__typeof__(rte_eth_dev_set_vlan_offload) __wrap_rte_eth_dev_set_vlan_offload;
__typeof__(rte_eth_dev_vlan_filter) __wrap_rte_eth_dev_vlan_filter;

/* It takes what Intel's NICs do: whole fields of the common headers, and one queue. */
struct rte_flow *
__wrap_rte_flow_create(uint16_t port, const struct rte_flow_attr *attributes,
		       const struct rte_flow_item pattern[], const struct rte_flow_action actions[],
		       struct rte_flow_error *error)
{
	struct rule *rule = rules;

	while (rule < rules + rule_limit && rule->in_use)
		rule++;
	if (rule == rules + rule_limit)
		return __real_rte_flow_create(port, attributes, pattern, actions, error);
	assert_true(attributes->ingress && actions[0].type == RTE_FLOW_ACTION_TYPE_QUEUE);
	*rule = (struct rule){true};
	rule->queue = ((const struct rte_flow_action_queue *)actions[0].conf)->index;
	for (const struct rte_flow_item *at = pattern; at->type != RTE_FLOW_ITEM_TYPE_END; at++) {
		if (at->type == RTE_FLOW_ITEM_TYPE_VLAN) {
			rule->has_vlan = true;
		} else if (at->type == RTE_FLOW_ITEM_TYPE_ARP_ETH_IPV4) {
			rule->is_arp = true;
			rule->ip = ((const struct rte_flow_item_arp_eth_ipv4 *)at->spec)->tpa;
		} else if (at->type == RTE_FLOW_ITEM_TYPE_IPV4) {
			rule->ip = ((const struct rte_flow_item_ipv4 *)at->spec)->hdr.dst_addr;
		} else if (at->type == RTE_FLOW_ITEM_TYPE_UDP) {
			rule->udp_port = ((const struct rte_flow_item_udp *)at->spec)->hdr.dst_port;
		} else if (at->type > RTE_FLOW_ITEM_TYPE_VOID &&
			   at->type != RTE_FLOW_ITEM_TYPE_ETH) {
			rule->in_use = false;
			return __real_rte_flow_create(port, attributes, pattern, actions, error);
		}
	}
	return (struct rte_flow *)rule;
}

int
__wrap_rte_flow_destroy(uint16_t port __rte_unused, struct rte_flow *flow,
			struct rte_flow_error *error __rte_unused)
{
	((struct rule *)flow)->in_use = false;
	return 0;
}

int
__wrap_rte_eth_dev_conf_get(uint16_t port, struct rte_eth_conf *conf)
{
	int rc = __real_rte_eth_dev_conf_get(port, conf);

	conf->txmode.offloads |= tx_offloads;
	conf->intr_conf.rxq = rig.has_interrupts;
	return rc;
}

int
__wrap_rte_eth_dev_info_get(uint16_t port, struct rte_eth_dev_info *info)
{
	int rc = __real_rte_eth_dev_info_get(port, info);

	if (filter.driver != NULL) {
		info->driver_name = filter.driver;
		info->rx_offload_capa |= RTE_ETH_RX_OFFLOAD_VLAN_FILTER;
	}
	return rc;
}

int
__wrap_rte_eth_dev_get_vlan_offload(uint16_t port __rte_unused)
{
	return filter.offloads;
}

int
__wrap_rte_eth_dev_set_vlan_offload(uint16_t port __rte_unused, int offloads)
{
	filter.offloads = offloads;
	return 0;
}

int
__wrap_rte_eth_dev_vlan_filter(uint16_t port __rte_unused, uint16_t vlan, int on)
{
	assert_true(on && (filter.offloads & RTE_ETH_VLAN_FILTER_OFFLOAD));
	filter.vlan = vlan;
	return filter.error;
}
/* NOLINTEND(bugprone-reserved-identifier) */

/* As a port with these rules would; what matches none goes to `otherwise`. */
static unsigned int
steered_queue(const struct frame *frame, unsigned int otherwise)
{
	for (const struct rule *rule = rules; rule < rules + RTE_DIM(rules); rule++)
		if (rule->in_use && !rule->is_arp && rule->ip == frame->headers.ip.destination &&
		    rule->udp_port == frame->headers.destination_port)
			return rule->queue;
	return otherwise;
}

static void
open_steering(const char *keys, unsigned int wires, unsigned int limit)
{
	rule_limit = limit;
	rig_open(keys, wires);
	rule_limit = 0;
}

CASE(packets_are_steered_away_from_the_queues_of_others)
{
	const char *const keys[] = {"queue=1,queues=2", "queue=1,queues=1,workers=2"};

	for (unsigned int i = 0; i < RTE_DIM(keys); i++) {
		open_steering(keys[i], 2, 2);
		for (unsigned int wire = 0; wire < 2; wire++) {
			struct frame frame = make_roce(ROCE_SEND_ONLY, QP_OF(wire), 0);

			arrive(steered_queue(&frame, 3), frame);
			assert_int_equal(rig_poll(0) + rig_poll(1), 1);
		}
		rig_close();
		assert_false(rules[0].in_use || rules[1].in_use);
	}
	/* RSS spreads better than one rule would. */
	open_steering("", 1, 2);
	assert_false(rules[0].in_use);
}

CASE(arp_is_steered_to_a_later_queue_and_nothing_for_an_application)
{
	open_steering("queue=3,vlan=5", 1, 2);
	assert_true(rules[0].has_vlan && rules[1].has_vlan && rules[1].is_arp);
	assert_true(rules[1].ip == OWN_IP && rules[1].queue == 3);
	rig_close();
	open_steering("rx=app", 1, 2);
	assert_false(rules[0].in_use);
}

CASE(a_port_that_could_offload_the_ip_checksum_is_not_asked_to)
{
	struct frame frame;

	tx_offloads = RTE_ETH_TX_OFFLOAD_IPV4_CKSUM;
	rig_open("", 1);
	tx_offloads = 0;
	assert_true(send_to(0, PEER_IP, 9, 0));
	rig_poll(0);
	frame = take_sent(0);
	assert_int_equal(frame.ol_flags, 0);
	assert_int_equal(ip_header_sum(&frame.headers.ip), UINT16_MAX);
}

CASE(the_vlan_joins_a_filter_that_is_in_force)
{
	const int strips = RTE_ETH_VLAN_STRIP_OFFLOAD;
	const int filters = strips | RTE_ETH_VLAN_FILTER_OFFLOAD;
	const struct {
		const char *driver, *keys;
		int before, after;
		uint16_t vlan;
	} rows[] = {
		{"net_ixgbe", "vlan=5", filters, filters, 5},
		{"net_ixgbe", "vlan=5", strips, strips, 0},
		{"net_virtio", "vlan=5", strips, filters, 5},
		{"net_virtio", "", strips, strips, 0},
	};

	for (unsigned int i = 0; i < RTE_DIM(rows); i++) {
		filter = (__typeof__(filter)){rows[i].driver, rows[i].before};
		rig_open(rows[i].keys, 1);
		rig_close();
		assert_int_equal(filter.offloads, rows[i].after);
		assert_int_equal(filter.vlan, rows[i].vlan);
	}
	filter = (__typeof__(filter)){"net_iavf", filters, -EPERM};
	assert_fails(rig_try_open("roce,ip=198.18.0.1/24,vlan=5"), EIO, "VLAN 5");
	filter = (__typeof__(filter)){0};
}

CASE(wrong_addresses_are_explained)
{
	assert_fails(rig_try_open("roce"), EINVAL, "ip=198.18.0.1/24");
	assert_fails(rig_try_open("roce,ip=host/24"), EINVAL, "not an IPv4 address");
	assert_fails(rig_try_open("roce,ip=198.18.0.7"), EINVAL, "198.18.0.7/24");
	assert_fails(rig_try_open("roce,ip=198.18.0.7/33"), EINVAL, "prefix length");
	assert_fails(rig_try_open("roce,ip=198.18.0.7/"), EINVAL, "prefix length");
	assert_fails(rig_try_open("roce,ip=198.18.0.0/24"), EINVAL, "one host");
	assert_fails(rig_try_open("roce,ip=224.0.0.1/24"), EINVAL, "one host");
	assert_fails(rig_try_open("roce,ip=198.18.0.7/24,gateway=x"), EINVAL, "gateway=x");
	assert_fails(rig_try_open("roce,ip=198.18.0.7/24,gateway=198.18.1.1"), EINVAL, "subnet");
	assert_int_equal(rig_try_open("roce,ip=198.18.0.0/31,port=net_ring_rig"), 0);
}

CASE(a_port_that_will_not_do_is_explained)
{
	assert_fails(rig_try_open("roce,ip=198.18.0.1/24,port=9"), ENODEV, "no DPDK port '9'");
	assert_fails(rig_try_open("roce,ip=198.18.0.1/24,port=65536"), ENODEV, "no DPDK port");
	assert_fails(rig_try_open("roce,ip=198.18.0.1/24,port=eth9"), ENODEV, "'eth9'");
	assert_fails(rig_try_open("roce,ip=198.18.0.1/24,queue=4"), EINVAL, "4 Rx and 4 Tx");
	assert_fails(rig_try_open("roce,ip=198.18.0.1/24,queue=2,queues=3"), EINVAL, "too few");
	assert_fails(rig_try_open("roce,ip=198.18.0.1/24,frames=64k"), ENOMEM, "frames=");
	assert_int_equal(rte_eth_dev_stop(rig.port.id), 0);
	assert_fails(rig_try_open("roce,ip=198.18.0.1/24"), ENETDOWN, "rte_eth_dev_start");
	assert_int_equal(rte_eth_dev_start(rig.port.id), 0);
	rig_open("", 1);
	assert_int_equal(rig.dev->mtu, 1024);
}

CASE(a_queue_has_one_engine_and_one_worker)
{
	struct roce_wire *wire;
	struct rdmsg *other;

	rig_open("queue=2,queues=1", 1);
	assert_fails(roce_wire_create(rig.dev, NULL, NULL, &wire), ENOSPC, "queues=");
	assert_not_made(rdmsg_open("roce,ip=198.18.0.3/24"), EBUSY, "Queue 2 of port 0");
	other = rdmsg_open("roce,ip=198.18.0.3/24,queues=2");
	assert_non_null(other);
	assert_int_equal(rdmsg_close(other), 0);
}

CASE(the_pool_outlives_a_device_only_while_the_port_has_frames)
{
	char name[RTE_MEMPOOL_NAMESIZE];
	struct rte_mempool *pool;

	rig_open("frames=70", 1);
	pool = rig.dev->link->pools[0];
	memcpy(name, pool->name, sizeof(name));
	assert_true(send_to(0, PEER_IP, 9, 0));
	rig_close();
	assert_ptr_equal(rte_mempool_lookup(name), pool);
	rig_open("frames=70", 1);
	assert_ptr_equal(rig.dev->link->pools[0], pool);
	rig_close();
	assert_null(rte_mempool_lookup(name));
}

/* Sends until the port has kept so many frames, or no more can be had. Frees none meanwhile. */
static unsigned int
keep_frames(unsigned int wanted)
{
	static struct rte_mbuf *kept[5000];
	unsigned int count = 0;

	for (unsigned int refusals = 0; count < wanted && refusals < 3;) {
		refusals = send_to(0, PEER_IP, 9, count) ? 0 : refusals + 1;
		rig_settle();
		count += rte_ring_dequeue_burst(rig.port.tx[0], (void **)kept + count,
						RTE_DIM(kept) - count, NULL);
	}
	/* One of the newest pool must still pass for the device's own. */
	if (count == wanted) {
		assert_true(send_to(0, OWN_IP, QP_OF(0), 0));
		assert_int_equal(rig_poll(0) + rig_poll(0), 1);
	}
	rte_pktmbuf_free_bulk(kept, count);
	return count;
}

CASE(a_port_may_keep_any_number_of_sent_frames)
{
	rig_open("queues=1", 1);
	assert_int_equal(keep_frames(5000), 5000);
	assert_int_equal(keep_frames(5000), 5000);
	assert_int_equal(rig.dev->link->pool_count, 4);
	assert_int_equal(rig_drops(), 0);
	rig_close();
	rig_open("queues=1,frames=100", 1);
	assert_int_equal(keep_frames(5000), 100);
}

CASE(a_queue_with_fast_free_gets_frames_of_one_pool)
{
	tx_offloads = RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE;
	rig_open("queues=1,mtu=256", 1);
	tx_offloads = 0;
	assert_int_equal(keep_frames(5000), 5000);
	assert_int_equal(rig.dev->link->pool_count, 1);
}

static uint16_t
count_burst(uint16_t port __rte_unused, uint16_t queue __rte_unused,
	    struct rte_mbuf **frames __rte_unused, uint16_t n, void *bursts)
{
	++*(unsigned int *)bursts;
	return n;
}

CASE(an_idle_bond_gets_a_tx_burst_every_100_ms_and_no_other_port_does)
{
	const char *const keys[] = {"", "rx=app", ""};
	unsigned int bursts;
	const struct rte_eth_rxtx_callback *callback =
		rte_eth_add_tx_callback(rig.port.id, 0, count_burst, &bursts);

	for (unsigned int i = 0; i < RTE_DIM(keys); i++) {
		bool is_bond = i < 2;

		filter.driver = is_bond ? "net_bonding" : NULL;
		rig_open(keys[i], 1);
		for (unsigned int period = 0; period < 10; period++) {
			bursts = 0;
			for (unsigned int poll = 0; poll < 25; poll++) {
				rig_advance(4 * RDMSG_MILLISECOND);
				rig_poll(0);
			}
			assert_in_range(bursts, is_bond ? 1 : 0, is_bond ? 3 : 0);
		}
		assert_int_equal(count_sent(0), 0);
		rig_close();
	}
	assert_int_equal(rte_eth_remove_tx_callback(rig.port.id, 0, callback), 0);
	rte_free((void *)(uintptr_t)callback);
}

CASE(an_application_keeps_what_is_not_the_engines)
{
	struct frame frames[8];
	struct rte_mbuf *mbufs[8], *given[8];
	const unsigned int kept[] = {1, 3, 5, 7};
	struct roce_route route;

	rig_open("rx=app", 2);
	assert_int_equal(roce_link_route(rig.dev, HOST(4), true, &route), -EAGAIN);
	frames[0] = frames[1] = make_roce(ROCE_SEND_ONLY, QP_OF(0), 100);
	frames[1].headers.destination_port = RTE_BE16(53);
	frames[2] = make_arp(ARP_REQUEST, PEER_IP, OWN_IP);
	frames[3] = make_arp(ARP_REQUEST, HOST(4), HOST(4));
	frames[4] = frames[5] = make_ping(64);
	frames[5].headers.ip.destination = HOST(3);
	frames[6] = frames[7] = make_roce(ROCE_SEND_ONLY, QP_OF(1), 100);
	frames[7].size = 20;
	for (unsigned int i = 0; i < 8; i++)
		given[i] = mbufs[i] = make_mbuf(&frames[i], 17);
	assert_int_equal(roce_wire_input(rig.lanes[0].wire, mbufs, 8), 4);
	for (unsigned int i = 0; i < 4; i++) {
		assert_ptr_equal(mbufs[i], given[kept[i]]);
		assert_int_equal(mbufs[i]->pkt_len, frames[kept[i]].size);
	}
	rte_pktmbuf_free_bulk(mbufs, 4);

	arrive(0, frames[0]);
	assert_int_equal(rig_poll(1), 1);
	assert_int_equal(rig_poll(0), 1);
	rig_settle();
	assert_true(COUNTED(0, ARP_REPLIES) == 1 && COUNTED(0, PING_REPLIES) == 1);
	assert_int_equal(roce_link_route(rig.dev, HOST(4), false, &route), 0);
	assert_int_equal(rte_ring_count(rig.port.rx[0]), 1);
}

CASE(the_public_call_reaches_roce_and_is_harmless_elsewhere)
{
	const char *const specs[] = {
		"roce,ip=198.18.0.1/24,queue=1,queues=1,rx=app",
		"roce,ip=198.18.0.1/24,queue=1,queues=1,rx=app,fault_seed=1",
		"shm",
		"shm,fault_seed=1",
	};

	rig_open("queues=1", 1);
	for (unsigned int i = 0; i < RTE_DIM(specs); i++) {
		struct test_node *node =
			test_node_open(&(struct test_node_conf){specs[i], .seed = 1});
		struct frame frame = make_ping(64);
		struct rte_mbuf *mbuf = make_mbuf(&frame, 2048);
		uint16_t left = rdmsg_port_input(node->worker, &mbuf, 1);

		assert_int_equal(left, i >= 2);
		rte_pktmbuf_free_bulk(&mbuf, left);
		test_node_step(node);
		test_node_step(node);
		if (left == 0)
			assert_int_equal(test_node_counter(node, "ping_replies"), 1);
		test_nodes_close(&node, 1);
		ring_port_empty(&rig.port);
	}
}
