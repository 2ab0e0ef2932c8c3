/* SPDX-License-Identifier: BSD-3-Clause */
/* Holding, dropping and the ledger, with peers that stall, die and come back. */
#include "engine/pkt/rig.h"

CASE(hold_loses_nothing_to_an_absent_or_stalled_peer)
{
	struct end *sender = end_dialling(0, "redial=10ms"), *receiver;
	struct feed feed = {0};

	RUN_UNTIL(counter(sender->link, "dials") >= 3);
	assert_int_equal(feed_offer(&feed, sender->link, 8), 0);
	assert_contains(rdmsg_pkt_last_failure(sender->link), "Nobody is listening");
	receiver = end_listening(0, NULL);
	receiver->stalled = true;
	wait_until_up(sender, receiver);
	assert_string_equal(rdmsg_pkt_last_failure(sender->link), "");
	for (unsigned int i = 0; i < 200; i++, rig_step())
		feed_offer(&feed, sender->link, 32);
	assert_int_equal(feed.count, RTE_DIM(feed.pkts));

	receiver->stalled = false;
	RUN_UNTIL(feed_offer(&feed, sender->link, 0) == 0 && feed.count == 0);
	rdmsg_pkt_finish(sender->link);
	RUN_UNTIL(rdmsg_pkt_conns(sender->link) == 0);
	assert_int_equal(receiver->taken, packets_made);
	assert_int_equal(counter(sender->link, "tx_delivered"), packets_made);
	assert_int_equal(counter(sender->link, "tx_offered"), packets_made);
	assert_int_equal(counter(sender->link, "tx_bytes"), 64 * packets_made);
	assert_int_equal(counter(receiver->link, "rx_bytes"), 64 * packets_made);
}

static void
flood(struct rdmsg_pkt *link)
{
	struct feed feed = {0};

	for (unsigned int i = 0; i < 100; i++, rig_step()) {
		assert_int_equal(feed_offer(&feed, link, 100), 100);
		assert_in_range(rte_mempool_in_use_count(nic_pool), 0, TX_CAP);
	}
}

static void
drop_never_waits(void **state)
{
	struct end *sender = end_dialling(0, *state), *receiver;
	uint64_t slow;

	losses_allowed = true;
	flood(sender->link);
	assert_int_equal(counter(sender->link, "tx_dropped_down"), packets_made);
	receiver = end_listening(0, *state);
	wait_until_up(sender, receiver);

	receiver->stalled = true;
	flood(sender->link);
	slow = counter(sender->link, "tx_dropped_slow");
	assert_true(slow > NIC_MBUFS);
	receiver->frozen = true;
	flood(sender->link);
	assert_true(counter(sender->link, "tx_dropped_slow") > slow + NIC_MBUFS);

	receiver->stalled = receiver->frozen = false;
	RUN_UNTIL(counter(sender->link, "tx_in_flight") == 0);
	assert_int_equal(receiver->taken + counter(sender->link, "tx_dropped"), packets_made);
}

CASE_WITH(drop_never_waits, drop_never_waits, "slow=drop,redial=10ms")
CASE_WITH(drop_never_waits_with_metadata, drop_never_waits, "slow=drop,redial=10ms,metadata")

CASE(ledger_is_exact_across_restarts)
{
	struct end *sender = end_dialling(0, "slow=drop,redial=10ms");
	struct rdmsg_pkt *link = sender->link;
	uint64_t taken = 0;

	losses_allowed = true;
	for (unsigned int life = 1; life <= 3; life++) {
		struct end *receiver = end_listening(0, NULL);
		uint64_t delivered = counter(link, "tx_delivered");

		wait_until_up(sender, receiver);
		flood(link);
		RUN_UNTIL(counter(link, "tx_in_flight") == 0);
		assert_int_equal(counter(link, "tx_delivered"), delivered + receiver->taken);
		receiver->stalled = true;
		flood(link);
		taken += receiver->taken;
		end_close(receiver);
		flood(link);
		RUN_UNTIL(counter(link, "disconnects") == life);
		assert_int_equal(rdmsg_pkt_conns(link), 0);
		assert_true(counter(link, "tx_in_doubt") >= life);
		assert_int_equal(counter(link, "tx_in_flight"), 0);
		assert_int_equal(counter(link, "tx_offered"), packets_made);
		assert_int_equal(taken + counter(link, "tx_dropped") + counter(link, "tx_in_doubt"),
				 packets_made);
	}
}

CASE(cut_connections_keep_order_and_the_ledger)
{
	struct end *receiver = end_listening(0, NULL), *sender = end_open("fault_cut=each:40");
	const char *peer = rig_address(0);
	struct rdmsg_pkt *link =
		end_add(sender, (struct rdmsg_pkt_conf){.connect = &peer, .connect_count = 1});

	losses_allowed = true;
	while (counter(link, "disconnects") < 3)
		send_all(link, 100);
	RUN_UNTIL(counter(link, "tx_in_flight") == 0);
	assert_in_range(receiver->taken, counter(link, "tx_delivered"), packets_made);
	assert_int_equal(counter(link, "tx_delivered") + counter(link, "tx_in_doubt"),
			 packets_made);
}

CASE(a_restarted_sender_does_not_overtake_its_past)
{
	struct end *receiver = end_listening(0, "redial=60s");

	losses_allowed = true;
	for (unsigned int life = 0; life < 3; life++) {
		struct end *sender = end_dialling(0, NULL);

		wait_until_up(sender, receiver);
		if (life == 0) {
			send_all(sender->link, 1000); /* which widens its window */
			RUN_UNTIL(receiver->taken == packets_made);
		}
		receiver->stalled = true;
		for (unsigned int i = 0; i < (life == 0 ? 40 : 2); i++) {
			struct rte_mbuf *pkt = packet_make(0, 64, 64);

			assert_int_equal(rdmsg_pkt_tx_burst(sender->link, &pkt, 1), 1);
			rig_step();
		}
		end_close(sender);
		RUN_UNTIL(rdmsg_pkt_conns(receiver->link) == 0);
	}
	receiver->stalled = false;
	RUN_UNTIL(counter(receiver->link, "disconnects") == 3);
	assert_true(receiver->taken > 1000);
}

CASE(packets_that_can_never_go_are_dropped_even_when_holding)
{
	struct end *receiver = end_listening(0, NULL), *sender = end_dialling(0, NULL);
	struct rte_mbuf *pkts[] = {packet_make(0, 20000, 2000), packet_make(1, 9000, 2000),
				   packet_make(2, 64, 64), packet_make(3, 64, 64)};

	pkts[2]->pkt_len++;
	wait_until_up(sender, receiver);
	assert_int_equal(rdmsg_pkt_tx_burst(sender->link, pkts, 4), 4);
	RUN_UNTIL(receiver->taken == 2);
	assert_int_equal(counter(sender->link, "tx_dropped_too_long"), 1);
	assert_int_equal(counter(sender->link, "tx_dropped_malformed"), 1);
}

/* Drivers take mbufs from a pool without resetting this field. */
CASE(a_malformed_packet_returns_to_its_pool_as_one_segment)
{
	struct end *receiver = end_listening(0, NULL), *sender = end_dialling(0, NULL);
	struct rte_mbuf *pkt = packet_make(0, 64, 64);

	pkt->nb_segs = 2;
	wait_until_up(sender, receiver);
	assert_int_equal(rdmsg_pkt_tx_burst(sender->link, &(struct rte_mbuf *){pkt}, 1), 1);
	assert_int_equal(counter(sender->link, "tx_dropped_malformed"), 1);
	assert_int_equal(pkt->nb_segs, 1);
}

CASE(a_link_shows_ten_well_named_counters_of_its_users)
{
	static const uint64_t drops;
	struct rdmsg_pkt *link = end_listening(0, NULL)->link;

	assert_fails(rdmsg_pkt_show_drops(link, "No \"way\"", &drops), EINVAL, "a-z");
	assert_fails(rdmsg_pkt_show_drops(link, "mine", NULL), EINVAL, "counter");
	assert_fails(rdmsg_pkt_show_drops(link, "rx_dropped", &drops), EEXIST, "rx_dropped");
	for (char name[] = "mine_0"; name[5] <= '9'; name[5]++)
		assert_int_equal(rdmsg_pkt_show_drops(link, name, &drops), 0);
	assert_fails(rdmsg_pkt_show_drops(link, "more", &drops), ENOSPC, "merge");
}

CASE(a_dead_worker_fails_its_link)
{
	struct end *sender =
		end_open(rig_is_on_sim() ? "fault_dead_cq=each:5" : "fault_removal=each:5");
	const char *peer = rig_address(0);
	struct rdmsg_pkt_conf conf = {.connect = &peer, .connect_count = 1, .options = "slow=drop"};
	struct feed feed = {0};

	losses_allowed = true;
	assert_non_null(end_add(sender, conf));
	wait_until_up(end_listening(0, NULL), sender);
	assert_false(rdmsg_pkt_failed(sender->link));
	RUN_UNTIL(feed_offer(&feed, sender->link, 1) == 1 && rdmsg_pkt_failed(sender->link));
	assert_contains(rdmsg_pkt_last_failure(sender->link), "device");
	RUN_UNTIL(rdmsg_pkt_conns(sender->link) == 0 && counter(sender->link, "tx_in_flight") == 0);
}

static uint64_t
worker_counter(const struct rdmsg_pkt *link, const char *name)
{
	uint64_t value = 0;

	assert_int_equal(rdmsg_counter_read(rdmsg_pkt_worker(link), name, &value), 0);
	return value;
}

/* As for an Rx queue that nobody polls, or a loop that receives only once it has sent. */
static void
outlives_peers_unread(void **state)
{
	const bool dials = *state != NULL;
	struct end *deaf = (dials ? end_dialling : end_listening)(0, "redial=10ms");

	losses_allowed = true;
	deaf->stalled = true;
	for (unsigned int life = 1; life <= 3; life++) {
		struct end *peer = (dials ? end_listening : end_dialling)(0, "redial=10ms");

		wait_until_up(deaf, peer);
		send_all(deaf->link, FLOWS);
		RUN_UNTIL(peer->taken == FLOWS);
		peer->stalled = true;
		send_all(deaf->link, 8);
		send_all(peer->link, 1);
		RUN_UNTIL(worker_counter(peer->link, "tx_mbufs") == 0);
		end_close(peer);
		RUN_UNTIL(counter(deaf->link, "disconnects") == life);
		assert_int_equal(counter(deaf->link, "tx_in_flight"), 0);
		assert_int_equal(counter(deaf->link, "rx_dropped"), life);
	}
}

CASE_WITH(a_dialler_that_never_receives_outlives_its_peers, outlives_peers_unread, "dials")
CASE_WITH(a_listener_that_never_receives_outlives_its_peers, outlives_peers_unread, NULL)
