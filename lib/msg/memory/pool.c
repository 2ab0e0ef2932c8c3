/* SPDX-License-Identifier: BSD-3-Clause */
/* Registers the memory of mbuf pools with the devices. */
#include "msg/core/engine.h"
#include "msg/memory/shared_pool.h"
#include "util/mbufs.h"

/* Pieces this close have no unmapped page between them, so one key can cover both. */
#define MERGE_GAP 4096

struct pool_walk {
	struct rdmsg *engine;
	struct pool_entry *entry;
	char *start;
	char *end;
	int rc;
};

static void
register_span(struct pool_walk *walk)
{
	struct region *region;

	if (walk->rc < 0 || walk->start == walk->end)
		return;
	walk->rc = region_add(&walk->engine->regions, REGION_ENGINE, walk->engine->regions.keyed,
			      walk->start, walk->end - walk->start, RDMSG_ACCESS_LOCAL_WRITE, NULL,
			      &region);
	if (walk->rc == 0) {
		region->sibling = walk->entry->regions;
		walk->entry->regions = region;
	}
}

static void
add_piece(struct pool_walk *walk, char *start, size_t length)
{
	char *end = start + length;

	if (walk->start != NULL && (uintptr_t)start < (uintptr_t)walk->end + MERGE_GAP &&
	    (uintptr_t)walk->start < (uintptr_t)end + MERGE_GAP) {
		walk->start = RTE_MIN(walk->start, start);
		walk->end = RTE_MAX(walk->end, end);
		return;
	}
	register_span(walk);
	walk->start = start;
	walk->end = end;
}

static void
add_chunk(struct rte_mempool *pool __rte_unused, void *walk, struct rte_mempool_memhdr *chunk,
	  unsigned int index __rte_unused)
{
	add_piece(walk, chunk->addr, chunk->len);
}

static void
add_pinned_buffer(struct rte_mempool *pool __rte_unused, void *walk, void *object,
		  unsigned int index __rte_unused)
{
	const struct rte_mbuf *mbuf = object;

	add_piece(walk, mbuf->buf_addr, mbuf->buf_len);
}

static struct pool_entry **
find_entry(struct rdmsg *engine, const struct rte_mempool *pool)
{
	struct pool_entry **place = &engine->pools;

	while (*place != NULL && (*place)->pool != pool)
		place = &(*place)->next;
	return place;
}

/* Only the best device can have a use for shares. Under devices_lock. */
static struct rdmsg_dev *
sharing_device(const struct rdmsg *engine, const struct pool_entry *entry)
{
	struct rdmsg_dev *dev = engine->regions.devs[0];

	return entry->share.length != 0 && dev != NULL && dev->ops->share_add != NULL ? dev : NULL;
}

static void
add_entry(struct rdmsg *engine, struct pool_entry **place, struct pool_entry *entry)
{
	const struct rdmsg_share *share = shared_pool_memory(entry->pool);
	struct rdmsg_dev *dev;

	if (share != NULL)
		entry->share = *share;
	pthread_mutex_lock(&engine->devices_lock);
	*place = entry;
	dev = sharing_device(engine, entry);
	if (dev != NULL)
		dev->ops->share_add(dev, share);
	pthread_mutex_unlock(&engine->devices_lock);
}

static void
remove_entry(struct rdmsg *engine, struct pool_entry **place)
{
	struct pool_entry *entry = *place;
	struct rdmsg_dev *dev;

	pthread_mutex_lock(&engine->devices_lock);
	*place = entry->next;
	dev = sharing_device(engine, entry);
	if (dev != NULL)
		dev->ops->share_remove(dev, &entry->share);
	pthread_mutex_unlock(&engine->devices_lock);
	while (entry->regions != NULL) {
		struct region *region = entry->regions;

		entry->regions = region->sibling;
		/* A failure only keeps the pages pinned until the device closes. */
		region_remove(region);
	}
	free(entry);
}

int
pool_check(const struct rte_mempool *pool)
{
	if (pool == NULL || pool->elt_size < sizeof(struct rte_mbuf) ||
	    pool->private_data_size < sizeof(struct rte_pktmbuf_pool_private))
		return rdmsg_fail(EINVAL, "That is not a pool of mbufs: make one with "
					  "rte_pktmbuf_pool_create().");
	return 0;
}

int
rdmsg_pool_register(struct rdmsg *engine, struct rte_mempool *pool)
{
	struct pool_entry **place = find_entry(engine, pool);
	struct pool_walk walk = {.engine = engine};

	if (pool_check(pool) < 0)
		return -EINVAL;
	if (*place != NULL) {
		(*place)->users++;
		return 0;
	}
	walk.entry = calloc(1, sizeof(*walk.entry));
	if (walk.entry == NULL)
		return rdmsg_fail(ENOMEM, "There is no memory to register a pool: free some.");
	*walk.entry = (struct pool_entry){.pool = pool, .users = 1};
	add_entry(engine, place, walk.entry);
	if (engine->regions.keyed == 0)
		return 0;

	if (rdmsg_pool_is_pinned(pool))
		rte_mempool_obj_iter(pool, add_pinned_buffer, &walk);
	else
		rte_mempool_mem_iter(pool, add_chunk, &walk);
	register_span(&walk);
	if (walk.rc < 0)
		remove_entry(engine, place);
	return walk.rc;
}

int
rdmsg_pool_unregister(struct rdmsg *engine, struct rte_mempool *pool)
{
	struct pool_entry **place = find_entry(engine, pool);

	if (*place == NULL || (*place)->users == (*place)->workers)
		return rdmsg_fail(ENOENT,
				  "The pool has no registration left to undo: unregister it "
				  "once for each rdmsg_pool_register().");
	if (--(*place)->users == 0)
		remove_entry(engine, place);
	return 0;
}

int
pool_hold(struct rdmsg *engine, struct rte_mempool *pool)
{
	int rc = rdmsg_pool_register(engine, pool);
	struct pool_entry *entry = *find_entry(engine, pool);

	if (rc == 0 && entry != NULL)
		entry->workers++;
	return rc;
}

const struct region *
pool_only_region(struct rdmsg *engine, const struct rte_mempool *pool)
{
	const struct region *region = (*find_entry(engine, pool))->regions;

	return region != NULL && region->sibling == NULL ? region : NULL;
}

void
pool_drop(struct rdmsg *engine, struct rte_mempool *pool)
{
	struct pool_entry *entry = *find_entry(engine, pool);

	if (entry != NULL)
		entry->workers--;
	rdmsg_pool_unregister(engine, pool);
}

void
pool_unregister_all(struct rdmsg *engine)
{
	while (engine->pools != NULL)
		remove_entry(engine, &engine->pools);
}
