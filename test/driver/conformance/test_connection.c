/* SPDX-License-Identifier: BSD-3-Clause */
/* Setting connections up, refusing them, and abandoning them at every step. */
#include <errno.h>
#include <poll.h>

#include "driver/conformance/cases.h"

static void
assert_private_data(const struct rdmsg_dev_event *event, size_t length, uint64_t seed)
{
	assert_in_range(event->data_length, length, RDMSG_CM_REPLY_DATA);
	assert_pattern(event->data, length, seed);
	assert_zeros(event->data + length, event->data_length - length);
}

static uint32_t
peer_qp_num(const struct end *end)
{
	enum rdmsg_qp_state state;
	uint32_t peer = UINT32_MAX;

	assert_ok(end->host->queues->qp_query(end->qp, &state, &peer));
	return peer;
}

/* The step that was on its way may still arrive first. */
static void
await_ending(struct host *host, const struct rdmsg_cm_id *id)
{
	struct rdmsg_dev_event event = await_any_event(host, id);

	if (event.type == RDMSG_DEV_RESPONSE || event.type == RDMSG_DEV_ESTABLISHED)
		event = await_any_event(host, id);
	assert_in_range(event.type, RDMSG_DEV_REJECTED, RDMSG_DEV_DISCONNECTED);
}

CASE(set_up_follows_the_steps)
{
	struct rdmsg_dev_event request, response;
	struct end *dialler, *acceptor;

	server_listen();
	dialler = link_dial(server.address, NULL, 0);
	request = next_request();
	assert_ptr_not_equal(request.id, server.listener);
	assert_string_equal(request.local, server.address);
	assert_true(strlen(request.peer) > 0);
	assert_int_equal(peer_qp_num(dialler), 0);

	acceptor = link_accept(&request, NULL, 0);
	assert_int_equal(peer_qp_num(acceptor), dialler->qp_num);
	response = await_event(&client, dialler->id, RDMSG_DEV_RESPONSE);
	assert_string_equal(response.peer, server.address);
	assert_string_equal(response.local, request.peer);
	assert_int_equal(end_state(dialler), RDMSG_QP_INIT);

	link_establish(dialler, &response);
	assert_int_equal(peer_qp_num(dialler), acceptor->qp_num);
	assert_carries(dialler, acceptor);
	await_event(&server, acceptor->id, RDMSG_DEV_ESTABLISHED);
	assert_carries(acceptor, dialler);
	assert_no_events();
}

CASE(private_data_arrives_up_to_its_limits)
{
	static const size_t lengths[][2] = {
		{0, 0},
		{1, 1},
		{RDMSG_CM_CONNECT_DATA - 1, RDMSG_CM_REPLY_DATA - 1},
		{RDMSG_CM_CONNECT_DATA, RDMSG_CM_REPLY_DATA},
	};
	uint8_t asked[RDMSG_CM_CONNECT_DATA], answered[RDMSG_CM_REPLY_DATA];

	server_listen();
	pattern_fill(asked, sizeof(asked), 1);
	pattern_fill(answered, sizeof(answered), 2);
	for (unsigned int i = 0; i < RTE_DIM(lengths); i++) {
		struct end *dialler = link_dial(server.address, asked, lengths[i][0]);
		struct rdmsg_dev_event event = next_request();

		assert_private_data(&event, lengths[i][0], 1);
		link_accept(&event, answered, lengths[i][1]);
		event = await_event(&client, dialler->id, RDMSG_DEV_RESPONSE);
		assert_private_data(&event, lengths[i][1], 2);
	}
}

CASE(a_reject_carries_its_data)
{
	static const size_t lengths[] = {0, 1, RDMSG_CM_REPLY_DATA};
	uint8_t reason[RDMSG_CM_REPLY_DATA];
	struct link link;

	server_listen();
	pattern_fill(reason, sizeof(reason), 3);
	for (unsigned int i = 0; i < RTE_DIM(lengths); i++) {
		struct end *dialler = link_dial(server.address, NULL, 0);
		struct rdmsg_dev_event event = next_request();

		assert_ok(server.ops->cm_reject(event.id, reason, lengths[i]));
		id_release(&server, event.id);
		event = await_event(&client, dialler->id, RDMSG_DEV_REJECTED);
		assert_private_data(&event, lengths[i], 3);
	}
	link = link_through_listener();
	assert_carries(link.client, link.server);
}

CASE(a_dial_is_rejected_if_nobody_listens)
{
	struct rdmsg_dev_event event;

	server_listen();
	id_release(&server, server.listener);
	event = await_event(&client, link_dial(server.address, NULL, 0)->id, RDMSG_DEV_REJECTED);
	assert_private_data(&event, 0, 0);
}

CASE(an_address_has_one_listener_at_a_time)
{
	const char *address = server.address;
	char bound[RDMSG_ADDRESS_SIZE];
	struct rdmsg_cm_id *second = NULL;

	server_listen();
	listen_anywhere(bound);
	assert_string_not_equal(bound, address);
	assert_int_equal(server.ops->cm_listen(server.dev, address, &second, bound), -EADDRINUSE);
	assert_contains(rdmsg_error_text(), address);

	id_release(&server, server.listener);
	assert_ok(server.ops->cm_listen(server.dev, address, &server.listener, bound));
	id_adopt(&server, server.listener);
	assert_string_equal(bound, address);
	link_through_listener();
}

CASE(requests_can_be_answered_in_any_order)
{
	struct rdmsg_dev_event requests[4];
	struct end *diallers[RTE_DIM(requests)];

	server_listen();
	for (uint8_t i = 0; i < (uint8_t)RTE_DIM(requests); i++)
		diallers[i] = link_dial(server.address, &i, sizeof(i));
	for (unsigned int i = 0; i < RTE_DIM(requests); i++)
		requests[i] = next_request();
	/* Its children live on. */
	id_release(&server, server.listener);
	for (unsigned int i = RTE_DIM(requests); i-- > 0;) {
		struct end *acceptor = link_accept(&requests[i], NULL, 0);
		struct end *dialler = diallers[requests[i].data[0] % RTE_DIM(requests)];
		struct rdmsg_dev_event response =
			await_event(&client, dialler->id, RDMSG_DEV_RESPONSE);

		link_establish(dialler, &response);
		assert_carries(dialler, acceptor);
	}
}

CASE(a_dialler_can_release_before_it_connects)
{
	struct rdmsg_cm_id *id = NULL;

	server_listen();
	assert_ok(client.ops->cm_resolve(client.dev, server.address, &id));
	client.ops->cm_release(id);
	run_a_while();
	id_release(&client, link_resolve(server.address)->id);
	assert_no_events();
}

enum step {
	REQUESTED,
	ACCEPTED,
	RESPONDED,
	CONFIRMED,
	ESTABLISHED,
	STEP_COUNT
};

static struct link
set_up_until(enum step step, struct end *unanswered, struct rdmsg_dev_event *request)
{
	struct link link = {link_dial(server.address, NULL, 0), unanswered};
	struct rdmsg_dev_event event = *request = next_request();

	*unanswered = (struct end){.host = &server, .id = event.id};
	if (step >= ACCEPTED)
		link.server = link_accept(&event, NULL, 0);
	if (step >= RESPONDED)
		event = await_event(&client, link.client->id, RDMSG_DEV_RESPONSE);
	if (step >= CONFIRMED)
		link_establish(link.client, &event);
	if (step >= ESTABLISHED)
		await_event(&server, link.server->id, RDMSG_DEV_ESTABLISHED);
	return link;
}

static void
release_at_every_step(const struct host *leaver)
{
	server_listen();
	for (enum step step = REQUESTED; step < STEP_COUNT; step++) {
		struct rdmsg_dev_event request;
		struct end unanswered;
		struct link link = set_up_until(step, &unanswered, &request);
		struct end *leaves = leaver == &client ? link.client : link.server;
		struct end *stays = leaver == &client ? link.server : link.client;

		id_release(leaves->host, leaves->id);
		if (is_iwarp() && stays == &unanswered)
			link_accept(&request, NULL, 0);
		await_ending(stays->host, stays->id);
		id_release(stays->host, stays->id);
	}
	assert_no_events();
}

CASE(a_dialler_can_release_at_every_step)
{
	release_at_every_step(&client);
}

CASE(an_acceptor_can_release_at_every_step)
{
	release_at_every_step(&server);
}

CASE(a_listener_can_release_with_a_request_unread)
{
	struct end *dialler;

	server_listen();
	server.ignores_events = true;
	dialler = link_dial(server.address, NULL, 0);
	run_a_while();
	id_release(&server, server.listener);
	server.ignores_events = false;
	await_ending(&client, dialler->id);
	assert_int_equal(server.event_count, 0);
}

CASE(qps_work_on_after_a_disconnect_or_end_as_the_device_claims)
{
	struct link link = link_up();

	id_release(&client, link.client->id);
	if (is_iwarp()) {
		post_send(link.server, 1, 0, SLOT, 0);
		expect_failure(link.server, 1, RDMSG_WC_FLUSH);
		return;
	}
	await_event(&server, link.server->id, RDMSG_DEV_DISCONNECTED);
	assert_int_equal(end_state(link.client), RDMSG_QP_RTS);
	assert_int_equal(end_state(link.server), RDMSG_QP_RTS);
	assert_carries(link.client, link.server);
	id_release(&server, link.server->id);
	run_a_while();
	assert_carries(link.server, link.client);
	assert_carries(link.client, link.server);
}

CASE(a_peer_that_closes_its_device_disconnects)
{
	struct link link = link_up();

	host_close(&server);
	await_event(&client, link.client->id, RDMSG_DEV_DISCONNECTED);
}

static void
await_event_fd_idle(const struct host *host)
{
	struct pollfd wanted = {.fd = rdmsg_dev_event_fd(host->dev), .events = POLLIN};

	run_until(poll(&wanted, 1, 0) == 0);
}

CASE(event_fd_is_readable_just_when_there_is_work)
{
	struct link link;

	client.sleeps_on_event_fd = true;
	server.sleeps_on_event_fd = true;
	server_listen();
	id_release(&server, server.listener);
	await_event(&client, link_dial(server.address, NULL, 0)->id, RDMSG_DEV_REJECTED);
	link = link_up();
	assert_carries(link.client, link.server);
	await_event_fd_idle(&client);
	await_event_fd_idle(&server);

	id_release(&server, link.server->id);
	await_event(&client, link.client->id, RDMSG_DEV_DISCONNECTED);
	await_event_fd_idle(&client);
	await_event_fd_idle(&server);
}
