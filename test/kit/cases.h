/* SPDX-License-Identifier: BSD-3-Clause */
/* Cases that register themselves, and what they expect of a call that fails. */
#ifndef TEST_KIT_CASES_H
#define TEST_KIT_CASES_H

#include <errno.h>

#include <rte_common.h>
#include <rte_errno.h>

#include "kit/test.h"

/* Declares a case, which a body follows. */
#define CASE(name) \
	static void name(void **state); \
	CASE_WITH(name, name, NULL) \
	static void name(void **state __rte_unused)

/* Declares a case that is one call, so that several make a table. */
#define CASE_CALL(name, call) \
	CASE(name) \
	{ \
		call; \
	}

/* Declares a case that calls a function with this as its *state. */
#define CASE_WITH(name, function, ...) \
	RTE_INIT(register_##name) \
	{ \
		case_register(#name, function, (__VA_ARGS__)); \
	}

void case_register(const char *name, CMUnitTestFunction function, const void *state);
void cases_remove(const char *pattern);

/* Runs `first` once, then each case between `begin` and `audit`. Returns how many failed. */
int cases_run(const char *group, CMFixtureFunction first, CMFixtureFunction begin,
	      CMFixtureFunction audit);

/* A whole main(): does that on a small EAL, and returns the exit status. */
int cases_main(const char *group, CMFixtureFunction first, CMFixtureFunction begin,
	       CMFixtureFunction audit);

/* The call failed with this errno, and left one sentence that has this in it. */
#define assert_fails(call, error, part) \
	do { \
		assert_int_equal((call), -(error)); \
		assert_sentence(part); \
	} while (0)

#define assert_not_made(call, error, part) \
	do { \
		assert_null(call); \
		assert_int_equal(rte_errno, (error)); \
		assert_sentence(part); \
	} while (0)

void assert_sentence(const char *part);

#endif
