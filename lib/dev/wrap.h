/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How one driver wraps another. It makes no objects of its own: it gives the device copies of its
 * tables, and replaces the calls that it intercepts. Every other call goes straight to the inner
 * driver. A wrapper keeps a pointer to its state in each object's `wrappers` array.
 *
 * A device with queues is wrapped at those, below lib/rc. Any other is wrapped at its transport.
 */
#ifndef RDMSG_DEV_WRAP_H
#define RDMSG_DEV_WRAP_H

#include "dev/dev.h"
#include "path/path.h"

/* A wrapper embeds this at the start of its state. Tables that the device lacks stay unused. */
struct rdmsg_wrap {
	const struct rdmsg_dev_ops *inner_ops;
	const struct rdmsg_queue_ops *inner_queues;
	const struct path_ops *inner_transport;

	/* The wrapper's to change. */
	struct rdmsg_dev_ops ops;
	struct rdmsg_queue_ops queues;
	struct path_ops transport;
	int event_fd;
};

/* It cannot be undone, so whatever can fail comes first. */
void rdmsg_wrap(struct rdmsg_wrap *wrap, struct rdmsg_dev *dev, enum rdmsg_wrapper wrapper);

/* For a wrapper's destroy(). The group's free() may come after the wrapper's tables have gone. */
int rdmsg_wrap_destroy_group(const struct rdmsg_wrap *wrap, struct path_group *group);

#endif
