/* SPDX-License-Identifier: BSD-3-Clause */
/* Moves a stream's bytes through its inner path. */
#include "secure/group.h"

#define RX_BURST 32

/* Inner paths are always at a list's tail, since they are collected after every call. */
static struct secure_path *
take_last(const struct secure_group *g, struct list *list, size_t link_offset)
{
	struct path *inner = RTE_PTR_SUB(list->prev, link_offset);

	if (list_is_empty(list) || inner->group != g->inner)
		return NULL;
	list_remove(list->prev);
	return inner->owner;
}

void
secure_collect(struct path_group *group)
{
	struct secure_group *g = secure_group_of(group);
	struct worker_ctx *ctx = group->ctx;
	struct secure_path *p;
	struct list slow;

	while ((p = take_last(g, &ctx->readable, offsetof(struct path, readable_link))) != NULL ||
	       (p = take_last(g, &ctx->writable, offsetof(struct path, writable_link))) != NULL ||
	       (p = take_last(g, &ctx->changed, offsetof(struct path, changed_link))) != NULL)
		stream_make_ready(&p->stream);
	list_init(&slow);
	while ((p = take_last(g, &ctx->slow, offsetof(struct path, slow_link))) != NULL)
		list_append(&slow, &p->stream.base.slow_link);
	list_splice(&ctx->slow, &slow);
	group->failure = g->inner->failure;
	group->lag_ns = g->inner->lag_ns;
}

void
secure_forget_chunks(struct secure_path *p)
{
	p->chunks.first = p->chunks.end = 0;
}

static void
cut_chunks(struct secure_path *p, uint8_t *bytes, size_t length)
{
	struct secure_chunks *chunks = &p->chunks;

	for (secure_forget_chunks(p); chunks->end < SECURE_CHUNKS && length > 0; chunks->end++) {
		struct rte_mbuf *chunk = &chunks->mbufs[chunks->end];

		chunk->buf_addr = bytes;
		chunk->nb_segs = 1;
		chunk->pkt_len = RTE_MIN(length, (size_t)p->inner->terms.fragment_size);
		chunk->data_len = chunk->pkt_len;
		bytes += chunk->pkt_len;
		length -= chunk->pkt_len;
	}
}

/* Returns the bytes that went. */
static size_t
send_chunks(struct secure_path *p)
{
	struct secure_chunks *chunks = &p->chunks;
	struct rte_mbuf *msgs[SECURE_CHUNKS];
	uint32_t count = chunks->end - chunks->first;
	size_t bytes = 0;

	for (uint32_t i = 0; i < count; i++)
		msgs[i] = &chunks->mbufs[chunks->first + i];
	for (count = p->inner->ops->tx(p->inner, msgs, count); count > 0; count--)
		bytes += chunks->mbufs[chunks->first++].pkt_len;
	return bytes;
}

size_t
secure_write(struct stream_path *stream, struct iovec *pieces, size_t count __rte_unused,
	     size_t length)
{
	struct secure_path *p = secure_path_of(&stream->base);
	size_t done = 0;

	p->inner->terms.is_finishing = stream->base.flags & PATH_FINISH;
	while (done < length && p->inner->state == PATH_UP) {
		if (p->chunks.first == p->chunks.end)
			cut_chunks(p, RTE_PTR_ADD(pieces->iov_base, done), length - done);
		done += send_chunks(p);
		if (p->inner->stall != RDMSG_STALL_NONE)
			break;
	}
	secure_collect(stream->base.group);
	if (done == length)
		stream->base.flags_out = stream->out.told.flags;
	return done;
}

uint32_t
secure_receive(struct secure_path *p)
{
	struct path *inner = p->inner;
	uint64_t bytes = 0;

	for (uint32_t n = 1, all = 0;
	     n > 0 && inner->unread && bytes < STREAM_MAX_PAYLOAD && all < STREAM_MAX_IOV;
	     all += n) {
		struct rte_mbuf *msgs[RX_BURST];

		n = inner->ops->rx(inner, msgs, RX_BURST, &bytes);
		/* Before the stream lists its own path. */
		secure_collect(p->stream.base.group);
		for (uint32_t i = 0; i < n; i++)
			stream_input(&p->stream, rte_pktmbuf_mtod(msgs[i], uint8_t *),
				     msgs[i]->data_len);
		rte_pktmbuf_free_bulk(msgs, n);
	}
	if (inner->unread)
		stream_make_ready(&p->stream);
	if (bytes > 0 && p->stream.base.state < PATH_STOPPING)
		stream_rx_look(&p->stream);
	return bytes;
}
