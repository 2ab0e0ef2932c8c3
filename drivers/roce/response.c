/* SPDX-License-Identifier: BSD-3-Clause */
/* What the responder sends, in the order of the requests: READ responses, then an ACK or a NAK. */
#include "lane.h"

#define LONG_SILENCE_NS (100 * RDMSG_MILLISECOND)

/* By whether a packet is the first, and whether it is the last. */
static const uint8_t read_opcodes[2][2] = {
	{ROCE_READ_RESPONSE_MIDDLE, ROCE_READ_RESPONSE_LAST},
	{ROCE_READ_RESPONSE_FIRST, ROCE_READ_RESPONSE_ONLY},
};

static bool
send_acknowledge(struct roce_qp *qp, uint32_t psn, uint8_t syndrome)
{
	struct roce_lane *lane = roce_lane_of(qp->base.lane);
	const struct roce_packet packet = {
		.opcode = ROCE_ACKNOWLEDGE,
		.psn = psn & ROCE_PSN_MASK,
		.syndrome = syndrome,
		.msn = qp->responder.msn & ROCE_PSN_MASK,
	};

	if (!roce_wire_send(lane->wire, &qp->template, &packet, NULL, 0))
		return false;
	if (syndrome == ROCE_SYNDROME_ACK_UNLIMITED)
		ROCE_COUNT(lane, TX_ACKS);
	else if (syndrome == ROCE_SYNDROME_NAK_SEQUENCE)
		ROCE_COUNT(lane, TX_SEQUENCE_NAKS);
	else if ((syndrome & ROCE_SYNDROME_KIND_MASK) == ROCE_SYNDROME_RNR)
		ROCE_COUNT(lane, TX_RNR_NAKS);
	else
		ROCE_COUNT(lane, TX_REFUSALS);
	return true;
}

static bool
send_reply(struct roce_qp *qp)
{
	struct roce_responder *r = &qp->responder;
	/* An ACK names the last packet taken, and a NAK the one that was not. */
	uint32_t psn = r->expected_psn - (r->reply == ROCE_SYNDROME_ACK_UNLIMITED);

	/*
	 * Soft-RoCE takes only an ACK for progress. With NAKs alone it would wait for its timer at
	 * each loss, and run out of retries within one long message.
	 */
	if (unlikely(r->reply == ROCE_SYNDROME_NAK_SEQUENCE) && r->arriving != 0)
		send_acknowledge(qp, psn - 1, ROCE_SYNDROME_ACK_UNLIMITED);
	r->reply_due = !send_acknowledge(qp, r->refused ? r->refused_psn : psn, r->reply);
	return !r->reply_due;
}

void
roce_responder_refuse(struct roce_qp *qp, uint32_t psn, enum roce_syndrome nak)
{
	struct roce_responder *r = &qp->responder;

	r->refused = r->reply_due = true;
	r->refused_psn = psn;
	r->reply = nak;
	roce_qp_wake(qp);
	if (r->read_count == 0)
		roce_qp_fail(qp, qp->sq.oldest, RDMSG_WC_FLUSH);
}

void
roce_responder_stop(struct roce_qp *qp)
{
	qp->responder.read_count = 0;
	if (qp->responder.reply_due && send_reply(qp))
		roce_wire_flush(roce_lane_of(qp->base.lane)->wire);
}

/* The range is gone. A duplicate may be a stray from long ago, so it must not end the connection.
 */
static void
deny_read(struct roce_qp *qp, struct roce_read *read)
{
	if (!read->duplicate) {
		qp->responder.read_count = 0;
		roce_responder_refuse(qp, read->psn, ROCE_SYNDROME_NAK_ACCESS);
	} else if (send_acknowledge(qp, read->psn, ROCE_SYNDROME_NAK_ACCESS)) {
		read->psn = read->end_psn;
	}
}

static unsigned int
serve_read(struct roce_qp *qp, struct roce_read *read, unsigned int budget)
{
	struct roce_lane *lane = roce_lane_of(qp->base.lane);
	struct rdmsg_sge range = {.length = read->target.length};
	struct roce_packet packet = {
		.syndrome = ROCE_SYNDROME_ACK_UNLIMITED,
		.msn = read->msn & ROCE_PSN_MASK,
	};
	unsigned int sent = 0;

	if (range.length != 0) {
		range.addr = (uintptr_t)rdmsg_keys_pin(lane->keys, lane->index, &read->target,
						       RDMSG_ACCESS_REMOTE_READ);
		if (range.addr == 0) {
			deny_read(qp, read);
			return 0;
		}
	}
	for (; sent < budget && read->psn != read->end_psn; sent++) {
		packet.opcode = read_opcodes[!read->begun][read->psn + 1 == read->end_psn];
		packet.psn = read->psn & ROCE_PSN_MASK;
		packet.length = RTE_MIN(read->target.length, qp->mtu);
		if (!roce_wire_send(lane->wire, &qp->template, &packet, &range, sent * qp->mtu))
			break;
		qp->responder.served++;
		read->begun = true;
		read->psn++;
		read->target.addr += packet.length;
		read->target.length -= packet.length;
	}
	rdmsg_keys_unpin(lane->keys, lane->index);
	return sent;
}

unsigned int
roce_responder_turn(struct roce_qp *qp)
{
	struct roce_responder *r = &qp->responder;
	uint64_t now_ns = qp->base.lane->now_ns;
	unsigned int sent = 0;

	if (r->reply_due || r->read_count > 0) {
		if (unlikely(now_ns - r->active_ns >= LONG_SILENCE_NS))
			roce_completer_on_peer_back(qp);
		r->active_ns = now_ns;
	}
	while (r->read_count > 0) {
		struct roce_read *read = &r->reads[r->first_read];

		sent += serve_read(qp, read, ROCE_TURN_PACKETS - sent);
		if (read->psn != read->end_psn) {
			roce_qp_wake(qp);
			return sent;
		}
		r->first_read = (r->first_read + 1) % ROCE_MAX_READS;
		r->read_count--;
	}
	if (unlikely(r->refused))
		roce_qp_fail(qp, qp->sq.oldest, RDMSG_WC_FLUSH);
	if (!r->reply_due)
		return sent;
	if (!send_reply(qp))
		roce_qp_wake(qp);
	return sent + 1;
}
