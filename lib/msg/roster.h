/* SPDX-License-Identifier: BSD-3-Clause */
/* The process's engines and workers, for threads that know nothing of when those come and go. */
#ifndef RDMSG_MSG_ROSTER_H
#define RDMSG_MSG_ROSTER_H

#include <stdint.h>

struct rdmsg;
struct rdmsg_worker;

/* Where an engine or a worker can be visited. It outlives the object. */
struct seat {
	void *object;
	unsigned int visitors;
};

/* Gives the engine its id, which starts at 1 and is never reused. */
int roster_add_engine(struct rdmsg *engine);
void roster_add_worker(struct rdmsg_worker *w);
/* Both wait for visitors to leave, and do nothing to one that was never added. */
void roster_remove_engine(struct rdmsg *engine);
void roster_remove_worker(struct rdmsg_worker *w);

/* The lowest id from `from` on, or 0 if there is none. */
uint64_t roster_next_engine(uint64_t from);
unsigned int roster_next_worker(const struct rdmsg *engine, uint64_t from);

/* Neither waits. Unless it returns NULL, the object stays until roster_leave(*seat). */
const struct rdmsg *roster_visit_engine(uint64_t id, struct seat **seat);
const struct rdmsg_worker *roster_visit_worker(const struct rdmsg *engine, uint64_t id,
					       struct seat **seat);
void roster_leave(struct seat *seat);

#endif
