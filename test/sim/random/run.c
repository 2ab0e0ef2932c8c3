/* SPDX-License-Identifier: BSD-3-Clause */
/* The course of one run. */
#include "msg/core/engine.h"

#include "sim/calls/ledger.h"
#include "sim/random/run.h"

#define PATIENCE_NS (30 * RDMSG_SECOND)
#define STALL_NS (8 * RDMSG_MILLISECOND) /* without a send */
#define STRAGGLER_STEPS 20 /* for an event to get from a device to its worker */

struct run run;

static void
step(void)
{
	cluster_step();
	faults_expire();
	total_add("runs", "steps", 1);
}

static void
step_for(uint64_t span_ns)
{
	for (uint64_t end_ns = scenario_now_ns() + span_ns; scenario_now_ns() < end_ns;)
		step();
}

/* Most things follow each other closely, so that they meet in the middle of a protocol's steps. */
static void
storm(void)
{
	unsigned int moves = 10 + roll(70);
	unsigned int moves_per_fault = PICK(unsigned int, 2, 4, 10);

	actions_draw();
	faults_draw();
	while (moves-- > 0) {
		if (one_in(moves_per_fault))
			faults_inject();
		else
			action_take();
		if (with_calls)
			calls_take_action(any_host());
		if (one_in(40))
			step_for(roll(2 * run.longest_timeout_ns));
		else if (one_in(10))
			step_for(roll(5 * RDMSG_MILLISECOND));
		for (uint64_t steps = roll(PICK(uint64_t, 2, 8, 24)); steps > 0; steps--)
			step();
	}
}

static bool
all_is_over(void)
{
	if (run.live_count > 0)
		return false;
	FOR_EACH_HOST(host) {
		if (host_is_slow(host) || (host->allowed_reasons != 0 && !host->damaged))
			return false;
		FOR_EACH_WORKER(worker, host)
			if (!run.calling && !test_node_is_quiet(worker->node))
				return false;
	}
	return true;
}

static void
step_within_patience(uint64_t since_ns, const char *condition)
{
	if (scenario_now_ns() - since_ns > PATIENCE_NS) {
		scenario_print();
		fail_msg("The faults have stopped, and yet it waits in vain for %s", condition);
	}
	step();
}

#define STEP_UNTIL(condition) \
	for (uint64_t since_ = scenario_now_ns(); !(condition);) \
	step_within_patience(since_, #condition)

/* No application aborts from here on, so every connection must find its own way to an end. */
static void
calm(void)
{
	SAY("calm");
	faults_calm();
	run.calm = true;
	STEP_UNTIL(flows_are_over());
	STEP_UNTIL(all_is_over());
	FOR_EACH_HOST(host) {
		if (host->damaged) {
			host_stop(host, WORLD_KILLED);
			host_start(host);
		}
	}
	faults_expire();
}

static void
end_calls(void)
{
	STEP_UNTIL(calls_prove_peers());
	run.calling = false;
	STEP_UNTIL(calls_disconnect_all());
	calls_count_totals();
}

/* The request of a dialler that is long gone may yet arrive, and take a connection's place. */
static void
outwait_stragglers(void)
{
	do {
		STEP_UNTIL(all_is_over());
		if (sim_net_next_ns() != SIM_NEVER)
			world_skip(sim_net_next_ns() - scenario_now_ns());
		for (unsigned int i = 0; i < STRAGGLER_STEPS; i++)
			step();
	} while (!all_is_over() || sim_net_next_ns() != SIM_NEVER);
}

/* Each host is about to dial and be dialled once more, and these two to have a third connection. */
static unsigned int
draw_held_back(const struct host *from, const struct host *to)
{
	unsigned int max_conns = RTE_MIN(from->max_conns, to->max_conns);

	if (from == to || max_conns < 3 || from->short_of_copies || to->short_of_copies)
		return 0;
	return run.roomy ? 1 + roll(max_conns - 3) : 1;
}

/* On an encrypted QP, a heartbeat is a control frame within a SEND. */
static int64_t
data_sends(const struct test_node *node)
{
	uint64_t control = node->engine->env.encrypts ? test_node_counter(node, "tx_control") : 0;

	return (int64_t)(test_node_counter(node, "tx_sends") - control);
}

/*
 * Adds sessions that hold all that they can of both workers. In a roomy run that includes a long
 * message each, which the target lets in before it pauses them.
 */
static void
hold_back(struct worker *worker, struct worker *target, unsigned int count)
{
	int64_t sends;

	target->node->deaf = run.roomy;
	while (count-- > 0) {
		struct session *session = session_dial(worker, host_of(target->node), target);

		session->held_back = true;
		STEP_UNTIL(session->ends[0]->blocked);
	}
	do {
		sends = data_sends(worker->node);
		step_for(STALL_NS);
	} while (data_sends(worker->node) > sends);
	target->node->deaf = false;
	sessions_step();
	total_add("runs", "proofs_beside_a_stall", 1);
}

static bool
only_the_paused_are_left(void)
{
	for (unsigned int i = 0; i < run.live_count; i++)
		if (!run.live[i]->held_back)
			return false;
	return true;
}

/* Whatever a host has been through, it serves new connections, even while others are paused. */
static void
prove_health(void)
{
	struct session *first = &run.sessions[run.session_count];
	struct host *to = any_host();
	struct worker *worker = any_worker(&run.hosts[0]), *target = any_worker(to);
	unsigned int held_back = draw_held_back(&run.hosts[0], to);

	SAY("proof");
	if (held_back > 0)
		hold_back(worker, target, held_back);
	if (held_back > 0 && run.roomy)
		session_dial(worker, to, target)->needs_room = true;
	FOR_EACH_HOST(host) {
		struct host *next = &run.hosts[(host - run.hosts + 1) % run.host_count];

		assert_non_null(session_dial(any_worker(host), next, NULL));
	}
	STEP_UNTIL(only_the_paused_are_left());
	for (unsigned int i = 0; i < held_back; i++)
		first[i].held_back = false;
	STEP_UNTIL(all_is_over());
	for (const struct session *at = first; at < run.sessions + run.session_count; at++)
		assert_true(at->ends[0]->received > 0 && at->ends[1]->received > 0);
}

static void
count_ethernet_totals(void)
{
	const struct ether_stats *stats = ether_stats();

	total_add("ethernet", "frames", stats->frames);
	total_add("ethernet", "overflowed", stats->overflowed);
	total_add("ethernet", "marked", stats->marked);
	total_add("ethernet", "missed", stats->missed);
	total_add("ethernet", "lost", stats->lost);
	total_add("ethernet", "corrupted", stats->corrupted);
	total_add("ethernet", "duplicated", stats->duplicated);
	total_add("ethernet", "delayed", stats->delayed);
	total_add("ethernet", "psn_wraps", stats->psn_wraps);
	total_add("ethernet", "notifications", stats->notifications);
}

static void
count_totals(uint64_t start_ns)
{
	const struct sim_stats *stats = sim_net_stats();

	total_add("runs", "seeds", 1);
	total_add("runs", "virtual_ms", ms_since(start_ns));
	total_add("runs", "workers", scenario_node_count);
	total_add("network", "packets", stats->packets);
	total_add("network", "lost", stats->lost);
	if (transport == ON_ROCE) {
		count_ethernet_totals();
	} else if (transport == ON_SIM) {
		total_add("network", "resent", stats->resent);
		total_add("network", "not_ready", stats->not_ready);
	}
	FOR_EACH_HOST(host)
		host_count_totals(host);
	for (const struct session *at = run.sessions; at < run.sessions + run.session_count; at++) {
		total_add("dials", "all", 1);
		total_add("dials", "with_no_allowed_reason", !at->was_faulted);
		for (unsigned int side = 0; side < 2; side++)
			if (at->ends[side] != NULL && at->ends[side]->closed.type != 0)
				total_add("closed",
					  rdmsg_reason_name(at->ends[side]->closed.closed.reason),
					  1);
	}
}

uint64_t
run_seed(uint64_t seed)
{
	uint64_t start_ns, trace;

	memset(&run, 0, sizeof(run));
	run.dice = test_mix(0, seed);
	world_begin(roll(UINT64_MAX));
	start_ns = scenario_now_ns();
	if (with_calls)
		calls_begin(seed);
	cluster_draw();
	storm();
	calm();
	if (with_calls)
		end_calls();
	outwait_stragglers();
	prove_health();

	count_totals(start_ns);
	trace = test_mix(sim_net_stats()->trace, scenario_now_ns());
	for (unsigned int i = 0; i < run.session_count; i++)
		trace = test_mix(trace, session_hash(&run.sessions[i]));
	FOR_EACH_HOST(host)
		transfers_before_stop(host);
	trace ^= ledger.trace;
	(with_calls ? ledger_audit : world_audit)();
	transfers_close();
	return trace;
}
