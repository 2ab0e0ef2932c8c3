/* SPDX-License-Identifier: BSD-3-Clause */
/* Checks a control frame, and takes over the state that it tells of the peer. */
#include "rc/peer.h"
#include "rc/control.h"
#include "rc/credit.h"
#include "rc/fault.h"
#include "rc/grant.h"
#include "rc/lookup.h"
#include "rc/tx.h"

void
peer_reset(struct rc_path *p)
{
	uint32_t credits = p->base.terms.peer_credits;

	p->peer = (struct rc_peer){WIRE_COUNT_START + credits, credits, WIRE_COUNT_START,
				   WIRE_COUNT_START, WIRE_COUNT_START};
}

/* The peer as a sender: the credits that it gave back, its ask and its finish. */
static const char *
take_sender_state(struct rc_group *g, struct rc_path *p, const struct wire_control *frame)
{
	uint32_t returned = rte_le_to_cpu_32(frame->returned) - p->peer.returned;
	uint32_t asks = rte_le_to_cpu_32(frame->asks);
	uint32_t length = rte_le_to_cpu_32(frame->ask_length);

	if (rte_le_to_cpu_32(frame->sent) != p->base.arrived)
		return "a count of messages that did not arrive";
	if (returned > credit_unspent(p))
		return "back more credits than it had";
	if (returned > 0) {
		p->peer.returned += returned;
		credit_take_back(g, p, returned);
	}
	if (asks != p->peer.asks) {
		if (asks != p->peer.asks + 1 || !peer_may_start_message(p) ||
		    length > p->base.terms.max_message || length <= p->base.terms.fragment_size)
			return "an impossible ask for a grant";
		p->peer.asks = asks;
		p->peer.ask_length = length;
	}
	if ((frame->header.count & ~p->base.peer_flags & PATH_FINISH) && !peer_may_start_message(p))
		return "a finish in the middle of a message";
	return NULL;
}

/* The peer as a receiver: its window and its grants. */
static const char *
take_receiver_state(struct rc_path *p, const struct wire_control *frame)
{
	uint32_t window = rte_le_to_cpu_32(frame->window);
	uint32_t grants = rte_le_to_cpu_32(frame->grants);

	if (window == 0 || window > MAX_PEER_CREDITS)
		return "an impossible window";
	if (grants != p->peer.grants && grants != p->tx.asks)
		return "a grant that was not asked for";
	p->peer.grants = grants;
	p->peer.window = window;
	return NULL;
}

const char *
peer_take_control(struct rc_group *g, struct rc_path *p, struct rte_mbuf *mbuf, uint32_t size)
{
	struct wire_control frame;
	const char *wrong;

	/* A longer one is a later release's, and the rest of it is ignored. */
	if (HEADER_SIZE + size < sizeof(frame))
		return "a short control frame";
	memcpy(&frame, buffer_header(mbuf), sizeof(frame));
	wrong = take_sender_state(g, p, &frame);
	if (wrong == NULL)
		wrong = take_receiver_state(p, &frame);
	if (wrong != NULL)
		return wrong;

	if (unlikely(HEADER_SIZE + size >= sizeof(frame) + sizeof(struct wire_lookups)))
		lookup_take(g, p, RTE_PTR_ADD(buffer_header(mbuf), sizeof(frame)));
	COUNT(g->ctx, rx_control, 1);
	stock_keep(g, mbuf);
	stock_refill_own(g, p);
	path_note_flags(&p->base,
			frame.header.count & (PATH_FINISH | PATH_FINISH_ACK | PATH_FINISH_SEEN));
	if (p->base.stall != RDMSG_STALL_NONE)
		path_wake_tx(&p->base);
	if (tx_return_credits(p))
		control_send(g, p);
	if (grant_is_asked(p))
		grant_update(g, p);
	return NULL;
}

void
peer_take_farewell(struct rc_path *p)
{
	path_note_flags(&p->base, PATH_FAREWELL);
	fault_linger(p, RDMSG_REASON_DISCONNECTED, 0);
}
