/* SPDX-License-Identifier: BSD-3-Clause */
/* Standard input on its way to the peer: read straight into mbufs, one message each. */
#ifndef RDMSG_CAT_INPUT_H
#define RDMSG_CAT_INPUT_H

#include "cat/io_thread.h"
#include "common/engine.h"

/* One batch is read while the one before it is sent. */
#define INPUT_MBUFS (2 * IO_BATCH)

struct input {
	struct io_thread io;
	uint32_t message_size;
	struct rte_mbuf *empty[IO_BATCH];
	unsigned int empty_count;
	struct rte_mbuf *filled[INPUT_MBUFS];
	unsigned int filled_count;
	bool sends_mark; /* an empty message follows the last byte */
	bool blocked; /* until the WRITABLE event */
	bool ended;
	bool had_bytes;
};

/* Does what can be done now. Returns whether that was anything, or fails. */
int input_step(struct input *input, const struct app_worker *worker, rdmsg_conn_t conn);

static inline bool
input_is_sent(const struct input *input)
{
	return input->ended && input->filled_count == 0;
}

void input_close(struct input *input);

#endif
