/* SPDX-License-Identifier: BSD-3-Clause */
/* A thread that resets a port which asks for it, as a VF does after its host's NIC had a reset. */
#ifndef RDMSG_FWD_RESET_H
#define RDMSG_FWD_RESET_H

#include <pthread.h>
#include <stdatomic.h>

#include <rte_ethdev.h>

struct bridge;
struct lane;

struct port_reset {
	atomic_bool due;
	atomic_uint phase; /* counts up, and is odd while lanes must keep off the port */
	atomic_uint failed_phase; /* the last in which a try failed */
	atomic_int error; /* of that try */
	uint64_t next_try; /* in cycles */
};

/* For a port that is configured, and not yet started. */
int reset_listen(uint16_t port, struct port_reset *reset);

/* It runs until bridge->stopping. */
int reset_start(struct bridge *bridge, pthread_t *thread);

/* Between walks. Keeps the lane off its port, or lets it back. */
void reset_acknowledge(struct lane *lane);

#endif
