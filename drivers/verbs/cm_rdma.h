/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What the parts of the rdma_cm connection manager share.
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
	struct cm_iwarp_handshake *handshake; /* on iWARP, while it is among the unanswered */
	LIST_ENTRY(cm_rdma_id) link; /* in one of the three lists */
	/* Of a dial, which is made again if the peer still holds its QP's number, or on iWARP if a
	 * scout's answer is lost. */
	bool is_scout;
	struct rdma_conn_param offer;
	uint8_t offer_data[RDMSG_CM_CONNECT_DATA];
	uint8_t redials; /* with any, it is among the unanswered only to wait for that */
	/* Of a shared listener. */
	struct cm_share share;
	STAILQ_HEAD(, cm_rdma_request) requests;
};

/* An event that has been acknowledged, so that its id may be destroyed. */
struct cm_rdma_event {
	enum rdma_cm_event_type type;
	int status;
	struct rdma_cm_id *id;
	struct rdma_cm_id *listener;
	uint8_t data_length;
	uint8_t data[UINT8_MAX];
	struct verbs_path iwarp; /* what the peer said of itself, which that kernel does not know */
};

#define CM_RDMA_MISFIT_OFFSET RDMSG_CM_REPLY_DATA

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

static inline struct cm_rdma_id *
cm_rdma_id_of(struct rdmsg_cm_id *base)
{
	return container_of(base, struct cm_rdma_id, base);
}

/* cm_rdma.c */
/* Returns NULL with rte_errno. */
struct cm_rdma_id *cm_rdma_create_id(struct verbs_dev *dev, bool own_channel);
/* Takes the id over. Returns NULL if there is no memory, and the id then stays the caller's. */
struct cm_rdma_id *cm_rdma_adopt(struct verbs_dev *dev, struct rdma_cm_id *id);
void cm_rdma_release(struct rdmsg_cm_id *base);
void cm_rdma_destroy(struct cm_rdma_id *own);
/* Takes it off the list of the unanswered. */
void cm_rdma_settle(struct cm_rdma *cm, struct cm_rdma_id *own);
/* On RoCE a GID is an IP address. This finds the one that the gid option names, if it does. */
bool cm_rdma_chosen_gid(const struct verbs_dev *dev, struct ibv_gid_entry *entry);
/* Checks a bound id against the engine's device, port and GID. A misfit leaves a sentence. */
enum cm_rdma_misfit cm_rdma_check_binding(const struct verbs_dev *dev, struct rdma_cm_id *id);
struct rdma_conn_param cm_rdma_describe_offer(const struct cm_rdma_id *own,
					      const struct rdmsg_endpoint *endpoint,
					      const void *data, size_t length);
/* For what a call of librdmacm returned. The step reads as "accepted". */
int cm_rdma_result(const struct cm_rdma_id *own, int rc, const char *step);

/* cm_rdma_listen.c */
int cm_rdma_listen(struct rdmsg_dev *base, const char *address, struct rdmsg_cm_id **id,
		   char bound[RDMSG_ADDRESS_SIZE]);
int cm_rdma_accept(struct rdmsg_cm_id *base, const struct rdmsg_endpoint *endpoint,
		   const void *data, size_t length);
int cm_rdma_reject(struct rdmsg_cm_id *base, const void *data, size_t length);
/* Returns whether the request is this device's own. */
bool cm_rdma_hear_request(const struct cm_rdma_event *acked, struct rdmsg_dev_event *event);
/* One that a sibling has heard. Returns false if there is none. */
bool cm_rdma_take_request(struct cm_rdma_id *listener, struct rdmsg_dev_event *event);

/* cm_rdma_dial.c */
int cm_rdma_resolve(struct rdmsg_dev *base, const char *address, struct rdmsg_cm_id **id);
int cm_rdma_connect(struct rdmsg_cm_id *base, const struct rdmsg_endpoint *endpoint,
		    const void *data, size_t length);
int cm_rdma_establish(struct rdmsg_cm_id *base);
/* Takes a step of a set-up, or its failure. Returns false if the caller need not see it. */
bool cm_rdma_advance(struct verbs_dev *dev, const struct cm_rdma_event *acked,
		     struct rdmsg_dev_event *event);
/* Returns whether the dial has failed, and then fills in the event. */
bool cm_rdma_redial(struct cm_rdma_id *own, struct rdmsg_dev_event *event);

/* cm_rdma_events.c */
int cm_rdma_next_event(struct verbs_dev *dev, struct rdmsg_dev_event *event);
/* Any thread: has next_event() called. */
void cm_rdma_look_now(const struct cm_rdma *cm);
/* It is looked at from time to time, until cm_rdma_settle(). */
void cm_rdma_await_answer(struct cm_rdma *cm, struct cm_rdma_id *own);
/* Until the peer has spoken, only what INIT needs is known. */
int cm_rdma_find_path(const struct verbs_dev *dev, const struct cm_rdma_event *acked,
		      bool peer_known, struct verbs_path *path);
void cm_rdma_copy_route(const struct verbs_dev *dev, struct rdma_cm_id *id,
			const struct verbs_path *path, struct rdmsg_dev_event *event);
void cm_rdma_copy_data(const struct cm_rdma_event *acked, size_t limit,
		       struct rdmsg_dev_event *event);

/* cm_iwarp.c */
int cm_iwarp_prepare(void);
int cm_iwarp_connect(struct cm_rdma_id *own, const struct rdmsg_endpoint *endpoint,
		     const void *data, size_t length);
int cm_iwarp_accept(struct cm_rdma_id *own, const struct rdmsg_endpoint *endpoint, const void *data,
		    size_t length);
/* Returns whether the kernel is still at the id's handshake, whose end will then destroy it. */
bool cm_iwarp_abandon(struct cm_rdma_id *own);
/* Once the kernel is done with it. It may be NULL. */
void cm_iwarp_end(struct cm_iwarp_handshake *handshake);
/* Makes an event read as it would on InfiniBand. Returns false if it is for nobody. */
bool cm_iwarp_adapt(struct cm_rdma_event *acked);
/* Makes the event of a connect that failed at once, for which the kernel has none. */
bool cm_iwarp_next_failure(struct cm_rdma *cm, struct cm_rdma_event *acked);

#endif
