/* SPDX-License-Identifier: BSD-3-Clause */
/* Control frames, the farewell and the beacon, which have send slots of their own. */
#include "rc/control.h"
#include "rc/send_queue.h"

void
control_reset(struct rc_path *p)
{
	p->told = (struct rc_told){.limit = WIRE_COUNT_START, .taken = p->base.taken};
}

void
control_start(const struct rc_group *g, struct rc_path *p)
{
	p->told.at_ns = g->ctx->tick_ns;
	p->told.due = false;
}

static struct wire_control *
control_frame(const struct rc_group *g, const struct rc_path *p)
{
	return &g->frames[p - g->paths].control;
}

void
control_send(struct rc_group *g, struct rc_path *p)
{
	bool has_lookups = p->lookup.own.ask.serial != 0 || p->lookup.own.answer.serial != 0;
	struct wire_control *frame = control_frame(g, p);

	p->told.due = p->sq.control_busy || !is_up(p);
	if (p->told.due)
		return;
	*frame = (struct wire_control){
		.header = frame_header(p, WIRE_CONTROL),
		.window = rte_cpu_to_le_32(p->credit.window),
		.returned = rte_cpu_to_le_32(p->tx.returned),
		.asks = rte_cpu_to_le_32(p->tx.asks),
		.ask_length = rte_cpu_to_le_32(p->tx.ask_length),
		.grants = rte_cpu_to_le_32(p->grant.given),
		.sent = rte_cpu_to_le_32(p->base.sent),
	};
	frame->header.count = p->told.flags = p->base.flags;
	COUNT(g->ctx, tx_control, 1);
	note_header_told(g, p);
	if (unlikely(has_lookups))
		g->frames[p - g->paths].lookups = p->lookup.own;
	sq_post_reserved(g, p, frame, sizeof(*frame) + has_lookups * sizeof(p->lookup.own), true);
}

void
control_completed(struct rc_group *g, struct rc_path *p)
{
	if (unlikely(p->base.flags_out != p->told.flags)) {
		p->base.flags_out = p->told.flags;
		path_notify(&p->base);
	}
	if (unlikely(p->told.due))
		control_send(g, p);
}

/* It takes the beacon's slot, and is the beacon if it has not completed by then. */
void
control_send_farewell(struct rc_group *g, struct rc_path *p)
{
	struct wire_header *header = &sq_next_slot(p)->header;

	*header = frame_header(p, WIRE_FAREWELL);
	p->told.farewell = true;
	sq_post_reserved(g, p, header, sizeof(*header), false);
}

/* The QP is in ERR, so it goes nowhere. It has a payload because some devices drop empty sends. */
void
control_send_beacon(struct rc_group *g, struct rc_path *p)
{
	if (!p->told.farewell || p->sq.tail == p->sq.head)
		sq_post_reserved(g, p, control_frame(g, p), sizeof(struct wire_control), false);
}
