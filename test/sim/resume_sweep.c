/* SPDX-License-Identifier: BSD-3-Clause */
/* One exchange with every kind of traffic, played again with the link cut at each of its packets.
 */
#include <stdio.h>

#include "sim/stage.h"

#define KEYS \
	"resume=on,patience=1s,timeout=32ms,sim_retry_time=16ms," \
	"max_conns=2,max_message=4k,window=8,rx_budget=8"
#define OUTAGE_NS (80 * RDMSG_MILLISECOND) /* long enough for both ends to notice */
#define DATA_ROOM (RTE_PKTMBUF_HEADROOM + 256)
#define SOURCE_MBUFS 64
#define AREA 600
#define SCRIBBLE 0xee
#define SAMPLE_EVERY 9

enum way {
	FROM_DIALLER = 1,
	FROM_LISTENER = 2,
	BOTH_WAYS = 3
};

/* Packets are counted while the link is whole, and anew after each outage. */
static struct plan {
	enum way way;
	unsigned int cut_at[2], cuts_wanted, cuts;
	unsigned int packets;
	unsigned int dialler;
	uint64_t heals_ns;
} plan;

/* The first half of each is written from the dialler's, and the second read from the listener's. */
static uint8_t near[2 * AREA], far[2 * AREA];
static uint64_t messages_before_ops;

static uint64_t
follow_plan(struct sim_packet *packet, void *arg __rte_unused)
{
	enum way way = packet->from.host == plan.dialler ? FROM_DIALLER : FROM_LISTENER;

	if (scenario_now_ns() >= plan.heals_ns && plan.cuts < plan.cuts_wanted &&
	    plan.packets++ == plan.cut_at[plan.cuts]) {
		plan.cuts++;
		plan.packets = 0;
		plan.heals_ns = scenario_now_ns() + OUTAGE_NS;
	}
	return scenario_now_ns() < plan.heals_ns && (plan.way & way) ? SIM_NEVER : 0;
}

static void
assert_filled(const uint8_t *half, uint64_t key)
{
	uint8_t wanted[AREA];

	test_message_fill(wanted, key, AREA);
	assert_memory_equal(half, wanted, AREA);
}

static void
reuse_once_told(struct test_link *link)
{
	if (link->received != messages_before_ops + 1)
		return;
	assert_filled(far, 1);
	assert_filled(near + AREA, 2);
	memset(far, SCRIBBLE, sizeof(far));
}

static struct test_node *
add_small_node(void)
{
	return add_node(.spec = KEYS, .data_room = DATA_ROOM, .source_room = DATA_ROOM,
			.source_mbufs = SOURCE_MBUFS);
}

static void
read_and_write(struct pair pair)
{
	struct rdmsg_iov piece = {register_memory(pair.a->node, near, sizeof(near)), near + AREA,
				  AREA};
	struct rdmsg_mem *mem = register_memory(pair.b->node, far, sizeof(far));
	struct rdmsg_key key =
		export_memory(mem, far, sizeof(far), RDMSG_EXPORT_READ | RDMSG_EXPORT_WRITE);
	struct rdmsg_op op = {.iov_count = 1, .iov = &piece, .key = &key, .offset = AREA};

	assert_int_equal(test_link_read(pair.a, op), 0);
	/* Last, since the next message waits for a read's completion, but can overtake this one's.
	 */
	piece.addr = near;
	op.offset = 0;
	assert_int_equal(test_link_write(pair.a, op), 0);
}

/* A dial can be resumed only once it has been answered, so until then it is made again. */
static struct pair
connect_with_retry(struct test_node *client, const char *address)
{
	for (;;) {
		struct test_link *link = dial(client, address);

		await(link->connected.type != 0 || link->closed.type != 0);
		if (link->connected.type != 0)
			return (struct pair){link, find_peer(link)};
		assert_in_range(plan.cut_at[0], 0, 1);
	}
}

static void
converse(struct test_node *client, struct test_node *server)
{
	static const uint32_t lengths[] = {40, 0, 9, 17, 30, 400, 2500, 5};
	struct pair pair = connect_with_retry(client, listen_on(server));

	messages_before_ops = RTE_DIM(lengths);
	pair.a->traffic = (struct test_traffic){RTE_DIM(lengths), lengths, .burst = 4};
	pair.b->traffic = (struct test_traffic){3, lengths + 4, .burst = 1, .then_finish = true};
	await(pair.a->traffic.count == 0);
	read_and_write(pair);
	queue_plain(pair.a, 1, 20);
	finish_both(pair);

	assert_int_equal(pair.a->received, 3);
	assert_int_equal(pair.b->received, RTE_DIM(lengths) + 1);
	assert_int_equal(pair.a->ops_done, 2);
	assert_filled(near + AREA, 2);
	for (size_t i = 0; i < sizeof(far); i++)
		assert_int_equal(far[i], SCRIBBLE);
	assert_true(test_node_counter(client, "tx_coalesced") > 0);
	assert_true(test_node_counter(server, "rx_grants") > 0);
}

/* Returns whether the exchange lasted until every cut was made. */
static bool
play(struct plan wanted, uint64_t *resumes)
{
	struct test_node *client = add_small_node(), *server = add_small_node();

	if (getenv("RDMSG_TEST_VERBOSE") != NULL)
		printf("Cuts at %u and %u\n", wanted.cut_at[0], wanted.cut_at[1]);
	plan = wanted;
	plan.dialler = client->host;
	memset(near, 0, sizeof(near));
	memset(far, 0, sizeof(far));
	test_message_fill(near, 1, AREA);
	test_message_fill(far + AREA, 2, AREA);
	server->on_message = reuse_once_told;
	sim_net_set_filter(follow_plan, NULL);
	converse(client, server);
	*resumes += test_node_counter(client, "resumes");
	world_audit();
	world_begin(1);
	return plan.cuts == plan.cuts_wanted;
}

static void
cut_at_every_packet(enum way way)
{
	struct plan once = {.way = way, .cuts_wanted = 1};
	uint64_t resumes = 0;

	while (play(once, &resumes))
		once.cut_at[0]++;
	assert_in_range(once.cut_at[0], 60, 200);
	assert_true(resumes > once.cut_at[0] * 3 / 4);
}

/* Each way takes a different sample. */
static void
cut_again_at_every_packet(enum way way)
{
	struct plan twice = {.way = way, .cuts_wanted = 2};
	uint64_t resumes = 0, plays = 0;

	twice.cut_at[0] = twice.way * SAMPLE_EVERY / BOTH_WAYS;
	do {
		for (twice.cut_at[1] = 0; play(twice, &resumes); twice.cut_at[1]++)
			plays++;
		twice.cut_at[0] += SAMPLE_EVERY;
	} while (plan.cuts > 0);
	assert_true(plays > 200 && resumes > plays * 3 / 2);
}

CASE_CALL(resume_cut_from_the_dialler_at_every_packet, cut_at_every_packet(FROM_DIALLER))
CASE_CALL(resume_cut_from_the_listener_at_every_packet, cut_at_every_packet(FROM_LISTENER))
CASE_CALL(resume_cut_both_ways_at_every_packet, cut_at_every_packet(BOTH_WAYS))
CASE_CALL(resume_cut_from_the_dialler_twice, cut_again_at_every_packet(FROM_DIALLER))
CASE_CALL(resume_cut_from_the_listener_twice, cut_again_at_every_packet(FROM_LISTENER))
CASE_CALL(resume_cut_both_ways_twice, cut_again_at_every_packet(BOTH_WAYS))
