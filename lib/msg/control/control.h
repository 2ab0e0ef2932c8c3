/* SPDX-License-Identifier: BSD-3-Clause */
/* The control thread, as the rest of the engine sees it. It never waits for a worker. */
#ifndef RDMSG_MSG_CONTROL_H
#define RDMSG_MSG_CONTROL_H

#include "msg/control/mailbox.h"

struct control;
struct rdmsg;

/* A manual one has no thread: its user calls control_step(). */
int control_create(struct rdmsg *engine, bool manual, struct control **created);
void control_destroy(struct control *control);
bool control_is_manual(const struct control *control);
int control_step(struct control *control);

/* devices.c. Opens one of the engine's devices, and registers all memory with it. */
int device_open(struct rdmsg *engine, unsigned int index);

/* Tells it that there are commands, or that a dead device has lost a group. */
void control_wake(struct control *control);

/* These wait for the control thread. Detaching releases the worker's listeners and cm_ids. */
int control_attach(struct control *control, uint16_t worker, uint32_t max_conns,
		   struct mailbox *mailbox);
void control_detach(struct control *control, uint16_t worker);
int control_listen(struct control *control, uint16_t worker, uint32_t number, const char *address,
		   char bound[RDMSG_ADDRESS_SIZE]);
void control_unlisten(struct control *control, uint16_t worker, uint32_t number);

struct rdmsg_worker;
struct conn;

/* mailbox.c, for the worker's own thread. Closing takes one that was never opened. */
int mailbox_open(struct rdmsg_worker *w);
void mailbox_close(struct rdmsg_worker *w);
/* One command may follow each mailbox_ready() or mailbox_receive() that returned true. */
bool mailbox_ready(struct rdmsg_worker *w);
bool mailbox_receive(struct rdmsg_worker *w, struct cm_event *event);
void mailbox_send(struct rdmsg_worker *w, const struct cm_cmd *cmd);
/* Lets the control thread pass over a worker that could take no connection. */
void mailbox_publish_room(struct rdmsg_worker *w);
/* Has the control thread raise this eventfd at its next event. */
void mailbox_wake_on(struct rdmsg_worker *w, int fd);
void mailbox_bind(struct rdmsg_worker *w, struct conn *c, uint32_t slot, uint32_t serial);
/* The connection that an event is for, or NULL if that has released its slot. */
struct conn *mailbox_find(const struct rdmsg_worker *w, const struct cm_event *event);
/* Both are commands. A request that was not accepted is refused with the reason. */
void mailbox_refuse(struct rdmsg_worker *w, uint32_t slot, enum rdmsg_reason reason, uint32_t code);
void mailbox_release(struct rdmsg_worker *w, struct conn *c, enum rdmsg_reason reason,
		     uint32_t code);

#endif
