/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An Rx or Tx queue: a one-way packet link, used by whoever has its claim. That is the lcore in a
 * burst, or the service thread while no bursts come. Neither waits for the other.
 *
 * The service thread allocates and frees the mbufs that a link holds. So a link gets only mbufs
 * that any thread may handle, and a burst copies all others through the queue's bounce pool.
 */
#ifndef RDMSG_NET_QUEUE_H
#define RDMSG_NET_QUEUE_H

#include <pthread.h>
#include <stdbool.h>

#include <rdmsg_pkt.h>

/* The longest frame that a Tx queue's bounce pool has to hold. */
#define BOUNCE_FRAME_MAX (256 * 1024)

/* Those before RX_FILTERED are errors. */
enum rx_verdict {
	RX_TOO_LONG,
	RX_RUNT,
	RX_FILTERED,
	RX_PASSED,
};

/* Of their xstats. */
extern const char *const rx_drop_names[RX_PASSED];

/* What a port's Rx queues hand out. Control calls change it while they run. */
struct rx_filter {
	uint64_t mac; /* its first six bytes */
	uint16_t mtu;
	bool promiscuous;
	bool all_multicast;
};

/* Since the start. Written by bursts, and read by any thread. */
struct rx_counters {
	uint64_t packets;
	uint64_t bytes;
	uint64_t no_mbuf;
	uint64_t dropped[RX_PASSED];
};

struct queue {
	/* Fixed while the port runs. */
	struct rdmsg_pkt *link;
	struct rte_mempool *pool; /* an Rx queue's */
	struct rte_mempool *bounce_pool; /* an Rx queue has one only if it needs it */
	const struct rx_filter *filter;
	const char *port_name;
	uint32_t thread_safe_ops; /* a bit for each mempool driver */
	uint16_t descriptors;
	uint16_t port_id;
	uint16_t buffer_size; /* of an Rx queue's mbufs */
	bool scatters;
	bool keeps_input_port; /* the sender's, with metadata */
	bool drops;

	bool claimed;
	pthread_t last_user; /* under the claim */
	uint32_t bursts; /* written by the lcore */
	uint32_t bursts_seen; /* by the service thread */

	struct rx_counters rx;
	struct rte_mbuf *bounced; /* received, and waiting for an mbuf of the pool */

	/* Frames that the link has yet to take. The lcore adds; whoever has the claim sends. */
	uint32_t backlog_head;
	uint32_t backlog_tail;
	uint32_t backlog_mask;
	struct rte_mbuf *backlog[];
};

/* A Tx queue's descriptors are half its backlog, and half what a connection may hold. */
static inline uint32_t
half_of(uint16_t descriptors)
{
	return RTE_MAX(descriptors / 2, 1);
}

/* queue.c. An Rx queue has a pool, and a Tx queue has none. Free it with rte_free(). */
struct queue *queue_create(uint16_t descriptors, int socket, struct rte_mempool *pool);
void queue_attach(struct queue *queue, struct rdmsg_pkt *link);
/*
 * For the service thread. It skips a connected queue that has had a burst since the last call.
 * Returns false if it finds that the queue's device has died.
 */
bool queue_service(struct queue *queue);
/*
 * One step towards a close, when nobody else uses the queue. Returns how many frames it received
 * and threw away.
 */
unsigned int queue_drain(struct queue *queue);

/* rx.c */
uint16_t queue_rx_burst(void *arg, struct rte_mbuf **pkts, uint16_t n);

/* tx.c */
uint16_t queue_tx_burst(void *arg, struct rte_mbuf **pkts, uint16_t n);
/* For whoever has the claim. Returns whether the backlog is now empty. */
bool queue_pass_backlog(struct queue *queue, bool drop_the_rest);

/* The next user detaches the worker, so that a run of bursts on one lcore never has to. */
static inline void
queue_adopt_worker(struct queue *queue)
{
	pthread_t self = pthread_self();

	if (unlikely(!pthread_equal(queue->last_user, self))) {
		rdmsg_worker_detach(rdmsg_pkt_worker(queue->link));
		queue->last_user = self;
	}
}

/* Acquires what queue_unclaim() released: the link, and the backlog's tail. */
static inline bool
queue_claim(struct queue *queue)
{
	if (unlikely(__atomic_exchange_n(&queue->claimed, true, __ATOMIC_ACQUIRE)))
		return false;
	queue_adopt_worker(queue);
	return true;
}

static inline void
queue_unclaim(struct queue *queue)
{
	__atomic_store_n(&queue->claimed, false, __ATOMIC_RELEASE);
}

static inline bool
queue_claim_for_burst(struct queue *queue)
{
	__atomic_store_n(&queue->bursts, queue->bursts + 1, __ATOMIC_RELAXED);
	return queue_claim(queue);
}

#endif
