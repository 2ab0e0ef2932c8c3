/* SPDX-License-Identifier: BSD-3-Clause */
/* The driver's requests for a CQ's event, word for word against those of libmlx5. */
#include <poll.h>

#include "driver/mlx5/direct/rig.h"

#define ROUNDS 9

struct request {
	uint32_t record;
	uint32_t doorbell;
};

static bool
is_woken(const struct rig *rig)
{
	mlx5_model_step();
	return poll(&(struct pollfd){.fd = rig->queues->lane_fd(rig->lane), .events = POLLIN}, 1,
		    0);
}

/* Only the send CQ has events, and so is the last to be armed each time. */
static void
record_requests(const char *driver, struct request requests[ROUNDS])
{
	const struct rdmsg_send_wr nothing = {.opcode = RDMSG_OP_WRITE,
					      .flags = RDMSG_SEND_SIGNALLED};
	struct mlx5dv_cq cq = {0};
	struct mlx5dv_obj object = {.cq.out = &cq};
	struct rig rig;

	rig_open(&rig, driver, "", true);
	object.cq.in = verbs_lane_of(rig.lane)->send_cq;
	assert_int_equal(mlx5dv_init_obj(&object, MLX5DV_OBJ_CQ), 0);
	for (uint16_t round = 0; round < ROUNDS; round++) {
		const __be32 *doorbell = RTE_PTR_ADD(cq.cq_uar, MLX5_CQ_DOORBELL);
		uint64_t wake_ns = UINT64_MAX;
		struct rdmsg_wc wc;
		unsigned int posted;

		assert_int_equal(rig.queues->lane_arm(rig.lane, &wake_ns), 0);
		requests[round] = (struct request){cq.dbrec[1], doorbell[0]};
		assert_int_equal(be32toh(doorbell[1]), cq.cqn);
		assert_false(is_woken(&rig));
		/* The QP is its own peer. */
		assert_int_equal(rig.queues->post_send(rig.qp, &nothing, 1, &posted), 0);
		assert_true(is_woken(&rig));
		assert_int_equal(rig.queues->poll_send(rig.lane, &wc, 1), 1);
	}
	rig_close(&rig);
}

CASE(requests_for_an_event_are_the_vendors)
{
	struct request own[ROUNDS], vendors[ROUNDS];

	record_requests("mlx5", own);
	record_requests("verbs", vendors);
	assert_memory_equal(own, vendors, sizeof(own));
}
