/* SPDX-License-Identifier: BSD-3-Clause */
/* The rings' format, when mbufs are taken, and what a peer achieves by writing nonsense. */
#include <sys/socket.h>

#include "fixture.h"

#define INLINE(length) ((uint64_t)SHM_PIECE_INLINE << 32 | (length))
#define BATCH(count, even_length) ((uint64_t)(even_length) << 32 | (count))

struct forgery {
	unsigned int kind;
	uint32_t length;
	uint64_t payload[4];
};

static void
forge_one(struct shm_writer *writer, const struct forgery *forgery)
{
	forge(writer, forgery->kind, forgery->length, forgery->payload, sizeof(forgery->payload));
}

/* One byte of a message of this length. */
static void
forge_part(struct test_link *link, uint32_t length)
{
	forge_one(&shm_of(link)->out,
		  &(struct forgery){SHM_RECORD_PART, 25, {length, 0, INLINE(1)}});
}

static unsigned int
rx_mbufs_in_use(const struct test_link *link)
{
	return rte_mempool_in_use_count(link->node->rx_pool);
}

CASE(old_payload_never_passes_for_a_record)
{
	struct shm_ring *ring = aligned_alloc(SHM_PAGE, shm_ring_footprint(SHM_MIN_RING));
	struct shm_writer writer = shm_writer_make(ring, SHM_MIN_RING);
	struct shm_reader reader = shm_reader_make(ring, SHM_MIN_RING);
	uint64_t seed = 1;

	memset(ring, 0, shm_ring_footprint(SHM_MIN_RING));
	for (unsigned int i = 0; i < 10000; i++) {
		uint32_t length = test_random(&seed) % (writer.max_payload + 1);
		struct shm_record record = {0};

		assert_true(shm_writer_refresh(&writer) && shm_writer_has_room(&writer, length));
		/* Every line starts with the header that the next lap will expect there. */
		for (uint32_t at = SHM_LINE; at < shm_span(length); at += SHM_LINE) {
			uint64_t stamp = shm_stamp(writer.head + at + SHM_MIN_RING);

			memcpy(shm_writer_payload(&writer) - SHM_HEADER + at,
			       &(uint64_t){stamp << 32}, SHM_HEADER);
		}
		shm_writer_commit(&writer, SHM_RECORD_MESSAGE, length);
		assert_int_equal(shm_reader_peek(&reader, &record), SHM_RING_READY);
		assert_int_equal(record.length, length);
		shm_reader_consume(&reader, &record);
		shm_reader_publish(&reader);
		assert_false(shm_reader_has_record(&reader));
	}
	free(ring);
}

CASE(an_mbuf_is_taken_only_with_its_message)
{
	struct pair pair = connect_new_nodes(NULL);
	unsigned int idle = rx_mbufs_in_use(pair.b);

	assert_in_range(idle, 0, 1); /* the worker's reserve */
	pair.b->node->deaf = pair.b->node->hoarding = true;
	send_one(pair.a, 0);
	send_one(pair.a, 100);
	send_one(pair.a, 20 * RTE_MBUF_DEFAULT_DATAROOM);
	run_a_while();
	assert_int_equal(query(pair.a).tx_mbufs, 0);
	assert_int_equal(rx_mbufs_in_use(pair.b), idle);
	pair.b->node->deaf = false;
	await(pair.b->received == 3);
	assert_int_equal(rx_mbufs_in_use(pair.b), idle + 22);
}

CASE(a_bad_record_costs_only_its_connection)
{
	static const struct forgery messages[] = {
		{SHM_RECORD_MESSAGE, 0xffffff},
		{SHM_RECORD_PART, SHM_MAX_RECORD},
		{SHM_RECORD_PART, 0},
		{SHM_RECORD_PART, 8, {100}},
		{SHM_RECORD_PART, 24, {100, 0, INLINE(0)}},
		{SHM_RECORD_PART, 25, {0, 0, INLINE(1)}},
		{SHM_RECORD_PART, 25, {LONGEST + 1, 0, INLINE(1)}},
		{SHM_RECORD_PART, 25, {(UINT64_C(1) << 32) + 1, 0, INLINE(1)}},
		{SHM_RECORD_PART, 26, {1, 0, INLINE(2)}},
		{SHM_RECORD_BATCH, 0, {BATCH(2, 1)}},
		{SHM_RECORD_BATCH, 8, {BATCH(0, 1)}},
		{SHM_RECORD_BATCH, 1000, {BATCH(256, 1)}},
		{SHM_RECORD_BATCH, 16, {BATCH(2, 9)}},
		{SHM_RECORD_BATCH, 16, {BATCH(2, 1U << 31)}},
		{SHM_RECORD_BATCH, 9000, {BATCH(2, 4000)}}, /* longer than an mbuf */
		{SHM_RECORD_BATCH, 16, {BATCH(2, 0), 5}},
		{SHM_RECORD_READ, sizeof(struct rdmsg_target)},
		{0xff, 0},
	};
	static const struct forgery requests[] = {
		{SHM_RECORD_WRITE, 0xffffff},
		{SHM_RECORD_READ, sizeof(struct rdmsg_target) - 1},
		{SHM_RECORD_READ, sizeof(struct rdmsg_target)}, /* of nothing */
		{SHM_RECORD_WRITE, sizeof(struct rdmsg_target) + 1}, /* more than its target of 0 */
		{SHM_RECORD_DATA, sizeof(struct rdmsg_target)},
	};
	struct pair healthy = connect_new_nodes(NULL);

	for (unsigned int i = 0; i < RTE_DIM(messages) + RTE_DIM(requests); i++) {
		struct pair pair = redial(healthy);
		struct shm_path *p = shm_of(pair.a);

		shm_set_flags(p, SHM_HAS_REQUESTS, 0);
		if (i < RTE_DIM(messages))
			forge_one(&p->out, &messages[i]);
		else
			forge_one(&p->requester.requests, &requests[i - RTE_DIM(messages)]);
		await_closed(pair.b, RDMSG_REASON_PROTOCOL);
		carry(healthy, 100);
	}
}

CASE(nothing_may_cut_into_a_message_or_follow_a_finish)
{
	static const struct forgery intruders[] = {
		{SHM_RECORD_MESSAGE, 1},
		{SHM_RECORD_BATCH, 10, {BATCH(2, 1)}},
	};
	struct pair pair = connect_new_nodes(NULL);

	test_link_finish(pair.a);
	await(pair.b->finished.type != 0);
	forge_one(&shm_of(pair.a)->out, &intruders[0]);
	await_closed(pair.b, RDMSG_REASON_PROTOCOL);
	for (unsigned int i = 0; i <= RTE_DIM(intruders); i++) {
		pair = redial(pair);
		forge_part(pair.a, 100);
		if (i < RTE_DIM(intruders))
			forge_one(&shm_of(pair.a)->out, &intruders[i]);
		else
			test_link_finish(pair.a);
		await_closed(pair.b, RDMSG_REASON_PROTOCOL);
	}
}

/* They share an engine, and so its keys. */
static struct pair
connect_siblings(void)
{
	struct test_node *node = add_node();

	return connect_to(node, listen_on(add_node(.sibling = node)));
}

/* Starts an operation on the first 8 bytes, which the peer will not serve. */
static struct rdmsg_mem *
start_unserved(struct pair pair, int (*start)(struct test_link *, struct rdmsg_op),
	       uint8_t bytes[KIB])
{
	struct rdmsg_iov iov = {register_memory(pair.a->node, bytes, KIB), bytes, 8};
	struct rdmsg_key key =
		export_memory(iov.mem, bytes, KIB, RDMSG_EXPORT_READ | RDMSG_EXPORT_WRITE);

	pair.b->node->frozen = true;
	assert_int_equal(start(pair.a, (struct rdmsg_op){.iov_count = 1, &iov, &key}), 0);
	return iov.mem;
}

static void
expect_op_to_fail(struct pair pair, struct rdmsg_mem *mem)
{
	await_closed(pair.a, RDMSG_REASON_PROTOCOL);
	assert_int_equal(pair.a->ops_failed, 1);
	assert_int_equal(rdmsg_mem_deregister(mem), 0);
}

CASE(a_bad_response_changes_no_byte)
{
	static const struct forgery responses[] = {
		{SHM_RECORD_DATA, 9, {UINT64_MAX, UINT64_MAX}},
		{SHM_RECORD_DATA, 0, {UINT64_MAX}},
		{SHM_RECORD_DATA, 0xffffff, {UINT64_MAX}},
		{SHM_RECORD_MESSAGE, 4, {UINT64_MAX}},
	};
	static uint8_t bytes[KIB];

	for (unsigned int i = 0; i < RTE_DIM(responses); i++) {
		struct pair pair = connect_siblings();
		struct rdmsg_mem *mem = start_unserved(pair, test_link_read, bytes);

		forge_one(&shm_of(pair.b)->responder.responses, &responses[i]);
		expect_op_to_fail(pair, mem);
		assert_zeros(bytes, KIB);
	}
}

CASE(an_impossible_count_of_stored_bytes_fails_the_requester)
{
	static uint8_t bytes[KIB];

	for (int writes = 0; writes <= 1; writes++) {
		struct pair pair = connect_siblings();
		struct rdmsg_mem *mem =
			start_unserved(pair, writes ? test_link_write : test_link_read, bytes);

		shm_of(pair.b)->responder.requests.ring->tail = (uint64_t)(writes ? 9 : 8) << 32;
		expect_op_to_fail(pair, mem);
	}
}

CASE(an_impossible_tail_fails_the_sender)
{
	static const uint64_t tails[] = {UINT64_C(1) << 40, UINT64_C(1) << 30};

	for (unsigned int i = 0; i < RTE_DIM(tails); i++) {
		struct pair pair = connect_new_nodes("ring=4k");

		pair.b->node->frozen = true;
		shm_of(pair.b)->in.ring->tail = tails[i];
		send_one(pair.a, 8 * KIB);
		await_closed(pair.a, RDMSG_REASON_PROTOCOL);
	}
}

CASE(endless_tiny_records_take_bounded_turns)
{
	struct pair pair = connect_new_nodes(NULL);

	while (shm_writer_has_room(&shm_of(pair.a)->out, 25))
		forge_part(pair.a, LONGEST);
	test_node_step(pair.b->node);
	assert_in_range(shm_of(pair.b)->in.tail, SHM_LINE, shm_turn_bytes(shm_of(pair.b)));
}

CASE(a_half_received_message_gives_its_mbufs_back)
{
	struct pair healthy = connect_new_nodes(NULL);
	unsigned int idle = rx_mbufs_in_use(healthy.b);

	for (int by_sender = 0; by_sender <= 1; by_sender++) {
		struct pair pair = redial(healthy);

		forge_part(pair.a, LONGEST);
		await(rx_mbufs_in_use(pair.b) > idle);
		test_link_abort(by_sender ? pair.a : pair.b);
		await(pair.b->closed.type != 0);
		assert_int_equal(rx_mbufs_in_use(pair.b), idle);
		carry(healthy, LONGEST);
	}
}

/* The audit counts the pool. */
CASE(a_length_that_changes_while_it_waits_for_room_leaks_nothing)
{
	struct pair pair = connect_new_nodes(NULL);
	struct test_node *node = pair.b->node;
	struct shm_writer *out = &shm_of(pair.a)->out;

	hoard_pool(node, node->rx_pool, 0);
	forge_part(pair.a, 100);
	await(shm_of(pair.b)->base.starved);
	out->head = 0;
	forge_part(pair.a, LONGEST);
	await(list_is_linked(&shm_of(pair.b)->base.rx_wait.link));
	out->head = 0;
	forge_part(pair.a, 100);
	rte_pktmbuf_free(node->hoard[--node->hoard_count]);
	await(shm_of(pair.b)->in.tail != 0);
	test_node_release_hoard(node);
	run_a_while();
}

CASE(discarded_messages_are_counted)
{
	struct pair pair = connect_new_nodes(NULL);

	pair.b->node->deaf = true;
	send_one(pair.a, 40 * KIB);
	send_one(pair.a, 100);
	send_one(pair.a, 20 * KIB);
	queue_messages(pair.a, 20, 0, 50);
	run_a_while();
	test_link_abort(pair.b);
	assert_int_equal(counted(pair.b, "rx_discarded"), 23);
}

CASE(messages_taken_between_two_attempts_to_resume_are_not_sent_again)
{
	struct pair pair = connect_new_nodes("resume=on");
	struct path *dialler = &shm_of(pair.a)->base;

	test_link_pause(pair.a, true);
	send_one(pair.b, 100);
	run_a_while();
	shm_fail(dialler, RDMSG_REASON_TIMEOUT, 0);
	await(shm_of(pair.b)->base.state == PATH_JOINED);
	/* The listener has gone back to that message, and its answer is lost. */
	shutdown(shm_of(pair.b)->link->fd, SHUT_RDWR);
	test_link_pause(pair.a, false);
	await(pair.a->resumes == 1 || pair.b->closed.type != 0);
	assert_open(pair.b);
	carry((struct pair){pair.b, pair.a}, 100);
}
