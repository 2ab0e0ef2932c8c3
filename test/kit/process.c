/* SPDX-License-Identifier: BSD-3-Clause */
/* Helpers for the test process as a whole. */
#include <dirent.h>
#include <fnmatch.h>
#include <glob.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_log.h>

#include "kit/plugins.h"
#include "kit/psk.h"
#include "kit/test.h"

void
test_eal_init(unsigned int megabytes)
{
	bool huge = getenv("RDMSG_TEST_HUGEPAGES") != NULL;
	char memory[32], lcores[32];
	const char *args[] = {
		"test",	       huge ? "--in-memory" : "--no-huge",
		"--no-shconf", "--no-pci",
		memory,	       "--no-telemetry",
		lcores,	       "--log-level=lib.eal:warning",
	};
	cpu_set_t allowed;

	test_plugins_show("mempool_bucket mempool_stack");
	sched_getaffinity(0, sizeof(allowed), &allowed);
	snprintf(memory, sizeof(memory), "-m%u", megabytes);
	snprintf(lcores, sizeof(lcores), "--lcores=0@%d", sched_getcpu());
	if (rte_eal_init(sizeof(args) / sizeof(args[0]), (char **)args) < 0) {
		fprintf(stderr, "EAL did not start: %s\n", rte_strerror(rte_errno));
		exit(EXIT_FAILURE);
	}
	/* Tests run side by side, so let the scheduler place them. */
	sched_setaffinity(0, sizeof(allowed), &allowed);
	/* EAL's own stream has a buffer, under a lock that TSan cannot see. This one has none. */
	rte_openlog_stream(stderr);
}

static const char *filter;
static size_t picked;
static pid_t filtering_process; /* its children have no say */

static void
fail_unless_picked(void)
{
	if (picked > 0 || getpid() != filtering_process)
		return;
	fflush(stdout);
	fprintf(stderr, "No case matches RDMSG_TEST_FILTER='%s'.\n", filter);
	_exit(EXIT_FAILURE);
}

int
test_run_group(const char *group, const struct CMUnitTest *cases, size_t count,
	       CMFixtureFunction first, CMFixtureFunction last)
{
	struct CMUnitTest *chosen = test_zeroed(count * sizeof(*chosen));
	size_t chosen_count = 0;
	int failed = 0;

	if (filter == NULL) {
		const char *given = getenv("RDMSG_TEST_FILTER");

		filter = given != NULL ? given : "*";
		filtering_process = getpid();
		atexit(fail_unless_picked);
	}
	for (size_t i = 0; i < count; i++)
		if (fnmatch(filter, cases[i].name, FNM_EXTMATCH) == 0)
			chosen[chosen_count++] = cases[i];
	picked += chosen_count;
	if (chosen_count > 0)
		failed = _cmocka_run_group_tests(group, chosen, chosen_count, first, last);
	free(chosen);
	return failed;
}

unsigned int
test_open_descriptors(void)
{
	DIR *dir = opendir("/proc/self/fd");
	unsigned int count = 0;

	if (dir == NULL)
		abort();
	while (readdir(dir) != NULL)
		count++;
	closedir(dir);
	return count - test_psk_descriptors();
}

unsigned int
test_threads_named(const char *pattern)
{
	unsigned int count = 0;
	glob_t found;

	assert_int_equal(glob("/proc/self/task/*/comm", 0, NULL, &found), 0);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		FILE *file = fopen(found.gl_pathv[i], "re");
		char name[32];

		if (file == NULL)
			continue;
		if (fgets(name, sizeof(name), file) != NULL) {
			name[strcspn(name, "\n")] = '\0';
			count += fnmatch(pattern, name, FNM_EXTMATCH) == 0;
		}
		fclose(file);
	}
	globfree(&found);
	return count;
}

uint64_t
test_now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* SplitMix64. */
uint64_t
test_random(uint64_t *state)
{
	uint64_t value = (*state += 0x9e3779b97f4a7c15);

	value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
	value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
	return value ^ (value >> 31);
}

uint64_t
test_mix(uint64_t hash, uint64_t value)
{
	hash += value;
	return test_random(&hash);
}

void *
test_resize(void *block, size_t size)
{
	block = realloc(block, size > 0 ? size : 1);
	if (block == NULL)
		abort();
	return block;
}

void *
test_zeroed(size_t size)
{
	return memset(test_resize(NULL, size), 0, size);
}

const char *
test_format(const char *format, ...)
{
	static char **texts;
	static size_t count;
	va_list arguments;

	texts = test_resize(texts, (count + 1) * sizeof(*texts));
	va_start(arguments, format);
	assert_true(vasprintf(&texts[count], format, arguments) >= 0);
	va_end(arguments);
	return texts[count++];
}

static unsigned int thread_count;

pthread_t
test_thread_start(void *(*run)(void *arg), void *arg)
{
	pthread_t thread;

	if (thread_count++ == 0)
		setenv("CMOCKA_TEST_ABORT", "1", 1);
	assert_int_equal(pthread_create(&thread, NULL, run, arg), 0);
	return thread;
}

void *
test_thread_join(pthread_t thread)
{
	void *result;

	assert_int_equal(pthread_join(thread, &result), 0);
	if (--thread_count == 0)
		unsetenv("CMOCKA_TEST_ABORT");
	return result;
}

#ifdef __SANITIZE_THREAD__
int __vfprintf_chk(FILE *stream, int flag, const char *format, va_list arguments);

/* EAL logs through this. TSan watches the arguments of the plain call only. */
__attribute__((visibility("default"))) int
__vfprintf_chk(FILE *stream, int flag __rte_unused, const char *format, va_list arguments)
{
	int (*volatile plain)(FILE *, const char *, va_list) = vfprintf; /* never fortified */

	return plain(stream, format, arguments);
}
#endif
