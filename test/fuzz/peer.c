/* SPDX-License-Identifier: BSD-3-Clause */
/* The far end of one connection. One set of books serves for the frames of either end. */
#include "peer.h"
#include "fuzz.h"
#include "kit/message.h"

#define HEADER ((uint32_t)sizeof(struct wire_header))

static uint32_t
credits_of(const struct speaker *speaker, const struct speaker *other)
{
	return other->limit - speaker->spent;
}

/* Writes the next bytes of the message, or checks them. Returns the place after them. */
static uint8_t *
note_data(struct speaker *speaker, uint8_t *at, const uint8_t *end, bool fill)
{
	static uint8_t message[PEER_MAX_MESSAGE];
	uint32_t size = RTE_MIN((uint32_t)(end - at), speaker->left);

	/* One that is longer must never be delivered, so its bytes do not matter. */
	if (speaker->length <= sizeof(message)) {
		const uint8_t *part = message + speaker->length - speaker->left;

		test_message_fill(message, speaker->key + (speaker->sent - WIRE_COUNT_START),
				  speaker->length);
		if (fill)
			memcpy(at, part, size);
		CHECK(memcmp(at, part, size) == 0);
	}
	speaker->left -= size;
	speaker->spent++;
	speaker->sent += speaker->left == 0;
	return at + size;
}

static void
note_control(struct speaker *speaker, const struct wire_control *control)
{
	speaker->spent += rte_le_to_cpu_32(control->returned) - speaker->returned;
	speaker->returned = rte_le_to_cpu_32(control->returned);
	if (rte_le_to_cpu_32(control->asks) != speaker->asks) {
		speaker->asking = true;
		speaker->asks = rte_le_to_cpu_32(control->asks);
		speaker->ask_length = rte_le_to_cpu_32(control->ask_length);
	}
	speaker->grants = rte_le_to_cpu_32(control->grants);
	speaker->finished |= control->header.count & WIRE_FINISH;
}

static void
note_frame(struct speaker *speaker, struct frame *frame, bool fill)
{
	const struct wire_header *header = &frame->header;
	uint8_t *payload = frame->bytes + HEADER, *end = frame->bytes + frame->size;
	uint32_t even_length = rte_le_to_cpu_32(header->length);
	uint32_t table = even_length == 0 ? header->count * sizeof(rte_le16_t) : 0;

	speaker->limit = rte_le_to_cpu_32(header->limit);
	speaker->taken = rte_le_to_cpu_32(header->taken);
	if (header->type == WIRE_FAREWELL)
		return;
	if (header->type == WIRE_CONTROL) {
		note_control(speaker, &frame->control);
	} else if (header->type == WIRE_FRAGMENT) {
		note_data(speaker, payload, end, fill);
	} else if (header->type != WIRE_BATCH) {
		speaker->asking = false;
		speaker->length = speaker->left = rte_le_to_cpu_32(header->length);
		note_data(speaker, payload, end, fill);
	} else if (HEADER + table <= frame->size) {
		uint8_t *at = payload + table;

		for (unsigned int i = 0; i < header->count; i++) {
			speaker->length = speaker->left =
				even_length != 0 ? even_length : wire_batch_length(payload, i);
			at = note_data(speaker, at, end, fill);
		}
	}
}

static void
on_frame(struct stub_link *link, const uint8_t *bytes, uint32_t size)
{
	struct peer *peer = container_of(link, struct peer, link);
	struct speaker *engine = &peer->engine;
	struct frame frame = {.size = size};

	CHECK(size >= HEADER && size - HEADER <= peer->fragment_size);
	memcpy(frame.bytes, bytes, size);
	CHECK(rte_le_to_cpu_16(frame.header.tag) == peer->own.terms.tag);
	if (frame.header.type == WIRE_CONTROL)
		CHECK(rte_le_to_cpu_32(frame.control.sent) == engine->sent);
	else if (frame.header.type == WIRE_FAREWELL)
		CHECK(peer->resumable);
	else
		CHECK(!engine->finished &&
		      (frame.header.type == WIRE_FRAGMENT) == (engine->left > 0));
	note_frame(engine, &frame, false);
	CHECK(engine->length <= peer->max_message);
	if (peer->lied)
		return;
	CHECK(!count_after(engine->spent, peer->own.limit));
	CHECK(!count_after(engine->taken, peer->own.sent));
	CHECK(frame.header.type != WIRE_GRANTED || peer->own.grants == engine->asks);
}

void
peer_init(struct peer *peer, const struct handshake *terms)
{
	const uint32_t start = WIRE_COUNT_START;
	const struct speaker fresh = {
		.taken = start,
		.returned = start,
		.asks = start,
		.grants = start,
		.sent = start,
		.spent = start,
	};

	*peer = (struct peer){.link.on_frame = on_frame, .own = fresh, .engine = fresh};
	peer->own.terms = *terms;
}

bool
peer_agree(struct peer *peer)
{
	struct speaker *const ends[] = {&peer->own, &peer->engine};
	struct handshake *terms = &peer->engine.terms;

	if (peer->link.said_length == 0)
		return false;
	CHECK(wire_handshake_decode(peer->link.said, peer->link.said_length, terms) == 0);
	if (terms->kind == WIRE_REFUSAL)
		return false;
	peer->fragment_size = RTE_MIN(terms->buffer_size, peer->own.terms.buffer_size);
	peer->max_message = UINT32_MAX;
	peer->resumable = terms->features & peer->own.terms.features & WIRE_FEATURE_RESUME;
	peer->ticket = terms->kind == WIRE_WELCOME ? terms->ticket : peer->own.terms.ticket;
	for (unsigned int i = 0; i < RTE_DIM(ends); i++) {
		uint64_t limit = ends[i]->terms.max_message;
		uint64_t room =
			((limit - 1) / ends[i]->terms.buffer_size + 1) * peer->fragment_size;

		if (!(terms->features & peer->own.terms.features & WIRE_FEATURE_PACKING))
			limit = RTE_MIN(limit, room);
		peer->max_message = RTE_MIN(limit, peer->max_message);
		ends[i]->limit = WIRE_COUNT_START + ends[i]->terms.credits;
	}
	return true;
}

static void
restart(struct speaker *speaker, const struct handshake *said, const struct handshake *heard)
{
	speaker->terms.tag = said->tag;
	speaker->limit = WIRE_COUNT_START + said->credits;
	speaker->spent = speaker->returned = speaker->asks = speaker->grants = WIRE_COUNT_START;
	speaker->sent = heard->ticket.arrived;
	speaker->left = 0;
	speaker->asking = false;
}

void
peer_resume(struct peer *peer, const struct handshake *own, const struct handshake *engine)
{
	CHECK(engine->features & WIRE_FEATURE_RESUMING);
	CHECK(memcmp(engine->ticket.token, peer->ticket.token, sizeof(peer->ticket.token)) == 0);
	CHECK(engine->ticket.incarnation == peer->own.terms.incarnation);
	if (!peer->lied) {
		CHECK(!count_after(engine->ticket.arrived, peer->own.sent));
		CHECK(!count_after(peer->engine.taken, engine->ticket.arrived));
		/* A FINISH was lost if a message before it was. */
		peer->own.finished &= engine->ticket.arrived == peer->own.sent;
	}
	peer->engine.finished = false;
	restart(&peer->own, own, engine);
	restart(&peer->engine, engine, own);
}

static void
start_frame(const struct peer *peer, enum wire_type type, uint32_t payload, struct frame *frame)
{
	*frame = (struct frame){.size = HEADER + payload};
	frame->header = (struct wire_header){
		.type = type,
		.tag = rte_cpu_to_le_16(peer->engine.terms.tag),
		.limit = rte_cpu_to_le_32(peer->own.limit),
		.taken = rte_cpu_to_le_32(peer->own.taken),
	};
}

static bool
is_between_messages(const struct speaker *speaker)
{
	return speaker->left == 0 && !speaker->asking && !speaker->finished;
}

bool
peer_make_message(const struct peer *peer, uint32_t length, struct frame *frame)
{
	const struct speaker *own = &peer->own;
	uint32_t credits = credits_of(own, &peer->engine);

	if (own->left > 0) {
		start_frame(peer, WIRE_FRAGMENT, RTE_MIN(own->left, peer->fragment_size), frame);
		return credits > 0;
	}
	if (own->asking)
		length = own->ask_length;
	start_frame(peer, own->asking ? WIRE_GRANTED : WIRE_MESSAGE,
		    RTE_MIN(length, peer->fragment_size), frame);
	frame->header.length = rte_cpu_to_le_32(length);
	if (own->asking)
		return credits > 0 && peer->engine.grants == own->asks;
	return credits > 0 && !own->finished && length <= peer->max_message &&
	       length <= (uint64_t)credits * peer->fragment_size;
}

bool
peer_make_batch(const struct peer *peer, unsigned int count, uint32_t length, struct frame *frame)
{
	uint32_t payload = 0;

	/* The length's lowest bit chooses between the two forms. */
	start_frame(peer, WIRE_BATCH, 0, frame);
	frame->header.count = count;
	if (length % 2 == 1) {
		frame->header.length = rte_cpu_to_le_32(length);
		payload = count * length;
	}
	for (unsigned int i = 0; i < count && length % 2 == 0; i++) {
		rte_le16_t entry = rte_cpu_to_le_16(length >> i);

		memcpy(frame->bytes + HEADER + i * sizeof(entry), &entry, sizeof(entry));
		payload += sizeof(entry) + (length >> i);
	}
	frame->size += RTE_MIN(payload, (uint32_t)PEER_MAX_PAYLOAD);
	return is_between_messages(&peer->own) && count <= credits_of(&peer->own, &peer->engine) &&
	       payload <= peer->fragment_size && length <= peer->max_message;
}

bool
peer_make_control(const struct peer *peer, unsigned int flags, uint32_t window, uint32_t returns,
		  struct frame *frame)
{
	const struct speaker *own = &peer->own, *engine = &peer->engine;
	struct wire_control *control = &frame->control;

	start_frame(peer, WIRE_CONTROL, sizeof(*control) - HEADER, frame);
	control->header.count = flags | (own->finished ? WIRE_FINISH : 0);
	control->window = rte_cpu_to_le_32(window);
	control->returned = rte_cpu_to_le_32(own->returned + returns);
	control->asks = rte_cpu_to_le_32(own->asks);
	control->ask_length = rte_cpu_to_le_32(own->ask_length);
	control->grants = rte_cpu_to_le_32(own->grants);
	control->sent = rte_cpu_to_le_32(own->sent);
	if ((flags & WIRE_FINISH) && (own->left > 0 || own->asking))
		return false;
	if ((flags & WIRE_FINISH_ACK) && (!engine->finished || own->taken != engine->sent))
		return false;
	return returns == 0 || (own->left == 0 && returns <= credits_of(own, engine));
}

bool
peer_make_farewell(const struct peer *peer, struct frame *frame)
{
	start_frame(peer, WIRE_FAREWELL, 0, frame);
	return peer->resumable;
}

bool
peer_make_ask(const struct peer *peer, uint32_t length, struct frame *frame)
{
	peer_make_control(peer, 0, peer->own.terms.credits, 0, frame);
	frame->control.asks = rte_cpu_to_le_32(peer->own.asks + 1);
	frame->control.ask_length = rte_cpu_to_le_32(length);
	return is_between_messages(&peer->own) && length > peer->fragment_size &&
	       length <= peer->max_message;
}

void
peer_send(struct peer *peer, struct frame *frame)
{
	struct speaker after = peer->own;

	/* The engine drops a frame with another tag, and carries on. */
	if (frame->size >= HEADER && rte_le_to_cpu_16(frame->header.tag) == peer->engine.terms.tag)
		note_frame(&after, frame, true);
	if (stub_deliver(&peer->link, frame->bytes, frame->size))
		peer->own = after;
}
