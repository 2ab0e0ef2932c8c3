/* SPDX-License-Identifier: BSD-3-Clause */
/* A raw peer on the driver `roce`, with a listener, which checks the completions that it gets. */
#ifndef TEST_FUZZ_SIDE_H
#define TEST_FUZZ_SIDE_H

#include "block.h"
#include "fuzz.h"
#include "kit/raw.h"

#define SIDE_CONNS 3
#define SIDE_DEPTH 8 /* of every queue */
#define SIDE_MEMORY 2048 /* of each buffer and region */

struct side {
	struct raw_peer *raw;
	const struct side *other;
	void *sends[SIDE_CONNS][SIDE_DEPTH], *receives[SIDE_DEPTH];
	struct block readable, writable;
	struct rdmsg_mr *readable_mr, *writable_mr;
};

void side_open(struct side *side, const struct side *other, unsigned int host, unsigned int mtu,
	       const struct rdmsg_dev_env *env);
/* Every request must be flushed, and no byte that was only to be read may have changed. */
void side_close(struct side *side);

void side_poll(struct side *side);
void side_dial(struct side *side);
void side_hang_up(struct side *side, struct raw_conn *conn);
void side_post_receive(struct side *side, uint32_t length);
void side_post(struct side *side, unsigned int index, enum rdmsg_opcode opcode, uint32_t length);

#endif
