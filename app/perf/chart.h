/* SPDX-License-Identifier: BSD-3-Clause */
/* What --chart draws. */
#ifndef RDMSG_PERF_CHART_H
#define RDMSG_PERF_CHART_H

#include "perf/run.h"

/* For each test, the sweep if it ran at several sizes, and otherwise the latency distribution. */
void chart_results(const struct session *session);

#endif
