/* SPDX-License-Identifier: BSD-3-Clause */
/* One end of a connection, on the bare device contract: against stock rping, or against itself. */
#include <stdio.h>

#include <rte_byteorder.h>
#include <rte_dev.h>
#include <rte_ethdev.h>

#include "kit/contract/fixture.h"

#define PINGS 10
#define PING_SIZE 5000
#define TRADE_SIZE 100001

/* Places in the host's memory. */
#define OUTBOX 0
#define INBOX KIB
#define SOURCE ((size_t)128 * KIB)
#define SINK (2 * SOURCE)
#define EXPOSED (3 * SOURCE)
#define RECEIVED (4 * SOURCE)

/* rping's one message. A client's names a buffer, and a server's only says "go on". */
struct advert {
	rte_be64_t address;
	rte_be32_t rkey;
	rte_be32_t size;
};

enum seed {
	SEED_REJECT_ME = 1,
	SEED_ACCEPT_ME,
	SEED_REJECTED,
	SEED_ACCEPTED,
	SEED_TRADE,
};

static const char usage[] =
	"usage: contract_peer VDEV|- SPEC ROLE ADDRESS [hang-up]\n"
	"  rping-server, rping-client  the other end is 'rping -C 10 -S 5000'\n"
	"  server, client              a reject, then sends, reads and writes, and one hangs up\n";

static const char *spec;
static bool hangs_up;

static struct rdmsg_cm_id *
start_listening(void)
{
	char bound[RDMSG_ADDRESS_SIZE];
	struct rdmsg_cm_id *listener;

	host_open(&server, spec);
	listener = listen_anywhere(bound);
	fprintf(stderr, "listening on %s\n", bound);
	return listener;
}

static void
tell(struct end *end, const void *message, uint32_t length)
{
	memcpy(end->host->memory + OUTBOX, message, length);
	post_send(end, 1, OUTBOX, length, RDMSG_SEND_SIGNALLED);
	expect_success(end, 1, RDMSG_OP_SEND);
}

static struct advert
hear(struct end *end)
{
	struct advert advert;

	memcpy(&advert, expect_message(end, sizeof(advert)), sizeof(advert));
	post_receive(end, INBOX, KIB);
	return advert;
}

static struct advert
advert_of(const struct rdmsg_mr *mr, uint32_t size)
{
	return (struct advert){rte_cpu_to_be_64(mr->remote_addr), rte_cpu_to_be_32(mr->rkey),
			       rte_cpu_to_be_32(size)};
}

static void
transfer(struct end *end, enum rdmsg_opcode opcode, size_t place, const struct advert *advert)
{
	struct rdmsg_mr target = {
		.rkey = rte_be_to_cpu_32(advert->rkey),
		.remote_addr = rte_be_to_cpu_64(advert->address),
	};
	struct rdmsg_sge sge = sge_at(end->host, place, rte_be_to_cpu_32(advert->size));
	struct rdmsg_send_wr wr = remote_wr(opcode, &sge, &target, 0);

	post(end, &wr, 1);
	expect_success(end, wr.wr_id, opcode);
}

static void
serve_advert(struct end *end, enum rdmsg_opcode opcode)
{
	struct advert advert = hear(end);

	assert_int_equal(rte_be_to_cpu_32(advert.size), PING_SIZE);
	transfer(end, opcode, SINK, &advert);
	tell(end, &advert, sizeof(advert));
}

/* Reads each ping from the client's memory, and writes it back for the client to compare. */
static void
rping_server(void **state __rte_unused)
{
	struct rdmsg_dev_event request = await_event(&server, start_listening(), RDMSG_DEV_REQUEST);
	struct end *end = link_accept(&request, NULL, 0);
	char start[32];

	post_receive(end, INBOX, KIB);
	await_event(&server, end->id, RDMSG_DEV_ESTABLISHED);
	for (unsigned int ping = 0; ping < PINGS; ping++) {
		serve_advert(end, RDMSG_OP_READ);
		snprintf(start, sizeof(start), "rdma-ping-%u: ", ping);
		assert_memory_equal(server.memory + SINK, start, strlen(start));
		serve_advert(end, RDMSG_OP_WRITE);
	}
	await_event(&server, end->id, RDMSG_DEV_DISCONNECTED);
}

static void
advertise(struct end *end, const struct rdmsg_mr *mr)
{
	struct advert advert = advert_of(mr, PING_SIZE);

	tell(end, &advert, sizeof(advert));
	hear(end);
}

static void
rping_client(void **state __rte_unused)
{
	struct rdmsg_dev_event response;
	struct rdmsg_mr *source, *sink;
	struct end *end;

	host_open(&client, spec);
	source = region_register(&client, client.memory + SOURCE, PING_SIZE,
				 RDMSG_ACCESS_REMOTE_READ);
	sink = region_register(&client, client.memory + SINK, PING_SIZE,
			       RDMSG_ACCESS_LOCAL_WRITE | RDMSG_ACCESS_REMOTE_WRITE);
	end = link_dial(settings.address, NULL, 0);
	post_receive(end, INBOX, KIB);
	response = await_event(&client, end->id, RDMSG_DEV_RESPONSE);
	link_establish(end, &response);
	for (unsigned int ping = 0; ping < PINGS; ping++) {
		/* rping takes it for a string, which the last byte ends. */
		pattern_fill(client.memory + SOURCE, PING_SIZE - 1, ping);
		advertise(end, source);
		advertise(end, sink);
		assert_pattern(client.memory + SINK, PING_SIZE - 1, ping);
	}
}

/* Both ends at once write into the other's memory, read that back, and send what they read. */
static void
trade(struct end *end)
{
	struct host *host = end->host;
	struct rdmsg_mr *mr = region_register(host, host->memory + EXPOSED, TRADE_SIZE,
					      RDMSG_ACCESS_LOCAL_WRITE | RDMSG_ACCESS_REMOTE_READ |
						      RDMSG_ACCESS_REMOTE_WRITE);
	struct advert own = advert_of(mr, TRADE_SIZE), other;
	bool dialled = host == &client;

	post_receive(end, INBOX, KIB);
	tell(end, &own, sizeof(own));
	memcpy(&other, expect_message(end, sizeof(other)), sizeof(other));
	post_receive(end, RECEIVED, TRADE_SIZE);
	pattern_fill(host->memory + SOURCE, TRADE_SIZE, SEED_TRADE + dialled);
	transfer(end, RDMSG_OP_WRITE, SOURCE, &other);
	transfer(end, RDMSG_OP_READ, SINK, &other);
	assert_pattern(host->memory + SINK, TRADE_SIZE, SEED_TRADE + dialled);
	post_send(end, 1, SINK, TRADE_SIZE, RDMSG_SEND_SIGNALLED);
	expect_success(end, 1, RDMSG_OP_SEND);
	assert_pattern(expect_message(end, TRADE_SIZE), TRADE_SIZE, SEED_TRADE + !dialled);
	assert_pattern(host->memory + EXPOSED, TRADE_SIZE, SEED_TRADE + !dialled);
}

static void
trade_and_part(struct end *end)
{
	trade(end);
	if (!hangs_up) {
		await_event(end->host, end->id, RDMSG_DEV_DISCONNECTED);
		return;
	}
	id_release(end->host, end->id);
	/* It stays to repeat whatever is lost. */
	for (uint64_t until = test_now_ns() + 2 * RDMSG_SECOND; test_now_ns() < until;)
		run_a_while();
}

static void
reject_then_accept(void **state __rte_unused)
{
	uint8_t unwanted[RDMSG_CM_CONNECT_DATA], answer[RDMSG_CM_REPLY_DATA];
	struct rdmsg_cm_id *listener = start_listening();
	struct rdmsg_dev_event request;
	struct end *end;

	pattern_fill(unwanted, sizeof(unwanted), SEED_REJECT_ME);
	pattern_fill(answer, sizeof(answer), SEED_REJECTED);
	/* Linux forgets a request that it has rejected, so a repeat of that one looks new. */
	for (;;) {
		request = await_event(&server, listener, RDMSG_DEV_REQUEST);
		if (memcmp(request.data, unwanted, sizeof(unwanted)) != 0)
			break;
		assert_ok(server.ops->cm_reject(request.id, answer, sizeof(answer)));
		id_release(&server, request.id);
	}
	assert_pattern(request.data, RDMSG_CM_CONNECT_DATA, SEED_ACCEPT_ME);
	pattern_fill(answer, sizeof(answer), SEED_ACCEPTED);
	end = link_accept(&request, answer, sizeof(answer));
	await_event(&server, end->id, RDMSG_DEV_ESTABLISHED);
	trade_and_part(end);
}

static struct end *
dial_with(const char *address, enum seed seed)
{
	uint8_t data[RDMSG_CM_CONNECT_DATA];

	pattern_fill(data, sizeof(data), seed);
	return link_dial(address, data, sizeof(data));
}

static void
dial_until_accepted(void **state __rte_unused)
{
	char nobody[RDMSG_ADDRESS_SIZE];
	struct rdmsg_dev_event event;
	struct end *end;

	host_open(&client, spec);
	snprintf(nobody, sizeof(nobody), "%.*s:1", (int)strcspn(settings.address, ":"),
		 settings.address);
	event = await_event(&client, dial_with(nobody, SEED_ACCEPT_ME)->id, RDMSG_DEV_REJECTED);
	assert_contains(event.detail, "Nobody listens");

	end = dial_with(settings.address, SEED_REJECT_ME);
	event = await_event(&client, end->id, RDMSG_DEV_REJECTED);
	assert_pattern(event.data, RDMSG_CM_REPLY_DATA, SEED_REJECTED);

	end = dial_with(settings.address, SEED_ACCEPT_ME);
	event = await_event(&client, end->id, RDMSG_DEV_RESPONSE);
	assert_pattern(event.data, RDMSG_CM_REPLY_DATA, SEED_ACCEPTED);
	link_establish(end, &event);
	trade_and_part(end);
}

static void
start_port(const char *vdev)
{
	struct rte_mempool *pool =
		rte_pktmbuf_pool_create("rx", 2047, 0, 0, RTE_MBUF_DEFAULT_BUF_SIZE, SOCKET_ID_ANY);
	const struct rte_eth_conf conf = {0};

	assert_non_null(pool);
	assert_int_equal(rte_dev_probe(vdev), 0);
	assert_int_equal(rte_eth_dev_configure(0, 1, 1, &conf), 0);
	assert_int_equal(rte_eth_rx_queue_setup(0, 0, 512, SOCKET_ID_ANY, NULL, pool), 0);
	assert_int_equal(rte_eth_tx_queue_setup(0, 0, 512, SOCKET_ID_ANY, NULL), 0);
	assert_int_equal(rte_eth_dev_start(0), 0);
}

static int
play(const struct CMUnitTest *role, const char *vdev)
{
	const struct CMUnitTest peer[] = {*role};
	int failed;

	test_eal_init(64);
	if (strcmp(vdev, "-") != 0)
		start_port(vdev);
	failed = cmocka_run_group_tests(peer, NULL, NULL);
	host_close(&client);
	host_close(&server);
	return failed != 0;
}

int
main(int argc, char **argv)
{
	const struct CMUnitTest roles[] = {
		{.name = "rping-server", .test_func = rping_server},
		{.name = "rping-client", .test_func = rping_client},
		{.name = "server", .test_func = reject_then_accept},
		{.name = "client", .test_func = dial_until_accepted},
	};

	for (unsigned int i = 0; (argc == 5 || argc == 6) && i < RTE_DIM(roles); i++) {
		if (strcmp(argv[3], roles[i].name) != 0)
			continue;
		spec = argv[2];
		settings.address = argv[4];
		hangs_up = argc == 6;
		return play(&roles[i], argv[1]);
	}
	fputs(usage, stderr);
	return 2;
}
