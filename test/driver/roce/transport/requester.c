/* SPDX-License-Identifier: BSD-3-Clause */
/* Answers the requester late, twice, wrongly or never, and checks what it sends and completes. */
#include "fixture.h"

#define REMOTE UINT64_C(0x100000)

static void
post(enum rdmsg_opcode opcode, uint32_t length, unsigned int flags)
{
	struct rdmsg_sge sge = {(uintptr_t)(opcode == RDMSG_OP_READ ? bench.memory : bench.pattern),
				length};
	struct rdmsg_send_wr wr = {
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = opcode,
		.flags = flags | RDMSG_SEND_SIGNALLED,
		.remote_addr = REMOTE,
	};
	unsigned int posted;

	assert_int_equal(bench.queues.post_send(bench.qp, &wr, 1, &posted), 0);
	run();
}

static void
use_a_fixed_window(unsigned int packets)
{
	bench.options.congestion = false;
	bench.options.max_unacked = packets;
	bench.qp = connected_qp();
}

static void
expect_completion(enum rdmsg_wc_status status)
{
	struct rdmsg_wc wc;

	assert_int_equal(bench.queues.poll_send(bench.lane, &wc, 1), 1);
	assert_int_equal(wc.status, status);
}

static void
expect_no_completion(void)
{
	struct rdmsg_wc wc;

	assert_int_equal(bench.queues.poll_send(bench.lane, &wc, 1), 0);
}

static void
expect_read(int psn, uint32_t offset, uint32_t length)
{
	const struct roce_packet *packet = expect(ROCE_READ_REQUEST, psn);

	assert_int_equal(packet->remote_addr, REMOTE + offset);
	assert_int_equal(packet->dma_length, length);
}

/* Lets time pass until a packet is sent again, and says how long that took. */
static uint64_t
await_retry(uint64_t step_ns)
{
	uint64_t start_ns = bench.lane->now_ns, before = counter(RETRANSMITS);

	while (counter(RETRANSMITS) == before && qp_state() == RDMSG_QP_RTS) {
		assert_true(bench.lane->now_ns - start_ns < 2 * RDMSG_SECOND);
		run_after(step_ns);
	}
	return bench.lane->now_ns - start_ns;
}

CASE(only_an_ack_of_what_is_outstanding_counts)
{
	post(RDMSG_OP_WRITE, 2 * MTU + 1, 0);
	assert_int_equal(expect(ROCE_WRITE_FIRST, 0)->dma_length, 2 * MTU + 1);
	assert_memory_equal(expect(ROCE_WRITE_MIDDLE, 1)->payload, bench.pattern + MTU, MTU);
	assert_true(expect(ROCE_WRITE_LAST, 2)->ack_request);
	hand_in_reply(-1, ACK);
	hand_in_reply(3, ACK);
	hand_in_reply(2, ACK)->source_ip = 0;
	hand_in_reply(1, ACK);
	hand_in_reply(0, ROCE_SYNDROME_NAK_ACCESS);
	run();
	expect_no_completion();
	assert_int_equal(counter(STALE_RESPONSES), 3);
	hand_in_reply(2, 5);
	run();
	expect_completion(RDMSG_WC_SUCCESS);
	run_after(60 * RDMSG_SECOND);
	expect_silence();
}

CASE(the_packet_that_fills_the_window_asks_for_an_ack)
{
	use_a_fixed_window(2);
	post(RDMSG_OP_SEND, 5 * MTU, 0);
	assert_false(expect(ROCE_SEND_FIRST, 0)->ack_request);
	assert_true(expect(ROCE_SEND_MIDDLE, 1)->ack_request);
	expect_silence();
}

CASE(a_nak_acknowledges_and_goes_back)
{
	post(RDMSG_OP_SEND, 1, 0);
	post(RDMSG_OP_SEND, 3 * MTU, 0);
	drain();
	hand_in_reply(2, ROCE_SYNDROME_NAK_SEQUENCE);
	run();
	expect_completion(RDMSG_WC_SUCCESS);
	expect_no_completion();
	assert_memory_equal(expect(ROCE_SEND_MIDDLE, 2)->payload, bench.pattern + MTU, MTU);
	expect(ROCE_SEND_LAST, 3);
	expect_silence();
}

CASE(an_rnr_nak_is_obeyed_for_ever)
{
	static const uint32_t microseconds[] = {
		[0] = 655360, [1] = 10, [3] = 30, [12] = 640, [31] = 491520};

	post(RDMSG_OP_SEND, 2 * MTU, 0);
	drain();
	for (unsigned int i = 0; i < 50 * RTE_DIM(microseconds); i++) {
		unsigned int code = i % RTE_DIM(microseconds);

		if (microseconds[code] == 0)
			continue;
		hand_in_reply(0, ROCE_SYNDROME_RNR | code);
		run();
		run_after(microseconds[code] * RDMSG_MICROSECOND - 1);
		expect_silence();
		run_after(1);
		assert_true(expect(ROCE_SEND_FIRST, 0)->ack_request);
		expect_silence();
	}
}

CASE(silence_is_retried_ever_more_slowly_and_then_fails)
{
	uint64_t start_ns = bench.lane->now_ns;

	post(RDMSG_OP_SEND, 2 * MTU, 0);
	post(RDMSG_OP_SEND, 1, 0);
	for (drain(); await_retry(RDMSG_MILLISECOND), qp_state() == RDMSG_QP_RTS; expect_silence())
		expect(ROCE_SEND_FIRST, 0);
	assert_in_range(bench.lane->now_ns - start_ns, 30 * RDMSG_SECOND, 32 * RDMSG_SECOND);
	assert_in_range(counter(RETRANSMITS), 20, 200);
	expect_completion(RDMSG_WC_RETRY_EXCEEDED);
	expect_completion(RDMSG_WC_FLUSH);
}

CASE(a_burst_is_posted_whole_or_not_at_all)
{
	const uint32_t prefix_size = sizeof(rdmsg_prefix), longest = ROCE_MAX_INLINE - prefix_size;
	const uintptr_t bytes = (uintptr_t)bench.pattern;
	struct rdmsg_sge sges[2 * 65] = {
		{0}, {bytes, longest}, {bytes, prefix_size}, {bytes + prefix_size, UINT32_MAX}};
	struct rdmsg_send_burst burst = {{1, 2, 3, 4}, 7, sges, 65, true};
	const rdmsg_prefix sent_prefix = {1, rte_cpu_to_le_32(longest), 3, 4};
	const struct roce_packet *packet;
	struct rdmsg_wc wcs[2];

	assert_int_equal(bench.queues.post_burst(bench.qp, &burst), -ENOMEM);
	burst.count = 2;
	assert_int_equal(bench.queues.post_burst(bench.qp, &burst), -EINVAL);
	run();
	expect_silence();

	sges[3].length = longest + 1;
	assert_int_equal(bench.queues.post_burst(bench.qp, &burst), 0);
	packet = expect(ROCE_SEND_ONLY, 0);
	assert_int_equal(packet->length, ROCE_MAX_INLINE);
	assert_memory_equal(packet->payload, &sent_prefix, prefix_size);
	assert_memory_equal(packet->payload + prefix_size, bench.pattern, longest);
	assert_memory_equal(expect(ROCE_SEND_FIRST, 1)->payload, bench.pattern, MTU);
	assert_int_equal(expect(ROCE_SEND_LAST, 2)->length, 1);
	hand_in_reply(2, ACK);
	run();
	assert_int_equal(bench.queues.poll_send(bench.lane, wcs, RTE_DIM(wcs)), 1);
	assert_int_equal(wcs[0].wr_id, 8);
}

CASE(the_timer_follows_the_round_trip)
{
	for (uint64_t trip_ns = RDMSG_MILLISECOND / 4; trip_ns < RDMSG_SECOND / 4; trip_ns *= 16) {
		uint64_t retransmits = 0;

		bench.qp = connected_qp();
		for (int psn = 0; psn < 40; psn++) {
			if (psn == 20)
				retransmits = counter(RETRANSMITS);
			post(RDMSG_OP_SEND, 1, 0);
			for (int i = 0; i < 10; i++)
				run_after(trip_ns / 10);
			hand_in_reply(psn, ACK);
			run();
			drain();
		}
		assert_int_equal(counter(RETRANSMITS), retransmits);
		post(RDMSG_OP_SEND, 1, 0);
		run_after(trip_ns);
		assert_in_range(await_retry(trip_ns / 10), 0, 5 * trip_ns);
		bench.queues.qp_destroy(bench.qp);
	}
}

CASE(a_peer_that_was_only_slow_costs_one_packet)
{
	unsigned int window;

	post(RDMSG_OP_SEND, 100 * MTU, 0);
	window = drain();
	await_retry(RDMSG_MILLISECOND);
	drain();
	hand_in_reply(1, ACK);
	run();
	expect(ROCE_SEND_MIDDLE, (int)window);
	assert_int_equal(counter(RETRANSMITS), 1);
}

CASE(the_window_grows_and_backs_off)
{
	int first, second, after_cnp;

	post(RDMSG_OP_SEND, MEMORY_SIZE, 0);
	first = (int)drain();
	hand_in_reply(first - 1, ACK);
	run();
	second = (int)drain();
	assert_true(second > first);
	hand_in(ROCE_CNP, 0, 0);
	hand_in_reply(first + second - 1, ACK);
	run();
	after_cnp = (int)drain();
	assert_in_range(after_cnp, 2, second - 1);
	hand_in_reply(first + second, ROCE_SYNDROME_NAK_SEQUENCE);
	run();
	assert_in_range(drain(), 1, after_cnp - 1);
}

CASE(a_long_read_is_asked_for_in_parts)
{
	use_a_fixed_window(4);
	post(RDMSG_OP_READ, 4 * MTU + 9, 0);
	expect_read(0, 4 * MTU + 8, 1);
	expect_read(1, 0, 2 * MTU);
	expect_silence();
	hand_in(ROCE_READ_RESPONSE_ONLY, 0, 1);
	hand_in(ROCE_READ_RESPONSE_FIRST, 1, MTU);
	hand_in(ROCE_READ_RESPONSE_LAST, 2, MTU);
	run();
	expect_read(3, 2 * MTU, 2 * MTU);
	expect_read(5, 4 * MTU, 9);
	hand_in(ROCE_READ_RESPONSE_FIRST, 3, MTU);
	hand_in(ROCE_READ_RESPONSE_ONLY, 5, 9);
	run();
	/* A repeat keeps to the bounds of the first request. */
	expect_read(4, 3 * MTU, MTU);
	expect_read(5, 4 * MTU, 9);
	hand_in(ROCE_READ_RESPONSE_ONLY, 4, MTU);
	hand_in(ROCE_READ_RESPONSE_ONLY, 5, 9);
	run();
	expect_completion(RDMSG_WC_SUCCESS);
	assert_memory_equal(bench.memory, bench.pattern + MTU, 4 * MTU + 9);
}

CASE(an_ack_beyond_a_read_shows_its_response_lost)
{
	post(RDMSG_OP_READ, 5, 0);
	post(RDMSG_OP_SEND, 1, 0);
	post(RDMSG_OP_SEND, 1, RDMSG_SEND_FENCE);
	assert_int_equal(drain(), 2);
	hand_in_reply(1, ACK);
	run();
	expect_no_completion();
	expect_read(0, 0, 5);
	expect(ROCE_SEND_ONLY, 1);
	hand_in_reply(1, ACK);
	run();
	expect_silence();
	hand_in(ROCE_READ_RESPONSE_ONLY, 0, 5);
	run();
	expect_completion(RDMSG_WC_SUCCESS);
	expect(ROCE_SEND_ONLY, 2);
}

CASE(reads_keep_to_the_peers_limit)
{
	for (int i = 0; i < 6; i++)
		post(RDMSG_OP_READ, 1, 0);
	assert_int_equal(drain(), 4);
}

CASE(wrong_answers_fail_the_qp_and_write_nothing)
{
	static const struct {
		uint8_t request, answer, syndrome;
		uint32_t length;
		enum rdmsg_wc_status status;
	} wrong[] = {
		{RDMSG_OP_READ, ROCE_READ_RESPONSE_ONLY, ACK, 6, RDMSG_WC_BAD_RESPONSE},
		{RDMSG_OP_READ, ROCE_READ_RESPONSE_ONLY, ACK, 4, RDMSG_WC_BAD_RESPONSE},
		{RDMSG_OP_SEND, ROCE_READ_RESPONSE_ONLY, ACK, 5, RDMSG_WC_BAD_RESPONSE},
		{RDMSG_OP_SEND, ROCE_ATOMIC_ACKNOWLEDGE, ACK, 0, RDMSG_WC_BAD_RESPONSE},
		{RDMSG_OP_SEND, ROCE_ACKNOWLEDGE, 0x40, 0, RDMSG_WC_BAD_RESPONSE},
		{RDMSG_OP_SEND, ROCE_ACKNOWLEDGE, ROCE_SYNDROME_NAK_INVALID, 0,
		 RDMSG_WC_REMOTE_INVALID},
		{RDMSG_OP_READ, ROCE_ACKNOWLEDGE, ROCE_SYNDROME_NAK_ACCESS, 0,
		 RDMSG_WC_REMOTE_ACCESS},
	};

	for (unsigned int i = 0; i < RTE_DIM(wrong); i++) {
		bench.qp = connected_qp();
		post(wrong[i].request, 5, 0);
		hand_in(wrong[i].answer, 0, wrong[i].length)->syndrome = wrong[i].syndrome;
		run();
		expect_completion(wrong[i].status);
		assert_int_equal(qp_state(), RDMSG_QP_ERR);
		assert_int_equal(bench.memory[0], 0);
	}
}

CASE(qps_take_turns_and_a_poll_is_bounded)
{
	struct rdmsg_qp *qps[6];

	bench.wire_is_full = true;
	for (unsigned int i = 0; i < RTE_DIM(qps); i++) {
		use_a_fixed_window(256);
		qps[i] = bench.qp;
		post(RDMSG_OP_SEND, MEMORY_SIZE, 0);
	}
	bench.wire_is_full = false;
	for (unsigned int i = 0; i < RTE_DIM(qps); i += 2) {
		poll_once();
		assert_int_equal(expect(ROCE_SEND_FIRST, 0)->dest_qp, qps[i]->endpoint.qp_num);
		assert_int_equal(drain(), 2 * ROCE_TURN_PACKETS - 1);
	}
}

CASE(each_qp_has_a_timer_of_its_own)
{
	/* All are shorter than the first timeout. */
	static const uint8_t codes[] = {12, 6, 9, 4, 11, 5, 8, 10, 7};
	uint32_t by_code[ROCE_SYNDROME_VALUE_MASK] = {0};
	struct rdmsg_qp *doomed = NULL;

	for (unsigned int i = 0; i < RTE_DIM(codes); i++) {
		bench.qp = connected_qp();
		by_code[codes[i]] = bench.qp->endpoint.qp_num;
		doomed = codes[i] == 8 ? bench.qp : doomed;
		post(RDMSG_OP_SEND, 1, 0);
		hand_in_reply(0, ROCE_SYNDROME_RNR | codes[i]);
		run();
	}
	bench.queues.qp_destroy(doomed);
	drain();
	run_after(RDMSG_SECOND);
	for (unsigned int code = 4; code <= 12; code++)
		if (code != 8)
			assert_int_equal(expect(ROCE_SEND_ONLY, 0)->dest_qp, by_code[code]);
}
