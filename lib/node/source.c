/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Pauses the source nodes that feed a transmit node. rte_graph has no back-pressure, so a paused
 * source is left out of its graph's walk, by the lcore that walks it. The node itself is not
 * touched. One of our own receive nodes stays in the walk, since it must go on polling its link.
 */
#include "dpdk_compat.h"
#include "node/pair.h"
#include "util/error.h"

/* Several transmit nodes of a graph may share one. */
struct source {
	struct list node;
	struct rte_node *instance;
	bool is_rx_node;
	unsigned int users;
	unsigned int pauses; /* how many of those have paused it */
};

static struct list sources = {&sources, &sources};

static struct source *
source_get(struct rte_node *instance)
{
	struct source *source;

	LIST_EACH(source, &sources) {
		if (source->instance == instance) {
			source->users++;
			return source;
		}
	}
	source = malloc(sizeof(*source));
	if (source == NULL)
		return NULL;
	*source = (struct source){.instance = instance, .users = 1};
	list_append(&sources, &source->node);
	return source;
}

/* Marks, by id, every node with a path to one that is marked. */
static void
mark_upstream(const struct rte_graph *graph, bool *marked)
{
	struct rte_node *node;
	rte_graph_off_t offset;
	rte_node_t count;
	bool grew;

	do {
		grew = false;
		rte_graph_foreach_node(count, offset, graph, node) {
			for (rte_edge_t edge = 0; edge < node->nb_edges && !marked[node->id];
			     edge++)
				if (marked[node->nodes[edge]->id])
					marked[node->id] = grew = true;
		}
	} while (grew);
}

static bool
reaches_a_port(const struct pair *pair, const struct rte_graph *graph, bool *marked)
{
	struct rte_node *node;
	rte_graph_off_t offset;
	rte_node_t count;

	rte_graph_foreach_node(count, offset, graph, node)
		marked[node->id] = strcmp(node->parent, "ethdev_tx") == 0;
	mark_upstream(graph, marked);
	return marked[pair->rx_id];
}

/* Two ends that each paused their own receive node could wait for each other for ever. */
static bool
collect(struct pair *pair, const struct rte_graph *graph, bool *feeds)
{
	feeds[pair->tx_id] = true;
	mark_upstream(graph, feeds);
	for (unsigned int i = 0; i < COMPAT_GRAPH_SOURCE_COUNT(graph); i++) {
		struct rte_node *instance = COMPAT_GRAPH_SOURCE(graph, i);
		struct source *source;

		if (!feeds[instance->id] || instance->id == pair->rx_id)
			continue;
		source = source_get(instance);
		if (source == NULL)
			return false;
		source->is_rx_node = strcmp(instance->parent, RX_NODE) == 0;
		pair->sources[pair->source_count++] = source;
	}
	return true;
}

int
sources_find(struct pair *pair, const struct rte_graph *graph)
{
	/* Since DPDK 25.07 that is the highest id, and not the count. */
	bool *feeds = calloc(rte_node_max_count() + 1, sizeof(*feeds));
	bool found;

	sources_release(pair); /* of a graph whose creation failed */
	pair->sources = calloc(graph->nb_nodes, sizeof(struct source *));
	found = feeds != NULL && pair->sources != NULL && collect(pair, graph, feeds);
	pair->pads = found && reaches_a_port(pair, graph, feeds);
	free(feeds);
	if (found)
		return 0;
	sources_release(pair);
	return rdmsg_fail(ENOMEM, "There is no memory for a transmit node: free some.");
}

/* The walk covers the first sources of the list, so the one that comes or goes moves to its end. */
static void
set_walked(struct rte_node *instance, bool walked)
{
	struct rte_graph *graph = RTE_PTR_SUB(instance, instance->off);
	unsigned int count = COMPAT_GRAPH_SOURCE_COUNT(graph);
	unsigned int last = walked ? count : count - 1, at = 0;

	while (COMPAT_GRAPH_SOURCE(graph, at) != instance)
		at++;
	RTE_SWAP(COMPAT_GRAPH_SOURCE_OFFSET(graph, at), COMPAT_GRAPH_SOURCE_OFFSET(graph, last));
	COMPAT_GRAPH_SET_SOURCE_COUNT(graph, walked ? count + 1 : count - 1);
}

void
sources_pause(struct pair *pair, bool paused)
{
	if (pair->sources_paused == paused)
		return;
	pair->sources_paused = paused;
	for (unsigned int i = 0; i < pair->source_count; i++) {
		struct source *source = pair->sources[i];
		bool changes = paused ? source->pauses++ == 0 : --source->pauses == 0;

		if (!changes)
			continue;
		if (source->is_rx_node)
			node_pair(source->instance)->paused_as_source = paused;
		else
			set_walked(source->instance, !paused);
	}
}

void
sources_release(struct pair *pair)
{
	sources_pause(pair, false);
	for (unsigned int i = 0; i < pair->source_count; i++) {
		struct source *source = pair->sources[i];

		if (--source->users == 0) {
			list_remove(&source->node);
			free(source);
		}
	}
	free(pair->sources);
	pair->sources = NULL;
	pair->source_count = 0;
}
