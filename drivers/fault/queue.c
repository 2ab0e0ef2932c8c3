/* SPDX-License-Identifier: BSD-3-Clause */
/* A lane's own CQ: completions that are ready, and late ones, which keep each QP's order. */
#include "lane.h"

#define WITHHELD UINT64_MAX
#define SPARE 64

int
queue_init(struct queue *queue, enum side side, uint32_t capacity, uint32_t max_sge)
{
	*queue = (struct queue){
		.side = side,
		.capacity = capacity,
		.size = 2 * capacity + SPARE,
		.work_size = sizeof(struct work) + max_sge * sizeof(struct rdmsg_sge),
	};
	queue->works = malloc(queue->size * queue->work_size);
	queue->ready = malloc(queue->size * sizeof(struct cqe));
	queue->late = malloc(queue->size * sizeof(struct cqe));
	if (queue->works == NULL || queue->ready == NULL || queue->late == NULL)
		return fault_fail_memory();
	return 0;
}

void
queue_free(struct queue *queue)
{
	free(queue->works);
	free(queue->ready);
	free(queue->late);
}

static struct cqe *
ready_at(const struct queue *queue, uint32_t position)
{
	return &queue->ready[(queue->ready_first + position) % queue->size];
}

static enum fault_kind
hold_of(const struct queue *queue)
{
	return queue->side == SENDS ? FAULT_SEND_HOLD : FAULT_RECV_HOLD;
}

static void
notice_end_of_hold(struct fault_lane *lane, struct queue *queue)
{
	uint64_t settings = SHARED_GET(lane->dev->triggers[hold_of(queue)].settings);

	if (settings == queue->hold_settings)
		return;
	queue->hold_settings = settings;
	queue->next_due_ns = 0;
	for (uint32_t i = 0; i < queue->late_count; i++)
		if (queue->late[i].due_ns == WITHHELD)
			queue->late[i].due_ns = 0;
}

static uint64_t
choose_due_ns(struct fault_lane *lane, struct queue *queue, const struct fault_qp *qp)
{
	enum fault_kind delay = queue->side == SENDS ? FAULT_SEND_DELAY : FAULT_RECV_DELAY;

	/* No beacon follows receives, so those of a QP in ERR have to be there already. */
	if (queue->side == RECEIVES && qp->state == RDMSG_QP_ERR)
		return 0;
	notice_end_of_hold(lane, queue);
	if (lane_strikes(lane, hold_of(queue), qp))
		return WITHHELD;
	if (lane_strikes(lane, delay, qp))
		return lane->base->now_ns + 1 + fault_lateness_ns(lane->dev, delay);
	return SHARED_GET(lane->dev->port_up_ns);
}

void
queue_add(struct fault_lane *lane, struct queue *queue, const struct cqe *cqe)
{
	struct qp_side *side = cqe->qp != NULL ? &cqe->qp->sides[queue->side] : NULL;
	uint64_t due_ns = side != NULL ? choose_due_ns(lane, queue, cqe->qp) : 0;

	if (queue->ready_count + queue->late_count == queue->size) {
		fault_trap(lane, FAULT_TRAP_CQ_OVERRUN, cqe->wc.qp_num, "a CQ has overflowed");
	} else if (side == NULL || (side->late == 0 && due_ns <= lane->base->now_ns)) {
		*ready_at(queue, queue->ready_count++) = *cqe;
	} else {
		queue->late[queue->late_count] = *cqe;
		queue->late[queue->late_count++].due_ns = due_ns;
		if (side->late++ == 0)
			queue->next_due_ns = RTE_MIN(queue->next_due_ns, due_ns);
	}
}

struct cqe
queue_take(struct queue *queue)
{
	struct cqe cqe = *ready_at(queue, 0);

	queue->ready_first = --queue->ready_count > 0 ? (queue->ready_first + 1) % queue->size : 0;
	return cqe;
}

void
queue_release_due(struct fault_lane *lane, struct queue *queue)
{
	uint32_t kept = 0;

	notice_end_of_hold(lane, queue);
	if (lane->base->now_ns < queue->next_due_ns)
		return;
	queue->next_due_ns = WITHHELD;
	queue->scans++;
	for (uint32_t i = 0; i < queue->late_count; i++) {
		const struct cqe *cqe = &queue->late[i];
		struct qp_side *side = &cqe->qp->sides[queue->side];

		if (side->blocked_in_scan != queue->scans && cqe->due_ns > lane->base->now_ns) {
			side->blocked_in_scan = queue->scans;
			queue->next_due_ns = RTE_MIN(queue->next_due_ns, cqe->due_ns);
		}
		if (side->blocked_in_scan == queue->scans) {
			queue->late[kept++] = *cqe;
		} else {
			*ready_at(queue, queue->ready_count++) = *cqe;
			side->late--;
		}
	}
	queue->late_count = kept;
}

void
queue_hurry(struct queue *queue, const struct fault_qp *qp)
{
	for (uint32_t i = 0; i < queue->late_count; i++)
		if (queue->late[i].qp == qp)
			queue->next_due_ns = queue->late[i].due_ns = 0;
}

/* A destroy that failed leaves no orphans, since the device still knows the QP. */
void
queue_forget_qp(struct queue *queue, const struct fault_qp *qp, bool destroyed)
{
	uint32_t kept = 0;

	for (uint32_t i = 0; i < queue->late_count; i++)
		if (queue->late[i].qp != qp)
			queue->late[kept++] = queue->late[i];
	queue->late_count = kept;
	for (uint32_t i = 0; i < queue->ready_count; i++) {
		struct cqe *cqe = ready_at(queue, i);

		if (cqe->qp != qp)
			continue;
		cqe->qp = NULL;
		cqe->orphaned = destroyed;
		if (cqe->work != NULL && cqe->work->qp == qp)
			cqe->work = NULL;
	}
	queue->replay = qp->sides[queue->side].last;
}
