/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs the cases of stale.c on the model. */
#include "kit/contract/fixture.h"

int
main(void)
{
	settings = (struct settings){"mlx5", "mlx5", "127.0.0.1:0", true};
	return cases_main("stale", NULL, fixture_setup, fixture_teardown);
}
