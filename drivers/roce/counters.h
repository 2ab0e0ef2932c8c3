/* SPDX-License-Identifier: BSD-3-Clause */
/* The one table of a lane's counters. */
#ifndef RDMSG_ROCE_COUNTERS_H
#define RDMSG_ROCE_COUNTERS_H

/* clang-format off */
#define ROCE_LINK_COUNTERS(X) \
	X(RX_FRAMES, "rx_frames", "Frames taken from the port or from the application") \
	X(TX_FRAMES, "tx_frames", "Frames that the port has accepted") \
	X(LOOPED, "looped_frames", "Frames sent to the device's own address") \
	X(HANDED_OVER, "handed_over", "Frames passed to the worker that has their QP") \
	X(ARP_REPLIES, "arp_replies", "ARP requests answered") \
	X(PING_REPLIES, "ping_replies", "Pings answered") \
	X(TX_QUEUE_FULL, "tx_queue_full", "Times that sending waited for the port's Tx queue") \
	X(TX_POOL_EMPTY, "tx_pool_empty", "Times that sending waited for a free frame") \
	X(DROP_TX_STALLED, "drop_tx_stalled", "Frames given up because the port took none for long") \
	X(DROP_FOREIGN, "drop_foreign", "Frames for another address, VLAN or protocol") \
	X(DROP_TRUNCATED, "drop_truncated", "Frames shorter than their headers say") \
	X(DROP_IP_HEADER, "drop_ip_header", "Packets with IP options, or a wrong version or source") \
	X(DROP_CHECKSUM, "drop_checksum", "Packets with a wrong IP or ICMP checksum") \
	X(DROP_FRAGMENT, "drop_fragment", "IP fragments") \
	X(DROP_LENGTH, "drop_length", "Packets whose length does not suit their headers or the MTU") \
	X(DROP_ICRC, "drop_icrc", "Packets with a wrong invariant CRC") \
	X(DROP_VERSION, "drop_version", "Packets of an unknown transport version") \
	X(DROP_PKEY, "drop_pkey", "Packets of another partition") \
	X(DROP_OPCODE, "drop_opcode", "Packets whose opcode is unknown, or wrong for their QP") \
	X(DROP_DATAGRAM, "drop_datagram", "Management datagrams with a wrong key or size") \
	X(DROP_ARP, "drop_arp", "Malformed ARP packets") \
	X(DROP_NO_QP, "drop_no_qp", "Packets for a QP that does not exist") \
	X(DROP_WRONG_PEER, "drop_wrong_peer", "Packets from an address other than the QP's peer") \
	X(DROP_WORKER_BUSY, "drop_worker_busy", "Frames for a worker that had too many waiting") \
	X(DROP_CONTROL_BUSY, "drop_control_busy", \
	  "Management and ARP packets that the control thread had no room for") \
	X(DROP_NO_FRAME, "drop_no_frame", "ARP and ping left unanswered for want of room to send")

/* The control thread's, which whichever worker is polled next takes for its own. */
#define ROCE_CM_COUNTERS(X) \
	X(CM_RETRIES, "cm_retries", "Management datagrams sent again for want of an answer") \
	X(CM_CHECKS, "cm_checks", "Times that a silent peer was asked if it has the connection") \
	X(CM_REFUSED, "cm_refused", "Requests to connect with no listener, or an unusable path") \
	X(DROP_CM_MALFORMED, "drop_cm_malformed", "Malformed management datagrams") \
	X(DROP_CM_UNSUPPORTED, "drop_cm_unsupported", "Management datagrams of an unknown kind") \
	X(DROP_CM_WRONG_PEER, "drop_cm_wrong_peer", \
	  "Management datagrams from an address other than the connection's peer") \
	X(DROP_CM_UNEXPECTED, "drop_cm_unexpected", \
	  "Management datagrams that were late, repeated or out of place") \
	X(DROP_CM_BACKLOG, "drop_cm_backlog", "Requests to connect while too many were unanswered")

#define ROCE_TRANSPORT_COUNTERS(X) \
	X(RETRANSMITS, "retransmits", "Request packets sent again") \
	X(ACK_TIMEOUTS, "ack_timeouts", "Times that a peer's answer did not come in time") \
	X(TX_ACKS, "tx_acks", "ACKs sent") \
	X(TX_SEQUENCE_NAKS, "tx_sequence_naks", "NAKs sent because a packet was missing") \
	X(RX_SEQUENCE_NAKS, "rx_sequence_naks", "NAKs received because a packet was missing") \
	X(TX_RNR_NAKS, "tx_rnr_naks", "NAKs sent because no receive buffer was there") \
	X(RX_RNR_NAKS, "rx_rnr_naks", "NAKs received because the peer had no receive buffer") \
	X(TX_REFUSALS, "tx_refusals", "NAKs sent for an invalid request, or a wrong key or range") \
	X(DUPLICATES, "duplicates", "Request packets that had arrived before") \
	X(OUT_OF_SEQUENCE, "out_of_sequence", "Request packets discarded after a missing one") \
	X(MISSED_RESPONSES, "missed_responses", "Times that a READ response was found missing") \
	X(STALE_RESPONSES, "stale_responses", "Answers to nothing that was outstanding") \
	X(ECN_MARKS, "ecn_marks", "Packets that a switch had marked as congested") \
	X(TX_CNPS, "tx_cnps", "Congestion notifications sent") \
	X(RX_CNPS, "rx_cnps", "Congestion notifications received") \
	X(DROP_READ, "drop_read", "READs beyond the number served at once, or repeated wrongly") \
	X(DROP_FAILED_QP, "drop_failed_qp", "Requests for a QP that has failed or is closing")

#define ROCE_COUNTERS(X) \
	ROCE_TRANSPORT_COUNTERS(X) \
	ROCE_CM_COUNTERS(X) \
	ROCE_LINK_COUNTERS(X)
/* clang-format on */

enum roce_counter {
#define ROCE_COUNTER_ID(id, name, help) ROCE_COUNT_##id,
	ROCE_COUNTERS(ROCE_COUNTER_ID)
#undef ROCE_COUNTER_ID
	ROCE_COUNTER_COUNT
};

#endif
