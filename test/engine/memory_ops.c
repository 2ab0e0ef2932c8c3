/* SPDX-License-Identifier: BSD-3-Clause */
/* Reads and writes that are allowed: their bytes, their order, their share, and their end. */
#include <sys/mman.h>
#include <unistd.h>

#include "engine/bulk.h"

#define TURN (128 * KIB)
#define PIECES 600
#define SOURCES 3
#define MAX_PIECE 3000
#define OP_BUDGET 8

BULK_CASE(memory_ops_of_any_length)
{
	static const size_t lengths[] = {0,	   1,	 63,	   4096, 4097,
					 TURN - 1, TURN, TURN + 1, 0,	 MIB + 1};
	struct bulk bulk = bulk_over(connect_new_nodes(NULL), 3 * MIB);
	const struct test_node *node = bulk.a->node;
	size_t offset = 0;

	for (size_t i = 0; i < 2 * RTE_DIM(lengths); i++) {
		bulk_move(&bulk, i % 2 == 0 ? READ : WRITE, offset, lengths[i / 2]);
		await_ops(bulk.a);
		offset += lengths[i / 2] + 1;
	}
	assert_counter(node, "reads", RTE_DIM(lengths));
	assert_counter(node, "writes", RTE_DIM(lengths));
	assert_counter(node, "op_bytes", offset - 2 * RTE_DIM(lengths));
	assert_int_equal(try_op(bulk.a, WRITE, &bulk.key, 3 * MIB, NULL, 0), 0);
	await_ops(bulk.a);
	assert_int_equal(bulk.b->received, 0);
}

/* Each piece has a place of its own in one of several areas, from their ends backwards. */
static void
scatter(const char *keys, enum direction direction)
{
	struct bulk bulk = bulk_over(connect_new_nodes(keys), (size_t)PIECES * MAX_PIECE);
	const size_t source_length = (size_t)(PIECES / SOURCES) * MAX_PIECE;
	static struct rdmsg_iov pieces[PIECES];
	uint8_t *far = bulk.remote->expected + 7;
	struct area *sources[SOURCES];
	uint64_t random = direction;

	for (size_t i = 0; i < SOURCES; i++)
		sources[i] = area_on(bulk.a->node, source_length);
	for (size_t i = 0; i < PIECES; i++) {
		size_t offset = source_length - (i / SOURCES + 1) * MAX_PIECE;
		bool empty = i == 0 || (i > 100 && i < 150) || i % 7 == 0 || i == PIECES - 1;
		size_t length = empty ? 0 : test_random(&random) % MAX_PIECE;
		uint8_t *near = sources[i % SOURCES]->expected + offset;

		pieces[i] = area_piece(sources[i % SOURCES], offset, length);
		memcpy(direction == WRITE ? far : near, direction == WRITE ? near : far, length);
		far += length;
	}
	assert_int_equal(try_op(bulk.a, direction, &bulk.key, 7, pieces, PIECES), 0);
	await_ops(bulk.a);
}

BULK_CASE(memory_scatter_lists)
{
	scatter(NULL, READ);
	scatter(NULL, WRITE);
}

BULK_CASE(memory_scatter_lists_on_a_narrow_device)
{
	scatter("fault_max_sge=1,send_queue=4", READ);
	scatter("fault_max_sge=1,send_queue=4", WRITE);
}
NEEDS_QUEUES(memory_scatter_lists_on_a_narrow_device)

static void
spoil_the_list_at_once(uint32_t count)
{
	size_t length = 4 * TURN / count;
	struct bulk bulk = bulk_over(connect_new_nodes(NULL), count * length);
	struct rdmsg_iov *pieces = test_zeroed(count * sizeof(*pieces));

	for (size_t i = 0; i < count; i++)
		pieces[i] = area_piece(bulk.local, i * length, length);
	assert_int_equal(try_op(bulk.a, WRITE, &bulk.key, 0, pieces, count), 0);
	memcpy(bulk.remote->expected, bulk.local->expected, bulk.local->length);
	for (size_t i = 0; i < count; i++)
		pieces[i] = area_piece(bulk.local, 0, length);
	memset(&bulk.key, 0, sizeof(bulk.key));
	await_ops(bulk.a);
	free(pieces);
}

BULK_CASE(memory_lists_of_any_length_and_keys_are_copied)
{
	spoil_the_list_at_once(4);
	spoil_the_list_at_once(5);
	spoil_the_list_at_once(1000);
}

static void
message_follows(enum direction direction)
{
	static const size_t lengths[] = {1, TURN, 2 * MIB};
	struct bulk bulk = bulk_over(connect_new_nodes(NULL), 3 * MIB);

	for (size_t i = 0, offset = 0; i < RTE_DIM(lengths); offset += lengths[i++]) {
		bulk_move(&bulk, direction, offset, lengths[i]);
		send_at_once(bulk.a, 1, 8, TEST_SHAPE_PLAIN);
		await(all_taken(bulk.a, bulk.b));
		area_check(bulk.remote);
		/* The peer may use its memory again, and a read does not see that. */
		memset(bulk.remote->bytes + offset, 0, lengths[i]);
		area_accept(bulk.remote);
		await_ops(bulk.a);
	}
}

BULK_CASE(memory_message_follows_a_write)
{
	message_follows(WRITE);
}

BULK_CASE(memory_message_follows_a_read)
{
	message_follows(READ);
}

BULK_CASE(memory_finished_follows_ops)
{
	for (enum direction last = READ; last <= WRITE; last++) {
		struct bulk bulk = bulk_over(connect_new_nodes(NULL), 2 * MIB);
		struct rdmsg_iov piece = area_piece(bulk.local, 0, 1);

		bulk_move(&bulk, last == READ ? WRITE : READ, 0, TURN);
		bulk_move(&bulk, last, TURN, 2 * MIB - TURN);
		test_link_finish(bulk.a);
		assert_fails(try_op(bulk.a, last, &bulk.key, 0, &piece, 1), EPIPE, "half-closed");
		await(bulk.b->finished.type != 0);
		area_check(bulk.remote);
		area_deregister(bulk.remote);
		finish_both((struct pair){bulk.a, bulk.b});
		assert_int_equal(ops_with_status(bulk.a, 0), 2);
	}
}

BULK_CASE(memory_ops_keep_their_order)
{
	struct bulk bulk = bulk_over(connect_new_nodes(NULL), 3 * TURN);
	struct bulk other = bulk, last = bulk;

	other.local = area_on(bulk.a->node, 3 * TURN);
	last.local = area_on(bulk.a->node, 3 * TURN);
	bulk_move(&bulk, READ, 0, 3 * TURN);
	bulk_move(&other, WRITE, 3 * TURN - 100, 100);
	bulk_move(&other, WRITE, 0, TURN);
	bulk_move(&last, READ, 0, 3 * TURN);
	await_ops(bulk.a);
}

BULK_CASE(memory_ops_cross_amid_messages)
{
	struct pair pair = connect_new_nodes(NULL);
	struct bulk forth = bulk_over(pair, MIB),
		    back = bulk_over((struct pair){pair.b, pair.a}, MIB);

	queue_messages(pair.a, 100, 0, 9000);
	queue_messages(pair.b, 100, 0, 9000);
	for (size_t i = 0; i < 16; i++) {
		bulk_move(&forth, i % 2 == 0 ? READ : WRITE, i * 64 * KIB, 64 * KIB);
		bulk_move(&back, i % 3 == 0 ? READ : WRITE, i * 64 * KIB, 64 * KIB);
		await(pair.a->received > i && pair.b->received > i);
	}
	finish_both(pair);
	await_ops(pair.a);
	await_ops(pair.b);
}

/* A long range that takes little memory: the same MiB, mapped over and over. */
static uint8_t *
map_repeated(size_t length)
{
	uint8_t *range = mmap(NULL, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int fd = memfd_create("repeated", MFD_CLOEXEC);

	assert_ptr_not_equal(range, MAP_FAILED);
	assert_int_equal(ftruncate(fd, MIB), 0);
	for (uint8_t *at = range; at < range + length; at += MIB)
		assert_ptr_equal(mmap(at, MIB, PROT_READ | PROT_WRITE,
				      MAP_SHARED | MAP_FIXED | MAP_POPULATE, fd, 0),
				 at);
	close(fd);
	return range;
}

static unsigned int
ping_pong_until_done(struct pair pair, const struct test_link *busy)
{
	unsigned int rounds = 0;

	for (uint64_t done = busy->ops_done; busy->ops_done == done; rounds++) {
		queue_messages(pair.a, 1, 64, 64);
		await(all_taken(pair.a, pair.b));
		queue_messages(pair.b, 1, 64, 64);
		await(all_taken(pair.b, pair.a));
	}
	return rounds;
}

BULK_CASE(memory_gibibyte_starves_no_other_connection)
{
	const unsigned int mebibytes = full_or_light(1024, 16);
	struct pair busy = connect_new_nodes(NULL), chatty = redial(busy);
	struct test_node *client = busy.a->node;
	struct area *most = area_on(client, MIB), *last = area_on(client, MIB);
	struct rdmsg_iov *pieces = test_zeroed(mebibytes * sizeof(*pieces));
	uint8_t *range = map_repeated(mebibytes * MIB);
	struct rdmsg_mem *mem = register_memory(busy.b->node, range, mebibytes * MIB);
	struct rdmsg_key key = export_memory(mem, range, mebibytes * MIB, READ_WRITE);

	for (unsigned int i = 0; i < mebibytes; i++)
		pieces[i] = area_piece(i < mebibytes - 1 ? most : last, 0, MIB);
	for (int i = 0; i < 2; i++) {
		assert_int_equal(try_op(busy.a, i == 0 ? WRITE : READ, &key, 0, pieces, mebibytes),
				 0);
		/* Each way, a message waits at most for the MiB that is outstanding. */
		assert_in_range(ping_pong_until_done(chatty, busy.a), mebibytes / 4, UINT32_MAX);
		await_ops(busy.a);
		assert_memory_equal(range, last->expected, MIB);
	}
	memcpy(most->expected, last->expected, MIB);
	assert_counter(client, "op_bytes", 2 * MIB * mebibytes);
	assert_int_equal(rdmsg_mem_deregister(mem), 0);
	munmap(range, mebibytes * MIB);
	free(pieces);
}

/* Returns how many were taken before EAGAIN. */
static unsigned int
fill_with_writes(const struct bulk *bulk, struct test_link *link)
{
	struct rdmsg_iov piece = area_piece(bulk->local, 0, bulk->local->length);
	unsigned int taken = 0;

	while (taken <= OP_BUDGET && try_op(link, WRITE, &bulk->key, 0, &piece, 1) == 0)
		taken++;
	assert_fails(try_op(link, READ, &bulk->key, 0, &piece, 1), EAGAIN, "op_budget");
	memcpy(bulk->remote->expected, bulk->local->expected, piece.length);
	return taken;
}

static void
share_budget(const char *keys, unsigned int budget)
{
	struct pair pair = connect_nodes(keys, NULL);
	struct bulk bulk = bulk_over(pair, KIB);
	struct test_link *links[6] = {bulk.a};

	for (size_t i = 1; i < RTE_DIM(links); i++)
		links[i] = redial(pair).a;
	for (unsigned int round = 1; round <= 2; round++) {
		/* Each gets an equal share among those so far, and the first leaves half. */
		for (size_t i = 0; i < RTE_DIM(links); i++)
			assert_int_equal(fill_with_writes(&bulk, links[i]),
					 RTE_MAX(budget / (i + 1 + (i == 0)), 1u));
		for (size_t i = 0; i < RTE_DIM(links); i++) {
			await(links[i]->writables == round);
			await_ops(links[i]);
		}
	}
}

BULK_CASE(memory_ops_share_a_budget)
{
	share_budget("op_budget=" RTE_STR(OP_BUDGET), OP_BUDGET);
	share_budget("op_budget=0", 0);
}

/* Of three operations, the first is under way and the others have not begun. */
static void
end_under_ops(enum direction direction, bool by_peer)
{
	struct bulk bulk = bulk_over(connect_new_nodes(NULL), LONG_OP);
	struct bulk later = bulk_over((struct pair){bulk.a, bulk.b}, 2 * KIB);
	struct area *changed = direction == WRITE ? bulk.remote : bulk.local;

	bulk_get_under_way(&bulk, direction);
	bulk_start(&later, WRITE, 0, KIB);
	bulk_start(&later, READ, KIB, KIB);
	bulk.a->node->frozen = by_peer;
	test_link_abort(by_peer ? bulk.b : bulk.a);
	await_closed(by_peer ? bulk.b : bulk.a, RDMSG_REASON_ABORTED);
	bulk.a->node->frozen = false;
	bulk.a->node->max_events = 1;
	await(bulk.a->closed.type != 0);
	assert_int_equal(bulk.a->ops_done, 3);
	assert_int_equal(ops_with_status(bulk.a, ECONNABORTED), 1);
	assert_int_equal(ops_with_status(bulk.a, ECANCELED), 2);
	assert_counter(bulk.a->node, "op_errors", 3);
	area_deregister(bulk.local);
	area_accept(bulk.local);
	await(bulk.b->closed.type != 0);
	area_accept(changed);
	linger();
}

BULK_CASE(memory_ops_end_with_an_abort)
{
	end_under_ops(READ, false);
	end_under_ops(WRITE, false);
}

BULK_CASE(memory_ops_end_with_the_peers_abort)
{
	end_under_ops(READ, true);
	end_under_ops(WRITE, true);
}

BULK_CASE(memory_ops_end_with_their_worker)
{
	struct bulk bulk = bulk_over(connect_new_nodes(NULL), LONG_OP);

	bulk_get_under_way(&bulk, READ);
	bulk_start(&bulk, WRITE, 0, LONG_OP);
	test_node_destroy_worker(bulk.a->node);
	area_accept(bulk.local);
	await(bulk.b->closed.type != 0);
}
