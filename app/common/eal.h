/* SPDX-License-Identifier: BSD-3-Clause */
/* EAL, started with the user's options, and for the rest with ones that need no privilege. */
#ifndef RDMSG_APP_EAL_H
#define RDMSG_APP_EAL_H

#include "common/cli.h"

/* Each applies only if the user's EAL options leave it open. */
struct app_eal_needs {
	unsigned int heap_mib; /* workers' pools aside; pages that are never touched cost nothing */
	unsigned int max_lcores; /* there is at most one for each allowed CPU */
	bool ports; /* of its own, besides any that --dev runs on */
};

int app_eal_start(const struct app_args *args, const struct app_eal_needs *needs);
void app_eal_stop(void);
/* Makes app_eal_stop() leave EAL's memory mapped, for the end of the process to release. */
void app_eal_keep_memory(void);

/* Whether all memory comes from EAL's heap, since the user sized it or it is hugepages. */
bool app_eal_owns_memory(void);
/* Whether the user placed the lcores. */
bool app_eal_owns_lcores(void);
/* What to do about a heap that is too small, as part of a sentence. */
const char *app_eal_memory_remedy(void);

#endif
