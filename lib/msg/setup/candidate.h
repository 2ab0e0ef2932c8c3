/* SPDX-License-Identifier: BSD-3-Clause */
/* A way that a dialler may take to its peer: one of its addresses, and one of the devices. */
#ifndef RDMSG_MSG_CANDIDATE_H
#define RDMSG_MSG_CANDIDATE_H

#include "msg/setup/setup.h"

struct candidate {
	unsigned int address, device;
};

static inline enum rdmsg_rank
rank_of(const struct rdmsg_worker *w, unsigned int device)
{
	return w->engine->devices[device].rank;
}

static inline struct health *
health_of(struct rdmsg_worker *w, const struct conn *c, struct candidate at)
{
	return probe_health(w, c, c->resume.addresses[at.address], at.device);
}

static inline bool
suits(const struct rdmsg_worker *w, const struct conn *c, struct candidate at)
{
	return rank_of(w, at.device) == RDMSG_RANK_MEMORY ||
	       rdmsg_address_is_ip(c->resume.addresses[at.address]);
}

/* UNREACHABLE is the least telling reason, since most addresses are not for most devices. */
static inline bool
says_more(enum rdmsg_reason reason, enum rdmsg_reason known)
{
	return known == 0 || (reason != RDMSG_REASON_UNREACHABLE && reason != 0);
}

/* A probe that will succeed has mostly done so by then. */
static inline bool
is_probe_young(const struct rdmsg_worker *w, const struct health *health)
{
	return health->is_probing && w->ctx.polled_ns - health->probed_ns < probe_limit_ns(w) / 16;
}

/* Lower is better. Each worker starts with another device, so that lone connections spread too. */
static inline uint64_t
load_of(const struct rdmsg_worker *w, const struct conn *c, unsigned int device)
{
	unsigned int before = 0, equals = 0;

	FOR_EACH_DEVICE(d, w->engine) {
		equals += rank_of(w, d) == rank_of(w, device);
		before += rank_of(w, d) == rank_of(w, device) && d < device;
	}
	equals = RTE_MAX(equals, 1u);
	return (uint64_t)(w->devices[device].conns - (c->path->group->device == device)) * equals +
	       (before + equals - (w->ctx.id - 1) % equals) % equals;
}

/* choice.c */
void choice_set_why(struct rdmsg_worker *w, const struct conn *c, unsigned int device,
		    enum rdmsg_reason reason);
/* Closes the connection's path, so that it takes this one next. */
void choice_move(struct rdmsg_worker *w, struct conn *c, struct candidate to);

#endif
