/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Dials the legs of flows, and has workers relay along them. Once a flow is complete, or has lost a
 * leg, its sessions go on like any others.
 */
#include "msg/core/worker.h"
#include "sim/random/run.h"

static void
dissolve(struct route *route, const char *outcome)
{
	SAY("flow %td is %s", route - run.routes, outcome);
	total_add("flows", outcome, 1);
	for (unsigned int i = 0; i < route->flow.leg_count; i++)
		route->sessions[i]->in_flow = false;
	route->flow.leg_count = 0;
}

static bool
dial_route(struct worker *const *workers, unsigned int legs)
{
	struct route *route = &run.routes[run.route_count++];

	for (unsigned int i = 0; i < legs; i++) {
		struct session *session =
			session_dial(workers[i], host_of(workers[i + 1]->node), workers[i + 1]);

		if (session == NULL) {
			dissolve(route, "broken");
			return false;
		}
		session->in_flow = session->may_find_peer_full = true;
		route->sessions[route->flow.leg_count++] = session;
	}
	SAY("flow %td has the last %u sessions", route - run.routes, legs);
	return true;
}

bool
flows_start(void)
{
	struct worker *workers[FLOW_MAX_LEGS + 1];
	unsigned int legs = PICK(unsigned int, 1, 2, 2, 2, FLOW_MAX_LEGS);
	unsigned int first = roll(run.host_count), wanted = 2 + roll(5), started = 0;

	for (unsigned int i = 0; i <= legs; i++) {
		workers[i] = any_worker(&run.hosts[(first + i) % run.host_count]);
		if (workers[i] == NULL)
			return false;
	}
	while (started < wanted && run.route_count < MAX_ROUTES && dial_route(workers, legs))
		started++;
	return started > 0;
}

/* Short headers between long bodies make a proxy pause with a body already on its way. */
static void
draw_messages(struct flow *flow)
{
	uint32_t longest = UINT32_MAX;

	for (unsigned int i = 0; i < flow->leg_count; i++)
		longest = RTE_MIN(longest, query(flow->legs[i].a).max_message);
	flow->count = 6 + roll(FLOW_MAX_MESSAGES - 5);
	for (unsigned int i = 0; i < flow->count; i++)
		flow->lengths[i] = i % 2 == 0 ? 8 : one_in(4) ? roll(longest) : longest;
	flow->shape = roll(TEST_SHAPE_RANDOM + 1);
	flow->think_ns = PICK(uint64_t, 0, 50, 1000) * RDMSG_MICROSECOND;
}

static bool
is_closing(const struct test_link *link)
{
	return conn_public_state(conn_by_handle(link->node->worker, link->conn)) ==
	       RDMSG_CONN_CLOSING;
}

static bool
has_lost_a_leg(const struct route *route)
{
	for (unsigned int i = 0; i < route->flow.leg_count; i++) {
		const struct session *session = route->sessions[i];

		/* A listener's end that is not connected may yet be replaced by another request. */
		for (unsigned int side = 0; side < 1u + session->started[1]; side++)
			if (!session_end_is_open(session, side) || session->ends[side]->aborted ||
			    is_closing(session->ends[side]))
				return true;
	}
	return false;
}

static bool
take_legs(struct route *route)
{
	struct flow *flow = &route->flow;

	for (unsigned int i = 0; i < flow->leg_count; i++) {
		const struct session *session = route->sessions[i];

		if (!session->started[0] || !session->started[1])
			return false;
		flow->legs[i] = (struct pair){session->ends[0], session->ends[1]};
	}
	draw_messages(flow);
	return true;
}

void
flows_step(const struct worker *worker)
{
	for (struct route *route = run.routes; route < run.routes + run.route_count; route++) {
		if (route->flow.leg_count == 0)
			continue;
		if (has_lost_a_leg(route))
			dissolve(route, "broken");
		else if (route->flow.count == 0 && !take_legs(route))
			continue;
		else if (flow_is_complete(&route->flow))
			dissolve(route, "complete");
		else
			flow_step(&route->flow, worker->node);
	}
}

bool
flows_are_over(void)
{
	for (unsigned int i = 0; i < run.route_count; i++)
		if (run.routes[i].flow.leg_count > 0)
			return false;
	return true;
}
