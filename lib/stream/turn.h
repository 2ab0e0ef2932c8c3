/* SPDX-License-Identifier: BSD-3-Clause */
/* What a poll does for a stream, whatever its carrier. */
#ifndef RDMSG_STREAM_TURN_H
#define RDMSG_STREAM_TURN_H

#include "stream/stream.h"

#define STREAM_POLL_PATHS 64

static inline void
stream_tell_news(struct stream_path *p)
{
	if (p->base.state == PATH_UP && stream_has_news(p, false))
		stream_send_control(p);
}

static inline void
stream_ack_taken(struct stream_group *g)
{
	while (!list_is_empty(&g->unacked)) {
		struct stream_path *p = LIST_FRONT(&g->unacked, struct stream_path, unacked_link);

		stream_rx_note_polled(p);
		stream_tell_news(p);
	}
}

/* Before the carrier's input. Returns whether the peer's reads are to wait. */
static inline bool
stream_begin_turn(struct stream_path *p)
{
	if (!stream_has_backlog(p) || !stream_flush(p) || p->base.stall != RDMSG_STALL_SEND_QUEUE)
		return false;
	path_wake_tx(&p->base);
	/* The peer's reads and this end's own data take turns at a full carrier. */
	return p->out.last_kind == STREAM_RESPONSE;
}

/* After that input. Returns the bytes that it has sent. */
static inline uint32_t
stream_end_turn(struct stream_path *p, bool yields)
{
	uint32_t moved = p->base.state == PATH_UP && !yields ? stream_reads_serve(p) : 0;

	stream_tell_news(p);
	if (p->base.state == PATH_UP && stream_owes_responses(p) && !stream_has_backlog(p))
		stream_make_ready(p);
	return moved;
}

/* One turn each for the ready paths, up to a poll's worth. A turn returns the bytes it moved. */
static inline void
stream_take_turns(struct stream_group *g, uint32_t (*turn)(struct stream_path *p))
{
	const struct list *last = g->ready.prev;
	uint32_t moved = 0;

	for (unsigned int turns = 0;
	     turns < STREAM_POLL_PATHS && moved < STREAM_MAX_PAYLOAD && !list_is_empty(&g->ready);
	     turns++) {
		struct stream_path *p = LIST_FRONT(&g->ready, struct stream_path, ready_link);

		list_remove(&p->ready_link);
		moved += turn(p);
		if (&p->ready_link == last)
			break;
	}
}

#endif
