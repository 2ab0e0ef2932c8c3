/* SPDX-License-Identifier: BSD-3-Clause */
/* Lanes and QPs as their user sees them: posting, polling, states and flushing. */
#include "kit/device/device.h"

#define SRQ_DISORDER 4 /* a message takes any of this many buffers from the front */

/* So that the two ends of a connection seldom have one number. */
static uint32_t
first_qp_number(const struct sim_dev *dev)
{
	return dev->options->first_qp != RDMSG_OPTION_AUTO ? dev->options->first_qp
							   : 1000u * dev->host;
}

struct sim_qp *
qp_find(const struct sim_dev *dev, struct sim_qp_name name)
{
	struct sim_qp *qp = table_get(&dev->qps, name.number - first_qp_number(dev));

	return qp != NULL && qp->name.serial == name.serial ? qp : NULL;
}

static void
cq_push(struct sim_qp *qp, struct sim_cq *cq, struct rdmsg_wc wc)
{
	if (cq->overrun)
		return;
	if (cq->count == cq->capacity) {
		cq->overrun = true;
		sim_stats.cq_overruns++;
		device_raise(qp->dev, RDMSG_DEV_LANE_FATAL, qp->lane->tag);
		return;
	}
	wc.qp_num = qp->name.number;
	cq->entries[(cq->first + cq->count++) % cq->capacity] =
		(struct sim_cqe){wc, qp->name.serial, qp->completed};
}

void
qp_complete_send(struct sim_qp *qp, enum rdmsg_wc_status status)
{
	const struct rdmsg_send_wr *wr = &qp_wqe(qp, qp->completed++)->wr;
	struct rdmsg_wc wc = {.wr_id = wr->wr_id, .status = status};

	if (status == RDMSG_WC_SUCCESS)
		wc.opcode = wr->opcode;
	if (status != RDMSG_WC_SUCCESS || (wr->flags & RDMSG_SEND_SIGNALLED))
		cq_push(qp, &qp->lane->send_cq, wc);
}

void
qp_complete_recv(struct sim_qp *qp, const struct rdmsg_recv_wr *recv, enum rdmsg_wc_status status,
		 uint32_t length)
{
	struct rdmsg_wc wc = {.wr_id = recv->wr_id, .status = status, .byte_len = length};

	if (status == RDMSG_WC_SUCCESS)
		wc.opcode = RDMSG_OP_RECV;
	cq_push(qp, &qp->lane->recv_cq, wc);
}

static bool
uses_srq(const struct sim_qp *qp)
{
	return qp->lane->srq.depth > 0;
}

bool
qp_take_recv(struct sim_qp *qp, struct rdmsg_recv_wr *recv)
{
	struct sim_rq *rq = uses_srq(qp) ? &qp->lane->srq : &qp->rq;
	uint32_t at = rq->first;

	if (rq->count == 0)
		return false;
	if (uses_srq(qp))
		at = (at + net_random() % RTE_MIN(rq->count, (uint32_t)SRQ_DISORDER)) % rq->depth;
	*recv = rq->entries[at];
	rq->entries[at] = rq->entries[rq->first];
	rq->first = (rq->first + 1) % rq->depth;
	rq->count--;
	return true;
}

static void
flush(struct sim_timer *timer)
{
	struct sim_qp *qp = container_of(timer, struct sim_qp, flush_timer);
	struct rdmsg_recv_wr recv;

	while (qp->completed != qp->head)
		qp_complete_send(qp, RDMSG_WC_FLUSH);
	while (!uses_srq(qp) && qp_take_recv(qp, &recv))
		qp_complete_recv(qp, &recv, RDMSG_WC_FLUSH, 0);
	if (uses_srq(qp) && qp->dev->options->last_wqe && qp->furthest >= RDMSG_QP_RTR &&
	    !qp->last_wqe_raised) {
		qp->last_wqe_raised = true;
		device_raise(qp->dev, RDMSG_DEV_LAST_WQE, qp->tag);
	}
}

void
qp_fail(struct sim_qp *qp)
{
	qp->state = RDMSG_QP_ERR;
	agenda_cancel(&qp->doorbell);
	agenda_cancel(&qp->ack_timer);
	if (!agenda_is_set(&qp->flush_timer))
		agenda_set(&qp->flush_timer,
			   qp->dev->options->flush_delay_ns + net_jitter_ns(qp->dev));
}

static int
post_one_send(struct sim_qp *qp, const struct rdmsg_send_wr *wr)
{
	const struct rdmsg_dev_caps *caps = &qp->dev->base.caps;
	bool is_inline = wr->flags & RDMSG_SEND_INLINE;
	uint64_t length = 0;
	struct sim_wqe *wqe;

	if (qp->furthest != RDMSG_QP_RTS || wr->num_sge > caps->max_sge ||
	    wr->opcode > RDMSG_OP_READ || (is_inline && wr->opcode == RDMSG_OP_READ))
		return -EINVAL;
	if (qp->head - qp->freed == qp->depth)
		return -ENOMEM;
	wqe = qp_wqe(qp, qp->head);
	for (unsigned int i = 0; i < wr->num_sge; length += wr->sg_list[i++].length) {
		const struct rdmsg_sge *sge = &wr->sg_list[i];

		if (sge->length == 0 ||
		    length + sge->length > (is_inline ? caps->max_inline : caps->max_transfer))
			return -EINVAL;
		if (is_inline)
			memcpy(wqe->bytes + length, (void *)(uintptr_t)sge->addr, sge->length);
		else
			wqe->sges[i] = *sge;
	}
	wqe->wr = *wr;
	wqe->wr.sg_list = wqe->sges;
	wqe->length = length;
	qp->head++;
	return 0;
}

static int
post_send(struct rdmsg_qp *base, const struct rdmsg_send_wr *wrs, unsigned int n,
	  unsigned int *posted)
{
	struct sim_qp *qp = (struct sim_qp *)base;
	int rc = 0;

	for (*posted = 0; *posted < n && (rc = post_one_send(qp, &wrs[*posted])) == 0;)
		++*posted;
	if (qp->state == RDMSG_QP_ERR)
		qp_fail(qp);
	else if (*posted > 0)
		transport_ring(qp);
	return rc;
}

static int
post_recv(struct rdmsg_lane *lane, struct rdmsg_qp *base, const struct rdmsg_recv_wr *wrs,
	  unsigned int n, unsigned int *posted)
{
	struct sim_qp *qp = (struct sim_qp *)base;
	struct sim_rq *rq = qp != NULL ? &qp->rq : &((struct sim_lane *)lane)->srq;

	*posted = 0;
	if (qp != NULL && qp->state == RDMSG_QP_RESET)
		return -EINVAL;
	while (*posted < n && rq->count < rq->depth)
		rq->entries[(rq->first + rq->count++) % rq->depth] = wrs[(*posted)++];
	if (qp != NULL && qp->state == RDMSG_QP_ERR)
		qp_fail(qp);
	return *posted == n ? 0 : -ENOMEM;
}

static int
cq_poll(struct sim_lane *lane, struct sim_cq *cq, struct rdmsg_wc *wcs, unsigned int n)
{
	const struct sim_dev *dev = (struct sim_dev *)lane->base.dev;

	device_catch_up(dev);
	if (cq->overrun)
		return -EOVERFLOW;
	n = RTE_MIN(n, cq->count);
	for (unsigned int i = 0; i < n; i++) {
		const struct sim_cqe *cqe = &cq->entries[cq->first];
		struct sim_qp *qp =
			qp_find(dev, (struct sim_qp_name){cqe->wc.qp_num, cqe->qp_serial});

		if (qp == NULL)
			sim_stats.stale_cqes++;
		else if (cq == &lane->send_cq)
			qp->freed = cqe->frees_to;
		wcs[i] = cqe->wc;
		cq->first = (cq->first + 1) % cq->capacity;
	}
	cq->count -= n;
	sim_stats.polled += n;
	return (int)n;
}

static int
poll_send(struct rdmsg_lane *base, struct rdmsg_wc *wcs, unsigned int n)
{
	struct sim_lane *lane = (struct sim_lane *)base;

	return cq_poll(lane, &lane->send_cq, wcs, n);
}

static int
poll_recv(struct rdmsg_lane *base, struct rdmsg_wc *wcs, unsigned int n)
{
	struct sim_lane *lane = (struct sim_lane *)base;

	return cq_poll(lane, &lane->recv_cq, wcs, n);
}

static struct sim_cq
cq_make(uint32_t capacity)
{
	return (struct sim_cq){test_resize(NULL, capacity * sizeof(struct sim_cqe)), capacity};
}

static struct sim_rq
rq_make(uint32_t depth)
{
	return (struct sim_rq){test_resize(NULL, depth * sizeof(struct rdmsg_recv_wr)), depth};
}

/* Every queue is exactly as deep as was asked. */
static int
lane_create(struct rdmsg_dev *dev, const struct rdmsg_lane_conf *conf, struct rdmsg_lane **created)
{
	struct sim_lane *lane;

	if (conf->srq_depth > dev->caps.max_srq_wr || conf->send_cq_depth > dev->caps.max_cqe ||
	    conf->recv_cq_depth > dev->caps.max_cqe)
		return rdmsg_fail(EINVAL, "Device %s has no queues that deep: ask for less.",
				  dev->name);
	lane = test_zeroed(sizeof(*lane));
	lane->base.dev = dev;
	lane->base.send_cq_capacity = conf->send_cq_depth;
	lane->base.recv_cq_capacity = conf->recv_cq_depth;
	lane->tag = conf->tag;
	lane->max_qps = conf->max_qps;
	lane->index = table_add(&((struct sim_dev *)dev)->lanes, lane);
	lane->send_cq = cq_make(conf->send_cq_depth);
	lane->recv_cq = cq_make(conf->recv_cq_depth);
	lane->srq = rq_make(conf->srq_depth);
	*created = &lane->base;
	return 0;
}

static int
lane_destroy(struct rdmsg_lane *base)
{
	struct sim_lane *lane = (struct sim_lane *)base;

	if (lane->qp_count > 0)
		return rdmsg_fail(EBUSY, "The lane still has QPs: destroy them first.");
	((struct sim_dev *)base->dev)->lanes.items[lane->index] = NULL;
	free(lane->send_cq.entries);
	free(lane->recv_cq.entries);
	free(lane->srq.entries);
	free(lane);
	return 0;
}

static int
qp_create(struct rdmsg_lane *base, const struct rdmsg_qp_conf *conf, struct rdmsg_qp **created)
{
	struct sim_lane *lane = (struct sim_lane *)base;
	struct sim_dev *dev = (struct sim_dev *)base->dev;
	struct sim_qp *qp;

	if (lane->qp_count == lane->max_qps)
		return rdmsg_fail(ENOMEM, "The lane has all its %u QPs: create it with more.",
				  lane->max_qps);
	qp = test_zeroed(sizeof(*qp));
	qp->dev = dev;
	qp->lane = lane;
	qp->tag = conf->tag;
	qp->name.number = first_qp_number(dev) + table_add(&dev->qps, qp);
	qp->name.serial = net_new_serial();
	qp->base = (struct rdmsg_qp){base, {qp->name.number, {qp->name.number, qp->name.serial}}};
	qp->depth = conf->send_depth;
	qp->wqes = test_resize(NULL, qp->depth * sizeof(*qp->wqes));
	qp->rq = rq_make(conf->recv_depth);
	qp->doorbell.fire = transport_on_doorbell;
	qp->ack_timer.fire = transport_on_ack_timeout;
	qp->flush_timer.fire = flush;
	lane->qp_count++;
	sim_stats.qps++;
	*created = &qp->base;
	return 0;
}

static int
qp_modify(struct rdmsg_qp *base, enum rdmsg_qp_state state, const struct rdmsg_route *path)
{
	struct sim_qp *qp = (struct sim_qp *)base;

	if (state == RDMSG_QP_ERR) {
		qp_fail(qp);
		return 0;
	}
	if (state != qp->state + 1)
		return rdmsg_fail(EINVAL, "A QP cannot go from %s to %s: take one step at a time.",
				  rdmsg_qp_state_name(qp->state), rdmsg_qp_state_name(state));
	if (state == RDMSG_QP_RTR)
		memcpy(&qp->path, path, sizeof(qp->path));
	qp->state = state;
	qp->furthest = state;
	return 0;
}

static int
qp_query(struct rdmsg_qp *base, enum rdmsg_qp_state *state, uint32_t *peer_qp_num)
{
	const struct sim_qp *qp = (struct sim_qp *)base;

	*state = qp->state;
	*peer_qp_num = qp->path.peer.number;
	return 0;
}

/* Its completions stay in the CQs. */
static int
qp_destroy(struct rdmsg_qp *base)
{
	struct sim_qp *qp = (struct sim_qp *)base;

	agenda_cancel(&qp->doorbell);
	agenda_cancel(&qp->ack_timer);
	agenda_cancel(&qp->flush_timer);
	qp->dev->qps.items[qp->name.number - first_qp_number(qp->dev)] = NULL;
	qp->lane->qp_count--;
	sim_stats.qps--;
	free(qp->wqes);
	free(qp->rq.entries);
	free(qp);
	return 0;
}

void
queues_fill_ops(struct rdmsg_queue_ops *queues)
{
	queues->post_send = post_send;
	queues->post_recv = post_recv;
	queues->poll_send = poll_send;
	queues->poll_recv = poll_recv;
	queues->lane_create = lane_create;
	queues->lane_destroy = lane_destroy;
	queues->qp_create = qp_create;
	queues->qp_modify = qp_modify;
	queues->qp_query = qp_query;
	queues->qp_destroy = qp_destroy;
}
