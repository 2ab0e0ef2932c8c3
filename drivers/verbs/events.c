/* SPDX-License-Identifier: BSD-3-Clause */
/* The device's event descriptor, and its asynchronous events as plain values. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "gid.h"

int
verbs_watch(struct verbs_dev *dev, int fd)
{
	struct epoll_event readable = {.events = EPOLLIN};
	int flags = fcntl(fd, F_GETFL);

	if (flags < 0 || fcntl(fd, F_SETFL, flags | O_NONBLOCK) < 0 ||
	    epoll_ctl(dev->base.event_fd, EPOLL_CTL_ADD, fd, &readable) < 0)
		return verbs_fail(dev, verbs_errno(-1), "have its events watched");
	return 0;
}

/*
 * Some kernel drivers, Soft-RoCE among them, send no event when they are removed, and wait until
 * the device is closed. Its files in sysfs go at once, but cannot be waited for.
 */
int
verbs_watch_removal(struct verbs_dev *dev)
{
	const struct itimerspec each_second = {{.tv_sec = 1}, {.tv_sec = 1}};
	char path[IBV_SYSFS_PATH_MAX + sizeof("/ibdev")];

	snprintf(path, sizeof(path), "%s/ibdev", dev->context->device->dev_path);
	dev->sysfs_fd = open(path, O_RDONLY | O_CLOEXEC);
	if (dev->sysfs_fd < 0 && !cm_is_shortage(errno))
		return 0;
	if (dev->sysfs_fd >= 0)
		dev->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	if (dev->timer_fd < 0 || timerfd_settime(dev->timer_fd, 0, &each_second, NULL) < 0)
		return verbs_fail(dev, verbs_errno(-1), "get a timer");
	return verbs_watch(dev, dev->timer_fd);
}

static bool
copy_port_event(const struct verbs_dev *dev, const struct ibv_async_event *from,
		enum rdmsg_dev_event_type type, struct rdmsg_dev_event *event)
{
	event->type = type;
	return dev->options->port == RDMSG_OPTION_AUTO || from->element.port_num == dev->port;
}

/* Returns false for an event that is of no interest. Its object lives until it is acknowledged. */
static bool
copy_event(const struct verbs_dev *dev, const struct ibv_async_event *from,
	   struct rdmsg_dev_event *event)
{
	memset(event, 0, sizeof(*event));
	snprintf(event->detail, sizeof(event->detail), "The RDMA device %s reports: %s.",
		 dev->base.name, ibv_event_type_str(from->event_type));
	switch (from->event_type) {
	case IBV_EVENT_QP_ACCESS_ERR:
		event->error = EACCES;
		snprintf(event->detail, sizeof(event->detail), RDMSG_ACCESS_DENIED_DETAIL);
		/* fallthrough */
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
		event->type = RDMSG_DEV_QP_FATAL;
		event->tag = (uintptr_t)from->element.qp->qp_context;
		return event->error != 0 || !dev->quirks.blames_qp_for_reset;
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		/* Every close brings one, so it is no failure to describe. */
		event->detail[0] = '\0';
		event->type = RDMSG_DEV_LAST_WQE;
		event->tag = (uintptr_t)from->element.qp->qp_context;
		return true;
	case IBV_EVENT_CQ_ERR:
		event->type = RDMSG_DEV_LANE_FATAL;
		event->tag = (uintptr_t)from->element.cq->cq_context;
		return true;
	case IBV_EVENT_SRQ_ERR:
		event->type = RDMSG_DEV_LANE_FATAL;
		event->tag = (uintptr_t)from->element.srq->srq_context;
		return true;
	case IBV_EVENT_DEVICE_FATAL:
		event->type = RDMSG_DEV_DEVICE_FATAL;
		return true;
	case IBV_EVENT_PORT_ERR:
		event->tag = verbs_count_active_ports(dev, from->element.port_num);
		return copy_port_event(dev, from, RDMSG_DEV_PORT_DOWN, event);
	case IBV_EVENT_PORT_ACTIVE:
		return copy_port_event(dev, from, RDMSG_DEV_PORT_UP, event);
	case IBV_EVENT_GID_CHANGE:
	case IBV_EVENT_LID_CHANGE:
	case IBV_EVENT_PKEY_CHANGE:
		return copy_port_event(dev, from, RDMSG_DEV_ADDRESS_CHANGE, event);
	default:
		return false;
	}
}

void
verbs_describe_removal(const struct verbs_dev *dev, struct rdmsg_dev_event *event)
{
	*event = (struct rdmsg_dev_event){.type = RDMSG_DEV_DEVICE_FATAL, .error = ENODEV};
	snprintf(event->detail, sizeof(event->detail),
		 "The RDMA device %s has gone: %s once it is back.", dev->base.name,
		 dev->base.env.siblings != NULL ? "the engine will use it again"
						: "open the engine again");
}

static bool
next_async_event(struct verbs_dev *dev, struct rdmsg_dev_event *event)
{
	struct ibv_async_event raw;

	while (ibv_get_async_event(dev->context, &raw) == 0) {
		bool wanted = copy_event(dev, &raw, event);

		ibv_ack_async_event(&raw);
		if (wanted)
			return true;
	}
	if (errno == EAGAIN || errno == EINTR)
		return false;
	/* The descriptor of a removed device stays readable, so it is reported once and dropped. */
	dev->async_ended = true;
	epoll_ctl(dev->base.event_fd, EPOLL_CTL_DEL, dev->context->async_fd, NULL);
	verbs_describe_removal(dev, event);
	return true;
}

static bool
find_silent_removal(const struct verbs_dev *dev, struct rdmsg_dev_event *event)
{
	uint64_t ticks;

	if (dev->timer_fd < 0 || read(dev->timer_fd, &ticks, sizeof(ticks)) < 0 || dev->failed ||
	    pread(dev->sysfs_fd, &(char){0}, 1, 0) >= 0 || errno != ENODEV)
		return false;
	verbs_describe_removal(dev, event);
	return true;
}

int
verbs_next_event(struct rdmsg_dev *base, struct rdmsg_dev_event *event)
{
	struct verbs_dev *dev = verbs_dev_of(base);
	bool found;

	/* These come first, since a worker that destroys a QP waits for their acknowledgement. */
	found = (!dev->async_ended && next_async_event(dev, event)) ||
		find_silent_removal(dev, event) || dev->cm->next_event(dev, event) != 0;
	dev->failed |= found && event->type == RDMSG_DEV_DEVICE_FATAL;
	return found;
}
