/* SPDX-License-Identifier: BSD-3-Clause */
/* The ring of what has arrived. A message gets its mbufs only when the application asks for it. */
#include "stream/stream.h"

#define PREFIX ((uint32_t)sizeof(rte_le32_t))
/* A longer one is handed its mbufs before it is all there. */
#define LONGEST_SHORT (STREAM_MIN_RING / 4)
/* What a message takes of the quota beside its bytes, since the application spends time on each. */
#define MESSAGE_COST 1024

static inline uint32_t
wrap(const struct stream_path *p, uint32_t at)
{
	return at >= stream_ring_size(p) ? at - stream_ring_size(p) : at;
}

bool
stream_rx_expect(struct stream_path *p, uint32_t length)
{
	if (p->rx.is_finished)
		return stream_fail_protocol(p, "a message out of turn");
	return length <= stream_ring_size(p) - p->rx.used ||
	       stream_fail_protocol(p, "more than it had the credit for");
}

uint8_t *
stream_rx_place(const struct stream_path *p, uint32_t *length)
{
	uint32_t at = wrap(p, p->rx.start + p->rx.used);

	*length = RTE_MIN(*length, stream_ring_size(p) - at);
	return p->memory.bytes + at;
}

void
stream_rx_placed(struct stream_path *p, uint32_t length)
{
	p->rx.used += length;
	if (p->rx.start + p->rx.used > STREAM_FIRST_PAGES)
		stream_memory_note_used(p);
}

void
stream_rx_finish(struct stream_path *p)
{
	p->rx.is_finished = true;
}

/* An empty ring starts again at its first lines, which are in the cache. */
static inline void
consume(struct stream_path *p, uint32_t length)
{
	p->rx.used -= length;
	p->rx.consumed += length;
	p->rx.start = p->rx.used > 0 ? wrap(p, p->rx.start + length) : 0;
}

/* Returns false if that has yet to arrive. */
static inline bool
learn_length(struct stream_path *p)
{
	struct stream_rx *rx = &p->rx;
	uint32_t before_end = stream_ring_size(p) - rx->start;
	rte_le32_t length;

	if (rx->has_length || rx->used < PREFIX)
		return rx->has_length;
	if (likely(before_end >= PREFIX)) {
		memcpy(&length, p->memory.bytes + rx->start, PREFIX);
	} else {
		memcpy(&length, p->memory.bytes + rx->start, before_end);
		memcpy((uint8_t *)&length + before_end, p->memory.bytes, PREFIX - before_end);
	}
	consume(p, PREFIX);
	rx->length = rte_le_to_cpu_32(length);
	rx->has_length = true;
	return true;
}

static inline uint32_t
bytes_lacking(const struct stream_rx *rx)
{
	return rx->message.first != NULL ? rx->message.left : rx->length;
}

static void
end_stream(struct stream_path *p)
{
	assembly_drop(&p->rx.message, &p->base);
	p->rx.has_ended = true;
}

static void
refuse(struct stream_path *p, const char *what)
{
	stream_fail_protocol(p, what);
	end_stream(p);
}

/* What a path that has stopped could never finish must not wait for mbufs, nor hold CLOSED back. */
static inline bool
can_go_on(struct stream_path *p)
{
	const struct stream_rx *rx = &p->rx;

	if (unlikely(rx->has_ended) || !learn_length(p))
		return false;
	if (unlikely(rx->length > p->base.terms.max_message)) {
		refuse(p, "a message beyond the agreed limit");
		return false;
	}
	return rx->used >= bytes_lacking(rx) ||
	       (rx->used > 0 && rx->length > LONGEST_SHORT && path_is_live(&p->base));
}

static void
update_unread(struct stream_path *p)
{
	const struct stream_rx *rx = &p->rx;

	p->base.unread = can_go_on(p);
	if (p->base.unread || rx->has_ended)
		return;
	if (rx->is_finished && (rx->has_length || rx->used > 0))
		refuse(p, "a finish in the middle of a message");
	else if (rx->is_finished)
		path_note_flags(&p->base, PATH_FINISH);
	else if (!path_is_live(&p->base))
		end_stream(p);
}

void
stream_rx_look(struct stream_path *p)
{
	update_unread(p);
	if (p->base.unread && !p->base.rx_blocked)
		path_wake_rx(&p->base);
}

uint32_t
stream_rx(struct path *path, struct rte_mbuf **msgs, uint32_t n, uint64_t *bytes)
{
	struct stream_path *p = stream_path_of(path);
	struct stream_rx *rx = &p->rx;
	uint32_t count = 0, moved = 0;

	path->rx_blocked = false;
	while (count < n && moved < STREAM_MAX_PAYLOAD && can_go_on(p) &&
	       (rx->message.first != NULL ||
		assembly_begin(&rx->message, path, rx->length, rx->length > LONGEST_SHORT))) {
		uint32_t part = RTE_MIN(rx->message.left, rx->used);

		part = RTE_MIN(part, stream_ring_size(p) - rx->start);
		part = RTE_MIN(part, STREAM_MAX_PAYLOAD);
		assembly_fill(&rx->message, path, p->memory.bytes + rx->start, part);
		consume(p, part);
		moved += part;
		if (rx->message.left == 0) {
			msgs[count++] = assembly_end(&rx->message, path);
			*bytes += rx->length;
			rx->has_length = false;
		}
	}
	path->taken += count;
	rx->taken += count;
	path_ctx(path)->rx_quota -= (int32_t)(moved + count * MESSAGE_COST);
	path_update_starved(path, moved + count > 0);
	update_unread(p);
	if (path_is_live(&p->base))
		list_append(&stream_group_of(path->group)->unacked, &p->unacked_link);
	return count;
}

void
stream_rx_note_polled(struct stream_path *p)
{
	list_remove(&p->unacked_link);
	p->rx.polled = p->rx.taken;
}

void
stream_update_rx(struct path *path)
{
	assembly_update(&stream_path_of(path)->rx.message, path);
}

uint32_t
stream_rx_drop(struct stream_path *p)
{
	struct stream_rx *rx = &p->rx;
	uint32_t count = 0;

	for (; !rx->has_ended && learn_length(p) && rx->used >= bytes_lacking(rx); count++) {
		consume(p, bytes_lacking(rx));
		assembly_drop(&rx->message, &p->base);
		rx->has_length = false;
	}
	end_stream(p);
	return count;
}
