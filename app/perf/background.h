/* SPDX-License-Identifier: BSD-3-Clause */
/* A client's connections that are not measured: idle ones, a stream, and ones that come and go. */
#ifndef RDMSG_PERF_BACKGROUND_H
#define RDMSG_PERF_BACKGROUND_H

#include "perf/end.h"

struct background {
	bool (*measured_work)(struct end *end);
	bool running;
	unsigned int idle_to_dial;
	bool stream_to_dial;
	struct link *stream;
	struct rte_mbuf *stream_message; /* the next to go */
	uint64_t start_cycles;
	uint64_t churn_rate;
	uint64_t churn_dialled;
	uint64_t churn_closed;
	unsigned int churn_open;
};

struct client;

/* Follows end_open(). With a stream, it takes over end.ops.work. */
void background_open(struct client *client);
void background_close(struct background *background);

/* Dials the lasting connections, a few at a time. Returns whether none is left to dial. */
bool background_dial(struct client *client);

/* The load runs without a break from the warm-up to the end of the measurement. */
void background_start(struct background *background);
void background_stop(struct background *background);

void background_tick(struct client *client, uint64_t now);
void background_on_event(struct client *client, struct link *link, const struct rdmsg_event *event);

#endif
