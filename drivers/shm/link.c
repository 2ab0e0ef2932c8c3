/* SPDX-License-Identifier: BSD-3-Clause */
/* A link's resources: its socket, the messages on it, and its places in the device's lists. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "link.h"

#define TIMER_NS (10 * RDMSG_MILLISECOND)

union control_buffer {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(SHM_MAX_FDS * sizeof(int))];
};

/* Pairs with the exchange in run_cmds(). A link with any command is on the stack already. */
void
shm_link_send_cmd(struct shm_link *link, enum shm_cmd cmd)
{
	struct shm_dev *dev = shm_dev_of(link->base.dev);
	struct shm_link *top = __atomic_load_n(&dev->cmds, __ATOMIC_RELAXED);

	if (__atomic_fetch_or(&link->cmds, cmd, __ATOMIC_ACQ_REL) != 0)
		return;
	do
		link->next_cmd = top;
	while (!__atomic_compare_exchange_n(&dev->cmds, &top, link, true, __ATOMIC_RELEASE,
					    __ATOMIC_RELAXED));
	if (top == NULL)
		eventfd_write(dev->wake_fd, 1);
}

struct shm_link *
shm_link_create(struct shm_dev *dev, enum shm_link_state state, const char *name)
{
	struct shm_link *link = calloc(1, sizeof(*link));

	if (link == NULL)
		return NULL;
	link->base.dev = &dev->base;
	link->side = state == SHM_LINK_RESOLVED ? SHM_DIALLER : SHM_LISTENER;
	link->state = state;
	link->fd = link->peer_arena_fd = link->folder_fd = -1;
	snprintf(link->name, sizeof(link->name), "%s", name);
	TAILQ_INSERT_TAIL(&dev->links, link, entry);
	return link;
}

void
shm_link_hang_up(struct shm_link *link)
{
	shm_link_wait(link, false);
	if (link->fd < 0)
		return;
	/* A forked child may hold the socket too, and then closing it would do neither of these. */
	shm_link_watch(link, false);
	shutdown(link->fd, SHUT_RDWR);
}

int
shm_link_watch(struct shm_link *link, bool watched)
{
	struct epoll_event interest = {.events = EPOLLIN, .data.ptr = link};

	if (watched != link->watched &&
	    epoll_ctl(link->base.dev->event_fd, watched ? EPOLL_CTL_ADD : EPOLL_CTL_DEL, link->fd,
		      &interest) < 0)
		return shm_fail_system(errno, "watch a socket");
	link->watched = watched;
	return 0;
}

void
shm_timer_arm(struct shm_dev *dev)
{
	const struct itimerspec once = {.it_value.tv_nsec = TIMER_NS};

	if (!dev->timer_armed)
		dev->timer_armed = timerfd_settime(dev->timer_fd, 0, &once, NULL) == 0;
}

void
shm_link_wait(struct shm_link *link, bool waiting)
{
	struct shm_dev *dev = shm_dev_of(link->base.dev);

	if (waiting == link->is_waiting)
		return;
	link->is_waiting = waiting;
	if (!waiting) {
		TAILQ_REMOVE(&dev->waiting, link, waiting_entry);
		return;
	}
	link->since_ns = shm_dev_now(dev);
	TAILQ_INSERT_TAIL(&dev->waiting, link, waiting_entry);
	shm_timer_arm(dev);
}

void
shm_link_set_ready(struct shm_link *link, bool ready)
{
	struct shm_dev *dev = shm_dev_of(link->base.dev);

	if (ready == link->is_ready)
		return;
	link->is_ready = ready;
	if (!ready) {
		TAILQ_REMOVE(&dev->ready, link, ready_entry);
		return;
	}
	if (TAILQ_EMPTY(&dev->ready))
		eventfd_write(dev->wake_fd, 1);
	TAILQ_INSERT_TAIL(&dev->ready, link, ready_entry);
}

void
shm_link_end_greeting(struct shm_link *link)
{
	if (link->listener == NULL)
		return;
	link->listener->greeting_count--;
	link->listener = NULL;
	shm_link_wait(link, false);
}

void
shm_link_end(struct shm_link *link, enum rdmsg_dev_event_type type, int error)
{
	if (link->state == SHM_LINK_ENDED)
		return;
	link->state = SHM_LINK_ENDED;
	link->ready_type = type;
	link->ready_error = error;
	snprintf(link->ready_detail, sizeof(link->ready_detail), "%s",
		 error == 0 ? "" : rdmsg_error_text());
	shm_link_wait(link, false);
	shm_link_set_ready(link, true);
}

int
shm_link_send(struct shm_link *link, struct shm_message *message, const int *fds,
	      unsigned int fd_count)
{
	struct iovec part = {message, sizeof(*message)};
	struct msghdr packet = {.msg_iov = &part, .msg_iovlen = 1};
	union control_buffer control = {.bytes = {0}};

	message->magic = SHM_MAGIC;
	message->version = SHM_VERSION;
	if (fd_count != 0) {
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		control.header.cmsg_len = CMSG_LEN(fd_count * sizeof(int));
		memcpy(control.bytes + CMSG_LEN(0), fds, fd_count * sizeof(int));
		packet.msg_control = &control;
		packet.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
	}
	/* If the peer has left, reading tells why. */
	if (sendmsg(link->fd, &packet, MSG_NOSIGNAL) >= 0 || errno == EPIPE || errno == ECONNRESET)
		return 0;
	return -errno;
}

bool
shm_link_send_grant(struct shm_link *link, enum shm_message_type type,
		    const struct shm_grant *grant, int fd)
{
	struct shm_message message = {.type = type, .data_length = sizeof(*grant)};

	memcpy(message.data, grant, sizeof(*grant));
	return shm_link_send(link, &message, &fd, fd >= 0) == 0;
}

int
shm_link_receive(struct shm_link *link, struct shm_message *message, int fds[SHM_MAX_FDS])
{
	union control_buffer control;
	struct iovec part = {message, sizeof(*message)};
	struct msghdr packet = {
		.msg_iov = &part,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = CMSG_LEN(SHM_MAX_FDS * sizeof(int)),
	};
	ssize_t length;

	memset(message, 0, sizeof(*message));
	fds[0] = fds[1] = -1;
	length = recvmsg(link->fd, &packet, MSG_CMSG_CLOEXEC);
	/* A reset is reported once, ahead of what the peer said before it left. */
	if (length < 0)
		return errno == EAGAIN || errno == EINTR || errno == ECONNRESET ? -EAGAIN : -EPIPE;
	if (packet.msg_controllen >= CMSG_LEN(0) && control.header.cmsg_type == SCM_RIGHTS)
		memcpy(fds, control.bytes + CMSG_LEN(0), control.header.cmsg_len - CMSG_LEN(0));
	if (length == 0)
		return -EPIPE;
	if (message->magic == SHM_MAGIC && message->version != SHM_VERSION)
		return rdmsg_fail(EPROTONOSUPPORT,
				  "The peer has shm layout version %u, and this is version %u: use "
				  "one release of rdmsg at both ends.",
				  message->version, SHM_VERSION);
	if (message->magic != SHM_MAGIC || length != sizeof(*message) ||
	    (packet.msg_flags & MSG_TRUNC) || message->data_length > sizeof(message->data))
		return rdmsg_fail(EPROTO, "The peer sent a malformed message: check that it is an "
					  "rdmsg program.");
	/* A connection can do without any memory that comes after set-up. */
	if ((packet.msg_flags & MSG_CTRUNC) && fds[SHM_MAX_FDS - 1] < 0 &&
	    message->type < SHM_MESSAGE_SHARE)
		return shm_fail_system(EMFILE, "receive the peer's shared memory");
	return 0;
}

void
shm_link_tell_mapped(const struct shm_link *link)
{
	uint32_t mapped = link->peer_arena != NULL ? RTE_BIT32(SHM_ARENA_SHARE) : 0;

	for (unsigned int i = 0; i < link->offers_seen; i++)
		mapped |= link->peer_shares[i] != NULL ? RTE_BIT32(i) : 0;
	if (mapped != 0 && link->peer_bells != NULL)
		__atomic_store_n(
			&shm_link_ring(link, shm_link_peer_side(link), SHM_MESSAGES)->mapped,
			mapped, __ATOMIC_RELEASE);
}

void
shm_link_wake(const struct shm_link *link, bool ring)
{
	struct shm_dev *dev = shm_dev_of(link->base.dev);
	int fd;

	if (ring)
		shm_bell_set(&dev->bells[link->own.group], link->own.path);
	fd = __atomic_load_n(&dev->group_fds[link->own.group], __ATOMIC_ACQUIRE);
	if (fd >= 0)
		eventfd_write(fd, 1);
}
