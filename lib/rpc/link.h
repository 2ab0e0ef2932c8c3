/* SPDX-License-Identifier: BSD-3-Clause */
/* A link's frames: how they are made and read, and the stage on which a burst of them gathers. */
#ifndef RDMSG_RPC_LINK_H
#define RDMSG_RPC_LINK_H

#include "rpc/rpc.h"
#include "util/mbufs.h"

/* Returns NULL if there is no memory, or no place in the table. */
struct link *link_create(struct rdmsg_rpc *rpc, struct peer *peer, uint32_t slots,
			 uint32_t max_message);
void link_free(struct link *link);
/* For the device that the connection is on. */
void link_fit_burst(struct link *link);
/* The slow path of link_flush(). */
void link_keep_unsent(struct link *link, uint32_t sent);
/* Returns a chain of unwritten bytes, or NULL, and then the link has another turn after a tick. */
struct rte_mbuf *link_alloc(struct link *link, uint32_t length);
/* The slow path of link_send(). */
struct rte_mbuf *link_chain_header(struct link *link, struct rte_mbuf *payload, uint32_t length);
/* Both take bytes off a frame's front, and return false if it is too short. */
bool frame_take(struct rte_mbuf *frame, void *to, uint32_t length);
bool frame_take_words(struct rte_mbuf *frame, uint64_t *words, unsigned int count);

static inline void
link_wake(struct link *link)
{
	list_append(&link->rpc->busy, &link->busy_node);
}

static inline void
link_clear_stage(struct link *link)
{
	link->rpc->staged_mbufs -= link->staged_mbufs;
	link->staged = link->staged_mbufs = 0;
}

/* Hands the stage to the connection. Takes NULL. */
static inline void
link_flush(struct link *link)
{
	uint32_t sent;

	if (link == NULL || link->staged == 0 || unlikely(link->blocked))
		return;
	sent = rdmsg_tx_burst(link->rpc->w, link->conn, link->stage, link->staged);
	if (likely(sent == link->staged))
		link_clear_stage(link);
	else
		link_keep_unsent(link, sent);
}

static inline uint32_t
link_stage_room(const struct link *link)
{
	return link->burst - RTE_MIN(link->staged, link->burst);
}

static inline bool
link_holds_frames(const struct link *link)
{
	return link->c->tx.mbufs + link->staged > 0;
}

/* The most mbufs of the tx_pool that a bulk frame takes. */
static inline uint32_t
pool_share(const struct worker_ctx *ctx)
{
	return RTE_MAX(ctx->tx_pool->size / 8, 1u);
}

static inline uint32_t
tx_pool_room(const struct worker_ctx *ctx)
{
	return rte_pktmbuf_data_room_size(ctx->tx_pool) - RTE_PKTMBUF_HEADROOM;
}

/* While it has none, WRITABLE or CLOSED follows. */
static inline bool
link_has_room(struct link *link)
{
	/* What is on the stage when the connection fills stays there, so that must be little. */
	if (link_stage_room(link) == 0 ||
	    (link->staged > 0 && link->stage[link->staged - 1]->nb_segs > 2))
		link_flush(link);
	return likely(!link->blocked && link->c->tx.open);
}

/* For a burst, whose next frame is for this link. Either may be NULL. */
static inline void
link_switch(struct link **staging, struct link *link)
{
	if (*staging != NULL && (*staging != link || link_stage_room(link) == 0))
		link_flush(*staging);
	*staging = link;
}

/* More requests would only bring more replies to keep. */
static inline bool
link_is_backed_up(const struct link *link)
{
	return link->blocked && !list_is_empty(&link->due) && !link->is_pressed;
}

static inline bool
link_takes_requests(const struct link *link)
{
	return likely(!link_is_backed_up(link) && list_is_empty(&link->waiting));
}

static inline uint32_t
frame_header_length(unsigned int words)
{
	return sizeof(struct rpc_header) + words * sizeof(uint64_t);
}

static inline void
frame_write(uint8_t *to, struct rpc_header header, const uint64_t *words, unsigned int count)
{
	memcpy(to, &header, sizeof(header));
	for (unsigned int i = 0; i < count; i++)
		memcpy(to + frame_header_length(i), &(rte_le64_t){rte_cpu_to_le_64(words[i])},
		       sizeof(uint64_t));
}

/* An external buffer may be read-only, or be the application's own bytes. */
static inline bool
may_prepend(struct rte_mbuf *msg, uint32_t length)
{
	return likely(rte_pktmbuf_headroom(msg) >= length && rte_mbuf_refcnt_read(msg) == 1) &&
	       (likely(RTE_MBUF_DIRECT(msg)) || rdmsg_mbuf_is_plain_pinned(msg, msg->pool));
}

/*
 * Stages a frame, on a link that has room. The payload may be NULL. Returns false, with the payload
 * unchanged, for want of an mbuf.
 */
static __rte_always_inline bool
link_send(struct link *link, struct rpc_header header, const uint64_t *words, unsigned int count,
	  struct rte_mbuf *payload)
{
	uint32_t length = frame_header_length(count);
	struct rte_mbuf *frame = payload;

	if (likely(payload != NULL && may_prepend(payload, length))) {
		frame->data_off -= length;
		frame->data_len += length;
		frame->pkt_len += length;
	} else {
		frame = link_chain_header(link, payload, length);
		if (frame == NULL)
			return false;
	}
	frame_write(rte_pktmbuf_mtod(frame, uint8_t *), header, words, count);
	link->stage[link->staged++] = frame;
	return true;
}

/* For an application's message, which must leave room for a header's segment. */
static inline bool
payload_is_sound(const struct rte_mbuf *msg)
{
	return msg == NULL ||
	       likely(msg->nb_segs == 1 && msg->next == NULL && msg->pkt_len == msg->data_len) ||
	       (msg->nb_segs < RTE_MBUF_MAX_NB_SEGS && rdmsg_chain_is_sound(msg));
}

static inline uint64_t
payload_length(const struct rte_mbuf *msg)
{
	return msg != NULL ? msg->pkt_len : 0;
}

static inline bool
range_fits(uint64_t offset, uint64_t length, uint64_t whole)
{
	return offset <= whole && length <= whole - offset;
}

#endif
