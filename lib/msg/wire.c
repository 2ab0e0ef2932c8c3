/* SPDX-License-Identifier: BSD-3-Clause */
/* Encodes and checks the handshake. */
#include "msg/wire.h"

#include "dev/dev.h"

#define KIND_SHIFT 6
#define DATA_LENGTH_MASK ((1 << KIND_SHIFT) - 1)
#define PREAMBLE_SIZE 4
#define MIN_TIMEOUT_LOG2_MS 3
#define MAX_TIMEOUT_LOG2_MS 31

_Static_assert(WIRE_HANDSHAKE_SIZE <= RDMSG_CM_CONNECT_DATA, "a hello must fit a connect");
_Static_assert(sizeof(struct wire_header) == 16 && sizeof(struct wire_control) == 40,
	       "frames have no padding");

static void
put(uint8_t **at, uint64_t value, unsigned int size)
{
	for (unsigned int i = 0; i < size; i++)
		*(*at)++ = (uint8_t)(value >> (8 * i));
}

static uint64_t
get(const uint8_t **at, unsigned int size)
{
	uint64_t value = 0;

	for (unsigned int i = 0; i < size; i++)
		value |= (uint64_t)(*at)[i] << (8 * i);
	*at += size;
	return value;
}

void
wire_handshake_encode(const struct handshake *handshake, uint8_t bytes[WIRE_HANDSHAKE_SIZE])
{
	uint8_t *at = bytes;

	memset(bytes, 0, WIRE_HANDSHAKE_SIZE);
	put(&at, WIRE_MAGIC, 2);
	put(&at, WIRE_VERSION, 1);
	put(&at, handshake->kind << KIND_SHIFT | handshake->data_length, 1);
	if (handshake->kind == WIRE_REFUSAL) {
		put(&at, handshake->reason, 2);
		put(&at, handshake->code, 4);
		return;
	}
	put(&at, handshake->features, 2);
	put(&at, handshake->worker, 2);
	put(&at, handshake->max_message, 4);
	put(&at, handshake->buffer_size, 2);
	put(&at, handshake->credits, 1);
	put(&at, handshake->timeout_log2_ms, 1);
	put(&at, handshake->tag, 2);
	put(&at, handshake->incarnation, 6);
	memcpy(at, handshake->data, handshake->data_length);
}

static int
decode_terms(const uint8_t *at, struct handshake *handshake)
{
	handshake->features = get(&at, 2);
	handshake->worker = get(&at, 2);
	handshake->max_message = get(&at, 4);
	handshake->buffer_size = get(&at, 2);
	handshake->credits = get(&at, 1);
	handshake->timeout_log2_ms = get(&at, 1);
	handshake->tag = get(&at, 2);
	handshake->incarnation = get(&at, 6);
	if (handshake->data_length > RDMSG_PRIVATE_DATA_MAX || handshake->max_message == 0 ||
	    handshake->buffer_size < WIRE_MIN_BUFFER || handshake->credits == 0 ||
	    handshake->timeout_log2_ms < MIN_TIMEOUT_LOG2_MS ||
	    handshake->timeout_log2_ms > MAX_TIMEOUT_LOG2_MS)
		return RDMSG_REASON_PROTOCOL;
	memcpy(handshake->data, at, handshake->data_length);
	return 0;
}

int
wire_handshake_decode(const uint8_t *bytes, size_t length, struct handshake *handshake)
{
	const uint8_t *at = bytes;
	uint8_t kind_and_length;

	memset(handshake, 0, sizeof(*handshake));
	if (length < PREAMBLE_SIZE || get(&at, 2) != WIRE_MAGIC)
		return RDMSG_REASON_PROTOCOL;
	handshake->version = get(&at, 1);
	if (handshake->version != WIRE_VERSION)
		return RDMSG_REASON_VERSION;
	kind_and_length = get(&at, 1);
	handshake->kind = kind_and_length >> KIND_SHIFT;
	if (length < WIRE_HANDSHAKE_SIZE || handshake->kind == 0)
		return RDMSG_REASON_PROTOCOL;
	if (handshake->kind == WIRE_REFUSAL) {
		handshake->reason = get(&at, 2);
		handshake->code = get(&at, 4);
		return 0;
	}
	handshake->data_length = kind_and_length & DATA_LENGTH_MASK;
	return decode_terms(at, handshake);
}
