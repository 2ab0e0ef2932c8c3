/* SPDX-License-Identifier: BSD-3-Clause */
/* Gives a turn to each path that the kernel says is ready, so that idle ones cost nothing. */
#include <sys/epoll.h>

#include "stream/turn.h"
#include "tcp.h"

#define EXPECT_NS (100 * RDMSG_MICROSECOND)
#define POLLS_PER_EPOLL 4
#define IDLE_AFTER_NS RDMSG_MILLISECOND
#define IDLE_REST_NS (100 * RDMSG_MICROSECOND)

static void
linger(struct tcp_path *p)
{
	if (stream_has_backlog(&p->stream))
		stream_flush(&p->stream);
	if (!tcp_socket_linger(p))
		return;
	tcp_socket_close(p);
	path_queue_step(&p->stream.base);
}

uint32_t
tcp_turn(struct tcp_path *p)
{
	uint32_t moved;
	bool yields;

	if (p->stream.base.state == PATH_STOPPING)
		linger(p);
	if (!path_is_live(&p->stream.base))
		return 0;
	yields = stream_begin_turn(&p->stream);
	moved = tcp_receive(p);
	return moved + stream_end_turn(&p->stream, yields);
}

/* A path that is alone in being busy is read without an epoll_wait() first, for latency. */
static bool
should_speculate(struct tcp_group *g)
{
	return g->latest != NULL && g->latest->stream.base.state == PATH_UP &&
	       !stream_has_backlog(&g->latest->stream) &&
	       g->stream.base.ctx->now_ns - g->latest_ns < EXPECT_NS &&
	       list_is_empty(&g->stream.ready) && ++g->speculations % POLLS_PER_EPOLL != 0;
}

static bool
read_speculatively(struct tcp_group *g)
{
	if (tcp_turn(g->latest) == 0)
		return false;
	g->latest_ns = g->stream.base.ctx->now_ns;
	/* That took time, so the next poll is for all. */
	g->speculations = POLLS_PER_EPOLL - 1;
	return true;
}

static void
collect_ready(struct tcp_group *g)
{
	struct epoll_event events[STREAM_POLL_PATHS];
	int count = epoll_wait(g->epoll_fd, events, RTE_DIM(events), 0);

	for (int i = 0; i < count; i++)
		stream_make_ready(events[i].data.ptr);
	if (count > 0) {
		g->latest = count == 1 ? events[0].data.ptr : NULL;
		g->latest_ns = g->stream.base.ctx->now_ns;
	}
}

/* A system call in every poll would cost another transport's busy paths much of their rate. */
static void
rest_if_idle(struct tcp_group *g)
{
	const struct worker_ctx *ctx = g->stream.base.ctx;

	if (ctx->is_mixed && ctx->now_ns - g->stream.active_ns >= IDLE_AFTER_NS)
		g->stream.base.due_ns = ctx->now_ns + IDLE_REST_NS;
}

static uint32_t
take_turn(struct stream_path *p)
{
	return tcp_turn(tcp_path_of(&p->base));
}

bool
tcp_poll(struct path_group *group)
{
	struct tcp_group *g = tcp_group_of(group);

	stream_ack_taken(&g->stream);
	if (!should_speculate(g))
		collect_ready(g);
	else if (read_speculatively(g))
		return true;
	if (list_is_empty(&g->stream.ready)) {
		rest_if_idle(g);
		return !list_is_empty(&group->ctx->readable);
	}
	stream_take_turns(&g->stream, take_turn);
	return true;
}

/* The descriptor is readable for as long as any socket is ready, so there is nothing to set. */
uint64_t
tcp_arm(struct path_group *group)
{
	struct tcp_group *g = tcp_group_of(group);

	if (group->failure != 0)
		return UINT64_MAX;
	stream_ack_taken(&g->stream);
	group->due_ns = 0;
	return list_is_empty(&g->stream.ready) ? UINT64_MAX : group->ctx->now_ns;
}
