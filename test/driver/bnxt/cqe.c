/* SPDX-License-Identifier: BSD-3-Clause */
/* Writes CQEs. The NIC flushes nothing: one entry says that a QP has ended, and software does. */
#include "bnxt.h"

enum cqe_type {
	CQE_SEND = 0x0,
	CQE_RECEIVE = 0x1,
	CQE_TERMINAL = 0xe,
};

struct cqe {
	union {
		struct {
			uint64_t qp;
			uint32_t next_index; /* it stands for every WQE before this one */
		} send;
		struct {
			uint32_t length, immediate;
			uint64_t qp, mr;
		} receive;
	};
	uint8_t type_and_phase;
	uint8_t status;
	uint16_t flags;
	uint32_t tag;
};

static const uint8_t send_statuses[] = {
	[MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR] = 2,  [MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR] = 3,
	[MLX5_CQE_SYNDROME_LOCAL_PROT_ERR] = 4,	   [MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR] = 6,
	[MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR] = 7, [MLX5_CQE_SYNDROME_REMOTE_OP_ERR] = 8,
	[MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR] = 9, [MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR] = 10,
};

static const uint8_t receive_statuses[] = {
	[MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR] = 2,
	[MLX5_CQE_SYNDROME_LOCAL_PROT_ERR] = 3,
};

static void
append(struct cq *cq, enum cqe_type type, struct cqe cqe)
{
	struct cqe *slot = (struct cqe *)cq->ring + cq->produced % cq->entries;
	bool phase = cq->produced / cq->entries % 2 == 0;

	if (!cq->broken && (cq->produced + 1) % cq->entries == BNXT_CQ(cq)->consumed)
		cq_overrun(cq);
	if (cq->broken)
		return;
	cqe.type_and_phase = !phase;
	*slot = cqe;
	__atomic_store_n(&slot->type_and_phase, type << 1 | phase, __ATOMIC_RELEASE);
	cq_count_entry(cq, false);
}

void
cq_complete(struct cq *cq, struct qp *qp, const struct completion *completion)
{
	append(cq, CQE_SEND,
	       (struct cqe){
		       .send.qp = htole64(BNXT_QP(qp)->provider_handle),
		       .send.next_index = htole32((uint16_t)(completion->wqe_index + 1)),
		       .status = send_statuses[completion->syndrome],
	       });
}

void
receive_complete(struct qp *qp, struct completion completion)
{
	qp->rq.has_wqe = false;
	append(qp->receive_cq, CQE_RECEIVE,
	       (struct cqe){
		       .receive.qp = htole64(BNXT_QP(qp)->provider_handle),
		       .receive.length = htole32(completion.length),
		       .status = receive_statuses[completion.syndrome],
		       .tag = BNXT_QP(qp)->receive.length,
	       });
}

bool
qp_flush(struct qp *qp)
{
	const struct cqe terminal = {.send.qp = htole64(BNXT_QP(qp)->provider_handle)};

	if (qp->rq.end_reported)
		return false;
	qp->rq.end_reported = true;
	append(qp->send_cq, CQE_TERMINAL, terminal);
	if (qp->receive_cq != qp->send_cq)
		append(qp->receive_cq, CQE_TERMINAL, terminal);
	return true;
}
