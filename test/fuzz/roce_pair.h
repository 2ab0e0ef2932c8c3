/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Two devices of the driver `roce`, each with a listener and a careful user of the device contract,
 * which checks what it is given. Frames go from one to the other only by the caller's hand.
 */
#ifndef TEST_FUZZ_ROCE_PAIR_H
#define TEST_FUZZ_ROCE_PAIR_H

#include "dev/dev.h"
#include "fuzz.h"
#include "kit/clock.h"
#include "path/spec.h"

#define SIDE_CONNS 3
#define SIDE_DEPTH 8 /* of every queue */
#define SIDE_MEMORY 2048 /* of each buffer and region */

struct side_conn {
	struct rdmsg_cm_id *id;
	struct rdmsg_qp *qp;
	bool sends, established;
	uint64_t posted, completed;
	void *buffers[SIDE_DEPTH];
};

struct side {
	unsigned int host;
	struct rdmsg_spec spec;
	struct rdmsg_dev *dev;
	struct rdmsg_lane *lane;
	struct rdmsg_cm_id *listener;
	struct side_conn conns[SIDE_CONNS];
	void *receives[SIDE_DEPTH];
	uint8_t *readable, *writable;
	struct rdmsg_mr *readable_mr, *writable_mr;
};

extern struct side sides[2];

void pair_open(unsigned int mtu, bool near_wrap);
/* Every request must be flushed, and no byte that was only to be read may have changed. */
void pair_close(void);

static inline struct side *
side_other(const struct side *side)
{
	return &sides[side == sides];
}

void side_poll(struct side *side);
void side_dial(struct side *side);
void side_hang_up(struct side *side, struct side_conn *conn);
void side_post_receive(struct side *side, uint32_t length);
void side_post(struct side *side, struct side_conn *conn, enum rdmsg_opcode opcode,
	       uint32_t length);

#endif
