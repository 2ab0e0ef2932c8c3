/* SPDX-License-Identifier: BSD-3-Clause */
/* The records of a capture, which doc/capture.md describes. Every number is little-endian. */
#ifndef RDMSG_CAPTURE_RECORD_H
#define RDMSG_CAPTURE_RECORD_H

#include <stdint.h>
#include <time.h>

#include <rte_byteorder.h>

#include "dev/dev.h"

#define RECORD_VERSION 1
#define RECORD_MAX_BODY (128 * 1024)

enum record_kind {
	RECORD_SUMMARY = 1,
	RECORD_LOSS, /* its body is a 64-bit count */
	RECORD_FRAME,
	RECORD_READ,
	RECORD_WRITE,
	RECORD_FAILURE,
	RECORD_CONNECT,
	RECORD_ACCEPT,
	RECORD_REJECT,
	RECORD_ESTABLISH,
	RECORD_DISCONNECT,
	RECORD_UNREACHABLE,
};

/* As pcapng's packet flags have them. */
enum record_direction {
	RECORD_NEITHER,
	RECORD_IN,
	RECORD_OUT,
};

/* A record in host order, without its body. */
struct record {
	uint64_t time_ns;
	uint64_t tag; /* the QP's, or else the lane's, or else 0 */
	uint32_t qp_num; /* 0 if there is no QP */
	uint32_t length; /* of the whole body */
	uint32_t kept; /* of the part that is in the capture */
	uint8_t kind;
	uint8_t direction;
};

enum record_stop {
	RECORD_NOT_STOPPED,
	RECORD_STOPPED_AT_LIMIT,
	RECORD_STOPPED_BY_ERROR,
};

struct record_summary {
	rte_le64_t dropped; /* never reached the writer */
	rte_le64_t unwritten; /* came after the file had stopped */
	uint8_t closed;
	uint8_t stop;
	uint8_t reserved[6];
};

/* Of a READ or a WRITE. */
struct record_transfer {
	rte_le64_t remote_addr;
	rte_le32_t rkey;
	rte_le32_t length;
};

struct record_failure {
	rte_le32_t status;
	rte_le32_t vendor_err;
};

/* Of a transport that has no queues. */
struct record_path_failure {
	struct record_failure completion; /* the nearest that there is */
	rte_le32_t reason;
};

/* Of the connection manager's steps. */
struct record_setup {
	rte_le32_t attempt;
	uint8_t peer_length;
	char text[RDMSG_ADDRESS_SIZE + RDMSG_CM_REPLY_DATA]; /* the peer's address, then the data */
};

/* Not the device's clock: the captures of two processes must merge in order. */
static inline uint64_t
record_now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return (uint64_t)now.tv_sec * RDMSG_SECOND + (uint64_t)now.tv_nsec;
}

static inline struct rdmsg_sge
record_piece(const void *bytes, size_t length)
{
	return (struct rdmsg_sge){.addr = (uintptr_t)bytes, .length = (uint32_t)length};
}

#endif
