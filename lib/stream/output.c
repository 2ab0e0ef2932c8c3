/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Writes frames. What the carrier has no room for is copied to the path's backlog, so that a frame
 * is over, for its maker, as soon as it has been handed in. TLS records are made there.
 */
#include <errno.h>

#include "stream/stream.h"

/* The kernel takes longer over a piece of its own than this takes to copy. */
#define LONGEST_COPIED 512
#define ACKS_PER_WINDOW 4

static uint8_t *
backlog_of(const struct stream_path *p)
{
	return p->memory.bytes + stream_ring_size(p);
}

struct stream_frame *
stream_frame_begin(const struct stream_path *p)
{
	struct stream_frame *frame = &stream_group_of(p->base.group)->frame;

	frame->length = 0;
	frame->staged = sizeof(struct stream_header);
	frame->count = 1;
	frame->pieces[0] = (struct iovec){frame->stage, frame->staged};
	return frame;
}

bool
stream_frame_has_room(const struct stream_frame *frame)
{
	return frame->count + 2 <= STREAM_MAX_IOV &&
	       frame->staged + 2 * LONGEST_COPIED <= STREAM_STAGE_SIZE;
}

void
stream_frame_add(struct stream_frame *frame, const void *bytes, uint32_t length)
{
	struct iovec *last = &frame->pieces[frame->count - 1];

	if (length <= LONGEST_COPIED) {
		bytes = memcpy(frame->stage + frame->staged, bytes, length);
		frame->staged += length;
	}
	if (RTE_PTR_ADD(last->iov_base, last->iov_len) == bytes)
		last->iov_len += length;
	else
		frame->pieces[frame->count++] = (struct iovec){(void *)(uintptr_t)bytes, length};
	frame->length += length;
}

static struct stream_report
report(const struct stream_path *p)
{
	return (struct stream_report){p->rx.polled, p->rx.consumed, p->transfers.stored,
				      p->base.flags};
}

bool
stream_has_news(const struct stream_path *p, bool any)
{
	const struct stream_report now = report(p), *told = &p->out.told;
	/* A peer that could resume holds on to each message until it hears. */
	uint32_t messages = any || p->base.terms.resumable
				    ? 0
				    : path_ctx(&p->base)->limits.window / ACKS_PER_WINDOW;
	uint32_t bytes = any ? 0 : stream_ring_size(p) / ACKS_PER_WINDOW;

	return now.taken - told->taken > messages || now.consumed - told->consumed > bytes ||
	       now.stored != told->stored || p->out.owes_control;
}

static struct stream_header
make_header(struct stream_path *p, enum stream_kind kind, uint32_t length)
{
	p->out.told = report(p);
	p->out.owes_control = false;
	p->out.last_kind = kind;
	COUNT(path_ctx(&p->base), tx_control, kind == STREAM_CONTROL);
	return (struct stream_header){
		.kind = kind,
		.flags = p->out.told.flags,
		.length = rte_cpu_to_le_32(length),
		.taken = rte_cpu_to_le_32(p->out.told.taken),
		.consumed = rte_cpu_to_le_32(p->out.told.consumed),
		.stored = rte_cpu_to_le_32(p->out.told.stored),
	};
}

static inline size_t
write_pieces(struct stream_path *p, struct iovec *pieces, size_t count, size_t length)
{
	return stream_group_of(p->base.group)->carrier.write(p, pieces, count, length);
}

static void
set_waiting(struct stream_path *p, bool is_waiting)
{
	struct stream_group *g = stream_group_of(p->base.group);

	if (is_waiting == p->out.is_waiting)
		return;
	p->out.is_waiting = is_waiting;
	rdmsg_count(&g->counters[STREAM_COUNT_BACKLOGS], is_waiting);
	if (g->carrier.watch != NULL)
		g->carrier.watch(p, is_waiting);
}

/* Adds the pieces to the backlog, less the bytes that have been sent. */
static __rte_noinline void
keep(struct stream_path *p, const struct iovec *pieces, size_t count, size_t sent)
{
	struct tls_io io = {.out = backlog_of(p) + p->out.end,
			    .room = STREAM_BACKLOG_SIZE - p->out.end};

	if (p->tls == NULL) {
		for (const struct iovec *at = pieces; at < pieces + count; at++) {
			if (sent < at->iov_len)
				io.out = mempcpy(io.out, RTE_PTR_ADD(at->iov_base, sent),
						 at->iov_len - sent);
			sent -= RTE_MIN(sent, at->iov_len);
		}
	} else if (!tls_write(p->tls, &io, pieces, count)) {
		path_fail(&p->base, RDMSG_REASON_SETUP_FAILED, ENOMEM);
	}
	p->out.end = io.out - backlog_of(p);
	if (p->out.end > STREAM_FIRST_PAGES)
		stream_memory_note_used(p);
}

void
stream_frame_send(struct stream_path *p, enum stream_kind kind, const struct rdmsg_target *target)
{
	struct stream_frame *frame = &stream_group_of(p->base.group)->frame;
	struct stream_header header =
		make_header(p, kind, target != NULL ? target->length : frame->length);
	size_t length = sizeof(header) + frame->length, sent;

	if (target != NULL) {
		header.rkey = rte_cpu_to_le_32(target->rkey);
		header.addr = rte_cpu_to_le_64(target->addr);
	}
	memcpy(frame->stage, &header, sizeof(header));
	COUNT(path_ctx(&p->base), tx_doorbells, 1);
	if (kind != STREAM_CONTROL)
		stream_note_active(p->base.group);
	p->out.sent_ns = path_ctx(&p->base)->tick_ns;
	if (unlikely(p->tls != NULL)) {
		keep(p, frame->pieces, frame->count, 0);
		stream_flush(p);
		return;
	}
	sent = write_pieces(p, frame->pieces, frame->count, length);
	if (likely(sent == length))
		return;
	keep(p, frame->pieces, frame->count, sent);
	set_waiting(p, true);
}

void
stream_send_control(struct stream_path *p)
{
	p->out.owes_control = true;
	if (stream_has_backlog(p))
		return;
	stream_frame_begin(p);
	stream_frame_send(p, STREAM_CONTROL, NULL);
}

void
stream_send_terms(struct stream_path *p)
{
	stream_frame_begin(p);
	stream_frame_send(
		p, STREAM_CONTROL,
		&(struct rdmsg_target){stream_ring_size(p), path_ctx(&p->base)->limits.window});
}

void
stream_send_final(struct stream_path *p, uint8_t flags)
{
	struct stream_header header = make_header(p, STREAM_CONTROL, 0);

	header.flags |= flags;
	keep(p, &(struct iovec){&header, sizeof(header)}, 1, 0);
	stream_flush(p);
}

bool
stream_flush(struct stream_path *p)
{
	struct iovec rest = {backlog_of(p) + p->out.start, p->out.end - p->out.start};

	p->out.start += write_pieces(p, &rest, 1, rest.iov_len);
	p->out.sent_ns = path_ctx(&p->base)->tick_ns;
	set_waiting(p, stream_has_backlog(p));
	if (stream_has_backlog(p))
		return false;
	p->out.start = p->out.end = 0;
	return true;
}
