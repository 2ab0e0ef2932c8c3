/* SPDX-License-Identifier: BSD-3-Clause */
/* Statistics and the final ledger, as text or JSON, on standard output. */
#ifndef RDMSG_FWD_REPORT_H
#define RDMSG_FWD_REPORT_H

#include <jansson.h>

#include "fwd/bridge.h"

/* Starts as zeroes. For one thread at a time, which can be any. */
struct report {
	json_t *previous; /* which rates count from */
};

int report_period(struct report *report, const struct bridge *bridge, double seconds);

/* Comes last, and frees the rest. What is still in flight is in doubt. */
int report_final(struct report *report, const struct bridge *bridge, double seconds);

#endif
