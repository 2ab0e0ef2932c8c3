/* SPDX-License-Identifier: BSD-3-Clause */
/* What the forwarder loses: shown in telemetry, said when it begins, and checked at the end. */
#ifndef RDMSG_FWD_LOSSES_H
#define RDMSG_FWD_LOSSES_H

#include "fwd/bridge.h"

/* Has rdmsg-top show the ports' drops beside the links'. */
int losses_publish(struct bridge *bridge);

/* From time to time, on one thread: reads the ports' counts, and says each new kind of loss. */
void losses_watch(struct bridge *bridge);

/*
 * After the run. Fails if an input capture was not wholly delivered, or if frames were lost to
 * anything but a port's MTU, congestion or an outage.
 */
int losses_check(struct bridge *bridge);

#endif
