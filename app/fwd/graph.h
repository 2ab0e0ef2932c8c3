/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Each worker's graph, which has these two paths for every port:
 *
 *     fwd_rx -> rdmsg_tx
 *     rdmsg_rx -> fwd_tx
 */
#ifndef RDMSG_FWD_GRAPH_H
#define RDMSG_FWD_GRAPH_H

#include "fwd/bridge.h"

/* Once in a process. Even after a failure, graphs_destroy() must follow. */
int graphs_create(struct bridge *bridge);

/* Frames that the nodes still hold are dropped and counted. */
void graphs_destroy(struct bridge *bridge);

#endif
