/* SPDX-License-Identifier: BSD-3-Clause */
/* What ends a connection of the driver `roce` whose peer does not answer, and what must not. */
#include "kit/internals.h"
#include "msg/core/worker.h"
#include "rc/rc.h"
#include "roce/lane.h"
#include "sim/world.h"

#define TWO_MINUTES "roce,frames=128,timeout=2min," WORLD_SMALL

static struct pair
send_to_a_frozen_peer(const char *spec)
{
	struct pair pair = connect_new_nodes(spec);

	exchange(pair);
	world_freeze(pair.b->node, true);
	queue_messages(pair.a, 1, 100, 100);
	return pair;
}

CASE(roce_repeats_for_as_long_as_the_timeout)
{
	struct pair pair = send_to_a_frozen_peer(TWO_MINUTES);

	run_for_ms(110000);
	assert_open(pair.a);
	world_freeze(pair.b->node, false);
	await(all_taken(pair.a, pair.b));
	world_freeze(pair.b->node, true);
	run_for_ms(110000);
	await_closed(pair.a, RDMSG_REASON_TIMEOUT);
}

CASE(roce_gives_up_sooner_when_told_to)
{
	struct pair pair = send_to_a_frozen_peer(TWO_MINUTES ",retry_timeout=3s");

	await_closed(pair.a, RDMSG_REASON_RETRY_EXCEEDED);
}

static struct roce_lane *
lane_of(const struct test_node *node)
{
	return roce_lane_of(
		container_of(node->worker->devices[0].group, struct rc_group, base)->lane);
}

enum reuse {
	NO_REUSE,
	FOR_A_STRANGER,
	FOR_THE_SURVIVOR,
};

/* The new process may give the old QP's number to another connection, which must be unharmed. */
static void
restart(bool dialler_dies, unsigned int down_ms, enum reuse reuse)
{
	struct pair old = connect_new_nodes(TWO_MINUTES), next = {0};
	struct test_link *dead = dialler_dies ? old.a : old.b;
	struct test_link *survivor = dialler_dies ? old.b : old.a;
	uint32_t number = rc_of(dead)->qp.number;
	struct test_node *reborn;
	uint64_t start_ns;

	exchange(old);
	world_crash(dead->node, WORLD_POWER_CUT);
	run_for_ms(down_ms);
	assert_open(survivor);
	start_ns = scenario_now_ns();
	reborn = add_node(.spec = TWO_MINUTES, .host = dead->node->host);
	if (reuse != NO_REUSE) {
		struct test_node *other =
			reuse == FOR_THE_SURVIVOR ? survivor->node : add_node(.spec = TWO_MINUTES);

		lane_of(reborn)->last_qp_num = number - 1;
		next = connect_to(reborn, listen_on(other));
		assert_int_equal(rc_of(next.a)->qp.number, number);
	}
	await_closed(survivor, RDMSG_REASON_DISCONNECTED);
	/* An idle survivor has first to send a heartbeat. */
	assert_in_range(ms_since(start_ns), 0, down_ms == 0 ? 1600 : 800);
	if (reuse != NO_REUSE) {
		run_for_ms(2000);
		exchange(next);
		finish_both(next);
	}
}

CASE_CALL(roce_restarted_dialler_refuses, restart(true, 0, NO_REUSE))
CASE_CALL(roce_restarted_listener_refuses, restart(false, 0, NO_REUSE))
CASE_CALL(roce_restarted_dialler_refuses_after_long, restart(true, 20000, NO_REUSE))
CASE_CALL(roce_restarted_listener_refuses_after_long, restart(false, 20000, NO_REUSE))
CASE_CALL(roce_restarted_peer_reuses_its_qp_for_a_stranger, restart(false, 0, FOR_A_STRANGER))
CASE_CALL(roce_restarted_peer_reuses_its_qp_for_the_survivor, restart(false, 0, FOR_THE_SURVIVOR))

CASE(roce_asks_a_stalled_peer_seldom_and_harmlessly)
{
	for (int dialler_stalls = 0; dialler_stalls < 2; dialler_stalls++) {
		struct pair pair = connect_new_nodes(TWO_MINUTES);
		struct test_link *stalled = dialler_stalls ? pair.a : pair.b;

		stalled->node->frozen = true;
		run_for_ms(10000);
		stalled->node->frozen = false;
		exchange(pair);
		assert_in_range(test_node_counter(find_peer(stalled)->node, "cm_checks"), 10, 20);
		run_for_ms(1000);
		finish_both(pair);
	}
}

/* Each peer's next repeat may be further off than the short timeout. */
CASE(roce_worker_whose_rx_ring_overflowed_in_its_stall_goes_on)
{
	struct test_node *patient = add_node(.spec = TWO_MINUTES ",max_conns=200");
	struct test_node *stalled = add_node(.spec = TWO_MINUTES ",max_conns=200,timeout=100ms");
	const char *address = listen_on(stalled);

	for (unsigned int i = 0; i < 200; i++)
		connect_to(patient, address);
	stalled->frozen = true;
	run_for_ms(6000);
	assert_true(ether_stats()->missed > 0);
	stalled->frozen = false;
	run_for_ms(1500);
	assert_int_equal(patient->open_count + stalled->open_count, 400);
}

CASE(roce_does_not_count_its_own_stall_against_retry_timeout)
{
	struct pair pair = send_to_a_frozen_peer(TWO_MINUTES ",retry_timeout=3s");

	run_for_ms(100);
	world_skip(6 * RDMSG_SECOND);
	run_for_ms(10);
	world_freeze(pair.b->node, false);
	finish_both(pair);
}

/* The REP and the DREQ are lost, so the dialler learns of the abort by repeating its REQ. */
CASE(roce_listener_that_aborted_unheard_is_not_taken_for_absent)
{
	struct test_node *server = add_node(.spec = TWO_MINUTES);
	struct test_node *client = add_node(.spec = TWO_MINUTES);
	struct test_link *link, *request;

	server->undecided = true;
	link = dial(client, listen_on(server));
	request = await_request(link);
	sim_net_block(server->host, client->host);
	assert_int_equal(test_link_accept(request, NULL, 0), 0);
	run_for_ms(1);
	test_link_abort(request);
	await_closed(request, RDMSG_REASON_ABORTED);
	run_for_ms(1);
	sim_net_heal(server->host, 0);
	await_closed(link, RDMSG_REASON_DISCONNECTED);
}
