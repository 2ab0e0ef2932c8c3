/* SPDX-License-Identifier: BSD-3-Clause */
/* A path's life on any carrier: joining, visits, stopping and closing. */
#include <errno.h>

#include "stream/stream.h"

#define PER_JOINING offsetof(struct stream_path, out) /* and all after it */

int
stream_group_init(struct stream_group *g, struct rdmsg_dev *dev, struct worker_ctx *ctx,
		  struct rdmsg_keys *keys)
{
	path_group_init(&g->base, dev, ctx);
	list_init(&g->ready);
	list_init(&g->unacked);
	g->keys = keys;
	g->lane = rdmsg_keys_take_lane(keys);
	if (g->lane < 0)
		return rdmsg_fail(ENOSPC, "The device %s can have at most %u workers: use fewer.",
				  dev->name, RDMSG_KEYS_MAX_LANES);
	return 0;
}

void
stream_group_destroy(const struct stream_group *g)
{
	if (g->lane >= 0)
		rdmsg_keys_return_lane(g->keys, g->lane);
}

int
stream_prepare(struct stream_path *p)
{
	/* No slip of a connection manager's may leave a path in the clear. */
	if (p->base.group->dev->env.encrypts && p->base.terms.route->tls == NULL)
		return rdmsg_fail(ENOKEY, "The path has no TLS session: please report this bug.");
	return stream_memory_map(p);
}

void
stream_join(struct stream_path *p, uint32_t window, uint32_t ring_size)
{
	struct path *path = &p->base;

	stream_rx_drop(p);
	memset(RTE_PTR_ADD(p, PER_JOINING), 0, sizeof(*p) - PER_JOINING);
	stream_tx_reset(p, window, ring_size);
	p->tls = tls_hold(path->terms.route->tls);
	/* The peer kept nothing that it had not taken. */
	path_note_taken(path, path->sent);
	path_set_state(path, PATH_JOINED);
}

/* A fast path would save nothing beside the cost of a system call or a cipher. */
bool
stream_tx_one(struct path *path __rte_unused, const struct rte_mbuf *msg __rte_unused)
{
	return false;
}

void
stream_tell(struct path *path)
{
	if (path->state != PATH_UP)
		return;
	stream_rx_note_polled(stream_path_of(path));
	stream_send_control(stream_path_of(path));
}

bool
stream_visit(struct stream_path *p, uint64_t period_ns, bool wants_heartbeat)
{
	uint64_t unheard_ns = path_ctx(&p->base)->tick_ns + period_ns - p->out.sent_ns;

	if (p->base.state == PATH_UP &&
	    ((wants_heartbeat && unheard_ns > p->base.terms.keepalive_ns) ||
	     stream_has_news(p, true)))
		stream_send_control(p);
	if (p->rx.used == 0 && !stream_has_backlog(p))
		stream_memory_trim(p);
	return p->base.stall == RDMSG_STALL_NONE && !p->rx.has_length;
}

void
stream_query(struct path *path, struct path_info *info)
{
	const struct stream_path *p = stream_path_of(path);
	bool may_send = path->state == PATH_UP && path->stall != RDMSG_STALL_CREDIT;

	*info = (struct path_info){may_send ? p->tx.window - (path->sent - path->peer_taken) : 0,
				   path_ctx(path)->limits.window, p->rx.message.claimed};
}

bool
stream_stop(struct stream_path *p, bool has_carrier, bool farewell)
{
	struct path *path = &p->base;
	bool is_heard = has_carrier && path->was_up && !p->in.has_ended;
	uint8_t last = (farewell ? PATH_FAREWELL : 0) | (p->transfers.denies ? STREAM_DENIED : 0);

	if (path->state > PATH_OPEN)
		path->cut_short = p->tx.cursor.segment != NULL;
	list_remove(&p->unacked_link);
	/* FINISH_ACK says that all were taken, and the count must agree. */
	if (path->flags & PATH_FINISH_ACK)
		stream_rx_note_polled(p);
	if (is_heard && (last != 0 || stream_has_news(p, true)))
		stream_send_final(p, last);
	path_set_stopping(path);
	stream_rx_look(p);
	/* A peer that timed out may want to resume, which has to wait for this path's end. */
	return is_heard && (last != 0 || ((path->flags & PATH_FINISH_ACK) && !path->timed_out));
}

void
stream_close(struct stream_path *p)
{
	list_remove(&p->ready_link);
	tls_release(p->tls);
	p->tls = NULL;
	if (!p->base.unread)
		stream_memory_unmap(p);
	path_set_state(&p->base, PATH_IDLE);
}

void
stream_discard(struct path *path)
{
	struct stream_path *p = stream_path_of(path);

	COUNT(path_ctx(path), rx_discarded, stream_rx_drop(p));
	if (path->state == PATH_IDLE)
		stream_memory_unmap(p);
}
