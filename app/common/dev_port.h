/* SPDX-License-Identifier: BSD-3-Clause */
/* The port that --dev names, if its driver runs on one. It outlasts all of the app's engines. */
#ifndef RDMSG_APP_DEV_PORT_H
#define RDMSG_APP_DEV_PORT_H

#include "common/cli.h"

int app_dev_port_find(const struct app_args *args, uint16_t *id);

/*
 * Starts it for at least `workers`, and for `hoped` if it has RSS, unless --dev gives the number of
 * queues. An app that dials also waits for the link. app_dev_port_close() follows in any case.
 */
int app_dev_port_open(const struct app_args *args, unsigned int workers, unsigned int hoped);
/* The same for one worker that sleeps: the port gets Rx interrupts, if it has them. */
int app_dev_port_open_for_sleeper(const struct app_args *args);

/* Fails if it was started with too few queues for so many workers. */
int app_dev_port_check(unsigned int workers);

void app_dev_port_close(void);

#endif
