/* SPDX-License-Identifier: BSD-3-Clause */
/* How the devices of one engine find each other's listeners, in order to share a port. */
#ifndef RDMSG_PATH_CM_SHARE_H
#define RDMSG_PATH_CM_SHARE_H

#include "path/device.h"
#include "util/list.h"

enum cm_port_space {
	CM_PORTS_TCP,
	CM_PORTS_RDMA,
};

/* One device's part in a listener. It starts as zeros. */
struct cm_share {
	struct list node;
	struct cm_share *next; /* a ring of all the parts; NULL unless it has joined */
	const struct rdmsg_dev *dev;
	enum cm_port_space space;
	char address[RDMSG_ADDRESS_SIZE];
};

/* A sibling's part in a listener on that address. NULL also if the device has one itself. */
struct cm_share *cm_share_find(const struct rdmsg_dev *dev, enum cm_port_space space,
			       const char *address);
/* Joins what was found, or with NULL offers a new listener. A lone device does neither. */
void cm_share_join(struct cm_share *share, struct cm_share *found, const struct rdmsg_dev *dev,
		   enum cm_port_space space, const struct sockaddr *bound);
/* Returns whether a sibling still listens. */
bool cm_share_leave(struct cm_share *share);

#endif
