/* SPDX-License-Identifier: BSD-3-Clause */
/* What a struct rdmsg_key holds. It travels between hosts, so doc/wire.md fixes its bytes. */
#ifndef RDMSG_MSG_KEY_H
#define RDMSG_MSG_KEY_H

#include <rdmsg.h>

#define KEY_MAX_LENGTH ((UINT64_C(1) << 48) - 1)

struct key {
	uint64_t remote_addr;
	uint64_t length;
	uint64_t incarnation; /* of the engine that exported it */
	uint32_t rkey;
	uint8_t access;
};

void key_encode(const struct key *key, struct rdmsg_key *bytes);

/* Fails with ENOKEY if the bytes are not what key_encode() wrote. */
int key_decode(const struct rdmsg_key *bytes, struct key *key);

#endif
