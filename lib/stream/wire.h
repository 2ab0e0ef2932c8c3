/* SPDX-License-Identifier: BSD-3-Clause */
/* The frames of a stream, as doc/wire.md lays them out. */
#ifndef RDMSG_STREAM_WIRE_H
#define RDMSG_STREAM_WIRE_H

#include <rte_byteorder.h>

#include "path/stream_terms.h"

#define STREAM_MAX_PAYLOAD (256u << 10)
#define STREAM_MAX_READS 16 /* that one end has outstanding */
/* Beside those of enum path_flag: the request after the last that was answered is refused. */
#define STREAM_DENIED (1 << 4)

enum stream_kind {
	/* If set-up did not carry them, the first has a window in `rkey` and a ring in `addr`. */
	STREAM_CONTROL,
	STREAM_MESSAGES, /* the next bytes of a stream in which each message follows its length */
	STREAM_WRITE,
	STREAM_READ, /* it has no payload, and `length` is what it asks for */
	STREAM_RESPONSE, /* all of the oldest READ */
	STREAM_KINDS,
};

/* Every frame says all that a control frame would. The counts wrap, and start at 0. */
struct stream_header {
	uint8_t kind;
	uint8_t flags;
	uint16_t reserved;
	rte_le32_t length;
	rte_le32_t taken; /* messages, by the application */
	rte_le32_t consumed; /* bytes of their stream */
	rte_le32_t stored; /* bytes of writes */
	rte_le32_t rkey;
	rte_le64_t addr;
};

_Static_assert(sizeof(struct stream_header) == 32, "it has no padding");

#endif
