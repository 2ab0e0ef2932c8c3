/* SPDX-License-Identifier: BSD-3-Clause */
/* The single copy between sound peers: what arrives, when it completes, and when it falls back. */
#include <sys/mman.h>

#include "cases.h"
#include "shm/lend.h"

#define MOST (SHM_MAX_SHARED_SEND + 4 * KIB)

static uint64_t
counted(enum shm_counter counter)
{
	return client.lane->counters[counter];
}

static void
send_random_lists(void)
{
	static uint8_t bytes[MOST];
	const struct rdmsg_share *shares[] = {share_open(&client), share_open(&client)};
	uint8_t *const homes[] = {shares[0]->addr, shares[1]->addr, client.memory};
	struct link link = link_lending(shares[0]);
	uint64_t seed = 1;

	assert_true(is_lent_once_offered(link, shares[1]));
	for (unsigned int round = 0; round < 300; round++) {
		struct rdmsg_sge sges[RDMSG_DEV_MAX_SGE];
		struct rdmsg_send_wr wr = send_wr(round, sges, RDMSG_SEND_SIGNALLED);
		uint32_t length = 0;

		wr.num_sge = 1 + test_random(&seed) % RDMSG_DEV_MAX_SGE;
		for (unsigned int i = 0; i < wr.num_sge; i++) {
			const uint32_t most[] = {40, 2 * SHM_MIN_LENT, MOST / wr.num_sge};

			sges[i].addr = (uintptr_t)homes[test_random(&seed) % 3] + length + i;
			sges[i].length = most[test_random(&seed) % 3];
			sges[i].length -= test_random(&seed) % sges[i].length;
			length += sges[i].length;
		}
		pattern_fill(bytes, length, round);
		sges_write(sges, wr.num_sge, bytes);
		post_receive(link.server, 0, length);
		post(link.client, &wr, 1);
		assert_pattern(expect_message(link.server, length), length, round);
		expect_success(link.client, round, RDMSG_OP_SEND);
	}
	assert_in_range(counted(SHM_COUNT_LENT), 20, 300);
	assert_in_range(counted(SHM_COUNT_NOT_LENT), 20, 300);
	assert_int_equal(server.lane->counters[SHM_COUNT_BORROWED], counted(SHM_COUNT_LENT));
}

static void
any_mix_of_pieces_arrives_exactly(void **state __rte_unused)
{
	send_random_lists();
}

static void
any_mix_of_pieces_passes_the_smallest_ring(void **state __rte_unused)
{
	reopen("shm,ring=4k", "shm");
	send_random_lists();
}

static void
a_send_too_long_to_lend_is_copied(void **state __rte_unused)
{
	const struct rdmsg_share *share = share_open(&client);
	struct link link = link_lending(share);

	for (uint32_t length = SHM_MAX_SHARED_SEND; length <= SHM_MAX_SHARED_SEND + 1; length++) {
		post_receive(link.server, 0, length);
		post_shared(link.client, 1, share, length);
		assert_pattern(expect_message(link.server, length), length, 1);
		assert_int_equal(counted(SHM_COUNT_LENT), 2);
	}
}

static void
a_loan_completes_in_order_once_it_is_copied(void **state __rte_unused)
{
	const struct rdmsg_share *share = share_open(&client);
	struct link link = link_lending(share);

	post_shared(link.client, 1, share, 2 * KIB);
	post_send(link.client, 2, 0, 8, RDMSG_SEND_SIGNALLED);
	run_a_while();
	assert_no_completions();
	post_receive(link.server, 0, 2 * KIB);
	assert_pattern(expect_message(link.server, 2 * KIB), 2 * KIB, 1);
	expect_success(link.client, 1, RDMSG_OP_SEND);
	expect_success(link.client, 2, RDMSG_OP_SEND);
}

static void
a_loan_too_long_for_its_buffer_fails_the_receive(void **state __rte_unused)
{
	const struct rdmsg_share *share = share_open(&client);
	struct link link = link_lending(share);

	memset(server.memory, 0, 8 * KIB);
	post_receive(link.server, 0, 2 * KIB - 1);
	post_shared(link.client, 1, share, 2 * KIB);
	assert_int_equal(await_receive(&server).status, RDMSG_WC_LOCAL_LENGTH);
	assert_zeros(server.memory + 2 * KIB - 1, KIB);
	expect_failure(link.client, 1, RDMSG_WC_RETRY_EXCEEDED);
}

static void
a_flushed_loan_is_never_delivered_nor_what_follows(void **state __rte_unused)
{
	const struct rdmsg_share *share = share_open(&client);
	struct link healthy = link_up();

	for (int destroys = 0; destroys <= 1; destroys++) {
		struct link link = link_lending(share);

		post_shared(link.client, 1, share, 2 * KIB);
		post_send(link.client, 2, 0, 8, RDMSG_SEND_SIGNALLED);
		if (destroys) {
			end_destroy_qp(link.client);
		} else {
			end_modify(link.client, RDMSG_QP_ERR, NULL);
			expect_failure(link.client, 1, RDMSG_WC_FLUSH);
			expect_failure(link.client, 2, RDMSG_WC_FLUSH);
		}
		post_receive(link.server, 0, 2 * KIB);
		run_a_while();
		assert_no_completions();
		assert_false(server.queues->qp_has_input(link.server->qp));
		assert_int_equal(end_state(link.server), RDMSG_QP_RTS);
		post_send(healthy.client, 3, 0, 100, 0);
		expect_message(healthy.server, 100);
	}
}

static void
a_sleeping_lender_is_woken_by_the_copy(void **state __rte_unused)
{
	const struct rdmsg_share *share = share_open(&client);
	struct link link = link_lending(share);
	uint64_t deadline = deadline_start();
	struct rdmsg_dev_event event;
	struct rdmsg_wc wc;

	post_shared(link.client, 1, share, 2 * KIB);
	host_doze(&client);
	assert_true(client.wake_ns > client.lane->now_ns);
	assert_false(host_lane_is_readable(&client));
	post_receive(link.server, 0, 2 * KIB);
	while (server.queues->poll_recv(server.lane, &wc, 1) == 0)
		assert_true(test_now_ns() < deadline);
	assert_int_equal(client.ops->next_event(client.dev, &event), 0);
	assert_true(host_lane_is_readable(&client));
	expect_success(link.client, 1, RDMSG_OP_SEND);
}

static void
a_receiver_maps_no_more_than_it_allows(void **state __rte_unused)
{
	const struct rdmsg_share *first, *second;
	struct link links[2];

	reopen("shm", "shm,max_mapped=1MiB");
	first = share_open(&client);
	second = share_open(&client);
	for (unsigned int i = 0; i < RTE_DIM(links); i++) {
		links[i] = link_lending(first);
		assert_false(is_lent_once_offered(links[i], second));
		assert_int_equal(count_mappings("rdmsg-pool"), 3);
	}
	assert_int_equal(counted(SHM_COUNT_NOT_LENT), 6);
	for (unsigned int i = 0; i < RTE_DIM(links); i++) {
		assert_true(carry_shared(links[i], first));
		id_release(&server, links[i].server->id);
		end_destroy_qp(links[i].server);
		run_a_while();
	}
	assert_int_equal(count_mappings("rdmsg-pool"), 2);
	link_lending(second);
}

static void
shares_past_a_links_limit_are_copied(void **state __rte_unused)
{
	struct link link = link_up();

	for (unsigned int i = 0; i <= SHM_MAX_SHARES; i++)
		assert_int_equal(is_lent_once_offered(link, share_open(&client)),
				 i < SHM_MAX_SHARES);
}

static void
other_memory_at_a_removed_shares_address_is_copied(void **state __rte_unused)
{
	const struct rdmsg_share *share = share_open(&client);
	struct link link = link_lending(share);

	client.ops->share_remove(client.dev, share);
	assert_ptr_equal(mmap(share->addr, share->length, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
			 share->addr);
	assert_true(is_lent_once_offered(link, share_open(&client)));
	/* Behind a long message, so that it goes by way of the send queue. */
	post_send(link.client, 1, 0, MIB, 0);
	post_shared(link.client, 2, share, 4 * KIB);
	post_receive(link.server, 0, MIB);
	expect_message(link.server, MIB);
	post_receive(link.server, 0, 4 * KIB);
	assert_pattern(expect_message(link.server, 4 * KIB), 4 * KIB, 2);
}

static void
a_share_is_offered_only_to_peers_that_are_sent_from_it(void **state __rte_unused)
{
	const struct rdmsg_share *share = share_open(&client);
	struct link link = link_up();

	post_send(link.client, 1, 0, 4 * KIB, 0);
	post_shared(link.client, 2, share, SHM_MIN_LENT - 1);
	run_a_while();
	assert_int_equal(count_mappings("rdmsg-pool"), 1);
	post_shared(link.client, 3, share, SHM_MIN_LENT);
	run_a_while();
	assert_int_equal(count_mappings("rdmsg-pool"), 2);
}

int
run_lend_cases(void)
{
	const struct CMUnitTest cases[] = {
		SHARE_CASE(any_mix_of_pieces_arrives_exactly),
		SHARE_CASE(any_mix_of_pieces_passes_the_smallest_ring),
		SHARE_CASE(a_send_too_long_to_lend_is_copied),
		SHARE_CASE(a_loan_completes_in_order_once_it_is_copied),
		SHARE_CASE(a_loan_too_long_for_its_buffer_fails_the_receive),
		SHARE_CASE(a_flushed_loan_is_never_delivered_nor_what_follows),
		SHARE_CASE(a_sleeping_lender_is_woken_by_the_copy),
		SHARE_CASE(a_receiver_maps_no_more_than_it_allows),
		SHARE_CASE(shares_past_a_links_limit_are_copied),
		SHARE_CASE(other_memory_at_a_removed_shares_address_is_copied),
		SHARE_CASE(a_share_is_offered_only_to_peers_that_are_sent_from_it),
	};

	return cmocka_run_group_tests(cases, NULL, NULL);
}
