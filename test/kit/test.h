/* SPDX-License-Identifier: BSD-3-Clause */
/* What every C test includes: cmocka, and helpers for the test process as a whole. */
#ifndef TEST_KIT_TEST_H
#define TEST_KIT_TEST_H

#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define assert_contains(text, part) \
	do { \
		const char *whole_ = (text); \
		if (strstr(whole_, (part)) == NULL) \
			fail_msg("\"%s\" lacks \"%s\"", whole_, (part)); \
	} while (0)

/*
 * Starts EAL with one unpinned lcore and no hugepages, or on hugepages if RDMSG_TEST_HUGEPAGES is
 * set. Exits on failure.
 */
void test_eal_init(unsigned int megabytes);

/*
 * Runs those of the cases that RDMSG_TEST_FILTER, a shell pattern, picks. If it has picked none in
 * any group by the end, the process fails.
 */
int test_run_group(const char *group, const struct CMUnitTest *cases, size_t count,
		   CMFixtureFunction first, CMFixtureFunction last);

#undef cmocka_run_group_tests
#define cmocka_run_group_tests(cases, first, last) \
	test_run_group(#cases, cases, sizeof(cases) / sizeof((cases)[0]), first, last)

unsigned int test_open_descriptors(void);

/* How many of the process's threads have a name that matches, as RDMSG_TEST_FILTER does. */
unsigned int test_threads_named(const char *pattern);

uint64_t test_now_ns(void);

/* A small generator that replays from any seed. */
uint64_t test_random(uint64_t *state);

/* Folds a value into a hash. */
uint64_t test_mix(uint64_t hash, uint64_t value);

/* calloc() and realloc() that end the process rather than fail. */
void *test_zeroed(size_t size) __attribute__((returns_nonnull));
void *test_resize(void *block, size_t size) __attribute__((returns_nonnull));

/* A string that lasts as long as the process. For one thread. */
const char *test_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* cmocka cannot unwind another thread, so a failure aborts until all of these have been joined. */
pthread_t test_thread_start(void *(*run)(void *arg), void *arg);
void *test_thread_join(pthread_t thread);

#endif
