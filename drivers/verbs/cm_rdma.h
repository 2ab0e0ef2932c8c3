/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What the calls and the events of the rdma_cm connection manager share.
 *
 * Siblings listen with one rdma_cm id. It has a channel of its own, which they all watch, so it
 * belongs to none. Whichever reads a request gives it to the device that it came in on.
 */
#ifndef RDMSG_VERBS_CM_RDMA_H
#define RDMSG_VERBS_CM_RDMA_H

#include <sys/queue.h>

#include <rdma/rdma_cma.h>

#include "path/cm_share.h"
#include "verbs.h"

#define CM_RDMA_RESOLVE_MS 4000

struct cm_rdma {
	struct rdma_event_channel *channel;
	LIST_HEAD(, cm_rdma_id) ids;
	LIST_HEAD(, cm_rdma_id) unanswered;
	LIST_HEAD(, cm_rdma_id) shared; /* listeners */
	int timer_fd; /* for the next look at the unanswered, and for waiting requests */
	bool look_due;
	unsigned int misfits_logged; /* a bit for each */
};

/* One that waits for its device's next_event(). */
struct cm_rdma_request {
	STAILQ_ENTRY(cm_rdma_request) link;
	struct rdmsg_dev_event event;
};

/* No QP is attached to the id, or rdma_get_cm_event() would modify it from the control thread. */
struct cm_rdma_id {
	struct rdmsg_cm_id base;
	struct rdma_cm_id *id;
	uint8_t reads_in; /* what it offers in a connect or an accept */
	uint8_t reads_out;
	bool answered; /* it dialled, and was accepted */
	LIST_ENTRY(cm_rdma_id) link; /* in one of the three lists */
	/* Of a dial, which is made again if the peer still holds its QP's number. */
	struct rdma_conn_param offer;
	uint8_t offer_data[RDMSG_CM_CONNECT_DATA];
	uint8_t stale_refusals; /* with any, it is among the unanswered only to wait for that */
	/* Of a shared listener. */
	struct cm_share share;
	STAILQ_HEAD(, cm_rdma_request) requests;
};

/* Why this host cannot carry a connection. It travels in a reject, behind the caller's data. */
enum cm_rdma_misfit {
	CM_RDMA_FITS,
	CM_RDMA_OTHER_DEVICE,
	CM_RDMA_OTHER_GID,
	CM_RDMA_MTU_TOO_LARGE,
};

static inline struct cm_rdma_id *
cm_rdma_listener_of(struct cm_share *share)
{
	return container_of(share, struct cm_rdma_id, share);
}

/* Takes the id over. Returns NULL if there is no memory, and the id then stays the caller's. */
struct cm_rdma_id *cm_rdma_adopt(struct verbs_dev *dev, struct rdma_cm_id *id);

/* An unanswered request is looked at from time to time, until this is called for it. */
void cm_rdma_settle(struct cm_rdma *cm, struct cm_rdma_id *own);

/* Gives a dial a new id, which starts to resolve the same addresses. */
int cm_rdma_renew(struct cm_rdma_id *own);

/* Checks a bound id against the engine's device, port and GID. A misfit leaves a sentence. */
enum cm_rdma_misfit cm_rdma_check_binding(const struct verbs_dev *dev, struct rdma_cm_id *id);

/* Returns false if the listener has none. */
bool cm_rdma_take_request(struct cm_rdma_id *listener, struct rdmsg_dev_event *event);

int cm_rdma_next_event(struct verbs_dev *dev, struct rdmsg_dev_event *event);

#endif
