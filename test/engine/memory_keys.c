/* SPDX-License-Identifier: BSD-3-Clause */
/* What a key allows, what it does not, and how revoking and deregistering end that. */
#include "engine/bulk.h"
#include "msg/memory/key.h"

#define START 5000
#define LENGTH 3000

BULK_CASE(memory_key_covers_its_range_and_access)
{
	struct pair pair = connect_new_nodes(NULL);

	for (unsigned int access = RDMSG_EXPORT_READ; access <= READ_WRITE; access++) {
		for (enum direction way = READ; way <= WRITE; way++) {
			struct area *local = area_on(pair.a->node, LENGTH);
			struct area *remote = area_on(pair.b->node, 2 * START + LENGTH);
			struct rdmsg_key key = area_export(remote, START, LENGTH, access);
			struct rdmsg_iov all = area_piece(local, 0, LENGTH);
			struct rdmsg_iov none = area_piece(local, 0, 0);

			if (!(access & (way == READ ? RDMSG_EXPORT_READ : RDMSG_EXPORT_WRITE))) {
				assert_fails(try_op(pair.a, way, &key, 0, &all, 1), EACCES,
					     way == READ ? "reading" : "writing");
				continue;
			}
			assert_fails(try_op(pair.a, way, &key, 1, &all, 1), ERANGE, "beyond");
			assert_fails(try_op(pair.a, way, &key, UINT64_MAX, &all, 1), ERANGE,
				     "beyond");
			assert_fails(try_op(pair.a, way, &key, LENGTH + 1, &none, 1), ERANGE,
				     "beyond");
			assert_int_equal(try_op(pair.a, way, &key, 0, &all, 1), 0);
			if (way == READ)
				memcpy(local->expected, remote->expected + START, LENGTH);
			else
				memcpy(remote->expected + START, local->expected, LENGTH);
			await_ops(pair.a);
		}
	}
	finish_both(pair);
}

BULK_CASE(memory_key_serves_any_connection_to_its_engine)
{
	struct bulk bulk = bulk_over(connect_new_nodes(NULL), LENGTH);
	struct test_node *stranger = add_node();

	bulk.a = connect_to(stranger, listen_on(add_node(.sibling = bulk.b->node))).a;
	bulk.local = area_on(stranger, LENGTH);
	bulk_move(&bulk, WRITE, 0, LENGTH);
	await_ops(bulk.a);
}

BULK_CASE(memory_damaged_or_foreign_key_is_named)
{
	struct pair pair = connect_new_nodes(NULL);
	struct bulk bulk = bulk_over(pair, LENGTH);
	struct rdmsg_iov piece = area_piece(bulk.local, 0, LENGTH);
	struct rdmsg_key key = {0};

	assert_fails(try_op(pair.a, WRITE, NULL, 0, &piece, 1), ENOKEY, "not a key");
	assert_fails(try_op(pair.a, WRITE, &key, 0, &piece, 1), ENOKEY, "not a key");
	for (size_t bit = 0; bit < 8 * sizeof(key); bit++) {
		key = bulk.key;
		key.bytes[bit / 8] ^= 1u << bit % 8;
		assert_int_equal(rdmsg_key_length(&key), 0);
		assert_fails(try_op(pair.a, WRITE, &key, 0, &piece, 1), ENOKEY, "damaged");
		assert_fails(rdmsg_mem_revoke(bulk.remote->mem, &key), ENOKEY, "damaged");
	}
	key = area_export(bulk.local, 0, LENGTH, READ_WRITE);
	assert_fails(try_op(pair.a, WRITE, &key, 0, &piece, 1), EXDEV, "peer");
	key = area_export(area_on(add_node(), LENGTH), 0, LENGTH, READ_WRITE);
	assert_fails(try_op(pair.a, READ, &key, 0, &piece, 1), EXDEV, "restart");
	assert_fails(rdmsg_mem_revoke(bulk.remote->mem, &key), ENOENT, "this memory");
	bulk_move(&bulk, WRITE, 0, 1);
	finish_both(pair);
}

/* The good piece comes first, and must not move either. */
BULK_CASE(memory_bad_piece_is_named)
{
	struct pair pair = connect_new_nodes(NULL);
	struct bulk bulk = bulk_over(pair, LENGTH);
	struct rdmsg_iov iov[2] = {area_piece(bulk.local, 0, 100)};

	for (enum direction way = READ; way <= WRITE; way++) {
		iov[1] = area_piece(bulk.local, LENGTH - 1, 2);
		assert_fails(try_op(pair.a, way, &bulk.key, 0, iov, 2), EFAULT, "within");
		iov[1] = area_piece(bulk.local, 1, SIZE_MAX);
		assert_fails(try_op(pair.a, way, &bulk.key, 0, iov, 2), EFAULT, "within");
		iov[1] = (struct rdmsg_iov){bulk.local->mem, bulk.local->bytes - 1, 1};
		assert_fails(try_op(pair.a, way, &bulk.key, 0, iov, 2), EFAULT, "within");
		iov[1] = area_piece(bulk.local, 0, LENGTH);
		assert_fails(try_op(pair.a, way, &bulk.key, 0, iov, 2), ERANGE, "beyond");
		iov[1].mem = NULL;
		assert_fails(try_op(pair.a, way, &bulk.key, 0, iov, 2), EINVAL, "NULL");
		iov[1] = area_piece(bulk.remote, 0, 1);
		assert_fails(try_op(pair.a, way, &bulk.key, 0, iov, 2), EINVAL, "another engine");
		assert_fails(try_op(pair.a, way, &bulk.key, 0, NULL, 2), EINVAL, "NULL");
	}
	finish_both(pair);
}

BULK_CASE(memory_ops_need_an_open_connection)
{
	struct bulk bulk = bulk_over(connect_new_nodes(NULL), LENGTH);
	struct test_link *link = dial(bulk.a->node, listen_on(bulk.b->node));
	struct rdmsg_iov piece = area_piece(bulk.local, 0, LENGTH);

	assert_fails(try_op(link, WRITE, &bulk.key, 0, &piece, 1), ENOTCONN, "CONNECTED");
	await(link->connected.type != 0);
	assert_fails(rdmsg_read(link->node->worker, link->conn, NULL), EINVAL, "rdmsg_op");
	test_link_abort(link);
	assert_fails(try_op(link, WRITE, &bulk.key, 0, &piece, 1), EPIPE, "ending");
	await_closed(link, RDMSG_REASON_ABORTED);
	assert_fails(try_op(link, WRITE, &bulk.key, 0, &piece, 1), ESTALE, "handle");
}

/* On a connection of its own, since it costs that. What follows it must not run either. */
static void
expect_denial(const struct bulk *good, enum direction direction, const struct rdmsg_key *key,
	      size_t length)
{
	struct rdmsg_iov piece = area_piece(good->local, 0, length);
	struct pair pair = connect_to(good->a->node, good->a->address);

	assert_int_equal(try_op(pair.a, direction, key, 0, &piece, 1), 0);
	assert_int_equal(try_op(pair.a, WRITE, &good->key, 0, &piece, 1), 0);
	queue_messages(pair.a, 1, 8, 8);
	await_denied(pair.a);
	assert_int_equal(ops_with_status(pair.a, 0), 0);
	assert_int_equal(pair.b->received, 0);
	area_check(good->local);
	area_check(good->remote);
}

BULK_CASE(memory_revoked_key_is_denied)
{
	struct bulk bulk = bulk_over(connect_new_nodes(NULL), LENGTH);
	struct rdmsg_key key = area_export(bulk.remote, 0, LENGTH, READ_WRITE);
	struct area *gone = area_on(bulk.b->node, LENGTH);

	assert_int_equal(rdmsg_mem_revoke(bulk.remote->mem, &key), 0);
	assert_fails(rdmsg_mem_revoke(bulk.remote->mem, &key), ENOENT, "once");
	expect_denial(&bulk, READ, &key, LENGTH);
	expect_denial(&bulk, WRITE, &key, LENGTH);

	/* Nor does a key come back to life when the same range is exported again. */
	key = area_export(gone, 0, LENGTH, READ_WRITE);
	area_deregister(gone);
	area_register(gone, bulk.b->node, 0);
	area_export(gone, 0, LENGTH, READ_WRITE);
	expect_denial(&bulk, WRITE, &key, LENGTH);

	bulk_move(&bulk, WRITE, 0, LENGTH);
	await_ops(bulk.a);
}

/* These keys have a right checksum, so it is the exporting device that has to refuse them. */
BULK_CASE(memory_forged_key_is_denied)
{
	struct bulk bulk = bulk_over(connect_new_nodes(NULL), 2 * START + LENGTH);

	for (enum direction way = READ; way <= WRITE; way++) {
		unsigned int other_access = way == READ ? RDMSG_EXPORT_WRITE : RDMSG_EXPORT_READ;
		struct key forged[4];
		struct rdmsg_key key;

		for (size_t i = 0; i < RTE_DIM(forged); i++) {
			key = area_export(bulk.remote, START, LENGTH,
					  i == 0 ? other_access : READ_WRITE);
			assert_int_equal(key_decode(&key, &forged[i]), 0);
		}
		forged[0].access = READ_WRITE;
		forged[1].rkey ^= 0x40;
		forged[2].remote_addr--;
		forged[3].length++;
		for (size_t i = 0; i < RTE_DIM(forged); i++) {
			key_encode(&forged[i], &key);
			expect_denial(&bulk, way, &key, forged[i].length);
		}
	}
}

BULK_CASE(memory_in_local_use_stays_registered)
{
	for (enum direction way = READ; way <= WRITE; way++) {
		struct bulk bulk = bulk_over(connect_new_nodes(NULL), MIB);
		struct bulk back = {bulk.b, bulk.a, bulk.remote, bulk.local,
				    area_export(bulk.local, 0, MIB, READ_WRITE)};

		bulk_move(&bulk, way, 0, MIB - LENGTH);
		assert_fails(rdmsg_mem_deregister(bulk.local->mem), EBUSY, "DONE");
		await_ops(bulk.a);
		/* The call that failed has revoked nothing. */
		bulk_move(&back, WRITE, MIB - LENGTH, LENGTH);
		await_ops(bulk.b);
	}
}

static void
withdraw_under_op(enum direction direction, bool revoke_only)
{
	struct bulk bulk = bulk_over(connect_new_nodes(NULL), LONG_OP);

	bulk_get_under_way(&bulk, direction);
	if (revoke_only)
		assert_int_equal(rdmsg_mem_revoke(bulk.remote->mem, &bulk.key), 0);
	else
		area_deregister(bulk.remote);
	memset(bulk.remote->bytes, 0, LONG_OP);
	area_accept(bulk.remote);
	await_denied(bulk.a);
	/* A read has got only what was there before. */
	assert_null(memmem(bulk.local->bytes, LONG_OP, bulk.remote->bytes, 16));
	if (direction == READ)
		area_accept(bulk.local);
}

BULK_CASE(memory_deregistered_under_a_peers_op)
{
	withdraw_under_op(READ, false);
	withdraw_under_op(WRITE, false);
}

BULK_CASE(memory_revoked_under_a_peers_op)
{
	withdraw_under_op(READ, true);
	withdraw_under_op(WRITE, true);
}
