/* SPDX-License-Identifier: BSD-3-Clause */
/* Finds out why a path has failed. */
#ifndef RDMSG_RC_FAULT_H
#define RDMSG_RC_FAULT_H

#include "rc/rc.h"

void fault_reset(struct rc_path *p);
/* To FAILED, at once. */
void fault_now(struct rc_path *p, enum rdmsg_reason reason, uint32_t code);
/* To FAILING, until the frames and completions that are on their way are in. */
void fault_linger(struct rc_path *p, enum rdmsg_reason reason, uint32_t code);
/* The peer says that the key of the next transfer is dead. */
void fault_denied(struct rc_path *p);
void fault_protocol(struct rc_path *p, const char *what);
/* `of_transfer`: a read or a write was outstanding. */
void fault_completion(struct rc_path *p, const struct rdmsg_wc *wc, bool of_transfer);
/* A QP_FATAL event, or a last-WQE event that nothing called for. */
void fault_event(struct rc_path *p, int error);
/* A completion that names no posted work. */
void fault_stray_completion(struct rc_group *g, const struct rdmsg_wc *wc);
void fault_group(struct rc_group *g, enum rdmsg_reason reason);
/* While FAILING. */
void fault_visit(struct rc_path *p);

#endif
