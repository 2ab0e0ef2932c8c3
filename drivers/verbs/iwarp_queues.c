/* SPDX-License-Identifier: BSD-3-Clause */
/* The slow verbs of iWARP's lanes and QPs. */
#include <errno.h>

#include "iwarp.h"
#include "util/apart.h"

/* Peers can write to a READ's target. Unlike an export, it has no mr_settle() to wait for. */
#define MAILBOX_ACCESS \
	(RDMSG_ACCESS_LOCAL_WRITE | RDMSG_ACCESS_REMOTE_READ | RDMSG_ACCESS_READ_TARGET)

static int
lane_create(struct rdmsg_dev *base, const struct rdmsg_lane_conf *conf, struct rdmsg_lane **created)
{
	struct iwarp_lane *lane =
		rdmsg_calloc_apart(1, sizeof(*lane) + conf->max_qps * sizeof(struct iwarp_qp *));
	struct rdmsg_lane_conf wider = *conf;
	int rc;

	if (lane == NULL)
		return verbs_fail(verbs_dev_of(base), ENOMEM, "create a worker's queues");
	wider.send_cq_depth += conf->max_qps * IWARP_EXTRA_SENDS;
	rc = verbs_lane_create(base, &wider, created);
	if (rc < 0) {
		free(lane);
		return rc;
	}
	list_init(&lane->waiting);
	list_init(&lane->ready);
	lane->holders = 1;
	lane->max_qps = conf->max_qps;
	verbs_lane_of(*created)->records = lane;
	return 0;
}

static bool
take_place(struct iwarp_lane *lane, struct iwarp_qp *qp)
{
	for (uint32_t tried = 0; tried < lane->max_qps; tried++) {
		qp->index = lane->next_index++ % lane->max_qps;
		if (lane->qps[qp->index] == NULL) {
			qp->serial = ++lane->serial;
			lane->qps[qp->index] = qp;
			return true;
		}
	}
	return false;
}

static int
qp_create(struct rdmsg_lane *lane, const struct rdmsg_qp_conf *conf, struct rdmsg_qp **created)
{
	const struct rdmsg_dev_caps *caps = &lane->dev->caps;
	uint32_t sges = RTE_MAX(caps->max_sge, 2 + caps->max_inline / sizeof(struct rdmsg_sge));
	uint32_t size = sizeof(struct iwarp_request) + sges * sizeof(struct rdmsg_sge);
	uint32_t places = rte_align32pow2(conf->send_depth);
	struct iwarp_qp *qp = rdmsg_calloc_apart(1, sizeof(*qp) + (size_t)places * size);
	struct rdmsg_qp_conf wider = *conf;
	int rc;

	if (qp == NULL)
		return verbs_fail(verbs_dev_of(lane->dev), ENOMEM, "create a QP");
	*qp = (struct iwarp_qp){
		.count = 1, .depth = conf->send_depth, .mask = places - 1, .request_size = size};
	wider.send_depth += IWARP_EXTRA_SENDS;
	rc = verbs_qp_create(lane, &wider, &qp->base);
	if (rc < 0) {
		free(qp);
		return rc;
	}
	verbs_qp_of(qp->base)->records = qp;
	qp->mailbox = rdmsg_calloc_apart(1, sizeof(*qp->mailbox));
	if (qp->mailbox != NULL)
		rc = verbs_mr_register(lane->dev, qp->mailbox, sizeof(*qp->mailbox), MAILBOX_ACCESS,
				       &qp->mailbox_mr);
	if (rc == 0 && (qp->mailbox == NULL || !take_place(iwarp_lane_of(lane), qp)))
		rc = verbs_fail(verbs_dev_of(lane->dev), ENOMEM, "create a QP");
	if (rc < 0) {
		iwarp_give_up_qp(qp);
		return rc;
	}
	iwarp_enlist(qp);
	*created = qp->base;
	return 0;
}

static int
take_path(struct iwarp_qp *qp, const struct rdmsg_route *route)
{
	memcpy(&qp->path, route->driver_data, sizeof(qp->path));
	if (!qp->path.reads_after_revoke || qp->trial != NULL)
		return 0;
	qp->trial = rdmsg_malloc_apart(sizeof(*qp->trial));
	if (qp->trial == NULL)
		return verbs_fail(verbs_dev_of(qp->base->lane->dev), ENOMEM, "connect a QP");
	/* The rest takes no memory until it is used. */
	memset(qp->trial, 0, offsetof(struct iwarp_trial, saved));
	return 0;
}

static int
modify_in_kernel(struct rdmsg_qp *base, enum rdmsg_qp_state state, const struct rdmsg_route *route)
{
	sigset_t before;
	int rc;

	iwarp_block_sigpipe(base, &before);
	rc = verbs_qp_modify(base, state, route);
	iwarp_drop_sigpipe(base, &before);
	return rc;
}

static int
qp_modify(struct rdmsg_qp *base, enum rdmsg_qp_state state, const struct rdmsg_route *route)
{
	struct iwarp_qp *qp = iwarp_qp_of(base);
	int rc = 0;

	/*
	 * irdma never closes a QP that was in ERR when its dial was accepted. One that has neither
	 * receives nor a peer touches no buffer, so its move can wait until it is destroyed.
	 */
	qp->owes_err |= state == RDMSG_QP_ERR && qp->state == RDMSG_QP_INIT && qp->count == 1;
	if (state == RDMSG_QP_RTR)
		rc = take_path(qp, route);
	else if (state != RDMSG_QP_RTS && !qp->owes_err)
		rc = modify_in_kernel(base, state, route);
	if (rc < 0)
		return rc;
	qp->state = state;
	if (state == RDMSG_QP_ERR)
		iwarp_flush(qp);
	iwarp_post_waiting(qp);
	return 0;
}

static int
qp_query(struct rdmsg_qp *base, enum rdmsg_qp_state *state, uint32_t *peer_qp_num)
{
	const struct iwarp_qp *qp = iwarp_qp_of(base);

	*state = qp->sq.failed ? RDMSG_QP_ERR : qp->state;
	*peer_qp_num = qp->path.peer_qp_num;
	return 0;
}

static int
qp_destroy(struct rdmsg_qp *base)
{
	struct iwarp_qp *qp = iwarp_qp_of(base);

	/* An orphan lives on, and must not touch its buffers. */
	if (qp->state != RDMSG_QP_ERR && qp->state != RDMSG_QP_RESET)
		qp_modify(base, RDMSG_QP_ERR, NULL);
	iwarp_lane_of(base->lane)->qps[qp->index] = NULL;
	list_remove(&qp->sq.waiting_link);
	list_remove(&qp->sq.ready_link);
	return iwarp_give_up_qp(qp);
}

void
iwarp_wrap(struct verbs_dev *dev)
{
	struct rdmsg_dev_caps *caps = &dev->base.caps;

	/* A count of receives is of one QP. */
	caps->max_srq_wr = 0;
	caps->max_qps = RTE_MIN(caps->max_qps, caps->max_cqe / 2 / IWARP_EXTRA_SENDS);
	caps->max_qps = RTE_MIN(caps->max_qps, RTE_BIT32(IWARP_INDEX_BITS));
	caps->max_cqe -= caps->max_qps * IWARP_EXTRA_SENDS;
	caps->ends_with_connection = true;
	dev->max_reads_in = RTE_MIN(dev->max_reads_in, dev->max_reads_out);
	dev->max_reads_in = dev->max_reads_out = RTE_MIN(dev->max_reads_in, IWARP_MOST_READS);

	dev->plain_queues = dev->queues;
	dev->queues.lane_create = lane_create;
	dev->queues.lane_destroy = iwarp_give_up_lane;
	dev->queues.qp_create = qp_create;
	dev->queues.qp_modify = qp_modify;
	dev->queues.qp_query = qp_query;
	dev->queues.qp_destroy = qp_destroy;
	iwarp_set_data_ops(&dev->queues);
}
