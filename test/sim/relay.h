/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A flow: a client's messages pass some proxies to an echo server, and return the same way. The
 * proxies and the server follow the guide: on EAGAIN they pause the connection that feeds them.
 * The client takes every reply at once, so a flow has no cycle and must always complete.
 */
#ifndef TEST_SIM_RELAY_H
#define TEST_SIM_RELAY_H

#include "kit/scenario.h"

#define FLOW_MAX_LEGS 3
#define FLOW_MAX_MESSAGES 24

struct flow {
	struct pair legs[FLOW_MAX_LEGS]; /* each one's `b` is on the node of the next one's `a` */
	unsigned int leg_count;
	uint32_t lengths[FLOW_MAX_MESSAGES];
	unsigned int count;
	enum test_shape shape;
	uint64_t think_ns; /* the server spends this on each message, with its connection paused */

	uint64_t answers; /* that the server has ready */
	uint64_t next_answer_ns; /* 0 unless it is thinking */
};

/* Does the part of this node, after its step, or with NULL that of all. Every leg must be open. */
void flow_step(struct flow *flow, const struct test_node *node);

bool flow_is_complete(const struct flow *flow);

#endif
