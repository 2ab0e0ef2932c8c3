/* SPDX-License-Identifier: BSD-3-Clause */
/* Resumable connections on a real device, whose links the fault driver cuts. */

#include "engine/bulk.h"
#include "fault/fault.h"
#include "kit/internals.h"

#define RESUMING "resume=on,patience=10min"

static struct test_node *
add_fragile_node(const char *keys)
{
	struct test_node *node = add_node(.spec = test_format("%s,%s", keys, policed()));

	expect_broken_qps(node);
	return node;
}

static struct pair
connect_fragile_nodes(const char *client_keys, const char *server_keys)
{
	struct test_node *client = add_fragile_node(client_keys);

	return connect_to(client, listen_on(add_fragile_node(server_keys)));
}

static void
cut_at_next_send(const struct test_link *link)
{
	fault_fire(engine_device(link->node->engine), FAULT_CUT, 0);
}

static uint64_t
resumes(const struct test_link *link)
{
	assert_open(link);
	return test_node_counter(link->node, "resumes");
}

BULK_CASE(resume_loses_and_repeats_no_message)
{
	struct pair pair = connect_fragile_nodes(RESUMING, RESUMING);

	assert_true(query(pair.a).resumable && query(pair.b).resumable);
	/* A cut within a message replays no whole one, so go on until some cut has. */
	for (unsigned int cut = 0; cut < full_or_light(20, 4) ||
				   (cut < 200 && test_node_counter(pair.a->node, "replayed") == 0);
	     cut++) {
		uint64_t before = resumes(pair.a), flowing = pair.b->received + 5;

		queue_messages(pair.a, 30, 0, 30000);
		queue_messages(pair.b, 30, 0, 30000);
		await(pair.b->received >= flowing);
		/* A cut on shm loses only what has not been taken. */
		pair.b->node->deaf = cut % 4 == 2;
		cut_at_next_send(cut % 2 == 0 ? pair.a : pair.b);
		await(resumes(pair.a) > before);
		pair.b->node->deaf = false;
	}
	finish_both(pair);
	assert_true(test_node_counter(pair.a->node, "replayed") > 0);
}

BULK_CASE(resume_carries_a_half_close)
{
	struct pair pair = connect_fragile_nodes(RESUMING, RESUMING);

	exchange(pair);
	cut_at_next_send(pair.a);
	test_link_finish(pair.a);
	await(pair.b->finished.type != 0 && resumes(pair.a) == 1);
	finish_both(pair);
}

BULK_CASE(resume_carries_ops_and_wrapped_buffers)
{
	for (enum direction way = READ; way <= WRITE; way++) {
		struct bulk bulk = bulk_over(connect_fragile_nodes(RESUMING, RESUMING), LONG_OP);
		struct area *text = area_on(bulk.a->node, 200 * KIB);
		unsigned int freed = 0;

		bulk_get_under_way(&bulk, way);
		if (way == READ)
			memcpy(bulk.local->expected, bulk.remote->expected, LONG_OP);
		else
			memcpy(bulk.remote->expected, bulk.local->expected, LONG_OP);
		area_send(text, bulk.a, text->length, &freed);
		cut_at_next_send(bulk.a);
		await(all_taken(bulk.a, bulk.b));
		area_check(bulk.remote);
		await_ops(bulk.a);
		assert_int_equal(resumes(bulk.a), 1);
		finish_both((struct pair){bulk.a, bulk.b});
		assert_int_equal(freed, 1);
	}
}

BULK_CASE(resume_takes_the_second_address)
{
	struct test_node *client = add_fragile_node(RESUMING), *server = add_fragile_node(RESUMING);
	struct rdmsg_listener *first;
	struct pair pair;

	assert_int_equal(rdmsg_listen(server->worker, given_address, &first), 0);
	pair = connect_to(client, test_format("%s,%s", rdmsg_listener_address(first),
					      listen_on(add_node(.sibling = server))));
	assert_ptr_equal(pair.b->node, server);
	rdmsg_listener_close(first);
	cut_at_next_send(pair.a);
	exchange(pair);
	assert_int_equal(resumes(pair.b), 1);
	finish_both(pair);
}

BULK_CASE(resume_gives_up_without_a_listener)
{
	const char *keys = RESUMING ",patience=100ms";
	struct bulk bulk = bulk_over(connect_fragile_nodes(keys, keys), LONG_OP);

	rdmsg_listener_close(bulk.b->request.peer.listener);
	bulk_get_under_way(&bulk, WRITE);
	cut_at_next_send(bulk.a);
	await_closed(bulk.a, RDMSG_REASON_GAVE_UP);
	await_closed(bulk.b, RDMSG_REASON_GAVE_UP);
	assert_int_equal(ops_with_status(bulk.a, ECONNABORTED), 1);
	area_accept(bulk.remote);
}

BULK_CASE(resume_needs_both_ends)
{
	struct pair pair = connect_fragile_nodes(RESUMING, "resume=off");

	assert_false(query(pair.a).resumable || query(pair.b).resumable);
	cut_at_next_send(pair.a);
	queue_messages(pair.a, 1, 8, 8);
	await(pair.a->closed.type != 0 && pair.b->closed.type != 0);
	assert_counter(pair.a->node, "interruptions", 0);
}

BULK_CASE(resume_does_not_undo_an_abort)
{
	struct pair pair = connect_fragile_nodes(RESUMING, RESUMING);

	exchange(pair);
	test_link_abort(pair.a);
	await_closed(pair.b, RDMSG_REASON_DISCONNECTED);
}

BULK_CASE(resume_does_not_retry_a_denied_op)
{
	/* On iWARP the denial comes on the next path, which the target must wait for. */
	const char *impatient =
		device_is_iwarp() ? RESUMING ",patience=3s" : RESUMING ",patience=100ms";
	struct bulk bulk = bulk_over(connect_fragile_nodes(RESUMING, impatient), KIB);

	area_deregister(bulk.remote);
	bulk_start(&bulk, WRITE, 0, KIB);
	await_denied(bulk.a);
	/* iWARP just breaks off, and the next path asks about the key. */
	assert_in_range(test_node_counter(bulk.a->node, "resumes"), 0, device_is_iwarp());
}
