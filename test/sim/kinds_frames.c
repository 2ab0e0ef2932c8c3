/* SPDX-License-Identifier: BSD-3-Clause */
/* A raw peer breaks each rule of the wire format in turn. */
#include "sim/frames.h"

#define LARGE ((CREDITS + 1) * FRAGMENT) /* needs a grant */

static const uint8_t zeros[FRAGMENT + 1];

static void
send_frame(enum wire_type type, uint32_t length, uint32_t size)
{
	send_payload(raw_header(raw, type, length), zeros, size);
}

/* Its first message claims this length, and the others none. */
static void
send_batch(uint8_t count, uint16_t first_length, uint32_t size)
{
	rte_le16_t payload[FRAGMENT / 2] = {rte_cpu_to_le_16(first_length)};
	struct wire_header header = raw_header(raw, WIRE_BATCH, 0);

	header.count = count;
	send_payload(header, payload, size);
}

static void
tell_flag(enum wire_flag flag)
{
	told.header.count |= flag;
	tell();
}

static void
begin_message(void)
{
	send_frame(WIRE_MESSAGE, 2 * FRAGMENT, FRAGMENT);
}

/* The victim is paused, so that it renews no credit and gives no grant unless the case wants it. */
static void
expect_complaint(void (*offend)(void), uint32_t max_message, const char *complaint)
{
	struct rdmsg_conn_info info;

	connect_raw(max_message);
	world_allow("protocol_errors");
	info = query(victim);
	test_link_pause(victim, true);
	offend();
	await(counted("protocol_errors") > 0 || counted("timeouts") > 0);
	assert_contains(world_log_line(complaint), info.peer_address);
	/* Good messages that came first would hold the event back. */
	if (victim->closed.type == 0)
		test_link_abort(victim);
	await_closed(victim, RDMSG_REASON_PROTOCOL);
	await(raw->ended);
	assert_int_equal(counted("protocol_errors"), 1);
	assert_int_equal(subject->worker->ctx.rx.claimed, 0);
	stage_close();
}

/* Declares a case, whose body makes the raw peer send what must draw this complaint. */
#define OFFENCE_WITH_LIMIT(name, max_message, complaint) \
	static void offend_##name(void); \
	CASE(name) \
	{ \
		expect_complaint(offend_##name, max_message, complaint); \
	} \
	static void offend_##name(void)

#define OFFENCE(name, complaint) OFFENCE_WITH_LIMIT(name, LIMIT, complaint)

/* The same for an offence of one step, as a row of a table. */
#define OFFENCE_CALL(name, complaint, call) \
	OFFENCE(name, complaint) \
	{ \
		call; \
	}

/* Any frame */

OFFENCE_CALL(frame_empty, "without a header", raw_send(raw, &told, 0))
OFFENCE_CALL(frame_with_a_short_header, "without a header",
	     raw_send(raw, &told, sizeof(told.header) - 1))
OFFENCE_CALL(frame_longer_than_agreed, "longer than was agreed",
	     send_frame(WIRE_MESSAGE, FRAGMENT + 1, FRAGMENT + 1))
OFFENCE_CALL(frame_of_type_zero, "unknown type", send_frame(0, 0, 0))
OFFENCE_CALL(frame_of_an_unknown_type, "unknown type", send_frame(WIRE_FAREWELL + 1, 0, 0))
OFFENCE_CALL(frame_farewell_without_resume, "cannot be resumed", send_frame(WIRE_FAREWELL, 0, 0))
OFFENCE_CALL(frame_gives_too_many_credits, "impossible number of credits",
	     tell_more(&told.header.limit, UINT16_MAX))
OFFENCE_CALL(frame_takes_credits_back, "impossible number of credits",
	     tell_more(&told.header.limit, -1))
OFFENCE_CALL(frame_acknowledges_what_was_not_sent, "messages that were not sent",
	     tell_more(&told.header.taken, 1))
OFFENCE_CALL(frame_takes_an_acknowledgement_back, "messages that were not sent",
	     tell_more(&told.header.taken, -1))

/* Messages and their fragments */

OFFENCE_CALL(frame_message_beyond_the_limit, "beyond the agreed limit",
	     send_frame(WIRE_MESSAGE, LIMIT + 1, FRAGMENT))
OFFENCE_CALL(frame_message_of_4_gib, "beyond the agreed limit",
	     send_frame(WIRE_MESSAGE, UINT32_MAX, FRAGMENT))
OFFENCE_CALL(frame_message_shorter_than_it_says, "wrong length",
	     send_frame(WIRE_MESSAGE, FRAGMENT, FRAGMENT - 1))
OFFENCE_CALL(frame_message_longer_than_it_says, "wrong length", send_frame(WIRE_MESSAGE, 0, 1))
OFFENCE_CALL(frame_large_message_without_its_credits, "large message without its credits",
	     send_frame(WIRE_MESSAGE, (CREDITS * FRAGMENT) + 1, FRAGMENT))
OFFENCE_CALL(frame_first_fragment_is_short, "fits no message",
	     send_frame(WIRE_MESSAGE, 2 * FRAGMENT, FRAGMENT - 1))
OFFENCE_CALL(frame_fragment_of_no_message, "fits no message", send_frame(WIRE_FRAGMENT, 0, 0))

OFFENCE(frame_message_within_a_message, "a message out of turn")
{
	begin_message();
	send_frame(WIRE_MESSAGE, 1, 1);
}

OFFENCE(frame_message_while_asking, "a message out of turn")
{
	ask(LARGE);
	send_frame(WIRE_MESSAGE, 1, 1);
}

OFFENCE(frame_message_while_holding_a_grant, "a message out of turn")
{
	get_grant(LARGE);
	send_frame(WIRE_MESSAGE, 1, 1);
}

OFFENCE(frame_message_after_finish, "a message out of turn")
{
	tell_flag(WIRE_FINISH);
	send_frame(WIRE_MESSAGE, 1, 1);
}

OFFENCE(frame_message_without_a_credit, "a message without a credit")
{
	for (unsigned int i = 0; i <= CREDITS; i++)
		send_frame(WIRE_MESSAGE, 1, 1);
}

OFFENCE(frame_last_fragment_is_long, "fits no message")
{
	send_frame(WIRE_MESSAGE, FRAGMENT + 1, FRAGMENT);
	send_frame(WIRE_FRAGMENT, 0, 2);
}

OFFENCE(frame_fragment_without_a_credit, "a fragment without a credit")
{
	begin_message();
	tell_more(&told.returned, CREDITS - 1);
	send_frame(WIRE_FRAGMENT, 0, FRAGMENT);
}

OFFENCE(frame_granted_before_the_grant, "without its grant")
{
	ask(LARGE);
	send_frame(WIRE_GRANTED, LARGE, FRAGMENT);
}

OFFENCE(frame_granted_longer_than_asked, "without its grant")
{
	get_grant(LARGE);
	send_frame(WIRE_GRANTED, LARGE + 1, FRAGMENT);
}

OFFENCE(frame_grant_used_twice, "without its grant")
{
	get_grant(LARGE);
	send_frame(WIRE_GRANTED, LARGE, FRAGMENT);
	send_frame(WIRE_GRANTED, LARGE, FRAGMENT);
}

/* Behind a good message of the same poll, where the engine takes a short cut */

static void
send_run(struct wire_header header, uint32_t size, unsigned int count)
{
	subject->frozen = true;
	send_frame(WIRE_MESSAGE, 1, 1);
	while (count-- > 0)
		send_payload(header, zeros, size);
	await(raw->completed == raw->posted);
	subject->frozen = false;
}

OFFENCE_CALL(run_message_shorter_than_it_says, "wrong length",
	     send_run(raw_header(raw, WIRE_MESSAGE, 2), 1, 1))
OFFENCE_CALL(run_frame_of_an_unknown_type, "unknown type",
	     send_run(raw_header(raw, WIRE_FAREWELL + 1, 1), 1, 1))
OFFENCE_CALL(run_frame_longer_than_agreed, "longer than was agreed",
	     send_run(raw_header(raw, WIRE_MESSAGE, FRAGMENT + 1), FRAGMENT + 1, 1))
OFFENCE_CALL(run_message_without_a_credit, "a message without a credit",
	     send_run(raw_header(raw, WIRE_MESSAGE, 1), 1, CREDITS))

OFFENCE_WITH_LIMIT(run_message_beyond_the_limit, FRAGMENT / 2, "beyond the agreed limit")
{
	send_run(raw_header(raw, WIRE_MESSAGE, FRAGMENT), FRAGMENT, 1);
}

OFFENCE(run_acknowledges_what_was_not_sent, "messages that were not sent")
{
	struct wire_header header = raw_header(raw, WIRE_MESSAGE, 0);

	add_to(&header.taken, 1);
	send_run(header, 0, 1);
}

/* Behind several of one length, where the short cut compares whole completions. */
static void
send_even_run(struct wire_header header, uint32_t size)
{
	subject->frozen = true;
	send_frame(WIRE_MESSAGE, 1, 1);
	send_frame(WIRE_MESSAGE, 1, 1);
	send_run(header, size, 1);
}

OFFENCE_CALL(run_of_one_length_has_a_longer_frame, "wrong length",
	     send_even_run(raw_header(raw, WIRE_MESSAGE, 1), 2))
OFFENCE_CALL(run_of_one_length_has_a_wrong_header, "wrong length",
	     send_even_run(raw_header(raw, WIRE_MESSAGE, 2), 1))

/* Batches */

static void
send_even_batch(uint8_t count, uint32_t length, uint32_t size)
{
	struct wire_header header = raw_header(raw, WIRE_BATCH, length);

	header.count = count;
	send_payload(header, zeros, size);
}

OFFENCE_CALL(frame_batch_of_nothing, "a batch without its credits", send_batch(0, 0, 0))
OFFENCE_CALL(frame_batch_shorter_than_its_table, "a batch without its credits", send_batch(2, 0, 3))
OFFENCE_CALL(frame_batch_without_its_credits, "a batch without its credits",
	     send_batch(CREDITS + 1, 0, 2 * (CREDITS + 1)))
OFFENCE_CALL(frame_batch_reaches_past_its_end, "wrong lengths", send_batch(2, UINT16_MAX, 10))
OFFENCE_CALL(frame_even_batch_reaches_past_its_end, "wrong lengths", send_even_batch(2, 6, 11))
OFFENCE_CALL(frame_even_batch_whose_total_wraps, "wrong lengths",
	     send_even_batch(2, UINT32_C(0x80000005), 10))
OFFENCE_CALL(frame_batch_with_bytes_left_over, "wrong lengths", send_batch(2, 5, 10))

OFFENCE(frame_batch_within_a_message, "a batch out of turn")
{
	begin_message();
	send_batch(2, 0, 4);
}

OFFENCE_WITH_LIMIT(frame_even_batch_beyond_the_limit, 10, "wrong lengths")
{
	send_even_batch(2, 11, 22);
}

OFFENCE_WITH_LIMIT(frame_batch_with_a_message_beyond_the_limit, 100, "wrong lengths")
{
	send_batch(2, 101, 105);
}

/* Control frames */

OFFENCE_CALL(frame_control_is_short, "a short control frame",
	     raw_send(raw, &told, sizeof(told) - 1))
OFFENCE_CALL(frame_counts_messages_that_did_not_arrive, "did not arrive", tell_more(&told.sent, 1))
OFFENCE_CALL(frame_returns_more_credits_than_it_had, "more credits than it had",
	     tell_more(&told.returned, CREDITS + 1))
OFFENCE_CALL(frame_asks_beyond_the_limit, "impossible ask", ask(LIMIT + 1))
OFFENCE_CALL(frame_asks_for_one_fragment, "impossible ask", ask(FRAGMENT))
OFFENCE_CALL(frame_grants_unasked, "not asked for", tell_more(&told.grants, 1))
OFFENCE_CALL(frame_acknowledges_a_finish_that_was_not_sent, "cannot have seen",
	     tell_flag(WIRE_FINISH_ACK))

OFFENCE(frame_skips_an_ask, "impossible ask")
{
	add_to(&told.asks, 1);
	ask(LARGE);
}

OFFENCE(frame_asks_twice, "impossible ask")
{
	ask(LARGE);
	ask(LARGE);
}

OFFENCE(frame_finishes_within_a_message, "finish in the middle")
{
	begin_message();
	tell_flag(WIRE_FINISH);
}

OFFENCE(frame_window_of_zero, "impossible window")
{
	told.window = 0;
	tell();
}

OFFENCE(frame_window_too_large, "impossible window")
{
	told.window = rte_cpu_to_le_32(UINT16_MAX + 1);
	tell();
}

OFFENCE(frame_acknowledges_a_finish_before_the_messages, "cannot have seen")
{
	queue_plain(victim, 1, 10);
	victim->traffic.then_finish = true;
	await(rc_of(victim)->told.flags & WIRE_FINISH);
	tell_flag(WIRE_FINISH_ACK);
}

/* The subject dials, and is kept between the step to RTR and the step to RTS. */
STAGE_CASE(frame_before_the_handshake_has_ended, NULL)
{
	struct raw_peer *peer = raw_open(NULL);

	world_allow("protocol_errors");
	victim = dial(subject, raw_listen(peer));
	await(rc_of(victim)->qp.state == RDMSG_QP_RTR);
	subject->poll_flags = RDMSG_POLL_NO_SLOW;
	raw = &peer->conns[0];
	send_frame(WIRE_MESSAGE, 1, 1);
	await(counted("protocol_errors") == 1);
	subject->poll_flags = 0;
	await_closed(victim, RDMSG_REASON_PROTOCOL);
	assert_int_equal(world_log_count("before the handshake had ended"), 1);
	assert_int_equal(victim->connected.type, 0);
}

/* Frames that are odd, and harmless */

CASE(frame_for_an_earlier_qp_is_dropped)
{
	connect_raw(LIMIT);
	world_allow("stale_completions");
	told.header.tag ^= 1;
	tell_more(&told.sent, 1);
	send_frame(WIRE_MESSAGE, 0, 0);
	await(victim->received == 1);
	assert_int_equal(counted("stale_completions"), 1);
	assert_open(victim);
	stage_close();
}

CASE(frame_control_of_a_later_release_is_taken)
{
	struct raw_frame frame;

	connect_raw(LIMIT);
	memset(&frame, 0xff, sizeof(frame));
	frame.control = told;
	frame.header.count = WIRE_FINISH | 0x80;
	raw_send(raw, frame.bytes, sizeof(told) + 100);
	await(victim->finished.type != 0);
	assert_open(victim);
	stage_close();
}
