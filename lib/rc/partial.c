/* SPDX-License-Identifier: BSD-3-Clause */
/* Chains fragments, and copies short ones together where the grant has too few mbufs for them. */
#include "rc/partial.h"
#include "rc/credit.h"
#include "rc/grant.h"
#include "rc/rx_queue.h"

/* Fills the message's last mbuf from the fragment. Returns the bytes that are left of that. */
static __rte_noinline uint32_t
pack(const struct rc_group *g, struct rc_partial *partial, uint8_t *payload, uint32_t size)
{
	struct rte_mbuf *last = partial->last;
	uint32_t moved = RTE_MIN(size, g->ctx->limits.rx_buffer_size - last->data_len);

	memcpy(buffer_payload(last) + last->data_len, payload, moved);
	memmove(payload, payload + moved, size - moved);
	last->data_len += moved;
	partial->first->pkt_len += moved;
	return size - moved;
}

static void
append(const struct rc_group *g, struct rc_partial *partial, struct rte_mbuf *mbuf, uint32_t size)
{
	buffer_set_length(mbuf, g->ctx->rx.rearm, size);
	if (partial->first == NULL) {
		partial->first = mbuf;
	} else {
		partial->last->next = mbuf;
		partial->first->nb_segs++;
		partial->first->pkt_len += size;
	}
	partial->last = mbuf;
}

const char *
partial_add(struct rc_group *g, struct rc_path *p, struct rte_mbuf *mbuf, uint32_t size)
{
	struct rc_partial *partial = &p->partial;
	uint32_t kept = size;

	if (size == 0 || size != RTE_MIN(partial->left, p->base.terms.fragment_size))
		return "a fragment that fits no message";
	if (credit_unspent(p) == 0)
		return "a fragment without a credit";
	if (unlikely(p->grant.packs) && partial->granted && partial->first != NULL)
		kept = pack(g, partial, buffer_payload(mbuf), size);
	if (likely(kept > 0))
		append(g, partial, mbuf, kept);
	else
		stock_keep(g, mbuf);
	if (partial->granted) {
		if (likely(kept > 0))
			grant_replace_buffer(g, p);
		rx_pool_note_filled(&g->ctx->rx, &p->base.rx_wait);
		credit_renew(g, p);
	} else {
		credit_spend(p, 1);
	}
	partial->left -= size;
	if (partial->left == 0) {
		partial->first->packet_type = partial->granted ? QUEUED_GRANTED : QUEUED_CHAIN;
		if (partial->granted)
			grant_used_up(p);
		queue_add(p, partial->first, 1);
		partial->first = NULL;
	}
	return NULL;
}

const char *
partial_begin(struct rc_group *g, struct rc_path *p, struct rte_mbuf *mbuf, uint32_t size,
	      uint32_t length, bool granted)
{
	p->partial.left = length;
	p->partial.granted = granted;
	return partial_add(g, p, mbuf, size);
}

void
partial_drop(struct rc_path *p)
{
	if (p->partial.first != NULL && !p->partial.granted)
		credit_release(p, p->partial.first->nb_segs);
	rte_pktmbuf_free(p->partial.first);
	p->partial = (struct rc_partial){0};
}
