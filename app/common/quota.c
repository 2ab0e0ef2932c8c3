/* SPDX-License-Identifier: BSD-3-Clause */
/* What ulimit and cgroups leave this process, so that a limit is named and not run into. */
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/cgroup.h"
#include "common/process.h"
#include "common/quota.h"
#include "util/option.h"

/* For all that is not planned: stacks, page tables, sockets and the first shm rings. */
#define RESERVE (8 * APP_MIB)

/* Fields of /proc/self/statm. */
enum {
	STATM_SIZE = 0,
	STATM_DATA = 5
};

static uint64_t
mapped_bytes(unsigned int field)
{
	FILE *file = fopen("/proc/self/statm", "re");
	char line[256] = "", *at = line;
	uint64_t pages = 0;

	if (file == NULL)
		return 0;
	if (fgets(line, sizeof(line), file) != NULL)
		for (unsigned int i = 0; i <= field; i++)
			pages = strtoull(at, &at, 10);
	fclose(file);
	return pages * getpagesize();
}

static void
tighten(struct app_room *room, const char *name, uint64_t limit, uint64_t used)
{
	uint64_t bytes = limit - RTE_MIN(limit, used);
	bool in_mib = limit % APP_MIB == 0;

	if (bytes >= room->bytes)
		return;
	room->bytes = bytes;
	snprintf(room->remedy, sizeof(room->remedy), "raise %s from %" PRIu64 " %s", name,
		 limit >> (in_mib ? 20 : 10), in_mib ? "MiB" : "KiB");
}

struct app_room
app_quota_room(unsigned int kinds)
{
	struct app_room room = {.bytes = UINT64_MAX};
	struct app_cgroup cgroup;
	uint64_t limit;

	if ((kinds & APP_MEMORY_RESIDENT) && app_cgroup_read(&cgroup))
		tighten(&room, "the cgroup's memory limit", cgroup.limit,
			cgroup.limit - cgroup.room + RESERVE);
	if ((kinds & APP_MEMORY_ADDRESSES) && (limit = app_ulimit(RLIMIT_AS)) != RLIM_INFINITY)
		tighten(&room, "ulimit -v", limit, mapped_bytes(STATM_SIZE) + RESERVE);
	if ((kinds & APP_MEMORY_PRIVATE) && (limit = app_ulimit(RLIMIT_DATA)) != RLIM_INFINITY)
		tighten(&room, "ulimit -d", limit, mapped_bytes(STATM_DATA) + RESERVE);
	if ((kinds & APP_MEMORY_FILE) && (limit = app_ulimit(RLIMIT_FSIZE)) != RLIM_INFINITY)
		tighten(&room, "ulimit -f", limit, 0);
	return room;
}

/* Starts the next thread and waits for it, so that all run at once. */
static void *
start_threads(void *arg)
{
	unsigned int *lacking = arg;
	pthread_t thread;

	if (*lacking == 0)
		return NULL;
	(*lacking)--;
	if (pthread_create(&thread, NULL, start_threads, lacking) == 0)
		pthread_join(thread, NULL);
	else
		(*lacking)++;
	return NULL;
}

/* Tried for real, since EAL aborts when it cannot start one. */
int
app_quota_check_threads(unsigned int count)
{
	struct app_room room;
	unsigned int lacking = count;

	start_threads(&lacking);
	if (lacking == 0)
		return 0;
	room = app_quota_room(APP_MEMORY_ADDRESSES | APP_MEMORY_PRIVATE);
	return rdmsg_fail(EAGAIN, "Only %u of %u threads can be started: %s.", count - lacking,
			  count,
			  room.bytes / count < app_ulimit(RLIMIT_STACK)
				  ? room.remedy
				  : "raise ulimit -u, or the cgroup's pids.max");
}

static void
format_cpus(const cpu_set_t *cpus, char *list, size_t size)
{
	list[0] = '\0';
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		int first = cpu;
		char range[32];

		if (!CPU_ISSET(cpu, cpus))
			continue;
		while (cpu + 1 < CPU_SETSIZE && CPU_ISSET(cpu + 1, cpus))
			cpu++;
		snprintf(range, sizeof(range), cpu > first ? "%d-%d" : "%d", first, cpu);
		rdmsg_list_append(list, size, range);
	}
}

/* The affinity may be narrower, as after taskset, and EAL is free to leave that. */
static bool
read_cpuset(cpu_set_t *allowed)
{
	cpu_set_t before;

	memset(allowed, 0xff, sizeof(*allowed));
	if (sched_getaffinity(0, sizeof(before), &before) < 0 ||
	    sched_setaffinity(0, sizeof(*allowed), allowed) < 0)
		return false;
	sched_getaffinity(0, sizeof(*allowed), allowed);
	return sched_setaffinity(0, sizeof(before), &before) == 0;
}

int
app_quota_check_cpus(unsigned int lcore, const rte_cpuset_t *cpus)
{
	char asked[96], have[96];
	cpu_set_t allowed, both;

	if (!read_cpuset(&allowed))
		return 0;
	CPU_AND(&both, &allowed, cpus);
	if (CPU_COUNT(&both) > 0)
		return 0;
	format_cpus(cpus, asked, sizeof(asked));
	format_cpus(&allowed, have, sizeof(have));
	return app_fail_usage("Lcore %u is placed on CPU %s, outside this process's cpuset (%s): "
			      "choose among those CPUs, or leave the lcores to the app.",
			      lcore, asked, have);
}
