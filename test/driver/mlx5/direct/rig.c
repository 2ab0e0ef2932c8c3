/* SPDX-License-Identifier: BSD-3-Clause */
/* Opens a driver on the paused model, and plays the NIC's part by hand. */
#include <stdio.h>

#include "driver/mlx5/direct/rig.h"
#include "kit/spec.h"

#define ROUTED_GID 3
#define CQ_DEPTH 100

void
rig_connect_to_itself(struct ibv_qp *qp)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.port_num = 1,
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = qp->qp_num,
		.ah_attr = {.is_global = 1,
			    .port_num = 1,
			    .grh = {.sgid_index = ROUTED_GID, .hop_limit = 1}},
		.timeout = 20,
		.retry_cnt = 7,
		.rnr_retry = 7,
	};
	const int masks[] = {
		IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_ACCESS_FLAGS,
		IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
			IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
			IBV_QP_RNR_RETRY,
	};

	assert_int_equal(ibv_query_gid(qp->context, 1, ROUTED_GID, &attr.ah_attr.grh.dgid), 0);
	for (size_t i = 0; i < RTE_DIM(masks); i++, attr.qp_state++)
		assert_int_equal(ibv_modify_qp(qp, &attr, IBV_QP_STATE | masks[i]), 0);
}

void
rig_open(struct rig *rig, const char *driver, const char *keys, bool srq)
{
	struct rdmsg_dev_env env = rdmsg_dev_env_real();
	struct rdmsg_lane_conf conf = {
		.socket_id = -1,
		.max_qps = 2,
		.send_cq_depth = CQ_DEPTH,
		.recv_cq_depth = CQ_DEPTH,
		.srq_depth = srq ? RIG_DEPTH : 0,
	};
	char spec[128];

	*rig = (struct rig){.has_srq = srq};
	snprintf(spec, sizeof(spec), "%s,cm=tcp%s", driver, keys);
	if (test_spec_parse(&rig->spec, spec, NULL, NULL) != 0 ||
	    rdmsg_spec_open(&rig->spec, &env, &rig->dev) != 0 ||
	    rig->dev->queues->lane_create(rig->dev, &conf, &rig->lane) != 0) {
		fail_msg("%s", rdmsg_error_text());
		return;
	}
	rig->ops = rig->dev->ops;
	rig->queues = rig->dev->queues;
	rig->qp = rig_add_qp(rig);
}

struct rdmsg_qp *
rig_add_qp(struct rig *rig)
{
	struct rdmsg_qp_conf conf = {.send_depth = RIG_DEPTH,
				     .recv_depth = rig->has_srq ? 0 : RIG_DEPTH};
	struct rdmsg_qp *qp;

	assert_int_equal(rig->queues->qp_create(rig->lane, &conf, &qp), 0);
	rig_connect_to_itself(verbs_qp_of(qp)->qp);
	return qp;
}

void
rig_close(struct rig *rig)
{
	assert_int_equal(rig->queues->qp_destroy(rig->qp), 0);
	assert_int_equal(rig->queues->lane_destroy(rig->lane), 0);
	rig->ops->close(rig->dev);
	rdmsg_spec_free(&rig->spec);
}

unsigned int
rig_draw(unsigned int below)
{
	static uint64_t state;

	return test_random(&state) % below;
}

void
rig_scramble(void *bytes, size_t length)
{
	for (size_t i = 0; i < length; i++)
		((uint8_t *)bytes)[i] = rig_draw(256);
}

struct entry
rig_entry(const struct rdmsg_qp *qp, uint8_t opcode, uint16_t counter)
{
	return (struct entry){.cqe = {.sop_drop_qpn = htobe32(qp->endpoint.qp_num),
				      .wqe_counter = htobe16(counter),
				      .op_own = opcode << 4}};
}

void
rig_plant(const struct rig *rig, bool receive_cq, const struct entry *entry)
{
	const char *size = getenv("MLX5_CQE_SIZE");
	bool whole = size != NULL && strcmp(size, "128") == 0;

	mlx5_model_plant_cqe(rig->qp->endpoint.qp_num, receive_cq,
			     whole ? (const void *)entry : &entry->cqe);
}

void
rig_post_empty_send(const struct rig *rig, struct rdmsg_qp *qp, uint64_t wr_id)
{
	struct rdmsg_send_wr wr = {.wr_id = wr_id};
	unsigned int posted;

	assert_int_equal(rig->queues->post_send(qp, &wr, 1, &posted), 0);
}

/* As the NIC does: by the doorbell record and the links. */
static uint16_t
fetch_from_srq(struct rig *rig, const struct rdmsg_sge *expected)
{
	struct mlx5dv_srq srq = {0};
	struct mlx5dv_obj object = {.srq = {verbs_lane_of(rig->lane)->srq, &srq}};
	uint16_t slot = rig->next_slot;
	const struct srq_wqe *wqe;

	assert_int_equal(mlx5dv_init_obj(&object, MLX5DV_OBJ_SRQ), 0);
	assert_int_equal((uint16_t)be32toh(*srq.dbrec), ++rig->receives);
	wqe = (const struct srq_wqe *)srq.buf + slot;
	assert_int_equal(be64toh(wqe->buffer.addr), expected->addr);
	assert_int_equal(be32toh(wqe->buffer.byte_count), expected->length);
	assert_int_equal(be32toh(wqe->buffer.lkey), expected->lkey);
	rig->next_slot = be16toh(wqe->link.next_wqe_index);
	return slot;
}

int
rig_post_receive(struct rig *rig, uint64_t wr_id, void *buffer, uint32_t length)
{
	struct rdmsg_recv_wr wr = {wr_id, {(uintptr_t)buffer, length, 0x12345}};
	unsigned int posted;
	int rc = rig->queues->post_recv(rig->lane, rig->has_srq ? NULL : rig->qp, &wr, 1, &posted);

	assert_int_equal(posted, rc == 0);
	if (rc != 0)
		return rc;
	return rig->has_srq ? fetch_from_srq(rig, &wr.sge) : rig->receives++;
}
