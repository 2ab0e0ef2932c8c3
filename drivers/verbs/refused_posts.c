/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * For a provider that refuses posts to a QP in ERR, where dev.h has them flushed. It may learn of
 * the state in a poll that returns nothing, so the caller cannot know when to stop.
 *
 * A refused send is kept here. It gets its FLUSH completion once the provider has given that of the
 * last send that it took. A refused receive is dropped, since none need complete in ERR.
 */
#include <errno.h>

#include "verbs.h"

#define BUCKETS 256

/* A QP's records. */
struct refusals {
	LIST_ENTRY(refusals) by_number, due;
	uint32_t qp_num;
	bool in_err; /* so the provider is given no more */
	bool provider_has_sends;
	uint64_t last_taken; /* a wr_id */
	uint32_t first, count, depth;
	uint64_t wr_ids[];
};

/* A lane's. */
struct lane_refusals {
	LIST_HEAD(, refusals) buckets[BUCKETS];
	LIST_HEAD(, refusals) due; /* those that keep a send, and whose provider has none */
};

static const struct rdmsg_queue_ops *
inner(struct rdmsg_dev *dev)
{
	return &verbs_dev_of(dev)->refusing;
}

static struct lane_refusals *
lane_refusals_of(struct rdmsg_lane *lane)
{
	return verbs_lane_of(lane)->records;
}

static bool
is_due(const struct refusals *own)
{
	return own->count > 0 && !own->provider_has_sends;
}

static int
keep_sends(struct rdmsg_qp *qp, const struct rdmsg_send_wr *wrs, unsigned int n,
	   unsigned int *posted)
{
	struct refusals *own = verbs_qp_of(qp)->records;
	bool was_due = is_due(own);

	own->in_err = true;
	for (; *posted < n && own->count < own->depth; ++*posted)
		own->wr_ids[(own->first + own->count++) % own->depth] = wrs[*posted].wr_id;
	if (is_due(own) && !was_due)
		LIST_INSERT_HEAD(&lane_refusals_of(qp->lane)->due, own, due);
	return *posted == n ? 0 : -ENOMEM;
}

static int
post_send(struct rdmsg_qp *qp, const struct rdmsg_send_wr *wrs, unsigned int n,
	  unsigned int *posted)
{
	struct refusals *own = verbs_qp_of(qp)->records;
	int rc;

	*posted = 0;
	if (own->in_err)
		return keep_sends(qp, wrs, n, posted);
	rc = inner(qp->lane->dev)->post_send(qp, wrs, n, posted);
	if (*posted > 0) {
		own->provider_has_sends = true;
		own->last_taken = wrs[*posted - 1].wr_id;
	}
	if (rc == -EINVAL && verbs_qp_of(qp)->qp->state >= IBV_QPS_RTS)
		return keep_sends(qp, wrs, n, posted);
	return rc;
}

static int
post_recv(struct rdmsg_lane *lane, struct rdmsg_qp *qp, const struct rdmsg_recv_wr *wrs,
	  unsigned int n, unsigned int *posted)
{
	int rc = inner(lane->dev)->post_recv(lane, qp, wrs, n, posted);

	if (rc != -EINVAL || qp == NULL || verbs_qp_of(qp)->qp->state == IBV_QPS_RESET)
		return rc;
	*posted = n;
	return 0;
}

static void
note_completion(struct lane_refusals *lane, const struct rdmsg_wc *wc)
{
	struct refusals *own;

	LIST_FOREACH(own, &lane->buckets[wc->qp_num % BUCKETS], by_number) {
		if (own->qp_num == wc->qp_num && own->provider_has_sends &&
		    own->last_taken == wc->wr_id) {
			own->provider_has_sends = false;
			if (is_due(own))
				LIST_INSERT_HEAD(&lane->due, own, due);
		}
	}
}

static int
poll_send(struct rdmsg_lane *base, struct rdmsg_wc *wcs, unsigned int n)
{
	struct lane_refusals *lane = lane_refusals_of(base);
	int got = inner(base->dev)->poll_send(base, wcs, n);

	for (int i = 0; i < got; i++)
		note_completion(lane, &wcs[i]);
	while (got >= 0 && (unsigned int)got < n && !LIST_EMPTY(&lane->due)) {
		struct refusals *own = LIST_FIRST(&lane->due);

		wcs[got++] = (struct rdmsg_wc){
			.wr_id = own->wr_ids[own->first],
			.qp_num = own->qp_num,
			.status = RDMSG_WC_FLUSH,
		};
		own->first = (own->first + 1) % own->depth;
		if (--own->count == 0)
			LIST_REMOVE(own, due);
	}
	return got;
}

static int
lane_create(struct rdmsg_dev *dev, const struct rdmsg_lane_conf *conf, struct rdmsg_lane **lane)
{
	struct lane_refusals *own = calloc(1, sizeof(*own));
	int rc;

	if (own == NULL)
		return verbs_fail(verbs_dev_of(dev), ENOMEM, "create a worker's queues");
	rc = inner(dev)->lane_create(dev, conf, lane);
	if (rc < 0)
		free(own);
	else
		verbs_lane_of(*lane)->records = own;
	return rc;
}

static int
qp_create(struct rdmsg_lane *lane, const struct rdmsg_qp_conf *conf, struct rdmsg_qp **qp)
{
	struct refusals *own = calloc(1, sizeof(*own) + conf->send_depth * sizeof(own->wr_ids[0]));
	int rc;

	if (own == NULL)
		return verbs_fail(verbs_dev_of(lane->dev), ENOMEM, "create a QP");
	rc = inner(lane->dev)->qp_create(lane, conf, qp);
	if (rc < 0) {
		free(own);
		return rc;
	}
	own->qp_num = (*qp)->number;
	own->depth = conf->send_depth;
	LIST_INSERT_HEAD(&lane_refusals_of(lane)->buckets[own->qp_num % BUCKETS], own, by_number);
	verbs_qp_of(*qp)->records = own;
	return 0;
}

static int
qp_destroy(struct rdmsg_qp *qp)
{
	struct refusals *own = verbs_qp_of(qp)->records;

	LIST_REMOVE(own, by_number);
	if (is_due(own))
		LIST_REMOVE(own, due);
	return inner(qp->lane->dev)->qp_destroy(qp);
}

void
verbs_refused_posts_wrap(struct verbs_dev *dev)
{
	struct rdmsg_queue_ops *queues = &dev->queues;

	dev->refusing = *queues;
	queues->post_send = post_send;
	queues->post_recv = post_recv;
	queues->poll_send = poll_send;
	queues->lane_create = lane_create;
	queues->qp_create = qp_create;
	queues->qp_destroy = qp_destroy;
}
