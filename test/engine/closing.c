/* SPDX-License-Identifier: BSD-3-Clause */
/* Every way for a connection to end, and what its closed event says. */
#include "engine/fixture.h"

static void
half_close(bool dialler_first)
{
	struct pair pair = connect_new_nodes(NULL);
	struct test_link *first = dialler_first ? pair.a : pair.b, *second = find_peer(first);

	queue_messages(first, full_or_light(300, 30), 0, 20000);
	first->traffic.then_finish = true;
	await(second->finished.type != 0);
	assert_int_equal(second->received, full_or_light(300, 30));
	assert_int_equal(query(first).state, RDMSG_CONN_ESTABLISHED);

	queue_messages(second, full_or_light(300, 30), 0, 20000);
	await(all_taken(second, first));
	assert_int_equal(first->finished.type, 0);
	finish_both(pair);
	assert_counter(first->node, "conns_finished", 1);
	assert_counter(second->node, "conns_finished", 1);
	assert_counter(first->node, "conns_failed", 0);
	assert_counter(first->node, "completion_errors", 0);
}

CASE_CALL(finish_dialler_first, half_close(true))

CASE(finish_both_at_once)
{
	struct pair pair = connect_new_nodes(NULL);

	test_link_finish(pair.a);
	test_link_finish(pair.b);
	finish_both(pair);
}

CASE(finish_waits_behind_queued_messages)
{
	struct pair pair = connect_new_nodes("min_window=8");

	test_link_pause(pair.b, true);
	queue_messages(pair.a, 3, 0, 1000);
	pair.a->traffic.then_finish = true;
	test_link_finish(pair.b);
	await(pair.a->finishing && pair.a->finished.type != 0);
	linger();
	assert_int_equal(pair.b->finished.type, 0);
	assert_int_equal(pair.b->closed.type, 0);
	assert_int_equal(pair.a->closed.type, 0);
	test_link_pause(pair.b, false);
	finish_both(pair);
}

/* Without queues, a message has arrived once its mbufs are free. */
static uint64_t
arrivals(struct pair pair)
{
	if (!device_has_queues())
		return query(pair.a).tx_mbufs == 0 ? pair.a->sent : 0;
	return test_node_counter(pair.b->node, "rx_completions") -
	       test_node_counter(pair.b->node, "rx_control");
}

/* Leaves three messages queued at a paused end whose peer has aborted. */
static struct test_link *
orphan_with_messages(void)
{
	struct pair pair = connect_new_nodes("min_window=8,coalesce=0");

	test_link_pause(pair.b, true);
	queue_messages(pair.a, 3, 100, 1000);
	await(arrivals(pair) == 3);
	test_link_abort(pair.a);
	await_closed(pair.a, RDMSG_REASON_ABORTED);
	assert_int_equal(pair.a->closed.closed.delivered, 0);
	await(query(pair.b).state == RDMSG_CONN_CLOSING);
	linger();
	assert_int_equal(pair.b->closed.type, 0);
	return pair.b;
}

CASE(closed_waits_behind_queued_messages)
{
	struct test_link *link = orphan_with_messages();

	test_link_pause(link, false);
	await_closed(link, RDMSG_REASON_DISCONNECTED);
	assert_int_equal(link->received, 3);
	assert_int_equal(link->finished.type, 0);
}

CASE(closed_keeps_its_first_cause_after_abort)
{
	struct test_link *link = orphan_with_messages();

	test_link_abort(link);
	await_closed(link, RDMSG_REASON_DISCONNECTED);
	assert_int_equal(link->received, 0);
	assert_true(test_node_counter(link->node, "rx_discarded") >= 3);
}

CASE(closed_counts_only_what_the_peer_took)
{
	struct pair pair = connect_new_nodes("keepalive=20ms");

	queue_messages(pair.a, 50, 0, 3000);
	await(query(pair.a).delivered == 50);
	test_link_pause(pair.b, true);
	queue_messages(pair.a, 7, 0, 3000);
	await(pair.a->sent == 57);
	linger();
	test_link_abort(pair.b);
	await_closed(pair.a, RDMSG_REASON_DISCONNECTED);
	assert_int_equal(pair.a->closed.closed.accepted, 57);
	assert_int_equal(pair.a->closed.closed.delivered, 50);
	assert_true(rte_mempool_full(pair.a->node->source.pool));
	assert_counter(pair.a->node, "conns_failed", 1);
}

static bool
has_reached(const struct test_link *link, const struct test_node *server, unsigned int stage)
{
	const struct test_link *peer = test_link_find_peer(link, server);
	const bool stages[] = {
		true,
		test_node_counter(link->node, "qps") > 0 || peer != NULL,
		peer != NULL,
		peer != NULL && (device_has_queues() ? test_node_counter(server, "qps") > 0
						     : peer->accepted),
		link->connected.type != 0,
		peer != NULL && peer->connected.type != 0,
		link->received > 0,
		link->finishing,
		link->finished.type != 0,
	};

	return stages[stage] || link->closed.type != 0;
}

#define STAGES 9
#define BY_DIALLER 1
#define BY_LISTENER 2

static void
abort_at(struct test_node *client, struct test_node *server, const char *address,
	 unsigned int stage, unsigned int steps_later, unsigned int by)
{
	struct test_link *a = dial(client, address), *b;

	await(has_reached(a, server, stage));
	await(steps_later-- == 0);
	if ((by & BY_DIALLER) != 0 && a->closed.type == 0)
		test_link_abort(a);
	b = by == BY_LISTENER ? await_request(a) : test_link_find_peer(a, server);
	if ((by & BY_LISTENER) != 0 && b != NULL && b->closed.type == 0)
		test_link_abort(b);
	await(test_node_is_quiet(client) && test_node_is_quiet(server));
	if (by == BY_DIALLER && a->finished.type == 0)
		await_closed(a, RDMSG_REASON_ABORTED);
}

static void
abort_everywhere(void **state)
{
	struct test_node *client = add_node(.spec = *state), *server = add_node(.spec = *state);
	const char *address = listen_on(server);

	client->greeting = server->greeting = (struct test_traffic){
		.count = 6,
		.max_length = 30000,
		.shape = TEST_SHAPE_RANDOM,
		.then_finish = true,
	};
	for (unsigned int stage = 0; stage < STAGES; stage++)
		for (unsigned int later = 0; later < full_or_light(4, 1); later++)
			for (unsigned int by = BY_DIALLER; by <= (BY_DIALLER | BY_LISTENER); by++)
				abort_at(client, server, address, stage, later, by);
	assert_counter(client, "protocol_errors", 0);
	assert_counter(server, "protocol_errors", 0);
}

CASE_WITH(abort_in_every_state, abort_everywhere, NULL)
CASE_WITH(abort_in_every_state_without_srq, abort_everywhere, "srq=off")
NEEDS_QUEUES(abort_in_every_state_without_srq)

CASE(abort_twice)
{
	struct pair pair = connect_new_nodes(NULL);

	test_link_abort(pair.a);
	test_link_abort(pair.a);
	assert_int_equal(query(pair.a).state, RDMSG_CONN_CLOSING);
	await_closed(pair.a, RDMSG_REASON_ABORTED);
	await_closed(pair.b, RDMSG_REASON_DISCONNECTED);
}

CASE(abort_of_a_dial_ends_its_request)
{
	struct test_node *client = add_node(), *server = add_node();
	struct test_link *a = dial(client, listen_on(server)), *b;

	server->undecided = true;
	b = await_request(a);
	test_link_abort(a);
	await_closed(a, RDMSG_REASON_ABORTED);
	linger();
	/* A device may tell the listener only once it answers. */
	server->undecided = false;
	await(b->closed.type != 0);
	assert_int_equal(b->connected.type, 0);
}

CASE(abort_within_a_large_message_returns_its_grant)
{
	struct pair pair = connect_nodes("send_queue=4", "rx_budget=0");

	for (unsigned int i = 0; i < 4; i++, pair = redial(pair)) {
		queue_messages(pair.a, 1, 256 << 10, 256 << 10);
		await(test_node_counter(pair.b->node, "rx_grants") > i);
		test_link_abort(i % 2 == 0 ? pair.a : pair.b);
		await(pair.a->closed.type != 0 && pair.b->closed.type != 0);
	}
	queue_messages(pair.a, 2, 256 << 10, 256 << 10);
	finish_both(pair);
}
NEEDS_QUEUES(abort_within_a_large_message_returns_its_grant)

CASE(destroy_worker_with_live_traffic)
{
	struct test_node *client = add_node(), *server = add_node();
	const char *address = listen_on(server);
	struct pair pairs[4];
	struct test_link *late;

	for (size_t i = 0; i < RTE_DIM(pairs); i++) {
		pairs[i] = connect_to(client, address);
		queue_messages(pairs[i].a, UINT32_MAX, 0, 100 << (3 * i));
		queue_messages(pairs[i].b, UINT32_MAX, 0, 100 << (3 * i));
	}
	await(pairs[3].a->received > 2 && pairs[3].b->received > 2);
	server->deaf = true;
	server->undecided = true;
	late = dial(client, address);
	await_request(late);
	test_node_destroy_worker(server);
	assert_true(rte_mempool_full(server->source.pool));
	assert_true(rte_mempool_full(server->rx_pool));
	assert_int_equal(rdmsg_tx_in_flight(server->engine), 0);
	await(client->open_count == 0);
	assert_int_equal(late->connected.type, 0);
}

CASE(destroy_workers_before_closing_the_engine)
{
	struct pair pair = connect_new_nodes(NULL);

	assert_fails(rdmsg_close(pair.a->node->engine), EBUSY, "worker");
	exchange(pair);
	finish_both(pair);
}

static void
churn(void **state)
{
	struct test_node *client = add_node(.spec = *state), *server = add_node(.spec = *state);
	const char *address = listen_on(server);
	struct pair steady = connect_to(client, address);
	unsigned int finished = 0;
	struct test_link *link;

	queue_messages(steady.a, UINT32_MAX, 0, 3000);
	queue_messages(steady.b, UINT32_MAX, 0, 300);
	steady.a->traffic.burst = steady.b->traffic.burst = full_or_light(4, 1);
	client->greeting = server->greeting = (struct test_traffic){
		.count = full_or_light(20, 4),
		.max_length = 5000,
		.shape = TEST_SHAPE_RANDOM,
		.then_finish = true,
	};
	for (unsigned int i = 0; i < 500; i++) {
		await(test_node_counter(client, "conns") < 8 &&
		      test_node_counter(server, "conns") < 8);
		link = dial(client, address);
		if (i % 4 != 0)
			continue;
		/* These are cut off in full flow, by each end in turn. */
		link->traffic.count = UINT32_MAX;
		await(link->received > 0 || link->closed.type != 0);
		test_link_abort(i % 8 == 0 ? link : await_request(link));
	}
	await(client->open_count == 1 && server->open_count == 1);
	TAILQ_FOREACH(link, &client->links, in_all)
		finished += link->closed.closed.reason == RDMSG_REASON_FINISHED;
	assert_int_equal(finished, 375);
	assert_counter(client, "conns_established", 501);
	assert_true(steady.a->received > 0 && steady.b->received > 0);
	steady.a->traffic.count = steady.b->traffic.count = 0;
	finish_both(steady);
}

CASE_WITH(churn_500_connections_under_traffic, churn, "max_conns=24,tx_cap=32")

/* The node fails the case at any event that follows CLOSED, which frees the connection. */
static void
collect_waiting_events(unsigned int per_poll)
{
	struct pair pair = connect_new_nodes(NULL);

	test_link_pause(pair.b, true);
	queue_messages(pair.a, UINT32_MAX, 1000, 1000);
	await(pair.a->blocked);
	pair.a->traffic.count = 0;
	pair.a->node->max_events = 0;
	test_link_pause(pair.b, false);
	test_link_finish(pair.a);
	test_link_finish(pair.b);
	await(pair.b->finished.type != 0);
	linger();
	pair.a->node->max_events = per_poll;
	await_closed(pair.a, RDMSG_REASON_FINISHED);
	assert_int_equal(pair.a->finished.type, RDMSG_EVENT_FINISHED);
}

CASE(closed_is_the_last_of_the_events_that_wait)
{
	collect_waiting_events(1);
	collect_waiting_events(TEST_MAX_BURST);
}
