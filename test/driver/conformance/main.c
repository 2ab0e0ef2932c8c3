/* SPDX-License-Identifier: BSD-3-Clause */
/* Holds any driver to the device contract, lib/dev/dev.h. */
#include <stdio.h>

#include <rte_eal.h>

#include "driver/conformance/cases.h"

static const char usage[] =
	"usage: conformance SPEC ADDRESS [DIALLER_SPEC]\n"
	"  SPEC          a device string, such as verbs,dev=mlx5_0\n"
	"  ADDRESS       where to listen, ending in :0 so that each listener gets a fresh one\n"
	"  DIALLER_SPEC  the device of the end that dials, if it is not SPEC\n"
	"RDMSG_TEST_FILTER='*flush*' in the environment picks cases.\n";

static bool
can_sleep(const char *spec)
{
	bool can;

	host_open(&server, spec);
	can = server.queues->lane_arm != NULL;
	assert_int_equal(server.queues->lane_fd != NULL, can);
	host_close(&server);
	if (!can)
		printf("%s cannot sleep, as the contract allows, so it has no cases for that.\n",
		       spec);
	return can;
}

static int
open_hosts(void **state)
{
	settings.srq = *state != NULL;
	return fixture_setup(state);
}

int
main(int argc, char **argv)
{
	int failed;

	if (argc != 3 && argc != 4) {
		fputs(usage, stderr);
		return 2;
	}
	settings.server_spec = argv[1];
	settings.address = argv[2];
	settings.client_spec = argv[argc == 4 ? 3 : 1];
	setvbuf(stdout, NULL, _IOLBF, 0);
	test_eal_init(64);

	note_process_at_start();
	if (!can_sleep(settings.server_spec) || !can_sleep(settings.client_spec))
		cases_remove("sleep_*");
	failed = cases_run("conformance", NULL, open_hosts, fixture_teardown);
	rte_eal_cleanup();
	return failed != 0;
}
