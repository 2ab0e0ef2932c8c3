/* SPDX-License-Identifier: BSD-3-Clause */
/* A path's socket and its memory: taking them, failing, and letting go. */
#include <fcntl.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tcp.h"

/* What a credit or a heartbeat may find unsent before it, in the socket. */
#define MOST_UNSENT (2 * TCP_MAX_PAYLOAD)
#define LINGER_NS (250 * RDMSG_MILLISECOND)
#define TRIM_NS RDMSG_SECOND
#define MIN_RETRIES 3
#define ANSWER_MS 500 /* for which the latest retransmission is waited for */

static size_t
memory_size(const struct tcp_path *p)
{
	return tcp_ring_size(p) + TCP_BACKLOG_SIZE;
}

static int
watch(struct tcp_path *p, int operation, uint32_t events)
{
	return epoll_ctl(tcp_group_of(p->base.group)->epoll_fd, operation, p->socket.fd,
			 &(struct epoll_event){events, {.ptr = p}});
}

static int
map_memory(struct tcp_path *p)
{
	void *memory = mmap(NULL, memory_size(p), PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (memory == MAP_FAILED)
		return cm_tcp_fail(errno, "map a connection's ring");
	/* A quiet connection is to cost one small page. */
	madvise(memory, memory_size(p), MADV_NOHUGEPAGE);
	p->socket.memory = memory;
	return 0;
}

int
tcp_socket_open(struct tcp_path *p, int fd)
{
	int rc = p->socket.memory == NULL ? map_memory(p) : 0;

	if (rc < 0)
		return rc;
	p->socket.fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	if (p->socket.fd < 0 || watch(p, EPOLL_CTL_ADD, EPOLLIN) < 0)
		return cm_tcp_fail(errno, "take over a connection's socket");
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
	setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){MOST_UNSENT}, sizeof(int));
	return 0;
}

void
tcp_socket_watch(struct tcp_path *p, bool for_room)
{
	watch(p, EPOLL_CTL_MOD, EPOLLIN | (for_room ? EPOLLOUT : 0));
}

/*
 * TCP_USER_TIMEOUT would also end a connection whose peer is only stalled, with its window closed.
 * That peer's kernel answers each probe, though they come to be minutes apart.
 */
bool
tcp_socket_is_unanswered(const struct tcp_path *p, uint64_t silent_ns)
{
	uint64_t limit_ns = tcp_dev_of(p->base.group->dev)->options.retry_timeout_ns;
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
	uint8_t *bytes = tcp_group_of(p->base.group)->read_ahead;
	ssize_t got = recv(p->socket.fd, bytes, TCP_STAGE_SIZE, MSG_DONTWAIT);

	return got == 0 || (got < 0 && errno != EAGAIN);
}

/* A forked child may hold the socket too, so closing alone would neither end nor unwatch it. */
void
tcp_socket_close(struct tcp_path *p)
{
	list_remove(&p->ready_link);
	if (p->socket.fd < 0)
		return;
	/* With input unread it would be reset, and lose what it has yet to deliver. */
	drop_input(p);
	watch(p, EPOLL_CTL_DEL, 0);
	/* Until then the control thread may have an answer to send on it. */
	if (p->base.was_up)
		shutdown(p->socket.fd, SHUT_RDWR);
	close(p->socket.fd);
	p->socket.fd = -1;
}

void
tcp_socket_note_used(struct tcp_path *p)
{
	p->socket.used_ns = path_ctx(&p->base)->now_ns | 1;
}

void
tcp_socket_trim(struct tcp_path *p)
{
	if (p->socket.used_ns == 0 || path_ctx(&p->base)->now_ns < p->socket.used_ns + TRIM_NS)
		return;
	madvise(p->socket.memory, memory_size(p), MADV_DONTNEED);
	p->socket.used_ns = 0;
}

void
tcp_socket_unmap(struct tcp_path *p)
{
	if (p->socket.memory != NULL)
		munmap(p->socket.memory, memory_size(p));
	p->socket.memory = NULL;
}

void
tcp_socket_begin_linger(struct tcp_path *p)
{
	p->socket.linger_ns = path_ctx(&p->base)->polled_ns + LINGER_NS;
}

/* After a close, whatever the peer sent would reset the socket, and a lost segment stay lost. */
bool
tcp_socket_linger(struct tcp_path *p)
{
	int unacknowledged = 1;

	if (drop_input(p) || path_ctx(&p->base)->polled_ns >= p->socket.linger_ns)
		return true;
	if (tcp_has_backlog(p))
		return false;
	ioctl(p->socket.fd, SIOCOUTQ, &unacknowledged);
	shutdown(p->socket.fd, SHUT_WR);
	return unacknowledged == 0;
}

bool
tcp_fail_protocol(struct tcp_path *p, const char *what)
{
	if (path_is_live(&p->base))
		path_log_protocol_error(&p->base, what);
	path_fail(&p->base, RDMSG_REASON_PROTOCOL, 0);
	return false;
}
