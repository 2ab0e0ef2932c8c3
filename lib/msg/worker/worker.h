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

/* groups.c. Those that return a bool say whether the devices have let go of everything. */
int groups_create(struct rdmsg_worker *w);
bool groups_destroy(struct rdmsg_worker *w);
void groups_free(struct rdmsg_worker *w);
/* Has the connections of groups that have failed close or move, or else fails the worker. */
void groups_check(struct rdmsg_worker *w);
/* Interrupts the connections on a device: those with this local address, or with "" all. */
void groups_leave_link(struct rdmsg_worker *w, unsigned int index, const char *address);
/* On each tick of a worker with several devices, and when the control thread has news of them. */
void groups_tend(struct rdmsg_worker *w, bool may_be_slow);

/* visit.c */
void visit_due(struct rdmsg_worker *w);

/* report.c */
unsigned int report_events(struct rdmsg_worker *w, struct rdmsg_event *events, unsigned int max);

/* sleep.c. What a worker sleeps on, once the application has asked for its descriptor. */
struct sleeper {
	int epoll_fd; /* a set of all the rest */
	int timer_fd;
	int wake_fd; /* an eventfd that other threads raise */
	int group_fds[RDMSG_MAX_DEVICES]; /* each group's own; negative if it is not in the set */
};

/* As rdmsg_worker_arm(), but it wakes by wake_ns at the latest. */
int sleeper_arm(struct rdmsg_worker *w, uint64_t wake_ns);
/* As rdmsg_worker_wait(), given what arming returned. */
int sleeper_wait(struct rdmsg_worker *w, int armed, int timeout_ms);
/* Takes NULL. The control thread must be done with the worker. */
void sleeper_free(struct sleeper *sleeper);
/* A group that has failed is not drained of its events, so it would wake the worker for ever. */
void sleeper_forget(struct sleeper *sleeper, unsigned int device);

#endif
