/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs the registered cases, each in a new world, and audits each. */
#include <stdio.h>

#include <rte_eal.h>

#include "kit/ethernet/nic.h"
#include "sim/world.h"

#define EAL_MEGABYTES 256

static unsigned int descriptors_before;

static int
begin_case(void **state __rte_unused)
{
	descriptors_before = test_open_descriptors();
	world_begin(1);
	return 0;
}

static int
audit_case(void **state __rte_unused)
{
	world_audit();
	assert_int_equal(test_open_descriptors(), descriptors_before);
	return 0;
}

int
main(void)
{
	int failures;

	setvbuf(stdout, NULL, _IOLBF, 0);
	test_eal_init(EAL_MEGABYTES);
	world_log_start(getenv("RDMSG_TEST_VERBOSE") != NULL);
	failures = cases_run("sim", NULL, begin_case, audit_case);
	nics_close();
	rte_eal_cleanup();
	return failures == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
