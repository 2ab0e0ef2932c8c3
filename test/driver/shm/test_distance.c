/* SPDX-License-Identifier: BSD-3-Clause */
/* What a sender does for a receiver that finds it far. On the fake clock a load takes no time. */
#include "fixture.h"
#include "shm/slots.h"

#define MIB ((size_t)KIB * KIB)

/* Each reading since the test last moved the clock takes longer than the one before. */
static uint64_t
read_slowing_clock(void *arg)
{
	static uint64_t readings, last_ns;

	readings = last_ns == test_clock_ns ? readings + 1 : 0;
	last_ns = test_clock_ns;
	return test_clock_read(arg) + readings * readings * 100;
}

static void
move_receiver(struct pair pair, bool far)
{
	shm_of(pair.b)->base.group->dev->env.now_ns = far ? read_slowing_clock : test_clock_read;
	for (unsigned int sent = 0; shm_peer_is_far(shm_of(pair.a)) != far; sent++) {
		assert_true(sent < 200);
		carry(pair, 100 * KIB);
	}
}

static struct pair
connect_with(const char *in_place)
{
	struct test_node *sender = add_node(.tx_in_place = strstr(in_place, "tx") != NULL);
	struct pair pair = connect_to(
		sender, listen_on(add_node(.rx_in_place = strstr(in_place, "rx") != NULL)));

	if (*in_place != 0)
		await_arena(pair);
	return pair;
}

/* Unless it allocates in place, the sender then writes past the caches. */
static void
send_from_afar(void **state)
{
	struct pair pair = connect_with(*state);

	move_receiver(pair, true);
	queue_messages(pair.a, 200, 4000, 4300);
	await(all_taken(pair.a, pair.b));
	queue_messages(pair.a, 100, 4000, 100 * KIB);
	await(all_taken(pair.a, pair.b));
	assert_true(shm_peer_is_far(shm_of(pair.a)));
	move_receiver(pair, false);
}

CASE_WITH(bytes_from_afar_arrive_exactly, send_from_afar, "")
CASE_WITH(bytes_from_afar_arrive_exactly_if_sent_in_place, send_from_afar, "tx")
CASE_WITH(bytes_from_afar_arrive_exactly_if_received_in_place, send_from_afar, "rx")

/* How far into the arena the second half of a stream of 16 MiB reaches. */
static size_t
reach_of_stream(struct pair pair)
{
	size_t reach = 0;

	for (unsigned int i = 0; i < 128; i++) {
		struct rte_mbuf *msg = test_link_make(pair.a, 0, 128 * KIB, TEST_SHAPE_PLAIN);
		size_t at = RTE_PTR_DIFF(msg->buf_addr, shm_of(pair.a)->slots.arena->bytes);

		reach = i < 64 ? 0 : RTE_MAX(reach, at);
		assert_int_equal(test_link_send(pair.a, &msg, 1), 1);
		await(all_taken(pair.a, pair.b));
	}
	return reach;
}

CASE(an_arenas_lap_is_long_just_while_the_receiver_is_far)
{
	struct pair pair = connect_with("tx,rx");

	assert_true(reach_of_stream(pair) < 3 * MIB);
	move_receiver(pair, true);
	assert_true(reach_of_stream(pair) > 15 * MIB);
	move_receiver(pair, false);
	assert_true(reach_of_stream(pair) < 3 * MIB);
}

CASE(a_workers_arenas_share_the_long_lap)
{
	struct pair pair = connect_with("tx,rx"), others[3];

	for (unsigned int i = 0; i < RTE_DIM(others); i++)
		await_arena(others[i] = redial(pair));
	move_receiver(pair, true);
	assert_in_range(reach_of_stream(pair), 7 * MIB, 9 * MIB);
	for (unsigned int i = 0; i < RTE_DIM(others); i++)
		finish_both(others[i]);
	assert_int_equal(shm_group_of(shm_of(pair.a)->base.group)->arenas, 1);
}

/* Where they lie in the ring, and in how many mbufs they arrive, must not matter. */
CASE(messages_of_a_page_tell_the_distance_even_from_the_rings_start)
{
	struct test_node *sender = add_node();
	struct pair pair = connect_to(sender, listen_on(add_node(.data_room = 16384)));

	shm_of(pair.b)->base.group->dev->env.now_ns = read_slowing_clock;
	for (unsigned int sent = 0; !shm_peer_is_far(shm_of(pair.a)); sent++) {
		assert_true(sent < 3000);
		shm_of(pair.a)->tx.lap_start = UINT32_MAX;
		carry(pair, SHM_PAGE);
	}
	shm_of(pair.b)->base.group->dev->env.now_ns = test_clock_read;
}
