/* SPDX-License-Identifier: BSD-3-Clause */
/* A group's life, and the transport's table of calls. */
#include <errno.h>

#include <rte_malloc.h>

#include "rc/control.h"
#include "rc/credit.h"
#include "rc/drain.h"
#include "rc/fault.h"
#include "rc/grant.h"
#include "rc/plan.h"
#include "rc/poll.h"
#include "rc/rx_queue.h"
#include "rc/send_queue.h"
#include "rc/setup.h"
#include "rc/tx.h"

static void
group_init(struct rc_group *g, struct rdmsg_dev *dev, struct worker_ctx *ctx)
{
	path_group_init(&g->base, dev, ctx);
	plan_lay_out(g, &ctx->limits, (char *)g);
	g->ctx = ctx;
	g->queues = dev->queues;
	g->post_small = g->queues->post_small != NULL ? g->queues->post_small : rdmsg_post_small;
	g->by_qp_mask = rte_align32pow2(2 * ctx->limits.max_conns) - 1;
	g->max_sge = RTE_MIN(dev->caps.max_sge, (uint32_t)RDMSG_DEV_MAX_SGE);
	g->max_inline = dev->caps.max_inline;
	if (g->max_sge > 1 && g->max_inline > HEADER_SIZE)
		g->longest_small = g->max_inline - HEADER_SIZE;
	g->rx_has_one_key = !dev->caps.needs_lkey || ctx->rx_region != NULL;
	if (ctx->rx_region != NULL)
		g->rx_lkey = ctx->rx_region->lkeys[dev->index];
	list_init(&g->retired);
	credit_init_group(g);
	stock_init(g);
}

static int
rc_create(struct rdmsg_dev *dev, struct worker_ctx *ctx, struct path_group **group)
{
	const struct limits *limits = &ctx->limits;
	const struct rdmsg_lane_conf conf = {
		.tag = (uint64_t)ctx->id << TAG_WORKER_SHIFT,
		.socket_id = ctx->rx.pool->socket_id,
		.max_qps = limits->max_conns,
		.send_cq_depth = plan_sends(limits),
		.recv_cq_depth = plan_receives(limits),
		.srq_depth = limits->srq ? plan_receives(limits) : 0,
	};
	struct rc_group *g = worker_memory(ctx->rx.pool, rc_footprint(limits).heap_bytes);
	struct rdmsg_lane *lane;
	int rc;

	if (g == NULL)
		return -ENOMEM;
	*group = &g->base;
	group_init(g, dev, ctx);
	rc = region_index_init(&g->regions, ctx->region_table, dev->index);
	if (rc == 0 && dev->caps.needs_lkey)
		rc = region_add(ctx->region_table, REGION_ENGINE, RTE_BIT32(dev->index), g->frames,
				g->frame_bytes, 0, NULL, &g->frame_region);
	if (rc == 0)
		rc = g->queues->lane_create(dev, &conf, &lane);
	if (rc != 0)
		return rc;
	sq_init_group(g, g->frame_region != NULL ? g->frame_region->lkeys[dev->index] : 0);
	g->lane = lane;
	g->base.counters = lane->counters;
	lane->now_ns = ctx->now_ns;
	return 0;
}

static int
rc_destroy(struct path_group *group)
{
	struct rc_group *g = rc_group_of(group);
	int lane = g->lane != NULL ? g->queues->lane_destroy(g->lane) : 0;
	int region = g->frame_region != NULL ? region_remove(g->frame_region) : 0;

	return lane < 0 ? lane : region;
}

static void
rc_free(struct path_group *group)
{
	struct rc_group *g = rc_group_of(group);

	for (struct rc_path *p = g->paths; p < g->paths + g->ctx->limits.max_conns; p++) {
		if (p->base.quarantined) {
			sq_retire(g, p, p->sq.head, false);
			path_unlist(&p->base);
		}
	}
	stock_free(g);
	region_index_free(&g->regions);
	rte_free(g);
}

static void
rc_tell(struct path *path)
{
	control_send(rc_group_of(path->group), rc_path_of(path));
}

static void
rc_update_rx(struct path *path)
{
	struct rc_path *p = rc_path_of(path);

	grant_update(group_of(p), p);
	if (!path->paused)
		credit_update_later(group_of(p), p);
}

static void
rc_query(struct path *path, struct path_info *info)
{
	const struct rc_path *p = rc_path_of(path);

	*info = (struct path_info){is_up(p) ? tx_credits(p) : 0, p->credit.window,
				   p->credit.held + p->grant.held};
}

static uint16_t
rc_port_input(struct path_group *group, struct rte_mbuf **frames, uint16_t n)
{
	const struct rc_group *g = rc_group_of(group);

	return g->queues->port_input == NULL ? n : g->queues->port_input(g->lane, frames, n);
}

static void
rc_fail(struct path *path, enum rdmsg_reason reason, uint32_t code)
{
	fault_linger(rc_path_of(path), reason, code);
}

static int
rc_fd(struct path_group *group)
{
	const struct rc_group *g = rc_group_of(group);

	return g->queues->lane_fd != NULL ? g->queues->lane_fd(g->lane) : -ENOTSUP;
}

static const struct path_ops rc_transport = {
	.poll = rc_poll,
	.tx = rc_tx,
	.tx_one = rc_tx_one,
	.rx = rc_rx,
	.transfer = rc_transfer,
	.tell = rc_tell,
	.update_rx = rc_update_rx,
	.visit = rc_visit,
	.query = rc_query,
	.port_input = rc_port_input,
	.attach = rc_attach,
	.open = rc_open,
	.join = rc_join,
	.close = rc_close,
	.start = rc_start,
	.fail = rc_fail,
	.stop = rc_stop,
	.close_now = rc_close_now,
	.discard = rc_discard,
	.event = rc_event,
	.fd = rc_fd,
	.arm = rc_arm,
	.fit = rc_fit,
	.footprint = rc_footprint,
	.create = rc_create,
	.destroy = rc_destroy,
	.free = rc_free,
	.error_name = rdmsg_wc_status_name,
};

RTE_INIT(rc_register)
{
	queue_transport = &rc_transport;
}
