/* SPDX-License-Identifier: BSD-3-Clause */
/* Encodes and checks the handshake. */
#include <errno.h>
#include <netinet/in.h>

#include "path/wire.h"

#include "path/device.h"

#define KIND_SHIFT 6
#define DATA_LENGTH_MASK ((1 << KIND_SHIFT) - 1)
#define QUIET_SHIFT 11 /* it has the top bits of the features */
#define PREAMBLE_SIZE 4
#define MIN_TIMEOUT_LOG2_MS 3
#define MAX_TIMEOUT_LOG2_MS 31

_Static_assert(WIRE_HANDSHAKE_SIZE <= RDMSG_CM_CONNECT_DATA, "a hello must fit a connect");
_Static_assert(WIRE_HANDSHAKE_MAX + WIRE_ADDRESSES_SIZE <= RDMSG_CM_REPLY_DATA,
	       "a welcome must fit an accept");
_Static_assert(sizeof(struct wire_header) == 16 && sizeof(struct wire_control) == 40,
	       "frames have no padding");

static bool
ticket_follows(const struct handshake *handshake)
{
	return handshake->kind == WIRE_WELCOME &&
	       (handshake->features & (WIRE_FEATURE_RESUME | WIRE_FEATURE_RESUMING)) ==
		       WIRE_FEATURE_RESUME;
}

static void
encode_ticket(const struct wire_ticket *ticket, uint8_t *at)
{
	wire_put(&at, ticket->token[0], 8);
	wire_put(&at, ticket->token[1], 8);
	wire_put(&at, ticket->index, 3);
	wire_put(&at, ticket->attempt, 3);
	wire_put(&at, ticket->arrived, 4);
	wire_put(&at, ticket->incarnation, 6);
}

static void
decode_ticket(const uint8_t *at, struct wire_ticket *ticket)
{
	ticket->token[0] = wire_get(&at, 8);
	ticket->token[1] = wire_get(&at, 8);
	ticket->index = wire_get(&at, 3);
	ticket->attempt = wire_get(&at, 3);
	ticket->arrived = wire_get(&at, 4);
	ticket->incarnation = wire_get(&at, 6);
}

size_t
wire_handshake_encode(const struct handshake *handshake, uint8_t *bytes)
{
	uint8_t *at = bytes;

	memset(bytes, 0, WIRE_HANDSHAKE_SIZE);
	wire_put(&at, WIRE_MAGIC, 2);
	wire_put(&at, WIRE_VERSION, 1);
	wire_put(&at, handshake->kind << KIND_SHIFT | handshake->data_length, 1);
	if (handshake->kind == WIRE_REFUSAL) {
		wire_put(&at, handshake->reason, 2);
		wire_put(&at, handshake->code, 4);
		return WIRE_HANDSHAKE_SIZE;
	}
	wire_put(&at, handshake->features | handshake->quiet_log2_ms << QUIET_SHIFT, 2);
	wire_put(&at, handshake->worker, 2);
	wire_put(&at, handshake->max_message, 4);
	wire_put(&at, handshake->buffer_size, 2);
	wire_put(&at, handshake->credits, 1);
	wire_put(&at, handshake->timeout_log2_ms, 1);
	wire_put(&at, handshake->tag, 2);
	wire_put(&at, handshake->incarnation, 6);
	memcpy(at, handshake->data, handshake->data_length);
	if (handshake->features & WIRE_FEATURE_RESUMING)
		encode_ticket(&handshake->ticket, at);
	if (!ticket_follows(handshake))
		return WIRE_HANDSHAKE_SIZE;
	encode_ticket(&handshake->ticket, bytes + WIRE_HANDSHAKE_SIZE);
	return WIRE_HANDSHAKE_MAX;
}

static int
decode_terms(const uint8_t *at, size_t length, struct handshake *handshake)
{
	bool resuming;

	handshake->features = wire_get(&at, 2);
	if (handshake->features & WIRE_FEATURE_QUIET) {
		handshake->quiet_log2_ms = handshake->features >> QUIET_SHIFT;
		handshake->features &= (1 << QUIET_SHIFT) - 1;
	}
	handshake->worker = wire_get(&at, 2);
	handshake->max_message = wire_get(&at, 4);
	handshake->buffer_size = wire_get(&at, 2);
	handshake->credits = wire_get(&at, 1);
	handshake->timeout_log2_ms = wire_get(&at, 1);
	handshake->tag = wire_get(&at, 2);
	handshake->incarnation = wire_get(&at, 6);
	resuming = handshake->features & WIRE_FEATURE_RESUMING;
	if (handshake->data_length > (resuming ? 0 : RDMSG_PRIVATE_DATA_MAX) ||
	    handshake->max_message == 0 || handshake->buffer_size < WIRE_MIN_BUFFER ||
	    (handshake->credits == 0 && !resuming) ||
	    (ticket_follows(handshake) && length < WIRE_HANDSHAKE_MAX) ||
	    handshake->timeout_log2_ms < MIN_TIMEOUT_LOG2_MS ||
	    handshake->timeout_log2_ms > MAX_TIMEOUT_LOG2_MS)
		return RDMSG_REASON_PROTOCOL;
	memcpy(handshake->data, at, handshake->data_length);
	if (resuming)
		decode_ticket(at, &handshake->ticket);
	else if (ticket_follows(handshake))
		decode_ticket(at + RDMSG_PRIVATE_DATA_MAX, &handshake->ticket);
	return 0;
}

int
wire_handshake_decode(const uint8_t *bytes, size_t length, struct handshake *handshake)
{
	const uint8_t *at = bytes;
	uint8_t kind_and_length;

	memset(handshake, 0, sizeof(*handshake));
	if (length < PREAMBLE_SIZE || wire_get(&at, 2) != WIRE_MAGIC)
		return RDMSG_REASON_PROTOCOL;
	handshake->version = wire_get(&at, 1);
	if (handshake->version != WIRE_VERSION)
		return RDMSG_REASON_VERSION;
	kind_and_length = wire_get(&at, 1);
	handshake->kind = kind_and_length >> KIND_SHIFT;
	if (length >= WIRE_HANDSHAKE_SIZE && kind_and_length == WIRE_TLS_FIRST)
		return RDMSG_REASON_NO_PSK;
	if (length < WIRE_HANDSHAKE_SIZE || handshake->kind == 0)
		return RDMSG_REASON_PROTOCOL;
	if (handshake->kind == WIRE_REFUSAL) {
		handshake->reason = wire_get(&at, 2);
		handshake->code = wire_get(&at, 4);
		return 0;
	}
	handshake->data_length = kind_and_length & DATA_LENGTH_MASK;
	return decode_terms(at, length, handshake);
}

int
wire_unproven_reason(int error)
{
	switch (error) {
	case EKEYREJECTED:
		return RDMSG_REASON_WRONG_PSK;
	case ENOKEY:
		return RDMSG_REASON_NO_PSK;
	case EBADMSG:
		return RDMSG_REASON_TAMPERED;
	default:
		return 0;
	}
}

size_t
wire_address_encode(const struct sockaddr_storage *address, uint8_t *bytes, size_t room)
{
	const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)address;
	const struct sockaddr_in *v4 = (const struct sockaddr_in *)address;
	bool is_v4 = address->ss_family == AF_INET;
	size_t size = is_v4 ? sizeof(v4->sin_addr) : sizeof(v6->sin6_addr);

	if (room <= size || (!is_v4 && address->ss_family != AF_INET6))
		return 0;
	bytes[0] = size;
	memcpy(bytes + 1, is_v4 ? (const void *)&v4->sin_addr : &v6->sin6_addr, size);
	return 1 + size;
}

size_t
wire_address_decode(const uint8_t *bytes, size_t length, struct sockaddr_storage *address)
{
	/* Both families have the port in the same place. */
	struct sockaddr_in v4 = {AF_INET, ((struct sockaddr_in *)address)->sin_port};
	struct sockaddr_in6 v6 = {AF_INET6, v4.sin_port};

	if (length == 0 || bytes[0] >= length)
		return 0;
	if (bytes[0] == sizeof(v4.sin_addr)) {
		memcpy(&v4.sin_addr, bytes + 1, bytes[0]);
		memcpy(address, &v4, sizeof(v4));
	} else if (bytes[0] == sizeof(v6.sin6_addr)) {
		memcpy(&v6.sin6_addr, bytes + 1, bytes[0]);
		memcpy(address, &v6, sizeof(v6));
	} else {
		return 0;
	}
	return 1 + bytes[0];
}
