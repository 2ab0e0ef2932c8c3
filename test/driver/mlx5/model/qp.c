/* SPDX-License-Identifier: BSD-3-Clause */
/* A QP's rings and doorbell record, and what its changes of state do to them. */
#include <rdma/mlx5-abi.h>

#include "connectx.h"

int
command_create_qp(const struct command *command)
{
	const struct ib_uverbs_create_qp *in = command->in;
	const struct mlx5_ib_create_qp *provider = command->provider_in;
	struct uar *uar = uar_find(command->context, provider->bfreg_index);
	struct connectx_qp *own;
	struct qp *qp;

	if ((in->qp_type != IBV_QPT_RC && in->qp_type != IBV_QPT_UD) ||
	    (provider->flags & MLX5_QP_FLAG_SIGNATURE))
		return EOPNOTSUPP;
	if (uar == NULL)
		return EINVAL;
	own = qp_create(command, sizeof(*own));
	if (own == NULL)
		return errno;
	own->uar = uar;
	uar->base.users++;
	TAILQ_INSERT_TAIL(&uar->qps, own, uar_link);
	own->user_index = provider->uidx;
	own->record = (uint32_t *)(uintptr_t)provider->db_addr;
	qp = &own->core;
	qp->receive_ring = (uint8_t *)(uintptr_t)provider->buf_addr;
	qp->receive_wqes = provider->rq_wqe_count;
	qp->receive_stride = 1U << provider->rq_wqe_shift;
	qp->send_ring = qp->receive_ring + (size_t)qp->receive_wqes * qp->receive_stride;
	qp->send_blocks = provider->sq_wqe_count;
	qp->scatters_receives = !qp->is_datagram && (provider->flags & MLX5_QP_FLAG_SCATTER_CQE);
	qp->scatters_reads = qp->scatters_receives &&
			     (in->sq_sig_all || (provider->flags & MLX5_QP_FLAG_ALLOW_SCATTER_CQE));
	return 0;
}

void
qp_will_move(struct qp *qp, enum ibv_qp_state to)
{
	struct connectx_qp *own = CX_QP(qp);

	if (to == IBV_QPS_RESET) {
		doorbells_discard(qp);
		receive_abandon(qp);
		own->unannounced_since = 0;
		/* The library clears these too, but only after the NIC could have looked again. */
		own->record[MLX5_RCV_DBR] = own->record[MLX5_SND_DBR] = 0;
	} else if (qp->state < IBV_QPS_RTS && to != IBV_QPS_ERR) {
		/* A send that came too early must not pass because the NIC looked late. */
		doorbell_excuse(qp);
	}
}

bool
qp_flush(struct qp *qp)
{
	bool progress;

	if (CX_QP(qp)->flush_held)
		return false;
	progress = requester_flush(qp);
	return receive_flush(qp) || progress;
}
