/* SPDX-License-Identifier: BSD-3-Clause */
/* A QP's life: its number, its queues and its states. */
#include <errno.h>

#include "lane.h"
#include "util/apart.h"

static void
qp_free(struct roce_qp *qp)
{
	if (qp != NULL) {
		free(qp->sq.works);
		free(qp->responder.rq);
	}
	free(qp);
}

static struct roce_qp *
qp_alloc(uint32_t send_depth, uint32_t recv_depth)
{
	struct roce_qp *qp = rdmsg_calloc_apart(1, sizeof(*qp));

	if (qp == NULL)
		return NULL;
	qp->sq.depth = send_depth;
	qp->sq.mask = rte_align32pow2(send_depth) - 1;
	qp->responder.rq_depth = recv_depth;
	/* Not zeroed, so that the pages of a queue that is never used are never touched. */
	qp->sq.works = rdmsg_malloc_apart(((size_t)qp->sq.mask + 1) * sizeof(*qp->sq.works));
	qp->responder.rq = rdmsg_malloc_apart(((size_t)recv_depth + 1) * sizeof(*qp->responder.rq));
	if (qp->sq.works != NULL && qp->responder.rq != NULL)
		return qp;
	qp_free(qp);
	return NULL;
}

/* Numbers are taken in rotation, so that late packets of an old connection find no QP. */
static uint32_t
next_qp_num(struct roce_lane *lane)
{
	for (;;) {
		uint32_t own = ++lane->last_qp_num & ((1U << ROCE_QP_INDEX_BITS) - 1);
		uint32_t number = lane->index << ROCE_QP_INDEX_BITS | own;

		/* The highest number stands for multicast. */
		if (own > ROCE_MANAGEMENT_QP && number != ROCE_QP_MASK &&
		    lane->qps[own & lane->qp_mask] == NULL)
			return number;
	}
}

int
roce_qp_create(struct rdmsg_lane *base, const struct rdmsg_qp_conf *conf, struct rdmsg_qp **result)
{
	const struct roce_options *options = roce_dev_of(base->dev)->options;
	struct roce_lane *lane = roce_lane_of(base);
	struct roce_qp *qp;

	if (conf->send_depth == 0 || conf->send_depth > ROCE_MAX_QP_WR ||
	    conf->recv_depth > ROCE_MAX_QP_WR)
		return rdmsg_fail(EINVAL, "A roce QP's queues hold 1 to %u requests: ask for that.",
				  ROCE_MAX_QP_WR);
	if (lane->qp_count == lane->max_qps)
		return rdmsg_fail(ENOMEM, "The worker has all of its %u QPs: raise max_conns.",
				  lane->max_qps);
	qp = qp_alloc(conf->send_depth, lane->srq_depth == 0 ? conf->recv_depth : 0);
	if (qp == NULL)
		return rdmsg_fail(ENOMEM, "Cannot create a QP: the process is out of memory; use "
					  "fewer connections, or raise \"ulimit -v\".");
	qp->base.lane = base;
	qp->base.endpoint.qp_num = qp->base.number = next_qp_num(lane);
	qp->tag = conf->tag;
	qp->base.endpoint.driver_data[ROCE_ENDPOINT_USES_SRQ] = lane->srq_depth != 0;
	qp->state = RDMSG_QP_RESET;
	roce_congestion_init(&qp->sq.congestion, options->max_unacked, options->congestion);
	lane->qps[qp->base.number & lane->qp_mask] = qp;
	lane->qp_count++;
	*result = &qp->base;
	return 0;
}

static void
start_receiving(struct roce_qp *qp, const struct roce_path *path)
{
	qp->mtu = path->mtu;
	qp->mtu_shift = rte_log2_u32(path->mtu);
	qp->peer_ip = path->route.ip;
	qp->peer_qp_num = path->peer_qp_num;
	qp->responder.expected_psn = path->receive_psn;
	roce_template_init(&qp->template, roce_dev_of(qp->base.lane->dev), path, qp->base.number);
}

static void
start_sending(struct roce_qp *qp, const struct roce_path *path)
{
	struct roce_send_queue *sq = &qp->sq;

	sq->acked_psn = sq->next_psn = sq->fresh_psn = sq->end_psn = path->send_psn;
	/* A peer that serves no READs is left to say so itself. */
	sq->max_reads = path->reads_out == 0 ? 1 : RTE_MIN(path->reads_out, ROCE_MAX_READS);
	qp->reached_rts = true;
}

void
roce_qp_fail(struct roce_qp *qp, uint32_t index, enum rdmsg_wc_status status)
{
	struct roce_lane *lane = roce_lane_of(qp->base.lane);

	if (qp->state == RDMSG_QP_ERR)
		return;
	qp->state = RDMSG_QP_ERR;
	qp->sq.failed = index;
	qp->sq.status = status;
	roce_timer_stop(qp);
	roce_responder_stop(qp);
	if (qp->responder.refused && qp->responder.reply == ROCE_SYNDROME_NAK_ACCESS)
		roce_wire_report_denial(lane->wire, qp->tag);
	list_append(&lane->finished, &qp->finished_link);
	list_append(&lane->flushing, &qp->flushing_link);
}

int
roce_qp_modify(struct rdmsg_qp *base, enum rdmsg_qp_state state, const struct rdmsg_route *opaque)
{
	struct roce_qp *qp = roce_qp_of(base);
	struct roce_path path = {0};

	if (state == RDMSG_QP_ERR) {
		roce_qp_fail(qp, qp->sq.oldest, RDMSG_WC_FLUSH);
		return 0;
	}
	if (state != qp->state + 1U || state > RDMSG_QP_RTS)
		return rdmsg_fail(EINVAL, "A QP cannot go from %s to %s: take one step at a time.",
				  rdmsg_qp_state_name(qp->state), rdmsg_qp_state_name(state));
	if (opaque != NULL)
		memcpy(&path, opaque, sizeof(path));
	if (state != RDMSG_QP_INIT && (!rte_is_power_of_2(path.mtu) || path.mtu < ROCE_MIN_MTU ||
				       path.mtu > roce_dev_of(base->lane->dev)->mtu))
		return rdmsg_fail(EINVAL, "%s needs the path of a request or a response.",
				  rdmsg_qp_state_name(state));
	if (state == RDMSG_QP_RTR)
		start_receiving(qp, &path);
	if (state == RDMSG_QP_RTS) {
		start_sending(qp, &path);
		qp->sq.timeout_ns = rdmsg_route_timeout_ns(base->lane->dev, opaque);
	}
	qp->state = state;
	return 0;
}

uint32_t
roce_qp_served(struct rdmsg_qp *base)
{
	return roce_qp_of(base)->responder.served;
}

int
roce_qp_query(struct rdmsg_qp *base, enum rdmsg_qp_state *state, uint32_t *peer_qp_num)
{
	*state = roce_qp_of(base)->state;
	*peer_qp_num = roce_qp_of(base)->peer_qp_num;
	return 0;
}

int
roce_qp_destroy(struct rdmsg_qp *base)
{
	struct roce_lane *lane = roce_lane_of(base->lane);
	struct roce_qp *qp = roce_qp_of(base);

	roce_qp_fail(qp, qp->sq.oldest, RDMSG_WC_FLUSH);
	if (qp->responder.has_buffer && lane->srq_count < lane->srq_depth)
		lane->srq[lane->srq_count++] = qp->responder.buffer;
	list_remove(&qp->awake_link);
	list_remove(&qp->finished_link);
	list_remove(&qp->flushing_link);
	lane->qps[base->number & lane->qp_mask] = NULL;
	lane->qp_count--;
	qp_free(qp);
	return 0;
}
