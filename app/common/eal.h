/* SPDX-License-Identifier: BSD-3-Clause */
/* EAL, started with the user's options, and for the rest with ones that need no privilege. */
#ifndef RDMSG_APP_EAL_H
#define RDMSG_APP_EAL_H

#include "common/cli.h"

/* Each applies only if the user's EAL options leave it open. */
struct app_eal_needs {
	uint64_t heap_mib; /* pages that are never touched cost a hundredth of their size */
	unsigned int max_lcores; /* there is at most one for each allowed CPU */
	bool ports; /* of its own, besides any that --dev runs on; heap_mib covers all its pools */
	bool says_paths; /* so the library need not log them */
};

int app_eal_start(const struct app_args *args, const struct app_eal_needs *needs);
void app_eal_stop(void);
/* Makes app_eal_stop() leave EAL's memory mapped, for the end of the process to release. */
void app_eal_keep_memory(void);

/* Whether all memory comes from EAL's heap, since the user sized it or it is hugepages. */
bool app_eal_owns_memory(void);
/* If it does not: whether a port calls for pools, of so many bytes in all, to be in the heap. */
bool app_eal_holds_pools(uint64_t bytes);
/* Whether a cgroup has room for so much more of the heap to be used. */
bool app_eal_heap_may_grow(uint64_t bytes);
uint64_t app_eal_heap_in_use(void);
/* The most that an app takes without EAL options, so that a peer cannot exhaust the host. */
uint64_t app_memory_allowance(void);
/* Whether the user placed the lcores. */
bool app_eal_owns_lcores(void);
/* What to do about a heap that is too small, as part of a sentence. */
const char *app_eal_memory_remedy(void);

#endif
