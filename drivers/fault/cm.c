/* SPDX-License-Identifier: BSD-3-Clause */
/* The connection manager's calls, any of which can fail or never reach the peer. */
#include "device.h"

/* The id of a vanished end is kept for this long, since releasing it tells the peer. */
#define SILENCE_NS (60 * RDMSG_SECOND)

static const struct rdmsg_dev_ops *
inner_ops(const struct rdmsg_dev *base)
{
	return fault_dev_of(base)->wrap.inner_ops;
}

int
fault_id_create(struct fault_dev *dev, struct rdmsg_cm_id *base)
{
	struct fault_id *id = malloc(sizeof(*id));

	if (id == NULL) {
		dev->wrap.inner_ops->cm_release(base);
		return fault_fail_memory();
	}
	*id = (struct fault_id){.base = base, .ordinal = ++dev->last_ordinal};
	base->wrappers[RDMSG_WRAPPER_FAULT] = id;
	list_append(&dev->ids, &id->node);
	return 0;
}

static void
id_release(struct fault_dev *dev, struct fault_id *id)
{
	dev->wrap.inner_ops->cm_release(id->base);
	list_remove(&id->node);
	free(id);
}

void
fault_id_abandon(struct fault_dev *dev, struct fault_id *id)
{
	id->vanished = true;
	id->expiry_ns = fault_now_ns(dev) + SILENCE_NS;
	dev->expiring_ids++;
}

void
fault_ids_expire(struct fault_dev *dev, uint64_t now_ns)
{
	struct fault_id *id;

	if (dev->expiring_ids == 0)
		return;
	LIST_EACH(id, &dev->ids) {
		if (id->expiry_ns != 0 && now_ns >= id->expiry_ns) {
			id_release(dev, id);
			dev->expiring_ids--;
		}
	}
}

static int
cm_listen(struct rdmsg_dev *base, const char *address, struct rdmsg_cm_id **id,
	  char bound[RDMSG_ADDRESS_SIZE])
{
	int rc = fault_check_setup(fault_dev_of(base), "listen");

	return rc < 0 ? rc : inner_ops(base)->cm_listen(base, address, id, bound);
}

static int
cm_resolve(struct rdmsg_dev *base, const char *address, struct rdmsg_cm_id **id)
{
	struct fault_dev *dev = fault_dev_of(base);
	int rc = fault_check_setup(dev, "resolve an address");

	if (rc == 0)
		rc = inner_ops(base)->cm_resolve(base, address, id);
	return rc != 0 ? rc : fault_id_create(dev, *id);
}

static bool
vanishes(const struct rdmsg_cm_id *base)
{
	struct fault_dev *dev = fault_dev_of(base->dev);
	struct fault_id *id = fault_id_of(base);

	if (!id->vanished)
		id->vanished = fault_strikes(dev, FAULT_CM_VANISH, 0, fault_now_ns(dev));
	return id->vanished;
}

static struct rdmsg_endpoint
inner_endpoint(const struct fault_dev *dev, struct rdmsg_endpoint endpoint)
{
	if (fault_setting(dev, SETTING_REUSE_QP_NUMS) == SWITCH_ON) {
		endpoint.qp_num = endpoint.driver_data[FAULT_ENDPOINT_QP_NUM];
		endpoint.driver_data[FAULT_ENDPOINT_QP_NUM] = 0;
	}
	return endpoint;
}

static int
cm_connect(struct rdmsg_cm_id *base, const struct rdmsg_endpoint *endpoint, const void *data,
	   size_t length)
{
	struct fault_dev *dev = fault_dev_of(base->dev);
	struct rdmsg_endpoint inner = inner_endpoint(dev, *endpoint);
	int rc = fault_check_setup(dev, "connect");

	if (rc < 0 || vanishes(base))
		return rc;
	return dev->wrap.inner_ops->cm_connect(base, &inner, data, length);
}

static int
cm_accept(struct rdmsg_cm_id *base, const struct rdmsg_endpoint *endpoint, const void *data,
	  size_t length)
{
	struct fault_dev *dev = fault_dev_of(base->dev);
	struct rdmsg_endpoint inner = inner_endpoint(dev, *endpoint);
	int rc = fault_check_setup(dev, "accept");

	if (rc < 0 || vanishes(base))
		return rc;
	return dev->wrap.inner_ops->cm_accept(base, &inner, data, length);
}

static int
cm_reject(struct rdmsg_cm_id *base, const void *data, size_t length)
{
	if (vanishes(base))
		return 0;
	return inner_ops(base->dev)->cm_reject(base, data, length);
}

static int
cm_establish(struct rdmsg_cm_id *base)
{
	struct fault_dev *dev = fault_dev_of(base->dev);
	int rc = fault_check_setup(dev, "establish a connection");

	if (rc < 0 || vanishes(base))
		return rc;
	return dev->wrap.inner_ops->cm_establish(base);
}

static void
cm_release(struct rdmsg_cm_id *base)
{
	struct fault_dev *dev = fault_dev_of(base->dev);
	struct fault_id *id = fault_id_of(base);

	fault_events_forget(dev, base);
	if (id == NULL)
		dev->wrap.inner_ops->cm_release(base);
	else if (vanishes(base))
		fault_id_abandon(dev, id);
	else
		id_release(dev, id);
}

void
fault_cm_ops(struct rdmsg_dev_ops *ops)
{
	ops->cm_listen = cm_listen;
	ops->cm_resolve = cm_resolve;
	ops->cm_connect = cm_connect;
	ops->cm_accept = cm_accept;
	ops->cm_reject = cm_reject;
	ops->cm_establish = cm_establish;
	ops->cm_release = cm_release;
}
