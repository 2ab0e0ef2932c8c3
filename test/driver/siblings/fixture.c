/* SPDX-License-Identifier: BSD-3-Clause */
/* Opens siblings, and plays their control thread one device at a time. */
#include <poll.h>
#include <stdio.h>

#include "fixture.h"
#include "kit/spec.h"

/* The siblings have the first half. */
static struct rdmsg_dev *devices[2 * RDMSG_MAX_DEVICES];
static struct rdmsg_spec specs[RTE_DIM(devices)];

static unsigned int
place_of(const struct rdmsg_dev *dev, unsigned int first)
{
	while (first < RTE_DIM(devices) - 1 && devices[first] != dev)
		first++;
	assert_ptr_equal(devices[first], dev);
	return first;
}

static struct rdmsg_dev *
open_at(unsigned int place, const char *spec)
{
	struct rdmsg_dev_env env = rdmsg_dev_env_real();
	struct rdmsg_dev *dev = NULL;

	env.siblings = place < RDMSG_MAX_DEVICES ? devices : NULL;
	assert_ok(test_spec_parse(&specs[place], spec, NULL, NULL));
	assert_ok(rdmsg_spec_open(&specs[place], &env, &dev));
	devices[place] = dev;
	return dev;
}

struct rdmsg_dev *
sibling_open(const char *spec)
{
	return open_at(place_of(NULL, 0), spec);
}

struct rdmsg_dev *
standalone_open(const char *spec)
{
	return open_at(place_of(NULL, RDMSG_MAX_DEVICES), spec);
}

void
device_close(struct rdmsg_dev *dev)
{
	unsigned int place = place_of(dev, 0);

	dev->ops->close(dev);
	devices[place] = NULL;
	rdmsg_spec_free(&specs[place]);
}

int
devices_teardown(void **state __rte_unused)
{
	for (unsigned int i = 0; i < RTE_DIM(devices); i++)
		if (devices[i] != NULL)
			device_close(devices[i]);
	return 0;
}

struct rdmsg_cm_id *
listen_at(struct rdmsg_dev *dev, char address[RDMSG_ADDRESS_SIZE])
{
	char bound[RDMSG_ADDRESS_SIZE];
	struct rdmsg_cm_id *id = NULL;

	assert_ok(dev->ops->cm_listen(dev, address, &id, bound));
	memcpy(address, bound, sizeof(bound));
	return id;
}

int
try_listen(struct rdmsg_dev *dev, const char *address)
{
	char bound[RDMSG_ADDRESS_SIZE];
	struct rdmsg_cm_id *id;

	return dev->ops->cm_listen(dev, address, &id, bound);
}

int
try_resolve(struct rdmsg_dev *dev, const char *address)
{
	struct rdmsg_cm_id *id;

	return dev->ops->cm_resolve(dev, address, &id);
}

const char *
with_port(const char *host, const char *address)
{
	static char text[RDMSG_ADDRESS_SIZE];

	snprintf(text, sizeof(text), "%s%s", host, strrchr(address, ':'));
	return text;
}

static bool
is_readable(const struct rdmsg_dev *dev)
{
	int fd = rdmsg_dev_event_fd(dev);

	return fd < 0 || poll(&(struct pollfd){fd, POLLIN}, 1, 1) == 1;
}

/* A device that has just been added reports its addresses. */
static bool
take_event(struct rdmsg_dev *dev, struct rdmsg_dev_event *event)
{
	return dev->ops->next_event(dev, event) == 1 && event->type != RDMSG_DEV_ADDRESS_CHANGE;
}

struct rdmsg_dev_event
await_from(struct rdmsg_dev *dev, enum rdmsg_dev_event_type type)
{
	struct rdmsg_dev_event event;

	run_until(is_readable(dev) && take_event(dev, &event));
	if (event.type != type)
		fail_msg("%s gave event %d, not %d: %s", dev->name, event.type, type, event.detail);
	return event;
}

void
await_quiet_work(struct rdmsg_dev *dev)
{
	struct rdmsg_dev_event event;

	run_until(is_readable(dev));
	assert_false(take_event(dev, &event));
}

struct rdmsg_cm_id *
dial_from(struct rdmsg_dev *dev, const char *address)
{
	/* The first word is tcp's window, and the third shm's. */
	const struct rdmsg_endpoint endpoint = {.qp_num = 99, .driver_data = {1, 0, 1}};
	struct rdmsg_cm_id *id = NULL;

	assert_ok(dev->ops->cm_resolve(dev, address, &id));
	await_from(dev, RDMSG_DEV_RESOLVED);
	assert_ok(dev->ops->cm_connect(id, &endpoint, "hello", 5));
	return id;
}

void
assert_served(struct rdmsg_cm_id *dialler, struct rdmsg_cm_id *listener)
{
	struct rdmsg_dev *dev = listener->dev;
	struct rdmsg_dev_event request = await_from(dev, RDMSG_DEV_REQUEST);

	assert_ptr_equal(request.listener, listener);
	assert_ptr_equal(request.id->dev, dev);
	assert_memory_equal(request.data, "hello", 5);
	assert_ok(dev->ops->cm_reject(request.id, "no", 2));
	assert_memory_equal(await_from(dialler->dev, RDMSG_DEV_REJECTED).data, "no", 2);
	dev->ops->cm_release(request.id);
	dialler->dev->ops->cm_release(dialler);
}

int
list_devices(const char *text, char names[RDMSG_DEV_NAME_SIZE])
{
	char found[RDMSG_MAX_DEVICES][RDMSG_DEV_NAME_SIZE];
	struct rdmsg_spec spec;
	int count;

	assert_ok(test_spec_parse(&spec, text, NULL, NULL));
	assert_non_null(spec.parts[0].driver->list);
	count = spec.parts[0].driver->list(spec.parts[0].values, found, RTE_DIM(found), false);
	rdmsg_spec_free(&spec);
	names[0] = '\0';
	for (int i = 0; i < count; i++)
		rdmsg_list_append(names, RDMSG_DEV_NAME_SIZE, found[i]);
	return count;
}

const char *
own_address_of(struct rdmsg_dev *dev, int family)
{
	static char text[RDMSG_ADDRESS_SIZE];
	struct sockaddr_storage address;

	assert_non_null(dev->ops->own_address);
	if (!dev->ops->own_address(dev, family, &address))
		return "none";
	rdmsg_ip_format((struct sockaddr *)&address, text);
	return text;
}
