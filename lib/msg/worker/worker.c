/* SPDX-License-Identifier: BSD-3-Clause */
/* Creates and destroys a worker. The memory that its data path uses is all taken here. */
#include <rte_errno.h>
#include <rte_malloc.h>

#include "msg/close/close.h"
#include "msg/control/control.h"
#include "msg/core/sized.h"
#include "msg/data/data.h"
#include "msg/setup/setup.h"
#include "msg/watch/registry.h"
#include "msg/worker/worker.h"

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

		taken[other->ctx.id] = true;
		if (other->ctx.rx.pool == conf->rx_pool)
			*claimed += other->ctx.limits.rx_pool_claim;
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

static void
init_context(struct worker_ctx *ctx, struct rdmsg *engine, const struct rdmsg_worker_conf *conf)
{
	ctx->id = conf->id;
	ctx->now_ns = ctx->tick_ns = engine_now_ns(engine);
	/* So that a handle of an earlier worker with this id is stale here. */
	ctx->generation = engine_random(engine);
	ctx->tx_pool = conf->tx_pool;
	ctx->in_flight = &engine->tx_in_flight;
	ctx->region_table = &engine->regions;
	rx_pool_init(&ctx->rx, conf->rx_pool, &ctx->limits, conf->rx_mbufs);
	wheel_init(&ctx->wheel, ctx->now_ns);
	list_init(&ctx->readable);
	list_init(&ctx->writable);
	list_init(&ctx->changed);
	list_init(&ctx->slow);
}

static struct rdmsg_worker *
worker_alloc(struct rdmsg *engine, const struct rdmsg_worker_conf *conf,
	     const struct limits *limits)
{
	struct rdmsg_worker *w = worker_memory(
		conf->rx_pool, plan_worker_memory(&(struct rdmsg_worker){0}, limits, NULL));

	if (w == NULL)
		return NULL;
	plan_worker_memory(w, limits, (char *)w);
	w->engine = engine;
	w->ctx.limits = *limits;
	init_context(&w->ctx, engine, conf);
	list_init(&w->eventful);
	list_init(&w->listeners);
	list_init(&w->closed_listeners);
	conn_init_slots(w);
	op_init_records(w);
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
prepare_choice(struct rdmsg_worker *w)
{
	w->choices = calloc(w->ctx.limits.max_conns, sizeof(*w->choices));
	w->health = health_table_create(w->ctx.limits.max_conns, w->engine->device_count);
	if (w->choices == NULL || w->health == NULL)
		return rdmsg_fail(ENOMEM, "There is no memory for a worker: lower max_conns.");
	return 0;
}

static int
worker_start(struct rdmsg_worker *w)
{
	struct worker_ctx *ctx = &w->ctx;
	int rc = hold_pool(w, ctx->rx.pool);

	if (rc < 0)
		return rc;
	ctx->rx_region = pool_only_region(w->engine, ctx->rx.pool);
	rc = hold_pool(w, ctx->tx_pool);
	if (rc == 0 && engine_has_choice(w->engine))
		rc = prepare_choice(w);
	if (rc == 0)
		rc = mailbox_open(w);
	return rc != 0 ? rc : groups_create(w);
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

void
worker_free(struct rdmsg_worker *w)
{
	FOR_EACH_CONN(c, w)
		tx_release_all(w, c);
	groups_free(w);
	ctx_publish(&w->ctx);
	list_remove(&w->engine_link);
	free(w->choices);
	free(w->health);
	op_free_records(w);
	rte_free(w);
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
	FOR_EACH_CONN(c, w)
		if (c->state != CONN_FREE)
			close_now(w, c);
	mailbox_close(w);
	sleeper_free(w->sleeper);
	listeners_free(&w->listeners);
	listeners_free(&w->closed_listeners);
	clean = groups_destroy(w);
	if (w->pools_held > 0)
		pool_drop(engine, w->ctx.rx.pool);
	if (w->pools_held > 1)
		pool_drop(engine, w->ctx.tx_pool);
	if (clean) {
		worker_free(w);
		return;
	}
	MSG_LOG(ERR,
		"Worker %u: The device did not let go of its queues, so their mbufs are kept "
		"until the engine is closed: see the kernel's log.",
		w->ctx.id);
	ctx_publish(&w->ctx);
	list_remove(&w->engine_link);
	list_append(&engine->quarantine, &w->engine_link);
}

void
rdmsg_worker_detach(struct rdmsg_worker *w)
{
	ctx_publish(&w->ctx);
	__atomic_store_n(&w->owner, NULL, __ATOMIC_RELEASE);
}
