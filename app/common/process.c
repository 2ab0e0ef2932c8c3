/* SPDX-License-Identifier: BSD-3-Clause */
/* An app as a process: its signals, limits, diagnostics and exit status. */
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "common/kill_notice.h"
#include "common/process.h"

#define EXIT_USAGE 2
/* timeout(1) and sudo can deliver one Ctrl-C twice. */
#define REPEAT_MS 1000

static const char *app_name;
static _Atomic int64_t interrupted_at_ms;

static void
on_interrupt(int number)
{
	struct timespec now;
	int64_t now_ms;

	clock_gettime(CLOCK_MONOTONIC, &now);
	now_ms = (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
	if (interrupted_at_ms == 0) {
		interrupted_at_ms = now_ms;
	} else if (now_ms - interrupted_at_ms >= REPEAT_MS) {
		signal(number, SIG_DFL);
		raise(number);
	}
}

uint64_t
app_ulimit(int resource)
{
	struct rlimit limit;

	return getrlimit(resource, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

static void
raise_soft_limit(int resource)
{
	struct rlimit limit;

	if (getrlimit(resource, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(resource, &limit);
	}
}

/* A closed one would be reused for a file. Opened for the other direction, it still fails. */
static void
occupy_standard_descriptors(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY);
}

void
app_process_init(const char *name)
{
	const struct sigaction action = {.sa_handler = on_interrupt, .sa_flags = SA_RESTART};

	app_name = name;
	occupy_standard_descriptors();
	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	raise_soft_limit(RLIMIT_NOFILE);
	raise_soft_limit(RLIMIT_MEMLOCK);
	/* Or each thread's arena would take 64 MiB of addresses. */
	if (app_ulimit(RLIMIT_AS) != RLIM_INFINITY)
		mallopt(M_ARENA_MAX, 1);
	app_kill_notice_arm(name);
}

bool
app_interrupted(void)
{
	return atomic_load_explicit(&interrupted_at_ms, memory_order_relaxed) != 0;
}

void
app_say(const char *format, ...)
{
	char line[2 * RDMSG_ERROR_SIZE];
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	fprintf(stderr, "%s: %s\n", app_name, line);
}

int
app_fail_output(int error)
{
	return rdmsg_fail(EIO, "Standard output cannot be written (%s): %s.", strerror(error),
			  error == EFBIG && app_ulimit(RLIMIT_FSIZE) != RLIM_INFINITY
				  ? "raise ulimit -f"
				  : "check the file or the program that it leads to");
}

int
app_flush_output(void)
{
	return fflush(stdout) != 0 || ferror(stdout) ? app_fail_output(errno) : 0;
}

int
app_exit_status(int rc)
{
	if (rc >= 0)
		rc = app_flush_output();
	if (rc >= 0)
		return EXIT_SUCCESS;
	app_say("%s", rdmsg_error_text());
	return rc == -APP_EUSAGE ? EXIT_USAGE : EXIT_FAILURE;
}
