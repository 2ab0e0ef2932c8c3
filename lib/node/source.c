/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Rests the source nodes that feed a transmit node. rte_graph has no back-pressure, so a resting
 * source gets a function that takes nothing. That changes one graph's own instance of the node,
 * from the lcore that walks it.
 */
#include "dpdk_compat.h"
#include "node/pair.h"
#include "util/error.h"

/* Several transmit nodes of a graph may share one. */
struct source {
	struct list node;
	struct rte_node *instance;
	rte_node_process_t process;
	unsigned int users;
	unsigned int rests;
};

static struct list sources = {&sources, &sources};

static uint16_t
take_nothing(struct rte_graph *graph __rte_unused, struct rte_node *node __rte_unused,
	     void **objs __rte_unused, uint16_t n __rte_unused)
{
	return 0;
}

static struct source *
source_get(struct rte_node *instance)
{
	struct source *source;

	LIST_EACH(source, &sources) {
		if (source->instance == instance) {
			source->process = instance->process; /* a failed graph may have left it */
			source->users++;
			return source;
		}
	}
	source = malloc(sizeof(*source));
	if (source == NULL)
		return NULL;
	*source = (struct source){.instance = instance, .process = instance->process, .users = 1};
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

/* Two ends that each rested their own receive node could wait for each other for ever. */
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
		pair->sources[pair->source_count++] = source;
	}
	return true;
}

int
sources_find(struct pair *pair, const struct rte_graph *graph)
{
	bool *feeds = calloc(rte_node_max_count(), sizeof(*feeds));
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

void
sources_rest(struct pair *pair, bool resting)
{
	if (pair->resting == resting)
		return;
	pair->resting = resting;
	for (unsigned int i = 0; i < pair->source_count; i++) {
		struct source *source = pair->sources[i];

		source->rests += resting ? 1 : -1;
		if (source->rests == 0)
			source->instance->process = source->process;
		else if (source->process == rx_process)
			source->instance->process = rx_poll_only;
		else
			source->instance->process = take_nothing;
	}
}

void
sources_release(struct pair *pair)
{
	sources_rest(pair, false);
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
