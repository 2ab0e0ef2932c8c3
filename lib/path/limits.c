/* SPDX-License-Identifier: BSD-3-Clause */
/* Which limit gives way when a pool or a device is too small. */
#include <rte_common.h>

#include "path/limits.h"

/* A lower limit on messages would lose packets, where small windows only slow them. */
#define LONGEST_PACKET (128 * 1024)

static uint32_t
less_an_eighth(uint32_t value)
{
	return value - (value + 7) / 8;
}

bool
limits_shrink(struct limits *limits, unsigned int parts)
{
	uint32_t floors = limits->min_window > 1 ? (limits->min_window - 1) * limits->max_conns : 0;
	uint32_t message = parts & LIMITS_MESSAGES ? limits->max_fragments - 1 : 0;
	uint32_t sends = parts & LIMITS_SENDS ? limits->send_budget : 0;
	uint32_t largest = RTE_MAX(floors, sends);

	largest = RTE_MAX(largest, limits->rx_budget);
	if (largest > 0 &&
	    (uint64_t)less_an_eighth(limits->max_fragments) * limits->rx_buffer_size <
		    LONGEST_PACKET)
		message = 0;
	largest = RTE_MAX(largest, message);
	if (largest == 0)
		return false;
	if (largest == message)
		limits->max_fragments = less_an_eighth(limits->max_fragments);
	else if (largest == limits->rx_budget)
		limits->rx_budget = less_an_eighth(limits->rx_budget);
	else if (largest == sends)
		limits->send_budget = less_an_eighth(limits->send_budget);
	else
		limits->min_window--;
	return true;
}
