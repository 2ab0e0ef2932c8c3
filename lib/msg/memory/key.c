/* SPDX-License-Identifier: BSD-3-Clause */
/* Encodes and checks the key of an exported range. */
#include <errno.h>

#include <rte_hash_crc.h>

#include "msg/memory/key.h"
#include "path/wire.h"
#include "util/error.h"

#define KEY_VERSION 1
#define CHECKED_BYTES 28

/* It catches accidents, so that they cost no connection. It is the device that enforces access. */
static uint32_t
checksum(const struct rdmsg_key *bytes)
{
	uint32_t crc = UINT32_MAX;

	for (unsigned int i = 0; i < CHECKED_BYTES; i++)
		crc = rte_hash_crc_1byte(bytes->bytes[i], crc);
	return ~crc;
}

void
key_encode(const struct key *key, struct rdmsg_key *bytes)
{
	uint8_t *at = bytes->bytes;

	wire_put(&at, KEY_VERSION, 1);
	wire_put(&at, key->access, 1);
	wire_put(&at, key->length, 6);
	wire_put(&at, key->remote_addr, 8);
	wire_put(&at, key->rkey, 4);
	wire_put(&at, key->incarnation, 8);
	wire_put(&at, checksum(bytes), 4);
}

int
key_decode(const struct rdmsg_key *bytes, struct key *key)
{
	if (bytes != NULL) {
		const uint8_t *at = bytes->bytes;
		bool known = wire_get(&at, 1) == KEY_VERSION;

		key->access = wire_get(&at, 1);
		key->length = wire_get(&at, 6);
		key->remote_addr = wire_get(&at, 8);
		key->rkey = wire_get(&at, 4);
		key->incarnation = wire_get(&at, 8);
		if (known && wire_get(&at, 4) == checksum(bytes))
			return 0;
	}
	return rdmsg_fail(ENOKEY, "That is not a key, or a damaged one: pass on all the bytes that "
				  "rdmsg_mem_export() wrote.");
}

uint64_t
rdmsg_key_length(const struct rdmsg_key *bytes)
{
	struct key key;

	return key_decode(bytes, &key) == 0 ? key.length : 0;
}
