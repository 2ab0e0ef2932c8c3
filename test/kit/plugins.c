/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Linked in or preloaded, it shows EAL only the plug-ins that the command line names, and a few
 * that are always needed. Loading all of Debian's takes half of the CPU time of a short run.
 */
#include <dirent.h>
#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "plugins.h"

static char **words;
static const char *shown = "";

void
test_plugins_show(const char *drivers)
{
	shown = drivers;
}

static __attribute__((constructor)) void
remember_words(__attribute__((unused)) int argc, char **argv)
{
	words = argv;
}

static bool
is_hidden(const char *file)
{
	char driver[64];

	if (sscanf(file, "librte_%63[^.]", driver) != 1 || strstr(shown, driver) != NULL ||
	    strstr("bus_pci bus_vdev mempool_ring net_null", driver) != NULL)
		return false;
	for (char **word = words; *word != NULL; word++)
		if (strstr(*word, driver) != NULL)
			return false;
	return true;
}

__attribute__((visibility("default"))) struct dirent64 *
readdir64(DIR *dirp)
{
	struct dirent64 *(*next)(DIR *) = dlsym(RTLD_NEXT, "readdir64");
	struct dirent64 *entry;

	do
		entry = next(dirp);
	while (entry != NULL && is_hidden(entry->d_name));
	return entry;
}
