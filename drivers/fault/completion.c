/* SPDX-License-Identifier: BSD-3-Clause */
/* The faults of a completion as it comes from the inner device, and as it is polled. */
#include "lane.h"

#define FETCH_BATCH 32U

static uint16_t
choose_status(struct fault_lane *lane, enum fault_kind kind)
{
	uint64_t choice = fault_setting(lane->dev, SETTING_STATUS);

	if (choice != STATUS_RANDOM)
		return (uint16_t)(choice - 1);
	return RDMSG_WC_FLUSH + trigger_random(&lane->dev->triggers[kind]) % RDMSG_WC_OTHER;
}

static void
maybe_fail(struct fault_lane *lane, enum side side, struct cqe *cqe)
{
	enum fault_kind kind = side == SENDS ? FAULT_SEND_ERROR : FAULT_RECV_ERROR;

	if (cqe->qp->sides[side].failed) {
		cqe->wc.status = RDMSG_WC_FLUSH;
	} else if (lane_strikes(lane, kind, cqe->qp)) {
		cqe->wc.status = choose_status(lane, kind);
		cqe->wc.vendor_err = FAULT_VENDOR_ERROR;
		cqe->qp->sides[side].failed = true;
	}
}

/* A buffer of the SRQ could never be found again, so its flush is not lost. */
static bool
flush_is_lost(struct fault_lane *lane, enum side side, const struct work *work)
{
	if (work->qp == NULL)
		return false;
	if (side == RECEIVES && fault_setting(lane->dev, SETTING_FLUSHES_RECEIVES) == SWITCH_OFF)
		return true;
	return lane_strikes(lane, FAULT_NO_FLUSH, work->qp);
}

static void
complete(struct fault_lane *lane, struct queue *queue, struct cqe *cqe)
{
	cqe->work->completed = true;
	cqe->wc.wr_id = cqe->work->wr_id;
	cqe->wc.qp_num = fault_qp_num(cqe->qp);
	if (cqe->wc.status == RDMSG_WC_FLUSH && flush_is_lost(lane, queue->side, cqe->work))
		return;
	if (cqe->wc.status == RDMSG_WC_SUCCESS)
		maybe_fail(lane, queue->side, cqe);
	queue_add(lane, queue, cqe);
}

void
completion_make_flush(struct fault_lane *lane, struct work *send)
{
	struct cqe cqe = {.wc.status = RDMSG_WC_FLUSH, .work = send, .qp = send->qp};

	if (send->bad_key)
		cqe.wc.status = RDMSG_WC_LOCAL_PROTECTION;
	else if (send->too_long && lane->base->now_ns >= send->qp->gives_up_ns)
		cqe.wc.status = RDMSG_WC_RETRY_EXCEEDED;
	complete(lane, &lane->queues[SENDS], &cqe);
}

static void
take_from_inner(struct fault_lane *lane, struct queue *queue, const struct rdmsg_wc *wc)
{
	struct cqe cqe = {*wc, work_find(queue, wc->wr_id), fault_qp_find(lane, wc->qp_num)};

	if (cqe.work != NULL && cqe.work->qp != NULL)
		cqe.qp = cqe.work->qp;
	if (queue->side == SENDS && cqe.qp != NULL && cqe.qp->flushes_here)
		return;
	if (wc->wr_id == 0) {
		/* The inner device has a fault of its own, which its user is to see. */
		cqe.wc.qp_num = fault_qp_num(cqe.qp);
		queue_add(lane, queue, &cqe);
	} else if (cqe.work == NULL || cqe.work->completed) {
		fault_trap(lane, FAULT_TRAP_DESTROYED_QP, wc->qp_num,
			   "the device completed work that had ended, as when its QP is destroyed");
	} else if (cqe.qp == NULL) {
		cqe.wc.wr_id = cqe.work->wr_id;
		cqe.work->completed = cqe.orphaned = true;
		queue_add(lane, queue, &cqe);
	} else if (queue->side == RECEIVES && cqe.qp->is_black_hole &&
		   wc->status == RDMSG_WC_SUCCESS) {
		if (fault_post_inner_receive(lane, cqe.work) < 0) {
			cqe.wc.status = RDMSG_WC_FLUSH;
			complete(lane, queue, &cqe);
		}
	} else {
		complete(lane, queue, &cqe);
	}
}

int
completions_fetch(struct fault_lane *lane, struct queue *queue)
{
	const struct rdmsg_queue_ops *queues = inner_ops(lane);
	uint32_t room = queue->size - queue->ready_count - queue->late_count;
	int n = FETCH_BATCH;

	for (; n == FETCH_BATCH && room >= FETCH_BATCH; room -= FETCH_BATCH) {
		struct rdmsg_wc wcs[FETCH_BATCH] = {0};

		n = (queue->side == SENDS ? queues->poll_send : queues->poll_recv)(lane->base, wcs,
										   FETCH_BATCH);
		for (int i = 0; i < n; i++)
			take_from_inner(lane, queue, &wcs[i]);
	}
	return n < 0 ? n : 0;
}

void
completions_take_over(struct fault_lane *lane, struct fault_qp *qp)
{
	struct work *first = TAILQ_FIRST(&qp->sends);

	if (qp->flushes_here)
		return;
	completions_fetch(lane, &lane->queues[SENDS]);
	qp->flushes_here = true;
	/* A completion stands for the sends before it. */
	for (struct work *work = first; work != NULL; work = TAILQ_NEXT(work, in_qp))
		if (work->completed)
			first = TAILQ_NEXT(work, in_qp);
	for (struct work *work = first; work != NULL; work = TAILQ_NEXT(work, in_qp))
		if (!work->lost)
			completion_make_flush(lane, work);
}

/* The fields that the device leaves unwritten keep what the caller had there. */
static void
write_out(struct fault_lane *lane, enum side side, const struct cqe *cqe, struct rdmsg_wc *out)
{
	struct rdmsg_wc wc = cqe->wc;

	if (wc.status != RDMSG_WC_SUCCESS && lane_strikes(lane, FAULT_JUNK, cqe->qp)) {
		uint64_t junk = trigger_random(&lane->dev->triggers[FAULT_JUNK]);

		wc.byte_len = (uint32_t)junk >> (junk >> 59);
		wc.opcode = (uint16_t)(junk >> 32) >> (junk >> 48 & 15);
	}
	if (lane_strikes(lane, side == SENDS ? FAULT_SEND_NAMELESS : FAULT_RECV_NAMELESS,
			 cqe->qp)) {
		wc.wr_id = out->wr_id;
		wc.qp_num = out->qp_num;
	} else if (lane_strikes(lane, side == SENDS ? FAULT_SEND_NO_WR_ID : FAULT_RECV_NO_WR_ID,
				cqe->qp)) {
		wc.wr_id = out->wr_id;
	}
	*out = wc;
}

static void
hand_out(struct fault_lane *lane, struct queue *queue, struct rdmsg_wc *out)
{
	struct cqe cqe = queue_take(queue);

	if (cqe.orphaned)
		fault_trap(lane, FAULT_TRAP_DESTROYED_QP, cqe.wc.qp_num,
			   "a poll met a completion of a QP that was destroyed");
	if (cqe.work != NULL)
		(queue->side == SENDS ? work_end_sends : work_end_receive)(lane, cqe.work);
	if (cqe.qp != NULL) {
		cqe.qp->sides[queue->side].last = cqe.wc;
		if (cqe.qp->sides[queue->side].failed && cqe.wc.status != RDMSG_WC_SUCCESS)
			fault_qp_cut(lane, cqe.qp);
	}
	write_out(lane, queue->side, &cqe, out);
}

static int
poll_queue(struct fault_lane *lane, struct queue *queue, struct rdmsg_wc *wcs, unsigned int n)
{
	unsigned int count = 0;
	int rc;

	if (lane->dead)
		return -EIO;
	if (lane->silent || SHARED_GET(lane->dev->removed))
		return 0;
	if (lane->destroyed_live != 0)
		fault_trap(
			lane, FAULT_TRAP_DESTROYED_QP, lane->destroyed_live,
			"a poll followed the destruction of a QP that could still complete work");
	lane->destroyed_live = 0;
	queue_release_due(lane, queue);
	rc = completions_fetch(lane, queue);
	if (rc < 0)
		return rc;
	for (; count < n && queue->ready_count > 0; count++)
		hand_out(lane, queue, &wcs[count]);
	return (int)count;
}

int
fault_poll_send(struct rdmsg_lane *base, struct rdmsg_wc *wcs, unsigned int n)
{
	struct fault_lane *lane = fault_lane_of(base);

	return poll_queue(lane, &lane->queues[SENDS], wcs, n);
}

static void
give_up_retries(struct fault_lane *lane)
{
	lane->retrying = false;
	for (uint32_t i = 0; i < lane->worker.count; i++) {
		struct fault_qp *qp = lane->qps[i];

		if (qp->gives_up_ns > lane->base->now_ns)
			lane->retrying = true;
		else if (qp->gives_up_ns != 0)
			fault_qp_cut(lane, qp);
	}
}

int
fault_poll_recv(struct rdmsg_lane *base, struct rdmsg_wc *wcs, unsigned int n)
{
	struct fault_lane *lane = fault_lane_of(base);
	int count;

	if (lane->retrying)
		give_up_retries(lane);
	accidents_at_poll(&lane->worker);
	count = poll_queue(lane, &lane->queues[RECEIVES], wcs, n);
	fault_worker_copy_counters(&lane->worker);
	return count;
}
