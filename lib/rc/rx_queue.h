/* SPDX-License-Identifier: BSD-3-Clause */
/* What has arrived on a path, and waits for the application. */
#ifndef RDMSG_RC_RX_QUEUE_H
#define RDMSG_RC_RX_QUEUE_H

#include "rc/rc.h"

/* What a queued mbuf is, kept in its packet_type until it is handed out. */
enum queued_kind {
	QUEUED_SINGLE,
	QUEUED_CHAIN, /* paid for in credits */
	QUEUED_GRANTED,
	QUEUED_BATCH,
};

uint32_t rc_rx(struct path *path, struct rte_mbuf **msgs, uint32_t room, uint64_t *bytes);
void rc_discard(struct path *path);

/* For frames that the caller has linked behind the last, and that are of its kind. */
static inline void
queue_extend(struct rc_path *p, struct rte_mbuf *last, uint32_t messages)
{
	*queued_next(last) = NULL;
	p->queue.last = last;
	p->base.arrived += messages;
}

static inline void
queue_add(struct rc_path *p, struct rte_mbuf *frame, uint32_t messages)
{
	if (p->queue.first != NULL) {
		*queued_next(p->queue.last) = frame;
	} else {
		p->queue.first = frame;
		p->queue.only_singles = true;
		p->base.unread = true;
		path_wake_rx(&p->base);
	}
	if (frame->packet_type != QUEUED_SINGLE)
		p->queue.only_singles = false;
	queue_extend(p, frame, messages);
}

#endif
