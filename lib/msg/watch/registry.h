/* SPDX-License-Identifier: BSD-3-Clause */
/* The process's engines and workers, for threads that know nothing of when those come and go. */
#ifndef RDMSG_MSG_REGISTRY_H
#define RDMSG_MSG_REGISTRY_H

#include <stdint.h>

struct rdmsg;
struct rdmsg_worker;

/* Where an engine or a worker can be visited. It outlives the object. */
struct slot {
	void *object;
	unsigned int visitors;
};

/* Gives the engine its id, which starts at 1 and is never reused. */
int registry_add_engine(struct rdmsg *engine);
void registry_add_worker(struct rdmsg_worker *w);
/* Both wait for visitors to leave, and do nothing to one that was never added. */
void registry_remove_engine(struct rdmsg *engine);
void registry_remove_worker(struct rdmsg_worker *w);

/* The lowest id from `from` on, or 0 if there is none. */
uint64_t registry_next_engine(uint64_t from);
unsigned int registry_next_worker(const struct rdmsg *engine, uint64_t from);

/* Neither waits. Unless it returns NULL, the object stays until registry_leave(*slot). */
const struct rdmsg *registry_visit_engine(uint64_t id, struct slot **slot);
const struct rdmsg_worker *registry_visit_worker(const struct rdmsg *engine, uint64_t id,
						 struct slot **slot);
void registry_leave(struct slot *slot);

#endif
