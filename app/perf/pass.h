/* SPDX-License-Identifier: BSD-3-Clause */
/* Filling and checking bulk buffers in slices, so that polling is never held up for long. */
#ifndef RDMSG_PERF_PASS_H
#define RDMSG_PERF_PASS_H

#include <sys/queue.h>

#include "perf/payload.h"

/* What a queue gets between two polls: as much as a poll moves, in both directions together. */
#define PASS_BYTES_PER_POLL (128u << 10)

enum pass_kind {
	PASS_FILL,
	PASS_CHECK,
};

/* One pass over a buffer. */
struct pass {
	STAILQ_ENTRY(pass) entry;
	enum pass_kind kind;
	char *bytes;
	uint32_t size;
	uint32_t done;
	uint64_t key;
	uint64_t sum;
	bool failed; /* a check found other bytes */
};

STAILQ_HEAD(pass_queue, pass);

void pass_start(struct pass_queue *queue, struct pass *pass, enum pass_kind kind, void *bytes,
		uint32_t size, uint64_t key);

/* Works on the oldest, out of a budget of bytes. Returns it, off the queue, once it is over. */
struct pass *pass_advance(struct pass_queue *queue, enum payload payload, uint32_t *budget);

#endif
