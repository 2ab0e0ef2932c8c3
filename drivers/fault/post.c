/* SPDX-License-Identifier: BSD-3-Clause */
/* Posting: each request is refused, swallowed, or passed to the inner device by itself. */
#include "lane.h"

static bool
is_within_limits(const struct rdmsg_dev_caps *caps, const struct rdmsg_send_wr *wr)
{
	uint64_t most = wr->flags & RDMSG_SEND_INLINE ? caps->max_inline : caps->max_transfer;

	return wr->num_sge <= caps->max_sge && rdmsg_send_wr_length(wr) <= most;
}

static bool
exceeds_mtu(const struct fault_lane *lane, const struct fault_qp *qp,
	    const struct rdmsg_send_wr *wr)
{
	return qp->state == RDMSG_QP_RTS && fault_may_strike(lane->dev, fault_qp_num(qp)) &&
	       rdmsg_send_wr_length(wr) > fault_setting(lane->dev, SETTING_MTU);
}

static bool
is_lost(struct fault_lane *lane, const struct fault_qp *qp, const struct rdmsg_send_wr *wr)
{
	if (qp->state == RDMSG_QP_ERR && lane_strikes(lane, FAULT_BEACON_LOST, qp))
		return true;
	return wr->num_sge == 0 && lane_strikes(lane, FAULT_EMPTY_LOST, qp);
}

static int
pass_on(struct fault_lane *lane, struct work *work, struct rdmsg_send_wr wr)
{
	struct fault_qp *qp = work->qp;
	unsigned int posted;

	if (qp->flushes_here) {
		completion_make_flush(lane, work);
	} else if (work->bad_key) {
		fault_qp_cut(lane, qp);
		completions_take_over(lane, qp);
	} else if (qp->is_black_hole || qp->gives_up_ns != 0) {
		return 0;
	} else if (exceeds_mtu(lane, qp, &wr)) {
		work->too_long = lane->retrying = true;
		qp->gives_up_ns = lane->base->now_ns + 1 + fault_setting(lane->dev, SETTING_DELAY);
		fault_count(&lane->worker, COUNTER_STRIKES);
	} else {
		wr.wr_id = work->inner_id;
		wr.sg_list = work->sges;
		return inner_ops(lane)->post_send(qp->base, &wr, 1, &posted);
	}
	return 0;
}

static int
post_one_send(struct fault_lane *lane, struct fault_qp *qp, const struct rdmsg_send_wr *wr)
{
	struct work *work;
	int rc;

	if (!is_within_limits(&lane->dev->base->caps, wr)) {
		fault_trap(lane, FAULT_TRAP_QUEUE_OVERRUN, fault_qp_num(qp),
			   "a send has more SGEs or bytes than the device takes");
		return -EINVAL;
	}
	if (qp->state == RDMSG_QP_RTS)
		accidents_at_send(&lane->worker, qp->index);
	if (SHARED_GET(lane->dev->removed))
		return -EIO;
	if (lane_strikes(lane, FAULT_POST_SEND, qp))
		return -ENOMEM;
	if (qp->state == RDMSG_QP_ERR && lane_strikes(lane, FAULT_BEACON_REFUSED, qp))
		return -EINVAL;
	work = work_add_send(lane, qp, wr);
	if (work == NULL)
		return -ENOMEM;
	work->lost = is_lost(lane, qp, wr);
	rc = work->lost ? 0 : pass_on(lane, work, *wr);
	if (rc < 0)
		work_remove_send(lane, work);
	return rc;
}

int
fault_post_send(struct rdmsg_qp *base, const struct rdmsg_send_wr *wrs, unsigned int n,
		unsigned int *posted)
{
	for (*posted = 0; *posted < n; (*posted)++) {
		int rc = post_one_send(fault_lane_of(base->lane), fault_qp_of(base), &wrs[*posted]);

		if (rc < 0)
			return rc;
	}
	return 0;
}

int
fault_post_inner_receive(struct fault_lane *lane, const struct work *work)
{
	struct rdmsg_recv_wr wr = {work->inner_id, work->sges[0]};
	unsigned int posted;

	return inner_ops(lane)->post_recv(lane->base, work->qp != NULL ? work->qp->base : NULL, &wr,
					  1, &posted);
}

static int
post_one_receive(struct fault_lane *lane, struct fault_qp *qp, const struct rdmsg_recv_wr *wr)
{
	struct work *work;
	int rc;

	if (SHARED_GET(lane->dev->removed))
		return -EIO;
	if (lane_strikes(lane, FAULT_POST_RECV, qp))
		return -ENOMEM;
	work = work_add_receive(lane, qp, wr);
	if (work == NULL)
		return -ENOMEM;
	/* A device that ignores keys would write to it. */
	rc = work->bad_key ? -EINVAL : fault_post_inner_receive(lane, work);
	if (rc < 0)
		work_end_receive(lane, work);
	return rc;
}

int
fault_post_recv(struct rdmsg_lane *base, struct rdmsg_qp *qp, const struct rdmsg_recv_wr *wrs,
		unsigned int n, unsigned int *posted)
{
	for (*posted = 0; *posted < n; (*posted)++) {
		int rc = post_one_receive(fault_lane_of(base), qp != NULL ? fault_qp_of(qp) : NULL,
					  &wrs[*posted]);

		if (rc < 0)
			return rc;
	}
	return 0;
}
