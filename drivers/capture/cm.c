/* SPDX-License-Identifier: BSD-3-Clause */
/* Records the connection manager's calls and events. */
#include <stdio.h>
#include <string.h>

#include "device.h"

struct capture_id {
	struct rdmsg_cm_id base;
	struct rdmsg_cm_id *inner;
	struct list node;
	uint64_t tag; /* this and qp_num: from its connect or accept on */
	uint32_t qp_num;
	uint32_t attempt; /* 0 for a listener */
	char peer[RDMSG_ADDRESS_SIZE];
};

static struct capture_id *
id_of(struct rdmsg_cm_id *base)
{
	return container_of(base, struct capture_id, base);
}

static const struct rdmsg_dev_ops *
inner_ops(const struct rdmsg_cm_id *base)
{
	return capture_dev_of(base->dev)->inner->ops;
}

/* A listener has no peer. Releases the inner id if it fails. */
static int
id_create(struct capture_dev *dev, struct rdmsg_cm_id *inner, const char *peer,
	  struct rdmsg_cm_id **result)
{
	struct capture_id *id = malloc(sizeof(*id));

	if (id == NULL) {
		dev->inner->ops->cm_release(inner);
		return capture_fail_memory();
	}
	*id = (struct capture_id){.base.dev = &dev->base, .inner = inner};
	if (peer != NULL) {
		id->attempt = ++dev->attempts;
		snprintf(id->peer, sizeof(id->peer), "%s", peer);
	}
	inner->owner = id;
	list_append(&dev->ids, &id->node);
	*result = &id->base;
	return 0;
}

void
capture_ids_free(struct capture_dev *dev)
{
	struct capture_id *id;

	LIST_EACH(id, &dev->ids)
		free(id);
}

static void
record_step(const struct capture_id *id, uint64_t time_ns, enum record_kind kind,
	    enum record_direction direction, const void *data, size_t length)
{
	struct capture_dev *dev = capture_dev_of(id->base.dev);
	struct record_setup body = {rte_cpu_to_le_32(id->attempt), (uint8_t)strlen(id->peer)};
	struct rdmsg_sge piece;

	length = RTE_MIN(length, (size_t)RDMSG_CM_REPLY_DATA);
	memcpy(body.text, id->peer, body.peer_length);
	if (length > 0)
		memcpy(body.text + body.peer_length, data, length);
	piece = record_piece(&body,
			     offsetof(struct record_setup, text) + body.peer_length + length);
	capture_ring_put(dev->setup_ring,
			 &(struct record){time_ns, id->tag, id->qp_num, piece.length, piece.length,
					  kind, direction},
			 &piece);
	capture_writer_wake(&dev->writer);
}

static int
cm_listen(struct rdmsg_dev *base, const char *address, struct rdmsg_cm_id **id,
	  char bound[RDMSG_ADDRESS_SIZE])
{
	struct capture_dev *dev = capture_dev_of(base);
	struct rdmsg_cm_id *inner;
	int rc = dev->inner->ops->cm_listen(dev->inner, address, &inner, bound);

	return rc < 0 ? rc : id_create(dev, inner, NULL, id);
}

static int
cm_resolve(struct rdmsg_dev *base, const char *address, struct rdmsg_cm_id **id)
{
	struct capture_dev *dev = capture_dev_of(base);
	struct rdmsg_cm_id *inner;
	int rc = dev->inner->ops->cm_resolve(dev->inner, address, &inner);

	return rc < 0 ? rc : id_create(dev, inner, address, id);
}

/* A connect or an accept, which tells whose connection this is. */
static int
offer(struct capture_id *id, enum record_kind kind, struct rdmsg_endpoint endpoint,
      const void *data, size_t length)
{
	const struct rdmsg_dev_ops *ops = inner_ops(&id->base);
	uint64_t time_ns = record_now_ns();
	int rc;

	id->qp_num = endpoint.qp_num;
	memcpy(&id->tag, &endpoint.driver_data[CAPTURE_ENDPOINT_TAG], sizeof(id->tag));
	memset(&endpoint.driver_data[CAPTURE_ENDPOINT_TAG], 0, sizeof(id->tag));
	rc = (kind == RECORD_CONNECT ? ops->cm_connect : ops->cm_accept)(id->inner, &endpoint, data,
									 length);
	if (rc == 0)
		record_step(id, time_ns, kind, RECORD_OUT, data, length);
	return rc;
}

static int
cm_connect(struct rdmsg_cm_id *base, const struct rdmsg_endpoint *endpoint, const void *data,
	   size_t length)
{
	return offer(id_of(base), RECORD_CONNECT, *endpoint, data, length);
}

static int
cm_accept(struct rdmsg_cm_id *base, const struct rdmsg_endpoint *endpoint, const void *data,
	  size_t length)
{
	return offer(id_of(base), RECORD_ACCEPT, *endpoint, data, length);
}

static int
cm_reject(struct rdmsg_cm_id *base, const void *data, size_t length)
{
	uint64_t time_ns = record_now_ns();
	int rc = inner_ops(base)->cm_reject(id_of(base)->inner, data, length);

	if (rc == 0)
		record_step(id_of(base), time_ns, RECORD_REJECT, RECORD_OUT, data, length);
	return rc;
}

static int
cm_establish(struct rdmsg_cm_id *base)
{
	uint64_t time_ns = record_now_ns();
	int rc = inner_ops(base)->cm_establish(id_of(base)->inner);

	if (rc == 0)
		record_step(id_of(base), time_ns, RECORD_ESTABLISH, RECORD_OUT, NULL, 0);
	return rc;
}

static void
cm_release(struct rdmsg_cm_id *base)
{
	struct capture_id *id = id_of(base);

	if (id->attempt != 0)
		record_step(id, record_now_ns(), RECORD_DISCONNECT, RECORD_OUT, NULL, 0);
	inner_ops(base)->cm_release(id->inner);
	list_remove(&id->node);
	free(id);
}

/* Gives the event this device's ids, and records it. Returns false if it had to be given up. */
static bool
pass_on(struct capture_dev *dev, struct rdmsg_dev_event *event)
{
	static const uint8_t kinds[] = {
		[RDMSG_DEV_REQUEST] = RECORD_CONNECT,
		[RDMSG_DEV_RESPONSE] = RECORD_ACCEPT,
		[RDMSG_DEV_ESTABLISHED] = RECORD_ESTABLISH,
		[RDMSG_DEV_REJECTED] = RECORD_REJECT,
		[RDMSG_DEV_UNREACHABLE] = RECORD_UNREACHABLE,
		[RDMSG_DEV_DISCONNECTED] = RECORD_DISCONNECT,
	};

	if (event->type >= RTE_DIM(kinds))
		return true;
	if (event->type == RDMSG_DEV_REQUEST) {
		event->listener = event->listener->owner;
		if (id_create(dev, event->id, event->peer, &event->id) < 0)
			return false;
	} else {
		event->id = event->id->owner;
	}
	if (event->type != RDMSG_DEV_RESOLVED)
		record_step(id_of(event->id), record_now_ns(), kinds[event->type], RECORD_IN,
			    event->data, event->data_length);
	return true;
}

static int
next_event(struct rdmsg_dev *base, struct rdmsg_dev_event *event)
{
	struct capture_dev *dev = capture_dev_of(base);
	int rc;

	capture_writer_step(&dev->writer);
	do
		rc = dev->inner->ops->next_event(dev->inner, event);
	while (rc > 0 && !pass_on(dev, event));
	return rc;
}

void
capture_cm_ops(struct rdmsg_dev_ops *ops)
{
	ops->cm_listen = cm_listen;
	ops->cm_resolve = cm_resolve;
	ops->cm_connect = cm_connect;
	ops->cm_accept = cm_accept;
	ops->cm_reject = cm_reject;
	ops->cm_establish = cm_establish;
	ops->cm_release = cm_release;
	ops->next_event = next_event;
}
