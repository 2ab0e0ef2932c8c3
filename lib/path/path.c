/* SPDX-License-Identifier: BSD-3-Clause */
/* What every transport does in the same way. */
#include <errno.h>

#include <rte_malloc.h>

#include "path/path.h"

RTE_LOG_REGISTER(msg_logtype, rdmsg.msg, NOTICE);

int rdmsg_conn_dynfield_offset = -1;
const struct path_ops *queue_transport;

void *
worker_memory(const struct rte_mempool *pool, size_t size)
{
	void *memory =
		rte_zmalloc_socket("rdmsg_worker", size, RTE_CACHE_LINE_SIZE, pool->socket_id);

	if (memory == NULL)
		rdmsg_error_set(
			ENOMEM,
			"EAL has no %zu KiB left for a worker: reserve more hugepages (or raise -m "
			"with --no-huge), or lower max_conns.",
			size / 1024);
	return memory;
}

void
ctx_publish(struct worker_ctx *ctx)
{
	int64_t change = (int64_t)(ctx->counters.tx_mbufs - ctx->published);

	if (change == 0)
		return;
	__atomic_fetch_add(ctx->in_flight, change, __ATOMIC_RELAXED);
	ctx->published = ctx->counters.tx_mbufs;
	COUNT(ctx, in_flight_updates, 1);
}

void
path_group_init(struct path_group *group, struct rdmsg_dev *dev, struct worker_ctx *ctx)
{
	group->ops = dev->transport;
	group->ctx = ctx;
	group->dev = dev;
	group->device = dev->index;
}

void
path_init(struct path *path, struct path_group *group)
{
	path->ops = group->ops;
	path->group = group;
	path->sent = path->peer_taken = WIRE_COUNT_START;
	path->arrived = path->taken = WIRE_COUNT_START;
}

void
path_take_over(struct path *path, const struct path *last)
{
	path->owner = last->owner;
	path->handle = last->handle;
	path->timer = last->timer;
	path->flags = last->flags;
	path->paused = last->paused;
	path->rx_in_place = last->rx_in_place;
	path->hidden = last->hidden;
	path->terms = last->terms;
	path->peer_flags |= last->peer_flags & ~(last->unread ? PATH_FINISH : 0);
	path->sent = last->sent;
	path->peer_taken = last->peer_taken;
	path->heard_ns = last->heard_ns;
	path->transferred = last->transferred;
	path->denied = last->denied;
	path->errors = last->errors;
	if (!path->unread)
		path->arrived = path->taken = last->taken;
}

void
path_fail(struct path *path, enum rdmsg_reason reason, uint32_t code)
{
	if (!path_is_live(path))
		return;
	path->fault = reason;
	path->fault_code = code;
	path_set_state(path, PATH_FAILED);
}

void
path_begin(struct path *path)
{
	path->was_up = path->timed_out = false;
	path->fault = 0;
	path->fault_code = 0;
	path->flags_out = 0;
}

void
path_set_up(struct path *path)
{
	path->was_up = true;
	path->heard_ns = path_ctx(path)->polled_ns;
	path->released = path->sent;
	path_set_state(path, PATH_UP);
}

void
path_set_stopping(struct path *path)
{
	path->state = PATH_STOPPING;
	path->stall = RDMSG_STALL_NONE;
	list_remove(&path->writable_link);
	list_remove(&path->slow_link);
}

void
path_change_stall(struct path *path, enum rdmsg_stall stall, bool moved)
{
	struct worker_ctx *ctx = path_ctx(path);

	if (stall == RDMSG_STALL_POOL)
		path_visit_in(path, 1); /* nothing says when a pool fills again */
	if (moved || stall != path->stall)
		path->stall_ns = ctx->tick_ns;
	if (stall == path->stall)
		return;
	path->stall = stall;
	COUNT(ctx, stalls_credit, stall == RDMSG_STALL_CREDIT);
	COUNT(ctx, stalls_send_queue, stall == RDMSG_STALL_SEND_QUEUE);
	COUNT(ctx, stalls_pool, stall == RDMSG_STALL_POOL);
	COUNT(ctx, stalls_grant, stall == RDMSG_STALL_GRANT);
}

void
path_set_starved(struct path *path, bool starved)
{
	if (starved && !path->starved)
		path->starved_ns = path_ctx(path)->tick_ns;
	if (starved) {
		path_ctx(path)->starved_ns = path_ctx(path)->tick_ns;
		path_visit_in(path, 1);
	}
	path->starved = starved;
}

void
path_log_protocol_error(struct path *path, const char *what)
{
	COUNT(path_ctx(path), protocol_errors, 1);
	WORKER_LOG(path_ctx(path), WARNING,
		   "%s sent %s: check that it runs rdmsg, and a sound release of it.",
		   path->terms.peer, what);
}

void
cursor_read(struct cursor *cursor, uint8_t *to, uint32_t size)
{
	for (const uint8_t *end = to + size; to < end;) {
		struct rdmsg_sge run = cursor_take(cursor, end - to);

		memcpy(to, sge_bytes(&run), run.length);
		to += run.length;
	}
}

/* Nothing is posted and nothing completes, so only the window and the budget are left. */
int
path_fit_software(const struct rdmsg_dev *dev __rte_unused, struct limits *limits)
{
	limits->min_window = limits->send_queue = limits->send_budget = 0;
	limits->srq = false;
	return 0;
}

void
path_group_free(struct path_group *group)
{
	rte_free(group);
}

/* Only a wrapper makes any up. */
void
path_event_software(struct path_group *group, enum rdmsg_dev_event_type type,
		    uint64_t tag __rte_unused, int error __rte_unused)
{
	if (type >= RDMSG_DEV_LANE_FATAL)
		group->failure = RDMSG_REASON_DEVICE_FAILED;
}

/* What is left of an earlier opening will be sent again. It is hidden until that is certain. */
int
path_open_software(struct path *path)
{
	path_begin(path);
	path->credits =
		path->unread ? 0 : RTE_MIN(path_ctx(path)->limits.window, (uint32_t)UINT8_MAX);
	path->tag = path_ctx(path)->generation++;
	path->arrived = path->taken;
	path->unread = path->rx_blocked = false;
	rx_pool_stop_waiting(&path->rx_wait);
	path_set_state(path, PATH_OPEN);
	return 0;
}

void
cursor_write(struct cursor *cursor, const uint8_t *from, uint32_t size)
{
	for (const uint8_t *end = from + size; from < end;) {
		struct rdmsg_sge run = cursor_take(cursor, end - from);

		memcpy(sge_bytes(&run), from, run.length);
		from += run.length;
	}
}
