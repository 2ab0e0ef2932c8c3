/* SPDX-License-Identifier: BSD-3-Clause */
/* The capture's options, its start and its end, and the way in for records. */
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "device.h"

#define AT(field) offsetof(struct capture_options, field)

static const struct rdmsg_option option_rows[] = {
	{"capture", RDMSG_OPTION_TEXT, AT(path), "", 0, 0,
	 "The pcapng file to write, or `on` for rdmsg.pcapng, or `off`. If the file exists, a "
	 "number is added to the name."},
	{"capture_snap", RDMSG_OPTION_SIZE, AT(snap), "128KiB", 16, RECORD_MAX_BODY,
	 "Bytes to keep of each frame. The default keeps all, and 40 keeps every header."},
	{"capture_limit", RDMSG_OPTION_SIZE, AT(limit), "256MiB", 4096, UINT64_C(1) << 40,
	 "The size at which the file stops growing."},
	{"capture_buffer", RDMSG_OPTION_SIZE, AT(buffer), "32MiB", 4096, 1 << 30,
	 "Each worker's room for records that wait to be written. What does not fit is dropped "
	 "and counted."},
};

struct capture_ring *
capture_add_ring(struct capture_dev *dev, uint64_t tag, void *owner)
{
	struct capture_ring *ring = capture_ring_create(dev->options.buffer, tag);

	if (ring != NULL) {
		ring->owner = owner;
		capture_writer_adopt(dev->writer, ring);
	}
	return ring;
}

void
capture_put(struct capture_dev *dev, struct capture_ring *ring, struct record record,
	    const struct rdmsg_sge *pieces, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++)
		record.length += pieces[i].length;
	record.kept = record.length;
	if (record.kind == RECORD_FRAME)
		record.kept = RTE_MIN(record.length, dev->options.snap);
	capture_ring_put(ring, &record, pieces);
	capture_writer_wake(dev->writer);
}

static void
device_free(struct capture_dev *dev)
{
	if (dev->epoll_fd >= 0)
		close(dev->epoll_fd);
	if (dev->writer != NULL)
		capture_writer_close(dev->writer);
	free(dev);
}

static void
device_close(struct rdmsg_dev *base)
{
	struct capture_dev *dev = capture_dev_of(base);

	dev->wrap.inner_ops->close(base);
	capture_ids_free(dev);
	device_free(dev);
}

static bool
watch(int epoll_fd, int fd)
{
	return epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN}) ==
	       0;
}

static const char *
path_of(const struct capture_dev *dev)
{
	return rdmsg_switch_parse(dev->options.path) == 1 ? "rdmsg.pcapng" : dev->options.path;
}

static int
find_writer(struct capture_dev *dev, const struct rdmsg_dev *base)
{
	struct rdmsg_dev *const *siblings = base->env.siblings;

	for (unsigned int i = 0; siblings != NULL && i < RDMSG_MAX_DEVICES; i++) {
		struct capture_dev *other =
			siblings[i] != NULL ? capture_dev_of(siblings[i]) : NULL;

		if (other != NULL && strcmp(path_of(other), path_of(dev)) == 0) {
			dev->writer = other->writer;
			dev->writer->users++;
			return 0;
		}
	}
	return capture_writer_open(path_of(dev), dev->options.limit,
				   siblings != NULL ? "devices" : base->name, &dev->writer);
}

/* A device with no descriptor is asked for events all the time, and must stay so. */
static int
device_start(struct capture_dev *dev, const struct rdmsg_dev *base)
{
	int inner_fd = rdmsg_dev_event_fd(base), rc;

	dev->epoll_fd = inner_fd >= 0 ? epoll_create1(EPOLL_CLOEXEC) : -1;
	if (inner_fd >= 0 && (dev->epoll_fd < 0 || !watch(dev->epoll_fd, inner_fd)))
		return capture_fail_descriptor(errno);
	rc = find_writer(dev, base);
	if (dev->writer != NULL && inner_fd >= 0 && !watch(dev->epoll_fd, dev->writer->timer_fd))
		return capture_fail_descriptor(errno);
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
device_wrap(const void *values, struct rdmsg_dev *base)
{
	const struct capture_options *options = values;
	struct capture_dev *dev;
	int rc;

	if (rdmsg_switch_parse(options->path) == 0)
		return 0;
	dev = calloc(1, sizeof(*dev));
	if (dev == NULL)
		return capture_fail_memory();
	dev->options = *options;
	list_init(&dev->ids);
	rc = device_start(dev, base);
	if (rc < 0) {
		device_free(dev);
		return rc;
	}
	rdmsg_wrap(&dev->wrap, base, RDMSG_WRAPPER_CAPTURE);
	dev->wrap.event_fd = dev->epoll_fd;
	dev->wrap.ops.close = device_close;
	capture_cm_ops(&dev->wrap.ops);
	capture_queue_ops(&dev->wrap.queues);
	capture_path_ops(&dev->wrap.transport);
	return 0;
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
