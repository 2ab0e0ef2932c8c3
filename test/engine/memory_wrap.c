/* SPDX-License-Identifier: BSD-3-Clause */
/* Registering the application's memory, and sending from it without a copy. */
#include <sys/mman.h>
#include <unistd.h>

#include "engine/bulk.h"
#include "kit/pool.h"

#define SEGMENT (60 * KIB)
#define MAX_REGIONS 32

static void
send_wrapped(struct pair pair, struct area *area, size_t length)
{
	unsigned int freed = 0;
	struct rte_mbuf *msg = area_wrap(area, length, &freed);

	assert_int_equal(test_link_send(pair.a, &msg, 1), 1);
	await(all_taken(pair.a, pair.b) && freed > 0);
	assert_int_equal(freed, 1);
	assert_no_copies(pair.a->node);
}

static void
load_and_send(struct pair pair, struct area *area, size_t length)
{
	area_load_message(area, pair.a, length);
	send_wrapped(pair, area, length);
}

static void
use_kind(struct pair pair, enum area_kind kind)
{
	struct bulk bulk = {pair.a, pair.b, area_make(kind, 200 * KIB),
			    .remote = area_make(kind, 200 * KIB)};

	area_register(bulk.local, pair.a->node, 0);
	area_register(bulk.remote, pair.b->node, 0);
	bulk.key = area_export(bulk.remote, 0, 200 * KIB, READ_WRITE);
	load_and_send(pair, bulk.local, 200 * KIB);
	bulk_move(&bulk, WRITE, 0, 100 * KIB);
	bulk_move(&bulk, READ, 100 * KIB, 100 * KIB);
	await_ops(pair.a);
}

BULK_CASE(memory_of_every_kind)
{
	struct pair pair = connect_new_nodes(NULL);

	use_kind(pair, AREA_MALLOC);
	use_kind(pair, AREA_MMAP);
	use_kind(pair, AREA_MEMZONE);
	if (getenv("RDMSG_TEST_HUGEPAGES") != NULL)
		use_kind(pair, AREA_HUGEPAGES);
}

BULK_CASE(memory_mapped_read_only)
{
	struct pair pair = connect_new_nodes(NULL);
	struct area *fixed = area_make(AREA_MMAP, 100 * KIB);
	struct bulk out = bulk_over(pair, fixed->length);
	struct bulk in = {pair.b, pair.a, area_on(pair.b->node, fixed->length), .remote = fixed};
	struct rdmsg_iov piece;

	area_load_message(fixed, pair.a, fixed->length);
	assert_int_equal(mprotect(fixed->block, fixed->block_size, PROT_READ), 0);
	area_register(fixed, pair.a->node, RDMSG_MEM_READ_ONLY);
	send_wrapped(pair, fixed, fixed->length);

	piece = area_piece(fixed, 0, 1);
	assert_fails(try_op(pair.a, READ, &out.key, 0, &piece, 1), EROFS, "RDMSG_MEM_READ_ONLY");
	assert_fails(rdmsg_mem_export(fixed->mem, fixed->bytes, 1, READ_WRITE, &in.key), EROFS,
		     "RDMSG_MEM_READ_ONLY");
	out.local = fixed;
	bulk_move(&out, WRITE, 0, fixed->length);
	in.key = area_export(fixed, 0, fixed->length, RDMSG_EXPORT_READ);
	bulk_move(&in, READ, 0, fixed->length);
	await_ops(pair.a);
	await_ops(pair.b);
}

BULK_CASE(memory_refuses_bad_ranges)
{
	struct test_node *node = add_node();
	struct area *area = area_on(node, KIB);
	struct rte_mempool *pool = node->source.pool;
	uint8_t *bytes = area->bytes;
	struct rdmsg_mem *mem;
	struct rdmsg_key key;

	assert_fails(rdmsg_mem_register(node->engine, NULL, 1, 0, &mem), EINVAL, "range");
	assert_fails(rdmsg_mem_register(node->engine, bytes, 0, 0, &mem), EINVAL, "range");
	assert_fails(rdmsg_mem_register(node->engine, bytes, SIZE_MAX, 0, &mem), EINVAL, "range");
	assert_fails(rdmsg_mem_register(node->engine, bytes, 1, 1u << 9, &mem), EINVAL, "flags");

	assert_not_made(rdmsg_mem_wrap(NULL, pool, bytes, 1, NULL, NULL), EINVAL, "NULL");
	assert_not_made(rdmsg_mem_wrap(area->mem, NULL, bytes, 1, NULL, NULL), EINVAL, "pool");
	assert_not_made(rdmsg_mem_wrap(area->mem, pool, bytes - 1, 1, NULL, NULL), EFAULT,
			"within");
	assert_not_made(rdmsg_mem_wrap(area->mem, pool, bytes + 1, KIB, NULL, NULL), EFAULT,
			"within");

	assert_fails(rdmsg_mem_export(area->mem, bytes - 1, 1, READ_WRITE, &key), EFAULT, "within");
	assert_fails(rdmsg_mem_export(area->mem, bytes + 1, KIB, READ_WRITE, &key), EFAULT,
		     "within");
	assert_fails(rdmsg_mem_export(area->mem, bytes, 0, READ_WRITE, &key), EINVAL, "one byte");
	assert_fails(rdmsg_mem_export(area->mem, bytes, 1, 0, &key), EINVAL, "RDMSG_EXPORT_READ");
	assert_fails(rdmsg_mem_export(area->mem, bytes, 1, 4, &key), EINVAL, "RDMSG_EXPORT_READ");
}

/* Otherwise the first write of a peer would end the process. */
CASE(memory_must_be_mapped_as_it_is_registered)
{
	struct rdmsg *engine = add_node()->engine;
	size_t page = getpagesize();
	char *pages =
		mmap(NULL, 3 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct rdmsg_mem *mem;

	assert_int_equal(mprotect(pages + page, page, PROT_READ), 0);
	assert_fails(rdmsg_mem_register(engine, pages, 3 * page, 0, &mem), EFAULT, "writable");
	assert_int_equal(munmap(pages + page, page), 0);
	assert_fails(rdmsg_mem_register(engine, pages, 3 * page, RDMSG_MEM_READ_ONLY, &mem), EFAULT,
		     "mapped");
	munmap(pages, page);
	munmap(pages + 2 * page, page);
}

BULK_CASE(memory_wraps_any_length)
{
	struct pair pair = connect_new_nodes("max_message=3m");
	struct area *area = area_on(pair.a->node, 3 * MIB + 1);
	size_t edges[] = {1, 256, query(pair.a).fragment_size, SEGMENT, 64 * KIB, 2 * SEGMENT};
	unsigned int freed = 0;
	struct rte_mbuf *msg;

	for (size_t i = 0; i < RTE_DIM(edges); i++)
		for (size_t length = edges[i] - 1; length <= edges[i] + 1; length++)
			load_and_send(pair, area, length);
	load_and_send(pair, area, 3 * MIB);

	msg = area_wrap(area, 3 * MIB + 1, &freed);
	assert_int_equal(test_link_send(pair.a, &msg, 1), 0);
	assert_int_equal(rte_errno, EMSGSIZE);
	assert_int_equal(freed, 0);
	rte_pktmbuf_free(msg);
	assert_int_equal(freed, 1);
}

BULK_CASE(memory_is_free_after_its_last_clone)
{
	struct pair pair = connect_new_nodes(NULL);
	struct area *area = area_on(pair.a->node, 3 * SEGMENT);
	struct rte_mbuf *msg, *clone, *tail;
	unsigned int freed = 0;

	area_load_message(area, pair.a, area->length);
	msg = area_wrap(area, area->length, &freed);
	clone = rte_pktmbuf_clone(msg, pair.a->node->source.pool);
	tail = rte_pktmbuf_clone(rte_pktmbuf_lastseg(msg), pair.a->node->source.pool);
	rte_pktmbuf_free(msg);
	assert_int_equal(test_link_send(pair.a, &clone, 1), 1);
	finish_both(pair);
	assert_int_equal(pair.b->received, 1);
	assert_no_copies(pair.a->node);
	assert_int_equal(freed, 0);
	assert_fails(rdmsg_mem_deregister(area->mem), EBUSY, "wrapped");
	rte_pktmbuf_free(tail);
	assert_int_equal(freed, 1);
}

/* The message is longer than the window, and its peer does not poll. */
static struct pair
get_stuck(unsigned int *freed)
{
	struct pair pair = connect_new_nodes(
		device_has_queues() || device_encrypts_queues() ? NULL : "ring=256k");
	struct area *area = area_on(pair.a->node, 256 * KIB);

	pair.b->node->frozen = true;
	area_send(area, pair.a, area->length, freed);
	linger();
	assert_fails(rdmsg_mem_deregister(area->mem), EBUSY, "wrapped");
	assert_int_equal(*freed, 0);
	return pair;
}

BULK_CASE(memory_is_free_after_an_abort)
{
	unsigned int freed = 0;
	struct pair pair = get_stuck(&freed);

	test_link_abort(pair.a);
	await_closed(pair.a, RDMSG_REASON_ABORTED);
	assert_int_equal(freed, 1);
}

BULK_CASE(memory_is_free_after_its_worker_is_destroyed)
{
	unsigned int freed = 0;

	test_node_destroy_worker(get_stuck(&freed).a->node);
	assert_int_equal(freed, 1);
}

static void
deregister_on_free(void *area)
{
	area_deregister(area);
}

BULK_CASE(memory_may_be_deregistered_by_its_callback)
{
	struct pair pair = connect_new_nodes(NULL);
	struct area *area = area_on(pair.a->node, 100 * KIB);
	struct rte_mbuf *msg;

	area_load_message(area, pair.a, area->length);
	msg = rdmsg_mem_wrap(area->mem, pair.a->node->source.pool, area->bytes, area->length,
			     deregister_on_free, area);
	assert_int_equal(test_link_send(pair.a, &msg, 1), 1);
	await(all_taken(pair.a, pair.b) && area->mem == NULL);
	exchange(pair);
}

BULK_CASE(memory_wrap_takes_all_its_mbufs_or_none)
{
	struct area *area = area_on(add_node(), 3 * SEGMENT + 1);
	struct rte_mempool *pool = test_pool_create(7, 0, 128), *bare = test_pool_create(4, 0, 0);
	struct rte_mbuf *msg;

	assert_not_made(rdmsg_mem_wrap(area->mem, bare, area->bytes, 1, NULL, NULL), EINVAL,
			"data room");
	assert_not_made(rdmsg_mem_wrap(area->mem, pool, area->bytes, area->length,
				       deregister_on_free, area),
			ENOBUFS, "8 mbufs");
	assert_non_null(area->mem);
	assert_int_equal(rte_mempool_avail_count(pool), 7);
	msg = rdmsg_mem_wrap(area->mem, pool, area->bytes, 3 * SEGMENT, NULL, NULL);
	assert_non_null(msg);
	assert_int_equal(rte_mempool_avail_count(pool), 1);
	rte_pktmbuf_free(msg);
	assert_int_equal(rte_mempool_avail_count(pool), 7);
	rte_mempool_free(pool);
	rte_mempool_free(bare);
}

BULK_CASE(memory_wrapped_keeps_the_engine_open)
{
	struct test_node *node = add_node();
	struct area *area = area_on(node, KIB);
	unsigned int freed = 0;
	struct rte_mbuf *msg = area_wrap(area, KIB, &freed);

	area_export(area, 0, KIB, READ_WRITE);
	test_node_destroy_worker(node);
	assert_fails(rdmsg_close(node->engine), EBUSY, "wrapped");
	rte_pktmbuf_free(msg);
	assert_int_equal(freed, 1);
	/* Registrations and exports that are left go with the engine. */
	test_node_close_engine(node);
	area->mem = NULL;
}

BULK_CASE(memory_registrations_may_overlap)
{
	struct pair pair = connect_new_nodes(NULL);
	struct bulk bulk = bulk_over(pair, 200 * KIB);
	struct rdmsg_mem *inner, *twin, *remote_twin;
	unsigned int freed = 0;
	struct rte_mbuf *msg;

	assert_int_equal(rdmsg_mem_register(pair.a->node->engine, bulk.local->bytes + 10 * KIB,
					    70 * KIB, RDMSG_MEM_READ_ONLY, &inner),
			 0);
	twin = register_memory(pair.a->node, bulk.local->bytes, 200 * KIB);
	remote_twin = register_memory(pair.b->node, bulk.remote->bytes, 200 * KIB);
	load_and_send(pair, bulk.local, 200 * KIB);
	bulk_move(&bulk, READ, 0, 100 * KIB);
	await_ops(pair.a);

	msg = area_wrap(bulk.local, 200 * KIB, &freed);
	assert_fails(rdmsg_mem_deregister(inner), EBUSY, "in use");
	assert_fails(rdmsg_mem_deregister(twin), EBUSY, "in use");
	rte_pktmbuf_free(msg);
	assert_int_equal(rdmsg_mem_deregister(twin), 0);
	load_and_send(pair, bulk.local, 200 * KIB);
	assert_int_equal(rdmsg_mem_deregister(inner), 0);
	load_and_send(pair, bulk.local, 200 * KIB);

	/* A key belongs to the registration that it was made from. */
	assert_fails(rdmsg_mem_revoke(remote_twin, &bulk.key), ENOENT, "this memory");
	assert_int_equal(rdmsg_mem_deregister(remote_twin), 0);
	bulk_move(&bulk, WRITE, 0, 200 * KIB);
	await_ops(pair.a);
}

static struct rdmsg_mem *
register_over(const struct test_node *node, const struct rte_mempool *pool)
{
	const struct rte_mempool_memhdr *chunk = STAILQ_FIRST(&pool->mem_list);
	struct rdmsg_mem *mem = NULL;

	assert_int_equal(rdmsg_mem_register(node->engine, chunk->addr, chunk->len,
					    RDMSG_MEM_READ_ONLY, &mem),
			 0);
	return mem;
}

/* Messages could not land under its read-only key, nor be sent under it once it has gone. */
BULK_CASE(memory_may_overlap_a_pool)
{
	struct pair pair = connect_new_nodes(NULL);

	for (int round = 0; round < 3; round++) {
		struct rdmsg_mem *sent_from =
			register_over(pair.a->node, pair.a->node->source.pool);
		struct rdmsg_mem *landed_in = register_over(pair.b->node, pair.b->node->rx_pool);
		uint64_t halfway = pair.b->received + 20;

		queue_plain(pair.a, 40, 9000);
		await(pair.b->received >= halfway);
		assert_int_equal(rdmsg_mem_deregister(sent_from), 0);
		assert_int_equal(rdmsg_mem_deregister(landed_in), 0);
		await(all_taken(pair.a, pair.b));
	}
	assert_no_copies(pair.a->node);
}

static unsigned int
export_until_full(struct area *area, struct rdmsg_key *last)
{
	unsigned int count = 0;

	while (count < MAX_REGIONS &&
	       rdmsg_mem_export(area->mem, area->bytes, 1, READ_WRITE, last) == 0)
		count++;
	assert_fails(rdmsg_mem_export(area->mem, area->bytes, 1, READ_WRITE, last), ENOSPC,
		     "max_regions");
	return count;
}

BULK_CASE(memory_pools_and_exports_share_max_regions)
{
	struct test_node *node =
		add_node(.spec = "fault_needs_lkey=on,max_regions=" RTE_STR(MAX_REGIONS));
	struct area *area = area_on(node, KIB);
	struct rdmsg_mem *mem;
	struct rdmsg_key key;
	unsigned int exports = export_until_full(area, &key);

	/* The area and two pools have the rest. */
	assert_in_range(exports, 1, MAX_REGIONS - 3);
	assert_fails(rdmsg_mem_register(node->engine, area->bytes, 1, 0, &mem), ENOSPC,
		     "max_regions");
	assert_fails(rdmsg_pool_register(node->engine, node->source.stray_pool), ENOSPC,
		     "max_regions");
	assert_int_equal(rdmsg_mem_revoke(area->mem, &key), 0);
	assert_int_equal(export_until_full(area, &key), 1);
	area_deregister(area);
	area_register(area, node, 0);
	assert_int_equal(export_until_full(area, &key), exports);
}
NEEDS_QUEUES(memory_pools_and_exports_share_max_regions)
