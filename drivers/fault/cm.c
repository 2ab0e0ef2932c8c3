/* SPDX-License-Identifier: BSD-3-Clause */
/* The connection manager's calls, any of which can fail or never reach the peer. */
#include "device.h"

/* The inner id of a vanished end is kept for this long, since releasing it tells the peer. */
#define SILENCE_NS (60 * RDMSG_SECOND)

static struct fault_id *
id_of(struct rdmsg_cm_id *base)
{
	return container_of(base, struct fault_id, base);
}

/* Releases the inner id if it fails. */
struct fault_id *
fault_id_create(struct fault_dev *dev, struct rdmsg_cm_id *inner, bool listener)
{
	struct fault_id *id = malloc(sizeof(*id));

	if (id == NULL) {
		dev->inner->ops->cm_release(inner);
		return NULL;
	}
	*id = (struct fault_id){
		.base.dev = &dev->base,
		.inner = inner,
		.next = dev->ids,
		.ordinal = listener ? 0 : ++dev->last_ordinal,
	};
	inner->owner = id;
	dev->ids = id;
	return id;
}

void
fault_id_free(struct fault_dev *dev, struct fault_id *id)
{
	struct fault_id **place = &dev->ids;

	while (*place != id)
		place = &(*place)->next;
	*place = id->next;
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
	for (struct fault_id *id = dev->ids, *next; id != NULL && dev->expiring_ids > 0;
	     id = next) {
		next = id->next;
		if (id->expiry_ns == 0 || now_ns < id->expiry_ns)
			continue;
		dev->inner->ops->cm_release(id->inner);
		fault_id_free(dev, id);
		dev->expiring_ids--;
	}
}

static int
hand_out(struct fault_id *id, struct rdmsg_cm_id **result)
{
	if (id == NULL)
		return fault_fail_memory();
	*result = &id->base;
	return 0;
}

int
fault_cm_listen(struct rdmsg_dev *base, const char *address, struct rdmsg_cm_id **id,
		char bound[RDMSG_ADDRESS_SIZE])
{
	struct fault_dev *dev = fault_dev_of(base);
	int rc = fault_check_setup(dev, "listen");
	struct rdmsg_cm_id *inner = NULL;

	if (rc == 0)
		rc = dev->inner->ops->cm_listen(dev->inner, address, &inner, bound);
	return rc != 0 ? rc : hand_out(fault_id_create(dev, inner, true), id);
}

int
fault_cm_resolve(struct rdmsg_dev *base, const char *address, struct rdmsg_cm_id **id)
{
	struct fault_dev *dev = fault_dev_of(base);
	int rc = fault_check_setup(dev, "resolve an address");
	struct rdmsg_cm_id *inner = NULL;

	if (rc == 0)
		rc = dev->inner->ops->cm_resolve(dev->inner, address, &inner);
	return rc != 0 ? rc : hand_out(fault_id_create(dev, inner, false), id);
}

static bool
vanishes(struct fault_id *id)
{
	struct fault_dev *dev = fault_dev_of(id->base.dev);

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

int
fault_cm_connect(struct rdmsg_cm_id *base, const struct rdmsg_endpoint *endpoint, const void *data,
		 size_t length)
{
	struct fault_dev *dev = fault_dev_of(base->dev);
	struct rdmsg_endpoint inner = inner_endpoint(dev, *endpoint);
	int rc = fault_check_setup(dev, "connect");

	if (rc < 0 || vanishes(id_of(base)))
		return rc;
	return dev->inner->ops->cm_connect(id_of(base)->inner, &inner, data, length);
}

int
fault_cm_accept(struct rdmsg_cm_id *base, const struct rdmsg_endpoint *endpoint, const void *data,
		size_t length)
{
	struct fault_dev *dev = fault_dev_of(base->dev);
	struct rdmsg_endpoint inner = inner_endpoint(dev, *endpoint);
	int rc = fault_check_setup(dev, "accept");

	if (rc < 0 || vanishes(id_of(base)))
		return rc;
	return dev->inner->ops->cm_accept(id_of(base)->inner, &inner, data, length);
}

int
fault_cm_reject(struct rdmsg_cm_id *base, const void *data, size_t length)
{
	if (vanishes(id_of(base)))
		return 0;
	return fault_dev_of(base->dev)->inner->ops->cm_reject(id_of(base)->inner, data, length);
}

int
fault_cm_establish(struct rdmsg_cm_id *base)
{
	struct fault_dev *dev = fault_dev_of(base->dev);
	int rc = fault_check_setup(dev, "establish a connection");

	if (rc < 0 || vanishes(id_of(base)))
		return rc;
	return dev->inner->ops->cm_establish(id_of(base)->inner);
}

void
fault_cm_release(struct rdmsg_cm_id *base)
{
	struct fault_dev *dev = fault_dev_of(base->dev);
	struct fault_id *id = id_of(base);

	fault_events_forget(dev, id);
	if (id->ordinal != 0 && vanishes(id)) {
		fault_id_abandon(dev, id);
		return;
	}
	dev->inner->ops->cm_release(id->inner);
	fault_id_free(dev, id);
}
