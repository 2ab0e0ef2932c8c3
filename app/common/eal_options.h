/* SPDX-License-Identifier: BSD-3-Clause */
/* Which topics the user's EAL options cover, so that defaults can fill in the rest. */
#ifndef RDMSG_APP_EAL_OPTIONS_H
#define RDMSG_APP_EAL_OPTIONS_H

#include <rte_os.h>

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
	APP_EAL_VIRTIO_USER = 1 << 11,
	APP_EAL_NO_SHCONF = 1 << 12,
};

/* Returns a set of topics. It checks nothing: EAL does that. */
unsigned int app_eal_topics(const struct app_args *args);

/* How many of the options cover any of these topics. */
unsigned int app_eal_count(const struct app_args *args, unsigned int topics);

/* Gives the CPUs of each lcore that -l, -c or --lcores names, and returns how many there are. */
unsigned int app_eal_lcores(const struct app_args *args, rte_cpuset_t cpus[RTE_MAX_LCORE]);

#endif
