/* SPDX-License-Identifier: BSD-3-Clause */
/* A path from IDLE to UP. */
#ifndef RDMSG_RC_SETUP_H
#define RDMSG_RC_SETUP_H

#include "rc/rc.h"

struct path *rc_attach(struct path_group *group, uint32_t index);
int rc_open(struct path *path);
int rc_join(struct path *path);
void rc_start(struct path *path);

#endif
