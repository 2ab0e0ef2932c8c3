/* SPDX-License-Identifier: BSD-3-Clause */
/* The transport alone, on a wire that the test holds the other end of, and on the test's clock. */
#ifndef TEST_DRIVER_ROCE_TRANSPORT_FIXTURE_H
#define TEST_DRIVER_ROCE_TRANSPORT_FIXTURE_H

#include "kit/cases.h"
#include "lane.h"

#define MTU 256U
#define PEER_IP RTE_BE32(0xc6120002)
/* Cases count PSNs from this one, in both directions, so nearly all of them cross the wrap. */
#define FIRST_PSN (ROCE_PSN_MASK - 1)
#define ACK ROCE_SYNDROME_ACK_UNLIMITED
#define MEMORY_SIZE (256 * MTU)

struct bench {
	struct roce_options options;
	struct roce_dev dev;
	struct rdmsg_dev_ops ops;
	struct rdmsg_queue_ops queues;
	struct rdmsg_lane *lane;
	struct rdmsg_qp *qp; /* in RTS */
	struct rdmsg_mr *mr; /* all of the memory, which peers may read and write */
	uint8_t memory[MEMORY_SIZE]; /* starts as zeros */
	uint8_t pattern[MEMORY_SIZE];
	bool wire_is_full;
	struct rdmsg_wc received[ROCE_BURST];
	unsigned int received_count;
};

extern struct bench bench;

#define counter(id) (bench.lane->counters[ROCE_COUNT_##id])

struct rdmsg_qp *connected_qp(void);
enum rdmsg_qp_state qp_state(void);

/* Queues a packet for the QP, which the caller may still alter. Its payload is from the pattern. */
struct roce_packet *hand_in(enum roce_opcode opcode, int psn, uint32_t length);
struct roce_packet *hand_in_reply(int psn, uint8_t syndrome);
void poll_once(void);
/* Polls twice, which takes in what is queued and answers it. */
void run(void);
void run_after(uint64_t ns);

/* Takes the oldest packet that was sent, with a copy of its payload. */
const struct roce_packet *expect(enum roce_opcode opcode, int psn);
void expect_reply(int psn, uint8_t syndrome);
/* Forgets what was sent, and says how much that was. */
unsigned int drain(void);
#define expect_silence() assert_int_equal(drain(), 0)

#endif
