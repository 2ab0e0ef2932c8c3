/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The life of lanes and QPs. A destroy that is to fail does destroy the inner object first, so
 * that nothing is left for close() to find.
 */
#include "lane.h"

void
fault_lane_free(struct fault_lane *lane)
{
	pthread_mutex_lock(&lane->dev->lock);
	list_remove(&lane->node);
	pthread_mutex_unlock(&lane->dev->lock);
	for (uint32_t i = 0; i < lane->worker.count; i++)
		free(lane->qps[i]);
	queue_free(&lane->queues[SENDS]);
	queue_free(&lane->queues[RECEIVES]);
	free(lane->worker.counters);
	free(lane->qps);
	free(lane->qp_buckets);
	free(lane->free_numbers);
	free(lane->pages);
	free(lane);
}

static struct fault_target
target(struct fault_worker *worker, uint32_t index)
{
	const struct fault_qp *qp = container_of(worker, struct fault_lane, worker)->qps[index];

	return (struct fault_target){qp->state == RDMSG_QP_RTS, fault_qp_num(qp)};
}

static void
inject(struct fault_worker *worker, enum fault_kind kind, uint32_t index)
{
	struct fault_lane *lane = container_of(worker, struct fault_lane, worker);
	struct fault_qp *qp = lane->qps[index];

	if (kind == FAULT_CUT) {
		fault_qp_cut(lane, qp);
	} else if (kind == FAULT_QP_FATAL) {
		fault_qp_cut(lane, qp);
		fault_raise_at(lane->dev, RDMSG_DEV_QP_FATAL, qp->tag, 0);
	} else if (kind == FAULT_BLACK_HOLE) {
		qp->is_black_hole = true;
	} else if (kind == FAULT_LAST_WQE_EARLY) {
		fault_raise_at(lane->dev, RDMSG_DEV_LAST_WQE, qp->tag, 0);
	} else if (kind == FAULT_LAST_WQE_UNKNOWN) {
		fault_raise_at(lane->dev, RDMSG_DEV_LAST_WQE, lane->destroyed_tag, 0);
	} else if (kind == FAULT_DEAD_CQ) {
		lane->dead = true;
	} else {
		lane->silent = true;
		fault_raise_at(lane->dev, RDMSG_DEV_LANE_FATAL, lane->conf.tag, 0);
	}
}

static int
make_tables(struct fault_lane *lane)
{
	const struct rdmsg_dev *dev = lane->dev->base;
	uint32_t max_qps = lane->conf.max_qps;

	if (queue_init(&lane->queues[SENDS], SENDS, lane->conf.send_cq_depth, dev->caps.max_sge) <
		    0 ||
	    queue_init(&lane->queues[RECEIVES], RECEIVES, lane->conf.recv_cq_depth, 1) < 0)
		return -ENOMEM;
	lane->qps = calloc(max_qps, sizeof(struct fault_qp *));
	lane->qp_buckets = calloc(max_qps, sizeof(*lane->qp_buckets));
	lane->free_numbers = calloc(max_qps, sizeof(uint32_t));
	lane->pages = calloc(lane->queues[RECEIVES].size, sizeof(*lane->pages));
	if (lane->qps == NULL || lane->qp_buckets == NULL || lane->free_numbers == NULL ||
	    lane->pages == NULL)
		return fault_fail_memory();
	for (uint32_t i = 0; i < max_qps; i++)
		lane->free_numbers[i] = i + 1;
	return 0;
}

static int
lane_create(struct rdmsg_dev *base, const struct rdmsg_lane_conf *conf, struct rdmsg_lane **result)
{
	struct fault_dev *dev = fault_dev_of(base);
	int rc = fault_check_setup(dev, "create a worker's queues");
	struct fault_lane *lane;

	if (rc < 0)
		return rc;
	if (conf->max_qps == 0 || conf->max_qps > base->caps.max_qps ||
	    conf->srq_depth > base->caps.max_srq_wr ||
	    RTE_MAX(conf->send_cq_depth, conf->recv_cq_depth) > base->caps.max_cqe)
		return rdmsg_fail(EINVAL, "A worker's queues do not fit %s: ask for smaller ones.",
				  base->name);
	lane = malloc(sizeof(*lane));
	if (lane == NULL)
		return fault_fail_memory();
	/* Until a QP has gone, a tag that names none has to be guessed. */
	*lane = (struct fault_lane){
		.dev = dev, .conf = *conf, .destroyed_tag = conf->tag ^ UINT32_MAX};
	rc = make_tables(lane);
	if (rc == 0)
		rc = dev->wrap.inner_queues->lane_create(base, conf, &lane->base);
	if (rc == 0) {
		lane->worker = (struct fault_worker){dev, &lane->base->now_ns, 0, target, inject};
		rc = fault_worker_take_counters(&lane->worker, &lane->base->counters);
		if (rc < 0)
			inner_ops(lane)->lane_destroy(lane->base);
	}
	if (rc != 0) {
		fault_lane_free(lane);
		return rc;
	}
	pthread_mutex_lock(&dev->lock);
	list_append(&dev->lanes, &lane->node);
	pthread_mutex_unlock(&dev->lock);
	lane->base->send_cq_capacity = conf->send_cq_depth;
	lane->base->recv_cq_capacity = conf->recv_cq_depth;
	lane->base->wrappers[RDMSG_WRAPPER_FAULT] = lane;
	*result = lane->base;
	return 0;
}

static int
lane_destroy(struct rdmsg_lane *base)
{
	struct fault_lane *lane = fault_lane_of(base);
	struct fault_dev *dev = lane->dev;
	int rc = inner_ops(lane)->lane_destroy(lane->base);

	fault_lane_free(lane);
	return rc < 0 ? rc : fault_check_destroy(dev, 0, "a worker's queues");
}

static struct qp_list *
qp_bucket(const struct fault_lane *lane, uint32_t inner_qp_num)
{
	return &lane->qp_buckets[inner_qp_num % lane->conf.max_qps];
}

struct fault_qp *
fault_qp_find(const struct fault_lane *lane, uint32_t inner_qp_num)
{
	struct fault_qp *qp;

	LIST_FOREACH(qp, qp_bucket(lane, inner_qp_num), in_bucket)
		if (qp->inner_number == inner_qp_num)
			break;
	return qp;
}

static void
renumber(const struct fault_lane *lane, struct rdmsg_endpoint *endpoint)
{
	endpoint->driver_data[FAULT_ENDPOINT_QP_NUM] = endpoint->qp_num;
	endpoint->qp_num = lane->free_numbers[lane->worker.count];
}

static int
qp_create(struct rdmsg_lane *base, const struct rdmsg_qp_conf *conf, struct rdmsg_qp **result)
{
	struct fault_lane *lane = fault_lane_of(base);
	int rc = fault_check_setup(lane->dev, "create a QP");
	struct fault_qp *qp;

	if (rc < 0)
		return rc;
	if (lane->worker.count == lane->conf.max_qps)
		return rdmsg_fail(ENOSPC, "A worker has all its %u QPs: destroy one first.",
				  lane->worker.count);
	if (RTE_MAX(conf->send_depth, conf->recv_depth) > base->dev->caps.max_qp_wr)
		return rdmsg_fail(EINVAL, "A QP's queues do not fit %s: ask for smaller ones.",
				  base->dev->name);
	qp = calloc(1, sizeof(*qp));
	if (qp == NULL)
		return fault_fail_memory();
	rc = inner_ops(lane)->qp_create(base, conf, &qp->base);
	if (rc < 0) {
		free(qp);
		return rc;
	}
	qp->base->wrappers[RDMSG_WRAPPER_FAULT] = qp;
	qp->inner_number = qp->base->endpoint.qp_num;
	if (fault_setting(lane->dev, SETTING_REUSE_QP_NUMS) == SWITCH_ON)
		renumber(lane, &qp->base->endpoint);
	qp->tag = conf->tag;
	qp->sides[SENDS].depth = conf->send_depth;
	qp->sides[RECEIVES].depth = conf->recv_depth;
	qp->index = lane->worker.count++;
	lane->qps[qp->index] = qp;
	TAILQ_INIT(&qp->sends);
	LIST_INSERT_HEAD(qp_bucket(lane, qp->inner_number), qp, in_bucket);
	*result = qp->base;
	return 0;
}

static bool
can_receive(const struct fault_qp *qp)
{
	return qp->state == RDMSG_QP_RTR || qp->state == RDMSG_QP_RTS;
}

static int
enter_err(struct fault_lane *lane, struct fault_qp *qp)
{
	int rc = inner_ops(lane)->qp_modify(qp->base, RDMSG_QP_ERR, NULL);

	if (rc < 0)
		return rc;
	if (lane->dev->makes_last_wqe && lane->conf.srq_depth > 0 && can_receive(qp))
		fault_raise_last_wqe(lane->dev, qp->tag);
	qp->state = RDMSG_QP_ERR;
	queue_hurry(&lane->queues[RECEIVES], qp);
	if (qp->is_black_hole || qp->gives_up_ns != 0)
		completions_take_over(lane, qp);
	return 0;
}

void
fault_qp_cut(struct fault_lane *lane, struct fault_qp *qp)
{
	if (qp->state != RDMSG_QP_ERR && enter_err(lane, qp) == 0)
		fault_count(&lane->worker, COUNTER_CUTS);
}

static void
maybe_replay(struct fault_lane *lane, const struct fault_qp *qp)
{
	if ((lane->queues[SENDS].replay.qp_num | lane->queues[RECEIVES].replay.qp_num) == 0 ||
	    !lane_strikes(lane, FAULT_REPLAY, qp))
		return;
	for (struct queue *queue = lane->queues; queue < lane->queues + SIDES; queue++)
		if (queue->replay.qp_num != 0 && queue->ready_count < queue->capacity)
			queue_add(lane, queue, &(struct cqe){queue->replay});
}

static int
qp_modify(struct rdmsg_qp *base, enum rdmsg_qp_state state, const struct rdmsg_route *path)
{
	struct fault_lane *lane = fault_lane_of(base->lane);
	struct fault_qp *qp = fault_qp_of(base);
	int rc;

	if (state == RDMSG_QP_ERR && !SHARED_GET(lane->dev->removed))
		return enter_err(lane, qp);
	rc = fault_check_setup(lane->dev, "change a QP's state");
	if (rc == 0)
		rc = inner_ops(lane)->qp_modify(qp->base, state, path);
	if (rc < 0)
		return rc;
	qp->state = state;
	if (state == RDMSG_QP_RTS)
		maybe_replay(lane, qp);
	return 0;
}

static int
qp_query(struct rdmsg_qp *base, enum rdmsg_qp_state *state, uint32_t *peer_qp_num)
{
	struct fault_lane *lane = fault_lane_of(base->lane);

	if (SHARED_GET(lane->dev->removed))
		return fault_check_setup(lane->dev, "query a QP");
	return inner_ops(lane)->qp_query(base, state, peer_qp_num);
}

static bool
qp_has_input(struct rdmsg_qp *base)
{
	const struct rdmsg_queue_ops *queues = inner_ops(fault_lane_of(base->lane));
	const struct fault_qp *qp = fault_qp_of(base);

	return qp->sides[RECEIVES].late > 0 ||
	       (queues->qp_has_input != NULL && queues->qp_has_input(qp->base));
}

/* Whatever the inner CQs hold of the QP now is what a later poll would trip over. */
static void
forget_work(struct fault_lane *lane, struct fault_qp *qp, bool destroyed)
{
	for (struct queue *queue = lane->queues; queue < lane->queues + SIDES; queue++) {
		if (!SHARED_GET(lane->dev->removed))
			completions_fetch(lane, queue);
		if (queue->side == RECEIVES) {
			queue_hurry(queue, qp);
			queue_release_due(lane, queue);
		}
		queue_forget_qp(queue, qp, destroyed);
	}
	work_end_all(lane, qp);
	if (destroyed && can_receive(qp))
		lane->destroyed_live = fault_qp_num(qp);
}

static int
qp_destroy(struct rdmsg_qp *base)
{
	struct fault_lane *lane = fault_lane_of(base->lane);
	struct fault_qp *qp = fault_qp_of(base);
	int made_up = fault_check_destroy(lane->dev, fault_qp_num(qp), "a QP"), rc;

	forget_work(lane, qp, made_up == 0);
	LIST_REMOVE(qp, in_bucket);
	lane->qps[qp->index] = lane->qps[--lane->worker.count];
	lane->qps[qp->index]->index = qp->index;
	lane->free_numbers[lane->worker.count] = fault_qp_num(qp);
	lane->destroyed_tag = qp->tag;
	rc = inner_ops(lane)->qp_destroy(qp->base);
	free(qp);
	return rc < 0 ? rc : made_up;
}

/* Sleeps on the inner lane, but not through what the driver holds back or means to do. */
static int
lane_arm(struct rdmsg_lane *base, uint64_t *wake_ns)
{
	struct fault_lane *lane = fault_lane_of(base);
	uint64_t due_ns = base->now_ns + FAULT_LONGEST_SLEEP_NS, inner_ns = UINT64_MAX;
	int rc = inner_ops(lane)->lane_arm(lane->base, &inner_ns);

	if (rc < 0)
		return rc;
	/* No poll reaches the inner lane of a broken one, so its wishes would never be met. */
	if (!lane->dead && !lane->silent && !SHARED_GET(lane->dev->removed)) {
		due_ns = RTE_MIN(due_ns, inner_ns);
		due_ns = RTE_MIN(due_ns, accidents_due_ns(lane->dev));
		for (struct queue *queue = lane->queues; queue < lane->queues + SIDES; queue++) {
			/* The caller's last poll would be too late to tell of a delay. */
			completions_fetch(lane, queue);
			if (queue->late_count > 0)
				due_ns = RTE_MIN(due_ns, queue->next_due_ns);
		}
	}
	due_ns = RTE_MAX(due_ns, base->now_ns);
	*wake_ns = RTE_MIN(*wake_ns, due_ns);
	return 0;
}

void
fault_queue_ops(struct rdmsg_queue_ops *queues)
{
	queues->post_send = fault_post_send;
	queues->post_recv = fault_post_recv;
	queues->poll_send = fault_poll_send;
	queues->poll_recv = fault_poll_recv;
	queues->lane_create = lane_create;
	queues->lane_destroy = lane_destroy;
	queues->qp_create = qp_create;
	queues->qp_modify = qp_modify;
	queues->qp_query = qp_query;
	queues->qp_has_input = qp_has_input;
	queues->qp_destroy = qp_destroy;
	if (queues->lane_arm != NULL)
		queues->lane_arm = lane_arm;
}
