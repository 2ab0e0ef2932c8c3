/* SPDX-License-Identifier: BSD-3-Clause */
/* Keys of a peer with several NICs, each of which has its own rkey for an export. */
#ifndef RDMSG_RC_LOOKUP_H
#define RDMSG_RC_LOOKUP_H

#include "rc/rc.h"

void lookup_reset(struct rc_path *p);
/* Changes a key for what the peer's NIC calls it, or else asks the peer and returns false. */
bool lookup_key(struct rc_group *g, struct rc_path *p, struct rdmsg_mr *key);
/* Takes the struct wire_lookups of a control frame. */
void lookup_take(struct rc_group *g, struct rc_path *p, const void *bytes);
/* If an answer is due. */
void lookup_answer(struct rc_group *g, struct rc_path *p);

#endif
