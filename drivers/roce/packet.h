/* SPDX-License-Identifier: BSD-3-Clause */
/* The format of a RoCEv2 packet over IPv4: its layout and its parser. */
#ifndef RDMSG_ROCE_PACKET_H
#define RDMSG_ROCE_PACKET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <rte_byteorder.h>
#include <rte_common.h>

#include "counters.h"

#define ROCE_UDP_PORT 4791
#define ROCE_MIN_MTU 256
#define ROCE_MAX_MTU 4096
#define ROCE_ICRC_SIZE 4
#define ROCE_DEFAULT_PKEY 0xffff
#define ROCE_QP_MASK 0xffffffu
#define ROCE_PSN_MASK 0xffffffu

#define ROCE_MANAGEMENT_QP 1
#define ROCE_MANAGEMENT_QKEY 0x80010000u

/* The base transport header. */
struct roce_bth {
	uint8_t opcode;
	uint8_t flags; /* from the top: solicited, migrated, 2 bits of pad count, 4 of version */
	rte_be16_t pkey;
	rte_be32_t qp; /* the top byte has the congestion bits */
	rte_be32_t psn; /* the top bit asks for an acknowledgement */
} __attribute__((packed));

#define ROCE_BTH_MIGRATED 0x40
#define ROCE_BTH_PAD_SHIFT 4
#define ROCE_BTH_VERSION_MASK 0x0f
#define ROCE_BTH_BECN 0x40000000u
#define ROCE_BTH_ACK_REQUEST 0x80000000u

/* Names remote memory. */
struct roce_reth {
	rte_be64_t remote_addr;
	rte_be32_t rkey;
	rte_be32_t length;
} __attribute__((packed));

/* Acknowledges. */
struct roce_aeth {
	rte_be32_t syndrome_msn;
} __attribute__((packed));

/* Heads a datagram. */
struct roce_deth {
	rte_be32_t qkey;
	rte_be32_t source_qp;
} __attribute__((packed));

#define ROCE_CNP_RESERVED_SIZE 16

/* An AETH's syndrome is a kind and a value: credits, an RNR timer's code or a NAK's reason. */
#define ROCE_SYNDROME_KIND_MASK 0xe0
#define ROCE_SYNDROME_VALUE_MASK 0x1f
enum roce_syndrome {
	ROCE_SYNDROME_ACK = 0x00,
	ROCE_SYNDROME_ACK_UNLIMITED = 0x1f, /* no credits are counted */
	ROCE_SYNDROME_RNR = 0x20,
	ROCE_SYNDROME_NAK_SEQUENCE = 0x60,
	ROCE_SYNDROME_NAK_INVALID = 0x61,
	ROCE_SYNDROME_NAK_ACCESS = 0x62,
	ROCE_SYNDROME_NAK_OPERATION = 0x63,
};

enum roce_opcode {
	ROCE_SEND_FIRST = 0x00,
	ROCE_SEND_MIDDLE = 0x01,
	ROCE_SEND_LAST = 0x02,
	ROCE_SEND_LAST_IMMEDIATE = 0x03,
	ROCE_SEND_ONLY = 0x04,
	ROCE_SEND_ONLY_IMMEDIATE = 0x05,
	ROCE_WRITE_FIRST = 0x06,
	ROCE_WRITE_MIDDLE = 0x07,
	ROCE_WRITE_LAST = 0x08,
	ROCE_WRITE_LAST_IMMEDIATE = 0x09,
	ROCE_WRITE_ONLY = 0x0a,
	ROCE_WRITE_ONLY_IMMEDIATE = 0x0b,
	ROCE_READ_REQUEST = 0x0c,
	ROCE_READ_RESPONSE_FIRST = 0x0d,
	ROCE_READ_RESPONSE_MIDDLE = 0x0e,
	ROCE_READ_RESPONSE_LAST = 0x0f,
	ROCE_READ_RESPONSE_ONLY = 0x10,
	ROCE_ACKNOWLEDGE = 0x11,
	ROCE_ATOMIC_ACKNOWLEDGE = 0x12,
	ROCE_COMPARE_SWAP = 0x13,
	ROCE_FETCH_ADD = 0x14,
	ROCE_SEND_LAST_INVALIDATE = 0x16,
	ROCE_SEND_ONLY_INVALIDATE = 0x17,
	ROCE_DATAGRAM = 0x64,
	ROCE_CNP = 0x81,
};

enum roce_trait {
	ROCE_IS_REQUEST = 1 << 0, /* for the responder */
	ROCE_IS_RESPONSE = 1 << 1, /* for the completer */
	ROCE_IS_SEND = 1 << 2,
	ROCE_IS_WRITE = 1 << 3,
	ROCE_IS_READ = 1 << 4, /* the request or a response */
	ROCE_IS_FIRST = 1 << 5, /* an only packet is both first and last */
	ROCE_IS_LAST = 1 << 6,
	ROCE_IS_UNSUPPORTED = 1 << 7, /* well formed, but an atomic, immediate or invalidation */
	ROCE_HAS_RETH = 1 << 8,
	ROCE_HAS_AETH = 1 << 9,
	ROCE_HAS_DETH = 1 << 10,
	ROCE_HAS_PAYLOAD = 1 << 11,
};

struct roce_opcode_info {
	uint16_t traits;
	uint16_t extension_size; /* of the headers between the BTH and the payload */
};

/* An unknown opcode's row is all zeros. */
extern const struct roce_opcode_info roce_opcodes[UINT8_MAX + 1];

/* A packet in host byte order. Fields of a header that its opcode lacks are undefined. */
struct roce_packet {
	const uint8_t *payload;
	uint32_t length; /* of the payload, without padding; at most ROCE_MAX_MTU */
	uint32_t dest_qp;
	uint32_t psn;
	rte_be32_t source_ip;
	uint32_t head_crc; /* see icrc.h */
	uint16_t traits; /* the opcode's */
	uint8_t opcode;
	bool ack_request;
	bool congested; /* a switch has marked it with ECN's CE */
	uint8_t syndrome; /* AETH */
	uint8_t twins; /* so many of the next in its burst are known to have the same head */
	union {
		struct { /* RETH */
			uint64_t remote_addr;
			uint32_t rkey;
			uint32_t dma_length;
		};
		uint32_t msn; /* AETH */
		struct { /* DETH */
			uint32_t qkey;
			uint32_t source_qp;
		};
	};
};

/* How far a is ahead of b, across the wrap: negative if it is behind. */
static inline int32_t
roce_psn_diff(uint32_t a, uint32_t b)
{
	return (int32_t)((a - b) << 8) >> 8;
}

/*
 * Checks the header of an IPv4 packet, which may be followed by Ethernet's padding. This and the
 * two parsers return false with the counter of the reason.
 */
bool roce_ip_check(const uint8_t *ip, size_t size, bool checksum_is_good,
		   enum roce_counter *reason);
/* Takes an IP packet that has passed that check. The result points into its bytes. */
bool roce_udp_parse(const uint8_t *ip, struct roce_packet *packet, enum roce_counter *reason);

static inline bool
roce_packet_parse(const uint8_t *ip, size_t size, struct roce_packet *packet,
		  enum roce_counter *reason)
{
	return roce_ip_check(ip, size, false, reason) && roce_udp_parse(ip, packet, reason);
}

#endif
