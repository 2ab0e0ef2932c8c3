/* SPDX-License-Identifier: BSD-3-Clause */
/* The completer: takes the peer's answers, or its silence, and finishes sends or repeats them. */
#include "lane.h"

/* However long this end itself was stalled, the peer gets so many chances. */
#define MIN_RETRIES 7
#define RETRY_BEYOND_TIMEOUT_NS (30 * RDMSG_SECOND)
#define FIRST_CHECK_NS (250 * RDMSG_MILLISECOND)
#define CHECK_PERIOD_NS (500 * RDMSG_MILLISECOND)

static void
go_back(struct roce_send_queue *sq)
{
	sq->current = sq->oldest;
	sq->next_psn = sq->acked_psn;
	sq->retry_ns = 0;
	/* An answer could now be to either copy. */
	sq->timing = false;
}

static void
go_back_for_loss(struct roce_send_queue *sq)
{
	go_back(sq);
	/* A timeout has paid for this loss already. */
	if (sq->congestion.silences == 0)
		roce_congestion_on_loss(&sq->congestion);
}

/* Packets that were about to be repeated had arrived after all. */
static void
skip_ahead(struct roce_send_queue *sq)
{
	if (sq->congestion.silences > 0) {
		roce_congestion_undo_silence(&sq->congestion);
		sq->current = sq->fresh;
		sq->next_psn = sq->fresh_psn;
	} else {
		sq->current = sq->oldest;
		sq->next_psn = sq->acked_psn;
	}
}

/* Takes so many more PSNs as done. */
static void
advance(struct roce_qp *qp, uint32_t psns)
{
	struct roce_lane *lane = roce_lane_of(qp->base.lane);
	struct roce_send_queue *sq = &qp->sq;
	uint32_t in_flight = sq->next_psn - sq->acked_psn, oldest = sq->oldest;

	if (psns == 0)
		return;
	if (sq->timing && sq->timed_psn - sq->acked_psn < psns) {
		sq->timing = false;
		if (sq->timed_ns != 0)
			roce_congestion_on_round_trip(&sq->congestion,
						      lane->base.now_ns - sq->timed_ns + 1);
	}
	sq->acked_psn += psns;
	while (oldest != sq->end && sq->acked_psn - roce_work_at(sq, oldest)->first_psn >=
					    roce_work_at(sq, oldest)->psns)
		oldest++;
	if (oldest != sq->oldest)
		list_append(&lane->finished, &qp->finished_link);
	sq->oldest = oldest;
	if (unlikely(psns > in_flight))
		skip_ahead(sq);
	roce_congestion_on_progress(&sq->congestion, psns, in_flight);
	sq->probing = sq->missed_response = false;
	sq->retry_ns = 0;
}

/* How many PSNs come before the first that only a READ response can settle. */
static uint32_t
psns_before_read(const struct roce_send_queue *sq)
{
	uint32_t psn = sq->read_count == 0 ? sq->fresh_psn : sq->reads[sq->first_read].first;

	return psn - sq->acked_psn;
}

/*
 * An answer stands for all requests before it, but not for their data. Returns false if it shows
 * that a READ response was lost.
 */
static bool
acknowledge(struct roce_qp *qp, uint32_t psns)
{
	struct roce_send_queue *sq = &qp->sq;
	uint32_t settled = RTE_MIN(psns, psns_before_read(sq)), psn = sq->acked_psn + psns;

	advance(qp, settled);
	if (likely(settled == psns))
		return true;
	/* What was on its way says nothing new. An earlier PSN starts a repeat that has a gap too.
	 */
	if (!sq->missed_response || (int32_t)(psn - sq->early_psn) < 0) {
		ROCE_COUNT(roce_lane_of(qp->base.lane), MISSED_RESPONSES);
		go_back_for_loss(sq);
	}
	sq->missed_response = true;
	sq->early_psn = psn;
	return false;
}

static void
scatter(const struct rdmsg_sge *sge, uint32_t offset, const uint8_t *bytes, uint32_t length)
{
	for (; length > 0; sge++) {
		uint32_t part;

		if (offset >= sge->length) {
			offset -= sge->length;
			continue;
		}
		part = RTE_MIN(length, sge->length - offset);
		memcpy((uint8_t *)(uintptr_t)sge->addr + offset, bytes, part);
		bytes += part;
		length -= part;
		offset = 0;
	}
}

/* The response is for acked_psn. Its place in a message is not checked: repeats change that. */
static void
take_read_response(struct roce_qp *qp, const struct roce_packet *packet)
{
	struct roce_send_queue *sq = &qp->sq;
	const struct roce_work *work = roce_work_at(sq, sq->oldest);
	struct roce_psn_range *read = &sq->reads[sq->first_read];
	uint32_t index = sq->acked_psn - work->first_psn;
	uint32_t offset = (index - work->in_parts) << qp->mtu_shift;
	bool is_trial = work->in_parts && index == 0;

	if (work->opcode != RDMSG_OP_READ ||
	    packet->length != (is_trial ? 1 : RTE_MIN(work->target.length - offset, qp->mtu))) {
		roce_qp_fail(qp, sq->oldest, RDMSG_WC_BAD_RESPONSE);
		return;
	}
	if (!is_trial)
		scatter(work->sges, offset, packet->payload, packet->length);
	if (++read->first == read->end) {
		sq->first_read = (sq->first_read + 1) % ROCE_MAX_READS;
		sq->read_count--;
	}
	advance(qp, 1);
}

/* The codes stand for 10, 20, 30, 40, 60, 80, 120... microseconds, and 0 comes after 31. */
static uint64_t
rnr_delay_ns(unsigned int code)
{
	if (code == 0)
		code = ROCE_SYNDROME_VALUE_MASK + 1;
	return (code % 2 == 1 && code > 1 ? 15 : 10) * RDMSG_MICROSECOND << code / 2;
}

static void
take_refusal(struct roce_qp *qp, uint32_t ahead, uint8_t syndrome)
{
	struct roce_send_queue *sq = &qp->sq;
	uint32_t psn = sq->acked_psn + ahead, index;
	enum rdmsg_wc_status status = RDMSG_WC_BAD_RESPONSE;

	if (syndrome == ROCE_SYNDROME_NAK_INVALID)
		status = RDMSG_WC_REMOTE_INVALID;
	else if (syndrome == ROCE_SYNDROME_NAK_ACCESS)
		status = RDMSG_WC_REMOTE_ACCESS;
	else if (syndrome == ROCE_SYNDROME_NAK_OPERATION)
		status = RDMSG_WC_OTHER;
	/* The peer will repeat nothing now, so a READ with a gap is flushed. */
	acknowledge(qp, ahead);
	index = sq->oldest;
	while (psn - roce_work_at(sq, index)->first_psn >= roce_work_at(sq, index)->psns)
		index++;
	roce_qp_fail(qp, index, status);
}

/* The NAK is for the packet that many after acked_psn. */
static __rte_noinline void
take_nak(struct roce_qp *qp, uint32_t ahead, uint8_t syndrome)
{
	struct roce_lane *lane = roce_lane_of(qp->base.lane);
	struct roce_send_queue *sq = &qp->sq;

	if (syndrome == ROCE_SYNDROME_NAK_SEQUENCE) {
		ROCE_COUNT(lane, RX_SEQUENCE_NAKS);
		if (acknowledge(qp, ahead))
			go_back_for_loss(sq);
	} else if ((syndrome & ROCE_SYNDROME_KIND_MASK) == ROCE_SYNDROME_RNR) {
		ROCE_COUNT(lane, RX_RNR_NAKS);
		if (!acknowledge(qp, ahead))
			return;
		go_back(sq);
		sq->probing = true;
		sq->congestion.silences = 0;
		sq->hold_ns = lane->base.now_ns + rnr_delay_ns(syndrome & ROCE_SYNDROME_VALUE_MASK);
	} else {
		take_refusal(qp, ahead, syndrome);
	}
}

static void
take_cnp(struct roce_lane *lane, struct roce_send_queue *sq)
{
	ROCE_COUNT(lane, RX_CNPS);
	/* Otherwise the marks were on READ responses, which the peer's window paces. */
	if (sq->acked_psn != sq->fresh_psn)
		roce_congestion_on_mark(&sq->congestion, lane->base.now_ns);
}

void
roce_completer_receive(struct roce_qp *qp, const struct roce_packet *packet)
{
	struct roce_lane *lane = roce_lane_of(qp->base.lane);
	struct roce_send_queue *sq = &qp->sq;
	uint32_t ahead = (packet->psn - sq->acked_psn) & ROCE_PSN_MASK;

	if (unlikely(packet->opcode == ROCE_CNP)) {
		take_cnp(lane, sq);
		return;
	}
	if (qp->state != RDMSG_QP_RTS || ahead >= sq->fresh_psn - sq->acked_psn) {
		ROCE_COUNT(lane, STALE_RESPONSES);
		if (roce_congestion_on_second_answer(&sq->congestion, lane->base.now_ns) &&
		    sq->retry_ns != 0) {
			sq->retry_ns = 0;
			roce_qp_wake(qp);
		}
		return;
	}
	if (packet->traits & ROCE_IS_READ) {
		if (acknowledge(qp, ahead))
			take_read_response(qp, packet);
	} else if (unlikely(packet->opcode != ROCE_ACKNOWLEDGE)) {
		roce_qp_fail(qp, sq->oldest, RDMSG_WC_BAD_RESPONSE);
	} else if (likely((packet->syndrome & ROCE_SYNDROME_KIND_MASK) == ROCE_SYNDROME_ACK)) {
		acknowledge(qp, ahead + 1);
	} else {
		take_nak(qp, ahead, packet->syndrome);
	}
	if (unlikely(sq->congestion.window < ROCE_WHOLE_PACKET) && sq->next_psn == sq->acked_psn &&
	    sq->hold_ns == 0)
		sq->hold_ns = lane->base.now_ns +
			      roce_congestion_gap_ns(&sq->congestion, roce_lane_random(lane));
	if (sq->oldest != sq->end)
		roce_qp_wake(qp);
}

static uint64_t
retry_timeout_ns(const struct roce_qp *qp)
{
	const struct roce_dev *dev = roce_dev_of(qp->base.lane->dev);

	if (dev->options->retry_timeout_ns != RDMSG_OPTION_AUTO)
		return dev->options->retry_timeout_ns;
	return qp->sq.timeout_ns + RETRY_BEYOND_TIMEOUT_NS;
}

/* Moves come only for QPs whose peers are silent, so a timeout soon follows each. */
static void
follow_moves(struct roce_lane *lane)
{
	struct roce_move move;

	while (roce_wire_take_move(lane->wire, &move)) {
		struct roce_qp *qp = lane->qps[move.qp_num & lane->qp_mask];

		if (qp != NULL && qp->base.number == move.qp_num && qp->peer_ip == move.route.ip)
			roce_template_move(&qp->template, &move.route.next_hop);
	}
}

/* The peer may have restarted, or the next hop may have another MAC address. */
static void
check_on_peer(struct roce_lane *lane, struct roce_qp *qp)
{
	follow_moves(lane);
	if (lane->base.now_ns < qp->sq.check_ns)
		return;
	qp->sq.check_ns = lane->base.now_ns + CHECK_PERIOD_NS;
	roce_wire_report_silence(lane->wire, &(struct roce_peer_qp){qp->peer_ip, qp->peer_qp_num});
}

void
roce_completer_on_timer(struct roce_qp *qp)
{
	struct roce_lane *lane = roce_lane_of(qp->base.lane);
	struct roce_send_queue *sq = &qp->sq;
	uint64_t now_ns = lane->base.now_ns;

	roce_qp_wake(qp);
	if (sq->retry_ns == 0 || now_ns < sq->retry_ns)
		return;
	ROCE_COUNT(lane, ACK_TIMEOUTS);
	/* A timer is late by as long as this end was stalled. */
	sq->silent_since_ns += now_ns - sq->retry_ns;
	if (sq->congestion.silences == 0) {
		sq->silent_since_ns = now_ns;
		sq->check_ns = now_ns + FIRST_CHECK_NS;
	}
	if (sq->congestion.silences >= MIN_RETRIES &&
	    now_ns - sq->silent_since_ns >= retry_timeout_ns(qp)) {
		roce_qp_fail(qp, sq->oldest, RDMSG_WC_RETRY_EXCEEDED);
		return;
	}
	check_on_peer(lane, qp);
	roce_congestion_on_silence(&sq->congestion, now_ns);
	go_back(sq);
	sq->probing = true;
	sq->missed_response = false;
}

/* It may have been stalled and have lost every repeat, and its own timeout may be short. */
void
roce_completer_on_peer_back(struct roce_qp *qp)
{
	if (qp->sq.congestion.silences < MIN_RETRIES)
		return;
	/* If only this end's packets are lost, the peer's repeats keep the timer from expiring. */
	check_on_peer(roce_lane_of(qp->base.lane), qp);
	go_back(&qp->sq);
}

/* In ERR every send is finished. Returns with some left only if it has made n completions. */
static unsigned int
poll_qp(struct roce_qp *qp, struct rdmsg_wc *wcs, unsigned int n)
{
	struct roce_send_queue *sq = &qp->sq;
	uint32_t end = qp->state == RDMSG_QP_ERR ? sq->end : sq->oldest, index = sq->polled;
	unsigned int count = 0;

	for (; index != end && count < n; index++) {
		const struct roce_work *work = roce_work_at(sq, index);
		enum rdmsg_wc_status status = RDMSG_WC_SUCCESS;

		if (unlikely(index == sq->oldest)) {
			status = index == sq->failed ? sq->status : RDMSG_WC_FLUSH;
			sq->oldest++;
		} else if (!(work->flags & RDMSG_SEND_SIGNALLED)) {
			continue;
		}
		wcs[count++] = (struct rdmsg_wc){
			.wr_id = work->wr_id,
			.qp_num = qp->base.number,
			.status = status,
			.opcode = work->opcode,
		};
	}
	sq->polled = index;
	if (index == end)
		list_remove(&qp->finished_link);
	return count;
}

int
roce_poll_send(struct rdmsg_lane *base, struct rdmsg_wc *wcs, unsigned int n)
{
	struct roce_lane *lane = roce_lane_of(base);
	unsigned int count = 0;

	while (count < n && !list_is_empty(&lane->finished)) {
		struct roce_qp *qp = LIST_FRONT(&lane->finished, struct roce_qp, finished_link);

		count += poll_qp(qp, &wcs[count], n - count);
		if (list_is_linked(&qp->finished_link)) {
			list_remove(&qp->finished_link);
			list_append(&lane->finished, &qp->finished_link);
		}
	}
	return (int)count;
}
