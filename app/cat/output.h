/* SPDX-License-Identifier: BSD-3-Clause */
/* The peer's messages on their way to standard output. */
#ifndef RDMSG_CAT_OUTPUT_H
#define RDMSG_CAT_OUTPUT_H

#include <rdmsg.h>

#include "cat/io_thread.h"

struct output {
	struct io_thread io;
	struct rte_mbuf *messages[IO_BATCH];
	unsigned int count;
	/* The first segment that no write has been given yet, and the message after its own. */
	const struct rte_mbuf *segment;
	unsigned int next_message;
	bool expects_mark; /* an empty message ends the peer's input */
	bool marked; /* it has come */
	bool ended; /* the connection will bring no more */
	bool closing;
	bool closed; /* with all of it written */
};

/* Does what can be done now. Returns whether that was anything, or fails. */
int output_step(struct output *output, struct rdmsg_worker *worker);

void output_close(struct output *output);

#endif
