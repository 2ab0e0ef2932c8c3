/* SPDX-License-Identifier: BSD-3-Clause */
/* Writes, reads and compares the terms of links, and their refusals. */
#include <string.h>

#include <rte_byteorder.h>

#include "pkt/rdmsg_pkt.h"
#include "pkt/terms.h"

#define TERMS_MAGIC 0x7072 /* "rp" */
#define TERMS_VERSION 1
#define FEATURE_METADATA 1
#define REFUSAL_MAGIC 0x70

struct wire_terms {
	rte_le16_t magic;
	uint8_t version;
	uint8_t direction;
	rte_le16_t features;
	rte_le16_t lane;
	rte_le16_t lanes;
	rte_le16_t route;
};

_Static_assert(sizeof(struct wire_terms) == TERMS_SIZE, "doc/wire.md");

static const char *const refusal_texts[] = {
	[REFUSAL_STRANGER] = "The peer is not a packet link: check the address.",
	[REFUSAL_VERSION] =
		"The peer's link is of another version: run matching releases of rdmsg.",
	[REFUSAL_METADATA] = "Only one end has metadata=on: give both ends the same.",
	[REFUSAL_DIRECTION] = "The ends' directions do not match: let one send and one receive.",
	[REFUSAL_ONE_WAY] = "The peer's links are one-way: dial each direction by itself.",
	[REFUSAL_LANE] = "The lanes do not pair: give all links of an end the same count of lanes.",
	[REFUSAL_UNAVAILABLE] = "The listening link is finishing or out of memory: see its log.",
};

void
terms_write(const struct terms *terms, uint8_t data[TERMS_SIZE])
{
	const struct wire_terms wire = {
		.magic = RTE_LE16(TERMS_MAGIC),
		.version = TERMS_VERSION,
		.direction = terms->direction,
		.features = rte_cpu_to_le_16(terms->metadata ? FEATURE_METADATA : 0),
		.lane = rte_cpu_to_le_16(terms->lane),
		.lanes = rte_cpu_to_le_16(terms->lanes),
		.route = rte_cpu_to_le_16(terms->route),
	};

	memcpy(data, &wire, sizeof(wire));
}

static bool
is_lane_count(unsigned int lanes)
{
	return lanes >= 1 && lanes <= RDMSG_PKT_LANES_MAX;
}

static enum refusal
terms_read(const uint8_t *data, uint32_t length, struct terms *terms)
{
	struct wire_terms wire = {0};

	memcpy(&wire, data, RTE_MIN(length, sizeof(wire)));
	if (wire.magic != RTE_LE16(TERMS_MAGIC))
		return REFUSAL_STRANGER;
	if (wire.version != TERMS_VERSION)
		return REFUSAL_VERSION;
	*terms = (struct terms){
		.direction = wire.direction,
		.metadata = rte_le_to_cpu_16(wire.features) & FEATURE_METADATA,
		.lane = rte_le_to_cpu_16(wire.lane),
		.lanes = rte_le_to_cpu_16(wire.lanes),
		.route = rte_le_to_cpu_16(wire.route),
	};
	if (length < sizeof(wire) || terms->direction > RDMSG_PKT_RECEIVE ||
	    !is_lane_count(terms->lanes) || terms->lane >= terms->lanes)
		return REFUSAL_STRANGER;
	return REFUSAL_NONE;
}

bool
lanes_are_joined(const struct terms *ours, uint16_t peer_lane, uint16_t peer_lanes)
{
	uint16_t fewer = RTE_MIN(ours->lanes, peer_lanes);

	return fewer > 0 && ours->lane % fewer == peer_lane % fewer;
}

enum refusal
terms_agree(const struct terms *ours, const uint8_t *data, uint32_t length, struct terms *theirs)
{
	enum refusal refusal = terms_read(data, length, theirs);

	if (refusal != REFUSAL_NONE)
		return refusal;
	if (theirs->metadata != ours->metadata)
		return REFUSAL_METADATA;
	if (ours->direction != RDMSG_PKT_BOTH && theirs->direction == RDMSG_PKT_BOTH)
		return REFUSAL_ONE_WAY;
	if (ours->direction != RDMSG_PKT_BOTH && theirs->direction == ours->direction)
		return REFUSAL_DIRECTION;
	return lanes_are_joined(ours, theirs->lane, theirs->lanes) ? REFUSAL_NONE : REFUSAL_LANE;
}

uint8_t
direction_opposite(uint8_t direction)
{
	if (direction == RDMSG_PKT_BOTH)
		return direction;
	return direction == RDMSG_PKT_SEND ? RDMSG_PKT_RECEIVE : RDMSG_PKT_SEND;
}

uint16_t
lane_worker_id(uint16_t lane, bool send_only)
{
	return 2 * lane + 1 + send_only;
}

uint32_t
refusal_code(enum refusal refusal, uint16_t lanes)
{
	return (uint32_t)lanes << 16 | REFUSAL_MAGIC << 8 | refusal;
}

enum refusal
refusal_read(uint32_t code, uint16_t *lanes)
{
	uint8_t refusal = code;

	if ((uint8_t)(code >> 8) != REFUSAL_MAGIC || refusal == REFUSAL_NONE ||
	    !is_lane_count(code >> 16))
		return REFUSAL_STRANGER;
	*lanes = code >> 16;
	return refusal < RTE_DIM(refusal_texts) ? refusal : REFUSAL_VERSION;
}

const char *
refusal_text(enum refusal refusal)
{
	return refusal_texts[refusal];
}
