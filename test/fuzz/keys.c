/* SPDX-License-Identifier: BSD-3-Clause */
/* Makes keys as doc/wire.md lays them out, and predicts what the engine says to each. */
#include <errno.h>

#include <rte_hash_crc.h>

#include "keys.h"
#include "msg/memory/key.h"

#define CHECKED_BYTES 28
#define MAX_PIECES RDMSG_IOV_COPIED

/* Returns whether the bytes are a key. */
static bool
make_key(const struct key *key, struct rdmsg_key *bytes, struct input *input)
{
	uint8_t *at = bytes->bytes, version = 1 + input_error(input), damage;
	uint32_t crc = UINT32_MAX;

	wire_put(&at, version, 1);
	wire_put(&at, key->access, 1);
	wire_put(&at, key->length, 6);
	wire_put(&at, key->remote_addr, 8);
	wire_put(&at, key->rkey, 4);
	wire_put(&at, key->incarnation, 8);
	for (unsigned int i = 0; i < CHECKED_BYTES; i++)
		crc = rte_hash_crc_1byte(bytes->bytes[i], crc);
	wire_put(&at, ~crc, 4);
	damage = input_error(input);
	if (damage != 0)
		bytes->bytes[input_choice(input, sizeof(bytes->bytes))] ^= damage;
	return version == 1 && damage == 0;
}

static int
verdict(const struct rig_conn *conn, const struct key *key, bool reading, uint64_t offset,
	uint64_t length)
{
	if (key->incarnation != conn->peer.own.terms.incarnation)
		return -EXDEV;
	if (!(key->access & (reading ? RDMSG_EXPORT_READ : RDMSG_EXPORT_WRITE)))
		return -EACCES;
	return (unsigned __int128)offset + length > key->length ? -ERANGE : 0;
}

void
keys_try(struct rig_conn *conn, bool reading, struct input *input)
{
	unsigned int bits = input_number(input, 1);
	struct rdmsg_iov pieces[MAX_PIECES];
	struct rdmsg_key bytes;
	struct rdmsg_op op = {sizeof(op), bits % (MAX_PIECES + 1), pieces, &bytes};
	struct key key = {.access = ~(bits >> 6)};
	uint64_t length = 0;
	bool sound;
	int rc;

	for (uint32_t i = 0; i < op.iov_count; i++) {
		pieces[i] = rig_piece(input_number(input, 1));
		length += pieces[i].length;
	}
	op.cookie = conn->app->ops_started;
	op.offset = input_error(input);
	key.length = (length + input_error(input)) & KEY_MAX_LENGTH;
	key.incarnation = conn->peer.own.terms.incarnation + input_error(input);
	key.remote_addr = input_error(input);
	key.rkey = input_error(input);
	sound = make_key(&key, &bytes, input);
	CHECK(rdmsg_key_length(&bytes) == (sound ? key.length : 0));
	rc = (reading ? test_link_read : test_link_write)(conn->app, op);
	if (rc != -EAGAIN && rc != -ENOTCONN && rc != -EPIPE && rc != -ESTALE)
		CHECK(rc == (sound ? verdict(conn, &key, reading, op.offset, length) : -ENOKEY));
}
