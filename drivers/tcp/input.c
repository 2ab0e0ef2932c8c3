/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Reads a socket. In the clear, the rest of a long frame goes straight to its place, and what
 * follows it is read ahead, in the same call.
 */
#include <sys/socket.h>

#include "tcp.h"

/* Behind a long frame another is likely, whose bytes would be copied twice. */
#define SHORT_READ_AHEAD (4u << 10)

/* Returns how much it got, and says whether the socket may have more. */
static uint32_t
read_once(struct tcp_path *p, bool *has_more)
{
	struct stream_path *stream = &p->stream;
	struct tcp_group *g = tcp_group_of(stream->base.group);
	uint32_t direct = 0, got;
	uint8_t *to = stream->in.rest.length > 0 && stream->tls == NULL
			      ? stream_direct_place(stream, &direct)
			      : NULL;
	struct iovec pieces[] = {
		{to, direct}, {g->read_ahead, direct > 0 ? SHORT_READ_AHEAD : TCP_READ_AHEAD_SIZE}};
	struct msghdr message = {.msg_iov = pieces, .msg_iovlen = RTE_DIM(pieces)};
	ssize_t rc;
	int error;

	if (!path_is_live(&stream->base))
		return 0;
	rc = direct > 0 ? recvmsg(p->socket.fd, &message, MSG_DONTWAIT)
			: recv(p->socket.fd, g->read_ahead, TCP_READ_AHEAD_SIZE, MSG_DONTWAIT);
	error = rc < 0 ? errno : 0;
	got = RTE_MAX(rc, 0);
	*has_more = got == direct + pieces[1].iov_len;
	if (direct > 0)
		stream_placed(stream, RTE_MIN(got, direct));
	if (got > 0) {
		rdmsg_count(&g->stream.counters[STREAM_COUNT_RECEIVES], 1);
		stream_input(stream, g->read_ahead, got - RTE_MIN(got, direct));
	} else if (error != EAGAIN) {
		stream_end_input(stream);
		/* A peer that closes with input unread resets the connection. */
		path_fail(&stream->base, RDMSG_REASON_DISCONNECTED,
			  error == ECONNRESET ? 0 : error);
	}
	return got;
}

uint32_t
tcp_receive(struct tcp_path *p)
{
	struct path *path = &p->stream.base;
	bool has_more = true;
	uint32_t bytes = 0;

	while (has_more && bytes < STREAM_MAX_PAYLOAD && path_is_live(path))
		bytes += read_once(p, &has_more);
	if (bytes > 0) {
		path_note_heard(path, path_ctx(path)->polled_ns);
		stream_rx_look(&p->stream);
	}
	return bytes;
}
