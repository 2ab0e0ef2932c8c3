/* SPDX-License-Identifier: BSD-3-Clause */
/* Joins a message's fragments. A check returns NULL, or what was wrong. */
#ifndef RDMSG_RC_PARTIAL_H
#define RDMSG_RC_PARTIAL_H

#include "rc/rc.h"

/* Both leave the mbuf to the caller if the frame is wrong. */
const char *partial_begin(struct rc_group *g, struct rc_path *p, struct rte_mbuf *mbuf,
			  uint32_t size, uint32_t length, bool granted);
const char *partial_add(struct rc_group *g, struct rc_path *p, struct rte_mbuf *mbuf,
			uint32_t size);
void partial_drop(struct rc_path *p);

#endif
