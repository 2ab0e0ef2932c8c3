/* SPDX-License-Identifier: BSD-3-Clause */
/* Plain sockets on loopback that play the other end. */
#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

#include "raw.h"

static int
open_socket(const char *text, struct sockaddr_storage *address)
{
	int fd, on = 1;

	assert_ok(rdmsg_ip_parse(text, true, address));
	fd = socket(address->ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	assert_return_code(fd, errno);
	assert_return_code(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)), errno);
	return fd;
}

int
raw_dial(const char *address)
{
	struct sockaddr_storage peer;
	int fd = open_socket(address, &peer);

	assert_return_code(connect(fd, (struct sockaddr *)&peer, sizeof(peer)), errno);
	return fd;
}

int
raw_listen(char bound[RDMSG_ADDRESS_SIZE])
{
	struct sockaddr_storage local;
	socklen_t size = sizeof(local);
	int fd = open_socket("127.0.0.1:0", &local);

	assert_return_code(bind(fd, (struct sockaddr *)&local, size), errno);
	assert_return_code(listen(fd, 1), errno);
	assert_return_code(getsockname(fd, (struct sockaddr *)&local, &size), errno);
	rdmsg_ip_format((struct sockaddr *)&local, bound);
	return fd;
}

bool
raw_has_input(int fd)
{
	return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) == 1;
}

int
raw_accept(int listener)
{
	int fd;

	run_until(raw_has_input(listener));
	fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	assert_return_code(fd, errno);
	return fd;
}

void
raw_write(int fd, const void *bytes, size_t length)
{
	assert_int_equal(send(fd, bytes, length, MSG_NOSIGNAL), length);
}

void
raw_read(int fd, void *bytes, size_t length)
{
	for (size_t i = 0; i < length; i++) {
		run_until(raw_has_input(fd));
		assert_int_equal(recv(fd, (char *)bytes + i, 1, 0), 1);
	}
}

void
raw_send(int fd, const struct cm_tcp_message *message)
{
	uint8_t bytes[CM_TCP_MAX_MESSAGE];

	raw_write(fd, bytes, cm_tcp_encode(message, bytes));
}

struct cm_tcp_message
raw_receive(int fd)
{
	uint8_t bytes[CM_TCP_MAX_MESSAGE] = {0};
	struct cm_tcp_message message;
	int missing;

	for (size_t have = 0; (missing = cm_tcp_decode(bytes, have, &message)) > 0; have += missing)
		raw_read(fd, bytes + have, missing);
	assert_ok(missing);
	return message;
}

void
raw_await_end(int fd)
{
	char byte;

	run_until(raw_has_input(fd));
	assert_true(recv(fd, &byte, 1, 0) <= 0);
	close(fd);
}

struct cm_tcp_message
raw_offer(enum cm_tcp_kind kind)
{
	struct cm_tcp_message message = {
		.kind = kind,
		.offer = {.qp_num = 0x123456,
			  .psn = 0xabcdef,
			  .network = CM_TCP_ROCE_V2,
			  .mtu = IBV_MTU_4096,
			  .reads_in = 3,
			  .reads_out = 5},
	};

	inet_pton(AF_INET6, "::ffff:127.0.0.1", &message.offer.gid);
	return message;
}
