/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A listener's handshakes. An unproven peer has a *greeting*, and no id, QP or connection. It gets
 * a session only with a whole TLS hello, and keeps that only if a key's holder has made the hello.
 */
#include "secure/device.h"

#define EXPIRE_NS (5 * RDMSG_SECOND) /* of silence */
#define YIELD_NS RDMSG_SECOND /* after which it gives way to another, if all slots are taken */

struct greeting {
	struct list node;
	struct tls *tls; /* or NULL */
	uint64_t heard_ns;
	uint32_t cookie; /* one higher in each answer */
	uint16_t slot;
	uint16_t rounds;
	uint16_t hello_length;
	uint8_t hello[TLS_MAX_FLIGHT];
	uint8_t answer[RDMSG_CM_REPLY_DATA]; /* the latest */
	struct flight flight;
};

static uint64_t
now_ns(const struct secure_dev *dev)
{
	return dev->dev->env.now_ns(dev->dev->env.arg);
}

static void
forget(struct secure_dev *dev, struct greeting *greeting)
{
	dev->by_slot[greeting->slot] = NULL;
	dev->greeting_count--;
	list_remove(&greeting->node);
	tls_release(greeting->tls);
	free(greeting);
}

static void
forget_silent(struct secure_dev *dev, uint64_t for_ns, unsigned int down_to)
{
	struct greeting *greeting;

	LIST_EACH(greeting, &dev->greetings) {
		if (dev->greeting_count <= down_to || now_ns(dev) - greeting->heard_ns < for_ns)
			break;
		forget(dev, greeting);
	}
}

void
greetings_expire(struct secure_dev *dev, bool all)
{
	forget_silent(dev, all ? 0 : EXPIRE_NS, 0);
}

static struct greeting *
create(struct secure_dev *dev)
{
	struct greeting *greeting;

	forget_silent(dev, YIELD_NS, SECURE_MAX_GREETINGS - 1);
	greeting = dev->greeting_count < SECURE_MAX_GREETINGS ? calloc(1, sizeof(*greeting)) : NULL;
	if (greeting == NULL)
		return NULL;
	while (dev->by_slot[dev->next_slot] != NULL)
		dev->next_slot = (dev->next_slot + 1) % SECURE_MAX_GREETINGS;
	greeting->slot = dev->next_slot;
	greeting->cookie = dev->dev->env.random(dev->dev->env.arg);
	dev->by_slot[greeting->slot] = greeting;
	dev->greeting_count++;
	return greeting;
}

/* A request comes again if its reject is late or lost, and Linux takes it for a new one. */
static struct greeting *
find_answered(const struct secure_dev *dev, uint16_t slot, uint32_t cookie)
{
	struct greeting *greeting = slot < SECURE_MAX_GREETINGS ? dev->by_slot[slot] : NULL;

	return greeting != NULL && greeting->cookie == cookie + 1 ? greeting : NULL;
}

void
greeting_end(const struct secure_id *own, const uint8_t *refusal, size_t length)
{
	struct secure_dev *dev = secure_dev_of(own->id->dev);
	struct greeting *greeting = find_answered(dev, own->slot, own->cookie);

	if (greeting != NULL && refusal != NULL)
		memcpy(greeting->answer, refusal, length);
	else if (greeting != NULL)
		forget(dev, greeting);
}

static struct greeting *
find(struct secure_dev *dev, const struct piece *piece)
{
	struct greeting *greeting =
		piece->slot < SECURE_MAX_GREETINGS ? dev->by_slot[piece->slot] : NULL;

	if (piece->type == PIECE_FIRST)
		greeting = create(dev);
	else if (greeting != NULL && greeting->cookie != piece->cookie)
		greeting = NULL;
	if (greeting != NULL) {
		greeting->heard_ns = now_ns(dev);
		list_remove(&greeting->node);
		list_append(&dev->greetings, &greeting->node);
	}
	return greeting;
}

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
	if (rc < 0)
		return rc;
	rc = tls_read(greeting->tls, &io, hello, RDMSG_CM_CONNECT_DATA);
	return rc == 0 ? -EAGAIN : rc;
}

static bool
admit(struct secure_dev *dev, struct greeting *greeting, struct rdmsg_dev_event *request)
{
	struct secure_id *own = malloc(sizeof(*own));

	if (own == NULL)
		return false;
	*own = (struct secure_id){request->id, greeting->tls, .slot = greeting->slot,
				  .cookie = greeting->cookie++};
	request->id->wrappers[RDMSG_WRAPPER_SECURE] = own;
	cm_report_proof(own->tls, dev->encrypts, request);
	/* It takes no more pieces, and only waits for greeting_end(). */
	greeting->tls = NULL;
	greeting->rounds = PIECE_MOST_ROUNDS;
	piece_encode(&(struct piece){PIECE_AGAIN}, greeting->answer, sizeof(greeting->answer));
	return true;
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

bool
greet(struct secure_dev *dev, struct rdmsg_dev_event *request)
{
	uint8_t data[RDMSG_CM_REPLY_DATA] = {0};
	struct greeting *greeting;
	struct piece piece;
	int rc;

	if (!piece_decode(request->data, request->data_length, &piece) || piece.type > PIECE_NEXT)
		return refuse_in_the_clear(request);
	greeting = piece.type == PIECE_NEXT ? find_answered(dev, piece.slot, piece.cookie) : NULL;
	if (greeting != NULL)
		return reject(request, greeting->answer, sizeof(data), 0);
	greeting = find(dev, &piece);
	if (greeting == NULL) {
		piece_encode(&(struct piece){PIECE_AGAIN}, data, sizeof(data));
		return reject(request, data, sizeof(data), 0);
	}
	rc = advance(dev, greeting, &piece, data);
	if (rc > 0 && admit(dev, greeting, request)) {
		memcpy(request->data, data, sizeof(data));
		request->data_length = rc;
		return true;
	}
	greeting->cookie++;
	/* After a failure, the flight has an alert. */
	flight_take(
		&greeting->flight,
		(struct piece){PIECE_ANSWER, .slot = greeting->slot, .cookie = greeting->cookie},
		data, sizeof(data));
	memcpy(greeting->answer, data, sizeof(data));
	if (rc != -EAGAIN)
		forget(dev, greeting);
	return reject(request, data, sizeof(data), rc > 0 ? ENOMEM : -rc);
}
