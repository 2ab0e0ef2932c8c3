/* SPDX-License-Identifier: BSD-3-Clause */
/* Exponential back-off. */
#ifndef RDMSG_UTIL_BACKOFF_H
#define RDMSG_UTIL_BACKOFF_H

#include <stdint.h>

#include <rte_common.h>

/* Twice the last wait, within the bounds. A last wait of 0 starts over. */
static inline uint64_t
backoff_next(uint64_t last_ns, uint64_t min_ns, uint64_t max_ns)
{
	uint64_t next_ns = RTE_MAX(2 * last_ns, min_ns);

	return RTE_MIN(next_ns, max_ns);
}

#endif
