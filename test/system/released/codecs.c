/* SPDX-License-Identifier: BSD-3-Clause */
/* Recorded bytes that no simulated peer carries: keys, and the messages of set-up over TCP. */
#include "kit/cases.h"
#include "msg/memory/key.h"
#include "path/cm_tcp/wire.h"
#include "system/released/transcript.h"

static void
check_key(const char *recorded, uint8_t access)
{
	const struct key key = {
		.access = access,
		.length = 0x010203040506,
		.remote_addr = 0x1112131415161718,
		.rkey = 0x21222324,
		.incarnation = 0x313233343536,
	};
	struct bytes bytes = bytes_make(recorded);
	struct rdmsg_key encoded;
	struct key decoded;

	key_encode(&key, &encoded);
	bytes_expect(recorded, encoded.bytes, sizeof(encoded.bytes));
	memcpy(encoded.bytes, bytes.data, sizeof(encoded.bytes));
	assert_int_equal(key_decode(&encoded, &decoded), 0);
	assert_int_equal(decoded.access, key.access);
	assert_int_equal(decoded.length, key.length);
	assert_int_equal(decoded.remote_addr, key.remote_addr);
	assert_int_equal(decoded.rkey, key.rkey);
	assert_int_equal(decoded.incarnation, key.incarnation);
}

static void
check_message(const char *recorded, struct cm_tcp_message message, const char *data)
{
	struct bytes bytes = bytes_make(recorded);
	struct cm_tcp_message decoded = {0};
	uint8_t encoded[CM_TCP_MAX_MESSAGE];

	message.data_length = strlen(data);
	memcpy(message.data, data, message.data_length);
	bytes_expect(recorded, encoded, cm_tcp_encode(&message, encoded));
	assert_int_equal(cm_tcp_decode(bytes.data, bytes.length, &decoded), 0);
	assert_int_equal(decoded.kind, message.kind);
	assert_int_equal(decoded.refusal, message.refusal);
	assert_memory_equal(&decoded.offer, &message.offer, sizeof(message.offer));
	assert_int_equal(decoded.data_length, message.data_length);
	assert_memory_equal(decoded.data, message.data, message.data_length);
}

static void
check_offer(const char *recorded, uint8_t kind, uint8_t network, const char *data)
{
	bool infiniband = network == CM_TCP_INFINIBAND;
	const struct cm_tcp_offer offer = {
		.qp_num = 0x010203,
		.psn = 0x111213,
		.gid.s6_addr = {0xfe, 0x80, [8] = 1, 2, 3, 4, 5, 6, 7, 8},
		.lid = infiniband ? 0x2122 : 0,
		.flags = infiniband ? CM_TCP_NEEDS_GRH : 0,
		.network = network,
		.mtu = 5,
		.reads_in = 16,
		.reads_out = 8,
	};

	check_message(recorded, (struct cm_tcp_message){.kind = kind, .offer = offer}, data);
}

static void
check_refusal(const char *recorded, uint8_t refusal)
{
	check_message(recorded, (struct cm_tcp_message){.kind = CM_TCP_REFUSE, .refusal = refusal},
		      "");
}

#define SAMPLES(X) \
	X(key_to_read, check_key, RDMSG_EXPORT_READ) \
	X(key_to_write, check_key, RDMSG_EXPORT_WRITE) \
	X(request_on_infiniband, check_offer, CM_TCP_REQUEST, CM_TCP_INFINIBAND, "hello") \
	X(request_on_roce_v1, check_offer, CM_TCP_REQUEST, CM_TCP_ROCE_V1, "hello") \
	X(accept_on_roce_v2, check_offer, CM_TCP_ACCEPT, CM_TCP_ROCE_V2, "welcome") \
	X(ready, check_message, (struct cm_tcp_message){.kind = CM_TCP_READY}, "") \
	X(reject, check_message, (struct cm_tcp_message){.kind = CM_TCP_REJECT}, "refusal") \
	X(refuse_version, check_refusal, CM_TCP_OTHER_VERSION) \
	X(refuse_gid, check_refusal, CM_TCP_NO_GID) \
	X(refuse_network, check_refusal, CM_TCP_OTHER_NETWORK) \
	X(refuse_slow, check_refusal, CM_TCP_TOO_SLOW) \
	X(refuse_descriptors, check_refusal, CM_TCP_NO_DESCRIPTOR)

#define SAMPLE_FUNCTION(name, check, ...) \
	static void take_##name(char *recorded) \
	{ \
		check(recorded, __VA_ARGS__); \
	}
#define SAMPLE_STEP(name, ...) {#name, take_##name},

SAMPLES(SAMPLE_FUNCTION)

static const struct step steps[] = {SAMPLES(SAMPLE_STEP){NULL, NULL}};

CASE(keys)
{
	transcript_play("keys.txt", steps);
}

CASE(cm_tcp)
{
	transcript_play("cm_tcp.txt", steps);
}
