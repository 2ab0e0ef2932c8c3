/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Writes frames. What the socket has no room for is copied to the path's backlog, so that a frame
 * is over, for its maker, as soon as it has been handed in.
 */
#include <sys/socket.h>

#include "tcp.h"

/* The kernel takes longer over a piece of its own than this takes to copy. */
#define LONGEST_COPIED 512
#define ACKS_PER_WINDOW 4

static uint8_t *
backlog_of(const struct tcp_path *p)
{
	return p->socket.memory + tcp_ring_size(p);
}

struct tcp_frame *
tcp_frame_begin(const struct tcp_path *p)
{
	struct tcp_frame *frame = &tcp_group_of(p->base.group)->frame;

	frame->length = 0;
	frame->staged = sizeof(struct tcp_header);
	frame->count = 1;
	frame->pieces[0] = (struct iovec){frame->stage, frame->staged};
	return frame;
}

bool
tcp_frame_has_room(const struct tcp_frame *frame)
{
	return frame->count + 2 <= TCP_MAX_IOV &&
	       frame->staged + 2 * LONGEST_COPIED <= TCP_STAGE_SIZE;
}

void
tcp_frame_add(struct tcp_frame *frame, const void *bytes, uint32_t length)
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

static struct tcp_report
report(const struct tcp_path *p)
{
	return (struct tcp_report){p->rx.polled, p->rx.consumed, p->transfers.stored,
				   p->base.flags};
}

bool
tcp_has_news(const struct tcp_path *p, bool any)
{
	const struct tcp_report now = report(p), *told = &p->out.told;
	/* A peer that could resume holds on to each message until it hears. */
	uint32_t messages = any || p->base.terms.resumable
				    ? 0
				    : path_ctx(&p->base)->limits.window / ACKS_PER_WINDOW;
	uint32_t bytes = any ? 0 : tcp_ring_size(p) / ACKS_PER_WINDOW;

	return now.taken - told->taken > messages || now.consumed - told->consumed > bytes ||
	       now.stored != told->stored || p->out.owes_control;
}

static struct tcp_header
make_header(struct tcp_path *p, enum tcp_kind kind, uint32_t length)
{
	p->out.told = report(p);
	p->out.owes_control = false;
	p->out.last_kind = kind;
	COUNT(path_ctx(&p->base), tx_control, kind == TCP_CONTROL);
	return (struct tcp_header){
		.kind = kind,
		.flags = p->out.told.flags,
		.length = rte_cpu_to_le_32(length),
		.taken = rte_cpu_to_le_32(p->out.told.taken),
		.consumed = rte_cpu_to_le_32(p->out.told.consumed),
		.stored = rte_cpu_to_le_32(p->out.told.stored),
	};
}

/* Returns how much is done with. The peer's last words may still be unread, so no failure ends the
 * path. */
static size_t
write_pieces(struct tcp_path *p, struct iovec *pieces, size_t count, size_t length)
{
	const struct msghdr message = {.msg_iov = pieces, .msg_iovlen = count};
	const int flags = MSG_DONTWAIT | MSG_NOSIGNAL;
	ssize_t sent;

	if (p->out.is_broken)
		return length;
	sent = count == 1 ? send(p->socket.fd, pieces->iov_base, length, flags)
			  : sendmsg(p->socket.fd, &message, flags);
	if (sent == (ssize_t)length)
		p->base.flags_out = p->out.told.flags;
	if (sent >= 0 || errno == EAGAIN) {
		p->out.sent_ns = path_ctx(&p->base)->tick_ns;
		return RTE_MAX(sent, 0);
	}
	p->out.is_broken = true;
	shutdown(p->socket.fd, SHUT_RDWR);
	return length;
}

static void
keep(struct tcp_path *p, const void *bytes, size_t length)
{
	if (!tcp_has_backlog(p)) {
		tcp_socket_note_used(p);
		tcp_socket_watch(p, true);
	}
	memcpy(backlog_of(p) + p->out.end, bytes, length);
	p->out.end += length;
}

void
tcp_frame_send(struct tcp_path *p, enum tcp_kind kind, const struct rdmsg_target *target)
{
	struct tcp_frame *frame = &tcp_group_of(p->base.group)->frame;
	struct tcp_header header =
		make_header(p, kind, target != NULL ? target->length : frame->length);
	size_t length = sizeof(header) + frame->length, sent;

	if (target != NULL) {
		header.rkey = rte_cpu_to_le_32(target->rkey);
		header.addr = rte_cpu_to_le_64(target->addr);
	}
	memcpy(frame->stage, &header, sizeof(header));
	COUNT(path_ctx(&p->base), tx_doorbells, 1);
	if (kind != TCP_CONTROL)
		tcp_note_active(p->base.group);
	sent = write_pieces(p, frame->pieces, frame->count, length);
	if (likely(sent == length))
		return;
	rdmsg_count(&tcp_group_of(p->base.group)->counters[TCP_COUNT_BACKLOGS], 1);
	for (const struct iovec *at = frame->pieces; at < frame->pieces + frame->count; at++) {
		if (sent < at->iov_len)
			keep(p, RTE_PTR_ADD(at->iov_base, sent), at->iov_len - sent);
		sent -= RTE_MIN(sent, at->iov_len);
	}
}

void
tcp_send_control(struct tcp_path *p)
{
	p->out.owes_control = true;
	if (tcp_has_backlog(p))
		return;
	tcp_frame_begin(p);
	tcp_frame_send(p, TCP_CONTROL, NULL);
}

void
tcp_send_last_words(struct tcp_path *p, uint8_t flags)
{
	struct tcp_header header = make_header(p, TCP_CONTROL, 0);

	header.flags |= flags;
	keep(p, &header, sizeof(header));
	tcp_flush(p);
}

bool
tcp_flush(struct tcp_path *p)
{
	struct iovec rest = {backlog_of(p) + p->out.start, p->out.end - p->out.start};

	p->out.start += write_pieces(p, &rest, 1, rest.iov_len);
	if (tcp_has_backlog(p))
		return false;
	p->out.start = p->out.end = 0;
	tcp_socket_watch(p, false);
	return true;
}
