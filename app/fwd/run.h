/* SPDX-License-Identifier: BSD-3-Clause */
/* Walks the graphs until it is time to stop, and then delivers what they hold. */
#ifndef RDMSG_FWD_RUN_H
#define RDMSG_FWD_RUN_H

#include "fwd/bridge.h"

/* It stops on a signal, on bridge->stopping, or with a failure when a worker dies. */
int run_graphs(struct bridge *bridge);

#endif
