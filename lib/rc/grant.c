/* SPDX-License-Identifier: BSD-3-Clause */
/* A grant takes all of the message's mbufs from the pool at once, so that it can always finish. */
#include "rc/grant.h"
#include "rc/control.h"

void
grant_reset(struct rc_path *p)
{
	p->grant.given = WIRE_COUNT_START;
}

/* Fragments that are shorter than this end's mbufs get one each, unless there are too many. */
static uint32_t
mbufs_asked(const struct limits *limits, const struct rc_path *p)
{
	uint32_t fragments = fragments_of(p, p->peer.ask_length);

	return fragments <= limits->max_fragments
		       ? fragments
		       : pieces_of(p->peer.ask_length, limits->rx_buffer_size);
}

void
grant_update(struct rc_group *g, struct rc_path *p)
{
	struct worker_ctx *ctx = g->ctx;
	bool was_waiting = list_is_linked(&p->base.rx_wait.link);
	uint32_t mbufs = grant_is_asked(p) && is_up(p) ? mbufs_asked(&ctx->limits, p) : 0;

	/* What the application does not take is bounded: a window of it, or one message. */
	if (mbufs == 0 || p->base.paused ||
	    (p->grant.held > 0 && p->grant.held + mbufs > ctx->limits.window)) {
		rx_pool_stop_waiting(&p->base.rx_wait);
		return;
	}
	p->grant.mbufs = rx_pool_claim(&ctx->rx, &p->base.rx_wait, mbufs, ctx->tick_ns);
	if (p->grant.mbufs == NULL) {
		COUNT(ctx, stalls_pool, !was_waiting);
		return;
	}
	p->grant.held += mbufs;
	p->grant.size = mbufs;
	p->grant.packs = mbufs < fragments_of(p, p->peer.ask_length);
	p->grant.given++;
	COUNT(ctx, rx_grants, 1);
	control_send(g, p);
}

/*
 * The next message can then travel while the application works on this one. A pause may hand this
 * one back, so both must fit in the room of one longest message, and no other may hold any of it.
 */
void
grant_ahead(struct rc_group *g, struct rc_path *p, uint32_t handed_out)
{
	const struct worker_ctx *ctx = g->ctx;

	if (grant_is_asked(p) && ctx->rx.claimed == 0 &&
	    handed_out + mbufs_asked(&ctx->limits, p) <= ctx->rx.longest)
		grant_update(g, p);
}

void
grant_release(struct rc_group *g, struct rc_path *p, uint32_t mbufs)
{
	p->grant.held -= mbufs;
	rx_pool_unclaim(&g->ctx->rx, &p->base.rx_wait, mbufs);
}

void
grant_cancel(struct rc_group *g, struct rc_path *p)
{
	rx_pool_stop_waiting(&p->base.rx_wait);
	rx_pool_put_list(p->grant.mbufs);
	p->grant.mbufs = NULL;
	grant_release(g, p, p->grant.size);
	p->grant.size = 0;
}
