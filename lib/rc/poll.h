/* SPDX-License-Identifier: BSD-3-Clause */
/* What drives a group: its CQs, its device's events, its paths' timers, and its sleep. */
#ifndef RDMSG_RC_POLL_H
#define RDMSG_RC_POLL_H

#include "rc/rc.h"

bool rc_poll(struct path_group *group);
void rc_event(struct path_group *group, enum rdmsg_dev_event_type type, uint64_t tag, int error);
bool rc_visit(struct path *path, uint64_t period_ns);
uint64_t rc_arm(struct path_group *group);

#endif
