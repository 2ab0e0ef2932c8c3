/* SPDX-License-Identifier: BSD-3-Clause */
/* The "stub" driver. Its state is static, since only one device is open at a time. */
#include <stdio.h>
#include <string.h>

#include "fuzz.h"
#include "stub.h"

#define QPS 4
#define DEPTH 512

#define FIFO(type, size) \
	struct { \
		uint32_t head, tail; \
		type items[size]; \
	}
#define COUNT(fifo) ((fifo).head - (fifo).tail)
#define PUSH(fifo) \
	(*(CHECK(COUNT(fifo) < RTE_DIM((fifo).items)), \
	   &(fifo).items[(fifo).head++ % RTE_DIM((fifo).items)]))
#define POP(fifo) ((fifo).items[(fifo).tail++ % RTE_DIM((fifo).items)])

typedef FIFO(struct rdmsg_recv_wr, DEPTH) receive_queue;

struct stub_qp {
	struct rdmsg_qp base; /* its lane is NULL while it is free */
	enum rdmsg_qp_state state;
	struct rdmsg_qp_conf conf;
	struct stub_link *link;
	FIFO(struct rdmsg_send_wr, 64) sends;
	receive_queue receives;
};

uint32_t stub_max_sge, stub_max_inline;
struct stub_link *stub_dials[10];

static struct {
	struct rdmsg_dev dev;
	struct rdmsg_lane lane;
	struct stub_link listener;
	unsigned int ids;
	uint32_t srq_depth;
	struct stub_qp qps[QPS];
	receive_queue srq;
	FIFO(struct rdmsg_wc, DEPTH) recv_cq;
	FIFO(struct rdmsg_dev_event, 16) events;
} stub;

static void
hold(struct stub_link *link)
{
	link->id = (struct rdmsg_cm_id){.dev = &stub.dev};
	link->held = true;
	link->said_length = 0;
	link->confirmed = false;
	stub.ids++;
}

void
stub_raise(struct stub_link *link, enum rdmsg_dev_event_type type, const uint8_t *data,
	   size_t length)
{
	struct rdmsg_dev_event *event = &PUSH(stub.events);

	if (type == RDMSG_DEV_REQUEST)
		hold(link);
	*event = (struct rdmsg_dev_event){
		.type = type,
		.id = &link->id,
		.listener = &stub.listener.id,
		.path = {{(uintptr_t)link}},
		.local = "here",
		.peer = "there",
		.data_length = length,
	};
	if (length != 0)
		memcpy(event->data, data, length);
}

static int
next_event(struct rdmsg_dev *dev __rte_unused, struct rdmsg_dev_event *event)
{
	while (COUNT(stub.events) > 0) {
		*event = POP(stub.events);
		if (((struct stub_link *)event->id)->held)
			return 1;
	}
	return 0;
}

bool
stub_deliver(struct stub_link *link, const uint8_t *frame, uint32_t size)
{
	struct stub_qp *qp = link->qp;
	receive_queue *queue;
	struct rdmsg_recv_wr wr;
	bool fits;

	if (qp == NULL || qp->state == RDMSG_QP_ERR)
		return false;
	queue = stub.srq_depth != 0 ? &stub.srq : &qp->receives;
	if (COUNT(*queue) == 0)
		return false;
	wr = POP(*queue);
	fits = size <= wr.sge.length;
	if (fits)
		memcpy((void *)(uintptr_t)wr.sge.addr, frame, size);
	else
		qp->state = RDMSG_QP_ERR;
	PUSH(stub.recv_cq) = (struct rdmsg_wc){
		.wr_id = wr.wr_id,
		.qp_num = qp->base.endpoint.qp_num,
		.byte_len = size,
		.status = fits ? RDMSG_WC_SUCCESS : RDMSG_WC_LOCAL_LENGTH,
		.opcode = RDMSG_OP_RECV,
	};
	CHECK(COUNT(stub.recv_cq) <= stub.lane.recv_cq_capacity);
	return true;
}

static void
transmit(struct stub_link *link, const struct rdmsg_send_wr *wr)
{
	uint8_t frame[1024];
	uint32_t size = 0;

	CHECK(wr->num_sge <= stub_max_sge);
	for (const struct rdmsg_sge *sge = wr->sg_list; sge < wr->sg_list + wr->num_sge; sge++) {
		CHECK(sge->length > 0 && sge->length <= sizeof(frame) - size);
		memcpy(frame + size, (const void *)(uintptr_t)sge->addr, sge->length);
		size += sge->length;
	}
	CHECK(!(wr->flags & RDMSG_SEND_INLINE) || size <= stub_max_inline);
	if (wr->opcode == RDMSG_OP_SEND && link->on_frame != NULL)
		link->on_frame(link, frame, size);
}

static int
post_send(struct rdmsg_qp *base, const struct rdmsg_send_wr *wrs, unsigned int n,
	  unsigned int *posted)
{
	struct stub_qp *qp = (struct stub_qp *)base;

	CHECK(qp->state >= RDMSG_QP_RTS);
	for (*posted = 0; *posted < n; ++*posted) {
		CHECK(COUNT(qp->sends) < qp->conf.send_depth);
		PUSH(qp->sends) = wrs[*posted];
		if (qp->state == RDMSG_QP_RTS)
			transmit(qp->link, &wrs[*posted]);
	}
	return 0;
}

static int
post_recv(struct rdmsg_lane *lane __rte_unused, struct rdmsg_qp *base,
	  const struct rdmsg_recv_wr *wrs, unsigned int n, unsigned int *posted)
{
	struct stub_qp *qp = (struct stub_qp *)base;
	receive_queue *queue = qp == NULL ? &stub.srq : &qp->receives;

	for (*posted = 0; *posted < n; ++*posted)
		PUSH(*queue) = wrs[*posted];
	CHECK(COUNT(*queue) <= (qp == NULL ? stub.srq_depth : qp->conf.recv_depth));
	return 0;
}

static int
poll_send(struct rdmsg_lane *lane __rte_unused, struct rdmsg_wc *wcs, unsigned int n)
{
	unsigned int count = 0;

	for (struct stub_qp *qp = stub.qps; qp < stub.qps + QPS; qp++) {
		bool flushing = qp->state == RDMSG_QP_ERR;

		while (count < n && COUNT(qp->sends) > 0 && (flushing || !qp->link->withholding)) {
			struct rdmsg_send_wr wr = POP(qp->sends);

			if (flushing || (wr.flags & RDMSG_SEND_SIGNALLED))
				wcs[count++] = (struct rdmsg_wc){
					.wr_id = wr.wr_id,
					.qp_num = qp->base.endpoint.qp_num,
					.status = flushing ? RDMSG_WC_FLUSH : RDMSG_WC_SUCCESS,
				};
		}
	}
	return (int)count;
}

static int
poll_recv(struct rdmsg_lane *lane __rte_unused, struct rdmsg_wc *wcs, unsigned int n)
{
	unsigned int count = 0;

	while (count < n && COUNT(stub.recv_cq) > 0)
		wcs[count++] = POP(stub.recv_cq);
	return (int)count;
}

static int
lane_create(struct rdmsg_dev *dev, const struct rdmsg_lane_conf *conf, struct rdmsg_lane **lane)
{
	stub.lane = (struct rdmsg_lane){
		.dev = dev,
		.send_cq_capacity = conf->send_cq_depth,
		.recv_cq_capacity = conf->recv_cq_depth,
	};
	stub.srq_depth = conf->srq_depth;
	*lane = &stub.lane;
	return 0;
}

static int
lane_destroy(struct rdmsg_lane *lane __rte_unused)
{
	for (unsigned int i = 0; i < QPS; i++)
		CHECK(stub.qps[i].base.lane == NULL);
	return 0;
}

static int
qp_create(struct rdmsg_lane *lane, const struct rdmsg_qp_conf *conf, struct rdmsg_qp **created)
{
	struct stub_qp *qp = stub.qps;

	for (; qp->base.lane != NULL; qp++)
		CHECK(qp + 1 < stub.qps + QPS);
	qp->base = (struct rdmsg_qp){lane, {.qp_num = 1 + qp - stub.qps}};
	qp->conf = *conf;
	*created = &qp->base;
	return 0;
}

static int
qp_modify(struct rdmsg_qp *base, enum rdmsg_qp_state state, const struct rdmsg_route *path)
{
	struct stub_qp *qp = (struct stub_qp *)base;

	if (state == RDMSG_QP_RTR) {
		qp->link = (struct stub_link *)(uintptr_t)path->driver_data[0];
		qp->link->qp = qp;
	}
	qp->state = state;
	return 0;
}

static int
qp_query(struct rdmsg_qp *base, enum rdmsg_qp_state *state, uint32_t *peer_qp_num)
{
	*state = ((struct stub_qp *)base)->state;
	*peer_qp_num = 1;
	return 0;
}

static int
qp_destroy(struct rdmsg_qp *base)
{
	struct stub_qp *qp = (struct stub_qp *)base;

	if (qp->link != NULL)
		qp->link->qp = NULL;
	memset(qp, 0, sizeof(*qp));
	return 0;
}

static int
mr_register(struct rdmsg_dev *dev __rte_unused, void *addr __rte_unused, size_t length __rte_unused,
	    unsigned int access __rte_unused, struct rdmsg_mr **mr)
{
	*mr = calloc(1, sizeof(**mr));
	CHECK(*mr != NULL);
	return 0;
}

static int
mr_deregister(struct rdmsg_dev *dev __rte_unused, struct rdmsg_mr *mr)
{
	free(mr);
	return 0;
}

static int
address_parse(const struct rdmsg_dev *dev __rte_unused, const char *text,
	      bool listening __rte_unused, char canonical[RDMSG_ADDRESS_SIZE])
{
	snprintf(canonical, RDMSG_ADDRESS_SIZE, "%s", text);
	return 0;
}

static int
cm_listen(struct rdmsg_dev *dev, const char *address, struct rdmsg_cm_id **id,
	  char bound[RDMSG_ADDRESS_SIZE])
{
	hold(&stub.listener);
	*id = &stub.listener.id;
	return address_parse(dev, address, true, bound);
}

static int
cm_resolve(struct rdmsg_dev *dev __rte_unused, const char *address, struct rdmsg_cm_id **id)
{
	struct stub_link *link = stub_dials[address[0] - '0'];

	CHECK(!link->held);
	hold(link);
	stub_raise(link, RDMSG_DEV_RESOLVED, NULL, 0);
	*id = &link->id;
	return 0;
}

static int
cm_say(struct rdmsg_cm_id *id, const void *data, size_t length)
{
	struct stub_link *link = (struct stub_link *)id;

	CHECK(link->held && link->said_length == 0 && length <= sizeof(link->said));
	memcpy(link->said, data, length);
	link->said_length = length;
	return 0;
}

static int
cm_say_with_qp(struct rdmsg_cm_id *id, const struct rdmsg_endpoint *endpoint __rte_unused,
	       const void *data, size_t length)
{
	return cm_say(id, data, length);
}

static int
cm_establish(struct rdmsg_cm_id *id)
{
	CHECK(((struct stub_link *)id)->held);
	((struct stub_link *)id)->confirmed = true;
	return 0;
}

static void
cm_release(struct rdmsg_cm_id *id)
{
	CHECK(((struct stub_link *)id)->held);
	((struct stub_link *)id)->held = false;
	stub.ids--;
}

static void
device_close(struct rdmsg_dev *dev __rte_unused)
{
	CHECK(stub.ids == 0);
}

static int
device_open(const void *options __rte_unused, const struct rdmsg_dev_env *env,
	    struct rdmsg_dev **dev)
{
	static const struct rdmsg_dev_ops ops = {
		.mr_register = mr_register,
		.mr_deregister = mr_deregister,
		.address_parse = address_parse,
		.cm_listen = cm_listen,
		.cm_resolve = cm_resolve,
		.cm_connect = cm_say_with_qp,
		.cm_accept = cm_say_with_qp,
		.cm_reject = cm_say,
		.cm_establish = cm_establish,
		.cm_release = cm_release,
		.next_event = next_event,
		.close = device_close,
	};
	static const struct rdmsg_queue_ops queues = {
		.post_send = post_send,
		.post_recv = post_recv,
		.poll_send = poll_send,
		.poll_recv = poll_recv,
		.lane_create = lane_create,
		.lane_destroy = lane_destroy,
		.qp_create = qp_create,
		.qp_modify = qp_modify,
		.qp_query = qp_query,
		.qp_destroy = qp_destroy,
	};

	memset(&stub, 0, sizeof(stub));
	stub.dev = (struct rdmsg_dev){
		.ops = &ops,
		.queues = &queues,
		.caps = {QPS, DEPTH, DEPTH, DEPTH, stub_max_sge, stub_max_inline, 1 << 20},
		.env = *env,
		.name = "stub",
		.event_fd = -1,
	};
	*dev = &stub.dev;
	return 0;
}

static struct rdmsg_driver stub_driver = {
	.name = "stub",
	.summary = "A device whose far end is a fuzzer",
	.open = device_open,
};

RDMSG_DRIVER_REGISTER(stub_driver)
