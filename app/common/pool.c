/* SPDX-License-Identifier: BSD-3-Clause */
/* Pools and areas: in EAL's memory if the user or a port calls for that, or else from mmap(). */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include <rte_errno.h>
#include <rte_malloc.h>
#include <rte_mbuf_pool_ops.h>

#include "common/eal.h"
#include "common/pool.h"
#include "common/process.h"
#include "common/quota.h"

#define ANY_MEMORY (APP_MEMORY_RESIDENT | APP_MEMORY_ADDRESSES | APP_MEMORY_PRIVATE)

/* Returns NULL if so much can be mapped, for each of `count` alike, or else what to do about it. */
static const char *
refuse_mapping(uint64_t bytes, uint64_t mapped_already, unsigned int count)
{
	static struct app_room room;

	room = app_quota_room(ANY_MEMORY);
	if (bytes > room.bytes)
		return room.remedy;
	return bytes + mapped_already > app_memory_allowance() / count
		       ? "give EAL options with enough memory"
		       : NULL;
}

static void
unmap_chunk(struct rte_mempool_memhdr *chunk, __rte_unused void *arg)
{
	munmap(chunk->addr, chunk->len);
}

static void *
map_written(size_t bytes)
{
	void *memory =
		mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory == MAP_FAILED)
		return NULL;
	madvise(memory, bytes, MADV_HUGEPAGE);
	/* Pages that were never written are all one page, which would flatter a benchmark. */
	return memset(memory, 0, bytes);
}

static void
free_chunk(struct rte_mempool_memhdr *chunk, __rte_unused void *arg)
{
	rte_free(chunk->addr);
}

static int
populate(struct rte_mempool *pool, size_t bytes, bool in_heap)
{
	struct rte_mempool_memhdr chunk = {
		.addr = in_heap ? rte_malloc("app_pool", bytes, 0) : map_written(bytes),
		.len = bytes,
		.free_cb = in_heap ? free_chunk : unmap_chunk,
	};

	if (chunk.addr == NULL)
		return -ENOMEM;
	if (rte_mempool_populate_iova(pool, chunk.addr, (uintptr_t)chunk.addr, bytes, chunk.free_cb,
				      NULL) > 0)
		return 0;
	chunk.free_cb(&chunk, NULL);
	return -ENOMEM;
}

/* On small pages, rte_pktmbuf_pool_create() would give each 2 KiB mbuf a page of its own. */
static struct rte_mempool *
create_packed(const char *name, unsigned int count, const struct rdmsg_pool_plan *plan,
	      bool in_heap)
{
	struct rte_pktmbuf_pool_private layout = {.mbuf_data_room_size = plan->data_room};
	struct rte_mempool *pool = rte_mempool_create_empty(
		name, count, sizeof(struct rte_mbuf) + plan->data_room, plan->cache_size,
		sizeof(layout), SOCKET_ID_ANY, RTE_MEMPOOL_F_NO_IOVA_CONTIG);
	size_t stride;

	if (pool == NULL)
		return NULL;
	stride = (size_t)pool->header_size + pool->elt_size + pool->trailer_size;
	rte_pktmbuf_pool_init(pool, &layout);
	if (rte_mempool_set_ops_byname(pool, rte_mbuf_best_mempool_ops(), NULL) < 0 ||
	    populate(pool, stride * count, in_heap) < 0) {
		rte_mempool_free(pool);
		return NULL;
	}
	rte_mempool_obj_iter(pool, rte_pktmbuf_init, NULL);
	return pool;
}

static void
name_pool(char name[RTE_MEMPOOL_NAMESIZE])
{
	static unsigned int serial;

	snprintf(name, RTE_MEMPOOL_NAMESIZE, "app_%u", serial++);
}

int
app_pool_create(const struct rdmsg *engine, const struct rdmsg_pool_plan *plan, unsigned int pools,
		struct rte_mempool **pool)
{
	int count = rdmsg_mbufs_needed(engine, plan);
	char name[RTE_MEMPOOL_NAMESIZE];
	const char *remedy = NULL;
	size_t bytes;

	*pool = NULL;
	if (count < 0)
		return app_fail_library(-count);
	bytes = (size_t)count * (sizeof(struct rte_mbuf) + plan->data_room);
	name_pool(name);
	if (app_eal_owns_memory()) {
		if (app_eal_heap_may_grow(bytes))
			*pool = rte_pktmbuf_pool_create(name, count, plan->cache_size, 0,
							plan->data_room, (int)rte_socket_id());
	} else if (app_eal_holds_pools(bytes * pools)) {
		*pool = create_packed(name, count, plan, true);
	} else {
		remedy = refuse_mapping(bytes, 0, pools);
		if (remedy == NULL)
			*pool = create_packed(name, count, plan, false);
	}
	if (*pool != NULL)
		return 0;
	return rdmsg_fail(
		ENOMEM,
		"There is no memory for a pool of %d mbufs (%zu MiB), one of %u: %s, or ask for "
		"fewer workers, fewer connections or smaller messages.",
		count, bytes / APP_MIB + 1, pools,
		remedy != NULL ? remedy : app_eal_memory_remedy());
}

int
app_pool_create_shared(const struct rdmsg *engine, const struct rdmsg_pool_plan *plan,
		       unsigned int pools, struct rte_mempool **pool)
{
	int count = rdmsg_mbufs_needed(engine, plan);
	char name[RTE_MEMPOOL_NAMESIZE];

	if (count > 0 && refuse_mapping((uint64_t)count * plan->data_room, 0, pools) == NULL) {
		name_pool(name);
		*pool = rdmsg_pool_create_shared(name, count, plan->cache_size, 0, plan->data_room,
						 SOCKET_ID_ANY);
		if (*pool != NULL)
			return 0;
		app_say("sending from a private pool. %s", rdmsg_last_error());
	}
	return app_pool_create(engine, plan, pools, pool);
}

int
app_area_alloc(size_t bytes, size_t pooled, unsigned int workers, void **area)
{
	const char *remedy = NULL;

	if (app_eal_owns_memory()) {
		*area = app_eal_heap_may_grow(bytes) ? rte_zmalloc("app_area", bytes, 0) : NULL;
	} else {
		remedy = refuse_mapping(bytes, pooled, workers);
		*area = remedy == NULL ? map_written(bytes) : NULL;
	}
	if (*area != NULL)
		return 0;
	return rdmsg_fail(ENOMEM,
			  "There is no memory for an area of %zu MiB, one of %u: %s, or ask for "
			  "fewer or smaller operations at a time.",
			  RTE_ALIGN_CEIL(bytes, APP_MIB) / APP_MIB, workers,
			  remedy != NULL ? remedy : app_eal_memory_remedy());
}

void
app_area_free(void *area, size_t bytes)
{
	if (app_eal_owns_memory())
		rte_free(area);
	else if (area != NULL)
		munmap(area, bytes);
}
