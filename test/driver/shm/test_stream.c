/* SPDX-License-Identifier: BSD-3-Clause */
/* Stores that bypass the caches. On the fake clock every copy takes no time. */
#include "fixture.h"

#ifdef RTE_ARCH_X86

/* As if the last ordinary copy had been slow, and the other way were tried next. */
static void
favour_streaming(struct pair pair)
{
	shm_of(pair.a)->streaming.cached_cost = 1;
	shm_of(pair.a)->streaming.records = 1;
	carry(pair, SHM_PAGE);
}

static void
stream_any_shape(void **state)
{
	struct test_node *sender = add_node();
	struct pair pair = connect_to(sender, listen_on(add_node(.rx_in_place = *state != NULL)));

	for (unsigned int round = 0; round < 20; round++) {
		favour_streaming(pair);
		assert_int_equal(shm_of(pair.a)->streaming.votes, RTE_MIN(round + 1, 3U));
		queue_messages(pair.a, 10, 4000, round % 2 == 0 ? 4200 : 100 * KIB);
		await(all_taken(pair.a, pair.b));
	}
}

CASE_WITH(streamed_bytes_arrive_exactly, stream_any_shape, NULL)
CASE_WITH(streamed_bytes_arrive_exactly_in_place, stream_any_shape, "in place")

CASE(streaming_ends_once_it_gains_nothing)
{
	struct pair pair = connect_new_nodes(NULL);

	for (int i = 0; i < 3; i++)
		favour_streaming(pair);
	assert_int_equal(shm_of(pair.a)->streaming.votes, 3);
	queue_plain(pair.a, 400, SHM_PAGE);
	await(all_taken(pair.a, pair.b));
	assert_int_equal(shm_of(pair.a)->streaming.votes, 0);
}

#endif
