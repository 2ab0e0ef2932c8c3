/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The queues of a ConnectX, as the direct data path sees them. The verbs control path makes them,
 * and after that libmlx5 must neither post to them nor poll them: it has counters of its own.
 *
 *   device.c      the driver, and each queue's set-up
 *   send.c        send WQEs and the doorbell
 *   receive.c     receive WQEs, of the SRQ or of a QP
 *   completion.c  CQEs, which are checked against the records of what was posted
 *   arm.c         requests for a CQ's event
 *   syndrome.c    what an error CQE means
 */
#ifndef RDMSG_MLX5_H
#define RDMSG_MLX5_H

#include <infiniband/mlx5dv.h>

#include "../verbs/verbs.h"

#define MLX5_QP_NUM_MASK 0xffffffU
#define MLX5_SEGMENT_BYTES 16U
#define MLX5_LONGEST_WQE_BYTES (63 * MLX5_SEGMENT_BYTES) /* its size has six bits */

typedef uint8_t direct_bytes __attribute__((vector_size(16)));

struct direct_cq {
	uint8_t *entries; /* the first CQE: in a 128-byte entry, that is the second half */
	uint32_t taken;
	uint32_t count; /* a power of two */
	uint32_t stride;
	uint32_t number;
	volatile __be32 *doorbell_record;
	volatile __be64 *doorbell;
};

struct srq_wqe {
	struct mlx5_wqe_srq_next_seg link;
	struct mlx5_wqe_data_seg buffer;
};

/* The NIC follows each posted WQE's link, so the last one names a slot that is not posted yet. */
struct direct_srq {
	struct srq_wqe *wqes;
	uint64_t *wr_ids;
	bool *posted;
	uint32_t mask;
	uint32_t next; /* that slot */
	uint32_t posts;
	uint32_t room;
	volatile __be32 *doorbell_record;
};

/* Of the WQE that starts in one block of the ring. */
struct send_record {
	uint64_t wr_id;
	uint64_t number; /* how many WQEs were posted before it, plus one */
};

/* The ring holds `depth` of the longest WQEs, so counting WQEs keeps it from overflowing. */
struct direct_sq {
	uint8_t *ring;
	struct send_record *records;
	uint64_t posts;
	uint64_t retired;
	uint32_t head; /* in blocks of 64 bytes */
	uint32_t blocks; /* a power of two */
	uint32_t depth;
	uint32_t longest_blocks;
	uint32_t max_inline;
	uint32_t max_sge;
	uint8_t *doorbell;
	uint16_t half_bytes; /* of the doorbell register; 0 if only its first half is used */
	uint16_t blueflame_bytes; /* the same, or 0 without BlueFlame */
};

struct direct_rq {
	struct mlx5_wqe_data_seg *wqes;
	uint64_t *wr_ids;
	uint32_t count; /* a power of two, or 0 with an SRQ */
	uint32_t posts;
	uint32_t retired;
};

struct direct_qp {
	struct verbs_qp verbs;
	struct direct_sq sq;
	volatile __be32 *doorbell_records;
	struct direct_qp *next_in_bucket;
	struct direct_rq rq;
};

struct direct_lane {
	struct verbs_lane verbs;
	struct direct_cq recv_cq;
	struct direct_cq send_cq;
	struct direct_srq srq;
	struct direct_qp **buckets; /* by the low bits of the QP number */
	uint32_t bucket_mask;
	uint32_t doorbell_half; /* the QPs of a thread domain share one register */
};

static inline struct direct_lane *
direct_lane_of(struct rdmsg_lane *lane)
{
	return container_of(verbs_lane_of(lane), struct direct_lane, verbs);
}

static inline struct direct_qp *
direct_qp_of(struct rdmsg_qp *qp)
{
	return container_of(verbs_qp_of(qp), struct direct_qp, verbs);
}

/* The link that points to the QP of that number, or else the NULL at the end of its bucket. */
static inline struct direct_qp **
direct_qp_link(const struct direct_lane *lane, uint32_t qp_num)
{
	struct direct_qp **link = &lane->buckets[qp_num & lane->bucket_mask];

	while (*link != NULL && (*link)->verbs.base.number != qp_num)
		link = &(*link)->next_in_bucket;
	return link;
}

/* Length, key and address, each big-endian: one shuffle of the SGE's bytes. */
static inline void
direct_put_sge(void *segment, const struct rdmsg_sge *sge)
{
	direct_bytes bytes;

	memcpy(&bytes, sge, sizeof(bytes));
	bytes = __builtin_shufflevector(bytes, bytes, 11, 10, 9, 8, 15, 14, 13, 12, 7, 6, 5, 4, 3,
					2, 1, 0);
	memcpy(segment, &bytes, sizeof(bytes));
}

/* send.c */
int direct_post_send(struct rdmsg_qp *base, const struct rdmsg_send_wr *wrs, unsigned int n,
		     unsigned int *posted);
int direct_post_burst(struct rdmsg_qp *base, const struct rdmsg_send_burst *burst);

/* receive.c */
int direct_post_recv(struct rdmsg_lane *lane, struct rdmsg_qp *qp, const struct rdmsg_recv_wr *wrs,
		     unsigned int n, unsigned int *posted);

/* completion.c */
int direct_poll_send(struct rdmsg_lane *base, struct rdmsg_wc *wcs, unsigned int n);
int direct_poll_recv(struct rdmsg_lane *base, struct rdmsg_wc *wcs, unsigned int n);
/*
 * Voids the waiting CQEs of a QP that can make no more. Those of the SRQ still return their
 * buffers, under MLX5_QP_NUM_MASK, which is no QP's number.
 */
void direct_void_completions(struct direct_lane *lane, uint32_t qp_num);

/* arm.c */
int direct_request_event(struct verbs_lane *verbs, struct ibv_cq *made, uint32_t events);

/* syndrome.c */
/* Sets the status and the vendor's code of a completion that has its QP number, and logs them. */
void direct_explain_error(const struct direct_lane *lane, const struct mlx5_err_cqe *cqe,
			  struct rdmsg_wc *wc);

#endif
