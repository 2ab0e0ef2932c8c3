/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Machines with several devices, which fail and return: one at each step of an exchange in turn,
 * and then many at random. RDMSG_TEST_SEEDS=FIRST..LAST picks the storms.
 */
#include <inttypes.h>
#include <stdio.h>

#include "kit/psk.h"
#include "sim/calls/ledger.h"
#include "sim/machine.h"

#define KEYS "resume=on,patience=100s,max_message=8k,window=8,rx_budget=8,timeout=64ms"
#define NIC_KEYS "sim_retry_time=30ms,fault=none,fault_police=abort"
#define MACHINES 3
#define MAX_PAIRS 7
#define FAILURES 25
#define HANDSHAKE_STEPS 20

enum failure {
	UNPLUG,
	PORT_DOWN,
	CUT,
	ONE_WAY,
	REMOVAL, /* it keeps its QPs, and is back at once */
	DEAD_CQ,
	CUT_CONNECTION,
	FAILURE_KINDS,
};

static uint64_t dice;

static uint64_t
roll(uint64_t sides)
{
	return test_random(&dice) % sides;
}

static void
fire(const struct machine *machine, unsigned int device, enum fault_kind kind)
{
	struct rdmsg_dev *dev = machine->node->engine->regions.devs[device];

	if (dev != NULL)
		fault_fire(dev, kind, 0);
}

static void
inject(const struct machine *machine, unsigned int nic, enum failure failure)
{
	unsigned int host = machine->nics[nic];

	if (getenv("RDMSG_TEST_VERBOSE") != NULL)
		printf("%" PRIu64 " us: failure %u on host %u\n", scenario_now_ns() / 1000, failure,
		       host);
	if (failure == UNPLUG)
		sim_host_unplug(host, true);
	else if (failure == PORT_DOWN)
		sim_port_set(host, 0, false);
	else if (failure == CUT)
		sim_net_cut(host, 0);
	else if (failure == ONE_WAY)
		sim_net_block(host, 0);
	else if (failure == CUT_CONNECTION)
		fire(machine, roll(NICS + 1), FAULT_CUT);
	else
		fire(machine, nic, failure == REMOVAL ? FAULT_REMOVAL : FAULT_LANE_FATAL);
}

static void
mend(const struct machine *machine, unsigned int nic)
{
	sim_host_unplug(machine->nics[nic], false);
	sim_port_set(machine->nics[nic], 0, true);
	sim_net_heal(machine->nics[nic], 0);
}

static void
allow_dead_devices(void)
{
	world_allow("quarantined leftovers post_errors drain_timeouts unexpected_flushes");
}

static bool
is_on_a_nic(const struct test_link *link)
{
	return is_on(link, 0) || is_on(link, 1);
}

/* A dial can be resumed only once it has been answered, and until then may raise two requests. */
static struct test_link *
answered_peer(const struct test_link *link)
{
	struct test_link *peer, *found = NULL;

	for (unsigned int i = 0; i < scenario_node_count; i++)
		TAILQ_FOREACH(peer, &scenario_nodes[i]->links, in_all)
			if (peer->id == link->id && !peer->dialled && peer->connected.type != 0)
				found = peer;
	return found;
}

static void
forget_other_requests(struct pair pair)
{
	struct test_link *peer;

	for (unsigned int i = 0; i < scenario_node_count; i++)
		TAILQ_FOREACH(peer, &scenario_nodes[i]->links, in_all)
			if (peer->id == pair.a->id && peer != pair.a && peer != pair.b)
				peer->id = (uintptr_t)peer;
}

static struct plan {
	const struct machine *victim;
	enum failure failure;
	unsigned int at, steps;
	uint64_t packets, injected_ns;
	bool mended;
} plan;

/* A step is one in which any packet has left. */
static void
follow_plan(void *arg __rte_unused)
{
	if (sim_net_stats()->packets != plan.packets && plan.steps++ == plan.at) {
		inject(plan.victim, 0, plan.failure);
		plan.injected_ns = scenario_now_ns();
	}
	plan.packets = sim_net_stats()->packets;
	if (plan.injected_ns != 0 && !plan.mended &&
	    scenario_now_ns() - plan.injected_ns > 150 * RDMSG_MILLISECOND) {
		mend(plan.victim, 0);
		plan.mended = true;
	}
}

static struct pair
connect_with_retry(const struct machine *client, const char *address)
{
	struct pair pair = {dial(client->node, address)};

	await(pair.a->connected.type != 0 || pair.a->closed.type != 0);
	/* As on one device: the answer was lost in an outage that is over. */
	if (pair.a->closed.closed.reason == RDMSG_REASON_EXPIRED && plan.at < HANDSHAKE_STEPS) {
		pair.a = dial(client->node, address);
		await(pair.a->connected.type != 0 || pair.a->closed.type != 0);
	}
	assert_open(pair.a);
	await((pair.b = answered_peer(pair.a)) != NULL);
	return pair;
}

/* The dial, traffic, a failover to tcp, the way back and the close. Returns whether the failure
 * came. */
static bool
play(enum failure failure, bool at_client, unsigned int at)
{
	const char *nic_keys =
		failure == UNPLUG || failure == ONE_WAY ? NIC_KEYS "," APART : NIC_KEYS;
	struct machine *client = add_machine(KEYS, nic_keys, "fault=none");
	struct machine *server = add_machine(KEYS, nic_keys, "fault=none");
	struct pair pair;

	allow_dead_devices();
	sim_host_unplug(server->nics[1], true);
	plan = (struct plan){at_client ? client : server, failure, at};
	world_watch(follow_plan, NULL);
	pair = connect_with_retry(client, machine_address(server, 0));
	queue_messages(pair.a, 6, 0, 8000);
	queue_messages(pair.b, 3, 0, 100);
	assert_true(start_transfers(pair.a, pair.b));
	await_transfers(pair.a, pair.b);
	await_on(pair, 0);
	queue_messages(pair.a, 3, 0, 8000);
	fail_qp(pair.a);
	await(pair.a->interruptions > 0 && is_on(pair.a, ON_TCP));
	await_on(pair, 0);
	assert_true(start_transfers(pair.b, pair.a));
	await_transfers(pair.b, pair.a);
	finish_both(pair);
	forget_other_requests(pair);
	world_audit();
	world_begin(1);
	return plan.injected_ns != 0;
}

static void
inject_at_every_step(enum failure failure)
{
	for (unsigned int at_client = 0; at_client < 2; at_client++) {
		unsigned int at = 0;

		while (play(failure, at_client, at))
			at++;
		assert_in_range(at, 40, 400);
	}
}

CASE_CALL(a_nic_is_unplugged_at_every_step, inject_at_every_step(UNPLUG))
CASE_CALL(a_port_goes_down_at_every_step, inject_at_every_step(PORT_DOWN))
CASE_CALL(a_network_is_cut_one_way_at_every_step, inject_at_every_step(ONE_WAY))
CASE_CALL(a_nic_keeps_its_qps_at_every_step, inject_at_every_step(REMOVAL))

static struct storm {
	bool may_close; /* by aborts, by ends that soon give up, or by the loss of tcp too */
	bool has_calls, has_psk;
	struct machine *machines[MACHINES];
	struct pair pairs[MAX_PAIRS];
	unsigned int pair_count;
} storm;

/* The list has two hosts, whose addresses are on either network. */
static void
dial_at_random(void)
{
	unsigned int from = roll(MACHINES), first = roll(MACHINES), second = roll(MACHINES);
	const char *address = machine_address(storm.machines[first], roll(NICS));
	char list[2 * RDMSG_ADDRESS_SIZE];

	snprintf(list, sizeof(list), "%s,%s", address,
		 machine_address(storm.machines[second], roll(NICS)));
	if (first != from && second != from && storm.pair_count < MAX_PAIRS &&
	    storm.machines[from]->node->failure.type == 0 &&
	    storm.machines[from]->node->worker->free_count > 0)
		storm.pairs[storm.pair_count++].a = dial(storm.machines[from]->node, list);
}

static void
act_at_random(struct pair *pair)
{
	struct test_link *own, *peer;

	if (storm.may_close && pair->a->closed.type == 0 && !pair->a->aborted && roll(500) == 0 &&
	    query(pair->a).state != RDMSG_CONN_ESTABLISHED)
		test_link_abort(pair->a);
	if (pair->b == NULL)
		pair->b = answered_peer(pair->a);
	if (pair->b == NULL || pair->a->connected.type == 0)
		return;
	own = roll(2) == 0 ? pair->a : pair->b;
	peer = own == pair->a ? pair->b : pair->a;
	if (own->closed.type != 0 || own->aborted)
		return;
	if (storm.may_close && roll(2000) == 0) {
		test_link_abort(own);
		return;
	}
	switch (roll(8)) {
	case 0:
		test_link_pause(own, !own->paused);
		break;
	case 1:
	case 2:
		if (!own->finishing && !own->traffic.then_finish)
			start_transfers(own, peer);
		break;
	case 3:
		own->traffic.then_finish |= roll(4) == 0;
		break;
	default:
		if (own->traffic.count == 0 && !own->traffic.then_finish)
			queue_messages(own, 1 + roll(40), 0, roll(2) == 0 ? 100 : 8000);
		break;
	}
}

static void
call_at_random(void)
{
	unsigned int from = roll(MACHINES);
	const struct machine *to = storm.machines[(from + 1 + roll(MACHINES - 1)) % MACHINES];

	calls_act(storm.machines[from]->node, machine_address(to, roll(NICS)), to->node->host);
}

static void
let_time_pass(void)
{
	uint64_t span_ns = roll(RDMSG_MICROSECOND << roll(20));

	for (uint64_t until_ns = scenario_now_ns() + span_ns; scenario_now_ns() < until_ns;) {
		if (storm.pair_count > 0 && roll(16) == 0)
			act_at_random(&storm.pairs[roll(storm.pair_count)]);
		if (storm.has_calls && roll(64) == 0)
			call_at_random();
		world_step();
	}
}

static void
unpause_all(const struct machine *machine)
{
	struct test_link *link;

	TAILQ_FOREACH(link, &machine->node->open_links, in_open)
		test_link_pause(link, false);
}

static void
finish_pair(struct pair pair)
{
	await(pair.a->connected.type != 0 || pair.a->closed.type != 0);
	assert_int_not_equal(pair.a->connected.type, 0);
	await(pair.b != NULL || (pair.b = answered_peer(pair.a)) != NULL ||
	      pair.a->closed.type != 0);
	if (pair.b == NULL) {
		/* The listener waits only so long for one that it has not seen come up. */
		assert_int_equal(pair.a->closed.closed.reason, RDMSG_REASON_FORGOTTEN);
		return;
	}
	if (!pair.a->traffic.then_finish || !pair.b->traffic.then_finish)
		await(is_on_a_nic(pair.a) && is_on_a_nic(pair.b));
	finish_both(pair);
	forget_other_requests(pair);
}

static const char *
draw_keys(void)
{
	static const char *const keys[] = {KEYS, KEYS ",srq=off", KEYS ",patience=100ms",
					   KEYS ",resume=off", KEYS ",copy=always"};

	return keys[roll(storm.may_close ? RTE_DIM(keys) : 2)];
}

static void
inject_at_random(void)
{
	const char *nic_keys = roll(2) == 0 ? NIC_KEYS "," APART : NIC_KEYS;
	bool one_network = roll(3) == 0;

	allow_dead_devices();
	for (unsigned int i = 0; i < MACHINES; i++) {
		const char *keys = draw_keys();

		if (storm.has_calls)
			keys = test_format("%s,max_conns=16", keys);
		if (storm.has_psk)
			keys = test_format("%s,psk_file=%s", keys, test_psk_file("a"));
		storm.machines[i] =
			add_machine(keys, nic_keys, "fault=none", .one_network = one_network);
		if (storm.has_calls) {
			calls_draw_endpoint(storm.machines[i]->node);
			/* The one reason that finish_pair() accepts. */
			ledger_allow(storm.machines[i]->node->host,
				     storm.may_close ? ANY_REASON : 1u << RDMSG_REASON_FORGOTTEN);
		}
	}
	for (unsigned int i = 0; i < FAILURES; i++) {
		const struct machine *machine = storm.machines[roll(MACHINES)];
		unsigned int nic = roll(NICS);

		dial_at_random();
		let_time_pass();
		/* So that the failure finds some under way. */
		for (uint64_t steps = storm.has_calls ? roll(16) : 0; steps > 0; steps--) {
			call_at_random();
			world_step();
		}
		if (storm.may_close && roll(8) == 0)
			fire(machine, ON_TCP, FAULT_REMOVAL);
		else if (roll(3) == 0)
			mend(machine, nic);
		else
			inject(machine, nic, roll(FAILURE_KINDS));
	}
	for (unsigned int i = 0; i < MACHINES * NICS; i++)
		mend(storm.machines[i / NICS], i % NICS);
	world_set_stride(4 * RDMSG_MILLISECOND);
}

static void
await_nothing_in_flight(void)
{
	for (unsigned int i = 0; i < MACHINES; i++)
		await(rdmsg_tx_in_flight(storm.machines[i]->node->engine) == 0 ||
		      storm.machines[i]->node->failure.type != 0);
}

static void
end_cleanly(void)
{
	for (unsigned int i = 0; i < MACHINES; i++)
		unpause_all(storm.machines[i]);
	for (unsigned int i = 0; i < storm.pair_count; i++)
		finish_pair(storm.pairs[i]);
	if (storm.has_calls) {
		await(calls_prove_peers());
		await(calls_disconnect_all());
	}
	await_nothing_in_flight();
}

/* Any connection may have closed, so it is the audit that judges: counts, order and leaks. */
static void
end_abruptly(void)
{
	world_allow("worker_failed");
	await(scenario_wind_down());
	await_nothing_in_flight();
	for (unsigned int i = 0; i < storm.pair_count; i++)
		forget_other_requests(
			(struct pair){storm.pairs[i].a, answered_peer(storm.pairs[i].a)});
}

static void
run_storms(bool may_close, bool has_calls, bool has_psk)
{
	const char *seeds = getenv("RDMSG_TEST_SEEDS");
	uint64_t first = 1, last = has_psk ? 8 : has_calls ? 20 : 60;

	if (seeds != NULL) {
		char *rest;

		first = last = strtoull(seeds, &rest, 10);
		if (strncmp(rest, "..", 2) == 0)
			last = strtoull(rest + 2, &rest, 10);
		if (rest == seeds || *rest != '\0' || first > last)
			fail_msg("RDMSG_TEST_SEEDS is '%s': give N or FIRST..LAST.", seeds);
	}
	for (uint64_t seed = first; seed <= last; seed++) {
		printf("Seed %" PRIu64 "\n", seed);
		world_begin(seed);
		dice = seed;
		storm = (struct storm){may_close, has_calls, has_psk};
		if (has_calls)
			ledger_begin(seed);
		inject_at_random();
		(may_close ? end_abruptly : end_cleanly)();
		(has_calls ? ledger_audit : world_audit)();
	}
	world_begin(1);
}

CASE_CALL(storms_of_failures_lose_nothing_and_end_on_rdma, run_storms(false, false, false))
CASE_CALL(storms_that_close_connections_leak_nothing, run_storms(true, false, false))
CASE_CALL(storms_of_failures_fail_no_call, run_storms(false, true, false))
CASE_CALL(storms_that_close_connections_complete_each_call_once, run_storms(true, true, false))
#ifdef WITH_OPENSSL
CASE_CALL(storms_with_a_key_lose_nothing, run_storms(false, false, true))
CASE_CALL(storms_with_a_key_leak_nothing, run_storms(true, true, true))
#endif
