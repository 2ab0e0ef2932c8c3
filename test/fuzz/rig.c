/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs a node of the kit, and holds what it sees against the peers' books. */
#include <errno.h>
#include <stdio.h>

#include <rte_errno.h>

#include "kit/clock.h"
#include "msg/worker/worker.h"
#include "rig.h"

#define CONNS 8
#define RX_MBUFS 280
#define SOURCE_MBUFS 128
#define BURST 8U
#define SETTLING_POLLS 8

struct test_node *rig_node;

static struct {
	uint32_t window;
	enum test_shape plain;
	struct rdmsg_mem *mem;
	struct rig_conn conns[CONNS];
	unsigned int count;
} rig;

static const struct rig_conn *
find_conn(rdmsg_conn_t handle)
{
	const struct rig_conn *conn = rig.conns;

	for (; conn->app == NULL || conn->app->conn != handle; conn++)
		CHECK(conn + 1 < rig.conns + rig.count);
	return conn;
}

static void
check_closed(const struct peer *peer, const struct rdmsg_event *event)
{
	/* A false count in a resuming handshake has rewound the books. */
	CHECK((peer->lied && peer->resumable) ||
	      event->closed.delivered <= peer->engine.sent - WIRE_COUNT_START);
	if (peer->lied)
		return;
	CHECK(event->closed.delivered <= peer->own.taken - WIRE_COUNT_START);
	CHECK(event->closed.reason != RDMSG_REASON_PROTOCOL);
	CHECK(event->closed.reason != RDMSG_REASON_QP_ERROR);
}

static void
on_event(struct test_link *app, const struct rdmsg_event *event)
{
	const struct peer *peer = &find_conn(app->conn)->peer;

	if (event->type == RDMSG_EVENT_CLOSED) {
		check_closed(peer, event);
	} else if (event->type == RDMSG_EVENT_FINISHED) {
		CHECK(peer->own.finished);
		CHECK(peer->lied || app->received == peer->own.sent - WIRE_COUNT_START);
	} else if (event->type == RDMSG_EVENT_INTERRUPTED) {
		CHECK(peer->resumable);
	}
}

void
rig_open(struct input *input)
{
	unsigned int bits = input_number(input, 2);
	struct rdmsg_listener *listener;
	char spec[256];

	fuzz_start_eal(32);
	memset(&rig, 0, sizeof(rig));
	test_clock_reset();
	rig.window = bits & 1 ? 2 : 16;
	stub_max_sge = bits & 2 ? 1 : 4;
	stub_max_inline = bits & 4 ? 0 : 64;
	rig.plain = bits & 256 ? TEST_SHAPE_STRAY : TEST_SHAPE_PLAIN;
	snprintf(spec, sizeof(spec),
		 "stub,max_conns=3,max_regions=8,max_message=%u,window=%u,min_window=%u,"
		 "rx_budget=16,tx_cap=16,send_queue=%u,send_budget=8,srq=%u,coalesce=%u,copy=%s,"
		 "op_budget=4,resume=%u,patience=4s",
		 RIG_MAX_MESSAGE, rig.window, bits & 8 ? 1 : 4, bits & 16 ? 4 : 16, !(bits & 32),
		 bits & 64 ? 0 : 48, bits & 128 ? "always" : "auto", !!(bits & 1024));
	rig_node = test_node_open(&(struct test_node_conf){
		.spec = spec,
		.env = &test_clock_env,
		.worker_id = RIG_WORKER_ID,
		.rx_mbufs = RX_MBUFS,
		.data_room = RTE_PKTMBUF_HEADROOM + RIG_BUFFER_SIZE,
		.source_mbufs = SOURCE_MBUFS,
		.source_room = RTE_PKTMBUF_HEADROOM + RIG_BUFFER_SIZE,
		.strict_pools = true,
	});
	rig_node->on_event = on_event;
	rig_node->device_may_fail = true; /* a frame with a wrong tag is a stale completion */
	CHECK(rdmsg_listen(rig_node->worker, "here", &listener) == 0);
}

struct rig_conn *
rig_conn_new(const struct handshake *peer_terms)
{
	if (rig.count == CONNS)
		return NULL;
	peer_init(&rig.conns[rig.count].peer, peer_terms);
	return &rig.conns[rig.count++];
}

static void
adopt(struct rig_conn *conn, struct test_link *app)
{
	CHECK(conn->app == NULL);
	conn->app = app;
	conn->peer.own.key = app->rx_key;
	conn->peer.engine.key = app->tx_key;
}

void
rig_poll(unsigned int flags)
{
	struct rdmsg_event events[2];
	unsigned int count;

	rdmsg_control_step(rig_node->engine);
	count = rdmsg_poll(rig_node->worker, events, RTE_DIM(events), flags);
	CHECK(count <= RTE_DIM(events));
	for (unsigned int i = 0; i < count; i++) {
		CHECK(events[i].type != RDMSG_EVENT_WORKER_FAILED);
		test_link_record_event(rig_node, &events[i]);
		if (events[i].type == RDMSG_EVENT_REQUEST) {
			adopt(&rig.conns[rig.count - 1], TAILQ_LAST(&rig_node->links, test_links));
			CHECK(test_link_accept(rig.conns[rig.count - 1].app, NULL, 0) == 0);
		}
	}
	/* A window of credits is all that a peer can have, or have queued. */
	for (const struct rig_conn *conn = rig.conns; conn < rig.conns + rig.count; conn++) {
		const struct peer *peer = &conn->peer;

		if (conn->app == NULL || conn->app->connected.type == 0 || peer->lied)
			continue;
		CHECK(peer->engine.limit - peer->own.spent <= rig.window);
		CHECK(peer->own.sent - WIRE_COUNT_START - conn->app->received <=
		      rig.window + RIG_MAX_MESSAGE / RIG_BUFFER_SIZE);
	}
}

void
rig_wait(uint64_t ns)
{
	test_clock_ns += ns;
	rig_poll(0);
}

/* The steps of other connections may be ahead of this one's. */
static void
await_handshake(const struct stub_link *link)
{
	for (int i = 0; i < 3 * SETTLING_POLLS && link->said_length == 0; i++)
		rig_poll(0);
	CHECK(link->said_length != 0);
}

void
rig_request(struct stub_link *link, const uint8_t *hello, size_t length)
{
	test_node_release_hoard(rig_node);
	stub_raise(link, RDMSG_DEV_REQUEST, hello, length);
	await_handshake(link);
}

void
rig_dial(struct rig_conn *conn)
{
	const char address[] = {(char)('0' + (conn - rig.conns)), 0};

	if (rig_node->worker->free_count == 0) {
		CHECK(rdmsg_connect(rig_node->worker, address, NULL, &(rdmsg_conn_t){0}) ==
		      -ENOSPC);
		return;
	}
	adopt(conn, test_link_dial(rig_node, address, (struct rdmsg_conn_params){0}));
	stub_dials[conn - rig.conns] = &conn->peer.link;
	await_handshake(&conn->peer.link);
}

void
rig_raise(struct rig_conn *conn, enum rdmsg_dev_event_type type, const uint8_t *data, size_t length)
{
	const struct test_link *app = conn->app;

	stub_raise(&conn->peer.link, type, data, length);
	for (int i = 0; i < SETTLING_POLLS && app->connected.type + app->closed.type == 0; i++)
		rig_poll(0);
	rdmsg_control_step(rig_node->engine);
}

void
rig_send(struct rig_conn *conn, unsigned int count, uint32_t length, bool plain)
{
	struct rte_mbuf *msgs[BURST] = {NULL};
	uint16_t made = 0, taken;

	for (; made < count && made < BURST; made++) {
		msgs[made] = test_link_make(conn->app, made, length,
					    plain ? rig.plain : TEST_SHAPE_RANDOM);
		if (msgs[made] == NULL)
			break;
	}
	taken = test_link_send(conn->app, msgs, made);
	CHECK(taken == 0 || length <= conn->peer.max_message);
	CHECK(taken == made || rte_errno != EMSGSIZE || length > conn->peer.max_message);
	rte_pktmbuf_free_bulk(msgs + taken, made - taken);
}

void
rig_receive(unsigned int count)
{
	struct rte_mbuf *msgs[BURST];
	uint16_t taken = rdmsg_rx_burst(rig_node->worker, msgs, RTE_MIN(count, BURST));

	for (uint16_t i = 0; i < taken; i++) {
		const struct rig_conn *conn = find_conn(rdmsg_mbuf_conn(msgs[i]));

		CHECK(conn->app->closed.type == 0 && msgs[i]->pkt_len <= conn->peer.max_message);
		CHECK(conn->peer.lied ||
		      count_after(conn->peer.own.sent, WIRE_COUNT_START + conn->app->received));
		test_link_record_message(rig_node, msgs[i]);
	}
	rte_pktmbuf_free_bulk(msgs, taken);
}

struct rdmsg_iov
rig_piece(uint8_t length)
{
	static uint8_t memory[UINT8_MAX];

	if (rig.mem == NULL)
		CHECK(rdmsg_mem_register(rig_node->engine, memory, UINT8_MAX, 0, &rig.mem) == 0);
	return (struct rdmsg_iov){rig.mem, memory + sizeof(memory) - length, length};
}

void
rig_toggle_hoard(void)
{
	if (rig_node->hoard_count > 0)
		test_node_release_hoard(rig_node);
	else
		while (!rte_mempool_empty(rig_node->rx_pool))
			test_node_hoard(rig_node, rte_pktmbuf_alloc(rig_node->rx_pool));
}

/* The pool stays as empty as it is. */
static void
wind_down(void)
{
	static const char *const zeros[] = {"bad_completions", "quarantined", "drain_timeouts"};

	for (struct rig_conn *conn = rig.conns; conn < rig.conns + rig.count; conn++) {
		/* A farewell is waited for. */
		conn->peer.link.withholding &= !conn->peer.resumable;
		if (conn->app != NULL && conn->app->closed.type == 0)
			test_link_abort(conn->app);
	}
	for (int polls = 0; rig_node->open_count > 0; polls++) {
		CHECK(polls < 3 * SETTLING_POLLS);
		rig_poll(0);
	}
	for (size_t i = 0; i < RTE_DIM(zeros); i++)
		CHECK(test_node_counter(rig_node, zeros[i]) == 0);
	CHECK(test_node_is_quiet(rig_node) && rdmsg_tx_in_flight(rig_node->engine) == 0);
}

void
rig_close(bool abruptly)
{
	if (abruptly)
		test_node_destroy_worker(rig_node);
	else
		wind_down();
	test_node_release_hoard(rig_node);
	CHECK(rig.mem == NULL || rdmsg_mem_deregister(rig.mem) == 0);
	test_nodes_close(&rig_node, 1);
}
