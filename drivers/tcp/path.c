/* SPDX-License-Identifier: BSD-3-Clause */
/* A path's life: joining a socket, heartbeats, and letting go. */
#include "tcp.h"

struct path *
tcp_attach(struct path_group *group, uint32_t index)
{
	struct tcp_path *p = &tcp_group_of(group)->paths[index];
	struct path *path = &p->stream.base;

	*p = (struct tcp_path){.socket = {.fd = -1}};
	path_init(path, group);
	path->endpoint = (struct rdmsg_endpoint){index + 1, {group->ctx->limits.window}};
	return path;
}

int
tcp_join(struct path *path)
{
	struct tcp_path *p = tcp_path_of(path);
	int rc = stream_prepare(&p->stream);
	struct tcp_route route;

	memcpy(&route, path->terms.route->driver_data, sizeof(route));
	if (rc == 0)
		rc = tcp_socket_open(p, route.fd);
	if (rc == 0)
		stream_join(&p->stream, route.window, route.ring_size);
	return rc;
}

/* The listener's end comes up when it has the first frame. */
void
tcp_start(struct path *path)
{
	path_set_up(path);
	stream_send_control(stream_path_of(path));
}

bool
tcp_visit(struct path *path, uint64_t period_ns)
{
	struct tcp_path *p = tcp_path_of(path);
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
		stream_make_ready(&p->stream);
	if (tcp_socket_is_unanswered(p, silent_ns))
		path_fail(path, RDMSG_REASON_RETRY_EXCEEDED, 0);
	return stream_visit(&p->stream, period_ns, true);
}

void
tcp_stop(struct path *path, bool farewell)
{
	struct tcp_path *p = tcp_path_of(path);

	if (stream_stop(&p->stream, p->socket.fd >= 0, farewell)) {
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
	tcp_socket_close(tcp_path_of(path));
	stream_close(stream_path_of(path));
}
