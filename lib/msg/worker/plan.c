/* SPDX-License-Identifier: BSD-3-Clause */
/* Sizes pools for a configuration, and fits a configuration to its pools and device. */
#include <inttypes.h>
#include <limits.h>

#include "msg/core/sized.h"
#include "msg/data/data.h"
#include "msg/watch/view.h"
#include "msg/worker/worker.h"
#include "secure/secure.h"

#define MAX_PATHS (1u << 18)

/* What a worker is planned for. There are no devs when only a device string is sized. */
struct subject {
	const struct options *options;
	unsigned int count;
	const struct path_ops *transports[RDMSG_MAX_DEVICES];
	const struct rdmsg_dev *devs[RDMSG_MAX_DEVICES];
};

static struct subject
subject_of(const struct rdmsg *engine)
{
	struct subject subject = {&engine->options, engine->device_count};

	FOR_EACH_DEVICE(d, engine) {
		subject.transports[d] = spec_transport(engine->devices[d].spec);
		subject.devs[d] = &engine->devices[d].facts;
	}
	return subject;
}

/* Each NIC has its own buffers posted. Software transports share one budget. */
static struct path_footprint
footprint_of(const struct subject *subject, const struct limits *limits)
{
	struct path_footprint sum = {0};
	uint64_t shared_mbufs = 0;

	for (unsigned int i = 0; i < subject->count; i++) {
		struct path_footprint one = subject->transports[i]->footprint(limits);

		if (subject->transports[i] == queue_transport)
			sum.rx_mbufs += one.rx_mbufs;
		else
			shared_mbufs = RTE_MAX(shared_mbufs, one.rx_mbufs);
		if (subject->transports[i] == queue_transport &&
		    options_encrypt(subject->options)) {
			struct path_footprint stream = secure_footprint(limits);

			shared_mbufs = RTE_MAX(shared_mbufs, stream.rx_mbufs);
			sum.heap_bytes += stream.heap_bytes;
		}
		sum.tx_mbufs += one.tx_mbufs;
		sum.heap_bytes += one.heap_bytes;
		sum.frame_bytes += one.frame_bytes;
		sum.queue_bytes += one.queue_bytes;
	}
	sum.rx_mbufs += shared_mbufs;
	return sum;
}

/* To the least of the NICs. A software transport only zeroes what they would need. */
static int
fit_devices(const struct subject *subject, struct limits *limits)
{
	bool has_queues = false;
	int rc = 0;

	for (unsigned int i = 0; rc == 0 && i < subject->count; i++) {
		if (subject->transports[i] == queue_transport) {
			rc = queue_transport->fit(subject->devs[i], limits);
			has_queues = true;
		}
	}
	return has_queues ? rc : subject->transports[0]->fit(subject->devs[0], limits);
}

size_t
plan_worker_memory(struct rdmsg_worker *w, const struct limits *limits, char *base)
{
	size_t conns = limits->max_conns, used = sizeof(*w);

	w->tx_ring_mask = rte_align32pow2(limits->tx_cap) - 1;
	w->conns = carve(base, &used, conns, sizeof(struct conn));
	w->views = carve(base, &used, conns, sizeof(struct conn_view));
	w->tx_rings = carve(base, &used, conns * (w->tx_ring_mask + 1), sizeof(struct rte_mbuf *));
	w->op_memory = carve(base, &used, op_record_count(limits), sizeof(struct op));
	return used;
}

static uint32_t
cache_holds(uint32_t cache_size)
{
	return cache_size + cache_size / 2;
}

/* With copy=always: two longest messages, and something for every connection beside them. */
static uint64_t
copy_mbufs(const struct limits *limits)
{
	return limits->copy_always ? 2 * (uint64_t)limits->max_fragments + limits->max_conns +
					     limits->send_budget
				   : 0;
}

static uint64_t
tx_need(const struct subject *subject, const struct limits *limits)
{
	return footprint_of(subject, limits).tx_mbufs + copy_mbufs(limits);
}

static uint64_t
pool_need(const struct subject *subject, const struct limits *limits, bool with_tx)
{
	return footprint_of(subject, limits).rx_mbufs + limits_large_mbufs(limits) +
	       (with_tx ? tx_need(subject, limits) : 0);
}

static int
plan_from_options(const struct subject *subject, uint32_t rx_room, uint32_t tx_room,
		  struct limits *limits)
{
	const struct options *options = subject->options;
	uint32_t conns = options->max_conns + (subject->count > 1 ? PROBE_SLOTS : 0);
	uint32_t data_room = RTE_MIN(rx_room, tx_room);
	uint32_t rx_buffer_size = rx_room - RTE_PKTMBUF_HEADROOM;

	if (conns > MAX_PATHS)
		return rdmsg_fail(ERANGE,
				  "With several devices, max_conns is at most %u: lower it.",
				  MAX_PATHS - PROBE_SLOTS);
	if (data_room < RTE_PKTMBUF_HEADROOM + WIRE_MIN_BUFFER || data_room > UINT16_MAX)
		return rdmsg_fail(EINVAL,
				  "A data room of %u bytes will not do: give the pool %u to %u.",
				  data_room, RTE_PKTMBUF_HEADROOM + WIRE_MIN_BUFFER, UINT16_MAX);
	*limits = (struct limits){
		.max_conns = conns,
		.buffer_size = data_room - RTE_PKTMBUF_HEADROOM,
		.rx_buffer_size = rx_buffer_size,
		.max_fragments = RTE_MIN(pieces_of(options->max_message, rx_buffer_size),
					 (uint32_t)RTE_MBUF_MAX_NB_SEGS),
		.window = options->window,
		.min_window = options->min_window,
		.rx_budget = RTE_MIN(options->rx_budget,
				     conns * (options->window - options->min_window)),
		.send_queue = options->send_queue,
		.send_budget = options->send_budget,
		.op_budget = options->op_budget,
		.tx_cap = options->tx_cap,
		.coalesce = options->coalesce,
		.copy_always = options->copy == COPY_ALWAYS,
		.drain_timeout_ns = options->drain_timeout_ns,
		.srq = options->srq,
	};
	return fit_devices(subject, limits);
}

/* One message is always admitted, however long. Few are that long, unless the plan says so. */
static uint64_t
senders_need(const struct rdmsg_pool_plan *plan, uint64_t longest, uint64_t tx_cap)
{
	uint64_t long_senders =
		plan->max_message != 0 ? plan->tx_conns
				       : RTE_MIN(plan->tx_conns, 1 + (uint64_t)plan->stalled_conns);

	return plan->tx_conns * tx_cap + long_senders * (longest - RTE_MIN(longest, tx_cap));
}

static int
plan_pool(const struct subject *subject, const struct rdmsg_pool_plan *theirs,
	  struct limits *limits, struct planned_pool *planned)
{
	struct rdmsg_pool_plan plan;
	uint64_t longest, stalled, total;
	int rc = SIZED_IMPORT(rdmsg_pool_plan, &plan, theirs);

	if (rc != 0)
		return rc;
	if (plan.data_room == 0)
		plan.data_room = RTE_MBUF_DEFAULT_BUF_SIZE;
	rc = plan_from_options(subject, plan.data_room, plan.data_room, limits);
	if (rc != 0)
		return rc;
	if (plan.cache_size > RTE_MEMPOOL_CACHE_MAX_SIZE)
		return rdmsg_fail(EINVAL, "A cache of %u mbufs is too large: DPDK allows up to %u.",
				  plan.cache_size, RTE_MEMPOOL_CACHE_MAX_SIZE);
	longest = limits->max_fragments;
	if (plan.max_message != 0)
		longest = RTE_MIN(longest,
				  (uint64_t)pieces_of(plan.max_message, limits->buffer_size));
	stalled = plan.stalled_conns * (longest + limits->window);
	total = plan.workers * pool_need(subject, limits, true) +
		plan.tx_workers * tx_need(subject, limits) +
		senders_need(&plan, longest, limits->tx_cap) + stalled + plan.held +
		(uint64_t)cache_holds(plan.cache_size) *
			(plan.lcores ? plan.lcores : rte_lcore_count());
	if (total > INT_MAX)
		return rdmsg_fail(ERANGE,
				  "The plan needs %" PRIu64
				  " mbufs, more than a pool can have: use "
				  "several pools, or lower max_conns and tx_cap.",
				  total);
	if (plan.workers > 0)
		*planned = (struct planned_pool){total, limits_large_mbufs(limits) +
								stalled / plan.workers};
	return (int)total;
}

int
rdmsg_mbufs_needed(const struct rdmsg *engine, const struct rdmsg_pool_plan *plan)
{
	struct subject subject = subject_of(engine);
	struct planned_pool planned = {0};
	struct limits limits;
	int rc = plan_pool(&subject, plan, &limits, &planned);

	/* Nothing else tells a worker what the application keeps of its pool. */
	if (planned.mbufs != 0)
		__atomic_store((struct planned_pool *)&engine->planned, &planned, __ATOMIC_RELAXED);
	return rc;
}

int
rdmsg_spec_footprint(const char *text, const struct rdmsg_pool_plan *plan,
		     struct rdmsg_footprint *theirs)
{
	struct rdmsg_footprint footprint;
	struct options options;
	struct subject subject = {&options};
	struct path_footprint group;
	struct rdmsg_spec_list typed, specs;
	struct limits limits = {0};
	int rc = options_parse(&typed, &options, text);

	if (rc != 0)
		return rc;
	rc = rdmsg_spec_list_expand(&specs, &typed);
	rdmsg_spec_list_free(&typed);
	for (; subject.count < specs.count; subject.count++)
		subject.transports[subject.count] = spec_transport(&specs.specs[subject.count]);
	rdmsg_spec_list_free(&specs);
	if (rc == 0)
		rc = plan_pool(&subject, plan, &limits, &(struct planned_pool){0});
	if (rc < 0)
		return rc;
	group = footprint_of(&subject, &limits);
	footprint = (struct rdmsg_footprint){
		.mbufs = rc,
		.worker_bytes = plan_worker_memory(&(struct rdmsg_worker){0}, &limits, NULL) +
				group.heap_bytes,
		.frame_bytes = group.frame_bytes,
		.queue_bytes = group.queue_bytes,
	};
	SIZED_EXPORT(rdmsg_footprint, theirs, &footprint);
	return 0;
}

/* What is left of a pool beside one lcore's cache. */
static uint32_t
pool_usable(const struct rte_mempool *pool)
{
	return pool->size - RTE_MIN(pool->size, cache_holds(pool->cache_size));
}

static int
fit_rx_pool(const struct subject *subject, const struct rdmsg_worker_conf *conf, uint32_t claimed,
	    struct limits *limits)
{
	bool with_tx = conf->tx_pool == conf->rx_pool;
	uint64_t wanted = pool_need(subject, limits, with_tx);
	uint32_t usable = pool_usable(conf->rx_pool), fragments = limits->max_fragments;
	uint32_t available = usable - RTE_MIN(usable, claimed);
	uint32_t target;

	if (conf->rx_mbufs != 0)
		available = RTE_MIN((uint64_t)available, conf->rx_mbufs);
	/* A pool that was not sized for this must leave the application something. */
	target = wanted <= available ? available : available - (available + 7) / 8;
	while (pool_need(subject, limits, with_tx) > target &&
	       limits_shrink(limits, LIMITS_MESSAGES | (with_tx ? LIMITS_SENDS : 0)))
		continue;
	limits->rx_pool_claim = pool_need(subject, limits, with_tx);
	if (limits->rx_pool_claim > available)
		return rdmsg_fail(ENOBUFS,
				  "Pool '%s' has %u mbufs for this worker, which needs at least %u "
				  "and would use %" PRIu64
				  ": size it with rdmsg_mbufs_needed(), or lower max_conns.",
				  conf->rx_pool->name, available, limits->rx_pool_claim, wanted);
	if (limits->max_fragments < fragments)
		MSG_LOG(WARNING,
			"Pool '%s' has %u mbufs for worker %u, so messages are limited to %u "
			"bytes: give it %" PRIu64 " mbufs, or lower max_message.",
			conf->rx_pool->name, available, conf->id,
			limits->max_fragments * limits->rx_buffer_size,
			conf->rx_pool->size - available + wanted);
	return 0;
}

/* What the pool has beyond its plan is room too, and so is all of one that was not planned. */
static uint32_t
room_for_moving(const struct rdmsg *engine, const struct rte_mempool *pool,
		const struct limits *limits)
{
	struct planned_pool planned;

	__atomic_load(&engine->planned, &planned, __ATOMIC_RELAXED);
	if (planned.mbufs == 0 || pool->size < planned.mbufs)
		return pool->size;
	return RTE_MAX(planned.large_mbufs + pool->size - planned.mbufs,
		       limits_large_mbufs(limits));
}

int
plan_worker(const struct rdmsg *engine, const struct rdmsg_worker_conf *conf, uint32_t claimed,
	    struct limits *limits)
{
	struct subject subject = subject_of(engine);
	uint32_t tx_usable = pool_usable(conf->tx_pool);
	uint64_t longest = engine->options.max_message, chained, copied;
	int rc = plan_from_options(&subject, rte_pktmbuf_data_room_size(conf->rx_pool),
				   rte_pktmbuf_data_room_size(conf->tx_pool), limits);

	if (rc < 0)
		return rc;
	if (tx_usable <= limits->copy_always)
		return rdmsg_fail(ENOBUFS,
				  "Pool '%s' is too small to copy into: give it more mbufs.",
				  conf->tx_pool->name);
	chained = (uint64_t)RTE_MBUF_MAX_NB_SEGS *
		  (limits->copy_always ? limits->buffer_size : limits->rx_buffer_size);
	if (longest > chained)
		MSG_LOG(WARNING,
			"Worker %u: A chain of these mbufs holds only %" PRIu64
			" bytes, so messages are limited to that: use larger mbufs, or lower "
			"max_message.",
			conf->id, chained);
	longest = RTE_MIN(longest, chained);
	copied = (uint64_t)(tx_usable / 2) * limits->buffer_size;
	if (limits->copy_always && longest > copied) {
		MSG_LOG(WARNING,
			"Pool '%s' has %u mbufs to copy into, so messages are limited to %" PRIu64
			" bytes: give it %u mbufs, or lower max_message.",
			conf->tx_pool->name, tx_usable, copied,
			conf->tx_pool->size - tx_usable +
				2 * pieces_of(longest, limits->buffer_size));
		longest = copied;
	}
	limits->max_fragments = pieces_of(longest, limits->rx_buffer_size);
	rc = fit_rx_pool(&subject, conf, claimed, limits);
	if (rc < 0)
		return rc;
	limits->moving_mbufs = room_for_moving(engine, conf->rx_pool, limits);
	/* In a pool of its own, one mbuf is kept back so that a copy can always be sent. */
	limits->copy_budget = conf->tx_pool == conf->rx_pool ? copy_mbufs(limits) : tx_usable - 1;
	limits->max_message =
		RTE_MIN(longest, (uint64_t)limits->max_fragments * limits->rx_buffer_size);
	return 0;
}
