/* SPDX-License-Identifier: BSD-3-Clause */
/* Gives a turn to each path that the kernel says is ready, so that idle ones cost nothing. */
#include <sys/epoll.h>

#include "tcp.h"

#define POLL_PATHS 64
#define POLL_BYTES TCP_MAX_PAYLOAD
#define EXPECT_NS (100 * RDMSG_MICROSECOND)
#define POLLS_PER_ASKING 4
#define IDLE_AFTER_NS RDMSG_MILLISECOND
#define IDLE_REST_NS (100 * RDMSG_MICROSECOND)

static void
tell_news(struct tcp_path *p)
{
	if (p->base.state == PATH_UP && tcp_has_news(p, false))
		tcp_send_control(p);
}

static void
tell_what_was_taken(struct tcp_group *g)
{
	while (!list_is_empty(&g->untold)) {
		struct tcp_path *p = LIST_FRONT(&g->untold, struct tcp_path, untold_link);

		tcp_rx_note_polled(p);
		tell_news(p);
	}
}

static void
linger(struct tcp_path *p)
{
	if (tcp_has_backlog(p))
		tcp_flush(p);
	if (!tcp_socket_linger(p))
		return;
	tcp_socket_close(p);
	path_queue_step(&p->base);
}

uint32_t
tcp_turn(struct tcp_path *p)
{
	struct path *path = &p->base;
	bool yields = false;
	uint32_t moved;

	if (path->state == PATH_STOPPING)
		linger(p);
	if (!path_is_live(&p->base))
		return 0;
	if (tcp_has_backlog(p) && tcp_flush(p) && path->stall == RDMSG_STALL_SEND_QUEUE) {
		path_wake_tx(path);
		/* The peer's reads and this end's own data take turns at a full socket. */
		yields = p->out.last_kind == TCP_RESPONSE;
	}
	moved = tcp_receive(p);
	if (path->state == PATH_UP && !yields)
		moved += tcp_reads_serve(p);
	tell_news(p);
	if (path->state == PATH_UP && tcp_owes_responses(p) && !tcp_has_backlog(p))
		list_append(&tcp_group_of(path->group)->ready, &p->ready_link);
	return moved;
}

/* Reading a path that is alone in being busy, without asking first, saves a tenth of its latency.
 */
static bool
is_worth_a_guess(struct tcp_group *g)
{
	return g->latest != NULL && g->latest->base.state == PATH_UP &&
	       !tcp_has_backlog(g->latest) && g->base.ctx->now_ns - g->latest_ns < EXPECT_NS &&
	       list_is_empty(&g->ready) && ++g->guesses % POLLS_PER_ASKING != 0;
}

static bool
guess(struct tcp_group *g)
{
	if (tcp_turn(g->latest) == 0)
		return false;
	g->latest_ns = g->base.ctx->now_ns;
	/* That took time, so the next poll is for all. */
	g->guesses = POLLS_PER_ASKING - 1;
	return true;
}

static void
ask_the_kernel(struct tcp_group *g)
{
	struct epoll_event events[POLL_PATHS];
	int count = epoll_wait(g->epoll_fd, events, RTE_DIM(events), 0);

	for (int i = 0; i < count; i++)
		list_append(&g->ready, &((struct tcp_path *)events[i].data.ptr)->ready_link);
	if (count > 0) {
		g->latest = count == 1 ? events[0].data.ptr : NULL;
		g->latest_ns = g->base.ctx->now_ns;
	}
}

/* A system call in every poll would cost another transport's busy paths much of their rate. */
static void
rest_if_idle(struct tcp_group *g)
{
	const struct worker_ctx *ctx = g->base.ctx;

	if (ctx->is_mixed && ctx->now_ns - g->active_ns >= IDLE_AFTER_NS)
		g->base.due_ns = ctx->now_ns + IDLE_REST_NS;
}

bool
tcp_poll(struct path_group *group)
{
	struct tcp_group *g = tcp_group_of(group);
	const struct list *last;
	uint32_t moved = 0;

	tell_what_was_taken(g);
	if (!is_worth_a_guess(g))
		ask_the_kernel(g);
	else if (guess(g))
		return true;
	if (list_is_empty(&g->ready)) {
		rest_if_idle(g);
		return !list_is_empty(&group->ctx->readable);
	}
	last = g->ready.prev;
	for (unsigned int turns = 0; turns < POLL_PATHS && moved < POLL_BYTES; turns++) {
		struct tcp_path *p = LIST_FRONT(&g->ready, struct tcp_path, ready_link);

		list_remove(&p->ready_link);
		moved += tcp_turn(p);
		if (&p->ready_link == last)
			break;
	}
	return true;
}

/* The descriptor is readable for as long as any socket is ready, so there is nothing to set. */
uint64_t
tcp_arm(struct path_group *group)
{
	struct tcp_group *g = tcp_group_of(group);

	if (group->failure != 0)
		return UINT64_MAX;
	tell_what_was_taken(g);
	group->due_ns = 0;
	return list_is_empty(&g->ready) ? UINT64_MAX : group->ctx->now_ns;
}
