/* SPDX-License-Identifier: BSD-3-Clause */
/* What a worker sleeps on. It has none of this until the application asks for its descriptor. */
#ifndef RDMSG_MSG_SLEEP_H
#define RDMSG_MSG_SLEEP_H

#include <stdint.h>

struct sleeper {
	int epoll_fd; /* a set of the next three */
	int timer_fd;
	int notice_fd; /* an eventfd that the control thread raises */
	int lane_fd; /* the lane's own; -1 if it is not in the set */
	uint64_t nap_ns; /* on a device that cannot wake it */
	uint64_t completions; /* as of the last nap */
};

/* Takes NULL. The control thread must be done with the worker. */
void sleeper_free(struct sleeper *sleeper);

#endif
