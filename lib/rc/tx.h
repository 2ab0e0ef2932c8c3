/* SPDX-License-Identifier: BSD-3-Clause */
/* Sending: messages as frames, and reads and writes. */
#ifndef RDMSG_RC_TX_H
#define RDMSG_RC_TX_H

#include "rc/rc.h"

/* tx.c */
void tx_reset(struct rc_path *p);
uint32_t rc_tx(struct path *path, struct rte_mbuf *const *msgs, uint32_t n);
bool rc_tx_one(struct path *path, const struct rte_mbuf *msg);
/* Gives back the credits beyond the peer's window. Returns whether there were any. */
bool tx_return_credits(struct rc_path *p);

/* transfer.c */
void transfer_reset(struct rc_path *p);
void transfer_visit(const struct rc_group *g, struct rc_path *p, bool idle);
uint32_t rc_transfer(struct path *path, const struct path_transfer *transfer);
/* The slots before `upto` are about to be retired, by a completion with this status. */
void transfer_completed(struct rc_group *g, struct rc_path *p, uint32_t upto, unsigned int status);

static inline uint32_t
tx_credits(const struct rc_path *p)
{
	return p->peer.limit - p->tx.spent;
}

#endif
