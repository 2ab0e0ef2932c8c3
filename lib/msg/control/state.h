/* SPDX-License-Identifier: BSD-3-Clause */
/* The control thread's private state, shared by the control_*.c files. */
#ifndef RDMSG_MSG_CONTROL_STATE_H
#define RDMSG_MSG_CONTROL_STATE_H

#include <errno.h>

#include "dpdk_compat.h"
#include "msg/control/control.h"
#include "msg/log.h"
#include "util/list.h"

struct link {
	struct rdmsg_cm_id *id; /* its owner is this link; a listener's id has none */
	struct worker_ctl *ctl;
	uint32_t serial;
	uint32_t next_free;
	uint16_t reported; /* a bit for each type of event that the worker was sent */
	bool unanswered;
	bool ended;
};

/* A notice that found the ring full. */
struct waiting_notice {
	struct list link;
	struct cm_event notice;
};

/* The control thread's end of one worker. */
struct worker_ctl {
	struct list link;
	struct mailbox mailbox;
	struct list backlog;
	uint32_t max_conns;
	uint32_t free_link; /* the first that a request can have, or 0 */
	uint32_t requests; /* sent to the worker */
	uint32_t room; /* these two: see struct mailbox */
	int wake_fd;
	uint32_t refused; /* these two: what the worker has yet to count */
	uint32_t port_events;
	struct link links[];
};

struct control {
	struct rdmsg_dev *dev;
	uint64_t incarnation;
	struct list workers;
	struct list listeners;
	struct waiting_notice *spare; /* had before an event is read, so that none can be lost */
	uint32_t next_serial;
	bool behind; /* something waits for room or memory, which raises no event */
	struct log_limit log_limit;

	bool manual;
	bool stopping;
	int wake_fd;
	struct rte_ring *calls;
	struct compat_thread thread;
	struct worker_ctl *by_worker[MAX_WORKER_ID + 1];
};

struct rte_ring *control_ring_create(unsigned int element_size, unsigned int flags);

/* control_station.c */
int worker_ctl_create(struct control *control, uint16_t worker, uint32_t max_conns);
void worker_ctl_destroy(struct control *control, uint16_t worker);
int worker_ctl_serve(struct control *control, struct worker_ctl *ctl);
bool worker_ctl_reserve_notice(struct control *control);
bool worker_ctl_has_room(const struct worker_ctl *ctl);
void worker_ctl_take_request(struct control *control, struct worker_ctl *ctl, uint32_t listener,
			     const struct rdmsg_dev_event *event);
void worker_ctl_route_event(struct control *control, const struct rdmsg_dev_event *event);

/* control_listener.c */
int listener_join(struct control *control, uint16_t worker, uint32_t number, const char *address,
		  char bound[RDMSG_ADDRESS_SIZE]);
/* Number 0 leaves them all. */
void listener_leave(struct control *control, uint16_t worker, uint32_t number);
void listener_route_request(struct control *control, const struct rdmsg_dev_event *event);

#endif
