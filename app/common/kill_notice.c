/* SPDX-License-Identifier: BSD-3-Clause */
/* Names the limit when the kernel would enforce it with a silent SIGKILL. */
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "common/cgroup.h"
#include "common/kill_notice.h"
#include "common/process.h"
#include "common/quota.h"

/* The timer is checked once a tick, in which every lcore uses CPU time. */
#define CPU_MARGIN_US_PER_CPU 20000

static char cpu_notice[128];
static pid_t watcher;

static void
on_cpu_time_used(__rte_unused int number)
{
	__rte_unused ssize_t written = write(STDERR_FILENO, cpu_notice, strlen(cpu_notice));

	_exit(EXIT_FAILURE);
}

static void
arm_for_cpu_time(const char *app_name)
{
	uint64_t seconds = app_ulimit(RLIMIT_CPU);
	int64_t left_us, margin_us = CPU_MARGIN_US_PER_CPU * sysconf(_SC_NPROCESSORS_ONLN);
	struct itimerval timer = {0};

	if (seconds > INT32_MAX)
		return;
	left_us = (int64_t)seconds * 1000000;
	left_us -= RTE_MIN(margin_us, left_us / 2) + clock() / (CLOCKS_PER_SEC / 1000000);
	left_us = RTE_MAX(left_us, 1);
	timer.it_value = (struct timeval){left_us / 1000000, left_us % 1000000};
	snprintf(cpu_notice, sizeof(cpu_notice),
		 "%s: The CPU time is used up: raise ulimit -t from %" PRIu64 " s.\n", app_name,
		 seconds);
	signal(SIGPROF, on_cpu_time_used);
	signal(SIGXCPU, on_cpu_time_used);
	setitimer(ITIMER_PROF, &timer, NULL);
}

/* Wakes when the app dies without dismissing it. */
static void
watch(int app_alive, const struct app_cgroup *before)
{
	struct app_cgroup after;
	char byte;

	prctl(PR_SET_NAME, "rdmsg-oom-watch");
	dup2(app_alive, STDIN_FILENO);
	close(STDOUT_FILENO);
	closefrom(STDERR_FILENO + 1);
	if (read(STDIN_FILENO, &byte, 1) == 0 && app_cgroup_read(&after) &&
	    after.oom_kills > before->oom_kills)
		app_say("The kernel ended it for lack of memory: raise the cgroup's memory limit "
			"from %" PRIu64 " MiB, or ask for fewer connections.",
			before->limit / APP_MIB);
	_exit(EXIT_SUCCESS);
}

static void
dismiss_watcher(void)
{
	kill(watcher, SIGKILL);
	waitpid(watcher, NULL, 0);
}

/*
 * Pools are checked against the limit, but shm rings fill later, and others share the cgroup. The
 * kernel then kills the largest process, so a small child is left to say why.
 */
static void
arm_for_memory(void)
{
	struct app_cgroup cgroup;
	int ends[2];

	if (!app_cgroup_read(&cgroup) || pipe2(ends, O_CLOEXEC) < 0)
		return;
	watcher = fork();
	if (watcher == 0)
		watch(ends[0], &cgroup);
	close(ends[0]);
	if (watcher > 0)
		atexit(dismiss_watcher);
}

void
app_kill_notice_arm(const char *app_name)
{
	arm_for_memory();
	arm_for_cpu_time(app_name);
}
