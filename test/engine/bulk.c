/* SPDX-License-Identifier: BSD-3-Clause */
/* Makes, checks and frees areas, and moves bytes between them. */
#include <sys/mman.h>

#include <rte_memzone.h>

#include "engine/bulk.h"

#define GUARD 4099
#define HUGEPAGE (2 * MIB)
#define TELLING_BYTES 16 /* so many random ones are never equal by chance */

static struct area *areas;

static uint8_t *
block_map(size_t size, int flags)
{
	void *block = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags,
			   -1, 0);

	assert_ptr_not_equal(block, MAP_FAILED);
	return block;
}

static void
block_alloc(struct area *area)
{
	switch (area->kind) {
	case AREA_MALLOC:
		area->block = test_resize(NULL, area->block_size);
		break;
	case AREA_MMAP:
		area->block = block_map(area->block_size, 0);
		break;
	case AREA_HUGEPAGES:
		area->block_size = RTE_ALIGN_CEIL(area->block_size, HUGEPAGE);
		area->block = block_map(area->block_size, MAP_HUGETLB);
		break;
	case AREA_MEMZONE:
		area->zone = rte_memzone_reserve(test_format("%p", (void *)area), area->block_size,
						 SOCKET_ID_ANY, 0);
		assert_non_null(area->zone);
		area->block = area->zone->addr;
		break;
	}
}

struct area *
area_make(enum area_kind kind, size_t length)
{
	struct area *area = test_resize(NULL, sizeof(*area));
	static uint64_t random;

	*area = (struct area){.length = length, .kind = kind, .next = areas};
	area->block_size = RTE_ALIGN_CEIL(GUARD + length + GUARD, sizeof(uint64_t));
	block_alloc(area);
	for (size_t i = 0; i < area->block_size / sizeof(uint64_t); i++)
		((uint64_t *)area->block)[i] = test_random(&random);
	area->bytes = area->block + GUARD;
	area->expected = memcpy(test_resize(NULL, area->block_size), area->block, area->block_size);
	area->expected += GUARD;
	areas = area;
	return area;
}

static void
area_free(struct area *area)
{
	if (area->kind == AREA_MALLOC)
		free(area->block);
	else if (area->kind == AREA_MEMZONE)
		rte_memzone_free(area->zone);
	else
		munmap(area->block, area->block_size);
	free(area->expected - GUARD);
	free(area);
}

void
bulk_run(void (*body)(void))
{
	areas = NULL; /* those of a case that failed may still be in use */
	body();
	await(scenario_wind_down());
	while (areas != NULL) {
		struct area *area = areas;

		areas = area->next;
		/* Until then a NIC may still hold the end of a write that is done. */
		area_deregister(area);
		area_check(area);
		area_free(area);
	}
}

void
area_register(struct area *area, struct test_node *node, unsigned int flags)
{
	area->node = node;
	if (rdmsg_mem_register(node->engine, area->bytes, area->length, flags, &area->mem) != 0)
		fail_msg("%s", rdmsg_last_error());
}

void
area_deregister(struct area *area)
{
	if (rdmsg_mem_deregister(area->mem) != 0)
		fail_msg("%s", rdmsg_last_error());
	area->mem = NULL;
}

struct area *
area_on(struct test_node *node, size_t length)
{
	struct area *area = area_make(AREA_MALLOC, length);

	area_register(area, node, 0);
	return area;
}

struct rdmsg_key
area_export(struct area *area, size_t offset, size_t length, unsigned int access)
{
	return export_memory(area->mem, area->bytes + offset, length, access);
}

struct rdmsg_iov
area_piece(const struct area *area, size_t offset, size_t length)
{
	return (struct rdmsg_iov){area->mem, area->bytes + offset, length};
}

void
area_check(const struct area *area)
{
	const uint8_t *expected = area->expected - GUARD;

	if (memcmp(area->block, expected, area->block_size) == 0)
		return;
	for (size_t i = 0; i < area->block_size; i++)
		if (area->block[i] != expected[i])
			fail_msg("An area of %zu bytes is wrong from offset %td", area->length,
				 (ptrdiff_t)i - GUARD);
	fail_msg("An area of %zu bytes changed while it was checked", area->length);
}

void
area_accept(struct area *area)
{
	memcpy(area->expected, area->bytes, area->length);
}

void
area_load_message(struct area *area, struct test_link *link, uint32_t length)
{
	test_message_fill(area->bytes, link->tx_key + link->sent, length);
	memcpy(area->expected, area->bytes, length);
}

static void
count_free(void *freed)
{
	++*(unsigned int *)freed;
}

struct rte_mbuf *
area_wrap(struct area *area, size_t length, unsigned int *freed)
{
	/* The engine does not know this pool, so it must go by the data's address. */
	struct rte_mbuf *msg = rdmsg_mem_wrap(area->mem, area->node->source.stray_pool, area->bytes,
					      length, count_free, freed);

	if (msg == NULL)
		fail_msg("%s", rdmsg_last_error());
	return msg;
}

void
area_send(struct area *area, struct test_link *link, uint32_t length, unsigned int *freed)
{
	struct rte_mbuf *msg;

	area_load_message(area, link, length);
	msg = area_wrap(area, length, freed);
	assert_int_equal(test_link_send(link, &msg, 1), 1);
}

struct bulk
bulk_over(struct pair pair, size_t length)
{
	struct bulk bulk = {pair.a, pair.b, area_on(pair.a->node, length),
			    .remote = area_on(pair.b->node, length)};

	bulk.key = area_export(bulk.remote, 0, length, READ_WRITE);
	return bulk;
}

int
try_op(struct test_link *link, enum direction direction, const struct rdmsg_key *key,
       uint64_t offset, const struct rdmsg_iov *iov, uint32_t count)
{
	struct rdmsg_op op = {sizeof(op), count, iov, key, offset, ~(uint64_t)link->ops_started};

	return (direction == READ ? test_link_read : test_link_write)(link, op);
}

void
await_ops(const struct test_link *link)
{
	await(link->ops_done == link->ops_started);
	assert_int_equal(link->ops_failed, 0);
}

unsigned int
ops_with_status(const struct test_link *link, unsigned int status)
{
	unsigned int count = 0;

	for (unsigned int i = 0; i < link->ops_done; i++)
		count += link->ops[i].status == status;
	return count;
}

void
bulk_start(const struct bulk *bulk, enum direction direction, size_t offset, size_t length)
{
	struct rdmsg_iov piece = area_piece(bulk->local, offset, length);

	if (try_op(bulk->a, direction, &bulk->key, offset, &piece, 1) != 0)
		fail_msg("%s", rdmsg_last_error());
}

void
bulk_move(const struct bulk *bulk, enum direction direction, size_t offset, size_t length)
{
	const struct area *from = direction == WRITE ? bulk->local : bulk->remote;
	const struct area *to = direction == WRITE ? bulk->remote : bulk->local;

	bulk_start(bulk, direction, offset, length);
	memcpy(to->expected + offset, from->expected + offset, length);
}

void
bulk_get_under_way(const struct bulk *bulk, enum direction direction)
{
	uint64_t done = bulk->a->ops_done;

	bulk_start(bulk, direction, 0, bulk->local->length);
	await(memcmp(bulk->local->bytes, bulk->remote->bytes, TELLING_BYTES) == 0);
	assert_int_equal(bulk->a->ops_done, done);
}

void
await_denied(struct test_link *link)
{
	struct test_link *peer = find_peer(link);

	/* The peer's device fails its QP, and need not say why. */
	expect_broken_qps(peer->node);
	await(link->closed.type != 0);
	if (device_is_iwarp() && link->closed.closed.reason == RDMSG_REASON_DISCONNECTED) {
		assert_true(ops_with_status(link, ECONNABORTED) > 0);
	} else {
		await_closed(link, RDMSG_REASON_ACCESS_DENIED);
		assert_int_equal(ops_with_status(link, EACCES), 1);
	}
	await(peer->closed.type != 0);
}
