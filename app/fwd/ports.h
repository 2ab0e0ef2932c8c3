/* SPDX-License-Identifier: BSD-3-Clause */
/* Which ports are bridged. */
#ifndef RDMSG_FWD_PORTS_H
#define RDMSG_FWD_PORTS_H

#include "fwd/bridge.h"

/* Sets port_count and each port's id, from --ports or --portmask. */
int ports_choose(struct bridge *bridge);

#endif
