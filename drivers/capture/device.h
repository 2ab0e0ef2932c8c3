/* SPDX-License-Identifier: BSD-3-Clause */
/* The wrapper, which changes no call, and records what went through. */
#ifndef RDMSG_CAPTURE_DEVICE_H
#define RDMSG_CAPTURE_DEVICE_H

#include <string.h>

#include "dev/wrap.h"
#include "util/list.h"
#include "writer.h"

/* The two words of an endpoint that bring its QP's tag to the control thread. */
#define CAPTURE_ENDPOINT_TAG 4

struct capture_options {
	char path[RDMSG_OPTION_TEXT_SIZE];
	uint64_t snap;
	uint64_t limit;
	uint64_t buffer;
};

struct capture_dev {
	struct rdmsg_wrap wrap;
	int epoll_fd; /* of the inner device's descriptor and the writer's timer, or -1 */
	struct capture_options options;
	struct capture_writer *writer; /* siblings with the same file have the same */

	/* The control thread's. */
	struct list ids;
};

static inline struct capture_dev *
capture_dev_of(const struct rdmsg_dev *dev)
{
	return dev->wrappers[RDMSG_WRAPPER_CAPTURE];
}

static inline void
capture_tag_endpoint(struct rdmsg_endpoint *endpoint, uint64_t tag)
{
	memcpy(&endpoint->driver_data[CAPTURE_ENDPOINT_TAG], &tag, sizeof(tag));
}

/* A worker's ring, which is freed with `owner` once it is retired. NULL if there is no memory. */
struct capture_ring *capture_add_ring(struct capture_dev *dev, uint64_t tag, void *owner);
/* Adds a record, whose body is the pieces. A frame is cut to capture_snap. */
void capture_put(struct capture_dev *dev, struct capture_ring *ring, struct record record,
		 const struct rdmsg_sge *pieces, unsigned int count);

/* Each replaces the calls that it records. */
void capture_queue_ops(struct rdmsg_queue_ops *queues);
void capture_path_ops(struct path_ops *ops);
void capture_cm_ops(struct rdmsg_dev_ops *ops);

void capture_ids_free(struct capture_dev *dev);

#endif
