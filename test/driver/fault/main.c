/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs the fault driver's cases. */
#include <stdio.h>

#include <rte_eal.h>

#include "cases.h"

int
open_hosts(void **state)
{
	settings = (struct settings){*state, *state, ":0", .srq = true};
	return fixture_setup(state);
}

void
send_one(struct link link, uint64_t wr_id)
{
	post_receive(link.server, wr_id * SLOT, SLOT);
	post_send(link.client, wr_id, 0, SLOT, SIGNALLED);
}

int
poll_one(struct host *host, bool sends, struct rdmsg_wc *wc)
{
	return (sends ? host->queues->poll_send : host->queues->poll_recv)(host->lane, wc, 1);
}

int
main(void)
{
	int failed;

	setvbuf(stdout, NULL, _IOLBF, 0);
	test_eal_init(64);
	failed = run_trigger_cases() + run_trap_cases() + run_queue_cases() + run_event_cases();
	rte_eal_cleanup();
	return failed != 0;
}
