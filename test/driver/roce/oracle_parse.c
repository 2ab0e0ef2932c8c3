/* SPDX-License-Identifier: BSD-3-Clause */
/* Reads IPv4 packets, one a line in hexadecimal, and prints what the parser makes of each as JSON.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../../../drivers/roce/packet.h"

static void
print(const struct roce_packet *packet)
{
	printf("{\"bth.opcode\": %u, \"bth.destqp\": %u, \"bth.psn\": %u, \"bth.a\": %u",
	       packet->opcode, packet->dest_qp, packet->psn, packet->ack_request);
	if (packet->traits & ROCE_HAS_RETH)
		printf(", \"reth.va\": %" PRIu64 ", \"reth.r_key\": %u, \"reth.dmalen\": %u",
		       packet->remote_addr, packet->rkey, packet->dma_length);
	if (packet->traits & ROCE_HAS_AETH)
		printf(", \"aeth.syndrome\": %u, \"aeth.msn\": %u", packet->syndrome, packet->msn);
	if (packet->traits & ROCE_HAS_DETH)
		printf(", \"deth.q_key\": %u, \"deth.srcqp\": %u", packet->qkey, packet->source_qp);
	printf("}\n");
}

int
main(void)
{
	static char line[2 * UINT16_MAX];
	static uint8_t ip[UINT16_MAX];

	while (fgets(line, sizeof(line), stdin) != NULL) {
		size_t size = strlen(line) / 2;
		struct roce_packet packet;
		enum roce_counter reason;

		for (size_t i = 0; i < size; i++)
			ip[i] = strtoul((char[]){line[2 * i], line[2 * i + 1], '\0'}, NULL, 16);
		if (roce_packet_parse(ip, size, &packet, &reason))
			print(&packet);
		else
			printf("{\"refused\": \"%s\"}\n",
			       reason == ROCE_COUNT_DROP_ICRC ? "icrc" : "other");
	}
	return 0;
}
