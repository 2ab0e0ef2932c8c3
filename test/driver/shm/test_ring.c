/* SPDX-License-Identifier: BSD-3-Clause */
/* The ring's format, and what a peer achieves by writing nonsense into it. */
#include "cases.h"
#include "shm/lane.h"

static void
old_payload_never_passes_for_a_record(void **state __rte_unused)
{
	struct shm_ring *ring = (struct shm_ring *)client.memory;
	struct shm_writer writer = shm_writer_make(ring, SHM_MIN_RING);
	struct shm_reader reader = shm_reader_make(ring, SHM_MIN_RING);
	uint64_t seed = 1;

	for (unsigned int i = 0; i < 10000; i++) {
		uint32_t length = test_random(&seed) % (writer.max_payload + 1);
		struct shm_record record = {0};

		assert_int_equal(shm_writer_reserve(&writer, length), SHM_RING_READY);
		/* Every line starts with the header that the next lap will expect there. */
		for (uint32_t at = SHM_LINE; at < shm_span(length); at += SHM_LINE) {
			uint64_t header = (uint64_t)shm_stamp(writer.head + at + SHM_MIN_RING)
					  << 32;

			memcpy(shm_writer_payload(&writer) - SHM_HEADER + at, &header,
			       sizeof(header));
		}
		shm_writer_commit(&writer, SHM_RECORD_SEND, length);
		assert_int_equal(shm_reader_peek(&reader, &record), SHM_RING_READY);
		assert_int_equal(record.length, length);
		shm_reader_consume(&reader, &record);
		shm_reader_publish(&reader);
		assert_false(shm_reader_has_record(&reader));
	}
}

static void
forge(struct shm_writer *writer, unsigned int kind, uint32_t length)
{
	shm_writer_advance(writer, kind, length, writer->head + SHM_LINE);
}

static void
a_bad_request_costs_only_its_qp(void **state __rte_unused)
{
	static const struct {
		unsigned int kind;
		uint32_t length;
	} forgeries[] = {
		{SHM_RECORD_SEND, 0xffffff},
		{SHM_RECORD_SEND_PART, SHM_MAX_RECORD},
		{SHM_RECORD_READ, sizeof(struct rdmsg_target) - 1},
		{SHM_RECORD_WRITE, sizeof(struct rdmsg_target) + 1}, /* more than its target of 0 */
		{SHM_RECORD_DONE, 0},
		{0xff, 0},
	};
	struct link healthy = link_up();

	for (unsigned int i = 0; i < RTE_DIM(forgeries); i++) {
		struct link link = link_up();

		forge(&shm_qp_of(link.client->qp)->requests_out, forgeries[i].kind,
		      forgeries[i].length);
		assert_int_equal(await_event(&server, NULL, RDMSG_DEV_QP_FATAL).tag,
				 link.server->tag);
		assert_int_equal(end_state(link.server), RDMSG_QP_ERR);
		assert_carries(healthy.client, healthy.server);
	}
}

static void
a_bad_response_changes_no_byte(void **state __rte_unused)
{
	static const struct {
		unsigned int kind;
		uint32_t length;
	} forgeries[] = {
		{SHM_RECORD_DONE, 9},	     {SHM_RECORD_DONE, 7}, {SHM_RECORD_DATA, 9},
		{SHM_RECORD_DONE, 0xffffff}, {SHM_RECORD_SEND, 4},
	};
	struct rdmsg_mr *source =
		region_register(&server, server.memory, KIB, RDMSG_ACCESS_REMOTE_READ);
	struct rdmsg_sge sge = sge_at(&client, 0, 8);
	struct rdmsg_send_wr read = remote_wr(RDMSG_OP_READ, &sge, source, 0);

	for (unsigned int i = 0; i < RTE_DIM(forgeries); i++) {
		struct link link = link_up();
		struct shm_writer *responses = &shm_qp_of(link.server->qp)->responses_out;

		memset(shm_writer_payload(responses), 0xee, 16);
		forge(responses, forgeries[i].kind, forgeries[i].length);
		post(link.client, &read, 1);
		expect_failure(link.client, read.wr_id, RDMSG_WC_BAD_RESPONSE);
		assert_zeros(client.memory, KIB);
	}
}

static void
an_impossible_tail_fails_the_sender(void **state __rte_unused)
{
	struct link link = link_up();

	shm_qp_of(link.server->qp)->requests_in.ring->tail = UINT64_C(1) << 40;
	post_send(link.client, 1, 0, MIB, RDMSG_SEND_SIGNALLED);
	expect_failure(link.client, 1, RDMSG_WC_BAD_RESPONSE);
}

static void
endless_empty_records_take_bounded_turns(void **state __rte_unused)
{
	struct link link = link_up();
	struct shm_writer *writer = &shm_qp_of(link.client->qp)->requests_out;
	const struct shm_reader *reader = &shm_qp_of(link.server->qp)->requests_in;
	struct rdmsg_wc wc;

	post_receive(link.server, 0, KIB);
	while (shm_writer_reserve(writer, 0) == SHM_RING_READY)
		shm_writer_commit(writer, SHM_RECORD_SEND_PART, 0);
	while (reader->tail == 0) {
		server.lane->now_ns += RDMSG_MILLISECOND;
		assert_int_equal(server.queues->poll_recv(server.lane, &wc, 1), 0);
	}
	assert_int_equal(reader->tail, SHM_TURN_BYTES);
}

static void
a_half_received_message_gives_its_buffer_back(void **state __rte_unused)
{
	struct link healthy = link_up();
	struct link link = link_up();
	const struct shm_qp *qp = shm_qp_of(link.server->qp);
	uint64_t deadline = deadline_start();

	post_receive(link.server, 0, KIB);
	forge(&shm_qp_of(link.client->qp)->requests_out, SHM_RECORD_SEND_PART, 8);
	while (!qp->has_buffer)
		run_once(deadline, "the first part");
	end_destroy_qp(link.server);
	post_send(healthy.client, 1, 0, 100, 0);
	expect_message(healthy.server, 100);
}

int
run_ring_cases(void)
{
	const struct CMUnitTest cases[] = {
		CASE(old_payload_never_passes_for_a_record),
		CASE(a_bad_request_costs_only_its_qp),
		CASE(a_bad_response_changes_no_byte),
		CASE(an_impossible_tail_fails_the_sender),
		CASE(endless_empty_records_take_bounded_turns),
		CASE(a_half_received_message_gives_its_buffer_back),
	};

	return cmocka_run_group_tests(cases, NULL, NULL);
}
