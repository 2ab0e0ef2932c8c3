/* SPDX-License-Identifier: BSD-3-Clause */
/* The capture's options, and the opening and closing of its device. */
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "device.h"

#define SETUP_RING_SIZE (256 * 1024)
#define AT(field) offsetof(struct capture_options, field)

static const struct rdmsg_option option_rows[] = {
	{"capture", RDMSG_OPTION_TEXT, AT(path), "", 0, 0,
	 "The pcapng file to write, or `on` for rdmsg.pcapng, or `off`. If the file exists, a "
	 "number is added to the name."},
	{"capture_snap", RDMSG_OPTION_SIZE, AT(snap), "128KiB", 16, RECORD_MAX_BODY,
	 "Bytes to keep of each frame. The default keeps all, and 40 keeps every header."},
	{"capture_limit", RDMSG_OPTION_SIZE, AT(limit), "256MiB", 4096, UINT64_C(1) << 40,
	 "The size at which the file stops growing."},
	{"capture_buffer", RDMSG_OPTION_SIZE, AT(buffer), "8MiB", 4096, 1 << 30,
	 "Each worker's room for records that wait to be written. What does not fit is dropped "
	 "and counted."},
};

static int
mr_register(struct rdmsg_dev *base, void *addr, size_t length, unsigned int access,
	    struct rdmsg_mr **mr)
{
	struct rdmsg_dev *inner = capture_dev_of(base)->inner;

	return inner->ops->mr_register(inner, addr, length, access, mr);
}

static int
mr_deregister(struct rdmsg_dev *base, struct rdmsg_mr *mr)
{
	struct rdmsg_dev *inner = capture_dev_of(base)->inner;

	return inner->ops->mr_deregister(inner, mr);
}

static void
share_add(struct rdmsg_dev *base, const struct rdmsg_share *share)
{
	struct rdmsg_dev *inner = capture_dev_of(base)->inner;

	inner->ops->share_add(inner, share);
}

static void
share_remove(struct rdmsg_dev *base, const struct rdmsg_share *share)
{
	struct rdmsg_dev *inner = capture_dev_of(base)->inner;

	inner->ops->share_remove(inner, share);
}

static int
address_parse(const struct rdmsg_dev *base, const char *text, bool listening,
	      char canonical[RDMSG_ADDRESS_SIZE])
{
	const struct rdmsg_dev *inner = capture_dev_of(base)->inner;

	return inner->ops->address_parse(inner, text, listening, canonical);
}

static void
device_free(struct capture_dev *dev)
{
	if (dev->base.event_fd >= 0)
		close(dev->base.event_fd);
	if (dev->writer.timer_fd >= 0)
		close(dev->writer.timer_fd);
	free(dev);
}

static void
device_close(struct rdmsg_dev *base)
{
	struct capture_dev *dev = capture_dev_of(base);

	dev->inner->ops->close(dev->inner);
	capture_ids_free(dev);
	capture_writer_close(&dev->writer);
	device_free(dev);
}

static bool
watch(int epoll_fd, int fd)
{
	return epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN}) ==
	       0;
}

/* A device with no descriptor is asked for events all the time, and must stay so. */
static bool
open_descriptors(struct capture_dev *dev)
{
	dev->base.event_fd = -1;
	dev->writer.timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	if (dev->writer.timer_fd < 0)
		return false;
	if (dev->inner->event_fd < 0)
		return true;
	dev->base.event_fd = epoll_create1(EPOLL_CLOEXEC);
	return dev->base.event_fd >= 0 && watch(dev->base.event_fd, dev->inner->event_fd) &&
	       watch(dev->base.event_fd, dev->writer.timer_fd);
}

static int
device_start(struct capture_dev *dev)
{
	const char *path = dev->options.path;
	int rc;

	if (!open_descriptors(dev))
		return rdmsg_fail(errno, "The capture has no descriptor (%s): raise ulimit -n.",
				  strerror(errno));
	dev->setup_ring = capture_ring_create(SETUP_RING_SIZE, 0);
	if (dev->setup_ring == NULL)
		return capture_fail_memory();
	rc = capture_file_create(rdmsg_switch_parse(path) == 1 ? "rdmsg.pcapng" : path,
				 dev->options.limit, dev->base.name, &dev->writer.file);
	if (rc < 0)
		capture_ring_free(dev->setup_ring);
	else
		capture_writer_adopt(&dev->writer, dev->setup_ring);
	return rc;
}

static int
check_options(const void *values)
{
	const struct capture_options *options = values;

	if (options->path[0] == '\0')
		return rdmsg_fail(EINVAL, "The capture has no file: add capture=FILE.");
	return 0;
}

static int
device_wrap(const void *values, struct rdmsg_dev *inner, struct rdmsg_dev **result)
{
	const struct capture_options *options = values;
	struct capture_dev *dev;
	int rc;

	if (rdmsg_switch_parse(options->path) == 0) {
		*result = inner;
		return 0;
	}
	dev = malloc(sizeof(*dev));
	if (dev == NULL)
		return capture_fail_memory();
	*dev = (struct capture_dev){
		.base = *inner,
		.ops = {.mr_register = mr_register,
			.mr_deregister = mr_deregister,
			.address_parse = address_parse,
			.close = device_close},
		.inner = inner,
		.options = *options,
	};
	if (inner->ops->share_add != NULL) {
		dev->ops.share_add = share_add;
		dev->ops.share_remove = share_remove;
	}
	dev->base.ops = &dev->ops;
	dev->base.queues = &dev->queues;
	capture_lane_ops(&dev->queues, inner->queues);
	capture_cm_ops(&dev->ops);
	list_init(&dev->ids);
	rc = device_start(dev);
	if (rc < 0)
		device_free(dev);
	else
		*result = &dev->base;
	return rc;
}

static struct rdmsg_driver capture_driver = {
	.name = "capture",
	.summary = "Wraps the named driver when `capture` is given, and records its traffic for "
		   "Wireshark.",
	.options = {option_rows, RTE_DIM(option_rows), sizeof(struct capture_options),
		    check_options},
	.wrap = device_wrap,
};

RDMSG_DRIVER_REGISTER(capture_driver)
