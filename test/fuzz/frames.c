/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Fuzzes the engine's handling of frames. The input is a script for two peers and the application.
 * Each frame starts out right, so that it gets past the tag and the running counts, and the script
 * may then spoil it. A peer that keeps to the protocol must never pay for the other.
 */
#include "keys.h"
#include "relink.h"

#define MAX_CREDITS_GIVEN 256

static void
open_conn(struct rig_conn **place, bool dial, unsigned int bits)
{
	const struct handshake terms = {
		.kind = dial ? WIRE_WELCOME : WIRE_HELLO,
		.buffer_size = bits & 1 ? WIRE_MIN_BUFFER : 2 * RIG_BUFFER_SIZE,
		.tag = bits,
		.max_message = bits & 2 ? 40 : 2 * RIG_MAX_MESSAGE,
		.credits = bits & 4 ? 1 : 8,
		.timeout_log2_ms = bits & 8 ? 4 : 12,
		.incarnation = 1,
		.features = WIRE_FEATURE_PACKING | (bits & 32 ? 0 : WIRE_FEATURE_RESUME),
		.ticket = {.token = {3, 4}, .index = 5},
	};
	struct rig_conn *conn = rig_conn_new(&terms);
	uint8_t bytes[RDMSG_CM_REPLY_DATA] = {0};

	if (conn == NULL)
		return;
	wire_handshake_encode(&terms, bytes);
	if (dial)
		rig_dial(conn);
	else
		rig_request(&conn->peer.link, bytes, RDMSG_CM_CONNECT_DATA);
	if (!peer_agree(&conn->peer))
		return;
	*place = conn;
	conn->peer.link.said_length = 0;
	if (dial)
		rig_raise(conn, RDMSG_DEV_RESPONSE, bytes, sizeof(bytes));
	else if (!(bits & 16)) /* or else its first frame completes the handshake */
		rig_raise(conn, RDMSG_DEV_ESTABLISHED, NULL, 0);
}

/* Mostly short, and otherwise anything up to just past the limit. */
static uint32_t
pick_length(struct input *input)
{
	uint32_t length = input_number(input, 1);

	if (length < 160)
		return length;
	return ((length - 160) * 16 + input_choice(input, 16)) % (RIG_MAX_MESSAGE + 8);
}

static void
spoil(struct frame *frame, struct input *input)
{
	enum {
		NOTHING,
		SIZE,
		BYTE,
		WORD,
		WAYS
	};
	unsigned int choice = input_choice(input, 256), place = choice / WAYS;
	rte_le32_t word;

	switch (choice % WAYS) {
	case SIZE:
		frame->size = (frame->size + input_number(input, 2)) % (sizeof(frame->bytes) + 1);
		break;
	case BYTE:
		frame->bytes[place] += input_number(input, 1);
		break;
	case WORD:
		place = place % (sizeof(frame->control) / sizeof(word)) * sizeof(word);
		memcpy(&word, frame->bytes + place, sizeof(word));
		word = rte_cpu_to_le_32(rte_le_to_cpu_32(word) + input_error(input));
		memcpy(frame->bytes + place, &word, sizeof(word));
		break;
	default:
		break;
	}
}

static bool
may_speak(const struct peer *peer)
{
	return peer->own.terms.kind == WIRE_HELLO || peer->link.confirmed;
}

/* What the peer has to say as a receiver rides on whatever it sends. */
static void
peer_speaks(struct peer *peer, unsigned int kind, bool lies, struct input *input)
{
	unsigned int bits = input_number(input, 1), more;
	struct speaker before = peer->own;
	struct frame frame;
	bool allowed;

	if ((bits & 1) && peer->own.limit - peer->engine.spent < MAX_CREDITS_GIVEN)
		peer->own.limit += 1 + (bits >> 4);
	if (bits & 2)
		peer->own.taken = peer->engine.sent;
	if ((bits & 4) && kind >= 2)
		peer->own.grants = peer->engine.asks;
	if (kind == 0) {
		allowed = peer_make_message(peer, pick_length(input), &frame);
	} else if (kind == 1) {
		more = input_number(input, 1);
		allowed = peer_make_batch(peer, 1 + more % 4, more / 4, &frame);
	} else if (kind == 2) {
		allowed = peer_make_ask(peer, pick_length(input), &frame);
	} else {
		more = input_number(input, 1);
		allowed = peer_make_control(peer, more % 4 | (bits & 128 ? WIRE_FINISH_SEEN : 0),
					    1 + more / 16, more / 4 % 4, &frame);
	}
	peer->own = before;
	allowed &= may_speak(peer);
	if (lies) {
		peer->lied = true;
		spoil(&frame, input);
	}
	if (allowed || lies)
		peer_send(peer, &frame);
	if (!(bits & 8))
		rig_poll(0);
}

static void
peer_leaves(struct rig_conn *conn, unsigned int choice, struct input *input)
{
	enum {
		DISCONNECT,
		FAREWELL,
		RESUME,
		BREAK_AND_RESUME,
		WAYS
	};
	struct peer *peer = &conn->peer;
	struct frame frame;

	switch (choice % WAYS) {
	case DISCONNECT:
		rig_raise(conn, RDMSG_DEV_DISCONNECTED, NULL, 0);
		break;
	case FAREWELL:
		peer->lied |= !peer_make_farewell(peer, &frame) || !may_speak(peer);
		peer_send(peer, &frame);
		break;
	case RESUME:
		relink(conn, input);
		break;
	default:
		relink_break(conn);
		relink(conn, input);
		break;
	}
}

static void
application_calls(struct rig_conn *conn, unsigned int choice, struct input *input)
{
	enum {
		FINISH,
		PAUSE,
		ABORT,
		QUERY,
		HOARD,
		READ,
		WRITE,
		CALLS
	};
	struct rdmsg_conn_info info = {.size = sizeof(info)};
	struct rdmsg_worker *w = rig_node->worker;
	struct test_link *app = conn->app;
	bool open = app->closed.type == 0;

	switch (choice % CALLS) {
	case FINISH:
		app->finishing |= rdmsg_finish(w, app->conn) == 0;
		break;
	case PAUSE:
		if ((app->paused ? rdmsg_unpause : rdmsg_pause)(w, app->conn) == 0)
			app->paused = !app->paused;
		break;
	case ABORT:
		CHECK((rdmsg_abort(w, app->conn) == 0) == open);
		app->aborted = true;
		break;
	case QUERY:
		CHECK((rdmsg_conn_query(w, app->conn, &info) == 0) == open);
		CHECK(!open || (info.accepted == app->sent && info.delivered <= app->sent));
		break;
	case READ:
	case WRITE:
		keys_try(conn, choice == READ, input);
		break;
	default:
		rig_toggle_hoard();
		break;
	}
}

static void
step(struct rig_conn **conns, struct input *input)
{
	enum {
		TRUTH = 0,
		LIE = 4,
		SEND = 8,
		RECEIVE,
		POLL,
		DELAY,
		CALL,
		WITHHOLD,
		LEAVE,
		OPEN
	};
	unsigned int choice = input_number(input, 1), action = choice % 16, amount = choice / 32;
	struct rig_conn **place = &conns[choice / 16 % 2], *conn = *place;
	uint32_t length;

	switch (action) {
	case SEND:
		length = pick_length(input);
		rig_send(conn, 1 + amount, length, input_choice(input, 4) == 0);
		break;
	case RECEIVE:
		rig_receive(1 + amount);
		break;
	case POLL:
		rig_poll(amount & 1 ? RDMSG_POLL_NO_SLOW : 0);
		break;
	case DELAY:
		rig_wait(RDMSG_MILLISECOND << (2 * amount));
		break;
	case CALL:
		application_calls(conn, amount, input);
		break;
	case WITHHOLD:
		conn->peer.link.withholding = !conn->peer.link.withholding;
		break;
	case LEAVE:
		peer_leaves(conn, amount, input);
		break;
	case OPEN:
		open_conn(place, amount & 1, input_number(input, 1));
		break;
	default:
		peer_speaks(&conn->peer, action % LIE, action >= LIE, input);
		break;
	}
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input input = {data, size};
	struct rig_conn *conns[2] = {NULL};
	unsigned int bits;

	rig_open(&input);
	bits = input_number(&input, 2);
	open_conn(&conns[0], false, bits % 32);
	open_conn(&conns[1], true, bits / 32 % 32);
	CHECK(conns[0] != NULL && conns[1] != NULL);
	while (input.left > 0)
		step(conns, &input);
	rig_close(bits & 1024);
	return 0;
}
