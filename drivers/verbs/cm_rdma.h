/* SPDX-License-Identifier: BSD-3-Clause */
/* What the calls and the events of the rdma_cm connection manager share. */
#ifndef RDMSG_VERBS_CM_RDMA_H
#define RDMSG_VERBS_CM_RDMA_H

#include <sys/queue.h>

#include <rdma/rdma_cma.h>

#include "verbs.h"

#define CM_RDMA_RESOLVE_MS 4000

struct cm_rdma {
	struct rdma_event_channel *channel;
	LIST_HEAD(, cm_rdma_id) ids;
	LIST_HEAD(, cm_rdma_id) unanswered;
	int timer_fd; /* for the next look at those */
	bool look_due;
	unsigned int misfits_logged; /* a bit for each */
};

/* No QP is attached to the id, or rdma_get_cm_event() would modify it from the control thread. */
struct cm_rdma_id {
	struct rdmsg_cm_id base;
	struct rdma_cm_id *id;
	uint8_t reads_in; /* what it offers in a connect or an accept */
	uint8_t reads_out;
	bool answered; /* it dialled, and was accepted */
	LIST_ENTRY(cm_rdma_id) link; /* in one of the two lists */
};

/* Why this host cannot carry a connection. It travels in a reject, behind the caller's data. */
enum cm_rdma_misfit {
	CM_RDMA_FITS,
	CM_RDMA_OTHER_DEVICE,
	CM_RDMA_OTHER_GID,
	CM_RDMA_MTU_TOO_LARGE,
};

/* Takes the id over. Returns NULL if there is no memory, and the id then stays the caller's. */
struct cm_rdma_id *cm_rdma_adopt(struct verbs_dev *dev, struct rdma_cm_id *id);

/* An unanswered request is looked at from time to time, until this is called for it. */
void cm_rdma_settle(struct cm_rdma *cm, struct cm_rdma_id *own);

/* Checks a bound id against the engine's device, port and GID. A misfit leaves a sentence. */
enum cm_rdma_misfit cm_rdma_check_binding(const struct verbs_dev *dev, struct rdma_cm_id *id);

int cm_rdma_next_event(struct verbs_dev *dev, struct rdmsg_dev_event *event);

#endif
