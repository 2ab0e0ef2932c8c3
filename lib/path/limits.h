/* SPDX-License-Identifier: BSD-3-Clause */
/* A worker's limits: the engine's options, cut down to what the device and the pools can hold. */
#ifndef RDMSG_PATH_LIMITS_H
#define RDMSG_PATH_LIMITS_H

#include <stdbool.h>
#include <stdint.h>

/* A transport sets to 0 what it has no use for. */
struct limits {
	uint32_t max_conns;
	uint32_t buffer_size; /* payload bytes that an mbuf of either pool holds */
	uint32_t rx_buffer_size; /* the same, of the receive pool alone */
	uint32_t max_fragments; /* the receive mbufs of a longest message */
	uint32_t max_message;
	uint32_t window;
	uint32_t min_window;
	uint32_t rx_budget;
	uint32_t send_queue;
	uint32_t send_budget;
	uint32_t op_budget;
	uint32_t tx_cap;
	uint32_t copy_budget; /* with copy=always, the Tx mbufs that the worker may hold */
	uint32_t coalesce;
	uint32_t rx_pool_claim; /* the mbufs that all of this takes from the receive pool */
	uint32_t moving_mbufs; /* the room for large messages that are moving */
	uint64_t drain_timeout_ns;
	bool copy_always;
	bool srq;
};

/* How many of this size hold so many bytes. An empty message takes one too. */
static inline uint32_t
pieces_of(uint32_t length, uint32_t size)
{
	return (length - (length > 0)) / size + 1;
}

/* What is planned for large messages that are moving: a longest one, or several short ones. */
static inline uint32_t
limits_large_mbufs(const struct limits *limits)
{
	return limits->max_fragments > limits->rx_budget / 2 ? limits->max_fragments
							     : limits->rx_budget / 2;
}

enum limits_part {
	LIMITS_WINDOWS = 0, /* always */
	LIMITS_MESSAGES = 1 << 0,
	LIMITS_SENDS = 1 << 1,
};

/* Takes a step off the largest of these parts. Returns false if none can shrink. */
bool limits_shrink(struct limits *limits, unsigned int parts);

#endif
