/* SPDX-License-Identifier: BSD-3-Clause */
/* Reads a lane's queues in turn, from the port or from its capture files. */
#include <errno.h>
#include <stdlib.h>

#include <rte_ethdev.h>
#include <rte_graph_worker.h>

#include <rdmsg_node.h>

#include "common/process.h"
#include "fwd/ingress.h"

int
ingress_open(struct ingress *ingress, uint16_t first, unsigned int step)
{
	int rc = 0;

	ingress->queues = calloc(ingress->port->queues, sizeof(*ingress->queues));
	if (ingress->queues == NULL)
		return rdmsg_fail(ENOMEM, "There is no memory for a port's queues: free some.");
	for (unsigned int id = first; rc == 0 && id < ingress->port->queues; id += step) {
		struct rx_queue *queue = &ingress->queues[ingress->queue_count++];

		queue->id = id;
		rc = capture_open_reader(ingress->port, id, &queue->capture);
	}
	return rc;
}

void
ingress_close(struct ingress *ingress)
{
	for (unsigned int i = 0; i < ingress->queue_count; i++)
		capture_close(ingress->queues[i].capture);
	free(ingress->queues);
}

static uint16_t
read_next(struct ingress *ingress, struct rte_mbuf **frames)
{
	const struct rx_queue *queue = &ingress->queues[ingress->turn];
	uint16_t n = 0;

	if (queue->capture != NULL)
		n = capture_read(queue->capture, ingress->port, frames, RTE_GRAPH_BURST_SIZE);
	else if (likely(!ingress->port_in_reset))
		n = rte_eth_rx_burst(ingress->port->id, queue->id, frames, RTE_GRAPH_BURST_SIZE);
	if (++ingress->turn == ingress->queue_count)
		ingress->turn = 0;
	ingress->frames += n;
	return n;
}

static uint16_t
receive(struct rte_graph *graph, struct rte_node *node, __rte_unused void **objs, uint16_t n)
{
	struct ingress *ingress;

	memcpy(&ingress, node->ctx, sizeof(struct ingress *));
	ingress->has_run = true;
	n = read_next(ingress, (struct rte_mbuf **)node->objs);
	if (n > 0) {
		node->idx = n;
		rte_node_next_stream_move(graph, node, 0);
	}
	return n;
}

static struct rte_node_register rx_node = {
	.name = INGRESS_NODE,
	.flags = RTE_NODE_SOURCE_F,
	.process = receive,
};

RTE_NODE_REGISTER(rx_node)

/* LACPDUs queue among the frames, so those wait in the transmit node, as many as a ring holds. */
void
ingress_tend(struct ingress *ingress, struct rte_graph *graph, bool finishing)
{
	struct rte_mbuf *frames[RTE_GRAPH_BURST_SIZE];
	uint16_t n;

	if (!ingress->port->speaks_lacp)
		return;
	if (ingress->has_run)
		ingress->ran_at = rte_rdtsc();
	ingress->has_run = false;
	if (rte_rdtsc() - ingress->ran_at < rte_get_tsc_hz() * APP_PORT_LACP_MS / MS_PER_S)
		return;
	n = read_next(ingress, frames);
	if (n == 0)
		return;
	if (finishing || rdmsg_node_held(ingress->pair) >= ingress->port->ring_mbufs)
		rdmsg_pkt_drop(ingress->link, frames, n);
	else
		ingress->next->process(graph, ingress->next, (void **)frames, n);
}
