/* SPDX-License-Identifier: BSD-3-Clause */
/* Fuzzes the stream of set-up over TCP. How it is cut into segments must change nothing. */
#include <errno.h>
#include <string.h>

#include "fuzz.h"
#include "verbs/cm_tcp.h"

static int
decode_exactly(const uint8_t *data, size_t length, struct cm_tcp_message *message)
{
	/* At the end of its block, so that a sanitizer sees a read of even one byte more. */
	uint8_t *block = malloc(1 + length);
	int rc;

	CHECK(block != NULL);
	memcpy(block + 1, data, length);
	rc = cm_tcp_decode(block + 1, length, message);
	free(block);
	return rc;
}

static void
check_path(const struct cm_tcp_offer *peer)
{
	const struct cm_tcp_source source = {
		.offer = {.network = peer->network,
			  .mtu = IBV_MTU_2048,
			  .reads_in = 4,
			  .reads_out = 2},
	};
	struct verbs_path path = cm_tcp_agree(&source, peer);

	CHECK(path.mtu >= IBV_MTU_256 && path.mtu <= IBV_MTU_2048);
	CHECK(path.reads_in <= 4 && path.reads_out <= 2);
	CHECK(path.peer_qp_num > 1 && path.peer_qp_num < CM_TCP_24_BITS);
	CHECK(path.receive_psn <= CM_TCP_24_BITS);
	CHECK(path.address.is_global || path.address.dlid != 0);
	CHECK(path.address.grh.dgid.raw[0] != 0xff);
}

static void
check_message(const struct cm_tcp_message *message)
{
	uint8_t bytes[CM_TCP_MAX_MESSAGE];
	struct cm_tcp_message again;

	CHECK(message->data_length <=
	      (message->kind == CM_TCP_REQUEST ? RDMSG_CM_CONNECT_DATA : RDMSG_CM_REPLY_DATA));
	CHECK(decode_exactly(bytes, cm_tcp_encode(message, bytes), &again) == 0);
	CHECK(again.kind == message->kind && again.refusal == message->refusal);
	CHECK(again.data_length == message->data_length);
	CHECK(memcmp(again.data, message->data, sizeof(again.data)) == 0);
	CHECK(memcmp(&again.offer, &message->offer, sizeof(again.offer)) == 0);
	if (message->kind != CM_TCP_REQUEST && message->kind != CM_TCP_ACCEPT)
		return;
	if (message->offer.network == CM_TCP_STREAM)
		CHECK(message->offer.window > 0 && message->offer.ring >= STREAM_MIN_RING &&
		      message->offer.ring <= STREAM_MAX_RING);
	else
		check_path(&message->offer);
}

/* Feeds one message a byte at a time. Returns its length, or 0 if there is none. */
static size_t
take_message(const uint8_t *data, size_t size)
{
	struct cm_tcp_message message;
	size_t length = 0, asked = 0;
	int rc;

	while ((rc = decode_exactly(data, length, &message)) > 0) {
		asked = RTE_MAX(asked, length + rc);
		CHECK(asked <= CM_TCP_MAX_MESSAGE);
		if (length++ == size)
			return 0;
	}
	CHECK(decode_exactly(data, size, &message) == rc);
	if (rc < 0) {
		CHECK(rc == -EPROTO || rc == -EPROTONOSUPPORT || rc == -ENOKEY);
		return 0;
	}
	CHECK(length == asked);
	check_message(&message);
	return length;
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	for (size_t length; size > 0 && (length = take_message(data, size)) > 0; size -= length)
		data += length;
	return 0;
}
