/* SPDX-License-Identifier: BSD-3-Clause */
/* The control thread, as the rest of the engine sees it. It never waits for a worker. */
#ifndef RDMSG_MSG_CONTROL_H
#define RDMSG_MSG_CONTROL_H

#include "msg/control/mailbox.h"

struct control;

/* A manual one has no thread: its user calls control_step(). */
int control_create(struct rdmsg_dev *dev, uint64_t incarnation, bool manual,
		   struct control **created);
void control_destroy(struct control *control);
bool control_is_manual(const struct control *control);
int control_step(struct control *control);

/* Tells it that there are commands. */
void control_wake(struct control *control);

/* These wait for the control thread. Detaching releases all of the worker's listeners and cm_ids.
 */
int control_attach(struct control *control, uint16_t worker, uint32_t max_conns,
		   struct mailbox *mailbox);
void control_detach(struct control *control, uint16_t worker);
int control_listen(struct control *control, uint16_t worker, uint32_t number, const char *address,
		   char bound[RDMSG_ADDRESS_SIZE]);
void control_unlisten(struct control *control, uint16_t worker, uint32_t number);

#endif
