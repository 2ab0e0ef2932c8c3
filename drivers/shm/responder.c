/* SPDX-License-Identifier: BSD-3-Clause */
/* The receiving half of a QP: its receive buffers, and serving the peer's requests in order. */
#include <errno.h>

#include "borrow.h"
#include "lane.h"
#include "link.h"

enum outcome {
	CONSUMED,
	CONTINUES, /* progress, but the record is not to be consumed */
	BLOCKED,
	FAILED, /* with a completion that says so */
	FATAL, /* with none */
};

static int
post_shared(struct shm_lane *lane, const struct rdmsg_recv_wr *wrs, unsigned int n,
	    unsigned int *posted)
{
	unsigned int count = RTE_MIN(n, lane->srq_depth - lane->srq_taken - lane->srq_count);
	struct rdmsg_recv_wr *top = lane->srq + lane->srq_count;

	for (unsigned int i = 0; i < count; i++)
		top[i] = wrs[i];
	lane->srq_count += count;
	*posted = count;
	if (likely(count == n))
		return 0;
	return lane->srq_depth == 0 ? -EINVAL : -ENOMEM;
}

static int
post_own(struct shm_qp *qp, const struct rdmsg_recv_wr *wrs, unsigned int n, unsigned int *posted)
{
	*posted = 0;
	if (qp->rq_depth == 0 || qp->state == RDMSG_QP_RESET)
		return -EINVAL;
	for (; *posted < n && qp->rq_count + qp->has_buffer < qp->rq_depth; ++*posted) {
		uint32_t index = qp->rq_first + qp->rq_count++;

		qp->rq[index < qp->rq_depth ? index : index - qp->rq_depth] = wrs[*posted];
	}
	if (unlikely(qp->state == RDMSG_QP_ERR))
		shm_lane_warm(qp);
	return *posted == n ? 0 : -ENOMEM;
}

int
shm_post_recv(struct rdmsg_lane *base, struct rdmsg_qp *qp, const struct rdmsg_recv_wr *wrs,
	      unsigned int n, unsigned int *posted)
{
	return qp == NULL ? post_shared(shm_lane_of(base), wrs, n, posted)
			  : post_own(shm_qp_of(qp), wrs, n, posted);
}

/* The result is good until the next post. */
static inline const struct rdmsg_recv_wr *
take_buffer(struct shm_lane *lane, struct shm_qp *qp)
{
	const struct rdmsg_recv_wr *buffer;

	if (likely(lane->srq_count != 0))
		return &lane->srq[--lane->srq_count];
	if (qp->rq_count == 0)
		return NULL;
	buffer = &qp->rq[qp->rq_first];
	qp->rq_count--;
	if (++qp->rq_first == qp->rq_depth)
		qp->rq_first = 0;
	return buffer;
}

/* A held buffer keeps its place in its queue, so that it can be put back. */
static void
set_holding(struct shm_lane *lane, struct shm_qp *qp, bool holding)
{
	qp->has_buffer = holding;
	qp->received = 0;
	if (qp->rq_depth == 0)
		lane->srq_taken += holding ? 1 : -1;
}

void
shm_responder_abandon(struct shm_qp *qp)
{
	struct shm_lane *lane = shm_lane_of(qp->base.lane);

	if (!qp->has_buffer)
		return;
	set_holding(lane, qp, false);
	if (qp->rq_depth == 0) {
		lane->srq[lane->srq_count++] = qp->buffer;
		return;
	}
	qp->rq_first = (qp->rq_first == 0 ? qp->rq_depth : qp->rq_first) - 1;
	qp->rq_count++;
}

static inline struct rdmsg_wc
completion(const struct shm_qp *qp, uint64_t wr_id, uint32_t length, enum rdmsg_wc_status status)
{
	return (struct rdmsg_wc){
		.wr_id = wr_id,
		.qp_num = qp->base.number,
		.byte_len = length,
		.status = status,
		.opcode = RDMSG_OP_RECV,
	};
}

unsigned int
shm_responder_flush(struct shm_qp *qp, struct rdmsg_wc *wcs, unsigned int n)
{
	struct shm_lane *lane = shm_lane_of(qp->base.lane);
	unsigned int count = RTE_MIN(n, qp->rq_count);

	for (unsigned int i = 0; i < count; i++)
		wcs[i] = completion(qp, take_buffer(lane, qp)->wr_id, 0, RDMSG_WC_FLUSH);
	return count;
}

static inline enum outcome
receive_whole(struct shm_lane *lane, struct shm_qp *qp, const struct shm_record *record,
	      struct rdmsg_wc **wc)
{
	const struct rdmsg_recv_wr *buffer = take_buffer(lane, qp);

	if (unlikely(buffer == NULL))
		return BLOCKED;
	if (unlikely(record->length > buffer->sge.length)) {
		*(*wc)++ = completion(qp, buffer->wr_id, 0, RDMSG_WC_LOCAL_LENGTH);
		return FAILED;
	}
	shm_copy(shm_sge_bytes(&buffer->sge), record->payload, record->length);
	*(*wc)++ = completion(qp, buffer->wr_id, record->length, RDMSG_WC_SUCCESS);
	return CONSUMED;
}

static enum outcome
receive_part(struct shm_lane *lane, struct shm_qp *qp, const struct shm_record *record,
	     struct rdmsg_wc **wc)
{
	if (!qp->has_buffer) {
		const struct rdmsg_recv_wr *buffer = take_buffer(lane, qp);

		if (buffer == NULL)
			return BLOCKED;
		qp->buffer = *buffer;
		set_holding(lane, qp, true);
	}
	if (record->length > qp->buffer.sge.length - qp->received) {
		*(*wc)++ = completion(qp, qp->buffer.wr_id, 0, RDMSG_WC_LOCAL_LENGTH);
		set_holding(lane, qp, false);
		return FAILED;
	}
	shm_copy(shm_sge_bytes(&qp->buffer.sge) + qp->received, record->payload, record->length);
	qp->received += record->length;
	if (record->kind == SHM_RECORD_SEND) {
		*(*wc)++ = completion(qp, qp->buffer.wr_id, qp->received, RDMSG_WC_SUCCESS);
		set_holding(lane, qp, false);
	}
	return CONSUMED;
}

static enum outcome
receive_shared(struct shm_lane *lane, struct shm_qp *qp, const struct shm_record *record,
	       struct rdmsg_wc **wc, uint32_t *moved)
{
	const struct rdmsg_recv_wr *buffer = take_buffer(lane, qp);
	enum shm_borrow_result result;
	uint32_t length;

	if (unlikely(buffer == NULL))
		return BLOCKED;
	result = shm_borrow_copy(qp, record, &buffer->sge, &length);
	if (likely(result == SHM_BORROW_COPIED)) {
		*(*wc)++ = completion(qp, buffer->wr_id, length, RDMSG_WC_SUCCESS);
		*moved += length;
		rdmsg_count(&lane->counters[SHM_COUNT_BORROWED], 1);
		return CONSUMED;
	}
	if (result == SHM_BORROW_TOO_LONG) {
		*(*wc)++ = completion(qp, buffer->wr_id, 0, RDMSG_WC_LOCAL_LENGTH);
		return FAILED;
	}
	qp->buffer = *buffer;
	set_holding(lane, qp, true);
	shm_responder_abandon(qp);
	if (result == SHM_BORROW_CORRUPT)
		return FATAL;
	/* It was flushed with all that follows it, so the ring ends here. */
	shm_reader_erase(&qp->requests_in);
	return BLOCKED;
}

static enum outcome
reserve_response(struct shm_qp *qp, uint32_t length)
{
	enum shm_ring_result room = shm_writer_reserve(&qp->responses_out, length);

	qp->cannot_respond = room != SHM_RING_READY;
	if (room == SHM_RING_READY)
		return CONTINUES;
	return room == SHM_RING_WAIT ? BLOCKED : FATAL;
}

static enum outcome
deny(struct shm_qp *qp)
{
	shm_writer_commit(&qp->responses_out, SHM_RECORD_DENIED, 0);
	return FATAL;
}

/* Each record names all that is left of the range, so the first one vouches for the whole. */
static enum outcome
serve_write(struct shm_lane *lane, struct shm_qp *qp, const struct rdmsg_target *target,
	    const uint8_t *data, uint32_t length)
{
	enum outcome outcome = length > target->length ? FATAL : reserve_response(qp, 0);

	if (outcome != CONTINUES)
		return outcome;
	if (target->length != 0) {
		uint8_t *to = rdmsg_keys_pin(shm_dev_of(lane->base.dev)->keys, lane->index, target,
					     RDMSG_ACCESS_REMOTE_WRITE);

		if (to == NULL)
			return deny(qp);
		memcpy(to, data, length);
		rdmsg_keys_unpin(shm_dev_of(lane->base.dev)->keys, lane->index);
	}
	if (length == target->length)
		shm_writer_commit(&qp->responses_out, SHM_RECORD_DONE, 0);
	return CONSUMED;
}

/* The request stays in the ring until it is answered, and is checked anew for each record. */
static enum outcome
serve_read(struct shm_lane *lane, struct shm_qp *qp, const struct rdmsg_target *target,
	   uint32_t *moved)
{
	struct shm_writer *writer = &qp->responses_out;
	uint32_t left = target->length - qp->served;
	uint32_t length = RTE_MIN(left, writer->max_payload);
	enum outcome outcome = qp->served > target->length ? FATAL : reserve_response(qp, length);

	if (outcome != CONTINUES)
		return outcome;
	if (target->length != 0) {
		const uint8_t *from = rdmsg_keys_pin(shm_dev_of(lane->base.dev)->keys, lane->index,
						     target, RDMSG_ACCESS_REMOTE_READ);

		if (from == NULL)
			return deny(qp);
		memcpy(shm_writer_payload(writer), from + qp->served, length);
		rdmsg_keys_unpin(shm_dev_of(lane->base.dev)->keys, lane->index);
	}
	shm_writer_commit(writer, length == left ? SHM_RECORD_DONE : SHM_RECORD_DATA, length);
	*moved += length;
	qp->served = length == left ? 0 : qp->served + length;
	return length == left ? CONSUMED : CONTINUES;
}

static __rte_noinline enum outcome
serve_other(struct shm_lane *lane, struct shm_qp *qp, struct shm_record record,
	    struct rdmsg_wc **wc, uint32_t *moved)
{
	struct rdmsg_target target;

	switch (record.kind) {
	case SHM_RECORD_SEND:
	case SHM_RECORD_SEND_PART:
		return receive_part(lane, qp, &record, wc);
	case SHM_RECORD_SEND_SHARED:
		return qp->has_buffer ? FATAL : receive_shared(lane, qp, &record, wc, moved);
	case SHM_RECORD_REWIND:
		shm_reader_rewind(&qp->requests_in);
		return CONTINUES;
	case SHM_RECORD_WRITE:
	case SHM_RECORD_READ:
		if (record.length < sizeof(target) || qp->has_buffer)
			return FATAL;
		memcpy(&target, record.payload, sizeof(target));
		/* The compiler must not go back to the shared copy. */
		__atomic_signal_fence(__ATOMIC_SEQ_CST);
		if (record.kind == SHM_RECORD_READ)
			return serve_read(lane, qp, &target, moved);
		return serve_write(lane, qp, &target, record.payload + sizeof(target),
				   record.length - sizeof(target));
	default:
		return FATAL;
	}
}

bool
shm_responder_can_go_on(struct shm_qp *qp)
{
	const struct shm_lane *lane = shm_lane_of(qp->base.lane);
	struct shm_writer *responses = &qp->responses_out;
	struct shm_record record;
	enum shm_ring_result found = shm_reader_peek(&qp->requests_in, &record);

	if (found != SHM_RING_READY)
		return found == SHM_RING_CORRUPT;
	if (record.kind == SHM_RECORD_SEND || record.kind == SHM_RECORD_SEND_PART ||
	    record.kind == SHM_RECORD_SEND_SHARED)
		return qp->has_buffer || lane->srq_count != 0 || qp->rq_count != 0;
	return !qp->cannot_respond ||
	       shm_writer_reserve(responses, responses->max_payload) != SHM_RING_WAIT;
}

static __rte_noinline unsigned int
serve_any(struct shm_qp *qp, struct rdmsg_wc *wcs, unsigned int n, uint32_t *moved)
{
	struct shm_lane *lane = shm_lane_of(qp->base.lane);
	struct shm_reader *reader = &qp->requests_in;
	uint64_t start = reader->tail;
	enum outcome outcome = CONSUMED;
	struct rdmsg_wc *wc = wcs;
	uint32_t bytes = 0;

	while (wc < wcs + n && bytes < SHM_TURN_BYTES) {
		struct shm_record record;
		enum shm_ring_result found = shm_reader_peek(reader, &record);

		if (found == SHM_RING_WAIT)
			break;
		if (unlikely(found == SHM_RING_CORRUPT))
			outcome = FATAL;
		else if (likely(record.kind == SHM_RECORD_SEND && !qp->has_buffer))
			outcome = receive_whole(lane, qp, &record, &wc);
		else
			outcome = serve_other(lane, qp, record, &wc, &bytes);
		if (likely(outcome == CONSUMED))
			shm_reader_consume(reader, &record);
		else if (outcome != CONTINUES)
			break;
		bytes += shm_span(record.length);
	}
	if (reader->tail != start)
		shm_reader_publish(reader);
	if (shm_peer_wants_bell(qp, SHM_RING_STUCK) && (bytes != 0 || outcome >= FAILED))
		shm_ring_bell(qp);
	if (unlikely(outcome == FAILED || outcome == FATAL))
		shm_qp_fail(qp, RDMSG_WC_FLUSH);
	if (unlikely(outcome == FATAL))
		shm_link_notify(qp->link, SHM_NOTICE_FATAL);
	*moved += bytes;
	return wc - wcs;
}

/* Small SENDs into the SRQ are the usual requests, and get a loop with no call in it. */
unsigned int
shm_responder_turn(struct shm_qp *qp, struct rdmsg_wc *wcs, unsigned int n, uint32_t *moved)
{
	struct shm_lane *lane = shm_lane_of(qp->base.lane);
	const struct rdmsg_recv_wr *buffer = lane->srq + lane->srq_count;
	const struct rdmsg_wc *end = wcs + (qp->has_buffer ? 0 : RTE_MIN(n, lane->srq_count));
	struct shm_reader reader = qp->requests_in;
	struct rdmsg_wc *wc = wcs;
	struct shm_record record;

	for (; wc != end && shm_reader_peek_small_send(&reader, &record); wc++) {
		if (unlikely(record.length > (--buffer)->sge.length))
			break;
		rdmsg_copy_short(shm_sge_bytes(&buffer->sge), record.payload, record.length);
		*wc = completion(qp, buffer->wr_id, record.length, RDMSG_WC_SUCCESS);
		shm_reader_consume(&reader, &record);
	}
	if (wc == wcs)
		return serve_any(qp, wcs, n, moved);
	lane->srq_count -= wc - wcs;
	*moved += reader.tail - qp->requests_in.tail;
	qp->requests_in.tail = reader.tail;
	shm_reader_publish(&reader);
	if (shm_peer_wants_bell(qp, SHM_RING_STUCK))
		shm_ring_bell(qp);
	if (wc == wcs + n || !shm_reader_has_record(&reader))
		return wc - wcs;
	return wc - wcs + serve_any(qp, wc, wcs + n - wc, moved);
}
