/* SPDX-License-Identifier: BSD-3-Clause */
/* The node fwd_tx, which gives a port what it can send, and keeps what it cannot take yet. */
#ifndef RDMSG_FWD_EGRESS_H
#define RDMSG_FWD_EGRESS_H

#include <rte_graph.h>

#include <rdmsg_pkt.h>

#include "fwd/capture.h"

#define EGRESS_NODE "fwd_tx"

/* For counters that telemetry reads, which are plain integers. */
#define READ(counter) __atomic_load_n(&(counter), __ATOMIC_RELAXED)
#define WRITE(counter, value) __atomic_store_n(&(counter), value, __ATOMIC_RELAXED)

/* One Tx queue. Only its graph writes here. */
struct egress {
	const struct app_port *port;
	struct rdmsg_pkt *link;
	const char *pair;
	struct capture *capture; /* or NULL */
	uint16_t queue;
	bool holds; /* it waits for a full queue */
	bool port_in_reset; /* so it must not be touched */
	bool stuck; /* a wait was in vain, and the port has taken nothing since */
	uint64_t frames; /* that it was given */
	uint64_t deadline; /* of a wait; this and the next are in cycles */
	uint64_t next_kick;

	/* Other threads read these. */
	uint64_t waits;
	uint64_t dropped_full;
	uint64_t dropped_unfit;

	uint16_t kept_count;
	struct rte_mbuf *kept[RTE_GRAPH_BURST_SIZE];
};

/* The longest frame that it sends. */
uint32_t egress_longest(const struct egress *egress);

/* After each walk, while it keeps frames: offers them again. */
void egress_retry(struct egress *egress);

/* Between walks. Gives an idle bond its turn, in which it sends its LACPDUs. */
void egress_tend(struct egress *egress);

/* Drops and counts what it keeps. */
void egress_abandon(struct egress *egress);

#endif
