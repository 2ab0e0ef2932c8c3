/* SPDX-License-Identifier: BSD-3-Clause */
/* Mbuf pools: in EAL's memory if the user configured that, and otherwise mapped to measure. */
#ifndef RDMSG_APP_POOL_H
#define RDMSG_APP_POOL_H

#include <rdmsg.h>

/*
 * Makes a pool that never runs dry when it is used as planned, for rte_mempool_free() to free.
 * `pools` is how many the app makes in all, so that too large a run is refused before it starts.
 */
int app_pool_create(const struct rdmsg *engine, const struct rdmsg_pool_plan *plan,
		    unsigned int pools, struct rte_mempool **pool);

#endif
