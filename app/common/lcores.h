/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs a busy loop on several lcores, each with a CPU to itself where there is one. */
#ifndef RDMSG_APP_LCORES_H
#define RDMSG_APP_LCORES_H

typedef void app_lcore_fn(unsigned int index, void *arg);

/* Calls it on `count` of EAL's lcores at once, with index 0 on the main one, and waits for all. */
void app_lcores_run(unsigned int count, app_lcore_fn *function, void *arg);

#endif
