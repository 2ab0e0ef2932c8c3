/* SPDX-License-Identifier: BSD-3-Clause */
/* What every part of a connection's life uses: its slot and state, its events, and its timer. */
#ifndef RDMSG_MSG_CONN_CONN_H
#define RDMSG_MSG_CONN_CONN_H

#include "msg/core/worker.h"

/* slot.c */
void conn_init_slots(struct rdmsg_worker *w);
/* One must be free, and the device must have a group. All of its other parts are zeros. */
struct conn *conn_alloc(struct rdmsg_worker *w, unsigned int device, bool is_probe);
void conn_free(struct rdmsg_worker *w, struct conn *c);
/* For one that was freed while in quarantine, once that is over. */
void conn_recycle(struct rdmsg_worker *w, struct conn *c);
void conn_set_state(struct conn *c, enum conn_state state);
/* To a state that begins with a slow step. */
void conn_queue_step(struct conn *c, enum conn_state state);
void conn_set_user(struct conn *c, uint64_t user);

/* path.c. Which device's path a connection has. */
void conn_attach(struct rdmsg_worker *w, struct conn *c, unsigned int device);
void conn_detach(struct rdmsg_worker *w, struct conn *c);
/* While its path is IDLE. The last is parked if it has messages, until one of the next two. */
void conn_switch(struct rdmsg_worker *w, struct conn *c, unsigned int device);
/* The attempt has failed, so those messages are readable again. */
void conn_unpark(struct rdmsg_worker *w, struct conn *c);
/* The peer will send them again. */
void conn_drop_parked(struct rdmsg_worker *w, struct conn *c);
/* The best on which the worker has a group that works. It must not have failed. */
unsigned int worker_any_device(const struct rdmsg_worker *w);

/* event.c. Events wait as bits in their connection, so there is no queue to overflow. */
void event_raise(struct rdmsg_worker *w, struct conn *c, enum rdmsg_event_type type);
/* Returns whether it was waiting. */
bool event_withdraw(struct conn *c, enum rdmsg_event_type type);
void event_withdraw_all(struct conn *c);
/* The one to report next. Some must be waiting. */
enum rdmsg_event_type event_first(const struct conn *c);

static inline bool
event_is_waiting(const struct conn *c, enum rdmsg_event_type type)
{
	return c->events.waiting & (1 << type);
}

/* silence.c */
/* Before the handshake. 0 is the engine's. */
void silence_set_limits(const struct rdmsg_worker *w, struct conn *c, uint32_t timeout_ms,
			uint32_t quiet_ms);
/* A path has come up, on which the peer can be relied on to speak within that time. */
void silence_start(const struct rdmsg_worker *w, struct conn *c, uint64_t least_quiet_ns);
/* At each visit, while its path is up. */
void silence_measure(const struct rdmsg_worker *w, struct conn *c);
/* Raises QUIET or BACK if one is due, and returns whether it was. */
bool silence_report(struct rdmsg_worker *w, struct conn *c);
/* Takes back a QUIET or BACK that the application has not seen. */
void silence_withdraw(struct conn *c);

/* timer.c */
void timer_set_deadline(struct rdmsg_worker *w, struct conn *c, uint64_t after_ns);
/* For a connection that is not established: arms the next visit. Returns whether it is overdue. */
bool timer_check_deadline(struct rdmsg_worker *w, struct conn *c);
/* Whether it has moved nothing for a while. Called at each visit. */
bool timer_is_idle(const struct rdmsg_worker *w, struct conn *c);
/* Between the visits to an established connection. */
uint64_t timer_period_ns(const struct conn *c, bool idle);
void timer_set_idle(struct rdmsg_worker *w, struct conn *c, bool idle);
void timer_stop(struct conn *c);

/* The connection has something to do, so it needs its frequent visits. */
static inline void
timer_wake(struct rdmsg_worker *w, struct conn *c)
{
	if (unlikely(c->timer.idle))
		timer_set_idle(w, c, false);
}

#endif
