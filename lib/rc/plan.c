/* SPDX-License-Identifier: BSD-3-Clause */
/* Fits the limits to a device, and adds up what they take. */
#include <errno.h>
#include <unistd.h>

#include "rc/plan.h"

#define MAX_RECEIVES (1u << WR_SLOT_BITS)
/* A QP's own receives cannot be taken back, so its window never shrinks and must stay modest. */
#define MAX_WINDOW_WITHOUT_SRQ 64
/* More are used if the pool has them. With fewer, small messages go singly and copies wait. */
#define PLANNED_TX_BUFFERS 512

/* The entries of a ConnectX's queues, at the default max_inline and max_sge. */
#define NIC_SEND_BYTES 448 /* libmlx5 keeps room for the largest kind of request */
#define NIC_RECEIVE_BYTES 32
#define NIC_COMPLETION_BYTES 64

uint32_t
plan_sends(const struct limits *limits)
{
	return share_total(limits->send_budget, limits->max_conns,
			   limits->send_queue - RESERVED_SENDS) +
	       limits->max_conns * RESERVED_SENDS;
}

size_t
plan_lay_out(struct rc_group *g, const struct limits *limits, char *base)
{
	size_t paths = limits->max_conns, rings = plan_send_rings(limits);
	size_t receives = plan_receives(limits), used = RTE_CACHE_LINE_ROUNDUP(sizeof(*g)),
	       frames_at;

	g->paths = carve(base, &used, paths, sizeof(struct rc_path));
	g->by_qp = carve(base, &used, rte_align32pow2(2 * paths), sizeof(struct rc_path *));
	frames_at = used;
	g->frames = carve(base, &used, paths, sizeof(struct path_frames));
	g->send_rings = carve(base, &used, rings * rte_align32pow2(limits->send_queue),
			      sizeof(struct send_slot));
	g->frame_bytes = used - frames_at;
	g->sends = (struct group_sends){
		.free_rings = carve(base, &used, rings, sizeof(struct send_slot *))};
	g->stock = (struct recv_stock){0};
	g->stock.slots = carve(base, &used, rte_align32pow2(receives), sizeof(struct recv_slot));
	g->stock.free_slots = carve(base, &used, receives, sizeof(uint32_t));
	/* A completion can bring back its own buffer, and one of a grant's. */
	g->stock.spares = carve(base, &used, plan_reserve(limits) + 2 * POLL_BATCH,
				sizeof(struct rte_mbuf *));
	return used;
}

int
rc_fit(const struct rdmsg_dev *dev, struct limits *limits)
{
	static const struct rdmsg_dev_caps ample = {UINT32_MAX, UINT32_MAX, UINT32_MAX, UINT32_MAX};
	const struct rdmsg_dev_caps *caps = dev != NULL ? &dev->caps : &ample;
	uint32_t receives = RTE_MIN(caps->max_cqe, MAX_RECEIVES);

	limits->srq &= caps->max_srq_wr > 0;
	limits->send_queue = RTE_MIN(limits->send_queue, caps->max_qp_wr);
	/* A path gets at most half of what is free, so twice is enough for all. */
	limits->send_budget = RTE_MIN((uint64_t)limits->send_budget,
				      2ull * limits->send_queue * limits->max_conns);
	if (limits->srq) {
		receives = RTE_MIN(receives, caps->max_srq_wr);
	} else {
		limits->window = RTE_MIN(limits->window, (uint32_t)MAX_WINDOW_WITHOUT_SRQ);
		limits->window = RTE_MIN(limits->window, caps->max_qp_wr - CONTROL_BUFFERS_PER_QP);
		limits->min_window = RTE_MIN(limits->min_window, limits->window);
	}
	while (plan_receives(limits) > receives && limits_shrink(limits, LIMITS_WINDOWS))
		continue;
	while (plan_sends(limits) > caps->max_cqe && limits->send_budget > 0)
		limits->send_budget -= (limits->send_budget + 7) / 8;
	if (limits->max_conns > caps->max_qps || plan_sends(limits) > caps->max_cqe ||
	    plan_receives(limits) > receives || caps->max_qp_wr <= CONTROL_BUFFERS_PER_QP)
		return rdmsg_fail(
			ERANGE,
			"Device %s has %u QPs and queues of %u entries, too few for %u "
			"connections on one worker: lower max_conns, and use more workers.",
			dev != NULL ? dev->name : "", caps->max_qps, receives, limits->max_conns);
	return 0;
}

static uint64_t
ring_bytes(uint32_t entries, uint32_t entry_bytes)
{
	return RTE_ALIGN_CEIL(rte_align64pow2((uint64_t)entries * entry_bytes),
			      (uint64_t)getpagesize());
}

/* A NIC's rings have a power of two of bytes, and all but a QP's keep one entry free. */
static uint64_t
nic_queue_bytes(const struct limits *limits)
{
	uint64_t qp = ring_bytes(limits->send_queue, NIC_SEND_BYTES);
	uint64_t lane = ring_bytes(plan_sends(limits) + 1, NIC_COMPLETION_BYTES) +
			ring_bytes(plan_receives(limits) + 1, NIC_COMPLETION_BYTES);

	if (limits->srq)
		lane += ring_bytes(plan_receives(limits) + 1, NIC_RECEIVE_BYTES);
	else
		qp += ring_bytes(limits->window + CONTROL_BUFFERS_PER_QP, NIC_RECEIVE_BYTES);
	return lane + limits->max_conns * qp;
}

struct path_footprint
rc_footprint(const struct limits *limits)
{
	struct rc_group g;
	size_t heap_bytes = plan_lay_out(&g, limits, NULL);

	return (struct path_footprint){
		.rx_mbufs = plan_receives(limits) - limits->srq * limits->rx_budget +
			    plan_reserve(limits),
		.tx_mbufs = RTE_MIN(limits->send_budget + 1, (uint32_t)PLANNED_TX_BUFFERS),
		.heap_bytes = heap_bytes,
		.frame_bytes = g.frame_bytes,
		.queue_bytes = nic_queue_bytes(limits),
	};
}
