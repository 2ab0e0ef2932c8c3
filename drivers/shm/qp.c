/* SPDX-License-Identifier: BSD-3-Clause */
/* A QP's life: creation, its states, and the connection's memory that it borrows from RTR on. */
#include <errno.h>

#include "lane.h"
#include "link.h"
#include "memory.h"
#include "util/apart.h"

static void
qp_free(struct shm_qp *qp)
{
	free(qp->sq);
	free(qp->rq);
	free(qp);
}

int
shm_qp_create(struct rdmsg_lane *base, const struct rdmsg_qp_conf *conf, struct rdmsg_qp **result)
{
	struct shm_lane *lane = shm_lane_of(base);
	struct shm_qp *qp;
	uint32_t index;

	if (conf->send_depth == 0 || conf->send_depth > SHM_MAX_QP_WR ||
	    conf->recv_depth > SHM_MAX_QP_WR)
		return rdmsg_fail(EINVAL, "An shm QP's queues hold 1 to %u requests: ask for that.",
				  SHM_MAX_QP_WR);
	if (lane->free_count == 0 && lane->indexes_used == lane->max_qps)
		return rdmsg_fail(ENOMEM, "The lane has all of its %u QPs: raise max_conns.",
				  lane->max_qps);
	qp = rdmsg_calloc_apart(1, sizeof(*qp));
	if (qp == NULL)
		return shm_fail_system(ENOMEM, "create a QP");
	qp->sq_mask = rte_align32pow2(conf->send_depth) - 1;
	qp->rq_depth = lane->srq_depth == 0 ? conf->recv_depth : 0;
	/* Not zeroed, so that the pages of a queue that is never used are never touched. */
	qp->sq = rdmsg_malloc_apart(((size_t)qp->sq_mask + 1) * sizeof(*qp->sq));
	qp->rq = rdmsg_malloc_apart(((size_t)qp->rq_depth + 1) * sizeof(*qp->rq));
	if (qp->sq == NULL || qp->rq == NULL) {
		qp_free(qp);
		return shm_fail_system(ENOMEM, "create a QP");
	}
	index = lane->free_count > 0 ? lane->free_indexes[--lane->free_count]
				     : lane->indexes_used++;
	lane->qps[index] = qp;
	qp->base.lane = base;
	qp->base.endpoint.qp_num = qp->base.number = index + 1;
	qp->base.endpoint.driver_data[SHM_ENDPOINT_LANE] = lane->index;
	qp->state = RDMSG_QP_RESET;
	qp->heat = SHM_COLD;
	qp->free_places = conf->send_depth;
	qp->tag = conf->tag;
	*result = &qp->base;
	return 0;
}

static int
attach(struct shm_qp *qp, const struct rdmsg_route *path)
{
	struct shm_link *link = path == NULL ? NULL : shm_link_of_path(path);
	enum shm_side peer;
	uint32_t size;

	if (link == NULL || __atomic_exchange_n(&link->attached, true, __ATOMIC_ACQ_REL))
		return rdmsg_fail(EINVAL, "RTR needs the path of a request or a response that no "
					  "other QP has used.");
	peer = shm_link_peer_side(link);
	size = link->ring_size;
	link->qp_tag = qp->tag;
	qp->link = link;
	qp->requests_in = shm_reader_make(shm_link_ring(link, peer, SHM_REQUESTS), size);
	qp->responses_in = shm_reader_make(shm_link_ring(link, peer, SHM_RESPONSES), size);
	qp->requests_out = shm_writer_make(shm_link_ring(link, link->side, SHM_REQUESTS), size);
	qp->responses_out = shm_writer_make(shm_link_ring(link, link->side, SHM_RESPONSES), size);
	qp->peer_bell = &link->peer_bells->bells[link->peer_lane];
	qp->peer_qp_num = link->peer_qp_num;
	shm_lane_warm(qp);
	return 0;
}

/*
 * CLOSED releases this QP's last records to the peer's requester. REVOKED must be seen before any
 * later store to a buffer that was lent.
 */
static void
stop_receiving(struct shm_qp *qp)
{
	shm_responder_abandon(qp);
	if (qp->link != NULL)
		__atomic_fetch_or(&qp->requests_in.ring->flags, SHM_RING_CLOSED | SHM_RING_REVOKED,
				  __ATOMIC_SEQ_CST);
}

void
shm_qp_fail(struct shm_qp *qp, enum rdmsg_wc_status status)
{
	if (qp->state == RDMSG_QP_ERR)
		return;
	qp->state = RDMSG_QP_ERR;
	qp->flush_status = status;
	qp->busy = true;
	stop_receiving(qp);
	shm_lane_warm(qp);
}

int
shm_qp_modify(struct rdmsg_qp *base, enum rdmsg_qp_state state, const struct rdmsg_route *path)
{
	struct shm_qp *qp = shm_qp_of(base);

	if (state == RDMSG_QP_ERR) {
		shm_qp_fail(qp, RDMSG_WC_FLUSH);
		shm_requester_turn(qp);
		return 0;
	}
	if (state != qp->state + 1U || state > RDMSG_QP_RTS)
		return rdmsg_fail(EINVAL, "A QP cannot go from %s to %s: take one step at a time.",
				  rdmsg_qp_state_name(qp->state), rdmsg_qp_state_name(state));
	if (state == RDMSG_QP_RTR) {
		int rc = attach(qp, path);

		if (rc < 0)
			return rc;
	}
	qp->state = state;
	qp->reached_rts = state == RDMSG_QP_RTS;
	return 0;
}

int
shm_qp_query(struct rdmsg_qp *base, enum rdmsg_qp_state *state, uint32_t *peer_qp_num)
{
	*state = shm_qp_of(base)->state;
	*peer_qp_num = shm_qp_of(base)->peer_qp_num;
	return 0;
}

bool
shm_qp_has_input(struct rdmsg_qp *base)
{
	const struct shm_qp *qp = shm_qp_of(base);

	return qp->link != NULL && qp->state != RDMSG_QP_ERR && !qp->cannot_respond &&
	       shm_reader_has_record(&qp->requests_in);
}

int
shm_qp_destroy(struct rdmsg_qp *base)
{
	struct shm_lane *lane = shm_lane_of(base->lane);
	struct shm_qp *qp = shm_qp_of(base);
	uint32_t index = base->number - 1;

	for (uint32_t i = lane->cq_tail; qp->unpolled > 0; i++) {
		struct shm_cqe *cqe = &lane->cq[i & lane->cq_mask];

		if (cqe->qp == qp) {
			cqe->qp = NULL;
			qp->unpolled--;
		}
	}
	stop_receiving(qp);
	shm_lane_drop(qp);
	if (qp->link != NULL)
		shm_link_notify(qp->link, SHM_NOTICE_DETACHED);
	lane->qps[index] = NULL;
	lane->free_indexes[lane->free_count++] = index;
	qp_free(qp);
	return 0;
}
