/* SPDX-License-Identifier: BSD-3-Clause */
/* Reads a send WQE, and refuses one that hardware would misread. */
#include "model.h"

#define KNOWN_FLAGS (MLX5_WQE_CTRL_CQ_UPDATE | MLX5_WQE_CTRL_SOLICITED | MLX5_WQE_CTRL_FENCE)

static const uint8_t *
send_block(const struct qp *qp, uint16_t index)
{
	return qp->send_ring + (size_t)(index % qp->send_blocks) * MLX5_SEND_WQE_BB;
}

/* Here and below, the result says what is wrong, or is NULL. */
static const char *
read_data(struct send_wqe *wqe, size_t at, size_t end)
{
	struct buffers *buffers = &wqe->buffers;

	buffers->count = 0;
	buffers->length = 0;
	while (at < end) {
		struct segment *segment = &buffers->segments[buffers->count++];
		struct mlx5_wqe_data_seg data;
		uint32_t count;

		memcpy(&data, wqe->bytes + at, sizeof(data));
		count = be32toh(data.byte_count);
		*segment = (struct segment){.length = count & ~MLX5_INLINE_SEG};
		if (count & MLX5_INLINE_SEG) {
			if (wqe->opcode == MLX5_OPCODE_RDMA_READ)
				return "is a READ with inline data";
			segment->inline_data = wqe->bytes + at + sizeof(count);
			at += roundup(sizeof(count) + segment->length, SEGMENT_BYTES);
		} else {
			if (count == 0)
				return "has a segment of length 0, which means 2 GiB";
			segment->address = be64toh(data.addr);
			segment->lkey = be32toh(data.lkey);
			at += sizeof(data);
		}
		buffers->length += segment->length;
	}
	if (wqe->opcode == MLX5_OPCODE_NOP && buffers->length > 0)
		return "is a NOP with data, which would go nowhere";
	return at > end ? "is longer than its ds field says" : NULL;
}

static const char *
read_wqe(const struct qp *qp, uint16_t index, struct send_wqe *wqe)
{
	struct mlx5_wqe_ctrl_seg control;
	struct mlx5_wqe_raddr_seg remote;
	size_t size, at = sizeof(control);

	memcpy(&control, send_block(qp, index), sizeof(control));
	size = (be32toh(control.qpn_ds) & 0xff) * SEGMENT_BYTES;
	if (be32toh(control.opmod_idx_opcode) >> 8 != index)
		return "does not carry that index, with an opmod of 0";
	if (be32toh(control.qpn_ds) >> 8 != qp->num)
		return "names another QP";
	if (size == 0 || size >= MAX_WQE_BYTES)
		return "has a ds field outside 1 to 63";
	if (control.signature != 0 || control.dci_stream_channel_id != 0 ||
	    (control.fm_ce_se & ~KNOWN_FLAGS))
		return "has stray bits in bytes 8 to 11";
	wqe->opcode = be32toh(control.opmod_idx_opcode) & 0xff;
	wqe->flags = control.fm_ce_se;
	wqe->immediate = control.imm;
	wqe->blocks = howmany(size, MLX5_SEND_WQE_BB);
	for (uint16_t i = 0; i < wqe->blocks; i++)
		memcpy(wqe->bytes + i * MLX5_SEND_WQE_BB, send_block(qp, index + i),
		       MLX5_SEND_WQE_BB);
	if (qp->is_datagram) {
		memcpy(&wqe->av, wqe->bytes + at, sizeof(wqe->av));
		at += sizeof(wqe->av);
		if (wqe->opcode != MLX5_OPCODE_SEND && wqe->opcode != MLX5_OPCODE_SEND_IMM)
			return "is a datagram, but no SEND";
		if (!(be32toh(wqe->av.dqp_dct) & MLX5_EXTENDED_UD_AV))
			return "has a short address, with no room for a GID";
	}
	switch (wqe->opcode) {
	case MLX5_OPCODE_RDMA_WRITE:
	case MLX5_OPCODE_RDMA_WRITE_IMM:
	case MLX5_OPCODE_RDMA_READ:
		memcpy(&remote, wqe->bytes + at, sizeof(remote));
		at += sizeof(remote);
		wqe->remote_address = be64toh(remote.raddr);
		wqe->rkey = be32toh(remote.rkey);
		break;
	case MLX5_OPCODE_NOP:
	case MLX5_OPCODE_SEND:
	case MLX5_OPCODE_SEND_IMM:
		wqe->remote_address = wqe->rkey = 0;
		break;
	default:
		return "is no SEND, WRITE, READ or NOP";
	}
	return read_data(wqe, at, size);
}

void
send_wqe_read(const struct qp *qp, uint16_t index, struct send_wqe *wqe)
{
	const char *fault = read_wqe(qp, index, wqe);

	if (fault != NULL)
		violation("The WQE at index %#x of QP %#x %s.", index, qp->num, fault);
}
