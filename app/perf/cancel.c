/* SPDX-License-Identifier: BSD-3-Clause */
/* Chooses the calls that --cancel ends, and a random moment in the life of each. */
#include <rte_cycles.h>
#include <rte_random.h>

#include "perf/cancel.h"

/* One in this many is cancelled before the next poll, however long calls take. */
#define AT_ONCE 8
/* And all are while so many are owed, or a high percentage would never be reached. */
#define MOST_OWED 16
#define SMOOTHING 8
#define GROWTH 32

void
canceller_consider(struct canceller *canceller, struct cancel_timer *timer, uint64_t now)
{
	if (rte_rand_max(100) >= canceller->percent) {
		if (canceller->owed == 0)
			return;
		canceller->owed--;
	}
	timer->due_cycles = now;
	if (canceller->owed < MOST_OWED && rte_rand_max(AT_ONCE) != 0)
		timer->due_cycles += rte_rand_max(canceller->life_cycles + 1);
	LIST_INSERT_HEAD(&canceller->armed, timer, entry);
}

static void
disarm(struct cancel_timer *timer)
{
	LIST_REMOVE(timer, entry);
	timer->due_cycles = 0;
}

void
canceller_note_end(struct canceller *canceller, struct cancel_timer *timer, uint64_t life_cycles)
{
	canceller->life_cycles += life_cycles / SMOOTHING - canceller->life_cycles / SMOOTHING;
	if (timer->due_cycles != 0) {
		disarm(timer);
		canceller->owed++;
	}
}

void
canceller_run(struct canceller *canceller, void (*cancel)(struct cancel_timer *, void *), void *arg)
{
	uint64_t now = rte_rdtsc();

	for (struct cancel_timer *timer = LIST_FIRST(&canceller->armed), *next; timer != NULL;
	     timer = next) {
		next = LIST_NEXT(timer, entry);
		if (now < timer->due_cycles)
			continue;
		disarm(timer);
		/* The moments drift later until some are too late, so they reach the reply too. */
		canceller->life_cycles += canceller->life_cycles / GROWTH + GROWTH;
		cancel(timer, arg);
	}
}
