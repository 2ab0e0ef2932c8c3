/* SPDX-License-Identifier: BSD-3-Clause */
/* Private memory that shares no cache line with another thread's. */
#ifndef RDMSG_UTIL_APART_H
#define RDMSG_UTIL_APART_H

#include <stdlib.h>
#include <string.h>

#include <rte_common.h>

/* Processors fetch lines in pairs. */
#define RDMSG_APART 128

/* Like malloc(). */
static inline void *
rdmsg_malloc_apart(size_t size)
{
	return aligned_alloc(RDMSG_APART, RTE_ALIGN_CEIL(size, RDMSG_APART));
}

/* Like calloc(). */
static inline void *
rdmsg_calloc_apart(size_t count, size_t size)
{
	void *memory = rdmsg_malloc_apart(count * size);

	return memory == NULL ? NULL : memset(memory, 0, count * size);
}

#endif
