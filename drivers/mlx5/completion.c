/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Reads CQEs. They are input: one that names no posted work changes no queue, and is passed on with
 * a wr_id of 0 and the status OTHER.
 */
#include <assert.h>

#include <rte_branch_prediction.h>

#include "util/copy.h"

#include "barrier.h"
#include "mlx5.h"

#define OPCODE_SHIFT 4
#define VOID_QP_NUM UINT32_MAX /* with an opcode that no WQE has, so no NIC writes it */
#define SCATTER_BITS (MLX5_INLINE_SCATTER_32 | MLX5_INLINE_SCATTER_64)

static __rte_always_inline struct mlx5_cqe64 *
cqe_at(const struct direct_cq *cq, uint32_t index)
{
	return (struct mlx5_cqe64 *)(cq->entries + (size_t)(index & (cq->count - 1)) * cq->stride);
}

static __rte_always_inline uint8_t
owner_at(const struct direct_cq *cq, uint32_t index)
{
	return (index & cq->count) != 0;
}

static __rte_always_inline uint8_t
load_op_own(const struct mlx5_cqe64 *cqe)
{
	return *(const volatile uint8_t *)&cqe->op_own;
}

/* NULL if the NIC has not written it on this lap. A fresh ring has the first lap's owner bit. */
static __rte_always_inline struct mlx5_cqe64 *
ready_cqe(const struct direct_cq *cq, uint32_t index)
{
	struct mlx5_cqe64 *cqe = cqe_at(cq, index);
	uint8_t op_own = load_op_own(cqe);

	if ((op_own & MLX5_CQE_OWNER_MASK) != owner_at(cq, index) ||
	    op_own >> OPCODE_SHIFT == MLX5_CQE_INVALID)
		return NULL;
	mlx5_order_loads();
	return cqe;
}

static __rte_always_inline void
release_cqes(const struct direct_cq *cq)
{
	mlx5_order_loads();
	*cq->doorbell_record = htobe32(cq->taken & 0xffffff);
}

static __rte_always_inline uint32_t
qp_num_of(const struct mlx5_cqe64 *cqe)
{
	return be32toh(cqe->sop_drop_qpn) & MLX5_QP_NUM_MASK;
}

static __rte_always_inline bool
is_void(const struct mlx5_cqe64 *cqe)
{
	return cqe->sop_drop_qpn == VOID_QP_NUM;
}

/* The CQE names the first block of its WQE, and retires those before it too. */
static __rte_always_inline bool
retire_sends(struct direct_sq *sq, uint16_t counter, uint64_t *wr_id)
{
	const struct send_record *record = &sq->records[counter & (sq->blocks - 1)];

	if (unlikely((uint16_t)(sq->head - 1 - counter) >= sq->blocks ||
		     record->number <= sq->retired))
		return false;
	sq->retired = record->number;
	*wr_id = record->wr_id;
	return true;
}

static __rte_always_inline void
take_send(struct direct_lane *lane, const struct mlx5_cqe64 *cqe, struct rdmsg_wc *wc)
{
	struct direct_qp *qp = *direct_qp_link(lane, qp_num_of(cqe));
	uint8_t opcode = cqe->op_own >> OPCODE_SHIFT;
	uint8_t sent = be32toh(cqe->sop_drop_qpn) >> 24;

	*wc = (struct rdmsg_wc){
		.qp_num = qp_num_of(cqe),
		.status = RDMSG_WC_OTHER,
		.opcode = sent == MLX5_OPCODE_RDMA_WRITE  ? RDMSG_OP_WRITE
			  : sent == MLX5_OPCODE_RDMA_READ ? RDMSG_OP_READ
							  : RDMSG_OP_SEND,
	};
	if (unlikely((opcode != MLX5_CQE_REQ && opcode != MLX5_CQE_REQ_ERR) || qp == NULL ||
		     !retire_sends(&qp->sq, be16toh(cqe->wqe_counter), &wc->wr_id)))
		return;
	if (unlikely(opcode == MLX5_CQE_REQ_ERR))
		direct_explain_error(lane, (const struct mlx5_err_cqe *)cqe, wc);
	else if (likely(!(cqe->op_own & SCATTER_BITS))) /* no QP lets a READ's data come this way */
		wc->status = RDMSG_WC_SUCCESS;
}

int
direct_poll_send(struct rdmsg_lane *base, struct rdmsg_wc *wcs, unsigned int n)
{
	struct direct_lane *lane = direct_lane_of(base);
	struct direct_cq *cq = &lane->send_cq;
	const struct mlx5_cqe64 *cqe = ready_cqe(cq, cq->taken);
	unsigned int done = 0;

	if (cqe == NULL)
		return 0;
	for (; cqe != NULL && done < n; cqe = ready_cqe(cq, ++cq->taken))
		if (likely(!is_void(cqe)))
			take_send(lane, cqe, &wcs[done++]);
	release_cqes(cq);
	return (int)done;
}

/* Both return the buffer that the CQE has used up, or NULL if there is none such. */
static const struct mlx5_wqe_data_seg *
retire_srq_slot(struct direct_srq *srq, uint16_t slot, uint64_t *wr_id)
{
	if (unlikely(slot > srq->mask || !srq->posted[slot]))
		return NULL;
	srq->posted[slot] = false;
	srq->room++;
	*wr_id = srq->wr_ids[slot];
	return &srq->wqes[slot].buffer;
}

static const struct mlx5_wqe_data_seg *
retire_own_receive(struct direct_qp *qp, uint64_t *wr_id)
{
	uint32_t slot;

	if (unlikely(qp == NULL || qp->rq.retired == qp->rq.posts))
		return NULL;
	slot = qp->rq.retired++ & (qp->rq.count - 1);
	*wr_id = qp->rq.wr_ids[slot];
	return &qp->rq.wqes[slot];
}

/* A short message is in the CQE, or in the half before it, and its buffer is still untouched. */
static __rte_always_inline enum rdmsg_wc_status
copy_scattered(const struct direct_cq *cq, const struct mlx5_cqe64 *cqe, uint32_t length,
	       const struct mlx5_wqe_data_seg *buffer)
{
	uint8_t where = cqe->op_own & SCATTER_BITS;
	bool before = where == MLX5_INLINE_SCATTER_64;

	/* Both bits mean a compressed CQE, which was not asked for. */
	if (where == SCATTER_BITS || length > (before ? cq->stride - sizeof(*cqe) : 32))
		return RDMSG_WC_OTHER;
	if (length > be32toh(buffer->byte_count))
		return RDMSG_WC_LOCAL_LENGTH;
	rdmsg_copy_short((uint8_t *)(uintptr_t)be64toh(buffer->addr),
			 (const uint8_t *)(before ? cqe - 1 : cqe), length);
	return RDMSG_WC_SUCCESS;
}

static __rte_noinline void
take_receive(struct direct_lane *lane, const struct mlx5_cqe64 *cqe, struct rdmsg_wc *wc)
{
	uint8_t opcode = cqe->op_own >> OPCODE_SHIFT;
	const struct mlx5_wqe_data_seg *buffer;

	*wc = (struct rdmsg_wc){
		.qp_num = qp_num_of(cqe), .status = RDMSG_WC_OTHER, .opcode = RDMSG_OP_RECV};
	if (unlikely((opcode < MLX5_CQE_RESP_WR_IMM || opcode > MLX5_CQE_RESP_SEND_INV) &&
		     opcode != MLX5_CQE_RESP_ERR))
		return;
	buffer = lane->verbs.srq != NULL
			 ? retire_srq_slot(&lane->srq, be16toh(cqe->wqe_counter), &wc->wr_id)
			 : retire_own_receive(*direct_qp_link(lane, wc->qp_num), &wc->wr_id);
	if (unlikely(buffer == NULL))
		return;
	if (unlikely(opcode == MLX5_CQE_RESP_ERR)) {
		direct_explain_error(lane, (const struct mlx5_err_cqe *)cqe, wc);
		return;
	}
	wc->byte_len = be32toh(cqe->byte_cnt);
	if (unlikely(opcode == MLX5_CQE_RESP_WR_IMM))
		wc->status = RDMSG_WC_BAD_RESPONSE; /* it took a buffer and did not fill it */
	else if (cqe->op_own & SCATTER_BITS)
		wc->status = copy_scattered(&lane->recv_cq, cqe, wc->byte_len, buffer);
	else
		wc->status = RDMSG_WC_SUCCESS;
}

static_assert(offsetof(struct rdmsg_wc, qp_num) == 8 && offsetof(struct rdmsg_wc, byte_len) == 12 &&
		      offsetof(struct rdmsg_wc, opcode) == 22 && sizeof(struct rdmsg_wc) == 24 &&
		      RDMSG_WC_SUCCESS == 0,
	      "put_plain_receive() knows this layout");

/* All but the wr_id, in one shuffle of the 16 bytes from the CQE's length to its QP number. */
static __rte_always_inline void
put_plain_receive(struct rdmsg_wc *wc, const struct mlx5_cqe64 *cqe)
{
	const direct_bytes kept = {255, 255, 255, 0, 255, 255, 255, 255};
	const direct_bytes constant = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, RDMSG_OP_RECV};
	direct_bytes bytes;

	memcpy(&bytes, (const uint8_t *)cqe + offsetof(struct mlx5_cqe64, byte_cnt), sizeof(bytes));
	bytes = __builtin_shufflevector(bytes, bytes, 15, 14, 13, 12, 3, 2, 1, 0, 0, 0, 0, 0, 0, 0,
					0, 0);
	bytes = (bytes & kept) | constant;
	memcpy((uint8_t *)wc + offsetof(struct rdmsg_wc, qp_num), &bytes, sizeof(bytes));
}

/* Takes CQEs while they are good SENDs into the SRQ's buffers, up to the end of the ring. */
static __rte_always_inline unsigned int
take_run(struct direct_lane *lane, const struct mlx5_cqe64 *cqe, struct rdmsg_wc *wcs,
	 unsigned int n, uint8_t scatter_bits)
{
	const struct direct_cq *cq = &lane->recv_cq;
	const uint8_t plain = MLX5_CQE_RESP_SEND << OPCODE_SHIFT | owner_at(cq, cq->taken);
	const size_t stride = cq->stride, slots = (size_t)lane->srq.mask + 1;
	const uint64_t *wr_ids = lane->srq.wr_ids;
	bool *posted = lane->srq.posted;
	struct rdmsg_wc *wc = wcs;

	n = RTE_MIN(n, cq->count - (cq->taken & (cq->count - 1)));
	for (; likely(wc != wcs + n); wc++) {
		uint8_t op_own = load_op_own(cqe);
		size_t slot;

		if (unlikely((op_own & ~scatter_bits) != plain))
			break;
		mlx5_order_loads();
		slot = be16toh(cqe->wqe_counter);
		if (unlikely(slot >= slots || !posted[slot]))
			break;
		if (unlikely(op_own != plain) &&
		    copy_scattered(cq, cqe, be32toh(cqe->byte_cnt), &lane->srq.wqes[slot].buffer) !=
			    RDMSG_WC_SUCCESS)
			break;
		posted[slot] = false;
		wc->wr_id = wr_ids[slot];
		put_plain_receive(wc, cqe);
		cqe = RTE_PTR_ADD(cqe, stride);
	}
	lane->srq.room += wc - wcs;
	return wc - wcs;
}

/* Functions of their own, so that each loop has all the registers. */
static __rte_noinline unsigned int
take_plain_receives(struct direct_lane *lane, const struct mlx5_cqe64 *cqe, struct rdmsg_wc *wcs,
		    unsigned int n)
{
	return take_run(lane, cqe, wcs, n, 0);
}

static __rte_noinline unsigned int
take_scattered_too(struct direct_lane *lane, const struct mlx5_cqe64 *cqe, struct rdmsg_wc *wcs,
		   unsigned int n)
{
	return take_run(lane, cqe, wcs, n, SCATTER_BITS);
}

/* Apart from its caller, so that a poll of an empty CQ saves no registers. */
static __rte_noinline int
take_receives(struct direct_lane *lane, const struct mlx5_cqe64 *cqe, struct rdmsg_wc *wcs,
	      unsigned int n)
{
	struct direct_cq *cq = &lane->recv_cq;
	unsigned int done = 0;

	for (; done < n && cqe != NULL; cqe = ready_cqe(cq, cq->taken)) {
		unsigned int plain = 0;

		if (likely(lane->verbs.srq != NULL))
			plain = cqe->op_own & SCATTER_BITS
					? take_scattered_too(lane, cqe, &wcs[done], n - done)
					: take_plain_receives(lane, cqe, &wcs[done], n - done);
		done += plain;
		cq->taken += plain;
		if (plain > 0)
			continue;
		if (likely(lane->verbs.srq != NULL || !is_void(cqe)))
			take_receive(lane, cqe, &wcs[done++]);
		cq->taken++;
	}
	release_cqes(cq);
	return (int)done;
}

int
direct_poll_recv(struct rdmsg_lane *base, struct rdmsg_wc *wcs, unsigned int n)
{
	struct direct_lane *lane = direct_lane_of(base);
	const struct mlx5_cqe64 *cqe = ready_cqe(&lane->recv_cq, lane->recv_cq.taken);

	return cqe == NULL ? 0 : take_receives(lane, cqe, wcs, n);
}

static void
void_in_cq(const struct direct_cq *cq, uint32_t qp_num)
{
	struct mlx5_cqe64 *cqe;

	/* A lap later the owner bit differs, so this ends. */
	for (uint32_t index = cq->taken; (cqe = ready_cqe(cq, index)) != NULL; index++)
		if (qp_num_of(cqe) == qp_num)
			cqe->sop_drop_qpn = VOID_QP_NUM;
	/* These stores must land before the NIC is let write there again. */
	mlx5_order_stores();
}

void
direct_void_completions(struct direct_lane *lane, uint32_t qp_num)
{
	void_in_cq(&lane->send_cq, qp_num);
	void_in_cq(&lane->recv_cq, qp_num);
}
