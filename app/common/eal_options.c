/* SPDX-License-Identifier: BSD-3-Clause */
/* Which topics the user's EAL options cover, so that defaults can fill in the rest. */
#include <stdlib.h>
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
	{"-R", APP_EAL_LCORES},
	{"--coremask", APP_EAL_LCORES},
	{"--lcores", APP_EAL_LCORES},
	{"--remap-lcore-ids", APP_EAL_LCORES},
	{"--service-corelist", APP_EAL_LCORES},
	{"--service-coremask", APP_EAL_LCORES},
	{"--main-lcore", APP_EAL_LCORES},
	{"-m", APP_EAL_MEMORY_SIZE},
	{"--memory-size", APP_EAL_MEMORY_SIZE},
	{"--numa-mem", APP_EAL_MEMORY_SIZE},
	{"--numa-limit", APP_EAL_MEMORY_SIZE},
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
	{"--no-shconf", APP_EAL_NO_SHCONF},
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

static unsigned int
topics_of(const char *word, const char *next)
{
	unsigned int topics = asks_for_secondary(word, next) ? APP_EAL_SECONDARY : 0;

	for (size_t row = 0; row < RTE_DIM(options); row++)
		if (is_option(word, options[row].name))
			topics |= options[row].topic;
	return strstr(word, "virtio_user") != NULL ? topics | APP_EAL_VIRTIO_USER : topics;
}

unsigned int
app_eal_topics(const struct app_args *args)
{
	unsigned int topics = 0;

	/* The last is followed by "--". */
	for (int i = 0; i < args->eal_count; i++)
		topics |= topics_of(args->eal_options[i], args->eal_options[i + 1]);
	return topics;
}

unsigned int
app_eal_count(const struct app_args *args, unsigned int topics)
{
	unsigned int count = 0;

	for (int i = 0; i < args->eal_count; i++)
		count += (topics_of(args->eal_options[i], args->eal_options[i + 1]) & topics) != 0;
	return count;
}

/* Reads "3", "3-5" or "(0,3-5)", and returns what follows. */
static const char *
read_set(const char *text, rte_cpuset_t *set)
{
	bool group = *text == '(';

	CPU_ZERO(set);
	for (text += group;; text++) {
		char *end;
		unsigned long first = strtoul(text, &end, 10), last = first;

		if (end == text)
			return text;
		if (*end == '-')
			last = strtoul(end + 1, &end, 10);
		for (unsigned long i = RTE_MIN(first, last);
		     i <= RTE_MAX(first, last) && i < CPU_SETSIZE; i++)
			CPU_SET(i, set);
		text = end + strspn(end, " ");
		if (!group || *text != ',')
			return text + (group && *text == ')');
	}
}

/* LCORES[@CPUS],... With no CPUs, a group's lcores share theirs, and any other has its own. */
static void
read_lcore_list(const char *text, rte_cpuset_t cpus[RTE_MAX_LCORE])
{
	do {
		rte_cpuset_t lcores, placed;
		bool shared = *text == '(';

		text = read_set(text, &lcores);
		placed = lcores;
		if (*text == '@') {
			text = read_set(text + 1, &placed);
			shared = true;
		}
		for (unsigned int i = 0; i < RTE_MAX_LCORE; i++) {
			if (CPU_ISSET(i, &lcores) && shared)
				cpus[i] = placed;
			else if (CPU_ISSET(i, &lcores))
				CPU_SET(i, &cpus[i]);
		}
	} while (*text++ == ',');
}

static void
read_lcore_mask(const char *text, rte_cpuset_t cpus[RTE_MAX_LCORE])
{
	size_t digits = strlen(text);

	for (unsigned int i = 0; i < RTE_MAX_LCORE && i / 4 < digits; i++) {
		const char digit[] = {text[digits - 1 - i / 4], '\0'};

		if (strtoul(digit, NULL, 16) >> i % 4 & 1)
			CPU_SET(i, &cpus[i]);
	}
}

static const char *
value_of(char *const *word)
{
	const char *joined = strchr(word[0], '=');

	if (word[0][1] != '-')
		return word[0][2] != '\0' ? word[0] + 2 : word[1];
	return joined != NULL ? joined + 1 : word[1];
}

unsigned int
app_eal_lcores(const struct app_args *args, rte_cpuset_t cpus[RTE_MAX_LCORE])
{
	unsigned int count = 0;

	memset(cpus, 0, RTE_MAX_LCORE * sizeof(*cpus));
	for (int i = 0; i < args->eal_count; i++) {
		char *const *word = &args->eal_options[i];

		if (is_option(*word, "-l") || is_option(*word, "--lcores"))
			read_lcore_list(value_of(word), cpus);
		else if (is_option(*word, "-c") || is_option(*word, "--coremask"))
			read_lcore_mask(value_of(word), cpus);
	}
	for (unsigned int i = 0; i < RTE_MAX_LCORE; i++)
		count += CPU_COUNT(&cpus[i]) > 0;
	return count;
}
