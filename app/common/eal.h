/* SPDX-License-Identifier: BSD-3-Clause */
/* EAL, started with the user's options or with ones that need no privilege. */
#ifndef RDMSG_APP_EAL_H
#define RDMSG_APP_EAL_H

#include "common/cli.h"

/* Applies only if the user gave no EAL options. */
struct app_eal_needs {
	unsigned int heap_mib; /* pools aside; pages that are never touched cost nothing */
	unsigned int max_lcores; /* there is at most one for each allowed CPU */
};

int app_eal_start(const struct app_args *args, const struct app_eal_needs *needs);
void app_eal_stop(void);

/* Whether the user gave the options, and so decides on memory and on CPUs. */
bool app_eal_configured(void);

#endif
