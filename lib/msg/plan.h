/* SPDX-License-Identifier: BSD-3-Clause */
/* A worker's limits: the options, cut down to what the device and the pools can hold. */
#ifndef RDMSG_MSG_PLAN_H
#define RDMSG_MSG_PLAN_H

#include "msg/engine.h"

/* Of a send queue: one for a control frame, one for the beacon. */
#define RESERVED_SENDS 2
/* Of a send queue: those that a connection has without a loan. A power of two. */
#define OWN_SLOTS 16
/* Receive buffers for control frames, in a QP's own receive queue. */
#define CONTROL_BUFFERS_PER_QP 4

struct limits {
	uint32_t max_conns;
	uint32_t buffer_size; /* payload bytes that an mbuf of either pool holds */
	uint32_t rx_buffer_size; /* the same, of the receive pool alone */
	uint32_t max_fragments; /* the receive mbufs of a longest message */
	uint32_t max_message;
	uint32_t window;
	uint32_t min_window;
	uint32_t rx_budget;
	uint32_t control_buffers; /* in all */
	uint32_t send_queue;
	uint32_t send_budget;
	uint32_t op_budget;
	uint32_t tx_cap;
	uint32_t copy_budget; /* with copy=always, the Tx mbufs that the worker may hold */
	uint32_t coalesce;
	uint32_t rx_pool_claim; /* the mbufs that all of this takes from the receive pool */
	bool copy_always;
	bool srq;
};

/* Twice the longest message, so that no single connection can hold up the others' grants. */
static inline uint32_t
limits_grant_budget(const struct limits *limits)
{
	return 2 * limits->max_fragments;
}

/* For short grants, while long ones hold the whole budget. */
static inline uint32_t
limits_grant_reserve(const struct limits *limits)
{
	return RTE_MIN(limits->window, limits->max_fragments) / 4;
}

/* So that a batch which has arrived can be unpacked while the pool is empty. */
static inline uint32_t
limits_unpack_reserve(const struct limits *limits)
{
	uint32_t window = RTE_MIN(limits->window, limits->min_window + limits->rx_budget);

	return RTE_MIN(window, (uint32_t)UINT8_MAX) - 1;
}

/* The most mbufs that are ever set aside. */
static inline uint32_t
limits_spares(const struct limits *limits)
{
	return limits_grant_budget(limits) + limits_grant_reserve(limits) +
	       limits_unpack_reserve(limits);
}

/* The most receives that are ever posted. */
static inline uint32_t
limits_receives(const struct limits *limits)
{
	return limits->control_buffers + limits->max_conns * limits->min_window + limits->rx_budget;
}

/* The most sends that are ever outstanding, and so can flush at once. */
static inline uint32_t
limits_sends(const struct limits *limits)
{
	return limits->send_budget + limits->max_conns * (1 + RESERVED_SENDS);
}

/* Full rings of send slots: as many as the budget can keep fuller than a connection's own. */
static inline uint32_t
limits_send_rings(const struct limits *limits)
{
	if (limits->send_queue <= OWN_SLOTS)
		return 0;
	return RTE_MIN(limits->max_conns, limits->send_budget / (OWN_SLOTS - RESERVED_SENDS));
}

/* `claimed` is what the engine's other workers count on of the receive pool. */
int plan_worker(const struct rdmsg *engine, const struct rdmsg_worker_conf *conf, uint32_t claimed,
		struct limits *limits);

#endif
