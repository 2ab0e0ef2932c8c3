/* SPDX-License-Identifier: BSD-3-Clause */
/* Sends messages, as much of them in one frame as the peer has room for. */
#include "stream/stream.h"

/* Whole records, and few enough to be still in the cache when the carrier copies them. */
#define MOST_SEALED ((uint32_t)(3 * TLS_MAX_RECORD - sizeof(struct stream_header)))

void
stream_tx_reset(struct stream_path *p, uint32_t window, uint32_t ring_size)
{
	p->tx = (struct stream_tx){window, ring_size, p->base.sent};
}

void
stream_tx_take_terms(struct stream_path *p, uint32_t window, uint64_t ring_size)
{
	if (!stream_terms_are_valid(window, ring_size)) {
		stream_fail_protocol(p, "an impossible window or ring");
		return;
	}
	p->tx.window = window;
	p->tx.ring_size = ring_size;
	path_wake_tx(&p->base);
}

bool
stream_tx_acknowledge(struct stream_path *p, uint32_t taken, uint32_t consumed)
{
	struct path *path = &p->base;
	bool has_room = consumed != p->tx.consumed || p->tx.first + taken != path->peer_taken;

	if (consumed - p->tx.consumed > p->tx.queued - p->tx.consumed ||
	    !path_note_taken(path, p->tx.first + taken))
		return stream_fail_protocol(p, "an acknowledgement of messages that were not sent");
	p->tx.consumed = consumed;
	if (has_room && path->stall == RDMSG_STALL_CREDIT)
		path_wake_tx(path);
	return true;
}

/* The peer's ring and window both have room for the start of another message. */
static inline bool
may_begin(const struct stream_path *p, uint32_t room)
{
	return room >= sizeof(rte_le32_t) && p->base.sent - p->base.peer_taken < p->tx.window;
}

/* Returns whether all of it is in the frame now, which is to have no more than `most` bytes. */
static inline bool
add_message(struct stream_path *p, struct stream_frame *frame, const struct rte_mbuf *msg,
	    uint32_t most)
{
	struct stream_tx *tx = &p->tx;

	if (tx->cursor.segment == NULL) {
		if (!may_begin(p, most - frame->length) || !stream_frame_has_room(frame))
			return false;
		stream_frame_add(frame, &(rte_le32_t){rte_cpu_to_le_32(msg->pkt_len)},
				 sizeof(rte_le32_t));
		tx->cursor = (struct cursor){msg};
		tx->left = msg->pkt_len;
	}
	while (tx->left > 0 && frame->length < most && stream_frame_has_room(frame)) {
		struct rdmsg_sge run = cursor_take(&tx->cursor, most - frame->length);

		stream_frame_add(frame, sge_bytes(&run), run.length);
		tx->left -= run.length;
	}
	if (tx->left == 0)
		tx->cursor.segment = NULL;
	return tx->left == 0;
}

static inline uint32_t
room_at_peer(const struct stream_tx *tx)
{
	return tx->ring_size - (tx->queued - tx->consumed);
}

static inline bool
has_credit(const struct stream_path *p)
{
	return p->tx.cursor.segment != NULL ? room_at_peer(&p->tx) > 0
					    : may_begin(p, room_at_peer(&p->tx));
}

uint32_t
stream_tx(struct path *path, struct rte_mbuf *const *msgs, uint32_t n)
{
	struct stream_path *p = stream_path_of(path);
	uint32_t longest = p->tls != NULL ? MOST_SEALED : STREAM_MAX_PAYLOAD;
	uint32_t most = RTE_MIN(room_at_peer(&p->tx), longest), count = 0;
	struct stream_frame *frame = stream_frame_begin(p);

	list_remove(&path->writable_link);
	/* A message must not overtake a read. */
	if (stream_has_backlog(p) || stream_awaits_reads(p)) {
		path_set_stall(path, has_credit(p) ? RDMSG_STALL_SEND_QUEUE : RDMSG_STALL_CREDIT,
			       false);
		return 0;
	}
	for (; count < n && add_message(p, frame, msgs[count], most); count++)
		path->sent++;
	if (frame->length > 0) {
		p->tx.queued += frame->length;
		stream_frame_send(p, STREAM_MESSAGES, NULL);
		COUNT(path_ctx(path), tx_sends, 1);
		COUNT(path_ctx(path), tx_coalesced, count > 1 ? count : 0);
	}
	path_set_stall(path, count == n || has_credit(p) ? RDMSG_STALL_NONE : RDMSG_STALL_CREDIT,
		       frame->length > 0);
	return count;
}
