/* SPDX-License-Identifier: BSD-3-Clause */
/* Hands the responder old, repeated, early, wrong and foreign requests, and checks its answers. */
#include "fixture.h"

#define BUFFER (4 * MTU)

static void
post_buffers(unsigned int count)
{
	for (unsigned int i = 0, posted; i < count; i++) {
		struct rdmsg_recv_wr wr = {i, {(uintptr_t)&bench.memory[i * BUFFER], BUFFER}};

		assert_int_equal(bench.queues.post_recv(bench.lane, NULL, &wr, 1, &posted), 0);
	}
}

static struct roce_packet *
aim(struct roce_packet *packet, uint32_t offset, uint32_t length)
{
	packet->remote_addr = bench.mr->remote_addr + offset;
	packet->rkey = bench.mr->rkey;
	packet->dma_length = length;
	return packet;
}

static struct roce_packet *
hand_in_read(int psn, uint32_t offset, uint32_t length)
{
	return aim(hand_in(ROCE_READ_REQUEST, psn, 0), offset, length);
}

CASE(one_ack_covers_a_burst_and_waits_for_the_next_poll)
{
	post_buffers(3);
	hand_in(ROCE_SEND_ONLY, 0, 10);
	hand_in(ROCE_SEND_FIRST, 1, MTU);
	hand_in(ROCE_SEND_LAST, 2, 5);
	hand_in(ROCE_SEND_ONLY, 3, 0);
	poll_once();
	assert_int_equal(bench.received_count, 3);
	assert_int_equal(bench.received[1].byte_len, MTU + 5);
	assert_memory_equal(bench.memory + BUFFER, bench.pattern + MTU, MTU + 5);
	expect_silence();
	poll_once();
	assert_int_equal(expect(ROCE_ACKNOWLEDGE, 3)->msn, 3);
	expect_silence();
}

CASE(a_qp_that_closes_sends_the_ack_that_it_owes)
{
	post_buffers(1);
	hand_in(ROCE_SEND_ONLY, 0, 10);
	poll_once();
	bench.queues.qp_destroy(bench.qp);
	expect_reply(0, ACK);
}

CASE(a_duplicate_is_acknowledged_and_not_carried_out)
{
	post_buffers(2);
	hand_in(ROCE_SEND_ONLY, 0, 10);
	aim(hand_in(ROCE_WRITE_ONLY, 1, 1), 9000, 1);
	run();
	expect_reply(1, ACK);
	bench.memory[9000] = 0;
	hand_in(ROCE_SEND_ONLY, 0, 10);
	aim(hand_in(ROCE_WRITE_ONLY, 1, 1), 9000, 1);
	hand_in(ROCE_SEND_ONLY, -100000, 10);
	run();
	expect_reply(1, ACK);
	assert_int_equal(bench.received_count, 1);
	assert_int_equal(bench.memory[9000], 0);
	assert_int_equal(counter(DUPLICATES), 3);
}

CASE(a_gap_gets_one_nak_for_each_attempt)
{
	post_buffers(4);
	for (int attempt = 0; attempt < 2; attempt++) {
		hand_in(ROCE_SEND_ONLY, 1, 10);
		run();
		expect_reply(0, ROCE_SYNDROME_NAK_SEQUENCE);
		hand_in(ROCE_SEND_ONLY, 2, 10);
		run();
		expect_silence();
	}
	assert_int_equal(bench.received_count, 0);
	hand_in(ROCE_SEND_ONLY, 0, 10);
	hand_in(ROCE_SEND_ONLY, 3, 10);
	run();
	expect_reply(1, ROCE_SYNDROME_NAK_SEQUENCE);
}

CASE(a_gap_within_a_message_acknowledges_its_start)
{
	post_buffers(1);
	hand_in(ROCE_SEND_FIRST, 0, MTU);
	hand_in(ROCE_SEND_LAST, 2, 10);
	run();
	assert_int_equal(expect(ROCE_ACKNOWLEDGE, 0)->syndrome, ACK);
	expect_reply(1, ROCE_SYNDROME_NAK_SEQUENCE);
}

CASE(a_send_with_no_buffer_gets_an_rnr_nak)
{
	hand_in(ROCE_SEND_ONLY, 0, 10);
	hand_in(ROCE_SEND_ONLY, 1, 10);
	run();
	expect_reply(0, ROCE_SYNDROME_RNR | 12);
	post_buffers(1);
	hand_in(ROCE_SEND_ONLY, 0, 10);
	run();
	expect_reply(0, ACK);
}

/* As the wire reports a run. Only the last asks for an acknowledgement. */
static struct roce_packet *
hand_in_twins(int psn, unsigned int count, uint32_t length)
{
	struct roce_packet *first = hand_in(ROCE_SEND_ONLY, psn, length);

	first->twins = count - 1;
	for (unsigned int i = 1; i < count; i++)
		hand_in(ROCE_SEND_ONLY, psn + (int)i, length)[-1].ack_request = false;
	return first;
}

CASE(twins_each_get_a_buffer_and_share_an_ack)
{
	post_buffers(4);
	hand_in_twins(0, 4, 10);
	run();
	assert_int_equal(bench.received_count, 4);
	for (size_t i = 0; i < 4; i++) {
		assert_int_equal(bench.received[i].wr_id, 3 - i);
		assert_int_equal(bench.received[i].byte_len, 10);
		assert_memory_equal(&bench.memory[(3 - i) * BUFFER], &bench.pattern[i * MTU], 10);
	}
	assert_int_equal(expect(ROCE_ACKNOWLEDGE, 3)->msn, 4);
	expect_silence();
}

CASE(twins_stop_at_a_gap_and_at_the_last_buffer)
{
	post_buffers(4);
	hand_in_twins(0, 3, 10)[2].psn++;
	run();
	expect_reply(2, ROCE_SYNDROME_NAK_SEQUENCE);
	assert_int_equal(bench.received_count, 2);
	hand_in_twins(2, 3, 10);
	run();
	expect_reply(4, ROCE_SYNDROME_RNR | 12);
	assert_int_equal(bench.received_count, 4);
}

CASE(twins_stop_at_a_short_buffer)
{
	const struct rdmsg_recv_wr wr = {9, {(uintptr_t)&bench.memory[9000], 9}};
	unsigned int posted;

	assert_int_equal(bench.queues.post_recv(bench.lane, NULL, &wr, 1, &posted), 0);
	post_buffers(1);
	hand_in_twins(0, 2, 10);
	run();
	expect_reply(1, ROCE_SYNDROME_NAK_INVALID);
	assert_int_equal(bench.received[1].status, RDMSG_WC_LOCAL_LENGTH);
	assert_int_equal(bench.memory[9000], 0);
	/* Nor does the QP take any once it has failed. */
	post_buffers(2);
	hand_in_twins(1, 2, 10);
	run();
	assert_int_equal(bench.received_count, 2);
}

CASE(twins_may_not_exceed_the_mtu)
{
	post_buffers(2);
	hand_in_twins(0, 2, MTU + 1);
	run();
	assert_int_equal(expect(ROCE_ACKNOWLEDGE, 0)->syndrome, ROCE_SYNDROME_NAK_INVALID);
	assert_int_equal(bench.received_count, 0);
}

CASE(twins_may_not_interrupt_a_message)
{
	post_buffers(3);
	hand_in(ROCE_SEND_FIRST, 0, MTU);
	hand_in_twins(1, 2, 10);
	run();
	assert_int_equal(expect(ROCE_ACKNOWLEDGE, 1)->syndrome, ROCE_SYNDROME_NAK_INVALID);
}

CASE(foreign_packets_are_counted_and_not_answered)
{
	post_buffers(3);
	hand_in(ROCE_SEND_ONLY, 0, 10)->source_ip = PEER_IP ^ RTE_BE32(1);
	hand_in(ROCE_SEND_ONLY, 0, 10)->dest_qp ^= 1;
	/* This number shares the QP's place in the lane's table. */
	hand_in(ROCE_SEND_ONLY, 0, 10)->dest_qp ^= 1 << 12;
	run();
	expect_silence();
	assert_int_equal(bench.received_count, 0);
	assert_int_equal(counter(DROP_WRONG_PEER), 1);
	assert_int_equal(counter(DROP_NO_QP), 2);
}

CASE(invalid_requests_end_the_connection)
{
	static const struct {
		bool within_send;
		uint8_t opcode;
		uint32_t length, dma_length;
	} wrong[] = {
		{false, ROCE_FETCH_ADD},
		{false, ROCE_SEND_ONLY_IMMEDIATE, 1},
		{false, ROCE_SEND_MIDDLE, MTU},
		{false, ROCE_WRITE_LAST},
		{false, ROCE_SEND_FIRST, MTU - 1},
		{false, ROCE_SEND_ONLY, MTU + 1},
		{false, ROCE_WRITE_ONLY, 2, 1},
		{false, ROCE_WRITE_ONLY, 1, 2},
		{false, ROCE_WRITE_FIRST, MTU, MTU - 1},
		{false, ROCE_READ_REQUEST, 0, UINT32_MAX},
		{true, ROCE_SEND_ONLY, 1},
		{true, ROCE_WRITE_LAST},
		{true, ROCE_READ_REQUEST, 0, 1},
	};

	post_buffers(4);
	for (unsigned int i = 0; i < RTE_DIM(wrong); i++) {
		int psn = wrong[i].within_send;

		bench.qp = connected_qp();
		if (wrong[i].within_send)
			hand_in(ROCE_SEND_FIRST, 0, MTU);
		/* The second time is for a peer that missed the NAK. */
		for (int attempt = 0; attempt < 2; attempt++) {
			aim(hand_in(wrong[i].opcode, psn, wrong[i].length), 9000,
			    wrong[i].dma_length);
			run();
			expect_reply(psn, ROCE_SYNDROME_NAK_INVALID);
		}
		assert_int_equal(qp_state(), RDMSG_QP_ERR);
		assert_int_equal(bench.memory[9000], 0);
	}
	assert_int_equal(bench.received_count, 3);
	assert_int_equal(bench.received[2].status, RDMSG_WC_FLUSH);
}

CASE(a_repeated_read_is_carried_out_again)
{
	hand_in_read(0, 0, 2 * MTU + 1);
	run();
	expect(ROCE_READ_RESPONSE_FIRST, 0);
	expect(ROCE_READ_RESPONSE_MIDDLE, 1);
	assert_int_equal(expect(ROCE_READ_RESPONSE_LAST, 2)->length, 1);
	bench.memory[MTU] = 42;
	hand_in_read(1, MTU, MTU + 1);
	hand_in_read(1, MTU, MTU + 1);
	run();
	assert_int_equal(expect(ROCE_READ_RESPONSE_FIRST, 1)->payload[0], 42);
	expect(ROCE_READ_RESPONSE_LAST, 2);
	/* This one would take PSNs that no request has had. */
	hand_in_read(1, 0, 3 * MTU);
	run();
	expect_silence();
}

CASE(a_stray_read_of_a_revoked_range_ends_nothing)
{
	hand_in_read(0, 0, 1);
	run();
	expect(ROCE_READ_RESPONSE_ONLY, 0);
	hand_in_read(0, 0, 1);
	bench.ops.mr_deregister(&bench.dev.base, bench.mr);
	run();
	expect_reply(0, ROCE_SYNDROME_NAK_ACCESS);
	assert_int_equal(qp_state(), RDMSG_QP_RTS);
}

CASE(a_long_read_takes_turns_until_its_key_dies)
{
	post_buffers(1);
	hand_in_read(0, 0, 100 * MTU);
	hand_in(ROCE_SEND_ONLY, 100, 1);
	run();
	assert_int_equal(drain(), ROCE_TURN_PACKETS);
	bench.ops.mr_deregister(&bench.dev.base, bench.mr);
	run();
	expect_reply(ROCE_TURN_PACKETS, ROCE_SYNDROME_NAK_ACCESS);
}

CASE(a_refusal_follows_the_responses_before_it)
{
	bench.wire_is_full = true;
	hand_in_read(0, 0, 1);
	hand_in_read(1, MEMORY_SIZE, 1);
	aim(hand_in(ROCE_WRITE_ONLY, 2, 1), 0, 1);
	run();
	bench.wire_is_full = false;
	run();
	expect(ROCE_READ_RESPONSE_ONLY, 0);
	expect_reply(1, ROCE_SYNDROME_NAK_ACCESS);
	assert_int_equal(bench.memory[0], 0);
	assert_int_equal(qp_state(), RDMSG_QP_ERR);
}

CASE(too_many_reads_are_dropped)
{
	for (int psn = 0; psn <= ROCE_MAX_READS; psn++)
		hand_in_read(psn, 0, 1);
	run();
	assert_int_equal(drain(), ROCE_MAX_READS);
	assert_int_equal(counter(DROP_READ), 1);
}

CASE(marks_bring_cnps_at_a_limited_rate)
{
	for (int psn = 0; psn < 4; psn += 2) {
		hand_in(ROCE_WRITE_ONLY, psn, 0)->congested = true;
		hand_in(ROCE_WRITE_ONLY, psn + 1, 0)->congested = true;
		run_after(RDMSG_MILLISECOND);
		expect(ROCE_CNP, 0);
		expect_reply(psn + 1, ACK);
	}
}
