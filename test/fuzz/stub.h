/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The "stub" driver: the queues of the kit's device, with the caller in place of the network. That
 * raises its events and hands it frames, at once and in any order. Misuse of a queue is a finding.
 */
#ifndef TEST_FUZZ_STUB_H
#define TEST_FUZZ_STUB_H

#include "dev/dev.h"

struct stub_link {
	struct rdmsg_cm_id id;
	bool held; /* by the engine, which has yet to release it */
	struct sim_qp *qp; /* from RTR until it is destroyed */
	uint8_t said[RDMSG_CM_REPLY_DATA]; /* the private data of its connect, accept or reject */
	size_t said_length;
	bool confirmed; /* the engine has dialled, and said that it is ready */
	bool withholding; /* the engine's sends do not complete */
	void (*on_frame)(struct stub_link *link, const uint8_t *frame, uint32_t size);
};

/* For the next device to be opened. */
extern uint32_t stub_max_sge, stub_max_inline;

/* A dial's address is one digit, which picks its link from here. */
extern struct stub_link *stub_dials[10];

void stub_raise(struct stub_link *link, enum rdmsg_dev_event_type type, const uint8_t *data,
		size_t length);

/* Returns false if the QP does not receive, or has no buffer for it. */
bool stub_deliver(struct stub_link *link, const uint8_t *frame, uint32_t size);

#endif
