/* SPDX-License-Identifier: BSD-3-Clause */
/* Two net_rdmsg ports in one process, on one pool such as testpmd has. */
#ifndef TEST_DRIVER_NET_FIXTURE_H
#define TEST_DRIVER_NET_FIXTURE_H

#include <unistd.h>

#include <rte_ethdev.h>

#include "kit/cases.h"
#include "kit/message.h"

#define PATIENCE_NS (60 * UINT64_C(1000000000))
#define BURST 32
/* It goes by the name of a stock driver that, like it, takes a lock and so suits any thread. */
#define SLEEPING_POOL "stack"

#define WAIT_UNTIL(condition) \
	for (uint64_t until_ = test_now_ns() + PATIENCE_NS; !(condition); usleep(200)) \
		if (test_now_ns() > until_) \
	fail_msg("It never happened: %s", #condition)

extern struct test_source source;
/* As a case begins, these take chains of the longest frames into source.pool. */
extern struct rte_eth_conf port_conf;
extern struct rte_mempool *rx_pool;
extern uint16_t listener, dialler;

/* What was logged during the case. */
const char *logged(void);

/* Returns what rte_eal_hotplug_add() did. `keys` follow "ROLE=the case's address". */
int plug(const char *role, const char *keys, uint16_t *port);
int plug_raw(const char *name, const char *args);
void unplug(uint16_t port);

void configure(uint16_t port, uint16_t rx_queues, uint16_t tx_queues);
void start(uint16_t port, uint16_t rx_queues, uint16_t tx_queues);
/* Plugs and starts both ports, and waits for their links. */
void join(const char *keys, uint16_t listener_queues, uint16_t dialler_queues);
bool is_up(uint16_t port);

uint64_t xstat(uint16_t port, const char *name);
struct rte_eth_stats stats_of(uint16_t port);
void assert_ledger(uint16_t port, uint64_t offered, uint64_t delivered, uint64_t dropped,
		   uint64_t in_doubt);

struct rte_mbuf *make_frame(uint64_t key, uint32_t length);
void send_frame(uint16_t port, uint16_t queue, struct rte_mbuf *frame);
struct rte_mbuf *receive_frame(uint16_t port, uint16_t queue);
void expect_frame(uint16_t port, uint16_t queue, uint64_t key, uint32_t length);

#endif
