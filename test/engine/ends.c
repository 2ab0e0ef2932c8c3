/* SPDX-License-Identifier: BSD-3-Clause */
/* Ends of calls. Their nodes stay frozen, so that only these polls drive the workers. */
#include "engine/ends.h"
#include "kit/pool.h"
#include "rpc/rpc.h"

#define OWN_MBUFS 1023
#define EVENTS_PER_POLL 16

struct end client, server;
const struct rdmsg_env *ends_env;

static void
end_open(struct end *end, const char *keys, const struct rdmsg_rpc_conf *conf)
{
	*end = (struct end){add_node(.spec = keys, .env = ends_env, .spare_mbufs = 1024)};
	end->node->frozen = true;
	end->pool = test_pool_create(OWN_MBUFS, 0, RTE_MBUF_DEFAULT_BUF_SIZE);
	end->address = listen_on(end->node);
	end->rpc = rdmsg_rpc_create(end->node->worker, conf);
	if (end->rpc == NULL)
		fail_msg("%s", rdmsg_last_error());
	assert_int_equal(rdmsg_rpc_serve(end->rpc, METHOD), 0);
}

void
ends_open(const char *keys, const struct rdmsg_rpc_conf *conf)
{
	end_open(&client, keys, conf);
	end_open(&server, keys, conf);
	ends_env = NULL;
}

void
ends_connect(const char *keys, const struct rdmsg_rpc_conf *conf)
{
	ends_open(keys, conf);
	assert_int_equal(rdmsg_rpc_peer(client.rpc, server.address, &client.peer), 0);
	assert_int_equal(end_take(&client, RDMSG_RPC_UP).peer, client.peer);
	server.peer = end_take(&server, RDMSG_RPC_UP).peer;
}

static bool
has_drained(const struct end *end)
{
	struct rdmsg_event event;

	/* A redial may still be on its way. */
	if (rdmsg_poll(end->node->worker, &event, 1, 0) == 1 && event.type == RDMSG_EVENT_REQUEST)
		rdmsg_reject(end->node->worker, event.conn, 0);
	return test_node_counter(end->node, "conns") == 0;
}

void
ends_close(void)
{
	struct end *const ends[] = {&client, &server};

	for (size_t i = 0; i < RTE_DIM(ends); i++) {
		for (int type = RDMSG_RPC_COMPLETED; type < RDMSG_RPC_UP; type++)
			assert_false(end_has(ends[i], type));
		assert_int_equal(rdmsg_rpc_destroy(ends[i]->rpc), 0);
	}
	await(has_drained(&client) + has_drained(&server) == 2);
	for (size_t i = 0; i < RTE_DIM(ends); i++) {
		assert_counter(ends[i]->node, "protocol_errors", 0);
		assert_int_equal(rte_mempool_avail_count(ends[i]->pool), OWN_MBUFS);
		test_node_destroy_worker(ends[i]->node);
		rte_mempool_free(ends[i]->pool);
		ends[i]->node->frozen = false;
	}
}

static void
end_poll(struct end *end)
{
	if (end->frozen || end->rpc == NULL)
		return;
	assert_true(end->count + EVENTS_PER_POLL <= END_EVENTS);
	end->count += rdmsg_rpc_poll(end->rpc, &end->events[end->count], EVENTS_PER_POLL, 0);
}

bool
ends_poll(void)
{
	end_poll(&client);
	end_poll(&server);
	return true;
}

void
ends_linger(void)
{
	linger_polling(ends_poll);
}

static unsigned int
find(const struct end *end, enum rdmsg_rpc_event_type type)
{
	unsigned int i = 0;

	while (i < end->count && end->events[i].type != type)
		i++;
	return i;
}

bool
end_has(const struct end *end, enum rdmsg_rpc_event_type type)
{
	return find(end, type) < end->count;
}

struct rdmsg_rpc_event
end_take(struct end *end, enum rdmsg_rpc_event_type type)
{
	struct rdmsg_rpc_event event;
	unsigned int i;

	if (!end_has(end, type))
		await_ends(end_has(end, type));
	i = find(end, type);
	event = end->events[i];
	memmove(&end->events[i], &end->events[i + 1], (--end->count - i) * sizeof(event));
	return event;
}

rdmsg_request_t
end_take_request(struct end *end)
{
	struct rdmsg_rpc_event event = end_take(end, RDMSG_RPC_REQUEST);

	rte_pktmbuf_free(event.msg);
	return event.request;
}

void
end_expect(struct end *end, struct rdmsg_call *call, int error, bool may_have_run)
{
	struct rdmsg_rpc_event event = end_take(end, RDMSG_RPC_COMPLETED);

	assert_ptr_equal(event.call, call);
	assert_int_equal(event.user, call->user);
	assert_int_equal(call->error, error);
	assert_int_equal(call->may_have_run, may_have_run);
	assert_int_equal(call->outcome, error == 0	     ? RDMSG_CALL_REPLIED
					: error == ECANCELED ? RDMSG_CALL_CANCELLED
					: error == ETIMEDOUT ? RDMSG_CALL_TIMED_OUT
							     : RDMSG_CALL_FAILED);
	assert_int_equal(call->reply != NULL, error == 0);
	assert_null(call->request);
	rte_pktmbuf_free(call->reply);
}

void
end_expect_moved(struct end *end, int error)
{
	assert_int_equal(end_take(end, RDMSG_RPC_MOVED).error, error);
}

struct rdmsg_peer_info
end_peer(const struct end *end)
{
	struct rdmsg_peer_info info = {.size = sizeof(info)};

	assert_int_equal(rdmsg_peer_query(end->rpc, end->peer, &info), 0);
	return info;
}

void
end_expire_request(struct end *end, rdmsg_request_t request)
{
	struct link *link = end->rpc->links.items[(request % REQUEST_MARK) >> REQUEST_LINK_SHIFT];

	link->requests[request % RDMSG_RPC_WINDOW_MAX].deadline_ns = 1;
}

void
ends_exchange(void)
{
	struct rdmsg_call call = {client.peer, .method = METHOD};

	assert_int_equal(rdmsg_rpc_call(client.rpc, &call), 0);
	assert_int_equal(rdmsg_rpc_reply(server.rpc, end_take_request(&server), 0, NULL), 0);
	end_expect(&client, &call, 0, true);
}

struct rte_mbuf *
end_text(const struct end *end, const char *text)
{
	struct rte_mbuf *msg = rte_pktmbuf_alloc(end->pool);

	assert_non_null(msg);
	memcpy(rte_pktmbuf_append(msg, strlen(text) + 1), text, strlen(text) + 1);
	return msg;
}

void
assert_text(struct rte_mbuf *msg, const char *text)
{
	assert_int_equal(msg->nb_segs, 1);
	assert_int_equal(msg->pkt_len, strlen(text) + 1);
	assert_int_equal(msg->data_len, msg->pkt_len);
	assert_string_equal(rte_pktmbuf_mtod(msg, const char *), text);
	rte_pktmbuf_free(msg);
}
