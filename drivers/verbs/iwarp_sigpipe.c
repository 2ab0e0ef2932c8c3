/* SPDX-License-Identifier: BSD-3-Clause */
/* siw writes to its socket in the caller's name, so a peer's reset could kill the process. */
#include "iwarp.h"

static sigset_t
only_sigpipe(void)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGPIPE);
	return set;
}

void
iwarp_block_sigpipe(const struct rdmsg_qp *qp, sigset_t *before)
{
	if (verbs_dev_of(qp->lane->dev)->quirks.raises_sigpipe) {
		const sigset_t set = only_sigpipe();

		pthread_sigmask(SIG_BLOCK, &set, before);
	}
}

void
iwarp_drop_sigpipe(const struct rdmsg_qp *qp, const sigset_t *before)
{
	if (verbs_dev_of(qp->lane->dev)->quirks.raises_sigpipe) {
		const sigset_t set = only_sigpipe();

		sigtimedwait(&set, NULL, &(struct timespec){0});
		pthread_sigmask(SIG_SETMASK, before, NULL);
	}
}
