/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The life of the engine's devices. One of several that dies is closed once every worker has let
 * go of it, and is then tried for ever. An only device stays as it is, and its workers fail.
 */
#include "msg/control/state.h"
#include "secure/secure.h"
#include "util/backoff.h"

#define FIRST_HOLD_NS (100 * RDMSG_MILLISECOND)
#define MAX_HOLD_NS (8 * RDMSG_SECOND) /* well within the default patience */
#define STEADY_NS (60 * RDMSG_SECOND)
#define MAX_BACKOFF_NS RDMSG_SECOND
#define BUSY_NS (10 * RDMSG_MILLISECOND)

#define BUMP(count) __atomic_store_n(&(count), (count) + 1, __ATOMIC_RELEASE)

static void
close_device(struct rdmsg *engine, struct rdmsg_dev *dev)
{
	struct device *device = &engine->devices[dev->index];

	dev->ops->close(dev);
	BUMP(device->closes);
}

/* Workers were sized for it as it was. */
static int
check_unchanged(const struct device *device, const struct rdmsg_dev *dev)
{
	if (device->facts.ops == NULL ||
	    (dev->counter_count == device->facts.counter_count &&
	     memcmp(&dev->caps, &device->facts.caps,
		    offsetof(struct rdmsg_dev_caps, flushes_receives)) == 0))
		return 0;
	return rdmsg_fail(ERANGE,
			  "The device %s has come back with other limits: open the engine again.",
			  dev->name);
}

int
device_open(struct rdmsg *engine, unsigned int index)
{
	struct device *device = &engine->devices[index];
	struct rdmsg_dev *dev;
	int rc = rdmsg_spec_open(device->spec, &engine->env, &dev);

	if (rc != 0)
		return rc;
	dev->index = index;
	if (dev->transport == NULL)
		dev->transport = queue_transport;
	rc = engine->env.tls != NULL ? secure_wrap(dev) : 0;
	if (rc == 0)
		rc = check_unchanged(device, dev);
	if (rc == 0)
		rc = region_table_add_device(&engine->regions, index, dev);
	if (rc != 0) {
		region_table_remove_device(&engine->regions, index);
		close_device(engine, dev);
		return rc;
	}
	if (device->facts.ops == NULL)
		device->facts = *dev;
	__atomic_store_n(&device->is_down, dev->opened_down, __ATOMIC_RELAXED);
	if (dev->opened_down)
		MSG_LOG(WARNING, "Device %s has no link, and will be used once it has.", dev->name);
	for (const struct pool_entry *at = engine->pools; at != NULL; at = at->next)
		if (at->share.length != 0 && dev->ops->share_add != NULL)
			dev->ops->share_add(dev, &at->share);
	return 0;
}

void
devices_start(struct control *control)
{
	control->devices_due_ns = UINT64_MAX;
	FOR_EACH_DEVICE(d, control->engine) {
		control->devices[d].opened_ns = engine_now_ns(control->engine);
		if (engine_has_choice(control->engine))
			addresses_refresh(control, d);
	}
}

static void
revive(struct control *control, unsigned int index)
{
	struct device *device = &control->engine->devices[index];

	addresses_refresh(control, index);
	listener_add_device(control, index);
	BUMP(device->revivals);
}

static void
follow_port(struct control *control, unsigned int index, const struct rdmsg_dev_event *event)
{
	struct device *device = &control->engine->devices[index];

	if (event->type != RDMSG_DEV_ADDRESS_CHANGE)
		__atomic_store_n(&device->is_down,
				 event->type == RDMSG_DEV_PORT_DOWN && event->tag == 0,
				 __ATOMIC_RELAXED);
	if (event->type == RDMSG_DEV_PORT_DOWN)
		BUMP(device->port_downs);
	else if (!device_is_dead(control->engine, index))
		revive(control, index);
}

void
devices_on_event(struct control *control, unsigned int index, const struct rdmsg_dev_event *event)
{
	struct rdmsg *engine = control->engine;
	char line[200];

	if (event->type == RDMSG_DEV_DEVICE_FATAL) {
		if (engine_has_choice(engine))
			__atomic_fetch_or(&engine->regions.dead, RTE_BIT32(index),
					  __ATOMIC_RELAXED);
		worker_ctl_route_event(control, index, event);
		return;
	}
	if (event->type == RDMSG_DEV_ADDRESS_CHANGE && event->local[0] != '\0') {
		worker_ctl_route_event(control, index, event);
		return;
	}
	snprintf(line, sizeof(line), "Device %s: %s.", engine->devices[index].facts.name,
		 event->type == RDMSG_DEV_PORT_DOWN
			 ? "its port is down; check the cable and the switch"
		 : event->type == RDMSG_DEV_PORT_UP
			 ? "its port is up"
			 : "its addresses changed; connections on an old one will end");
	control_log(control, line);
	if (engine_has_choice(engine))
		follow_port(control, index, event);
	worker_ctl_tell_all(control, 1);
}

/* One that dies again soon is left out for longer each time. */
static bool
retire(struct control *control, unsigned int index, uint64_t now_ns)
{
	struct control_device *own = &control->devices[index];
	struct rdmsg_dev *dev = control->devs[index];
	struct rdmsg *engine = control->engine;

	listener_drop_device(control, index);
	if (engine->devices[index].groups > 0 ||
	    !region_table_remove_device(&engine->regions, index))
		return false;
	worker_ctl_drop_device(control, index);
	close_device(engine, dev);
	MSG_LOG(NOTICE, "Device %s is closed, and will be used again once it works.",
		engine->devices[index].facts.name);
	if (now_ns - own->opened_ns > STEADY_NS)
		own->hold_ns = 0;
	own->hold_ns = backoff_next(own->hold_ns, FIRST_HOLD_NS, MAX_HOLD_NS);
	own->backoff_ns = FIRST_HOLD_NS;
	own->retry_ns = now_ns + own->hold_ns;
	return true;
}

static bool
reopen(struct control *control, unsigned int index, uint64_t now_ns)
{
	struct control_device *own = &control->devices[index];
	struct device *device = &control->engine->devices[index];
	int rc = device_open(control->engine, index);

	if (rc != 0) {
		/* It is there, so each try costs more, and is no likelier to work. */
		bool is_present = rc != -ENODEV && rc != -ENETDOWN;

		MSG_LOG(DEBUG, "%s", rdmsg_error_text());
		own->backoff_ns = backoff_next(own->backoff_ns, FIRST_HOLD_NS,
					       is_present ? MAX_HOLD_NS : MAX_BACKOFF_NS);
		own->retry_ns = now_ns + own->backoff_ns;
		return false;
	}
	MSG_LOG(NOTICE, "Device %s is back.", device->facts.name);
	own->opened_ns = now_ns;
	revive(control, index);
	return true;
}

int
devices_tend(struct control *control)
{
	struct rdmsg *engine = control->engine;
	uint64_t now_ns;
	int changed = 0;

	control->devices_due_ns = UINT64_MAX;
	if (__atomic_load_n(&engine->regions.dead, __ATOMIC_RELAXED) == 0)
		return 0;
	now_ns = engine_now_ns(engine);
	if (pthread_mutex_trylock(&engine->devices_lock) != 0) {
		control->devices_due_ns = now_ns + BUSY_NS;
		return 0;
	}
	FOR_EACH_DEVICE(d, engine) {
		struct control_device *own = &control->devices[d];

		if (device_is_dead(engine, d) && control->devs[d] != NULL)
			changed += retire(control, d, now_ns);
		else if (device_is_dead(engine, d) && now_ns >= own->retry_ns)
			changed += reopen(control, d, now_ns);
		if (device_is_dead(engine, d))
			control->devices_due_ns = RTE_MIN(
				control->devices_due_ns,
				control->devs[d] != NULL ? now_ns + MAX_BACKOFF_NS : own->retry_ns);
	}
	pthread_mutex_unlock(&engine->devices_lock);
	if (changed > 0)
		worker_ctl_tell_all(control, 0);
	return changed;
}
