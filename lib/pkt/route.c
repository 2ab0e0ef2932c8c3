/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Decides what a link dials, and when. It starts from the guess that a peer has as many lanes, and
 * of the matching kind. Each answer of the peer's corrects that.
 */
#include "pkt/link.h"

#define FIRST_BACK_OFF_NS (10 * RDMSG_MILLISECOND)
#define PEERS_MAX 4096

static int
fail_no_memory(void)
{
	return rdmsg_fail(ENOMEM, "There is no memory for a link's dials: free some.");
}

static bool
is_wanted(const struct rdmsg_pkt *link, const struct route *route, uint16_t peer_lane)
{
	return peer_lane < route->peer_lanes &&
	       lanes_are_joined(&link->terms, peer_lane, route->peer_lanes);
}

static bool
has_dial(const struct rdmsg_pkt *link, const struct route *route, uint16_t peer_lane)
{
	struct dial *dial;

	LIST_EACH(dial, &link->dials)
		if (dial->route == route && dial->peer_lane == peer_lane)
			return true;
	return false;
}

/* Adds the dials that are missing. Those no longer wanted go when they fall due. */
static int
plan_dials(struct rdmsg_pkt *link, struct route *route, const struct dial *cause)
{
	for (uint16_t lane = 0; lane < route->peer_lanes; lane++) {
		struct dial *dial;

		if (!is_wanted(link, route, lane) || has_dial(link, route, lane))
			continue;
		dial = calloc(1, sizeof(*dial));
		if (dial == NULL)
			return fail_no_memory();
		dial->route = route;
		dial->peer_lane = lane;
		/* A peer that keeps changing its answer must not escape the back-off. */
		if (cause != NULL) {
			dial->due_ns = cause->due_ns;
			dial->back_off_ns = cause->back_off_ns;
		}
		list_append(&link->dials, &dial->node);
	}
	return 0;
}

static void
replan(struct rdmsg_pkt *link, struct route *route, const struct dial *cause)
{
	if (plan_dials(link, route, cause) < 0)
		link_note_failure(link, route->address, rdmsg_last_error());
}

static struct route
route_guess(char *address, uint8_t direction, uint16_t lanes)
{
	return (struct route){
		.address = address,
		.direction = direction,
		.to_send_only = direction == RDMSG_PKT_RECEIVE,
		.peer_lanes = lanes,
	};
}

int
routes_create(struct rdmsg_pkt *link, const char *const *addresses, unsigned int count)
{
	struct dial *dial;
	int rc = 0;

	if (count > PEERS_MAX)
		return rdmsg_fail(EINVAL, "%u peers are too many to dial: give a link up to %d.",
				  count, PEERS_MAX);
	if (count == 0)
		return 0;
	link->routes = calloc(count, 2 * sizeof(*link->routes));
	if (link->routes == NULL)
		return fail_no_memory();
	link->route_count = 2 * count;
	for (size_t i = 0; rc == 0 && i < count; i++) {
		struct route *route = &link->routes[2 * i];

		*route =
			route_guess(strdup(addresses[i]), link->terms.direction, link->terms.lanes);
		rc = route->address != NULL ? plan_dials(link, route, NULL) : fail_no_memory();
	}
	/* The first dials start here, so that a bad address fails the creation. */
	LIST_EACH(dial, &link->dials)
		if (rc == 0)
			rc = channel_dial(link, dial);
	return rc;
}

static void
dial_free(struct dial *dial)
{
	list_remove(&dial->node);
	free(dial);
}

void
routes_destroy(struct rdmsg_pkt *link)
{
	struct dial *dial;

	LIST_EACH(dial, &link->dials)
		dial_free(dial);
	for (unsigned int i = 0; i < link->route_count; i += 2)
		free(link->routes[i].address);
	free(link->routes);
}

static void
back_off(const struct rdmsg_pkt *link, struct dial *dial)
{
	uint64_t doubled_ns = RTE_MAX(2 * dial->back_off_ns, FIRST_BACK_OFF_NS);

	dial->back_off_ns = RTE_MIN(doubled_ns, link->options.redial_ns);
	dial->due_ns = link->now_ns + dial->back_off_ns;
}

void
routes_redial(struct rdmsg_pkt *link)
{
	struct dial *dial;

	LIST_EACH(dial, &link->dials) {
		if (dial->busy || link->now_ns < dial->due_ns)
			continue;
		if (!is_wanted(link, dial->route, dial->peer_lane)) {
			dial_free(dial);
		} else if (channel_dial(link, dial) < 0) {
			link_note_failure(link, dial->route->address, rdmsg_last_error());
			back_off(link, dial);
		}
	}
}

void
dial_connected(struct rdmsg_pkt *link, struct dial *dial, uint16_t peer_lanes)
{
	dial->back_off_ns = 0;
	dial->route->up++;
	dial->route->peer_lanes = peer_lanes;
	replan(link, dial->route, NULL);
}

/* Every end has a lane 0, which tells how many there are. A two-way link can send too. */
static bool
guess_again(struct route *route)
{
	if (route->up > 0)
		return false;
	if (route->peer_lanes > 1) {
		route->peer_lanes = 1;
		return true;
	}
	if (route->direction != RDMSG_PKT_RECEIVE)
		return false;
	route->to_send_only = !route->to_send_only;
	return !route->to_send_only;
}

static bool
learn_from_refusal(struct rdmsg_pkt *link, struct dial *dial, uint32_t code)
{
	struct route *route = dial->route;
	uint16_t guess = route->peer_lanes;
	enum refusal refusal = refusal_read(code, &route->peer_lanes);

	if (refusal == REFUSAL_ONE_WAY && route->direction == RDMSG_PKT_BOTH) {
		route->direction = RDMSG_PKT_SEND;
		route[1] = route_guess(route->address, RDMSG_PKT_RECEIVE, route->peer_lanes);
		replan(link, &route[1], dial);
		return true;
	}
	/* That worker only receives, so the peer is one-way after all. */
	if (refusal == REFUSAL_DIRECTION && route->direction == RDMSG_PKT_RECEIVE)
		route->to_send_only = true;
	return refusal == REFUSAL_LANE && route->peer_lanes != guess;
}

bool
dial_closed(struct rdmsg_pkt *link, struct dial *dial, const struct rdmsg_event *closed,
	    bool was_up)
{
	bool learnt = false;

	dial->busy = false;
	dial->route->up -= was_up;
	/* The next peer may be of the other kind, and would refuse the old guess with a warning. */
	if (was_up && dial->route->up == 0)
		dial->route->to_send_only = dial->route->direction == RDMSG_PKT_RECEIVE;
	if (closed->closed.reason == RDMSG_REASON_NO_WORKER)
		learnt = guess_again(dial->route);
	else if (closed->closed.reason == RDMSG_REASON_REJECTED)
		learnt = learn_from_refusal(link, dial, closed->closed.code);
	back_off(link, dial);
	replan(link, dial->route, dial);
	return !learnt;
}
