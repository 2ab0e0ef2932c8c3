/* SPDX-License-Identifier: BSD-3-Clause */
/* Grants: the peer may send one message that is longer than its credits. */
#ifndef RDMSG_RC_GRANT_H
#define RDMSG_RC_GRANT_H

#include "rc/stock.h"

void grant_reset(struct rc_path *p);
/* Answers the peer's ask, or waits for room, or stops waiting. */
void grant_update(struct rc_group *g, struct rc_path *p);
/* The same without waiting for a poll, once a message of so many mbufs has been taken. */
void grant_ahead(struct rc_group *g, struct rc_path *p, uint32_t handed_out);
/* A granted message of so many mbufs was handed out or dropped. */
void grant_release(struct rc_group *g, struct rc_path *p, uint32_t mbufs);
/* Drops the grant that is unused or being used. */
void grant_cancel(struct rc_group *g, struct rc_path *p);

static inline bool
grant_is_asked(const struct rc_path *p)
{
	return p->peer.asks != p->grant.given;
}

/* A fragment has kept its buffer, and one of the grant's is posted in its place. */
static inline void
grant_replace_buffer(struct rc_group *g, struct rc_path *p)
{
	struct rte_mbuf *mbuf = p->grant.mbufs;

	p->grant.mbufs = mbuf->next;
	mbuf->next = NULL;
	stock_keep(g, mbuf);
}

static inline void
grant_used_up(struct rc_path *p)
{
	p->grant.size = 0;
}

#endif
