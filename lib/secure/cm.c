/* SPDX-License-Identifier: BSD-3-Clause */
/* The connection manager as the engine sees it: only proven peers' requests and answers. */
#include "secure/device.h"

#define MAX_STEPS 32 /* in one call; the device stays readable if there is more */

/* Only the addresses behind a first welcome can be too long, and a reader skips one that is cut. */
static int
seal(const struct rdmsg_cm_id *id, const void *data, size_t length,
     uint8_t record[RDMSG_CM_REPLY_DATA])
{
	const struct iovec piece = {(void *)(uintptr_t)data,
				    RTE_MIN(length, (size_t)RDMSG_CM_REPLY_DATA - TLS_OVERHEAD)};
	struct tls_io io = {.out = record, .room = RDMSG_CM_REPLY_DATA};

	return tls_write(secure_id_of(id)->tls, &io, &piece, 1) ? (int)(io.out - record)
								: cm_fail_tls_memory();
}

_Static_assert(WIRE_HANDSHAKE_MAX + TLS_OVERHEAD <= RDMSG_CM_REPLY_DATA, "a welcome must fit");

static int
cm_accept(struct rdmsg_cm_id *id, const struct rdmsg_endpoint *endpoint, const void *data,
	  size_t length)
{
	uint8_t record[RDMSG_CM_REPLY_DATA];
	int size = seal(id, data, length, record);

	if (size < 0)
		return size;
	greeting_end(secure_id_of(id), NULL, 0);
	secure_end_setup(secure_id_of(id));
	return inner_ops(id)->cm_accept(id, endpoint, record, size);
}

static int
cm_reject(struct rdmsg_cm_id *id, const void *data, size_t length)
{
	uint8_t record[RDMSG_CM_REPLY_DATA];
	int size = seal(id, data, length, record);

	if (size < 0)
		return size;
	greeting_end(secure_id_of(id), record, size);
	return inner_ops(id)->cm_reject(id, record, size);
}

static void
cm_release(struct rdmsg_cm_id *id)
{
	struct secure_id *own = secure_id_of(id);

	if (own != NULL) {
		dial_end(own);
		tls_release(own->tls);
		free(own);
	}
	inner_ops(id)->cm_release(id);
}

static bool
is_for_engine(struct secure_dev *dev, struct rdmsg_dev_event *event)
{
	struct secure_id *own;

	if (event->type == RDMSG_DEV_REQUEST)
		return greet(dev, event);
	own = event->type <= RDMSG_DEV_DISCONNECTED && event->id != NULL ? secure_id_of(event->id)
									 : NULL;
	return own == NULL || !own->is_dialler || dial_on_event(own, event);
}

static int
next_event(struct rdmsg_dev *base, struct rdmsg_dev_event *event)
{
	struct secure_dev *dev = secure_dev_of(base);

	greetings_expire(&dev->greetings, secure_now_ns(dev));
	if (dial_wake(dev, event))
		return 1;
	for (unsigned int step = 0; step < MAX_STEPS; step++) {
		memset(event, 0, sizeof(*event));
		if (dev->wrap.inner_ops->next_event(base, event) <= 0)
			break;
		if (is_for_engine(dev, event))
			return 1;
	}
	return 0;
}

void
secure_set_cm_ops(struct rdmsg_dev_ops *ops)
{
	ops->cm_resolve = dial_resolve;
	ops->cm_connect = dial_connect;
	ops->cm_accept = cm_accept;
	ops->cm_reject = cm_reject;
	ops->cm_release = cm_release;
	ops->next_event = next_event;
}
