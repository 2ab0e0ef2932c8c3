/* SPDX-License-Identifier: BSD-3-Clause */
/* The node fwd_rx, which reads a port's queues for one lane. */
#ifndef RDMSG_FWD_INGRESS_H
#define RDMSG_FWD_INGRESS_H

#include <rte_graph.h>

#include <rdmsg_pkt.h>

#include "fwd/capture.h"

#define INGRESS_NODE "fwd_rx"

struct rx_queue {
	uint16_t id;
	struct capture *capture; /* or NULL */
};

/* Only its graph writes here. */
struct ingress {
	const struct app_port *port;
	struct rdmsg_pkt *link;
	const char *pair;
	struct rte_node *next; /* the pair's transmit node */
	uint64_t frames; /* that it has read */
	bool port_in_reset; /* so it must not be touched */
	bool has_run; /* since the last look */
	uint64_t ran_at; /* in cycles */
	unsigned int turn;
	unsigned int queue_count;
	struct rx_queue *queues;
};

/* Takes every `step`th queue from `first`: some ports insist on more than there are workers. */
int ingress_open(struct ingress *ingress, uint16_t first, unsigned int step);
void ingress_close(struct ingress *ingress);

/* Between walks. Reads a bond that is being held back, which would otherwise lose its partner. */
void ingress_tend(struct ingress *ingress, struct rte_graph *graph, bool finishing);

#endif
