/* SPDX-License-Identifier: BSD-3-Clause */
/* The test `call`: an end's set-up, and the events that are about its connections. */
#include <errno.h>
#include <string.h>

#include "perf/calls.h"
#include "util/apart.h"

int
calls_open(struct end *end, size_t state_size, uint64_t area_bytes, struct app_worker *worker)
{
	const struct trial *trial = end->run->trial;
	const struct rdmsg_rpc_conf conf = {
		.size = sizeof(conf),
		.flags = RDMSG_RPC_PLAIN,
		.max_calls = trial->window + trial->background_window,
		.window = trial_requests_held(trial),
		.conn_flags = trial_conn_flags(trial),
	};
	int rc;

	end->has_gaps = trial_ends_calls_early(trial);
	end->calls = rdmsg_calloc_apart(1, state_size);
	if (end->calls == NULL)
		return rdmsg_fail(ENOMEM, "There is no memory for the window: lower --window.");
	end->rpc = rdmsg_rpc_create(end->worker, &conf);
	if (end->rpc == NULL)
		return app_fail_library(rte_errno);
	if (!trial_has_bulk_calls(trial))
		return 0;
	rc = app_worker_add_area(end->run->engine, worker, RTE_MAX(area_bytes, UINT64_C(1)),
				 run_end_total(end->run));
	if (rc < 0)
		return rc;
	end->area = worker->area;
	/* So that no page is faulted in on the clock. */
	memset(end->area.addr, 0, end->area.length);
	return 0;
}

struct link *
calls_find_link(struct end *end, rdmsg_peer_t peer)
{
	for (unsigned int i = 1; i < end->link_count; i++)
		if (end->links[i].peer == peer)
			return &end->links[i];
	return NULL;
}

static void
dispatch_for_peer(struct end *end, const struct rdmsg_rpc_event *event)
{
	struct rdmsg_event engine = *event->engine;
	struct link *link = calls_event_link(end, event);

	if (link == NULL)
		return;
	link->conn = engine.conn;
	engine.user = end_link_user(end, link);
	end_dispatch(end, &engine, 1);
}

void
calls_dispatch(struct end *end, const struct rdmsg_rpc_event *event)
{
	struct rte_mbuf *message = event->msg;

	if (event->type == RDMSG_RPC_ENGINE) {
		end_dispatch(end, event->engine, 1);
	} else if (event->type == RDMSG_RPC_MESSAGE) {
		if (end_classify(end, &message, 1) > 0)
			rte_pktmbuf_free(message);
	} else if (event->type >= RDMSG_RPC_UP && event->type <= RDMSG_RPC_DOWN) {
		dispatch_for_peer(end, event);
	} else if (event->type == RDMSG_RPC_UNREACHABLE) {
		end_fail_closed(end, calls_find_link(end, event->peer), event->engine);
	} else {
		rte_pktmbuf_free(message);
		end_fail_protocol(end);
	}
}

void
calls_fail(struct end *end)
{
	app_fail_library(EIO);
	run_fail(end->run);
}
