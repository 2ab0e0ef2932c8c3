/* SPDX-License-Identifier: BSD-3-Clause */
/* Makes pools, and is the mempool handler of the strict ones. */
#include <stdbool.h>
#include <stdio.h>

#include <rte_errno.h>

#include <rdmsg.h>

#include "kit/pool.h"
#include "kit/test.h"

#define SPOILED_BYTES 64
#define SPOILED 0xdd
#define AREA_GAP 16384 /* too wide for one key to cover both */

struct stack {
	char *memory;
	uint32_t stride;
	uint32_t count;
	bool *is_free;
	void *objects[];
};

static const char *
fresh_name(void)
{
	static char name[RTE_MEMPOOL_NAMESIZE];
	static unsigned int serial;

	snprintf(name, sizeof(name), "node%u", serial++);
	return name;
}

struct rte_mempool *
test_pool_create(unsigned int count, unsigned int cache, uint16_t data_room)
{
	struct rte_mempool *pool =
		rte_pktmbuf_pool_create(fresh_name(), count, cache, 0, data_room, SOCKET_ID_ANY);

	if (pool == NULL)
		fail_msg("No pool of %u mbufs: %s", count, rte_strerror(rte_errno));
	return pool;
}

struct rte_mempool *
test_shared_pool_create(unsigned int count, uint16_t data_room)
{
	struct rte_mempool *pool =
		rdmsg_pool_create_shared(fresh_name(), count, 0, 0, data_room, SOCKET_ID_ANY);

	if (pool == NULL)
		fail_msg("%s", rdmsg_last_error());
	return pool;
}

struct rte_mempool *
test_pinned_pool_create(unsigned int count, unsigned int cache, uint16_t data_room, void **memory)
{
	size_t area_bytes = (size_t)(count / 2 + 1) * data_room;
	char *start = *memory = test_zeroed(2 * area_bytes + AREA_GAP);
	const struct rte_pktmbuf_extmem areas[] = {
		{start, RTE_BAD_IOVA, area_bytes, data_room},
		{start + area_bytes + AREA_GAP, RTE_BAD_IOVA, area_bytes, data_room},
	};
	struct rte_mempool *pool = rte_pktmbuf_pool_create_extbuf(
		fresh_name(), count, cache, 0, data_room, SOCKET_ID_ANY, areas, RTE_DIM(areas));

	if (pool == NULL)
		fail_msg("No pool of %u pinned mbufs: %s", count, rte_strerror(rte_errno));
	return pool;
}

static uint32_t
stride_of(const struct rte_mempool *pool)
{
	return pool->header_size + pool->elt_size + pool->trailer_size;
}

static int
stack_alloc(struct rte_mempool *pool)
{
	struct stack *stack = test_resize(NULL, sizeof(*stack) + pool->size * sizeof(void *));

	*stack = (struct stack){pool->pool_config, stride_of(pool), 0, test_zeroed(pool->size)};
	pool->pool_data = stack;
	return 0;
}

static void
stack_free(struct rte_mempool *pool)
{
	struct stack *stack = pool->pool_data;

	free(stack->memory);
	free(stack->is_free);
	free(stack);
}

static uint32_t
index_of(const struct stack *stack, const void *object)
{
	return (uint32_t)((const char *)object - stack->memory) / stack->stride;
}

static int
stack_put(struct rte_mempool *pool, void *const *objects, unsigned int n)
{
	struct stack *stack = pool->pool_data;

	for (unsigned int i = 0; i < n; i++) {
		uint32_t index = index_of(stack, objects[i]);

		if (index >= pool->size || stack->is_free[index]) {
			fail_msg("An mbuf was freed twice, or to the wrong pool");
			return -EINVAL;
		}
		memset((char *)objects[i] + sizeof(struct rte_mbuf) + RTE_PKTMBUF_HEADROOM, SPOILED,
		       SPOILED_BYTES);
		stack->is_free[index] = true;
		stack->objects[stack->count++] = objects[i];
	}
	return 0;
}

static int
stack_get(struct rte_mempool *pool, void **objects, unsigned int n)
{
	struct stack *stack = pool->pool_data;

	if (n > stack->count)
		return -ENOENT;
	for (unsigned int i = 0; i < n; i++) {
		objects[i] = stack->objects[--stack->count];
		stack->is_free[index_of(stack, objects[i])] = false;
	}
	return 0;
}

static unsigned int
stack_count(const struct rte_mempool *pool)
{
	return ((const struct stack *)pool->pool_data)->count;
}

static const struct rte_mempool_ops strict_ops = {
	.name = "test_strict",
	.alloc = stack_alloc,
	.free = stack_free,
	.enqueue = stack_put,
	.dequeue = stack_get,
	.get_count = stack_count,
};

RTE_MEMPOOL_REGISTER_OPS(strict_ops)

struct rte_mempool *
test_strict_pool_create(unsigned int count, uint16_t data_room)
{
	struct rte_pktmbuf_pool_private private = {.mbuf_data_room_size = data_room};
	uint32_t room = RTE_MAX(data_room, RTE_PKTMBUF_HEADROOM + SPOILED_BYTES);
	struct rte_mempool *pool = rte_mempool_create_empty(
		fresh_name(), count, sizeof(struct rte_mbuf) + room, 0, sizeof(private),
		SOCKET_ID_ANY, RTE_MEMPOOL_F_NO_SPREAD | RTE_MEMPOOL_F_NO_IOVA_CONTIG);
	size_t size;
	char *memory;

	if (pool == NULL) {
		fail_msg("No pool of %u mbufs: %s", count, rte_strerror(rte_errno));
		return NULL;
	}
	size = (size_t)count * stride_of(pool);
	memory = aligned_alloc(RTE_CACHE_LINE_SIZE, size);
	assert_non_null(memory);
	assert_int_equal(rte_mempool_set_ops_byname(pool, strict_ops.name, memory), 0);
	rte_pktmbuf_pool_init(pool, &private);
	assert_int_equal(rte_mempool_populate_iova(pool, memory, RTE_BAD_IOVA, size, NULL, NULL),
			 count);
	rte_mempool_obj_iter(pool, rte_pktmbuf_init, NULL);
	return pool;
}
