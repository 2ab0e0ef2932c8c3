/* SPDX-License-Identifier: BSD-3-Clause */
/* What the peer says beside messages. A check returns NULL, or what was wrong. */
#ifndef RDMSG_RC_PEER_H
#define RDMSG_RC_PEER_H

#include "rc/rc.h"

#define MAX_PEER_CREDITS UINT16_MAX

/* Starts from the peer's handshake. */
void peer_reset(struct rc_path *p);
/* It leaves the mbuf to the caller if the frame is wrong. */
const char *peer_take_control(struct rc_group *g, struct rc_path *p, struct rte_mbuf *mbuf,
			      uint32_t size);
void peer_take_farewell(struct rc_path *p);

/* Nothing else may start while a message is incomplete, asked for or granted. */
static inline bool
peer_may_start_message(const struct rc_path *p)
{
	return (p->partial.left | p->grant.size | (p->peer.asks ^ p->grant.given) |
		(p->base.peer_flags & PATH_FINISH)) == 0;
}

/* What rides on every frame. */
static inline const char *
peer_take_header(const struct rc_group *g, struct rc_path *p, const struct wire_header *header)
{
	uint32_t limit = rte_le_to_cpu_32(header->limit);

	if (limit != p->peer.limit) {
		if (unlikely(limit - p->tx.spent > MAX_PEER_CREDITS ||
			     !count_after(limit, p->peer.limit)))
			return "an impossible number of credits";
		p->peer.limit = limit;
		if (unlikely(p->base.stall == RDMSG_STALL_CREDIT))
			path_wake_tx(&p->base);
	}
	if (unlikely(!path_note_taken(&p->base, rte_le_to_cpu_32(header->taken))))
		return "an acknowledgement of messages that were not sent";
	path_note_heard(&p->base, g->ctx->polled_ns);
	return NULL;
}

#endif
