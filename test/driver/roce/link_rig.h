/* SPDX-License-Identifier: BSD-3-Clause */
/* A device's link layer on a ring port and a clock that the test moves, with no transport on it. */
#ifndef TEST_DRIVER_ROCE_LINK_RIG_H
#define TEST_DRIVER_ROCE_LINK_RIG_H

#include <rte_ethdev.h>

#include "../../../drivers/roce/link.h"
#include "kit/cases.h"
#include "kit/clock.h"
#include "kit/ethernet/ring_port.h"

#define HOST(n) RTE_BE32(RTE_IPV4(198U, 18, 0, (n)))
#define OWN_IP HOST(1)
#define PEER_IP HOST(2)
#define QP_OF(wire) ((wire) << ROCE_QP_INDEX_BITS | 5)

struct rig_lane {
	struct rdmsg_lane base;
	struct roce_wire *wire;
	uint64_t counters[ROCE_COUNTER_COUNT];
	struct roce_packet packets[ROCE_BURST]; /* of the last poll */
};

extern struct rig {
	struct ring_port port;
	struct rte_mempool *pool; /* of the frames that arrive */
	struct roce_dev *dev;
	struct rig_lane lanes[RING_PORT_QUEUES];
	bool has_interrupts; /* the port says that it was configured with them */
} rig;

extern const struct rte_ether_addr peer_mac;

struct frame {
	uint32_t size;
	uint64_t ol_flags;
	uint16_t vlan_tci;
	union {
		uint8_t bytes[2 * LINK_MAX_FRAME];
		struct {
			uint8_t to[RTE_ETHER_ADDR_LEN], from[RTE_ETHER_ADDR_LEN];
			rte_be16_t type;
			union {
				struct roce_headers headers;
				struct arp_packet arp;
			};
		} __attribute__((packed));
	};
};

/* Opens 198.18.0.1/24 with these keys and this many wires, and swallows its announcement. */
void rig_open(const char *keys, unsigned int wires);
int rig_try_open(const char *text);
void rig_close(void);
void rig_add_wire(unsigned int index);
void rig_remove_wire(unsigned int lane);
void rig_advance(uint64_t ns);
/* One poll of a lane, whose packets stay valid until its next. */
unsigned int rig_poll(unsigned int index);
/* Polls lane 0, and lets the control thread take in what that passed on. Returns the MADs. */
unsigned int rig_settle(void);
uint64_t rig_drops(void);
#define COUNTED(lane, id) rig.lanes[lane].counters[ROCE_COUNT_##id]

/* From the peer. The payload is the bytes 0, 1, 2 and so on. */
struct frame make_roce(uint8_t opcode, uint32_t qp, uint32_t length);
struct frame make_mad(void);
struct frame make_arp(uint16_t operation, rte_be32_t sender, rte_be32_t target);
struct frame make_ping(uint32_t length);
/* Mends the IP checksum; and a RoCE packet's ICRC too. */
void seal_ip(struct frame *frame);
void seal(struct frame *frame);
struct frame with_vlan(struct frame frame, uint16_t tci);

/* In segments of at most `piece` bytes. */
struct rte_mbuf *make_mbuf(const struct frame *frame, uint32_t piece);
void arrive(unsigned int queue, struct frame frame);
/* The next frame that left by a queue, which must exist. */
struct frame take_sent(unsigned int queue);
unsigned int count_sent(unsigned int queue);

/* link_reset.c. As a PMD would. */
void ask_for_reset(void);

/* Sends a SEND from a lane's QP to that of the same number at the address. */
bool send_to(unsigned int lane, rte_be32_t ip, uint32_t qp, uint32_t psn);

#endif
