/* SPDX-License-Identifier: BSD-3-Clause */
/* The single copy between sound peers: what arrives, when it is freed, and when it falls back. */
#include <poll.h>
#include <sys/mman.h>

#include "fixture.h"
#include "kit/pool.h"
#include "msg/memory/shared_pool.h"

/* The node's messages come from a new shared pool. Returns the one before. */
static struct rte_mempool *
switch_pool(struct test_node *node)
{
	struct rte_mempool *before = node->source.pool;

	node->source.pool = test_shared_pool_create(SHARE_SIZE / SHARE_ROOM, SHARE_ROOM);
	assert_int_equal(rdmsg_pool_register(node->engine, node->source.pool), 0);
	return before;
}

static void
free_pool(struct test_node *node, struct rte_mempool *pool)
{
	assert_int_equal(rdmsg_pool_unregister(node->engine, pool), 0);
	rte_mempool_free(pool);
}

/* The next message, in pieces of any length from any of three pools, up to max_message. */
static struct rte_mbuf *
make_random_chain(struct test_link *link, struct rte_mempool *const pools[3])
{
	static uint8_t bytes[LONGEST];
	uint64_t *seed = &link->node->source.random;
	const uint32_t most[] = {40, 2 * SHM_MIN_LENT, SHARE_ROOM - RTE_PKTMBUF_HEADROOM};
	const uint8_t *next = bytes;
	struct rte_mbuf *head = NULL;
	uint32_t room = LONGEST;

	for (unsigned int count = 1 + test_random(seed) % RDMSG_DEV_MAX_SGE; count > 0 && room > 0;
	     count--) {
		struct rte_mbuf *seg = rte_pktmbuf_alloc(pools[test_random(seed) % 3]);
		uint32_t limit = most[test_random(seed) % RTE_DIM(most)];

		assert_non_null(
			rte_pktmbuf_append(seg, 1 + test_random(seed) % RTE_MIN(limit, room)));
		room -= seg->data_len;
		if (head == NULL)
			head = seg;
		else
			assert_int_equal(rte_pktmbuf_chain(head, seg), 0);
	}
	test_message_fill(bytes, link->tx_key + link->sent, head->pkt_len);
	for (struct rte_mbuf *seg = head; seg != NULL; next += seg->data_len, seg = seg->next)
		memcpy(rte_pktmbuf_mtod(seg, void *), next, seg->data_len);
	return head;
}

static void
send_random_chains(void **state)
{
	struct pair pair = connect_lender(*state, NULL);
	struct test_source *source = &pair.a->node->source;
	struct rte_mempool *first = switch_pool(pair.a->node);
	struct rte_mempool *const pools[] = {first, source->pool, source->stray_pool};

	assert_true(is_lent_once_offered(pair));
	for (unsigned int i = 0; i < 300; i++) {
		struct rte_mbuf *msg = make_random_chain(pair.a, pools);

		assert_int_equal(test_link_send(pair.a, &msg, 1), 1);
		await(all_taken(pair.a, pair.b) && query(pair.a).tx_mbufs == 0);
	}
	assert_true(counted(pair.a, "shm_lent") > 100);
	assert_int_equal(counted(pair.b, "shm_borrowed"), counted(pair.a, "shm_lent"));
	assert_true(rte_mempool_full(first));
	free_pool(pair.a->node, first);
}

/* Many at once, with empty, cloned and external segments. */
static void
send_random_shapes(void **state)
{
	struct test_node *lender = add_node(.spec = *state, .shared_source = true,
					    .source_room = 8 * KIB, .source_mbufs = 512);
	struct pair pair = connect_to(lender, listen_on(add_node()));

	assert_true(is_lent_once_offered(pair));
	queue_messages(pair.a, 300, 0, SHM_MAX_PART + 4 * KIB);
	await(all_taken(pair.a, pair.b));
	assert_true(counted(pair.a, "shm_lent") > 100);
	assert_int_equal(counted(pair.b, "shm_borrowed"), counted(pair.a, "shm_lent"));
}

CASE_WITH(chains_from_two_shares_arrive_exactly, send_random_chains, NULL)
CASE_WITH(chains_from_two_shares_pass_the_smallest_ring, send_random_chains, "ring=4k")
CASE_WITH(any_mix_of_pieces_arrives_exactly, send_random_shapes, NULL)
CASE_WITH(any_mix_of_pieces_passes_the_smallest_ring, send_random_shapes, "ring=4k")

CASE(a_message_longer_than_a_part_is_lent_whole)
{
	struct pair pair = connect_lender(NULL, NULL);

	carry(pair, 8 * (SHARE_ROOM - RTE_PKTMBUF_HEADROOM));
	assert_int_equal(counted(pair.a, "shm_lent"), 1 + 8);
}

CASE(a_loan_is_held_until_it_is_taken)
{
	struct pair pair = connect_lender(NULL, NULL);

	pair.b->node->deaf = true;
	send_one(pair.a, 8);
	send_one(pair.a, 2 * KIB);
	send_one(pair.a, 8);
	run_a_while();
	assert_int_equal(query(pair.a).tx_mbufs, 2);
	pair.b->node->deaf = false;
	await(all_taken(pair.a, pair.b) && query(pair.a).tx_mbufs == 0);
}

CASE(an_aborted_loan_is_never_delivered_nor_what_follows)
{
	struct pair healthy = connect_lender(NULL, NULL);
	struct pair pair = redial(healthy);

	assert_true(is_lent_once_offered(pair));
	send_one(pair.a, 8);
	send_one(pair.a, 2 * KIB);
	send_one(pair.a, 8);
	test_link_finish(pair.a);
	test_link_abort(pair.a);
	await_closed(pair.b, RDMSG_REASON_DISCONNECTED);
	assert_int_equal(pair.b->received, 2 + 1);
	assert_int_equal(pair.b->finished.type, 0);
	assert_true(carry(healthy, 2 * KIB));
}

CASE(a_sleeping_lender_is_woken_by_the_copy)
{
	struct pair pair = connect_lender(NULL, NULL);
	struct test_node *lender = pair.a->node;
	struct path_group *group = shm_of(pair.a)->base.group;
	struct pollfd wanted = {.fd = shm_fd(group), .events = POLLIN};

	send_one(pair.a, 2 * KIB);
	assert_true(shm_arm(group) > test_clock_ns);
	assert_int_equal(poll(&wanted, 1, 0), 0);
	test_node_step(pair.b->node);
	rdmsg_control_step(lender->engine);
	assert_int_equal(poll(&wanted, 1, 0), 1);
	test_node_step(lender);
	assert_int_equal(counted(pair.a, "tx_mbufs"), 0);
}

CASE(a_receiver_maps_no_more_than_it_allows)
{
	struct pair pair = connect_lender(NULL, "max_mapped=1MiB");
	const struct pair pairs[] = {pair, redial(pair)};
	struct test_node *lender = pair.a->node;
	struct rte_mempool *first;

	assert_true(is_lent_once_offered(pairs[1]));
	first = switch_pool(lender);
	for (unsigned int i = 0; i < RTE_DIM(pairs); i++) {
		assert_false(is_lent_once_offered(pairs[i]));
		assert_int_equal(count_mappings("rdmsg-pool"), 3);
		test_link_abort(pairs[i].b);
		run_a_while();
	}
	assert_int_equal(counted(pair.a, "shm_not_lent"), 6);
	assert_int_equal(count_mappings("rdmsg-pool"), 2);
	assert_true(is_lent_once_offered(redial(pair)));
	free_pool(lender, first);
}

CASE(shares_past_a_connections_limit_are_copied)
{
	struct pair pair = connect_lender(NULL, NULL);

	for (unsigned int i = 1; i <= SHM_MAX_SHARES; i++) {
		free_pool(pair.a->node, switch_pool(pair.a->node));
		assert_int_equal(is_lent_once_offered(pair), i < SHM_MAX_SHARES);
	}
}

CASE(other_memory_at_a_removed_shares_address_is_copied)
{
	struct pair pair = connect_lender(NULL, NULL);
	struct test_node *lender = pair.a->node;
	struct rte_mempool *first = switch_pool(lender), *second = lender->source.pool;
	const struct rdmsg_share *share = shared_pool_memory(first);

	assert_int_equal(rdmsg_pool_unregister(lender->engine, first), 0);
	assert_ptr_equal(mmap(share->addr, share->length, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
			 share->addr);
	assert_true(is_lent_once_offered(pair));
	lender->source.pool = first;
	assert_false(carry(pair, 4 * KIB));
	lender->source.pool = second;
	rte_mempool_free(first);
}

CASE(a_share_is_offered_only_to_peers_that_are_sent_from_it)
{
	struct test_node *lender = add_lender(NULL);
	struct pair pair = connect_to(lender, listen_on(add_node()));

	send_one(pair.a, SHM_MIN_LENT - 1);
	queue_messages(pair.a, 1, 4 * KIB, 4 * KIB);
	pair.a->traffic.shape = TEST_SHAPE_STRAY;
	run_a_while();
	assert_int_equal(count_mappings("rdmsg-pool"), 1);
	send_one(pair.a, SHM_MIN_LENT);
	run_a_while();
	assert_int_equal(count_mappings("rdmsg-pool"), 2);
}
