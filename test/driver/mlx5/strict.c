/* SPDX-License-Identifier: BSD-3-Clause */
/* The model catches what hardware would not forgive, and is as awkward as hardware may be. */
#include <endian.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <infiniband/mlx5dv.h>

#include "kit/cases.h"
#include "mlx5_model.h"

#define DEPTH 16
#define CQ_ENTRIES 8
#define ROUTED_GID 3
#define LENGTH 100 /* too long for a CQE */
#define STEPS_PAST_RETRIES 200

/* Two connected QPs on a paused NIC. The receiver has an SRQ. */
static struct {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_mr *mr;
	struct ibv_comp_channel *channel;
	struct ibv_cq *send_cq, *receive_cq;
	struct ibv_srq *srq;
	struct ibv_qp *sender, *receiver;
	struct mlx5dv_qp raw; /* the sender */
	uint8_t memory[4][LENGTH];
} rig;

static void
move_to(struct ibv_qp *qp, enum ibv_qp_state state)
{
	assert_int_equal(ibv_modify_qp(qp, &(struct ibv_qp_attr){.qp_state = state}, IBV_QP_STATE),
			 0);
}

static void
connect_qp(struct ibv_qp *qp, const struct ibv_qp *peer, uint8_t gid, enum ibv_qp_state last)
{
	static const int masks[] = {
		[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
		[IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
				IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		[IBV_QPS_RTS] = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
				IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC,
	};
	struct ibv_qp_attr attr = {
		.port_num = 1,
		.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
		.path_mtu = IBV_MTU_256,
		.dest_qp_num = peer->qp_num,
		.ah_attr = {.is_global = 1, .port_num = 1, .grh.sgid_index = gid},
		.max_dest_rd_atomic = 1,
		.max_rd_atomic = 1,
		.timeout = 14,
		.retry_cnt = 7,
		.rnr_retry = 7,
	};

	assert_int_equal(ibv_query_gid(rig.context, 1, gid, &attr.ah_attr.grh.dgid), 0);
	move_to(qp, IBV_QPS_RESET);
	for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= last; attr.qp_state++)
		assert_int_equal(ibv_modify_qp(qp, &attr, IBV_QP_STATE | masks[attr.qp_state]), 0);
}

static struct ibv_qp *
create_qp(struct ibv_srq *srq)
{
	struct ibv_qp_init_attr attr = {
		.send_cq = rig.send_cq,
		.recv_cq = rig.receive_cq,
		.srq = srq,
		.qp_type = IBV_QPT_RC,
		.cap = {.max_send_wr = DEPTH, .max_send_sge = 1},
	};
	struct ibv_qp *qp = ibv_create_qp(rig.pd, &attr);

	assert_non_null(qp);
	return qp;
}

static int
open_rig(void **state __rte_unused)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct mlx5dv_obj objects = {.qp.out = &rig.raw};

	memset(&rig, 0, sizeof(rig));
	rig.context = ibv_open_device(devices[0]);
	ibv_free_device_list(devices);
	assert_non_null(rig.context);
	rig.pd = ibv_alloc_pd(rig.context);
	rig.mr = ibv_reg_mr(rig.pd, rig.memory, sizeof(rig.memory),
			    IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ);
	rig.channel = ibv_create_comp_channel(rig.context);
	fcntl(rig.channel->fd, F_SETFL, O_NONBLOCK);
	fcntl(rig.context->async_fd, F_SETFL, O_NONBLOCK);
	rig.send_cq = ibv_create_cq(rig.context, CQ_ENTRIES - 1, NULL, rig.channel, 0);
	rig.receive_cq = ibv_create_cq(rig.context, DEPTH, NULL, NULL, 0);
	rig.srq = ibv_create_srq(rig.pd, &(struct ibv_srq_init_attr){.attr = {DEPTH, 1}});
	objects.qp.in = rig.sender = create_qp(NULL);
	rig.receiver = create_qp(rig.srq);
	connect_qp(rig.sender, rig.receiver, ROUTED_GID, IBV_QPS_RTS);
	connect_qp(rig.receiver, rig.sender, ROUTED_GID, IBV_QPS_RTS);
	return mlx5dv_init_obj(&objects, MLX5DV_OBJ_QP);
}

static int
close_rig(void **state __rte_unused)
{
	assert_int_equal(ibv_destroy_cq(rig.send_cq), EBUSY);
	return ibv_destroy_qp(rig.sender) || ibv_destroy_qp(rig.receiver) ||
	       ibv_destroy_srq(rig.srq) || ibv_destroy_cq(rig.send_cq) ||
	       ibv_destroy_cq(rig.receive_cq) || ibv_destroy_comp_channel(rig.channel) ||
	       ibv_dereg_mr(rig.mr) || ibv_dealloc_pd(rig.pd) || ibv_close_device(rig.context);
}

static struct ibv_sge
buffer(unsigned int index)
{
	return (struct ibv_sge){(uintptr_t)rig.memory[index], LENGTH, rig.mr->lkey};
}

static void
post_receive(unsigned int index)
{
	struct ibv_sge sge = buffer(index);
	struct ibv_recv_wr wr = {.wr_id = index, .sg_list = &sge, .num_sge = 1}, *bad;

	assert_int_equal(ibv_post_srq_recv(rig.srq, &wr, &bad), 0);
}

static void
post(enum ibv_wr_opcode opcode, struct ibv_sge local, struct ibv_sge remote, unsigned int flags)
{
	struct ibv_send_wr *bad, wr = {
					 .sg_list = &local,
					 .num_sge = 1,
					 .opcode = opcode,
					 .send_flags = IBV_SEND_SIGNALED | flags,
					 .wr.rdma = {remote.addr, remote.lkey},
				 };

	assert_int_equal(ibv_post_send(rig.sender, &wr, &bad), 0);
}

static void
post_send(struct ibv_sge local, unsigned int flags)
{
	post(IBV_WR_SEND, local, local, flags);
}

static uint64_t
expect_completion(struct ibv_cq *cq, enum ibv_wc_status status)
{
	struct ibv_wc wc;

	mlx5_model_step();
	assert_int_equal(ibv_poll_cq(cq, 1, &wc), 1);
	assert_string_equal(ibv_wc_status_str(wc.status), ibv_wc_status_str(status));
	return wc.wr_id;
}

static void
expect_event(enum ibv_event_type type)
{
	struct ibv_async_event event;

	mlx5_model_step();
	assert_int_equal(ibv_get_async_event(rig.context, &event), 0);
	ibv_ack_async_event(&event);
	assert_string_equal(ibv_event_type_str(event.event_type), ibv_event_type_str(type));
}

static void
outlast_retries(void)
{
	for (int i = 0; i < STEPS_PAST_RETRIES; i++)
		mlx5_model_step();
}

CASE(a_stale_lkey_fails_and_the_rest_is_flushed)
{
	struct ibv_mr *gone = ibv_reg_mr(rig.pd, rig.memory, sizeof(rig.memory), 0);
	struct ibv_sge stale = {buffer(0).addr, LENGTH, gone->lkey};

	assert_int_equal(ibv_dereg_mr(gone), 0);
	post_send(stale, 0);
	post_send(buffer(0), 0);
	expect_completion(rig.send_cq, IBV_WC_LOC_PROT_ERR);
	expect_completion(rig.send_cq, IBV_WC_WR_FLUSH_ERR);
}

CASE(a_key_comes_back_with_the_next_registration)
{
	struct ibv_sge old = buffer(1);

	assert_int_equal(ibv_dereg_mr(rig.mr), 0);
	rig.mr = ibv_reg_mr(rig.pd, rig.memory, sizeof(rig.memory),
			    IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ);
	post(IBV_WR_RDMA_READ, buffer(0), old, 0);
	expect_completion(rig.send_cq, IBV_WC_SUCCESS);
}

CASE(a_read_one_byte_past_the_region_fails_at_both_ends)
{
	struct ibv_sge remote = buffer(3);

	post(IBV_WR_RDMA_READ, buffer(0), remote, 0);
	expect_completion(rig.send_cq, IBV_WC_SUCCESS);
	remote.addr++;
	post(IBV_WR_RDMA_READ, buffer(0), remote, 0);
	expect_completion(rig.send_cq, IBV_WC_REM_ACCESS_ERR);
	expect_event(IBV_EVENT_QP_ACCESS_ERR);
	expect_event(IBV_EVENT_QP_LAST_WQE_REACHED);
}

CASE(a_write_needs_the_right_to_write)
{
	rig.memory[0][0] = 1;
	post(IBV_WR_RDMA_WRITE, buffer(0), buffer(1), 0);
	expect_completion(rig.send_cq, IBV_WC_REM_ACCESS_ERR);
	assert_int_equal(rig.memory[1][0], 0);
}

CASE(only_a_fence_makes_a_send_wait_for_a_read)
{
	for (int fenced = 0; fenced < 2; fenced++) {
		rig.memory[0][0] = 0;
		rig.memory[1][0] = 1;
		rig.memory[2][0] = 2;
		post_receive(2);
		post(IBV_WR_RDMA_READ, buffer(0), buffer(1), 0);
		post_send(buffer(0), fenced ? IBV_SEND_FENCE : 0);
		expect_completion(rig.receive_cq, IBV_WC_SUCCESS);
		assert_int_equal(rig.memory[2][0], fenced);
	}
}

CASE(srq_slots_complete_out_of_order)
{
	for (unsigned int i = 1; i <= 3; i++) {
		post_receive(i);
		post_send(buffer(0), 0);
	}
	for (unsigned int i = 3; i >= 1; i--)
		assert_int_equal(expect_completion(rig.receive_cq, IBV_WC_SUCCESS), i);
}

CASE(a_small_payload_arrives_in_the_cqe)
{
	rig.memory[0][31] = 1;
	post_receive(1);
	post_send((struct ibv_sge){buffer(0).addr, 32, rig.mr->lkey}, 0);
	mlx5_model_step();
	assert_int_equal(rig.memory[1][31], 0);
	expect_completion(rig.receive_cq, IBV_WC_SUCCESS);
	assert_int_equal(rig.memory[1][31], 1);
}

CASE(a_send_waits_for_a_receive_but_not_for_a_peer_that_has_gone)
{
	post_send(buffer(0), 0);
	outlast_retries();
	post_receive(1);
	expect_completion(rig.send_cq, IBV_WC_SUCCESS);
	post_send(buffer(0), 0);
	move_to(rig.receiver, IBV_QPS_ERR);
	outlast_retries();
	expect_completion(rig.send_cq, IBV_WC_RETRY_EXC_ERR);
}

CASE(only_the_routable_gid_reaches_the_peer)
{
	for (uint8_t gid = 0; gid <= ROUTED_GID; gid++) {
		connect_qp(rig.sender, rig.receiver, gid, IBV_QPS_RTS);
		connect_qp(rig.receiver, rig.sender, gid, IBV_QPS_RTS);
		post(IBV_WR_RDMA_READ, buffer(0), buffer(1), 0);
		outlast_retries();
		expect_completion(rig.send_cq,
				  gid == ROUTED_GID ? IBV_WC_SUCCESS : IBV_WC_RETRY_EXC_ERR);
	}
}

CASE(a_state_cannot_be_skipped)
{
	struct ibv_qp_attr attr = {.qp_state = IBV_QPS_RTS};

	connect_qp(rig.sender, rig.receiver, ROUTED_GID, IBV_QPS_INIT);
	assert_int_equal(ibv_modify_qp(rig.sender, &attr, IBV_QP_STATE), EINVAL);
}

CASE(a_cq_overruns)
{
	for (int i = 0; i <= CQ_ENTRIES; i++) {
		assert_int_equal(mlx5_model_query_qp(rig.sender->qp_num).state, IBV_QPS_RTS);
		post(IBV_WR_RDMA_READ, buffer(0), buffer(1), 0);
		mlx5_model_step();
	}
	expect_event(IBV_EVENT_CQ_ERR);
	expect_event(IBV_EVENT_QP_FATAL);
}

static bool
was_notified(void)
{
	struct ibv_cq *cq;
	void *context;

	mlx5_model_step();
	if (ibv_get_cq_event(rig.channel, &cq, &context) != 0)
		return false;
	ibv_ack_cq_events(cq, 1);
	return true;
}

CASE(a_cq_notifies_once_each_time_that_it_is_armed)
{
	/* More rounds than the arming's sequence number has values. */
	for (int round = 0; round < 5; round++) {
		assert_int_equal(ibv_req_notify_cq(rig.send_cq, 0), 0);
		assert_false(was_notified());
		post(IBV_WR_RDMA_READ, buffer(0), buffer(1), 0);
		assert_true(was_notified());
		post(IBV_WR_RDMA_READ, buffer(0), buffer(1), 0);
		assert_false(was_notified());
		expect_completion(rig.send_cq, IBV_WC_SUCCESS);
		/* An entry that was not read before the arming counts as new. */
		assert_int_equal(ibv_req_notify_cq(rig.send_cq, 0), 0);
		assert_true(was_notified());
		expect_completion(rig.send_cq, IBV_WC_SUCCESS);
	}
}

/* A READ that is posted by hand, rightly or with one mistake. */
enum mistake {
	NONE,
	NO_DOORBELL,
	NO_DOORBELL_ON_A_RUNNING_NIC,
	NO_RECORD,
	WIDE_RECORD,
	WRONG_DOORBELL,
	WRONG_BLUEFLAME,
	NOT_READY_TO_SEND,
	STALE_INDEX,
	STRAY_BITS,
	EMPTY_SEGMENT,
	RING_OVERRUN,
	MISTAKES,
};

static const char *const sentences[MISTAKES] = {
	[NO_DOORBELL] = "its doorbell was not rung",
	[NO_DOORBELL_ON_A_RUNNING_NIC] = "its doorbell was not rung",
	[NO_RECORD] = "write the record first",
	[WIDE_RECORD] = "mask it to 16 bits",
	[WRONG_DOORBELL] = "is not the start of a WQE",
	[WRONG_BLUEFLAME] = "BlueFlame copy differs",
	[NOT_READY_TO_SEND] = "before it was ready to send",
	[STALE_INDEX] = "does not carry that index",
	[STRAY_BITS] = "stray bits",
	[EMPTY_SEGMENT] = "means 2 GiB",
	[RING_OVERRUN] = "blocks without a completion",
};

static void
post_by_hand(enum mistake mistake)
{
	struct {
		struct mlx5_wqe_ctrl_seg control;
		struct mlx5_wqe_raddr_seg remote;
		struct mlx5_wqe_data_seg data;
	} wqe = {.remote = {htobe64(buffer(1).addr), htobe32(rig.mr->rkey)}};
	uint32_t record = mistake == WIDE_RECORD    ? 0x10001
			  : mistake == RING_OVERRUN ? rig.raw.sq.wqe_cnt + 1
						    : mistake != NO_RECORD;

	if (mistake == NOT_READY_TO_SEND)
		connect_qp(rig.sender, rig.receiver, ROUTED_GID, IBV_QPS_RTR);
	mlx5_model_step();
	mlx5dv_set_ctrl_seg(&wqe.control, 0, MLX5_OPCODE_RDMA_READ, 0, rig.sender->qp_num, 0, 3,
			    mistake == STRAY_BITS, 0);
	mlx5dv_set_data_seg(&wqe.data, mistake == EMPTY_SEGMENT ? 0 : LENGTH, rig.mr->lkey,
			    buffer(0).addr);
	memcpy(rig.raw.sq.buf, &wqe, sizeof(wqe));
	((uint8_t *)rig.raw.sq.buf)[2] = mistake == STALE_INDEX;
	rig.raw.dbrec[MLX5_SND_DBR] = htobe32(record);
	wqe.control.qpn_ds ^= htobe32(mistake == WRONG_DOORBELL);
	wqe.data.lkey ^= mistake == WRONG_BLUEFLAME;
	if (mistake == NO_DOORBELL_ON_A_RUNNING_NIC) {
		mlx5_model_resume();
		sleep(60);
		return;
	}
	if (mistake != NO_DOORBELL)
		memcpy(rig.raw.bf.reg, &wqe, sizeof(wqe));
	mlx5_model_step();
}

CASE(a_wqe_can_be_posted_by_hand)
{
	rig.memory[1][0] = 1;
	post_by_hand(NONE);
	assert_int_equal(rig.memory[0][0], 1);
	assert_int_equal(mlx5_model_query_qp(rig.sender->qp_num).blueflames, 1);
}

CASE(each_mistake_ends_the_process_with_its_sentence)
{
	/* Each child opens a rig of its own. */
	assert_int_equal(close_rig(NULL), 0);
	for (enum mistake mistake = NONE + 1; mistake < MISTAKES; mistake++) {
		char said[500] = "";
		int ends[2], status;
		pid_t child;

		assert_int_equal(pipe(ends), 0);
		child = fork();
		if (child == 0) {
			prctl(PR_SET_DUMPABLE, 0);
			dup2(ends[1], STDERR_FILENO);
			open_rig(NULL);
			post_by_hand(mistake);
			_exit(0);
		}
		close(ends[1]);
		assert_int_equal(waitpid(child, &status, 0), child);
		assert_true(read(ends[0], said, sizeof(said) - 1) >= 0);
		close(ends[0]);
		assert_contains(said, sentences[mistake]);
		assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
	}
	assert_int_equal(open_rig(NULL), 0);
}

int
main(void)
{
	mlx5_model_pause();
	return cases_run("strict", NULL, open_rig, close_rig) != 0;
}
