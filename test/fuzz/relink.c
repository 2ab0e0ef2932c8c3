/* SPDX-License-Identifier: BSD-3-Clause */
/* Resuming hellos, welcomes and refusals, made from the ticket of the first handshake. */
#include "relink.h"

#define WAITS 16
#define WAIT_NS (2 * RDMSG_MILLISECOND)

static void
spoil(struct handshake *terms, struct input *input)
{
	struct wire_ticket *ticket = &terms->ticket;

	ticket->arrived += input_error(input);
	ticket->attempt += input_error(input);
	terms->credits += input_error(input);
	ticket->index += input_error(input);
	ticket->token[0] += input_error(input);
	ticket->incarnation += input_error(input);
	terms->incarnation += input_error(input);
	terms->worker += input_error(input);
	terms->buffer_size += input_error(input);
	terms->max_message += input_error(input);
}

static struct handshake
make_terms(struct peer *peer, struct input *input)
{
	unsigned int bits = input_number(input, 1);
	struct handshake terms = peer->own.terms;
	uint32_t lost = RTE_MIN(bits % 8, peer->engine.sent - peer->own.taken);

	peer->ticket.attempt++;
	terms.features |= WIRE_FEATURE_RESUMING;
	terms.data_length = 0;
	terms.worker = RIG_WORKER_ID;
	terms.tag++;
	terms.credits = bits & 8 ? 0 : terms.credits;
	terms.ticket = peer->ticket;
	terms.ticket.arrived = peer->engine.sent - lost;
	terms.ticket.incarnation = peer->engine.terms.incarnation;
	if (bits & 16) {
		peer->lied = true;
		spoil(&terms, input);
	}
	return terms;
}

static void
ask(struct rig_conn *conn, struct input *input)
{
	struct peer *peer = &conn->peer;
	struct handshake hello = make_terms(peer, input), answer;
	bool early = peer->link.held || peer->link.qp != NULL;
	struct stub_link *link = early ? &conn->second_link : &peer->link;
	uint8_t bytes[WIRE_HANDSHAKE_MAX];

	if (link->held)
		return;
	rig_request(link, bytes, wire_handshake_encode(&hello, bytes));
	CHECK(wire_handshake_decode(link->said, link->said_length, &answer) == 0);
	if (answer.kind == WIRE_REFUSAL) {
		CHECK(peer->lied || answer.reason != RDMSG_REASON_PROTOCOL);
		return;
	}
	CHECK(hello.ticket.token[0] == peer->ticket.token[0]);
	if (early) {
		/* The old QP went just in time. Its arrived may have rewound the engine. */
		peer->engine.sent = hello.ticket.arrived;
		stub_raise(link, RDMSG_DEV_DISCONNECTED, NULL, 0);
		return;
	}
	peer_resume(peer, &hello, &answer);
	if (input_choice(input, 2) == 0)
		rig_raise(conn, RDMSG_DEV_ESTABLISHED, NULL, 0);
}

static bool
is_asking(const struct stub_link *link)
{
	return link->held && link->said_length != 0;
}

static void
answer(struct rig_conn *conn, struct input *input)
{
	struct peer *peer = &conn->peer;
	struct handshake hello, reply;
	enum rdmsg_dev_event_type type = RDMSG_DEV_RESPONSE;
	uint8_t bytes[WIRE_HANDSHAKE_MAX];
	unsigned int choice = input_number(input, 1);

	for (int i = 0; i < WAITS && !is_asking(&peer->link); i++)
		rig_wait(WAIT_NS);
	if (!is_asking(&peer->link))
		return;
	CHECK(wire_handshake_decode(peer->link.said, peer->link.said_length, &hello) == 0);
	if (!(hello.features & WIRE_FEATURE_RESUMING))
		return;
	peer->link.said_length = 0;
	if (choice & 1) {
		type = RDMSG_DEV_REJECTED;
		reply = (struct handshake){.kind = WIRE_REFUSAL, .reason = choice / 2 % 32};
		peer->lied |= reply.reason == RDMSG_REASON_PROTOCOL;
	} else {
		reply = make_terms(peer, input);
		peer_resume(peer, &reply, &hello);
	}
	stub_raise(&peer->link, type, bytes, wire_handshake_encode(&reply, bytes));
	for (int i = 0; i < WAITS && peer->link.held && !peer->link.confirmed; i++)
		rig_poll(0);
}

void
relink(struct rig_conn *conn, struct input *input)
{
	if (conn->peer.resumable)
		(conn->peer.own.terms.kind == WIRE_HELLO ? ask : answer)(conn, input);
}

void
relink_break(struct rig_conn *conn)
{
	rig_raise(conn, RDMSG_DEV_DISCONNECTED, NULL, 0);
	for (int i = 0; i < WAITS && conn->peer.link.qp != NULL; i++)
		rig_wait(WAIT_NS);
}
