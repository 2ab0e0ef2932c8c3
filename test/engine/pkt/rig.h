/* SPDX-License-Identifier: BSD-3-Clause */
/* Ends of packet links in one thread, and numbered packets that check their flow's order. */
#ifndef TEST_ENGINE_PKT_RIG_H
#define TEST_ENGINE_PKT_RIG_H

#include <rdmsg_pkt.h>

#include "kit/cases.h"

#define LANES_MAX 4
#define FLOWS 64
#define NIC_MBUFS 8192
#define TX_CAP 64
#define DEADLINE_NS UINT64_C(60000000000)

struct end {
	struct rdmsg *engine;
	struct rdmsg_pkt *links[2 * LANES_MAX];
	unsigned int link_count;
	struct rdmsg_pkt *link; /* the first */
	bool frozen; /* not polled */
	bool stalled; /* polled, but nothing is taken */
	uint64_t taken;
};

extern struct rte_mempool *nic_pool, *rx_pool;
extern uint64_t packets_made;
/* Whether a flow may have gaps. It may never go back. */
extern bool losses_allowed;
/* Runs in each rig_step(), if set. */
extern void (*rig_extra_step)(void);

/* An address that is this process's own. */
const char *rig_address(unsigned int number);
bool rig_is_on_sim(void);

/* `options` add to the device string. The case's audit closes ends that are left. */
struct end *end_open(const char *options);
struct end *end_open_at(unsigned int address); /* for one that is to listen there */
struct rdmsg_pkt *end_add(struct end *end, struct rdmsg_pkt_conf conf);
struct end *end_listening(unsigned int address, const char *options);
struct end *end_dialling(unsigned int address, const char *options);
void end_close(struct end *end);

/* Polls every end that is not frozen, and checks its ledger and what it receives. */
void rig_step(void);

#define RUN_UNTIL(condition) \
	for (uint64_t until_ = test_now_ns() + DEADLINE_NS; !(condition); rig_step()) \
		if (test_now_ns() > until_) \
	fail_msg("never: %s", #condition)

/* Until the first link of each has one connection. */
void wait_until_up(const struct end *a, const struct end *b);

uint64_t counter(const struct rdmsg_pkt *link, const char *name);

/* The next UDP packet of a flow, from the NIC's pool, in segments of at most `segment` bytes. */
struct rte_mbuf *packet_make(unsigned int flow, uint32_t length, uint16_t segment);
void packet_check(const struct rte_mbuf *pkt);

/* A source that offers again what was not taken. */
struct feed {
	struct rte_mbuf *pkts[100];
	uint16_t count;
};

/* Offers one burst, with up to `fresh` new packets. Returns how many were taken. */
unsigned int feed_offer(struct feed *feed, struct rdmsg_pkt *link, unsigned int fresh);

/* Sends so many packets, and steps the rig meanwhile. */
void send_all(struct rdmsg_pkt *link, unsigned int count);

/* Stalls the end, and waits for its next packet, which it does not check. */
struct rte_mbuf *receive_one(struct end *receiver);

#endif
