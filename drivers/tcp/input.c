/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Reads frames, however the stream is cut. The rest of a long one goes straight to its place, and
 * what follows it is read ahead, in the same call.
 */
#include <sys/socket.h>

#include "tcp.h"

#define LEAST_DIRECT (8u << 10)
/* Behind a long frame another is likely, whose bytes would be copied twice. */
#define SHORT_READ_AHEAD (4u << 10)

static bool
take_report(struct tcp_path *p, const struct tcp_header *header)
{
	struct path *path = &p->base;

	if (!tcp_tx_acknowledge(p, rte_le_to_cpu_32(header->taken),
				rte_le_to_cpu_32(header->consumed)) ||
	    !tcp_writes_acknowledge(p, rte_le_to_cpu_32(header->stored)))
		return false;
	if (path->state == PATH_JOINED)
		path_set_up(path);
	if (header->flags & PATH_FINISH)
		tcp_rx_finish(p);
	path_note_flags(path, header->flags & (PATH_FINISH_ACK | PATH_FINISH_SEEN | PATH_FAREWELL));
	if (likely(!(header->flags & TCP_DENIED)))
		return true;
	if (!tcp_awaits_reads(p) && p->transfers.written == p->transfers.peer_stored)
		return tcp_fail_protocol(p, "a denial of nothing");
	path->denied = true;
	path_fail(path, RDMSG_REASON_ACCESS_DENIED, 0);
	return false;
}

/* Returns whether a payload is to follow. */
static bool
begin_frame(struct tcp_path *p, const struct rdmsg_target *target)
{
	const struct tcp_header *header = &p->in.header;

	if (header->kind >= TCP_KINDS || target->length > TCP_MAX_PAYLOAD ||
	    (target->length == 0) != (header->kind == TCP_CONTROL))
		return tcp_fail_protocol(p, "an impossible frame");
	if (!take_report(p, header))
		return false;
	if (header->kind != TCP_CONTROL)
		tcp_note_active(p->base.group);
	switch (header->kind) {
	case TCP_MESSAGES:
		return tcp_rx_expect(p, target->length);
	case TCP_WRITE:
		return true;
	case TCP_READ:
		tcp_read_accept(p, target);
		return false;
	case TCP_RESPONSE:
		return tcp_response_expect(p, target->length);
	default:
		COUNT(path_ctx(&p->base), rx_control, 1);
		return false;
	}
}

static uint32_t
take_header(struct tcp_path *p, const uint8_t *bytes, uint32_t length)
{
	struct tcp_input *in = &p->in;
	uint32_t part = RTE_MIN(length, (uint32_t)sizeof(in->header) - in->header_length);
	struct rdmsg_target target;

	memcpy((uint8_t *)&in->header + in->header_length, bytes, part);
	in->header_length = (in->header_length + part) % sizeof(in->header);
	if (in->header_length != 0)
		return part;
	target = (struct rdmsg_target){rte_le_to_cpu_64(in->header.addr),
				       rte_le_to_cpu_32(in->header.rkey),
				       rte_le_to_cpu_32(in->header.length)};
	if (begin_frame(p, &target))
		in->rest = target;
	return part;
}

/* Where the payload's next bytes go, or NULL if the path has failed. It may lower *length. */
static uint8_t *
place(struct tcp_path *p, uint32_t *length)
{
	*length = RTE_MIN(*length, p->in.rest.length);
	if (p->in.header.kind == TCP_MESSAGES)
		return tcp_rx_place(p, length);
	return p->in.header.kind == TCP_WRITE ? tcp_write_place(p, &p->in.rest)
					      : tcp_response_place(p);
}

static void
placed(struct tcp_path *p, uint32_t length)
{
	p->in.rest.addr += length;
	p->in.rest.length -= length;
	if (p->in.header.kind == TCP_MESSAGES)
		tcp_rx_placed(p, length);
	else if (p->in.header.kind == TCP_WRITE)
		tcp_write_placed(p, length);
	else
		tcp_response_placed(p, length);
}

static void
parse(struct tcp_path *p, const uint8_t *bytes, uint32_t length)
{
	for (uint32_t part; length > 0 && path_is_live(&p->base); bytes += part, length -= part) {
		uint8_t *to;

		part = length;
		if (p->in.rest.length == 0) {
			part = take_header(p, bytes, length);
		} else if ((to = place(p, &part)) != NULL) {
			memcpy(to, bytes, part);
			placed(p, part);
		}
	}
}

/* Returns how much it got, and says whether the socket may have more. */
static uint32_t
read_once(struct tcp_path *p, bool *has_more)
{
	struct tcp_group *g = tcp_group_of(p->base.group);
	uint32_t direct = p->in.rest.length >= LEAST_DIRECT ? p->in.rest.length : 0, got;
	uint8_t *to = direct > 0 ? place(p, &direct) : NULL;
	struct iovec pieces[] = {{to, direct},
				 {g->read_ahead, direct > 0 ? SHORT_READ_AHEAD : TCP_STAGE_SIZE}};
	struct msghdr message = {.msg_iov = pieces, .msg_iovlen = RTE_DIM(pieces)};
	ssize_t rc;
	int error;

	if (!path_is_live(&p->base))
		return 0;
	rc = direct > 0 ? recvmsg(p->socket.fd, &message, MSG_DONTWAIT)
			: recv(p->socket.fd, g->read_ahead, TCP_STAGE_SIZE, MSG_DONTWAIT);
	error = rc < 0 ? errno : 0;
	got = RTE_MAX(rc, 0);
	*has_more = got == direct + pieces[1].iov_len;
	if (direct > 0)
		placed(p, RTE_MIN(got, direct));
	if (got > 0) {
		rdmsg_count(&g->counters[TCP_COUNT_RECEIVES], 1);
		parse(p, g->read_ahead, got - RTE_MIN(got, direct));
	} else if (error != EAGAIN) {
		p->in.has_ended = true;
		/* A peer that closes with input unread resets the connection. */
		path_fail(&p->base, RDMSG_REASON_DISCONNECTED, error == ECONNRESET ? 0 : error);
	}
	return got;
}

uint32_t
tcp_receive(struct tcp_path *p)
{
	bool has_more = true;
	uint32_t bytes = 0;

	while (has_more && bytes < TCP_MAX_PAYLOAD && path_is_live(&p->base))
		bytes += read_once(p, &has_more);
	if (bytes > 0) {
		path_note_heard(&p->base, path_ctx(&p->base)->polled_ns);
		tcp_rx_look(p);
	}
	return bytes;
}
