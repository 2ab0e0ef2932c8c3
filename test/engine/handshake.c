/* SPDX-License-Identifier: BSD-3-Clause */
/* Peers that are not this release of rdmsg. */

#include "engine/fixture.h"
#include "kit/ethernet/switch.h"
#include "kit/raw.h"

#define VERSION_OFFSET 2

static struct raw_peer *
stranger_open(void)
{
	const struct rdmsg_dev_env env = rdmsg_dev_env_real();
	const char *keys = test_network_keys(given_spec, scenario_node_count);

	return raw_open_device(test_format("%s%s", given_spec, keys), &env);
}

/* Dials with these bytes, and returns the reason in the refusal. */
static unsigned int
refusal_of(const char *address, const uint8_t *bytes, size_t length)
{
	const struct raw_conn *conn = raw_dial(stranger_open(), address, bytes, length);
	struct handshake refusal;

	await(conn->ended);
	assert_int_equal(conn->step, RAW_REQUESTED);
	refusal = conn->theirs;
	raw_peers_close();
	assert_int_equal(refusal.kind, WIRE_REFUSAL);
	return refusal.reason;
}

/* Answers a node's dial with these bytes, and expects it to close for this reason. */
static void
answer_with(struct test_node *node, const uint8_t bytes[WIRE_HANDSHAKE_SIZE], bool accept,
	    enum rdmsg_reason reason)
{
	struct raw_peer *stranger = stranger_open();
	struct test_link *link = dial(node, raw_listen_on(stranger, given_address));

	memcpy(stranger->answer, bytes, WIRE_HANDSHAKE_SIZE);
	stranger->rejects = !accept;
	await_closed(link, reason);
	assert_int_equal(stranger->conn_count, 1);
	assert_int_equal(link->connected.type, 0);
	raw_peers_close();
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
	struct test_node *server = add_node();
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
	assert_counter(server, "qps_created", 0);
	exchange(connect_to(server, address));
}
NEEDS_QUEUES(handshake_from_a_stranger_is_refused)

CASE(handshake_answered_by_another_version)
{
	struct test_node *client = add_node();
	uint8_t bytes[WIRE_HANDSHAKE_SIZE];

	encode(bytes, WIRE_REFUSAL, 1);
	bytes[VERSION_OFFSET]++;
	answer_with(client, bytes, false, RDMSG_REASON_VERSION);
	encode(bytes, WIRE_WELCOME, 1);
	bytes[VERSION_OFFSET]++;
	answer_with(client, bytes, true, RDMSG_REASON_VERSION);
	assert_counter(client, "handshake_errors", 2);
}
NEEDS_QUEUES(handshake_answered_by_another_version)

CASE(handshake_answered_with_nonsense)
{
	struct test_node *client = add_node();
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
