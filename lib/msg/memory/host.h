/* SPDX-License-Identifier: BSD-3-Clause */
/* What this host could ever allocate. */
#ifndef RDMSG_MSG_HOST_H
#define RDMSG_MSG_HOST_H

#include <stdbool.h>
#include <unistd.h>

/* The kernel would sooner kill a process than refuse this much. */
static inline bool
mem_exceeds_host(size_t length)
{
	return length / (size_t)getpagesize() > (size_t)sysconf(_SC_PHYS_PAGES);
}

#endif
