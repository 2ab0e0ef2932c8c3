/* SPDX-License-Identifier: BSD-3-Clause */
/* Each buffer is freed as it completes, so that a sanitizer sees a late touch. */
#include <stdio.h>

#include "kit/clock.h"
#include "kit/ethernet/nic.h"
#include "kit/test.h"
#include "side.h"

#define MOST_FLUSHING_POLLS 8

static struct rdmsg_mr *
region_open(struct rdmsg_dev *dev, struct block *block, unsigned int access)
{
	struct rdmsg_mr *mr;

	*block = block_make(SIDE_MEMORY, PUBLIC, access & RDMSG_ACCESS_REMOTE_WRITE);
	CHECK(dev->ops->mr_register(dev, block->bytes, SIDE_MEMORY, access, &mr) == 0);
	return mr;
}

void
side_open(struct side *side, const struct side *other, unsigned int host, unsigned int mtu,
	  const struct rdmsg_dev_env *env)
{
	/* With one more QP, for a request that is turned away. */
	const struct rdmsg_lane_conf conf = {
		.socket_id = SOCKET_ID_ANY,
		.max_qps = SIDE_CONNS + 1,
		.send_cq_depth = (SIDE_CONNS + 1) * SIDE_DEPTH,
		.recv_cq_depth = SIDE_DEPTH,
		.srq_depth = SIDE_DEPTH,
	};
	struct raw_peer *raw;
	char spec[128];

	snprintf(spec, sizeof(spec), "roce,port=%u,queues=1,frames=128,mtu=%u,ip=198.18.0.%u/24",
		 nic_start(host).port, mtu, host);
	raw = raw_open_bare(spec, env, &conf);
	raw->host = host;
	raw->lane->now_ns = test_clock_ns;
	CHECK(!raw->dev->caps.needs_lkey);
	raw_listen_on(raw, ":7400");
	*side = (struct side){raw, other};
	side->readable_mr = region_open(raw->dev, &side->readable, RDMSG_ACCESS_REMOTE_READ);
	side->writable_mr = region_open(raw->dev, &side->writable,
					RDMSG_ACCESS_LOCAL_WRITE | RDMSG_ACCESS_REMOTE_WRITE);
}

static void
poll_lane(struct side *side)
{
	struct raw_peer *raw = side->raw;
	struct rdmsg_wc wcs[SIDE_DEPTH];
	int count;

	raw->lane->now_ns = test_clock_ns;
	count = raw->dev->queues->poll_recv(raw->lane, wcs, RTE_DIM(wcs));
	CHECK(count >= 0);
	for (const struct rdmsg_wc *wc = wcs; wc < wcs + count; wc++) {
		void **buffer = &side->receives[wc->wr_id % SIDE_DEPTH];

		CHECK(*buffer != NULL);
		CHECK(wc->status != RDMSG_WC_SUCCESS || wc->byte_len <= wc->wr_id / SIDE_DEPTH);
		free(*buffer);
		*buffer = NULL;
	}
	count = raw->dev->queues->poll_send(raw->lane, wcs, RTE_DIM(wcs));
	CHECK(count >= 0);
	for (const struct rdmsg_wc *wc = wcs; wc < wcs + count; wc++) {
		struct raw_conn *conn = raw->conns;

		for (; conn->qp == NULL || conn->qp->endpoint.qp_num != wc->qp_num; conn++)
			CHECK(conn + 1 < raw->conns + SIDE_CONNS);
		CHECK(conn->completed < conn->posted && wc->wr_id == conn->completed);
		free(side->sends[conn - raw->conns][conn->completed++ % SIDE_DEPTH]);
	}
}

void
side_hang_up(struct side *side, struct raw_conn *conn)
{
	if (conn->qp == NULL)
		return;
	raw_release(conn);
	CHECK(side->raw->dev->queues->qp_modify(conn->qp, RDMSG_QP_ERR, NULL) == 0);
	for (unsigned int polls = 0; polls == 0 || conn->completed < conn->posted; polls++) {
		CHECK(polls < MOST_FLUSHING_POLLS);
		poll_lane(side);
	}
	raw_close_conn(conn);
}

static unsigned int
free_places(const struct raw_peer *raw)
{
	unsigned int count = 0;

	for (unsigned int i = 0; i < SIDE_CONNS; i++)
		count += raw->conns[i].qp == NULL;
	return count;
}

void
side_dial(struct side *side)
{
	if (free_places(side->raw) > 0)
		raw_dial(side->raw, side->other->raw->address, "dial", 4);
}

void
side_poll(struct side *side)
{
	struct raw_peer *raw = side->raw;
	struct rdmsg_dev_event event;

	poll_lane(side);
	while (raw->dev->ops->next_event(raw->dev, &event) == 1) {
		struct raw_conn *conn;

		CHECK(event.type != RDMSG_DEV_LANE_FATAL && event.type != RDMSG_DEV_DEVICE_FATAL);
		if (event.type > RDMSG_DEV_DISCONNECTED)
			continue;
		/* A request for the last place is rejected, and one past it gets no answer. */
		raw->rejects = free_places(raw) == 1;
		raw->last_step = free_places(raw) == 0 ? RAW_REQUESTED : RAW_ESTABLISHED;
		conn = raw_follow(raw, &event);
		if (conn->ended || (!conn->dialled && conn->step == RAW_REQUESTED))
			side_hang_up(side, conn);
	}
	poll_lane(side);
}

void
side_post_receive(struct side *side, uint32_t length)
{
	struct rdmsg_recv_wr wr = {.sge.length = length};
	unsigned int slot = 0, posted;

	while (side->receives[slot] != NULL)
		if (++slot == SIDE_DEPTH)
			return;
	side->receives[slot] = test_resize(NULL, length);
	wr.wr_id = (uint64_t)length * SIDE_DEPTH + slot;
	wr.sge.addr = (uintptr_t)side->receives[slot];
	CHECK(side->raw->dev->queues->post_recv(side->raw->lane, NULL, &wr, 1, &posted) == 0);
}

void
side_post(struct side *side, unsigned int index, enum rdmsg_opcode opcode, uint32_t length)
{
	struct raw_conn *conn = &side->raw->conns[index];
	const struct rdmsg_mr *mr =
		opcode == RDMSG_OP_READ ? side->other->readable_mr : side->other->writable_mr;
	struct rdmsg_sge list[2] = {{.length = length - length / 2}, {.length = length / 2}};
	const struct rdmsg_send_wr wr = {
		.wr_id = conn->posted,
		.sg_list = list,
		.num_sge = RTE_MIN(length, 2u),
		.opcode = opcode,
		.flags = RDMSG_SEND_SIGNALLED,
		.rkey = mr->rkey,
		.remote_addr = mr->remote_addr + SIDE_MEMORY - length,
	};
	unsigned int posted;
	void *buffer;

	if (conn->step < RAW_ANSWERED || conn->posted - conn->completed == SIDE_DEPTH)
		return;
	buffer = side->sends[index][conn->posted++ % SIDE_DEPTH] = test_zeroed(length);
	list[0].addr = (uintptr_t)buffer;
	list[1].addr = list[0].addr + list[0].length;
	CHECK(side->raw->dev->queues->post_send(conn->qp, &wr, 1, &posted) == 0);
}

void
side_close(struct side *side)
{
	struct rdmsg_dev *dev = side->raw->dev;

	for (unsigned int i = 0; i < SIDE_CONNS; i++)
		side_hang_up(side, &side->raw->conns[i]);
	CHECK(dev->ops->mr_deregister(dev, side->readable_mr) == 0);
	CHECK(dev->ops->mr_deregister(dev, side->writable_mr) == 0);
	raw_close(side->raw);
	for (unsigned int i = 0; i < SIDE_DEPTH; i++)
		free(side->receives[i]);
	block_free(&side->readable);
	block_free(&side->writable);
}
