/* SPDX-License-Identifier: BSD-3-Clause */
/* Receive completions. */
#ifndef RDMSG_RC_RX_FRAME_H
#define RDMSG_RC_RX_FRAME_H

#include "rc/rc.h"

void rx_complete(struct rc_group *g, const struct rdmsg_wc *wcs, unsigned int n);

#endif
