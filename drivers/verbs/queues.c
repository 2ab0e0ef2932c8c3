/* SPDX-License-Identifier: BSD-3-Clause */
/* Creating and destroying lanes and QPs. Each queue's context is its tag, for events.c. */
#include <errno.h>

#include <rte_malloc.h>

#include "util/apart.h"
#include "verbs.h"

/* Typical sizes of a queue's entries, to tell how much a failed create wanted to pin. */
#define CQE_BYTES 64
#define RECV_WQE_BYTES 32
#define SEND_WQE_BYTES 512

static struct ibv_pd *
domain_of(const struct verbs_lane *lane)
{
	if (lane->parent_domain != NULL)
		return lane->parent_domain;
	return verbs_dev_of(lane->base.dev)->pd;
}

/* It spares the provider its locks and gives the lane a doorbell of its own. None is fine too. */
static void
try_thread_domain(const struct verbs_dev *dev, struct verbs_lane *lane)
{
	struct ibv_parent_domain_init_attr parent = {.pd = dev->pd};
	struct ibv_td_init_attr thread = {0};

	lane->thread_domain = parent.td = ibv_alloc_td(dev->context, &thread);
	if (lane->thread_domain != NULL)
		lane->parent_domain = ibv_alloc_parent_domain(dev->context, &parent);
}

static int
create_cq(const struct verbs_lane *lane, uint32_t depth, uint64_t tag, struct ibv_cq **cq)
{
	const struct verbs_dev *dev = verbs_dev_of(lane->base.dev);

	if (depth > dev->max_cqe)
		return rdmsg_fail(EINVAL,
				  "A CQ of %s holds %u completions at most, not %u: lower "
				  "max_conns or the budgets.",
				  dev->base.name, dev->max_cqe, depth);
	*cq = ibv_create_cq(dev->context, (int)RTE_MAX(depth, 1U), (void *)(uintptr_t)tag,
			    lane->channel, lane->vector);
	if (*cq == NULL)
		return verbs_fail_pinning(dev, verbs_errno(-1), "create a CQ",
					  (size_t)depth * CQE_BYTES);
	return 0;
}

static int
create_srq(const struct verbs_dev *dev, const struct rdmsg_lane_conf *conf, struct verbs_lane *lane)
{
	struct ibv_srq_init_attr attr = {
		.srq_context = (void *)(uintptr_t)conf->tag,
		.attr = {.max_wr = conf->srq_depth, .max_sge = 1},
	};

	if (conf->srq_depth > dev->base.caps.max_srq_wr)
		return rdmsg_fail(EINVAL,
				  "An SRQ of %s holds %u receives at most, not %u: lower "
				  "max_conns or rx_budget, or set srq=off.",
				  dev->base.name, dev->base.caps.max_srq_wr, conf->srq_depth);
	lane->srq = ibv_create_srq(domain_of(lane), &attr);
	if (lane->srq == NULL)
		return verbs_fail_pinning(dev, verbs_errno(-1), "create an SRQ",
					  (size_t)conf->srq_depth * RECV_WQE_BYTES);
	return 0;
}

#define DESTROY_PART(rc, destroy, part) \
	do { \
		if ((rc) == 0 && (part) != NULL && ((rc) = destroy(part)) == 0) \
			(part) = NULL; \
	} while (0)

/* Stops at the first failure, and can be called again. */
static int
destroy_lane_parts(struct verbs_lane *lane)
{
	int rc = 0;

	DESTROY_PART(rc, ibv_destroy_srq, lane->srq);
	DESTROY_PART(rc, ibv_destroy_cq, lane->recv_cq);
	DESTROY_PART(rc, ibv_destroy_cq, lane->send_cq);
	DESTROY_PART(rc, ibv_destroy_comp_channel, lane->channel);
	DESTROY_PART(rc, ibv_dealloc_pd, lane->parent_domain);
	DESTROY_PART(rc, ibv_dealloc_td, lane->thread_domain);
	return rc;
}

static void
free_lane(struct verbs_lane *lane)
{
	free(lane->records);
	rte_free(lane);
}

static void
dispose_of_lane(struct verbs_leftover *leftover)
{
	struct verbs_lane *lane = container_of(leftover, struct verbs_lane, leftover);

	destroy_lane_parts(lane);
	/* A CQ that cannot be destroyed keeps its channel, which closing the device leaves open. */
	if (lane->channel != NULL) {
		lane->channel->refcnt = 0;
		ibv_destroy_comp_channel(lane->channel);
	}
	free_lane(lane);
}

int
verbs_lane_create(struct rdmsg_dev *base, const struct rdmsg_lane_conf *conf,
		  struct rdmsg_lane **created)
{
	struct verbs_dev *dev = verbs_dev_of(base);
	struct verbs_lane *lane;
	int rc;

	lane = rte_zmalloc_socket("verbs_lane", dev->data_path->lane_size, RTE_CACHE_LINE_SIZE,
				  conf->socket_id);
	if (lane == NULL)
		return rdmsg_fail(ENOMEM, "EAL has no memory left for a worker's queues: give it "
					  "more hugepages, or a larger -m.");
	lane->base.dev = base;
	/* On iWARP the control thread may destroy a QP, so the provider needs its locks. */
	if (!dev->is_iwarp)
		try_thread_domain(dev, lane);
	rc = verbs_channel_create(lane);
	if (rc == 0)
		rc = create_cq(lane, conf->send_cq_depth, conf->tag, &lane->send_cq);
	if (rc == 0)
		rc = create_cq(lane, conf->recv_cq_depth, conf->tag, &lane->recv_cq);
	if (rc == 0 && conf->srq_depth > 0)
		rc = create_srq(dev, conf, lane);
	if (rc == 0)
		rc = dev->data_path->lane_init(lane, conf);
	if (rc < 0) {
		dispose_of_lane(&lane->leftover);
		return rc;
	}
	lane->base.send_cq_capacity = lane->send_cq->cqe;
	lane->base.recv_cq_capacity = lane->recv_cq->cqe;
	*created = &lane->base;
	return 0;
}

int
verbs_lane_destroy(struct rdmsg_lane *base)
{
	struct verbs_dev *dev = verbs_dev_of(base->dev);
	struct verbs_lane *lane = verbs_lane_of(base);
	int rc = destroy_lane_parts(lane);

	if (rc != 0) {
		verbs_leave_over(dev, &lane->leftover, dispose_of_lane);
		return verbs_fail(dev, verbs_errno(rc), "destroy a worker's queues");
	}
	free_lane(lane);
	return 0;
}

static int
fail_qp_create(const struct verbs_dev *dev, int error, const struct rdmsg_qp_conf *conf)
{
	if (error == EINVAL)
		return rdmsg_fail(EINVAL,
				  "The RDMA device %s refuses a QP for %u sends and %u receives: "
				  "lower send_queue, window, max_inline or max_sge.",
				  dev->base.name, conf->send_depth, conf->recv_depth);
	return verbs_fail_pinning(dev, error, "create a QP",
				  (size_t)conf->send_depth * SEND_WQE_BYTES +
					  (size_t)conf->recv_depth * RECV_WQE_BYTES);
}

static void
free_qp(struct verbs_qp *qp)
{
	free(qp->records);
	free(qp);
}

static void
dispose_of_qp(struct verbs_leftover *leftover)
{
	struct verbs_qp *qp = container_of(leftover, struct verbs_qp, leftover);

	ibv_destroy_qp(qp->qp);
	free_qp(qp);
}

int
verbs_qp_create(struct rdmsg_lane *base, const struct rdmsg_qp_conf *conf,
		struct rdmsg_qp **created)
{
	const struct verbs_dev *dev = verbs_dev_of(base->dev);
	const struct verbs_lane *lane = verbs_lane_of(base);
	struct ibv_qp_init_attr attr = {
		.qp_context = (void *)(uintptr_t)conf->tag,
		.send_cq = lane->send_cq,
		.recv_cq = lane->recv_cq,
		.srq = lane->srq,
		.qp_type = IBV_QPT_RC,
		.cap = {.max_send_wr = conf->send_depth,
			.max_recv_wr = conf->recv_depth,
			.max_send_sge = dev->base.caps.max_sge,
			.max_recv_sge = lane->srq == NULL,
			.max_inline_data = dev->base.caps.max_inline},
	};
	struct verbs_qp *qp = rdmsg_calloc_apart(1, dev->data_path->qp_size);
	int rc;

	if (qp == NULL)
		return verbs_fail(dev, ENOMEM, "create a QP");
	qp->qp = ibv_create_qp(domain_of(lane), &attr);
	if (qp->qp == NULL) {
		int error = verbs_errno(-1);

		free(qp);
		return fail_qp_create(dev, error, conf);
	}
	qp->base.lane = base;
	qp->base.endpoint.qp_num = qp->base.number = qp->qp->qp_num;
	qp->base.endpoint.driver_data[VERBS_ENDPOINT_USES_SRQ] = lane->srq != NULL;
	rc = dev->data_path->qp_init != NULL ? dev->data_path->qp_init(qp, conf) : 0;
	if (rc < 0) {
		dispose_of_qp(&qp->leftover);
		return rc;
	}
	*created = &qp->base;
	return 0;
}

static enum rdmsg_qp_state
state_from_verbs(enum ibv_qp_state state)
{
	switch (state) {
	case IBV_QPS_RESET:
		return RDMSG_QP_RESET;
	case IBV_QPS_INIT:
		return RDMSG_QP_INIT;
	case IBV_QPS_RTR:
		return RDMSG_QP_RTR;
	case IBV_QPS_RTS:
		return RDMSG_QP_RTS;
	default:
		return RDMSG_QP_ERR;
	}
}

int
verbs_qp_query(struct rdmsg_qp *base, enum rdmsg_qp_state *state, uint32_t *peer_qp_num)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr = {0};
	int rc = ibv_query_qp(verbs_qp_of(base)->qp, &attr, IBV_QP_STATE | IBV_QP_DEST_QPN, &init);

	if (rc != 0)
		return verbs_fail(verbs_dev_of(base->lane->dev), verbs_errno(rc), "describe a QP");
	*state = state_from_verbs(attr.qp_state);
	*peer_qp_num = attr.dest_qp_num;
	return 0;
}

int
verbs_qp_destroy(struct rdmsg_qp *base)
{
	struct verbs_dev *dev = verbs_dev_of(base->lane->dev);
	struct verbs_qp *qp = verbs_qp_of(base);
	int rc = ibv_destroy_qp(qp->qp);

	if (rc != 0) {
		verbs_leave_over(dev, &qp->leftover, dispose_of_qp);
		return verbs_fail(dev, verbs_errno(rc), "destroy a QP");
	}
	if (dev->data_path->qp_destroyed != NULL)
		dev->data_path->qp_destroyed(qp);
	free_qp(qp);
	return 0;
}
