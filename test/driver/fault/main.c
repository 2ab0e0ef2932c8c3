/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs the fault driver's cases. */
#include "cases.h"

/* A case without keys opens devices itself. */
static int
open_hosts(void **state)
{
	if (*state == NULL)
		return 0;
	settings = (struct settings){*state, *state, ":0", .srq = true};
	return fixture_setup(state);
}

static int
close_hosts(void **state)
{
	return *state != NULL ? fixture_teardown(state) : 0;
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
	return cases_main("fault", NULL, open_hosts, close_hosts);
}
