/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A dialler's handshake. Each piece but the last goes in a *scout*, an id that the engine never
 * sees. The last goes in the engine's own id, whose route its QP was made for.
 */
#include <rte_string_fns.h>

#include "secure/device.h"

#define BACKOFF_NS (8 * RDMSG_MILLISECOND)
#define MOST_DOUBLINGS 7u

int
dial_resolve(struct rdmsg_dev *dev, const char *address, struct rdmsg_cm_id **id)
{
	struct secure_id *own = malloc(sizeof(*own));
	struct dial *dial = calloc(1, sizeof(*dial));
	int rc = own != NULL && dial != NULL
			 ? secure_dev_of(dev)->wrap.inner_ops->cm_resolve(dev, address, id)
			 : cm_fail_tls_memory();

	if (rc != 0) {
		free(own);
		free(dial);
		return rc;
	}
	rte_strscpy(dial->address, address, sizeof(dial->address));
	*own = (struct secure_id){*id, .dial = dial, .is_dialler = true};
	(*id)->wrappers[RDMSG_WRAPPER_SECURE] = own;
	return 0;
}

static void
release_scout(struct dial *dial)
{
	if (dial->scout != NULL)
		inner_ops(dial->scout)->cm_release(dial->scout);
	dial->scout = NULL;
}

void
dial_end(struct secure_id *own)
{
	if (own->dial != NULL)
		release_scout(own->dial);
	list_remove(&own->node);
	free(own->dial);
	own->dial = NULL;
}

static int
send_piece(struct dial *dial, struct rdmsg_cm_id *id)
{
	const struct piece piece = {dial->rounds++ == 0 ? PIECE_FIRST : PIECE_NEXT,
				    .slot = dial->slot, .cookie = dial->cookie};
	uint8_t data[RDMSG_CM_CONNECT_DATA];

	dial->endpoint.is_scout = id == dial->scout;
	flight_take(&dial->flight, piece, data, sizeof(data));
	return inner_ops(id)->cm_connect(id, &dial->endpoint, data, sizeof(data));
}

static int
fail_stranger(void)
{
	return rdmsg_fail(EPROTO,
			  "The peer's answer is no part of a TLS handshake: check that it is "
			  "an rdmsg program.");
}

static int
begin_round(struct secure_id *own)
{
	struct dial *dial = own->dial;
	struct rdmsg_cm_id *scout;
	int rc;

	release_scout(dial);
	if (dial->rounds == PIECE_MOST_ROUNDS)
		return fail_stranger();
	if (tls_is_proven(own->tls) &&
	    dial->flight.end - dial->flight.start <= RDMSG_CM_CONNECT_DATA - PIECE_HEADER_SIZE)
		return send_piece(dial, own->id);
	rc = inner_ops(own->id)->cm_resolve(own->id->dev, dial->address, &scout);
	if (rc == 0) {
		dial->scout = scout;
		scout->wrappers[RDMSG_WRAPPER_SECURE] = own;
	}
	return rc;
}

/* Takes the listener's next bytes. The hello follows the end of the handshake. */
static int
advance(struct secure_id *own, const uint8_t *bytes, size_t length)
{
	struct dial *dial = own->dial;
	struct tls_io io = flight_io(&dial->flight, bytes, length);
	int rc;

	if (tls_is_proven(own->tls))
		return 0;
	rc = tls_handshake(own->tls, &io);
	if (rc == 0 &&
	    !tls_write(own->tls, &io, &(struct iovec){dial->hello, dial->hello_length}, 1))
		rc = cm_fail_tls_memory();
	dial->flight.end = io.out - dial->flight.bytes;
	return rc == -EAGAIN ? 0 : rc;
}

static int
begin_handshake(struct secure_id *own, unsigned int key)
{
	struct dial *dial = own->dial;

	tls_release(own->tls);
	own->tls = tls_dial(own->id->dev->env.tls, key);
	dial->rounds = dial->cookie = dial->slot = dial->flight.start = dial->flight.end = 0;
	return own->tls != NULL ? advance(own, NULL, 0) : cm_fail_tls_memory();
}

int
dial_connect(struct rdmsg_cm_id *id, const struct rdmsg_endpoint *endpoint, const void *data,
	     size_t length)
{
	struct secure_id *own = secure_id_of(id);
	int rc = cm_check_data_length(length, RDMSG_CM_CONNECT_DATA);

	/* One that has ended passes: the caller has an event that says so. */
	if (rc < 0 || own->dial == NULL)
		return rc;
	own->dial->endpoint = *endpoint;
	own->dial->hello_length = length;
	memcpy(own->dial->hello, data, length);
	rc = begin_handshake(own, cm_first_key(endpoint->psk));
	return rc < 0 ? rc : begin_round(own);
}

/* Random exponential backoff, rounded to BACKOFF_NS so that dial_wake() scans seldom. */
static void
back_off(struct secure_id *own)
{
	struct secure_dev *dev = secure_dev_of(own->id->dev);
	uint64_t random = dev->dev->env.random(dev->dev->env.arg);
	struct dial *dial = own->dial;

	release_scout(dial);
	dial->backoffs = RTE_MIN(dial->backoffs + 1, MOST_DOUBLINGS);
	dial->wake_ns = (secure_now_ns(dev) / BACKOFF_NS + 1 + random % (1u << dial->backoffs)) *
			BACKOFF_NS;
	dev->wake_ns = RTE_MIN(dev->wake_ns, dial->wake_ns);
	list_append(&dev->backing_off, &own->node);
}

bool
dial_wake(struct secure_dev *dev, struct rdmsg_dev_event *event)
{
	uint64_t now_ns = secure_now_ns(dev), next_ns = UINT64_MAX;
	struct secure_id *own;

	if (now_ns < dev->wake_ns)
		return false;
	LIST_EACH(own, &dev->backing_off) {
		if (now_ns < own->dial->wake_ns) {
			next_ns = RTE_MIN(next_ns, own->dial->wake_ns);
			continue;
		}
		list_remove(&own->node);
		if (begin_handshake(own, tls_key(own->tls)) < 0 || begin_round(own) < 0) {
			*event = (struct rdmsg_dev_event){.id = own->id};
			cm_report_failure(event, RDMSG_DEV_UNREACHABLE);
			dial_end(own);
			return true;
		}
	}
	dev->wake_ns = next_ns;
	return false;
}

/* An answer in the clear proves nothing, so it can only say why there will be no handshake. */
static int
fail_in_the_clear(const struct rdmsg_dev_event *event)
{
	struct handshake answer;
	int reason = wire_handshake_decode(event->data, event->data_length, &answer);

	if (reason == RDMSG_REASON_VERSION)
		return rdmsg_fail(
			EPROTONOSUPPORT,
			"The peer speaks another version: run matching releases of rdmsg.");
	return reason == 0 ? cm_fail_one_key(true) : fail_stranger();
}

static int
take_piece(struct secure_id *own, const struct rdmsg_dev_event *event)
{
	struct dial *dial = own->dial;
	struct piece piece;
	int rc;

	if (event->type != RDMSG_DEV_REJECTED ||
	    !piece_decode(event->data, event->data_length, &piece))
		return fail_in_the_clear(event);
	if (piece.type == PIECE_AGAIN) {
		back_off(own);
		return 0;
	}
	dial->slot = piece.slot;
	dial->cookie = piece.cookie;
	rc = advance(own, piece.bytes, piece.length);
	if (rc == -EKEYREJECTED && cm_has_next_key(own->id->dev, own->tls, dial->endpoint.psk))
		rc = begin_handshake(own, tls_key(own->tls) + 1);
	return rc < 0 ? rc : begin_round(own);
}

/* Puts the welcome or the refusal in place of its record. */
static int
take_answer(struct secure_id *own, struct rdmsg_dev_event *event)
{
	struct tls_io io = {event->data, event->data_length};
	uint8_t plain[sizeof(event->data)] = {0};
	struct piece piece;
	int got;

	if (piece_decode(event->data, event->data_length, &piece) && piece.type == PIECE_AGAIN)
		return rdmsg_fail(ETIMEDOUT,
				  "The peer stopped waiting for this end's handshake: dial again.");
	got = tls_read(own->tls, &io, plain, sizeof(plain));
	if (got <= 0)
		return cm_fail_changed();
	memcpy(event->data, plain, sizeof(plain));
	event->data_length = got;
	if (event->type == RDMSG_DEV_RESPONSE) {
		cm_report_proof(own->tls, secure_dev_of(own->id->dev)->encrypts, event);
		secure_end_setup(own);
	}
	return 0;
}

/* A reject with only zeros says that nobody listens. */
static bool
is_answer(const struct rdmsg_dev_event *event)
{
	static const uint8_t nothing[sizeof(event->data)];

	return event->type == RDMSG_DEV_RESPONSE ||
	       (event->type == RDMSG_DEV_REJECTED &&
		memcmp(event->data, nothing, event->data_length) != 0);
}

bool
dial_on_event(struct secure_id *own, struct rdmsg_dev_event *event)
{
	bool is_of_scout = event->id != own->id;
	int rc = 0;

	/* Only the first answer is one. */
	if (own->dial == NULL)
		return !is_answer(event);
	if (event->type == RDMSG_DEV_RESOLVED && !is_of_scout)
		return true;
	if (event->type == RDMSG_DEV_RESOLVED)
		rc = send_piece(own->dial, event->id);
	else if (is_answer(event) && is_of_scout)
		rc = take_piece(own, event);
	else if (is_answer(event))
		rc = own->tls != NULL && tls_is_proven(own->tls) ? take_answer(own, event)
								 : fail_stranger();
	if (rc == 0 && is_of_scout && (event->type == RDMSG_DEV_RESOLVED || is_answer(event)))
		return false;
	if (rc < 0)
		cm_report_failure(event, RDMSG_DEV_UNREACHABLE);
	event->id = own->id;
	dial_end(own);
	return true;
}
