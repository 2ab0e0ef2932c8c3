/* SPDX-License-Identifier: BSD-3-Clause */
/* The wire format, which doc/wire.md describes. Every number is little-endian. */
#ifndef RDMSG_PATH_WIRE_H
#define RDMSG_PATH_WIRE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>

#include <rte_byteorder.h>

#include <rdmsg.h>

#define WIRE_MAGIC 0x6d72 /* "rm" */
#define WIRE_VERSION 1
#define WIRE_TLS_FIRST 1 /* the byte behind the version, in that handshake's first piece */
#define WIRE_HANDSHAKE_SIZE 56
#define WIRE_TICKET_SIZE 32
#define WIRE_HANDSHAKE_MAX (WIRE_HANDSHAKE_SIZE + WIRE_TICKET_SIZE)
#define WIRE_TICKET_COUNT_MASK 0xffffffu
#define WIRE_ADDRESSES_SIZE 40 /* the most that follows a first welcome's ticket */
#define WIRE_MIN_BUFFER 64
#define WIRE_INCARNATION_MASK ((UINT64_C(1) << 48) - 1)
/* Running counts start just short of wrapping, so that every connection proves that they can. */
#define WIRE_COUNT_START 0xffffff00u

enum wire_type {
	WIRE_MESSAGE = 1, /* a whole message, or the first fragment of one paid for in credits */
	WIRE_GRANTED, /* the first fragment of a message that has a grant */
	WIRE_FRAGMENT, /* any later fragment */
	WIRE_BATCH, /* `count` messages of `length` each or, if that is 0, after 16-bit lengths */
	WIRE_CONTROL,
	WIRE_FAREWELL, /* the sender has closed for good, so the connection is not to be resumed */
};

/* Every SEND starts with this. */
struct wire_header {
	uint8_t type;
	uint8_t count; /* BATCH: messages. CONTROL: flags. */
	rte_le16_t tag; /* the receiver's, from its handshake */
	rte_le32_t length; /* of the whole message, in its first frame; or a BATCH's; or 0 */
	rte_le32_t limit; /* credits that the receiver may have spent in all */
	rte_le32_t taken; /* messages that the sender's application has taken */
};

/* The same bytes, to be handled in one register. */
typedef uint32_t wire_header_words __attribute__((vector_size(sizeof(struct wire_header))));
#define WIRE_LENGTH_WORD (offsetof(struct wire_header, length) / sizeof(uint32_t))

enum wire_flag {
	WIRE_FINISH = 1 << 0, /* no message follows */
	WIRE_FINISH_ACK = 1 << 1, /* all that came before the peer's FINISH was taken */
	WIRE_FINISH_SEEN = 1 << 2, /* the peer's FINISH_ACK has arrived */
};

/* The sender's whole state, so a later one makes an earlier one redundant. */
struct wire_control {
	struct wire_header header;
	rte_le32_t window; /* the receiver gives back the credits that it has beyond this */
	rte_le32_t returned; /* credits that the sender has given back */
	rte_le32_t asks; /* grants that it has asked for */
	rte_le32_t ask_length; /* of the message that the latest is for */
	rte_le32_t grants; /* that it has given */
	rte_le32_t sent; /* whole messages that it has sent */
};

/* A key, by the name that it has or as one device knows it. */
struct wire_key {
	rte_le32_t serial; /* of the lookup; 0 before the first */
	rte_le32_t rkey;
	rte_le64_t remote_addr;
};

/* These follow the control frame, from the first lookup in either direction on. */
struct wire_lookups {
	struct wire_key ask;
	struct wire_key answer;
};

enum wire_kind {
	WIRE_HELLO = 1, /* 0 is for secure/piece.h */
	WIRE_WELCOME,
	WIRE_REFUSAL,
};

enum wire_feature {
	WIRE_FEATURE_RESUME = 1 << 0, /* in a first welcome, a ticket follows the handshake */
	WIRE_FEATURE_RESUMING = 1 << 1, /* a ticket stands in place of the private data */
	WIRE_FEATURE_PACKING = 1 << 2, /* smaller fragments do not lower an end's max_message */
	WIRE_FEATURE_PROBE = 1 << 3, /* it only tests the path; a hello has RESUMING too */
	WIRE_FEATURE_TRANSLATES = 1 << 4, /* the sender's keys must be looked up on this path */
	WIRE_FEATURE_QUIET = 1 << 5, /* the sender heeds quiet_log2_ms, and may give one */
	WIRE_FEATURE_CLEAR = 1 << 6, /* in a hello: the sender has a key, and encrypt=off */
};

/* Names a connection that can be resumed. */
struct wire_ticket {
	uint64_t token[2];
	uint32_t index; /* of the connection, in the listening worker */
	uint32_t attempt;
	uint32_t arrived; /* the whole messages that its sender has */
	uint64_t incarnation; /* that its sender expects of the receiver */
};

/* A handshake in host order. A refusal has only a reason and a code. */
struct handshake {
	enum wire_kind kind;
	uint8_t version;
	uint16_t features; /* a welcome has those that both ends know */
	uint16_t worker; /* a hello: the one asked for, or 0. A welcome: the one that answers. */
	uint16_t buffer_size;
	uint16_t tag;
	uint32_t max_message;
	uint8_t credits;
	uint8_t timeout_log2_ms;
	uint8_t quiet_log2_ms; /* 0 if the timeout makes the peer speak often enough */
	uint64_t incarnation;
	uint8_t data_length;
	uint8_t data[RDMSG_PRIVATE_DATA_MAX];
	struct wire_ticket ticket;
	uint16_t reason;
	uint32_t code;
};

/* Returns the length: WIRE_HANDSHAKE_MAX for a first welcome with a ticket, else
 * WIRE_HANDSHAKE_SIZE. */
size_t wire_handshake_encode(const struct handshake *handshake, uint8_t *bytes);

/* Returns 0, or the reason: VERSION, PROTOCOL, or NO_PSK for the start of a TLS handshake. */
int wire_handshake_decode(const uint8_t *bytes, size_t length, struct handshake *handshake);

/* The reason that a connection manager's errno stands for, if it is about keys; or else 0. */
int wire_unproven_reason(int error);

/* Returns the length, or 0 if it is no IP address or there is no room. The port is left out. */
size_t wire_address_encode(const struct sockaddr_storage *address, uint8_t *bytes, size_t room);
/* Returns the length, or 0 if there is none. It leaves the address's port as it is. */
size_t wire_address_decode(const uint8_t *bytes, size_t length, struct sockaddr_storage *address);

static inline void
wire_put(uint8_t **at, uint64_t value, unsigned int size)
{
	for (unsigned int i = 0; i < size; i++)
		*(*at)++ = (uint8_t)(value >> (8 * i));
}

static inline uint64_t
wire_get(const uint8_t **at, unsigned int size)
{
	uint64_t value = 0;

	for (unsigned int i = 0; i < size; i++)
		value |= (uint64_t)(*at)[i] << (8 * i);
	*at += size;
	return value;
}

/* Whether running count a is ahead of b. */
static inline bool
count_after(uint32_t a, uint32_t b)
{
	return (int32_t)(a - b) > 0;
}

static inline uint16_t
wire_batch_length(const uint8_t *table, unsigned int index)
{
	rte_le16_t length;

	memcpy(&length, table + index * sizeof(length), sizeof(length));
	return rte_le_to_cpu_16(length);
}

#endif
