/* SPDX-License-Identifier: BSD-3-Clause */
/* Writes send WQEs into a QP's ring, and rings its doorbell once for all of them. */
#include <errno.h>

#include <rte_branch_prediction.h>

#include "util/copy.h"

#include "barrier.h"
#include "mlx5.h"

#define BLOCK_BYTES ((size_t)MLX5_SEND_WQE_BB)
#define INLINE_PREFIX_BYTES sizeof(struct mlx5_wqe_inl_data_seg)
#define HEADER_BYTES ((uint32_t)sizeof(rdmsg_prefix))
#define INDEX_SHIFT 40 /* in the first half of a control segment */

/* A send_record, to be counted up in one register. */
typedef uint64_t record_words __attribute__((vector_size(sizeof(struct send_record))));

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

/* Where the next WQE goes, in a stretch of the ring that does not wrap. */
struct cursor {
	uint8_t *wqe;
	struct send_record *record;
	uint64_t control;
	record_words next;
};

static __rte_always_inline void
advance(struct cursor *at, size_t blocks)
{
	memcpy(at->record, &at->next, sizeof(at->next));
	at->next += 1;
	at->wqe += blocks * BLOCK_BYTES;
	at->record += blocks;
	/* The index wraps only where the ring does. */
	at->control += (uint64_t)blocks << INDEX_SHIFT;
}

static __rte_always_inline void
add_small(struct cursor *at, rdmsg_prefix prefix, const uint8_t *bytes, size_t length)
{
	const size_t prefix_at = sizeof(struct mlx5_wqe_ctrl_seg) + INLINE_PREFIX_BYTES;
	const size_t size = prefix_at + sizeof(prefix) + length;

	prefix[RDMSG_PREFIX_LENGTH_WORD] = htole32(length);
	put_control(at->wqe, at->control, size, 0);
	put_be32(at->wqe + sizeof(struct mlx5_wqe_ctrl_seg),
		 MLX5_INLINE_SEG + sizeof(prefix) + length);
	memcpy(at->wqe + prefix_at, &prefix, sizeof(prefix));
	rdmsg_copy_short(at->wqe + prefix_at + sizeof(prefix), bytes, length);
	advance(at, blocks_of(size));
}

static __rte_always_inline void
add_gathered(struct cursor *at, const struct rdmsg_sge *sges)
{
	struct mlx5_wqe_data_seg *data = RTE_PTR_ADD(at->wqe, sizeof(struct mlx5_wqe_ctrl_seg));

	put_control(at->wqe, at->control, (uint8_t *)&data[2] - at->wqe, 0);
	direct_put_sge(&data[0], &sges[0]);
	direct_put_sge(&data[1], &sges[1]);
	advance(at, 1);
}

/* SENDs of one length, whose WQEs differ in little. Returns the SGEs of the first that is left. */
static __rte_always_inline const struct rdmsg_sge *
add_alike(struct cursor *at, rdmsg_prefix prefix, const struct rdmsg_sge *sges,
	  const struct rdmsg_sge *end, uint32_t length)
{
	do {
		add_small(at, prefix, bytes_of(&sges[1]), length);
		sges += 2;
	} while (sges != end && sges[1].length == length);
	return sges;
}

/* Adds n of a burst's SENDs, from `first` on, where they cannot reach the end of the ring. */
static __rte_noinline void
add_stretch(struct direct_qp *qp, const struct rdmsg_send_burst *burst, size_t first, size_t n)
{
	struct direct_sq *sq = &qp->sq;
	const size_t block = sq->head & (sq->blocks - 1);
	const uint32_t longest = RTE_MAX(sq->max_inline, HEADER_BYTES) - HEADER_BYTES;
	const struct rdmsg_sge *sges = &burst->sges[2 * first], *end = sges + 2 * n;
	const uint32_t length = sges[1].length;
	const rdmsg_prefix prefix = burst->prefix;
	struct cursor at = {sq->ring + block * BLOCK_BYTES,
			    &sq->records[block],
			    control_of(qp, MLX5_OPCODE_SEND, sq->head),
			    {burst->wr_id + first, sq->posts + 1}};

	/* The first call becomes a loop without the branches of rdmsg_copy_short(). */
	if (length >= 32 && length <= RTE_MIN(longest, 64U))
		/* NOLINTNEXTLINE(bugprone-branch-clone) */
		sges = add_alike(&at, prefix, sges, end, length);
	else if (length <= longest)
		sges = add_alike(&at, prefix, sges, end, length);
	for (; sges != end; sges += 2) {
		if (likely(sges[1].length <= longest))
			add_small(&at, prefix, bytes_of(&sges[1]), sges[1].length);
		else
			add_gathered(&at, sges);
	}
	sq->head += at.record - &sq->records[block];
	sq->posts += n;
}

/* One of a burst's SENDs, near the end of the ring. */
static __rte_noinline void
add_as_request(struct direct_qp *qp, const struct rdmsg_send_burst *burst, size_t index)
{
	struct rdmsg_sge sges[] = {burst->sges[2 * index], burst->sges[2 * index + 1]};
	struct rdmsg_send_wr wr = {burst->wr_id + index, sges, RTE_DIM(sges), RDMSG_OP_SEND};
	rdmsg_prefix prefix = burst->prefix;

	if (sizeof(prefix) + sges[1].length <= qp->sq.max_inline) {
		prefix[RDMSG_PREFIX_LENGTH_WORD] = htole32(sges[1].length);
		sges[0] = (struct rdmsg_sge){(uintptr_t)&prefix, sizeof(prefix)};
		wr.flags = RDMSG_SEND_INLINE;
	}
	add_any(qp, &wr);
}

/* In stores that combine into one write, which memcpy() does not promise. */
static __rte_always_inline void
store_block(volatile uint64_t *to, const uint8_t *from)
{
#ifdef __aarch64__
	/* Some cores end the combining at a load between two stores, so there is only one. */
	__asm__ volatile("ld4 {v0.2d-v3.2d}, [%1]; st4 {v0.2d-v3.2d}, [%0]"
			 :
			 : "r"(to), "r"(from)
			 : "memory", "v0", "v1", "v2", "v3");
#else
	for (size_t at = 0; at < BLOCK_BYTES; at += sizeof(*to)) {
		uint64_t word;

		memcpy(&word, from + at, sizeof(word));
		*to++ = word;
	}
#endif
}

static __rte_always_inline void
copy_to_blueflame(const struct direct_sq *sq, volatile uint64_t *to, uint32_t block)
{
	for (; block != sq->head; block++, to += BLOCK_BYTES / sizeof(*to))
		store_block(to, sq->ring + (block & (sq->blocks - 1)) * BLOCK_BYTES);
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

static __rte_always_inline uint32_t
room_of(const struct direct_sq *sq)
{
	return sq->depth - (uint32_t)(sq->posts - sq->retired);
}

int
direct_post_send(struct rdmsg_qp *base, const struct rdmsg_send_wr *wrs, unsigned int n,
		 unsigned int *posted)
{
	struct direct_qp *qp = direct_qp_of(base);
	uint32_t room = room_of(&qp->sq);
	const struct rdmsg_send_wr *wr = wrs, *end = wrs + RTE_MIN(n, room);
	int rc = n <= room ? 0 : -ENOMEM;

	if (unlikely(qp->verbs.qp->state < IBV_QPS_RTS)) {
		*posted = 0;
		return -EINVAL;
	}
	for (; wr != end; wr++) {
		if (unlikely(!add_any(qp, wr))) {
			rc = -EINVAL;
			break;
		}
	}
	*posted = wr - wrs;
	if (likely(wr != wrs))
		ring_doorbell(qp, last_block_of(&qp->sq), wr == wrs + 1);
	return rc;
}

int
direct_post_burst(struct rdmsg_qp *base, const struct rdmsg_send_burst *burst)
{
	struct direct_qp *qp = direct_qp_of(base);
	struct direct_sq *sq = &qp->sq;
	struct mlx5_wqe_ctrl_seg *last;
	uint32_t last_block;

	if (unlikely(qp->verbs.qp->state < IBV_QPS_RTS || sq->max_sge < 2))
		return -EINVAL;
	if (unlikely(burst->count > room_of(sq)))
		return -ENOMEM;
	for (uint32_t done = 0, n; done < burst->count; done += n) {
		n = (sq->blocks - (sq->head & (sq->blocks - 1))) / sq->longest_blocks;
		n = RTE_MIN(n, burst->count - done);
		if (likely(n > 0)) {
			add_stretch(qp, burst, done, n);
		} else {
			add_as_request(qp, burst, done);
			n = 1;
		}
	}
	last_block = last_block_of(sq);
	last = RTE_PTR_ADD(sq->ring, (last_block & (sq->blocks - 1)) * BLOCK_BYTES);
	last->fm_ce_se = burst->signalled ? MLX5_WQE_CTRL_CQ_UPDATE : 0;
	ring_doorbell(qp, last_block, burst->count == 1);
	return 0;
}
