/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A mempool handler for more threads than CPUs. DPDK's own spins on a thread that was preempted,
 * and TSan cannot see how it orders them. Under a second name, it notes which threads call it.
 */
#include <pthread.h>

#include <rte_mempool.h>

#include "fixture.h"

struct heap {
	pthread_mutex_t lock;
	bool watched;
	unsigned int count;
	void *objects[];
};

unsigned int foreign_calls;

void
note_thread(void)
{
	if (gettid() != getpid())
		__atomic_add_fetch(&foreign_calls, 1, __ATOMIC_RELAXED);
}

static struct heap *
lock_heap(const struct rte_mempool *pool)
{
	struct heap *heap = pool->pool_data;

	if (heap->watched)
		note_thread();
	pthread_mutex_lock(&heap->lock);
	return heap;
}

static int
heap_create(struct rte_mempool *pool)
{
	struct heap *heap = test_zeroed(sizeof(*heap) + pool->size * sizeof(void *));

	heap->watched = strcmp(rte_mempool_get_ops(pool->ops_index)->name, WATCHED_POOL) == 0;
	pool->pool_data = heap;
	return -pthread_mutex_init(&heap->lock, NULL);
}

static void
heap_destroy(struct rte_mempool *pool)
{
	free(pool->pool_data);
}

static int
heap_put(struct rte_mempool *pool, void *const *objects, unsigned int n)
{
	struct heap *heap = lock_heap(pool);

	if (heap->count + n > pool->size)
		rte_panic("An mbuf was freed twice.\n");
	memcpy(heap->objects + heap->count, objects, n * sizeof(void *));
	heap->count += n;
	pthread_mutex_unlock(&heap->lock);
	return 0;
}

static int
heap_get(struct rte_mempool *pool, void **objects, unsigned int n)
{
	struct heap *heap = lock_heap(pool);
	bool enough = heap->count >= n;

	if (enough) {
		heap->count -= n;
		memcpy(objects, heap->objects + heap->count, n * sizeof(void *));
	}
	pthread_mutex_unlock(&heap->lock);
	return enough ? 0 : -ENOENT;
}

static unsigned int
heap_count(const struct rte_mempool *pool)
{
	struct heap *heap = lock_heap(pool);
	unsigned int count = heap->count;

	pthread_mutex_unlock(&heap->lock);
	return count;
}

RTE_INIT(register_heaps)
{
	struct rte_mempool_ops ops = {
		.name = SLEEPING_POOL,
		.alloc = heap_create,
		.free = heap_destroy,
		.enqueue = heap_put,
		.dequeue = heap_get,
		.get_count = heap_count,
	};

	rte_mempool_register_ops(&ops);
	snprintf(ops.name, sizeof(ops.name), WATCHED_POOL);
	rte_mempool_register_ops(&ops);
}
