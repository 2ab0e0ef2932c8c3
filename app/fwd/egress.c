/* SPDX-License-Identifier: BSD-3-Clause */
/* The nodes around ethdev_tx: one keeps from it what would harm a port, one gets what it left. */
#include <errno.h>
#include <stdio.h>

#include <rte_ethdev.h>
#include <rte_graph_worker.h>

#include "common/process.h"
#include "fwd/egress.h"

/* A burst leaves a 100 Mb/s port well within this. */
#define PATIENCE_MS 100

static struct egress *
egress_of(const struct rte_node *node)
{
	struct egress *egress;

	memcpy(&egress, node->ctx, sizeof(struct egress *));
	return egress;
}

static void
drop(_Atomic uint64_t *counter, struct rte_mbuf **frames, uint16_t n)
{
	rte_pktmbuf_free_bulk(frames, n);
	atomic_fetch_add_explicit(counter, n, memory_order_relaxed);
}

static bool
make_fit(const struct app_port *port, struct rte_mbuf *frame)
{
	return frame->pkt_len >= RTE_ETHER_HDR_LEN && frame->pkt_len <= port->longest_frame &&
	       (port->sends_chains || rte_pktmbuf_linearize(frame) == 0);
}

static uint16_t
check(struct rte_graph *graph, struct rte_node *node, void **objs, uint16_t n)
{
	struct egress *egress = egress_of(node);
	uint16_t kept = 0;

	for (uint16_t i = 0; i < n; i++) {
		struct rte_mbuf *frame = objs[i];

		if (make_fit(egress->port, frame))
			objs[kept++] = frame;
		else
			drop(&egress->dropped_unfit, &frame, 1);
	}
	egress->passed += kept;
	node->idx = kept;
	if (kept > 0)
		rte_node_next_stream_move(graph, node, 0);
	return n;
}

static uint16_t
insist(const struct egress *egress, struct rte_mbuf **frames, uint16_t n)
{
	uint64_t deadline = rte_rdtsc() + rte_get_tsc_hz() * PATIENCE_MS / MS_PER_S;
	uint16_t sent = 0;

	while (sent < n && rte_rdtsc() < deadline)
		sent += rte_eth_tx_burst(egress->port->id, egress->queue, frames + sent, n - sent);
	return sent;
}

static uint16_t
take_unsent(__rte_unused struct rte_graph *graph, struct rte_node *node, void **objs, uint16_t n)
{
	struct egress *egress = egress_of(node);
	struct rte_mbuf **frames = (struct rte_mbuf **)objs;
	uint64_t taken = egress->passed - egress->dropped_full - n;
	uint16_t sent = 0;

	/* A port that has stopped costs one wait, and not one for each burst. */
	if (egress->holds && (egress->dropped_full == 0 || taken != egress->taken_when_stuck)) {
		atomic_fetch_add_explicit(&egress->waits, 1, memory_order_relaxed);
		sent = insist(egress, frames, n);
	}
	if (sent < n) {
		egress->taken_when_stuck = taken + sent;
		drop(&egress->dropped_full, frames + sent, n - sent);
	}
	return n;
}

static struct rte_node_register check_node = {.name = "fwd_check", .process = check};
static struct rte_node_register unsent_node = {.name = "fwd_unsent", .process = take_unsent};

RTE_NODE_REGISTER(check_node)
RTE_NODE_REGISTER(unsent_node)

static void
name_node(const char *parent, uint16_t port, char name[RTE_NODE_NAMESIZE])
{
	snprintf(name, RTE_NODE_NAMESIZE, "%.32s-%u", parent, port);
}

static bool
join(const char *from, const char *to)
{
	return rte_node_edge_update(rte_node_from_name(from), 0, &to, 1) == 1;
}

int
egress_create(uint16_t port, char entry[RTE_NODE_NAMESIZE])
{
	char suffix[8], transmit[RTE_NODE_NAMESIZE], unsent[RTE_NODE_NAMESIZE];

	snprintf(suffix, sizeof(suffix), "%u", port);
	name_node(check_node.name, port, entry);
	name_node("ethdev_tx", port, transmit);
	name_node(unsent_node.name, port, unsent);
	if (rte_node_is_invalid(rte_node_clone(check_node.id, suffix)) ||
	    rte_node_is_invalid(rte_node_clone(unsent_node.id, suffix)) || !join(entry, transmit) ||
	    !join(transmit, unsent))
		return rdmsg_fail(ENOMEM, "There is no memory for the nodes of port %u: free some.",
				  port);
	return 0;
}

void
egress_bind(struct egress *egress, const char *graph)
{
	const char *parents[] = {check_node.name, unsent_node.name};
	char name[RTE_NODE_NAMESIZE];

	for (unsigned int i = 0; i < RTE_DIM(parents); i++) {
		name_node(parents[i], egress->port->id, name);
		memcpy(rte_graph_node_get_by_name(graph, name)->ctx, &egress,
		       sizeof(struct egress *));
	}
}
