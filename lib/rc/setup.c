/* SPDX-License-Identifier: BSD-3-Clause */
/* Takes a path's QP to RTS, one slow verb at a time. */
#include <errno.h>

#include "rc/control.h"
#include "rc/credit.h"
#include "rc/drain.h"
#include "rc/fault.h"
#include "rc/grant.h"
#include "rc/lookup.h"
#include "rc/peer.h"
#include "rc/qp.h"
#include "rc/send_queue.h"
#include "rc/setup.h"
#include "rc/tx.h"

/* All that belongs to one QP starts afresh. */
static void
reset(struct rc_group *g, struct rc_path *p)
{
	path_begin(&p->base);
	tx_reset(p);
	control_reset(p);
	peer_reset(p);
	grant_reset(p);
	lookup_reset(p);
	fault_reset(p);
	drain_reset(p);
	p->base.credits = credit_reset(g, p);
}

struct path *
rc_attach(struct path_group *group, uint32_t index)
{
	struct rc_group *g = rc_group_of(group);
	struct rc_path *p = memset(&g->paths[index], 0, sizeof(*p));

	path_init(&p->base, group);
	stock_attach(g, p);
	reset(g, p);
	return &p->base;
}

static int
go_on_later(struct path *path, int rc)
{
	if (rc < 0)
		return rc;
	path_queue_step(path);
	return -EINPROGRESS;
}

int
rc_open(struct path *path)
{
	struct rc_path *p = rc_path_of(path);
	struct rc_group *g = group_of(p);
	int rc;

	if (path->state == PATH_OPENING) {
		rc = qp_modify(g, p, RDMSG_QP_INIT);
		if (rc == 0)
			path_set_state(path, PATH_OPEN);
		return rc;
	}
	rc = qp_create(g, p);
	if (rc == 0) {
		reset(g, p);
		sq_reset(g, p);
		path_set_state(path, PATH_OPENING);
	}
	return go_on_later(path, rc);
}

int
rc_join(struct path *path)
{
	struct rc_path *p = rc_path_of(path);
	struct rc_group *g = group_of(p);
	int rc;

	if (p->qp.state == RDMSG_QP_INIT) {
		peer_reset(p);
		return go_on_later(path, qp_modify(g, p, RDMSG_QP_RTR));
	}
	/* A visit asks for the step again. */
	if (!credit_open(g, p))
		return -EINPROGRESS;
	rc = qp_modify(g, p, RDMSG_QP_RTS);
	if (rc == 0)
		path_set_state(path, PATH_JOINED);
	return rc;
}

void
rc_start(struct path *path)
{
	struct rc_path *p = rc_path_of(path);

	credit_start(p);
	transfer_reset(p);
	control_start(group_of(p), p);
	path_set_up(path);
}
