/* SPDX-License-Identifier: BSD-3-Clause */
/* Sleeps on the inner lane, but not through what the driver holds back or means to do. */
#include "lane.h"

int
fault_lane_arm(struct rdmsg_lane *base, uint64_t *wake_ns)
{
	struct fault_lane *lane = fault_lane_of(base);
	uint64_t due_ns = base->now_ns + FAULT_LONGEST_SLEEP_NS, inner_ns = UINT64_MAX;
	int rc = inner_ops(lane)->lane_arm(lane->base, &inner_ns);

	if (rc < 0)
		return rc;
	/* No poll reaches the inner lane of a broken one, so its wishes would never be met. */
	if (!lane->dead && !lane->silent && !SHARED_GET(lane->dev->removed)) {
		due_ns = RTE_MIN(due_ns, inner_ns);
		due_ns = RTE_MIN(due_ns, accidents_due_ns(lane));
		for (struct queue *queue = lane->queues; queue < lane->queues + SIDES; queue++) {
			/* The caller's last poll would be too late to tell of a delay. */
			completions_fetch(lane, queue);
			if (queue->late_count > 0)
				due_ns = RTE_MIN(due_ns, queue->next_due_ns);
		}
	}
	due_ns = RTE_MAX(due_ns, base->now_ns);
	*wake_ns = RTE_MIN(*wake_ns, due_ns);
	return 0;
}
