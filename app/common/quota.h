/* SPDX-License-Identifier: BSD-3-Clause */
/* What ulimit and cgroups leave this process, so that a limit is named and not run into. */
#ifndef RDMSG_APP_QUOTA_H
#define RDMSG_APP_QUOTA_H

#include <stdint.h>

#include <rte_os.h>

#define APP_MIB (UINT64_C(1) << 20)

struct app_room {
	uint64_t bytes; /* UINT64_MAX if there is no limit */
	char remedy[64]; /* part of a sentence: "raise ulimit -v from 200 MiB" */
};

enum app_memory_kind {
	APP_MEMORY_RESIDENT = 1 << 0, /* what a cgroup counts */
	APP_MEMORY_ADDRESSES = 1 << 1,
	APP_MEMORY_PRIVATE = 1 << 2,
	APP_MEMORY_FILE = 1 << 3, /* a memfd is a file too */
};

/* How much more memory of all these kinds can be taken, by the tightest limit. */
struct app_room app_quota_room(unsigned int kinds);

/* Fails unless so many more threads can run. */
int app_quota_check_threads(unsigned int count);

/* Fails unless the cpuset has one of an lcore's CPUs. */
int app_quota_check_cpus(unsigned int lcore, const rte_cpuset_t *cpus);

#endif
