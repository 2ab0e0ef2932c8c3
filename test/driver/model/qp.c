/* SPDX-License-Identifier: BSD-3-Clause */
/* QPs: their creation, and the states that the specification lets them take. */
#include <unistd.h>

#include "model.h"

const uint8_t routed_gid[GID_BYTES] = {[10] = 0xff, 0xff, 127, 0, 0, 1};

bool
is_routed(uint8_t source_gid_index, const uint8_t *destination_gid)
{
	return source_gid_index == ROUTED_GID_INDEX &&
	       memcmp(destination_gid, routed_gid, sizeof(routed_gid)) == 0;
}

static bool
has_route(const struct qp *qp)
{
	return qp->is_datagram || is_routed(qp->attr.dest.sgid_index, qp->attr.dest.dgid);
}

void
qp_publish(struct qp *qp)
{
	const struct context *context = qp->base.context;

	fabric_lock(qp->port);
	qp->port->route = (struct route){
		.owner = getpid(),
		.live = (qp->state == IBV_QPS_RTR || qp->state == IBV_QPS_RTS) && has_route(qp) &&
			!context->port_down && !context->dead,
		.takes_datagrams = qp->is_datagram,
		.mtu = qp->attr.path_mtu,
		.rnr_retry = qp->attr.rnr_retry,
		.peer_qp_num = qp->attr.dest_qp_num,
		.send_psn = qp->attr.sq_psn & PSN_MASK,
		.receive_psn = qp->attr.rq_psn & PSN_MASK,
		.qkey = qp->attr.qkey,
	};
	if (qp->state == IBV_QPS_RESET)
		qp->port->sent = qp->port->answered = 0;
	fabric_unlock(qp->port);
}

void
qp_fail(struct qp *qp)
{
	qp->state = IBV_QPS_ERR;
	qp_publish(qp);
}

/* Completions that it has written stay in the CQs. */
static void
reset(struct qp *qp)
{
	qp->state = IBV_QPS_RESET;
	memset(&qp->attr, 0, sizeof(qp->attr));
	memset(&qp->sq, 0, sizeof(qp->sq));
	memset(&qp->rq, 0, sizeof(qp->rq));
	qp_publish(qp);
}

static void
count_users(struct qp *qp, int change)
{
	qp->pd->users += change;
	qp->send_cq->base.users += change;
	qp->receive_cq->base.users += change;
	if (qp->srq != NULL)
		qp->srq->base.users += change;
}

void *
qp_create(const struct command *command, size_t size)
{
	const struct ib_uverbs_create_qp *in = command->in;
	struct context *context = command->context;
	struct qp *qp,
		wanted = {
			.pd = object_find(context, KIND_PD, in->pd_handle),
			.send_cq = object_find(context, KIND_CQ, in->send_cq_handle),
			.receive_cq = object_find(context, KIND_CQ, in->recv_cq_handle),
			.srq = in->is_srq ? object_find(context, KIND_SRQ, in->srq_handle) : NULL,
			.is_datagram = in->qp_type == IBV_QPT_UD,
		};

	if (wanted.pd == NULL || wanted.send_cq == NULL || wanted.receive_cq == NULL ||
	    (in->is_srq && wanted.srq == NULL)) {
		errno = EINVAL;
		return NULL;
	}
	wanted.num = fabric_claim();
	if (wanted.num == 0) {
		errno = ENOMEM;
		return NULL;
	}
	qp = object_create(context, KIND_QP, size);
	wanted.base = qp->base;
	*qp = wanted;
	qp->base.user_handle = in->user_handle;
	qp->port = fabric_port(qp->num);
	count_users(qp, 1);
	TAILQ_INSERT_TAIL(&nic.qps, qp, link);
	reset(qp);
	*(struct ib_uverbs_create_qp_resp *)command->out = (struct ib_uverbs_create_qp_resp){
		.qp_handle = qp->base.handle,
		.qpn = qp->num,
		.max_send_wr = in->max_send_wr,
		.max_recv_wr = in->max_recv_wr,
		.max_send_sge = in->max_send_sge,
		.max_recv_sge = in->max_recv_sge,
		.max_inline_data = in->max_inline_data,
	};
	return qp;
}

void
qp_release(struct qp *qp)
{
	reset(qp);
	fabric_release(qp->num);
	count_users(qp, -1);
	TAILQ_REMOVE(&nic.qps, qp, link);
}

#define FOR_UD_INIT (IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY)
#define IN_RTS (IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER)

static const struct transition {
	enum ibv_qp_state from, to;
	uint32_t required, optional;
	bool is_datagram;
} transitions[] = {
	{IBV_QPS_RESET, IBV_QPS_INIT, FOR_INIT, 0, false},
	{IBV_QPS_INIT, IBV_QPS_INIT, 0, FOR_INIT, false},
	{IBV_QPS_INIT, IBV_QPS_RTR, FOR_RTR, IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX, false},
	{IBV_QPS_RTR, IBV_QPS_RTS, FOR_RTS, IN_RTS, false},
	{IBV_QPS_RTS, IBV_QPS_RTS, 0, IN_RTS, false},
	{IBV_QPS_RESET, IBV_QPS_INIT, FOR_UD_INIT, 0, true},
	{IBV_QPS_INIT, IBV_QPS_RTR, 0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY, true},
	{IBV_QPS_RTR, IBV_QPS_RTS, IBV_QP_SQ_PSN, IBV_QP_CUR_STATE | IBV_QP_QKEY, true},
};

static bool
is_allowed(const struct qp *qp, enum ibv_qp_state to, uint32_t mask)
{
	if (to == IBV_QPS_RESET || to == IBV_QPS_ERR)
		return mask == 0;
	for (size_t i = 0; i < COUNT_OF(transitions); i++)
		if (transitions[i].from == qp->state && transitions[i].to == to &&
		    transitions[i].is_datagram == qp->is_datagram)
			return (mask & ~transitions[i].optional) == transitions[i].required;
	return false;
}

/* Returns the name of an attribute that is out of range, or NULL. */
static const char *
merge(const struct context *context, const struct ib_uverbs_modify_qp *in,
      struct ib_uverbs_modify_qp *attr)
{
#define TAKE(flag, field, valid) \
	do { \
		if (!(in->attr_mask & (flag))) \
			break; \
		if (!(valid)) \
			return #field; \
		attr->field = in->field; \
	} while (0)
	TAKE(IBV_QP_PKEY_INDEX, pkey_index, in->pkey_index == 0);
	TAKE(IBV_QP_PORT, port_num, in->port_num == 1);
	TAKE(IBV_QP_QKEY, qkey, true);
	TAKE(IBV_QP_ACCESS_FLAGS, qp_access_flags, true);
	TAKE(IBV_QP_AV, dest,
	     in->dest.is_global && in->dest.sgid_index < GIDS && in->dest.port_num == 1);
	TAKE(IBV_QP_PATH_MTU, path_mtu,
	     in->path_mtu >= IBV_MTU_256 && in->path_mtu <= context->active_mtu);
	TAKE(IBV_QP_DEST_QPN, dest_qp_num, in->dest_qp_num < 1 << 24);
	TAKE(IBV_QP_RQ_PSN, rq_psn, true);
	TAKE(IBV_QP_SQ_PSN, sq_psn, true);
	TAKE(IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic, in->max_dest_rd_atomic <= MAX_READS);
	TAKE(IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic, in->max_rd_atomic <= MAX_READS);
	TAKE(IBV_QP_MIN_RNR_TIMER, min_rnr_timer, in->min_rnr_timer < 32);
	TAKE(IBV_QP_TIMEOUT, timeout, in->timeout < 32);
	TAKE(IBV_QP_RETRY_CNT, retry_cnt, in->retry_cnt < 8);
	TAKE(IBV_QP_RNR_RETRY, rnr_retry, in->rnr_retry < 8);
#undef TAKE
	return NULL;
}

int
command_modify_qp(const struct command *command)
{
	const struct ib_uverbs_modify_qp *in = command->in;
	struct qp *qp = object_find(command->context, KIND_QP, in->qp_handle);
	struct ib_uverbs_modify_qp attr;
	enum ibv_qp_state to;
	const char *wrong;

	if (qp == NULL)
		return EINVAL;
	to = in->attr_mask & IBV_QP_STATE ? in->qp_state : qp->state;
	if (command->context->dead && to != IBV_QPS_ERR && to != IBV_QPS_RESET)
		return EIO;
	attr = qp->attr;
	if (!is_allowed(qp, to, in->attr_mask & ~IBV_QP_STATE)) {
		complain("QP %#x cannot go from state %d to %d with the attributes %#x.", qp->num,
			 qp->state, to, in->attr_mask);
		return EINVAL;
	}
	wrong = merge(command->context, in, &attr);
	if (wrong != NULL) {
		complain("QP %#x was given a %s that is out of range.", qp->num, wrong);
		return EINVAL;
	}
	qp_will_move(qp, to);
	if (to == IBV_QPS_RESET) {
		reset(qp);
		return 0;
	}
	qp->attr = attr;
	if (to == IBV_QPS_RTR && !has_route(qp))
		complain("QP %#x will reach nobody: only RoCE v2 to 127.0.0.1, from GID %d, is "
			 "routed.",
			 qp->num, ROUTED_GID_INDEX);
	qp->state = to;
	qp_publish(qp);
	nic_wake(0);
	return 0;
}

int
command_query_qp(const struct command *command)
{
	const struct ib_uverbs_query_qp *in = command->in;
	const struct qp *qp = object_find(command->context, KIND_QP, in->qp_handle);

	if (qp == NULL)
		return EINVAL;
	*(struct ib_uverbs_query_qp_resp *)command->out = (struct ib_uverbs_query_qp_resp){
		.dest = qp->attr.dest,
		.max_recv_wr = qp->receive_wqes,
		.qkey = qp->attr.qkey,
		.rq_psn = qp->attr.rq_psn,
		.sq_psn = qp->attr.sq_psn,
		.dest_qp_num = qp->attr.dest_qp_num,
		.qp_access_flags = qp->attr.qp_access_flags,
		.qp_state = qp->state,
		.cur_qp_state = qp->state,
		.path_mtu = qp->attr.path_mtu,
		.max_rd_atomic = qp->attr.max_rd_atomic,
		.max_dest_rd_atomic = qp->attr.max_dest_rd_atomic,
		.min_rnr_timer = qp->attr.min_rnr_timer,
		.port_num = qp->attr.port_num,
		.timeout = qp->attr.timeout,
		.retry_cnt = qp->attr.retry_cnt,
		.rnr_retry = qp->attr.rnr_retry,
	};
	return 0;
}
