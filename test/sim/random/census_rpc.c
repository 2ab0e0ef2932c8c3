/* SPDX-License-Identifier: BSD-3-Clause */
/* What must hold of a worker's calls after every step. */
#include "rpc/rpc.h"
#include "sim/calls/ledger.h"
#include "sim/random/census.h"

static void
count_link(struct census *census, const struct link *link)
{
	uint32_t requests = 0, answered = 0;

	for (uint32_t i = 0; i < link->staged; i++)
		count_chain(census, link->stage[i]);
	for (uint32_t i = 0; requests < link->request_count; i++) {
		const struct request *request = &link->requests[i];

		HOLDS(i, <, link->rpc->conf.window);
		requests += request->state != REQUEST_FREE;
		answered += request->state == REQUEST_ANSWERED;
		if (request->state == REQUEST_ANSWERED || request->state == REQUEST_WAITING)
			count_chain(census, request->msg);
	}
	HOLDS(link->answered, ==, answered);
	HOLDS(link->peer != NULL || requests > 0, ==, true);
}

void
count_rpc(struct census *census, struct test_app *app)
{
	const struct table *links = &container_of(app, struct endpoint, app)->rpc->links;

	for (uint32_t i = 0; i < links->size; i++)
		if (links->items[i] != NULL)
			count_link(census, links->items[i]);
}
