/* SPDX-License-Identifier: BSD-3-Clause */
/* The credits that a path gives its peer. Each is a receive buffer that is posted. */
#ifndef RDMSG_RC_CREDIT_H
#define RDMSG_RC_CREDIT_H

#include "rc/stock.h"

void credit_init_group(struct rc_group *g);
/* For a new QP. Returns what its handshake gives: an earlier QP's messages may fill the window. */
uint8_t credit_reset(struct rc_group *g, struct rc_path *p);
/* Backs the credits of the handshake. If it cannot yet, the path is starved. */
bool credit_open(struct rc_group *g, struct rc_path *p);
void credit_start(struct rc_path *p);
void credit_update(struct rc_group *g, struct rc_path *p);
/* The peer has given back some. */
void credit_take_back(struct rc_group *g, struct rc_path *p, uint32_t credits);
/* Returns whether it has nothing to do. */
bool credit_visit(struct rc_group *g, struct rc_path *p);
/* Takes back the peer's credits. What is queued stays charged until it is taken. */
void credit_close(struct rc_group *g, struct rc_path *p);

/* The next poll does it, so that it delays no message. */
static inline void
credit_update_later(struct rc_group *g, struct rc_path *p)
{
	list_append(&g->credits.due, &p->credit.link);
}

static inline struct rc_path *
credit_next_due(struct rc_group *g)
{
	struct rc_path *p = LIST_FRONT(&g->credits.due, struct rc_path, credit.link);

	list_remove(&p->credit.link);
	return p;
}

/* Those that the peer knows of, and has not used. */
static inline uint32_t
credit_unspent(const struct rc_path *p)
{
	return p->told.limit - p->credit.spent;
}

/* The credits that could be given now. Negative while a window that shrank is still in use. */
static inline int32_t
credit_owed(const struct rc_path *p)
{
	return (int32_t)(p->credit.window - p->credit.held - (p->credit.limit - p->credit.spent));
}

static inline bool
credit_peer_is_low(const struct rc_path *p)
{
	return 2 * credit_unspent(p) <= p->credit.window;
}

static inline void
credit_spend(struct rc_path *p, uint32_t credits)
{
	p->credit.spent += credits;
	p->credit.held += credits;
	stock_withdraw_promise(p, credits);
}

/* A grant pays for the fragment's mbuf, so the credit is renewed at once. */
static inline void
credit_renew(struct rc_group *g, struct rc_path *p)
{
	p->credit.spent++;
	p->credit.limit++;
	stock_refill_own(g, p);
	if (credit_peer_is_low(p))
		credit_update_later(g, p);
}

/* What they paid for was handed out or dropped. */
static inline void
credit_release(struct rc_path *p, uint32_t credits)
{
	p->credit.held -= credits;
}

#endif
