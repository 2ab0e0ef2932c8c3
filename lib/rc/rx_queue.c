/* SPDX-License-Identifier: BSD-3-Clause */
/* Hands out queued messages. A batch is unpacked only then. */
#include "rc/rx_queue.h"
#include "path/batch.h"
#include "rc/credit.h"
#include "rc/grant.h"

/* Takes the message at the front, which is not a batch, and frees what paid for it. */
static inline struct rte_mbuf *
dequeue(struct rc_group *g, struct rc_path *p)
{
	struct rte_mbuf *msg = p->queue.first;

	p->queue.first = *queued_next(msg);
	if (msg->packet_type != QUEUED_GRANTED) {
		credit_release(p, msg->nb_segs);
	} else {
		grant_release(g, p, msg->nb_segs);
		credit_update_later(g, p);
	}
	msg->packet_type = 0;
	return msg;
}

/* The last message stays in the frame's own mbuf. Returns 0 only if the pool is empty. */
static unsigned int
unpack(struct rc_group *g, struct rc_path *p, struct rte_mbuf **msgs, unsigned int room,
       uint64_t *bytes)
{
	const struct rx_pool *pool = &g->ctx->rx;
	struct rc_queue *queue = &p->queue;
	struct rte_mbuf *frame = queue->first;
	uint8_t *lengths = buffer_payload(frame);
	unsigned int count = buffer_header(frame)->count, index = queue->batch_index;
	unsigned int n = RTE_MIN(room, count - index - 1);
	uint32_t even_length = rte_le_to_cpu_32(buffer_header(frame)->length);
	const uint8_t *data = lengths + (even_length == 0 ? count * sizeof(rte_le16_t) : 0);
	const uint8_t *from = data + queue->batch_offset, *at;

	/* The reserve's last is for a copy: the application may keep these until it has sent. */
	if (n > 0 && unlikely(rte_mempool_get_bulk(pool->pool, (void **)msgs, n) != 0))
		n = stock_take_reserve(g, msgs, n, 1);
	at = batch_unpack(msgs, n, lengths + index * sizeof(rte_le16_t), even_length, from,
			  pool->rearm, p->base.handle);
	index += n;
	queue->batch_index = index;
	queue->batch_offset = at - data;
	if (index == count - 1 && n < room) {
		uint16_t length =
			even_length != 0 ? even_length : wire_batch_length(lengths, index);

		queue->first = *queued_next(frame);
		queue->batch_index = 0;
		queue->batch_offset = 0;
		memmove(lengths, at, length);
		buffer_set_length(frame, pool->rearm, length);
		message_set_conn(frame, p->base.handle);
		msgs[n++] = frame;
		at += length;
	}
	credit_release(p, n);
	*bytes += at - from;
	return n;
}

/* The messages at the front that are one mbuf each. There are at least `room` in the queue. */
static inline unsigned int
take_singles(struct rc_path *p, struct rte_mbuf **msgs, size_t room, uint64_t *bytes, bool all)
{
	struct rte_mbuf *msg = p->queue.first;
	rdmsg_conn_t handle = p->base.handle;
	size_t field = rdmsg_conn_dynfield_offset, n;
	uint64_t sum = 0;

#pragma GCC unroll 4
	for (n = 0; n < room; n++) {
		rdmsg_conn_t *link = RTE_MBUF_DYNFIELD(msg, field, rdmsg_conn_t *);

		if (!all && unlikely(msg->packet_type != QUEUED_SINGLE))
			break;
		sum += msg->pkt_len;
		msgs[n] = msg;
		memcpy(&msg, link, sizeof(struct rte_mbuf *));
		*link = handle;
	}
	p->queue.first = msg;
	credit_release(p, n);
	*bytes += sum;
	return n;
}

uint32_t
rc_rx(struct path *path, struct rte_mbuf **msgs, uint32_t room, uint64_t *bytes)
{
	struct rc_path *p = rc_path_of(path);
	struct rc_group *g = group_of(p);
	uint32_t n = 0, chained = 0;

	room = RTE_MIN(room, path->arrived - path->taken);
	if (likely(p->queue.only_singles))
		n = take_singles(p, msgs, room, bytes, true);
	while (n < room) {
		if (p->queue.first->packet_type == QUEUED_SINGLE) {
			n += take_singles(p, msgs + n, room - n, bytes, false);
		} else if (p->queue.first->packet_type != QUEUED_BATCH) {
			struct rte_mbuf *msg = dequeue(g, p);

			message_set_conn(msg, path->handle);
			*bytes += msg->pkt_len;
			msgs[n++] = msg;
			chained += msg->nb_segs;
		} else {
			unsigned int unpacked = unpack(g, p, msgs + n, room - n, bytes);

			if (unlikely(unpacked == 0))
				break;
			n += unpacked;
		}
	}
	path->taken += n;
	path->unread = p->queue.first != NULL;
	if (unlikely(chained > 0))
		grant_ahead(g, p, chained);
	if (4 * credit_owed(p) >= p->credit.update_at)
		credit_update_later(g, p);
	return n;
}

void
rc_discard(struct path *path)
{
	struct rc_path *p = rc_path_of(path);
	struct rc_group *g = group_of(p);

	COUNT(g->ctx, rx_discarded, path->arrived - path->taken);
	while (p->queue.first != NULL) {
		struct rte_mbuf *frame = p->queue.first;

		if (frame->packet_type == QUEUED_BATCH) {
			p->queue.first = *queued_next(frame);
			rte_mbuf_raw_free(frame);
		} else {
			rte_pktmbuf_free(dequeue(g, p));
		}
	}
	path->arrived = path->taken;
	path->unread = false;
	credit_release(p, p->credit.held);
	credit_close(g, p);
}
