/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Checks each receive completion and the frame that it brought. A handler returns NULL, or what was
 * wrong with the frame, in which case it has changed nothing that teardown relies on.
 */
#include "msg/rx.h"
#include "msg/tx.h"

static inline void
enqueue(struct rdmsg_worker *w, struct conn *c, struct rte_mbuf *mbuf, uint32_t messages)
{
	*queued_next(mbuf) = NULL;
	if (c->rx.first != NULL) {
		*queued_next(c->rx.last) = mbuf;
	} else {
		c->rx.first = mbuf;
		if (likely(c->rx.announced && !c->rx.paused))
			list_append(&w->rx_ready, &c->rx_link);
	}
	c->rx.last = mbuf;
	c->rx.arrived += messages;
}

static inline void
spend(struct conn *c, uint32_t credits)
{
	c->rx.spent += credits;
	c->rx.held += credits;
	c->rx.queue->promised -= credits;
}

/* The grant pays for the message's mbufs, so the credit is renewed at once, backed by a spare. */
static void
spend_grant(struct rdmsg_worker *w, struct conn *c, bool took_mbuf)
{
	c->rx.spent++;
	c->rx.limit++;
	c->rx.grant_left -= took_mbuf;
	w->stock.spares_reserved -= took_mbuf;
	if (c->rx.queue->owner != NULL)
		recv_queue_refill(w, c->rx.queue);
	if (credit_peer_is_low(c))
		list_append(&w->credits_due, &c->credit_link);
}

/* Fills the message's last mbuf from the fragment. Returns the bytes that are left of that. */
static __rte_noinline uint32_t
pack_fragment(const struct rdmsg_worker *w, struct conn_rx *rx, uint8_t *payload, uint32_t size)
{
	struct rte_mbuf *last = rx->partial_last;
	uint32_t moved = RTE_MIN(size, w->limits.rx_buffer_size - last->data_len);

	memcpy(buffer_payload(last) + last->data_len, payload, moved);
	memmove(payload, payload + moved, size - moved);
	last->data_len += moved;
	rx->partial->pkt_len += moved;
	return size - moved;
}

static void
append_segment(const struct rdmsg_worker *w, struct conn_rx *rx, struct rte_mbuf *mbuf,
	       uint32_t size)
{
	buffer_set_length(mbuf, w->stock.rearm, size);
	if (rx->partial == NULL) {
		rx->partial = mbuf;
		rx->progress_mark = rx->left;
	} else {
		rx->partial_last->next = mbuf;
		rx->partial->nb_segs++;
		rx->partial->pkt_len += size;
	}
	rx->partial_last = mbuf;
}

static const char *
take_fragment(struct rdmsg_worker *w, struct conn *c, struct rte_mbuf *mbuf, uint32_t size)
{
	struct conn_rx *rx = &c->rx;
	uint32_t kept = size;

	if (size == 0 || size != RTE_MIN(rx->left, c->tx.fragment_size))
		return "a fragment that fits no message";
	if (!has_credits(c, 1))
		return "a fragment without a credit";
	if (unlikely(rx->packs) && rx->partial_granted && rx->partial != NULL)
		kept = pack_fragment(w, rx, buffer_payload(mbuf), size);
	if (likely(kept > 0))
		append_segment(w, rx, mbuf, kept);
	else
		keep_spare(w, mbuf);
	if (rx->partial_granted)
		spend_grant(w, c, kept > 0);
	else
		spend(c, 1);
	rx->left -= size;
	/* A trickle is no progress: each sixteenth of the message must come within the timeout. */
	if (rx->left <= rx->progress_mark) {
		rx->progress_ns = w->polled_ns;
		rx->progress_mark =
			rx->left - RTE_MIN(rx->left, (rx->partial->pkt_len + rx->left) / 16);
	}
	if (rx->left == 0) {
		rx->partial->packet_type = rx->partial_granted ? QUEUED_GRANTED : QUEUED_CHAIN;
		if (rx->partial_granted)
			rx->grant_size = 0;
		enqueue(w, c, rx->partial, 1);
		rx->partial = NULL;
	}
	return NULL;
}

static inline const char *
take_message(struct rdmsg_worker *w, struct conn *c, struct rte_mbuf *mbuf, uint32_t size,
	     uint32_t length)
{
	if (unlikely(!may_start_message(c)))
		return "a message out of turn";
	if (unlikely(length > c->tx.max_message))
		return "a message beyond the agreed limit";
	if (unlikely(length != size)) {
		if (length <= c->tx.fragment_size)
			return "a message of the wrong length";
		if (!has_credits(c, fragments_of(c, length)))
			return "a large message without its credits";
		c->rx.left = length;
		c->rx.partial_granted = false;
		return take_fragment(w, c, mbuf, size);
	}
	if (unlikely(!has_credits(c, 1)))
		return "a message without a credit";
	spend(c, 1);
	buffer_set_length(mbuf, w->stock.rearm, size);
	enqueue(w, c, mbuf, 1);
	return NULL;
}

static const char *
take_granted(struct rdmsg_worker *w, struct conn *c, struct rte_mbuf *mbuf, uint32_t size,
	     uint32_t length)
{
	if (c->rx.grant_size == 0 || c->rx.left != 0 || length != c->rx.ask_length)
		return "a large message without its grant";
	c->rx.left = length;
	c->rx.partial_granted = true;
	return take_fragment(w, c, mbuf, size);
}

static const char *
take_batch(struct rdmsg_worker *w, struct conn *c, struct rte_mbuf *mbuf, uint32_t size,
	   uint32_t count, uint32_t even_length)
{
	const uint8_t *lengths = buffer_payload(mbuf);
	const uint32_t listed = even_length == 0 ? count : 0;
	uint64_t total = listed * sizeof(rte_le16_t);
	uint32_t longest = even_length;

	if (!may_start_message(c))
		return "a batch out of turn";
	if (count == 0 || total > size || !has_credits(c, count))
		return "a batch without its credits";
	total += (uint64_t)count * even_length;
	for (uint32_t i = 0; i < listed; i++) {
		uint32_t length = wire_batch_length(lengths, i);

		total += length;
		longest = RTE_MAX(longest, length);
	}
	if (total != size || longest > c->tx.max_message)
		return "a batch with wrong lengths";
	spend(c, count);
	mbuf->packet_type = QUEUED_BATCH;
	enqueue(w, c, mbuf, count);
	return NULL;
}

/* What rides on every frame. */
static inline const char *
take_header(struct rdmsg_worker *w, struct conn *c, const struct wire_header *header)
{
	struct conn_tx *tx = &c->tx;
	uint32_t limit = rte_le_to_cpu_32(header->limit);
	uint32_t taken = rte_le_to_cpu_32(header->taken);

	if (limit != tx->limit) {
		if (unlikely(limit - tx->spent > MAX_PEER_CREDITS ||
			     !count_after(limit, tx->limit)))
			return "an impossible number of credits";
		tx->limit = limit;
		if (unlikely(tx->stall == RDMSG_STALL_CREDIT) && c->state == CONN_ESTABLISHED)
			list_append(&w->tx_ready, &c->tx_link);
	}
	if (unlikely(taken - tx->taken > tx->next - tx->taken))
		return "an acknowledgement of messages that were not sent";
	tx->taken = taken;
	c->rx.heard_ns = w->polled_ns;
	return NULL;
}

/* The mbuf is the handler's unless the frame is wrong. */
static inline const char *
take_frame(struct rdmsg_worker *w, struct conn *c, struct rte_mbuf *mbuf, uint32_t size)
{
	const struct wire_header *header = buffer_header(mbuf);
	uint32_t length = rte_le_to_cpu_32(header->length);
	const char *wrong = take_header(w, c, header);

	if (unlikely(wrong != NULL))
		return wrong;
	if (likely(header->type == WIRE_MESSAGE))
		return take_message(w, c, mbuf, size, length);
	switch (header->type) {
	case WIRE_GRANTED:
		return take_granted(w, c, mbuf, size, length);
	case WIRE_FRAGMENT:
		return take_fragment(w, c, mbuf, size);
	case WIRE_BATCH:
		return take_batch(w, c, mbuf, size, header->count, length);
	case WIRE_CONTROL:
		return rx_take_control(w, c, mbuf, size);
	case WIRE_FAREWELL:
		if (!c->resume.agreed)
			return "a farewell on a connection that cannot be resumed";
		keep_spare(w, mbuf);
		c->resume.over = true;
		/* This is why it ends, even if the QP had failed first. */
		if (c->state == CONN_LINGERING)
			c->reason = RDMSG_REASON_DISCONNECTED;
		conn_linger(w, c, RDMSG_REASON_DISCONNECTED, 0);
		return NULL;
	default:
		return "a frame of an unknown type";
	}
}

/* Anything but a good frame on an established connection. Returns whether to take it after all. */
static bool
screen(struct rdmsg_worker *w, struct conn *c, const struct rte_mbuf *mbuf,
       const struct rdmsg_wc *wc)
{
	bool has_header =
		wc->status == RDMSG_WC_SUCCESS && wc->byte_len >= sizeof(struct wire_header);

	/* Another tag is that of an earlier QP with this number. */
	if (c == NULL || (has_header && buffer_header(mbuf)->tag != rte_cpu_to_le_16(c->rx.tag))) {
		COUNT(w, stale_completions, 1);
	} else if (wc->status != RDMSG_WC_SUCCESS) {
		completion_failed(w, c, wc);
		teardown_check_drained(w, c);
	} else if (conn_has_ended(c)) {
		COUNT(w, rx_discarded, 1);
		teardown_check_drained(w, c);
	} else if (!has_header) {
		conn_end_protocol(w, c, "a frame without a header");
	} else if (c->state < CONN_ACCEPTED && c->resume.agreed &&
		   buffer_header(mbuf)->type == WIRE_FAREWELL) {
		c->resume.over = true;
		conn_end(w, c, RDMSG_REASON_DISCONNECTED, 0);
	} else if (c->state < CONN_ACCEPTED) {
		conn_end_protocol(w, c, "a frame before the handshake had ended");
	} else if (wc->byte_len - sizeof(struct wire_header) > c->tx.fragment_size) {
		conn_end_protocol(w, c, "a frame longer than was agreed");
	} else {
		if (c->state == CONN_ACCEPTED)
			setup_complete(w, c);
		return true;
	}
	return false;
}

static void
no_such_slot(struct rdmsg_worker *w, const struct rdmsg_wc *wc)
{
	uint32_t index = wc->wr_id & WR_SLOT_MASK;
	struct conn *c;

	if (wc->wr_id >> WR_KIND_SHIFT == WR_KIND_RECV && index < w->stock.slot_count &&
	    wc->wr_id <= w->stock.slots[index].wr_id) {
		COUNT(w, stale_completions, 1);
		return;
	}
	completion_is_bad(w, wc);
	c = conn_by_qp(w, wc->qp_num);
	if (!w->limits.srq || c == NULL)
		return;
	/* It took a buffer, which its frame gives away once the QP is gone. With no frame, it
	 * stays. */
	w->stock.srq.posted -= w->stock.srq.posted > 0;
	c->lost_buffers++;
	if (++w->stock.lost >= w->stock.slot_count / 2)
		worker_fail(w, RDMSG_REASON_BAD_COMPLETION);
}

/* Returns the connection if this queued a whole message for it, and it is established. */
static inline struct conn *
complete_one(struct rdmsg_worker *w, const struct rdmsg_wc *wc)
{
	struct recv_stock *stock = &w->stock;
	uint32_t index = wc->wr_id & WR_SLOT_MASK;
	uint32_t size = wc->byte_len - sizeof(struct wire_header);
	struct recv_slot *slot;
	struct rte_mbuf *mbuf;
	const char *wrong;
	struct conn *c;
	bool whole;

	if (unlikely(index >= stock->slot_count || stock->slots[index].wr_id != wc->wr_id ||
		     stock->slots[index].mbuf == NULL)) {
		no_such_slot(w, wc);
		return NULL;
	}
	slot = &stock->slots[index];
	c = conn_by_qp(w, wc->qp_num);
	if (unlikely(slot->queue->owner != NULL && slot->queue->owner != c)) {
		if (slot->queue->owner->quarantined)
			COUNT(w, stale_completions, 1);
		else
			completion_is_bad(w, wc);
		return NULL;
	}
	mbuf = slot->mbuf;
	slot->mbuf = NULL;
	slot->queue->posted -= slot->queue->posted > 0;
	stock->free_slots[stock->free_count++] = index;
	UNCOUNT(w, rx_posted, 1);

	if (unlikely(c == NULL || wc->status != RDMSG_WC_SUCCESS || c->state != CONN_ESTABLISHED ||
		     size > c->tx.fragment_size ||
		     buffer_header(mbuf)->tag != rte_cpu_to_le_16(c->rx.tag)) &&
	    !screen(w, c, mbuf, wc)) {
		keep_spare(w, mbuf);
		return NULL;
	}
	whole = buffer_header(mbuf)->type == WIRE_MESSAGE &&
		buffer_header(mbuf)->length == rte_cpu_to_le_32(size);
	wrong = take_frame(w, c, mbuf, size);
	if (unlikely(wrong != NULL)) {
		keep_spare(w, mbuf);
		conn_end_protocol(w, c, wrong);
		return NULL;
	}
	return whole && c->state == CONN_ESTABLISHED ? c : NULL;
}

static inline bool
header_is(const struct wire_header *header, wire_header_words expected)
{
#ifdef __SSE4_1__
	__m128i difference = _mm_loadu_si128((const __m128i *)header) ^ (__m128i)expected;

	return _mm_testz_si128(difference, difference);
#else
	return memcmp(header, &expected, sizeof(expected)) == 0;
#endif
}

/*
 * After a whole message, the next completions are mostly more of the same: they differ from it only
 * in buffer and length, so what was checked of the connection still holds. This takes those, and
 * leaves anything else to complete_one(). Returns how many it took.
 */
static __rte_always_inline unsigned int
take_run(struct rdmsg_worker *w, struct conn *c, const struct rdmsg_wc *wc, unsigned int n,
	 bool srq)
{
	struct recv_slot *slots = w->stock.slots;
	uint32_t *first_freed = &w->stock.free_slots[w->stock.free_count], *freed = first_freed;
	const uint32_t *end = freed + RTE_MIN(n, c->rx.told_limit - c->rx.spent);
	struct recv_queue *queue = c->rx.queue;
	struct rte_mbuf *last = c->rx.last;
	const mbuf_rearm rearm = w->stock.rearm;
	const size_t slot_mask = w->stock.slot_mask, link = rdmsg_conn_dynfield_offset;
	const uint32_t qp_num = c->qp_num;
	const uint32_t longest = RTE_MIN(c->tx.fragment_size, c->tx.max_message);
	wire_header_words expected;
	uint32_t count;

	memcpy(&expected, buffer_header(last), sizeof(expected));
	for (; freed != end; wc++) {
		size_t index = wc->wr_id & slot_mask;
		uint32_t size = wc->byte_len - sizeof(struct wire_header);
		struct rte_mbuf *mbuf;

		if (unlikely(slots[index].wr_id != wc->wr_id ||
			     (mbuf = slots[index].mbuf) == NULL ||
			     (!srq && slots[index].queue != queue) || wc->qp_num != qp_num ||
			     size > longest || wc->status != RDMSG_WC_SUCCESS))
			break;
		expected[WIRE_LENGTH_WORD] = rte_cpu_to_le_32(size);
		if (unlikely(!header_is(buffer_header(mbuf), expected)))
			break;
		slots[index].mbuf = NULL;
		*freed++ = index;
		buffer_set_length(mbuf, rearm, size);
		*RTE_MBUF_DYNFIELD(last, link, struct rte_mbuf **) = mbuf;
		last = mbuf;
	}
	count = freed - first_freed;
	*queued_next(last) = NULL;
	c->rx.last = last;
	c->rx.arrived += count;
	spend(c, count);
	queue->posted -= RTE_MIN(queue->posted, count);
	w->stock.free_count += count;
	UNCOUNT(w, rx_posted, count);
	return count;
}

/* A function of its own, so that its loop has all the registers. */
static __rte_noinline unsigned int
take_more_messages(struct rdmsg_worker *w, struct conn *c, const struct rdmsg_wc *wcs,
		   unsigned int n)
{
	return w->limits.srq ? take_run(w, c, wcs, n, true) : take_run(w, c, wcs, n, false);
}

void
rx_complete(struct rdmsg_worker *w, const struct rdmsg_wc *wcs, unsigned int n)
{
	for (unsigned int i = 0; i < n;) {
		struct conn *c = complete_one(w, &wcs[i++]);

		if (c != NULL && i < n && wcs[i].qp_num == c->qp_num)
			i += take_more_messages(w, c, &wcs[i], n - i);
	}
	COUNT(w, rx_completions, n);
	if (w->stock.spare_count != w->stock.spares_reserved ||
	    w->stock.srq.posted < w->stock.srq.promised)
		recv_stock_settle(w);
}
