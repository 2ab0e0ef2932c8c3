/* SPDX-License-Identifier: BSD-3-Clause */
/* The memory that a configuration takes, found by setting it up on a device that always opens. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <rte_errno.h>
#include <rte_ring.h>

#include "common/dev_port.h"
#include "common/eal.h"
#include "common/process.h"
#include "common/quota.h"
#include "size/measure.h"

/* For the largest worker. Only the part that is used is ever touched. */
#define HEAP_MIB 4096
#define SPEC_SIZE 2048
#define HUGEPAGE_SHIFT 21
/* The apps split a worker's mbufs into two pools, each of which two lcores touch. */
#define POOLS 2
#define CACHES (2 * POOLS)
/* For what the program itself takes of the heap, and for alignment. */
#define SPARE_BYTES APP_MIB

/* Texts name devices and files, which must be left alone. Neither they nor times size anything. */
static void
append_sizing_options(const struct rdmsg_spec_part *part, char text[SPEC_SIZE])
{
	for (unsigned int i = 0; i < part->table->count; i++) {
		const struct rdmsg_option *row = &part->table->rows[i];
		struct rdmsg_option alone = *row;
		char value[RDMSG_OPTION_TEXT_SIZE];
		size_t used = strlen(text);
		uint64_t usual;

		if (row->type == RDMSG_OPTION_TEXT || row->type == RDMSG_OPTION_TIME)
			continue;
		alone.offset = 0;
		if (rdmsg_option_parse(&alone, row->default_value, &usual) == 0 &&
		    memcmp(&usual, (char *)part->values + row->offset, sizeof(usual)) == 0)
			continue;
		rdmsg_option_format(row, part->values, value, sizeof(value));
		snprintf(text + used, SPEC_SIZE - used, ",%s=%s", row->name, value);
	}
}

/* roce has memory of its own in EAL's heap, and runs on a null port. shm stands in for the rest. */
static void
write_stand_in(const struct rdmsg_spec *spec, bool uses_port, char text[SPEC_SIZE])
{
	snprintf(text, SPEC_SIZE, "%s", uses_port ? "roce,ip=198.18.0.1/24" : "shm");
	for (unsigned int i = 0; i < spec->count; i++)
		if (spec->parts[i].driver == NULL || (i == 0 && uses_port))
			append_sizing_options(&spec->parts[i], text);
}

/* EAL lets no mbuf straddle two pages, so on small ones much of each page can be left empty. */
static uint64_t
mbuf_bytes(const struct rte_mempool *pool, unsigned int page_shift)
{
	size_t smallest_chunk, alignment;

	return rte_mempool_op_calc_mem_size_default(pool, pool->size, page_shift, &smallest_chunk,
						    &alignment);
}

/* `pool` is empty, and has taken header_bytes of the heap. */
static int
measure_worker(struct rdmsg *engine, struct rte_mempool *pool, uint64_t header_bytes,
	       uint64_t workers, struct footprint *footprint)
{
	const struct rdmsg_worker_conf conf = {.size = sizeof(conf), .rx_pool = pool};
	uint64_t heap_before = app_eal_heap_in_use(), shared, own;
	uint64_t ring_bytes =
		rte_align64pow2(pool->size + 1) * sizeof(void *) + sizeof(struct rte_ring);
	uint64_t pool_bytes = mbuf_bytes(pool, HUGEPAGE_SHIFT);
	uint64_t on_small_pages = RTE_MAX(mbuf_bytes(pool, rte_bsf32(getpagesize())), pool_bytes);
	struct rdmsg_worker *worker = rdmsg_worker_create(engine, &conf);

	if (worker == NULL)
		return app_fail_library(rte_errno);
	shared = heap_before - header_bytes + SPARE_BYTES;
	own = app_eal_heap_in_use() - heap_before + POOLS * (header_bytes + ring_bytes);
	*footprint = (struct footprint){
		.mbufs = workers * pool->size,
		.pool_bytes = workers * pool_bytes,
		.heap_bytes = RTE_ALIGN_CEIL(shared + workers * (own + on_small_pages), APP_MIB),
		.hugepage_bytes = shared + workers * (own + pool_bytes),
	};
	rdmsg_worker_destroy(worker);
	return 0;
}

/* A worker takes no mbuf before its first poll, so the pool stays empty and costs nothing. */
static int
measure_engine(struct rdmsg *engine, const struct usage *usage, struct footprint *footprint)
{
	struct rte_pktmbuf_pool_private layout = {.mbuf_data_room_size = usage->data_room};
	const struct rdmsg_pool_plan plan = {
		.size = sizeof(plan),
		.workers = 1,
		.tx_conns = usage->senders,
		.held = usage->held,
		.data_room = usage->data_room,
		.cache_size = usage->cache,
		.lcores = CACHES,
	};
	int count = rdmsg_mbufs_needed(engine, &plan), rc;
	uint64_t heap_before = app_eal_heap_in_use();
	struct rte_mempool *pool;

	if (count < 0)
		return app_fail_library(-count);
	pool = rte_mempool_create_empty("size", count, sizeof(struct rte_mbuf) + plan.data_room,
					plan.cache_size, sizeof(layout), SOCKET_ID_ANY, 0);
	if (pool == NULL)
		return rdmsg_fail(rte_errno, "A pool cannot have %d mbufs (%s): ask for fewer.",
				  count, rte_strerror(rte_errno));
	rte_pktmbuf_pool_init(pool, &layout);
	rc = measure_worker(engine, pool, app_eal_heap_in_use() - heap_before, usage->workers,
			    footprint);
	rte_mempool_free(pool);
	return rc;
}

static int
open_and_measure(const char *spec, const struct usage *usage, struct footprint *footprint)
{
	struct rdmsg *engine = rdmsg_open(spec);
	int rc;

	if (engine == NULL)
		return app_fail_library(rte_errno);
	rc = measure_engine(engine, usage, footprint);
	rdmsg_close(engine);
	return rc;
}

int
measure(const struct app_args *args, const struct rdmsg_spec *spec, const struct usage *usage,
	struct footprint *footprint)
{
	const struct app_eal_needs needs = {.heap_mib = HEAP_MIB, .max_lcores = 1};
	char text[SPEC_SIZE];
	const struct app_args stand_in = {
		.program = args->program,
		.dev = text,
		.uses_port = args->uses_port,
	};
	int rc;

	write_stand_in(spec, args->uses_port, text);
	rc = app_eal_start(&stand_in, &needs);
	if (rc < 0)
		return rc;
	rc = app_dev_port_open(&stand_in, usage->workers, usage->workers);
	if (rc == 0)
		rc = open_and_measure(text, usage, footprint);
	app_dev_port_close();
	app_eal_stop();
	return rc;
}
