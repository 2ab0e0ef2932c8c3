/* SPDX-License-Identifier: BSD-3-Clause */
/* What rdmsg-perf prints: results as a table or as JSON, and progress on a terminal. */
#ifndef RDMSG_PERF_REPORT_H
#define RDMSG_PERF_REPORT_H

#include "perf/run.h"

int report_result(const struct run *run);

/* One line on standard error that is rewritten each second, if that is a terminal. */
struct progress {
	uint64_t due_cycles;
	uint64_t shown_cycles;
	uint64_t shown_messages;
	unsigned int seconds;
};

void progress_start(struct progress *progress, bool wanted);
void progress_show(struct progress *progress, const struct trial *trial, uint64_t messages);
void progress_clear(const struct progress *progress);

#endif
