/* SPDX-License-Identifier: BSD-3-Clause */
/* What the examples share: their limits and pool, stopping, and giving up with a sentence. */
#ifndef EXAMPLE_H
#define EXAMPLE_H

#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include <rte_eal.h>
#include <rte_errno.h>

#include <rdmsg.h>

#define MAX_CONNS 16
#define MAX_MESSAGE 1024
#define BURST 32
#define CACHE_SIZE 64

static volatile sig_atomic_t stopping;

static inline void
stop(int signal_number __rte_unused)
{
	stopping = 1;
}

static inline void
check(bool succeeded)
{
	if (!succeeded) {
		fprintf(stderr, "%s\n", rdmsg_last_error());
		exit(EXIT_FAILURE);
	}
}

static inline struct rdmsg *
open_engine(const char *device)
{
	struct rdmsg *engine;
	char spec[256];

	snprintf(spec, sizeof(spec), "%s,max_conns=%d,max_message=%d", device, MAX_CONNS,
		 MAX_MESSAGE);
	engine = rdmsg_open(spec);
	check(engine != NULL);
	return engine;
}

static inline struct rte_mempool *
create_pool(const struct rdmsg *engine, uint32_t max_message)
{
	struct rdmsg_pool_plan plan = {
		.size = sizeof(plan),
		.workers = 1,
		.tx_conns = MAX_CONNS, /* messages are sent from this pool too */
		.held = BURST,
		.cache_size = CACHE_SIZE,
		.max_message = max_message,
		.stalled_conns = MAX_CONNS, /* any of them may be paused */
	};
	int needed = rdmsg_mbufs_needed(engine, &plan);
	struct rte_mempool *pool;

	check(needed > 0);
	pool = rte_pktmbuf_pool_create("example", needed, CACHE_SIZE, 0, RTE_MBUF_DEFAULT_BUF_SIZE,
				       SOCKET_ID_ANY);
	if (pool == NULL)
		rte_exit(EXIT_FAILURE, "There is no memory for %d mbufs: raise -m.\n", needed);
	return pool;
}

#endif
