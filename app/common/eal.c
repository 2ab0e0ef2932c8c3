/* SPDX-License-Identifier: BSD-3-Clause */
/* Starts EAL, and explains it when that fails. */
#include <errno.h>
#include <getopt.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <rte_eal.h>
#include <rte_errno.h>

#include "common/eal.h"
#include "common/eal_folder.h"
#include "common/eal_options.h"
#include "common/process.h"

#define MAX_EAL_OPTIONS 256
/* Room for every CPU's number and a comma. */
#define LCORES_OPTION_SIZE (32 + 5 * CPU_SETSIZE)

#define MAX_DEFAULTS 16
/* For the frames of a port and of the driver on it. */
#define PORT_HEAP_MIB 1024

struct command {
	const char *words[MAX_DEFAULTS + MAX_EAL_OPTIONS + 1];
	int count;
	bool probes_pci;
	bool unshared; /* no secondary process can attach */
	char lcores[LCORES_OPTION_SIZE];
	char memory[16];
};

static bool owns_memory, owns_lcores, keeps_memory;

static int
fail_secondary(void)
{
	return rdmsg_fail(ENOTSUP,
			  "A secondary process cannot run an engine: drop --proc-type, and "
			  "give each process its own --file-prefix.");
}

static int
explain_failure(const struct app_args *args, const struct command *command, int error)
{
	bool lacks_memory = error == EACCES || error == ENOMEM;

	if (error == EINVAL && args->eal_count > 0)
		return app_fail_usage("EAL refused its options: correct the one that it names "
				      "above, or give none.");
	if (!owns_memory)
		return rdmsg_fail(EIO,
				  "EAL did not start (%s): see its messages above, and lift any "
				  "limit on address space or file size.",
				  rte_strerror(error));
	if (lacks_memory && command->probes_pci)
		return rdmsg_fail(
			error, "A PCI port needs hugepages, and EAL found too few that this user "
			       "may take: reserve more with dpdk-hugepages.py, or use a virtual "
			       "port, as in --vdev net_af_packet0,iface=NAME.");
	if (lacks_memory)
		return rdmsg_fail(error,
				  "EAL found too few hugepages that this user may take: reserve "
				  "more with dpdk-hugepages.py, ask for less with -m, or add "
				  "--no-huge.");
	return rdmsg_fail(EIO,
			  "EAL did not start (%s): mend what it names above, or give no EAL "
			  "options.",
			  rte_strerror(error));
}

/* Returns 0 or an errno. EAL prints some things on standard output, which is for data alone. */
static int
init_eal(const char **words, int count, FILE *log)
{
	int output = dup(STDOUT_FILENO);
	int error = 0;

	dup2(STDERR_FILENO, STDOUT_FILENO);
	rte_openlog_stream(log);
	optind = 1;
	if (rte_eal_init(count, (char **)words) < 0)
		error = rte_errno != 0 ? rte_errno : EIO;
	rte_openlog_stream(stderr);
	fflush(stdout);
	if (output >= 0) {
		dup2(output, STDOUT_FILENO);
		close(output);
	}
	return error;
}

/* Complaints that no secondary process or old telemetry client can attach, which is as intended. */
static bool
is_about_sharing(const char *line)
{
	return strstr(line, "/dev/null/") != NULL || strstr(line, "runtime directory") != NULL ||
	       strstr(line, "mp action callback") != NULL ||
	       strstr(line, "No legacy callbacks") != NULL;
}

static int
init_eal_unshared(struct command *command)
{
	char *logged = NULL, *rest;
	size_t length;
	FILE *log = open_memstream(&logged, &length);
	int error;

	if (log == NULL)
		return ENOMEM;
	error = init_eal(command->words, command->count, log);
	fclose(log);
	for (char *line = strtok_r(logged, "\n", &rest); line != NULL;
	     line = strtok_r(NULL, "\n", &rest))
		if (!is_about_sharing(line))
			fprintf(stderr, "%s\n", line);
	free(logged);
	return error;
}

/* Every lcore may run on every allowed CPU, until app_lcores_run() pins it. */
static void
format_lcores(unsigned int max_lcores, char text[LCORES_OPTION_SIZE])
{
	cpu_set_t allowed;
	int used;

	CPU_ZERO(&allowed);
	sched_getaffinity(0, sizeof(allowed), &allowed);
	used = sprintf(text, "--lcores=(0-%d)@(",
		       RTE_MIN(CPU_COUNT(&allowed), (int)max_lcores) - 1);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &allowed))
			used += sprintf(text + used, "%d,", cpu);
	text[used - 1] = ')';
}

static void
add(struct command *command, const char *word)
{
	command->words[command->count++] = word;
}

static void
default_devices(struct command *command, const struct app_args *args, bool uses_ports,
		unsigned int topics)
{
	bool lacks_port = uses_ports && !(topics & (APP_EAL_PCI | APP_EAL_VDEV));

	/* An app that talks only to itself sends no frame, so any port will do. */
	if (lacks_port && args->role == APP_ROLE_NONE) {
		add(command, "--vdev=net_null0,no-rx=1");
		lacks_port = false;
	}
	command->probes_pci = (lacks_port || (topics & APP_EAL_PCI)) && !(topics & APP_EAL_NO_PCI);
	if (!command->probes_pci)
		add(command, "--no-pci");
}

static void
default_telemetry(struct command *command, unsigned int topics)
{
	const char *prefix = topics & APP_EAL_NO_TELEMETRY ? NULL : app_eal_folder_claim();

	if (prefix != NULL) {
		add(command, "--file-prefix");
		add(command, prefix);
		return;
	}
	add(command, "--no-telemetry");
	/* EAL would leave an empty folder behind. Unable to make one, it complains and goes on. */
	setenv("RUNTIME_DIRECTORY", "/dev/null", 1);
}

static void
default_memory(struct command *command, unsigned int heap_mib, unsigned int topics)
{
	bool described = topics & (APP_EAL_MEMORY_SIZE | APP_EAL_HUGEPAGES);
	bool hugepages = (described || command->probes_pci) && !(topics & APP_EAL_NO_HUGEPAGES);

	owns_memory = hugepages || (topics & APP_EAL_MEMORY_SIZE);
	command->unshared = !(hugepages && described) && !(topics & APP_EAL_RUNTIME_FILES);
	if (command->unshared) {
		add(command, hugepages ? "--in-memory" : "--no-shconf");
		default_telemetry(command, topics);
	}
	if (hugepages)
		return;
	add(command, "--no-huge");
	if (!(topics & APP_EAL_IOVA))
		add(command, "--iova-mode=va");
	if (!owns_memory) {
		snprintf(command->memory, sizeof(command->memory), "-m%u", heap_mib);
		add(command, command->memory);
	}
}

int
app_eal_start(const struct app_args *args, const struct app_eal_needs *needs)
{
	struct command command = {.words = {args->program, "--log-level=lib.*:warning"},
				  .count = 2};
	unsigned int topics = app_eal_topics(args);
	bool uses_ports = args->uses_port || needs->ports;
	int error;

	if (args->eal_count > MAX_EAL_OPTIONS)
		return app_fail_usage("There are too many EAL options: give up to %d words.",
				      MAX_EAL_OPTIONS);
	/* Without a primary, EAL would fail with an error that does not say so. */
	if (topics & APP_EAL_SECONDARY)
		return fail_secondary();
	default_devices(&command, args, uses_ports, topics);
	default_memory(&command, needs->heap_mib + (uses_ports ? PORT_HEAP_MIB : 0), topics);
	owns_lcores = topics & APP_EAL_LCORES;
	if (!owns_lcores) {
		format_lcores(needs->max_lcores, command.lcores);
		add(&command, command.lcores);
	}
	for (int i = 0; i < args->eal_count; i++)
		add(&command, args->eal_options[i]);

	error = command.unshared ? init_eal_unshared(&command)
				 : init_eal(command.words, command.count, stderr);
	if (error != 0)
		return explain_failure(args, &command, error);
	if (rte_eal_process_type() == RTE_PROC_PRIMARY)
		return 0;
	app_eal_stop();
	return fail_secondary();
}

void
app_eal_stop(void)
{
	app_eal_folder_release();
	/* Or EAL would close it. */
	rte_openlog_stream(NULL);
	if (!keeps_memory)
		rte_eal_cleanup();
}

void
app_eal_keep_memory(void)
{
	keeps_memory = true;
}

bool
app_eal_owns_memory(void)
{
	return owns_memory;
}

bool
app_eal_owns_lcores(void)
{
	return owns_lcores;
}

const char *
app_eal_memory_remedy(void)
{
	if (!owns_memory)
		return "give EAL options with enough memory";
	return rte_eal_has_hugepages() ? "reserve more hugepages" : "raise EAL's -m";
}
