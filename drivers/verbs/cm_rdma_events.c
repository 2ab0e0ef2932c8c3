/* SPDX-License-Identifier: BSD-3-Clause */
/* Connection set-up through rdma_cm: its events, turned into the contract's. */
#include <errno.h>
#include <string.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "cm_rdma.h"

#define AT_ONCE_NS 1
#define LOOK_INTERVAL_NS (200 * RDMSG_MILLISECOND)

static bool
read_cm_event(struct rdma_event_channel *channel, struct cm_rdma_event *acked)
{
	const struct rdma_conn_param *param;
	struct rdma_cm_event *raw;

	if (rdma_get_cm_event(channel, &raw) != 0)
		return false;
	*acked = (struct cm_rdma_event){raw->event, raw->status, raw->id, raw->listen_id};
	param = &raw->param.conn;
	if (param->private_data != NULL) {
		acked->data_length = param->private_data_len;
		memcpy(acked->data, param->private_data, param->private_data_len);
	}
	rdma_ack_cm_event(raw);
	return true;
}

void
cm_rdma_copy_data(const struct cm_rdma_event *acked, size_t limit, struct rdmsg_dev_event *event)
{
	event->data_length = RTE_MIN(acked->data_length, limit);
	memcpy(event->data, acked->data, event->data_length);
}

static int
ask_attributes(const struct verbs_dev *dev, struct rdma_cm_id *id, enum ibv_qp_state state,
	       struct ibv_qp_attr *attr)
{
	int mask;

	*attr = (struct ibv_qp_attr){.qp_state = state};
	if (rdma_init_qp_attr(id, attr, &mask) == 0)
		return 0;
	if (cm_is_shortage(errno))
		return verbs_fail(dev, errno, "learn a connection's route");
	return rdmsg_fail(ECONNABORTED,
			  "The connection ended while %s was setting it up (%s): dial again.",
			  dev->base.name, strerror(errno));
}

int
cm_rdma_find_path(const struct verbs_dev *dev, const struct cm_rdma_event *acked, bool peer_known,
		  struct verbs_path *path)
{
	struct ibv_qp_attr init, rtr = {0}, rts = {0};
	struct rdma_cm_id *id = acked->id;
	int rc;

	if (dev->is_iwarp) {
		*path = acked->iwarp;
		path->port = id->port_num;
		return 0;
	}
	rc = ask_attributes(dev, id, IBV_QPS_INIT, &init);
	if (rc == 0 && peer_known)
		rc = ask_attributes(dev, id, IBV_QPS_RTR, &rtr);
	if (rc == 0 && peer_known)
		rc = ask_attributes(dev, id, IBV_QPS_RTS, &rts);
	*path = (struct verbs_path){
		.port = init.port_num,
		.pkey_index = init.pkey_index,
		.address = rtr.ah_attr,
		.mtu = dev->options->mtu != 0 ? dev->options->mtu : rtr.path_mtu,
		.peer_qp_num = rtr.dest_qp_num,
		.receive_psn = rtr.rq_psn,
		.reads_in = rtr.max_dest_rd_atomic,
		.reads_out = rts.max_rd_atomic,
		.send_psn = rts.sq_psn,
	};
	return rc;
}

void
cm_rdma_copy_route(const struct verbs_dev *dev, struct rdma_cm_id *id,
		   const struct verbs_path *path, struct rdmsg_dev_event *event)
{
	verbs_path_pack(dev, path, &event->path);
	rdmsg_ip_format(rdma_get_local_addr(id), event->local);
	rdmsg_ip_format(rdma_get_peer_addr(id), event->peer);
}

static void
schedule_look(const struct cm_rdma *cm, long delay_ns)
{
	const struct itimerspec once = {.it_value.tv_nsec = delay_ns};

	timerfd_settime(cm->timer_fd, 0, &once, NULL);
}

void
cm_rdma_look_now(const struct cm_rdma *cm)
{
	schedule_look(cm, AT_ONCE_NS);
}

void
cm_rdma_await_answer(struct cm_rdma *cm, struct cm_rdma_id *own)
{
	if (LIST_EMPTY(&cm->unanswered))
		schedule_look(cm, LOOK_INTERVAL_NS);
	LIST_REMOVE(own, link);
	LIST_INSERT_HEAD(&cm->unanswered, own, link);
}

/*
 * The kernel drops the events of a request until it is accepted. That its dialler has left shows
 * only in that the id no longer has a path.
 */
static bool
next_abandoned_request(struct verbs_dev *dev, struct rdmsg_dev_event *event)
{
	struct cm_rdma *cm = dev->cm_state;
	struct ibv_qp_attr attr;
	struct cm_rdma_id *own, *next;
	uint64_t expiries;

	if (!cm->look_due && read(cm->timer_fd, &expiries, sizeof(expiries)) < 0)
		return false;
	for (own = LIST_FIRST(&cm->unanswered); own != NULL; own = next) {
		next = LIST_NEXT(own, link);
		if (own->redials > 0) {
			cm_rdma_settle(cm, own);
			if (cm_rdma_redial(own, event))
				break;
		} else if (ask_attributes(dev, own->id, IBV_QPS_RTS, &attr) == -ECONNABORTED) {
			cm_rdma_settle(cm, own);
			*event = (struct rdmsg_dev_event){RDMSG_DEV_DISCONNECTED, .id = &own->base};
			break;
		}
	}
	cm->look_due = own != NULL;
	if (!LIST_EMPTY(&cm->unanswered))
		schedule_look(cm, LOOK_INTERVAL_NS);
	return own != NULL;
}

/* Returns false for an event that the caller need not see. */
static bool
translate(struct verbs_dev *dev, const struct cm_rdma_event *acked, struct rdmsg_dev_event *event)
{
	struct cm_rdma_id *own = acked->id->context;

	*event = (struct rdmsg_dev_event){.id = &own->base};
	switch (acked->type) {
	case RDMA_CM_EVENT_CONNECT_REQUEST:
		return cm_rdma_hear_request(acked, event);
	case RDMA_CM_EVENT_ESTABLISHED:
		event->type = RDMSG_DEV_ESTABLISHED;
		return true;
	case RDMA_CM_EVENT_DISCONNECTED:
		/* Until it has this answer, the kernel holds the number of the peer's QP. */
		if (!dev->is_iwarp)
			rdma_disconnect(own->id);
		event->type = RDMSG_DEV_DISCONNECTED;
		return true;
	case RDMA_CM_EVENT_ADDR_CHANGE:
		*event = (struct rdmsg_dev_event){.type = RDMSG_DEV_ADDRESS_CHANGE};
		return true;
	case RDMA_CM_EVENT_DEVICE_REMOVAL:
		/* An id that was bound to some other device has been reported as a misfit. */
		verbs_describe_removal(dev, event);
		return acked->id->verbs != NULL &&
		       strcmp(ibv_get_device_name(acked->id->verbs->device), dev->base.name) == 0;
	default:
		return cm_rdma_advance(dev, acked, event);
	}
}

static bool
next_of_channel(struct verbs_dev *dev, struct rdma_event_channel *channel,
		struct rdmsg_dev_event *event)
{
	struct cm_rdma_event acked;

	while (read_cm_event(channel, &acked))
		if ((!dev->is_iwarp || cm_iwarp_adapt(&acked)) && translate(dev, &acked, event))
			return true;
	return false;
}

static bool
next_failed_dial(struct verbs_dev *dev, struct rdmsg_dev_event *event)
{
	struct cm_rdma *cm = dev->cm_state;
	struct cm_rdma_event acked;
	uint64_t expiries;

	if (read(cm->timer_fd, &expiries, sizeof(expiries)) < 0 ||
	    !cm_iwarp_next_failure(cm, &acked))
		return false;
	/* There may be more. */
	cm_rdma_look_now(cm);
	return cm_iwarp_adapt(&acked) && translate(dev, &acked, event);
}

int
cm_rdma_next_event(struct verbs_dev *dev, struct rdmsg_dev_event *event)
{
	struct cm_rdma *cm = dev->cm_state;
	struct cm_rdma_id *listener;

	/* These come first, since the caller does not know their ids yet. */
	LIST_FOREACH(listener, &cm->shared, link)
		if (cm_rdma_take_request(listener, event))
			return 1;
	if (next_of_channel(dev, cm->channel, event))
		return 1;
	LIST_FOREACH(listener, &cm->shared, link) {
		listener->id->context = listener;
		if (next_of_channel(dev, listener->id->channel, event))
			return 1;
	}
	return dev->is_iwarp ? next_failed_dial(dev, event) : next_abandoned_request(dev, event);
}
