/* SPDX-License-Identifier: BSD-3-Clause */
/* What the two ends of a call send, which doc/wire.md describes. Every number is little-endian. */
#ifndef RDMSG_RPC_WIRE_H
#define RDMSG_RPC_WIRE_H

#include <rte_byteorder.h>

/* "rc", and two bytes that no text has, since plain dials may come too. */
#define RPC_MAGIC 0xc19d6372
#define RPC_VERSION 1
#define RPC_RIDE_MAX 4096 /* the longest source that rides in a call */
#define RPC_MIN_MESSAGE 64

/* They lead the private data of a dial and of its accept. */
struct rpc_terms {
	rte_le32_t magic;
	uint8_t version;
	uint8_t features;
	rte_le16_t window; /* the slots that the receiver of the terms may call in */
	rte_le64_t clock_ns;
};

/* A frame is one message: a header, the 64-bit words listed here, and a payload. */
enum rpc_kind {
	RPC_CALL = 1, /* the words that its flags name */
	RPC_REPLY,
	RPC_CANCEL,
	RPC_PULL, /* offset, length */
	RPC_PULLED, /* offset */
	RPC_PUSHED, /* offset */
	RPC_ACK, /* the bytes of all PULLED and PUSHED so far */
};

struct rpc_header {
	uint8_t kind;
	uint8_t flags; /* REPLY: a verdict */
	rte_le16_t code; /* CALL: the method. REPLY: the status. */
	rte_le16_t slot; /* the caller's, which it may use again after the REPLY */
	rte_le16_t serial; /* counts the slot's uses */
};

enum rpc_call_flag {
	RPC_TIMED = 1 << 0, /* the caller's clock, and the time left */
	RPC_BULK = 1 << 1, /* the lengths of the source and of the sink */
	RPC_RIDES = 1 << 2, /* the source follows the request */
};

#define RPC_MAX_WORDS 4
#define RPC_WANTS_ACK 1 /* the flag of PULLED and PUSHED */

enum rpc_verdict {
	RPC_REPLIED,
	RPC_ABANDONED, /* it was cancelled, or the server has disconnected */
	/* With these three it was not run. */
	RPC_UNKNOWN_METHOD,
	RPC_EXPIRED,
	RPC_CLOSING,
	RPC_LATE, /* the server has given it up at its deadline */
	RPC_SHED, /* the reply was not kept for a caller that had stalled */
	RPC_VERDICTS,
};

#endif
