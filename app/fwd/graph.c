/* SPDX-License-Identifier: BSD-3-Clause */
/* Wires each lane's nodes, in a graph for each worker. */
#include <errno.h>
#include <stdio.h>

#include <rte_errno.h>
#include <rte_graph_worker.h>

#include <rdmsg_node.h>

#include "common/eal.h"
#include "common/process.h"
#include "fwd/graph.h"

struct node_name {
	char text[RTE_NODE_NAMESIZE];
};

static struct node_name
name_node(const char *prefix, const struct lane *lane)
{
	struct node_name name;

	snprintf(name.text, sizeof(name.text), "%s%s", prefix, lane->pair);
	return name;
}

static int
fail_graph(int error)
{
	return rdmsg_fail(EIO, "A graph cannot be built (%s): %s, or use fewer workers.",
			  rte_strerror(error), app_eal_memory_remedy());
}

static int
wire_lane(struct lane *lane)
{
	int rc;

	if (rte_node_is_invalid(rte_node_clone(rte_node_from_name(INGRESS_NODE), lane->pair)) ||
	    rte_node_is_invalid(rte_node_clone(rte_node_from_name(EGRESS_NODE), lane->pair)))
		return fail_graph(ENOMEM);
	rc = rdmsg_node_attach(lane->pair, lane->link, name_node(EGRESS_NODE "-", lane).text);
	lane->attached = rc == 0;
	if (rc == 0)
		rc = rdmsg_node_feed(lane->pair, name_node(INGRESS_NODE "-", lane).text);
	return rc < 0 ? app_fail_library(-rc) : 0;
}

static struct rte_node *
find_node(const char *graph, const char *prefix, const struct lane *lane)
{
	return rte_graph_node_get_by_name(graph, name_node(prefix, lane).text);
}

static void
bind_lane(struct lane *lane, const char *graph)
{
	void *ingress = &lane->ingress, *egress = &lane->egress;

	memcpy(find_node(graph, INGRESS_NODE "-", lane)->ctx, &ingress, sizeof(ingress));
	memcpy(find_node(graph, EGRESS_NODE "-", lane)->ctx, &egress, sizeof(egress));
	lane->ingress.next = find_node(graph, RDMSG_NODE_TX_PREFIX, lane);
}

static int
create_graph(struct bridge *bridge, unsigned int worker)
{
	struct lane *lanes = &bridge->lanes[bridge_lane_index(bridge, worker, 0)];
	char name[RTE_GRAPH_NAMESIZE], nodes[RTE_NODE_NAMESIZE];
	const char *pattern = nodes;
	struct rte_graph_param param = {
		.socket_id = SOCKET_ID_ANY,
		.nb_node_patterns = 1,
		.node_patterns = &pattern,
	};

	/* The sources, which are named PARENT-PORT-WORKER. Edges bring in the other nodes. */
	snprintf(nodes, sizeof(nodes), "*_rx-*-%u", worker);
	snprintf(name, sizeof(name), "fwd-%u", worker);
	if (rte_graph_is_invalid(rte_graph_create(name, &param)))
		return fail_graph(rte_errno);
	bridge->graphs[worker] = rte_graph_lookup(name);
	for (unsigned int i = 0; i < bridge->port_count; i++)
		bind_lane(&lanes[i], name);
	return 0;
}

int
graphs_create(struct bridge *bridge)
{
	int rc = 0;

	for (unsigned int i = 0; rc == 0 && i < bridge_lane_count(bridge); i++)
		rc = wire_lane(&bridge->lanes[i]);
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
