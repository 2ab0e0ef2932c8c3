/* SPDX-License-Identifier: BSD-3-Clause */
/* The clean end: each end says FINISH after its last message, and hears that all were taken. */
#include "msg/close/close.h"
#include "msg/data/data.h"
#include "msg/watch/history.h"

void
finish_update_flags(struct conn *c)
{
	struct path *path = c->path;
	bool all_sent =
		c->setup.was_established && path->sent == c->tx.head && c->ops.unfinished == NULL;
	uint8_t flags = (c->finish.wanted && all_sent ? PATH_FINISH : 0) |
			(c->finish.taken ? PATH_FINISH_ACK : 0) |
			(c->finish.acked ? PATH_FINISH_SEEN : 0);
	uint8_t news = flags & ~path->flags;

	path->flags = flags;
	/* Only a peer that could resume waits to hear that its acknowledgement was seen. */
	if (news & (c->resume.agreed ? UINT8_MAX : ~PATH_FINISH_SEEN))
		path->ops->tell(path);
}

/*
 * Our FINISH_ACK must be out before the path stops, unless nobody is left to hear it. A resumable
 * connection also stays until the peer has confirmed it, as it could still be sent again.
 */
static bool
is_over(const struct conn *c)
{
	const struct path *path = c->path;
	uint8_t last = c->resume.agreed ? PATH_FINISH_SEEN : 0, ours = PATH_FINISH_ACK | last;
	uint8_t theirs = PATH_FINISH | last;

	return c->finish.acked && (path->peer_flags & theirs) == theirs &&
	       ((path->flags_out & ours) == ours || (path->state > PATH_UP && c->finish.taken));
}

static bool
take_ack(struct conn *c)
{
	const struct path *path = c->path;

	c->finish.acked =
		c->finish.wanted && path->peer_taken == c->tx.head && c->ops.unfinished == NULL;
	return c->finish.acked;
}

void
finish_update(struct rdmsg_worker *w, struct conn *c)
{
	struct path *path = c->path;

	if ((path->peer_flags & PATH_FINISH) && c->setup.was_established) {
		if (!c->finish.peer_noted) {
			c->finish.peer_noted = true;
			COUNT(&w->ctx, rx_finishes, !c->probe.is_probe);
			history_note(w, c, STEP_PEER_FINISHED, 0);
		}
		/* FINISHED says that every message was taken. */
		if (!c->finish.taken && !conn_has_messages(c) && !c->rx.discarded) {
			c->finish.taken = true;
			event_raise(w, c, RDMSG_EVENT_FINISHED);
		}
	}
	if ((path->peer_flags & PATH_FINISH_ACK) && !c->finish.acked && !conn_has_ended(c) &&
	    !take_ack(c)) {
		path_log_protocol_error(path,
					"an acknowledgement of a finish that it cannot have seen");
		conn_close(w, c, RDMSG_REASON_PROTOCOL, 0);
	}
	finish_update_flags(c);
	if (!conn_has_ended(c) && is_over(c))
		conn_close(w, c, RDMSG_REASON_FINISHED, 0);
}

void
finish_at_once(struct conn *c)
{
	c->finish.wanted = true;
}

int
rdmsg_finish(struct rdmsg_worker *w, rdmsg_conn_t conn)
{
	struct conn *c;
	int rc = conn_find(w, conn, &c);

	if (rc != 0 || c->finish.wanted)
		return rc;
	if (!c->tx.open && !conn_is_connecting(c))
		return rdmsg_fail(EPIPE,
				  "The connection is ending (%s): wait for its CLOSED event.",
				  rdmsg_reason_name(c->close.reason));
	c->finish.wanted = true;
	tx_shut(w, c, false);
	COUNT(&w->ctx, tx_finishes, 1);
	history_note(w, c, STEP_FINISHING, 0);
	finish_update_flags(c);
	return 0;
}
