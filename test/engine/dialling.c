/* SPDX-License-Identifier: BSD-3-Clause */
/* Listeners, dials and requests: every way for a connection to begin, or not to. */

#include "engine/fixture.h"

CASE(dial_carries_private_data_both_ways)
{
	static const uint16_t lengths[] = {0, 1, 31, RDMSG_PRIVATE_DATA_MAX};
	/* Zeros at the end must not be taken for a device's padding. */
	static const char question[RDMSG_PRIVATE_DATA_MAX] = "\xffwho is there?";
	static const char answer[] = "0123456789abcdef0123456789ABCDEF";
	struct test_node *client = add_node(), *server = add_node();
	struct rdmsg_listener *listener = listener_on(server, given_address);

	server->undecided = true;
	for (size_t i = 0; i < RTE_DIM(lengths); i++) {
		struct rdmsg_conn_params params = {.data = question, .data_length = lengths[i]};
		struct test_link *a =
			test_link_dial(client, rdmsg_listener_address(listener), params);
		struct test_link *b = await_request(a);
		uint16_t answer_length = RDMSG_PRIVATE_DATA_MAX - lengths[i];

		assert_ptr_equal(b->request.peer.listener, listener);
		assert_int_equal(b->request.peer.length, lengths[i]);
		assert_memory_equal(b->request.peer.data, question, lengths[i]);
		assert_int_equal(test_link_accept(b, answer, answer_length), 0);
		await(a->connected.type != 0 && b->connected.type != 0);
		assert_null(a->connected.peer.listener);
		assert_ptr_equal(b->connected.peer.listener, listener);
		assert_int_equal(a->connected.peer.length, answer_length);
		assert_memory_equal(a->connected.peer.data, answer, answer_length);
	}
}

CASE(dial_tells_who_the_peer_is)
{
	struct test_node *client = add_node(), *server = add_node(.worker_id = 7);
	const char *address = listen_on(server);
	struct pair pair = connect_to(client, address);
	struct rdmsg_conn_info a = query(pair.a), b = query(pair.b);

	assert_string_not_equal(strrchr(address, ':'), ":0");
	assert_int_equal(a.state, RDMSG_CONN_ESTABLISHED);
	assert_int_equal(b.state, RDMSG_CONN_ESTABLISHED);
	assert_int_equal(a.peer_incarnation, rdmsg_incarnation(server->engine));
	assert_int_equal(b.peer_incarnation, rdmsg_incarnation(client->engine));
	assert_int_not_equal(a.peer_incarnation, b.peer_incarnation);
	assert_int_equal(a.peer_worker, 7);
	assert_int_equal(b.peer_worker, 0);
	assert_string_equal(a.peer_address, address);
	assert_string_equal(b.local_address, address);
	assert_string_not_equal(b.peer_address, "");

	assert_int_equal(rdmsg_conn_set_user(client->worker, pair.a->conn, UINT64_MAX), 0);
	assert_int_equal(rdmsg_conn_user(client->worker, pair.a->conn), UINT64_MAX);
	assert_int_equal(rdmsg_conn_set_user(client->worker, pair.a->conn, (uintptr_t)pair.a), 0);
}

CASE(dial_own_worker)
{
	struct test_node *node = add_node();
	struct pair pair = connect_to(node, listen_on(node));

	exchange(pair);
	finish_both(pair);
}

CASE(dial_accepted_later)
{
	struct test_node *client = add_node(), *server = add_node();
	struct pair pair = {.a = dial(client, listen_on(server))};

	server->undecided = true;
	pair.b = await_request(pair.a);
	linger();
	assert_int_equal(pair.a->connected.type, 0);
	assert_int_equal(query(pair.a).state, RDMSG_CONN_CONNECTING);
	assert_int_equal(query(pair.b).state, RDMSG_CONN_CONNECTING);
	assert_int_equal(test_link_accept(pair.b, NULL, 0), 0);
	exchange(pair);
	finish_both(pair);
}

CASE(dial_rejected_with_a_code)
{
	struct test_node *client = add_node(), *server = add_node();
	struct test_link *a = dial(client, listen_on(server)), *b;

	server->undecided = true;
	b = await_request(a);
	assert_int_equal(rdmsg_reject(server->worker, b->conn, 0xfeedc0de), 0);
	await_closed(a, RDMSG_REASON_REJECTED);
	await_closed(b, RDMSG_REASON_ABORTED);
	assert_int_equal(a->closed.closed.code, 0xfeedc0de);
	assert_int_equal(a->connected.type, 0);
}

#define SHORT_CONNECT_TIMEOUT test_format("connect_timeout=%ums", full_or_light(400, 3000))

CASE(dial_request_expires)
{
	struct test_node *client = add_node();
	struct test_node *server = add_node(.spec = SHORT_CONNECT_TIMEOUT);
	struct test_link *a = dial(client, listen_on(server));

	server->undecided = true;
	await_closed(await_request(a), RDMSG_REASON_EXPIRED);
	await_closed(a, RDMSG_REASON_EXPIRED);
}

CASE(dial_expires_when_the_listener_never_polls)
{
	struct test_node *client = add_node(.spec = SHORT_CONNECT_TIMEOUT);
	struct test_node *server = add_node();

	server->frozen = true;
	await_closed(dial(client, listen_on(server)), RDMSG_REASON_EXPIRED);
}

CASE(dial_stops_at_own_max_conns)
{
	struct test_node *client = add_node(.spec = "max_conns=2");
	const char *address = listen_on(add_node());
	struct pair first = connect_to(client, address);
	rdmsg_conn_t conn;

	dial(client, address);
	assert_fails(rdmsg_connect(client->worker, address, NULL, &conn), ENOSPC, "max_conns");
	finish_both(first);
	await(test_node_counter(client, "conns") == 1);
	exchange(connect_to(client, address));
}

CASE(dial_stops_at_the_peers_max_conns)
{
	struct test_node *client = add_node();
	struct test_node *server = add_node(.spec = "max_conns=1");
	const char *address = listen_on(server);
	struct pair first = connect_to(client, address);

	await_closed(dial(client, address), RDMSG_REASON_PEER_FULL);
	assert_int_equal(server->link_count, 1);
	exchange(first);
	finish_both(first);
	await(test_node_counter(server, "conns") == 0);
	exchange(connect_to(client, address));
}

CASE(listener_close_spares_connections_and_requests)
{
	struct test_node *client = add_node(), *server = add_node();
	struct rdmsg_listener *listener = listener_on(server, given_address);
	const char *address = test_format("%s", rdmsg_listener_address(listener));
	struct pair old = connect_to(client, address), asking;

	server->undecided = true;
	asking.a = dial(client, address);
	asking.b = await_request(asking.a);

	rdmsg_listener_close(listener);
	await_closed(dial(client, address), RDMSG_REASON_NO_LISTENER);
	assert_int_equal(test_link_accept(asking.b, NULL, 0), 0);
	exchange(old);
	exchange(asking);
	assert_null(asking.b->connected.peer.listener);
}

/* Later events of the same array may name a listener that the application has just closed. */
CASE(listener_that_is_closed_lasts_until_the_next_poll)
{
	struct test_node *client = add_node(), *server = add_node();
	struct rdmsg_listener *listener = listener_on(server, given_address), *others[4];
	const char *address = test_format("%s", rdmsg_listener_address(listener));
	struct test_link *request = await_request(dial(client, address));

	rdmsg_listener_close(listener);
	/* These would take its memory. */
	for (size_t i = 0; i < RTE_DIM(others); i++) {
		others[i] = listener_on(server, given_address);
		assert_ptr_not_equal(others[i], request->request.peer.listener);
	}
	assert_string_equal(rdmsg_listener_address(request->request.peer.listener), address);
}

CASE(listener_close_refuses_requests_not_yet_reported)
{
	struct test_node *client = add_node(), *server = add_node();
	struct rdmsg_listener *listener = listener_on(server, given_address);
	struct test_link *link = dial(client, rdmsg_listener_address(listener));

	server->frozen = true;
	linger();
	rdmsg_listener_close(listener);
	server->frozen = false;
	await(link->closed.type != 0);
	assert_int_equal(link->connected.type, 0);
	assert_int_equal(server->link_count, 0);
}

CASE(listener_address_is_free_again_after_close)
{
	struct test_node *first = add_node(), *second = add_node();
	struct rdmsg_listener *listener = listener_on(first, given_address), *other;
	bool separate_hosts = device_is_roce() || strcmp(rdmsg_driver(first->engine), "sim") == 0;
	struct test_node *heir = separate_hosts ? first : second;
	const char *address = test_format("%s", rdmsg_listener_address(listener));

	assert_fails(rdmsg_listen(second->worker, address, &other),
		     separate_hosts ? EADDRNOTAVAIL : EADDRINUSE, address);
	rdmsg_listener_close(listener);
	listener_on(heir, address);
	exchange(connect_to(heir == first ? second : first, address));
}

struct shared {
	struct test_node *client, *workers[2];
	struct rdmsg_listener *listeners[2];
	const char *address; /* the second listener's copy */
};

static struct shared
share_a_listener(void)
{
	struct shared shared = {.client = add_node(.spec = "max_conns=16")};

	shared.workers[0] = add_node(.worker_id = 3);
	shared.workers[1] = add_node(.sibling = shared.workers[0], .worker_id = 1023);
	shared.listeners[0] = listener_on(shared.workers[0], given_address);
	shared.listeners[1] =
		listener_on(shared.workers[1], rdmsg_listener_address(shared.listeners[0]));
	shared.address = rdmsg_listener_address(shared.listeners[1]);
	return shared;
}

static struct test_link *
dial_worker(const struct shared *shared, uint16_t id)
{
	return test_link_dial(shared->client, shared->address,
			      (struct rdmsg_conn_params){.peer_worker = id});
}

CASE(shared_listener_spreads_connections)
{
	struct shared shared = share_a_listener();
	struct pair pairs[8];

	for (size_t i = 0; i < RTE_DIM(pairs); i++) {
		pairs[i] = connect_to(shared.client, shared.address);
		assert_int_equal(query(pairs[i].a).peer_worker,
				 rdmsg_worker_id(pairs[i].b->node->worker));
		queue_messages(pairs[i].a, full_or_light(200, 20), 0, 5000);
		queue_messages(pairs[i].b, full_or_light(200, 20), 0, 5000);
	}
	assert_in_range(shared.workers[0]->link_count, 2, 6);
	for (size_t i = 0; i < RTE_DIM(pairs); i++)
		finish_both(pairs[i]);
}

CASE(shared_listener_gives_the_worker_asked_for)
{
	static const int order[] = {1, 1, 0, 0, 0, 1};
	struct shared shared = share_a_listener();

	for (size_t i = 0; i < RTE_DIM(order); i++) {
		struct test_node *wanted = shared.workers[order[i]];
		struct pair pair = {.a = dial_worker(&shared, rdmsg_worker_id(wanted->worker))};

		pair.b = await_request(pair.a);
		assert_ptr_equal(pair.b->node, wanted);
		assert_ptr_equal(pair.b->request.peer.listener, shared.listeners[order[i]]);
		exchange(pair);
	}
}

CASE(shared_listener_lacks_the_worker_asked_for)
{
	struct shared shared = share_a_listener();

	add_node(.sibling = shared.workers[0], .worker_id = 4);
	await_closed(dial_worker(&shared, 4), RDMSG_REASON_NO_WORKER);
	await_closed(dial_worker(&shared, 5), RDMSG_REASON_NO_WORKER);
}

CASE(shared_listener_outlives_its_first_worker)
{
	struct shared shared = share_a_listener();

	test_node_destroy_worker(shared.workers[0]);
	for (int i = 0; i < 3; i++)
		exchange(connect_to(shared.client, shared.address));
	await_closed(dial_worker(&shared, 3), RDMSG_REASON_NO_WORKER);
}
