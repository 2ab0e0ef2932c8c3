/* SPDX-License-Identifier: BSD-3-Clause */
/* Mbuf pools for tests. All kinds fail the test rather than return NULL. */
#ifndef TEST_KIT_POOL_H
#define TEST_KIT_POOL_H

#include <rte_mbuf.h>

struct rte_mempool *test_pool_create(unsigned int count, unsigned int cache, uint16_t data_room);

/*
 * A pool for one thread that is quick to make and shows misuse at once: a second free fails the
 * test, a freed mbuf's data is spoiled, and it is the next to be handed out.
 */
struct rte_mempool *test_strict_pool_create(unsigned int count, uint16_t data_room);

/* From rdmsg_pool_create_shared(). */
struct rte_mempool *test_shared_pool_create(unsigned int count, uint16_t data_room);

/* Its buffers are external and pinned, in two areas apart. Free *memory after the pool. */
struct rte_mempool *test_pinned_pool_create(unsigned int count, unsigned int cache,
					    uint16_t data_room, void **memory);

#endif
