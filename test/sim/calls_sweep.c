/* SPDX-License-Identifier: BSD-3-Clause */
/* A call with a pull and a push, beside another, played again with a failure at each step. */
#include <stdio.h>

#include "fault/fault.h"
#include "sim/calls/cases.h"

#define KEYS "max_conns=2,max_message=2k,window=4,rx_budget=4,fault=none,fault_police=off"
#define TIMEOUT_NS (50 * RDMSG_MILLISECOND)
#define LENGTH 7000

enum failure {
	CANCEL,
	DEADLINE,
	FROZEN_SERVER,
	CUT_AND_RESUME,
	CUT,
};

static void
inject(enum failure failure, struct test_call *call)
{
	struct test_node *client = call->peer->endpoint->node, *server = server_of(call->peer);

	switch (failure) {
	case CANCEL:
		call_cancel(call);
		call_await(call, ECANCELED);
		break;
	case DEADLINE:
		world_skip(TIMEOUT_NS + 2 * RDMSG_MILLISECOND);
		call_await(call, ETIMEDOUT);
		break;
	case FROZEN_SERVER:
		server->frozen = true;
		await(call->completed_ns != 0);
		server->frozen = false;
		break;
	case CUT_AND_RESUME:
		fault_fire(world_fault_device(client), FAULT_CUT, 0);
		call_await(call, 0);
		await(call->peer->backs > 0);
		break;
	case CUT:
		ledger_allow(client->host, ANY_REASON);
		fault_fire(world_fault_device(client), FAULT_CUT, 0);
		await(call->peer->downs > 0);
		break;
	}
}

/* Returns whether the call lasted until that step. */
static bool
play(const char *spec, enum failure failure, unsigned int step)
{
	struct call_plan plan = {64, 64, LENGTH, LENGTH, .registered = true, .cuts = 1};
	struct test_peer *peer = connect_new_endpoints(spec);
	struct test_call *call, *other = call_start_planned(peer, plan);
	bool lasted;

	if (getenv("RDMSG_TEST_VERBOSE") != NULL)
		printf("Failure %u at step %u\n", failure, step);
	plan.timeout_ns = failure == DEADLINE || failure == FROZEN_SERVER ? TIMEOUT_NS : 0;
	call = call_start_planned(peer, plan);
	while (step-- > 0)
		world_step();
	lasted = call->completed_ns == 0;
	if (failure >= CUT_AND_RESUME)
		world_allow("unexpected_flushes post_errors");
	if (lasted)
		inject(failure, call);
	/* The other shares the connection, so after a cut for good it is the next that succeeds. */
	await(ledger_is_idle());
	call_await(failure == CUT ? call_start_planned(peer, other->plan) : other, 0);
	ledger_audit();
	world_begin(1);
	ledger_begin(1);
	return lasted;
}

static void
sweep(const char *driver, enum failure failure)
{
	const char *spec =
		test_format("%s," KEYS "%s", driver, failure == CUT_AND_RESUME ? ",resume=on" : "");
	unsigned int step = 0;

	while (play(spec, failure, step))
		step++;
	assert_in_range(step, 10, 400);
}

#define SWEEP_CASE(name, failure) \
	static void name(const char *driver) \
	{ \
		sweep(driver, failure); \
	} \
	CALLS_CASE(name, name)

SWEEP_CASE(calls_are_cancelled_at_every_step, CANCEL)
SWEEP_CASE(calls_time_out_at_every_step, DEADLINE)
SWEEP_CASE(calls_meet_a_frozen_server_at_every_step, FROZEN_SERVER)
SWEEP_CASE(calls_are_resumed_at_every_step, CUT_AND_RESUME)
SWEEP_CASE(calls_lose_their_connection_at_every_step, CUT)
