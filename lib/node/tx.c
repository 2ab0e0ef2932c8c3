/* SPDX-License-Identifier: BSD-3-Clause */
/* The transmit node: sends on its link, and keeps in order what the link does not take. */
#include "node/pair.h"

static void
set_held_count(struct pair *pair, unsigned int count)
{
	__atomic_store_n(&pair->held_count, count, __ATOMIC_RELAXED);
}

static void
hold(struct pair *pair, struct rte_mbuf **pkts, unsigned int n)
{
	unsigned int fit = RTE_MIN(n, RDMSG_NODE_HELD_MAX - pair->held_count);

	if (pair->held_first + pair->held_count + fit > RDMSG_NODE_HELD_MAX) {
		memmove(pair->held, pair->held + pair->held_first,
			pair->held_count * sizeof(struct rte_mbuf *));
		pair->held_first = 0;
	}
	memcpy(pair->held + pair->held_first + pair->held_count, pkts,
	       fit * sizeof(struct rte_mbuf *));
	set_held_count(pair, pair->held_count + fit);
	rdmsg_pkt_drop(pair->link, pkts + fit, n - fit);
	sources_pause(pair, true);
}

void
tx_flush(struct pair *pair)
{
	unsigned int sent =
		rdmsg_pkt_tx_burst(pair->link, pair->held + pair->held_first, pair->held_count);

	pair->held_first += sent;
	set_held_count(pair, pair->held_count - sent);
	if (pair->held_count > 0)
		return;
	pair->held_first = 0;
	if (!pair->finishing) {
		sources_pause(pair, false);
	} else if (!pair->finished) {
		pair->finished = true;
		rdmsg_pkt_finish(pair->link);
	}
}

void
tx_drop_held(struct pair *pair)
{
	rdmsg_pkt_drop(pair->link, pair->held + pair->held_first, pair->held_count);
	pair->held_first = 0;
	set_held_count(pair, 0);
}

static uint16_t
tx_process(struct rte_graph *graph __rte_unused, struct rte_node *node, void **objs, uint16_t n)
{
	struct rte_mbuf **pkts = (struct rte_mbuf **)objs;
	struct pair *pair = node_pair(node);
	uint16_t sent = pair->held_count == 0 ? rdmsg_pkt_tx_burst(pair->link, pkts, n) : 0;

	if (unlikely(sent < n))
		hold(pair, pkts + sent, n - sent);
	return n;
}

static struct rte_node_register tx_node = {
	.name = TX_NODE,
	.process = tx_process,
	.init = pair_node_init,
	.fini = pair_node_fini,
};

RTE_NODE_REGISTER(tx_node)
