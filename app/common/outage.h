/* SPDX-License-Identifier: BSD-3-Clause */
/* Tells the user of interrupted and resumed connections, without flooding the terminal. */
#ifndef RDMSG_APP_OUTAGE_H
#define RDMSG_APP_OUTAGE_H

#include <rdmsg.h>

/* Counts an INTERRUPTED or RESUMED event and may print it. Ignores others. Any thread. */
void app_outage_note(const struct rdmsg_event *event);

/* Prints the process's totals, if anything was interrupted. */
void app_outage_summarise(void);

#endif
