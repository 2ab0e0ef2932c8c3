/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Fuzzes the handshake: on its own, and as a real engine gets it in a request, a response and a
 * refusal. The input is two bytes of options, and then the private data. What follows the
 * longest handshake spoils the attempts to resume.
 */
#include "relink.h"

#define ROUNDS 3

struct sample {
	const uint8_t *bytes;
	size_t length;
	int reason; /* why it does not decode, or 0 */
	struct handshake terms;
	struct input rest;
};

static struct sample
sample_take(const struct input *input, size_t limit)
{
	struct sample sample = {input->at, RTE_MIN(input->left, limit)};
	uint8_t *exact = malloc(sample.length);

	CHECK(exact != NULL);
	memcpy(exact, sample.bytes, sample.length);
	sample.reason = wire_handshake_decode(exact, sample.length, &sample.terms);
	free(exact);
	if (input->left > WIRE_HANDSHAKE_MAX)
		sample.rest = (struct input){input->at + WIRE_HANDSHAKE_MAX,
					     input->left - WIRE_HANDSHAKE_MAX};
	return sample;
}

static void
check_round_trip(const struct sample *sample)
{
	uint8_t bytes[RDMSG_CM_REPLY_DATA] = {0};
	struct handshake again;

	if (sample->reason != 0) {
		CHECK(sample->reason == RDMSG_REASON_PROTOCOL ||
		      sample->reason == RDMSG_REASON_VERSION ||
		      sample->reason == RDMSG_REASON_NO_PSK);
		return;
	}
	wire_handshake_encode(&sample->terms, bytes);
	CHECK(wire_handshake_decode(bytes, sizeof(bytes), &again) == 0);
	/* Decoding zeroes the padding. */
	/* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison,cert-exp42-c,cert-flp37-c) */
	CHECK(memcmp(&again, &sample->terms, sizeof(again)) == 0);
}

static bool
is_kind(const struct sample *sample, enum wire_kind kind)
{
	return sample->reason == 0 && sample->terms.kind == kind;
}

static void
check_private_data(const struct rdmsg_event *event, const struct handshake *terms)
{
	CHECK(event->peer.length == terms->data_length);
	CHECK(event->peer.length <= RDMSG_PRIVATE_DATA_MAX);
	CHECK(memcmp(event->peer.data, terms->data, terms->data_length) == 0);
}

/* Whatever terms were taken, the connection must work on them. */
static void
use(struct rig_conn *conn)
{
	struct rdmsg_conn_info info = {.size = sizeof(info)};
	struct peer *peer = &conn->peer;
	struct frame frame;

	CHECK(rdmsg_conn_query(rig_node->worker, conn->app->conn, &info) == 0);
	CHECK(info.max_message == peer->max_message && info.fragment_size == peer->fragment_size);
	CHECK(info.peer_incarnation == peer->own.terms.incarnation);
	rig_send(conn, 1, 0, true);
	rig_send(conn, 1, peer->max_message, true);
	CHECK(peer_make_message(peer, 1, &frame));
	peer_send(peer, &frame);
	for (int i = 0; i < ROUNDS; i++) {
		rig_wait(RDMSG_SECOND / 2);
		rig_receive(1);
	}
	CHECK(conn->app->received == 1 && peer->engine.sent != WIRE_COUNT_START);
}

static bool
is_interrupted(const struct rig_conn *conn)
{
	return conn->app->interruptions > conn->app->resumes;
}

/* Whatever ticket was given, an honest peer can resume with it. */
static void
resume(struct rig_conn *conn, struct input input)
{
	bool honest = input.left == 0;

	if (!conn->peer.resumable)
		return;
	conn->peer.link.said_length = 0;
	relink_break(conn);
	CHECK(is_interrupted(conn));
	for (int i = 0; i < ROUNDS && is_interrupted(conn); i++) {
		relink(conn, &input);
		rig_poll(0);
	}
	CHECK(!honest || (!is_interrupted(conn) && conn->app->closed.type == 0));
}

static void
try_request(const struct sample *hello)
{
	struct rig_conn *conn = rig_conn_new(&hello->terms);
	const struct handshake *answer = &conn->peer.engine.terms;
	bool sound = is_kind(hello, WIRE_HELLO) && hello->terms.worker <= RIG_WORKER_ID;

	rig_request(&conn->peer.link, hello->bytes, hello->length);
	if (!peer_agree(&conn->peer)) {
		CHECK(conn->app == NULL);
		CHECK(!sound || hello->terms.features != 0);
		CHECK(hello->reason == 0 || answer->reason == hello->reason);
		return;
	}
	CHECK(sound && answer->kind == WIRE_WELCOME);
	CHECK((answer->features & ~hello->terms.features) == 0);
	check_private_data(&conn->app->request, &hello->terms);
	rig_raise(conn, RDMSG_DEV_ESTABLISHED, NULL, 0);
	use(conn);
	resume(conn, hello->rest);
}

static struct rig_conn *
dial_and_hear(enum rdmsg_dev_event_type type, const struct sample *answer)
{
	struct rig_conn *conn = rig_conn_new(&answer->terms);

	conn->peer.lied =
		!is_kind(answer, WIRE_WELCOME) ||
		(answer->terms.features & ~(WIRE_FEATURE_RESUME | WIRE_FEATURE_PACKING)) != 0 ||
		type != RDMSG_DEV_RESPONSE;
	rig_dial(conn);
	if (is_kind(answer, WIRE_WELCOME))
		CHECK(peer_agree(&conn->peer));
	rig_raise(conn, type, answer->bytes, answer->length);
	return conn;
}

static void
try_response(const struct sample *welcome)
{
	struct rig_conn *conn = dial_and_hear(RDMSG_DEV_RESPONSE, welcome);
	int reason = welcome->reason != 0 ? welcome->reason : RDMSG_REASON_PROTOCOL;

	if (conn->app->connected.type == 0) {
		CHECK(conn->peer.lied && (int)conn->app->closed.closed.reason == reason);
		return;
	}
	CHECK(is_kind(welcome, WIRE_WELCOME));
	check_private_data(&conn->app->connected, &welcome->terms);
	use(conn);
	resume(conn, welcome->rest);
}

/* A peer cannot pass a refusal off as a clean close, or as a failure of this end. */
static void
try_refusal(const struct sample *refusal)
{
	const struct rig_conn *conn = dial_and_hear(RDMSG_DEV_REJECTED, refusal);
	uint32_t reason = conn->app->closed.closed.reason;

	CHECK(conn->app->connected.type == 0 && conn->app->closed.type != 0);
	CHECK(strcmp(rdmsg_reason_name(reason), rdmsg_reason_name(0)) != 0);
	CHECK(reason != RDMSG_REASON_FINISHED && reason != RDMSG_REASON_ABORTED &&
	      reason != RDMSG_REASON_DEVICE_FAILED);
	CHECK(reason != RDMSG_REASON_REJECTED ||
	      (is_kind(refusal, WIRE_REFUSAL) &&
	       conn->app->closed.closed.code == refusal->terms.code));
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input input = {data, size};
	struct sample hello, answer;

	rig_open(&input);
	hello = sample_take(&input, RDMSG_CM_CONNECT_DATA);
	answer = sample_take(&input, RDMSG_CM_REPLY_DATA);
	check_round_trip(&answer);
	try_refusal(&answer);
	try_request(&hello);
	try_response(&answer);
	rig_close(false);
	return 0;
}
