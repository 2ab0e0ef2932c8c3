/* SPDX-License-Identifier: BSD-3-Clause */
/* An encrypted group's life and its poll, and the transport's table of calls. */
#include <errno.h>

#include <rte_malloc.h>

#include "secure/device.h"
#include "secure/group.h"
#include "secure/secure.h"
#include "stream/turn.h"

/* The budget is for what arrives beside a longest message. */
struct path_footprint
secure_footprint(const struct limits *limits)
{
	return (struct path_footprint){
		.rx_mbufs = limits->rx_budget + 1,
		.heap_bytes = sizeof(struct secure_group) +
			      limits->max_conns * sizeof(struct secure_path),
	};
}

static int
create(struct rdmsg_dev *dev, struct worker_ctx *ctx, struct path_group **group)
{
	struct secure_group *g =
		worker_memory(ctx->rx.pool, secure_footprint(&ctx->limits).heap_bytes);
	int rc;

	if (g == NULL)
		return -ENOMEM;
	*group = &g->stream.base;
	g->stream.carrier.write = secure_write;
	g->stream.ring_size = SECURE_RING_SIZE;
	rc = stream_group_init(&g->stream, dev, ctx, secure_dev_of(dev)->exports.keys);
	if (rc == 0)
		rc = queue_transport->create(dev, ctx, &g->inner);
	if (g->inner != NULL) {
		g->inner->ops = queue_transport;
		g->stream.base.counters = g->inner->counters;
	}
	return rc;
}

static int
destroy(struct path_group *group)
{
	const struct secure_group *g = secure_group_of(group);

	stream_group_destroy(&g->stream);
	return g->inner != NULL ? g->inner->ops->destroy(g->inner) : 0;
}

static void
group_free(struct path_group *group)
{
	struct secure_group *g = secure_group_of(group);

	if (g->inner != NULL)
		g->inner->ops->free(g->inner);
	rte_free(g);
}

static uint32_t
take_turn(struct stream_path *p)
{
	return secure_turn(secure_path_of(&p->base));
}

static bool
group_poll(struct path_group *group)
{
	struct secure_group *g = secure_group_of(group);
	bool is_busy;

	stream_ack_taken(&g->stream);
	is_busy = g->inner->ops->poll(g->inner);
	secure_collect(group);
	is_busy |= !list_is_empty(&g->stream.ready);
	stream_take_turns(&g->stream, take_turn);
	return is_busy;
}

static uint64_t
arm(struct path_group *group)
{
	struct secure_group *g = secure_group_of(group);
	uint64_t due_ns;

	stream_ack_taken(&g->stream);
	due_ns = g->inner->ops->arm(g->inner);
	secure_collect(group);
	return list_is_empty(&g->stream.ready) ? due_ns : group->ctx->now_ns;
}

static int
descriptor(struct path_group *group)
{
	struct path_group *inner = secure_group_of(group)->inner;

	return inner->ops->fd(inner);
}

static uint16_t
port_input(struct path_group *group, struct rte_mbuf **frames, uint16_t n)
{
	struct path_group *inner = secure_group_of(group)->inner;

	n = inner->ops->port_input(inner, frames, n);
	secure_collect(group);
	return n;
}

static void
on_event(struct path_group *group, enum rdmsg_dev_event_type type, uint64_t tag, int error)
{
	struct path_group *inner = secure_group_of(group)->inner;

	inner->ops->event(inner, type, tag, error);
	secure_collect(group);
}

static const char *
error_name(unsigned int error)
{
	return queue_transport->error_name(error);
}

/* The engine fits and sizes a device by its driver's transport. */
const struct path_ops secure_transport = {
	.poll = group_poll,
	.tx = stream_tx,
	.tx_one = stream_tx_one,
	.rx = stream_rx,
	.transfer = stream_transfer,
	.tell = stream_tell,
	.update_rx = stream_update_rx,
	.visit = secure_visit,
	.query = stream_query,
	.port_input = port_input,
	.attach = secure_attach,
	.open = secure_open,
	.join = secure_join,
	.close = secure_close,
	.start = secure_start,
	.fail = secure_fail,
	.stop = secure_stop,
	.close_now = secure_close_now,
	.discard = stream_discard,
	.event = on_event,
	.fd = descriptor,
	.arm = arm,
	.create = create,
	.destroy = destroy,
	.free = group_free,
	.error_name = error_name,
};
