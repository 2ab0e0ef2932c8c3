/* SPDX-License-Identifier: BSD-3-Clause */
/* The frames of the tcp transport, as doc/wire.md lays them out. */
#ifndef RDMSG_TCP_WIRE_H
#define RDMSG_TCP_WIRE_H

#include <rte_byteorder.h>

#define TCP_MAX_PAYLOAD (256u << 10)
#define TCP_MAX_READS 16 /* that one end has outstanding */
/* Beside those of enum path_flag: the request after the last that was answered is refused. */
#define TCP_DENIED (1 << 4)

enum tcp_kind {
	TCP_CONTROL,
	TCP_MESSAGES, /* the next bytes of a stream in which each message follows its length */
	TCP_WRITE,
	TCP_READ, /* it has no payload, and `length` is what it asks for */
	TCP_RESPONSE, /* all of the oldest READ */
	TCP_KINDS,
};

/* Every frame says all that a control frame would. The counts wrap, and start at 0. */
struct tcp_header {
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

_Static_assert(sizeof(struct tcp_header) == 32, "it has no padding");

#endif
