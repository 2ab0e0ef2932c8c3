/* SPDX-License-Identifier: BSD-3-Clause */
/* Puts the wrapper around a device, and takes it off. */
#include "secure/device.h"
#include "secure/group.h"
#include "secure/secure.h"

static void
device_close(struct rdmsg_dev *dev)
{
	struct secure_dev *own = secure_dev_of(dev);

	if (dev->keys == own->exports.keys)
		dev->keys = NULL;
	greetings_expire(&own->greetings, RDMSG_NEVER);
	own->wrap.inner_ops->close(dev);
	rdmsg_keys_free(own->exports.keys);
	free(own);
}

static void
encrypt_queues(struct secure_dev *own, struct rdmsg_dev *dev)
{
	secure_set_memory_ops(&own->wrap.ops);
	dev->transport = &secure_transport;
	/* lib/rc then copies all that it sends, so records need no mbufs of their own. */
	dev->caps.max_sge = 1;
	/* To the engine, that says that an export can have any name. */
	if (dev->keys == NULL)
		dev->keys = own->exports.keys;
}

int
secure_wrap(struct rdmsg_dev *dev)
{
	/* A socket is encrypted by its own driver, and shared memory crosses no network. */
	bool encrypts = dev->env.encrypts && dev->queues != NULL;
	struct secure_dev *own;

	if (dev->speaks_tls && !encrypts)
		return 0;
	own = calloc(1, sizeof(*own));
	if (own != NULL && encrypts)
		own->exports.keys = rdmsg_keys_create(&dev->env);
	if (own == NULL || (encrypts && own->exports.keys == NULL)) {
		free(own);
		return cm_fail_tls_memory();
	}
	own->wrap = (struct rdmsg_wrap){dev->ops, .ops = *dev->ops,
					.event_fd = rdmsg_dev_event_fd(dev)};
	own->wrap.ops.close = device_close;
	own->dev = dev;
	own->encrypts = encrypts;
	greetings_init(&own->greetings);
	list_init(&own->backing_off);
	if (!dev->speaks_tls)
		secure_set_cm_ops(&own->wrap.ops);
	if (encrypts)
		encrypt_queues(own, dev);
	dev->wrappers[RDMSG_WRAPPER_SECURE] = own;
	dev->ops = &own->wrap.ops;
	return 0;
}

bool
secure_has_timer(const struct rdmsg_dev *dev)
{
	return secure_dev_of(dev) != NULL && !list_is_empty(&secure_dev_of(dev)->backing_off);
}
