/* SPDX-License-Identifier: BSD-3-Clause */
/* The connection manager's datagrams, with rdma_cm's IP addressing, as bytes and as values. */
#ifndef RDMSG_ROCE_MAD_H
#define RDMSG_ROCE_MAD_H

#include "roce.h"

/* The values are attribute ids. */
enum mad_kind {
	MAD_REQ = 0x10,
	MAD_MRA = 0x11,
	MAD_REJ = 0x12,
	MAD_REP = 0x13,
	MAD_RTU = 0x14,
	MAD_DREQ = 0x15,
	MAD_DREP = 0x16,
};

/* What an MRA or a REJ answers. */
enum mad_subject {
	MAD_ABOUT_REQ,
	MAD_ABOUT_REP,
	MAD_ABOUT_OTHER,
};

enum mad_reason {
	MAD_REASON_TIMEOUT = 4,
	MAD_REASON_UNSUPPORTED = 5,
	MAD_REASON_UNKNOWN_ID = 6,
	MAD_REASON_NO_LISTENER = 8,
	MAD_REASON_TRANSPORT = 9,
	MAD_REASON_STALE = 10,
	MAD_REASON_GID = 12,
	MAD_REASON_MTU = 26,
	MAD_REASON_CONSUMER = 28,
};

#define MAD_MIN_MTU 256

/* A time is an exponent: 4.096 microseconds times two to its power. */
struct mad_message {
	enum mad_kind kind;
	uint64_t transaction;
	uint32_t sender_id;
	uint32_t receiver_id; /* 0 in a REQ, and in a REJ from a dialler that has had no answer */
	uint64_t guid; /* REQ, REP, and a REJ for a timeout */
	uint32_t qp_num; /* the sender's in a REQ or REP, and the receiver's in a DREQ */

	/* REQ and REP, as their sender sees it. */
	uint32_t receive_psn;
	uint8_t reads_in;
	uint8_t reads_out;
	bool uses_srq;

	/* REQ. */
	rte_be32_t sender_ip;
	rte_be32_t receiver_ip;
	uint16_t sender_port;
	uint16_t receiver_port;
	uint16_t mtu; /* bytes; also what a REJ for the MTU would take, or 0 if it does not say */
	uint8_t traffic_class;
	uint8_t service_level; /* from which a NIC takes its Ethernet priority */
	uint8_t retries;

	uint8_t time; /* within which a REQ's or an MRA's sender will answer */
	uint8_t subject; /* MRA, REJ */
	uint16_t reason; /* of a REJ; in a REQ, why it cannot be served, or 0 */
	uint8_t data[RDMSG_CM_REPLY_DATA]; /* a REQ has RDMSG_CM_CONNECT_DATA of it */
};

enum mad_verdict {
	MAD_SOUND,
	MAD_MALFORMED,
	MAD_UNSUPPORTED, /* of another class, version, method or attribute */
};

/* Takes any bytes. */
enum mad_verdict roce_mad_parse(const uint8_t bytes[ROCE_MAD_SIZE], struct mad_message *message);
void roce_mad_build(const struct mad_message *message, uint8_t bytes[ROCE_MAD_SIZE]);
/* Turns an unsupported datagram into the answer that says so, if its sender waits for one. */
bool roce_mad_decline(uint8_t bytes[ROCE_MAD_SIZE]);

#endif
