/* SPDX-License-Identifier: BSD-3-Clause */
/* A path: the options laid over it, and the QP transitions that take it. */
#include <assert.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "verbs.h"

#define RNR_TIMER_640_US 12

static_assert(sizeof(struct verbs_path) <= RTE_SIZEOF_FIELD(struct rdmsg_route, driver_data),
	      "a path must fit");

void
verbs_path_pack(const struct verbs_dev *dev, const struct verbs_path *found,
		struct rdmsg_route *packed)
{
	const struct verbs_options *options = dev->options;
	struct verbs_path path = *found;

	if (options->gid != RDMSG_OPTION_AUTO)
		path.address.grh.sgid_index = options->gid;
	if (options->tclass != RDMSG_OPTION_AUTO)
		path.address.grh.traffic_class = options->tclass;
	if (options->sl != RDMSG_OPTION_AUTO)
		path.address.sl = options->sl;
	path.reads_in = RTE_MIN(path.reads_in, dev->max_reads_in);
	path.reads_out = RTE_MIN(path.reads_out, dev->max_reads_out);
	memcpy(packed->driver_data, &path, sizeof(path));
}

/* Fills in the attributes of one transition, and returns their mask. */
static int
describe_step(const struct verbs_dev *dev, enum rdmsg_qp_state state, const struct verbs_path *path,
	      struct ibv_qp_attr *attr)
{
	switch (state) {
	case RDMSG_QP_INIT:
		attr->qp_state = IBV_QPS_INIT;
		attr->port_num = path->port;
		attr->pkey_index = path->pkey_index;
		/* What a peer may touch is decided by each registration. */
		attr->qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
		return IBV_QP_STATE | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS |
		       (dev->is_iwarp ? 0 : IBV_QP_PKEY_INDEX);
	case RDMSG_QP_RTR:
		attr->qp_state = IBV_QPS_RTR;
		attr->ah_attr = path->address;
		attr->path_mtu = path->mtu;
		attr->dest_qp_num = path->peer_qp_num;
		attr->rq_psn = path->receive_psn;
		attr->max_dest_rd_atomic = path->reads_in;
		attr->min_rnr_timer = RNR_TIMER_640_US;
		/* A dialler over TCP learns its partition only from the answer. */
		attr->pkey_index = path->pkey_index;
		return IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
		       IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER |
		       (path->pkey_index != 0 ? IBV_QP_PKEY_INDEX : 0);
	case RDMSG_QP_RTS:
		attr->qp_state = IBV_QPS_RTS;
		attr->sq_psn = path->send_psn;
		attr->max_rd_atomic = path->reads_out;
		verbs_set_retries(dev, path->timeout_ns, attr);
		attr->rnr_retry = VERBS_RNR_RETRY_FOR_EVER;
		return IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT |
		       IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY;
	default:
		attr->qp_state = state == RDMSG_QP_RESET ? IBV_QPS_RESET : IBV_QPS_ERR;
		return IBV_QP_STATE;
	}
}

static int
take_step(const struct verbs_dev *dev, struct ibv_qp *qp, enum rdmsg_qp_state state,
	  const struct verbs_path *path)
{
	struct ibv_qp_attr attr = {0};
	int mask = describe_step(dev, state, path, &attr);
	int error = ibv_modify_qp(qp, &attr, mask);
	char action[32];

	if (error == 0)
		return 0;
	error = verbs_errno(error);
	if (state == RDMSG_QP_RTR && !cm_is_shortage(error))
		return rdmsg_fail(error,
				  "The RDMA device %s cannot reach the peer from GID %u of port %u "
				  "(%s): check the route, and the gid option if it is given.",
				  dev->base.name, path->address.grh.sgid_index, path->port,
				  strerror(error));
	snprintf(action, sizeof(action), "move a QP to %s", rdmsg_qp_state_name(state));
	return verbs_fail(dev, error, action);
}

int
verbs_qp_modify(struct rdmsg_qp *base, enum rdmsg_qp_state state, const struct rdmsg_route *packed)
{
	const struct verbs_dev *dev = verbs_dev_of(base->lane->dev);
	struct ibv_qp *qp = verbs_qp_of(base)->qp;
	struct verbs_path path = {.port = dev->port};
	int rc = 0;

	if (packed != NULL) {
		memcpy(&path, packed->driver_data, sizeof(path));
		path.timeout_ns = rdmsg_route_timeout_ns(&dev->base, packed);
		if (packed->peer_timeout_ns != 0)
			path.timeout_ns = RTE_MIN(path.timeout_ns, packed->peer_timeout_ns);
	}
	/* The kernel knows no step from RESET to ERR. */
	if (state == RDMSG_QP_ERR && qp->state == IBV_QPS_RESET)
		rc = take_step(dev, qp, RDMSG_QP_INIT, &path);
	return rc < 0 ? rc : take_step(dev, qp, state, &path);
}
