/* SPDX-License-Identifier: BSD-3-Clause */
/* Puts a wrapper's tables in place of a device's. */
#include "dev/wrap.h"

void
rdmsg_wrap(struct rdmsg_wrap *wrap, struct rdmsg_dev *dev, enum rdmsg_wrapper wrapper)
{
	*wrap = (struct rdmsg_wrap){
		.inner_ops = dev->ops,
		.inner_queues = dev->queues,
		.inner_transport = dev->transport,
		.ops = *dev->ops,
		.event_fd = rdmsg_dev_event_fd(dev),
	};
	dev->wrappers[wrapper] = wrap;
	dev->ops = &wrap->ops;
	if (dev->queues == NULL) {
		wrap->transport = *dev->transport;
		dev->transport = &wrap->transport;
		return;
	}
	wrap->queues = *dev->queues;
	/* A short cut would take sends past the wrapper's post_send(). */
	wrap->queues.post_small = NULL;
	wrap->queues.post_burst = NULL;
	dev->queues = &wrap->queues;
}

int
rdmsg_wrap_destroy_group(const struct rdmsg_wrap *wrap, struct path_group *group)
{
	group->ops = wrap->inner_transport;
	return group->ops->destroy(group);
}

int
rdmsg_dev_event_fd(const struct rdmsg_dev *dev)
{
	for (unsigned int i = RDMSG_WRAPPERS; i-- > 0;)
		if (dev->wrappers[i] != NULL)
			return ((const struct rdmsg_wrap *)dev->wrappers[i])->event_fd;
	return dev->event_fd;
}
