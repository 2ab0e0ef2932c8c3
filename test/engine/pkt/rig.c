/* SPDX-License-Identifier: BSD-3-Clause */
/* The rig of the pipeline tests, and their main(), which takes a device string. */
#include <stdio.h>
#include <unistd.h>

#include "engine/pkt/rig.h"
#include "kit/pool.h"

#define ENDS_MAX 6
#define RX_MBUFS 20480
#define LINK_MBUFS 1200
#define PORT_OFFSET 34
#define STAMP_OFFSET 42
#define LONGEST 20000

struct stamp {
	uint32_t flow;
	uint32_t number;
	uint32_t length;
};

struct rte_mempool *nic_pool, *rx_pool;
uint64_t packets_made;
bool losses_allowed;
void (*rig_extra_step)(void);

static const char *device;
static struct end ends[ENDS_MAX];
static uint32_t made[FLOWS], expected[FLOWS];

bool
rig_is_on_sim(void)
{
	return strncmp(device, "sim", strlen("sim")) == 0;
}

const char *
rig_address(unsigned int number)
{
	static char addresses[ENDS_MAX][RDMSG_ADDRESS_MAX];

	if (rig_is_on_sim())
		snprintf(addresses[number], RDMSG_ADDRESS_MAX, "198.18.0.%u:7400", number + 1);
	else
		snprintf(addresses[number], RDMSG_ADDRESS_MAX, "pkt-test-%d-%u", getpid(), number);
	return addresses[number];
}

struct end *
end_open(const char *options)
{
	struct end *end = ends;
	char spec[256];

	while (end->engine != NULL)
		assert_true(++end < ends + ENDS_MAX);
	snprintf(spec, sizeof(spec),
		 "%s,max_conns=16,max_message=16k,window=64,rx_budget=256,send_budget=64,tx_cap=%d,"
		 "timeout=60s,connect_timeout=60s,%s",
		 device, TX_CAP, options);
	*end = (struct end){.engine = rdmsg_open(spec)};
	if (end->engine == NULL || rdmsg_pool_register(end->engine, nic_pool) < 0)
		fail_msg("%s", rdmsg_last_error());
	return end;
}

struct end *
end_open_at(unsigned int address)
{
	char host[32];

	snprintf(host, sizeof(host), "sim_host=%u", address + 1);
	return end_open(rig_is_on_sim() ? host : "");
}

struct rdmsg_pkt *
end_add(struct end *end, struct rdmsg_pkt_conf conf)
{
	struct rdmsg_pkt *link;

	conf.size = sizeof(conf);
	conf.rx_pool = rx_pool;
	conf.rx_mbufs = LINK_MBUFS;
	link = rdmsg_pkt_create(end->engine, &conf);
	if (link != NULL)
		end->links[end->link_count++] = link;
	end->link = end->links[0];
	return link;
}

struct end *
end_listening(unsigned int address, const char *options)
{
	struct rdmsg_pkt_conf conf = {.listen = rig_address(address), .options = options};
	struct end *end = end_open_at(address);

	assert_non_null(end_add(end, conf));
	return end;
}

struct end *
end_dialling(unsigned int address, const char *options)
{
	const char *peer = rig_address(address);
	struct rdmsg_pkt_conf conf = {.connect = &peer, .connect_count = 1, .options = options};
	struct end *end = end_open("");

	assert_non_null(end_add(end, conf));
	return end;
}

void
end_close(struct end *end)
{
	struct end closing = *end;

	*end = (struct end){0};
	for (unsigned int i = 0; i < closing.link_count; i++)
		rdmsg_pkt_destroy(closing.links[i]);
	assert_int_equal(rdmsg_close(closing.engine), 0);
}

uint64_t
counter(const struct rdmsg_pkt *link, const char *name)
{
	uint64_t value = 0;

	assert_int_equal(rdmsg_pkt_counter_read(link, name, &value), 0);
	return value;
}

static void
step_link(struct end *end, struct rdmsg_pkt *link)
{
	struct rte_mbuf *pkts[16];
	uint16_t n;

	rdmsg_pkt_poll(link, 0);
	n = end->stalled ? 0 : rdmsg_pkt_rx_burst(link, pkts, RTE_DIM(pkts));
	for (unsigned int i = 0; i < n; i++)
		packet_check(pkts[i]);
	rte_pktmbuf_free_bulk(pkts, n);
	end->taken += n;
	assert_in_range(counter(link, "tx_in_flight"), 0, packets_made);
}

void
rig_step(void)
{
	for (struct end *end = ends; end < ends + ENDS_MAX; end++)
		for (unsigned int i = 0; i < end->link_count && !end->frozen; i++)
			step_link(end, end->links[i]);
	if (rig_extra_step != NULL)
		rig_extra_step();
}

void
wait_until_up(const struct end *a, const struct end *b)
{
	RUN_UNTIL(rdmsg_pkt_conns(a->link) == 1 && rdmsg_pkt_conns(b->link) == 1);
}

static void
write_frame(uint8_t *frame, struct stamp stamp)
{
	for (uint32_t i = STAMP_OFFSET; i < stamp.length; i++)
		frame[i] = stamp.number + i;
	memset(frame, 0, STAMP_OFFSET);
	frame[12] = 0x08; /* IPv4 */
	frame[14] = 0x45;
	frame[19] = stamp.number; /* the id, which is no part of a flow */
	frame[23] = 17; /* UDP */
	frame[PORT_OFFSET + 1] = stamp.flow;
	memcpy(frame + STAMP_OFFSET, &stamp, sizeof(stamp));
}

struct rte_mbuf *
packet_make(unsigned int flow, uint32_t length, uint16_t segment)
{
	struct rte_mbuf *pkt = NULL;
	uint8_t frame[LONGEST];

	write_frame(frame, (struct stamp){flow, made[flow]++, length});
	for (uint32_t at = 0; at < length; at += segment) {
		struct rte_mbuf *part = rte_pktmbuf_alloc(nic_pool);
		uint16_t size = RTE_MIN(segment, length - at);

		assert_non_null(part);
		memcpy(rte_pktmbuf_append(part, size), frame + at, size);
		if (pkt == NULL)
			pkt = part;
		else
			assert_int_equal(rte_pktmbuf_chain(pkt, part), 0);
	}
	packets_made++;
	return pkt;
}

void
packet_check(const struct rte_mbuf *pkt)
{
	uint8_t copy[LONGEST], wanted[LONGEST];
	const uint8_t *frame = rte_pktmbuf_read(pkt, 0, pkt->pkt_len, copy);
	struct stamp stamp;

	assert_true(pkt->data_len >= 22 && rte_pktmbuf_mtod(pkt, uintptr_t) % 32 == 0);
	memcpy(&stamp, frame + STAMP_OFFSET, sizeof(stamp));
	assert_int_equal(pkt->pkt_len, stamp.length);
	assert_in_range(stamp.flow, 0, FLOWS - 1);
	write_frame(wanted, stamp);
	assert_memory_equal(frame, wanted, stamp.length);
	assert_in_range(stamp.number, expected[stamp.flow],
			losses_allowed ? UINT32_MAX : expected[stamp.flow]);
	expected[stamp.flow] = stamp.number + 1;
}

unsigned int
feed_offer(struct feed *feed, struct rdmsg_pkt *link, unsigned int fresh)
{
	uint16_t taken;

	/* Some have their headers in pieces, which must not change their flow. */
	for (; fresh > 0 && feed->count < RTE_DIM(feed->pkts); fresh--)
		feed->pkts[feed->count++] =
			packet_make(packets_made % FLOWS, 64, packets_made % 7 == 0 ? 35 : 64);
	taken = rdmsg_pkt_tx_burst(link, feed->pkts, feed->count);
	feed->count -= taken;
	memmove(feed->pkts, feed->pkts + taken, feed->count * sizeof(struct rte_mbuf *));
	return taken;
}

void
send_all(struct rdmsg_pkt *link, unsigned int count)
{
	struct feed feed = {0};

	RUN_UNTIL((count -= feed_offer(&feed, link, count - feed.count)) == 0);
}

struct rte_mbuf *
receive_one(struct end *receiver)
{
	struct rte_mbuf *pkt = NULL;

	receiver->stalled = true;
	RUN_UNTIL(rdmsg_pkt_rx_burst(receiver->link, &pkt, 1) == 1);
	return pkt;
}

static int
make_pools(void **state __rte_unused)
{
	nic_pool = test_pool_create(NIC_MBUFS, 0, RTE_MBUF_DEFAULT_BUF_SIZE);
	rx_pool = test_pool_create(RX_MBUFS, 0, RTE_MBUF_DEFAULT_BUF_SIZE);
	return 0;
}

static int
begin(void **state __rte_unused)
{
	memset(made, 0, sizeof(made));
	memset(expected, 0, sizeof(expected));
	packets_made = 0;
	losses_allowed = false;
	rig_extra_step = NULL;
	return 0;
}

static int
audit(void **state __rte_unused)
{
	for (struct end *end = ends; end < ends + ENDS_MAX; end++)
		if (end->engine != NULL)
			end_close(end);
	assert_int_equal(rte_mempool_avail_count(nic_pool), NIC_MBUFS);
	assert_int_equal(rte_mempool_avail_count(rx_pool), RX_MBUFS);
	return 0;
}

int
main(int argc, char **argv)
{
	device = argc > 1 ? argv[1] : "shm";
	test_eal_init(192);
	return cases_run("pipeline", make_pools, begin, audit);
}
