/* SPDX-License-Identifier: BSD-3-Clause */
/* What a group needs of the device, the pools and the heap. */
#ifndef RDMSG_RC_PLAN_H
#define RDMSG_RC_PLAN_H

#include "rc/rc.h"

#define CONTROL_BUFFERS_PER_SRQ 64

static inline uint32_t
plan_control_buffers(const struct limits *limits)
{
	uint32_t all = limits->max_conns * CONTROL_BUFFERS_PER_QP;

	return limits->srq ? RTE_MIN(all, (uint32_t)CONTROL_BUFFERS_PER_SRQ) : all;
}

/* So that a batch can be unpacked, and a fragment copied, while the pool is empty. */
static inline uint32_t
plan_reserve(const struct limits *limits)
{
	uint32_t window = RTE_MIN(limits->window, limits->min_window + limits->rx_budget);

	return RTE_MIN(window, (uint32_t)UINT8_MAX);
}

/* The most receives that are ever posted. An SRQ has room to overdraw the budget. */
static inline uint32_t
plan_receives(const struct limits *limits)
{
	return plan_control_buffers(limits) + limits->max_conns * limits->min_window +
	       (1 + limits->srq) * limits->rx_budget;
}

/* Full rings of send slots: as many as the budget can keep fuller than a path's own. */
static inline uint32_t
plan_send_rings(const struct limits *limits)
{
	if (limits->send_queue <= OWN_SLOTS)
		return 0;
	return RTE_MIN(limits->max_conns, limits->send_budget / (OWN_SLOTS - RESERVED_SENDS));
}

/* The most sends that are ever outstanding, and so can flush at once. */
uint32_t plan_sends(const struct limits *limits);

/* Places the group's arrays behind it, and returns the size of it all. With no base, only that. */
size_t plan_lay_out(struct rc_group *g, const struct limits *limits, char *base);

int rc_fit(const struct rdmsg_dev *dev, struct limits *limits);
struct path_footprint rc_footprint(const struct limits *limits);

#endif
