/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A wire: one lane's way to send and receive packets. Only that lane's thread uses it.
 *
 * Every poll of the lane is a receive, a release and a flush, even when the lane is idle: that is
 * also how ARP, ping and connection set-up make progress.
 */
#ifndef RDMSG_ROCE_WIRE_H
#define RDMSG_ROCE_WIRE_H

#include "roce.h"

#define ROCE_BURST 64

struct roce_wire;
struct rte_mbuf;

/* What is the same in all packets of a QP. Its fields are the link's own. */
struct roce_template {
	uint64_t serial; /* no other template has had it, and it is never 0 */
	uint8_t ethernet[18];
	uint8_t ethernet_size;
	uint8_t headers[40]; /* IP, UDP and BTH */
	uint32_t ip_sum; /* of the IP header, less its length */
	bool loopback;
};

/*
 * Takes the first free queue pair, or fails with a sentence. The wire reads lane->now_ns, and adds
 * to the counters, of which there are ROCE_COUNTER_COUNT.
 */
int roce_wire_create(struct roce_dev *dev, const struct rdmsg_lane *lane, uint64_t *counters,
		     struct roce_wire **result);
void roce_wire_destroy(struct roce_wire *wire);
/* What the numbers of its QPs have above ROCE_QP_INDEX_BITS. */
unsigned int roce_wire_index(const struct roce_wire *wire);

/*
 * Returns up to max (at most ROCE_BURST) sound RC packets and CNPs whose QP number has this wire's
 * index. Whether that QP exists, and whether the source is its peer, is for the caller to check.
 * Payloads are valid until roce_wire_release(), which must precede the next receive.
 */
unsigned int roce_wire_receive(struct roce_wire *wire, struct roce_packet *packets,
			       unsigned int max);
void roce_wire_release(struct roce_wire *wire);
/* The device's port_input(). What it takes comes out of later receives. */
uint16_t roce_wire_input(struct roce_wire *wire, struct rte_mbuf **frames, uint16_t n);

/* Has the control thread raise QP_FATAL, with EACCES, for the QP of that tag. */
void roce_wire_report_denial(struct roce_wire *wire, uint64_t tag);
/* Has the control thread ask whether the peer still knows the connection. */
void roce_wire_report_silence(struct roce_wire *wire, const struct roce_peer_qp *peer);

/* Takes the next change of a next hop's MAC address that such a report has found. */
bool roce_wire_take_move(struct roce_wire *wire, struct roce_move *move);

/*
 * Uses the path's route, peer_qp_num, traffic_class, for which 0 means the dscp option, and
 * priority, for which 0 means the traffic class's.
 */
void roce_template_init(struct roce_template *template, const struct roce_dev *dev,
			const struct roce_path *path, uint32_t qp_num);
void roce_template_move(struct roce_template *template, const struct rte_ether_addr *next_hop);

/*
 * Builds a frame and queues it. Of the packet it reads opcode, psn, ack_request, length and the
 * fields of the opcode's extension header. The payload is copied from the list, starting offset
 * bytes into it; with a length of 0 the list may be NULL.
 *
 * Returns false, having done nothing, while the port is behind or no frame is free: try again in
 * a later poll. A port that takes nothing for long loses what is queued, as a dead link would, so
 * sending always resumes and the transport's timers find the fault.
 */
bool roce_wire_send(struct roce_wire *wire, const struct roce_template *template,
		    const struct roce_packet *packet, const struct rdmsg_sge *list,
		    uint32_t offset);
/*
 * As many calls of roce_wire_send() would, for whole SENDs of one length with PSNs in a row, of
 * which only the last asks for an acknowledgement. Returns how many it has room for, which may be
 * 0.
 */
unsigned int roce_wire_send_alike(struct roce_wire *wire, const struct roce_template *template,
				  uint32_t psn, uint32_t length, const uint8_t *const *payloads,
				  unsigned int n);
/* Gives the port what is queued, as a long run of sends also does. Cheap if there is nothing. */
void roce_wire_flush(struct roce_wire *wire);

#endif
