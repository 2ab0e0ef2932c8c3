/* SPDX-License-Identifier: BSD-3-Clause */
/* Adds DPDK's own memory to the library's figures for a configuration. */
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

/* For the largest port. Only the part that is used is ever touched. */
#define HEAP_MIB 4096
#define SPEC_SIZE 2048
#define HUGEPAGE_SHIFT 21
/* The apps split a worker's mbufs into two pools, each of which two lcores touch. */
#define POOLS 2
#define CACHES (2 * POOLS)
/* For what the program itself takes of the heap, and for alignment. */
#define SPARE_BYTES APP_MIB

/* EAL lets no mbuf straddle two pages, so on small ones much of each page can be left empty. */
static uint64_t
mbuf_bytes(const struct rte_mempool *pool, unsigned int page_shift)
{
	size_t smallest_chunk, alignment;

	return rte_mempool_op_calc_mem_size_default(pool, pool->size, page_shift, &smallest_chunk,
						    &alignment);
}

/* What is in the heap by now is counted once. The pool stays empty, and so costs nothing. */
static int
add_up(const struct rdmsg_footprint *worker, const struct usage *usage, struct footprint *footprint)
{
	uint64_t in_use = app_eal_heap_in_use(), shared = in_use + SPARE_BYTES;
	uint64_t workers = usage->workers, ring_bytes, own, pool_bytes, on_small_pages;
	struct rte_mempool *pool = rte_mempool_create_empty(
		"size", worker->mbufs, sizeof(struct rte_mbuf) + usage->data_room, usage->cache,
		sizeof(struct rte_pktmbuf_pool_private), SOCKET_ID_ANY, 0);

	if (pool == NULL)
		return rdmsg_fail(rte_errno, "A pool cannot have %u mbufs (%s): ask for fewer.",
				  worker->mbufs, rte_strerror(rte_errno));
	ring_bytes = rte_align64pow2(pool->size + 1) * sizeof(void *) + sizeof(struct rte_ring);
	own = worker->worker_bytes + POOLS * (app_eal_heap_in_use() - in_use + ring_bytes);
	pool_bytes = mbuf_bytes(pool, HUGEPAGE_SHIFT);
	on_small_pages = RTE_MAX(mbuf_bytes(pool, rte_bsf32(getpagesize())), pool_bytes);
	*footprint = (struct footprint){
		.mbufs = workers * pool->size,
		.pool_bytes = workers * pool_bytes,
		.frame_bytes = workers * worker->frame_bytes,
		.queue_bytes = workers * worker->queue_bytes,
		.heap_bytes = RTE_ALIGN_CEIL(shared + workers * (own + on_small_pages), APP_MIB),
		.hugepage_bytes = shared + workers * (own + pool_bytes),
	};
	rte_mempool_free(pool);
	return 0;
}

/* roce's frames depend on its port, so it is opened on a null one, with the keys that size them. */
static void
write_null_port_spec(const struct app_args *args, char text[SPEC_SIZE])
{
	static const char *const keys[] = {"mtu", "queue", "queues", "workers", "rx", "frames"};
	char value[RDMSG_OPTION_TEXT_SIZE];
	int used = snprintf(text, SPEC_SIZE, "roce,ip=198.18.0.1/24");

	for (unsigned int i = 0; i < RTE_DIM(keys); i++)
		if (app_dev_key(args, keys[i], value))
			used += snprintf(text + used, SPEC_SIZE - used, ",%s=%s", keys[i], value);
}

static int
add_up_with_port(const struct app_args *on_null_port, const struct rdmsg_footprint *worker,
		 const struct usage *usage, struct footprint *footprint)
{
	int rc = app_dev_port_open(on_null_port, usage->workers, usage->workers);

	if (rc == 0) {
		struct rdmsg *engine = rdmsg_open(on_null_port->dev);

		rc = engine != NULL ? add_up(worker, usage, footprint)
				    : app_fail_library(rte_errno);
		rdmsg_close(engine);
	}
	app_dev_port_close();
	return rc;
}

/* Only rdmsg_open() reads the file, and shm opens on any host. */
static void
check_key(const struct app_args *args, struct key_check *key)
{
	struct rdmsg_option_info info = {.size = sizeof(info)};
	char spec[SPEC_SIZE];
	struct rdmsg *engine;

	for (unsigned int i = 0; rdmsg_spec_describe(args->dev, i, &info) == 0; i++)
		if (strcmp(info.name, "psk_file") == 0)
			snprintf(key->file, sizeof(key->file), "%s", info.value);
		else if (strcmp(info.name, "encrypt") == 0)
			key->encrypt = strcmp(info.value, "off") != 0;
	key->encrypt &= key->file[0] != '\0';
	if (key->file[0] == '\0')
		return;
	snprintf(spec, sizeof(spec), "shm,psk_file=%s", key->file);
	engine = rdmsg_open(spec);
	if (engine == NULL)
		snprintf(key->problem, sizeof(key->problem), "%s", rdmsg_last_error());
	rdmsg_close(engine);
}

int
measure(const struct app_args *args, const struct usage *usage, struct footprint *footprint,
	struct key_check *key)
{
	const struct app_eal_needs needs = {.heap_mib = HEAP_MIB, .max_lcores = 1};
	const struct rdmsg_pool_plan plan = {
		.size = sizeof(plan),
		.workers = 1,
		.tx_conns = usage->senders,
		.held = usage->held,
		.data_room = usage->data_room,
		.cache_size = usage->cache,
		.lcores = CACHES,
		.stalled_conns = usage->stalled,
	};
	struct rdmsg_footprint worker = {.size = sizeof(worker)};
	char text[SPEC_SIZE] = "shm";
	const struct app_args stand_in = {
		.program = args->program,
		.dev = text,
		.uses_port = args->uses_port,
	};
	int rc = rdmsg_spec_footprint(args->dev, &plan, &worker);

	if (rc < 0)
		return app_fail_library(-rc);
	if (args->uses_port)
		write_null_port_spec(args, text);
	rc = app_eal_start(&stand_in, &needs);
	if (rc < 0)
		return rc;
	rc = args->uses_port ? add_up_with_port(&stand_in, &worker, usage, footprint)
			     : add_up(&worker, usage, footprint);
	check_key(args, key);
	app_eal_stop();
	return rc;
}
