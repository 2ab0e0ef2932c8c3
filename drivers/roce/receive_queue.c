/* SPDX-License-Identifier: BSD-3-Clause */
/* Buffers for SENDs: a lane's SRQ, or a queue for each QP. */
#include <errno.h>

#include "lane.h"

static unsigned int
post_to_srq(struct roce_lane *lane, const struct rdmsg_recv_wr *wrs, unsigned int n)
{
	n = RTE_MIN(n, lane->srq_depth - lane->srq_count);
	memcpy(&lane->srq[lane->srq_count], wrs, n * sizeof(*wrs));
	lane->srq_count += n;
	return n;
}

static unsigned int
post_to_qp(struct roce_qp *qp, const struct rdmsg_recv_wr *wrs, unsigned int n)
{
	struct roce_responder *r = &qp->responder;

	n = RTE_MIN(n, r->rq_depth - r->rq_count);
	for (unsigned int i = 0; i < n; i++) {
		uint32_t place = r->rq_first + r->rq_count++;

		r->rq[place < r->rq_depth ? place : place - r->rq_depth] = wrs[i];
	}
	if (qp->state == RDMSG_QP_ERR)
		list_append(&roce_lane_of(qp->base.lane)->flushing, &qp->flushing_link);
	return n;
}

int
roce_post_recv(struct rdmsg_lane *base, struct rdmsg_qp *qp, const struct rdmsg_recv_wr *wrs,
	       unsigned int n, unsigned int *posted)
{
	*posted = 0;
	if (qp == NULL)
		*posted = post_to_srq(roce_lane_of(base), wrs, n);
	else if (roce_qp_of(qp)->state == RDMSG_QP_RESET)
		return -EINVAL;
	else
		*posted = post_to_qp(roce_qp_of(qp), wrs, n);
	return *posted == n ? 0 : -ENOMEM;
}

unsigned int
roce_flush_receives(struct roce_lane *lane, struct rdmsg_wc *wcs, unsigned int n)
{
	unsigned int count = 0;

	while (count < n && !list_is_empty(&lane->flushing)) {
		struct roce_qp *qp = LIST_FRONT(&lane->flushing, struct roce_qp, flushing_link);
		struct roce_responder *r = &qp->responder;

		if (r->has_buffer || (r->rq_count > 0 && roce_take_buffer(lane, r)))
			roce_complete_buffer(qp, RDMSG_WC_FLUSH, &wcs[count++]);
		else
			list_remove(&qp->flushing_link);
	}
	return count;
}
