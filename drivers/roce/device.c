/* SPDX-License-Identifier: BSD-3-Clause */
/* Opens and closes a device: its addresses, and then its three layers. */
#include <ctype.h>
#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "link.h"

RTE_LOG_REGISTER(roce_log_type, rdmsg.roce, NOTICE);

#define COUNTER_ROW(id, name, help) {name, help},
static const struct rdmsg_dev_counter counters[] = {ROCE_COUNTERS(COUNTER_ROW)};

struct device {
	struct roce_dev dev;
	struct rdmsg_dev_ops ops; /* each layer fills in its own */
	struct rdmsg_queue_ops queues;
};

static bool
parse_prefix(const char *text, rte_be32_t *netmask)
{
	char *end;
	unsigned long length = strtoul(text, &end, 10);

	if (!isdigit((unsigned char)text[0]) || *end != '\0' || length > 32)
		return false;
	*netmask = rte_cpu_to_be_32((uint32_t)(UINT64_MAX << (32 - length)));
	return true;
}

static int
parse_ip(struct roce_dev *dev)
{
	const char *text = dev->options->ip;
	char address[RDMSG_OPTION_TEXT_SIZE];
	char *slash;

	if (text[0] == '\0')
		return rdmsg_fail(EINVAL, "The roce driver needs an address of its own: add one "
					  "such as ip=198.18.0.1/24.");
	memcpy(address, text, sizeof(address));
	slash = strchr(address, '/');
	if (slash != NULL)
		*slash = '\0';
	if (inet_pton(AF_INET, address, &dev->ip) != 1)
		return rdmsg_fail(EINVAL,
				  "ip=%s is not an IPv4 address: write one such as 198.18.0.1/24.",
				  text);
	if (slash == NULL || !parse_prefix(slash + 1, &dev->netmask))
		return rdmsg_fail(EINVAL,
				  "ip=%s lacks a prefix length from 0 to 32: write it as %s/24.",
				  text, address);
	if (!link_is_host(dev, dev->ip))
		return rdmsg_fail(EINVAL,
				  "ip=%s names a network or a group: give the address of one host.",
				  text);
	return 0;
}

static int
parse_gateway(struct roce_dev *dev)
{
	const char *text = dev->options->gateway;

	if (text[0] == '\0')
		return 0;
	if (inet_pton(AF_INET, text, &dev->gateway) != 1)
		return rdmsg_fail(EINVAL,
				  "gateway=%s is not an IPv4 address: write one such as "
				  "198.18.0.254, with no prefix length.",
				  text);
	if (!link_is_on_subnet(dev, dev->gateway) || !link_is_host(dev, dev->gateway) ||
	    dev->gateway == dev->ip)
		return rdmsg_fail(EINVAL,
				  "gateway=%s is not another host in the subnet of ip=%s: name a "
				  "router there.",
				  text, dev->options->ip);
	return 0;
}

static int
parse_addresses(struct roce_dev *dev)
{
	int rc = parse_ip(dev);

	return rc < 0 ? rc : parse_gateway(dev);
}

int
roce_check_options(const void *values)
{
	const struct roce_options *options = values;
	struct roce_dev unopened = {.options = options};

	if (options->queues != RDMSG_OPTION_AUTO &&
	    options->queue + options->queues > RTE_MAX_QUEUES_PER_PORT)
		return rdmsg_fail(
			EINVAL,
			"No port has enough queues for queue=%u and queues=%u: keep their "
			"sum within %d.",
			(unsigned int)options->queue, (unsigned int)options->queues,
			RTE_MAX_QUEUES_PER_PORT);
	if (options->reset == ROCE_RESET_DRIVER && options->rx == ROCE_RX_APP)
		return rdmsg_fail(EINVAL, "The driver cannot reset a port that the application "
					  "reads: with rx=app, write reset=app.");
	return parse_addresses(&unopened);
}

static int
next_event(struct rdmsg_dev *base, struct rdmsg_dev_event *event)
{
	struct roce_dev *dev = roce_dev_of(base);
	int found = roce_link_next_event(dev, event);

	if (found == 0)
		found = roce_cm_next_event(dev, event);
	roce_wire_send_ctrl_alone(dev);
	return found;
}

static void
device_close(struct rdmsg_dev *base)
{
	struct roce_dev *dev = roce_dev_of(base);

	if (dev->link != NULL) {
		roce_transport_close(dev);
		roce_cm_close(dev);
		roce_link_close(dev);
	}
	if (base->event_fd >= 0)
		close(base->event_fd);
	free(container_of(dev, struct device, dev));
}

static int
open_layers(struct roce_dev *dev, struct rdmsg_dev_ops *ops, struct rdmsg_queue_ops *queues)
{
	int rc;

	dev->base.event_fd = epoll_create1(EPOLL_CLOEXEC);
	if (dev->base.event_fd < 0)
		return rdmsg_fail(errno, "Cannot create an epoll set (%s): raise `ulimit -n`.",
				  strerror(errno));
	rc = parse_addresses(dev);
	if (rc == 0)
		rc = roce_link_open(dev);
	if (rc == 0)
		rc = roce_transport_open(dev, ops, queues);
	return rc == 0 ? roce_cm_open(dev, ops) : rc;
}

int
roce_open(const void *options, const struct rdmsg_dev_env *env, struct rdmsg_dev **result)
{
	struct device *device = calloc(1, sizeof(*device));
	struct roce_dev *dev;
	int rc;

	if (device == NULL)
		return rdmsg_fail(ENOMEM, "There is no memory for a roce device: free some.");
	device->queues.lane_fd = roce_lane_fd;
	device->queues.lane_arm = roce_lane_arm;
	device->ops.next_event = next_event;
	device->ops.close = device_close;
	dev = &device->dev;
	dev->options = options;
	dev->base.ops = &device->ops;
	dev->base.queues = &device->queues;
	dev->base.env = *env;
	dev->base.counters = counters;
	dev->base.counter_count = RTE_DIM(counters);
	rc = open_layers(dev, &device->ops, &device->queues);
	if (rc < 0) {
		device_close(&dev->base);
		return rc;
	}
	*result = &dev->base;
	return 0;
}
