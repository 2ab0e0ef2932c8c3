/* SPDX-License-Identifier: BSD-3-Clause */
/* Writes receive WQEs, to the SRQ's linked list or to a QP's own ring. */
#include <errno.h>

#include <rte_branch_prediction.h>

#include "barrier.h"
#include "mlx5.h"

/*
 * Slots come back in any order. Linking each to the next free one only as it is posted keeps the
 * list in address order, in which the NIC fetches it fastest.
 */
static unsigned int
post_to_srq(struct direct_srq *srq, const struct rdmsg_recv_wr *wrs, unsigned int n)
{
	struct srq_wqe *wqes = srq->wqes;
	uint64_t *wr_ids = srq->wr_ids;
	bool *posted = srq->posted;
	size_t slot = srq->next, mask = srq->mask;

	n = RTE_MIN(n, srq->room);
	for (const struct rdmsg_recv_wr *wr = wrs; wr != wrs + n; wr++) {
		struct srq_wqe *wqe = &wqes[slot];

		direct_put_sge(&wqe->buffer, &wr->sge);
		wr_ids[slot] = wr->wr_id;
		posted[slot] = true;
		do
			slot = (slot + 1) & mask;
		while (unlikely(posted[slot]));
		wqe->link.next_wqe_index = htobe16(slot);
	}
	srq->next = slot;
	srq->room -= n;
	srq->posts += n;
	mlx5_order_stores();
	*srq->doorbell_record = htobe32((uint16_t)srq->posts);
	return n;
}

static unsigned int
post_to_qp(struct direct_qp *qp, const struct rdmsg_recv_wr *wrs, unsigned int n)
{
	struct direct_rq rq = qp->rq;

	n = RTE_MIN(n, rq.count - (rq.posts - rq.retired));
	for (const struct rdmsg_recv_wr *wr = wrs; wr != wrs + n; wr++) {
		uint32_t slot = rq.posts++ & (rq.count - 1);

		direct_put_sge(&rq.wqes[slot], &wr->sge);
		rq.wr_ids[slot] = wr->wr_id;
	}
	qp->rq.posts = rq.posts;
	mlx5_order_stores();
	qp->doorbell_records[MLX5_RCV_DBR] = htobe32((uint16_t)rq.posts);
	return n;
}

int
direct_post_recv(struct rdmsg_lane *lane, struct rdmsg_qp *qp, const struct rdmsg_recv_wr *wrs,
		 unsigned int n, unsigned int *posted)
{
	*posted = qp == NULL ? post_to_srq(&direct_lane_of(lane)->srq, wrs, n)
			     : post_to_qp(direct_qp_of(qp), wrs, n);
	return *posted == n ? 0 : -ENOMEM;
}
