/* SPDX-License-Identifier: BSD-3-Clause */
/* What the model of a ConnectX adds to the objects that all models share. */
#ifndef MLX5_MODEL_CONNECTX_H
#define MLX5_MODEL_CONNECTX_H

#include "mlx5_model.h"
#include "model.h"

#define UAR_BYTES 4096
#define BLUEFLAME_BYTES 256 /* half a register: software writes the halves in turn */
#define MAX_RECEIVE_WQE_BYTES 512
#define SRQ_PREFETCH 3

struct uar {
	struct object base;
	TAILQ_ENTRY(uar) link;
	uint8_t *page;
	TAILQ_HEAD(, connectx_qp) qps;
	bool doorbell_discarded;
	bool has_old_copies; /* BlueFlame copies that no step has cleared */
};

struct connectx_cq {
	struct cq core;
	struct uar *uar;
	uint32_t *record; /* the consumer's index, then its request to be notified */
	bool ignores_overrun;
};

struct connectx_srq {
	struct srq core;
	uint32_t *record;
	uint16_t head;
	uint16_t prefetched[SRQ_PREFETCH];
	unsigned int prefetched_count;
	bool held[MAX_QUEUE_DEPTH]; /* by the NIC, for each slot */
};

struct connectx_qp {
	struct qp core;
	TAILQ_ENTRY(connectx_qp) uar_link;
	struct uar *uar;
	uint32_t *record;
	uint32_t user_index;
	uint64_t unannounced_since;
	unsigned int unannounced_looks;
	bool flush_held, last_wqe_held;
	struct mlx5_model_qp_info counts;
};

#define CX_CQ(cq) ((struct connectx_cq *)(cq))
#define CX_SRQ(srq) ((struct connectx_srq *)(srq))
#define CX_QP(qp) ((struct connectx_qp *)(qp))

static inline uint32_t
read_record(const uint32_t *record)
{
	return be32toh(__atomic_load_n(record, __ATOMIC_ACQUIRE));
}

/* context.c */
struct uar *uar_find(const struct context *context, uint32_t page_id);

/* cq.c */
void cq_append(struct cq *cq, const uint8_t *entry, bool solicited);
void cq_arm(struct cq *cq);

/* receive_queue.c */
void receive_abandon(struct qp *qp);
bool receive_flush(struct qp *qp);

/* doorbell.c */
void doorbells_discard(struct qp *qp);
void doorbell_excuse(struct qp *qp);

#endif
