/* SPDX-License-Identifier: BSD-3-Clause */
/* The process's engines and workers, for threads that know nothing of when those come and go. */
#ifndef RDMSG_MSG_REGISTRY_H
#define RDMSG_MSG_REGISTRY_H

#include <stdint.h>

struct rdmsg;
struct rdmsg_worker;

/* Gives the engine its id, which starts at 1 and is never reused. */
int registry_add_engine(struct rdmsg *engine);
void registry_add_worker(struct rdmsg_worker *w);
/* Both wait for the lock, and do nothing to one that was never added. */
void registry_remove_engine(struct rdmsg *engine);
void registry_remove_worker(struct rdmsg_worker *w);

/* The calls below need the lock, and what they find exists until it is released. */
void registry_lock(void);
void registry_unlock(void);

/* The lowest id from `from` on, or 0 if there is none. */
uint64_t registry_next_engine(uint64_t from);
unsigned int registry_next_worker(const struct rdmsg *engine, uint64_t from);

const struct rdmsg *registry_find_engine(uint64_t id);
const struct rdmsg_worker *registry_find_worker(const struct rdmsg *engine, uint64_t id);

#endif
