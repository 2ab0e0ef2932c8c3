/* SPDX-License-Identifier: BSD-3-Clause */
/* When one fault strikes. Every field is read and written atomically, from any thread. */
#ifndef RDMSG_FAULT_TRIGGER_H
#define RDMSG_FAULT_TRIGGER_H

#include <stdbool.h>
#include <stdint.h>

/* Nothing here orders other memory, so relaxed accesses do. */
#define SHARED_GET(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define SHARED_SET(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELAXED)
#define SHARED_ADD(place, n) __atomic_add_fetch(&(place), n, __ATOMIC_RELAXED)
#define SHARED_SWAP(place, expected, value) \
	__atomic_compare_exchange_n(&(place), expected, value, false, __ATOMIC_RELAXED, \
				    __ATOMIC_RELAXED)

#define TRIGGER_NEVER 0

struct trigger {
	uint64_t rule; /* a mode and its number, in one word so that they change together */
	uint64_t settings; /* how often the rule was set */
	uint64_t chances;
	uint64_t due_ns; /* of a timed rule; 0 until its clock has started */
	uint64_t random_state;
	uint64_t struck;
	uint32_t demands;
	uint32_t demand_qp_num;
};

/* Reads WHEN, as doc/fault.md describes it. */
int trigger_parse(const char *option, const char *text, uint64_t *rule);
void trigger_set(struct trigger *trigger, uint64_t rule);
uint64_t trigger_random(struct trigger *trigger);
/* Between half of the time and all of it. */
uint64_t trigger_random_part(struct trigger *trigger, uint64_t time_ns);

bool trigger_take_demand(struct trigger *trigger, uint32_t qp_num);
/* True once each time that a timed rule comes due. */
bool trigger_take_time(struct trigger *trigger, uint64_t now_ns);
/* UINT64_MAX unless the rule is timed. */
uint64_t trigger_due_ns(const struct trigger *trigger);
bool trigger_take_chance(struct trigger *trigger, uint64_t now_ns);

static inline bool
trigger_is_idle(const struct trigger *trigger)
{
	return SHARED_GET(trigger->rule) == TRIGGER_NEVER && SHARED_GET(trigger->demands) == 0;
}

#endif
