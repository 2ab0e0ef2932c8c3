/* SPDX-License-Identifier: BSD-3-Clause */
/* Gives a device what it lacks for an engine with a key: TLS in its set-up, and on its QPs. */
#ifndef RDMSG_SECURE_SECURE_H
#define RDMSG_SECURE_SECURE_H

#include "path/path.h"

/* It changes the device in place, outside any other wrapper, or not at all if it fails. */
int secure_wrap(struct rdmsg_dev *dev);

/* Whether the device, wrapped or not, needs next_event() soon though it may not be readable. */
bool secure_has_timer(const struct rdmsg_dev *dev);

/* What a group takes to encrypt, beside that of its QPs. */
struct path_footprint secure_footprint(const struct limits *limits);

#endif
