/* SPDX-License-Identifier: BSD-3-Clause */
/* The "stub" driver. Its state is static, since only one device is open at a time. */
#include <stdio.h>

#include "fuzz.h"
#include "kit/device/device.h"
#include "stub.h"

#define QPS 4

uint32_t stub_max_sge, stub_max_inline;
struct stub_link *stub_dials[10];

static struct {
	struct sim_dev *dev;
	struct stub_link listener;
	unsigned int ids;
	struct stub_link *links[1 + QPS]; /* by QP number */
} stub;

static void
hold(struct stub_link *link)
{
	link->id = (struct rdmsg_cm_id){.dev = &stub.dev->base};
	link->held = true;
	link->said_length = 0;
	link->confirmed = false;
	stub.ids++;
}

void
stub_raise(struct stub_link *link, enum rdmsg_dev_event_type type, const uint8_t *data,
	   size_t length)
{
	struct rdmsg_dev_event *event = device_raise(stub.dev, type, 0);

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
next_event(struct rdmsg_dev *dev, struct rdmsg_dev_event *event)
{
	while (sim_ops.next_event(dev, event) == 1)
		if (event->id == NULL || ((struct stub_link *)event->id)->held)
			return 1;
	return 0;
}

bool
stub_deliver(struct stub_link *link, const uint8_t *frame, uint32_t size)
{
	struct sim_qp *qp = link->qp;
	struct rdmsg_recv_wr wr;

	if (qp == NULL || qp->state == RDMSG_QP_ERR || !qp_take_recv(qp, &wr))
		return false;
	if (size <= wr.sge.length) {
		memcpy((void *)(uintptr_t)wr.sge.addr, frame, size);
		qp_complete_recv(qp, &wr, RDMSG_WC_SUCCESS, size);
	} else {
		qp_complete_recv(qp, &wr, RDMSG_WC_LOCAL_LENGTH, size);
		qp_fail(qp);
	}
	return true;
}

static void
transmit(struct stub_link *link, const struct rdmsg_send_wr *wr)
{
	uint8_t frame[1024];
	uint32_t size = 0;

	for (const struct rdmsg_sge *sge = wr->sg_list; sge < wr->sg_list + wr->num_sge; sge++) {
		CHECK(sge->length > 0 && sge->length <= sizeof(frame) - size);
		memcpy(frame + size, (const void *)(uintptr_t)sge->addr, sge->length);
		size += sge->length;
	}
	if (wr->opcode == RDMSG_OP_SEND && link->on_frame != NULL)
		link->on_frame(link, frame, size);
}

static int
post_send(struct rdmsg_qp *base, const struct rdmsg_send_wr *wrs, unsigned int n,
	  unsigned int *posted)
{
	struct sim_qp *qp = (struct sim_qp *)base;

	CHECK(sim_queues.post_send(base, wrs, n, posted) == 0);
	agenda_cancel(&qp->doorbell);
	for (unsigned int i = 0; i < n && qp->state == RDMSG_QP_RTS; i++)
		transmit(stub.links[qp->name.number], &wrs[i]);
	return 0;
}

static int
post_recv(struct rdmsg_lane *lane, struct rdmsg_qp *qp, const struct rdmsg_recv_wr *wrs,
	  unsigned int n, unsigned int *posted)
{
	CHECK(sim_queues.post_recv(lane, qp, wrs, n, posted) == 0);
	return 0;
}

static int
poll_send(struct rdmsg_lane *lane, struct rdmsg_wc *wcs, unsigned int n)
{
	for (uint32_t i = 0; i < stub.dev->qps.size; i++) {
		struct sim_qp *qp = stub.dev->qps.items[i];

		while (qp != NULL && qp->state == RDMSG_QP_RTS && qp->completed != qp->head &&
		       !stub.links[qp->name.number]->withholding)
			qp_complete_send(qp, RDMSG_WC_SUCCESS);
	}
	return sim_queues.poll_send(lane, wcs, n);
}

static int
qp_modify(struct rdmsg_qp *base, enum rdmsg_qp_state state, const struct rdmsg_route *path)
{
	struct sim_qp *qp = (struct sim_qp *)base;

	CHECK(qp->name.number <= QPS);
	if (state == RDMSG_QP_RTR) {
		stub.links[qp->name.number] = (struct stub_link *)(uintptr_t)path->driver_data[0];
		stub.links[qp->name.number]->qp = qp;
	}
	return sim_queues.qp_modify(base, state, path);
}

static int
qp_destroy(struct rdmsg_qp *base)
{
	struct stub_link **link = &stub.links[((struct sim_qp *)base)->name.number];

	if (*link != NULL)
		(*link)->qp = NULL;
	*link = NULL;
	return sim_queues.qp_destroy(base);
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
device_close(struct rdmsg_dev *dev)
{
	sim_ops.close(dev);
	CHECK(stub.ids == 0 && sim_stats.leftovers == 0 && sim_stats.cq_overruns == 0);
}

static int
device_open(const void *values __rte_unused, const struct rdmsg_dev_env *env,
	    struct rdmsg_dev **dev)
{
	static struct sim_options options = {.host = 1, .first_qp = 1};
	static struct rdmsg_dev_ops ops;
	static struct rdmsg_queue_ops queues;

	options.max_sge = stub_max_sge;
	options.max_inline = stub_max_inline;
	sim_net_reset(0, env->now_ns(env->arg));
	CHECK(rdmsg_driver_find("sim")->open(&options, env, dev) == 0);
	memset(&stub, 0, sizeof(stub));
	stub.dev = (struct sim_dev *)*dev;

	ops = sim_ops;
	ops.address_parse = address_parse;
	ops.cm_listen = cm_listen;
	ops.cm_resolve = cm_resolve;
	ops.cm_connect = ops.cm_accept = cm_say_with_qp;
	ops.cm_reject = cm_say;
	ops.cm_establish = cm_establish;
	ops.cm_release = cm_release;
	ops.next_event = next_event;
	ops.close = device_close;
	queues = sim_queues;
	queues.post_send = post_send;
	queues.post_recv = post_recv;
	queues.poll_send = poll_send;
	queues.qp_modify = qp_modify;
	queues.qp_destroy = qp_destroy;
	(*dev)->ops = &ops;
	(*dev)->queues = &queues;
	(*dev)->caps.flushes_receives = false;
	return 0;
}

static struct rdmsg_driver stub_driver = {
	.name = "stub",
	.summary = "A device whose far end is a fuzzer",
	.open = device_open,
};

RDMSG_DRIVER_REGISTER(stub_driver)
