/* SPDX-License-Identifier: BSD-3-Clause */
/* A path from any state back to IDLE. */
#ifndef RDMSG_RC_DRAIN_H
#define RDMSG_RC_DRAIN_H

#include "rc/rc.h"

void drain_reset(struct rc_path *p);
void rc_stop(struct path *path, bool farewell);
void rc_close(struct path *path);
void rc_close_now(struct path *path);
/* After a completion of a path that is not UP. */
void drain_check(struct rc_group *g, struct rc_path *p);
void drain_note_last_wqe(struct rc_path *p);
void drain_visit(struct rc_group *g, struct rc_path *p);
void drain_pass_epochs(struct rc_group *g);

#endif
