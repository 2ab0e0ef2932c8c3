/* SPDX-License-Identifier: BSD-3-Clause */
/* What the files of this folder share. */
#ifndef RDMSG_TLS_SESSION_H
#define RDMSG_TLS_SESSION_H

#include <openssl/ssl.h>

#include "tls/tls.h"

/* RFC 8446 allows 2^24.5 under one AES-GCM key, and OpenSSL does not count them. */
#define TLS_RECORDS_PER_KEY (1u << 23)

struct tls_context {
	SSL_CTX *ssl;
	struct psk_list keys;
};

struct tls {
	SSL *ssl;
	const struct psk_list *keys;
	struct tls_io *io; /* of the call that is under way */
	uint32_t references;
	uint32_t records; /* written under the present key */
	uint8_t key;
	uint8_t first_in, first_out; /* an enum tls_content, or 0 */
	bool is_proven;
	bool is_handed_over;
};

#endif
