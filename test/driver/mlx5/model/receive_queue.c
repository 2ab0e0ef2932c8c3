/* SPDX-License-Identifier: BSD-3-Clause */
/* Where a message lands: the next WQE of a QP's own ring, or a slot from an SRQ's linked list. */
#include <rdma/mlx5-abi.h>

#include "connectx.h"

int
command_create_srq(const struct command *command)
{
	const struct ib_uverbs_create_srq *in = command->in;
	const struct mlx5_ib_create_srq *provider = command->provider_in;
	struct mlx5_ib_create_srq_resp *provider_out = command->provider_out;
	struct connectx_srq *srq = srq_create(command, sizeof(*srq));

	if (srq == NULL)
		return errno;
	srq->record = (uint32_t *)(uintptr_t)provider->db_addr;
	srq->core.ring = (uint8_t *)(uintptr_t)provider->buf_addr;
	srq->core.stride = power_of_two_from((1 + MAX(in->max_sge, 1)) * SEGMENT_BYTES);
	provider_out->srqn = srq->core.base.handle + 1;
	return 0;
}

static const struct mlx5_wqe_srq_next_seg *
srq_slot(const struct srq *srq, uint16_t index)
{
	return (const void *)(srq->ring + (size_t)index * srq->stride);
}

static void
srq_prefetch(struct connectx_srq *srq)
{
	uint16_t posted = read_record(srq->record) - srq->core.fetched;

	if (posted >= srq->core.slots)
		violation("The doorbell record of an SRQ of %u slots announces %u receives.",
			  srq->core.slots, posted);
	for (; posted > 0 && srq->prefetched_count < SRQ_PREFETCH; posted--) {
		if (srq->head >= srq->core.slots || srq->held[srq->head])
			violation("An SRQ's list leads to slot %u, which %s.", srq->head,
				  srq->head >= srq->core.slots ? "does not exist"
							       : "is still in use");
		srq->held[srq->head] = true;
		srq->prefetched[srq->prefetched_count++] = srq->head;
		srq->head = be16toh(srq_slot(&srq->core, srq->head)->next_wqe_index);
		srq->core.fetched++;
	}
}

/* Slots are fetched a few at a time and used last first, so that a plain ring cannot pass. */
static bool
srq_take(struct connectx_srq *srq, uint16_t *index)
{
	if (srq->prefetched_count == 0)
		srq_prefetch(srq);
	if (srq->prefetched_count == 0)
		return false;
	*index = srq->prefetched[--srq->prefetched_count];
	return true;
}

static bool
ring_take(struct qp *qp, uint16_t *index)
{
	uint16_t posted = read_record(&CX_QP(qp)->record[MLX5_RCV_DBR]) - qp->rq.consumed;

	if (posted > qp->receive_wqes)
		violation("The doorbell record of QP %#x announces %u receives in a ring of %u.",
			  qp->num, posted, qp->receive_wqes);
	if (posted == 0)
		return false;
	*index = qp->rq.consumed++;
	return true;
}

bool
receive_take(struct qp *qp)
{
	if (!qp->rq.has_wqe)
		qp->rq.has_wqe = qp->srq != NULL ? srq_take(CX_SRQ(qp->srq), &qp->rq.wqe_index)
						 : ring_take(qp, &qp->rq.wqe_index);
	return qp->rq.has_wqe;
}

void
receive_buffers(const struct qp *qp, struct buffers *buffers)
{
	const struct mlx5_wqe_data_seg *at;
	unsigned int room;

	if (qp->srq != NULL) {
		at = (const void *)(srq_slot(qp->srq, qp->rq.wqe_index) + 1);
		room = qp->srq->stride / SEGMENT_BYTES - 1;
	} else {
		at = (const void *)(qp->receive_ring +
				    (size_t)(qp->rq.wqe_index % qp->receive_wqes) *
					    qp->receive_stride);
		room = qp->receive_stride / SEGMENT_BYTES;
	}
	buffers->count = 0;
	buffers->length = 0;
	for (; buffers->count < room && be32toh(at->lkey) != MLX5_INVALID_LKEY; at++) {
		if (at->byte_count == 0)
			violation("A receive of QP %#x has a segment of length 0, which means "
				  "2 GiB: end the list with the invalid lkey.",
				  qp->num);
		buffers->segments[buffers->count++] = (struct segment){
			.address = be64toh(at->addr),
			.lkey = be32toh(at->lkey),
			.length = be32toh(at->byte_count),
		};
		buffers->length += be32toh(at->byte_count);
	}
}

void
receive_abandon(struct qp *qp)
{
	if (qp->rq.has_wqe && qp->srq != NULL)
		CX_SRQ(qp->srq)->held[qp->rq.wqe_index] = false;
	qp->rq.has_wqe = false;
}

void
receive_complete(struct qp *qp, struct completion completion)
{
	completion.wqe_index = qp->rq.wqe_index;
	if (completion.syndrome != 0)
		completion.opcode = MLX5_CQE_RESP_ERR;
	receive_abandon(qp);
	cq_complete(qp->receive_cq, qp, &completion);
}

/* Of an SRQ, only the slot that the QP was filling is flushed. */
bool
receive_flush(struct qp *qp)
{
	bool progress = false;

	while (qp->srq != NULL ? qp->rq.has_wqe : receive_take(qp)) {
		receive_complete(qp,
				 (struct completion){.syndrome = MLX5_CQE_SYNDROME_WR_FLUSH_ERR});
		progress = true;
	}
	if (qp->srq != NULL && !qp->rq.end_reported && !CX_QP(qp)->last_wqe_held) {
		channel_raise(qp->base.context->async, &qp->base, IBV_EVENT_QP_LAST_WQE_REACHED);
		progress = qp->rq.end_reported = true;
	}
	return progress;
}
