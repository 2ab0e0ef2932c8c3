/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The sending half of a QP. A SEND that fits goes straight into the ring and is complete. Anything
 * else waits in the send queue, and is cut into records as room appears. A SEND that is lent
 * stays there until the peer has copied it.
 */
#include <errno.h>

#include "lane.h"
#include "lend.h"

/* How long work for a vanished peer may wait while that peer's last messages are unread. */
#define LINGER_NS (500 * RDMSG_MILLISECOND)
#define GROUPS_PER_RING 32
#define CROWD_QPS 16

static inline bool
cq_has_room(const struct shm_lane *lane)
{
	return lane->cq_head - lane->cq_tail <= lane->cq_mask;
}

static inline void
complete(struct shm_qp *qp, uint64_t wr_id, uint8_t opcode, uint8_t flags, uint16_t status)
{
	struct shm_lane *lane = shm_lane_of(qp->base.lane);

	qp->silent_places++;
	if (status == RDMSG_WC_SUCCESS && !(flags & RDMSG_SEND_SIGNALLED))
		return;
	lane->cq[lane->cq_head++ & lane->cq_mask] = (struct shm_cqe){
		.wr_id = wr_id,
		.qp = qp,
		.qp_num = qp->base.number,
		.places = qp->silent_places,
		.status = status,
		.opcode = opcode,
	};
	qp->silent_places = 0;
	qp->unpolled++;
}

int
shm_poll_send(struct rdmsg_lane *base, struct rdmsg_wc *wcs, unsigned int n)
{
	struct shm_lane *lane = shm_lane_of(base);
	unsigned int count = RTE_MIN(n, lane->cq_head - lane->cq_tail);

	for (unsigned int i = 0; i < count; i++) {
		const struct shm_cqe *cqe = &lane->cq[lane->cq_tail++ & lane->cq_mask];

		wcs[i] = (struct rdmsg_wc){
			.wr_id = cqe->wr_id,
			.qp_num = cqe->qp_num,
			.status = cqe->status,
			.opcode = cqe->opcode,
		};
		if (likely(cqe->qp != NULL)) {
			cqe->qp->free_places += cqe->places;
			cqe->qp->unpolled--;
		}
	}
	/* Starting over keeps a large CQ's first lines in cache, and its other pages untouched. */
	if (lane->cq_head == lane->cq_tail)
		lane->cq_head = lane->cq_tail = 0;
	return (int)count;
}

/* So many rings would not stay in the cache if each were used to its end. */
static inline bool
is_crowded(const struct shm_qp *qp)
{
	return unlikely(shm_lane_of(qp->base.lane)->hot_count > CROWD_QPS);
}

static __rte_noinline int
announce_rarely_used(struct shm_qp *qp)
{
	if (qp->oldest == qp->end && (is_crowded(qp) || (shm_peer_flags(qp) & SHM_RING_COLD)))
		shm_writer_rewind_if_idle(&qp->requests_out);
	if (shm_peer_wants_bell(qp, SHM_RING_COLD | SHM_RING_ASLEEP))
		shm_ring_bell(qp);
	return 0;
}

/* Returns 0, so that a post can end with it. */
static inline int
announce(struct shm_qp *qp)
{
	if (shm_peer_wants_bell(qp, SHM_RING_COLD | SHM_RING_ASLEEP) || is_crowded(qp))
		return announce_rarely_used(qp);
	return 0;
}

static struct shm_work *
work_at(const struct shm_qp *qp, uint32_t index)
{
	return &qp->sq[index & qp->sq_mask];
}

/* Returns the bytes at an offset into the request, and cuts *length to what is contiguous. */
static uint8_t *
work_bytes(struct shm_work *work, uint32_t offset, uint32_t *length)
{
	const struct rdmsg_sge *sge = work->sges;

	if (work->flags & RDMSG_SEND_INLINE)
		return work->bytes + offset;
	for (; offset >= sge->length; sge++)
		offset -= sge->length;
	*length = RTE_MIN(*length, sge->length - offset);
	return shm_sge_bytes(sge) + offset;
}

static void
gather(struct shm_work *work, uint8_t *to, uint32_t length)
{
	for (uint32_t done = 0, part; done < length; done += part, work->moved += part) {
		const uint8_t *from;

		part = length - done;
		from = work_bytes(work, work->moved, &part);
		memcpy(to + done, from, part);
	}
}

static void
scatter(struct shm_work *work, const uint8_t *from, uint32_t length)
{
	for (uint32_t done = 0, part; done < length; done += part, work->moved += part) {
		uint8_t *to;

		part = length - done;
		to = work_bytes(work, work->moved, &part);
		memcpy(to, from + done, part);
	}
}

static bool
reserve_request(struct shm_qp *qp, uint32_t length)
{
	enum shm_ring_result room = shm_writer_reserve(&qp->requests_out, length);

	if (room == SHM_RING_CORRUPT)
		shm_qp_fail(qp, RDMSG_WC_BAD_RESPONSE);
	return room == SHM_RING_READY;
}

static uint32_t
transmit_lent(struct shm_qp *qp, struct shm_work *work)
{
	struct shm_writer *writer = &qp->requests_out;

	if (!reserve_request(qp, work->lent_length))
		return 0;
	shm_lend_write(work, shm_writer_payload(writer));
	shm_writer_commit(writer, SHM_RECORD_SEND_SHARED, work->lent_length);
	work->lent_until = writer->head;
	qp->unsent++;
	return shm_span(work->lent_length);
}

/* Writes the next record of the first unsent request. Returns its span, or 0 if it cannot. */
static uint32_t
transmit_record(struct shm_qp *qp)
{
	struct shm_writer *writer = &qp->requests_out;
	struct shm_work *work = work_at(qp, qp->unsent);
	uint32_t prefix = work->opcode == RDMSG_OP_SEND ? 0 : sizeof(struct rdmsg_target);
	uint32_t left = work->opcode == RDMSG_OP_READ ? 0 : work->target.length - work->moved;
	uint32_t length = RTE_MIN(left, writer->max_payload - prefix);
	enum shm_record_kind kind = length == left ? SHM_RECORD_SEND : SHM_RECORD_SEND_PART;

	if ((work->flags & RDMSG_SEND_FENCE) && qp->reads_pending > 0)
		return 0;
	if (work->lent_length != 0)
		return transmit_lent(qp, work);
	if (!reserve_request(qp, prefix + length))
		return 0;
	if (prefix != 0) {
		struct rdmsg_target rest = work->target;

		rest.addr += work->moved;
		rest.length -= work->moved;
		memcpy(shm_writer_payload(writer), &rest, sizeof(rest));
		kind = work->opcode == RDMSG_OP_READ ? SHM_RECORD_READ : SHM_RECORD_WRITE;
	}
	gather(work, shm_writer_payload(writer) + prefix, length);
	shm_writer_commit(writer, kind, prefix + length);
	qp->reads_pending += work->opcode == RDMSG_OP_READ;
	qp->unsent += length == left;
	return shm_span(prefix + length);
}

static uint32_t
transmit(struct shm_qp *qp)
{
	uint32_t moved = 0;

	while (qp->unsent != qp->end && moved < SHM_TURN_BYTES) {
		uint32_t span = transmit_record(qp);

		if (span == 0)
			break;
		moved += span;
	}
	if (moved != 0)
		announce(qp);
	return moved;
}

static void
retire_oldest(struct shm_qp *qp, uint16_t status)
{
	const struct shm_work *work = work_at(qp, qp->oldest++);

	complete(qp, work->wr_id, work->opcode, work->flags, status);
}

/* Applies a response to the oldest request, a WRITE or a READ. */
static enum rdmsg_wc_status
apply_response(struct shm_qp *qp, const struct shm_record *record)
{
	struct shm_work *work = work_at(qp, qp->oldest);
	uint32_t left = work->target.length - work->moved;
	bool done = record->kind == SHM_RECORD_DONE;

	if (record->kind == SHM_RECORD_DENIED)
		return RDMSG_WC_REMOTE_ACCESS;
	if (qp->oldest == qp->unsent ||
	    (done ? record->length != left
		  : record->kind != SHM_RECORD_DATA || record->length >= left))
		return RDMSG_WC_BAD_RESPONSE;
	scatter(work, record->payload, record->length);
	if (done) {
		qp->reads_pending -= work->opcode == RDMSG_OP_READ;
		retire_oldest(qp, RDMSG_WC_SUCCESS);
	}
	return RDMSG_WC_SUCCESS;
}

static inline bool
tail_has_reached(const struct shm_writer *writer, uint64_t position)
{
	return (int64_t)(writer->limit - writer->mask - 1 - position) >= 0;
}

/* Whether the peer may still read the buffers of a SEND that is in the ring. */
static inline bool
is_on_loan(struct shm_qp *qp, const struct shm_work *work)
{
	struct shm_writer *writer = &qp->requests_out;

	if (work->lent_length == 0 || tail_has_reached(writer, work->lent_until))
		return false;
	if (!shm_writer_refresh(writer))
		shm_qp_fail(qp, RDMSG_WC_BAD_RESPONSE);
	return !tail_has_reached(writer, work->lent_until);
}

/* Completes what it can, in order. Returns true if the oldest request waits for the peer. */
static bool
retire(struct shm_qp *qp, uint32_t *moved)
{
	const struct shm_lane *lane = shm_lane_of(qp->base.lane);
	uint32_t limit = *moved + SHM_TURN_BYTES;

	while (qp->state != RDMSG_QP_ERR && qp->oldest != qp->end && cq_has_room(lane) &&
	       *moved < limit) {
		enum rdmsg_wc_status status = RDMSG_WC_BAD_RESPONSE;
		enum shm_ring_result found;
		struct shm_record record;

		if (work_at(qp, qp->oldest)->opcode == RDMSG_OP_SEND) {
			if (qp->oldest == qp->unsent || is_on_loan(qp, work_at(qp, qp->oldest)))
				return true;
			retire_oldest(qp, RDMSG_WC_SUCCESS);
			continue;
		}
		found = shm_reader_peek(&qp->responses_in, &record);
		if (found == SHM_RING_WAIT)
			return true;
		if (found == SHM_RING_READY)
			status = apply_response(qp, &record);
		if (status != RDMSG_WC_SUCCESS) {
			shm_qp_fail(qp, status);
			break;
		}
		shm_reader_consume(&qp->responses_in, &record);
		shm_reader_publish(&qp->responses_in);
		if (shm_peer_wants_bell(qp, SHM_RING_STUCK))
			shm_ring_bell(qp);
		*moved += shm_span(record.length);
	}
	return false;
}

/* ERR ends receiving too, and the peer was told that its messages would be found. */
static void
give_up(struct shm_qp *qp)
{
	uint64_t now = qp->base.lane->now_ns;

	if (qp->give_up_ns == 0)
		qp->give_up_ns = now + LINGER_NS;
	if (!shm_qp_has_input(&qp->base) || now >= qp->give_up_ns)
		shm_qp_fail(qp, RDMSG_WC_RETRY_EXCEEDED);
}

uint32_t
shm_requester_turn(struct shm_qp *qp)
{
	const struct shm_lane *lane = shm_lane_of(qp->base.lane);
	uint32_t moved = 0;

	if (qp->state != RDMSG_QP_ERR) {
		bool closed = shm_peer_flags(qp) & SHM_RING_CLOSED;

		if (!closed)
			moved = transmit(qp);
		if (retire(qp, &moved) && closed)
			give_up(qp);
	}
	while (qp->state == RDMSG_QP_ERR && qp->oldest != qp->end && cq_has_room(lane)) {
		retire_oldest(qp, qp->flush_status);
		qp->flush_status = RDMSG_WC_FLUSH;
	}
	if (qp->oldest == qp->end)
		qp->oldest = qp->unsent = qp->end = 0;
	return moved;
}

static inline uint64_t
total_length(const struct rdmsg_send_wr *wr)
{
	uint64_t length = 0;

	for (unsigned int i = 0; i < wr->num_sge; i++)
		length += wr->sg_list[i].length;
	return length;
}

/* Back to front, so that the line which the peer is polling is taken from it only once. */
static inline void
copy_list(uint8_t *end, const struct rdmsg_send_wr *wr)
{
	for (unsigned int i = wr->num_sge; i-- > 0;) {
		end -= wr->sg_list[i].length;
		shm_copy(end, shm_sge_bytes(&wr->sg_list[i]), wr->sg_list[i].length);
	}
}

static int
enqueue(struct shm_qp *qp, const struct rdmsg_send_wr *wr)
{
	struct shm_work *work = work_at(qp, qp->end);
	bool is_inline = wr->flags & RDMSG_SEND_INLINE;
	uint64_t length;

	if (!qp->reached_rts || wr->num_sge > RDMSG_DEV_MAX_SGE || wr->opcode > RDMSG_OP_READ ||
	    (is_inline && wr->opcode == RDMSG_OP_READ))
		return -EINVAL;
	length = total_length(wr);
	if (length > (is_inline ? SHM_MAX_INLINE : SHM_MAX_TRANSFER))
		return -EINVAL;
	if (qp->free_places == 0)
		return -ENOMEM;
	work->wr_id = wr->wr_id;
	work->target = (struct rdmsg_target){wr->remote_addr, wr->rkey, length};
	work->moved = 0;
	work->opcode = wr->opcode;
	work->flags = wr->flags;
	work->lent_length = 0;
	if (is_inline)
		copy_list(work->bytes + length, wr);
	else if (wr->num_sge != 0)
		memcpy(work->sges, wr->sg_list, wr->num_sge * sizeof(*wr->sg_list));
	if (length >= SHM_MIN_LENT && wr->opcode == RDMSG_OP_SEND && qp->state == RDMSG_QP_RTS)
		shm_lend_plan(qp, work, wr->num_sge);
	qp->free_places--;
	qp->end++;
	return 0;
}

static __rte_noinline int
post_queued(struct shm_qp *qp, const struct rdmsg_send_wr *wrs, unsigned int n,
	    unsigned int *posted)
{
	unsigned int first = *posted;
	int rc = 0;

	while (*posted < n && (rc = enqueue(qp, &wrs[*posted])) == 0)
		++*posted;
	if (*posted == first)
		return rc;
	rdmsg_count(&shm_lane_of(qp->base.lane)->counters[SHM_COUNT_QUEUED], *posted - first);
	shm_requester_turn(qp);
	if (qp->oldest != qp->end) {
		qp->busy = true;
		shm_lane_warm(qp);
	}
	return rc;
}

/* Declines whatever is unusual, mistakes included. */
static __rte_always_inline bool
send_directly(struct shm_qp *qp, const struct rdmsg_send_wr *wr, struct shm_draft *draft)
{
	struct shm_writer *writer = &qp->requests_out;
	uint64_t length;

	if (unlikely(wr->opcode != RDMSG_OP_SEND || wr->num_sge > RDMSG_DEV_MAX_SGE ||
		     qp->free_places == 0 || !cq_has_room(shm_lane_of(qp->base.lane))))
		return false;
	length = total_length(wr);
	if (unlikely(length > (wr->flags & RDMSG_SEND_INLINE ? SHM_MAX_INLINE
							     : writer->max_payload) ||
		     (length >= SHM_MIN_LENT && shm_lend_applies(qp, wr)) ||
		     shm_writer_reserve(writer, length) != SHM_RING_READY))
		return false;
	copy_list(shm_writer_payload(writer) + length, wr);
	*draft = shm_writer_draft(writer, SHM_RECORD_SEND, length, writer->head + shm_span(length));
	qp->free_places--;
	complete(qp, wr->wr_id, RDMSG_OP_SEND, wr->flags, RDMSG_WC_SUCCESS);
	return true;
}

/*
 * The first record is published last, or a reader close behind would keep taking the lines that are
 * being written. A group ends well short of the ring's size, so that both ends stay busy.
 */
static __rte_always_inline unsigned int
send_group(struct shm_qp *qp, const struct rdmsg_send_wr *wrs, unsigned int n)
{
	const struct shm_writer *writer = &qp->requests_out;
	uint64_t end = writer->head + writer->mask / GROUPS_PER_RING;
	struct shm_draft first, later;
	unsigned int count = 1;

	if (!send_directly(qp, wrs, &first))
		return 0;
	for (; count < n && writer->head < end && send_directly(qp, &wrs[count], &later); count++)
		shm_draft_publish(later);
	shm_draft_publish(first);
	return count;
}

static inline bool
can_send_directly(const struct shm_qp *qp)
{
	return likely(qp->state == RDMSG_QP_RTS) && likely(qp->oldest == qp->end) &&
	       likely(!(shm_peer_flags(qp) & SHM_RING_CLOSED));
}

int
shm_post_send(struct rdmsg_qp *base, const struct rdmsg_send_wr *wrs, unsigned int n,
	      unsigned int *posted)
{
	struct shm_qp *qp = shm_qp_of(base);
	unsigned int count = 0, sent;

	if (can_send_directly(qp)) {
		while (count < n && (sent = send_group(qp, wrs + count, n - count)) != 0)
			count += sent;
		if (likely(count != 0))
			announce(qp);
	}
	*posted = count;
	return likely(count == n) ? 0 : post_queued(qp, wrs, n, posted);
}

/* It makes no call but as its last step, so that it saves no register. */
int
shm_post_small(struct rdmsg_qp *base, uint64_t wr_id, rdmsg_prefix prefix, const void *bytes,
	       uint32_t length)
{
	struct shm_qp *qp = shm_qp_of(base);
	struct shm_writer *writer = &qp->requests_out;
	uint8_t *to;

	if (!can_send_directly(qp) || unlikely(length > SHM_MAX_INLINE - sizeof(prefix)) ||
	    unlikely(qp->free_places == 0) ||
	    unlikely(writer->limit - writer->head < shm_span(SHM_MAX_INLINE)))
		return rdmsg_post_small(base, wr_id, prefix, bytes, length);
	to = shm_writer_payload(writer);
	rdmsg_copy_short(to + sizeof(prefix), bytes, length);
	memcpy(to, &prefix, sizeof(prefix));
	shm_writer_commit(writer, SHM_RECORD_SEND, sizeof(prefix) + length);
	qp->free_places--;
	qp->silent_places++;
	return announce(qp);
}
