/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An Ethernet for the driver `roce`: one switch on virtual time, with a link to each host, whose
 * NIC is some queue pairs of a net_ring port. Hosts have the address of their port 0 in net.h, and
 * its cuts, filter and statistics apply here too.
 *
 *   Tx ring --link--> mishaps --> the receiver's bounded queue --link--> Rx ring, by flow hash
 */
#ifndef TEST_KIT_ETHERNET_ETHER_H
#define TEST_KIT_ETHERNET_ETHER_H

#include <stdint.h>

#define ETHER_MAX_HOSTS 64
#define ETHER_MAX_QUEUES 4

/* What a full RoCE frame takes of a link beside its payload, with preamble, FCS and gap. */
#define ETHER_OVERHEAD 82

/* Of each thousand frames that a host sends. Those that set connections up are never destroyed. */
struct ether_mishaps {
	unsigned int lost, corrupted, duplicated, delayed;
	uint64_t longest_delay_ns; /* later frames overtake a delayed one */
};

struct ether_link {
	unsigned int queues; /* of the NIC */
	uint64_t megabits; /* a second, each way */
	uint64_t latency_ns; /* between the host and the switch */
	uint64_t queue_bytes; /* of the switch, towards the host */
	uint64_t mark_bytes; /* frames that find more than this queued are marked; 0 for no ECN */
	struct ether_mishaps mishaps;
};

/* It starts with one queue, 10 Gb/s, 2 us, a deep queue and no mishaps. Change it at any time. */
struct ether_link *ether_link(unsigned int host);

/* Powers the host's NIC up, with empty rings. Returns the keys that put a device on it. */
const char *ether_plug_in(unsigned int host);

struct ether_stats {
	uint64_t frames, overflowed, marked, missed; /* the last found an Rx ring full */
	uint64_t lost, corrupted, duplicated, delayed;
	uint64_t psn_wraps, notifications; /* frames with the highest PSN, and CNPs */
};

const struct ether_stats *ether_stats(void);

/* For whoever owns the clock. */
void ether_collect(void); /* starts to send what hosts have put on their rings */
void ether_reset(void); /* along with the agenda */

#endif
