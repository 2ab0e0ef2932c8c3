/* SPDX-License-Identifier: BSD-3-Clause */
/* Holds any driver to the device contract, lib/dev/dev.h. */
#include <stdio.h>

#include <rte_eal.h>

#include "kit/contract/fixture.h"

static const char usage[] =
	"usage: conformance SPEC ADDRESS [DIALLER_SPEC]\n"
	"  SPEC          a device string, such as verbs,dev=mlx5_0\n"
	"  ADDRESS       where to listen, ending in :0 so that each listener gets a fresh one\n"
	"  DIALLER_SPEC  the device of the end that dials, if it is not SPEC\n"
	"RDMSG_TEST_FILTER='*flush*' in the environment picks cases.\n";

int
main(int argc, char **argv)
{
	int failed = 0;

	if (argc != 3 && argc != 4) {
		fputs(usage, stderr);
		return 2;
	}
	settings.server_spec = argv[1];
	settings.address = argv[2];
	settings.client_spec = argv[argc == 4 ? 3 : 1];
	setvbuf(stdout, NULL, _IOLBF, 0);
	test_eal_init(64);

	failed += run_device_cases();
	failed += run_connection_cases();
	failed += run_one_sided_cases();
	failed += run_sleep_cases();
	for (int pass = 0; pass < 2; pass++) {
		settings.srq = pass == 1;
		printf("With %s:\n",
		       settings.srq ? "an SRQ, if the device has one" : "a receive queue per QP");
		failed += run_send_cases();
		failed += run_receive_cases();
		failed += run_failure_cases();
	}
	rte_eal_cleanup();
	return failed != 0;
}
