/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The receiving side: recv_queue.c posts buffers, rx_frame.c and rx_control.c check what lands
 * in them, rx_deliver.c hands it out, and credit.c and grant.c decide what peers may send.
 */
#ifndef RDMSG_MSG_RX_H
#define RDMSG_MSG_RX_H

#include "msg/worker.h"

#define MAX_PEER_CREDITS UINT16_MAX

/* What a queued mbuf is, kept in its packet_type until it is handed out. */
enum queued_kind {
	QUEUED_SINGLE,
	QUEUED_CHAIN, /* paid for in credits */
	QUEUED_GRANTED,
	QUEUED_BATCH,
};

/* recv_queue.c */
/* Posts up to the queue's promise, and returns by how many buffers it fell short. */
uint32_t recv_queue_refill(struct rdmsg_worker *w, struct recv_queue *queue);
/* Refills the SRQ, and returns to the pool the spares that are not set aside. */
void recv_stock_settle(struct rdmsg_worker *w);
mbuf_rearm recv_stock_rearm(struct rte_mempool *pool);
bool recv_stock_set_aside(struct rdmsg_worker *w, uint32_t mbufs);
/* For when the pool could not give n at once. Returns how many it has. */
unsigned int recv_stock_take_for_unpacking(struct rdmsg_worker *w, struct rte_mbuf **mbufs,
					   unsigned int n);
/* Frees the buffers that a destroyed QP took and never completed. */
void recv_queue_reclaim(struct rdmsg_worker *w, struct conn *c);
void recv_stock_free(struct rdmsg_worker *w);

/* rx_frame.c */
void rx_complete(struct rdmsg_worker *w, const struct rdmsg_wc *wcs, unsigned int n);

/* rx_control.c. Returns NULL, or what was wrong with the frame, whose mbuf is then the caller's. */
const char *rx_take_control(struct rdmsg_worker *w, struct conn *c, struct rte_mbuf *mbuf,
			    uint32_t size);

/* rx_deliver.c */
void rx_update_ready(struct rdmsg_worker *w, struct conn *c);
void rx_discard_queue(struct rdmsg_worker *w, struct conn *c);

/* credit.c */
void credit_set_window(struct conn *c, uint32_t window);
/* What a handshake can give now. Messages from an earlier QP may still take up the window. */
uint8_t credit_initial(const struct conn *c);
bool credit_open(struct rdmsg_worker *w, struct conn *c);
void credit_update(struct rdmsg_worker *w, struct conn *c);
void credit_visit(struct rdmsg_worker *w, struct conn *c);
void credit_close(struct rdmsg_worker *w, struct conn *c);

/* grant.c */
void grant_update_queue(struct rdmsg_worker *w, struct conn *c);
void grant_serve(struct rdmsg_worker *w);
void grant_release(struct rdmsg_worker *w, struct conn *c, uint32_t mbufs);
/* Drops the message being received, and the grant that is unused or being used. */
void grant_cancel(struct rdmsg_worker *w, struct conn *c);

/* A frame's header lies in the headroom, so that the payload starts where an mbuf's data does. */
static inline struct wire_header *
buffer_header(const struct rte_mbuf *mbuf)
{
	return (struct wire_header *)((char *)mbuf->buf_addr + RTE_PKTMBUF_HEADROOM) - 1;
}

static inline uint8_t *
buffer_payload(const struct rte_mbuf *mbuf)
{
	return (uint8_t *)mbuf->buf_addr + RTE_PKTMBUF_HEADROOM;
}

/*
 * Makes a raw mbuf one segment of so many bytes, as rte_pktmbuf_reset() would, in fewer stores. The
 * pool keeps `next` NULL.
 */
static inline void
buffer_set_length(struct rte_mbuf *mbuf, mbuf_rearm rearm, uint32_t length)
{
	uint32_t data_len_and_vlan = RTE_BYTE_ORDER == RTE_LITTLE_ENDIAN ? length : length << 16;

	memcpy(RTE_PTR_ADD(mbuf, offsetof(struct rte_mbuf, data_off)), &rearm, sizeof(rearm));
	mbuf->packet_type = 0;
	mbuf->pkt_len = length;
	memcpy(RTE_PTR_ADD(mbuf, offsetof(struct rte_mbuf, data_len)), &data_len_and_vlan,
	       sizeof(data_len_and_vlan));
	mbuf->vlan_tci_outer = 0;
	mbuf->tx_offload = 0;
}

static inline struct rte_mbuf **
queued_next(struct rte_mbuf *mbuf)
{
	return RTE_MBUF_DYNFIELD(mbuf, rdmsg_conn_dynfield_offset, struct rte_mbuf **);
}

static inline void
keep_spare(struct rdmsg_worker *w, struct rte_mbuf *mbuf)
{
	w->stock.spares[w->stock.spare_count++] = mbuf;
}

static inline bool
has_credits(const struct conn *c, uint32_t credits)
{
	return c->rx.told_limit - c->rx.spent >= credits;
}

/* Nothing else may start while a message is incomplete, asked for or granted. */
static inline bool
may_start_message(const struct conn *c)
{
	return (c->rx.left | c->rx.grant_size | (c->rx.asks ^ c->rx.grants) |
		c->rx.peer_finished) == 0;
}

/* The credits that could be given now. Negative while a window that shrank is still in use. */
static inline int32_t
credit_owed(const struct conn *c)
{
	return (int32_t)(c->rx.window - c->rx.held - (c->rx.limit - c->rx.spent));
}

static inline bool
credit_peer_is_low(const struct conn *c)
{
	return 2 * (c->rx.told_limit - c->rx.spent) <= c->rx.window;
}

#endif
