/* SPDX-License-Identifier: BSD-3-Clause */
/* Faults that need no cause: when they strike, and which QP or path they pick. */
#include "device.h"

#define FIRST_ACCIDENT FAULT_CUT

static bool
needs_a_target(enum fault_kind kind)
{
	return kind <= FAULT_LAST_WQE_EARLY;
}

static void
flap_port(struct fault_dev *dev, uint64_t now_ns)
{
	uint64_t was_up_ns = SHARED_GET(dev->port_up_ns);
	uint64_t up_ns = now_ns + fault_setting(dev, SETTING_OUTAGE);

	if (was_up_ns > now_ns || !SHARED_SWAP(dev->port_up_ns, &was_up_ns, up_ns))
		return;
	fault_raise_at(dev, RDMSG_DEV_PORT_DOWN, 0, 0);
	fault_raise_at(dev, RDMSG_DEV_PORT_UP, 0, up_ns);
}

static void
inject(struct fault_worker *worker, enum fault_kind kind, uint32_t index)
{
	struct fault_dev *dev = worker->dev;

	if (kind == FAULT_PORT_FLAP)
		flap_port(dev, *worker->now_ns);
	else if (kind == FAULT_ADDRESS_CHANGE)
		fault_raise_at(dev, RDMSG_DEV_ADDRESS_CHANGE, 0, 0);
	else if (kind != FAULT_REMOVAL)
		worker->inject(worker, kind, index);
	else if (!__atomic_exchange_n(&dev->removed, true, __ATOMIC_RELAXED))
		fault_raise_at(dev, RDMSG_DEV_DEVICE_FATAL, 0, 0);
}

void
accidents_at_send(struct fault_worker *worker, uint32_t index)
{
	uint32_t qp_num = worker->target(worker, index).qp_num;

	for (enum fault_kind kind = FIRST_ACCIDENT; kind < FAULT_KIND_COUNT; kind++)
		if (fault_strikes_worker(worker, kind, qp_num))
			inject(worker, kind, index);
}

/* A working one at random: one that the demand will take, or else one that time may strike. */
static bool
pick_target(struct fault_worker *worker, struct trigger *trigger, bool on_demand, uint32_t *index)
{
	uint32_t start = (uint32_t)(trigger_random(trigger) >> 33);

	for (uint32_t i = 0; i < worker->count; i++) {
		struct fault_target target;

		*index = (start + i) % worker->count;
		target = worker->target(worker, *index);
		if (target.is_up && (on_demand ? trigger_take_demand(trigger, target.qp_num)
					       : fault_may_strike(worker->dev, target.qp_num)))
			return true;
	}
	return false;
}

void
accidents_at_poll(struct fault_worker *worker)
{
	for (enum fault_kind kind = FIRST_ACCIDENT; kind < FAULT_KIND_COUNT; kind++) {
		struct trigger *trigger = &worker->dev->triggers[kind];
		bool on_demand = SHARED_GET(trigger->demands) > 0;
		uint32_t index = 0;

		if (trigger_is_idle(trigger) ||
		    (!on_demand && !trigger_take_time(trigger, *worker->now_ns)))
			continue;
		if (!pick_target(worker, trigger, on_demand, &index) &&
		    (needs_a_target(kind) || (on_demand && !trigger_take_demand(trigger, 0))))
			continue;
		SHARED_ADD(trigger->struck, 1);
		fault_count(worker, COUNTER_STRIKES);
		inject(worker, kind, index);
	}
}

uint64_t
accidents_due_ns(const struct fault_dev *dev)
{
	uint64_t due_ns = UINT64_MAX;

	for (enum fault_kind kind = FIRST_ACCIDENT; kind < FAULT_KIND_COUNT; kind++)
		due_ns = RTE_MIN(due_ns, trigger_due_ns(&dev->triggers[kind]));
	return due_ns;
}
