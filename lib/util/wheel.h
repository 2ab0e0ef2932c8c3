/* SPDX-License-Identifier: BSD-3-Clause */
/* A timer wheel, in ticks of about a millisecond. */
#ifndef RDMSG_UTIL_WHEEL_H
#define RDMSG_UTIL_WHEEL_H

#include <stdint.h>

#include "util/list.h"

#define TICK_SHIFT 20
#define TICK_NS (UINT64_C(1) << TICK_SHIFT)
#define WHEEL_SLOTS 256

struct wheel_timer {
	struct list link;
	uint64_t tick;
};

struct wheel {
	uint64_t tick;
	struct list due; /* the owner takes timers from here */
	struct list slots[WHEEL_SLOTS];
};

static inline void
wheel_init(struct wheel *wheel, uint64_t now_ns)
{
	wheel->tick = now_ns >> TICK_SHIFT;
	list_init(&wheel->due);
	for (size_t i = 0; i < WHEEL_SLOTS; i++)
		list_init(&wheel->slots[i]);
}

/* Takes 1 to WHEEL_SLOTS - 1. A timer is only ever brought forward, so arming cannot starve it. */
static inline void
wheel_arm(struct wheel *wheel, struct wheel_timer *timer, unsigned int ticks)
{
	uint64_t tick = wheel->tick + ticks;

	if (list_is_linked(&timer->link) && timer->tick <= tick)
		return;
	timer->tick = tick;
	list_remove(&timer->link);
	list_append(&wheel->slots[tick % WHEEL_SLOTS], &timer->link);
}

static inline void
wheel_cancel(struct wheel_timer *timer)
{
	list_remove(&timer->link);
}

static inline void
wheel_advance(struct wheel *wheel, uint64_t now_ns)
{
	uint64_t now = now_ns >> TICK_SHIFT;

	for (uint64_t i = 1; i <= now - wheel->tick && i <= WHEEL_SLOTS; i++)
		list_splice(&wheel->due, &wheel->slots[(wheel->tick + i) % WHEEL_SLOTS]);
	wheel->tick = now;
}

/* When the next timer is due, or sooner. */
static inline uint64_t
wheel_next_ns(const struct wheel *wheel)
{
	uint64_t tick = wheel->tick + 1;

	while (tick < wheel->tick + WHEEL_SLOTS && list_is_empty(&wheel->slots[tick % WHEEL_SLOTS]))
		tick++;
	return tick << TICK_SHIFT;
}

/* The whole ticks in a span, from 1 to `most`. */
static inline unsigned int
ticks_in(uint64_t span_ns, unsigned int most)
{
	uint64_t ticks = span_ns >> TICK_SHIFT;

	return ticks > most ? most : ticks + (ticks == 0);
}

#endif
