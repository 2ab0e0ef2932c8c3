/* SPDX-License-Identifier: BSD-3-Clause */
/* Records the connection manager's calls and events. */
#include <stdio.h>
#include <string.h>

#include "device.h"

/* A listener has none. */
struct capture_id {
	struct list node;
	uint64_t tag; /* this and qp_num: from its connect or accept on */
	uint32_t qp_num;
	uint32_t attempt;
	char peer[RDMSG_ADDRESS_SIZE];
};

static struct capture_id *
id_of(const struct rdmsg_cm_id *base)
{
	return base->wrappers[RDMSG_WRAPPER_CAPTURE];
}

static const struct rdmsg_dev_ops *
inner_ops(const struct rdmsg_cm_id *base)
{
	return capture_dev_of(base->dev)->wrap.inner_ops;
}

/* Releases the id if it fails. */
static int
id_create(struct rdmsg_cm_id *base, const char *peer)
{
	struct capture_dev *dev = capture_dev_of(base->dev);
	struct capture_id *id = calloc(1, sizeof(*id));

	if (id == NULL) {
		inner_ops(base)->cm_release(base);
		return capture_fail_memory();
	}
	id->attempt = ++dev->writer->attempts;
	snprintf(id->peer, sizeof(id->peer), "%s", peer);
	list_append(&dev->ids, &id->node);
	base->wrappers[RDMSG_WRAPPER_CAPTURE] = id;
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
record_step(const struct rdmsg_cm_id *base, uint64_t time_ns, enum record_kind kind,
	    enum record_direction direction, const void *data, size_t length)
{
	struct capture_dev *dev = capture_dev_of(base->dev);
	const struct capture_id *id = id_of(base);
	struct record_setup body = {rte_cpu_to_le_32(id->attempt), (uint8_t)strlen(id->peer)};
	struct rdmsg_sge piece;

	length = RTE_MIN(length, (size_t)RDMSG_CM_REPLY_DATA);
	memcpy(body.text, id->peer, body.peer_length);
	if (length > 0)
		memcpy(body.text + body.peer_length, data, length);
	piece = record_piece(&body,
			     offsetof(struct record_setup, text) + body.peer_length + length);
	capture_put(dev, dev->writer->setup_ring,
		    (struct record){time_ns, id->tag, id->qp_num, .kind = kind, direction}, &piece,
		    1);
}

static int
cm_resolve(struct rdmsg_dev *base, const char *address, struct rdmsg_cm_id **id)
{
	int rc = capture_dev_of(base)->wrap.inner_ops->cm_resolve(base, address, id);

	return rc < 0 ? rc : id_create(*id, address);
}

/* A connect or an accept, which tells whose connection this is. */
static int
offer(struct rdmsg_cm_id *base, enum record_kind kind, struct rdmsg_endpoint endpoint,
      const void *data, size_t length)
{
	const struct rdmsg_dev_ops *ops = inner_ops(base);
	struct capture_id *id = id_of(base);
	uint64_t time_ns = record_now_ns();
	int rc;

	id->qp_num = endpoint.qp_num;
	memcpy(&id->tag, &endpoint.driver_data[CAPTURE_ENDPOINT_TAG], sizeof(id->tag));
	capture_tag_endpoint(&endpoint, 0);
	rc = (kind == RECORD_CONNECT ? ops->cm_connect : ops->cm_accept)(base, &endpoint, data,
									 length);
	if (rc == 0)
		record_step(base, time_ns, kind, RECORD_OUT, data, length);
	return rc;
}

static int
cm_connect(struct rdmsg_cm_id *base, const struct rdmsg_endpoint *endpoint, const void *data,
	   size_t length)
{
	return offer(base, RECORD_CONNECT, *endpoint, data, length);
}

static int
cm_accept(struct rdmsg_cm_id *base, const struct rdmsg_endpoint *endpoint, const void *data,
	  size_t length)
{
	return offer(base, RECORD_ACCEPT, *endpoint, data, length);
}

static int
cm_reject(struct rdmsg_cm_id *base, const void *data, size_t length)
{
	uint64_t time_ns = record_now_ns();
	int rc = inner_ops(base)->cm_reject(base, data, length);

	if (rc == 0)
		record_step(base, time_ns, RECORD_REJECT, RECORD_OUT, data, length);
	return rc;
}

static int
cm_establish(struct rdmsg_cm_id *base)
{
	uint64_t time_ns = record_now_ns();
	int rc = inner_ops(base)->cm_establish(base);

	if (rc == 0)
		record_step(base, time_ns, RECORD_ESTABLISH, RECORD_OUT, NULL, 0);
	return rc;
}

static void
cm_release(struct rdmsg_cm_id *base)
{
	struct capture_id *id = id_of(base);

	if (id != NULL) {
		record_step(base, record_now_ns(), RECORD_DISCONNECT, RECORD_OUT, NULL, 0);
		list_remove(&id->node);
		free(id);
	}
	inner_ops(base)->cm_release(base);
}

/* Returns false if the event had to be given up. */
static bool
record_event(const struct rdmsg_dev_event *event)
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
	if (event->type == RDMSG_DEV_REQUEST && id_create(event->id, event->peer) < 0)
		return false;
	if (event->type != RDMSG_DEV_RESOLVED)
		record_step(event->id, record_now_ns(), kinds[event->type], RECORD_IN, event->data,
			    event->data_length);
	return true;
}

static int
next_event(struct rdmsg_dev *base, struct rdmsg_dev_event *event)
{
	struct capture_dev *dev = capture_dev_of(base);
	int rc;

	capture_writer_step(dev->writer);
	do
		rc = dev->wrap.inner_ops->next_event(base, event);
	while (rc > 0 && !record_event(event));
	return rc;
}

void
capture_cm_ops(struct rdmsg_dev_ops *ops)
{
	ops->cm_resolve = cm_resolve;
	ops->cm_connect = cm_connect;
	ops->cm_accept = cm_accept;
	ops->cm_reject = cm_reject;
	ops->cm_establish = cm_establish;
	ops->cm_release = cm_release;
	ops->next_event = next_event;
}
