/* SPDX-License-Identifier: BSD-3-Clause */
/* What two links tell each other in a connection's private data. See doc/wire.md. */
#ifndef RDMSG_PKT_TERMS_H
#define RDMSG_PKT_TERMS_H

#include <stdbool.h>
#include <stdint.h>

#define TERMS_SIZE 12

struct terms {
	uint8_t direction; /* what their sender does on this connection */
	bool metadata;
	uint16_t lane;
	uint16_t lanes;
	uint16_t route; /* tells one link's dials to the same lane apart */
};

/* These travel in reject codes, so none may change. */
enum refusal {
	REFUSAL_NONE,
	REFUSAL_STRANGER, /* not a link's terms */
	REFUSAL_VERSION,
	REFUSAL_METADATA,
	REFUSAL_DIRECTION,
	REFUSAL_ONE_WAY, /* dial each direction by itself */
	REFUSAL_LANE, /* dial the lanes that pair with yours */
	REFUSAL_UNAVAILABLE,
};

void terms_write(const struct terms *terms, uint8_t data[TERMS_SIZE]);

/* Reads a peer's terms, and says why they do not suit this end's, if they do not. */
enum refusal terms_agree(const struct terms *ours, const uint8_t *data, uint32_t length,
			 struct terms *theirs);

bool lanes_are_joined(const struct terms *ours, uint16_t peer_lane, uint16_t peer_lanes);

/* What the other end of such a connection does. */
uint8_t direction_opposite(uint8_t direction);

uint16_t lane_worker_id(uint16_t lane, bool send_only);

uint32_t refusal_code(enum refusal refusal, uint16_t lanes);

/* An unknown code gives REFUSAL_STRANGER, and leaves *lanes unchanged. */
enum refusal refusal_read(uint32_t code, uint16_t *lanes);

const char *refusal_text(enum refusal refusal);

#endif
