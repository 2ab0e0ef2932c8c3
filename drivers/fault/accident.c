/* SPDX-License-Identifier: BSD-3-Clause */
/* Faults that need no cause, on a device with queues: what they do, and which QP they pick. */
#include "lane.h"

#define FIRST_ACCIDENT FAULT_CUT

static bool
needs_a_qp(enum fault_kind kind)
{
	return kind <= FAULT_LAST_WQE_EARLY;
}

static void
befall_qp(struct fault_lane *lane, enum fault_kind kind, struct fault_qp *qp)
{
	if (kind == FAULT_CUT || kind == FAULT_QP_FATAL)
		fault_qp_cut(lane, qp);
	if (kind == FAULT_QP_FATAL)
		fault_raise_at(lane->dev, RDMSG_DEV_QP_FATAL, qp->tag, 0);
	if (kind == FAULT_LAST_WQE_EARLY)
		fault_raise_at(lane->dev, RDMSG_DEV_LAST_WQE, qp->tag, 0);
	qp->dark |= kind == FAULT_BLACK_HOLE;
}

static void
befall_lane(struct fault_lane *lane, enum fault_kind kind)
{
	struct fault_dev *dev = lane->dev;

	switch (kind) {
	case FAULT_LAST_WQE_UNKNOWN:
		fault_raise_at(dev, RDMSG_DEV_LAST_WQE, lane->destroyed_tag, 0);
		break;
	case FAULT_DEAD_CQ:
		lane->dead = true;
		break;
	case FAULT_LANE_FATAL:
		lane->silent = true;
		fault_raise_at(dev, RDMSG_DEV_LANE_FATAL, lane->conf.tag, 0);
		break;
	default:
		fault_befall_device(dev, kind, lane->base->now_ns);
		break;
	}
}

void
accidents_at_send(struct fault_lane *lane, struct fault_qp *qp)
{
	for (enum fault_kind kind = FIRST_ACCIDENT; kind < FAULT_KIND_COUNT; kind++) {
		if (!lane_strikes(lane, kind, qp))
			continue;
		if (needs_a_qp(kind))
			befall_qp(lane, kind, qp);
		else
			befall_lane(lane, kind);
	}
}

/* A working QP at random: one that the demand will take, or else one that time may strike. */
static struct fault_qp *
pick_qp(struct fault_lane *lane, struct trigger *trigger, bool on_demand)
{
	uint32_t start = (uint32_t)(trigger_random(trigger) >> 33);

	for (uint32_t i = 0; i < lane->qp_count; i++) {
		struct fault_qp *qp = lane->qps[(start + i) % lane->qp_count];

		if (qp->state == RDMSG_QP_RTS &&
		    (on_demand ? trigger_take_demand(trigger, fault_qp_num(qp))
			       : fault_may_strike(lane->dev, fault_qp_num(qp))))
			return qp;
	}
	return NULL;
}

static void
try_accident(struct fault_lane *lane, enum fault_kind kind)
{
	struct trigger *trigger = &lane->dev->triggers[kind];
	bool on_demand = SHARED_GET(trigger->demands) > 0;
	struct fault_qp *qp;

	if (!on_demand && !trigger_take_time(trigger, lane->base->now_ns))
		return;
	qp = pick_qp(lane, trigger, on_demand);
	if (qp == NULL && (needs_a_qp(kind) || (on_demand && !trigger_take_demand(trigger, 0))))
		return;
	SHARED_ADD(trigger->struck, 1);
	fault_count(&lane->worker, COUNTER_STRIKES);
	if (qp != NULL && needs_a_qp(kind))
		befall_qp(lane, kind, qp);
	else
		befall_lane(lane, kind);
}

static void
give_up_retries(struct fault_lane *lane)
{
	lane->retrying = false;
	for (uint32_t i = 0; i < lane->qp_count; i++) {
		struct fault_qp *qp = lane->qps[i];

		if (qp->gives_up_ns > lane->base->now_ns)
			lane->retrying = true;
		else if (qp->gives_up_ns != 0)
			fault_qp_cut(lane, qp);
	}
}

void
accidents_at_poll(struct fault_lane *lane)
{
	if (lane->retrying)
		give_up_retries(lane);
	for (enum fault_kind kind = FIRST_ACCIDENT; kind < FAULT_KIND_COUNT; kind++)
		if (!trigger_is_idle(&lane->dev->triggers[kind]))
			try_accident(lane, kind);
}

uint64_t
accidents_due_ns(const struct fault_lane *lane)
{
	uint64_t due_ns = UINT64_MAX;

	for (enum fault_kind kind = FIRST_ACCIDENT; kind < FAULT_KIND_COUNT; kind++)
		due_ns = RTE_MIN(due_ns, trigger_due_ns(&lane->dev->triggers[kind]));
	return due_ns;
}
