/* SPDX-License-Identifier: BSD-3-Clause */
/* Reads send and receive WQEs. */
#include "bnxt.h"

#define HEADER_UNITS 2

#define OPCODE_SEND 0x00
#define OPCODE_WRITE 0x04
#define OPCODE_READ 0x06

#define FLAG_SIGNALLED 0x01
#define FLAG_FENCE 0x04
#define FLAG_INLINE 0x10

static const struct wqe *
entry_of(const uint8_t *ring, uint16_t count, uint32_t entries)
{
	return (const struct wqe *)ring + count % entries;
}

static void
read_segments(const struct qp *qp, const struct wqe *wqe, struct buffers *buffers)
{
	buffers->count = wqe->size - HEADER_UNITS;
	buffers->length = 0;
	if (buffers->count > WQE_SEGMENTS)
		violation("A WQE of QP %#x has the size %u.", qp->num, wqe->size);
	for (unsigned int i = 0; i < buffers->count; i++) {
		buffers->segments[i] = (struct segment){
			.address = le64toh(wqe->segments[i].address),
			.lkey = le32toh(wqe->segments[i].lkey),
			.length = le32toh(wqe->segments[i].length),
		};
		buffers->length += buffers->segments[i].length;
	}
}

static uint8_t
opcode_of(const struct qp *qp, const struct wqe *wqe)
{
	switch (wqe->opcode) {
	case OPCODE_SEND:
		return MLX5_OPCODE_SEND;
	case OPCODE_WRITE:
		return MLX5_OPCODE_RDMA_WRITE;
	case OPCODE_READ:
		return MLX5_OPCODE_RDMA_READ;
	default:
		violation("A WQE of QP %#x is no SEND, WRITE or READ.", qp->num);
	}
}

void
send_wqe_read(const struct qp *qp, uint16_t index, struct send_wqe *wqe)
{
	const struct wqe *entry = entry_of(qp->send_ring, index, qp->send_blocks);
	uint32_t length = le32toh(entry->length);

	wqe->opcode = opcode_of(qp, entry);
	wqe->flags = (entry->flags & FLAG_SIGNALLED ? MLX5_WQE_CTRL_CQ_UPDATE : 0) |
		     (entry->flags & FLAG_FENCE ? MLX5_WQE_CTRL_FENCE : 0);
	wqe->blocks = 1;
	wqe->immediate = 0;
	wqe->remote_address = le64toh(entry->remote_address);
	wqe->rkey = le32toh(entry->rkey);
	if (!(entry->flags & FLAG_INLINE)) {
		read_segments(qp, entry, &wqe->buffers);
		return;
	}
	if (length > sizeof(entry->segments))
		violation("A WQE of QP %#x has %u bytes inline.", qp->num, length);
	wqe->buffers.count = 1;
	wqe->buffers.length = length;
	wqe->buffers.segments[0] =
		(struct segment){.inline_data = (const uint8_t *)entry->segments, .length = length};
}

bool
receive_take(struct qp *qp)
{
	struct bnxt_qp *own = BNXT_QP(qp);
	struct srq *srq = qp->srq;

	if (qp->rq.has_wqe)
		return true;
	if (srq != NULL && srq->fetched != BNXT_SRQ(srq)->posted)
		own->receive = *entry_of(srq->ring, srq->fetched++, srq->slots);
	else if (srq == NULL && qp->rq.consumed != own->receives_posted)
		own->receive = *entry_of(qp->receive_ring, qp->rq.consumed++, qp->receive_wqes);
	else
		return false;
	qp->rq.has_wqe = true;
	return true;
}

void
receive_buffers(const struct qp *qp, struct buffers *buffers)
{
	read_segments(qp, &BNXT_QP(qp)->receive, buffers);
}
