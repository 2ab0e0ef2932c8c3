/* SPDX-License-Identifier: BSD-3-Clause */
/* The burst functions, and how they share a queue with the keeper. */
#include <string.h>

#include <rte_malloc.h>

#include "queue.h"

/* A poll takes one step of a set-up, or sends one turn's worth. */
#define POLLS_PER_VISIT 4
#define DRAIN_BURST 64

struct queue *
queue_create(uint16_t port_id, uint16_t descriptors, int socket, struct rte_mempool *pool)
{
	uint32_t places = pool != NULL ? 1 : rte_align32prevpow2(descriptors);
	struct queue *queue = rte_zmalloc_socket(
		"net_rdmsg_queue", sizeof(*queue) + places * sizeof(struct rte_mbuf *),
		RTE_CACHE_LINE_SIZE, socket);

	if (queue != NULL) {
		queue->pool = pool;
		queue->descriptors = descriptors;
		queue->port_id = port_id;
		queue->backlog_mask = places - 1;
	}
	return queue;
}

static bool
option_is(const struct rdmsg_pkt *link, const char *name, const char *value)
{
	struct rdmsg_option_info info = {.size = sizeof(info)};

	for (unsigned int i = 0; rdmsg_pkt_option_describe(link, i, &info) == 0; i++)
		if (strcmp(info.name, name) == 0)
			return strcmp(info.value, value) == 0;
	return false;
}

void
queue_attach(struct queue *queue, struct rdmsg_pkt *link)
{
	queue->link = link;
	queue->keeps_input_port = option_is(link, "metadata", "on");
	queue->drops = option_is(link, "slow", "drop");
	queue->last_user = pthread_self();
}

/* The next user detaches the worker, so that a run of bursts on one lcore never has to. */
static inline void
adopt_worker(struct queue *queue)
{
	pthread_t self = pthread_self();

	if (unlikely(!pthread_equal(queue->last_user, self))) {
		rdmsg_worker_detach(rdmsg_pkt_worker(queue->link));
		queue->last_user = self;
	}
}

/* Acquires what unclaim() released: the link, and the backlog's tail. */
static inline bool
claim(struct queue *queue)
{
	if (unlikely(__atomic_exchange_n(&queue->claimed, true, __ATOMIC_ACQUIRE)))
		return false;
	adopt_worker(queue);
	return true;
}

static inline void
unclaim(struct queue *queue)
{
	__atomic_store_n(&queue->claimed, false, __ATOMIC_RELEASE);
}

static inline bool
claim_for_burst(struct queue *queue)
{
	__atomic_store_n(&queue->bursts, queue->bursts + 1, __ATOMIC_RELAXED);
	return claim(queue);
}

uint16_t
queue_rx_burst(void *arg, struct rte_mbuf **pkts, uint16_t n)
{
	struct queue *queue = arg;
	uint16_t port_id = queue->port_id;

	if (!claim_for_burst(queue))
		return 0;
	rdmsg_pkt_poll(queue->link, 0);
	n = rdmsg_pkt_rx_burst(queue->link, pkts, n);
	unclaim(queue);
	if (likely(!queue->keeps_input_port)) {
		for (uint16_t i = 0; i < n; i++)
			pkts[i]->port = port_id;
		return n;
	}
	/* Programs index their tables with it, and a frame that its sender made has none. */
	for (uint16_t i = 0; i < n; i++)
		if (pkts[i]->port == RTE_MBUF_PORT_INVALID)
			pkts[i]->port = port_id;
	return n;
}

/* The head releases the packets to pass_backlog(), whose tail releases their places. */
static uint16_t
add_to_backlog(struct queue *queue, struct rte_mbuf **pkts, uint16_t n)
{
	uint32_t head = queue->backlog_head;
	uint32_t used = head - __atomic_load_n(&queue->backlog_tail, __ATOMIC_ACQUIRE);

	if (rdmsg_pkt_conns(queue->link) == 0 && !queue->drops)
		return 0;
	n = RTE_MIN(n, queue->backlog_mask + 1 - used);
	for (uint16_t i = 0; i < n; i++)
		queue->backlog[head++ & queue->backlog_mask] = pkts[i];
	__atomic_store_n(&queue->backlog_head, head, __ATOMIC_RELEASE);
	return n;
}

/* Returns whether the backlog is now empty. */
static inline bool
pass_backlog(struct queue *queue, bool drop_the_rest)
{
	uint32_t head = __atomic_load_n(&queue->backlog_head, __ATOMIC_ACQUIRE);

	while (unlikely(queue->backlog_tail != head)) {
		uint32_t first = queue->backlog_tail & queue->backlog_mask;
		uint16_t n = RTE_MIN(head - queue->backlog_tail, queue->backlog_mask + 1 - first);
		uint16_t taken = rdmsg_pkt_tx_burst(queue->link, &queue->backlog[first], n);

		if (drop_the_rest) {
			rdmsg_pkt_drop(queue->link, &queue->backlog[first + taken], n - taken);
			taken = n;
		}
		__atomic_store_n(&queue->backlog_tail, queue->backlog_tail + taken,
				 __ATOMIC_RELEASE);
		if (taken < n)
			return false;
	}
	return true;
}

uint16_t
queue_tx_burst(void *arg, struct rte_mbuf **pkts, uint16_t n)
{
	struct queue *queue = arg;

	if (!claim_for_burst(queue))
		return add_to_backlog(queue, pkts, n);
	rdmsg_pkt_poll(queue->link, 0);
	n = pass_backlog(queue, false) ? rdmsg_pkt_tx_burst(queue->link, pkts, n) : 0;
	unclaim(queue);
	return n;
}

void
queue_tend(struct queue *queue)
{
	uint32_t bursts = __atomic_load_n(&queue->bursts, __ATOMIC_RELAXED);

	if (bursts != queue->bursts_seen) {
		queue->bursts_seen = bursts;
		return;
	}
	if (!claim(queue))
		return;
	for (unsigned int i = 0; i < POLLS_PER_VISIT; i++) {
		rdmsg_pkt_poll(queue->link, 0);
		pass_backlog(queue, false);
	}
	unclaim(queue);
}

void
queue_finish(struct queue *queue)
{
	adopt_worker(queue);
	pass_backlog(queue, true);
	rdmsg_pkt_finish(queue->link);
}

struct traffic
queue_drain(struct queue *queue)
{
	struct rte_mbuf *pkts[DRAIN_BURST];
	struct traffic thrown = {0};

	rdmsg_pkt_poll(queue->link, 0);
	thrown.packets = rdmsg_pkt_rx_burst(queue->link, pkts, DRAIN_BURST);
	for (unsigned int i = 0; i < thrown.packets; i++)
		thrown.bytes += pkts[i]->pkt_len;
	rte_pktmbuf_free_bulk(pkts, thrown.packets);
	return thrown;
}
