/* SPDX-License-Identifier: BSD-3-Clause */
/* The wrapping device, which passes every call on unchanged and records what went through. */
#ifndef RDMSG_CAPTURE_DEVICE_H
#define RDMSG_CAPTURE_DEVICE_H

#include <errno.h>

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
	struct rdmsg_dev base;
	struct rdmsg_dev_ops ops;
	struct rdmsg_queue_ops queues;
	struct rdmsg_dev *inner;
	struct capture_options options;
	struct capture_writer writer;

	/* The control thread's. */
	struct capture_ring *setup_ring;
	struct list ids;
	uint32_t attempts;
};

static inline struct capture_dev *
capture_dev_of(const struct rdmsg_dev *dev)
{
	return (struct capture_dev *)(uintptr_t)dev;
}

static inline int
capture_fail_memory(void)
{
	return rdmsg_fail(ENOMEM, "There is no memory for the capture: lower capture_buffer.");
}

/* Each fills in its share of the calls. One that the inner device lacks stays NULL. */
void capture_lane_ops(struct rdmsg_queue_ops *queues, const struct rdmsg_queue_ops *inner);
void capture_cm_ops(struct rdmsg_dev_ops *ops);

void capture_ids_free(struct capture_dev *dev);

#endif
