/* SPDX-License-Identifier: BSD-3-Clause */
/* What the cases of the seven founding faults share. Each case's name starts with its fault's. */
#ifndef TEST_SIM_FOUNDING_H
#define TEST_SIM_FOUNDING_H

#include "sim/kinds.h"

/* A node under the fault driver, with a connection to harm and one that must not notice. */
struct scene {
	struct test_node *node;
	struct rdmsg_dev *dev;
	const char *address;
	struct pair victim, bystander; /* `b` is the node's end */
};

/* The keys are the node's alone. */
struct scene scene_open(const char *keys);

void set_faults(const struct test_node *node, const char *options);

#endif
