/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Writes a capture of two engines at work, for others to judge. The network between them loses one
 * packet and marks another, so that there is a NAK and a CNP. Usage: oracle_traffic KEYS >FILE
 */
#include <stdio.h>

#include "../../../drivers/roce/headers.h"
#include "kit/ethernet/nic.h"
#include "sim/world.h"

#define MEMORY_SIZE 9001

static void
record(const struct sim_packet *frame)
{
	uint64_t now_ns = scenario_now_ns();
	const uint32_t header[] = {now_ns / RDMSG_SECOND, now_ns % RDMSG_SECOND / RDMSG_MICROSECOND,
				   frame->length, frame->length};

	fwrite(header, sizeof(header), 1, stdout);
	fwrite(frame->data, frame->length, 1, stdout);
}

static uint64_t
record_and_meddle(struct sim_packet *frame, void *arg __rte_unused)
{
	static unsigned int middles;
	rte_be16_t *type = (rte_be16_t *)(frame->data + RTE_ETHER_HDR_LEN) - 1;
	struct roce_headers *headers;

	record(frame);
	if (*type == RTE_BE16(RTE_ETHER_TYPE_VLAN))
		type += 2;
	headers = (struct roce_headers *)(type + 1);
	if (*type != RTE_BE16(RTE_ETHER_TYPE_IPV4) || headers->bth.opcode != ROCE_WRITE_MIDDLE)
		return 0;
	if (++middles == 1) {
		headers->ip.type_of_service |= IP_ECN_CONGESTED;
		headers->ip.checksum = 0;
		headers->ip.checksum = ~ip_header_sum(&headers->ip);
	}
	return middles == 2 ? SIM_NEVER : 0;
}

static void
read_and_write(struct pair pair)
{
	static uint8_t local[MEMORY_SIZE], remote[MEMORY_SIZE];
	struct rdmsg_iov iov = {register_memory(pair.a->node, local, MEMORY_SIZE), local};
	struct rdmsg_key key =
		export_memory(register_memory(pair.b->node, remote, MEMORY_SIZE), remote,
			      MEMORY_SIZE, RDMSG_EXPORT_READ | RDMSG_EXPORT_WRITE);
	const struct rdmsg_op op = {.iov_count = 1, .iov = &iov, .key = &key};

	for (iov.length = MEMORY_SIZE; iov.length > 0; iov.length /= 100) {
		assert_int_equal(test_link_read(pair.a, op), 0);
		assert_int_equal(test_link_write(pair.a, op), 0);
		await(pair.a->ops_done == pair.a->ops_started);
	}
	assert_int_equal(pair.a->ops_failed, 0);
}

int
main(int argc, char **argv)
{
	static const uint32_t pcap_header[] = {0xa1b2c3d4, 4 << 16 | 2, 0, 0, UINT16_MAX, 1};
	static const uint32_t lengths[] = {1, 2, 3, 64, 1000, 5000};
	struct pair pair;

	assert_int_equal(argc, 2);
	test_eal_init(512);
	fwrite(pcap_header, sizeof(pcap_header), 1, stdout);
	world_begin(1);
	sim_net_set_filter(record_and_meddle, NULL);
	pair = connect_new_nodes(test_format("roce,%s", argv[1]));
	await_closed(dial(pair.a->node, "198.18.0.2:1"), RDMSG_REASON_NO_LISTENER);
	read_and_write(pair);
	pair.a->traffic = (struct test_traffic){RTE_DIM(lengths), lengths};
	finish_both(pair);
	run_for_ms(5);
	world_audit();
	nics_close();
	return fflush(stdout) != 0;
}
