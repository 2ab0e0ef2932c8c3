/* SPDX-License-Identifier: BSD-3-Clause */
/* Creates, fails and destroys a worker. All the memory that it will ever use is taken here. */
#include <rte_errno.h>
#include <rte_malloc.h>

#include "msg/control/control.h"
#include "msg/op.h"
#include "msg/rx.h"
#include "msg/sized.h"
#include "msg/sleep.h"
#include "msg/tx.h"
#include "msg/watch/registry.h"

_Static_assert(RDMSG_ADDRESS_MAX == RDMSG_ADDRESS_SIZE, "addresses are copied whole");

/* Finds the id, and what the other workers count on of the receive pool. */
static int
survey_workers(const struct rdmsg *engine, struct rdmsg_worker_conf *conf, uint32_t *claimed)
{
	bool taken[MAX_WORKER_ID + 2] = {true};
	uint32_t id = conf->id;

	*claimed = 0;
	for (struct list *at = engine->workers.next; at != &engine->workers; at = at->next) {
		const struct rdmsg_worker *other =
			LIST_MEMBER(at, struct rdmsg_worker, engine_link);

		taken[other->id] = true;
		if (other->stock.pool == conf->rx_pool)
			*claimed += other->limits.rx_pool_claim;
	}
	while (conf->id == 0 && taken[id])
		id++;
	if (id > MAX_WORKER_ID)
		return rdmsg_fail(ERANGE,
				  "There can be no worker %u: an engine's ids run from 1 to %u.",
				  id, MAX_WORKER_ID);
	if (taken[id])
		return rdmsg_fail(EEXIST,
				  "The engine has a worker %u already: pick another id, or 0.", id);
	conf->id = id;
	return 0;
}

static void *
carve(char *base, size_t *used, size_t count, size_t size)
{
	void *piece = base != NULL ? base + *used : NULL;

	*used += RTE_CACHE_LINE_ROUNDUP(count * size);
	return piece;
}

/* Places the worker's arrays behind it, and returns the size of it all. With no base, only that. */
static size_t
lay_out(struct rdmsg_worker *w, char *base)
{
	size_t conns = w->limits.max_conns, used = sizeof(*w), frames_at;
	size_t rings = limits_send_rings(&w->limits);
	struct recv_stock *stock = &w->stock;

	w->by_qp_mask = rte_align32pow2(2 * conns) - 1;
	w->tx_ring_mask = rte_align32pow2(w->limits.tx_cap) - 1;
	stock->slot_count = limits_receives(&w->limits);
	stock->slot_mask = rte_align32pow2(stock->slot_count) - 1;

	w->conns = carve(base, &used, conns, sizeof(struct conn));
	w->views = carve(base, &used, conns, sizeof(struct conn_view));
	w->by_qp = carve(base, &used, w->by_qp_mask + 1, sizeof(struct conn *));
	w->by_link = carve(base, &used, 2 * conns, sizeof(struct conn *));
	w->tx_rings = carve(base, &used, conns * (w->tx_ring_mask + 1), sizeof(struct rte_mbuf *));
	w->op_memory = carve(base, &used, conns + w->limits.op_budget, sizeof(struct op));
	frames_at = used;
	w->frames = carve(base, &used, conns, sizeof(struct conn_frames));
	w->send_rings = carve(base, &used, rings * rte_align32pow2(w->limits.send_queue),
			      sizeof(struct send_slot));
	w->frame_bytes = used - frames_at;
	w->free_rings = carve(base, &used, rings, sizeof(struct send_slot *));
	stock->slots = carve(base, &used, stock->slot_mask + 1, sizeof(struct recv_slot));
	stock->free_slots = carve(base, &used, stock->slot_count, sizeof(uint32_t));
	stock->spares = carve(base, &used, limits_spares(&w->limits) + POLL_BATCH,
			      sizeof(struct rte_mbuf *));
	return used;
}

static void
init_lists(struct rdmsg_worker *w)
{
	struct list *const lists[] = {
		&w->rx_ready,	       &w->tx_ready,   &w->credits_due, &w->grant_queue,
		&w->short_grant_queue, &w->eventful,   &w->timers_due,	&w->slow,
		&w->retired,	       &w->free_conns, &w->listeners,
	};

	for (size_t i = 0; i < RTE_DIM(lists); i++)
		list_init(lists[i]);
	for (size_t i = 0; i < TIMER_SLOTS; i++)
		list_init(&w->timers[i]);
	for (struct conn *c = w->conns; c < w->conns + w->limits.max_conns; c++) {
		c->handle = HANDLE_NONE;
		list_append(&w->free_conns, &c->step_link);
	}
	for (uint32_t i = w->limits.max_conns + w->limits.op_budget; i-- > 0;) {
		w->op_memory[i].next = w->free_ops;
		w->free_ops = &w->op_memory[i];
	}
	for (size_t i = limits_send_rings(&w->limits); i-- > 0;)
		w->free_rings[w->free_ring_count++] =
			&w->send_rings[i * rte_align32pow2(w->limits.send_queue)];
	for (uint32_t i = w->stock.slot_count; i-- > 0;) {
		w->stock.slots[i].wr_id = WR_KIND_RECV << WR_KIND_SHIFT | i;
		w->stock.free_slots[w->stock.free_count++] = i;
	}
}

static struct rdmsg_worker *
worker_alloc(struct rdmsg *engine, const struct rdmsg_worker_conf *conf,
	     const struct limits *limits)
{
	size_t size = lay_out(&(struct rdmsg_worker){.limits = *limits}, NULL);
	struct rdmsg_worker *w = rte_zmalloc_socket("rdmsg_worker", size, RTE_CACHE_LINE_SIZE,
						    conf->rx_pool->socket_id);

	if (w == NULL) {
		rdmsg_error_set(
			ENOMEM,
			"EAL has no %zu KiB left for a worker: reserve more hugepages (or raise -m "
			"with --no-huge), or lower max_conns.",
			size / 1024);
		return NULL;
	}
	w->limits = *limits;
	lay_out(w, (char *)w);
	init_lists(w);
	w->engine = engine;
	w->ops = engine->dev->ops;
	w->queues = engine->dev->queues;
	w->post_small = w->queues->post_small != NULL ? w->queues->post_small : rdmsg_post_small;
	w->id = conf->id;
	w->free_count = limits->max_conns;
	w->max_sge = RTE_MIN(engine->dev->caps.max_sge, (uint32_t)RDMSG_DEV_MAX_SGE);
	w->max_inline = engine->dev->caps.max_inline;
	if (w->max_sge > 1 && w->max_inline > sizeof(struct wire_header) && !limits->copy_always)
		w->longest_bypass = w->max_inline - sizeof(struct wire_header);
	w->stock.pool = conf->rx_pool;
	w->stock.rearm = recv_stock_rearm(w->stock.pool);
	w->tx_pool = conf->tx_pool;
	w->rx_budget_free = limits->rx_budget;
	w->grant_budget_free = limits_grant_budget(limits);
	w->grant_reserve_free = limits_grant_reserve(limits);
	w->stock.unpack_lacks = limits_unpack_reserve(limits);
	/* So that a handle of an earlier worker with this id is stale here. */
	w->generation = engine_random(engine);
	w->tick_ns = engine_now_ns(engine);
	return w;
}

static int
hold_pool(struct rdmsg_worker *w, struct rte_mempool *pool)
{
	int rc = pool_hold(w->engine, pool);

	w->pools_held += rc == 0;
	return rc;
}

static int
register_memory(struct rdmsg_worker *w)
{
	struct region_table *table = &w->engine->regions;
	int rc = hold_pool(w, w->stock.pool);

	if (rc < 0)
		return rc;
	w->stock.has_one_key = pool_has_one_key(w->engine, w->stock.pool, &w->stock.lkey);
	rc = hold_pool(w, w->tx_pool);
	if (rc == 0 && table->dev->caps.needs_lkey)
		rc = region_add(table, REGION_ENGINE, w->frames, w->frame_bytes, 0, NULL,
				&w->slot_region);
	if (w->slot_region != NULL)
		w->slot_lkey = w->slot_region->lkey;
	return rc < 0 ? rc : region_index_init(&w->regions, table);
}

static int
worker_start(struct rdmsg_worker *w)
{
	const struct limits *limits = &w->limits;
	struct rdmsg_lane_conf conf = {
		.tag = (uint64_t)w->id << TAG_WORKER_SHIFT,
		.socket_id = w->stock.pool->socket_id,
		.max_qps = limits->max_conns,
		.send_cq_depth = limits_sends(limits),
		.recv_cq_depth = limits_receives(limits),
		.srq_depth = limits->srq ? limits_receives(limits) : 0,
	};
	struct rdmsg_lane *lane;
	int rc = register_memory(w);

	if (rc == 0)
		rc = control_attach(w->engine->control, w->id, limits->max_conns, &w->mailbox);
	w->attached = rc == 0;
	if (rc == 0)
		rc = w->queues->lane_create(w->engine->dev, &conf, &lane);
	if (rc != 0)
		return rc;
	w->lane = lane;
	lane->now_ns = w->tick_ns;
	/* The first poll posts them, so that they come from the owner's cache and not this lcore's.
	 */
	if (limits->srq)
		w->stock.srq.promised = limits->control_buffers;
	return 0;
}

struct rdmsg_worker *
rdmsg_worker_create(struct rdmsg *engine, const struct rdmsg_worker_conf *theirs)
{
	struct rdmsg_worker_conf conf;
	struct rdmsg_worker *w;
	struct limits limits;
	uint32_t claimed;
	int rc;

	if (SIZED_IMPORT(rdmsg_worker_conf, &conf, theirs) < 0)
		return NULL;
	if (conf.rx_pool == NULL) {
		rdmsg_error_set(EINVAL, "A worker has no receive pool: set rx_pool to one that "
					"rdmsg_mbufs_needed() sized.");
		return NULL;
	}
	if (conf.tx_pool == NULL)
		conf.tx_pool = conf.rx_pool;
	if (pool_check(conf.rx_pool) < 0 || pool_check(conf.tx_pool) < 0 ||
	    survey_workers(engine, &conf, &claimed) < 0 ||
	    plan_worker(engine, &conf, claimed, &limits) < 0)
		return NULL;
	w = worker_alloc(engine, &conf, &limits);
	if (w == NULL)
		return NULL;
	rc = worker_start(w);
	if (rc < 0) {
		rdmsg_worker_destroy(w);
		rte_errno = -rc;
		return NULL;
	}
	list_append(&engine->workers, &w->engine_link);
	registry_add_worker(w);
	return w;
}

/* The device has let go of everything, or is closed. */
void
worker_free(struct rdmsg_worker *w)
{
	for (struct conn *c = w->conns; c < w->conns + w->limits.max_conns; c++) {
		if (c->quarantined) {
			sq_retire(w, c, c->sq.head);
			tx_release(w, c, c->tx.head);
		}
	}
	recv_stock_free(w);
	tx_publish(w);
	list_remove(&w->engine_link);
	region_index_free(&w->regions);
	rte_free(w);
}

/* No CQ is polled again, so no QP need wait for its completions. */
static bool
destroy_conns(struct rdmsg_worker *w)
{
	bool clean = true;

	for (struct conn *c = w->conns; c < w->conns + w->limits.max_conns; c++) {
		if (c->state != CONN_FREE)
			teardown_at_once(w, c);
		clean &= !c->quarantined;
	}
	return clean;
}

void
rdmsg_worker_destroy(struct rdmsg_worker *w)
{
	struct rdmsg *engine;
	bool clean;

	if (w == NULL)
		return;
	engine = w->engine;
	registry_remove_worker(w);
	clean = destroy_conns(w);
	if (w->attached)
		control_detach(engine->control, w->id);
	sleeper_free(w->sleeper);
	for (struct list *at = w->listeners.next, *next; at != &w->listeners; at = next) {
		next = at->next;
		free(LIST_MEMBER(at, struct rdmsg_listener, link));
	}
	if (w->lane != NULL && w->queues->lane_destroy(w->lane) < 0)
		clean = false;
	if (w->slot_region != NULL && region_remove(w->slot_region) < 0)
		clean = false;
	if (w->pools_held > 0)
		pool_drop(engine, w->stock.pool);
	if (w->pools_held > 1)
		pool_drop(engine, w->tx_pool);
	if (clean) {
		worker_free(w);
		return;
	}
	MSG_LOG(ERR,
		"Worker %u: The device did not let go of its queues, so their mbufs are kept "
		"until the engine is closed: see the kernel's log.",
		w->id);
	tx_publish(w);
	list_remove(&w->engine_link);
	list_append(&engine->quarantine, &w->engine_link);
}

void
worker_fail(struct rdmsg_worker *w, enum rdmsg_reason reason)
{
	if (w->failure != 0)
		return;
	__atomic_store_n(&w->failure, reason, __ATOMIC_RELAXED); /* telemetry reads it */
	w->failure_due = true;
	mailbox_publish_room(w);
	MSG_LOG(ERR, "Worker %u has failed, and its connections close. %s", w->id,
		rdmsg_reason_text(reason));
	for (struct conn *c = w->conns; c < w->conns + w->limits.max_conns; c++) {
		if (c->state != CONN_FREE)
			conn_end(w, c, reason, 0);
		if (c->state == CONN_DRAINING)
			teardown_visit(w, c);
	}
}

int
worker_check_alive(const struct rdmsg_worker *w)
{
	if (w->failure != 0)
		return rdmsg_fail(ENODEV,
				  "The worker has failed (%s): destroy it, and create another.",
				  rdmsg_reason_name(w->failure));
	return 0;
}

void
rdmsg_worker_detach(struct rdmsg_worker *w)
{
	tx_publish(w);
	w->owned = false;
}

uint16_t
rdmsg_worker_id(const struct rdmsg_worker *w)
{
	return w->id;
}
