/* SPDX-License-Identifier: BSD-3-Clause */
/* The application's own memory. Its handle is its place in the engine's table of regions. */
#ifndef RDMSG_MSG_MEMORY_H
#define RDMSG_MSG_MEMORY_H

#include "msg/core/engine.h"

static inline struct region *
mem_region(struct rdmsg_mem *mem)
{
	return (struct region *)mem;
}

/* Fails with EFAULT unless the range lies within the memory. */
int mem_check_range(struct rdmsg_mem *mem, const void *addr, size_t length);

#endif
