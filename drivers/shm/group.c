/* SPDX-License-Identifier: BSD-3-Clause */
/* A group's life, and the transport's table of calls. */
#include <errno.h>

#include "group.h"

static size_t
lay_out(struct shm_group *g, const struct limits *limits, char *base)
{
	size_t used = RTE_CACHE_LINE_ROUNDUP(sizeof(*g));

	g->paths = carve(base, &used, limits->max_conns, sizeof(struct shm_path));
	g->hot = carve(base, &used, limits->max_conns, sizeof(struct shm_path *));
	return used;
}

/* The budget is for what arrives beside a longest message. */
static struct path_footprint
footprint(const struct limits *limits)
{
	struct shm_group g;

	return (struct path_footprint){
		.rx_mbufs = limits->rx_budget + 1,
		.heap_bytes = lay_out(&g, limits, NULL),
	};
}

static int
create(struct rdmsg_dev *base, struct worker_ctx *ctx, struct path_group **group)
{
	struct shm_group *g = worker_memory(ctx->rx.pool, footprint(&ctx->limits).heap_bytes);
	struct shm_dev *dev = shm_dev_of(base);

	if (g == NULL)
		return -ENOMEM;
	*group = &g->base;
	path_group_init(&g->base, base, ctx);
	lay_out(g, &ctx->limits, (char *)g);
	g->base.counters = g->counters;
	/* Workers are created and destroyed by one thread at a time. */
	while (g->index < SHM_MAX_GROUPS && dev->groups[g->index] != NULL)
		g->index++;
	if (g->index == SHM_MAX_GROUPS)
		return rdmsg_fail(ENOSPC, "An shm engine has at most %u workers: use fewer.",
				  SHM_MAX_GROUPS);
	dev->groups[g->index] = g;
	g->bell = &dev->bells[g->index];
	return 0;
}

static int
destroy(struct path_group *group)
{
	const struct shm_group *g = shm_group_of(group);

	if (g->bell != NULL)
		shm_dev_of(group->dev)->groups[g->index] = NULL;
	return 0;
}

const struct path_ops shm_transport = {
	.poll = shm_poll,
	.tx = shm_tx,
	.tx_one = shm_tx_one,
	.alloc = shm_alloc,
	.rx = shm_rx,
	.transfer = shm_transfer,
	.tell = shm_tell,
	.update_rx = shm_update_rx,
	.visit = shm_visit,
	.query = shm_query,
	.attach = shm_attach,
	.open = shm_open_path,
	.join = shm_join,
	.close = shm_close,
	.start = path_set_up,
	.fail = shm_fail,
	.stop = shm_stop,
	.close_now = shm_close,
	.discard = shm_discard,
	.event = path_event_software,
	.fd = shm_fd,
	.arm = shm_arm,
	.fit = path_fit_software,
	.footprint = footprint,
	.create = create,
	.destroy = destroy,
	.free = path_group_free,
};
