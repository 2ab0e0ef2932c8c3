/* SPDX-License-Identifier: BSD-3-Clause */
/* Wraps a device, and answers for it whether a fault strikes. */
#include <string.h>

#include "lane.h"

RTE_LOG_REGISTER(fault_logtype, rdmsg.fault, NOTICE);

#define TRAP_COUNTER(id, name, help) {"fault_trap_" #name, help},
static const struct rdmsg_dev_counter own_counters[COUNTER_COUNT] = {
	[COUNTER_STRIKES] = {"fault_strikes",
			     "Faults that struck this worker's queues or connections"},
	[COUNTER_CUTS] =
		{"fault_cuts",
		 "Connections that a fault cut, on a device with queues by moving the QP to ERR"},
	FAULT_TRAPS(TRAP_COUNTER)};

bool
fault_strikes(struct fault_dev *dev, enum fault_kind kind, uint32_t qp_num, uint64_t now_ns)
{
	struct trigger *trigger = &dev->triggers[kind];

	if (trigger_is_idle(trigger))
		return false;
	if (!trigger_take_demand(trigger, qp_num) &&
	    !(fault_may_strike(dev, qp_num) && trigger_take_chance(trigger, now_ns)))
		return false;
	SHARED_ADD(trigger->struck, 1);
	return true;
}

bool
fault_strikes_worker(struct fault_worker *worker, enum fault_kind kind, uint32_t qp_num)
{
	if (!fault_strikes(worker->dev, kind, qp_num, *worker->now_ns))
		return false;
	fault_count(worker, COUNTER_STRIKES);
	return true;
}

uint64_t
fault_lateness_ns(struct fault_dev *dev, enum fault_kind kind)
{
	return trigger_random_part(&dev->triggers[kind], fault_setting(dev, SETTING_DELAY));
}

int
fault_check_setup(struct fault_dev *dev, const char *action)
{
	if (SHARED_GET(dev->removed))
		return rdmsg_fail(EIO, "Cannot %s: fault_removal took the device; open it again.",
				  action);
	if (fault_strikes(dev, FAULT_SETUP, 0, fault_now_ns(dev)))
		return rdmsg_fail(ENOMEM, "Cannot %s: fault_setup failed the call; try again.",
				  action);
	return 0;
}

int
fault_check_destroy(struct fault_dev *dev, uint32_t qp_num, const char *what)
{
	if (SHARED_GET(dev->removed) ||
	    fault_strikes(dev, FAULT_DESTROY, qp_num, fault_now_ns(dev)))
		return rdmsg_fail(EIO, "The fault driver kept %s: close the device to free it.",
				  what);
	return 0;
}

int
fault_fail_memory(void)
{
	return rdmsg_fail(ENOMEM, "There is no memory for the fault driver's records: free some.");
}

int
fault_worker_take_counters(struct fault_worker *worker, const uint64_t **counters)
{
	worker->counters = calloc(worker->dev->base->counter_count, sizeof(uint64_t));
	if (worker->counters == NULL)
		return fault_fail_memory();
	worker->inner_counters = *counters;
	*counters = worker->counters;
	return 0;
}

void
fault_worker_copy_counters(struct fault_worker *worker)
{
	for (unsigned int i = 0; i < worker->dev->inner_counter_count; i++)
		SHARED_SET(worker->counters[i], worker->inner_counters[i]);
}

void
fault_calm(struct rdmsg_dev *dev)
{
	for (unsigned int kind = 0; kind < FAULT_KIND_COUNT; kind++) {
		SHARED_SET(fault_dev_of(dev)->triggers[kind].demands, 0);
		trigger_set(&fault_dev_of(dev)->triggers[kind], TRIGGER_NEVER);
	}
}

void
fault_fire(struct rdmsg_dev *dev, enum fault_kind kind, uint32_t qp_num)
{
	struct trigger *trigger = &fault_dev_of(dev)->triggers[kind];

	SHARED_SET(trigger->demand_qp_num, qp_num);
	/* Pairs with trigger_take_demand(). */
	__atomic_add_fetch(&trigger->demands, 1, __ATOMIC_RELEASE);
}

uint64_t
fault_struck(const struct rdmsg_dev *dev, enum fault_kind kind)
{
	return SHARED_GET(fault_dev_of(dev)->triggers[kind].struck);
}

uint64_t
fault_trapped(const struct rdmsg_dev *dev, enum fault_trap trap)
{
	uint64_t count = 0;

	for (unsigned int i = 0; i < FAULT_TRAP_COUNT; i++)
		if (trap == i || trap == FAULT_TRAP_COUNT)
			count += SHARED_GET(fault_dev_of(dev)->trapped[i]);
	return count;
}

static void
device_free(struct fault_dev *dev)
{
	struct fault_event *event;
	struct fault_lane *lane;
	struct fault_id *id;

	LIST_EACH(lane, &dev->lanes)
		fault_lane_free(lane);
	LIST_EACH(id, &dev->ids)
		free(id);
	LIST_EACH(event, &dev->events)
		free(event);
	for (unsigned int i = 0; i < FAULT_MR_CHUNKS; i++)
		free(dev->mr_chunks[i]);
	free(dev->raised);
	free(dev->counters);
	free(dev);
}

static void
device_close(struct rdmsg_dev *base)
{
	struct fault_dev *dev = fault_dev_of(base);

	/* Nobody else knows that these are left. */
	fault_ids_expire(dev, UINT64_MAX);
	dev->wrap.inner_ops->close(base);
	device_free(dev);
}

static void
lower(uint32_t *limit, uint64_t most)
{
	if (*limit > most)
		*limit = (uint32_t)most;
}

static void
change_caps(struct fault_dev *dev)
{
	struct rdmsg_dev_caps *caps = &dev->base->caps;
	const uint64_t *settings = dev->settings;

	lower(&caps->max_inline, settings[SETTING_MAX_INLINE]);
	lower(&caps->max_sge, settings[SETTING_MAX_SGE]);
	lower(&caps->max_cqe, settings[SETTING_MAX_CQE]);
	lower(&caps->max_qp_wr, settings[SETTING_MAX_QP_WR]);
	lower(&caps->max_qps, settings[SETTING_MAX_QPS]);
	lower(&caps->max_srq_wr, settings[SETTING_MAX_SRQ_WR]);
	caps->needs_lkey |= settings[SETTING_NEEDS_LKEY] == SWITCH_ON;
	dev->makes_last_wqe =
		!caps->last_wqe_event && settings[SETTING_LAST_WQE_EVENT] == SWITCH_ON;
	caps->last_wqe_event |= dev->makes_last_wqe;
	caps->last_wqe_event &= settings[SETTING_LAST_WQE_EVENT] != SWITCH_OFF;
	caps->flushes_receives &= settings[SETTING_FLUSHES_RECEIVES] != SWITCH_OFF;
}

static int
join_counters(struct fault_dev *dev)
{
	unsigned int theirs = dev->base->counter_count;

	dev->counters = calloc(theirs + COUNTER_COUNT, sizeof(*dev->counters));
	if (dev->counters == NULL)
		return fault_fail_memory();
	for (unsigned int i = 0; i < theirs; i++)
		dev->counters[i] = dev->base->counters[i];
	memcpy(&dev->counters[theirs], own_counters, sizeof(own_counters));
	dev->inner_counter_count = theirs;
	return 0;
}

static int
device_wrap(const void *options, struct rdmsg_dev *base)
{
	struct fault_dev *dev = calloc(1, sizeof(*dev));
	int rc;

	if (dev == NULL)
		return fault_fail_memory();
	dev->base = base;
	pthread_mutex_init(&dev->lock, NULL);
	list_init(&dev->lanes);
	list_init(&dev->ids);
	list_init(&dev->events);
	rc = fault_configure(dev, options);
	if (rc == 0)
		rc = join_counters(dev);
	if (rc == 0)
		rc = fault_events_init(dev);
	if (rc < 0) {
		device_free(dev);
		return rc;
	}
	rdmsg_wrap(&dev->wrap, base, RDMSG_WRAPPER_FAULT);
	base->counters = dev->counters;
	base->counter_count += COUNTER_COUNT;
	/* With no descriptor, events are asked for all the time, so late ones need no timer. */
	dev->wrap.event_fd = -1;
	dev->wrap.ops.next_event = fault_next_event;
	dev->wrap.ops.close = device_close;
	fault_memory_ops(&dev->wrap.ops);
	fault_cm_ops(&dev->wrap.ops);
	fault_queue_ops(&dev->wrap.queues);
	fault_path_ops(&dev->wrap.transport);
	change_caps(dev);
	return 0;
}

static struct rdmsg_driver fault_driver = {
	.name = "fault",
	.summary = "Wraps the named driver when any of these options is given, and makes it "
		   "misbehave.",
	.options = {fault_option_rows, RTE_DIM(fault_option_rows), sizeof(struct fault_options),
		    fault_check_options},
	.wrap = device_wrap,
	.check_inner = fault_check_inner,
};

RDMSG_DRIVER_REGISTER(fault_driver)
