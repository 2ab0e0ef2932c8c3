/* SPDX-License-Identifier: BSD-3-Clause */
/* The nodes in real graphs, between DPDK's ethdev_rx and ethdev_tx on net_ring ports. */
#include <rte_bus.h>
#include <rte_ethdev.h>
#include <rte_graph_worker.h>
#include <rte_node_eth_api.h>
#include <rte_version.h>

#include "engine/pkt/rig.h"
#include "kit/ethernet/ring_port.h"
#include "node/rdmsg_node.h"

#define SIDES 2

/* A port, whose wires are rings, and the graph that bridges it to a link. */
static struct side {
	const char *name;
	const char *source, *sink, *rx_node;
	struct ring_port port;
	struct rte_graph *graph;
	struct end *end;
	bool halted; /* its graph is not walked */
	uint64_t sent, got;
} sides[SIDES] = {
	{"left", "ethdev_rx-0-0", "ethdev_tx-0", "rdmsg_rx-left"},
	{"right", "ethdev_rx-1-0", "ethdev_tx-1", "rdmsg_rx-right"},
};
static struct side *const left = &sides[0], *const right = &sides[1];

/* ethdev_tx sends on the queue that has its graph's id. */
static void
make_ports_once(void)
{
	struct rte_node_ethdev_config configs[SIDES];

	if (left->port.queues != 0)
		return;
	for (uint16_t port = 0; port < SIDES; port++) {
		struct side *side = &sides[port];

		side->port.queues = SIDES;
		ring_port_create(&side->port, side->name, nic_pool);
		assert_int_equal(side->port.id, port);
		assert_int_equal(rte_eth_dev_start(port), 0);
		configs[port] = (struct rte_node_ethdev_config){port, 1, SIDES};
	}
	assert_int_equal(rte_node_eth_config(configs, SIDES, SIDES), 0);
}

static void
walk_graphs(void)
{
	for (struct side *side = sides; side < sides + SIDES; side++) {
		void *pkt;

		if (side->graph == NULL)
			continue;
		if (!side->halted)
			rte_graph_walk(side->graph);
		for (; rte_ring_dequeue(side->port.tx[side->graph->id], &pkt) == 0; side->got++) {
			packet_check(pkt);
			rte_pktmbuf_free(pkt);
		}
	}
}

static struct rte_graph *
create_graph(const char *name, const char *first, const char *second)
{
	const char *patterns[] = {first, second};
	struct rte_graph_param param = {
		.socket_id = SOCKET_ID_ANY,
		.nb_node_patterns = second != NULL ? 2 : 1,
		.node_patterns = patterns,
	};

	return rte_graph_create(name, &param) != RTE_GRAPH_ID_INVALID ? rte_graph_lookup(name)
								      : NULL;
}

static void
attach(struct side *side, struct end *end, const char *next)
{
	make_ports_once();
	rig_extra_step = walk_graphs;
	end->frozen = true; /* the graph polls it */
	side->end = end;
	side->halted = false;
	side->sent = side->got = 0;
	assert_int_equal(rdmsg_node_attach(side->name, end->link, next), 0);
	assert_int_equal(rdmsg_node_feed(side->name, side->source), 0);
}

static void
bridge(struct side *side, struct end *end)
{
	attach(side, end, side->sink);
	side->graph = create_graph(side->name, side->source, side->rx_node);
	assert_non_null(side->graph);
}

static void
unbridge(struct side *side)
{
	assert_int_equal(rte_graph_destroy(rte_graph_from_name(side->name)), 0);
	side->graph = NULL;
	assert_int_equal(rdmsg_node_detach(side->name), 0);
	ring_port_empty(&side->port);
}

/* Each side has its own half of the flows. Returns how many packets the wire had room for. */
static unsigned int
fill_wire(struct side *side)
{
	unsigned int room = rte_ring_free_count(side->port.rx[0]);

	for (unsigned int i = 0; i < room; i++, side->sent++) {
		unsigned int flow = side->sent * SIDES % FLOWS + (side - sides);

		rte_ring_enqueue(side->port.rx[0],
				 packet_make(flow, side->sent % 50 ? 64 : 5000, 2048));
	}
	return room;
}

static void
bridge_both(const char *options)
{
	bridge(left, end_listening(0, options));
	bridge(right, end_dialling(0, options));
	wait_until_up(left->end, right->end);
}

CASE(two_graphs_that_both_hold_lose_nothing)
{
	bridge_both("slow=hold");
	RUN_UNTIL(fill_wire(left) + fill_wire(right) > 0 && left->got > 10000 &&
		  right->got > 10000);
	assert_true(rdmsg_node_held("left") + rdmsg_node_held("right") <= 2 * RTE_GRAPH_BURST_SIZE);
	RUN_UNTIL(left->got == right->sent && right->got == left->sent);
	unbridge(right);
	unbridge(left);
}

CASE(hold_pauses_the_port_and_not_the_reverse_direction)
{
	struct end *peer = end_listening(0, NULL);

	bridge(left, end_dialling(0, NULL));
	peer->stalled = true;
	wait_until_up(left->end, peer);
	for (unsigned int i = 0; i < 200; i++, rig_step())
		fill_wire(left);
	assert_in_range(left->sent, RING_PORT_DEPTH, 2 * RING_PORT_DEPTH);
	assert_in_range(rdmsg_node_held("left"), 1, RTE_GRAPH_BURST_SIZE);
	for (unsigned int i = 0; i < 500; i++) {
		struct rte_mbuf *pkt = packet_make(1, 64, 64);

		RUN_UNTIL(rdmsg_pkt_tx_burst(peer->link, &pkt, 1) == 1);
	}
	RUN_UNTIL(left->got == 500);

	/* What the node keeps is still sent, and what the port has stays there. */
	fill_wire(left);
	assert_int_equal(rdmsg_node_finish("left"), 0);
	peer->stalled = false;
	RUN_UNTIL(counter(left->end->link, "disconnects") == 1);
	assert_true(rte_ring_full(left->port.rx[0]));
	assert_int_equal(peer->taken, left->sent - rte_ring_count(left->port.rx[0]));
	unbridge(left);
}

static unsigned int counted_turns;
static rte_node_process_t port_process;

static uint16_t
counting_process(struct rte_graph *graph, struct rte_node *node, void **objs, uint16_t n)
{
	counted_turns++;
	return port_process(graph, node, objs, n);
}

/* Nodes pick their function as they start or run, and tracers wrap it. */
CASE(a_source_keeps_the_function_that_its_owner_gave_it)
{
	struct end *peer = end_listening(0, NULL);
	struct rte_node *port;
	unsigned int turns;

	bridge(left, end_dialling(0, NULL));
	port = rte_graph_node_get_by_name(left->name, left->source);
	port_process = port->process;
	port->process = counting_process;
	peer->stalled = true;
	wait_until_up(left->end, peer);
	for (unsigned int i = 0; i < 200; i++, rig_step())
		fill_wire(left);
	assert_true(port->process == counting_process);
	turns = counted_turns;
	rig_step();
	assert_int_equal(counted_turns, turns);

	peer->stalled = false;
	RUN_UNTIL(peer->taken == left->sent);
	assert_true(port->process == counting_process);
	assert_true(counted_turns > turns);
	unbridge(left);
}

CASE(a_runt_is_padded_on_its_way_to_a_port)
{
	static const uint8_t padded[60] = {0xab};
	struct end *peer = end_listening(0, NULL);
	struct rte_mbuf *pkt = rte_pktmbuf_alloc(nic_pool);

	memcpy(rte_pktmbuf_append(pkt, 18), padded, 18);
	bridge(left, end_dialling(0, NULL));
	RUN_UNTIL(rdmsg_pkt_tx_burst(peer->link, &pkt, 1) == 1);
	rig_extra_step = NULL;
	RUN_UNTIL((rte_graph_walk(left->graph),
		   rte_ring_dequeue(left->port.tx[0], (void **)&pkt) == 0));
	assert_int_equal(pkt->pkt_len, sizeof(padded));
	assert_memory_equal(rte_pktmbuf_mtod(pkt, void *), padded, sizeof(padded));
	rte_pktmbuf_free(pkt);
	unbridge(left);
}

/* The linker lets the ring ports pretend to be this NIC. */
static const struct nic {
	uint32_t longest;
	uint16_t segments; /* 0 without MULTI_SEGS */
} * nic;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names. */
__typeof__(rte_bus_name) __wrap_rte_bus_name;
__typeof__(rte_eth_dev_info_get) __wrap_rte_eth_dev_info_get, __real_rte_eth_dev_info_get;
__typeof__(rte_eth_dev_conf_get) __wrap_rte_eth_dev_conf_get;
__typeof__(rte_node_max_count) __wrap_rte_node_max_count, __real_rte_node_max_count;

const char *
__wrap_rte_bus_name(const struct rte_bus *bus __rte_unused)
{
	return nic != NULL ? "pci" : "vdev";
}

int
__wrap_rte_eth_dev_info_get(uint16_t port, struct rte_eth_dev_info *info)
{
	int rc = __real_rte_eth_dev_info_get(port, info);

	info->max_rx_pktlen = nic != NULL ? nic->longest : RTE_ETHER_MAX_LEN;
	info->tx_desc_lim.nb_mtu_seg_max = nic != NULL ? nic->segments : 1;
	return rc;
}

int
__wrap_rte_eth_dev_conf_get(uint16_t port __rte_unused, struct rte_eth_conf *conf)
{
	bool chains = nic != NULL && nic->segments > 0;

	*conf = (struct rte_eth_conf){.txmode.offloads = chains * RTE_ETH_TX_OFFLOAD_MULTI_SEGS};
	return 0;
}

/* As in DPDK 25.11, for ASan to judge. */
rte_node_t
__wrap_rte_node_max_count(void)
{
	return __real_rte_node_max_count() - (RTE_VERSION < RTE_VERSION_NUM(25, 7, 0, 0));
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void
passes_up_to(const struct nic *port, uint32_t passed, uint32_t dropped)
{
	const uint32_t lengths[] = {passed, dropped, passed};
	struct end *peer = end_listening(0, NULL);

	losses_allowed = true;
	attach(left, end_dialling(0, NULL), left->sink);
	nic = port;
	left->graph = create_graph(left->name, left->source, left->rx_node);
	nic = NULL;
	for (unsigned int i = 0; i < RTE_DIM(lengths); i++) {
		struct rte_mbuf *pkt = packet_make(0, lengths[i], 2000);

		RUN_UNTIL(rdmsg_pkt_tx_burst(peer->link, &pkt, 1) == 1);
	}
	RUN_UNTIL(counter(left->end->link, "rx_packets") == RTE_DIM(lengths));
	assert_int_equal(counter(left->end->link, "rx_dropped"), port != NULL);
	assert_int_equal(left->got, RTE_DIM(lengths) - (port != NULL));
	unbridge(left);
}

CASE_CALL(a_nic_gets_no_frame_that_is_too_long, passes_up_to(&(struct nic){9728, 8}, 9728, 9729))
CASE_CALL(a_nic_gets_no_chain_that_is_too_long, passes_up_to(&(struct nic){9728, 2}, 3000, 9000))
CASE_CALL(a_nic_gets_no_chain_unless_it_asked, passes_up_to(&(struct nic){9728, 0}, 1500, 3000))
CASE_CALL(a_virtual_port_gets_more_than_it_reports, passes_up_to(NULL, 1500, 12000))

CASE(a_paused_pair_holds_its_peer_back)
{
	struct end *peer = end_listening(0, NULL);
	struct feed feed = {0};
	unsigned int sent = 0;

	bridge(left, end_dialling(0, NULL));
	assert_int_equal(rdmsg_node_pause("left", true), 0);
	wait_until_up(left->end, peer);
	for (unsigned int i = 0; i < 200; i++, rig_step())
		sent += feed_offer(&feed, peer->link, 10);
	assert_true(sent > 0 && feed.count > 0);
	assert_int_equal(left->got, 0);
	assert_int_equal(rdmsg_node_pause("left", false), 0);
	RUN_UNTIL((sent += feed_offer(&feed, peer->link, 0)) == left->got && feed.count == 0);
	assert_fails(rdmsg_node_pause("nobody", true), ENOENT, "nobody");
	unbridge(left);
}

CASE(drop_keeps_the_port_moving)
{
	losses_allowed = true;
	bridge_both("slow=drop");
	right->halted = true;
	RUN_UNTIL(fill_wire(left) > 0 && left->sent > 2 * NIC_MBUFS);
	RUN_UNTIL(rte_ring_empty(left->port.rx[0]));
	assert_int_equal(rdmsg_node_held("left"), 0);
	assert_in_range(rte_mempool_in_use_count(nic_pool), 0, TX_CAP);
	right->halted = false;
	RUN_UNTIL(right->got + counter(left->end->link, "tx_dropped_slow") == left->sent);
	unbridge(right);
	unbridge(left);
}

CASE(a_graph_that_echoes_keeps_a_bounded_backlog)
{
	struct end *peer = end_listening(0, NULL), *echo = end_dialling(0, NULL);

	attach(left, echo, "rdmsg_tx-left");
	left->graph = create_graph("left", left->rx_node, NULL);
	peer->stalled = true;
	send_all(peer->link, 2 * RDMSG_NODE_HELD_MAX);
	RUN_UNTIL(counter(echo->link, "rx_packets") == packets_made);
	assert_in_range(rdmsg_node_held("left"), RDMSG_NODE_HELD_MAX - TX_CAP, RDMSG_NODE_HELD_MAX);
	unbridge(left);
	assert_int_equal(counter(echo->link, "tx_offered"), packets_made);
}

CASE(a_relay_holds_the_link_that_feeds_it)
{
	struct end *sink = end_listening(1, NULL), *source = end_dialling(0, "redial=10ms");
	struct feed feed = {0};

	attach(right, end_dialling(1, NULL), "pkt_drop");
	attach(left, end_listening(0, NULL), "rdmsg_tx-right");
	left->graph = create_graph("left", left->rx_node, right->rx_node);
	sink->stalled = true;
	RUN_UNTIL(rdmsg_pkt_conns(source->link) == 1);
	for (unsigned int i = 0; i < 500; i++, rig_step())
		feed_offer(&feed, source->link, 100);
	assert_in_range(packets_made, 100, 1024);
	sink->stalled = false;
	RUN_UNTIL(feed_offer(&feed, source->link, 0) == 0 && sink->taken == packets_made);
	unbridge(left);
	assert_int_equal(rdmsg_node_detach("right"), 0);
}

CASE(misuse_is_explained)
{
	struct end *end = end_listening(0, NULL);

	assert_fails(rdmsg_node_attach("", end->link, "pkt_drop"), EINVAL, "name");
	assert_fails(rdmsg_node_attach("left", end->link, "nowhere"), ENOENT, "nowhere");
	assert_fails(rdmsg_node_feed("left", "pkt_drop"), ENOENT, "rdmsg_node_attach");
	attach(left, end, "pkt_drop");
	assert_fails(rdmsg_node_attach("again", end->link, "pkt_drop"), EEXIST, "left");
	assert_null(create_graph("left", left->source, NULL));
	assert_sentence("rdmsg_rx-left");
	assert_null(create_graph("left", left->rx_node, "rdmsg_rx"));
	assert_non_null(create_graph("left", left->source, left->rx_node));
	assert_null(create_graph("other", left->rx_node, NULL));
	assert_sentence("already");
	assert_fails(rdmsg_node_detach("left"), EBUSY, "destroy");
	unbridge(left);
}
