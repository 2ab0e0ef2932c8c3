/* SPDX-License-Identifier: BSD-3-Clause */
/* Hands out queued messages, connection by connection. A batch is unpacked only then. */
#include "msg/rx.h"
#include "util/copy.h"

void
rx_update_ready(struct rdmsg_worker *w, struct conn *c)
{
	if (c->rx.first != NULL && c->rx.announced && !c->rx.paused)
		list_append(&w->rx_ready, &c->rx_link);
	else
		list_remove(&c->rx_link);
}

static inline void
set_conn(struct rte_mbuf *msg, rdmsg_conn_t handle)
{
	*RTE_MBUF_DYNFIELD(msg, rdmsg_conn_dynfield_offset, rdmsg_conn_t *) = handle;
}

/* Takes the message at the front, which is not a batch, and frees what paid for it. */
static inline struct rte_mbuf *
dequeue(struct rdmsg_worker *w, struct conn *c)
{
	struct rte_mbuf *msg = c->rx.first;

	c->rx.first = *queued_next(msg);
	if (msg->packet_type == QUEUED_GRANTED)
		grant_release(w, c, msg->nb_segs);
	else
		c->rx.held -= msg->nb_segs;
	msg->packet_type = 0;
	return msg;
}

/* A function of its own, so that its loop has all the registers. Returns where it stopped. */
static __rte_noinline const uint8_t *
copy_out(struct rte_mbuf *const *msgs, size_t n, const uint8_t *lengths, size_t even_length,
	 const uint8_t *at, mbuf_rearm rearm, rdmsg_conn_t handle)
{
	const size_t field = rdmsg_conn_dynfield_offset;

	for (size_t i = 0; i < n; i++) {
		struct rte_mbuf *msg = msgs[i];
		size_t length = even_length != 0 ? even_length : wire_batch_length(lengths, i);

		rdmsg_copy_short(buffer_payload(msg), at, length);
		buffer_set_length(msg, rearm, length);
		*RTE_MBUF_DYNFIELD(msg, field, rdmsg_conn_t *) = handle;
		at += length;
	}
	return at;
}

/* The last message stays in the frame's own mbuf. Returns 0 only if the pool is empty. */
static unsigned int
unpack(struct rdmsg_worker *w, struct conn *c, struct rte_mbuf **msgs, unsigned int room,
       uint64_t *bytes)
{
	struct rte_mbuf *frame = c->rx.first;
	uint8_t *lengths = buffer_payload(frame);
	unsigned int count = buffer_header(frame)->count, index = c->rx.batch_index;
	unsigned int n = RTE_MIN(room, count - index - 1);
	uint32_t even_length = rte_le_to_cpu_32(buffer_header(frame)->length);
	const uint8_t *data = lengths + (even_length == 0 ? count * sizeof(rte_le16_t) : 0);
	const uint8_t *from = data + c->rx.batch_offset, *at;
	rdmsg_conn_t handle = c->handle;

	if (n > 0 && unlikely(rte_mempool_get_bulk(w->stock.pool, (void **)msgs, n) != 0))
		n = recv_stock_take_for_unpacking(w, msgs, n);
	at = copy_out(msgs, n, lengths + index * sizeof(rte_le16_t), even_length, from,
		      w->stock.rearm, handle);
	index += n;
	c->rx.batch_index = index;
	c->rx.batch_offset = at - data;
	if (index == count - 1 && n < room) {
		uint16_t length =
			even_length != 0 ? even_length : wire_batch_length(lengths, index);

		c->rx.first = *queued_next(frame);
		c->rx.batch_index = 0;
		c->rx.batch_offset = 0;
		memmove(lengths, at, length);
		buffer_set_length(frame, w->stock.rearm, length);
		set_conn(frame, handle);
		msgs[n++] = frame;
		at += length;
	}
	c->rx.held -= n;
	*bytes += at - from;
	return n;
}

/* The messages at the front that are one mbuf each. */
static inline unsigned int
take_singles(struct conn *c, struct rte_mbuf **msgs, size_t room, uint64_t *bytes)
{
	struct rte_mbuf *msg = c->rx.first;
	rdmsg_conn_t handle = c->handle;
	size_t field = rdmsg_conn_dynfield_offset, n;
	uint64_t sum = 0;

#pragma GCC unroll 4
	for (n = 0; n < room; n++) {
		struct rte_mbuf *next;

		if (msg == NULL || msg->packet_type != QUEUED_SINGLE)
			break;
		next = *RTE_MBUF_DYNFIELD(msg, field, struct rte_mbuf **);
		sum += msg->pkt_len;
		*RTE_MBUF_DYNFIELD(msg, field, rdmsg_conn_t *) = handle;
		msgs[n] = msg;
		msg = next;
	}
	c->rx.first = msg;
	c->rx.held -= n;
	*bytes += sum;
	return n;
}

static inline unsigned int
take_from(struct rdmsg_worker *w, struct conn *c, struct rte_mbuf **msgs, unsigned int room)
{
	uint64_t bytes = 0;
	unsigned int n = 0;

	do {
		if (c->rx.first->packet_type == QUEUED_SINGLE) {
			n += take_singles(c, msgs + n, room - n, &bytes);
		} else if (c->rx.first->packet_type != QUEUED_BATCH) {
			struct rte_mbuf *msg = dequeue(w, c);

			set_conn(msg, c->handle);
			bytes += msg->pkt_len;
			msgs[n++] = msg;
		} else {
			unsigned int unpacked = unpack(w, c, msgs + n, room - n, &bytes);

			if (unlikely(unpacked == 0))
				break;
			n += unpacked;
		}
	} while (n < room && c->rx.first != NULL);
	c->rx.taken += n;
	c->rx.received += n;
	c->rx.bytes += bytes;
	COUNT(w, rx_messages, n);
	COUNT(w, rx_bytes, bytes);
	return n;
}

uint16_t
rdmsg_rx_burst(struct rdmsg_worker *w, struct rte_mbuf **msgs, uint16_t n)
{
	unsigned int got = 0;

	ASSERT_OWNER(w);
	while (!list_is_empty(&w->rx_ready) && got < n) {
		struct conn *c = LIST_FRONT(&w->rx_ready, struct conn, rx_link);

		got += take_from(w, c, msgs + got, n - got);
		/* The next poll does the refill, so that it does not delay these messages. */
		if (4 * credit_owed(c) >= c->rx.update_at)
			list_append(&w->credits_due, &c->credit_link);
		list_remove(&c->rx_link);
		if (c->rx.first != NULL) {
			list_append(&w->rx_ready, &c->rx_link);
			break;
		}
		if (unlikely(c->rx.peer_finished || c->state != CONN_ESTABLISHED))
			event_settle(w, c);
	}
	return got;
}

void
rx_discard_queue(struct rdmsg_worker *w, struct conn *c)
{
	COUNT(w, rx_discarded, c->rx.arrived - c->rx.taken);
	while (c->rx.first != NULL) {
		struct rte_mbuf *frame = c->rx.first;

		if (frame->packet_type == QUEUED_BATCH) {
			c->rx.first = *queued_next(frame);
			rte_mbuf_raw_free(frame);
		} else {
			rte_pktmbuf_free(dequeue(w, c));
		}
	}
	c->rx.arrived = c->rx.taken;
	c->rx.held = 0;
	list_remove(&c->rx_link);
}
