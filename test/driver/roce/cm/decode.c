/* SPDX-License-Identifier: BSD-3-Clause */
/* Prints each management datagram of standard input as JSON: its values, and its bytes rebuilt. */
#include <inttypes.h>
#include <stdio.h>

#include "roce/mad.h"

#define SHOW(field) printf("\"" #field "\": %" PRIu64 ", ", (uint64_t)message.field)

int
main(void)
{
	uint8_t bytes[ROCE_MAD_SIZE];
	struct mad_message message;

	while (fread(bytes, sizeof(bytes), 1, stdin) == 1) {
		if (roce_mad_parse(bytes, &message) != MAD_SOUND)
			return 1;
		roce_mad_build(&message, bytes);
		message.sender_ip = rte_be_to_cpu_32(message.sender_ip);
		message.receiver_ip = rte_be_to_cpu_32(message.receiver_ip);
		printf("{");
		SHOW(kind);
		SHOW(transaction);
		SHOW(sender_id);
		SHOW(receiver_id);
		SHOW(guid);
		SHOW(qp_num);
		SHOW(receive_psn);
		SHOW(reads_in);
		SHOW(reads_out);
		SHOW(uses_srq);
		SHOW(sender_ip);
		SHOW(receiver_ip);
		SHOW(sender_port);
		SHOW(receiver_port);
		SHOW(mtu);
		SHOW(traffic_class);
		SHOW(service_level);
		SHOW(retries);
		SHOW(time);
		SHOW(subject);
		SHOW(reason);
		printf("\"rebuilt\": \"");
		for (unsigned int i = 0; i < sizeof(bytes); i++)
			printf("%02x", bytes[i]);
		printf("\"}\n");
	}
	return 0;
}
