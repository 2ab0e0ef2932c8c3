/* SPDX-License-Identifier: BSD-3-Clause */
/* Sets up connections from the client host to the server host, by the contract's steps. */
#include "fixture.h"

struct rdmsg_cm_id *
listen_anywhere(char bound[RDMSG_ADDRESS_SIZE])
{
	char canonical[RDMSG_ADDRESS_SIZE];
	struct rdmsg_cm_id *listener = NULL;

	assert_ok(server.ops->address_parse(server.dev, settings.address, true, canonical));
	assert_ok(server.ops->cm_listen(server.dev, canonical, &listener, bound));
	id_adopt(&server, listener);
	return listener;
}

void
server_listen(void)
{
	server.listener = listen_anywhere(server.address);
}

struct rdmsg_dev_event
next_request(void)
{
	return await_event(&server, server.listener, RDMSG_DEV_REQUEST);
}

struct end *
end_create(struct host *host)
{
	static uint64_t last_tag = UINT64_C(0x7a6) << 48;
	struct rdmsg_qp_conf conf = {
		.tag = ++last_tag,
		.send_depth = QUEUE_DEPTH,
		.recv_depth = host->has_srq ? 0 : QUEUE_DEPTH,
	};
	struct end *end = host->ends;

	while (end < &host->ends[MAX_ENDS - 1] && end->qp != NULL)
		end++;
	assert_null(end->qp);
	*end = (struct end){.host = host, .tag = conf.tag};
	assert_ok(host->queues->qp_create(host->lane, &conf, &end->qp));
	end->qp_num = end->qp->endpoint.qp_num;
	return end;
}

void
end_destroy_qp(struct end *end)
{
	struct rdmsg_qp *qp = end->qp;

	end->qp = NULL;
	assert_ok(end->host->queues->qp_destroy(qp));
}

enum rdmsg_qp_state
end_state(const struct end *end)
{
	enum rdmsg_qp_state state = RDMSG_QP_RESET;
	uint32_t peer;

	assert_ok(end->host->queues->qp_query(end->qp, &state, &peer));
	return state;
}

void
end_modify(struct end *end, enum rdmsg_qp_state state, const struct rdmsg_route *path)
{
	assert_ok(end->host->queues->qp_modify(end->qp, state, path));
	assert_int_equal(end_state(end), state);
}

void
end_follow_disconnect(struct end *end)
{
	await_event(end->host, end->id, RDMSG_DEV_DISCONNECTED);
	end_modify(end, RDMSG_QP_ERR, NULL);
	end->has_ended = true;
	end->host->wake_ns = 0;
}

struct end *
link_resolve(const char *address)
{
	char canonical[RDMSG_ADDRESS_SIZE];
	struct end *end = end_create(&client);
	struct rdmsg_dev_event resolved;

	assert_ok(client.ops->address_parse(client.dev, address, false, canonical));
	assert_ok(client.ops->cm_resolve(client.dev, canonical, &end->id));
	id_adopt(&client, end->id);
	resolved = await_event(&client, end->id, RDMSG_DEV_RESOLVED);
	assert_string_equal(resolved.peer, canonical);
	end_modify(end, RDMSG_QP_INIT, &resolved.path);
	return end;
}

struct end *
link_dial(const char *address, const void *data, size_t length)
{
	struct end *end = link_resolve(address);

	assert_ok(client.ops->cm_connect(end->id, &end->qp->endpoint, data, length));
	return end;
}

struct end *
link_accept(const struct rdmsg_dev_event *request, const void *data, size_t length)
{
	struct end *end = end_create(&server);

	end->id = request->id;
	end_modify(end, RDMSG_QP_INIT, &request->path);
	end_modify(end, RDMSG_QP_RTR, &request->path);
	end_modify(end, RDMSG_QP_RTS, &request->path);
	assert_ok(server.ops->cm_accept(end->id, &end->qp->endpoint, data, length));
	return end;
}

void
link_establish(struct end *end, const struct rdmsg_dev_event *response)
{
	end_modify(end, RDMSG_QP_RTR, &response->path);
	end_modify(end, RDMSG_QP_RTS, &response->path);
	assert_ok(client.ops->cm_establish(end->id));
}

struct link
link_answered(struct rdmsg_dev_event *response)
{
	struct link link = {.client = link_dial(server.address, NULL, 0)};
	struct rdmsg_dev_event request = next_request();

	link.server = link_accept(&request, NULL, 0);
	*response = await_event(&client, link.client->id, RDMSG_DEV_RESPONSE);
	return link;
}

struct link
link_through_listener(void)
{
	struct rdmsg_dev_event response;
	struct link link = link_answered(&response);

	link_establish(link.client, &response);
	await_event(&server, link.server->id, RDMSG_DEV_ESTABLISHED);
	return link;
}

struct link
link_up(void)
{
	struct link link;

	server_listen();
	link = link_through_listener();
	id_release(&server, server.listener);
	return link;
}
