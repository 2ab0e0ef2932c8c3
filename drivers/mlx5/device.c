/* SPDX-License-Identifier: BSD-3-Clause */
/* The mlx5 driver: takes over the queues that the verbs control path makes on a ConnectX. */
#include <errno.h>

#include "mlx5.h"
#include "util/apart.h"

static int
check_device(struct ibv_device *device)
{
	static const char *const signing[] = {"MLX5_QP_SIGNATURE", "MLX5_SRQ_SIGNATURE"};

	if (!mlx5dv_is_supported(device))
		return rdmsg_fail(ENOTSUP,
				  "The RDMA device %s is not a ConnectX-4 or later, which the mlx5 "
				  "driver needs: use the verbs driver.",
				  ibv_get_device_name(device));
	for (size_t i = 0; i < RTE_DIM(signing); i++)
		if (getenv(signing[i]) != NULL)
			return rdmsg_fail(
				ENOTSUP,
				"The mlx5 driver does not sign its WQEs: unset %s, or use "
				"the verbs driver.",
				signing[i]);
	return 0;
}

static int
fail_layout(const struct rdmsg_lane *lane, const char *queue)
{
	return rdmsg_fail(ENOTSUP,
			  "The mlx5 driver does not know how libmlx5 has laid out %s of %s: use "
			  "the verbs driver.",
			  queue, lane->dev->name);
}

/* From here on libmlx5 leaves the CQ alone, even when a QP is destroyed. */
static bool
take_over_cq(struct ibv_cq *made, struct direct_cq *cq)
{
	struct mlx5dv_cq layout = {0};
	struct mlx5dv_obj object = {.cq = {made, &layout}};

	if (mlx5dv_init_obj(&object, MLX5DV_OBJ_CQ) != 0 || !rte_is_power_of_2(layout.cqe_cnt) ||
	    (layout.cqe_size != 64 && layout.cqe_size != 128))
		return false;
	*cq = (struct direct_cq){
		.entries = (uint8_t *)layout.buf + layout.cqe_size - sizeof(struct mlx5_cqe64),
		.count = layout.cqe_cnt,
		.stride = layout.cqe_size,
		.number = layout.cqn,
		.doorbell_record = layout.dbrec,
		.doorbell = RTE_PTR_ADD(layout.cq_uar, MLX5_CQ_DOORBELL),
	};
	return true;
}

static bool
take_over_srq(struct ibv_srq *made, struct direct_srq *srq)
{
	struct mlx5dv_srq layout = {0};
	struct mlx5dv_obj object = {.srq = {made, &layout}};

	/* Only the tail of a fresh list tells its length. */
	if (mlx5dv_init_obj(&object, MLX5DV_OBJ_SRQ) != 0 || layout.head != 0 ||
	    layout.stride != sizeof(struct srq_wqe) || layout.tail > UINT16_MAX ||
	    !rte_is_power_of_2(layout.tail + 1))
		return false;
	*srq = (struct direct_srq){
		.wqes = layout.buf,
		.mask = layout.tail,
		.room = layout.tail,
		.doorbell_record = layout.dbrec,
	};
	return true;
}

static int
lane_init(struct verbs_lane *verbs, const struct rdmsg_lane_conf *conf)
{
	struct direct_lane *lane = direct_lane_of(&verbs->base);
	size_t buckets = rte_align32pow2(RTE_MAX(RTE_MIN(conf->max_qps, 1U << 16), 1U)), slots;

	if (!take_over_cq(verbs->send_cq, &lane->send_cq) ||
	    !take_over_cq(verbs->recv_cq, &lane->recv_cq))
		return fail_layout(&verbs->base, "a CQ");
	if (verbs->srq != NULL && !take_over_srq(verbs->srq, &lane->srq))
		return fail_layout(&verbs->base, "an SRQ");
	slots = lane->srq.mask + 1;
	verbs->records = rdmsg_calloc_apart(1, buckets * sizeof(struct direct_qp *) +
						       slots * (sizeof(uint64_t) + sizeof(bool)));
	if (verbs->records == NULL)
		return verbs_fail(verbs_dev_of(verbs->base.dev), ENOMEM,
				  "create a worker's queues");
	lane->buckets = verbs->records;
	lane->bucket_mask = buckets - 1;
	lane->srq.wr_ids = (uint64_t *)&lane->buckets[buckets];
	lane->srq.posted = (bool *)&lane->srq.wr_ids[slots];
	return 0;
}

static uint32_t
longest_wqe_bytes(const struct rdmsg_dev_caps *caps)
{
	return sizeof(struct mlx5_wqe_ctrl_seg) + sizeof(struct mlx5_wqe_raddr_seg) +
	       RTE_MAX(caps->max_sge * sizeof(struct mlx5_wqe_data_seg),
		       sizeof(struct mlx5_wqe_inl_data_seg) + caps->max_inline);
}

/* Whatever the device grants, a control segment must be able to state a WQE's size. */
static void
limit_caps(struct rdmsg_dev_caps *caps)
{
	uint32_t longest = longest_wqe_bytes(caps);

	if (longest > MLX5_LONGEST_WQE_BYTES)
		caps->max_inline -= longest - MLX5_LONGEST_WQE_BYTES;
}

/* For hosts that do not combine writes. libmlx5 obeys it, yet still reports the register's size. */
static bool
blueflame_is_disabled(void)
{
	const char *setting = getenv("MLX5_SHUT_UP_BF");

	return setting != NULL && strcmp(setting, "0") != 0;
}

static int
qp_init(struct verbs_qp *verbs, const struct rdmsg_qp_conf *conf)
{
	struct direct_qp *qp = direct_qp_of(&verbs->base);
	struct direct_lane *lane = direct_lane_of(verbs->base.lane);
	struct rdmsg_dev *dev = verbs->base.lane->dev;
	uint32_t longest_blocks =
		RTE_ALIGN_CEIL(longest_wqe_bytes(&dev->caps), MLX5_SEND_WQE_BB) / MLX5_SEND_WQE_BB;
	struct mlx5dv_qp layout = {0};
	struct mlx5dv_obj object = {.qp = {verbs->qp, &layout}};
	struct direct_qp **link;

	if (mlx5dv_init_obj(&object, MLX5DV_OBJ_QP) != 0 || layout.sq.stride != MLX5_SEND_WQE_BB ||
	    !rte_is_power_of_2(layout.sq.wqe_cnt) || layout.sq.wqe_cnt > UINT16_MAX ||
	    layout.sq.wqe_cnt / longest_blocks < conf->send_depth ||
	    (layout.rq.wqe_cnt > 0 && layout.rq.stride != sizeof(struct mlx5_wqe_data_seg)))
		return fail_layout(verbs->base.lane, "a QP");
	verbs->records = rdmsg_calloc_apart(1, layout.sq.wqe_cnt * sizeof(struct send_record) +
						       layout.rq.wqe_cnt * sizeof(uint64_t));
	if (verbs->records == NULL)
		return verbs_fail(verbs_dev_of(dev), ENOMEM, "create a QP");
	qp->doorbell_records = layout.dbrec;
	qp->sq = (struct direct_sq){
		.ring = layout.sq.buf,
		.records = verbs->records,
		.blocks = layout.sq.wqe_cnt,
		.depth = layout.sq.wqe_cnt / longest_blocks,
		.longest_blocks = longest_blocks,
		.max_inline = dev->caps.max_inline,
		.max_sge = dev->caps.max_sge,
		.doorbell = layout.bf.reg,
		/* Outside a thread domain lanes share registers, where only one store is safe. */
		.half_bytes = lane->verbs.parent_domain != NULL ? layout.bf.size : 0,
	};
	qp->sq.blueflame_bytes = blueflame_is_disabled() ? 0 : qp->sq.half_bytes;
	qp->rq = (struct direct_rq){
		.wqes = layout.rq.buf,
		.wr_ids = (uint64_t *)&qp->sq.records[qp->sq.blocks],
		.count = layout.rq.wqe_cnt,
	};
	link = direct_qp_link(lane, verbs->base.number);
	qp->next_in_bucket = *link;
	*link = qp;
	return 0;
}

/* Its number may be given to the next QP, which must not inherit its CQEs. */
static void
qp_destroyed(struct verbs_qp *verbs)
{
	struct direct_lane *lane = direct_lane_of(verbs->base.lane);
	uint32_t qp_num = verbs->base.number;

	direct_void_completions(lane, qp_num);
	*direct_qp_link(lane, qp_num) = direct_qp_of(&verbs->base)->next_in_bucket;
}

static int
qp_modify(struct rdmsg_qp *base, enum rdmsg_qp_state state, const struct rdmsg_route *path)
{
	struct direct_qp *qp = direct_qp_of(base);
	int rc = verbs_qp_modify(base, state, path);

	/* The NIC starts again at the first WQE of each ring. */
	if (rc == 0 && state == RDMSG_QP_RESET) {
		direct_void_completions(direct_lane_of(base->lane), base->number);
		qp->sq.retired = qp->sq.posts;
		qp->sq.head = qp->rq.posts = qp->rq.retired = 0;
	}
	return rc;
}

static void
set_ops(struct rdmsg_queue_ops *queues)
{
	queues->post_send = direct_post_send;
	queues->post_burst = direct_post_burst;
	queues->post_recv = direct_post_recv;
	queues->poll_send = direct_poll_send;
	queues->poll_recv = direct_poll_recv;
	queues->qp_modify = qp_modify;
}

static const struct verbs_data_path data_path = {
	.lane_size = sizeof(struct direct_lane),
	.qp_size = sizeof(struct direct_qp),
	.set_ops = set_ops,
	.request_event = direct_request_event,
	.lane_init = lane_init,
	.check_device = check_device,
	.qp_init = qp_init,
	.qp_destroyed = qp_destroyed,
};

static int
list_devices(const void *options, char (*names)[RDMSG_DEV_NAME_SIZE], unsigned int most,
	     bool is_auto)
{
	return verbs_list(options, &data_path, names, most, is_auto);
}

static int
open_device(const void *options, const struct rdmsg_dev_env *env, struct rdmsg_dev **dev)
{
	int rc = verbs_open(options, env, &data_path, dev);

	if (rc == 0)
		limit_caps(&(*dev)->caps);
	return rc;
}

static struct rdmsg_driver mlx5_driver = {
	.name = "mlx5",
	.summary = "ConnectX-4 and later NICs, whose queues it writes and reads directly",
	.options = {verbs_option_rows, VERBS_OPTION_COUNT, sizeof(struct verbs_options)},
	.open = open_device,
	.list = list_devices,
};

RDMSG_DRIVER_REGISTER(mlx5_driver)
