/* SPDX-License-Identifier: BSD-3-Clause */
/* A server worker: it accepts, counts and replies. */
#ifndef RDMSG_PERF_SERVER_H
#define RDMSG_PERF_SERVER_H

#include "perf/end.h"

struct server {
	struct end end;
	struct rdmsg_listener *listener;
	uint64_t sync_at; /* the count at which an ACK is owed, or UNLIMITED */
	bool was_connected; /* the control connection was established */
	bool stop_sent;
};

/* The first one settles run->address, on which all of them listen. */
int server_open(struct server *server, struct run *run, unsigned int index,
		struct app_worker *worker);

/* Gives the peer of an UP event its link, or disconnects it. */
void server_admit_peer(struct end *end, const struct rdmsg_rpc_event *event);

#endif
