/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Makes captures in the present folder, and prints lines of "fact NAME VALUE" that say what they
 * should hold. test_capture.py compares the two.
 */
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include <rte_ethdev.h>

#include "engine/bulk.h"
#include "fault/fault.h"
#include "kit/internals.h"

#define LONG_MESSAGE 100000 /* needs a grant */

static void
print_bytes(const char *name, const struct rte_mbuf *chain)
{
	printf("fact %s ", name);
	for (; chain != NULL; chain = chain->next)
		for (unsigned int i = 0; i < chain->data_len; i++)
			printf("%02x", rte_pktmbuf_mtod(chain, const uint8_t *)[i]);
	printf("\n");
}

static void
send_burst(struct pair pair, const char *name, const uint32_t *lengths, uint16_t count)
{
	struct rte_mbuf *msgs[TEST_MAX_BURST];
	uint16_t sent = 0;

	for (uint16_t i = 0; i < count; i++) {
		msgs[i] = test_link_make(pair.a, i, lengths[i], TEST_SHAPE_PLAIN);
		assert_non_null(msgs[i]);
		print_bytes(name, msgs[i]);
	}
	await((sent += test_link_send(pair.a, msgs + sent, count - sent)) == count);
	await(pair.b->received == pair.a->sent);
}

#define SEND(pair, name, ...) \
	send_burst(pair, name, (const uint32_t[]){__VA_ARGS__}, \
		   RTE_DIM(((const uint32_t[]){__VA_ARGS__})))

static void
send_every_shape(struct pair pair, const char *name)
{
	/* With min_window=4 the handshake's credits pay for these two, so neither is split. */
	SEND(pair, name, 30, 30);
	SEND(pair, name, 9, 2);
	SEND(pair, name, 100);
	SEND(pair, name, 0);
	SEND(pair, name, 1, 0, 33, 7);
	SEND(pair, name, 5001);
	SEND(pair, name, LONG_MESSAGE);
}

/* Both ends are given one name, and the second has the fault driver too. */
BULK_CASE(sim_conversation)
{
	struct test_node *client = add_node(.spec = "capture=talk.pcapng", .worker_id = 7);
	struct test_node *server =
		add_node(.spec = "capture=talk.pcapng,min_window=4,fault=none,fault_needs_lkey=on,"
				 "fault_reuse_qp_nums=on,fault_police=abort",
			 .worker_id = 1023);
	struct rdmsg_conn_params params = {.data = "knock", .data_length = 5};
	struct pair pair = {test_link_dial(client, listen_on(server), params)};
	struct bulk bulk;

	pair.b = await_request(pair.a);
	await(pair.a->connected.type != 0 && pair.b->connected.type != 0);
	printf("fact conn %" PRIu64 "\nfact conn %" PRIu64 "\n", pair.a->conn, pair.b->conn);
	printf("fact incarnation %" PRIu64 "\n", rdmsg_incarnation(client->engine));
	send_every_shape(pair, "talk");
	bulk = bulk_over(pair, 10000);
	bulk_move(&bulk, READ, 0, 1234);
	bulk_move(&bulk, WRITE, 2000, 4321);
	await_ops(pair.a);
	finish_both(pair);
}

static void
converse_without_queues(const char *name)
{
	char keys[2][64];
	struct pair pair;
	struct bulk bulk;

	snprintf(keys[0], sizeof(keys[0]), "capture=%s.pcapng", name);
	snprintf(keys[1], sizeof(keys[1]), "capture=%s.pcapng,fault_recv_delay=50%%", name);
	pair = connect_nodes(keys[0], keys[1]);
	bulk = bulk_over(pair, 10000);
	printf("fact %s_conn %" PRIu64 "\nfact %s_conn %" PRIu64 "\n", name, pair.a->conn, name,
	       pair.b->conn);
	send_every_shape(pair, name);
	bulk_move(&bulk, READ, 0, 1234);
	bulk_move(&bulk, WRITE, 2000, 4321);
	await_ops(pair.a);
	finish_both(pair);
}

BULK_CASE(shm_conversation)
{
	converse_without_queues("local");
}

BULK_CASE(tcp_conversation)
{
	converse_without_queues("stream");
}

CASE(shm_refusals)
{
	struct test_node *client = add_node(.spec = "capture=refused.pcapng");
	struct test_node *server = add_node(.spec = "capture=off");
	const char *address = listen_on(server);
	struct test_link *link = dial(client, address);
	char nowhere[RDMSG_ADDRESS_SIZE + 1];

	server->undecided = true;
	assert_int_equal(rdmsg_reject(server->worker, await_request(link)->conn, 4711), 0);
	await_closed(link, RDMSG_REASON_REJECTED);
	snprintf(nowhere, sizeof(nowhere), "x%s", address);
	await_closed(dial(client, nowhere), RDMSG_REASON_NO_LISTENER);
}

BULK_CASE(shm_denied_read)
{
	struct bulk bulk = bulk_over(connect_nodes("capture=denied.pcapng", NULL), 100);

	assert_int_equal(rdmsg_mem_revoke(bulk.remote->mem, &bulk.key), 0);
	bulk_start(&bulk, READ, 0, 100);
	await_denied(bulk.a);
}

CASE(shm_resuming)
{
	struct pair pair =
		connect_nodes("capture=resumed.pcapng,resume=on,patience=10min,fault=none",
			      "resume=on,patience=10min");

	expect_broken_qps(pair.a->node);
	expect_broken_qps(pair.b->node);
	fault_fire(engine_device(pair.a->node->engine), FAULT_CUT, 0);
	SEND(pair, "resumed", 10);
	await(pair.a->resumes > 0);
	SEND(pair, "resumed", 11);
	test_link_abort(pair.a);
	await(pair.b->closed.type != 0);
}

CASE(shm_short_of_room)
{
	struct pair pair = connect_nodes("capture=snap.pcapng,capture_snap=40",
					 "capture=limit.pcapng,capture_limit=4k");

	send_every_shape(pair, "snap");
	finish_both(pair);
}

/* No frame of 5,000 bytes can ever fit the ring. */
CASE(shm_small_ring)
{
	struct test_node *client =
		add_node(.spec = "capture=ring.pcapng,capture_buffer=4k", .data_room = 8192);
	struct pair pair = connect_to(client, listen_on(add_node(.data_room = 8192)));

	SEND(pair, "ring", 10);
	SEND(pair, "ring", 5000, 5000, 5000);
	SEND(pair, "ring", 11);
	finish_both(pair);
}

/* It is recorded all at once, so the writer cannot make room meanwhile. */
CASE(shm_longest_message)
{
	const uint32_t length = 16 << 20;
	struct test_node *server = add_node(.spec = "capture=longest,max_message=16m");
	struct pair pair = connect_to(add_node(.spec = "max_message=16m"), listen_on(server));
	struct stat file;

	queue_messages(pair.a, 1, length, length);
	pair.a->traffic.shape = TEST_SHAPE_EXTERNAL;
	finish_both(pair);
	await(stat("longest", &file) == 0 && file.st_size > length);
	unlink("longest");
}

CASE(shm_bad_paths)
{
	char path[400];

	assert_not_made(rdmsg_open("shm,capture=nowhere/x"), ENOENT,
			"'nowhere/x' cannot be created");
	assert_not_made(rdmsg_open("shm,capture=."), EINVAL, "plain file");
	assert_not_made(rdmsg_open("shm,capture="), EINVAL, "capture=FILE");
	assert_not_made(rdmsg_open("shm,capture_snap=64"), EINVAL, "capture=FILE");
	snprintf(path, sizeof(path), "shm,capture=%0300d", 0);
	assert_not_made(rdmsg_open(path), EINVAL, "up to 255 characters");
}

static uint16_t
print_frames(uint16_t port __rte_unused, uint16_t queue __rte_unused, struct rte_mbuf **frames,
	     uint16_t n, uint16_t room __rte_unused, void *arg __rte_unused)
{
	for (uint16_t i = 0; i < n; i++)
		print_bytes("ethernet", frames[i]);
	return n;
}

CASE(roce_conversation)
{
	struct test_node *client = add_node(.spec = "capture=roce.pcapng");
	struct test_node *server = add_node(.spec = NULL);
	struct pair pair;
	uint16_t port;

	RTE_ETH_FOREACH_DEV(port)
	assert_non_null(rte_eth_add_rx_callback(port, 0, print_frames, NULL));
	pair = connect_to(client, listen_on(server));
	send_every_shape(pair, "roce");
	finish_both(pair);
}
