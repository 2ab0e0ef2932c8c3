/* SPDX-License-Identifier: BSD-3-Clause */
/* The hooks by which a test looks into the model and makes things go wrong. */
#include "connectx.h"

static struct qp *
lock_qp(uint32_t qp_num)
{
	struct qp *qp;

	nic_lock();
	TAILQ_FOREACH(qp, &nic.qps, link)
		if (qp->num == qp_num)
			return qp;
	violation("A hook was given QP %#x, which this process does not have.", qp_num);
}

static void
wake_and_unlock(void)
{
	nic_wake(0);
	nic_unlock();
}

void
mlx5_model_pause(void)
{
	nic_pause();
}

void
mlx5_model_resume(void)
{
	nic_resume();
}

bool
mlx5_model_step(void)
{
	return nic_step();
}

unsigned int
mlx5_model_list_qps(uint32_t *qp_nums, unsigned int room)
{
	unsigned int count = 0;
	const struct qp *qp;

	nic_lock();
	TAILQ_FOREACH(qp, &nic.qps, link) {
		if (count < room)
			qp_nums[count] = qp->num;
		count++;
	}
	nic_unlock();
	return count;
}

struct mlx5_model_qp_info
mlx5_model_query_qp(uint32_t qp_num)
{
	const struct qp *qp = lock_qp(qp_num);
	struct mlx5_model_qp_info info = CX_QP(qp)->counts;

	info.state = qp->state;
	info.peer_qp_num = qp->attr.dest_qp_num;
	info.ack_timeout = qp->attr.timeout;
	info.retries = qp->attr.retry_cnt;
	info.send_blocks = qp->send_blocks;
	info.send_record = read_record(&CX_QP(qp)->record[MLX5_SND_DBR]);
	nic_unlock();
	return info;
}

void
mlx5_model_fail_send(uint32_t qp_num, unsigned int after, uint8_t syndrome)
{
	lock_qp(qp_num)->sq.injection = (struct injection){after, syndrome};
	nic_unlock();
}

void
mlx5_model_fail_receive(uint32_t qp_num, unsigned int after, uint8_t syndrome)
{
	lock_qp(qp_num)->rq.injection = (struct injection){after, syndrome};
	nic_unlock();
}

static void
raise_on_srq(struct srq *srq, enum ibv_event_type type)
{
	struct qp *qp;

	if (srq == NULL)
		violation("An SRQ's event was asked of a QP that has no SRQ.");
	channel_raise(srq->base.context->async, &srq->base, type);
	TAILQ_FOREACH(qp, &nic.qps, link)
		if (qp->srq == srq && type == IBV_EVENT_SRQ_ERR)
			qp_fail(qp);
}

static void
raise_on_context(struct context *context, enum ibv_event_type type)
{
	struct qp *qp;

	context->dead |= type == IBV_EVENT_DEVICE_FATAL;
	if (type == IBV_EVENT_PORT_ERR || type == IBV_EVENT_PORT_ACTIVE)
		context->port_down = type == IBV_EVENT_PORT_ERR;
	TAILQ_FOREACH(qp, &nic.qps, link)
		if (qp->base.context == context)
			qp_publish(qp);
	channel_raise(context->async, NULL, type);
}

void
mlx5_model_raise(uint32_t qp_num, enum ibv_event_type type)
{
	struct qp *qp = lock_qp(qp_num);

	switch (type) {
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
		qp_fail(qp);
		/* fall through */
	case IBV_EVENT_COMM_EST:
	case IBV_EVENT_SQ_DRAINED:
	case IBV_EVENT_PATH_MIG:
	case IBV_EVENT_PATH_MIG_ERR:
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		channel_raise(qp->base.context->async, &qp->base, type);
		break;
	case IBV_EVENT_CQ_ERR:
		qp->send_cq->broken = true;
		cq_report_breakage(qp->send_cq);
		break;
	case IBV_EVENT_SRQ_ERR:
	case IBV_EVENT_SRQ_LIMIT_REACHED:
		raise_on_srq(qp->srq, type);
		break;
	default:
		raise_on_context(qp->base.context, type);
	}
	wake_and_unlock();
}

void
mlx5_model_hold_flush(uint32_t qp_num, bool held)
{
	CX_QP(lock_qp(qp_num))->flush_held = held;
	wake_and_unlock();
}

void
mlx5_model_hold_last_wqe(uint32_t qp_num, bool held)
{
	CX_QP(lock_qp(qp_num))->last_wqe_held = held;
	wake_and_unlock();
}

void
mlx5_model_plant_cqe(uint32_t qp_num, bool receive_cq, const void *entry)
{
	const struct qp *qp = lock_qp(qp_num);
	struct cq *cq = receive_cq ? qp->receive_cq : qp->send_cq;
	struct mlx5_cqe64 halves[2];
	uint8_t *copy = (uint8_t *)halves + sizeof(halves) - cq->entry_bytes;

	memcpy(copy, entry, cq->entry_bytes);
	halves[1].srqn_uidx = htobe32(CX_QP(qp)->user_index);
	cq_append(cq, copy, false);
	nic_unlock();
}
