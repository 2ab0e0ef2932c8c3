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
	uint64_t *wr_ids = srq->wr_ids;
	bool *posted = srq->posted;
	size_t slot = srq->next;

	n = RTE_MIN(n, srq->room);
	for (size_t left = n; left > 0;) {
		struct srq_wqe *wqe = &srq->wqes[slot];
		const size_t first = slot, end = RTE_MIN(slot + left, (size_t)srq->mask + 1);

#pragma GCC unroll 4
		for (; slot != end; slot++, wqe++, wrs++) {
			if (unlikely(posted[slot]))
				break;
			direct_put_sge(&wqe->buffer, &wrs->sge);
			wqe->link.next_wqe_index = htobe16(slot + 1);
			wr_ids[slot] = wrs->wr_id;
			posted[slot] = true;
		}
		left -= slot - first;
		while (posted[slot &= srq->mask])
			slot++;
		wqe[-1].link.next_wqe_index = htobe16(slot);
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
