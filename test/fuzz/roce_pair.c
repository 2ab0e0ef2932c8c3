/* SPDX-License-Identifier: BSD-3-Clause */
/* Uses two devices. Each buffer is freed as it completes, so that a sanitizer sees a late touch. */
#include <stdio.h>

#include "kit/ethernet/nic.h"
#include "kit/test.h"
#include "roce_pair.h"

#define EAL_MEGABYTES 64
#define READ_ONLY_BYTE 0x5a
#define NEAR_WRAP 0xfffff8
#define MOST_FLUSHING_POLLS 8

struct side sides[2];

static uint64_t random_ones;

static uint64_t
next_random(void *arg)
{
	return test_clock_random(arg) | random_ones;
}

static void
address_of(const struct side *side, char address[RDMSG_ADDRESS_SIZE])
{
	snprintf(address, RDMSG_ADDRESS_SIZE, "198.18.0.%u:7400", side->host);
}

static uint8_t *
region_create(struct side *side, unsigned int access, struct rdmsg_mr **mr)
{
	uint8_t *bytes = memset(test_resize(NULL, SIDE_MEMORY), READ_ONLY_BYTE, SIDE_MEMORY);

	CHECK(side->dev->ops->mr_register(side->dev, bytes, SIDE_MEMORY, access, mr) == 0);
	return bytes;
}

static void
side_open(struct side *side, unsigned int host, unsigned int mtu)
{
	const struct rdmsg_dev_env env = {test_clock_read, next_random};
	const struct rdmsg_lane_conf conf = {
		.socket_id = SOCKET_ID_ANY,
		.max_qps = SIDE_CONNS,
		.send_cq_depth = SIDE_CONNS * SIDE_DEPTH,
		.recv_cq_depth = SIDE_DEPTH,
		.srq_depth = SIDE_DEPTH,
	};
	char text[128], address[RDMSG_ADDRESS_SIZE], bound[RDMSG_ADDRESS_SIZE];

	*side = (struct side){.host = host};
	snprintf(text, sizeof(text), "roce,port=%u,queues=1,frames=128,mtu=%u,ip=198.18.0.%u/24",
		 nic_start(host).port, mtu, host);
	CHECK(rdmsg_spec_parse(&side->spec, text, NULL, NULL) == 0);
	CHECK(rdmsg_spec_open(&side->spec, &env, &side->dev) == 0);
	CHECK(!side->dev->caps.needs_lkey);
	CHECK(side->dev->queues->lane_create(side->dev, &conf, &side->lane) == 0);
	side->lane->now_ns = test_clock_ns;
	address_of(side, address);
	CHECK(side->dev->ops->cm_listen(side->dev, address, &side->listener, bound) == 0);
	side->readable = region_create(side, RDMSG_ACCESS_REMOTE_READ, &side->readable_mr);
	side->writable = region_create(side, RDMSG_ACCESS_LOCAL_WRITE | RDMSG_ACCESS_REMOTE_WRITE,
				       &side->writable_mr);
}

void
pair_open(unsigned int mtu, bool near_wrap)
{
	if (sides[0].host == 0) {
		fuzz_start_eal(EAL_MEGABYTES);
		atexit(nics_close);
	}
	test_clock_reset();
	random_ones = near_wrap ? NEAR_WRAP : 0;
	side_open(&sides[0], 1, mtu);
	side_open(&sides[1], 2, mtu);
}

static struct side_conn *
conn_of_qp(struct side *side, uint32_t qp_num)
{
	struct side_conn *conn = side->conns;

	for (; conn->qp == NULL || conn->qp->endpoint.qp_num != qp_num; conn++)
		CHECK(conn + 1 < side->conns + SIDE_CONNS);
	return conn;
}

static void
poll_lane(struct side *side)
{
	struct rdmsg_wc wcs[SIDE_DEPTH];
	int count;

	side->lane->now_ns = test_clock_ns;
	count = side->dev->queues->poll_recv(side->lane, wcs, RTE_DIM(wcs));
	CHECK(count >= 0);
	for (const struct rdmsg_wc *wc = wcs; wc < wcs + count; wc++) {
		void **buffer = &side->receives[wc->wr_id % SIDE_DEPTH];

		CHECK(*buffer != NULL);
		CHECK(wc->status != RDMSG_WC_SUCCESS || wc->byte_len <= wc->wr_id / SIDE_DEPTH);
		free(*buffer);
		*buffer = NULL;
	}
	count = side->dev->queues->poll_send(side->lane, wcs, RTE_DIM(wcs));
	CHECK(count >= 0);
	for (const struct rdmsg_wc *wc = wcs; wc < wcs + count; wc++) {
		struct side_conn *conn = conn_of_qp(side, wc->qp_num);

		CHECK(conn->completed < conn->posted && wc->wr_id == conn->completed);
		free(conn->buffers[conn->completed++ % SIDE_DEPTH]);
	}
}

void
side_hang_up(struct side *side, struct side_conn *conn)
{
	const struct rdmsg_dev_ops *ops = side->dev->ops;

	if (conn->id != NULL)
		ops->cm_release(conn->id);
	if (conn->qp != NULL) {
		CHECK(side->dev->queues->qp_modify(conn->qp, RDMSG_QP_ERR, NULL) == 0);
		for (unsigned int polls = 0; polls == 0 || conn->completed < conn->posted;
		     polls++) {
			CHECK(polls < MOST_FLUSHING_POLLS);
			poll_lane(side);
		}
		CHECK(side->dev->queues->qp_destroy(conn->qp) == 0);
	}
	*conn = (struct side_conn){0};
}

static struct side_conn *
conn_create(struct side *side, struct rdmsg_cm_id *id)
{
	const struct rdmsg_qp_conf conf = {.send_depth = SIDE_DEPTH};
	const struct rdmsg_dev_ops *ops = side->dev->ops;

	for (struct side_conn *conn = side->conns; conn < side->conns + SIDE_CONNS; conn++) {
		if (conn->id != NULL)
			continue;
		conn->id = id;
		id->owner = conn;
		CHECK(side->dev->queues->qp_create(side->lane, &conf, &conn->qp) == 0);
		CHECK(side->dev->queues->qp_modify(conn->qp, RDMSG_QP_INIT, NULL) == 0);
		return conn;
	}
	ops->cm_release(id);
	return NULL;
}

void
side_dial(struct side *side)
{
	char address[RDMSG_ADDRESS_SIZE];
	struct rdmsg_cm_id *id;

	address_of(side_other(side), address);
	CHECK(side->dev->ops->cm_resolve(side->dev, address, &id) == 0);
	conn_create(side, id);
}

static void
make_ready(const struct side *side, struct side_conn *conn, const struct rdmsg_route *path)
{
	CHECK(!conn->sends);
	CHECK(side->dev->queues->qp_modify(conn->qp, RDMSG_QP_RTR, path) == 0);
	CHECK(side->dev->queues->qp_modify(conn->qp, RDMSG_QP_RTS, path) == 0);
	conn->sends = true;
}

/* Returns whether the event's connection goes on. */
static bool
follow(struct side *side, struct side_conn *conn, const struct rdmsg_dev_event *event)
{
	const struct rdmsg_dev_ops *ops = side->dev->ops;

	switch (event->type) {
	case RDMSG_DEV_RESOLVED:
		return ops->cm_connect(conn->id, &conn->qp->endpoint, "dial", 4) == 0;
	case RDMSG_DEV_REQUEST:
		CHECK(event->listener == side->listener);
		if (conn == &side->conns[SIDE_CONNS - 1]) {
			ops->cm_reject(conn->id, "full", 4);
			return false;
		}
		make_ready(side, conn, &event->path);
		return ops->cm_accept(conn->id, &conn->qp->endpoint, "accept", 6) == 0;
	case RDMSG_DEV_RESPONSE:
		make_ready(side, conn, &event->path);
		conn->established = true;
		return ops->cm_establish(conn->id) == 0;
	case RDMSG_DEV_ESTABLISHED:
		CHECK(conn->sends);
		conn->established = true;
		return true;
	default:
		return false;
	}
}

void
side_poll(struct side *side)
{
	struct rdmsg_dev_event event;

	poll_lane(side);
	while (side->dev->ops->next_event(side->dev, &event) == 1) {
		struct side_conn *conn;

		CHECK(event.type != RDMSG_DEV_LANE_FATAL && event.type != RDMSG_DEV_DEVICE_FATAL);
		if (event.type > RDMSG_DEV_DISCONNECTED)
			continue;
		CHECK(event.data_length <= sizeof(event.data));
		conn = event.type == RDMSG_DEV_REQUEST ? conn_create(side, event.id)
						       : event.id->owner;
		if (conn == NULL)
			continue;
		CHECK(conn->id == event.id);
		if (!follow(side, conn, &event))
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
	CHECK(side->dev->queues->post_recv(side->lane, NULL, &wr, 1, &posted) == 0);
}

void
side_post(struct side *side, struct side_conn *conn, enum rdmsg_opcode opcode, uint32_t length)
{
	const struct side *other = side_other(side);
	const struct rdmsg_mr *mr =
		opcode == RDMSG_OP_READ ? other->readable_mr : other->writable_mr;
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

	if (!conn->sends || conn->posted - conn->completed == SIDE_DEPTH)
		return;
	buffer = conn->buffers[conn->posted++ % SIDE_DEPTH] = test_zeroed(length);
	list[0].addr = (uintptr_t)buffer;
	list[1].addr = list[0].addr + list[0].length;
	CHECK(side->dev->queues->post_send(conn->qp, &wr, 1, &posted) == 0);
}

static void
side_close(struct side *side)
{
	const struct rdmsg_dev_ops *ops = side->dev->ops;

	for (unsigned int i = 0; i < SIDE_CONNS; i++)
		side_hang_up(side, &side->conns[i]);
	ops->cm_release(side->listener);
	CHECK(side->dev->queues->lane_destroy(side->lane) == 0);
	CHECK(ops->mr_deregister(side->dev, side->readable_mr) == 0);
	CHECK(ops->mr_deregister(side->dev, side->writable_mr) == 0);
	/* So that the device finds its pool full, and frees it. */
	nic_start(side->host);
	ops->close(side->dev);
	rdmsg_spec_free(&side->spec);
	for (unsigned int i = 0; i < SIDE_MEMORY; i++)
		CHECK(side->readable[i] == READ_ONLY_BYTE);
	for (unsigned int i = 0; i < SIDE_DEPTH; i++)
		free(side->receives[i]);
	free(side->readable);
	free(side->writable);
}

void
pair_close(void)
{
	side_close(&sides[0]);
	side_close(&sides[1]);
	nics_audit();
}
