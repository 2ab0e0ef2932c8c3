/* SPDX-License-Identifier: BSD-3-Clause */
/* An engine's keys, and the one way in which OpenSSL is to use them. */
#include <errno.h>
#include <string.h>

#include <openssl/err.h>

#include "tls/session.h"
#include "util/error.h"

#define CIPHER_SUITE "TLS_AES_128_GCM_SHA256"
#define CIPHER_SUITE_ID "\x13\x01"

static int
make_session(SSL *ssl, const struct psk *key, SSL_SESSION **made)
{
	const SSL_CIPHER *cipher = SSL_CIPHER_find(ssl, (const uint8_t *)CIPHER_SUITE_ID);
	SSL_SESSION *session = SSL_SESSION_new();

	if (session == NULL || !SSL_SESSION_set1_master_key(session, key->bytes, key->length) ||
	    !SSL_SESSION_set_cipher(session, cipher) ||
	    !SSL_SESSION_set_protocol_version(session, TLS1_3_VERSION)) {
		SSL_SESSION_free(session);
		return 0;
	}
	*made = session;
	return 1;
}

static int
offer_key(SSL *ssl, const EVP_MD *hash __rte_unused, const uint8_t **id, size_t *length,
	  SSL_SESSION **session)
{
	const struct tls *tls = SSL_get_app_data(ssl);

	*id = (const uint8_t *)tls->keys->keys[tls->key].id;
	*length = PSK_ID_DIGITS;
	return make_session(ssl, &tls->keys->keys[tls->key], session);
}

/* The name only picks the key to check the proof against. Any other name picks the first. */
static int
find_key(SSL *ssl, const uint8_t *id, size_t length, SSL_SESSION **session)
{
	struct tls *tls = SSL_get_app_data(ssl);

	tls->key = tls->keys->count - 1;
	while (tls->key > 0 &&
	       (length != PSK_ID_DIGITS || memcmp(tls->keys->keys[tls->key].id, id, length) != 0))
		tls->key--;
	return make_session(ssl, &tls->keys->keys[tls->key], session);
}

/* No certificate is held or trusted, so only a key can complete a handshake. */
static bool
configure(SSL_CTX *ssl)
{
	SSL_CTX_set_psk_use_session_callback(ssl, offer_key);
	SSL_CTX_set_psk_find_session_callback(ssl, find_key);
	SSL_CTX_set_session_cache_mode(ssl, SSL_SESS_CACHE_OFF);
	/* The host's configuration may have set any. These also keep the hello short. */
	SSL_CTX_clear_options(ssl, SSL_OP_ALLOW_NO_DHE_KEX | SSL_OP_ENABLE_MIDDLEBOX_COMPAT);
	SSL_CTX_set_options(ssl, SSL_OP_NO_TICKET | SSL_OP_NO_ENCRYPT_THEN_MAC |
					 SSL_OP_NO_EXTENDED_MASTER_SECRET);
	return SSL_CTX_set_min_proto_version(ssl, TLS1_3_VERSION) &&
	       SSL_CTX_set_max_proto_version(ssl, TLS1_3_VERSION) &&
	       SSL_CTX_set_ciphersuites(ssl, CIPHER_SUITE) &&
	       SSL_CTX_set1_groups_list(ssl, "X25519") &&
	       SSL_CTX_set1_sigalgs_list(ssl, "ECDSA+SHA256") && SSL_CTX_set_num_tickets(ssl, 0) &&
	       SSL_CTX_set_block_padding(ssl, 0);
}

static int
start_openssl(struct tls_context *context)
{
	const char *cause;

	/* A program may exit while the control thread is within a handshake. */
	if (OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, NULL))
		context->ssl = SSL_CTX_new(TLS_method());
	if (context->ssl != NULL && configure(context->ssl))
		return 0;
	cause = ERR_reason_error_string(ERR_peek_error());
	ERR_clear_error();
	return rdmsg_fail(ENOTSUP,
			  "OpenSSL cannot set up TLS 1.3 with X25519 and AES-128-GCM (%s): check "
			  "what its configuration allows.",
			  cause != NULL ? cause : "no cause given");
}

int
tls_context_open(const char *path, struct tls_context **opened)
{
	struct tls_context *context = calloc(1, sizeof(*context));
	int rc;

	if (context == NULL)
		return rdmsg_fail(ENOMEM, "There is no memory for the keys: free some.");
	rc = start_openssl(context);
	if (rc == 0)
		rc = psk_list_read(&context->keys, path);
	if (rc == 0)
		*opened = context;
	else
		tls_context_close(context);
	return rc;
}

void
tls_context_close(struct tls_context *context)
{
	if (context == NULL)
		return;
	SSL_CTX_free(context->ssl);
	OPENSSL_cleanse(context, sizeof(*context));
	free(context);
}

const struct psk_list *
tls_context_keys(const struct tls_context *context)
{
	return &context->keys;
}
