/* SPDX-License-Identifier: BSD-3-Clause */
/* A group's life, and the transport's table of calls. */
#include <sys/epoll.h>
#include <unistd.h>

#include "tcp.h"

static size_t
group_size(void)
{
	return RTE_CACHE_LINE_ROUNDUP(sizeof(struct tcp_group));
}

/* The budget is for what arrives beside a longest message. */
static struct path_footprint
footprint(const struct limits *limits)
{
	return (struct path_footprint){
		.rx_mbufs = limits->rx_budget + 1,
		.heap_bytes = group_size() + limits->max_conns * sizeof(struct tcp_path),
	};
}

static int
create(struct rdmsg_dev *base, struct worker_ctx *ctx, struct path_group **group)
{
	struct tcp_group *g = worker_memory(ctx->rx.pool, footprint(&ctx->limits).heap_bytes);
	int rc;

	if (g == NULL)
		return -ENOMEM;
	*group = &g->stream.base;
	g->stream.carrier = (struct stream_carrier){tcp_socket_write, tcp_socket_watch};
	g->stream.ring_size = tcp_dev_of(base)->options.ring_size;
	g->stream.base.counters = g->stream.counters;
	g->paths = RTE_PTR_ADD(g, group_size());
	g->epoll_fd = -1;
	rc = stream_group_init(&g->stream, base, ctx, base->keys);
	if (rc < 0)
		return rc;
	g->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	return g->epoll_fd < 0 ? cm_tcp_fail(errno, "set up a worker") : 0;
}

static int
destroy(struct path_group *group)
{
	const struct tcp_group *g = tcp_group_of(group);

	stream_group_destroy(&g->stream);
	if (g->epoll_fd >= 0)
		close(g->epoll_fd);
	return 0;
}

static int
descriptor(struct path_group *group)
{
	return tcp_group_of(group)->epoll_fd;
}

const struct path_ops tcp_transport = {
	.poll = tcp_poll,
	.tx = stream_tx,
	.tx_one = stream_tx_one,
	.rx = stream_rx,
	.transfer = stream_transfer,
	.tell = stream_tell,
	.update_rx = stream_update_rx,
	.visit = tcp_visit,
	.query = stream_query,
	.attach = tcp_attach,
	.open = path_open_software,
	.join = tcp_join,
	.close = tcp_close,
	.start = tcp_start,
	.fail = path_fail,
	.stop = tcp_stop,
	.close_now = tcp_close,
	.discard = stream_discard,
	.event = path_event_software,
	.fd = descriptor,
	.arm = tcp_arm,
	.fit = path_fit_software,
	.footprint = footprint,
	.create = create,
	.destroy = destroy,
	.free = path_group_free,
};
