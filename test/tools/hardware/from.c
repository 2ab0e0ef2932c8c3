/* SPDX-License-Identifier: BSD-3-Clause */
/* Lets a suite go on after a crash or a hang: RDMSG_TEST_FROM=N leaves out its first N cases. */
#include <stdlib.h>

#include <rte_common.h>

#include "kit/cases.h"

typeof(_cmocka_run_group_tests) __real__cmocka_run_group_tests, __wrap__cmocka_run_group_tests;

int
__wrap__cmocka_run_group_tests(const char *group, const struct CMUnitTest *const cases,
			       const size_t count, CMFixtureFunction first, CMFixtureFunction last)
{
	const char *text = getenv("RDMSG_TEST_FROM");
	size_t from = text != NULL ? RTE_MIN(strtoul(text, NULL, 10), count) : 0;

	return __real__cmocka_run_group_tests(group, cases + from, count - from, first, last);
}
