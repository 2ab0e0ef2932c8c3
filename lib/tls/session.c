/* SPDX-License-Identifier: BSD-3-Clause */
/* One session: its handshake, and its records. */
#include <errno.h>
#include <pthread.h>
#include <string.h>

#include <openssl/err.h>

#include "tls/session.h"
#include "util/error.h"

static BIO_METHOD *io_method;

static int
take_input(BIO *bio, char *to, int size)
{
	struct tls *tls = BIO_get_data(bio);
	struct tls_io *io = tls->io;
	size_t length = RTE_MIN(io->length, (size_t)size);

	BIO_clear_retry_flags(bio);
	if (length == 0) {
		BIO_set_retry_read(bio);
		return -1;
	}
	if (tls->first_in == 0)
		tls->first_in = io->in[0];
	memcpy(to, io->in, length);
	io->in += length;
	io->length -= length;
	return (int)length;
}

/* A read has no room, and so its alert is dropped: the path ends anyway. */
static int
put_output(BIO *bio, const char *from, int length)
{
	struct tls *tls = BIO_get_data(bio);
	struct tls_io *io = tls->io;

	BIO_clear_retry_flags(bio);
	if ((size_t)length > io->room)
		return -1;
	if (tls->first_out == 0)
		tls->first_out = from[0];
	io->out = mempcpy(io->out, from, length);
	io->room -= length;
	return length;
}

static long
control(BIO *bio __rte_unused, int command, long number __rte_unused, void *pointer __rte_unused)
{
	return command == BIO_CTRL_FLUSH;
}

static void
make_io_method(void)
{
	io_method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "rdmsg");
	if (io_method == NULL)
		return;
	BIO_meth_set_read(io_method, take_input);
	BIO_meth_set_write(io_method, put_output);
	BIO_meth_set_ctrl(io_method, control);
}

static struct tls *
create(struct tls_context *context)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct tls *tls = malloc(sizeof(*tls));
	BIO *bio = NULL;

	pthread_once(&once, make_io_method);
	if (tls == NULL)
		return NULL;
	*tls = (struct tls){SSL_new(context->ssl), &context->keys, .references = 1};
	if (tls->ssl != NULL && io_method != NULL && SSL_set_app_data(tls->ssl, tls))
		bio = BIO_new(io_method);
	if (bio == NULL) {
		ERR_clear_error();
		tls_release(tls);
		return NULL;
	}
	BIO_set_data(bio, tls);
	BIO_set_init(bio, true);
	SSL_set_bio(tls->ssl, bio, bio);
	return tls;
}

struct tls *
tls_dial(struct tls_context *context, unsigned int key)
{
	struct tls *tls = create(context);

	if (tls == NULL)
		return NULL;
	tls->key = key;
	SSL_set_verify(tls->ssl, SSL_VERIFY_PEER, NULL);
	SSL_set_connect_state(tls->ssl);
	return tls;
}

struct tls *
tls_listen(struct tls_context *context)
{
	struct tls *tls = create(context);

	if (tls != NULL)
		SSL_set_accept_state(tls->ssl);
	return tls;
}

struct tls *
tls_hold(struct tls *tls)
{
	if (tls != NULL)
		__atomic_add_fetch(&tls->references, 1, __ATOMIC_RELAXED);
	return tls;
}

void
tls_release(struct tls *tls)
{
	if (tls == NULL || __atomic_sub_fetch(&tls->references, 1, __ATOMIC_ACQ_REL) > 0)
		return;
	SSL_free(tls->ssl);
	free(tls);
}

static int
fail_handshake(const struct tls *tls)
{
	bool is_listener = SSL_is_server(tls->ssl);

	ERR_clear_error();
	if (is_listener ? tls->first_in == TLS_HANDSHAKE && !tls_has_answered(tls)
			: tls->first_in == TLS_ALERT)
		return rdmsg_fail(EKEYREJECTED, "The peer's key is not this end's: give both the "
						"same psk_file.");
	if (tls->first_in != TLS_HANDSHAKE)
		return rdmsg_fail(EPROTO, "The peer does not speak TLS: check the address, and "
					  "that an rdmsg program with a psk_file is there.");
	return rdmsg_fail(EBADMSG, "The TLS handshake was changed or replayed on its way, or the "
				   "peer is no rdmsg program: check the address and the network.");
}

int
tls_handshake(struct tls *tls, struct tls_io *io)
{
	int rc;

	if (tls->is_proven)
		return 0;
	tls->io = io;
	rc = SSL_do_handshake(tls->ssl);
	if (rc <= 0 && SSL_get_error(tls->ssl, rc) == SSL_ERROR_WANT_READ)
		return -EAGAIN;
	/* That is how OpenSSL says that the key was used. */
	tls->is_proven = rc == 1 && SSL_session_reused(tls->ssl);
	return tls->is_proven ? 0 : fail_handshake(tls);
}

bool
tls_has_answered(const struct tls *tls)
{
	return tls->first_out == TLS_HANDSHAKE;
}

bool
tls_is_proven(const struct tls *tls)
{
	return tls->is_proven;
}

unsigned int
tls_key(const struct tls *tls)
{
	return tls->key;
}

void
tls_hand_over(struct tls *tls)
{
	__atomic_store_n(&tls->is_handed_over, true, __ATOMIC_RELEASE);
}

bool
tls_is_handed_over(const struct tls *tls)
{
	return __atomic_load_n(&tls->is_handed_over, __ATOMIC_ACQUIRE);
}

/* SSL_get_error() would go by this thread's queue of errors, which may have the application's. */
int
tls_read(struct tls *tls, struct tls_io *io, void *to, size_t size)
{
	int got;

	tls->io = io;
	got = SSL_read(tls->ssl, to, (int)size);
	if (got > 0)
		return got;
	if (io->length == 0 && SSL_want_read(tls->ssl))
		return 0;
	ERR_clear_error();
	return SSL_get_shutdown(tls->ssl) & SSL_RECEIVED_SHUTDOWN ? -EPIPE : -EBADMSG;
}

static bool
write_record(struct tls *tls, const void *bytes, size_t length)
{
	if (++tls->records == TLS_RECORDS_PER_KEY) {
		tls->records = 0;
		if (!SSL_key_update(tls->ssl, SSL_KEY_UPDATE_NOT_REQUESTED))
			return false;
	}
	return SSL_write(tls->ssl, bytes, (int)length) == (int)length;
}

/* Every record but the last is full. */
bool
tls_write(struct tls *tls, struct tls_io *io, const struct iovec *pieces, size_t count)
{
	uint8_t record[TLS_MAX_RECORD];
	bool is_well = true;
	size_t used = 0;

	tls->io = io;
	for (const struct iovec *piece = pieces; piece < pieces + count; piece++) {
		for (size_t at = 0, part; is_well && at < piece->iov_len; at += part) {
			const uint8_t *from = RTE_PTR_ADD(piece->iov_base, at);

			part = RTE_MIN(piece->iov_len - at, sizeof(record) - used);
			if (part == sizeof(record) || (used == 0 && piece + 1 == pieces + count)) {
				is_well = write_record(tls, from, part);
				continue;
			}
			memcpy(record + used, from, part);
			used = (used + part) % sizeof(record);
			if (used == 0)
				is_well = write_record(tls, record, sizeof(record));
		}
	}
	if (is_well && (used == 0 || write_record(tls, record, used)))
		return true;
	ERR_clear_error();
	return false;
}
