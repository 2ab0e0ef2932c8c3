/* SPDX-License-Identifier: BSD-3-Clause */
/* The registry of cases. */
#include <fnmatch.h>
#include <stdio.h>

#include <rte_eal.h>

#include "kit/cases.h"

#define MAX_CASES 1024
#define EAL_MEGABYTES 64

static struct CMUnitTest cases[MAX_CASES];
static unsigned int case_count;

void
case_register(const char *name, CMUnitTestFunction function, const void *state)
{
	if (case_count == MAX_CASES)
		abort();
	cases[case_count++] = (struct CMUnitTest){name, function, .initial_state = (void *)state};
}

void
cases_remove(const char *pattern)
{
	unsigned int kept = 0;

	for (unsigned int i = 0; i < case_count; i++)
		if (fnmatch(pattern, cases[i].name, 0) != 0)
			cases[kept++] = cases[i];
	case_count = kept;
}

int
cases_run(const char *group, CMFixtureFunction first, CMFixtureFunction begin,
	  CMFixtureFunction audit)
{
	for (unsigned int i = 0; i < case_count; i++) {
		cases[i].setup_func = begin;
		cases[i].teardown_func = audit;
	}
	return test_run_group(group, cases, case_count, first, NULL);
}

int
cases_main(const char *group, CMFixtureFunction first, CMFixtureFunction begin,
	   CMFixtureFunction audit)
{
	int failed;

	setvbuf(stdout, NULL, _IOLBF, 0);
	test_eal_init(EAL_MEGABYTES);
	failed = cases_run(group, first, begin, audit);
	rte_eal_cleanup();
	return failed != 0;
}
