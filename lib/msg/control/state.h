/* SPDX-License-Identifier: BSD-3-Clause */
/* The control thread's private state, shared by the files of this folder. */
#ifndef RDMSG_MSG_CONTROL_STATE_H
#define RDMSG_MSG_CONTROL_STATE_H

#include <errno.h>

#include "dpdk_compat.h"
#include "msg/control/control.h"
#include "path/log.h"
#include "util/list.h"

/* The control thread's end of one connection. */
struct cm_slot {
	struct rdmsg_cm_id *id; /* its owner is this slot; a listener's id has none */
	struct worker_ctl *ctl;
	uint32_t serial;
	uint32_t next_free;
	uint16_t reported; /* a bit for each type of event that the worker was sent */
	bool unanswered;
	bool ended;
};

/* An event that found the ring full. */
struct backlog_entry {
	struct list node;
	struct cm_event event;
};

/* The control thread's end of one worker. */
struct worker_ctl {
	struct list node;
	struct mailbox mailbox;
	struct list backlog;
	uint32_t max_conns;
	uint32_t free_slot; /* the first that a request can take, or 0 */
	uint32_t requests; /* sent to the worker */
	uint32_t room; /* these two: see struct mailbox */
	int wake_fd;
	uint32_t refused; /* these two: counts not yet sent to the worker */
	uint32_t port_events;
	struct cm_slot slots[];
};

struct control {
	struct rdmsg_dev *dev;
	uint64_t incarnation;
	struct list workers;
	struct list listeners;
	struct backlog_entry *spare; /* allocated before an event is read, so none is lost */
	uint32_t next_serial;
	bool behind; /* something waits for ring space or memory, so poll for it */
	struct log_limit log_limit;

	bool manual;
	bool stopping;
	int wake_fd;
	pthread_mutex_t calls_lock;
	pthread_cond_t call_done;
	struct list calls;
	struct compat_thread thread;
	struct worker_ctl *by_worker[MAX_WORKER_ID + 1];
};

/* worker_ctl.c */
int worker_ctl_create(struct control *control, uint16_t worker, uint32_t max_conns);
void worker_ctl_destroy(struct control *control, uint16_t worker);
int worker_ctl_serve(struct control *control, struct worker_ctl *ctl);
bool worker_ctl_reserve_backlog(struct control *control);
bool worker_ctl_has_room(const struct worker_ctl *ctl);
void worker_ctl_take_request(struct control *control, struct worker_ctl *ctl, uint32_t listener,
			     const struct rdmsg_dev_event *event);
void worker_ctl_route_event(struct control *control, const struct rdmsg_dev_event *event);

/* listener.c */
int listener_join(struct control *control, uint16_t worker, uint32_t number, const char *address,
		  char bound[RDMSG_ADDRESS_SIZE]);
/* Number 0 leaves them all. */
void listener_leave(struct control *control, uint16_t worker, uint32_t number);
void listener_route_request(struct control *control, const struct rdmsg_dev_event *event);

#endif
