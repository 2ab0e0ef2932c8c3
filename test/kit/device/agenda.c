/* SPDX-License-Identifier: BSD-3-Clause */
/* A binary heap of timers, from index 1. */
#include "kit/device/agenda.h"
#include "kit/device/net.h"
#include "kit/test.h"

static struct sim_timer **heap;
static uint32_t count, capacity;
static uint64_t clock_ns, next_order;

static bool
is_before(const struct sim_timer *a, const struct sim_timer *b)
{
	return a->at_ns != b->at_ns ? a->at_ns < b->at_ns : a->order < b->order;
}

static void
put(struct sim_timer *timer, uint32_t place)
{
	heap[place] = timer;
	timer->place = place;
}

static void
settle(struct sim_timer *timer, uint32_t hole)
{
	for (; hole > 1 && is_before(timer, heap[hole / 2]); hole /= 2)
		put(heap[hole / 2], hole);
	for (uint32_t child; (child = 2 * hole) <= count; hole = child) {
		child += child < count && is_before(heap[child + 1], heap[child]);
		if (!is_before(heap[child], timer))
			break;
		put(heap[child], hole);
	}
	put(timer, hole);
}

void
agenda_cancel(struct sim_timer *timer)
{
	struct sim_timer *last;

	if (!agenda_is_set(timer))
		return;
	last = heap[count--];
	if (last != timer)
		settle(last, timer->place);
	timer->place = 0;
}

void
agenda_set(struct sim_timer *timer, uint64_t after_ns)
{
	agenda_cancel(timer);
	if (++count >= capacity) {
		capacity = 2 * count;
		heap = test_resize(heap, capacity * sizeof(struct sim_timer *));
	}
	timer->at_ns = clock_ns + after_ns;
	timer->order = next_order++;
	settle(timer, count);
}

uint64_t
agenda_now_ns(void)
{
	return clock_ns;
}

void
agenda_reset(uint64_t now_ns)
{
	for (; count > 0; count--)
		if (heap[count]->owned)
			free(heap[count]);
	clock_ns = now_ns;
}

uint64_t
sim_net_next_ns(void)
{
	return count > 0 ? heap[1]->at_ns : SIM_NEVER;
}

void
sim_net_run(uint64_t until_ns)
{
	while (sim_net_next_ns() <= until_ns) {
		struct sim_timer *timer = heap[1];

		clock_ns = timer->at_ns;
		agenda_cancel(timer);
		timer->fire(timer);
	}
	clock_ns = RTE_MAX(clock_ns, until_ns);
}
