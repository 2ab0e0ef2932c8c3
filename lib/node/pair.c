/* SPDX-License-Identifier: BSD-3-Clause */
/* Makes a link's pair of nodes, and lets it into one graph at a time. */
#include "node/pair.h"
#include "util/error.h"

#define NAME_MAX_LENGTH (RTE_NODE_NAMESIZE - sizeof(RDMSG_NODE_RX_PREFIX))

RTE_LOG_REGISTER(node_logtype, rdmsg.node, NOTICE);

static struct list pairs = {&pairs, &pairs};

static struct pair *
pair_named(const char *name)
{
	struct pair *pair;

	LIST_EACH(pair, &pairs)
		if (name != NULL && strcmp(pair->name, name) == 0)
			return pair;
	return NULL;
}

static int
fail_no_pair(const char *name)
{
	return rdmsg_fail(ENOENT,
			  "There is no pair of nodes '%.64s': call rdmsg_node_attach() first.",
			  name != NULL ? name : "");
}

static int
check_node_exists(const char *name)
{
	if (name != NULL && rte_node_from_name(name) != RTE_NODE_ID_INVALID)
		return 0;
	return rdmsg_fail(ENOENT,
			  "There is no node '%.64s': check the name, and for a port's node call "
			  "rte_node_eth_config() first.",
			  name != NULL ? name : "");
}

/* rte_graph cannot remove a node, so one that an earlier pair left is used again. */
static rte_node_t
clone_once(const char *parent, const char *name)
{
	char whole[RTE_NODE_NAMESIZE];
	rte_node_t id;

	snprintf(whole, sizeof(whole), "%s-%s", parent, name);
	id = rte_node_from_name(whole);
	return id != RTE_NODE_ID_INVALID ? id : rte_node_clone(rte_node_from_name(parent), name);
}

/* An update also ends the node's edges, so they are set from the first to the last. */
static int
point_edges(rte_node_t id, const char *next)
{
	rte_edge_t count = RTE_MAX(rte_node_edge_count(id), 1);

	for (rte_edge_t edge = 0; edge < count; edge++)
		if (rte_node_edge_update(id, edge, &next, 1) != 1)
			return rdmsg_fail(
				ENOMEM, "There is no memory for an edge to '%s': free some.", next);
	return 0;
}

static int
check_unused(const char *name, const struct rdmsg_pkt *link)
{
	struct pair *pair;

	if (link == NULL)
		return rdmsg_fail(EINVAL, "The link is NULL: create one with rdmsg_pkt_create().");
	if (name == NULL || name[0] == '\0' || strlen(name) > NAME_MAX_LENGTH)
		return rdmsg_fail(EINVAL, "A pair of nodes needs a name: give 1 to %zu characters.",
				  NAME_MAX_LENGTH);
	LIST_EACH(pair, &pairs)
		if (pair->link == link || strcmp(pair->name, name) == 0)
			return rdmsg_fail(
				EEXIST,
				"The pair of nodes '%s' has that name or link: use another, "
				"or detach it.",
				pair->name);
	return 0;
}

int
rdmsg_node_attach(const char *name, struct rdmsg_pkt *link, const char *next)
{
	rte_node_t rx_id, tx_id;
	struct pair *pair;
	int rc = check_unused(name, link);

	if (rc < 0)
		return rc;
	rx_id = clone_once(RX_NODE, name);
	tx_id = clone_once(TX_NODE, name);
	if (rx_id == RTE_NODE_ID_INVALID || tx_id == RTE_NODE_ID_INVALID)
		return rdmsg_fail(ENOMEM, "There is no memory for a node: free some.");
	rc = check_node_exists(next);
	if (rc == 0)
		rc = point_edges(rx_id, next);
	if (rc < 0)
		return rc;
	pair = calloc(1, sizeof(*pair));
	if (pair == NULL)
		return rdmsg_fail(ENOMEM, "There is no memory for a pair of nodes: free some.");
	pair->link = link;
	pair->rx_id = rx_id;
	pair->tx_id = tx_id;
	snprintf(pair->name, sizeof(pair->name), "%s", name);
	list_append(&pairs, &pair->node);
	return 0;
}

int
rdmsg_node_feed(const char *name, const char *source)
{
	struct pair *pair = pair_named(name);
	int rc = pair != NULL ? check_node_exists(source) : fail_no_pair(name);

	return rc < 0 ? rc
		      : point_edges(rte_node_from_name(source), rte_node_id_to_name(pair->tx_id));
}

int
rdmsg_node_finish(const char *name)
{
	struct pair *pair = pair_named(name);

	if (pair == NULL)
		return fail_no_pair(name);
	pair->finishing = true;
	sources_pause(pair, true);
	return 0;
}

int
rdmsg_node_pause(const char *name, bool paused)
{
	struct pair *pair = pair_named(name);

	if (pair == NULL)
		return fail_no_pair(name);
	pair->paused = paused;
	return 0;
}

unsigned int
rdmsg_node_held(const char *name)
{
	const struct pair *pair = pair_named(name);

	return pair != NULL ? __atomic_load_n(&pair->held_count, __ATOMIC_RELAXED) : 0;
}

/* When rte_graph_create() fails, it does not tell the nodes that it has initialised. */
static bool
is_in_a_graph(const struct pair *pair)
{
	return pair->graph[0] != '\0' && rte_graph_lookup(pair->graph) != NULL;
}

int
rdmsg_node_detach(const char *name)
{
	struct pair *pair = pair_named(name);

	if (pair == NULL)
		return fail_no_pair(name);
	if (is_in_a_graph(pair))
		return rdmsg_fail(EBUSY,
				  "The nodes '%s' are in the graph '%s': destroy that first.", name,
				  pair->graph);
	sources_release(pair);
	list_remove(&pair->node);
	free(pair);
	return 0;
}

static bool
graph_has(const struct rte_graph *graph, rte_node_t id)
{
	struct rte_node *node;
	rte_graph_off_t offset;
	rte_node_t count;

	rte_graph_foreach_node(count, offset, graph, node)
		if (node->id == id)
			return true;
	return false;
}

static struct pair *
pair_of(const struct rte_node *node)
{
	struct pair *pair;

	LIST_EACH(pair, &pairs)
		if (pair->rx_id == node->id || pair->tx_id == node->id)
			return pair;
	return NULL;
}

static int
enter(const struct rte_graph *graph, struct rte_node *node)
{
	struct pair *pair = pair_of(node);

	if (pair == NULL)
		return rdmsg_fail(
			ENOENT,
			"The node '%s' has no link: name in a graph's patterns only nodes "
			"that rdmsg_node_attach() made.",
			node->name);
	memcpy(node->ctx, &pair, sizeof(struct pair *));
	if (is_in_a_graph(pair) && strcmp(pair->graph, graph->name) != 0)
		return rdmsg_fail(EBUSY,
				  "The node '%s' is in the graph '%s' already: give each graph a "
				  "link and a pair of its own.",
				  node->name, pair->graph);
	if (!graph_has(graph, pair->rx_id))
		return rdmsg_fail(
			EINVAL,
			"The graph '%s' would never poll its link: add '" RDMSG_NODE_RX_PREFIX
			"%s' to its patterns.",
			graph->name, pair->name);
	if (node->id != pair->rx_id)
		return 0;
	snprintf(pair->graph, sizeof(pair->graph), "%s", graph->name);
	return sources_find(pair, graph);
}

/* rte_graph_create() keeps only an errno, so the sentence is logged too. */
int
pair_node_init(const struct rte_graph *graph, struct rte_node *node)
{
	int rc = enter(graph, node);

	if (rc < 0)
		RDMSG_LOG(node_logtype, ERR, "%s", rdmsg_last_error());
	return rc;
}

void
pair_node_fini(const struct rte_graph *graph, struct rte_node *node)
{
	struct pair *pair = pair_of(node);

	if (pair == NULL || strcmp(pair->graph, graph->name) != 0)
		return;
	tx_drop_held(pair);
	sources_release(pair);
	pair->finishing = pair->paused = false;
	pair->graph[0] = '\0';
}
