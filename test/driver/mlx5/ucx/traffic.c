/* SPDX-License-Identifier: BSD-3-Clause */
/* The bursts call no library but UCX, since `instructions` takes all that libraries do for UCX's.
 */
#include "driver/mlx5/ucx/traffic.h"

uint64_t messages_sent, messages_received;

void
check(ucs_status_t status)
{
	if (status != UCS_OK)
		fail_msg("UCX failed: %s", ucs_status_string(status));
}

static uint8_t
byte_of(uint64_t message, size_t offset)
{
	return (message >> offset % 4 * 8) + offset % 251;
}

void
message_fill(void *data, size_t length)
{
	for (size_t i = 0; i < length; i++)
		((uint8_t *)data)[i] = byte_of(messages_sent, i);
	messages_sent++;
}

void
message_check(const void *data, size_t length, size_t expected_length)
{
	if (length != expected_length)
		fail_msg("A message of %zu bytes has arrived with %zu", expected_length, length);
	for (size_t i = 0; i < length; i++)
		if (((const uint8_t *)data)[i] != byte_of(messages_received, i))
			fail_msg("A message has changed or is out of order");
	messages_received++;
}

/* A poll takes at most one message, so the receiver needs one for each. None is made in vain. */
static void
run_bursts(unsigned int bursts)
{
	uint64_t message[MESSAGE_BYTES / sizeof(uint64_t)];

	while (bursts-- > 0) {
		for (unsigned int i = 0; i < BURST; i++) {
			message_fill(message, MESSAGE_BYTES);
			layer_send(message);
		}
		layer_poll_sender();
		step_uncounted();
		for (unsigned int polls = 0; messages_received < messages_sent; polls++) {
			if (polls == 2 * BURST)
				fail_msg("A message has not arrived");
			layer_poll_receiver();
		}
	}
}

void
traffic_run(void)
{
	run_bursts(WARM_UP_BURSTS);
	start_counting();
	run_bursts(COUNTED_BURSTS);
	stop_counting();
}
