/* SPDX-License-Identifier: BSD-3-Clause */
/* A path's life: joining a socket, heartbeats, last words, and letting go. */
#include "tcp.h"

#define PER_SOCKET offsetof(struct tcp_path, out) /* and all after it */

struct path *
tcp_attach(struct path_group *group, uint32_t index)
{
	struct tcp_path *p = &tcp_group_of(group)->paths[index];

	*p = (struct tcp_path){.socket = {.fd = -1}};
	path_init(&p->base, group);
	p->base.endpoint = (struct rdmsg_endpoint){index + 1, {group->ctx->limits.window}};
	return &p->base;
}

int
tcp_join(struct path *path)
{
	struct tcp_path *p = tcp_path_of(path);
	struct tcp_route route;
	int rc;

	memcpy(&route, path->terms.route->driver_data, sizeof(route));
	rc = tcp_socket_open(p, route.fd);
	if (rc < 0)
		return rc;
	tcp_rx_drop(p);
	memset(RTE_PTR_ADD(p, PER_SOCKET), 0, sizeof(*p) - PER_SOCKET);
	tcp_tx_reset(p, &route);
	/* The peer kept nothing that it had not taken. */
	path_note_taken(path, path->sent);
	path_set_state(path, PATH_JOINED);
	return 0;
}

/* The listener's end comes up when it has the first frame. */
void
tcp_start(struct path *path)
{
	path_set_up(path);
	tcp_send_control(tcp_path_of(path));
}

void
tcp_tell(struct path *path)
{
	if (path->state != PATH_UP)
		return;
	tcp_rx_note_polled(tcp_path_of(path));
	tcp_send_control(tcp_path_of(path));
}

bool
tcp_visit(struct path *path, uint64_t period_ns)
{
	struct tcp_path *p = tcp_path_of(path);
	uint64_t next_ns = path_ctx(path)->tick_ns + period_ns;
	uint64_t silent_ns = path_ctx(path)->polled_ns - path->heard_ns;

	path_retry_starved(path);
	if (path->state == PATH_STOPPING && p->socket.fd >= 0) {
		tcp_turn(p);
		path_visit_in(path, 1);
	}
	if (path->state != PATH_UP)
		return false;
	/* What the peer has sent may still wait behind other paths' input. */
	if (silent_ns + period_ns >
		    RTE_MIN(2 * path->terms.keepalive_ns, path->terms.quiet_ns / 2) &&
	    tcp_receive(p) > 0)
		list_append(&tcp_group_of(path->group)->ready, &p->ready_link);
	if (tcp_socket_is_unanswered(p, silent_ns))
		path_fail(path, RDMSG_REASON_RETRY_EXCEEDED, 0);
	if (path->state == PATH_UP &&
	    (tcp_has_news(p, true) || next_ns - p->out.sent_ns > path->terms.keepalive_ns))
		tcp_send_control(p);
	if (p->rx.used == 0 && !tcp_has_backlog(p))
		tcp_socket_trim(p);
	return path->stall == RDMSG_STALL_NONE && !p->rx.has_length;
}

void
tcp_query(struct path *path, struct path_info *info)
{
	const struct tcp_path *p = tcp_path_of(path);
	bool may_send = path->state == PATH_UP && path->stall != RDMSG_STALL_CREDIT;

	*info = (struct path_info){may_send ? p->tx.window - (path->sent - path->peer_taken) : 0,
				   path_ctx(path)->limits.window, p->rx.message.claimed};
}

void
tcp_stop(struct path *path, bool farewell)
{
	struct tcp_path *p = tcp_path_of(path);
	bool is_heard = p->socket.fd >= 0 && path->was_up && !p->in.has_ended;
	uint8_t last = (farewell ? PATH_FAREWELL : 0) | (p->transfers.denies ? TCP_DENIED : 0);

	if (path->state != PATH_OPEN)
		path->cut_short = p->tx.cursor.segment != NULL;
	list_remove(&p->untold_link);
	/* FINISH_ACK says that all were taken, and the count must agree. */
	if (path->flags & PATH_FINISH_ACK)
		tcp_rx_note_polled(p);
	if (is_heard && (last != 0 || tcp_has_news(p, true)))
		tcp_send_last_words(p, last);
	path_set_stopping(path);
	tcp_rx_look(p);
	if (is_heard && (last != 0 || (path->flags & PATH_FINISH_ACK))) {
		tcp_socket_begin_linger(p);
		path_visit_in(path, 1);
		tcp_turn(p);
	} else {
		tcp_socket_close(p);
		path_queue_step(path);
	}
}

void
tcp_close(struct path *path)
{
	struct tcp_path *p = tcp_path_of(path);

	tcp_socket_close(p);
	if (!path->unread)
		tcp_socket_unmap(p);
	path_set_state(path, PATH_IDLE);
}

void
tcp_discard(struct path *path)
{
	struct tcp_path *p = tcp_path_of(path);

	COUNT(path_ctx(path), rx_discarded, tcp_rx_drop(p));
	if (p->socket.fd < 0)
		tcp_socket_unmap(p);
}
