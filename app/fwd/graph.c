/* SPDX-License-Identifier: BSD-3-Clause */
/* Wires DPDK's port nodes to the lanes' nodes, in a graph for each worker. */
#include <errno.h>
#include <stdio.h>

#include <rte_errno.h>
#include <rte_graph_worker.h>
#include <rte_node_eth_api.h>

#include <rdmsg_node.h>

#include "common/eal.h"
#include "common/process.h"
#include "fwd/graph.h"

#define MAX_SOURCES (RTE_MAX_ETHPORTS * (1 + RTE_MAX_QUEUES_PER_PORT))

static int
fail_graph(int error)
{
	return rdmsg_fail(EIO, "A graph cannot be built (%s): %s, or use fewer workers.",
			  rte_strerror(error), app_eal_memory_remedy());
}

static void
name_receiver(const struct app_port *port, unsigned int queue, char name[RTE_NODE_NAMESIZE])
{
	snprintf(name, RTE_NODE_NAMESIZE, "ethdev_rx-%u-%u", port->id, queue);
}

/* Some ports insist on more queues than there are workers, which then have several. */
static int
wire_port(struct bridge *bridge, unsigned int index)
{
	const struct app_port *port = &bridge->ports[index];
	unsigned int workers = bridge->settings->workers;
	struct rte_node_ethdev_config config = {
		.port_id = port->id,
		.num_rx_queues = port->queues,
		.num_tx_queues = port->queues,
	};
	char name[RTE_NODE_NAMESIZE];
	int rc = rte_node_eth_config(&config, 1, workers);

	rc = rc < 0 ? fail_graph(-rc) : egress_create(port->id, name);
	if (rc < 0)
		return rc;
	for (unsigned int worker = 0; rc == 0 && worker < workers; worker++) {
		struct lane *lane = &bridge->lanes[bridge_lane_index(bridge, worker, index)];

		snprintf(lane->pair, sizeof(lane->pair), "%u-%hu", port->id, (uint16_t)worker);
		rc = rdmsg_node_attach(lane->pair, lane->link, name);
		lane->attached = rc == 0;
		for (unsigned int queue = worker; rc == 0 && queue < port->queues;
		     queue += workers) {
			char source[RTE_NODE_NAMESIZE];

			name_receiver(port, queue, source);
			rc = rdmsg_node_feed(lane->pair, source);
		}
	}
	return rc < 0 ? app_fail_library(-rc) : 0;
}

/* Edges bring in the other nodes. Returns how many names it wrote. */
static unsigned int
name_sources(const struct bridge *bridge, unsigned int worker, char (*names)[RTE_NODE_NAMESIZE])
{
	unsigned int count = 0;

	for (unsigned int i = 0; i < bridge->port_count; i++) {
		const struct app_port *port = &bridge->ports[i];

		snprintf(names[count++], RTE_NODE_NAMESIZE, RDMSG_NODE_RX_PREFIX "%s",
			 bridge->lanes[bridge_lane_index(bridge, worker, i)].pair);
		for (unsigned int queue = worker; queue < port->queues;
		     queue += bridge->settings->workers)
			name_receiver(port, queue, names[count++]);
	}
	return count;
}

/* ethdev_tx sends on the queue that has its graph's id, so they are made in the workers' order. */
static int
create_graph(struct bridge *bridge, unsigned int worker)
{
	static char sources[MAX_SOURCES][RTE_NODE_NAMESIZE];
	static const char *patterns[MAX_SOURCES];
	struct rte_graph_param param = {
		.socket_id = SOCKET_ID_ANY,
		.nb_node_patterns = name_sources(bridge, worker, sources),
		.node_patterns = patterns,
	};
	char name[RTE_GRAPH_NAMESIZE];

	for (unsigned int i = 0; i < param.nb_node_patterns; i++)
		patterns[i] = sources[i];
	snprintf(name, sizeof(name), "fwd-%u", worker);
	if (rte_graph_is_invalid(rte_graph_create(name, &param)))
		return fail_graph(rte_errno);
	bridge->graphs[worker] = rte_graph_lookup(name);
	for (unsigned int i = 0; i < bridge->port_count; i++)
		egress_bind(&bridge->lanes[bridge_lane_index(bridge, worker, i)].egress, name);
	return 0;
}

int
graphs_create(struct bridge *bridge)
{
	int rc = 0;

	for (unsigned int i = 0; rc == 0 && i < bridge->port_count; i++)
		rc = wire_port(bridge, i);
	for (unsigned int worker = 0; rc == 0 && worker < bridge->settings->workers; worker++)
		rc = create_graph(bridge, worker);
	return rc;
}

void
graphs_destroy(struct bridge *bridge)
{
	/* rte_graph counts its ids down, whichever one goes. */
	for (unsigned int worker = bridge->settings->workers; worker-- > 0;)
		if (bridge->graphs[worker] != NULL)
			rte_graph_destroy(bridge->graphs[worker]->id);
	for (unsigned int i = 0; i < bridge_lane_count(bridge); i++)
		if (bridge->lanes[i].attached)
			rdmsg_node_detach(bridge->lanes[i].pair);
}
