/* SPDX-License-Identifier: BSD-3-Clause */
/* Polls each endpoint, follows its peers, and audits the ledger. */
#include <inttypes.h>
#include <stdio.h>

#include "kit/pool.h"
#include "msg/memory/memory.h"
#include "sim/calls/ledger.h"

#define SOURCE_MBUFS 512
#define SOURCE_ROOM (RTE_PKTMBUF_HEADROOM + 256)
#define DEFAULT_MAX_CALLS 1024
#define PAGE 4096

struct ledger ledger;

void
ledger_begin(uint64_t seed)
{
	ledger = (struct ledger){
		.source = {test_strict_pool_create(SOURCE_MBUFS, SOURCE_ROOM),
			   test_strict_pool_create(SOURCE_MBUFS, SOURCE_ROOM), .random = seed},
		.least_message = UINT32_MAX,
		.dice = ~seed,
	};
	TAILQ_INIT(&ledger.endpoints);
	ledger.disconnects = test_random(&ledger.dice) % 2;
}

void
ledger_allow(unsigned int host, uint32_t reasons)
{
	ledger.allowed_reasons[host] |= reasons;
	ledger.allowed_reasons[0] |= reasons;
}

uint32_t
peer_allowed_reasons(const struct test_peer *peer)
{
	return ledger.allowed_reasons[peer->endpoint->node->host] |
	       ledger.allowed_reasons[peer->host];
}

static struct test_peer *
peer_of(struct endpoint *endpoint, rdmsg_peer_t handle)
{
	struct test_peer *added;

	FOR_EACH_PEER(peer, endpoint)
		if (peer->handle == handle)
			return peer;
	added = test_zeroed(sizeof(*added));
	*added = (struct test_peer){endpoint, handle};
	TAILQ_INSERT_HEAD(&endpoint->peers, added, in_endpoint);
	return added;
}

struct test_peer *
peer_name(struct endpoint *endpoint, const char *address, unsigned int host)
{
	rdmsg_peer_t handle;
	int rc = rdmsg_rpc_peer(endpoint->rpc, address, &handle);
	struct test_peer *peer;

	if (rc == -ENOSPC || rc == -ENODEV)
		return NULL;
	if (rc != 0)
		fail_msg("%s", rdmsg_last_error());
	peer = peer_of(endpoint, handle);
	assert_false(peer->gone);
	snprintf(peer->address, sizeof(peer->address), "%s", address);
	peer->host = host;
	return peer;
}

void
peer_disconnect(struct test_peer *peer)
{
	struct test_call *call;

	/* A connection that is not up yet is aborted. */
	ledger_allow(peer->endpoint->node->host,
		     peer->conn != 0 ? 1u << RDMSG_REASON_FINISHED : ANY_REASON);
	assert_int_equal(rdmsg_rpc_disconnect(peer->endpoint->rpc, peer->handle), 0);
	peer->gone = true;
	TAILQ_FOREACH(call, &peer->endpoint->outstanding, in_caller) {
		if (call->peer == peer) {
			call->cancelled = true;
			call_poison(call);
		}
	}
}

static void
on_up(struct test_peer *peer, rdmsg_conn_t conn)
{
	struct rdmsg_conn_info info = {.size = sizeof(info)};

	assert_false(peer->gone);
	assert_int_equal(peer->ups++, peer->downs);
	peer->conn = conn;
	if (rdmsg_conn_query(peer->endpoint->node->worker, conn, &info) == 0)
		ledger.least_message = RTE_MIN(ledger.least_message, info.max_message);
}

static void
on_down(struct test_peer *peer, unsigned int reason)
{
	if (!(peer_allowed_reasons(peer) >> reason & 1))
		fail_msg("Nothing explains why a peer of host %u went down as %s",
			 peer->endpoint->node->host, rdmsg_reason_name(reason));
	peer->downs++;
	peer->conn = 0;
	peer->quiet = false;
	peer->gone |= peer->address[0] == '\0';
}

static void
on_peer_event(struct test_peer *peer, const struct rdmsg_rpc_event *event)
{
	assert_int_equal(peer->conn == 0,
			 event->type == RDMSG_RPC_UP || event->type == RDMSG_RPC_UNREACHABLE);
	switch (event->type) {
	case RDMSG_RPC_UP:
		on_up(peer, event->engine->conn);
		break;
	case RDMSG_RPC_REQUEST:
		assert_false(peer->gone);
		server_on_request(peer, event);
		break;
	case RDMSG_RPC_QUIET:
	case RDMSG_RPC_BACK:
		assert_int_equal(peer->quiet, event->type == RDMSG_RPC_BACK);
		peer->quiet = !peer->quiet;
		++*(peer->quiet ? &peer->quiets : &peer->backs);
		break;
	case RDMSG_RPC_UNREACHABLE:
		assert_true(peer->address[0] != '\0' && !peer->gone);
		break;
	default:
		assert_int_equal(event->type, RDMSG_RPC_DOWN);
		on_down(peer, event->engine->closed.reason);
		break;
	}
}

static void
on_event(struct endpoint *endpoint, const struct rdmsg_rpc_event *event)
{
	struct test_call *call;

	ledger.trace = test_mix(ledger.trace, scenario_now_ns() + event->type);
	switch (event->type) {
	case RDMSG_RPC_ENGINE:
		test_link_record_event(endpoint->node, event->engine);
		break;
	case RDMSG_RPC_MESSAGE:
		test_node_take_message(endpoint->node, event->msg);
		break;
	case RDMSG_RPC_COMPLETED:
		call = ledger.calls[event->user];
		assert_ptr_equal(event->call, &call->call);
		assert_int_equal(event->peer, call->peer->handle);
		call_on_completed(call);
		break;
	case RDMSG_RPC_MOVED:
		server_on_moved(event);
		break;
	case RDMSG_RPC_CANCELLED:
		server_on_cancelled(endpoint, event);
		break;
	default:
		on_peer_event(peer_of(endpoint, event->peer), event);
		break;
	}
}

static bool
poll_endpoint(struct test_app *app)
{
	struct endpoint *endpoint = container_of(app, struct endpoint, app);
	const struct test_node *node = endpoint->node;
	struct rdmsg_rpc_event events[TEST_MAX_BURST];
	unsigned int count =
		rdmsg_rpc_poll(endpoint->rpc, events, node->max_events, node->poll_flags);
	bool busy;

	assert_in_range(count, 0, node->max_events);
	for (unsigned int i = 0; i < count; i++)
		on_event(endpoint, &events[i]);
	busy = caller_step(endpoint, count == 0);
	return server_step(endpoint) || busy || count > 0;
}

void
endpoint_consume(struct endpoint *endpoint, struct rte_mbuf *msg, uint64_t key)
{
	test_message_check(msg, key);
	msg->tx_offload = key;
	if (endpoint->node->hoarding)
		test_node_hoard(endpoint->node, msg);
	else
		rte_pktmbuf_free(msg);
}

static void
wind_down(struct test_app *app)
{
	struct endpoint *endpoint = container_of(app, struct endpoint, app);

	ledger_allow(endpoint->node->host, ANY_REASON);
	FOR_EACH_PEER(peer, endpoint) {
		if (!peer->gone)
			peer_disconnect(peer);
		if (peer->conn != 0)
			rdmsg_abort(endpoint->node->worker, peer->conn);
	}
}

static void
close_endpoint(struct test_app *app)
{
	struct endpoint *endpoint = container_of(app, struct endpoint, app);
	struct test_call *call;

	assert_int_equal(rdmsg_rpc_destroy(endpoint->rpc), 0);
	endpoint->rpc = NULL;
	while ((call = TAILQ_FIRST(&endpoint->outstanding)) != NULL) {
		call->cancelled = true;
		call_on_completed(call);
	}
	TAILQ_INIT(&endpoint->serving);
	FOR_EACH_PEER(peer, endpoint) {
		peer->gone = true;
		peer->conn = 0;
	}
	assert_int_equal(region_pins(mem_region(endpoint->mem)), 0);
}

struct endpoint *
endpoint_open(struct test_node *node, struct rdmsg_rpc_conf conf)
{
	struct endpoint *endpoint = test_zeroed(sizeof(*endpoint));

	conf.size = sizeof(conf);
	conf.flags = RDMSG_RPC_PLAIN;
	conf.conn_flags = node->rx_in_place ? RDMSG_CONN_RX_IN_PLACE : 0;
	*endpoint = (struct endpoint){
		.app = {poll_endpoint, wind_down, close_endpoint},
		.node = node,
		.rpc = rdmsg_rpc_create(node->worker, &conf),
		.max_calls = conf.max_calls != 0 ? conf.max_calls : DEFAULT_MAX_CALLS,
		.arena = aligned_alloc(PAGE, ARENA_SIZE),
	};
	TAILQ_INIT(&endpoint->peers);
	TAILQ_INIT(&endpoint->outstanding);
	TAILQ_INIT(&endpoint->serving);
	TAILQ_INSERT_TAIL(&ledger.endpoints, endpoint, in_ledger);
	if (endpoint->rpc == NULL ||
	    (node->owns_engine && rdmsg_pool_register(node->engine, ledger.source.pool) != 0))
		fail_msg("%s", rdmsg_last_error());
	endpoint->mem = register_memory(node, endpoint->arena, ARENA_SIZE);
	for (unsigned int method = 0; method < LEDGER_CALLS; method++)
		assert_int_equal(rdmsg_rpc_serve(endpoint->rpc, method), 0);
	node->app = &endpoint->app;
	return endpoint;
}

bool
ledger_is_idle(void)
{
	FOR_EACH_ENDPOINT(endpoint)
		if (!TAILQ_EMPTY(&endpoint->outstanding) || !TAILQ_EMPTY(&endpoint->serving))
			return false;
	return true;
}

static void
endpoint_free(struct endpoint *endpoint)
{
	for (struct test_peer *peer = TAILQ_FIRST(&endpoint->peers), *next; peer != NULL;
	     peer = next) {
		next = TAILQ_NEXT(peer, in_endpoint);
		free(peer);
	}
	free(endpoint->arena);
	free(endpoint);
}

void
ledger_audit(void)
{
	world_audit();
	for (unsigned int i = 0; i < ledger.call_count; i++)
		call_free(ledger.calls[i]);
	for (struct endpoint *endpoint = TAILQ_FIRST(&ledger.endpoints), *next; endpoint != NULL;
	     endpoint = next) {
		next = TAILQ_NEXT(endpoint, in_ledger);
		endpoint_free(endpoint);
	}
	assert_int_equal(ledger.source.externals, 0);
	assert_true(rte_mempool_full(ledger.source.pool));
	assert_true(rte_mempool_full(ledger.source.stray_pool));
	rte_mempool_free(ledger.source.pool);
	rte_mempool_free(ledger.source.stray_pool);
	ledger = (struct ledger){0};
}
