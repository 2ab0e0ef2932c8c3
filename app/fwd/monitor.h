/* SPDX-License-Identifier: BSD-3-Clause */
/* A thread that tells the user how things go, so that a blocked terminal never holds up frames. */
#ifndef RDMSG_FWD_MONITOR_H
#define RDMSG_FWD_MONITOR_H

#include <pthread.h>

#include "fwd/report.h"

struct monitor {
	struct bridge *bridge;
	pthread_t thread;
	uint64_t start_cycles;
	struct report report;
	/* As last told. */
	unsigned int conns[RTE_MAX_ETHPORTS];
	unsigned int reset_phases[RTE_MAX_ETHPORTS];
	unsigned int failed_phases[RTE_MAX_ETHPORTS];
};

/* It runs until bridge->stopping, which it sets itself if standard output fails. */
int monitor_start(struct monitor *monitor, struct bridge *bridge);

/* Waits for that. */
void monitor_join(struct monitor *monitor);

/* Prints the totals and the ledger, after monitor_join(). Fails if frames were wrongly lost. */
int monitor_conclude(struct monitor *monitor);

#endif
