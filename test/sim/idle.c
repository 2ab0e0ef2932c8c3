/* SPDX-License-Identifier: BSD-3-Clause */
/* An idle connection is seldom visited, and is as prompt as any once it is used again. */
#include "kit/internals.h"
#include "msg/worker/worker.h"
#include "rc/rc.h"
#include "sim/world.h"

/* With so wide a window, one message calls for no update of the credits. */
#define KEYS "keepalive=1s,timeout=5s,min_window=32"

static unsigned int
visits_within(const struct test_link *link, unsigned int milliseconds)
{
	unsigned int visits = 0;

	for (unsigned int i = 0; i < milliseconds; i++) {
		uint64_t due = conn_of(link)->timer.visit.tick;

		run_for_ms(1);
		visits += conn_of(link)->timer.visit.tick != due;
	}
	return visits;
}

static void
idle_and_wake(void **state)
{
	struct pair pair = connect_new_nodes(*state);

	queue_messages(pair.a, 500, 300, 300);
	await(all_taken(pair.a, pair.b));
	run_for_ms(500);
	assert_in_range(visits_within(pair.a, 2000), 7, 9);
	assert_in_range(visits_within(pair.b, 2000), 7, 9);

	/* At every phase of the long period, and of the heartbeats. */
	for (unsigned int round = 0; round < 10; round++) {
		run_for_ms(500 + 37 * round);
		queue_messages(pair.a, 1, 8, 8);
		await(all_taken(pair.a, pair.b));
		run_for_ms(55);
		assert_int_equal(query(pair.a).delivered, pair.a->sent);
		assert_int_equal(rc_of(pair.a)->sq.data_sends, 0);
	}
	finish_both(pair);
}

CASE_WITH(idle_ends_with_the_first_message, idle_and_wake, KEYS)
CASE_WITH(idle_ends_with_the_first_message_without_srq, idle_and_wake, KEYS ",srq=off")
