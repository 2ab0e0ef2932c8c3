/* SPDX-License-Identifier: BSD-3-Clause */
/* The provider's part of each command: where its rings are. Their sizes follow from the core's. */
#include <unistd.h>

#include <rdma/bnxt_re-abi.h>

#include "bnxt.h"

#define SPARE_SEND_WQES 128
#define FIRST_PHASE 1

const struct product product = {
	.name = "bnxt",
	.settings_prefix = "BNXT_MODEL_",
	.vendor_id = 0x14e4,
	.part_id = 0x16d7,
	.max_qp_wr = MAX_QUEUE_DEPTH - SPARE_SEND_WQES - 1,
	.max_sge = WQE_SEGMENTS,
};

int
command_get_context(const struct command *command)
{
	*(struct bnxt_re_uctx_resp *)command->provider_out = (struct bnxt_re_uctx_resp){
		.max_qp = FABRIC_QPS,
		.pg_size = getpagesize(),
		.cqe_sz = CQE_BYTES,
		.max_cqd = (1 << 20) - 1,
	};
	return context_start(command);
}

int
context_ioctl(struct context *context __attribute__((unused)),
	      void *request __attribute__((unused)))
{
	return ENOTTY;
}

int
command_create_cq(const struct command *command)
{
	const struct bnxt_re_cq_req *provider = command->provider_in;
	struct cq *cq = cq_create(command, sizeof(struct bnxt_cq));

	if (cq == NULL)
		return errno;
	cq->ring = (uint8_t *)(uintptr_t)provider->cq_va;
	*(struct bnxt_re_cq_resp *)command->provider_out = (struct bnxt_re_cq_resp){
		.cqid = ID_OF_HANDLE(cq->base.handle),
		.phase = FIRST_PHASE,
	};
	return 0;
}

int
command_create_srq(const struct command *command)
{
	const struct bnxt_re_srq_req *provider = command->provider_in;
	struct bnxt_re_srq_resp *provider_out = command->provider_out;
	struct srq *srq = srq_create(command, sizeof(struct bnxt_srq));

	if (srq == NULL)
		return errno;
	srq->ring = (uint8_t *)(uintptr_t)provider->srqva;
	provider_out->srqid = ID_OF_HANDLE(srq->base.handle);
	return 0;
}

int
command_create_qp(const struct command *command)
{
	const struct ib_uverbs_create_qp *in = command->in;
	const struct bnxt_re_qp_req *provider = command->provider_in;
	struct bnxt_re_qp_resp *provider_out = command->provider_out;
	struct qp *qp;

	if (in->qp_type != IBV_QPT_RC)
		return EOPNOTSUPP;
	qp = qp_create(command, sizeof(struct bnxt_qp));
	if (qp == NULL)
		return errno;
	BNXT_QP(qp)->provider_handle = provider->qp_handle;
	qp->send_ring = (uint8_t *)(uintptr_t)provider->qpsva;
	qp->send_blocks = power_of_two_from(in->max_send_wr + 1 + SPARE_SEND_WQES);
	qp->receive_ring = (uint8_t *)(uintptr_t)provider->qprva;
	qp->receive_wqes = power_of_two_from(MAX(in->max_recv_wr, 1) + 1);
	provider_out->qpid = qp->num;
	return 0;
}

void
qp_will_move(struct qp *qp, enum ibv_qp_state to)
{
	if (to == IBV_QPS_RESET)
		BNXT_QP(qp)->receives_posted = 0;
	/* At once, or a QP that is soon destroyed would only sometimes meet its terminal entry. */
	if (to == IBV_QPS_ERR)
		qp_flush(qp);
}

/* This NIC's objects hold nothing beyond the core's. */
void
object_will_go(struct object *object __attribute__((unused)))
{
}
