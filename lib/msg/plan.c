/* SPDX-License-Identifier: BSD-3-Clause */
/* Sizes pools for a configuration, and fits a configuration to its pools and device. */
#include <inttypes.h>
#include <limits.h>

#include "msg/plan.h"
#include "msg/sized.h"
#include "msg/wire.h"

#define CONTROL_BUFFERS_PER_SRQ 64
#define MAX_RECEIVES (1u << 24) /* what a wr_id can name */
/* A QP's own receives cannot be taken back, so its window never shrinks and must stay modest. */
#define MAX_WINDOW_WITHOUT_SRQ 64
/* A lower limit on messages would lose packets, where small windows only slow them. */
#define LONGEST_PACKET (128 * 1024)

static uint32_t
cache_holds(uint32_t cache_size)
{
	return cache_size + cache_size / 2;
}

/* One for each data send that can be outstanding. */
static uint64_t
tx_buffers(const struct limits *limits)
{
	return (uint64_t)limits->send_budget + limits->max_conns;
}

static uint64_t
copy_mbufs(const struct limits *limits)
{
	return limits->copy_always ? 2 * (uint64_t)limits->max_fragments + tx_buffers(limits) : 0;
}

static uint64_t
pool_need(const struct limits *limits, bool with_tx)
{
	uint64_t rx = (uint64_t)limits_receives(limits) + limits_spares(limits);

	return with_tx ? rx + tx_buffers(limits) + copy_mbufs(limits) : rx;
}

static uint32_t
less_an_eighth(uint32_t value)
{
	return value - (value + 7) / 8;
}

/* Takes a step off the largest part that can still shrink. */
static bool
shrink(struct limits *limits, bool large_messages, bool sends)
{
	uint32_t floors = (limits->min_window - 1) * limits->max_conns;
	uint32_t grants = large_messages ? 2 * (limits->max_fragments - 1) : 0;
	uint32_t send_budget = sends ? limits->send_budget : 0;
	uint32_t largest = RTE_MAX(floors, send_budget);

	largest = RTE_MAX(largest, limits->rx_budget);
	if (largest > 0 &&
	    (uint64_t)less_an_eighth(limits->max_fragments) * limits->rx_buffer_size <
		    LONGEST_PACKET)
		grants = 0;
	largest = RTE_MAX(largest, grants);
	if (largest == 0)
		return false;
	if (largest == grants)
		limits->max_fragments = less_an_eighth(limits->max_fragments);
	else if (largest == limits->rx_budget)
		limits->rx_budget = less_an_eighth(limits->rx_budget);
	else if (largest == send_budget)
		limits->send_budget = less_an_eighth(limits->send_budget);
	else
		limits->min_window--;
	return true;
}

static int
fit_device(const struct rdmsg_dev *dev, struct limits *limits)
{
	const struct rdmsg_dev_caps *caps = &dev->caps;
	uint32_t receives = limits->srq ? RTE_MIN(caps->max_cqe, caps->max_srq_wr) : caps->max_cqe;
	uint32_t reserved = limits_sends(limits) - limits->send_budget;

	receives = RTE_MIN(receives, MAX_RECEIVES);
	limits->send_queue = RTE_MIN(limits->send_queue, caps->max_qp_wr);
	if (!limits->srq) {
		limits->window = RTE_MIN(limits->window, (uint32_t)MAX_WINDOW_WITHOUT_SRQ);
		limits->window = RTE_MIN(limits->window, caps->max_qp_wr - CONTROL_BUFFERS_PER_QP);
		limits->min_window = RTE_MIN(limits->min_window, limits->window);
	}
	while (limits_receives(limits) > receives && shrink(limits, false, false))
		continue;
	if (limits->max_conns > caps->max_qps || reserved > caps->max_cqe ||
	    limits_receives(limits) > receives || caps->max_qp_wr <= CONTROL_BUFFERS_PER_QP)
		return rdmsg_fail(
			ERANGE,
			"Device %s has %u QPs and queues of %u entries, too few for %u "
			"connections on one worker: lower max_conns, and use more workers.",
			dev->name, caps->max_qps, receives, limits->max_conns);
	limits->send_budget = RTE_MIN(limits->send_budget, caps->max_cqe - reserved);
	return 0;
}

static int
plan_from_options(const struct rdmsg *engine, uint32_t rx_room, uint32_t tx_room,
		  struct limits *limits)
{
	const struct options *options = &engine->options;
	uint32_t conns = options->max_conns;
	uint32_t control = conns * CONTROL_BUFFERS_PER_QP;
	bool srq = options->srq && engine->dev->caps.max_srq_wr > 0;
	uint32_t data_room = RTE_MIN(rx_room, tx_room);
	uint32_t rx_buffer_size = rx_room - RTE_PKTMBUF_HEADROOM;

	if (data_room < RTE_PKTMBUF_HEADROOM + WIRE_MIN_BUFFER || data_room > UINT16_MAX)
		return rdmsg_fail(EINVAL,
				  "A data room of %u bytes will not do: give the pool %u to %u.",
				  data_room, RTE_PKTMBUF_HEADROOM + WIRE_MIN_BUFFER, UINT16_MAX);
	*limits = (struct limits){
		.max_conns = conns,
		.buffer_size = data_room - RTE_PKTMBUF_HEADROOM,
		.rx_buffer_size = rx_buffer_size,
		.max_fragments = RTE_MIN((options->max_message - 1) / rx_buffer_size + 1,
					 (uint64_t)RTE_MBUF_MAX_NB_SEGS),
		.window = options->window,
		.min_window = options->min_window,
		.rx_budget = RTE_MIN(options->rx_budget,
				     conns * (options->window - options->min_window)),
		.control_buffers =
			srq ? RTE_MIN(control, (uint32_t)CONTROL_BUFFERS_PER_SRQ) : control,
		.send_queue = options->send_queue,
		/* A connection gets at most half of what is free, so twice is enough for all. */
		.send_budget = RTE_MIN(options->send_budget, 2 * options->send_queue * conns),
		.op_budget = options->op_budget,
		.tx_cap = options->tx_cap,
		.coalesce = options->coalesce,
		.copy_always = options->copy == COPY_ALWAYS,
		.srq = srq,
	};
	return fit_device(engine->dev, limits);
}

int
rdmsg_mbufs_needed(const struct rdmsg *engine, const struct rdmsg_pool_plan *theirs)
{
	struct rdmsg_pool_plan plan;
	struct limits limits;
	uint64_t per_conn, total;
	int rc;

	rc = SIZED_IMPORT(rdmsg_pool_plan, &plan, theirs);
	if (rc != 0)
		return rc;
	if (plan.data_room == 0)
		plan.data_room = RTE_MBUF_DEFAULT_BUF_SIZE;
	rc = plan_from_options(engine, plan.data_room, plan.data_room, &limits);
	if (rc != 0)
		return rc;
	if (plan.cache_size > RTE_MEMPOOL_CACHE_MAX_SIZE)
		return rdmsg_fail(EINVAL, "A cache of %u mbufs is too large: DPDK allows up to %u.",
				  plan.cache_size, RTE_MEMPOOL_CACHE_MAX_SIZE);
	/* One message is always admitted, however long. */
	per_conn = limits.max_fragments;
	if (plan.max_message != 0)
		per_conn = RTE_MIN(per_conn,
				   (uint64_t)(plan.max_message - 1) / limits.buffer_size + 1);
	per_conn = RTE_MAX(per_conn, (uint64_t)limits.tx_cap);
	total = plan.workers * pool_need(&limits, true) +
		plan.tx_workers * (tx_buffers(&limits) + copy_mbufs(&limits)) +
		plan.tx_conns * per_conn + plan.held +
		(uint64_t)cache_holds(plan.cache_size) *
			(plan.lcores ? plan.lcores : rte_lcore_count());
	if (total > INT_MAX)
		return rdmsg_fail(ERANGE,
				  "The plan needs %" PRIu64
				  " mbufs, more than a pool can have: use "
				  "several pools, or lower max_conns and tx_cap.",
				  total);
	return (int)total;
}

/* What is left of a pool beside one lcore's cache. */
static uint32_t
pool_usable(const struct rte_mempool *pool)
{
	return pool->size - RTE_MIN(pool->size, cache_holds(pool->cache_size));
}

static int
fit_rx_pool(const struct rdmsg_worker_conf *conf, uint32_t claimed, struct limits *limits)
{
	bool with_tx = conf->tx_pool == conf->rx_pool;
	uint64_t wanted = pool_need(limits, with_tx);
	uint32_t usable = pool_usable(conf->rx_pool);
	uint32_t available = usable - RTE_MIN(usable, claimed);
	uint32_t target;

	if (conf->rx_mbufs != 0)
		available = RTE_MIN((uint64_t)available, conf->rx_mbufs);
	/* A pool that was not sized for this must leave the application something. */
	target = wanted <= available ? available : less_an_eighth(available);
	while (pool_need(limits, with_tx) > target && shrink(limits, true, with_tx))
		continue;
	if (pool_need(limits, with_tx) > available)
		return rdmsg_fail(
			ENOBUFS,
			"Pool '%s' has %u mbufs for this worker, which needs at least %" PRIu64
			" and would use %" PRIu64 ": size it with rdmsg_mbufs_needed(), or "
			"lower max_conns.",
			conf->rx_pool->name, available, pool_need(limits, with_tx), wanted);
	limits->rx_pool_claim = pool_need(limits, with_tx);
	return 0;
}

int
plan_worker(const struct rdmsg *engine, const struct rdmsg_worker_conf *conf, uint32_t claimed,
	    struct limits *limits)
{
	uint32_t tx_usable = pool_usable(conf->tx_pool);
	int rc = plan_from_options(engine, rte_pktmbuf_data_room_size(conf->rx_pool),
				   rte_pktmbuf_data_room_size(conf->tx_pool), limits);
	uint32_t copy_mbufs_max = RTE_MIN(tx_usable / 2, (uint32_t)RTE_MBUF_MAX_NB_SEGS);

	if (rc < 0)
		return rc;
	if (limits->copy_always)
		limits->max_fragments = RTE_MIN(limits->max_fragments, copy_mbufs_max);
	if (limits->max_fragments == 0 || tx_usable == 0)
		return rdmsg_fail(ENOBUFS,
				  "Pool '%s' is too small to copy into: give it more mbufs.",
				  conf->tx_pool->name);
	rc = fit_rx_pool(conf, claimed, limits);
	if (rc < 0)
		return rc;
	/* In a pool of its own, one mbuf is kept back so that a copy can always be sent. */
	limits->copy_budget = conf->tx_pool == conf->rx_pool ? copy_mbufs(limits) : tx_usable - 1;
	limits->max_message = RTE_MIN(engine->options.max_message,
				      (uint64_t)limits->max_fragments * limits->rx_buffer_size);
	if (limits->copy_always)
		limits->max_message = RTE_MIN((uint64_t)limits->max_message,
					      (uint64_t)copy_mbufs_max * limits->buffer_size);
	if (limits->max_message < engine->options.max_message)
		MSG_LOG(INFO, "Messages are limited to %u bytes by the size of the worker's pools.",
			limits->max_message);
	return 0;
}
