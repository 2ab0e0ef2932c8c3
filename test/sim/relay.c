/* SPDX-License-Identifier: BSD-3-Clause */
/* A relay frees what it takes, and sends a message of the same length, which its peer can check. */
#include "sim/relay.h"

static bool
has_turn(const struct test_link *link, const struct test_node *node)
{
	return node == NULL || link->node == node;
}

/* Sends the flow's messages up to this one. Returns whether some must wait. */
static bool
send_up_to(const struct flow *flow, struct test_link *link, uint64_t count)
{
	link->traffic = (struct test_traffic){
		.count = count - link->sent,
		.lengths = flow->lengths + link->sent,
		.shape = flow->shape,
		.burst = 1,
	};
	while (test_link_act(link))
		continue;
	return link->traffic.count > 0;
}

static void
set_paused(struct test_link *link, bool paused)
{
	if (link->paused != paused)
		test_link_pause(link, paused);
}

static void
serve(struct flow *flow, struct test_link *link)
{
	uint64_t now_ns = scenario_now_ns();
	bool blocked;

	while (flow->answers < link->received) {
		if (flow->next_answer_ns == 0)
			flow->next_answer_ns = now_ns + flow->think_ns;
		if (now_ns < flow->next_answer_ns)
			break;
		flow->answers++;
		flow->next_answer_ns = 0;
	}
	blocked = send_up_to(flow, link, flow->answers);
	set_paused(link, blocked || flow->answers < link->received);
}

void
flow_step(struct flow *flow, const struct test_node *node)
{
	struct test_link *client = flow->legs[0].a, *server = flow->legs[flow->leg_count - 1].b;

	if (has_turn(client, node))
		send_up_to(flow, client, flow->count);
	for (unsigned int i = 1; i < flow->leg_count; i++) {
		struct test_link *front = flow->legs[i - 1].b, *back = flow->legs[i].a;

		if (!has_turn(front, node))
			continue;
		set_paused(front, send_up_to(flow, back, front->received));
		set_paused(back, send_up_to(flow, front, back->received));
	}
	if (has_turn(server, node))
		serve(flow, server);
}

bool
flow_is_complete(const struct flow *flow)
{
	return flow->legs[0].a->received == flow->count;
}
