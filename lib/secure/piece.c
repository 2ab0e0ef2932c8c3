/* SPDX-License-Identifier: BSD-3-Clause */
/* Encodes and checks a piece of a TLS handshake. */
#include "secure/piece.h"

void
piece_encode(struct piece *piece, uint8_t *data, size_t size)
{
	memset(data, 0, size);
	piece->length = RTE_MIN((size_t)piece->length, size - PIECE_HEADER_SIZE);
	wire_put(&data, WIRE_MAGIC, 2);
	wire_put(&data, WIRE_VERSION, 1);
	wire_put(&data, piece->type, 1);
	wire_put(&data, piece->length, 1);
	wire_put(&data, piece->slot, 2);
	wire_put(&data, piece->cookie, 4);
	if (piece->length > 0)
		memcpy(data, piece->bytes, piece->length);
}

bool
piece_decode(const uint8_t *data, size_t length, struct piece *piece)
{
	if (length < PIECE_HEADER_SIZE || wire_get(&data, 2) != WIRE_MAGIC ||
	    wire_get(&data, 1) != WIRE_VERSION)
		return false;
	piece->type = wire_get(&data, 1);
	piece->length = wire_get(&data, 1);
	piece->slot = wire_get(&data, 2);
	piece->cookie = wire_get(&data, 4);
	piece->bytes = data;
	return piece->type >= PIECE_FIRST && piece->type <= PIECE_AGAIN &&
	       piece->length <= length - PIECE_HEADER_SIZE;
}

struct tls_io
flight_io(struct flight *flight, const uint8_t *in, size_t length)
{
	return (struct tls_io){in, length, flight->bytes + flight->end,
			       sizeof(flight->bytes) - flight->end};
}

void
flight_take(struct flight *flight, struct piece piece, uint8_t *data, size_t size)
{
	piece.bytes = flight->bytes + flight->start;
	piece.length = RTE_MIN(flight->end - flight->start, UINT8_MAX);
	piece_encode(&piece, data, size);
	flight->start += piece.length;
}
