/* SPDX-License-Identifier: BSD-3-Clause */
/* Peers that are not this release of rdmsg, played on the bare device contract. */
#include "dev/dev.h"
#include "engine/fixture.h"
#include "msg/options.h"
#include "msg/wire.h"

#define VERSION_OFFSET 2

struct stranger {
	struct options options;
	struct rdmsg_spec spec;
	struct rdmsg_dev *dev;
	struct rdmsg_lane *lane;
	struct rdmsg_qp *qp;
	struct rdmsg_dev_event event;
};

static void
stranger_open(struct stranger *stranger)
{
	const struct rdmsg_lane_conf lane_conf = {
		.socket_id = SOCKET_ID_ANY,
		.max_qps = 1,
		.send_cq_depth = 4,
		.recv_cq_depth = 4,
	};
	const struct rdmsg_qp_conf qp_conf = {.send_depth = 4, .recv_depth = 4};
	const struct rdmsg_dev_env env = rdmsg_dev_env_real();

	assert_int_equal(options_parse(&stranger->spec, &stranger->options, spec_with(NULL)), 0);
	assert_int_equal(rdmsg_spec_open(&stranger->spec, &env, &stranger->dev), 0);
	assert_int_equal(
		stranger->dev->queues->lane_create(stranger->dev, &lane_conf, &stranger->lane), 0);
	assert_int_equal(stranger->dev->queues->qp_create(stranger->lane, &qp_conf, &stranger->qp),
			 0);
}

static void
stranger_close(struct stranger *stranger)
{
	const struct rdmsg_dev_ops *ops = stranger->dev->ops;

	assert_int_equal(stranger->dev->queues->qp_destroy(stranger->qp), 0);
	assert_int_equal(stranger->dev->queues->lane_destroy(stranger->lane), 0);
	ops->close(stranger->dev);
	rdmsg_spec_free(&stranger->spec);
}

/* A software device sends and receives only while a lane is polled. */
static void
stranger_poll(struct stranger *stranger)
{
	struct rdmsg_dev *dev = stranger->dev;
	struct rdmsg_wc wc;

	stranger->lane->now_ns = dev->env.now_ns(dev->env.arg);
	dev->queues->poll_recv(stranger->lane, &wc, 1);
}

static void
stranger_expect(struct stranger *stranger, enum rdmsg_dev_event_type type)
{
	await((stranger_poll(stranger),
	       stranger->dev->ops->next_event(stranger->dev, &stranger->event) == 1));
	assert_int_equal(stranger->event.type, type);
}

/* Dials with these bytes, and returns the reason in the refusal. */
static unsigned int
refusal_of(const char *address, const uint8_t *bytes, size_t length)
{
	struct handshake refusal;
	struct stranger stranger;
	struct rdmsg_cm_id *id;
	const struct rdmsg_dev_ops *ops;

	stranger_open(&stranger);
	ops = stranger.dev->ops;
	assert_int_equal(ops->cm_resolve(stranger.dev, address, &id), 0);
	stranger_expect(&stranger, RDMSG_DEV_RESOLVED);
	assert_int_equal(
		stranger.dev->queues->qp_modify(stranger.qp, RDMSG_QP_INIT, &stranger.event.path),
		0);
	assert_int_equal(ops->cm_connect(id, &stranger.qp->endpoint, bytes, length), 0);
	stranger_expect(&stranger, RDMSG_DEV_REJECTED);
	ops->cm_release(id);
	stranger_close(&stranger);
	assert_int_equal(
		wire_handshake_decode(stranger.event.data, stranger.event.data_length, &refusal),
		0);
	assert_int_equal(refusal.kind, WIRE_REFUSAL);
	return refusal.reason;
}

/* Answers a node's dial with these bytes, and expects it to close for this reason. */
static void
answer_with(struct test_node *node, const uint8_t bytes[WIRE_HANDSHAKE_SIZE], bool accept,
	    enum rdmsg_reason reason)
{
	char canonical[RDMSG_ADDRESS_SIZE], bound[RDMSG_ADDRESS_SIZE];
	struct rdmsg_cm_id *listener, *id;
	const struct rdmsg_dev_ops *ops;
	struct stranger stranger;
	struct test_link *link;

	stranger_open(&stranger);
	ops = stranger.dev->ops;
	assert_int_equal(ops->address_parse(stranger.dev, given_address, true, canonical), 0);
	assert_int_equal(ops->cm_listen(stranger.dev, canonical, &listener, bound), 0);
	link = dial(node, bound);
	stranger_expect(&stranger, RDMSG_DEV_REQUEST);
	id = stranger.event.id;
	for (int state = RDMSG_QP_INIT; accept && state <= RDMSG_QP_RTS; state++)
		assert_int_equal(
			stranger.dev->queues->qp_modify(stranger.qp, state, &stranger.event.path),
			0);
	assert_int_equal(
		accept ? ops->cm_accept(id, &stranger.qp->endpoint, bytes, WIRE_HANDSHAKE_SIZE)
		       : ops->cm_reject(id, bytes, WIRE_HANDSHAKE_SIZE),
		0);
	await((stranger_poll(&stranger), link->closed.type != 0));
	await_closed(link, reason);
	assert_int_equal(link->connected.type, 0);
	ops->cm_release(id);
	ops->cm_release(listener);
	stranger_close(&stranger);
}

static void
encode(uint8_t bytes[WIRE_HANDSHAKE_SIZE], enum wire_kind kind, uint8_t credits)
{
	const struct handshake handshake = {
		.kind = kind,
		.worker = 1,
		.buffer_size = 2048,
		.max_message = 2048,
		.credits = credits,
		.timeout_log2_ms = 12,
		.reason = RDMSG_REASON_FINISHED,
	};

	wire_handshake_encode(&handshake, bytes);
}

static const uint8_t garbage[WIRE_HANDSHAKE_SIZE] = "GET / HTTP/1.1";

CASE(handshake_from_a_stranger_is_refused)
{
	struct test_node *server = add_node(.spec = NULL);
	const char *address = listen_on(server);
	uint8_t bytes[WIRE_HANDSHAKE_SIZE];

	encode(bytes, WIRE_HELLO, 1);
	assert_int_equal(refusal_of(address, bytes, 8), RDMSG_REASON_PROTOCOL);
	bytes[VERSION_OFFSET]++;
	assert_int_equal(refusal_of(address, bytes, sizeof(bytes)), RDMSG_REASON_VERSION);
	assert_int_equal(refusal_of(address, garbage, sizeof(garbage)), RDMSG_REASON_PROTOCOL);
	assert_int_equal(refusal_of(address, garbage, 0), RDMSG_REASON_PROTOCOL);
	encode(bytes, WIRE_HELLO, 0);
	assert_int_equal(refusal_of(address, bytes, sizeof(bytes)), RDMSG_REASON_PROTOCOL);
	encode(bytes, WIRE_WELCOME, 1);
	assert_int_equal(refusal_of(address, bytes, sizeof(bytes)), RDMSG_REASON_PROTOCOL);

	assert_int_equal(server->link_count, 0);
	assert_int_equal(test_node_counter(server, "qps_created"), 0);
	exchange(connect_to(server, address));
}
NEEDS_QUEUES(handshake_from_a_stranger_is_refused)

CASE(handshake_answered_by_another_version)
{
	struct test_node *client = add_node(.spec = NULL);
	uint8_t bytes[WIRE_HANDSHAKE_SIZE];

	encode(bytes, WIRE_REFUSAL, 1);
	bytes[VERSION_OFFSET]++;
	answer_with(client, bytes, false, RDMSG_REASON_VERSION);
	encode(bytes, WIRE_WELCOME, 1);
	bytes[VERSION_OFFSET]++;
	answer_with(client, bytes, true, RDMSG_REASON_VERSION);
	assert_int_equal(test_node_counter(client, "handshake_errors"), 2);
}
NEEDS_QUEUES(handshake_answered_by_another_version)

CASE(handshake_answered_with_nonsense)
{
	struct test_node *client = add_node(.spec = NULL);
	uint8_t bytes[WIRE_HANDSHAKE_SIZE];

	answer_with(client, garbage, false, RDMSG_REASON_PROTOCOL);
	answer_with(client, garbage, true, RDMSG_REASON_PROTOCOL);
	encode(bytes, WIRE_WELCOME, 0);
	answer_with(client, bytes, true, RDMSG_REASON_PROTOCOL);
	encode(bytes, WIRE_HELLO, 1);
	answer_with(client, bytes, true, RDMSG_REASON_PROTOCOL);
	/* A refusal's reason must not make it pass for a clean close. */
	encode(bytes, WIRE_REFUSAL, 1);
	answer_with(client, bytes, false, RDMSG_REASON_REJECTED);
}
NEEDS_QUEUES(handshake_answered_with_nonsense)
