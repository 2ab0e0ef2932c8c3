/* SPDX-License-Identifier: BSD-3-Clause */
/* What the simulated hardware will do next. Timers that are due together fire in the order set. */
#ifndef TEST_KIT_DEVICE_AGENDA_H
#define TEST_KIT_DEVICE_AGENDA_H

#include <stdbool.h>
#include <stdint.h>

struct sim_timer {
	void (*fire)(struct sim_timer *timer);
	uint64_t at_ns;
	uint64_t order;
	uint32_t place; /* in the heap; 0 while it is not set */
	bool owned; /* the start of a malloc'd block, which a reset frees */
};

/* The time of the timer that is firing, or else how far the agenda has run. */
uint64_t agenda_now_ns(void);

void agenda_set(struct sim_timer *timer, uint64_t after_ns);
void agenda_cancel(struct sim_timer *timer);
void agenda_reset(uint64_t now_ns);

static inline bool
agenda_is_set(const struct sim_timer *timer)
{
	return timer->place != 0;
}

#endif
