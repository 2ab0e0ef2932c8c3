/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Publishes connections, and reads them from other threads. A sequence count guards only who a slot
 * belongs to, which seldom changes, so a worker that stops at any point hides one connection at
 * most. Every store is a release and every load an acquire: whoever sees a new connection's word
 * then sees that the count has moved.
 */
#include "msg/watch/view.h"

#define READ_ATTEMPTS 16

#define PUBLISH(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#define FETCH(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)

_Static_assert(RDMSG_ADDRESS_SIZE % sizeof(uint64_t) == 0, "an identity is copied in words");
_Static_assert(sizeof(struct conn_view) <= 400, "every idle connection has one");

void
view_plain_text(char *plain, size_t size, const char *text)
{
	size_t i;

	for (i = 0; i + 1 < size && text[i] != '\0'; i++) {
		plain[i] = text[i];
		if (text[i] < ' ' || text[i] > '~' || text[i] == '"' || text[i] == '\\')
			plain[i] = '?';
	}
	plain[i] = '\0';
}

struct stall
view_sample(struct rdmsg_worker *w, const struct conn *c)
{
	struct conn_snapshot *seen = &view_of(w, c)->snapshot;
	const struct path *path = c->path;
	union conn_status status;
	struct path_info info;
	struct stall stall;

	if (c->probe.is_probe)
		return (struct stall){0};
	path->ops->query(c->path, &info);
	info.rx_held += c->rx.returned_mbufs;
	stall = conn_stall(w, c);
	status = (union conn_status){
		.stall_ns = stall.ns,
		.stall = stall.cause,
		.state = conn_public_state(c),
		.quiet = c->silence.is_quiet,
		.dialled = c->setup.dialled,
	};
	COUNT(&w->ctx, rx_held, info.rx_held - seen->rx_held);
	COUNT(&w->ctx, conns_stalled,
	      (status.stall != RDMSG_STALL_NONE) - (seen->status.stall != RDMSG_STALL_NONE));
	PUBLISH(seen->status.word, status.word);
	PUBLISH(seen->silent_ns, c->setup.was_established ? w->ctx.polled_ns - path->heard_ns : 0);
	PUBLISH(seen->timeout_ns, path->terms.timeout_ns);
	PUBLISH(seen->quiet_ns, path->terms.quiet_ns);
	PUBLISH(seen->qp, path->state != PATH_IDLE ? path->endpoint.qp_num : 0);
	PUBLISH(seen->tx_messages, c->tx.accepted);
	PUBLISH(seen->tx_bytes, c->tx.bytes);
	PUBLISH(seen->tx_delivered, conn_delivered(c));
	PUBLISH(seen->tx_mbufs, c->tx.mbufs);
	PUBLISH(seen->tx_credits, info.tx_credits);
	PUBLISH(seen->rx_messages, c->rx.received);
	PUBLISH(seen->rx_bytes, c->rx.bytes);
	PUBLISH(seen->rx_held, info.rx_held);
	PUBLISH(seen->rx_window, info.rx_window);
	PUBLISH(seen->ops, c->ops.count);
	PUBLISH(seen->psk, c->setup.psk);
	PUBLISH(seen->encrypted, c->setup.is_encrypted);
	PUBLISH(seen->sampled_ns, w->ctx.tick_ns);
	return stall;
}

void
view_identify(struct rdmsg_worker *w, const struct conn *c)
{
	struct conn_view *view = view_of(w, c);
	union conn_identity *seen = &view->snapshot.identity, identity = {.words = {0}};
	bool opening = seen->handle != c->handle;

	identity.handle = c->handle;
	identity.opened_ns = opening ? w->ctx.tick_ns : seen->opened_ns;
	view_plain_text(identity.local, sizeof(identity.local), c->setup.local);
	view_plain_text(identity.peer, sizeof(identity.peer), c->setup.peer);
	if (memcmp(identity.words, seen->words, sizeof(identity.words)) == 0)
		return;
	PUBLISH(view->sequence, view->sequence + 1);
	for (size_t i = 0; i < RTE_DIM(identity.words); i++)
		PUBLISH(seen->words[i], identity.words[i]);
	if (opening) {
		PUBLISH(view->history.count, 0);
		view_sample(w, c);
	}
	PUBLISH(view->sequence, view->sequence + 1);
}

void
view_close(struct rdmsg_worker *w, const struct conn *c)
{
	struct conn_view *view = view_of(w, c);

	UNCOUNT(&w->ctx, rx_held, view->snapshot.rx_held);
	UNCOUNT(&w->ctx, conns_stalled, view->snapshot.status.stall != RDMSG_STALL_NONE);
	PUBLISH(view->sequence, view->sequence + 1);
	PUBLISH(view->snapshot.identity.handle, 0);
	PUBLISH(view->snapshot.status.word, 0);
	PUBLISH(view->snapshot.rx_held, 0);
	PUBLISH(view->sequence, view->sequence + 1);
}

bool
view_is_still(const struct conn_view *view, rdmsg_conn_t handle)
{
	return FETCH(view->snapshot.identity.handle) == handle;
}

bool
view_read(const struct conn_view *view, struct conn_snapshot *snapshot)
{
	const struct conn_snapshot *seen = &view->snapshot;

	for (unsigned int i = 0; i < READ_ATTEMPTS && !view_is_still(view, 0); i++) {
		uint64_t sequence = FETCH(view->sequence);

		for (size_t word = 0; word < RTE_DIM(seen->identity.words); word++)
			snapshot->identity.words[word] = FETCH(seen->identity.words[word]);
		snapshot->status.word = FETCH(seen->status.word);
#define FETCH_FIGURE(type, name) snapshot->name = FETCH(seen->name);
		VIEW_FIGURES(FETCH_FIGURE)
#undef FETCH_FIGURE
		if (sequence % 2 == 0 && FETCH(view->sequence) == sequence)
			return snapshot->identity.handle != 0;
	}
	return false;
}
