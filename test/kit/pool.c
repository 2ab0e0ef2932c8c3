/* SPDX-License-Identifier: BSD-3-Clause */
/* Makes pools, and is the mempool handler of the strict ones. */
#include <sanitizer/asan_interface.h>
#include <stdbool.h>
#include <stdio.h>

#include <rte_errno.h>

#include <rdmsg.h>

#include "kit/pool.h"
#include "kit/test.h"

#define SPOILED_BYTES 64
#define SPOILED 0xdd
#define AREA_GAP 16384 /* too wide for one key to cover both */

/* The memory of strict pools is used again, since fresh pages took a third of a scenario's time. */
struct block {
	struct block *next;
	unsigned int order;
	char *bytes;
};

struct stack {
	struct block *block;
	uint32_t stride;
	uint32_t count;
	uint32_t never_taken;
	bool *is_free;
	void *objects[];
};

static struct block *spare_blocks[64]; /* by order */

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

/* To ASan, only `size` bytes of it exist, and only until it is given back. */
static struct block *
block_take(size_t size)
{
	unsigned int order = rte_log2_u64(size);
	struct block *block = spare_blocks[order];

	if (block != NULL) {
		spare_blocks[order] = block->next;
	} else {
		block = test_zeroed(sizeof(*block));
		block->order = order;
		block->bytes = aligned_alloc(RTE_CACHE_LINE_SIZE, RTE_BIT64(order));
		assert_non_null(block->bytes);
		ASAN_POISON_MEMORY_REGION(block->bytes + size, RTE_BIT64(order) - size);
	}
	ASAN_UNPOISON_MEMORY_REGION(block->bytes, size);
	return block;
}

static void
block_give_back(struct block *block, size_t size)
{
	ASAN_POISON_MEMORY_REGION(block->bytes, size);
	block->next = spare_blocks[block->order];
	spare_blocks[block->order] = block;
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

	*stack = (struct stack){
		.block = pool->pool_config,
		.stride = stride_of(pool),
		.never_taken = pool->size,
		.is_free = test_zeroed(pool->size),
	};
	pool->pool_data = stack;
	return 0;
}

static void
stack_free(struct rte_mempool *pool)
{
	struct stack *stack = pool->pool_data;

	block_give_back(stack->block, (size_t)pool->size * stack->stride);
	free(stack->is_free);
	free(stack);
}

static uint32_t
index_of(const struct stack *stack, const void *object)
{
	return (uint32_t)((const char *)object - stack->block->bytes) / stack->stride;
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
		/* Nothing of an earlier pool may show. A pool that is being freed takes all too. */
		if (stack->count < stack->never_taken && pool->populated_size == pool->size) {
			stack->never_taken = stack->count;
			memset((struct rte_mbuf *)objects[i] + 1, SPOILED,
			       pool->elt_size - sizeof(struct rte_mbuf));
		}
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
	struct block *block;
	size_t size;

	if (pool == NULL) {
		fail_msg("No pool of %u mbufs: %s", count, rte_strerror(rte_errno));
		return NULL;
	}
	size = (size_t)count * stride_of(pool);
	block = block_take(size);
	assert_int_equal(rte_mempool_set_ops_byname(pool, strict_ops.name, block), 0);
	rte_pktmbuf_pool_init(pool, &private);
	assert_int_equal(
		rte_mempool_populate_iova(pool, block->bytes, RTE_BAD_IOVA, size, NULL, NULL),
		count);
	rte_mempool_obj_iter(pool, rte_pktmbuf_init, NULL);
	return pool;
}
