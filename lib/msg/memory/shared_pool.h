/* SPDX-License-Identifier: BSD-3-Clause */
/* Pools whose data buffers lie in a file that peers on this host can map. */
#ifndef RDMSG_MSG_SHARED_POOL_H
#define RDMSG_MSG_SHARED_POOL_H

#include <rte_mempool.h>

#include "path/device.h"

/* NULL unless rdmsg_pool_create_shared() made the pool. */
const struct rdmsg_share *shared_pool_memory(const struct rte_mempool *pool);

#endif
