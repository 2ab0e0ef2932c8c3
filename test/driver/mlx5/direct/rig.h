/* SPDX-License-Identifier: BSD-3-Clause */
/* A device with one lane and one QP in RTS, on a NIC that never runs: CQEs are planted. */
#ifndef TEST_DRIVER_MLX5_DIRECT_RIG_H
#define TEST_DRIVER_MLX5_DIRECT_RIG_H

#include "../../../../drivers/mlx5/mlx5.h"
#include "dev/dev.h"
#include "driver/mlx5/model/mlx5_model.h"
#include "kit/cases.h"
#include "path/spec.h"

#define RIG_DEPTH 24 /* of each queue */

struct rig {
	struct rdmsg_spec spec;
	struct rdmsg_dev *dev;
	const struct rdmsg_dev_ops *ops;
	const struct rdmsg_queue_ops *queues;
	struct rdmsg_lane *lane;
	struct rdmsg_qp *qp;
	bool has_srq;
	uint16_t receives; /* posted so far */
	uint16_t next_slot;
};

/* A CQ of 64-byte entries gets the second half only. */
struct entry {
	uint8_t first_half[64];
	union {
		struct mlx5_cqe64 cqe;
		struct mlx5_err_cqe error;
	};
};

/* The keys start with a comma. */
void rig_open(struct rig *rig, const char *driver, const char *keys, bool srq);
void rig_close(struct rig *rig);
struct rdmsg_qp *rig_add_qp(struct rig *rig);
void rig_connect_to_itself(struct ibv_qp *qp);

unsigned int rig_draw(unsigned int below);
void rig_scramble(void *bytes, size_t length);

struct entry rig_entry(const struct rdmsg_qp *qp, uint8_t opcode, uint16_t counter);
void rig_plant(const struct rig *rig, bool receive_cq, const struct entry *entry);

/* It fills one block. */
void rig_post_empty_send(const struct rig *rig, struct rdmsg_qp *qp, uint64_t wr_id);
/* Returns the wqe_counter that its CQE would have, or -errno. */
int rig_post_receive(struct rig *rig, uint64_t wr_id, void *buffer, uint32_t length);

#endif
