/* SPDX-License-Identifier: BSD-3-Clause */
/* Writes send WQEs into a QP's ring, and rings its doorbell once for all of them. */
#include <errno.h>

#include <rte_branch_prediction.h>

#include "util/copy.h"

#include "barrier.h"
#include "mlx5.h"

#define BLOCK_BYTES ((size_t)MLX5_SEND_WQE_BB)
#define INLINE_PREFIX_BYTES sizeof(struct mlx5_wqe_inl_data_seg)
#define HEADER_BYTES 16U
#define INDEX_SHIFT 40 /* in the first half of a control segment */

static __rte_always_inline void
put_be32(uint8_t *to, uint32_t value)
{
	value = htobe32(value);
	memcpy(to, &value, sizeof(value));
}

static __rte_always_inline void
put_be64(uint8_t *to, uint64_t value)
{
	value = htobe64(value);
	memcpy(to, &value, sizeof(value));
}

static __rte_always_inline const uint8_t *
bytes_of(const struct rdmsg_sge *sge)
{
	return (const uint8_t *)(uintptr_t)sge->addr;
}

static __rte_always_inline size_t
segments_of(size_t bytes)
{
	return (bytes + MLX5_SEGMENT_BYTES - 1) / MLX5_SEGMENT_BYTES;
}

static __rte_always_inline size_t
blocks_of(size_t bytes)
{
	return (bytes + BLOCK_BYTES - 1) / BLOCK_BYTES;
}

/* The first half of a control segment, but for the WQE's size. */
static __rte_always_inline uint64_t
control_of(const struct direct_qp *qp, uint8_t opcode, uint16_t index)
{
	return (uint64_t)index << INDEX_SHIFT | (uint64_t)opcode << 32 | qp->verbs.base.number << 8;
}

/* Every byte is written, since old payload may lie there. */
static __rte_always_inline void
put_control(uint8_t *wqe, uint64_t control, size_t bytes, uint8_t flags)
{
	put_be64(wqe, control + segments_of(bytes));
	put_be64(wqe + sizeof(control), (uint64_t)flags << 32);
}

/* Returns the end of the data, or NULL if it is too long. */
static __rte_always_inline uint8_t *
put_inline(const struct direct_sq *sq, uint8_t *segment, const struct rdmsg_send_wr *wr)
{
	const struct rdmsg_sge *sge = wr->sg_list;
	uint8_t *data = segment + INLINE_PREFIX_BYTES;
	size_t total = 0;

	for (size_t left = wr->num_sge; left > 0; left--, sge++) {
		size_t length = sge->length;

		if (unlikely(total + length > sq->max_inline))
			return NULL;
		rdmsg_copy_short(data + total, bytes_of(sge), length);
		total += length;
	}
	if (unlikely(total == 0))
		return segment;
	put_be32(segment, MLX5_INLINE_SEG | total);
	return data + total;
}

static __rte_always_inline uint8_t *
put_pointers(uint8_t *segment, const struct rdmsg_send_wr *wr)
{
	const struct rdmsg_sge *sge = wr->sg_list;

	for (size_t left = wr->num_sge; left > 0; left--, sge++) {
		/* The NIC would take a length of 0 as 2 GiB. */
		if (unlikely(sge->length == 0))
			continue;
		direct_put_sge(segment, sge);
		segment += MLX5_SEGMENT_BYTES;
	}
	return segment;
}

/* Builds any request in one piece of memory. Returns its bytes, or 0 if it is refused. */
static __rte_always_inline size_t
build_wqe(const struct direct_qp *qp, uint8_t *wqe, const struct rdmsg_send_wr *wr)
{
	static const uint8_t opcodes[] = {
		[RDMSG_OP_SEND] = MLX5_OPCODE_SEND,
		[RDMSG_OP_WRITE] = MLX5_OPCODE_RDMA_WRITE,
		[RDMSG_OP_READ] = MLX5_OPCODE_RDMA_READ,
	};
	uint8_t flags = (wr->flags & RDMSG_SEND_SIGNALLED ? MLX5_WQE_CTRL_CQ_UPDATE : 0) |
			(wr->flags & RDMSG_SEND_FENCE ? MLX5_WQE_CTRL_FENCE : 0);
	uint8_t *end = wqe + sizeof(struct mlx5_wqe_ctrl_seg);

	if (unlikely(wr->num_sge > qp->sq.max_sge || wr->opcode >= RTE_DIM(opcodes)))
		return 0;
	if (wr->opcode != RDMSG_OP_SEND) {
		put_be64(end, wr->remote_addr);
		put_be64(end + sizeof(wr->remote_addr), (uint64_t)wr->rkey << 32);
		end += sizeof(struct mlx5_wqe_raddr_seg);
	}
	end = wr->flags & RDMSG_SEND_INLINE ? put_inline(&qp->sq, end, wr) : put_pointers(end, wr);
	if (unlikely(end == NULL))
		return 0;
	put_control(wqe, control_of(qp, opcodes[wr->opcode], qp->sq.head), end - wqe, flags);
	return end - wqe;
}

/* So near the end of the ring, a WQE may go on at its start. */
static __rte_noinline size_t
build_wrapping_wqe(const struct direct_qp *qp, uint32_t block, const struct rdmsg_send_wr *wr)
{
	uint8_t wqe[MLX5_LONGEST_WQE_BYTES];
	size_t bytes = build_wqe(qp, wqe, wr);
	size_t before_end = RTE_MIN(bytes, (qp->sq.blocks - block) * BLOCK_BYTES);

	memcpy(qp->sq.ring + block * BLOCK_BYTES, wqe, before_end);
	memcpy(qp->sq.ring, wqe + before_end, bytes - before_end);
	return bytes;
}

static __rte_always_inline bool
add_any(struct direct_qp *qp, const struct rdmsg_send_wr *wr)
{
	struct direct_sq *sq = &qp->sq;
	uint32_t block = sq->head & (sq->blocks - 1);
	size_t bytes = likely(block + sq->longest_blocks <= sq->blocks)
			       ? build_wqe(qp, sq->ring + block * BLOCK_BYTES, wr)
			       : build_wrapping_wqe(qp, block, wr);

	if (unlikely(bytes == 0))
		return false;
	sq->records[block] = (struct send_record){wr->wr_id, ++sq->posts};
	sq->head += blocks_of(bytes);
	return true;
}

/* The count of SGEs, the opcode and the flags, for one comparison. */
static __rte_always_inline uint32_t
shape_of(const struct rdmsg_send_wr *wr)
{
	return wr->num_sge | wr->opcode << 16 | (uint32_t)wr->flags << 24;
}

/* What a burst of small messages is made of: an unsignalled inline SEND of header and payload. */
static __rte_always_inline bool
is_small_send(const struct rdmsg_send_wr *wr)
{
	static const struct rdmsg_send_wr small = {
		.num_sge = 2, .opcode = RDMSG_OP_SEND, .flags = RDMSG_SEND_INLINE};

	return shape_of(wr) == shape_of(&small) && wr->sg_list[0].length == HEADER_BYTES;
}

/* Where the next WQE goes, in a stretch of the ring that does not wrap. */
struct cursor {
	uint8_t *wqe;
	struct send_record *record;
	uint64_t control;
	uint64_t posts;
};

/* Adds the request, and those after it that are just like it: their WQEs differ in little. */
static __rte_always_inline const struct rdmsg_send_wr *
add_alike(struct cursor *at, const struct rdmsg_send_wr *wr, const struct rdmsg_send_wr *end,
	  uint32_t length)
{
	const size_t header_at = sizeof(struct mlx5_wqe_ctrl_seg) + INLINE_PREFIX_BYTES;
	const size_t bytes = header_at + HEADER_BYTES + length, blocks = blocks_of(bytes);

	do {
		const uint8_t *header = bytes_of(&wr->sg_list[0]);
		const uint8_t *payload = bytes_of(&wr->sg_list[1]);

		at->record->wr_id = wr->wr_id;
		put_control(at->wqe, at->control, bytes, 0);
		put_be32(at->wqe + sizeof(struct mlx5_wqe_ctrl_seg),
			 MLX5_INLINE_SEG | (HEADER_BYTES + length));
		memcpy(at->wqe + header_at, header, HEADER_BYTES);
		rdmsg_copy_short(at->wqe + header_at + HEADER_BYTES, payload, length);
		at->record->number = ++at->posts;
		at->wqe += blocks * BLOCK_BYTES;
		at->record += blocks;
		/* The index wraps only where the ring does. */
		at->control += (uint64_t)blocks << INDEX_SHIFT;
	} while (++wr != end && is_small_send(wr) && wr->sg_list[1].length == length);
	return wr;
}

/* Adds small sends for as long as they come and cannot wrap. Returns the first that is left. */
static __rte_noinline const struct rdmsg_send_wr *
add_small_sends(struct direct_qp *qp, const struct rdmsg_send_wr *wr,
		const struct rdmsg_send_wr *end)
{
	struct direct_sq *sq = &qp->sq;
	const uint32_t first = sq->head & (sq->blocks - 1);
	struct cursor at = {sq->ring + first * BLOCK_BYTES, &sq->records[first],
			    control_of(qp, MLX5_OPCODE_SEND, sq->head), sq->posts};

	if (unlikely(sq->max_sge < 2))
		return wr;
	end = wr + RTE_MIN((uint32_t)(end - wr), (sq->blocks - first) / sq->longest_blocks);
	while (wr != end && is_small_send(wr)) {
		uint32_t length = wr->sg_list[1].length;

		if (unlikely((size_t)HEADER_BYTES + length > sq->max_inline))
			break;
		/* Each call becomes a loop without the branches of rdmsg_copy_short(). */
		if (length < 32)
			wr = add_alike(&at, wr, end, length); /* NOLINT(bugprone-branch-clone) */
		else if (likely(length <= 64))
			wr = add_alike(&at, wr, end, length);
		else
			wr = add_alike(&at, wr, end, length);
	}
	sq->head += at.record - &sq->records[first];
	sq->posts = at.posts;
	return wr;
}

/* Whole blocks, in ascending stores that memcpy() does not promise, so that they combine. */
static __rte_always_inline void
copy_to_blueflame(const struct direct_sq *sq, volatile uint64_t *to, uint32_t block)
{
	for (; block != sq->head; block++) {
		const uint8_t *from = sq->ring + (block & (sq->blocks - 1)) * BLOCK_BYTES;

		for (size_t at = 0; at < BLOCK_BYTES; at += sizeof(*to)) {
			uint64_t word;

			memcpy(&word, from + at, sizeof(word));
			*to++ = word;
		}
	}
}

/* The register takes the start of the last WQE, or all of a lone one, which saves a fetch. */
static __rte_always_inline void
ring_doorbell(struct direct_qp *qp, uint32_t last_block, bool lone)
{
	struct direct_lane *lane = direct_lane_of(qp->verbs.base.lane);
	const struct direct_sq *sq = &qp->sq;
	volatile uint64_t *doorbell = (volatile uint64_t *)(sq->doorbell + lane->doorbell_half);
	uint64_t control;
	uint8_t segments;

	memcpy(&control, sq->ring + (last_block & (sq->blocks - 1)) * BLOCK_BYTES, sizeof(control));
	segments = (uint8_t)be64toh(control);
	mlx5_order_stores();
	qp->doorbell_records[MLX5_SND_DBR] = htobe32((uint16_t)sq->head);
	mlx5_drain_stores();
	if (lone && segments > 1 && segments * MLX5_SEGMENT_BYTES <= sq->blueflame_bytes)
		copy_to_blueflame(sq, doorbell, last_block);
	else
		*doorbell = control;
	mlx5_drain_stores();
	lane->doorbell_half ^= sq->half_bytes;
}

/* The first block of the newest WQE. */
static __rte_always_inline uint32_t
last_block_of(const struct direct_sq *sq)
{
	uint32_t block = sq->head - 1;

	while (sq->records[block & (sq->blocks - 1)].number != sq->posts)
		block--;
	return block;
}

int
direct_post_send(struct rdmsg_qp *base, const struct rdmsg_send_wr *wrs, unsigned int n,
		 unsigned int *posted)
{
	struct direct_qp *qp = direct_qp_of(base);
	uint32_t room = qp->sq.depth - (uint32_t)(qp->sq.posts - qp->sq.retired);
	const struct rdmsg_send_wr *wr = wrs, *end = wrs + RTE_MIN(n, room);
	int rc = n <= room ? 0 : -ENOMEM;

	if (unlikely(qp->verbs.qp->state < IBV_QPS_RTS)) {
		*posted = 0;
		return -EINVAL;
	}
	while (wr != end) {
		const struct rdmsg_send_wr *next =
			is_small_send(wr) ? add_small_sends(qp, wr, end) : wr;

		if (next != wr) {
			wr = next;
		} else if (likely(add_any(qp, wr))) {
			wr++;
		} else {
			rc = -EINVAL;
			break;
		}
	}
	*posted = wr - wrs;
	if (likely(wr != wrs))
		ring_doorbell(qp, last_block_of(&qp->sq), wr == wrs + 1);
	return rc;
}
