/* SPDX-License-Identifier: BSD-3-Clause */
/* Creates and drains a queue, and services it while no lcore polls it. */
#include <string.h>

#include <rte_malloc.h>

#include "queue.h"

/* A poll takes one step of a set-up, or sends one turn's worth. */
#define POLLS_PER_TURN 4
#define DRAIN_BURST 64

struct queue *
queue_create(uint16_t descriptors, int socket, struct rte_mempool *pool)
{
	uint32_t slots = pool != NULL ? 1 : rte_align32prevpow2(half_of(descriptors));
	struct queue *queue = rte_zmalloc_socket("net_rdmsg_queue",
						 sizeof(*queue) + slots * sizeof(struct rte_mbuf *),
						 RTE_CACHE_LINE_SIZE, socket);

	if (queue != NULL) {
		queue->pool = pool;
		queue->descriptors = descriptors;
		queue->backlog_mask = slots - 1;
		if (pool != NULL)
			queue->buffer_size =
				rte_pktmbuf_data_room_size(pool) - RTE_PKTMBUF_HEADROOM;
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
	queue->rx = (struct rx_counters){0};
	for (unsigned int i = 0; queue->pool != NULL && i < RX_FILTERED; i++)
		rdmsg_pkt_show_drops(link, rx_drop_names[i], &queue->rx.dropped[i]);
}

bool
queue_service(struct queue *queue)
{
	uint32_t bursts = __atomic_load_n(&queue->bursts, __ATOMIC_RELAXED);
	bool is_polled = bursts != queue->bursts_seen, failed;

	queue->bursts_seen = bursts;
	if ((is_polled && rdmsg_pkt_conns(queue->link) > 0) || !queue_claim(queue))
		return true;
	for (unsigned int i = 0; !is_polled && i < POLLS_PER_TURN; i++) {
		rdmsg_pkt_poll(queue->link, 0);
		queue_pass_backlog(queue, false);
	}
	failed = rdmsg_pkt_failed(queue->link);
	queue_unclaim(queue);
	return !failed;
}

unsigned int
queue_drain(struct queue *queue)
{
	struct rte_mbuf *pkts[DRAIN_BURST] = {queue->bounced};
	unsigned int n = queue->bounced != NULL;

	queue->bounced = NULL;
	queue_adopt_worker(queue);
	if (queue_pass_backlog(queue, false))
		rdmsg_pkt_finish(queue->link);
	rdmsg_pkt_poll(queue->link, 0);
	n += rdmsg_pkt_rx_burst(queue->link, pkts + n, DRAIN_BURST - n);
	rte_pktmbuf_free_bulk(pkts, n);
	return n;
}
