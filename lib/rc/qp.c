/* SPDX-License-Identifier: BSD-3-Clause */
/* Creates, modifies and destroys QPs. */
#include "rc/qp.h"

int
qp_create(struct rc_group *g, struct rc_path *p)
{
	const struct limits *limits = &g->ctx->limits;
	struct rdmsg_qp_conf conf = {
		.tag = ctx_new_tag(g->ctx, p - g->paths),
		.send_depth = limits->send_queue,
		.recv_depth = limits->srq ? 0 : limits->window + CONTROL_BUFFERS_PER_QP,
	};
	struct rdmsg_qp *qp;
	int rc = g->queues->qp_create(g->lane, &conf, &qp);

	if (rc < 0)
		return rc;
	p->qp = (struct rc_qp){qp, *qp_bucket(g, qp->endpoint.qp_num), qp->endpoint.qp_num,
			       RDMSG_QP_RESET, conf.tag};
	*qp_bucket(g, p->qp.number) = p;
	p->base.endpoint = qp->endpoint;
	p->base.tag = (uint16_t)(conf.tag >> TAG_GENERATION_SHIFT);
	g->qps++;
	COUNT(g->ctx, qps, 1);
	COUNT(g->ctx, qps_created, 1);
	return 0;
}

int
qp_modify(struct rc_group *g, struct rc_path *p, enum rdmsg_qp_state state)
{
	int rc = g->queues->qp_modify(p->qp.qp, state,
				      state != RDMSG_QP_ERR ? p->base.terms.route : NULL);

	if (rc == 0 && state != RDMSG_QP_ERR)
		p->qp.state = state;
	return rc;
}

int
qp_destroy(struct rc_group *g, struct rc_path *p)
{
	struct rc_path **place = qp_bucket(g, p->qp.number);
	int rc = g->queues->qp_destroy(p->qp.qp);

	while (*place != p)
		place = &(*place)->qp.next;
	*place = p->qp.next;
	p->qp.qp = NULL;
	g->qps--;
	UNCOUNT(g->ctx, qps, 1);
	return rc;
}
