/* SPDX-License-Identifier: BSD-3-Clause */
/* Starts EAL, and explains it when that fails. */
#include <errno.h>
#include <getopt.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include <rte_eal.h>
#include <rte_errno.h>

#include "common/eal.h"
#include "common/process.h"

#define MAX_EAL_OPTIONS 256
/* Room for every CPU's number and a comma. */
#define LCORES_OPTION_SIZE (32 + 5 * CPU_SETSIZE)

static bool configured;

static int
fail_secondary(void)
{
	return rdmsg_fail(ENOTSUP,
			  "A secondary process cannot run an engine: drop --proc-type, and "
			  "give each process its own --file-prefix.");
}

/* Without a primary, EAL would fail with an error that does not say so. */
static bool
asks_for_secondary(const struct app_args *args)
{
	for (int i = 0; i < args->eal_count; i++)
		if (strcasecmp(args->eal_options[i], "--proc-type=secondary") == 0 ||
		    (i > 0 && strcmp(args->eal_options[i - 1], "--proc-type") == 0 &&
		     strcasecmp(args->eal_options[i], "secondary") == 0))
			return true;
	return false;
}

static int
explain_failure(int error)
{
	if (!configured)
		return rdmsg_fail(EIO,
				  "EAL did not start (%s): see its messages above, and lift any "
				  "limit on address space or file size.",
				  rte_strerror(error));
	if (error == EINVAL)
		return app_fail_usage("EAL refused its options: correct the one that it names "
				      "above, or give none.");
	if (error == EACCES || error == ENOMEM)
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

static int
start_as_told(const struct app_args *args)
{
	const char *words[MAX_EAL_OPTIONS + 3] = {args->program, "--log-level=lib.*:warning"};
	int error;

	if (args->eal_count > MAX_EAL_OPTIONS)
		return app_fail_usage("There are too many EAL options: give up to %d words.",
				      MAX_EAL_OPTIONS);
	if (asks_for_secondary(args))
		return fail_secondary();
	for (int i = 0; i < args->eal_count; i++)
		words[2 + i] = args->eal_options[i];
	error = init_eal(words, 2 + args->eal_count, stderr);
	if (error != 0)
		return explain_failure(error);
	if (rte_eal_process_type() == RTE_PROC_PRIMARY)
		return 0;
	app_eal_stop();
	return fail_secondary();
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

static int
start_unprivileged(const struct app_args *args, const struct app_eal_needs *needs)
{
	char lcores[LCORES_OPTION_SIZE], memory[16];
	const char *words[] = {
		args->program,	  "--no-huge",	    "--no-shconf",
		"--no-pci",	  "--no-telemetry", memory,
		"--iova-mode=va", lcores,	    "--log-level=lib.*:warning",
	};
	char *logged = NULL;
	size_t length;
	FILE *log = open_memstream(&logged, &length);
	int error;

	if (log == NULL)
		return rdmsg_fail(ENOMEM, "There is no memory to start EAL: free some.");
	format_lcores(needs->max_lcores, lcores);
	snprintf(memory, sizeof(memory), "-m%u", needs->heap_mib);
	/* EAL would leave an empty folder behind. Unable to make one, it complains and goes on. */
	setenv("RUNTIME_DIRECTORY", "/dev/null", 1);
	error = init_eal(words, RTE_DIM(words), log);
	fclose(log);
	if (error != 0)
		fputs(logged, stderr);
	free(logged);
	return error != 0 ? explain_failure(error) : 0;
}

int
app_eal_start(const struct app_args *args, const struct app_eal_needs *needs)
{
	configured = args->eal_count > 0;
	return configured ? start_as_told(args) : start_unprivileged(args, needs);
}

void
app_eal_stop(void)
{
	/* Or EAL would close it. */
	rte_openlog_stream(NULL);
	rte_eal_cleanup();
}

bool
app_eal_configured(void)
{
	return configured;
}
