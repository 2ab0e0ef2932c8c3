/* SPDX-License-Identifier: BSD-3-Clause */
/* The control thread's private state, shared by the files of this folder. */
#ifndef RDMSG_MSG_CONTROL_STATE_H
#define RDMSG_MSG_CONTROL_STATE_H

#include <errno.h>

#include "dpdk_compat.h"
#include "msg/control/control.h"
#include "msg/core/engine.h"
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
	bool is_quiet;
	bool is_probe;
	bool names_addresses; /* its welcome is to have the other addresses of this end */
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
	uint32_t requests; /* sent to the worker, other than probes */
	uint32_t probes; /* that have a slot */
	uint32_t room; /* these two: see struct mailbox */
	int wake_fd;
	uint32_t refused; /* these three: counts not yet sent to the worker */
	uint32_t unproven;
	uint32_t port_events;
	bool owes_tally;
	struct cm_slot slots[];
};

/* devices.c */
struct control_device {
	uint64_t opened_ns; /* or last tried */
	uint64_t hold_ns; /* before the first try, after its last death */
	uint64_t backoff_ns;
	uint64_t retry_ns;
	struct sockaddr_storage addresses[2]; /* IPv4 and IPv6: the last that it was seen to have */
};

struct control {
	struct rdmsg *engine;
	struct rdmsg_dev *const *devs; /* the engine's */
	struct control_device devices[RDMSG_MAX_DEVICES];
	uint64_t devices_due_ns;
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
enum request_flag {
	REQUEST_PROBE = 1 << 0,
	REQUEST_NAMES_ADDRESSES = 1 << 1,
};
void worker_ctl_take_request(struct control *control, struct worker_ctl *ctl, uint32_t listener,
			     unsigned int flags, const struct rdmsg_dev_event *event);
/* One of a cm_id, a QP or a lane; or one that every worker is to have. */
void worker_ctl_route_event(struct control *control, unsigned int device,
			    const struct rdmsg_dev_event *event);
/* Releases the ids that connections still have on a device. */
void worker_ctl_drop_device(struct control *control, unsigned int device);
void worker_ctl_tell_all(struct control *control, uint32_t port_events);
void control_log(struct control *control, const char *sentence);

/* addresses.c. The devices' own addresses, which a first welcome names. */
void addresses_refresh(struct control *control, unsigned int device);
size_t addresses_encode(const struct control *control, uint8_t bytes[WIRE_ADDRESSES_SIZE]);

/* devices.c */
void devices_start(struct control *control);
/* Takes DEVICE_FATAL, or a later type. */
void devices_on_event(struct control *control, unsigned int index,
		      const struct rdmsg_dev_event *event);
/* Closes dead devices and opens them again. Returns how many it has. */
int devices_tend(struct control *control);

/* listener.c */
int listener_join(struct control *control, uint16_t worker, uint32_t number, const char *address,
		  char bound[RDMSG_ADDRESS_SIZE]);
/* Number 0 leaves them all. */
void listener_leave(struct control *control, uint16_t worker, uint32_t number);
/* Has every listener listen on the device, if it can and does not yet; or no longer. */
void listener_add_device(struct control *control, unsigned int device);
void listener_drop_device(struct control *control, unsigned int device);
void listener_route_request(struct control *control, const struct rdmsg_dev_event *event);

#endif
