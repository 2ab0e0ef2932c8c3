/* SPDX-License-Identifier: BSD-3-Clause */
/* Asks for a CQ's next event. libmlx5 would ask with its own consumer index, which is stale. */
#include "barrier.h"
#include "mlx5.h"

#define ARM_RECORD 1 /* it follows the consumer's */
#define SEQUENCE_SHIFT 28
#define SEQUENCE_MASK 3U
#define INDEX_MASK 0xffffffU

/* The NIC ignores a request whose sequence number is not the count of events so far. */
int
direct_request_event(struct verbs_lane *verbs, struct ibv_cq *made, uint32_t events)
{
	struct direct_lane *lane = direct_lane_of(&verbs->base);
	const struct direct_cq *cq = made == verbs->send_cq ? &lane->send_cq : &lane->recv_cq;
	uint32_t request = (events & SEQUENCE_MASK) << SEQUENCE_SHIFT | MLX5_CQ_DB_REQ_NOT |
			   (cq->taken & INDEX_MASK);

	cq->doorbell_record[ARM_RECORD] = htobe32(request);
	mlx5_drain_stores();
	/* All CQs of the device share this register, so it takes a single store. */
	*cq->doorbell = htobe64((uint64_t)request << 32 | cq->number);
	mlx5_drain_stores();
	return 0;
}
