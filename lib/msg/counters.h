/* SPDX-License-Identifier: BSD-3-Clause */
/* The table of a worker's counters. Those that say "now" are gauges. */
#ifndef RDMSG_MSG_COUNTERS_H
#define RDMSG_MSG_COUNTERS_H

#include <stdint.h>

#define RDMSG_COUNTERS(X) \
	X(polls, "Calls of rdmsg_poll") \
	X(sleeps, "Times that it was armed, and free to sleep") \
	X(tx_messages, "Messages accepted") \
	X(tx_bytes, "Bytes of the messages accepted") \
	X(tx_sends, "SENDs posted that carry messages or fragments") \
	X(tx_doorbells, "Chains of work requests posted") \
	X(tx_coalesced, "Messages that shared a SEND") \
	X(tx_copies, "Messages or fragments copied, other than inline or to share a SEND") \
	X(tx_control, "Control frames sent") \
	X(tx_completions, "Send completions") \
	X(tx_mbufs, "Tx mbufs held now") \
	X(rx_messages, "Messages handed out") \
	X(rx_bytes, "Bytes of the messages handed out") \
	X(rx_completions, "Receive completions") \
	X(rx_control, "Control frames received") \
	X(rx_grants, "Grants given for large messages") \
	X(rx_discarded, "Frames and queued messages dropped because their connection had ended") \
	X(rx_posted, "Receive mbufs posted now") \
	X(reads, "Reads that succeeded") \
	X(writes, "Writes that succeeded") \
	X(op_bytes, "Bytes of the reads and writes that succeeded") \
	X(op_errors, "Reads and writes that failed") \
	X(stalls_credit, "Times that a sender began to wait for credits") \
	X(stalls_send_queue, "Times that a sender began to wait for the send queue") \
	X(stalls_pool, "Times that a pool was found empty") \
	X(stalls_grant, "Times that a sender began to wait for a grant") \
	X(conns, "Connections now, those in set-up and teardown included") \
	X(conns_established, "Connections that were established") \
	X(conns_finished, "Connections that closed cleanly") \
	X(conns_failed, "Connections that closed neither cleanly nor by this end's own call") \
	X(interruptions, "Times that a resumable connection lost its link") \
	X(resumes, "Times that one was resumed") \
	X(replayed, "Whole messages that were sent again after a resume") \
	X(handshake_errors, "Dials and requests that failed or were refused") \
	X(protocol_errors, "Connections closed for what the peer sent") \
	X(timeouts, "Connections closed because the peer fell silent") \
	X(qps, "Queue pairs now") \
	X(qps_created, "Queue pairs created") \
	X(qps_retiring, "Queue pairs on the epoch list now") \
	X(completion_errors, "Error completions, other than flushes") \
	X(retry_errors, "Completions with retries exceeded") \
	X(flushes, "Flush completions") \
	X(unexpected_flushes, "Connections whose QP flushed with nothing to explain it") \
	X(bad_completions, "Completions that name no posted work") \
	X(stale_completions, "Completions of a queue pair that was destroyed") \
	X(post_errors, "Posts that the device refused") \
	X(async_events, "Asynchronous events of the device") \
	X(last_wqe_events, "Last-WQE events") \
	X(drain_timeouts, "Queue pairs that did not drain within drain_timeout") \
	X(quarantined, "Mbufs kept until the engine closes, because a destroy failed") \
	X(in_flight_updates, "Writes to the engine's in-flight counter")

struct counters {
#define COUNTER_FIELD(name, help) uint64_t name;
	RDMSG_COUNTERS(COUNTER_FIELD)
#undef COUNTER_FIELD
};

#endif
