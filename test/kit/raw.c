/* SPDX-License-Identifier: BSD-3-Clause */
/* A raw peer: takes its connections through the device contract's steps, and records what comes. */
#include "kit/raw.h"
#include "kit/spec.h"
#include "kit/test.h"

#define SEND_DEPTH 64
#define RECEIVES 256
#define OWN_RECEIVES (RECEIVES / RAW_MAX_CONNS) /* of each QP, on a device with no SRQ */
#define CREDITS 64
#define TAG 0x7a61

#define CHECK(call) \
	do { \
		if ((call) != 0) \
			fail_msg("%s: %s", #call, rdmsg_error_text()); \
	} while (0)

struct raw_buffers {
	struct rdmsg_mr *receives_mr; /* if the device needs one */
	uint8_t receives[RECEIVES][RAW_BUFFER];
	uint8_t sends[RAW_MAX_CONNS][SEND_DEPTH][RAW_MAX_SEND];
};

static struct raw_peer *peers;

static bool
has_srq(const struct raw_peer *peer)
{
	return peer->dev->caps.max_srq_wr > 0;
}

static void
post_receive(struct raw_peer *peer, uint64_t index)
{
	struct rdmsg_recv_wr wr = {index, {(uintptr_t)peer->buffers->receives[index], RAW_BUFFER}};
	struct rdmsg_qp *qp = has_srq(peer) ? NULL : peer->conns[index / OWN_RECEIVES].qp;
	unsigned int posted;

	if (peer->buffers->receives_mr != NULL)
		wr.sge.lkey = peer->buffers->receives_mr->lkey;
	CHECK(peer->dev->queues->post_recv(peer->lane, qp, &wr, 1, &posted));
}

struct handshake
raw_handshake(enum wire_kind kind)
{
	return (struct handshake){
		.kind = kind,
		.worker = kind == WIRE_WELCOME,
		.buffer_size = RAW_BUFFER - sizeof(struct wire_header),
		.tag = TAG,
		.max_message = 1 << 20,
		.credits = CREDITS,
		.timeout_log2_ms = 12,
		.incarnation = 1,
	};
}

struct raw_peer *
raw_open_bare(const char *spec, const struct rdmsg_dev_env *env, const struct rdmsg_lane_conf *conf)
{
	struct handshake welcome = raw_handshake(WIRE_WELCOME);
	struct raw_peer *peer = test_zeroed(sizeof(*peer));
	struct rdmsg_lane_conf fitted = *conf;

	peer->send_depth = conf->send_cq_depth / conf->max_qps;
	peer->last_step = RAW_ESTABLISHED;
	peer->answer_length = WIRE_HANDSHAKE_SIZE;
	wire_handshake_encode(&welcome, peer->answer);
	CHECK(test_spec_parse(&peer->spec, spec, &options_table, &peer->options));
	peer->options.min_window = RTE_MIN(peer->options.min_window, peer->options.window);
	CHECK(rdmsg_spec_open(&peer->spec, env, &peer->dev));
	fitted.srq_depth *= has_srq(peer);
	CHECK(peer->dev->queues->lane_create(peer->dev, &fitted, &peer->lane));
	return peer;
}

struct raw_peer *
raw_open_device(const char *spec, const struct rdmsg_dev_env *env)
{
	const struct rdmsg_lane_conf conf = {
		.socket_id = -1,
		.max_qps = RAW_MAX_CONNS,
		.send_cq_depth = RAW_MAX_CONNS * SEND_DEPTH,
		.recv_cq_depth = RECEIVES,
		.srq_depth = RECEIVES,
	};
	struct raw_peer *peer = raw_open_bare(spec, env, &conf);
	struct raw_buffers *buffers = test_resize(NULL, sizeof(*buffers));

	peer->buffers = buffers;
	peer->next = peers;
	peers = peer;
	buffers->receives_mr = NULL;
	if (peer->dev->caps.needs_lkey)
		CHECK(peer->dev->ops->mr_register(peer->dev, buffers->receives,
						  sizeof(buffers->receives),
						  RDMSG_ACCESS_LOCAL_WRITE, &buffers->receives_mr));
	for (unsigned int i = 0; has_srq(peer) && i < RECEIVES; i++)
		post_receive(peer, i);
	return peer;
}

const char *
raw_listen_on(struct raw_peer *peer, const char *address)
{
	char wanted[RDMSG_ADDRESS_SIZE];

	CHECK(peer->dev->ops->address_parse(peer->dev, address, true, wanted));
	CHECK(peer->dev->ops->cm_listen(peer->dev, wanted, &peer->listener, peer->address));
	return peer->address;
}

static struct raw_conn *
conn_add(struct raw_peer *peer, const void *data, size_t length)
{
	const struct rdmsg_qp_conf conf = {.send_depth = peer->send_depth,
					   .recv_depth = has_srq(peer) ? 0 : OWN_RECEIVES};
	struct raw_conn *conn = peer->conns;

	for (; conn->qp != NULL; conn++)
		assert_true(conn + 1 < peer->conns + RAW_MAX_CONNS);
	peer->conn_count += conn == peer->conns + peer->conn_count;
	assert_in_range(length, 0, sizeof(conn->data));
	*conn = (struct raw_conn){.peer = peer, .data_length = length};
	memcpy(conn->data, data, length);
	CHECK(peer->dev->queues->qp_create(peer->lane, &conf, &conn->qp));
	return conn;
}

struct raw_conn *
raw_dial(struct raw_peer *peer, const char *address, const void *data, size_t length)
{
	struct handshake hello = raw_handshake(WIRE_HELLO);
	uint64_t unique = peer->dev->env.random(peer->dev->env.arg);
	uint8_t bytes[WIRE_HANDSHAKE_SIZE];
	struct raw_conn *conn;

	hello.data_length = sizeof(unique);
	memcpy(hello.data, &unique, sizeof(unique));
	wire_handshake_encode(&hello, bytes);
	conn = data != NULL ? conn_add(peer, data, length) : conn_add(peer, bytes, sizeof(bytes));
	conn->dialled = true;
	CHECK(peer->dev->ops->cm_resolve(peer->dev, address, &conn->id));
	conn->id->owner = conn;
	return conn;
}

/* What the engine was told in the handshake, even if the test wrote that itself. */
static uint32_t
credits_given(const struct raw_conn *conn)
{
	struct handshake own;

	wire_handshake_decode(conn->data, conn->data_length, &own);
	return own.credits;
}

struct wire_header
raw_header(const struct raw_conn *conn, enum wire_type type, uint32_t length)
{
	return (struct wire_header){
		.type = type,
		.tag = rte_cpu_to_le_16(conn->theirs.tag),
		.length = rte_cpu_to_le_32(length),
		.limit = rte_cpu_to_le_32(WIRE_COUNT_START + credits_given(conn)),
		.taken = rte_cpu_to_le_32(WIRE_COUNT_START),
	};
}

struct wire_control
raw_control(const struct raw_conn *conn)
{
	const rte_le32_t start = rte_cpu_to_le_32(WIRE_COUNT_START);

	return (struct wire_control){
		.header = raw_header(conn, WIRE_CONTROL, 0),
		.window = rte_cpu_to_le_32(credits_given(conn)),
		.returned = start,
		.asks = start,
		.grants = start,
		.sent = start,
	};
}

void
raw_send(struct raw_conn *conn, const void *bytes, size_t length)
{
	struct raw_peer *peer = conn->peer;
	uint8_t *buffer = peer->buffers->sends[conn - peer->conns][conn->posted % SEND_DEPTH];
	struct rdmsg_sge sge = {(uintptr_t)buffer, length};
	struct rdmsg_send_wr wr = {conn - peer->conns, &sge, length > 0, RDMSG_OP_SEND,
				   RDMSG_SEND_SIGNALLED};
	unsigned int posted;

	assert_in_range(length, 0, RAW_MAX_SEND);
	assert_in_range(conn->posted++ - conn->completed, 0, SEND_DEPTH - 1);
	if (length > 0)
		memcpy(buffer, bytes, length);
	assert_int_equal(peer->dev->queues->post_send(conn->qp, &wr, 1, &posted), 0);
}

void
raw_release(struct raw_conn *conn)
{
	if (conn->id != NULL)
		conn->peer->dev->ops->cm_release(conn->id);
	conn->id = NULL;
}

static void
move_qp(struct raw_conn *conn, enum rdmsg_qp_state first, enum rdmsg_qp_state last,
	const struct rdmsg_route *path)
{
	struct raw_peer *peer = conn->peer;

	for (enum rdmsg_qp_state state = first; state <= last; state++)
		CHECK(peer->dev->queues->qp_modify(conn->qp, state, path));
	if (first != RDMSG_QP_INIT || has_srq(peer) || peer->buffers == NULL)
		return;
	for (unsigned int i = 0; i < OWN_RECEIVES; i++)
		post_receive(peer, (conn - peer->conns) * OWN_RECEIVES + i);
}

static struct raw_conn *
take_request(struct raw_peer *peer, const struct rdmsg_dev_event *event)
{
	struct raw_conn *conn = conn_add(peer, peer->answer, peer->answer_length);
	const struct rdmsg_dev_ops *ops = peer->dev->ops;

	assert_ptr_equal(event->listener, peer->listener);
	conn->id = event->id;
	conn->id->owner = conn;
	conn->step = RAW_REQUESTED;
	if (peer->last_step == RAW_REQUESTED)
		return conn;
	if (peer->rejects) {
		CHECK(ops->cm_reject(conn->id, conn->data, conn->data_length));
		raw_release(conn);
	} else {
		move_qp(conn, RDMSG_QP_INIT, RDMSG_QP_RTS, &event->path);
		CHECK(ops->cm_accept(conn->id, &conn->qp->endpoint, conn->data, conn->data_length));
		conn->step = RAW_ANSWERED;
	}
	return conn;
}

struct raw_conn *
raw_follow(struct raw_peer *peer, const struct rdmsg_dev_event *event)
{
	const struct rdmsg_dev_ops *ops = peer->dev->ops;
	struct raw_conn *conn = event->id->owner;

	assert_in_range(event->data_length, 0, sizeof(event->data));
	if (event->type == RDMSG_DEV_REQUEST)
		conn = take_request(peer, event);
	else
		assert_ptr_equal(conn->id, event->id);
	if (event->data_length > 0)
		wire_handshake_decode(event->data, event->data_length, &conn->theirs);
	if (event->type == RDMSG_DEV_RESOLVED) {
		move_qp(conn, RDMSG_QP_INIT, RDMSG_QP_INIT, &event->path);
		CHECK(ops->cm_connect(conn->id, &conn->qp->endpoint, conn->data,
				      conn->data_length));
		conn->step = RAW_REQUESTED;
	} else if (event->type == RDMSG_DEV_RESPONSE) {
		assert_true(conn->dialled && conn->step == RAW_REQUESTED);
		move_qp(conn, RDMSG_QP_RTR, RDMSG_QP_RTS, &event->path);
		CHECK(ops->cm_establish(conn->id));
		conn->step = RAW_ESTABLISHED;
	} else if (event->type == RDMSG_DEV_ESTABLISHED) {
		assert_true(conn->step >= RAW_ANSWERED);
		conn->step = RAW_ESTABLISHED;
	}
	conn->ended |= event->type >= RDMSG_DEV_REJECTED;
	return conn;
}

static void
keep_frame(struct raw_peer *peer, const struct rdmsg_wc *wc)
{
	struct raw_conn *conn = peer->conns;
	struct raw_frame *frame;

	while (conn->qp->endpoint.qp_num != wc->qp_num)
		conn++;
	conn->frames = test_resize(conn->frames, (conn->frame_count + 1) * sizeof(*frame));
	frame = &conn->frames[conn->frame_count++];
	*frame = (struct raw_frame){.length = wc->byte_len};
	memcpy(frame->bytes, peer->buffers->receives[wc->wr_id], wc->byte_len);
}

static bool
peer_step(struct raw_peer *peer)
{
	const struct rdmsg_dev_ops *ops = peer->dev->ops;
	struct rdmsg_dev_event event;
	struct rdmsg_wc wc;
	bool busy = false;

	peer->lane->now_ns = peer->dev->env.now_ns(peer->dev->env.arg);
	for (; ops->next_event(peer->dev, &event) == 1; busy = true)
		if (event.type <= RDMSG_DEV_DISCONNECTED)
			raw_follow(peer, &event);
	while (peer->dev->queues->poll_send(peer->lane, &wc, 1) == 1)
		peer->conns[wc.wr_id].completed++;
	while (peer->dev->queues->poll_recv(peer->lane, &wc, 1) == 1) {
		if (wc.status == RDMSG_WC_SUCCESS)
			keep_frame(peer, &wc);
		if (wc.status == RDMSG_WC_SUCCESS || has_srq(peer))
			post_receive(peer, wc.wr_id);
	}
	return busy;
}

bool
raw_peers_step(void)
{
	bool busy = false;

	for (struct raw_peer *peer = peers; peer != NULL; peer = peer->next)
		busy |= peer_step(peer);
	return busy;
}

void
raw_close_conn(struct raw_conn *conn)
{
	raw_release(conn);
	if (conn->qp != NULL)
		CHECK(conn->peer->dev->queues->qp_destroy(conn->qp));
	free(conn->frames);
	*conn = (struct raw_conn){0};
}

void
raw_close(struct raw_peer *peer)
{
	const struct rdmsg_dev_ops *ops = peer->dev->ops;

	for (unsigned int i = 0; i < peer->conn_count; i++)
		raw_close_conn(&peer->conns[i]);
	if (peer->listener != NULL)
		ops->cm_release(peer->listener);
	CHECK(peer->dev->queues->lane_destroy(peer->lane));
	if (peer->buffers != NULL && peer->buffers->receives_mr != NULL)
		CHECK(ops->mr_deregister(peer->dev, peer->buffers->receives_mr));
	ops->close(peer->dev);
	rdmsg_spec_free(&peer->spec);
	free(peer->buffers);
	free(peer);
}

void
raw_peers_close(void)
{
	for (struct raw_peer *next; peers != NULL; peers = next) {
		next = peers->next;
		raw_close(peers);
	}
}

void
raw_peers_forget(void)
{
	peers = NULL;
}
