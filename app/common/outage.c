/* SPDX-License-Identifier: BSD-3-Clause */
/* Tells the user of interrupted and resumed connections, without flooding the terminal. */
#include <inttypes.h>
#include <stdatomic.h>

#include <rte_cycles.h>

#include "common/outage.h"
#include "common/process.h"

/* After the first few, one interruption is shown in each quiet period. */
#define ALWAYS_SHOWN 3
#define QUIET_SECONDS 10

static _Atomic uint64_t interruptions, resumes;
static _Atomic uint64_t shown_cycles;
static atomic_bool resume_owed;

static void
note_interruption(uint32_t reason)
{
	uint64_t number = ++interruptions, last = shown_cycles, now = rte_rdtsc();

	if (number > ALWAYS_SHOWN && now < last + QUIET_SECONDS * rte_get_tsc_hz())
		return;
	if (!atomic_compare_exchange_strong(&shown_cycles, &last, now))
		return;
	app_say("interruption %" PRIu64 " (%s): trying to resume%s", number,
		rdmsg_reason_name(reason),
		number == ALWAYS_SHOWN ? "; from here on, not every one is shown" : "");
	resume_owed = true;
}

void
app_outage_note(const struct rdmsg_event *event)
{
	if (event->type == RDMSG_EVENT_INTERRUPTED) {
		note_interruption(event->interrupted.reason);
	} else if (event->type == RDMSG_EVENT_RESUMED) {
		resumes++;
		if (atomic_exchange(&resume_owed, false))
			app_say("resumed");
	}
}

void
app_outage_summarise(void)
{
	uint64_t count = interruptions;

	if (count > 0)
		app_say("%" PRIu64 " interruption%s in all, %" PRIu64 " resumed", count,
			count == 1 ? "" : "s", (uint64_t)resumes);
}
