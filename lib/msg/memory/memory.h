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

/*
 * Fails with EINVAL unless the piece's memory is this engine's, with EFAULT unless the piece lies
 * within it, and with EROFS if it is to be written and is read-only.
 */
int mem_check_piece(const struct rdmsg *engine, const struct rdmsg_iov *piece, bool written);

#endif
