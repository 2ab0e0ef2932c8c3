/* SPDX-License-Identifier: BSD-3-Clause */
/* The engine's log type, and a limit on what peers and devices can make it say. */
#ifndef RDMSG_PATH_LOG_H
#define RDMSG_PATH_LOG_H

#include <stdbool.h>

#include "util/error.h"
#include "util/option.h"

#define LOG_LINES_PER_SECOND 10

extern int msg_logtype;

#define MSG_LOG(level, ...) RDMSG_LOG(msg_logtype, level, __VA_ARGS__)

struct log_limit {
	uint64_t until_ns;
	unsigned int lines;
};

static inline bool
log_limit_allows(struct log_limit *limit, uint64_t now_ns)
{
	if (now_ns >= limit->until_ns)
		*limit = (struct log_limit){.until_ns = now_ns + RDMSG_SECOND};
	if (limit->lines == LOG_LINES_PER_SECOND)
		return false;
	limit->lines++;
	return true;
}

#endif
