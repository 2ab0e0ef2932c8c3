/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Faults on a transport that has no queues. Nothing is copied or dropped here: a message that is
 * late, or lost, stays where it is, because the call that would move it is not passed on.
 */
#include "device.h"

/* One direction of a path. */
struct gate {
	uint64_t opens_ns; /* 0 unless a call was turned away */
	bool passed; /* a call has had its chance, and has yet to move anything */
};

struct fault_path {
	struct list node; /* in `held` */
	struct path *base;
	struct gate tx, rx;
	bool is_black_hole;
	uint8_t peer_flags; /* these two: as of when it became one */
	uint64_t heard_ns;
};

struct fault_group {
	struct fault_worker worker;
	struct list held; /* paths that are black holes, or wait at a gate */
	struct fault_path paths[]; /* none past worker.count was ever attached */
};

static struct fault_group *
group_of(const struct path_group *group)
{
	return group->wrappers[RDMSG_WRAPPER_FAULT];
}

static struct fault_path *
path_of(const struct path *path)
{
	return path->wrappers[RDMSG_WRAPPER_FAULT];
}

static const struct path_ops *
inner(const struct path_group *group)
{
	return fault_dev_of(group->dev)->wrap.inner_transport;
}

static struct fault_target
target(struct fault_worker *worker, uint32_t index)
{
	const struct path *path =
		container_of(worker, struct fault_group, worker)->paths[index].base;

	if (path == NULL)
		return (struct fault_target){0};
	return (struct fault_target){path->state == PATH_UP, path->endpoint.qp_num};
}

static void
inject(struct fault_worker *worker, enum fault_kind kind, uint32_t index)
{
	struct fault_group *g = container_of(worker, struct fault_group, worker);
	struct fault_path *p = &g->paths[index];

	if (!target(worker, index).is_up)
		return;
	if (kind == FAULT_CUT) {
		/* The peer gets the same reason, once the connection has let go of the path. */
		inner(p->base->group)->fail(p->base, RDMSG_REASON_DISCONNECTED, 0);
		fault_count(&g->worker, COUNTER_CUTS);
	} else if (kind == FAULT_BLACK_HOLE && !p->is_black_hole) {
		p->is_black_hole = true;
		p->peer_flags = p->base->peer_flags;
		p->heard_ns = p->base->heard_ns;
		list_append(&g->held, &p->node);
	}
}

/* Until when the path can move nothing. */
static uint64_t
down_until_ns(const struct path *path)
{
	const struct fault_dev *dev = fault_dev_of(path->group->dev);

	if (path->state != PATH_UP)
		return 0;
	if (path_of(path)->is_black_hole || SHARED_GET(dev->removed))
		return UINT64_MAX;
	return SHARED_GET(dev->port_up_ns);
}

/* A call that is made again, after it was held up or found no room, is not another chance. */
static bool
take_chance(struct gate *gate)
{
	bool is_new = !gate->passed;

	gate->passed = true;
	return is_new;
}

static void
maybe_delay(struct fault_group *g, struct path *path, struct gate *gate, enum fault_kind kind)
{
	if (fault_strikes_worker(&g->worker, kind, path->endpoint.qp_num))
		gate->opens_ns = *g->worker.now_ns + 1 + fault_lateness_ns(g->worker.dev, kind);
}

static bool
is_shut(struct fault_group *g, struct path *path, struct gate *gate)
{
	uint64_t opens_ns = RTE_MAX(gate->opens_ns, down_until_ns(path));

	if (opens_ns <= *g->worker.now_ns)
		return false;
	gate->opens_ns = opens_ns;
	list_append(&g->held, &path_of(path)->node);
	return true;
}

static bool
may_send(struct path *path)
{
	struct fault_group *g = group_of(path->group);
	struct fault_path *p = path_of(path);

	if (path->state == PATH_UP && take_chance(&p->tx)) {
		accidents_at_send(&g->worker, p - g->paths);
		maybe_delay(g, path, &p->tx, FAULT_SEND_DELAY);
	}
	return path->state == PATH_UP && !is_shut(g, path, &p->tx);
}

static uint32_t
stall(struct path *path)
{
	if (path->state == PATH_UP)
		path_set_stall(path, RDMSG_STALL_SEND_QUEUE, false);
	return 0;
}

static uint32_t
note_moved(struct gate *gate, uint32_t moved)
{
	gate->passed = moved == 0;
	return moved;
}

static uint32_t
tx(struct path *path, struct rte_mbuf *const *msgs, uint32_t n)
{
	if (!may_send(path))
		return stall(path);
	return note_moved(&path_of(path)->tx, inner(path->group)->tx(path, msgs, n));
}

static bool
tx_one(struct path *path, const struct rte_mbuf *msg)
{
	return may_send(path) &&
	       note_moved(&path_of(path)->tx, inner(path->group)->tx_one(path, msg));
}

static uint32_t
transfer(struct path *path, const struct path_transfer *part)
{
	if (!may_send(path))
		return stall(path);
	return note_moved(&path_of(path)->tx, inner(path->group)->transfer(path, part));
}

/* What a path has received can always be had once it is no longer up. */
static uint32_t
rx(struct path *path, struct rte_mbuf **msgs, uint32_t n, uint64_t *bytes)
{
	struct fault_group *g = group_of(path->group);
	struct gate *gate = &path_of(path)->rx;

	if (path->state == PATH_UP) {
		if (take_chance(gate))
			maybe_delay(g, path, gate, FAULT_RECV_DELAY);
		if (is_shut(g, path, gate))
			return 0;
	}
	return note_moved(gate, inner(path->group)->rx(path, msgs, n, bytes));
}

static void
tell(struct path *path)
{
	if (down_until_ns(path) != UINT64_MAX)
		inner(path->group)->tell(path);
}

static bool
visit(struct path *path, uint64_t period_ns)
{
	return down_until_ns(path) <= path_ctx(path)->now_ns &&
	       inner(path->group)->visit(path, period_ns);
}

/* Returns whether a call that was turned away should now be made again. */
static bool
reopen(struct gate *gate, const struct path *path)
{
	if (gate->opens_ns == 0 ||
	    (path->state == PATH_UP && gate->opens_ns > path_ctx(path)->now_ns))
		return false;
	gate->opens_ns = 0;
	return true;
}

/* Hides what the inner transport's poll has found, or else lets the path go on. */
static void
tend_held(struct fault_path *p)
{
	struct path *path = p->base;

	p->is_black_hole &= path->state == PATH_UP;
	if (p->is_black_hole) {
		path->peer_flags = p->peer_flags;
		path->heard_ns = p->heard_ns;
	}
	if (reopen(&p->tx, path) && path->state == PATH_UP)
		path_wake_tx(path);
	if (reopen(&p->rx, path) && path->unread) {
		path->rx_blocked = false;
		path_wake_rx(path);
	}
	if (p->rx.opens_ns != 0) {
		path->rx_blocked = path->unread;
		list_remove(&path->readable_link);
	} else if (p->tx.opens_ns == 0 && !p->is_black_hole) {
		list_remove(&p->node);
	}
}

static bool
poll_group(struct path_group *group)
{
	struct fault_group *g = group_of(group);
	struct fault_path *p;
	bool busy;

	accidents_at_poll(&g->worker);
	busy = inner(group)->poll(group);
	LIST_EACH(p, &g->held)
		tend_held(p);
	fault_worker_copy_counters(&g->worker);
	return busy;
}

static uint64_t
sooner_ns(uint64_t due_ns, const struct gate *gate)
{
	return gate->opens_ns != 0 ? RTE_MIN(due_ns, gate->opens_ns) : due_ns;
}

static uint64_t
arm(struct path_group *group)
{
	struct fault_group *g = group_of(group);
	uint64_t due_ns = inner(group)->arm(group);
	struct fault_path *p;

	due_ns = RTE_MIN(due_ns, *g->worker.now_ns + FAULT_LONGEST_SLEEP_NS);
	due_ns = RTE_MIN(due_ns, accidents_due_ns(g->worker.dev));
	LIST_EACH(p, &g->held)
		due_ns = p->base->state == PATH_UP ? sooner_ns(sooner_ns(due_ns, &p->tx), &p->rx)
						   : 0;
	return RTE_MAX(due_ns, *g->worker.now_ns);
}

static struct path *
attach(struct path_group *group, uint32_t index)
{
	struct fault_group *g = group_of(group);
	struct fault_path *p = &g->paths[index];

	list_remove(&p->node);
	*p = (struct fault_path){.base = inner(group)->attach(group, index)};
	p->base->wrappers[RDMSG_WRAPPER_FAULT] = p;
	g->worker.count = RTE_MAX(g->worker.count, index + 1);
	return p->base;
}

static int
open_path(struct path *path)
{
	int rc = fault_check_setup(fault_dev_of(path->group->dev), "open a way to the peer");

	path_of(path)->tx.passed = path_of(path)->rx.passed = false;
	return rc < 0 ? rc : inner(path->group)->open(path);
}

static int
join(struct path *path)
{
	int rc = fault_check_setup(fault_dev_of(path->group->dev), "join the peer");

	return rc < 0 ? rc : inner(path->group)->join(path);
}

static void
stop(struct path *path, bool farewell)
{
	inner(path->group)->stop(path, farewell && down_until_ns(path) != UINT64_MAX);
}

static int
create(struct rdmsg_dev *base, struct worker_ctx *ctx, struct path_group **group)
{
	struct fault_dev *dev = fault_dev_of(base);
	int rc = fault_check_setup(dev, "set up a worker");
	struct fault_group *g;

	*group = NULL;
	if (rc == 0)
		rc = dev->wrap.inner_transport->create(base, ctx, group);
	if (rc != 0)
		return rc;
	g = calloc(1, sizeof(*g) + ctx->limits.max_conns * sizeof(g->paths[0]));
	if (g == NULL)
		return fault_fail_memory();
	g->worker = (struct fault_worker){dev, &ctx->now_ns, 0, target, inject};
	list_init(&g->held);
	rc = fault_worker_take_counters(&g->worker, &(*group)->counters);
	if (rc < 0) {
		free(g);
		return rc;
	}
	(*group)->wrappers[RDMSG_WRAPPER_FAULT] = g;
	return 0;
}

static int
destroy(struct path_group *group)
{
	struct fault_dev *dev = fault_dev_of(group->dev);
	struct fault_group *g = group_of(group);
	int rc;

	if (g != NULL) {
		group->counters = g->worker.inner_counters;
		free(g->worker.counters);
		free(g);
	}
	rc = rdmsg_wrap_destroy_group(&dev->wrap, group);
	return rc < 0 ? rc : fault_check_destroy(dev, 0, "a worker's memory");
}

void
fault_path_ops(struct path_ops *ops)
{
	ops->poll = poll_group;
	ops->tx = tx;
	ops->tx_one = tx_one;
	ops->rx = rx;
	ops->transfer = transfer;
	ops->tell = tell;
	ops->visit = visit;
	ops->attach = attach;
	ops->open = open_path;
	ops->join = join;
	ops->stop = stop;
	ops->arm = arm;
	ops->create = create;
	ops->destroy = destroy;
}
