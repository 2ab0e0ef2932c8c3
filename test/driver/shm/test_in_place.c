/* SPDX-License-Identifier: BSD-3-Clause */
/* Messages in an arena: where their bytes lie, how long they stay, and what a peer can do to them.
 */
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fixture.h"
#include "shm/memory.h"
#include "shm/slots.h"

#define SLOTS 256 /* in the smallest arena */
#define VISIT_MS 300 /* within which even an idle connection is looked at */

static struct pair
connect_in_place(bool tx, bool rx, const char *keys)
{
	struct test_node *sender = add_node(.spec = keys, .tx_in_place = tx);
	struct pair pair = connect_to(sender, listen_on(add_node(.spec = keys, .rx_in_place = rx)));

	await_arena(pair);
	return pair;
}

static struct rte_mbuf *
make(struct test_link *link, uint32_t length)
{
	struct rte_mbuf *msg = test_link_make(link, 0, length, TEST_SHAPE_PLAIN);

	assert_non_null(msg);
	return msg;
}

/* Returns the message as b's hoard has it. */
static struct rte_mbuf *
deliver(struct pair pair, struct rte_mbuf *msg)
{
	pair.b->node->hoarding = true;
	assert_int_equal(test_link_send(pair.a, &msg, 1), 1);
	await(all_taken(pair.a, pair.b));
	return pair.b->node->hoard[pair.b->node->hoard_count - 1];
}

static uint64_t *
returns_of(struct pair pair)
{
	const struct shm_link *link = shm_of(pair.a)->link;

	return shm_returns_at(link->rings, link->ring_size, link->side);
}

static bool
is_in_place(const struct rte_mbuf *msg)
{
	return RTE_MBUF_HAS_EXTBUF(msg);
}

CASE(the_receiver_reads_the_very_bytes_that_the_sender_wrote)
{
	struct pair pair = connect_in_place(true, true, NULL);
	struct rte_mbuf *msg = make(pair.a, 100 * KIB);
	uint8_t *written = rte_pktmbuf_mtod(rte_pktmbuf_lastseg(msg), uint8_t *);
	const struct rte_mbuf *last = rte_pktmbuf_lastseg(deliver(pair, msg));
	const uint8_t *read = rte_pktmbuf_mtod(last, uint8_t *);

	assert_counter(pair.a->node, "shm_arena_copies", 0);
	assert_ptr_not_equal(read, written);
	*written ^= 1;
	assert_int_equal(*read, *written);
	*written ^= 1;
	assert_int_equal(*read, *written);
}

CASE(a_header_can_be_put_before_a_message_and_its_end_cut)
{
	struct pair pair = connect_in_place(true, true, NULL);
	struct rte_mbuf *msg = make(pair.a, 40 * KIB);

	assert_non_null(rte_pktmbuf_prepend(msg, RTE_PKTMBUF_HEADROOM));
	assert_int_equal(rte_pktmbuf_trim(msg, 7), 0);
	test_message_write(msg, pair.a->tx_key + pair.a->sent);
	assert_int_equal(deliver(pair, msg)->data_len, RTE_PKTMBUF_HEADROOM + SHM_RUN_DATA);
}

CASE(a_last_segment_that_was_cut_to_nothing_costs_no_copy)
{
	struct pair pair = connect_in_place(true, true, NULL);
	struct rte_mbuf *msg = make(pair.a, SHM_RUN_DATA + 16);

	assert_int_equal(rte_pktmbuf_trim(msg, 16), 0);
	test_message_write(msg, pair.a->tx_key + pair.a->sent);
	assert_int_equal(deliver(pair, msg)->nb_segs, 1);
	assert_counter(pair.a->node, "shm_arena_copies", 0);
}

CASE(a_message_whose_start_was_cut_by_a_slot_is_copied)
{
	struct pair pair = connect_in_place(true, true, NULL);

	for (uint32_t copies = 0; copies <= 1; copies++) {
		struct rte_mbuf *msg = make(pair.a, 20 * KIB);

		assert_non_null(rte_pktmbuf_adj(msg, SHM_SLOT_DATA - 1 + copies));
		test_message_write(msg, pair.a->tx_key + pair.a->sent);
		assert_true(is_in_place(deliver(pair, msg)));
		assert_counter(pair.a->node, "shm_arena_copies", copies);
	}
}

CASE(a_message_takes_only_the_slots_that_it_needs)
{
	struct pair pair = connect_in_place(true, true, NULL);
	const uint8_t *next = deliver(pair, make(pair.a, 4 * KIB))->buf_addr;

	for (size_t slots = 1; slots <= 8; slots++) {
		next += RTE_MAX(slots - 1, 1U) * SHM_SLOT_SIZE;
		assert_ptr_equal(deliver(pair, make(pair.a, slots * SHM_SLOT_DATA))->buf_addr,
				 next);
	}
}

static void
hold_short_ones_apart(void **state)
{
	struct pair pair = connect_in_place(*state != NULL, true, "arena=1M");
	struct test_node *holder = pair.b->node;

	for (unsigned int i = 0; i < SLOTS / 8; i++) {
		deliver(pair, make(pair.a, 4 * KIB));
		rte_pktmbuf_free(deliver(pair, make(pair.a, 28 * KIB)));
		holder->hoard_count--;
	}
	for (unsigned int i = 0; i < 4; i++)
		assert_true(is_in_place(deliver(pair, make(pair.a, 64 * KIB))));
	if (*state != NULL)
		assert_counter(pair.a->node, "shm_arena_copies", 0);
}

CASE_WITH(long_messages_fit_between_short_ones_that_are_held, hold_short_ones_apart, "tx")
CASE_WITH(long_copies_fit_there_too, hold_short_ones_apart, NULL)

static void
free_any_hoarded(struct test_node *node, uint64_t *seed)
{
	struct rte_mbuf **msg = &node->hoard[test_random(seed) % node->hoard_count];

	test_message_check(*msg, (*msg)->tx_offload);
	rte_pktmbuf_free(*msg);
	*msg = node->hoard[--node->hoard_count];
}

static void
hold_at_random(void **state)
{
	struct pair pair = connect_in_place(*state != NULL, true, "arena=1M");
	uint64_t seed = 1;

	for (unsigned int i = 0; i < 1500; i++) {
		struct rte_mbuf *msg = make(pair.a, 4 * KIB + test_random(&seed) % (40 * KIB));

		if (i % 3 == 0) {
			msg->tx_offload = pair.a->tx_key + pair.a->sent;
			test_node_hoard(pair.a->node, msg);
		} else {
			deliver(pair, msg);
		}
		if (pair.a->node->hoard_count > 16)
			free_any_hoarded(pair.a->node, &seed);
		if (pair.b->node->hoard_count > 16)
			free_any_hoarded(pair.b->node, &seed);
	}
	assert_true(counted(pair.b, "shm_rx_in_place") > 500);
	assert_true(counted(pair.a, "shm_arena_full") > 0);
}

CASE_WITH(runs_that_are_held_never_overlap, hold_at_random, "tx")
CASE_WITH(nor_do_those_that_are_copied_into, hold_at_random, NULL)

CASE(either_half_works_without_the_other)
{
	struct pair only_tx = connect_in_place(true, false, NULL),
		    only_rx = connect_in_place(false, true, NULL);

	assert_true(carry(only_tx, LONGEST));
	assert_false(is_in_place(deliver(only_tx, make(only_tx.a, 4 * KIB))));
	assert_true(is_in_place(deliver(only_rx, make(only_rx.a, LONGEST))));
	assert_false(is_in_place(deliver(only_rx, make(only_rx.a, SHM_MIN_IN_PLACE - 1))));
	assert_counter(only_rx.a->node, "shm_arena_copies", counted(only_rx.a, "shm_tx_in_place"));
}

static void
send_any_shape(void **state)
{
	struct pair pair = connect_in_place(true, true, *state);

	for (enum test_shape shape = TEST_SHAPE_PLAIN; shape <= TEST_SHAPE_RANDOM; shape++) {
		pair.a->traffic = (struct test_traffic){40, .max_length = LONGEST / (1 + 7 * shape),
							.shape = shape};
		await(all_taken(pair.a, pair.b));
	}
	finish_both(pair);
	assert_true(counted(pair.b, "shm_rx_in_place") > 100);
	assert_int_equal(counted(pair.b, "shm_rx_in_place"), counted(pair.a, "shm_tx_in_place"));
}

CASE_WITH(any_message_arrives_in_place, send_any_shape, NULL)
CASE_WITH(any_message_passes_the_smallest_arena_and_ring, send_any_shape, "arena=1M,ring=4k")
CASE_WITH(any_message_arrives_in_place_if_resumable, send_any_shape, "resume=on")

static void
hold_all(void **state)
{
	struct pair pair = connect_in_place(*state != NULL, true, "arena=1M");
	uint64_t before = counted(pair.b, "shm_rx_in_place");
	struct test_node *holder = pair.b->node;
	uint64_t returned;

	holder->hoarding = true;
	queue_plain(pair.a, 2 * (uint64_t)SLOTS, 4 * KIB);
	await(all_taken(pair.a, pair.b));
	assert_int_equal(counted(pair.b, "shm_rx_in_place") - before, SLOTS / 2);
	assert_true(counted(pair.a, "shm_arena_full") > 0);

	/* One from the middle makes room for one. */
	rte_pktmbuf_free(holder->hoard[5]);
	holder->hoard[5] = holder->hoard[--holder->hoard_count];
	returned = returns_of(pair)[0];
	await(returns_of(pair)[0] != returned);
	assert_true(is_in_place(deliver(pair, make(pair.a, 4 * KIB))));
	assert_false(is_in_place(deliver(pair, make(pair.a, 4 * KIB))));
	test_node_release_hoard(holder);
}

CASE_WITH(a_holder_gets_copies_and_never_stalls_the_sender, hold_all, NULL)
CASE_WITH(nor_one_that_sends_in_place, hold_all, "tx")

CASE(a_sender_that_holds_the_arena_gets_ordinary_mbufs)
{
	struct pair pair = connect_in_place(true, true, "arena=1M");

	for (unsigned int i = 0; i < SLOTS; i++) {
		struct rte_mbuf *msg = make(pair.a, 4 * KIB);

		assert_true(is_in_place(msg));
		test_node_hoard(pair.a->node, msg);
	}
	assert_false(is_in_place(deliver(pair, make(pair.a, 4 * KIB))));
	test_node_release_hoard(pair.a->node);
	assert_true(is_in_place(deliver(pair, make(pair.a, 4 * KIB))));
}

CASE(a_message_that_the_sender_keeps_is_not_given_away)
{
	struct pair pair = connect_in_place(true, true, NULL);

	for (int cloned = 0; cloned <= 1; cloned++) {
		struct rte_mbuf *msg = make(pair.a, 4 * KIB), *kept = msg;

		if (cloned)
			kept = rte_pktmbuf_clone(msg, msg->pool);
		else
			rte_mbuf_refcnt_update(msg, 1);
		assert_true(is_in_place(deliver(pair, msg)));
		memset(rte_pktmbuf_mtod(kept, void *), 0, kept->data_len);
		rte_pktmbuf_free(kept);
		test_node_release_hoard(pair.b->node);
	}
}

CASE(bytes_outlive_the_connection_the_worker_and_the_engine)
{
	struct pair pair = connect_in_place(true, true, NULL);
	struct rte_mbuf *unsent, *received, *msg = make(pair.a, 40 * KIB);
	uint64_t key = pair.a->tx_key + pair.a->sent;

	/* An abort does not take back what it has given. */
	pair.b->node->hoarding = true;
	assert_int_equal(test_link_send(pair.a, &msg, 1), 1);
	unsent = make(pair.a, 40 * KIB);
	test_link_abort(pair.a);
	await_closed(pair.b, RDMSG_REASON_DISCONNECTED);
	assert_int_equal(pair.b->node->hoard_count--, 1);
	received = pair.b->node->hoard[0];
	run_a_while();
	for (unsigned int i = 0; i < scenario_node_count; i++) {
		test_node_destroy_worker(scenario_nodes[i]);
		test_node_close_engine(scenario_nodes[i]);
	}
	test_message_check(unsent, key + 1);
	rte_pktmbuf_free(unsent);
	assert_int_equal(count_mappings("rdmsg-"), 1);
	test_message_check(received, key);
	rte_pktmbuf_free(received);
}

CASE(an_arena_has_only_its_own_peers_messages_and_is_read_only_there)
{
	struct pair one = connect_in_place(true, true, "arena=1M"), other = redial(one);
	uint8_t *mapping = find_mapping("rdmsg-arena", " r--s "), secret[64];
	struct rte_mbuf *msg;

	await_arena(other);
	msg = make(other.a, 5 * KIB);
	/* Behind the message, since any two messages may have a run of the pattern in common. */
	memset(secret, 0x5a, sizeof(secret));
	memcpy(rte_pktmbuf_mtod_offset(msg, void *, msg->data_len), secret, sizeof(secret));
	msg = deliver(other, msg);
	assert_true(is_in_place(msg));
	assert_memory_equal(rte_pktmbuf_mtod_offset(msg, void *, msg->data_len), secret,
			    sizeof(secret));
	assert_null(memmem(mapping, shm_arena_size(SLOTS), secret, sizeof(secret)));
	assert_int_equal(mprotect(mapping, SHM_PAGE, PROT_READ | PROT_WRITE), -1);

	/* One that was allocated for another connection is copied. */
	msg = make(other.a, 4 * KIB);
	test_message_write(msg, one.a->tx_key + one.a->sent);
	assert_in_range(deliver(one, msg)->buf_addr, mapping, mapping + shm_arena_size(SLOTS));
}

static void
do_without(void **state)
{
	struct test_node *sender = add_node(.tx_in_place = true);
	struct pair pair =
		connect_to(sender, listen_on(add_node(.spec = *state, .rx_in_place = true)));

	if (*state == NULL)
		leave_descriptors(0);
	for (int i = 0; i < 3; i++) {
		assert_false(is_in_place(deliver(pair, make(pair.a, 40 * KIB))));
		run_a_while();
	}
	assert_true(counted(pair.a, "shm_arena_full") >= 3);
	if (*state == NULL || strstr(*state, "max_arenas") != NULL)
		assert_logged("has no arena");
}

CASE_WITH(without_an_arena_messages_are_copied, do_without, "arena=0")
CASE_WITH(an_end_that_maps_nothing_has_no_arena, do_without, "max_mapped=0")
CASE_WITH(a_peers_arena_counts_against_max_arenas, do_without, "max_arenas=0")
CASE_WITH(an_arena_needs_a_descriptor, do_without, NULL)

CASE(a_peers_flag_cannot_take_a_sender_past_max_arenas)
{
	struct test_node *sender = add_node(.spec = "max_arenas=1");
	struct pair first = connect_to(sender, listen_on(add_node(.rx_in_place = true))),
		    second = redial(first);

	await_arena(first);
	carry(second, 4 * KIB);
	run_a_while();
	assert_false(is_in_place(deliver(second, make(second.a, 4 * KIB))));
	assert_int_equal(count_mappings("rdmsg-arena"), 2);
	finish_both(first);
	run_for_ms(VISIT_MS);
	await_arena(second);
}

CASE(an_arena_counts_for_as_long_as_an_mbuf_holds_it)
{
	struct pair pair = connect_in_place(true, true, "max_arenas=1");

	assert_true(is_in_place(deliver(pair, make(pair.a, 4 * KIB))));
	finish_both(pair);
	run_a_while();
	pair = redial(pair);
	carry(pair, 4 * KIB);
	run_a_while();
	assert_false(is_in_place(deliver(pair, make(pair.a, 4 * KIB))));
	test_node_release_hoard(pair.b->node);
	run_for_ms(VISIT_MS);
	await_arena(pair);
	assert_true(is_in_place(deliver(pair, make(pair.a, 4 * KIB))));
}

CASE(large_receive_mbufs_take_a_longest_message_in_place)
{
	struct test_node *sender = add_node(.tx_in_place = true);
	struct pair pair = connect_to(
		sender, listen_on(add_node(.rx_in_place = true, .data_room = UINT16_MAX)));

	await_arena(pair);
	assert_true(is_in_place(deliver(pair, make(pair.a, LONGEST))));
}

CASE(an_arena_leaves_shorter_messages_their_one_record)
{
	struct pair pair = connect_in_place(false, true, NULL);
	struct shm_record record = {0};

	send_one(pair.a, 1500);
	assert_int_equal(shm_reader_peek(&shm_of(pair.b)->in, &record), SHM_RING_READY);
	assert_int_equal(record.kind, SHM_RECORD_MESSAGE);
}

CASE(messages_go_in_place_again_after_a_resume)
{
	struct pair pair = connect_in_place(true, true, "resume=on");

	for (unsigned int i = 0; i < 4; i++) {
		pair.a->traffic = (struct test_traffic){40, .max_length = LONGEST};
		for (unsigned int steps = 3 + 2 * i; steps > 0; steps--) {
			step_node(pair.a->node);
			step_node(pair.b->node);
		}
		shutdown(shm_of(i % 2 ? pair.a : pair.b)->link->fd, SHUT_RDWR);
		await(pair.a->resumes > i && pair.b->resumes > i && all_taken(pair.a, pair.b));
		await_arena(pair);
	}
	assert_true(is_in_place(deliver(pair, make(pair.a, 4 * KIB))));
}

CASE(a_pinned_pool_cannot_receive_in_place_and_says_so)
{
	struct test_node *sender = add_node(.tx_in_place = true);
	struct pair pair = connect_to(
		sender, listen_on(add_node(.pinned_rx_pool = true, .rx_in_place = true)));

	await_arena(pair);
	assert_true(carry(pair, 4 * KIB));
	assert_logged("cannot be received in place");
}

CASE(bad_extents_cost_only_their_connection)
{
	static const struct {
		uint32_t count;
		struct shm_extent extents[9];
	} forgeries[] = {
		{0},
		{1, {{SLOTS, 0, 8}}},
		{1, {{UINT32_MAX, 0, 8}}},
		{1, {{SLOTS - 1, SHM_SLOT_SIZE - 7, 8}}},
		{1, {{SLOTS - 1, UINT16_MAX, UINT16_MAX}}},
		{1, {{9, 0, 0}}},
		{2, {{9, 0, 4 * KIB}, {9, 4 * KIB, 8}}}, /* one slot twice */
		{1, {{9, SHM_SLOT_SIZE, 8}}}, /* in another slot than it says */
		{2, {{9, 0, 8}, {10, 0, 8}}}, /* a short message in pieces */
		{9,
		 {{9, 0, 32768},
		  {10, 0, 32768},
		  {11, 0, 32768},
		  {12, 0, 32768},
		  {13, 0, 32768},
		  {14, 0, 32768},
		  {15, 0, 32768},
		  {16, 0, 32768},
		  {17, 0, 1}}},
	};
	struct pair healthy = connect_in_place(true, true, "arena=1M");

	for (unsigned int i = 0; i < RTE_DIM(forgeries); i++) {
		struct pair pair = redial(healthy);
		uint32_t size = forgeries[i].count * sizeof(struct shm_extent);

		await_arena(pair);
		forge(&shm_of(pair.a)->out, SHM_RECORD_SLOTS, size, forgeries[i].extents, size);
		await_closed(pair.b, RDMSG_REASON_PROTOCOL);
		assert_true(is_in_place(deliver(healthy, make(healthy.a, 4 * KIB))));
	}
}

CASE(slots_are_refused_unless_they_were_asked_for_and_are_mapped)
{
	const struct shm_extent extent = {0, 0, 8};
	struct pair unasked = connect_in_place(true, false, NULL);
	struct pair unmapped =
		connect_to(unasked.a->node, listen_on(add_node(.rx_in_place = true)));

	forge(&shm_of(unasked.a)->out, SHM_RECORD_SLOTS, sizeof(extent), &extent, sizeof(extent));
	await_closed(unasked.b, RDMSG_REASON_PROTOCOL);
	forge(&shm_of(unmapped.a)->out, SHM_RECORD_SLOTS, sizeof(extent), &extent, sizeof(extent));
	await_closed(unmapped.b, RDMSG_REASON_PROTOCOL);
}

CASE(an_arena_of_the_wrong_size_is_not_mapped_and_a_second_ends_the_connection)
{
	struct pair pair = connect_new_nodes("arena=1M");
	struct shm_message message = {.type = SHM_MESSAGE_ARENA};
	void *bytes;
	int fd = shm_memory_create("forged", SHM_PAGE, false, &bytes);

	assert_int_equal(shm_link_send(shm_of(pair.a)->link, &message, &fd, 1), 0);
	exchange(pair);
	assert_int_equal(count_mappings("memfd:forged"), 1);
	assert_int_equal(shm_link_send(shm_of(pair.a)->link, &message, &fd, 1), 0);
	await_closed(pair.b, RDMSG_REASON_DISCONNECTED);
	munmap(bytes, SHM_PAGE);
	close(fd);
}

CASE(a_peer_that_returns_what_it_never_had_takes_no_message_from_the_application)
{
	struct pair pair = connect_in_place(true, true, "arena=1M");
	struct rte_mbuf *kept = make(pair.a, 20 * KIB);
	uint64_t key = pair.a->tx_key + pair.a->sent;

	pair.b->node->frozen = true;
	for (uint32_t i = 0; i < 8 * SLOTS; i++) {
		/* Few bits, so that there are slots left to hand out. */
		returns_of(pair)[0] = RTE_BIT64(i % 61) | RTE_BIT64(i % 7);
		rte_pktmbuf_free(make(pair.a, 4 * KIB + i % 2));
	}
	test_message_check(kept, key);
	rte_pktmbuf_free(kept);
}
