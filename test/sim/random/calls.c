/* SPDX-License-Identifier: BSD-3-Clause */
/* Gives the ledger's calls their part in a run. */
#include "sim/calls/ledger.h"
#include "sim/random/run.h"

void
calls_begin(uint64_t seed)
{
	ledger_begin(seed);
	run.calling = true;
}

void
calls_take_action(struct host *host)
{
	char address[RDMSG_DIAL_ADDRESSES_MAX * RDMSG_ADDRESS_SIZE];
	const struct worker *worker = any_worker(host);
	const struct host *to = any_host();
	unsigned int first = ledger.call_count;

	if (worker == NULL || worker->node->frozen)
		return;
	session_draw_addresses(to, address);
	calls_act(worker->node, address, to->number);
	if (ledger.call_count > first)
		SAY("host %u makes calls %u to %u", host->number, first, ledger.call_count - 1);
	invariants_check(worker->node);
}

void
calls_count_totals(void)
{
	for (unsigned int i = 0; i < ledger.call_count; i++) {
		const struct test_call *call = ledger.calls[i];
		int error = (int)call->call.error;

		total_add("calls",
			  call->started_ns == 0 ? "refused"
			  : error == 0		? "replied"
						: strerrorname_np(error),
			  1);
		total_add("calls", "ran_with_no_reply", error != 0 && call->client != NULL);
		total_add("calls", "ended_within_a_push", call->call.pushed < call->pushed);
	}
}
