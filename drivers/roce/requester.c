/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The requester: takes work requests, and sends their packets as the window allows.
 *
 * A responder answers a READ as fast as it can, so a long one is asked for in parts that fit the
 * window. The first part is the READ's last byte, which is thrown away: with it, a range that is
 * wrong at either end is refused before any data lands.
 */
#include <errno.h>

#include "util/copy.h"

#include "lane.h"

#define MAX_READ_PACKETS 32U
/* Within a long message, so that the window keeps moving. */
#define PACKETS_PER_ACK 8

_Static_assert(ROCE_MAX_INLINE <= ROCE_MIN_MTU, "an inline SEND is one packet");

/* By whether a packet is the first, and whether it is the last. */
static const uint8_t data_opcodes[][2][2] = {
	[RDMSG_OP_SEND] = {{ROCE_SEND_MIDDLE, ROCE_SEND_LAST}, {ROCE_SEND_FIRST, ROCE_SEND_ONLY}},
	[RDMSG_OP_WRITE] = {{ROCE_WRITE_MIDDLE, ROCE_WRITE_LAST},
			    {ROCE_WRITE_FIRST, ROCE_WRITE_ONLY}},
};

/* The most responses to ask for at once. Half of a window lets two requests overlap. */
static uint32_t
read_packets(uint32_t window)
{
	return RTE_MIN((window + 1) / 2, MAX_READ_PACKETS);
}

/* Where the READ request at next_psn ends, or next_psn if it has to wait for other READs. */
static uint32_t
read_end_psn(const struct roce_send_queue *sq, const struct roce_work *work, uint32_t window)
{
	uint32_t left = work->first_psn + work->psns - sq->next_psn;

	/* A responder knows a repeated request only within the bounds that it first had. */
	for (unsigned int i = 0; sq->next_psn != sq->fresh_psn && i < sq->read_count; i++) {
		const struct roce_psn_range *read =
			&sq->reads[(sq->first_read + i) % ROCE_MAX_READS];

		/* A probe asks for one packet, since the first answer may only be late. */
		if (sq->next_psn - read->first < read->end - read->first)
			return sq->probing ? sq->next_psn + 1 : read->end;
	}
	if (sq->read_count == sq->max_reads)
		return sq->next_psn;
	if (work->in_parts)
		left = left == work->psns ? 1 : RTE_MIN(left, read_packets(window));
	return sq->next_psn + left;
}

/* Both builders return how many PSNs the packet takes, or 0 if it has to wait. */
static __rte_noinline uint32_t
build_read(const struct roce_qp *qp, const struct roce_work *work, uint32_t window,
	   struct roce_packet *packet)
{
	const struct roce_send_queue *sq = &qp->sq;
	uint32_t psns = read_end_psn(sq, work, window) - sq->next_psn;
	uint32_t in_flight = sq->next_psn - sq->acked_psn;
	uint32_t index = sq->next_psn - work->first_psn, offset;

	if (in_flight > 0 && in_flight + psns > window)
		return 0;
	if (work->in_parts && index == 0)
		offset = work->target.length - 1;
	else
		offset = (index - work->in_parts) << qp->mtu_shift;
	packet->opcode = ROCE_READ_REQUEST;
	packet->ack_request = true;
	packet->length = 0;
	packet->remote_addr = work->target.addr + offset;
	packet->rkey = work->target.rkey;
	packet->dma_length = RTE_MIN(work->target.length - offset, psns << qp->mtu_shift);
	return psns;
}

static inline uint32_t
build_data(const struct roce_qp *qp, const struct roce_work *work, uint32_t window,
	   struct roce_packet *packet)
{
	const struct roce_send_queue *sq = &qp->sq;
	uint32_t index = sq->next_psn - work->first_psn;
	bool last = index + 1 == work->psns;

	packet->opcode = data_opcodes[work->opcode][index == 0][last];
	packet->ack_request = last || (index + 1) % PACKETS_PER_ACK == 0 ||
			      sq->next_psn - sq->acked_psn + 1 == window;
	packet->length = last ? work->target.length - (index << qp->mtu_shift) : qp->mtu;
	packet->remote_addr = work->target.addr;
	packet->rkey = work->target.rkey;
	packet->dma_length = work->target.length;
	return 1;
}

static inline void
time_round_trip(struct roce_send_queue *sq, uint32_t psn)
{
	if (sq->timing)
		return;
	sq->timing = true;
	sq->timed_psn = psn;
	sq->timed_ns = 0;
}

static inline void
note_sent(struct roce_lane *lane, struct roce_send_queue *sq, const struct roce_work *work,
	  const struct roce_packet *packet, uint32_t psns)
{
	uint32_t psn = sq->next_psn;

	sq->next_psn += psns;
	sq->current += sq->next_psn - work->first_psn == work->psns;
	if (unlikely(psn != sq->fresh_psn)) {
		ROCE_COUNT(lane, RETRANSMITS);
		return;
	}
	sq->fresh_psn = sq->next_psn;
	sq->fresh = sq->current;
	if (work->opcode == RDMSG_OP_READ)
		sq->reads[(sq->first_read + sq->read_count++) % ROCE_MAX_READS] =
			(struct roce_psn_range){psn, sq->next_psn};
	if (packet->ack_request)
		time_round_trip(sq, psn);
}

static inline bool
is_fenced_off(const struct roce_send_queue *sq, const struct roce_work *work)
{
	return (work->flags & RDMSG_SEND_FENCE) && work->first_psn == sq->fresh_psn &&
	       sq->read_count > 0;
}

/*
 * Short messages come at the highest rate. This sends up to `most` that are new, inline and of one
 * length, and returns how many.
 */
static inline unsigned int
transmit_alike(struct roce_lane *lane, struct roce_qp *qp, uint32_t most)
{
	struct roce_send_queue *sq = &qp->sq;
	const uint32_t length = roce_work_at(sq, sq->current)->target.length;
	const uint8_t *payloads[ROCE_TURN_PACKETS];
	unsigned int n;

	if (sq->next_psn != sq->fresh_psn)
		return 0;
	for (n = 0; n < most; n++) {
		const struct roce_work *work = roce_work_at(sq, sq->current + n);

		if (work->opcode != RDMSG_OP_SEND || work->target.length != length ||
		    (work->flags & ~RDMSG_SEND_SIGNALLED) != RDMSG_SEND_INLINE)
			break;
		payloads[n] = work->copy.bytes;
	}
	if (n < 2)
		return 0;
	n = roce_wire_send_alike(lane->wire, &qp->template, sq->next_psn, length, payloads, n);
	sq->fresh = sq->current += n;
	sq->fresh_psn = sq->next_psn += n;
	if (n > 0)
		time_round_trip(sq, sq->next_psn - 1);
	return n;
}

/* The QP stays awake unless it waits for the peer or for its timer. */
static unsigned int
transmit(struct roce_qp *qp)
{
	struct roce_lane *lane = roce_lane_of(qp->base.lane);
	struct roce_send_queue *sq = &qp->sq;
	uint32_t window = sq->probing ? 1 : roce_congestion_packets(&sq->congestion);
	unsigned int sent = 0;

	if (unlikely(sq->hold_ns != 0))
		return 0;
	if (sq->end - sq->current > 1 && sq->next_psn - sq->acked_psn < window) {
		uint32_t most = RTE_MIN(sq->end - sq->current, ROCE_TURN_PACKETS);

		sent = transmit_alike(lane, qp,
				      RTE_MIN(most, window - (sq->next_psn - sq->acked_psn)));
	}
	for (; sq->current != sq->end && sq->next_psn - sq->acked_psn < window; sent++) {
		const struct roce_work *work = roce_work_at(sq, sq->current);
		uint32_t offset = (sq->next_psn - work->first_psn) << qp->mtu_shift, psns;
		struct roce_packet packet;

		if (unlikely(is_fenced_off(sq, work)))
			break;
		psns = work->opcode == RDMSG_OP_READ ? build_read(qp, work, window, &packet)
						     : build_data(qp, work, window, &packet);
		if (psns == 0)
			break;
		packet.psn = sq->next_psn & ROCE_PSN_MASK;
		if (sent == ROCE_TURN_PACKETS ||
		    !roce_wire_send(lane->wire, &qp->template, &packet, work->sges, offset)) {
			roce_qp_wake(qp);
			break;
		}
		note_sent(lane, sq, work, &packet, psns);
	}
	return sent;
}

unsigned int
roce_requester_turn(struct roce_qp *qp)
{
	struct roce_lane *lane = roce_lane_of(qp->base.lane);
	struct roce_send_queue *sq = &qp->sq;
	uint64_t now_ns = lane->base.now_ns;
	unsigned int sent;

	if (qp->state != RDMSG_QP_RTS || sq->oldest == sq->end)
		return 0;
	if (unlikely(now_ns < sq->hold_ns)) {
		roce_timer_start(qp, sq->hold_ns);
		return 0;
	}
	sq->hold_ns = 0;
	sent = transmit(qp);
	if (sq->timed_ns == 0)
		sq->timed_ns = now_ns;
	if (sq->next_psn == sq->acked_psn)
		return sent;
	if (sq->retry_ns == 0)
		sq->retry_ns = now_ns +
			       roce_congestion_timeout_ns(&sq->congestion, roce_lane_random(lane));
	roce_timer_start(qp, sq->retry_ns);
	return sent;
}

static inline int
copy_inline(struct roce_work *work, const struct rdmsg_send_wr *wr)
{
	uint32_t length = 0;

	for (unsigned int i = 0; i < wr->num_sge; i++) {
		const struct rdmsg_sge *sge = &wr->sg_list[i];

		if (sge->length > ROCE_MAX_INLINE - length)
			return -EINVAL;
		rdmsg_copy_short(&work->copy.bytes[length], (const void *)(uintptr_t)sge->addr,
				 sge->length);
		length += sge->length;
	}
	work->copy.all = (struct rdmsg_sge){.addr = (uintptr_t)work->copy.bytes, .length = length};
	return (int)length;
}

static inline int
copy_list(struct roce_work *work, const struct rdmsg_send_wr *wr)
{
	uint64_t length = 0;

	for (unsigned int i = 0; i < wr->num_sge; i++) {
		work->sges[i] = wr->sg_list[i];
		length += wr->sg_list[i].length;
	}
	return length > ROCE_MAX_TRANSFER ? -EINVAL : (int)length;
}

static inline int
enqueue(struct roce_qp *qp, const struct rdmsg_send_wr *wr)
{
	struct roce_send_queue *sq = &qp->sq;
	struct roce_work *work = roce_work_at(sq, sq->end);
	bool is_read = wr->opcode == RDMSG_OP_READ;
	int length;

	if (unlikely(sq->end - sq->polled == sq->depth))
		return -ENOMEM;
	if (unlikely(wr->opcode > RDMSG_OP_READ || wr->num_sge > RDMSG_DEV_MAX_SGE))
		return -EINVAL;
	length = (wr->flags & RDMSG_SEND_INLINE) && !is_read ? copy_inline(work, wr)
							     : copy_list(work, wr);
	if (unlikely(length < 0))
		return length;
	work->wr_id = wr->wr_id;
	work->target = (struct rdmsg_target){wr->remote_addr, wr->rkey, length};
	work->opcode = wr->opcode;
	work->flags = wr->flags;
	work->first_psn = sq->end_psn;
	work->psns = roce_qp_packets(qp, length);
	work->in_parts =
		is_read && work->psns > read_packets(roce_congestion_packets(&sq->congestion));
	work->psns += work->in_parts;
	sq->end_psn += work->psns;
	sq->end++;
	return 0;
}

static inline void
start_sending(struct roce_qp *qp)
{
	struct roce_lane *lane = roce_lane_of(qp->base.lane);

	if (unlikely(qp->state != RDMSG_QP_RTS)) {
		list_append(&lane->finished, &qp->finished_link);
		return;
	}
	transmit(qp);
	roce_wire_flush(lane->wire);
	/* The lane's clock may be long stale now, so timers start in the next poll. */
	roce_qp_wake(qp);
}

int
roce_post_send(struct rdmsg_qp *base, const struct rdmsg_send_wr *wrs, unsigned int n,
	       unsigned int *posted)
{
	struct roce_qp *qp = roce_qp_of(base);
	unsigned int count = 0;
	int rc = qp->reached_rts ? 0 : -EINVAL;

	while (rc == 0 && count < n && (rc = enqueue(qp, &wrs[count])) == 0)
		count++;
	*posted = count;
	start_sending(qp);
	return rc;
}

/* Returns false if it is too long. */
static __rte_always_inline bool
fill_from_burst(const struct roce_qp *qp, struct roce_work *work, const struct rdmsg_sge *sges,
		rdmsg_prefix prefix)
{
	const size_t length = sges[1].length;

	work->opcode = RDMSG_OP_SEND;
	work->in_parts = false;
	if (unlikely(length > ROCE_MAX_INLINE - sizeof(prefix))) {
		memcpy(work->sges, sges, 2 * sizeof(*sges));
		work->target.length = sges[0].length + length;
		work->psns = roce_qp_packets(qp, work->target.length);
		work->flags = 0;
		return (uint64_t)sges[0].length + length <= ROCE_MAX_TRANSFER;
	}
	work->target.length = work->copy.all.length = sizeof(prefix) + length;
	work->psns = 1;
	work->flags = RDMSG_SEND_INLINE;
	work->copy.all.addr = (uintptr_t)work->copy.bytes;
	prefix[RDMSG_PREFIX_LENGTH_WORD] = rte_cpu_to_le_32(length);
	memcpy(work->copy.bytes, &prefix, sizeof(prefix));
	rdmsg_copy_short(work->copy.bytes + sizeof(prefix), (const void *)(uintptr_t)sges[1].addr,
			 length);
	return true;
}

int
roce_post_burst(struct rdmsg_qp *base, const struct rdmsg_send_burst *given)
{
	/* In locals, since a store to a work could alias any field. */
	const struct rdmsg_send_burst burst = *given;
	struct roce_qp *qp = roce_qp_of(base);
	struct roce_send_queue *sq = &qp->sq;
	struct roce_work *const works = sq->works;
	const uint32_t mask = sq->mask, end = sq->end;
	uint32_t psn = sq->end_psn;

	if (unlikely(!qp->reached_rts))
		return -EINVAL;
	if (unlikely(burst.count > sq->depth - (end - sq->polled)))
		return -ENOMEM;
	for (size_t i = 0; i < burst.count; i++) {
		struct roce_work *work = &works[(end + i) & mask];

		if (unlikely(!fill_from_burst(qp, work, &burst.sges[2 * i], burst.prefix)))
			return -EINVAL;
		work->wr_id = burst.wr_id + i;
		work->first_psn = psn;
		psn += work->psns;
	}
	sq->end += burst.count;
	sq->end_psn = psn;
	if (burst.signalled)
		roce_work_at(sq, sq->end - 1)->flags |= RDMSG_SEND_SIGNALLED;
	start_sending(qp);
	return 0;
}
