/* SPDX-License-Identifier: BSD-3-Clause */
/* Whose patience ends a connection of the driver `roce`: the engine's, unless an option says so. */
#include "sim/world.h"

#define TWO_MINUTES "roce,frames=128,timeout=2min," WORLD_SMALL

static struct pair
send_to_a_frozen_peer(const char *spec)
{
	struct pair pair = connect_new_nodes(spec);

	exchange(pair);
	world_freeze(pair.b->node, true);
	queue_messages(pair.a, 1, 100, 100);
	return pair;
}

CASE(roce_repeats_for_as_long_as_the_timeout)
{
	struct pair pair = send_to_a_frozen_peer(TWO_MINUTES);

	run_for_ms(110000);
	assert_open(pair.a);
	world_freeze(pair.b->node, false);
	await(all_taken(pair.a, pair.b));
	world_freeze(pair.b->node, true);
	run_for_ms(110000);
	await_closed(pair.a, RDMSG_REASON_TIMEOUT);
}

CASE(roce_gives_up_sooner_when_told_to)
{
	struct pair pair = send_to_a_frozen_peer(TWO_MINUTES ",retry_timeout=3s");

	await_closed(pair.a, RDMSG_REASON_RETRY_EXCEEDED);
}
