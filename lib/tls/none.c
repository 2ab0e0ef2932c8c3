/* SPDX-License-Identifier: BSD-3-Clause */
/* A build without OpenSSL. It opens no context, so there is never a session. */
#include <errno.h>

#include "tls/tls.h"
#include "util/error.h"

int
tls_context_open(const char *path __rte_unused, struct tls_context **opened __rte_unused)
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

const struct psk_list *
tls_context_keys(const struct tls_context *context __rte_unused)
{
	abort();
}

struct tls *
tls_dial(struct tls_context *context __rte_unused, unsigned int key __rte_unused)
{
	abort();
}

struct tls *
tls_listen(struct tls_context *context __rte_unused)
{
	abort();
}

int
tls_handshake(struct tls *tls __rte_unused, struct tls_io *io __rte_unused)
{
	abort();
}

bool
tls_has_answered(const struct tls *tls __rte_unused)
{
	abort();
}

bool
tls_is_proven(const struct tls *tls __rte_unused)
{
	abort();
}

unsigned int
tls_key(const struct tls *tls __rte_unused)
{
	abort();
}

void
tls_hand_over(struct tls *tls __rte_unused)
{
	abort();
}

bool
tls_is_handed_over(const struct tls *tls __rte_unused)
{
	abort();
}

int
tls_read(struct tls *tls __rte_unused, struct tls_io *io __rte_unused, void *to __rte_unused,
	 size_t size __rte_unused)
{
	abort();
}

bool
tls_write(struct tls *tls __rte_unused, struct tls_io *io __rte_unused,
	  const struct iovec *pieces __rte_unused, size_t count __rte_unused)
{
	abort();
}
