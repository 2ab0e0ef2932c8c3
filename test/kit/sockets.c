/* SPDX-License-Identifier: BSD-3-Clause */
/* The linker puts these around the product's calls: see kit/meson.build. */
/* Or the calls would take unions of addresses. */
#undef _GNU_SOURCE
#define _DEFAULT_SOURCE
#include <errno.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/un.h>
#include <unistd.h>

#include <rte_common.h>

#include "kit/sockets.h"
#include "kit/test.h"

#define MAX_DESCRIPTORS (1 << 16)
#define MAX_PIECES 256
#define CALLS_PER_CUT 4
#define DIALLERS_HOST 0xc612ff01 /* 198.18.255.1 */

#define WRAP(name) \
	typeof(name) real_##name __asm__("__real_" #name), wrap_##name __asm__("__wrap_" #name)

int accept4(int fd, struct sockaddr *peer, socklen_t *length, int flags);

WRAP(socket);
WRAP(bind);
WRAP(connect);
WRAP(accept4);
WRAP(getsockname);
WRAP(send);
WRAP(sendmsg);
WRAP(recv);
WRAP(recvmsg);

static struct fake {
	struct sockaddr_in local; /* with no family if the socket is real */
	bool is_stream;
} fakes[MAX_DESCRIPTORS];

static uint64_t dice;

void
test_sockets_cut(uint64_t seed)
{
	dice = seed;
}

static bool
is_fake(int fd)
{
	return fakes[fd].local.sin_family == AF_INET;
}

static struct sockaddr_in
diallers_address(void)
{
	return (struct sockaddr_in){AF_INET, htons(1), {htonl(DIALLERS_HOST)}};
}

/* Processes in other PID namespaces can have the same number, so the name also has a time. */
static struct sockaddr_un
name_of(const struct sockaddr_in *address)
{
	struct sockaddr_un name = {AF_UNIX};
	static uint64_t first_use_ns;

	if (first_use_ns == 0)
		first_use_ns = test_now_ns();
	snprintf(name.sun_path + 1, sizeof(name.sun_path) - 1, "rdmsg-test-%d-%" PRIu64 ".%x.%x",
		 getpid(), first_use_ns, address->sin_addr.s_addr, address->sin_port);
	return name;
}

static int
note(int fd, struct fake fake)
{
	if (fd >= MAX_DESCRIPTORS)
		abort();
	if (fd >= 0)
		fakes[fd] = fake;
	return fd;
}

int
wrap_socket(int domain, int type, int protocol)
{
	/* The real host's links are no part of a run. */
	if (domain == AF_NETLINK) {
		errno = EAFNOSUPPORT;
		return -1;
	}
	if (domain != AF_INET)
		return note(real_socket(domain, type, protocol), (struct fake){0});
	return note(real_socket(AF_UNIX, type, 0),
		    (struct fake){diallers_address(), (type & 0xf) == SOCK_STREAM});
}

int
wrap_bind(int fd, const struct sockaddr *address, socklen_t length)
{
	struct sockaddr_un name;

	if (!is_fake(fd))
		return real_bind(fd, address, length);
	fakes[fd].local = *(const struct sockaddr_in *)address;
	name = name_of(&fakes[fd].local);
	return real_bind(fd, (struct sockaddr *)&name, sizeof(name));
}

/* A datagram socket only asks for a route, and there always is one. */
int
wrap_connect(int fd, const struct sockaddr *address, socklen_t length)
{
	struct sockaddr_in peer;
	struct sockaddr_un name;

	if (!is_fake(fd))
		return real_connect(fd, address, length);
	peer = *(const struct sockaddr_in *)address;
	name = name_of(&peer);
	if (!fakes[fd].is_stream || real_connect(fd, (struct sockaddr *)&name, sizeof(name)) == 0)
		return 0;
	if (errno != ECONNREFUSED)
		return -1;
	peer.sin_addr.s_addr = INADDR_ANY;
	name = name_of(&peer);
	return real_connect(fd, (struct sockaddr *)&name, sizeof(name));
}

int
wrap_accept4(int fd, struct sockaddr *peer, socklen_t *length, int flags)
{
	if (!is_fake(fd))
		return note(real_accept4(fd, peer, length, flags), fakes[fd]);
	*(struct sockaddr_in *)peer = diallers_address();
	return note(real_accept4(fd, NULL, NULL, flags), fakes[fd]);
}

int
wrap_getsockname(int fd, struct sockaddr *address, socklen_t *length)
{
	if (!is_fake(fd))
		return real_getsockname(fd, address, length);
	*(struct sockaddr_in *)address = fakes[fd].local;
	return 0;
}

/* The most that this call may move. Only a path passes MSG_DONTWAIT on a stream. */
static size_t
draw_most(int fd, int flags)
{
	socklen_t length = sizeof(int);
	uint64_t scale;
	int type = 0;

	if (dice == 0 || !(flags & MSG_DONTWAIT) || test_random(&dice) % CALLS_PER_CUT != 0)
		return SIZE_MAX;
	getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &length);
	if (type != SOCK_STREAM)
		return SIZE_MAX;
	scale = UINT64_C(4) << test_random(&dice) % 14;
	return 1 + test_random(&dice) % scale;
}

static struct msghdr
cut_down(const struct msghdr *message, size_t most, struct iovec pieces[MAX_PIECES])
{
	struct msghdr shorter = {.msg_iov = pieces};

	for (; shorter.msg_iovlen < message->msg_iovlen && most > 0; shorter.msg_iovlen++) {
		*pieces = message->msg_iov[shorter.msg_iovlen];
		pieces->iov_len = RTE_MIN(pieces->iov_len, most);
		most -= pieces++->iov_len;
	}
	return shorter;
}

ssize_t
wrap_send(int fd, const void *bytes, size_t length, int flags)
{
	return real_send(fd, bytes, RTE_MIN(length, draw_most(fd, flags)), flags);
}

ssize_t
wrap_recv(int fd, void *bytes, size_t length, int flags)
{
	return real_recv(fd, bytes, RTE_MIN(length, draw_most(fd, flags)), flags);
}

ssize_t
wrap_sendmsg(int fd, const struct msghdr *message, int flags)
{
	size_t most = draw_most(fd, flags);
	struct iovec pieces[MAX_PIECES];
	struct msghdr shorter;

	if (most == SIZE_MAX)
		return real_sendmsg(fd, message, flags);
	shorter = cut_down(message, most, pieces);
	return real_sendmsg(fd, &shorter, flags);
}

ssize_t
wrap_recvmsg(int fd, struct msghdr *message, int flags)
{
	size_t most = draw_most(fd, flags);
	struct iovec pieces[MAX_PIECES];
	struct msghdr shorter;

	if (most == SIZE_MAX)
		return real_recvmsg(fd, message, flags);
	shorter = cut_down(message, most, pieces);
	return real_recvmsg(fd, &shorter, flags);
}
