/* SPDX-License-Identifier: BSD-3-Clause */
/* The memory cgroup of this process, of version 1 or 2. */
#ifndef RDMSG_APP_CGROUP_H
#define RDMSG_APP_CGROUP_H

#include <stdbool.h>
#include <stdint.h>

struct app_cgroup {
	uint64_t limit; /* bytes, of the cgroup or the ancestor that has the least room */
	uint64_t room; /* file cache counts as room, since the kernel drops it */
	uint64_t oom_kills;
};

/* Returns false if no cgroup limits the memory. */
bool app_cgroup_read(struct app_cgroup *cgroup);

#endif
