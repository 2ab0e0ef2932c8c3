/* SPDX-License-Identifier: BSD-3-Clause */
/* The table of a worker's counters. A COUNTER only grows, and a GAUGE is a level. */
#ifndef RDMSG_PATH_COUNTERS_H
#define RDMSG_PATH_COUNTERS_H

#include <stdint.h>

#define RDMSG_COUNTER_TABLE(COUNTER, GAUGE) \
	COUNTER(busy_polls, "Polls that found a completion") \
	COUNTER(idle_polls, "Polls that found none") \
	COUNTER(sleeps, "Times that it was armed, and free to sleep") \
	COUNTER(tx_messages, "Messages accepted") \
	COUNTER(tx_bytes, "Bytes of the messages accepted") \
	COUNTER(tx_sends, "SENDs posted that carry messages or fragments") \
	COUNTER(tx_doorbells, "Chains of work requests posted") \
	COUNTER(tx_coalesced, "Messages that shared a SEND") \
	COUNTER(tx_copies, "Messages or fragments copied, other than inline or to share a SEND") \
	COUNTER(tx_control, "Control frames sent") \
	COUNTER(tx_completions, "Send completions") \
	COUNTER(tx_finishes, "Connections that this end half-closed") \
	GAUGE(tx_mbufs, "Tx mbufs held now") \
	COUNTER(rx_messages, "Messages handed out") \
	COUNTER(rx_bytes, "Bytes of the messages handed out") \
	COUNTER(rx_completions, "Receive completions") \
	COUNTER(rx_control, "Control frames received") \
	COUNTER(rx_grants, "Grants given for large messages") \
	COUNTER(rx_discarded, \
		"Frames and queued messages dropped because their connection had ended") \
	COUNTER(rx_finishes, "Connections that the peer half-closed") \
	GAUGE(rx_posted, "Receive mbufs posted now") \
	GAUGE(rx_held, "Receive mbufs now taken up by messages that have yet to be handed out") \
	COUNTER(reads, "Reads that succeeded") \
	COUNTER(writes, "Writes that succeeded") \
	COUNTER(op_bytes, "Bytes of the reads and writes that succeeded") \
	COUNTER(op_errors, "Reads and writes that failed") \
	COUNTER(calls, "Calls that were started") \
	COUNTER(calls_failed, "Calls that failed") \
	COUNTER(calls_timed_out, "Calls that timed out") \
	COUNTER(calls_cancelled, "Calls that were cancelled") \
	COUNTER(requests, "Peers' calls that were handed out") \
	COUNTER(requests_refused, "Peers' calls that were not: of an unknown method, or too late") \
	COUNTER(replies_shed, "Replies to a quiet peer that were dropped for want of mbufs") \
	COUNTER(bulk_tx_bytes, "Bytes that were sent for pulls and pushes") \
	COUNTER(bulk_rx_bytes, "Bytes that came for pulls and pushes") \
	COUNTER(bulk_late_bytes, "Of those, bytes dropped because their call was over") \
	COUNTER(bulk_rides_lost, "Sources that rode in a request, and found no room to wait in") \
	COUNTER(stalls_credit, "Times that a sender began to wait for credits") \
	COUNTER(stalls_send_queue, "Times that a sender began to wait for the send queue") \
	COUNTER(stalls_pool, "Times that a pool was found empty") \
	COUNTER(stalls_grant, "Times that a sender began to wait for a grant") \
	GAUGE(conns, "Connections now, those in set-up and teardown included") \
	GAUGE(conns_stalled, "Connections that are stalled now") \
	COUNTER(conns_established, "Connections that were established") \
	COUNTER(conns_finished, "Connections that closed cleanly") \
	COUNTER(conns_failed, \
		"Connections that closed neither cleanly nor by this end's own call") \
	COUNTER(interruptions, "Times that a resumable connection lost its link") \
	COUNTER(resumes, "Times that one was resumed") \
	COUNTER(replayed, "Whole messages that were sent again after a resume") \
	COUNTER(path_moves, "Times that a connection was resumed on another device") \
	COUNTER(path_probes, "Paths that were tried before a connection was given them") \
	COUNTER(key_lookups, "Times that a peer was asked what its NIC calls a key") \
	COUNTER(handshake_errors, "Dials and requests that failed or were refused") \
	COUNTER(peers_unproven, \
		"Requests refused as wrong_psk, no_psk, encrypt_differs or tampered") \
	COUNTER(tampered, "Paths that ended because what came was changed or replayed") \
	COUNTER(protocol_errors, "Connections closed for what the peer sent") \
	COUNTER(timeouts, "Connections closed because the peer fell silent") \
	COUNTER(quiet_peers, "Times that a peer was silent for a connection's quiet time") \
	GAUGE(qps, "Queue pairs now") \
	COUNTER(qps_created, "Queue pairs created") \
	GAUGE(qps_retiring, "Queue pairs on the epoch list now") \
	GAUGE(qps_retiring_ns, "Nanoseconds that the oldest has now been on the epoch list") \
	COUNTER(completion_errors, "Error completions, other than flushes") \
	COUNTER(retry_errors, "Completions with retries exceeded") \
	COUNTER(flushes, "Flush completions") \
	COUNTER(unexpected_flushes, "Connections whose QP flushed with nothing to explain it") \
	COUNTER(bad_completions, "Completions that name no posted work") \
	COUNTER(stale_completions, "Completions of a queue pair that was destroyed") \
	COUNTER(post_errors, "Posts that the device refused") \
	COUNTER(async_events, "Asynchronous events of the device") \
	COUNTER(last_wqe_events, "Last-WQE events") \
	COUNTER(drain_timeouts, "Queue pairs that did not drain within drain_timeout") \
	COUNTER(quarantined, "Mbufs kept until the engine closes, because a destroy failed") \
	COUNTER(in_flight_updates, "Writes to the engine's in-flight counter")

#define RDMSG_COUNTERS(X) RDMSG_COUNTER_TABLE(X, X)

/* By index, `polls` comes before them all. It is the sum of two, so a poll counts only once. */
#define COUNTER_POLLS 0

struct counters {
#define COUNTER_FIELD(name, help) uint64_t name;
	RDMSG_COUNTERS(COUNTER_FIELD)
#undef COUNTER_FIELD
};

#endif
