/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A listener's handshakes. A peer gets a session only with a whole TLS hello, and keeps that only
 * if a key's holder has made the hello.
 */
#include "secure/device.h"

/* Returns 0 once the first record is whole, with the input set to that. */
static int
collect_hello(struct greeting *greeting, struct tls_io *io)
{
	uint8_t *hello = greeting->hello;

	if (io->length > sizeof(greeting->hello) - greeting->hello_length)
		return -EPROTO;
	memcpy(hello + greeting->hello_length, io->in, io->length);
	greeting->hello_length += io->length;
	io->in = hello;
	io->length = greeting->hello_length;
	return io->length < (size_t)TLS_HEADER_SIZE + (hello[3] << 8 | hello[4]) ? -EAGAIN : 0;
}

/* Returns the length of the engine's hello, once it has that. */
static int
advance(struct secure_dev *dev, struct greeting *greeting, const struct piece *piece,
	uint8_t hello[RDMSG_CM_CONNECT_DATA])
{
	struct tls_io io = flight_io(&greeting->flight, piece->bytes, piece->length);
	int rc = greeting->tls == NULL ? collect_hello(greeting, &io) : 0;

	if (++greeting->rounds > PIECE_MOST_ROUNDS)
		return -EPROTO;
	if (rc < 0)
		return rc;
	if (greeting->tls == NULL)
		greeting->tls = tls_listen(dev->dev->env.tls);
	if (greeting->tls == NULL)
		return -ENOMEM;
	rc = tls_handshake(greeting->tls, &io);
	greeting->flight.end = io.out - greeting->flight.bytes;
	if (rc == -EAGAIN && !tls_has_answered(greeting->tls))
		return -EPROTO;
	if (rc == -EAGAIN && greeting->queue == &dev->greetings.strangers &&
	    !greetings_promote(&dev->greetings, greeting, secure_now_ns(dev)))
		return -ENOMEM;
	if (rc < 0)
		return rc;
	rc = tls_read(greeting->tls, &io, hello, RDMSG_CM_CONNECT_DATA);
	return rc == 0 ? -EAGAIN : rc;
}

static bool
admit(const struct secure_dev *dev, struct greeting *greeting, struct rdmsg_dev_event *request)
{
	struct secure_id *own = malloc(sizeof(*own));

	if (own == NULL)
		return false;
	*own = (struct secure_id){request->id, greeting->tls, .slot = greeting->slot,
				  .cookie = ++greeting->cookie};
	request->id->wrappers[RDMSG_WRAPPER_SECURE] = own;
	cm_report_proof(own->tls, dev->encrypts, request);
	/* It takes no more pieces, and only waits for greeting_end(). */
	greeting->tls = NULL;
	greeting->rounds = PIECE_MOST_ROUNDS;
	piece_encode(&(struct piece){PIECE_AGAIN}, greeting->answer, sizeof(greeting->answer));
	return true;
}

void
greeting_end(const struct secure_id *own, const uint8_t *refusal, size_t length)
{
	struct greetings *table = &secure_dev_of(own->id->dev)->greetings;
	struct greeting *greeting = greetings_find(table, own->slot);

	if (greeting == NULL || greeting->cookie != own->cookie)
		return;
	if (refusal != NULL)
		memcpy(greeting->answer, refusal, length);
	else
		greetings_forget(table, greeting);
}

/* The engine hears of a request that was refused over keys, so as to count it. */
static bool
reject(struct rdmsg_dev_event *request, const uint8_t *data, size_t length, int error)
{
	inner_ops(request->id)->cm_reject(request->id, data, length);
	request->error = error;
	if (wire_unproven_reason(error) != 0)
		return true;
	inner_ops(request->id)->cm_release(request->id);
	return false;
}

static bool
refuse_in_the_clear(struct rdmsg_dev_event *request)
{
	struct handshake hello, refusal = {WIRE_REFUSAL};
	int reason = wire_handshake_decode(request->data, request->data_length, &hello);
	uint8_t data[WIRE_HANDSHAKE_SIZE];

	refusal.reason = reason != 0 ? reason : RDMSG_REASON_NO_PSK;
	wire_handshake_encode(&refusal, data);
	return reject(request, data, sizeof(data), reason == 0 ? ENOKEY : EPROTO);
}

static bool
ask_to_restart(struct rdmsg_dev_event *request)
{
	uint8_t data[RDMSG_CM_REPLY_DATA];

	piece_encode(&(struct piece){PIECE_AGAIN}, data, sizeof(data));
	return reject(request, data, sizeof(data), 0);
}

static bool
take_piece(struct secure_dev *dev, struct greeting *greeting, const struct piece *piece,
	   struct rdmsg_dev_event *request)
{
	uint8_t hello[RDMSG_CM_CONNECT_DATA];
	int rc = advance(dev, greeting, piece, hello);
	bool is_for_engine;

	if (rc > 0 && admit(dev, greeting, request)) {
		memcpy(request->data, hello, rc);
		request->data_length = rc;
		return true;
	}
	if (rc > 0 || rc == -ENOMEM) {
		is_for_engine = ask_to_restart(request);
	} else {
		/* After a failure, the flight has an alert. */
		flight_take(&greeting->flight,
			    (struct piece){PIECE_ANSWER, .slot = greeting->slot,
					   .cookie = ++greeting->cookie},
			    greeting->answer, sizeof(greeting->answer));
		is_for_engine = reject(request, greeting->answer, sizeof(greeting->answer), -rc);
	}
	if (rc != -EAGAIN)
		greetings_forget(&dev->greetings, greeting);
	return is_for_engine;
}

bool
greet(struct secure_dev *dev, struct rdmsg_dev_event *request)
{
	struct greeting *greeting;
	struct piece piece;

	if (!piece_decode(request->data, request->data_length, &piece) || piece.type > PIECE_NEXT)
		return refuse_in_the_clear(request);
	greeting = piece.type == PIECE_FIRST ? greetings_add(&dev->greetings, secure_now_ns(dev))
					     : greetings_find(&dev->greetings, piece.slot);
	if (greeting == NULL)
		return ask_to_restart(request);
	if (piece.type == PIECE_FIRST)
		greeting->cookie = piece.cookie = dev->dev->env.random(dev->dev->env.arg);
	/* A request comes again if its reject is late or lost, and Linux takes it for a new one. */
	if (piece.cookie + 1 == greeting->cookie)
		return reject(request, greeting->answer, sizeof(greeting->answer), 0);
	return piece.cookie == greeting->cookie ? take_piece(dev, greeting, &piece, request)
						: ask_to_restart(request);
}
