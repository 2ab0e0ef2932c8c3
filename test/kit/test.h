/* SPDX-License-Identifier: BSD-3-Clause */
/* What every C test includes: cmocka, and helpers for the test process as a whole. */
#ifndef TEST_KIT_TEST_H
#define TEST_KIT_TEST_H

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
 * set. RDMSG_TEST_FILTER, a cmocka pattern, picks the cases to run. Exits on failure.
 */
void test_eal_init(unsigned int megabytes);

unsigned int test_open_descriptors(void);

uint64_t test_now_ns(void);

/* A small generator that replays from any seed. */
uint64_t test_random(uint64_t *state);

/* Folds a value into a hash. */
uint64_t test_mix(uint64_t hash, uint64_t value);

/* calloc() and realloc() that end the process rather than fail. */
void *test_zeroed(size_t size) __attribute__((returns_nonnull));
void *test_resize(void *block, size_t size) __attribute__((returns_nonnull));

#endif
