/* SPDX-License-Identifier: BSD-3-Clause */
/* Set-up over TCP: an id's TLS session, on its socket. */
#include <netinet/tcp.h>

#include "cm_tcp.h"

#define READ_SIZE 2048
/* Of all that a peer sends during set-up. It bounds the work that one can cause. */
#define MOST_BYTES 8192

int
cm_tcp_tls_begin(struct cm_tcp_id *id, unsigned int key)
{
	struct tls_context *context = id->base.dev->env.tls;

	tls_release(id->tls);
	id->tls = id->state == CM_TCP_GREETING ? tls_listen(context) : tls_dial(context, key);
	id->is_in_tls = id->tls != NULL;
	id->tls_bytes = 0;
	/* A dialler's request follows its last flight at once. */
	setsockopt(id->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
	return id->tls != NULL ? 0 : cm_fail_tls_memory();
}

static void
put(const struct cm_tcp_id *id, const uint8_t *bytes, const uint8_t *end)
{
	if (end > bytes && send(id->fd, bytes, end - bytes, MSG_NOSIGNAL) != end - bytes)
		shutdown(id->fd, SHUT_RDWR);
}

void
cm_tcp_tls_hello(struct cm_tcp_id *id)
{
	uint8_t hello[TLS_MAX_FLIGHT];
	struct tls_io io = {.out = hello, .room = sizeof(hello)};

	if (tls_handshake(id->tls, &io) != -EAGAIN)
		shutdown(id->fd, SHUT_RDWR);
	put(id, hello, io.out);
}

/* The bytes stay in the socket, since what the session does not take is not its own. */
static int
peek(const struct cm_tcp_id *id, uint8_t bytes[READ_SIZE], struct tls_io *io)
{
	ssize_t got = recv(id->fd, bytes, READ_SIZE, MSG_PEEK);

	io->in = bytes;
	io->length = RTE_MAX(got, 0);
	return id->tls_bytes < MOST_BYTES && (got > 0 || (got < 0 && errno == EAGAIN)) ? 0 : -EPIPE;
}

static void
consume(struct cm_tcp_id *id, uint8_t bytes[READ_SIZE], const struct tls_io *io)
{
	if (io->in > bytes)
		recv(id->fd, bytes, io->in - bytes, 0);
	id->tls_bytes += io->in - bytes;
}

int
cm_tcp_tls_handshake(struct cm_tcp_id *id)
{
	uint8_t in[READ_SIZE], out[TLS_MAX_FLIGHT];
	struct tls_io io = {.out = out, .room = sizeof(out)};
	int rc;

	if (tls_is_proven(id->tls))
		return 0;
	rc = peek(id, in, &io);
	if (rc < 0)
		return rc;
	if (id->tls_bytes == 0 && io.length > 0 && cm_tcp_has_magic(in, io.length))
		return cm_fail_one_key(true);
	rc = tls_handshake(id->tls, &io);
	consume(id, in, &io);
	put(id, out, io.out);
	return rc;
}

int
cm_tcp_tls_read(struct cm_tcp_id *id, uint8_t *to, size_t size)
{
	uint8_t in[READ_SIZE];
	struct tls_io io = {0};
	int ended = peek(id, in, &io), got = tls_read(id->tls, &io, to, size);

	consume(id, in, &io);
	if (got == -EBADMSG)
		return cm_fail_changed();
	if (got != 0)
		return got;
	return ended < 0 ? ended : -EAGAIN;
}

void
cm_tcp_tls_end(struct cm_tcp_id *id)
{
	id->is_in_tls = false;
	id->tls = cm_end_tls(id->tls, id->base.dev->env.encrypts);
}

void
cm_tcp_tls_send(struct cm_tcp_id *id, const uint8_t *bytes, size_t length, bool is_last)
{
	uint8_t record[TLS_MAX_FLIGHT];
	struct tls_io io = {.out = record, .room = sizeof(record)};

	if (!tls_write(id->tls, &io, &(struct iovec){(void *)(uintptr_t)bytes, length}, 1))
		shutdown(id->fd, SHUT_RDWR);
	if (is_last)
		cm_tcp_tls_end(id);
	put(id, record, io.out);
}
