/* SPDX-License-Identifier: BSD-3-Clause */
/* Hands out messages, connection by connection, and holds them back on request. */
#include "msg/data/data.h"

void
rx_init(struct conn *c)
{
	c->path->hidden = true;
}

static void
update_readable(struct conn *c)
{
	struct path *path = c->path;

	path->hidden = !c->rx.announced || path->paused;
	if (path->hidden || !conn_has_messages(c))
		list_remove(&path->readable_link);
	else
		path_wake_rx(path);
}

void
rx_announce(struct conn *c)
{
	c->rx.announced = true;
	update_readable(c);
}

static inline void
count_received(struct rdmsg_worker *w, struct conn *c, uint32_t n, uint64_t bytes)
{
	c->rx.received += n;
	c->rx.bytes += bytes;
	COUNT(&w->ctx, rx_messages, n);
	COUNT(&w->ctx, rx_bytes, bytes);
}

static __rte_noinline uint32_t
take_returned(struct rdmsg_worker *w, struct conn *c, struct rte_mbuf **msgs, uint32_t room)
{
	uint32_t n = 0;

	for (; n < room && c->rx.returned != NULL; n++) {
		msgs[n] = c->rx.returned;
		c->rx.returned = *queued_next(msgs[n]);
		c->rx.returned_mbufs -= msgs[n]->nb_segs;
		message_set_conn(msgs[n], c->handle);
		if (msgs[n] == c->rx.uncounted) {
			c->rx.uncounted = c->rx.returned;
			count_received(w, c, 1, msgs[n]->pkt_len);
		}
	}
	return n;
}

static inline uint32_t
take_from(struct rdmsg_worker *w, struct conn *c, struct rte_mbuf **msgs, uint32_t room)
{
	uint64_t bytes = 0;
	uint32_t n = c->path->ops->rx(c->path, msgs, room, &bytes);

	count_received(w, c, n, bytes);
	timer_wake(w, c);
	return n;
}

/* No connection gets a second turn in one burst. */
uint16_t
rdmsg_rx_burst(struct rdmsg_worker *w, struct rte_mbuf **msgs, uint16_t n)
{
	struct list *readable = &w->ctx.readable;
	const struct list *last;
	uint32_t got = 0;

	if (!worker_is_bound_here(w) && worker_check_owner(w) != 0)
		return 0;
	last = readable->prev;
	while (!list_is_empty(readable) && got < n && likely(w->ctx.rx_quota > 0)) {
		struct path *path = LIST_FRONT(readable, struct path, readable_link);
		struct conn *c = conn_of_path(path);

		if (unlikely(c->rx.returned != NULL))
			got += take_returned(w, c, msgs + got, n - got);
		if (likely(got < n && path->unread))
			got += take_from(w, c, msgs + got, n - got);
		list_remove(&path->readable_link);
		if (conn_has_messages(c)) {
			if (likely(!path->rx_blocked || c->rx.returned != NULL))
				list_append(readable, &path->readable_link);
		} else if (unlikely(path->peer_flags != 0 || c->state != CONN_ESTABLISHED)) {
			/* The next poll raises what was waiting for the queue to empty. */
			path_notify(path);
		}
		if (&path->readable_link == last)
			break;
	}
	return got;
}

bool
rx_evacuate(struct conn *c)
{
	struct rte_mbuf **end = &c->rx.returned, *msg;

	while (*end != NULL)
		end = queued_next(*end);
	while (c->path->unread && c->path->ops->rx(c->path, &msg, 1, &(uint64_t){0}) == 1) {
		*end = msg;
		end = queued_next(msg);
		*end = NULL;
		c->rx.returned_mbufs += msg->nb_segs;
		if (c->rx.uncounted == NULL)
			c->rx.uncounted = msg;
	}
	return !c->path->unread;
}

void
rx_discard(struct rdmsg_worker *w, struct conn *c)
{
	struct rte_mbuf *msg;

	c->rx.discarding = true;
	c->rx.discarded |= conn_has_messages(c);
	c->rx.uncounted = NULL;
	while (take_returned(w, c, &msg, 1) == 1) {
		rte_pktmbuf_free(msg);
		COUNT(&w->ctx, rx_discarded, 1);
	}
	c->rx.discarded |= c->parked != NULL;
	conn_drop_parked(w, c);
	c->path->ops->discard(c->path);
	update_readable(c);
}

static void
set_paused(struct rdmsg_worker *w, struct conn *c, bool paused)
{
	if (paused == c->path->paused)
		return;
	c->rx.paused_ns = w->ctx.tick_ns;
	c->path->paused = paused;
	rx_pool_halt(&w->ctx.rx, &c->path->rx_wait, UINT32_MAX);
	timer_wake(w, c);
	c->path->ops->update_rx(c->path);
	update_readable(c);
}

static int
find_and_set_paused(struct rdmsg_worker *w, rdmsg_conn_t conn, bool paused)
{
	struct conn *c;
	int rc = conn_find(w, conn, &c);

	if (rc == 0)
		set_paused(w, c, paused);
	return rc;
}

int
rdmsg_pause(struct rdmsg_worker *w, rdmsg_conn_t conn)
{
	return find_and_set_paused(w, conn, true);
}

int
rdmsg_unpause(struct rdmsg_worker *w, rdmsg_conn_t conn)
{
	return find_and_set_paused(w, conn, false);
}

uint16_t
rdmsg_pause_at(struct rdmsg_worker *w, struct rte_mbuf **msgs, uint16_t n)
{
	struct rte_mbuf *first = NULL, **end = &first;
	rdmsg_conn_t handle;
	struct conn *c;
	uint16_t left = 0;

	if (n == 0 || worker_check_owner(w) != 0)
		return n;
	handle = rdmsg_mbuf_conn(msgs[0]);
	c = conn_by_handle(w, handle);
	for (uint16_t i = 0; i < n; i++) {
		if (rdmsg_mbuf_conn(msgs[i]) != handle) {
			msgs[left++] = msgs[i];
		} else if (c == NULL || c->rx.discarding) {
			rte_pktmbuf_free(msgs[i]);
			COUNT(&w->ctx, rx_discarded, 1);
		} else {
			*end = msgs[i];
			end = queued_next(msgs[i]);
			c->rx.returned_mbufs += msgs[i]->nb_segs;
		}
	}
	if (c != NULL && first != NULL) {
		*end = c->rx.returned;
		c->rx.returned = first;
		set_paused(w, c, true);
	}
	return left;
}
