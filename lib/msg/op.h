/* SPDX-License-Identifier: BSD-3-Clause */
/* One-sided reads and writes. They wait in their connection, each at its place among the messages.
 */
#ifndef RDMSG_MSG_OP_H
#define RDMSG_MSG_OP_H

#include "msg/worker.h"

struct op {
	struct op *next;
	uint64_t cookie;
	uint64_t remote_addr;
	uint64_t length;
	uint64_t posted; /* bytes */
	const struct rdmsg_iov *iov;
	uint32_t iov_count;
	uint32_t iov_index; /* where posting goes on */
	size_t iov_offset;
	uint32_t rkey;
	uint32_t position; /* it follows the messages before this one */
	uint32_t end_slot; /* once all is posted: the send slot after its last */
	uint8_t opcode;
	uint8_t pin_stripe;
	bool started; /* on any QP */
	int status;
	struct rdmsg_iov own_iov[RDMSG_IOV_COPIED];
};

/* op_post.c. Posts part of the first unposted operation. Returns false if the connection ended. */
bool op_post(struct rdmsg_worker *w, struct conn *c, uint32_t room);
bool op_has_room(const struct conn *c);
/* The slots up to and including the completion's are about to be retired. */
void op_on_completion(struct rdmsg_worker *w, struct conn *c, uint32_t upto, unsigned int status);

/* op.c */
/* Gives the first unfinished operation its status, and lets go of its memory. */
void op_finish(struct rdmsg_worker *w, struct conn *c, int status);
/* Fails all that are unfinished, once the device is done with them or they are quarantined. */
void op_cancel_all(struct rdmsg_worker *w, struct conn *c);
/* For a new QP, to a peer that has received the messages before `arrived`. */
void op_rewind(struct rdmsg_worker *w, struct conn *c, uint32_t arrived);
/* Writes the oldest DONE event, and returns whether another waits. */
bool op_take_event(struct rdmsg_worker *w, struct conn *c, struct rdmsg_event *event);

#endif
