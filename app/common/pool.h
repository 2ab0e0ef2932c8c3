/* SPDX-License-Identifier: BSD-3-Clause */
/* Pools and areas: in EAL's memory if the user or a port calls for that, or else from mmap(). */
#ifndef RDMSG_APP_POOL_H
#define RDMSG_APP_POOL_H

#include <rdmsg.h>

/*
 * Makes a pool that never runs dry when it is used as planned, for rte_mempool_free() to free.
 * `pools` is how many the app makes in all, so that too large a run is refused before it starts.
 */
int app_pool_create(const struct rdmsg *engine, const struct rdmsg_pool_plan *plan,
		    unsigned int pools, struct rte_mempool **pool);

/* The same, from rdmsg_pool_create_shared(). If that fails it says so, and makes a private one. */
int app_pool_create_shared(const struct rdmsg *engine, const struct rdmsg_pool_plan *plan,
			   unsigned int pools, struct rte_mempool **pool);

/*
 * Gives zeroed memory to one of `workers` alike, or fails. `pooled` is the bytes of that worker's
 * pools, which come out of the same allowance.
 */
int app_area_alloc(size_t bytes, size_t pooled, unsigned int workers, void **area);
void app_area_free(void *area, size_t bytes);

#endif
