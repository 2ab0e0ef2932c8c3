/* SPDX-License-Identifier: BSD-3-Clause */
/* What the soak's supervisor and the processes that it starts share, in memory. */
#ifndef TEST_SYSTEM_SOAK_SOAK_H
#define TEST_SYSTEM_SOAK_SOAK_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "util/option.h"

#define SOAK_TIMEOUT_MS 1000

/*
 * Every member listens, and dials the others. The first few last for the whole run: the server,
 * and clients that each keep one connection to it throughout. The rest are victims.
 */
#define SERVER 0
#define LASTING 3
#define MEMBERS 6

enum figure {
	FIGURE_RSS,
	FIGURE_HEAP,
	FIGURE_MAPPINGS,
	FIGURE_DESCRIPTORS,
	FIGURE_MBUFS,
	FIGURES,
};

struct member {
	_Atomic uint64_t figures[FIGURES];
	_Atomic uint64_t peaks[FIGURES];
	_Atomic unsigned int rested; /* the latest rest in which the figures were taken */
	_Atomic unsigned int connections;
	_Atomic uint64_t polled_ns; /* when it last polled */
	_Atomic uint64_t stalled_ns; /* when its latest long gap between two polls ended */
};

struct board {
	pid_t supervisor;
	/* While it is not 0, members close all but the lasting connections, and send nothing. */
	_Atomic unsigned int rest;
	_Atomic bool quit;
	struct member members[MEMBERS];
	/* As the lasting members saw them. */
	_Atomic uint64_t messages, bytes, finished, disconnected, timed_out;
};

/* Runs until told to quit, and then audits itself. Aborts if anything is wrong. */
void member_run(struct board *shared, unsigned int index, uint64_t seed);

#endif
