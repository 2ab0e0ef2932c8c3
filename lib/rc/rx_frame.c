/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Checks each receive completion and the frame that it brought. A handler returns NULL, or what was
 * wrong with the frame, in which case it has changed nothing that the drain relies on.
 */
#include "rc/rx_frame.h"
#include "rc/credit.h"
#include "rc/drain.h"
#include "rc/fault.h"
#include "rc/partial.h"
#include "rc/peer.h"
#include "rc/qp.h"
#include "rc/rx_queue.h"
#include "rc/setup.h"

static inline const char *
take_message(struct rc_group *g, struct rc_path *p, struct rte_mbuf *mbuf, uint32_t size,
	     uint32_t length)
{
	if (unlikely(!peer_may_start_message(p)))
		return "a message out of turn";
	if (unlikely(length > p->base.terms.max_message))
		return "a message beyond the agreed limit";
	if (unlikely(length != size)) {
		if (length <= p->base.terms.fragment_size)
			return "a message of the wrong length";
		if (fragments_of(p, length) > credit_unspent(p))
			return "a large message without its credits";
		return partial_begin(g, p, mbuf, size, length, false);
	}
	if (unlikely(credit_unspent(p) == 0))
		return "a message without a credit";
	credit_spend(p, 1);
	buffer_set_length(mbuf, g->ctx->rx.rearm, size);
	queue_add(p, mbuf, 1);
	return NULL;
}

static const char *
take_batch(struct rc_path *p, struct rte_mbuf *mbuf, uint32_t size, uint32_t count,
	   uint32_t even_length)
{
	const uint8_t *lengths = buffer_payload(mbuf);
	const uint32_t listed = even_length == 0 ? count : 0;
	uint64_t total = listed * sizeof(rte_le16_t);
	uint32_t longest = even_length;

	if (!peer_may_start_message(p))
		return "a batch out of turn";
	if (count == 0 || total > size || count > credit_unspent(p))
		return "a batch without its credits";
	total += (uint64_t)count * even_length;
	for (uint32_t i = 0; i < listed; i++) {
		uint32_t length = wire_batch_length(lengths, i);

		total += length;
		longest = RTE_MAX(longest, length);
	}
	if (total != size || longest > p->base.terms.max_message)
		return "a batch with wrong lengths";
	credit_spend(p, count);
	mbuf->packet_type = QUEUED_BATCH;
	queue_add(p, mbuf, count);
	return NULL;
}

/* The mbuf is the handler's unless the frame is wrong. */
static inline const char *
take_frame(struct rc_group *g, struct rc_path *p, struct rte_mbuf *mbuf, uint32_t size)
{
	const struct wire_header *header = buffer_header(mbuf);
	uint32_t length = rte_le_to_cpu_32(header->length);
	const char *wrong = peer_take_header(g, p, header);

	if (unlikely(wrong != NULL))
		return wrong;
	if (likely(header->type == WIRE_MESSAGE))
		return take_message(g, p, mbuf, size, length);
	switch (header->type) {
	case WIRE_GRANTED:
		if (p->grant.size == 0 || p->partial.left != 0 || length != p->peer.ask_length)
			return "a large message without its grant";
		return partial_begin(g, p, mbuf, size, length, true);
	case WIRE_FRAGMENT:
		return partial_add(g, p, mbuf, size);
	case WIRE_BATCH:
		return take_batch(p, mbuf, size, header->count, length);
	case WIRE_CONTROL:
		return peer_take_control(g, p, mbuf, size);
	case WIRE_FAREWELL:
		if (!p->base.terms.resumable && !p->base.terms.carries_stream)
			return "a farewell on a connection that cannot be resumed";
		stock_keep(g, mbuf);
		peer_take_farewell(p);
		return NULL;
	default:
		return "a frame of an unknown type";
	}
}

/* Anything but a good frame on a path that is up. Returns whether to take it after all. */
static bool
screen(struct rc_group *g, struct rc_path *p, const struct rte_mbuf *mbuf,
       const struct rdmsg_wc *wc)
{
	bool has_header = wc->status == RDMSG_WC_SUCCESS && wc->byte_len >= HEADER_SIZE;

	/* Another tag is that of an earlier QP with this number. */
	if (p == NULL ||
	    (has_header && buffer_header(mbuf)->tag != rte_cpu_to_le_16(p->base.tag))) {
		COUNT(g->ctx, stale_completions, 1);
	} else if (wc->status != RDMSG_WC_SUCCESS) {
		fault_completion(p, wc, false);
		drain_check(g, p);
	} else if (has_ended(p)) {
		COUNT(g->ctx, rx_discarded, 1);
		drain_check(g, p);
	} else if (!has_header) {
		fault_protocol(p, "a frame without a header");
	} else if (p->base.state < PATH_JOINED &&
		   (p->base.terms.resumable || p->base.terms.carries_stream) &&
		   buffer_header(mbuf)->type == WIRE_FAREWELL) {
		peer_take_farewell(p);
	} else if (p->base.state < PATH_JOINED) {
		fault_protocol(p, "a frame before the handshake had ended");
	} else if (wc->byte_len - HEADER_SIZE > p->base.terms.fragment_size) {
		fault_protocol(p, "a frame longer than was agreed");
	} else {
		if (p->base.state == PATH_JOINED)
			rc_start(&p->base);
		return true;
	}
	return false;
}

static void
no_such_slot(struct rc_group *g, const struct rdmsg_wc *wc)
{
	uint32_t index = wc->wr_id & WR_SLOT_MASK;
	struct rc_path *p = path_by_qp(g, wc->qp_num);

	if (wc->wr_id >> WR_KIND_SHIFT == WR_KIND_RECV && index < g->stock.slot_count &&
	    wc->wr_id <= g->stock.slots[index].wr_id) {
		COUNT(g->ctx, stale_completions, 1);
		return;
	}
	fault_stray_completion(g, wc);
	if (g->ctx->limits.srq && p != NULL && !stock_lose(g, p))
		fault_group(g, RDMSG_REASON_BAD_COMPLETION);
}

/* Returns the path if this queued a whole message for it, and it is up. */
static inline struct rc_path *
complete_one(struct rc_group *g, const struct rdmsg_wc *wc)
{
	const struct recv_stock *stock = &g->stock;
	uint32_t index = wc->wr_id & WR_SLOT_MASK;
	uint32_t size = wc->byte_len - HEADER_SIZE;
	struct recv_slot *slot;
	struct rte_mbuf *mbuf;
	const char *wrong;
	struct rc_path *p;
	bool whole;

	if (unlikely(index >= stock->slot_count || stock->slots[index].wr_id != wc->wr_id ||
		     stock->slots[index].mbuf == NULL)) {
		no_such_slot(g, wc);
		return NULL;
	}
	slot = &stock->slots[index];
	p = path_by_qp(g, wc->qp_num);
	if (unlikely(slot->queue->owner != NULL && slot->queue->owner != p)) {
		if (slot->queue->owner->base.quarantined)
			COUNT(g->ctx, stale_completions, 1);
		else
			fault_stray_completion(g, wc);
		return NULL;
	}
	mbuf = slot->mbuf;
	slot->mbuf = NULL;
	*stock_freed_slots(g) = index;
	stock_count_completed(g, slot->queue, 1);

	if (unlikely(p == NULL || wc->status != RDMSG_WC_SUCCESS || !is_up(p) ||
		     size > p->base.terms.fragment_size ||
		     buffer_header(mbuf)->tag != rte_cpu_to_le_16(p->base.tag)) &&
	    !screen(g, p, mbuf, wc)) {
		stock_keep(g, mbuf);
		return NULL;
	}
	whole = buffer_header(mbuf)->type == WIRE_MESSAGE &&
		buffer_header(mbuf)->length == rte_cpu_to_le_32(size);
	wrong = take_frame(g, p, mbuf, size);
	if (unlikely(wrong != NULL)) {
		stock_keep(g, mbuf);
		fault_protocol(p, wrong);
		return NULL;
	}
	return whole && is_up(p) ? p : NULL;
}

static inline wire_header_words
words_at(const void *bytes)
{
	wire_header_words words;

	memcpy(&words, bytes, sizeof(words));
	return words;
}

static inline bool
all_zero(wire_header_words words)
{
#ifdef __SSE4_1__
	return _mm_testz_si128((__m128i)words, (__m128i)words);
#else
	return (words[0] | words[1] | words[2] | words[3]) == 0;
#endif
}

_Static_assert(sizeof(struct rdmsg_wc) == sizeof(uint64_t) + sizeof(wire_header_words),
	       "one register holds all of a completion after its wr_id");

static inline wire_header_words
outcome_of(const struct rdmsg_wc *wc)
{
	return words_at(RTE_PTR_ADD(wc, sizeof(wc->wr_id)));
}

/*
 * After a whole message, the next completions are mostly more of the same: they differ from it only
 * in buffer and length, or if `even` only in buffer. So what was checked of the path still holds.
 * This takes those, and leaves anything else to complete_one(). Returns how many it took.
 */
static __rte_always_inline unsigned int
take_run(struct rc_group *g, struct rc_path *p, const struct rdmsg_wc *wc, unsigned int n, bool srq,
	 bool even)
{
	struct recv_slot *slots = g->stock.slots;
	uint32_t *freed = stock_freed_slots(g), count;
	const uint32_t *end = freed + RTE_MIN(n, credit_unspent(p));
	const mbuf_rearm rearm = g->ctx->rx.rearm;
	const size_t slot_mask = g->stock.slot_mask, link = rdmsg_conn_dynfield_offset;
	const uint32_t qp_num = p->qp.number;
	const uint32_t longest = RTE_MIN(p->base.terms.fragment_size, p->base.terms.max_message);
	const wire_header_words outcome = outcome_of(wc - 1);
	wire_header_words header = words_at(buffer_header(p->queue.last));
	struct rte_mbuf **next = queued_next(p->queue.last);
	uint32_t size = wc[-1].byte_len - HEADER_SIZE;

	for (; freed != end; wc++) {
		size_t index = wc->wr_id & slot_mask;
		wire_header_words differences = {0};
		struct rte_mbuf *mbuf;

		if (unlikely(slots[index].wr_id != wc->wr_id) ||
		    unlikely((mbuf = slots[index].mbuf) == NULL) ||
		    unlikely(!srq && slots[index].queue != p->recv.queue))
			break;
		if (even) {
			differences = outcome_of(wc) ^ outcome;
		} else {
			size = wc->byte_len - HEADER_SIZE;
			if (unlikely(wc->qp_num != qp_num) || unlikely(size > longest) ||
			    unlikely(wc->status != RDMSG_WC_SUCCESS))
				break;
			header[WIRE_LENGTH_WORD] = rte_cpu_to_le_32(size);
		}
		if (unlikely(!all_zero(differences | (words_at(buffer_header(mbuf)) ^ header))))
			break;
		slots[index].mbuf = NULL;
		*freed++ = index;
		buffer_set_length(mbuf, rearm, size);
		*next = mbuf;
		next = RTE_MBUF_DYNFIELD(mbuf, link, struct rte_mbuf **);
	}
	count = freed - stock_freed_slots(g);
	queue_extend(p, RTE_PTR_SUB(next, link), count);
	credit_spend(p, count);
	stock_count_completed(g, p->recv.queue, count);
	return count;
}

/* A function of its own, so that its loops have all the registers. wcs[-1] was the message. */
static __rte_noinline unsigned int
take_more_messages(struct rc_group *g, struct rc_path *p, const struct rdmsg_wc *wcs,
		   unsigned int n)
{
	if (!g->ctx->limits.srq)
		return take_run(g, p, wcs, n, false, false);
	/* A guess: the run itself checks each. */
	if (wcs[0].byte_len == wcs[-1].byte_len && wcs[n / 2].byte_len == wcs[-1].byte_len)
		return take_run(g, p, wcs, n, true, true);
	return take_run(g, p, wcs, n, true, false);
}

void
rx_complete(struct rc_group *g, const struct rdmsg_wc *wcs, unsigned int n)
{
	for (unsigned int i = 0; i < n;) {
		struct rc_path *p = complete_one(g, &wcs[i++]);

		if (p != NULL && i < n && wcs[i].qp_num == p->qp.number)
			i += take_more_messages(g, p, &wcs[i], n - i);
	}
	COUNT(g->ctx, rx_completions, n);
	if (g->stock.spare_count != g->stock.reserved ||
	    g->stock.srq.posted < g->stock.srq.promised)
		stock_settle(g);
}
