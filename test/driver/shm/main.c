/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs the shm driver's own tests. */
#include <stdio.h>

#include <rte_eal.h>

#include "cases.h"

static const struct settings defaults = {"shm", "shm", "test:0", true};

void
reopen(const char *client_spec, const char *server_spec)
{
	fixture_teardown(NULL);
	settings.client_spec = client_spec;
	settings.server_spec = server_spec;
	fixture_setup(NULL);
	settings = defaults;
}

unsigned int
count_mappings(const char *text)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	unsigned int count = 0;
	char line[512];

	assert_non_null(maps);
	while (fgets(line, sizeof(line), maps) != NULL)
		count += strstr(line, text) != NULL;
	fclose(maps);
	return count;
}

int
main(void)
{
	int failed;

	settings = defaults;
	setvbuf(stdout, NULL, _IOLBF, 0);
	test_eal_init(64);
	failed = run_ring_cases() + run_polling_cases() + run_socket_cases() + run_process_cases() +
		 run_lend_cases() + run_borrow_cases();
	rte_eal_cleanup();
	return failed != 0;
}
