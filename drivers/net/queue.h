/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An Rx or Tx queue: a one-way packet link, used by whoever has its claim. That is the lcore in a
 * burst, or the keeper while no bursts come. Neither waits for the other.
 */
#ifndef RDMSG_NET_QUEUE_H
#define RDMSG_NET_QUEUE_H

#include <pthread.h>
#include <stdbool.h>

#include <rdmsg_pkt.h>

struct traffic {
	uint64_t packets;
	uint64_t bytes;
};

struct queue {
	/* Fixed while the port runs. */
	struct rdmsg_pkt *link;
	struct rte_mempool *pool; /* an Rx queue's */
	uint16_t descriptors;
	uint16_t port_id;
	bool keeps_input_port; /* the sender's, with metadata */
	bool drops;

	bool claimed;
	pthread_t last_user; /* under the claim */
	uint32_t bursts; /* written by the lcore */
	uint32_t bursts_seen; /* by the keeper */

	/* Packets that came while the keeper had the claim. The lcore adds, the claimant sends. */
	uint32_t backlog_head;
	uint32_t backlog_tail;
	uint32_t backlog_mask;
	struct rte_mbuf *backlog[];
};

/* An Rx queue has a pool, and a Tx queue has none. Free it with rte_free(). */
struct queue *queue_create(uint16_t port_id, uint16_t descriptors, int socket,
			   struct rte_mempool *pool);

void queue_attach(struct queue *queue, struct rdmsg_pkt *link);

uint16_t queue_rx_burst(void *arg, struct rte_mbuf **pkts, uint16_t n);
uint16_t queue_tx_burst(void *arg, struct rte_mbuf **pkts, uint16_t n);

/* The keeper's visit, which leaves the queue alone if there was a burst since the last. */
void queue_tend(struct queue *queue);

/* These two are for a port that is stopping, when nobody else uses the queue. */
void queue_finish(struct queue *queue);
/* Returns what it received and threw away. */
struct traffic queue_drain(struct queue *queue);

#endif
