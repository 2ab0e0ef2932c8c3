/* SPDX-License-Identifier: BSD-3-Clause */
/* A path's QP, and finding the path by it. */
#ifndef RDMSG_RC_QP_H
#define RDMSG_RC_QP_H

#include "rc/rc.h"

int qp_create(struct rc_group *g, struct rc_path *p);
int qp_modify(struct rc_group *g, struct rc_path *p, enum rdmsg_qp_state state);
/* The path has no QP afterwards, even if this fails. */
int qp_destroy(struct rc_group *g, struct rc_path *p);

static inline struct rc_path **
qp_bucket(const struct rc_group *g, uint32_t qp_num)
{
	return &g->by_qp[(uint32_t)((qp_num * UINT64_C(0x9e3779b97f4a7c15)) >> 40) & g->by_qp_mask];
}

static inline struct rc_path *
path_by_qp(const struct rc_group *g, uint32_t qp_num)
{
	struct rc_path *p = *qp_bucket(g, qp_num);

	while (p != NULL && unlikely(p->qp.number != qp_num))
		p = p->qp.next;
	return p;
}

#endif
