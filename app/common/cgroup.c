/* SPDX-License-Identifier: BSD-3-Clause */
/* The memory cgroup of this process, of version 1 or 2. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <rte_common.h>

#include "common/cgroup.h"

/* Version 1 writes "no limit" as a number near 2^63. */
#define UNLIMITED (UINT64_C(1) << 62)

static const struct version {
	const char *line; /* in /proc/self/cgroup, what comes before the path */
	const char *mount;
	const char *limit, *usage, *events;
	const char *cache[2]; /* keys of memory.stat */
} versions[] = {
	{":memory:",
	 "/sys/fs/cgroup/memory",
	 "memory.limit_in_bytes",
	 "memory.usage_in_bytes",
	 "memory.oom_control",
	 {"total_active_file ", "total_inactive_file "}},
	{"0::",
	 "/sys/fs/cgroup",
	 "memory.max",
	 "memory.current",
	 "memory.events",
	 {"active_file ", "inactive_file "}},
};

/* Returns the number on the line that starts with the key. */
static uint64_t
read_number(const char *folder, const char *name, const char *key, uint64_t fallback)
{
	char path[PATH_MAX + NAME_MAX], line[128], *end;
	uint64_t value = fallback;
	FILE *file;

	snprintf(path, sizeof(path), "%s/%s", folder, name);
	file = fopen(path, "re");
	if (file == NULL)
		return fallback;
	while (fgets(line, sizeof(line), file) != NULL) {
		if (strncmp(line, key, strlen(key)) == 0) {
			value = strtoull(line + strlen(key), &end, 10);
			value = end > line + strlen(key) ? value : fallback;
			break;
		}
	}
	fclose(file);
	return value;
}

static bool
find_folder(const struct version *version, char folder[PATH_MAX])
{
	FILE *file = fopen("/proc/self/cgroup", "re");
	char line[PATH_MAX / 2], *path = NULL;

	if (file == NULL)
		return false;
	while (path == NULL && fgets(line, sizeof(line), file) != NULL)
		path = strstr(line, version->line);
	fclose(file);
	if (path == NULL)
		return false;
	path += strlen(version->line);
	path[strcspn(path, "\n")] = '\0';
	/* A container may have only its own part of the tree mounted. */
	for (;; path = strchrnul(path + 1, '/')) {
		snprintf(folder, PATH_MAX, "%s%s", version->mount, path);
		if (access(folder, F_OK) == 0 || path[0] == '\0')
			return true;
	}
}

static void
read_level(const struct version *version, const char *folder, struct app_cgroup *cgroup)
{
	uint64_t limit = read_number(folder, version->limit, "", UNLIMITED), used, room;

	if (limit >= UNLIMITED)
		return;
	used = read_number(folder, version->usage, "", 0);
	for (size_t i = 0; i < RTE_DIM(version->cache); i++) {
		uint64_t cache = read_number(folder, "memory.stat", version->cache[i], 0);

		used -= RTE_MIN(used, cache);
	}
	room = limit - RTE_MIN(limit, used);
	if (room < cgroup->room) {
		cgroup->limit = limit;
		cgroup->room = room;
	}
}

bool
app_cgroup_read(struct app_cgroup *cgroup)
{
	char folder[PATH_MAX];

	*cgroup = (struct app_cgroup){.room = UINT64_MAX};
	for (size_t i = 0; i < RTE_DIM(versions); i++) {
		const struct version *version = &versions[i];

		if (!find_folder(version, folder))
			continue;
		cgroup->oom_kills += read_number(folder, version->events, "oom_kill ", 0);
		for (; strlen(folder) >= strlen(version->mount); *strrchr(folder, '/') = '\0')
			read_level(version, folder, cgroup);
	}
	return cgroup->room != UINT64_MAX;
}
