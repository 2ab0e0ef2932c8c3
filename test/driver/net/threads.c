/* SPDX-License-Identifier: BSD-3-Clause */
/* Every queue on a thread of its own, which often pauses so that the service thread takes over. */
#include <pthread.h>

#include "fixture.h"
#include "net/queue.h"

#define QUEUES 2
#define FRAMES 20000
#define BURSTS_BETWEEN_PAUSES 8
#define LONGEST_PAUSE_US 2500

struct poller {
	pthread_t thread;
	uint16_t port;
	uint16_t queue;
	uint64_t done;
	uint64_t wrong;
};

static uint16_t
length_of(uint64_t number)
{
	return number % 7 == 0 ? 1500 : 64;
}

static void
pause_now_and_then(uint64_t *random, bool idle)
{
	if (test_random(random) % BURSTS_BETWEEN_PAUSES == 0)
		usleep(test_random(random) % LONGEST_PAUSE_US);
	else if (idle)
		usleep(10);
}

static void *
transmit(void *arg)
{
	struct poller *poller = arg;
	uint64_t random = poller->queue, deadline = test_now_ns() + PATIENCE_NS;
	struct rte_mbuf *frames[BURST];

	while (poller->done < FRAMES && test_now_ns() < deadline) {
		uint16_t n = RTE_MIN(FRAMES - poller->done, (uint64_t)BURST), sent;

		if (rte_pktmbuf_alloc_bulk(source.pool, frames, n) != 0)
			continue;
		for (uint64_t i = 0, number = poller->done; i < n; i++, number++)
			memcpy(rte_pktmbuf_append(frames[i], length_of(number)), &number,
			       sizeof(number));
		sent = rte_eth_tx_burst(poller->port, poller->queue, frames, n);
		rte_pktmbuf_free_bulk(frames + sent, n - sent);
		poller->done += sent;
		pause_now_and_then(&random, sent == 0);
	}
	return NULL;
}

static void *
receive(void *arg)
{
	struct poller *poller = arg;
	uint64_t random = ~poller->queue, deadline = test_now_ns() + PATIENCE_NS;
	struct rte_mbuf *frames[BURST];

	while (poller->done < FRAMES && test_now_ns() < deadline) {
		uint16_t n = rte_eth_rx_burst(poller->port, poller->queue, frames, BURST);

		for (uint16_t i = 0; i < n; i++, poller->done++)
			poller->wrong += frames[i]->pkt_len != length_of(poller->done) ||
					 *rte_pktmbuf_mtod(frames[i], uint64_t *) != poller->done;
		rte_pktmbuf_free_bulk(frames, n);
		pause_now_and_then(&random, n == 0);
	}
	return NULL;
}

CASE(threads_and_the_service_thread_lose_and_reorder_nothing)
{
	struct poller pollers[4 * QUEUES];

	join("", QUEUES, QUEUES);
	for (unsigned int i = 0; i < RTE_DIM(pollers); i++) {
		pollers[i] = (struct poller){.port = i & 1 ? listener : dialler, .queue = i / 4};
		assert_int_equal(pthread_create(&pollers[i].thread, NULL,
						i & 2 ? transmit : receive, &pollers[i]),
				 0);
	}
	WAIT_UNTIL(stats_of(listener).ipackets > 0);
	for (unsigned int i = 0; i < RTE_DIM(pollers); i++)
		pthread_join(pollers[i].thread, NULL);
	for (unsigned int i = 0; i < RTE_DIM(pollers); i++) {
		assert_int_equal(pollers[i].done, FRAMES);
		assert_int_equal(pollers[i].wrong, 0);
	}
	assert_ledger(dialler, (uint64_t)QUEUES * FRAMES, (uint64_t)QUEUES * FRAMES, 0, 0);
}

/* The race is too rare to wait for, so this takes the claim as the service thread would. */
CASE(bursts_that_meet_the_service_thread_are_taken_and_stay_in_order)
{
	struct queue *queue;
	uint64_t sent = 0, received = 0;

	join("", 1, 1);
	queue = rte_eth_fp_ops[dialler].txq.data[0];
	/* The second round wraps. */
	for (unsigned int waiting = 50; waiting <= 250; waiting += 200) {
		WAIT_UNTIL(!__atomic_exchange_n(&queue->claimed, true, __ATOMIC_ACQUIRE));
		for (unsigned int i = 0; i < waiting; i++)
			assert_true(offer_frame(dialler, make_frame(sent++, 64)));
		__atomic_store_n(&queue->claimed, false, __ATOMIC_RELEASE);
		sent += offer_frame(dialler, make_frame(sent, 64));
		while (received < sent)
			expect_frame(listener, 0, received++, 64);
	}
}

static void *
discard_until_the_peer_goes(void *arg __rte_unused)
{
	struct rte_mbuf *frames[BURST];

	for (; xstat(listener, "disconnects") < 2; usleep(100))
		rte_pktmbuf_free_bulk(frames, rte_eth_rx_burst(listener, 0, frames, BURST));
	return NULL;
}

/* The connection holds one of these frames at a time, so the other waits in the backlog. */
CASE(threads_that_receive_get_the_backlog_of_a_port_that_stops)
{
	const unsigned int frames = 2;
	struct queue *queue;
	pthread_t receiver;

	join("tx_cap=1", 1, 1);
	queue = rte_eth_fp_ops[dialler].txq.data[0];
	WAIT_UNTIL(!__atomic_exchange_n(&queue->claimed, true, __ATOMIC_ACQUIRE));
	for (uint64_t key = 0; key < frames; key++)
		send_frame(dialler, 0, make_frame(key, 16000));
	assert_int_equal(pthread_create(&receiver, NULL, discard_until_the_peer_goes, NULL), 0);
	assert_int_equal(rte_eth_dev_stop(dialler), 0);
	pthread_join(receiver, NULL);
	assert_int_equal(stats_of(dialler).oerrors, 0);
	assert_int_equal(stats_of(dialler).opackets, frames);
}
