/* SPDX-License-Identifier: BSD-3-Clause */
/* A path's socket: taking it, writing to it, and letting go. */
#include <fcntl.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "tcp.h"

/* What a credit or a heartbeat may find unsent before it, in the socket. */
#define MOST_UNSENT (2 * STREAM_MAX_PAYLOAD)
#define MIN_RETRIES 3
#define ANSWER_MS 500 /* for which the latest retransmission is waited for */

static int
watch(struct tcp_path *p, int operation, uint32_t events)
{
	return epoll_ctl(tcp_group_of(p->stream.base.group)->epoll_fd, operation, p->socket.fd,
			 &(struct epoll_event){events, {.ptr = p}});
}

int
tcp_socket_open(struct tcp_path *p, int fd)
{
	p->socket = (struct tcp_socket){fcntl(fd, F_DUPFD_CLOEXEC, 0)};
	if (p->socket.fd < 0 || watch(p, EPOLL_CTL_ADD, EPOLLIN) < 0)
		return cm_tcp_fail(errno, "take over a connection's socket");
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
	setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){MOST_UNSENT}, sizeof(int));
	return 0;
}

/* The peer's final frames may still be unread, so no failure ends the path. */
size_t
tcp_socket_write(struct stream_path *stream, struct iovec *pieces, size_t count, size_t length)
{
	const struct msghdr message = {.msg_iov = pieces, .msg_iovlen = count};
	struct tcp_path *p = tcp_path_of(&stream->base);
	const int flags = MSG_DONTWAIT | MSG_NOSIGNAL;
	ssize_t sent;

	if (p->socket.is_broken)
		return length;
	sent = count == 1 ? send(p->socket.fd, pieces->iov_base, length, flags)
			  : sendmsg(p->socket.fd, &message, flags);
	if (sent == (ssize_t)length)
		stream->base.flags_out = stream->out.told.flags;
	if (sent >= 0 || errno == EAGAIN)
		return RTE_MAX(sent, 0);
	p->socket.is_broken = true;
	shutdown(p->socket.fd, SHUT_RDWR);
	return length;
}

void
tcp_socket_watch(struct stream_path *stream, bool for_room)
{
	watch(tcp_path_of(&stream->base), EPOLL_CTL_MOD, EPOLLIN | (for_room ? EPOLLOUT : 0));
}

/*
 * TCP_USER_TIMEOUT would also end a connection whose peer is only stalled, with its window closed.
 * That peer's kernel answers each probe, though they come to be minutes apart.
 */
bool
tcp_socket_is_unanswered(const struct tcp_path *p, uint64_t silent_ns)
{
	uint64_t limit_ns = tcp_dev_of(p->stream.base.group->dev)->options.retry_timeout_ns;
	socklen_t size = sizeof(struct tcp_info);
	struct tcp_info info;

	if (silent_ns < limit_ns ||
	    getsockopt(p->socket.fd, IPPROTO_TCP, TCP_INFO, &info, &size) < 0 ||
	    info.tcpi_last_ack_recv * RDMSG_MILLISECOND < limit_ns)
		return false;
	return info.tcpi_probes >= MIN_RETRIES ||
	       (info.tcpi_retransmits >= MIN_RETRIES && info.tcpi_last_data_sent >= ANSWER_MS &&
		info.tcpi_last_ack_recv > info.tcpi_last_data_sent + ANSWER_MS);
}

/* Returns whether the input has ended. */
static bool
drop_input(const struct tcp_path *p)
{
	uint8_t *bytes = tcp_group_of(p->stream.base.group)->read_ahead;
	ssize_t got = recv(p->socket.fd, bytes, TCP_READ_AHEAD_SIZE, MSG_DONTWAIT);

	return got == 0 || (got < 0 && errno != EAGAIN);
}

/* A forked child may hold the socket too, so closing alone would neither end nor unwatch it. */
void
tcp_socket_close(struct tcp_path *p)
{
	list_remove(&p->stream.ready_link);
	if (p->socket.fd < 0)
		return;
	/* With input unread it would be reset, and lose what it has yet to deliver. */
	drop_input(p);
	watch(p, EPOLL_CTL_DEL, 0);
	/* Until then the control thread may have an answer to send on it. */
	if (p->stream.base.was_up)
		shutdown(p->socket.fd, SHUT_RDWR);
	close(p->socket.fd);
	p->socket.fd = -1;
}

void
tcp_socket_begin_linger(struct tcp_path *p)
{
	p->socket.linger_ns = path_ctx(&p->stream.base)->polled_ns + STREAM_LINGER_NS;
}

/* After a close, whatever the peer sent would reset the socket, and a lost segment stay lost. */
bool
tcp_socket_linger(struct tcp_path *p)
{
	int unacknowledged = 1;

	if (drop_input(p) || path_ctx(&p->stream.base)->polled_ns >= p->socket.linger_ns)
		return true;
	if (stream_has_backlog(&p->stream))
		return false;
	ioctl(p->socket.fd, SIOCOUTQ, &unacknowledged);
	shutdown(p->socket.fd, SHUT_WR);
	return unacknowledged == 0;
}
