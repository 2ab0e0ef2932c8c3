/* SPDX-License-Identifier: BSD-3-Clause */
/* Flow control under strain: full in both directions, a consumer that stops, and incast. */
#include "sim/stage.h"

#define SENDERS 12
#define INCAST_MESSAGES 200
#define LOSS_PERCENT 3

static void
fill_both_directions(const char *keys)
{
	struct pair pair = connect_peer(keys);

	/* Single frames first, and then messages that need a grant too. */
	for (uint32_t longest = 100; longest <= 10000; longest *= 100) {
		test_link_pause(pair.a, true);
		test_link_pause(pair.b, true);
		queue_messages(pair.a, 200, 0, longest);
		queue_messages(pair.b, 200, 0, longest);
		run_for_ms(2 * TIMEOUT_MS);
		for (unsigned int i = 0; i < 2; i++) {
			const struct test_link *link = i == 0 ? pair.a : pair.b;
			struct rdmsg_conn_info info = query(link);

			assert_true(link->blocked);
			assert_int_equal(info.rx_window, 1);
			assert_true(info.stall == RDMSG_STALL_CREDIT ||
				    info.stall == RDMSG_STALL_GRANT);
		}
		test_link_pause(pair.a, false);
		test_link_pause(pair.b, false);
		await(all_taken(pair.a, pair.b) && all_taken(pair.b, pair.a));
	}
	finish_both(pair);
}

#define LEAST "window=1,tx_cap=1,send_queue=4,send_budget=0"

STAGE_CALL(credit_both_directions_full_at_the_smallest_window, LEAST, fill_both_directions(LEAST))
STAGE_CALL(credit_both_directions_full_without_srq, LEAST ",srq=off",
	   fill_both_directions(LEAST ",srq=off"))

/* Posted buffers are left out, since they follow the bystander's window. */
static unsigned int
mbufs_in_use(const struct test_node *node)
{
	return rte_mempool_in_use_count(node->rx_pool) - test_node_counter(node, "rx_posted") +
	       rte_mempool_in_use_count(node->source.pool) +
	       rte_mempool_in_use_count(node->source.stray_pool);
}

STAGE_CASE(slow_consumer_stops_and_memory_stays_flat, NULL)
{
	unsigned int receiver_holds, sender_holds;
	uint64_t not_ready;
	struct pair pair = connect_peer(NULL);

	queue_plain(pair.b, ENDLESS, 1000);
	await(pair.a->received > 500);
	test_link_pause(pair.a, true);
	run_for_ms(TIMEOUT_MS);
	stage_await_lull();
	receiver_holds = mbufs_in_use(subject);
	sender_holds = mbufs_in_use(pair.b->node);
	not_ready = sim_net_stats()->not_ready;

	for (unsigned int i = 0; i < 10; i++) {
		run_for_ms(TIMEOUT_MS);
		stage_await_lull();
		assert_int_equal(query(pair.b).stall, RDMSG_STALL_CREDIT);
		assert_int_equal(query(pair.b).tx_credits, 0);
		assert_in_range(mbufs_in_use(subject), 0, receiver_holds);
		assert_in_range(mbufs_in_use(pair.b->node), 0, sender_holds);
	}
	/* The sender waits for credits, and does not beat on a receiver that has no buffer. */
	assert_int_equal(sim_net_stats()->not_ready, not_ready);
	test_link_pause(pair.a, false);
	unload_and_finish(pair);
}

/* The bystander is on the other port. */
static uint64_t
lose_some_on_the_first_port(struct sim_packet *packet, void *random)
{
	bool lost = packet->to.port == 0 && packet->from.port == 0 &&
		    test_random(random) % 100 < LOSS_PERCENT;

	return lost ? SIM_NEVER : 0;
}

STAGE_CASE(incast_with_loss_starves_no_sender, "max_conns=16")
{
	static uint64_t random = 1;
	struct pair pairs[SENDERS];

	for (unsigned int i = 0; i < SENDERS; i++)
		pairs[i] = connect_to(add_peer(NULL), subject_address);
	sim_net_set_filter(lose_some_on_the_first_port, &random);
	for (unsigned int i = 0; i < SENDERS; i++)
		queue_messages(pairs[i].a, ENDLESS, 0, i % 3 == 0 ? 20000 : 2000);
	/* Nobody stops sending until the last has had its share. */
	for (unsigned int i = 0; i < SENDERS; i++)
		await(pairs[i].b->received >= INCAST_MESSAGES);
	assert_true(sim_net_stats()->lost > 100 && sim_net_stats()->resent > 100);
	assert_true(counted("rx_grants") > 0);
	for (unsigned int i = 0; i < SENDERS; i++)
		pairs[i].a->traffic.count = 0;
	for (unsigned int i = 0; i < SENDERS; i++)
		finish_both(pairs[i]);
}
