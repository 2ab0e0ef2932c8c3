/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What passes between a worker and the control thread: plain values, through a ring each way.
 *
 * `slot` is the index of a cm_slot: the control thread's end of one connection. A worker's first
 * max_conns slots are for its dials, and the control thread hands out the rest to requests. Only
 * RELEASE frees one.
 */
#ifndef RDMSG_MSG_MAILBOX_H
#define RDMSG_MSG_MAILBOX_H

#include <rte_ring.h>

#include "path/context.h"
#include "path/wire.h"

#define MAX_PROBES_ANSWERED 8 /* by one worker at once */

enum cm_cmd_type {
	CM_CMD_RESOLVE,
	CM_CMD_CONNECT,
	CM_CMD_ACCEPT,
	CM_CMD_ESTABLISH,
	CM_CMD_RELEASE, /* an unanswered request is first rejected with the data */
};

/* From the worker. */
struct cm_cmd {
	enum cm_cmd_type type;
	uint32_t slot;
	uint32_t serial; /* RESOLVE: tells this use of the slot from earlier ones */
	uint16_t device; /* RESOLVE, as is the next */
	bool is_quiet; /* a failure is an everyday matter, and no warning */
	struct rdmsg_endpoint endpoint;
	uint32_t data_length;
	union {
		char address[RDMSG_ADDRESS_SIZE];
		uint8_t data[WIRE_HANDSHAKE_MAX];
	};
};

/*
 * The type of an event that only carries counts. They are summed, so they need no backlog. It also
 * has the worker look at the state of the devices.
 */
#define CM_EVENT_TALLY RDMSG_DEV_PORT_UP

/* To the worker: a device event, less what only the control thread may touch. */
struct cm_event {
	enum rdmsg_dev_event_type type;
	int error;
	uint32_t slot;
	uint32_t serial;
	uint32_t listener; /* REQUEST: the number that the worker gave it */
	uint32_t refused; /* TALLY: requests that were refused without the worker */
	uint32_t unproven; /* TALLY: those refused over keys, probes too */
	uint32_t port_events; /* TALLY */
	bool is_probe; /* REQUEST */
	uint16_t device;
	uint32_t closes; /* of the device, before this */
	uint64_t tag;
	struct rdmsg_route route;
	char local[RDMSG_ADDRESS_SIZE];
	char peer[RDMSG_ADDRESS_SIZE];
	uint32_t data_length;
	uint8_t data[RDMSG_CM_REPLY_DATA];
};

struct mailbox {
	struct rte_ring *cmds;
	struct rte_ring *events;
	/* Written by the worker: the requests that it has seen, plus its free connections. */
	uint32_t *room;
	/* A sleeping worker's eventfd, which the control thread takes to raise it; or -1. */
	int *wake_fd;
};

#endif
