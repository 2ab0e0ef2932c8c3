/* SPDX-License-Identifier: BSD-3-Clause */
/* Connects a raw peer to the subject, and sends its frames. */
#include "sim/frames.h"

struct raw_conn *raw;
struct test_link *victim;
struct wire_control told;

void
connect_raw(uint32_t max_message)
{
	struct handshake hello = raw_handshake(WIRE_HELLO);
	uint8_t bytes[WIRE_HANDSHAKE_SIZE];

	hello.buffer_size = FRAGMENT;
	hello.max_message = max_message;
	wire_handshake_encode(&hello, bytes);
	stage_open("window=" RTE_STR(CREDITS) ",min_window=" RTE_STR(CREDITS));
	raw = raw_dial(raw_open(NULL), subject_address, bytes, sizeof(bytes));
	await(counted("conns_established") == 2);
	victim = TAILQ_LAST(&subject->links, test_links);
	assert_int_equal(query(victim).max_message, max_message);
	told = raw_control(raw);
}

void
send_payload(struct wire_header header, const void *payload, uint32_t size)
{
	struct raw_frame frame = {.header = header};

	memcpy(frame.bytes + sizeof(header), payload, size);
	raw_send(raw, frame.bytes, sizeof(header) + size);
}

void
tell(void)
{
	raw_send(raw, &told, sizeof(told));
}

void
add_to(rte_le32_t *field, uint32_t amount)
{
	*field = rte_cpu_to_le_32(rte_le_to_cpu_32(*field) + amount);
}

void
tell_more(rte_le32_t *field, uint32_t amount)
{
	add_to(field, amount);
	tell();
}

void
ask(uint32_t length)
{
	told.ask_length = rte_cpu_to_le_32(length);
	tell_more(&told.asks, 1);
}

void
get_grant(uint32_t length)
{
	test_link_pause(victim, false);
	ask(length);
	await(counted("rx_grants") == 1);
}
