/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A QP's number is used again while rdma_cm still holds it for an earlier connection. These cases
 * run on the model, and in the guest on Linux itself.
 */
#include <poll.h>

#include "../../../drivers/verbs/cm_rdma.h"
#include "kit/contract/fixture.h"

static struct cm_rdma *
cm_of(const struct host *host)
{
	return verbs_dev_of(host->dev)->cm_state;
}

static unsigned int
refusals_of(const struct end *end)
{
	return container_of(end->id, struct cm_rdma_id, base)->redials;
}

/* With the same QP. Its earlier id stays with the fixture. */
static void
dial_again(struct end *end)
{
	struct rdmsg_dev_event resolved;

	end_modify(end, RDMSG_QP_RESET, NULL);
	assert_ok(client.ops->cm_resolve(client.dev, server.address, &end->id));
	id_adopt(&client, end->id);
	resolved = await_event(&client, end->id, RDMSG_DEV_RESOLVED);
	end_modify(end, RDMSG_QP_INIT, &resolved.path);
	assert_ok(client.ops->cm_connect(end->id, &end->qp->endpoint, "again", 5));
}

static void
assert_connects(struct end *dialler)
{
	struct rdmsg_dev_event event = next_request();
	struct end *acceptor = link_accept(&event, NULL, 0);

	assert_memory_equal(event.data, "again", 5);
	event = await_event(&client, dialler->id, RDMSG_DEV_RESPONSE);
	link_establish(dialler, &event);
	await_event(&server, acceptor->id, RDMSG_DEV_ESTABLISHED);
	assert_carries(dialler, acceptor);
}

/* As when the disconnect is lost, or the dialler's host has restarted. */
CASE(stale_connection_at_the_listener_is_ended_by_a_dial)
{
	struct link link;

	server_listen();
	link = link_through_listener();
	dial_again(link.client);
	assert_connects(link.client);
	await_event(&server, link.server->id, RDMSG_DEV_DISCONNECTED);
}

CASE(stale_id_that_a_listener_has_yet_to_release_refuses_nothing)
{
	struct link link;

	server_listen();
	link = link_through_listener();
	id_release(&client, link.client->id);
	await_event(&server, link.server->id, RDMSG_DEV_DISCONNECTED);
	dial_again(link.client);
	assert_connects(link.client);
	assert_int_equal(refusals_of(link.client), 0);
}

CASE(stale_id_that_a_dialler_has_yet_to_release_refuses_nothing)
{
	struct rdmsg_dev_event request;
	struct end *dialler;
	struct link link;

	server_listen();
	link = link_through_listener();
	id_release(&server, link.server->id);
	await_event(&client, link.client->id, RDMSG_DEV_DISCONNECTED);
	dialler = link_dial(server.address, NULL, 0);
	request = next_request();
	assert_ok(server.ops->cm_accept(request.id, &link.server->qp->endpoint, NULL, 0));
	await_event(&client, dialler->id, RDMSG_DEV_RESPONSE);
}

static struct end *
dial_a_listener_that_answers_no_disconnect(void)
{
	struct pollfd disconnect = {cm_of(&server)->channel->fd, POLLIN};
	struct link link;

	server_listen();
	link = link_through_listener();
	server.ignores_events = true;
	id_release(&client, link.client->id);
	run_until(poll(&disconnect, 1, 0) == 1);
	dial_again(link.client);
	return link.client;
}

CASE(stale_refusals_are_outlasted)
{
	struct end *dialler = dial_a_listener_that_answers_no_disconnect();

	run_until(refusals_of(dialler) >= 2);
	server.ignores_events = false;
	assert_connects(dialler);
}

CASE(stale_refusals_end_a_dial_at_last)
{
	struct end *dialler = dial_a_listener_that_answers_no_disconnect();

	assert_contains(await_event(&client, dialler->id, RDMSG_DEV_UNREACHABLE).detail,
			"earlier connection");
}

CASE(stale_refusals_stop_with_the_id)
{
	struct end *dialler = dial_a_listener_that_answers_no_disconnect();

	run_until(refusals_of(dialler) >= 2);
	id_release(&client, dialler->id);
	assert_true(LIST_EMPTY(&cm_of(&client)->unanswered));
}
