/* SPDX-License-Identifier: BSD-3-Clause */
/* Lets a layer above show in a worker's telemetry what it has dropped. */
#ifndef RDMSG_MSG_DROPS_H
#define RDMSG_MSG_DROPS_H

#include <rdmsg.h>

/* As rdmsg_pkt_show_drops(). */
int worker_show_drops(struct rdmsg_worker *w, const char *reason, const uint64_t *counter);

#endif
