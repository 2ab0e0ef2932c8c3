/* SPDX-License-Identifier: BSD-3-Clause */
/* Decides whether a worker or the control thread destroys an iWARP QP, and its lane. */
#include <pthread.h>

#include "iwarp.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list unconnected = {&unconnected, &unconnected};
static uint32_t last_name;

/* The kernel finds a QP by its number, which may be another's by the time that it is asked to. */
void
iwarp_enlist(struct iwarp_qp *qp)
{
	pthread_mutex_lock(&lock);
	qp->base->endpoint.driver_data[VERBS_ENDPOINT_NAME] = ++last_name;
	list_append(&unconnected, &qp->node);
	pthread_mutex_unlock(&lock);
}

struct iwarp_qp *
iwarp_hold(const struct rdmsg_endpoint *endpoint)
{
	uint32_t name = endpoint->driver_data[VERBS_ENDPOINT_NAME];
	struct iwarp_qp *qp, *found = NULL;

	pthread_mutex_lock(&lock);
	LIST_EACH(qp, &unconnected) {
		if (qp->base->endpoint.driver_data[VERBS_ENDPOINT_NAME] != name)
			continue;
		list_remove(&qp->node);
		qp->is_held = true;
		found = qp;
		break;
	}
	pthread_mutex_unlock(&lock);
	return found;
}

int
iwarp_give_up_lane(struct rdmsg_lane *lane)
{
	if (__atomic_sub_fetch(&iwarp_lane_of(lane)->holders, 1, __ATOMIC_ACQ_REL) > 0)
		return 0;
	return verbs_lane_destroy(lane);
}

static int
destroy(struct iwarp_qp *qp)
{
	struct iwarp_trial *trial = qp->trial;
	int rc;

	if (qp->owes_err)
		verbs_qp_modify(qp->base, RDMSG_QP_ERR, NULL);
	/* The device may still write to a mailbox that it would not let go of. */
	if (qp->mailbox_mr == NULL || verbs_mr_deregister(qp->base->lane->dev, qp->mailbox_mr) == 0)
		free(qp->mailbox);
	rc = verbs_qp_destroy(qp->base);
	if (rc == 0 && trial != NULL)
		iwarp_trial_end(trial, true);
	free(trial);
	return rc;
}

int
iwarp_give_up_qp(struct iwarp_qp *qp)
{
	bool is_orphan;

	pthread_mutex_lock(&lock);
	list_remove(&qp->node);
	is_orphan = qp->is_orphan = qp->is_held;
	__atomic_add_fetch(&iwarp_lane_of(qp->base->lane)->holders, is_orphan, __ATOMIC_RELAXED);
	pthread_mutex_unlock(&lock);
	return is_orphan ? 0 : destroy(qp);
}

void
iwarp_let_go(struct iwarp_qp *qp)
{
	struct rdmsg_lane *lane = qp->base->lane;
	bool is_orphan;

	pthread_mutex_lock(&lock);
	qp->is_held = false;
	is_orphan = qp->is_orphan;
	pthread_mutex_unlock(&lock);
	if (is_orphan) {
		destroy(qp);
		iwarp_give_up_lane(lane);
	}
}
