/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Writes a capture of two engines at work, for others to judge. The cable between them loses one
 * packet and marks another, so that there is a NAK and a CNP. Usage: oracle_traffic KEYS >FILE
 */
#include <rte_ethdev.h>

#include "../../../drivers/roce/headers.h"
#include "kit/ethernet/ring_port.h"
#include "kit/node.h"
#include "kit/test.h"
#include "util/option.h"

#define MEMORY_SIZE 9001

static struct ring_port ports[2];
static struct test_node *nodes[2];
static unsigned int middles;
static uint64_t now_ns = RDMSG_SECOND, seed = 1;

static uint64_t
read_clock(void *arg __rte_unused)
{
	return now_ns;
}

static uint64_t
draw(void *arg __rte_unused)
{
	return test_random(&seed);
}

static void
record(const struct rte_mbuf *frame)
{
	const uint32_t header[] = {now_ns / RDMSG_SECOND, now_ns % RDMSG_SECOND / RDMSG_MICROSECOND,
				   frame->pkt_len, frame->pkt_len};

	fwrite(header, sizeof(header), 1, stdout);
	fwrite(rte_pktmbuf_mtod(frame, void *), frame->pkt_len, 1, stdout);
}

/* Returns whether the frame gets through. */
static bool
meddle(struct rte_mbuf *frame)
{
	rte_be16_t *type = rte_pktmbuf_mtod_offset(frame, rte_be16_t *, RTE_ETHER_HDR_LEN - 2);
	struct roce_headers *headers;

	if (*type == RTE_BE16(RTE_ETHER_TYPE_VLAN))
		type += 2;
	headers = (struct roce_headers *)(type + 1);
	if (*type != RTE_BE16(RTE_ETHER_TYPE_IPV4) || headers->bth.opcode != ROCE_WRITE_MIDDLE)
		return true;
	if (++middles == 1) {
		headers->ip.type_of_service |= IP_ECN_CONGESTED;
		headers->ip.checksum = 0;
		headers->ip.checksum = ~ip_header_sum(&headers->ip);
	}
	return middles != 2;
}

static void
step(void)
{
	now_ns += 5 * RDMSG_MICROSECOND;
	assert_true(now_ns < 20 * RDMSG_SECOND);
	for (unsigned int i = 0; i < 2; i++) {
		struct rte_mbuf *frame;

		test_node_step(nodes[i]);
		rdmsg_control_step(nodes[i]->engine);
		while (rte_ring_dequeue(ports[i].tx[0], (void **)&frame) == 0) {
			record(frame);
			if (!meddle(frame) || rte_ring_enqueue(ports[1 - i].rx[0], frame) != 0)
				rte_pktmbuf_free(frame);
		}
	}
}

static void
open_nodes(const char *keys)
{
	static const struct rdmsg_env env = {sizeof(env), RDMSG_ENV_MANUAL_CONTROL, read_clock,
					     draw};
	struct rte_mempool *pool =
		rte_pktmbuf_pool_create("unused", 63, 0, 0, RTE_MBUF_DEFAULT_BUF_SIZE, 0);

	for (unsigned int i = 0; i < 2; i++) {
		char spec[256];

		ring_port_create(&ports[i], i == 0 ? "a" : "b", pool);
		assert_int_equal(rte_eth_dev_start(ports[i].id), 0);
		snprintf(spec, sizeof(spec), "roce,port=%u,queues=1,ip=198.18.0.%u/24,%s",
			 ports[i].id, i + 1, keys);
		nodes[i] = test_node_open(&(struct test_node_conf){spec, &env, .seed = i + 1});
	}
}

static void
read_and_write(struct test_link *link)
{
	static uint8_t memory[2][MEMORY_SIZE];
	struct rdmsg_mem *mems[2];
	struct rdmsg_key key;
	struct rdmsg_iov iov;

	for (unsigned int i = 0; i < 2; i++)
		assert_int_equal(
			rdmsg_mem_register(nodes[i]->engine, memory[i], MEMORY_SIZE, 0, &mems[i]),
			0);
	assert_int_equal(rdmsg_mem_export(mems[1], memory[1], MEMORY_SIZE,
					  RDMSG_EXPORT_READ | RDMSG_EXPORT_WRITE, &key),
			 0);
	for (size_t length = MEMORY_SIZE; length > 0; length /= 100) {
		const struct rdmsg_op op = {.iov_count = 1, .iov = &iov, .key = &key};

		iov = (struct rdmsg_iov){mems[0], memory[0], length};
		assert_int_equal(test_link_read(link, op), 0);
		assert_int_equal(test_link_write(link, op), 0);
		while (link->ops_done < link->ops_started)
			step();
	}
	assert_int_equal(link->ops_failed, 0);
}

int
main(int argc, char **argv)
{
	static const uint32_t pcap_header[] = {0xa1b2c3d4, 4 << 16 | 2, 0, 0, UINT16_MAX, 1};
	static const uint32_t lengths[] = {1, 2, 3, 64, 1000, 5000};
	struct test_link *link, *refused, *peer;
	struct rdmsg_listener *listener;

	assert_int_equal(argc, 2);
	rte_openlog_stream(stderr);
	test_eal_init(512);
	fwrite(pcap_header, sizeof(pcap_header), 1, stdout);
	open_nodes(argv[1]);
	assert_int_equal(rdmsg_listen(nodes[1]->worker, ":7400", &listener), 0);
	refused = test_link_dial(nodes[0], "198.18.0.2:7401", (struct rdmsg_conn_params){0});
	link = test_link_dial(nodes[0], "198.18.0.2:7400", (struct rdmsg_conn_params){0});
	while (link->connected.type == 0 || refused->closed.type == 0)
		step();
	read_and_write(link);
	peer = test_link_find_peer(link, nodes[1]);
	link->traffic = (struct test_traffic){RTE_DIM(lengths), lengths, .then_finish = true};
	test_link_finish(peer);
	while (link->closed.type == 0 || peer->closed.type == 0)
		step();
	for (unsigned int i = 0; i < 1000; i++)
		step();
	test_nodes_close(nodes, 2);
	return fflush(stdout) != 0;
}
