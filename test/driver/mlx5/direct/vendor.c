/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The least that any driver on libibverbs could spend on the traffic of bursts.c: the library's
 * calls alone, in their plain or extended form, with requests built beforehand and no locks.
 */
#include "driver/mlx5/direct/rig.h"
#include "driver/mlx5/direct/workload.h"

#define HEADER_BYTES 16
#define FRAME_BYTES (HEADER_BYTES + MESSAGE_BYTES)
#define DEPTH (4 * BURST)

static bool extended;
static struct ibv_cq_ex *send_cq, *recv_cq;
static struct ibv_srq *srq;
static struct ibv_qp *qp;
static uint8_t frame[FRAME_BYTES], buffers[BURST][FRAME_BYTES];
static struct ibv_sge pieces[2], buffer_sges[BURST];
static struct ibv_send_wr sends[BURST];
static struct ibv_recv_wr receives[BURST];
static struct ibv_wc wcs[2 * BURST];

static void
create_queues(struct ibv_pd *pd)
{
	struct ibv_td_init_attr thread = {0};
	struct ibv_parent_domain_init_attr parent = {pd, ibv_alloc_td(pd->context, &thread)};
	struct ibv_cq_init_attr_ex cq = {
		.cqe = DEPTH,
		.wc_flags = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_QP_NUM,
		.comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS,
		.flags = IBV_CREATE_CQ_ATTR_SINGLE_THREADED,
	};
	struct ibv_srq_init_attr shared = {.attr = {.max_wr = DEPTH, .max_sge = 1}};
	struct ibv_qp_init_attr_ex attr = {
		.qp_type = IBV_QPT_RC,
		.cap = {.max_send_wr = DEPTH, .max_send_sge = 2, .max_inline_data = FRAME_BYTES},
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = ibv_alloc_parent_domain(pd->context, &parent),
		.send_ops_flags = IBV_QP_EX_WITH_SEND,
	};

	assert_non_null(attr.pd);
	assert_non_null(send_cq = ibv_create_cq_ex(pd->context, &cq));
	assert_non_null(recv_cq = ibv_create_cq_ex(pd->context, &cq));
	assert_non_null(attr.srq = srq = ibv_create_srq(attr.pd, &shared));
	attr.send_cq = ibv_cq_ex_to_cq(send_cq);
	attr.recv_cq = ibv_cq_ex_to_cq(recv_cq);
	assert_non_null(qp = ibv_create_qp_ex(pd->context, &attr));
	rig_connect_to_itself(qp);
}

static void
build_requests(struct ibv_pd *pd)
{
	struct ibv_mr *mr = ibv_reg_mr(pd, buffers, sizeof(buffers), IBV_ACCESS_LOCAL_WRITE);

	assert_non_null(mr);
	pieces[0] = (struct ibv_sge){(uintptr_t)frame, HEADER_BYTES};
	pieces[1] = (struct ibv_sge){(uintptr_t)frame + HEADER_BYTES, MESSAGE_BYTES};
	for (unsigned int i = 0; i < BURST; i++) {
		buffer_sges[i] = (struct ibv_sge){(uintptr_t)buffers[i], FRAME_BYTES, mr->lkey};
		receives[i] = (struct ibv_recv_wr){i, &receives[i + 1], &buffer_sges[i], 1};
		sends[i] = (struct ibv_send_wr){i, &sends[i + 1], pieces,
						2, IBV_WR_SEND,	  IBV_SEND_INLINE};
	}
	receives[BURST - 1].next = NULL;
	sends[BURST - 1].next = NULL;
}

static __rte_noinline int
post_send(bool signalled)
{
	static const struct ibv_data_buf list[] = {{frame, HEADER_BYTES},
						   {frame + HEADER_BYTES, MESSAGE_BYTES}};
	struct ibv_qp_ex *builder = ibv_qp_to_qp_ex(qp);
	struct ibv_send_wr *refused;

	sends[BURST - 1].send_flags = IBV_SEND_INLINE | (signalled ? IBV_SEND_SIGNALED : 0);
	if (!extended)
		return ibv_post_send(qp, sends, &refused);
	ibv_wr_start(builder);
	for (unsigned int i = 0; i < BURST; i++) {
		builder->wr_id = i;
		builder->wr_flags = sends[i].send_flags;
		ibv_wr_send(builder);
		ibv_wr_set_inline_data_list(builder, RTE_DIM(list), list);
	}
	return ibv_wr_complete(builder);
}

static __rte_noinline int
post_recv(void)
{
	struct ibv_recv_wr *refused;

	return ibv_post_srq_recv(srq, receives, &refused);
}

static __rte_always_inline int
poll_cq(struct ibv_cq_ex *cq)
{
	struct ibv_poll_cq_attr attr = {0};
	int n = 0;

	if (!extended)
		return ibv_poll_cq(ibv_cq_ex_to_cq(cq), RTE_DIM(wcs), wcs);
	if (ibv_start_poll(cq, &attr) != 0)
		return 0;
	do {
		wcs[n].wr_id = cq->wr_id;
		wcs[n].status = cq->status;
		wcs[n].qp_num = ibv_wc_read_qp_num(cq);
		wcs[n++].byte_len = ibv_wc_read_byte_len(cq);
	} while (ibv_next_poll(cq) == 0);
	ibv_end_poll(cq);
	return n;
}

static __rte_noinline int
poll_send(void)
{
	return poll_cq(send_cq);
}

static __rte_noinline int
poll_recv(void)
{
	return poll_cq(recv_cq);
}

/* It signals one send in 128, and never polls an empty CQ. */
static __rte_noinline void
run_bursts(unsigned int bursts)
{
	for (unsigned int i = 1; i <= bursts; i++) {
		bool signalled = i % (DEPTH / BURST) == 0;

		assert_int_equal(post_recv(), 0);
		assert_int_equal(post_send(signalled), 0);
		step_uncounted();
		if (signalled)
			assert_int_equal(poll_send(), 1);
		assert_int_equal(poll_recv(), BURST);
		assert_int_equal(wcs[BURST - 1].status, IBV_WC_SUCCESS);
		assert_int_equal(wcs[BURST - 1].byte_len, FRAME_BYTES);
	}
}

int
main(int argc, char **argv)
{
	struct ibv_device **devices;
	struct ibv_context *context;
	struct ibv_pd *pd;

	if (argc != 2) {
		fprintf(stderr, "usage: vendor plain|extended\n");
		return 2;
	}
	extended = strcmp(argv[1], "extended") == 0;
	mlx5_model_pause();
	assert_non_null(devices = ibv_get_device_list(NULL));
	assert_non_null(context = ibv_open_device(devices[0]));
	assert_non_null(pd = ibv_alloc_pd(context));
	create_queues(pd);
	build_requests(pd);
	run_bursts(WARM_UP_BURSTS);
	start_counting();
	run_bursts(COUNTED_BURSTS);
	stop_counting();
	return 0;
}
