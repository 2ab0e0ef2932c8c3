/* SPDX-License-Identifier: BSD-3-Clause */
/* What the user's EAL options speak of, so that defaults can fill in the rest. */
#include <string.h>
#include <strings.h>

#include "common/eal_options.h"

static const struct {
	const char *name;
	enum app_eal_topic topic;
} options[] = {
	{"-c", APP_EAL_LCORES},
	{"-l", APP_EAL_LCORES},
	{"-s", APP_EAL_LCORES},
	{"-S", APP_EAL_LCORES},
	{"--lcores", APP_EAL_LCORES},
	{"--main-lcore", APP_EAL_LCORES},
	{"-m", APP_EAL_MEMORY_SIZE},
	{"--socket-mem", APP_EAL_MEMORY_SIZE},
	{"--socket-limit", APP_EAL_MEMORY_SIZE},
	{"--in-memory", APP_EAL_HUGEPAGES},
	{"--huge-dir", APP_EAL_HUGEPAGES},
	{"--huge-unlink", APP_EAL_HUGEPAGES},
	{"--huge-worker-stack", APP_EAL_HUGEPAGES},
	{"--legacy-mem", APP_EAL_HUGEPAGES},
	{"--match-allocations", APP_EAL_HUGEPAGES},
	{"--single-file-segments", APP_EAL_HUGEPAGES},
	{"--no-huge", APP_EAL_NO_HUGEPAGES},
	{"--iova-mode", APP_EAL_IOVA},
	{"--file-prefix", APP_EAL_RUNTIME_FILES},
	{"--proc-type", APP_EAL_RUNTIME_FILES},
	{"--telemetry", APP_EAL_RUNTIME_FILES},
	{"--no-telemetry", APP_EAL_NO_TELEMETRY},
	{"-a", APP_EAL_PCI},
	{"-b", APP_EAL_PCI},
	{"--allow", APP_EAL_PCI},
	{"--block", APP_EAL_PCI},
	{"--no-pci", APP_EAL_NO_PCI},
	{"--vdev", APP_EAL_VDEV},
};

/* As getopt reads it: a value may be joined on, and a long name may be cut short. */
static bool
is_option(const char *word, const char *name)
{
	size_t length = strcspn(word, "=");

	if (name[1] != '-')
		return strncmp(word, name, 2) == 0;
	return length > 2 && strncmp(word, name, length) == 0;
}

static bool
asks_for_secondary(const char *word, const char *next)
{
	const char *joined = strchr(word, '=');

	return is_option(word, "--proc-type") &&
	       strcasecmp(joined != NULL ? joined + 1 : next, "secondary") == 0;
}

unsigned int
app_eal_topics(const struct app_args *args)
{
	unsigned int topics = 0;

	for (int i = 0; i < args->eal_count; i++) {
		for (size_t row = 0; row < RTE_DIM(options); row++)
			if (is_option(args->eal_options[i], options[row].name))
				topics |= options[row].topic;
		/* The last is followed by "--". */
		if (asks_for_secondary(args->eal_options[i], args->eal_options[i + 1]))
			topics |= APP_EAL_SECONDARY;
	}
	return topics;
}
