/* SPDX-License-Identifier: BSD-3-Clause */
/* The engine under test, its application, and the audit at the end of an input. */
#include <errno.h>
#include <stdio.h>

#include <rte_errno.h>

#include "kit/test.h"
#include "rig.h"

#define CONNS 8
#define MBUFS 320
#define BURST 8
#define SETTLING_POLLS 8

struct rdmsg_worker *rig_worker;

static struct rte_mempool *rx_pool, *source_pool;

static struct {
	struct rdmsg *engine;
	uint64_t now_ns, random;
	uint32_t window;
	struct rdmsg_mem *mem;
	struct rig_conn conns[CONNS];
	unsigned int count;
	struct rte_mbuf *hoard[MBUFS];
	unsigned int hoarded;
} rig;

static uint64_t
now_ns(void *arg __rte_unused)
{
	return rig.now_ns;
}

static uint64_t
next_random(void *arg __rte_unused)
{
	return test_random(&rig.random);
}

static struct rte_mempool *
pool_create(const char *name)
{
	struct rte_mempool *pool = rte_pktmbuf_pool_create(
		name, MBUFS, 0, 0, RTE_PKTMBUF_HEADROOM + RIG_BUFFER_SIZE, SOCKET_ID_ANY);

	CHECK(pool != NULL);
	return pool;
}

static void
prepare_process(void)
{
	fuzz_start_eal(32);
	rx_pool = pool_create("rx");
	source_pool = pool_create("source");
}

void
rig_open(struct input *input)
{
	const struct rdmsg_env env = {sizeof(env), RDMSG_ENV_MANUAL_CONTROL, now_ns, next_random};
	struct rdmsg_worker_conf conf = {.size = sizeof(conf), .id = RIG_WORKER_ID};
	unsigned int bits = input_number(input, 2);
	struct rdmsg_listener *listener;
	char spec[256];

	if (rx_pool == NULL)
		prepare_process();
	memset(&rig, 0, sizeof(rig));
	rig.now_ns = RDMSG_SECOND;
	rig.window = bits & 1 ? 2 : 16;
	stub_max_sge = bits & 2 ? 1 : 4;
	stub_max_inline = bits & 4 ? 0 : 64;
	snprintf(spec, sizeof(spec),
		 "stub,max_conns=3,max_regions=8,max_message=%u,window=%u,min_window=%u,"
		 "rx_budget=16,tx_cap=16,send_queue=%u,send_budget=8,srq=%u,coalesce=%u,copy=%s,"
		 "op_budget=4,resume=%u,patience=4s",
		 RIG_MAX_MESSAGE, rig.window, bits & 8 ? 1 : 4, bits & 16 ? 4 : 16, !(bits & 32),
		 bits & 64 ? 0 : 48, bits & 128 ? "always" : "auto", !!(bits & 1024));
	rig.engine = rdmsg_open_env(spec, &env);
	CHECK(rig.engine != NULL);
	CHECK((bits & 256) || rdmsg_pool_register(rig.engine, source_pool) == 0);
	conf.rx_pool = rx_pool;
	rig_worker = rdmsg_worker_create(rig.engine, &conf);
	CHECK(rig_worker != NULL);
	CHECK(rdmsg_listen(rig_worker, "here", &listener) == 0);
}

struct rig_conn *
rig_conn_new(const struct handshake *peer_terms)
{
	if (rig.count == CONNS)
		return NULL;
	peer_init(&rig.conns[rig.count].peer, peer_terms);
	return &rig.conns[rig.count++];
}

static struct rig_conn *
find_open(rdmsg_conn_t handle)
{
	struct rig_conn *conn = rig.conns;

	for (; conn->handle != handle; conn++)
		CHECK(conn + 1 < rig.conns + rig.count);
	CHECK(conn->closed.type == 0);
	return conn;
}

static void
check_closed(const struct rig_conn *conn, const struct rdmsg_event *event)
{
	const struct peer *peer = &conn->peer;

	CHECK(event->closed.accepted == conn->sent && event->closed.received == conn->received);
	CHECK(conn->done == conn->started && event->closed.delivered <= conn->sent);
	/* A false count in a resuming handshake has rewound the books. */
	CHECK((peer->lied && peer->resumable) ||
	      event->closed.delivered <= peer->engine.sent - WIRE_COUNT_START);
	CHECK(event->closed.reason != RDMSG_REASON_FINISHED ||
	      event->closed.delivered == conn->sent);
	if (peer->lied)
		return;
	CHECK(event->closed.delivered <= peer->own.taken - WIRE_COUNT_START);
	CHECK(event->closed.reason != RDMSG_REASON_PROTOCOL);
	CHECK(event->closed.reason != RDMSG_REASON_QP_ERROR);
}

static void
record(struct rdmsg_event *place, const struct rdmsg_event *event)
{
	CHECK(place->type == 0);
	*place = *event;
}

static void
on_event(const struct rdmsg_event *event)
{
	struct rig_conn *conn = &rig.conns[rig.count - 1];

	CHECK(event->type != RDMSG_EVENT_WORKER_FAILED);
	if (event->type == RDMSG_EVENT_REQUEST) {
		CHECK(conn->handle == 0);
		conn->handle = event->conn;
		record(&conn->request, event);
		CHECK(rdmsg_accept(rig_worker, conn->handle, NULL) == 0);
		return;
	}
	conn = find_open(event->conn);
	if (event->type == RDMSG_EVENT_CONNECTED) {
		record(&conn->connected, event);
	} else if (event->type == RDMSG_EVENT_CLOSED) {
		check_closed(conn, event);
		record(&conn->closed, event);
	} else if (event->type == RDMSG_EVENT_FINISHED) {
		CHECK(conn->peer.own.finished);
		CHECK(conn->peer.lied || conn->received == conn->peer.own.sent - WIRE_COUNT_START);
		record(&conn->finished, event);
	} else if (event->type == RDMSG_EVENT_DONE) {
		CHECK(conn->done < conn->started && event->done.cookie == conn->done);
		conn->done++;
	} else if (event->type != RDMSG_EVENT_WRITABLE) {
		CHECK(conn->peer.resumable && conn->connected.type != 0);
		CHECK(conn->interrupted == (event->type == RDMSG_EVENT_RESUMED));
		conn->interrupted = !conn->interrupted;
	}
}

void
rig_poll(unsigned int flags)
{
	struct rdmsg_event events[2];
	unsigned int count;

	rdmsg_control_step(rig.engine);
	count = rdmsg_poll(rig_worker, events, RTE_DIM(events), flags);
	CHECK(count <= RTE_DIM(events));
	for (unsigned int i = 0; i < count; i++)
		on_event(&events[i]);
	/* A window of credits is all that a peer can have, or have queued. */
	for (const struct rig_conn *conn = rig.conns; conn < rig.conns + rig.count; conn++) {
		const struct peer *peer = &conn->peer;

		if (conn->connected.type == 0 || peer->lied)
			continue;
		CHECK(peer->engine.limit - peer->own.spent <= rig.window);
		CHECK(peer->own.sent - WIRE_COUNT_START - conn->received <=
		      rig.window + RIG_MAX_MESSAGE / RIG_BUFFER_SIZE);
	}
}

void
rig_wait(uint64_t ns)
{
	rig.now_ns += ns;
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
	if (rig.hoarded > 0)
		rig_toggle_hoard();
	stub_raise(link, RDMSG_DEV_REQUEST, hello, length);
	await_handshake(link);
}

void
rig_dial(struct rig_conn *conn)
{
	const char address[] = {(char)('0' + (conn - rig.conns)), 0};
	int rc = rdmsg_connect(rig_worker, address, NULL, &conn->handle);

	CHECK(rc == 0 || rc == -ENOSPC);
	stub_dials[conn - rig.conns] = &conn->peer.link;
	if (rc == 0)
		await_handshake(&conn->peer.link);
}

void
rig_raise(struct rig_conn *conn, enum rdmsg_dev_event_type type, const uint8_t *data, size_t length)
{
	stub_raise(&conn->peer.link, type, data, length);
	for (int i = 0; i < SETTLING_POLLS && conn->connected.type + conn->closed.type == 0; i++)
		rig_poll(0);
	rdmsg_control_step(rig.engine);
}

static struct rte_mbuf *
message_make(uint32_t count, uint32_t length, uint32_t segment_size)
{
	struct rte_mbuf *head = NULL;
	uint32_t offset = 0;

	do {
		struct rte_mbuf *seg = rte_pktmbuf_alloc(source_pool);

		if (seg == NULL) {
			rte_pktmbuf_free(head);
			return NULL;
		}
		rte_pktmbuf_append(seg, RTE_MIN(length - offset, segment_size));
		for (uint32_t i = 0; i < seg->data_len; i++)
			rte_pktmbuf_mtod(seg, uint8_t *)[i] = peer_pattern(count, length, offset++);
		if (head == NULL)
			head = seg;
		else
			rte_pktmbuf_chain(head, seg);
	} while (offset < length);
	return head;
}

void
rig_send(struct rig_conn *conn, unsigned int count, uint32_t length, uint32_t segment_size)
{
	struct rte_mbuf *msgs[BURST] = {NULL};
	uint16_t made = 0, taken;

	for (; made < count && made < BURST; made++) {
		msgs[made] =
			message_make(WIRE_COUNT_START + conn->sent + made, length, segment_size);
		if (msgs[made] == NULL)
			break;
	}
	taken = rdmsg_tx_burst(rig_worker, conn->handle, msgs, made);
	CHECK(taken == 0 || length <= conn->peer.max_message);
	CHECK(taken == made || rte_errno != EMSGSIZE || length > conn->peer.max_message);
	conn->sent += taken;
	rte_pktmbuf_free_bulk(msgs + taken, made - taken);
}

static void
check_message(const struct rte_mbuf *msg)
{
	struct rig_conn *conn = find_open(rdmsg_mbuf_conn(msg));
	uint32_t count = WIRE_COUNT_START + conn->received++, offset = 0, segments = 0;

	CHECK(conn->connected.type != 0 && conn->finished.type == 0);
	CHECK(!conn->paused && !conn->aborted);
	CHECK(msg->pkt_len <= conn->peer.max_message);
	CHECK(conn->peer.lied || count_after(conn->peer.own.sent, count));
	for (const struct rte_mbuf *seg = msg; seg != NULL; seg = seg->next, segments++) {
		CHECK(seg->data_off + seg->data_len <= seg->buf_len);
		for (uint32_t i = 0; i < seg->data_len; i++)
			CHECK(rte_pktmbuf_mtod(seg, const uint8_t *)[i] ==
			      peer_pattern(count, msg->pkt_len, offset++));
	}
	CHECK(offset == msg->pkt_len && segments == msg->nb_segs);
}

void
rig_receive(unsigned int count)
{
	struct rte_mbuf *msgs[BURST];
	uint16_t taken = rdmsg_rx_burst(rig_worker, msgs, RTE_MIN(count, (unsigned int)BURST));

	for (uint16_t i = 0; i < taken; i++)
		check_message(msgs[i]);
	rte_pktmbuf_free_bulk(msgs, taken);
}

struct rdmsg_iov
rig_piece(uint8_t length)
{
	static uint8_t memory[UINT8_MAX];

	if (rig.mem == NULL)
		CHECK(rdmsg_mem_register(rig.engine, memory, sizeof(memory), 0, &rig.mem) == 0);
	return (struct rdmsg_iov){rig.mem, memory + sizeof(memory) - length, length};
}

void
rig_toggle_hoard(void)
{
	if (rig.hoarded > 0) {
		rte_pktmbuf_free_bulk(rig.hoard, rig.hoarded);
		rig.hoarded = 0;
	} else {
		rig.hoarded = rte_mempool_avail_count(rx_pool);
		CHECK(rig.hoarded == 0 ||
		      rte_pktmbuf_alloc_bulk(rx_pool, rig.hoard, rig.hoarded) == 0);
	}
}

static uint64_t
counter(const char *name)
{
	uint64_t value;

	CHECK(rdmsg_counter_read(rig_worker, name, &value) == 0);
	return value;
}

static void
wind_down(void)
{
	static const char *const zeros[] = {"conns",	       "qps",	      "tx_mbufs",
					    "bad_completions", "quarantined", "drain_timeouts"};

	for (struct rig_conn *conn = rig.conns; conn < rig.conns + rig.count; conn++) {
		/* A farewell is waited for. */
		conn->peer.link.withholding &= !conn->peer.resumable;
		if (conn->handle != 0 && conn->closed.type == 0)
			CHECK(rdmsg_abort(rig_worker, conn->handle) == 0);
	}
	for (const struct rig_conn *conn = rig.conns; conn < rig.conns + rig.count; conn++) {
		for (int polls = 0; conn->handle != 0 && conn->closed.type == 0; polls++) {
			CHECK(polls < 3 * SETTLING_POLLS);
			rig_poll(0);
		}
	}
	for (size_t i = 0; i < RTE_DIM(zeros); i++)
		CHECK(counter(zeros[i]) == 0);
	CHECK(rdmsg_tx_in_flight(rig.engine) == 0);
}

/* rte_mempool_avail_count() would hide the surplus that a double free leaves. */
static void
check_full(struct rte_mempool *pool)
{
	void *all[MBUFS], *surplus;

	CHECK(rte_mempool_get_bulk(pool, all, MBUFS) == 0);
	CHECK(rte_mempool_get(pool, &surplus) != 0);
	rte_mempool_put_bulk(pool, all, MBUFS);
}

void
rig_close(bool abruptly)
{
	if (!abruptly)
		wind_down();
	rdmsg_worker_destroy(rig_worker);
	CHECK(rig.mem == NULL || rdmsg_mem_deregister(rig.mem) == 0);
	CHECK(rdmsg_close(rig.engine) == 0);
	rte_pktmbuf_free_bulk(rig.hoard, rig.hoarded);
	check_full(rx_pool);
	check_full(source_pool);
}
