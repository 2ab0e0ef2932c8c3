/* SPDX-License-Identifier: BSD-3-Clause */
/* What the user's EAL options speak of, so that defaults can fill in the rest. */
#ifndef RDMSG_APP_EAL_OPTIONS_H
#define RDMSG_APP_EAL_OPTIONS_H

#include "common/cli.h"

enum app_eal_topic {
	APP_EAL_LCORES = 1 << 0,
	APP_EAL_MEMORY_SIZE = 1 << 1,
	APP_EAL_HUGEPAGES = 1 << 2,
	APP_EAL_NO_HUGEPAGES = 1 << 3,
	APP_EAL_IOVA = 1 << 4,
	APP_EAL_RUNTIME_FILES = 1 << 5,
	APP_EAL_PCI = 1 << 6,
	APP_EAL_NO_PCI = 1 << 7,
	APP_EAL_VDEV = 1 << 8,
	APP_EAL_SECONDARY = 1 << 9,
	APP_EAL_NO_TELEMETRY = 1 << 10,
};

/* Returns a set of topics. It judges nothing: EAL does that. */
unsigned int app_eal_topics(const struct app_args *args);

#endif
