/* SPDX-License-Identifier: BSD-3-Clause */
/* The responder: checks the peer's requests and carries them out. response.c answers them. */
#include "util/copy.h"

#include "lane.h"

#define RNR_TIMER_640_US 12

enum outcome {
	DONE,
	DISCARDED,
	NO_BUFFER,
	INVALID,
	DENIED,
};

static inline void
owe_reply(struct roce_qp *qp, uint8_t syndrome)
{
	qp->responder.reply = syndrome;
	if (!qp->responder.reply_due)
		roce_qp_wake(qp);
	qp->responder.reply_due = true;
}

static inline enum outcome
take_send(struct roce_qp *qp, const struct roce_packet *packet, struct rdmsg_wc *wc,
	  bool *completed)
{
	struct roce_responder *r = &qp->responder;
	uint8_t *to;

	if ((packet->traits & ROCE_IS_FIRST) && !roce_take_buffer(roce_lane_of(qp->base.lane), r))
		return NO_BUFFER;
	if (unlikely(packet->length > r->buffer.sge.length - r->received)) {
		roce_complete_buffer(qp, RDMSG_WC_LOCAL_LENGTH, wc);
		*completed = true;
		return INVALID;
	}
	to = (uint8_t *)(uintptr_t)r->buffer.sge.addr + r->received;
	if (packet->length <= ROCE_MAX_INLINE)
		rdmsg_copy_short(to, packet->payload, packet->length);
	else
		memcpy(to, packet->payload, packet->length);
	r->received += packet->length;
	if (packet->traits & ROCE_IS_LAST) {
		roce_complete_buffer(qp, RDMSG_WC_SUCCESS, wc);
		*completed = true;
	}
	return DONE;
}

static struct rdmsg_target
target_of(const struct roce_packet *packet)
{
	return (struct rdmsg_target){packet->remote_addr, packet->rkey, packet->dma_length};
}

/* All that is left of the range is checked for each packet, since its key may be gone by now. */
static __rte_noinline enum outcome
take_write(struct roce_qp *qp, const struct roce_packet *packet)
{
	struct roce_lane *lane = roce_lane_of(qp->base.lane);
	struct rdmsg_target *left = &qp->responder.write;
	uint8_t *to;

	if (packet->traits & ROCE_IS_FIRST)
		*left = target_of(packet);
	if ((packet->traits & ROCE_IS_LAST) ? packet->length != left->length
					    : packet->length >= left->length)
		return INVALID;
	if (left->length == 0)
		return DONE;
	to = rdmsg_keys_pin(lane->keys, lane->index, left, RDMSG_ACCESS_REMOTE_WRITE);
	if (to == NULL)
		return DENIED;
	memcpy(to, packet->payload, packet->length);
	rdmsg_keys_unpin(lane->keys, lane->index);
	qp->responder.served++;
	left->addr += packet->length;
	left->length -= packet->length;
	return DONE;
}

/* Returns false if there is no room, which a peer that keeps to its limit meets only by repeats. */
static bool
queue_read(struct roce_qp *qp, const struct roce_packet *packet, uint32_t psn)
{
	struct roce_responder *r = &qp->responder;
	bool duplicate = psn != r->expected_psn;

	if (r->read_count == ROCE_MAX_READS) {
		ROCE_COUNT(roce_lane_of(qp->base.lane), DROP_READ);
		return false;
	}
	r->reads[(r->first_read + r->read_count++) % ROCE_MAX_READS] = (struct roce_read){
		.target = target_of(packet),
		.psn = psn,
		.end_psn = psn + roce_qp_packets(qp, packet->dma_length),
		.msn = r->msn + !duplicate,
		.duplicate = duplicate,
	};
	roce_qp_wake(qp);
	return true;
}

static __rte_noinline enum outcome
take_read(struct roce_qp *qp, const struct roce_packet *packet)
{
	struct roce_lane *lane = roce_lane_of(qp->base.lane);
	const struct rdmsg_target target = target_of(packet);
	struct roce_responder *r = &qp->responder;

	/* The specification's longest message, which takes half of all PSNs at the least MTU. */
	if (target.length > UINT32_C(1) << 31)
		return INVALID;
	/* Checked now as well, so that nothing behind a refused READ is carried out. */
	if (target.length != 0) {
		if (rdmsg_keys_pin(lane->keys, lane->index, &target, RDMSG_ACCESS_REMOTE_READ) ==
		    NULL)
			return DENIED;
		rdmsg_keys_unpin(lane->keys, lane->index);
	}
	if (!queue_read(qp, packet, r->expected_psn))
		return DISCARDED;
	r->expected_psn += roce_qp_packets(qp, target.length) - 1;
	return DONE;
}

/* The requester has gone back to this READ, so it will also ask again for those after it. */
static void
repeat_read(struct roce_qp *qp, const struct roce_packet *packet, uint32_t psn)
{
	struct roce_responder *r = &qp->responder;
	unsigned int kept = 0;

	if (roce_qp_packets(qp, packet->dma_length) > r->expected_psn - psn) {
		ROCE_COUNT(roce_lane_of(qp->base.lane), DROP_READ);
		return;
	}
	for (; kept < r->read_count; kept++) {
		const struct roce_read *read = &r->reads[(r->first_read + kept) % ROCE_MAX_READS];

		/* Its responses are still to come. */
		if (psn - read->psn < read->end_psn - read->psn)
			return;
		if ((int32_t)(read->psn - psn) > 0)
			break;
	}
	r->read_count = kept;
	queue_read(qp, packet, psn);
}

static __rte_noinline void
take_unexpected(struct roce_qp *qp, const struct roce_packet *packet)
{
	struct roce_lane *lane = roce_lane_of(qp->base.lane);
	struct roce_responder *r = &qp->responder;
	int32_t ahead = roce_psn_diff(packet->psn, r->expected_psn);

	if (r->refused || qp->state == RDMSG_QP_ERR) {
		ROCE_COUNT(lane, DROP_FAILED_QP);
		/* The NAK may have been lost. */
		if (r->refused)
			owe_reply(qp, r->reply);
	} else if (ahead > 0) {
		ROCE_COUNT(lane, OUT_OF_SEQUENCE);
		/* One NAK for each time that the requester starts over and the gap is still there.
		 */
		if (!r->awaits_resend || roce_psn_diff(packet->psn, r->early_psn) <= 0)
			owe_reply(qp, ROCE_SYNDROME_NAK_SEQUENCE);
		r->awaits_resend = true;
		r->early_psn = packet->psn;
	} else {
		ROCE_COUNT(lane, DUPLICATES);
		if (packet->traits & ROCE_IS_READ)
			repeat_read(qp, packet, r->expected_psn + ahead);
		else if (!r->reply_due)
			owe_reply(qp, ROCE_SYNDROME_ACK_UNLIMITED);
	}
}

static __rte_noinline void
turn_down(struct roce_qp *qp, const struct roce_packet *packet, enum outcome outcome)
{
	struct roce_responder *r = &qp->responder;

	if (outcome == NO_BUFFER) {
		r->awaits_resend = true;
		r->early_psn = packet->psn;
		owe_reply(qp, ROCE_SYNDROME_RNR | RNR_TIMER_640_US);
	} else if (outcome != DISCARDED) {
		roce_responder_refuse(qp, r->expected_psn,
				      outcome == DENIED ? ROCE_SYNDROME_NAK_ACCESS
							: ROCE_SYNDROME_NAK_INVALID);
	}
}

/* Messages do not interleave, and all but their last packets are full. */
static inline bool
fits_in(const struct roce_qp *qp, const struct roce_packet *packet)
{
	uint16_t traits = packet->traits;
	uint16_t continues = (traits & ROCE_IS_FIRST) ? 0 : traits & (ROCE_IS_SEND | ROCE_IS_WRITE);

	return !(traits & ROCE_IS_UNSUPPORTED) && qp->responder.arriving == continues &&
	       ((traits & ROCE_IS_LAST) ? packet->length <= qp->mtu : packet->length == qp->mtu);
}

bool
roce_responder_receive(struct roce_qp *qp, const struct roce_packet *packet, struct rdmsg_wc *wc)
{
	struct roce_responder *r = &qp->responder;
	uint16_t traits = packet->traits;
	bool completed = false;
	enum outcome outcome;

	if (unlikely(packet->psn != (r->expected_psn & ROCE_PSN_MASK) || r->refused ||
		     qp->state == RDMSG_QP_ERR)) {
		take_unexpected(qp, packet);
		return false;
	}
	if (unlikely(!fits_in(qp, packet)))
		outcome = INVALID;
	else if (traits & ROCE_IS_SEND)
		outcome = take_send(qp, packet, wc, &completed);
	else
		outcome = (traits & ROCE_IS_WRITE) ? take_write(qp, packet) : take_read(qp, packet);
	if (unlikely(outcome != DONE)) {
		turn_down(qp, packet, outcome);
		return completed;
	}
	r->expected_psn++;
	r->awaits_resend = false;
	r->arriving = (traits & ROCE_IS_LAST) ? 0 : traits & (ROCE_IS_SEND | ROCE_IS_WRITE);
	r->msn += r->arriving == 0;
	/* A READ's responses acknowledge everything before it. A NAK that is due is out of date. */
	if (traits & ROCE_IS_READ)
		r->reply_due = false;
	else if (packet->ack_request || r->reply_due)
		owe_reply(qp, ROCE_SYNDROME_ACK_UNLIMITED);
	return completed;
}

unsigned int
roce_responder_receive_alike(struct roce_qp *qp, const struct roce_packet *packets,
			     struct rdmsg_wc *wcs)
{
	struct roce_lane *lane = roce_lane_of(qp->base.lane);
	struct roce_responder *r = &qp->responder;
	const struct rdmsg_recv_wr *buffer = &lane->srq[lane->srq_count];
	const uint32_t most = RTE_MIN(packets->twins + 1U, lane->srq_count);
	const uint32_t length = packets->length, psn = r->expected_psn;
	const struct rdmsg_wc like = {
		.qp_num = qp->base.number,
		.byte_len = length,
		.status = RDMSG_WC_SUCCESS,
		.opcode = RDMSG_OP_RECV,
	};
	bool reply_due = r->reply_due;
	uint32_t n;

	if (packets->opcode != ROCE_SEND_ONLY || length > qp->mtu || r->arriving != 0 ||
	    r->refused || qp->state == RDMSG_QP_ERR)
		return 0;
	for (n = 0; n < most; n++) {
		buffer--;
		if (unlikely(packets[n].psn != ((psn + n) & ROCE_PSN_MASK)) ||
		    unlikely(length > buffer->sge.length))
			break;
		wcs[n] = like;
		wcs[n].wr_id = buffer->wr_id;
		reply_due |= packets[n].ack_request;
		memcpy((uint8_t *)(uintptr_t)buffer->sge.addr, packets[n].payload, length);
	}
	if (n == 0)
		return 0;
	lane->srq_count -= n;
	r->expected_psn += n;
	r->msn += n;
	r->awaits_resend = false;
	if (reply_due)
		owe_reply(qp, ROCE_SYNDROME_ACK_UNLIMITED);
	return n;
}
