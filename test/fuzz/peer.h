/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The far end of one connection, as doc/wire.md describes it. It keeps the running counts, so that
 * it can make the right frame at any moment, and it holds the engine's frames to the protocol.
 */
#ifndef TEST_FUZZ_PEER_H
#define TEST_FUZZ_PEER_H

#include "path/wire.h"
#include "stub.h"

#define PEER_MAX_PAYLOAD 256
#define PEER_MAX_MESSAGE 2048 /* more than the engine takes */

struct frame {
	union {
		struct wire_header header;
		struct wire_control control;
		uint8_t bytes[sizeof(struct wire_header) + PEER_MAX_PAYLOAD];
	};
	uint32_t size;
};

/* One end as the frames that it has sent show it. */
struct speaker {
	struct handshake terms;
	uint64_t key; /* of the bytes of its first message, as in kit/message.h */
	uint32_t limit, taken, returned, asks, ask_length, grants, sent;
	uint32_t spent; /* of the other's limit */
	uint32_t length, left; /* of the message that is under way */
	bool asking; /* until the message starts */
	bool finished;
};

struct peer {
	struct stub_link link;
	struct speaker own, engine;
	uint32_t fragment_size, max_message;
	bool resumable;
	struct wire_ticket ticket; /* from the first welcome */
	bool lied; /* so the engine may close, and its counts may differ from these */
};

void peer_init(struct peer *peer, const struct handshake *terms);

/* Takes the terms from the engine's hello or welcome. Returns false if it has sent neither. */
bool peer_agree(struct peer *peer);

/* Starts the books of a new QP from the two resuming handshakes. */
void peer_resume(struct peer *peer, const struct handshake *own, const struct handshake *engine);

/*
 * Each makes a frame that the caller may spoil, and returns whether the protocol allows it now.
 * A message that is under way, or was asked for, goes on whatever the length.
 */
bool peer_make_message(const struct peer *peer, uint32_t length, struct frame *frame);
bool peer_make_batch(const struct peer *peer, unsigned int count, uint32_t length,
		     struct frame *frame);
bool peer_make_farewell(const struct peer *peer, struct frame *frame);
bool peer_make_ask(const struct peer *peer, uint32_t length, struct frame *frame);
bool peer_make_control(const struct peer *peer, unsigned int flags, uint32_t window,
		       uint32_t returns, struct frame *frame);

/* Fills in the bytes of the messages that the frame claims to hold, and delivers it. */
void peer_send(struct peer *peer, struct frame *frame);

#endif
