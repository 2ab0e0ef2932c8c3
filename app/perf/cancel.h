/* SPDX-License-Identifier: BSD-3-Clause */
/* Chooses the calls that --cancel ends, and a random moment in the life of each. */
#ifndef RDMSG_PERF_CANCEL_H
#define RDMSG_PERF_CANCEL_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

struct cancel_timer {
	LIST_ENTRY(cancel_timer) entry;
	uint64_t due_cycles; /* 0 unless it is armed */
};

/* It starts from zeros, and a percentage. */
struct canceller {
	unsigned int percent;
	uint64_t owed; /* for chosen calls that ended before their moments */
	uint64_t life_cycles; /* how long a call is expected to take */
	LIST_HEAD(, cancel_timer) armed;
};

/* Arms the timer of a call that starts now, if it is chosen. */
void canceller_consider(struct canceller *canceller, struct cancel_timer *timer, uint64_t now);

/* Follows every completion of a call that was not cancelled. */
void canceller_note_end(struct canceller *canceller, struct cancel_timer *timer,
			uint64_t life_cycles);

/* Disarms the timers that are due, and hands each to `cancel`. */
void canceller_run(struct canceller *canceller, void (*cancel)(struct cancel_timer *, void *),
		   void *arg);

#endif
