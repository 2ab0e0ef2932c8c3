/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs the cases of stale.c on the model. */
#include <rte_eal.h>

#include "kit/contract/fixture.h"

int
main(void)
{
	int failed;

	settings = (struct settings){"mlx5", "mlx5", "127.0.0.1:0", true};
	test_eal_init(64);
	failed = cases_run("stale", NULL, fixture_setup, fixture_teardown);
	rte_eal_cleanup();
	return failed != 0;
}
