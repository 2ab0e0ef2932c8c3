/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A lane's timers: a binary heap of QPs. A timer is only ever moved forward here. One that its QP
 * no longer needs runs out harmlessly, so that acknowledgements never touch the heap.
 */
#include "lane.h"

static void
place(struct roce_lane *lane, struct roce_qp *qp, uint32_t at)
{
	lane->timers[at] = qp;
	qp->timer_place = at;
}

/* Puts a QP in the heap, starting from a place that is vacant. The root is at 1. */
static void
settle(struct roce_lane *lane, struct roce_qp *qp, uint32_t at)
{
	struct roce_qp **heap = lane->timers;

	for (; at > 1 && heap[at / 2]->timer_ns > qp->timer_ns; at /= 2)
		place(lane, heap[at / 2], at);
	for (uint32_t child = 2 * at; child <= lane->timer_count; at = child, child *= 2) {
		if (child < lane->timer_count && heap[child + 1]->timer_ns < heap[child]->timer_ns)
			child++;
		if (heap[child]->timer_ns >= qp->timer_ns)
			break;
		place(lane, heap[child], at);
	}
	place(lane, qp, at);
}

void
roce_timer_start(struct roce_qp *qp, uint64_t when_ns)
{
	struct roce_lane *lane = roce_lane_of(qp->base.lane);

	if (qp->timer_place != 0 && qp->timer_ns <= when_ns)
		return;
	qp->timer_ns = when_ns;
	settle(lane, qp, qp->timer_place != 0 ? qp->timer_place : ++lane->timer_count);
}

void
roce_timer_stop(struct roce_qp *qp)
{
	struct roce_lane *lane = roce_lane_of(qp->base.lane);
	struct roce_qp *last;

	if (qp->timer_place == 0)
		return;
	last = lane->timers[lane->timer_count--];
	if (last != qp)
		settle(lane, last, qp->timer_place);
	qp->timer_place = 0;
}
