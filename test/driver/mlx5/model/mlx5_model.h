/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A test's handle on the model of a ConnectX. Run the test under test/driver/mlx5/on-model.
 *
 * QPs are named by number and must belong to this process. Any thread may call any hook.
 * Software that breaks a rule of the hardware ends with one sentence on stderr and SIGABRT.
 */
#ifndef MLX5_MODEL_H
#define MLX5_MODEL_H

#include <stdbool.h>
#include <stdint.h>

#include <infiniband/verbs.h>

#pragma GCC visibility push(default)

/* Stops this process's NIC. Called before a device is opened, it keeps the thread from starting. */
void mlx5_model_pause(void);
void mlx5_model_resume(void);

/*
 * Runs a paused NIC in the calling thread until it has nothing left to do, and says whether it did
 * anything. No thread may be in the middle of a post, so a missing doorbell is reported at once and
 * BlueFlame copies are compared. The NIC's clock moves by a millisecond for each call.
 */
bool mlx5_model_step(void);

/* The numbers of this process's QPs, oldest first. Returns how many there are. */
unsigned int mlx5_model_list_qps(uint32_t *qp_nums, unsigned int room);

struct mlx5_model_qp_info {
	enum ibv_qp_state state;
	uint32_t peer_qp_num;
	uint8_t ack_timeout, retries; /* as in ibv_qp_attr */
	uint32_t send_blocks; /* of 64 bytes */
	uint16_t send_record; /* the doorbell record's count of blocks */
	uint64_t wqes; /* that a doorbell has announced */
	uint64_t blueflames; /* doorbells seen by a step that came with a copy of the WQE */
};

struct mlx5_model_qp_info mlx5_model_query_qp(uint32_t qp_num);

/* After `after` more good ones, a send WQE or a receive fails with an MLX5_CQE_SYNDROME_*. */
void mlx5_model_fail_send(uint32_t qp_num, unsigned int after, uint8_t syndrome);
void mlx5_model_fail_receive(uint32_t qp_num, unsigned int after, uint8_t syndrome);

/*
 * Raises an event with the effect that it has on hardware. The QP says what is hit:
 *   QP_FATAL, QP_REQ_ERR, QP_ACCESS_ERR  it goes to ERR and flushes
 *   CQ_ERR                               its send CQ takes no more entries, and that CQ's QPs fail
 *   SRQ_ERR                              the QPs of its SRQ fail
 *   DEVICE_FATAL                         its context completes and creates nothing ever again
 *   PORT_ERR, PORT_ACTIVE                its context's traffic stops, or flows again
 * Any other event is only reported.
 */
void mlx5_model_raise(uint32_t qp_num, enum ibv_event_type type);

/* While held, a failed QP's flushes and its LAST_WQE_REACHED are kept back, or the event alone. */
void mlx5_model_hold_flush(uint32_t qp_num, bool held);
void mlx5_model_hold_last_wqe(uint32_t qp_num, bool held);

/*
 * Appends a CQE to the QP's send or receive CQ. `entry` is as long as that CQ's entries. The model
 * sets the owner bit and, for ibv_poll_cq, the QP's user index; it consumes no WQE.
 */
void mlx5_model_plant_cqe(uint32_t qp_num, bool receive_cq, const void *entry);

#pragma GCC visibility pop

#endif
