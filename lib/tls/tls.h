/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * TLS 1.3 with an external pre-shared key and X25519, from OpenSSL. A session does no I/O: its
 * user hands it what came, and sends what it makes.
 *
 * The control thread takes a session through its handshake, so that no worker waits for one. It
 * may then hand the session over to the worker whose path it is to protect.
 */
#ifndef RDMSG_TLS_TLS_H
#define RDMSG_TLS_TLS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

#include "tls/psk.h"

#define TLS_MAX_RECORD 16384 /* bytes in the clear */
#define TLS_HEADER_SIZE 5
#define TLS_OVERHEAD 22 /* of a record */
/* The most that tls_write() makes of so many bytes, with a change of keys before them. */
#define TLS_SEALED_SIZE(length) ((length) + ((length) / TLS_MAX_RECORD + 4) * TLS_OVERHEAD)
#define TLS_MAX_FLIGHT 512 /* of either end's handshake, with a message of set-up behind it */

/* A record's first byte. */
enum tls_content {
	TLS_ALERT = 21,
	TLS_HANDSHAKE,
	TLS_DATA,
};

/* A call moves both places on. */
struct tls_io {
	const uint8_t *in;
	size_t length;
	uint8_t *out;
	size_t room;
};

struct tls_context;
struct tls;

/* Reads the file of keys. Closing takes NULL, and comes after the last handshake. */
int tls_context_open(const char *path, struct tls_context **opened);
void tls_context_close(struct tls_context *context);
const struct psk_list *tls_context_keys(const struct tls_context *context);

/* A dialler offers one key, and a listener takes any. Both return NULL if there is no memory. */
struct tls *tls_dial(struct tls_context *context, unsigned int key);
struct tls *tls_listen(struct tls_context *context);
/* Any thread. Both take NULL, and the first returns what it is given. */
struct tls *tls_hold(struct tls *tls);
void tls_release(struct tls *tls);

/*
 * Returns 0 once the peer is proven, or -EAGAIN. Otherwise it leaves a sentence, and may have made
 * an alert: EKEYREJECTED for a key that the listener lacks, EPROTO for what is no TLS, or EBADMSG.
 */
int tls_handshake(struct tls *tls, struct tls_io *io);
/* A listener has answered a hello, which only a key's holder can have made. It may be a replay. */
bool tls_has_answered(const struct tls *tls);
bool tls_is_proven(const struct tls *tls);
/* Its index in the list, once it is proven. */
unsigned int tls_key(const struct tls *tls);

/* The control thread touches it no more. That must come before the peer is told to send. */
void tls_hand_over(struct tls *tls);
bool tls_is_handed_over(const struct tls *tls);

/* Returns the bytes, 0 if it needs more input, -EPIPE if the peer has closed, or -EBADMSG. */
int tls_read(struct tls *tls, struct tls_io *io, void *to, size_t size);
/* Makes records of the pieces, for which there must be room. It fails only for want of memory. */
bool tls_write(struct tls *tls, struct tls_io *io, const struct iovec *pieces, size_t count);

#endif
