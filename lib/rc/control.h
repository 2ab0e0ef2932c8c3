/* SPDX-License-Identifier: BSD-3-Clause */
/* What this end tells its peer beside messages. */
#ifndef RDMSG_RC_CONTROL_H
#define RDMSG_RC_CONTROL_H

#include "rc/rc.h"

void control_reset(struct rc_path *p);
/* The handshake counts as the first heartbeat. */
void control_start(const struct rc_group *g, struct rc_path *p);
/* Tells the peer this end's state, now or as soon as the reserved slot is free. */
void control_send(struct rc_group *g, struct rc_path *p);
/* No control frame is outstanding any more. */
void control_completed(struct rc_group *g, struct rc_path *p);
void control_send_farewell(struct rc_group *g, struct rc_path *p);
void control_send_beacon(struct rc_group *g, struct rc_path *p);

/* Every frame carries the credits and the acknowledgement. */
static inline struct wire_header
frame_header(const struct rc_path *p, enum wire_type type)
{
	return (struct wire_header){
		.type = type,
		.tag = rte_cpu_to_le_16(p->base.terms.peer_tag),
		.limit = rte_cpu_to_le_32(p->credit.limit),
		.taken = rte_cpu_to_le_32(p->base.taken),
	};
}

/* The peer knows of every credit that it has: from a frame, or from the handshake. */
static inline void
note_limit_told(struct rc_path *p)
{
	p->told.limit = p->credit.limit;
}

/* A frame with frame_header() was posted. */
static inline void
note_header_told(const struct rc_group *g, struct rc_path *p)
{
	note_limit_told(p);
	p->told.taken = p->base.taken;
	p->told.at_ns = g->ctx->tick_ns;
}

#endif
