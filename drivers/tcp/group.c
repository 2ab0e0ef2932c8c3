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
	struct tcp_dev *dev = tcp_dev_of(base);
	/* Workers are created and destroyed by one thread at a time. */
	bool *lane = memchr(dev->lanes, false, sizeof(dev->lanes));

	if (g == NULL)
		return -ENOMEM;
	*group = &g->base;
	path_group_init(&g->base, base, ctx);
	g->base.counters = g->counters;
	g->paths = RTE_PTR_ADD(g, group_size());
	g->epoll_fd = g->lane = -1;
	list_init(&g->ready);
	list_init(&g->untold);
	if (lane == NULL)
		return rdmsg_fail(ENOSPC, "A tcp engine has at most %u workers: use fewer.",
				  RDMSG_KEYS_MAX_LANES);
	*lane = true;
	g->lane = (int)(lane - dev->lanes);
	g->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	return g->epoll_fd < 0 ? cm_tcp_fail(errno, "set up a worker") : 0;
}

static int
destroy(struct path_group *group)
{
	const struct tcp_group *g = tcp_group_of(group);

	if (g->lane >= 0)
		tcp_dev_of(group->dev)->lanes[g->lane] = false;
	if (g->epoll_fd >= 0)
		close(g->epoll_fd);
	return 0;
}

static int
descriptor(struct path_group *group)
{
	return tcp_group_of(group)->epoll_fd;
}

/* Beside a system call, the usual way costs nothing. */
static bool
tx_one(struct path *path __rte_unused, const struct rte_mbuf *msg __rte_unused)
{
	return false;
}

const struct path_ops tcp_transport = {
	.poll = tcp_poll,
	.tx = tcp_tx,
	.tx_one = tx_one,
	.rx = tcp_rx,
	.transfer = tcp_transfer,
	.tell = tcp_tell,
	.update_rx = tcp_update_rx,
	.visit = tcp_visit,
	.query = tcp_query,
	.attach = tcp_attach,
	.open = path_open_software,
	.join = tcp_join,
	.close = tcp_close,
	.start = tcp_start,
	.fail = path_fail,
	.stop = tcp_stop,
	.close_now = tcp_close,
	.discard = tcp_discard,
	.event = path_event_software,
	.fd = descriptor,
	.arm = tcp_arm,
	.fit = path_fit_software,
	.footprint = footprint,
	.create = create,
	.destroy = destroy,
	.free = path_group_free,
};
