/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The sending side: tx_burst.c takes messages, tx_ring.c holds them, tx_frame.c frames them, and
 * send_queue.c posts them.
 */
#ifndef RDMSG_MSG_TX_H
#define RDMSG_MSG_TX_H

#include "msg/worker.h"

#define TX_TURN 32 /* fragments, before another connection's turn */

/* tx_ring.c. As rdmsg_tx_burst(), with c NULL for a stale handle. */
uint16_t tx_queue(struct rdmsg_worker *w, struct conn *c, struct rte_mbuf *const *msgs, uint16_t n);
void tx_release(struct rdmsg_worker *w, struct conn *c, uint32_t upto);
/* Frees the messages that neither the device nor a replay can need. */
void tx_release_sent(struct rdmsg_worker *w, struct conn *c);
void tx_publish(struct rdmsg_worker *w);
void tx_set_stall(struct rdmsg_worker *w, struct conn *c, enum rdmsg_stall stall);
void tx_raise_writable(struct rdmsg_worker *w, struct conn *c);

/* tx_frame.c. Sends up to about `turn` frames, and queues the connection if it could send more. */
void tx_pump(struct rdmsg_worker *w, struct conn *c, unsigned int turn);

struct tx_batch {
	uint32_t count;
	uint32_t size;
	uint32_t even_length; /* of each message, or 0 if a table of lengths comes first */
};

/* tx_batch.c. Packs up to `most` messages from tx.next on, or none if fewer than two fit. */
struct tx_batch tx_batch_pack(const struct rdmsg_worker *w, const struct conn *c, uint8_t *payload,
			      uint32_t most);

/* send_queue.c */
uint32_t sq_room(const struct rdmsg_worker *w, const struct conn *c);
/* Posts the n slots before sq.head. On failure it takes back the rest and ends the connection. */
bool sq_post(struct rdmsg_worker *w, struct conn *c, const struct rdmsg_send_wr *wrs,
	     unsigned int n);
void sq_post_failed(struct rdmsg_worker *w, struct conn *c, unsigned int unposted, int error);
/* Tells the peer this end's state, now or as soon as the reserved slot is free. */
void sq_send_control(struct rdmsg_worker *w, struct conn *c);
void sq_post_farewell(struct rdmsg_worker *w, struct conn *c);
void sq_post_beacon(struct rdmsg_worker *w, struct conn *c);
void sq_complete(struct rdmsg_worker *w, const struct rdmsg_wc *wc);
/* Takes back every slot before `upto`, which the device must be done with. */
void sq_retire(struct rdmsg_worker *w, struct conn *c, uint32_t upto);

/* send_slots.c */
void slots_use_own(const struct rdmsg_worker *w, struct conn *c);
/* Moves from its own slots to a full ring, if the worker has one left. */
void slots_borrow(struct rdmsg_worker *w, struct conn *c);
/* Does nothing unless it has a loan, and no send outstanding. */
void slots_give_back(struct rdmsg_worker *w, struct conn *c);

#define PUBLISH_THRESHOLD 1024

/* The shared counter is written only once this worker's count has strayed far, or on a tick. */
static inline void
tx_count_mbufs(struct rdmsg_worker *w, int64_t change)
{
	COUNT(w, tx_mbufs, change);
	if (unlikely(w->counters.tx_mbufs - w->published + PUBLISH_THRESHOLD >
		     2 * (uint64_t)PUBLISH_THRESHOLD))
		tx_publish(w);
}

static inline void
tx_count_accepted(struct rdmsg_worker *w, struct conn *c, uint32_t messages, uint64_t bytes)
{
	c->tx.accepted += messages;
	c->tx.bytes += bytes;
	COUNT(w, tx_messages, messages);
	COUNT(w, tx_bytes, bytes);
}

static inline uint32_t
tx_credits(const struct conn *c)
{
	return c->tx.limit - c->tx.spent;
}

static inline uint32_t
fragments_of(const struct conn *c, uint32_t length)
{
	return (length + c->tx.fragment_size - 1) / c->tx.fragment_size;
}

static inline bool
tx_has_work(const struct conn *c)
{
	return c->tx.next != c->tx.head || c->ops.unposted != NULL;
}

static inline bool
tx_can_finish(const struct conn *c)
{
	return c->tx.finishing && c->tx.next == c->tx.head && c->ops.unfinished == NULL;
}

/* A frame with tx_header() was posted. */
static inline void
tx_note_spoken(const struct rdmsg_worker *w, struct conn *c)
{
	c->rx.told_limit = c->rx.limit;
	c->rx.told_taken = c->rx.taken;
	c->tx.spoke_ns = w->tick_ns;
}

static inline void
sq_charge(struct rdmsg_worker *w, struct conn *c, uint32_t sends)
{
	c->sq.data_sends += sends;
	w->data_sends += sends;
}

/* Borrows slots if what waits would fill half of its own, and so call for a completion. */
static inline void
slots_provide(struct rdmsg_worker *w, struct conn *c)
{
	if (c->sq.on_loan)
		return;
	timer_rouse(w, c); /* none dozes with a loan */
	if (unlikely(c->sq.data_sends + (c->tx.head - c->tx.next) >= c->sq.size / 2))
		slots_borrow(w, c);
}

/* Every frame carries the credits and the acknowledgement. */
static inline struct wire_header
tx_header(const struct conn *c)
{
	return (struct wire_header){
		.tag = rte_cpu_to_le_16(c->tx.peer_tag),
		.limit = rte_cpu_to_le_32(c->rx.limit),
		.taken = rte_cpu_to_le_32(c->rx.taken),
	};
}

/* Made in a register: read back whole from separate stores, it would stall the processor. */
static inline wire_header_words
tx_message_header(const struct conn *c, uint32_t length)
{
	return (wire_header_words){
		rte_cpu_to_le_32(WIRE_MESSAGE | (uint32_t)c->tx.peer_tag << 16),
		rte_cpu_to_le_32(length),
		rte_cpu_to_le_32(c->rx.limit),
		rte_cpu_to_le_32(c->rx.taken),
	};
}

static inline uint64_t
sq_wr_id(const struct conn *c, uint32_t position)
{
	return c->sq.wr_base | (position & WR_POSITION_MASK);
}

#endif
