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
/* Stands for a driver that only the application's thread may use, as ring_sp_sc or bucket. */
#define WATCHED_POOL "test_watched"

#define WAIT_UNTIL(condition) \
	for (uint64_t until_ = test_now_ns() + PATIENCE_NS; !(condition); usleep(200)) \
		if (test_now_ns() > until_) \
	fail_msg("It never happened: %s", #condition)

extern struct test_source source;
/* As a case begins, these take chains of the longest frames into source.pool. */
extern struct rte_eth_conf port_conf;
extern struct rte_mempool *rx_pool;
extern uint16_t rx_descriptors; /* 0, the default, as a case begins */
extern uint16_t listener, dialler;
/* Calls into a WATCHED_POOL, or of note_thread(), from any thread but the first. None may come. */
extern unsigned int foreign_calls;

void note_thread(void);
/* Hands a pool to the audit, which expects it to be full once the ports have gone, and frees it. */
struct rte_mempool *audited(struct rte_mempool *pool);

/* What was logged during the case. */
const char *logged(void);

/* Returns the port. `keys` follow "ROLE=the case's address". */
uint16_t plug(const char *role, const char *keys);
/* Returns what rte_eal_hotplug_add() did. */
int plug_raw(const char *name, const char *args);
void unplug(uint16_t port);

void configure(uint16_t port, uint16_t rx_queues, uint16_t tx_queues);
void start(uint16_t port, uint16_t rx_queues, uint16_t tx_queues);
/* Plugs and starts both ports. The second also waits for their links. */
void start_both(const char *listener_keys, const char *dialler_keys);
void join(const char *keys, uint16_t listener_queues, uint16_t dialler_queues);
bool is_up(uint16_t port);

uint64_t xstat(uint16_t port, const char *name);
/* `way` is "rx" or "tx". */
uint64_t queue_xstat(uint16_t port, const char *way, unsigned int queue, const char *what);
struct rte_eth_stats stats_of(uint16_t port);
void assert_ledger(uint16_t port, uint64_t offered, uint64_t delivered, uint64_t dropped,
		   uint64_t in_doubt);

struct rte_mbuf *make_frame(uint64_t key, uint32_t length);
struct rte_mbuf *make_frame_in(struct rte_mempool *pool, uint64_t key, uint32_t length);
/* One burst on Tx queue 0. It frees a frame that is not taken, and returns false. */
bool offer_frame(uint16_t port, struct rte_mbuf *frame);
void send_frame(uint16_t port, uint16_t queue, struct rte_mbuf *frame);
struct rte_mbuf *receive_frame(uint16_t port, uint16_t queue);
void expect_frame(uint16_t port, uint16_t queue, uint64_t key, uint32_t length);

#endif
