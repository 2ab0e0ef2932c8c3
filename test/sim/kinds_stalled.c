/* SPDX-License-Identifier: BSD-3-Clause */
/* A raw peer is alive, and owes the rest of a message. */
#include "sim/frames.h"

#define HEARTBEAT_MS 20

static void
only_heartbeats_for(unsigned int milliseconds)
{
	for (uint64_t start_ns = scenario_now_ns();
	     victim->closed.type == 0 && ms_since(start_ns) < milliseconds;) {
		tell();
		run_for_ms(HEARTBEAT_MS);
	}
}

/* Sends a longest message from this offset up to that one, with a wait before each fragment. */
static void
send_fragments(uint32_t from, uint32_t to, unsigned int milliseconds)
{
	uint8_t bytes[LIMIT];

	test_message_fill(bytes, victim->rx_key, LIMIT);
	for (uint32_t at = from; at < to; at += FRAGMENT) {
		only_heartbeats_for(milliseconds);
		assert_open(victim);
		send_payload(at == 0 ? raw_header(raw, WIRE_GRANTED, LIMIT)
				     : raw_header(raw, WIRE_FRAGMENT, 0),
			     bytes + at, FRAGMENT);
	}
}

static void
rest_within_a_message(uint32_t offset)
{
	connect_raw(LIMIT);
	get_grant(LIMIT);
	send_fragments(0, offset, 1);
	only_heartbeats_for(5 * TIMEOUT_MS);
	send_fragments(offset, LIMIT, 1);
	await(victim->received == 1);
	stage_close();
}

CASE_CALL(stalled_peer_stays_with_a_grant, rest_within_a_message(0))
CASE_CALL(stalled_peer_stays_within_a_long_message, rest_within_a_message(LIMIT / 2))

CASE(stalled_peer_stays_within_a_short_message)
{
	connect_raw(LIMIT);
	send_payload(raw_header(raw, WIRE_MESSAGE, 2 * FRAGMENT), (uint8_t[FRAGMENT]){0}, FRAGMENT);
	only_heartbeats_for(5 * TIMEOUT_MS);
	assert_open(victim);
	assert_int_equal(victim->received, 0);
	stage_close();
}

CASE(stalled_peer_stays_while_it_trickles)
{
	connect_raw(LIMIT);
	get_grant(LIMIT);
	send_fragments(0, LIMIT, TIMEOUT_MS * 3 / 4);
	await(victim->received == 1);
	stage_close();
}

/* What it held is there for others again. */
CASE(stalled_peer_that_falls_silent_times_out)
{
	unsigned int held;
	uint64_t start_ns;

	connect_raw(LIMIT);
	get_grant(LIMIT);
	send_fragments(0, LIMIT / 2, 1);
	start_ns = scenario_now_ns();
	run_for_ms(TIMEOUT_MS / 2);
	stage_await_lull();
	held = rte_mempool_in_use_count(subject->rx_pool);
	await_closed(victim, RDMSG_REASON_TIMEOUT);
	assert_in_range(ms_since(start_ns), TIMEOUT_MS - SLACK_MS, TIMEOUT_MS + SLACK_MS);
	assert_int_equal(victim->received, 0);
	stage_await_lull();
	assert_in_range(rte_mempool_in_use_count(subject->rx_pool), 0, held - LIMIT / FRAGMENT / 8);
	stage_close();
}
