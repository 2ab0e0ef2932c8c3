/* SPDX-License-Identifier: BSD-3-Clause */
/* Flows are spread over peers, and stay in order while peers come and go. */
#include "engine/pkt/rig.h"

static struct rdmsg_pkt *
dial_two(const char *options)
{
	const char *peers[] = {rig_address(0), rig_address(1)};
	struct rdmsg_pkt_conf conf = {.connect = peers, .connect_count = 2, .options = options};

	return end_add(end_open(""), conf);
}

/* One record of order serves both peers, so a flow that moved too early shows. */
static void
flows_follow_peers(void **state)
{
	struct end *first = end_listening(0, *state), *second;
	struct rdmsg_pkt *link = dial_two(*state);
	struct feed feed = {0};

	send_all(link, 1000);
	first->stalled = true;
	RUN_UNTIL(feed_offer(&feed, link, 100) == 0);
	second = end_listening(1, *state);
	RUN_UNTIL(rdmsg_pkt_conns(link) == 2);
	for (unsigned int i = 0; i < 100; i++, rig_step())
		feed_offer(&feed, link, 100);

	first->stalled = false;
	RUN_UNTIL(feed_offer(&feed, link, 0) == 0 && feed.count == 0 &&
		  counter(link, "tx_in_flight") == 0);
	first->taken = second->taken = 0;
	send_all(link, 100 * FLOWS);
	RUN_UNTIL(counter(link, "tx_in_flight") == 0);
	assert_in_range(second->taken, 100 * FLOWS / 10, 100 * FLOWS * 9 / 10);
	assert_int_equal(second->taken % 100, 0);

	send_all(link, 500);
	rdmsg_pkt_finish(first->link);
	send_all(link, 2000);
	RUN_UNTIL(counter(link, "tx_delivered") == packets_made && rdmsg_pkt_conns(link) == 1);
}

CASE_WITH(flows_follow_peers, flows_follow_peers, "redial=10ms")
CASE_WITH(flows_follow_peers_with_metadata, flows_follow_peers, "redial=10ms,metadata=on")

CASE(flows_that_never_rest_still_move_to_a_new_peer)
{
	struct end *first = end_listening(0, NULL), *second;
	struct rdmsg_pkt *link = dial_two("redial=10ms");
	struct feed feed = {0};

	RUN_UNTIL(feed_offer(&feed, link, 100) > 0 && first->taken > 10000);
	second = end_listening(1, NULL);
	RUN_UNTIL((feed_offer(&feed, link, 100), second->taken > 10000));
	RUN_UNTIL(feed_offer(&feed, link, 0) == 0 && feed.count == 0 &&
		  counter(link, "tx_delivered") == packets_made);
}

CASE(a_stalled_peer_drops_only_its_own_flows)
{
	struct end *stalled = end_listening(0, NULL), *healthy = end_listening(1, NULL);
	struct rdmsg_pkt *link = dial_two("slow=drop");
	struct feed feed = {0};

	losses_allowed = true;
	stalled->stalled = true;
	RUN_UNTIL(rdmsg_pkt_conns(link) == 2);
	RUN_UNTIL(feed_offer(&feed, link, 16) == 16 && healthy->taken > 5000);
	assert_true(counter(link, "tx_dropped_slow") > 0);
	assert_int_equal(counter(link, "tx_offered"), packets_made);
	assert_in_range(rte_mempool_in_use_count(nic_pool), 0, 2 * TX_CAP);
}

CASE(the_rss_hash_decides_when_there_is_one)
{
	struct end *first = end_listening(0, NULL), *second = end_listening(1, NULL);
	struct rdmsg_pkt *link = dial_two(NULL);

	RUN_UNTIL(rdmsg_pkt_conns(link) == 2);
	for (unsigned int round = 0; round < 2; round++) {
		for (unsigned int flow = 0; flow < FLOWS; flow++) {
			struct rte_mbuf *pkt = packet_make(flow, 64, 64);

			pkt->ol_flags = RTE_MBUF_F_RX_RSS_HASH;
			/* A queue's hashes share their low bits. */
			pkt->hash.rss = (round * flow) << 8;
			RUN_UNTIL(rdmsg_pkt_tx_burst(link, &pkt, 1) == 1);
		}
		RUN_UNTIL(first->taken + second->taken == packets_made);
		assert_int_equal(first->taken == 0 || second->taken == 0, round == 0);
	}
}
