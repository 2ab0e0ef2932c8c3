/* SPDX-License-Identifier: BSD-3-Clause */
/* The messages of set-up over TCP, as doc/wire.md lays them out. */
#ifndef RDMSG_PATH_CM_TCP_WIRE_H
#define RDMSG_PATH_CM_TCP_WIRE_H

#include <netinet/in.h>

#include "path/device.h"
#include "path/stream_terms.h"

#define CM_TCP_VERSION 1
#define CM_TCP_HEADER_SIZE 8
#define CM_TCP_MAX_MESSAGE (CM_TCP_HEADER_SIZE + UINT8_MAX + RDMSG_CM_REPLY_DATA)
#define CM_TCP_24_BITS 0xffffffU
#define CM_TCP_MAX_PKEYS 8

enum cm_tcp_kind {
	CM_TCP_REQUEST = 1,
	CM_TCP_ACCEPT,
	CM_TCP_READY,
	CM_TCP_REJECT, /* by the listener's owner */
	CM_TCP_REFUSE, /* by its connection manager */
};

enum cm_tcp_refusal {
	CM_TCP_OTHER_VERSION = 1,
	CM_TCP_NO_GID,
	CM_TCP_OTHER_NETWORK,
	CM_TCP_TOO_SLOW,
	CM_TCP_NO_DESCRIPTOR,
	CM_TCP_OTHER_TRANSPORT,
	CM_TCP_ONE_KEY, /* only one end has a key */
	CM_TCP_NO_PARTITION,
};

enum cm_tcp_network {
	CM_TCP_INFINIBAND = 1,
	CM_TCP_ROCE_V1,
	CM_TCP_ROCE_V2,
	CM_TCP_STREAM, /* the socket itself */
};

enum cm_tcp_offer_flag {
	CM_TCP_NEEDS_GRH = 1 << 0,
};

/* One end's QP and port. A stream has only the first two words, and `network`. */
struct cm_tcp_offer {
	union {
		uint32_t qp_num;
		uint32_t window; /* messages that may wait for it */
	};
	union {
		uint32_t psn; /* of the first packet that it sends */
		uint32_t ring; /* bytes that may wait for it */
	};
	struct in6_addr gid;
	uint16_t lid;
	uint16_t flags;
	uint8_t network;
	uint8_t mtu; /* an enum ibv_mtu */
	uint8_t reads_in;
	uint8_t reads_out;
	/* On InfiniBand: a dialler's P_Keys, or the one that its listener took. 0 is none. */
	uint16_t pkeys[CM_TCP_MAX_PKEYS];
};

struct cm_tcp_message {
	struct cm_tcp_offer offer; /* REQUEST, ACCEPT */
	uint8_t kind;
	uint8_t refusal; /* REFUSE */
	uint8_t data_length;
	uint8_t data[RDMSG_CM_REPLY_DATA];
};

/* Returns the length. */
size_t cm_tcp_encode(const struct cm_tcp_message *message, uint8_t bytes[CM_TCP_MAX_MESSAGE]);

/* Whether a stream starts as these messages do, as far as it goes. */
bool cm_tcp_has_magic(const uint8_t *bytes, size_t length);

/*
 * Takes the start of a stream. Returns 0 with a message, or how many more bytes it needs, which
 * never reach into the next one. Fails with EPROTONOSUPPORT for another version, ENOKEY for TLS, or
 * EPROTO.
 */
int cm_tcp_decode(const uint8_t *bytes, size_t length, struct cm_tcp_message *message);

#endif
