/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A piece of a TLS handshake, as the private data of a connect or a reject. No connection manager
 * but TCP's has room for a whole flight, so a dialler makes one request after another, and the
 * listener rejects each with its next piece. Only the request with the end of the hello is for a
 * QP. Its answer is a bare record.
 */
#ifndef RDMSG_SECURE_PIECE_H
#define RDMSG_SECURE_PIECE_H

#include "path/device.h"
#include "path/wire.h"
#include "tls/tls.h"

#define PIECE_HEADER_SIZE 11
#define PIECE_MOST_ROUNDS 24 /* of one handshake, which needs nine */

enum piece_type {
	PIECE_FIRST = WIRE_TLS_FIRST,
	PIECE_NEXT,
	PIECE_ANSWER,
	PIECE_AGAIN, /* the listener has no room for the handshake, or no longer has it */
};

struct piece {
	uint8_t type;
	uint8_t length;
	uint16_t slot; /* these two: the listener's name for the handshake */
	uint32_t cookie;
	const uint8_t *bytes;
};

/* What one end has yet to send of the handshake. */
struct flight {
	uint16_t start, end;
	uint8_t bytes[TLS_MAX_FLIGHT];
};

/* For a call that adds to the flight. */
struct tls_io flight_io(struct flight *flight, const uint8_t *in, size_t length);
/* Makes private data of the piece and the flight's next bytes. */
void flight_take(struct flight *flight, struct piece piece, uint8_t *data, size_t size);

/* Fills all of `size`, and cuts the piece's length to what fits. */
void piece_encode(struct piece *piece, uint8_t *data, size_t size);
/* Returns false if the data is something else. The piece points into it. */
bool piece_decode(const uint8_t *data, size_t length, struct piece *piece);

#endif
