/* SPDX-License-Identifier: BSD-3-Clause */
/* A build without OpenSSL. It opens no context, so there is never a session. */
#include <errno.h>

#include "tls/tls.h"
#include "util/error.h"

int
tls_context_open(const char *path __rte_unused, struct tls_context **context __rte_unused)
{
	return rdmsg_fail(ENOTSUP, "This rdmsg was built without OpenSSL, which psk_file needs: "
				   "install libssl-dev, and build it with -Dopenssl=enabled.");
}

void
tls_context_close(struct tls_context *context __rte_unused)
{
}

struct tls *
tls_hold(struct tls *tls)
{
	return tls;
}

void
tls_release(struct tls *tls __rte_unused)
{
}

/* Each is an alias, so that its arguments need not be spelt out. */
#define NEVER_CALLED(name) __typeof__(name) name __attribute__((alias("never_called")))

static __rte_used void
never_called(void)
{
	abort();
}

#ifndef __clang__
#pragma GCC diagnostic ignored "-Wattribute-alias"
#pragma GCC diagnostic ignored "-Wmissing-attributes"
#endif
NEVER_CALLED(tls_context_keys);
NEVER_CALLED(tls_dial);
NEVER_CALLED(tls_listen);
NEVER_CALLED(tls_handshake);
NEVER_CALLED(tls_has_answered);
NEVER_CALLED(tls_is_proven);
NEVER_CALLED(tls_key);
NEVER_CALLED(tls_hand_over);
NEVER_CALLED(tls_is_handed_over);
NEVER_CALLED(tls_read);
NEVER_CALLED(tls_write);
