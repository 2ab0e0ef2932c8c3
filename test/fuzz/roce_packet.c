/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Fuzzes the parser of RoCE packets. An input is a byte that says what to mend, a byte that says
 * how much to add at the end, and an IPv4 packet.
 */
#include <stdlib.h>
#include <string.h>

#include "fuzz.h"
#include "mend.h"
#include "roce/packet.h"

#define IP_LENGTH_AT 2
#define BTH_AT 28
#define GROWTH_STEP 32

static void
check_accepted(uint8_t *ip, size_t size, const struct roce_packet *packet)
{
	size_t length = ip[IP_LENGTH_AT] << 8 | ip[IP_LENGTH_AT + 1];
	const struct roce_opcode_info *info = &roce_opcodes[ip[BTH_AT]];
	size_t payload_at = BTH_AT + sizeof(struct roce_bth) + info->extension_size;
	size_t padding = ip[BTH_AT + 1] >> ROCE_BTH_PAD_SHIFT & 3;
	struct roce_packet again;
	enum roce_counter reason;
	char *before;

	CHECK(length <= size);
	CHECK(packet->opcode == ip[BTH_AT] && packet->traits == info->traits);
	CHECK(packet->payload == ip + payload_at && packet->length <= ROCE_MAX_MTU);
	CHECK(payload_at + packet->length + padding + ROCE_ICRC_SIZE == length);
	CHECK(packet->length == 0 || (packet->traits & ROCE_HAS_PAYLOAD));
	CHECK(packet->dest_qp <= ROCE_QP_MASK && packet->psn <= ROCE_PSN_MASK);

	before = fuzz_copy(ip, length);
	mend_packet(ip, length, MEND_LENGTHS | MEND_ICRC);
	CHECK(memcmp(before, ip, length) == 0);
	free(before);
	ip[length - ROCE_ICRC_SIZE - 1] ^= 1;
	CHECK(!roce_packet_parse(ip, size, &again, &reason));
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input input = {data, size};
	unsigned int what = input_number(&input, 1);
	size_t growth = input_number(&input, 1) * GROWTH_STEP;
	/* At the end of its block, and aligned as it is behind an Ethernet header. */
	uint8_t *block = calloc(1, 2 + input.left + growth), *ip = block + 2;
	enum roce_counter reason = ROCE_COUNTER_COUNT;
	struct roce_packet packet;

	CHECK(block != NULL);
	size = input.left + growth;
	memcpy(ip, input.at, input.left);
	mend_packet(ip, size, what);
	if (roce_packet_parse(ip, size, &packet, &reason))
		check_accepted(ip, size, &packet);
	else
		CHECK(reason >= ROCE_COUNT_DROP_FOREIGN && reason < ROCE_COUNTER_COUNT);
	free(block);
	return 0;
}
