/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A layer over the data path, for a provider whose short poll does not mean an empty CQ.
 *
 * irdma makes all of a queue's flushes from one CQE. Another flush CQE of that queue is then
 * *spent*: a poll drops it and stops there, whatever waits behind it. Only a failed QP has such,
 * and only a few, so the CQ was empty once more polls have stopped than there can be spent CQEs.
 *
 * So an empty poll costs more for each QP that has failed, until that is destroyed. No fewer polls
 * will do: the provider reports a spent CQE just as it does an empty CQ.
 */
#include "verbs.h"

/* In each CQ: one for the error, one for the move to ERR, and one for a post after that. */
#define SPENT_PER_QP 3

typedef int poll_function(struct rdmsg_lane *lane, struct rdmsg_wc *wcs, unsigned int n);

static const struct rdmsg_queue_ops *
inner_of(const struct rdmsg_lane *lane)
{
	return &verbs_dev_of(lane->dev)->repolled;
}

static void
note_failed(struct verbs_qp *qp)
{
	if (qp->has_failed)
		return;
	qp->has_failed = true;
	LIST_REMOVE(qp, in_sound);
	verbs_lane_of(qp->base.lane)->failed_qps++;
}

static void
note_errors(struct verbs_lane *lane, const struct rdmsg_wc *wcs, int n)
{
	uint32_t last = 0;

	for (const struct rdmsg_wc *wc = wcs; wc < wcs + n; wc++) {
		struct verbs_qp *qp = LIST_FIRST(&lane->sound_qps);

		if (wc->status == RDMSG_WC_SUCCESS || wc->qp_num == last)
			continue;
		last = wc->qp_num;
		while (qp != NULL && qp->base.number != last)
			qp = LIST_NEXT(qp, in_sound);
		if (qp != NULL)
			note_failed(qp);
	}
}

/* It allows for one more, of a QP that is not yet known to have failed. */
static int
repoll(struct rdmsg_lane *base, poll_function *poll, struct rdmsg_wc *wcs, unsigned int n)
{
	struct verbs_lane *lane = verbs_lane_of(base);
	unsigned int done = 0;

	for (uint32_t stops = 0; done < n && stops <= SPENT_PER_QP * lane->failed_qps + 1;
	     stops++) {
		int got = poll(base, wcs + done, n - done);

		if (got < 0)
			return got;
		note_errors(lane, wcs + done, got);
		done += got;
	}
	return (int)done;
}

static int
poll_send(struct rdmsg_lane *lane, struct rdmsg_wc *wcs, unsigned int n)
{
	return repoll(lane, inner_of(lane)->poll_send, wcs, n);
}

static int
poll_recv(struct rdmsg_lane *lane, struct rdmsg_wc *wcs, unsigned int n)
{
	return repoll(lane, inner_of(lane)->poll_recv, wcs, n);
}

static int
qp_create(struct rdmsg_lane *lane, const struct rdmsg_qp_conf *conf, struct rdmsg_qp **created)
{
	int rc = inner_of(lane)->qp_create(lane, conf, created);

	if (rc == 0)
		LIST_INSERT_HEAD(&verbs_lane_of(lane)->sound_qps, verbs_qp_of(*created), in_sound);
	return rc;
}

static int
qp_modify(struct rdmsg_qp *qp, enum rdmsg_qp_state state, const struct rdmsg_route *path)
{
	if (state == RDMSG_QP_ERR)
		note_failed(verbs_qp_of(qp));
	return inner_of(qp->lane)->qp_modify(qp, state, path);
}

/* A poll passes over the CQEs of a destroyed QP without stopping. */
static int
qp_destroy(struct rdmsg_qp *qp)
{
	struct rdmsg_lane *lane = qp->lane;
	int rc;

	note_failed(verbs_qp_of(qp));
	rc = inner_of(lane)->qp_destroy(qp);
	verbs_lane_of(lane)->failed_qps -= rc == 0;
	return rc;
}

void
verbs_repoll_wrap(struct verbs_dev *dev)
{
	dev->repolled = dev->queues;
	dev->queues.poll_send = poll_send;
	dev->queues.poll_recv = poll_recv;
	dev->queues.qp_create = qp_create;
	dev->queues.qp_modify = qp_modify;
	dev->queues.qp_destroy = qp_destroy;
}
