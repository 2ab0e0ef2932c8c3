/* SPDX-License-Identifier: BSD-3-Clause */
/* A CQ's entries and its doorbell record. */
#include <rdma/mlx5-abi.h>

#include "connectx.h"

#define CQE_BYTES sizeof(struct mlx5_cqe64)
#define CQ_INDEX_MASK 0xffffff
#define CQ_NEVER_ARMED UINT32_MAX
#define RECORD_CONSUMED 0
#define RECORD_ARM 1
#define ARM_SEQUENCE_SHIFT 28
#define GRH_IN_BUFFER (1 << 28)
#define ROCE_V2_IPV4 (0xa << 24) /* where InfiniBand has the service level */

int
command_create_cq(const struct command *command)
{
	const struct ib_uverbs_create_cq *in = command->in;
	const struct ib_uverbs_ex_create_cq *extended = (const void *)&in->user_handle;
	const struct mlx5_ib_create_cq *provider = command->provider_in;
	struct uar *uar = uar_find(command->context, provider->uar_page_index);
	struct mlx5_ib_create_cq_resp *provider_out = command->provider_out;
	struct connectx_cq *cq;

	if (uar == NULL || !powerof2(in->cqe + 1) || provider->cqe_comp_en)
		return EINVAL;
	cq = cq_create(command, sizeof(*cq));
	if (cq == NULL)
		return errno;
	cq->uar = uar;
	uar->base.users++;
	cq->record = (uint32_t *)(uintptr_t)provider->db_addr;
	/* A first request to be notified is all zeroes, which must be told from none. */
	cq->record[RECORD_ARM] = CQ_NEVER_ARMED;
	cq->ignores_overrun =
		command->extended && (extended->flags & IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN);
	cq->core.ring = (uint8_t *)(uintptr_t)provider->buf_addr;
	cq->core.entry_bytes = provider->cqe_size;
	cq->core.payload_room = provider->cqe_size / 2;
	provider_out->cqn = cq->core.base.handle;
	return 0;
}

/* A request counts only with the sequence number of the next event, as on hardware. */
void
cq_arm(struct cq *cq)
{
	uint32_t request = read_record(&CX_CQ(cq)->record[RECORD_ARM]);
	uint32_t unseen = (cq->produced - request) & CQ_INDEX_MASK;

	if (request == CQ_NEVER_ARMED || request >> ARM_SEQUENCE_SHIFT != cq->events_raised % 4)
		return;
	cq->armed = true;
	cq->solicited_only = request & MLX5_CQ_DB_REQ_NOT_SOL;
	if (unseen > (cq->solicited_only ? cq->produced - cq->produced_at_solicited : 0))
		cq_notify(cq);
}

static bool
is_full(const struct cq *cq)
{
	uint32_t consumed = read_record(&CX_CQ(cq)->record[RECORD_CONSUMED]);
	uint32_t unread = (cq->produced - consumed) & CQ_INDEX_MASK;

	if (consumed > CQ_INDEX_MASK || unread > cq->entries)
		violation(
			"The doorbell record of CQ %u says %#x entries were read, of %#x written.",
			cq->base.handle, consumed, cq->produced);
	return unread == cq->entries;
}

void
cq_append(struct cq *cq, const uint8_t *entry, bool solicited)
{
	uint8_t *slot = cq->ring + (size_t)(cq->produced % cq->entries) * cq->entry_bytes;
	uint32_t last = cq->entry_bytes - 1;
	uint8_t owner = cq->produced / cq->entries % 2;

	if (cq->broken)
		return;
	if (!CX_CQ(cq)->ignores_overrun && is_full(cq)) {
		cq_overrun(cq);
		return;
	}
	memcpy(slot, entry, last);
	__atomic_store_n(&slot[last], (entry[last] & ~MLX5_CQE_OWNER_MASK) | owner,
			 __ATOMIC_RELEASE);
	cq_count_entry(cq, solicited);
}

void
cq_complete(struct cq *cq, struct qp *qp, const struct completion *completion)
{
	struct mlx5_cqe64 halves[2], *cqe = &halves[1];
	bool is_send = completion->opcode == MLX5_CQE_REQ || completion->opcode == MLX5_CQE_REQ_ERR;

	/* What hardware leaves undefined must not look useful. */
	memset(halves, 0xa5, sizeof(halves));
	cqe->srqn_uidx = htobe32(CX_QP(qp)->user_index);
	cqe->sop_drop_qpn = htobe32((uint32_t)completion->wqe_opcode << 24 | qp->num);
	cqe->wqe_counter = htobe16(completion->wqe_index);
	cqe->op_own = completion->opcode << 4;
	if (completion->syndrome != 0) {
		((uint8_t *)cqe)[offsetof(struct mlx5_err_cqe, syndrome)] = completion->syndrome;
		((uint8_t *)cqe)[offsetof(struct mlx5_err_cqe, vendor_err_synd)] =
			0x80 | completion->syndrome;
	} else if (!is_send || completion->wqe_opcode == MLX5_OPCODE_RDMA_READ) {
		memset(cqe, 0, offsetof(struct mlx5_cqe64, srqn_uidx));
		cqe->flags_rqpn = htobe32(qp->attr.dest_qp_num);
		if (qp->is_datagram)
			cqe->flags_rqpn =
				htobe32(GRH_IN_BUFFER | ROCE_V2_IPV4 | completion->source_qp_num);
		cqe->imm_inval_pkey = completion->immediate;
		cqe->app = cqe->app_op = 0;
		cqe->byte_cnt = htobe32(completion->length);
	}
	if (completion->payload != NULL) {
		bool is_short = completion->length <= CQE_BYTES / 2;

		memcpy(is_short ? cqe : halves, completion->payload, completion->length);
		cqe->op_own |= is_short ? MLX5_INLINE_SCATTER_32 : MLX5_INLINE_SCATTER_64;
	}
	cq_append(cq, (uint8_t *)halves + sizeof(halves) - cq->entry_bytes,
		  completion->solicited || completion->syndrome != 0);
}
