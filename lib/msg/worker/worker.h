/* SPDX-License-Identifier: BSD-3-Clause */
/* What drives it all: a worker's creation, its poll and its sleep. */
#ifndef RDMSG_MSG_WORKER_WORKER_H
#define RDMSG_MSG_WORKER_WORKER_H

#include "msg/conn/conn.h"

/* plan.c. `claimed` is what the engine's other workers count on of the receive pool. */
int plan_worker(const struct rdmsg *engine, const struct rdmsg_worker_conf *conf, uint32_t claimed,
		struct limits *limits);
/* Places the worker's arrays behind it, and returns the size of it all. With no base, only that. */
size_t plan_worker_memory(struct rdmsg_worker *w, const struct limits *limits, char *base);

/* worker.c. The device has let go of everything, or is closed. */
void worker_free(struct rdmsg_worker *w);

/* visit.c */
void visit_due(struct rdmsg_worker *w);

/* report.c */
unsigned int report_events(struct rdmsg_worker *w, struct rdmsg_event *events, unsigned int max);

/* sleep.c. What a worker sleeps on, once the application has asked for its descriptor. */
struct sleeper {
	int epoll_fd; /* a set of the next three */
	int timer_fd;
	int control_fd; /* an eventfd that the control thread raises */
	int group_fd; /* the group's own; -1 if it is not in the set */
};

/* Takes NULL. The control thread must be done with the worker. */
void sleeper_free(struct sleeper *sleeper);

#endif
