/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A benchmark: what an idle tcp device costs a busy shm connection. One thread runs both ends, so
 * that the distance between cores plays no part, and the set-ups take short turns.
 */
#include <stdio.h>

#include <rte_eal.h>

#include "kit/pool.h"
#include "kit/test.h"
#include "util/option.h"
#include <rdmsg.h>

#define KEYS "max_conns=8,max_message=64k,timeout=10min"
#define ROUNDS 201
#define TURN_NS (5 * RDMSG_MILLISECOND)
#define MAX_BURST 32
#define LENGTH 64

struct end {
	struct rdmsg_worker *worker;
	rdmsg_conn_t conn; /* the latest to connect */
};

static struct setup {
	const char *name, *spec;
	bool has_tcp_peer;
	struct end ends[2];
	double ratios[ROUNDS];
} setups[] = {
	{"shm alone", "shm," KEYS},
	{"nothing, as a control", "shm," KEYS},
	{"an idle tcp device", "shm+tcp," KEYS},
	{"an idle tcp connection", "shm+tcp," KEYS, true},
};

/* One for all, since where a pool lies changes the rate by more than is to be measured. */
static struct rte_mempool *pool;

static void
require(bool condition)
{
	if (!condition)
		rte_exit(EXIT_FAILURE, "%s\n", rdmsg_last_error());
}

static struct end
open_end(const char *spec)
{
	struct end end = {0};
	struct rdmsg *engine = rdmsg_open(spec);

	require(engine != NULL);
	end.worker = rdmsg_worker_create(engine, &(struct rdmsg_worker_conf){.rx_pool = pool});
	require(end.worker != NULL);
	return end;
}

static void
poll_end(struct end *end)
{
	struct rdmsg_event event;

	if (rdmsg_poll(end->worker, &event, 1, 0) == 0)
		return;
	require(event.type != RDMSG_EVENT_CLOSED);
	if (event.type == RDMSG_EVENT_REQUEST)
		rdmsg_accept(end->worker, event.conn, NULL);
	if (event.type == RDMSG_EVENT_CONNECTED)
		end->conn = event.conn;
}

static void
join(struct end *from, struct end *to, const char *address)
{
	struct rdmsg_listener *listener;

	require(rdmsg_listen(to->worker, address, &listener) == 0 &&
		rdmsg_connect(from->worker, rdmsg_listener_address(listener), NULL, NULL) == 0);
	for (from->conn = to->conn = 0; from->conn == 0 || to->conn == 0; poll_end(to))
		poll_end(from);
}

static __rte_noinline uint64_t
stream(struct end *ends, uint16_t burst)
{
	uint64_t until_ns = test_now_ns() + TURN_NS, count = 0;
	struct rte_mbuf *msgs[MAX_BURST];

	for (unsigned int i = 0; i % 64 != 0 || test_now_ns() < until_ns; i++) {
		uint16_t n;

		require(rte_pktmbuf_alloc_bulk(pool, msgs, burst) == 0);
		for (n = 0; n < burst; n++)
			memset(rte_pktmbuf_append(msgs[n], LENGTH), n, LENGTH);
		n = rdmsg_tx_burst(ends[0].worker, ends[0].conn, msgs, burst);
		rte_pktmbuf_free_bulk(msgs + n, burst - n);
		poll_end(&ends[0]);
		poll_end(&ends[1]);
		n = rdmsg_rx_burst(ends[1].worker, msgs, MAX_BURST);
		rte_pktmbuf_free_bulk(msgs, n);
		count += n;
	}
	return count;
}

static int
by_size(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

static void
measure(uint16_t burst)
{
	for (unsigned int round = 0; round < ROUNDS; round++) {
		double alone = (double)stream(setups[0].ends, burst);

		for (struct setup *at = setups + 1; at < setups + RTE_DIM(setups); at++)
			at->ratios[round] = (double)stream(at->ends, burst) / alone;
	}
	for (struct setup *at = setups + 1; at < setups + RTE_DIM(setups); at++) {
		qsort(at->ratios, ROUNDS, sizeof(double), by_size);
		printf("Bursts of %u beside %s: %.3f of the rate of %s\n", burst, at->name,
		       at->ratios[ROUNDS / 2], setups[0].name);
	}
}

int
main(void)
{
	struct end tcp_peer;

	test_eal_init(256);
	pool = test_pool_create(8191, 256, RTE_MBUF_DEFAULT_BUF_SIZE);
	tcp_peer = open_end("tcp," KEYS);
	for (struct setup *at = setups; at < setups + RTE_DIM(setups); at++) {
		for (size_t i = 0; i < RTE_DIM(at->ends); i++) {
			at->ends[i] = open_end(at->spec);
			if (at->has_tcp_peer)
				join(&tcp_peer, &at->ends[i], "127.0.0.1:0");
		}
		join(&at->ends[0], &at->ends[1], "idle-device:0");
	}
	measure(1);
	measure(MAX_BURST);
	return 0;
}
