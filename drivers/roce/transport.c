/* SPDX-License-Identifier: BSD-3-Clause */
/* The transport's part of the device: its capabilities, its operations and registered memory. */
#include <errno.h>

#include "lane.h"

_Static_assert(ROCE_MAX_WIRES <= RDMSG_KEYS_MAX_LANES, "each lane pins ranges");

static uint16_t
port_input(struct rdmsg_lane *lane, struct rte_mbuf **frames, uint16_t n)
{
	return roce_wire_input(roce_lane_of(lane)->wire, frames, n);
}

int
roce_transport_open(struct roce_dev *dev, struct rdmsg_dev_ops *ops, struct rdmsg_queue_ops *queues)
{
	dev->base.keys = rdmsg_keys_create(&dev->base.env);
	if (dev->base.keys == NULL)
		return rdmsg_fail(ENOMEM, "Cannot open the roce device: the process is out of "
					  "memory; raise \"ulimit -v\".");
	dev->base.caps = (struct rdmsg_dev_caps){
		.max_qps = ROCE_MAX_QPS,
		.max_cqe = ROCE_MAX_CQE,
		.max_qp_wr = ROCE_MAX_QP_WR,
		.max_srq_wr = ROCE_MAX_CQE,
		.max_sge = RDMSG_DEV_MAX_SGE,
		.max_inline = ROCE_MAX_INLINE,
		.max_transfer = ROCE_MAX_TRANSFER,
		.flushes_receives = true,
	};
	queues->post_send = roce_post_send;
	queues->post_burst = roce_post_burst;
	queues->post_recv = roce_post_recv;
	queues->poll_send = roce_poll_send;
	queues->poll_recv = roce_poll_recv;
	queues->port_input = port_input;
	ops->mr_register = rdmsg_keys_register;
	ops->mr_deregister = rdmsg_keys_deregister;
	ops->mr_rename = rdmsg_keys_rename;
	queues->lane_create = roce_lane_create;
	queues->lane_destroy = roce_lane_destroy;
	queues->qp_create = roce_qp_create;
	queues->qp_modify = roce_qp_modify;
	queues->qp_served = roce_qp_served;
	queues->qp_query = roce_qp_query;
	queues->qp_destroy = roce_qp_destroy;
	return 0;
}

void
roce_transport_close(struct roce_dev *dev)
{
	for (unsigned int i = 0; i < ROCE_MAX_WIRES; i++)
		if (dev->lanes[i] != NULL)
			roce_lane_free(dev->lanes[i]);
	rdmsg_keys_free(dev->base.keys);
}
